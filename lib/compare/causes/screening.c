/* Replays the common faults of an expensive region in the order of their priority. */
#include "compare/causes/screening.h"

#include <stdlib.h>

static constexpr size_t MAX_CALIBRATING_REPLAYS = 32;

static int compare_priorities(const void *left, const void *right)
{
    const np_cause_candidate *a = left;
    const np_cause_candidate *b = right;
    if (a->priority != b->priority) {
        return a->priority > b->priority ? -1 : 1;
    }
    return np_compare_likelihood(left, right);
}

static nnpar_status sort_by_priority(np_search *search, np_cause_candidate *tier, size_t count)
{
    np_comparer *comparer = search->check->comparer;
    NP_TRY(np_estimate_scores(comparer, tier, count));
    for (size_t i = 0; i < count && !np_is_past_deadline(comparer); i++) {
        np_cause_candidate *candidate = &tier[i];
        candidate->measured = true;
        NP_TRY(np_report_progress(comparer->ctx, "ranking causes", i, count));
        /* A sample may miss a change, so only an exact score shows that there is none. */
        NP_TRY(candidate->score == 0 && candidate->site_kind != NP_AT_OUTPUT_DECODING
                   ? np_score_candidate(comparer, candidate)
                   : NNPAR_OK);
        candidate->priority = np_compute_priority(search, candidate);
    }
    qsort(tier, count, sizeof *tier, compare_priorities);
    return NNPAR_OK;
}

/* Sorts the candidates that follow the failed ones, which took `pass_count` times the region.
 * Faults at the start are common, and may have no usable gradient, so they are promoted: the larger
 * the error, the sooner. */
static void reorder_candidates(const np_search *search, np_cause_candidate *tier,
                               size_t tried_count, size_t count, double pass_count)
{
    bool promotes_start = pass_count * fmax(np_get_unexplained_error(search->check), 0.25) > 6;
    if (tried_count <= MAX_CALIBRATING_REPLAYS) {
        np_calibrate_priorities(search, tier, tried_count, count);
    }
    for (size_t i = tried_count; i < count && promotes_start; i++) {
        if (np_is_at_region_start(search, &tier[i])) {
            tier[i].priority = INFINITY;
        }
    }
    qsort(tier + tried_count, count - tried_count, sizeof *tier, compare_priorities);
}

/* Running one node is much cheaper than a replay, so this scores the first candidate exactly, until
 * one stays the first. */
static nnpar_status settle_first_candidate(np_search *search, np_cause_candidate *tier,
                                           size_t count)
{
    while (tier->projection_error > 0 && !tier->is_scored &&
           np_is_candidate_plausible(search, tier)) {
        NP_TRY(np_score_candidate(search->check->comparer, tier));
        np_cause_candidate scored = *tier;
        scored.priority = np_compute_priority(search, &scored);
        size_t index = 0;
        for (; index + 1 < count && tier[index + 1].priority > scored.priority; index++) {
            tier[index] = tier[index + 1];
        }
        tier[index] = scored;
    }
    return NNPAR_OK;
}

/* Two faults that give the same output have the same projection if only linear nodes lie between
 * them, and a similar one across an activation. */
static nnpar_status test_possible_tie(np_comparer *comparer, np_cause_candidate *candidate,
                                      const np_cause_candidate *proof, bool *may_tie)
{
    constexpr double max_deviation = 4;
    double min_ratio = np_are_layers_adjacent(comparer, candidate->site, proof->site) ? 0.5 : 0.999;
    double margin =
        fabs(proof->projection) * (1 / min_ratio - 1) + max_deviation * candidate->projection_error;
    *may_tie = fabs(candidate->projection - proof->projection) <= margin;
    NP_TRY(*may_tie ? np_score_candidate(comparer, candidate) : NNPAR_OK);
    *may_tie &= np_get_ratio_to_larger(candidate->projection, proof->projection) > min_ratio;
    return NNPAR_OK;
}

static nnpar_status replay_candidate(np_search *search, np_cause_candidate *candidate)
{
    search->timed_out = np_is_past_deadline(search->check->comparer);
    return search->timed_out ? NNPAR_OK : np_try_candidate(search, candidate);
}

/* Under noise, any of the next candidates may do better than the proof at `index`. */
static nnpar_status try_alternatives(np_search *search, np_cause_candidate *tier, size_t count,
                                     size_t index)
{
    np_comparer *comparer = search->check->comparer;
    np_cause_candidate *proof = &tier[index];
    bool is_exact =
        proof->error < NP_FLOAT32_TOLERANCE && proof->site_kind != NP_AT_OUTPUT_DECODING;
    NP_TRY(is_exact ? np_score_candidate(comparer, proof) : NNPAR_OK);
    size_t replay_count = 0;
    for (size_t i = index + 1; i < count && replay_count < NP_REPLAYS_AFTER_PROOF; i++) {
        bool may_tie = tier[i].measured;
        NP_TRY(may_tie && is_exact && tier[i].site_kind != NP_AT_OUTPUT_DECODING
                   ? test_possible_tie(comparer, &tier[i], proof, &may_tie)
                   : NNPAR_OK);
        NP_TRY(may_tie ? replay_candidate(search, &tier[i]) : NNPAR_OK);
        replay_count += may_tie;
    }
    return NNPAR_OK;
}

nnpar_status np_screen_candidates(np_search *search, np_cause_candidate *tier, size_t count,
                                  double max_pass_count)
{
    np_comparer *comparer = search->check->comparer;
    NP_TRY(sort_by_priority(search, tier, count));
    double pass_count = 0;
    for (size_t i = 0; i < count && pass_count < max_pass_count && !search->timed_out; i++) {
        NP_TRY(settle_first_candidate(search, tier + i, count - i));
        if (!tier[i].measured ||
            (isfinite(max_pass_count) && !np_is_candidate_plausible(search, &tier[i]))) {
            continue;
        }
        NP_TRY(np_report_progress(comparer->ctx, "replaying causes", i, count));
        NP_TRY(replay_candidate(search, &tier[i]));
        if (tier[i].proven) {
            return try_alternatives(search, tier, count, i);
        }
        pass_count += np_estimate_replayed_fraction(comparer, &tier[i]);
        reorder_candidates(search, tier, i + 1, count, pass_count);
    }
    return NNPAR_OK;
}

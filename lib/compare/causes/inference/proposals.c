/* Collects proposals at every node of the region. The best of each family by the gradient are
 * replayed, and the best of those by the replay are refined and tested. */
#include "compare/causes/inference/inferrer.h"
#include "core/cleanup.h"
#include "faults/backward.h"

#include <stdlib.h>

static constexpr size_t MIN_SITE_SIZE = 32;
static constexpr size_t MAX_REPLAYED_PER_FAMILY = 16;
static constexpr size_t MAX_REFINED_PER_FAMILY = 3;
/* While a family comes this near, its fault may be at a similar site, so more are refined. */
static constexpr double promising_error = 0.3;
/* Cosines with the gradient at a site, and with the residual after a replay. */
static constexpr double min_gradient_cosine = 0.02;
static constexpr double min_replay_cosine = 0.4;

bool np_is_projection_plausible(const np_inferrer *inferrer, double projection)
{
    constexpr double min_fraction = 0.1;
    return projection > min_fraction * inferrer->energy;
}

nnpar_status np_propose(np_inferrer *inferrer, const np_site *site, np_proposal proposal)
{
    NP_TRY(np_take_hypothesis(inferrer, site->value, &proposal.candidate));
    proposal.score /= site->gradient_norm;
    proposal.candidate.number = inferrer->proposal_count;
    if ((inferrer->enumeration_limit > 0 || proposal.score > min_gradient_cosine) &&
        isfinite(proposal.score)) {
        NP_RESERVE(inferrer->comparer->ctx, inferrer->proposals, inferrer->proposal_count + 1);
        inferrer->proposals[inferrer->proposal_count++] = proposal;
    }
    return NNPAR_OK;
}

static np_moments get_moments(const np_inferrer *inferrer, const nnpar_tensor *a,
                              const nnpar_tensor *b)
{
    return np_get_vector_table(inferrer->comparer->ctx)->moments(a->data, b->data, a->count);
}

static bool is_portable(const np_proposal *proposal)
{
    return proposal->family != NP_FAMILY_PARTIAL_SUM && proposal->family != NP_FAMILY_TILING &&
           proposal->family != NP_FAMILY_LOOKUP_TABLE;
}

nnpar_status np_score_and_propose(np_inferrer *inferrer, const np_site *site, np_proposal proposal)
{
    np_comparer *comparer = inferrer->comparer;
    NP_AUTO(tensor) *changed = nullptr;
    NP_TRY(inferrer->list.status);
    np_cause_candidate candidate = {NP_AT_NODE, site->value, inferrer->list.items[0]};
    NP_TRY(is_portable(&proposal)
               ? np_apply_hypothesis_to_tensor(&comparer->executor, &candidate.hypothesis,
                                               site->tensor, &changed)
               : np_replay_site(comparer, &candidate, &changed));
    if (changed && changed->count == site->tensor->count) {
        double projection = get_moments(inferrer, site->gradient, changed).product -
                            get_moments(inferrer, site->gradient, site->tensor).product;
        if (inferrer->enumeration_limit > 0 || np_is_projection_plausible(inferrer, projection)) {
            proposal.score = projection / sqrt(get_moments(inferrer, site->tensor, changed).error);
        }
    }
    return np_propose(inferrer, site, proposal);
}

nnpar_status np_backpropagate_to_input(np_inferrer *inferrer, const np_site *site,
                                       const nnpar_tensor *dy, nnpar_tensor **dx)
{
    np_comparer *comparer = inferrer->comparer;
    np_call call;
    NP_TRY(np_call_begin_with_tensors(&comparer->executor, site->step->node, site->step->op,
                                      comparer->replay_cache, &call));
    NP_TRY(np_call_prepare(&call));
    return np_backpropagate_gradient(&call, 0, site->tensor, dy, 0, dx);
}

static nnpar_status collect_proposals(np_inferrer *inferrer, np_proposal_rule *const *rules,
                                      size_t count)
{
    np_comparer *comparer = inferrer->comparer;
    for (size_t i = comparer->region.step_count; i-- > 0 && !np_is_past_deadline(comparer);) {
        const np_plan_step *step = &comparer->plan.steps[comparer->region.steps[i]];
        const nnpar_value *value = np_node_get_first_output(step->node);
        if (!step->op || !np_is_inference_site(comparer, value) ||
            !comparer->gradients[value->index] ||
            (inferrer->fitted_site && !np_are_sites_adjacent(value, inferrer->fitted_site))) {
            continue;
        }
        np_site site = {value, step, comparer->replay_cache[value->index],
                        comparer->gradients[value->index]};
        site.gradient_norm = sqrt(get_moments(inferrer, site.gradient, site.gradient).target);
        bool is_usable = site.tensor->count >= MIN_SITE_SIZE && site.gradient_norm > 0 &&
                         isfinite(get_moments(inferrer, site.gradient, site.tensor).error);
        NP_TRY(np_report_progress(comparer->ctx, nullptr, 0, 0));
        for (size_t r = 0; r < count && is_usable; r++) {
            nnpar_status status = rules[r](inferrer, &site);
            inferrer->list.count = 0;
            NP_TRY(np_is_local_failure(status) ? NNPAR_OK : status);
        }
    }
    return NNPAR_OK;
}

static int compare_scores(const void *left, const void *right)
{
    const np_proposal *a = left;
    const np_proposal *b = right;
    if (a->score != b->score) {
        return a->score > b->score ? -1 : 1;
    }
    return a->candidate.number < b->candidate.number ? -1 : 1;
}

/* Sorts the proposals, and keeps those that reach `min_score`, up to `max_count` of each family. */
static void select_proposals(np_inferrer *inferrer, double min_score, size_t max_count)
{
    size_t counts[NP_FAMILY_COUNT] = {};
    size_t kept_count = 0;
    if (inferrer->proposal_count > 0) {
        qsort(inferrer->proposals, inferrer->proposal_count, sizeof(np_proposal), compare_scores);
    }
    for (size_t i = 0; i < inferrer->proposal_count; i++) {
        const np_proposal *proposal = &inferrer->proposals[i];
        if (proposal->score >= min_score && counts[proposal->family]++ < max_count) {
            inferrer->proposals[kept_count++] = *proposal;
        }
    }
    inferrer->proposal_count = kept_count;
}

static nnpar_status score_by_replay(np_inferrer *inferrer, np_proposal *proposal)
{
    NP_AUTO(tensor) *replayed = nullptr;
    NP_TRY(np_replay_candidate(inferrer, &proposal->candidate, &replayed));
    double product = 0;
    double change = 0;
    double residual = 0;
    for (size_t i = 0; replayed && i < inferrer->count; i++) {
        if (np_is_training_element(i)) {
            double difference = ((const float *)replayed->data)[i] - inferrer->expected[i];
            product += difference * (inferrer->actual[i] - inferrer->expected[i]);
            change += np_square(difference);
            residual += np_square(inferrer->actual[i] - inferrer->expected[i]);
        }
    }
    double cosine = product / sqrt(change * residual);
    proposal->score = isfinite(cosine) ? cosine : 0;
    return NNPAR_OK;
}

/* A falling or very steep knee only drives values into the flat range of a later node. */
static bool is_plausible(const np_proposal *proposal)
{
    constexpr double min_slope = -0.02;
    constexpr double max_slope = 16;
    const double *values = proposal->candidate.hypothesis.fit_parameters.values;
    return proposal->family != NP_FAMILY_KNEE || (values[1] > min_slope && values[1] < max_slope);
}

static nnpar_status try_proposal(np_inferrer *inferrer, np_proposal *proposal, double *error)
{
    constexpr double max_error = 0.7;
    NP_TRY(np_refine_proposal(inferrer, proposal, error));
    return *error < max_error && is_plausible(proposal)
               ? np_test_candidate(inferrer, proposal->candidate, is_portable(proposal))
               : NNPAR_OK;
}

static bool has_same_effect(const np_proposal *a, const np_proposal *b)
{
    constexpr double tolerance = 1e-5;
    return fabs(a->score - b->score) < tolerance;
}

/* Tests the next proposal with the effect of the proven one in another layer, as an alternative. */
static nnpar_status try_tied_proposal(np_inferrer *inferrer, const np_proposal *proven)
{
    const np_search *search = inferrer->search;
    const nnpar_value *site = search->candidates[search->count - 1].site;
    for (np_proposal *other = inferrer->proposals;
         other < inferrer->proposals + inferrer->proposal_count; other++) {
        if (other != proven && has_same_effect(other, proven) &&
            !np_is_in_fused_layer(inferrer->comparer, site, other->candidate.site) &&
            !np_is_in_fused_layer(inferrer->comparer, other->candidate.site, site)) {
            double error;
            return try_proposal(inferrer, other, &error);
        }
    }
    return NNPAR_OK;
}

/* These need a replay for each channel or pair, and resemble any fault. */
static bool is_expensive(np_proposal_family family)
{
    return family == NP_FAMILY_AFFINE || family == NP_FAMILY_EXCHANGE;
}

static nnpar_status try_families(np_inferrer *inferrer, bool tries_expensive)
{
    size_t counts[NP_FAMILY_COUNT] = {};
    bool is_promising[NP_FAMILY_COUNT] = {};
    const np_proposal *previous[NP_FAMILY_COUNT] = {};
    for (size_t i = 0; i < inferrer->proposal_count && !inferrer->is_proven; i++) {
        np_proposal *proposal = &inferrer->proposals[i];
        np_proposal_family family = proposal->family;
        if (is_expensive(family) != tries_expensive ||
            (counts[family] >= MAX_REFINED_PER_FAMILY && !is_promising[family]) ||
            (previous[family] && !tries_expensive && has_same_effect(proposal, previous[family]))) {
            continue;
        }
        double error;
        NP_TRY(try_proposal(inferrer, proposal, &error));
        NP_TRY(inferrer->is_proven ? try_tied_proposal(inferrer, proposal) : NNPAR_OK);
        counts[family]++;
        is_promising[family] |= error < promising_error;
        previous[family] = proposal;
    }
    return NNPAR_OK;
}

nnpar_status np_try_proposals(np_inferrer *inferrer, np_proposal_rule *const *rules, size_t count)
{
    bool has_gradients = inferrer->comparer->gradients[inferrer->check->value->index];
    NP_TRY(has_gradients ? NNPAR_OK : np_backpropagate_residual(inferrer->check, nullptr));
    NP_TRY(collect_proposals(inferrer, rules, count));
    if (inferrer->enumeration_limit > 0) {
        select_proposals(inferrer, -INFINITY, SIZE_MAX);
        inferrer->proposal_count = NP_MIN(inferrer->proposal_count, inferrer->enumeration_limit);
    } else {
        select_proposals(inferrer, min_gradient_cosine, MAX_REPLAYED_PER_FAMILY);
    }
    for (size_t i = 0; i < inferrer->proposal_count; i++) {
        NP_TRY(score_by_replay(inferrer, &inferrer->proposals[i]));
    }
    select_proposals(inferrer, min_replay_cosine, MAX_REPLAYED_PER_FAMILY);
    NP_TRY(try_families(inferrer, false));
    return try_families(inferrer, true);
}

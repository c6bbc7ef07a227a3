/* Turns the results of a cause search into a finding, with a proven cause or near misses. */
#include "compare/causes/explain.h"

#include "compare/causes/inference/inference.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static constexpr int MAX_EXPLAINED_FINDINGS = 64;
static constexpr int MAX_ALTERNATIVES = 5;
static constexpr int MAX_TIED_SITES = 2;
static constexpr size_t MAX_SCALAR_PARAMETERS = 2;

/* Replays tie if their errors are within this ratio, or below the floor. */
static constexpr double tie_ratio = 1.1;
static constexpr double tie_floor = 1e-4;
/* Extra fit parameters also absorb rounding error, so they must reduce the error by this factor. */
static constexpr double extra_parameter_ratio = 3;
/* The factor for one fitted constant of a node, such as a slope, which absorbs little of it. */
static constexpr double constant_ratio = 1.2;

static int compare_sizes(size_t a, size_t b)
{
    return (a > b) - (a < b);
}

static size_t count_fit_parameters(const np_cause_candidate *candidate)
{
    return np_count_fit_parameters(&candidate->hypothesis.fit_parameters);
}

/* The kinds of the catalog share the first rank, because their likelihood orders them. */
static size_t get_kind_rank(const np_cause_candidate *candidate)
{
    return NP_MAX((size_t)candidate->hypothesis.kind + 1, (size_t)NP_CAUSE_TENSOR_PERMUTATION);
}

/* Prefers hypotheses without fit parameters, then those at an input, then fewer parameters, fewer
 * sites, the older kind, and likelier ones. */
static int compare_preference(const np_cause_candidate *a, const np_cause_candidate *b)
{
    int order[] = {
        compare_sizes(count_fit_parameters(a) > 0, count_fit_parameters(b) > 0),
        compare_sizes(a->site_kind != NP_AT_INPUT, b->site_kind != NP_AT_INPUT),
        compare_sizes(count_fit_parameters(a), count_fit_parameters(b)),
        compare_sizes(np_count_candidate_sites(a), np_count_candidate_sites(b)),
        compare_sizes(get_kind_rank(a), get_kind_rank(b)),
        compare_sizes(a->hypothesis.likelihood, b->hypothesis.likelihood),
        compare_sizes(a->number, b->number),
    };
    for (size_t i = 0; i < NP_COUNT(order); i++) {
        if (order[i] != 0) {
            return order[i];
        }
    }
    return 0;
}

static int compare_outcomes(const void *left, const void *right)
{
    const np_cause_candidate *a = left;
    const np_cause_candidate *b = right;
    if (a->proven != b->proven) {
        return a->proven ? -1 : 1;
    }
    if (!a->proven && a->error != b->error) {
        return a->error < b->error ? -1 : 1;
    }
    return compare_preference(a, b);
}

bool np_has_lower_error(const np_cause_candidate *other, const np_cause_candidate *current)
{
    bool corrects_constant = np_may_correct_constant(other, current);
    /* Many parameters can absorb the rounding of the weights, and so beat the true cause. */
    if (!np_is_fitted(current) && count_fit_parameters(other) > MAX_SCALAR_PARAMETERS &&
        !corrects_constant) {
        return false;
    }
    double ratio = count_fit_parameters(other) <= count_fit_parameters(current) ? tie_ratio
                   : corrects_constant && other->site_kind == NP_AT_NODE ? constant_ratio
                                                                         : extra_parameter_ratio;
    /* A fit can approach another fault to within the tolerance, but not to float32's precision. */
    bool is_approximate = np_is_fitted(current) && other->error < NP_MAX_EXACT_ERROR / 10;
    return current->error >
           fmax(ratio * other->error, is_approximate ? NP_MAX_EXACT_ERROR : tie_floor);
}

bool np_is_better_proof(const np_cause_candidate *other, const np_cause_candidate *current)
{
    return np_has_lower_error(other, current) ||
           (!np_has_lower_error(current, other) && compare_preference(other, current) < 0);
}

static void sort_by_outcome(np_search *search)
{
    if (search->count > 0) {
        qsort(search->candidates, search->count, sizeof *search->candidates, compare_outcomes);
    }
}

/* Ties at many sites mean that the dump cannot locate the fault. Overflows are exempt: they recur
 * downstream, and the first is the one to fix. So are the equivalents that were derived from a
 * proof, which are all known, and named. */
static bool is_site_ambiguous(const np_search *search)
{
    const np_cause_candidate *best = search->candidates;
    const nnpar_value *sites[MAX_TIED_SITES + 1] = {0};
    for (size_t i = 0; i < search->count && best[i].proven; i++) {
        size_t index = 0;
        while (index < MAX_TIED_SITES && sites[index] && sites[index] != best[i].site) {
            index++;
        }
        if (count_fit_parameters(&best[i]) == count_fit_parameters(best) &&
            np_count_candidate_sites(&best[i]) == np_count_candidate_sites(best) &&
            !np_is_overflow(&best[i]) && !best[i].is_derived) {
            sites[index] = best[i].site;
        }
    }
    return search->uses_ranking && sites[MAX_TIED_SITES];
}

/* Fitted scales hide a factor on the input, so it looks like a factor on the first bias. */
static bool may_be_input_scale(const np_layer_check *check, const np_cause_candidate *candidate)
{
    return check->raw && candidate->hypothesis.kind == NP_CAUSE_CONV_BIAS &&
           np_reads_graph_input(check->comparer);
}

/* Keeps only the candidates that tie for the best as proven, and sorts the likeliest first. */
static nnpar_status resolve_ties(np_search *search)
{
    np_cause_candidate *all = search->candidates;
    size_t gain_tie_count = 0;
    if (!all) {
        return NNPAR_OK;
    }
    NP_TRY(search->uses_ranking ? np_count_gain_ties(search, MAX_TIED_SITES, &gain_tie_count)
                                : NNPAR_OK);
    NP_TRY(np_try_later_biases(search));
    NP_TRY(np_refute_candidates(search));
    np_range range = np_measure_range(search->check->dumped);
    for (size_t i = 0; i < search->count; i++) {
        /* After a timeout, the fits at other nodes that might tie or do better are untried. */
        bool is_incomplete = search->timed_out && search->uses_ranking && np_is_fitted(&all[i]);
        all[i].proven = all[i].proven && !is_incomplete &&
                        np_is_dump_informative(search->check, &range, &all[i]) &&
                        !may_be_input_scale(search->check, &all[i]);
    }
    for (size_t i = 0; i < search->count; i++) {
        for (size_t other = 0; other < search->count && all[i].proven; other++) {
            all[i].proven = !(all[other].proven && np_has_lower_error(&all[other], &all[i]));
        }
    }
    sort_by_outcome(search);
    /* A gain that an edited constant gives is simpler than the same gain in a layer's weights. */
    bool is_ambiguous =
        (gain_tie_count >= MAX_TIED_SITES && !np_is_node_edit(all)) || is_site_ambiguous(search);
    NP_TRY(!is_ambiguous && search->count > 0 && all->proven
               ? np_find_undetermined_parts(search, all, &is_ambiguous)
               : NNPAR_OK);
    if (is_ambiguous) {
        /* An exact replay shows a fault in float32, so hidden precision is no longer possible. */
        if (all->proven && all->error < NP_MAX_EXACT_ERROR) {
            search->check->comparer->work_limit = 0;
        }
        for (size_t i = 0; i < search->count; i++) {
            all[i].proven = false;
        }
        sort_by_outcome(search);
    }
    return NNPAR_OK;
}

static void append_description(np_text *text, const np_fault_hypothesis *hypothesis)
{
    if (hypothesis->fit_parameters.describe) {
        hypothesis->fit_parameters.describe(text, hypothesis);
    } else {
        np_text_printf(text, "%s", hypothesis->detail);
    }
}

/* A finding lists its nodes, so only an alternative or a near miss states their count. */
static nnpar_status describe_candidate(np_comparer *comparer, const np_cause_candidate *candidate,
                                       bool states_count, const char **detail)
{
    np_text text = {.ctx = comparer->ctx};
    const np_repetition *repetition = candidate->repetition;
    append_description(&text, &candidate->hypothesis);
    if (repetition && states_count) {
        np_text_printf(&text, ", and likewise at %zu other %s node%s", repetition->count - 1,
                       repetition->nodes[0]->op_type, np_get_plural_suffix(repetition->count - 1));
    }
    if (repetition && repetition->second_form_index > 0) {
        np_text_printf(&text, "; at some of the nodes, such as %s, ",
                       np_node_get_label(repetition->nodes[repetition->second_form_index]));
        append_description(&text, &repetition->hypotheses[repetition->second_form_index]);
    }
    return np_store_text(comparer, &text, detail);
}

static nnpar_status create_explanation(np_comparer *comparer, const np_cause_candidate *candidate,
                                       const nnpar_explanation **out)
{
    nnpar_explanation *explanation;
    NP_ARENA_NEW(comparer->ctx, &comparer->result->arena, explanation, 1);
    const nnpar_node *node = candidate->site->producer;
    *explanation = (nnpar_explanation){
        sizeof *explanation, node, node ? np_node_get_first_output(node) : candidate->site,
        np_get_cause_name(candidate->hypothesis.kind), .error = candidate->error};
    *out = explanation;
    return describe_candidate(comparer, candidate, true, &explanation->detail);
}

static bool is_new_kind(const np_search *search, size_t index)
{
    const np_cause_candidate *current = &search->candidates[index];
    for (size_t i = 0; i < index; i++) {
        if (search->candidates[i].site == current->site &&
            search->candidates[i].hypothesis.kind == current->hypothesis.kind) {
            return false;
        }
    }
    return true;
}

/* Variants that differ only in a detail, such as a rounding, share their description. */
static bool repeats_description(const np_search *search, size_t index)
{
    const np_cause_candidate *current = &search->candidates[index];
    for (size_t i = 0; i < index && current->proven && !np_is_fitted(current); i++) {
        const np_cause_candidate *earlier = &search->candidates[i];
        if (earlier->site == current->site && earlier->repetition == current->repetition &&
            strcmp(earlier->hypothesis.detail, current->hypothesis.detail) == 0) {
            return true;
        }
    }
    return false;
}

static bool is_new_site(const np_search *search, size_t index)
{
    for (size_t i = 0; i < index; i++) {
        if (search->candidates[i].site == search->candidates[index].site) {
            return false;
        }
    }
    return true;
}

/* Lists the ties of a proven cause, with at least one for each tied site, or else the near misses.
 */
static nnpar_status list_alternatives(const np_search *search, nnpar_finding *finding)
{
    np_comparer *comparer = search->check->comparer;
    const nnpar_explanation **others;
    size_t count = 0;
    size_t proven_count = 0;
    while (proven_count < search->count && search->candidates[proven_count].proven) {
        proven_count++;
    }
    NP_ARENA_NEW(comparer->ctx, &comparer->result->arena, others, MAX_ALTERNATIVES + proven_count);
    size_t end = finding->proven ? proven_count : search->count;
    for (size_t i = finding->proven ? 1 : 0; i < end; i++) {
        const np_cause_candidate *other = &search->candidates[i];
        bool is_under_limit = count < MAX_ALTERNATIVES;
        bool is_listed =
            finding->proven
                ? (is_under_limit &&
                   (other->hypothesis.fit_parameters.count == 0 || is_new_kind(search, i))) ||
                      (!np_is_overflow(other) && is_new_site(search, i))
                : is_under_limit &&
                      other->error < NP_NEAR_MISS_RATIO * np_get_unexplained_error(search->check) &&
                      is_new_kind(search, i);
        is_listed &= !repeats_description(search, i);
        /* An edit with the same result at the same node only restates the cause. */
        const np_cause_candidate *best = search->candidates;
        is_listed &= !(finding->proven && np_is_node_edit(other) && !np_is_node_edit(best) &&
                       other->site == best->site && other->error == best->error);
        NP_TRY(is_listed ? create_explanation(comparer, other, &others[count++]) : NNPAR_OK);
    }
    *(finding->proven ? &finding->alternatives : &finding->near_misses) = others;
    *(finding->proven ? &finding->alternative_count : &finding->near_miss_count) = count;
    return NNPAR_OK;
}

/* Transfers the search's arena, which owns the hypothesis's settings, to `record`. */
static nnpar_status record_proof(np_search *search, np_finding_record *record)
{
    np_comparer *comparer = search->check->comparer;
    const np_cause_candidate *best = &search->candidates[0];
    NP_TRY(describe_candidate(comparer, best, false, &record->finding.detail));
    record->finding.cause = np_get_cause_name(best->hypothesis.kind);
    record->finding.proven = true;
    record->finding.replayed_error = best->error;
    record->hypothesis = best->hypothesis;
    record->at_output_decoding = best->site_kind == NP_AT_OUTPUT_DECODING;
    if (best->repetition) {
        record->finding.repeated_nodes = best->repetition->nodes;
        record->finding.repeated_node_count = best->repetition->count;
        record->repeated_hypotheses = best->repetition->hypotheses;
    }
    record->arena = search->arena;
    search->arena = (np_arena){0};
    return NNPAR_OK;
}

static nnpar_status record_search_result(np_search *search, bool requires_proof)
{
    np_layer_check *check = search->check;
    np_comparer *comparer = check->comparer;
    NP_TRY(resolve_ties(search));
    const np_cause_candidate *best =
        search->count > 0 && search->candidates[0].proven ? search->candidates : nullptr;
    np_finding_record *record = nullptr;
    if (best || !requires_proof) {
        NP_TRY(
            np_add_finding(comparer, &check->record->layer, best ? best->site : nullptr, &record));
    }
    if (!record) {
        return NNPAR_OK;
    }
    record->finding.error = np_get_unexplained_error(check);
    record->finding.remark = search->caveat;
    record->finding.replay_count = search->replays;
    record->finding.ran_out_of_time = search->timed_out && !best;
    NP_TRY(best ? record_proof(search, record) : np_describe_error(check, &record->finding.detail));
    if (best && !requires_proof) {
        np_inject_fault(comparer, best, &record->hypothesis);
    }
    return list_alternatives(search, &record->finding);
}

static nnpar_status search_and_record(np_layer_check *check, bool requires_proof)
{
    np_comparer *comparer = check->comparer;
    np_search search = {check, .timed_out = np_is_past_deadline(comparer)};
    bool runs_search = !search.timed_out &&
                       comparer->result->finding_count < MAX_EXPLAINED_FINDINGS &&
                       np_can_prove(check);
    double start = np_get_seconds();
    comparer->deadline = start + comparer->seconds_left;
    nnpar_status status = runs_search ? np_search_causes(&search) : NNPAR_OK;
    comparer->seconds_left -= np_get_seconds() - start;
    comparer->deadline = comparer->seconds_left > 0 ? INFINITY : 0;
    if (status == NNPAR_OK) {
        status = record_search_result(&search, requires_proof);
    }
    np_search_clear(&search);
    return status;
}

nnpar_status np_record_proven_cause(np_search *search, bool *is_proven)
{
    np_comparer *comparer = search->check->comparer;
    size_t index = comparer->result->finding_count;
    NP_TRY(record_search_result(search, true));
    *is_proven = comparer->result->finding_count > index;
    if (*is_proven) {
        np_inject_fault(comparer, search->candidates,
                        &comparer->result->findings[index].hypothesis);
    }
    return NNPAR_OK;
}

nnpar_status np_prove_layer_cause(np_layer_check *check)
{
    return search_and_record(check, true);
}

nnpar_status np_explain_layer(np_layer_check *check)
{
    np_comparer *comparer = check->comparer;
    bool is_explained = false;
    NP_TRY(comparer->region.has_injected_fault && !comparer->has_known_causes
               ? np_retest_layer(check, &is_explained)
               : NNPAR_OK);
    if (is_explained) {
        return NNPAR_OK;
    }
    size_t before = comparer->result->finding_count;
    nnpar_status status = search_and_record(check, false);
    const np_finding_record *added = &comparer->result->findings[before];
    bool proved =
        status == NNPAR_OK && comparer->result->finding_count > before && added->finding.proven;
    if (proved && check->raw) { /* the scale is right only if it fits what the target computes */
        NP_TRY(np_recompute_layer(check));
        NP_TRY(np_store_layer_qparams(check));
    }
    return proved && before > 0 ? np_reevaluate_findings(comparer, added) : status;
}

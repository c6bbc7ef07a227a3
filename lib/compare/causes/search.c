/* Selects the hypotheses to replay. A short region replays all, and a long one the best ranked. */
#include "compare/causes/explain.h"
#include "compare/causes/host/host_search.h"
#include "compare/causes/inference/inference.h"
#include "core/cleanup.h"
#include "faults/generators.h"

#include <math.h>
#include <stdlib.h>

static constexpr int MAX_ALTERNATIVE_PARAMETERS = 64;

/* Max replays per likelihood in a long region. */
static const size_t max_replays[] = {[NP_COMMON] = SIZE_MAX, [NP_RARE] = 64, [NP_FITTED] = 12};
/* The edits without parameters form one tier, which is several times larger. */
static constexpr size_t MAX_EDIT_REPLAYS = 128;

nnpar_status np_append_candidates(np_search *search, np_site_kind where, const nnpar_value *site,
                                  np_fault_hypothesis_list *list)
{
    NP_TRY(list->status);
    NP_RESERVE(list->ctx, search->candidates, search->count + list->count + 1);
    for (size_t i = 0; i < list->count; i++, search->count++) {
        search->candidates[search->count] =
            (np_cause_candidate){where, site, list->items[i], search->count, .error = INFINITY};
    }
    list->count = 0;
    return NNPAR_OK;
}

nnpar_status np_append_tried_candidate(np_search *search, np_cause_candidate candidate)
{
    NP_RESERVE(search->check->comparer->ctx, search->candidates, search->count + 1);
    candidate.number = search->count;
    search->candidates[search->count++] = candidate;
    return NNPAR_OK;
}

bool np_reads_graph_input(const np_comparer *comparer)
{
    const nnpar_graph *graph = comparer->feed->graph;
    for (size_t i = 0; i < graph->input_count; i++) {
        if (comparer->replay_cache[graph->inputs[i]->index]) {
            return true;
        }
    }
    return false;
}

static bool is_possible_fault_site(const np_comparer *comparer, const nnpar_value *value)
{
    const np_value_state *state = &comparer->states[value->index];
    return (!state->substituted_layer || state->is_rounded_input) && !state->hypothesis &&
           comparer->plan.analysis.values[value->index].origin == NP_FROM_DATA;
}

static nnpar_status list_input_candidates(np_search *search, np_fault_hypothesis_list *list)
{
    const np_comparer *comparer = search->check->comparer;
    const nnpar_graph *graph = comparer->feed->graph;
    for (size_t i = 0; i < graph->input_count; i++) {
        const nnpar_value *input = graph->inputs[i];
        if ((comparer->replay_cache[input->index] || input == search->check->value) &&
            is_possible_fault_site(comparer, input)) {
            np_generate_input_hypotheses(comparer->feed->tensors[input->index], list);
            NP_TRY(np_append_candidates(search, NP_AT_INPUT, input, list));
        }
    }
    return NNPAR_OK;
}

static nnpar_status list_node_candidates(np_search *search, const np_plan_step *step,
                                         np_fault_hypothesis_list *list)
{
    np_comparer *comparer = search->check->comparer;
    np_call call;
    NP_TRY(np_call_begin_with_tensors(&comparer->executor, step->node, step->op,
                                      comparer->replay_cache, &call));
    NP_TRY(np_call_prepare(&call));
    np_generate_hypotheses(&call, list);
    const nnpar_tensor *y =
        step->writes[0] ? comparer->replay_cache[step->writes[0]->index] : nullptr;
    if (!list->needs_only_exact) {
        np_generate_float16_range_hypotheses(&call, y, list);
    }
    const nnpar_tensor *dumped =
        step->writes[0] == search->check->value ? search->check->dumped : nullptr;
    np_generate_int32_range_hypotheses(&call, y, dumped, &comparer->numerics.scheme, list);
    return np_append_candidates(search, NP_AT_NODE, np_node_get_first_output(step->node), list);
}

/* One output of a node may be dumped while the fault affects only another. */
const nnpar_value *np_find_unverified_output(const np_comparer *comparer, const np_plan_step *step)
{
    for (size_t i = 0; i < step->write_count; i++) {
        if (step->writes[i] && is_possible_fault_site(comparer, step->writes[i])) {
            return comparer->states[np_node_get_first_output(step->node)->index].hypothesis
                       ? nullptr
                       : step->writes[i];
        }
    }
    return nullptr;
}

static nnpar_status list_all_candidates(np_search *search, np_fault_hypothesis_list *list)
{
    const np_comparer *comparer = search->check->comparer;
    NP_TRY(list_input_candidates(search, list));
    for (size_t i = 0; i < comparer->region.step_count; i++) {
        const np_plan_step *step = &comparer->plan.steps[comparer->region.steps[i]];
        nnpar_status status = np_find_unverified_output(comparer, step)
                                  ? list_node_candidates(search, step, list)
                                  : NNPAR_OK;
        NP_TRY(np_is_local_failure(status) ? NNPAR_OK : status);
    }
    if (search->check->value->is_output) {
        NP_TRY(np_list_decoding_hypotheses(search->check, list));
    }
    return np_append_candidates(search, NP_AT_OUTPUT_DECODING, search->check->value, list);
}

/* Hypotheses with the same effect on their site have equal scores, so they are adjacent. */
static bool has_same_effect(const np_cause_candidate *candidate, const np_cause_candidate *before)
{
    return candidate->site == before->site && candidate->local.error > 0 &&
           candidate->hypothesis.fit_parameters.count == 0 &&
           candidate->local.error == before->local.error &&
           candidate->local.product == before->local.product && candidate->score == before->score;
}

nnpar_status np_try_candidate(np_search *search, np_cause_candidate *candidate)
{
    bool is_fitted = candidate->hypothesis.fit_parameters.count > 0;
    NP_TRY(is_fitted ? np_fit_candidate(search->check, candidate) : NNPAR_OK);
    search->replays++;
    NP_TRY(np_try_hypothesis(search->check, candidate));
    if (candidate->proven) {
        bool is_degenerate;
        NP_TRY(np_detect_degenerate_fit(search->check, candidate, &is_degenerate));
        candidate->proven =
            !is_degenerate && (!is_fitted || np_is_fit_significant(search->check, candidate));
    }
    return NNPAR_OK;
}

bool np_is_producer_input(const nnpar_value *site, const nnpar_value *read)
{
    for (size_t i = 0; site->producer && i < site->producer->input_count; i++) {
        if (site->producer->inputs[i] == read) {
            return true;
        }
    }
    return false;
}

bool np_are_sites_adjacent(const nnpar_value *a, const nnpar_value *b)
{
    return a == b || np_is_producer_input(a, b) || np_is_producer_input(b, a);
}

/* Returns whether `site` reads `earlier` through a few nodes without weights. */
static bool follows_layer(const np_comparer *comparer, const nnpar_value *site,
                          const nnpar_value *earlier, int max_depth)
{
    for (size_t i = 0; site->producer && max_depth > 0 && i < site->producer->input_count; i++) {
        const nnpar_value *input = site->producer->inputs[i];
        if (input == earlier || (np_is_data_dependent(comparer, input) && input->producer &&
                                 !np_node_type_has_flag(input->producer, NP_WEIGHTED_LAYER) &&
                                 follows_layer(comparer, input, earlier, max_depth - 1))) {
            return true;
        }
    }
    return false;
}

bool np_are_layers_adjacent(const np_comparer *comparer, const nnpar_value *a, const nnpar_value *b)
{
    constexpr int max_depth = 4;
    return follows_layer(comparer, a, b, max_depth) || follows_layer(comparer, b, a, max_depth);
}

/* Under noise, a fit at one layer can imitate a fault at the previous or the next one. */
static bool may_imitate(const np_comparer *comparer, const np_cause_candidate *proven,
                        const np_cause_candidate *other)
{
    return proven->hypothesis.fit_parameters.count > 0 && proven->error > NP_MAX_EXACT_ERROR &&
           proven->hypothesis.kind == other->hypothesis.kind &&
           np_are_layers_adjacent(comparer, proven->site, other->site);
}

bool np_may_correct_constant(const np_cause_candidate *fitted, const np_cause_candidate *proof)
{
    np_cause_kind kind = fitted->hypothesis.kind;
    return np_is_fitted(fitted) && !np_is_fitted(proof) && proof->error > NP_MAX_EXACT_ERROR &&
           fitted->site == proof->site && fitted->site_kind == proof->site_kind &&
           kind == proof->hypothesis.kind &&
           np_count_candidate_sites(fitted) == np_count_candidate_sites(proof) &&
           (fitted->hypothesis.fit_parameters.channel_count == 0 ||
            kind == NP_CAUSE_INPUT_COLOR_SPACE);
}

/* After a proof, a fit matters only if it could identify another site, or is of another kind and
 * could do better. Expensive fits are limited to the proven site's neighbors. */
static bool may_be_alternative(const np_search *search, const np_cause_candidate *fitted,
                               const np_cause_candidate *proven)
{
    const np_fit_parameters *parameters = &fitted->hypothesis.fit_parameters;
    const np_fit_parameters *known = &proven->hypothesis.fit_parameters;
    if (fitted->site == proven->site && fitted->site_kind == proven->site_kind) {
        return known->count > 0 ? !parameters->is_linear || known->is_linear
                                : np_may_correct_constant(fitted, proven);
    }
    /* Edits are only listed near a proof, and each fits one number. */
    bool is_near = np_is_node_edit(fitted) || np_are_sites_adjacent(fitted->site, proven->site);
    if (parameters->is_linear) {
        return is_near &&
               (parameters->count <= MAX_ALTERNATIVE_PARAMETERS || fitted->site == proven->site);
    }
    bool is_joint = parameters->channel_count > 0 && !np_is_fit_separable(search->check, fitted);
    return !search->uses_ranking || may_imitate(search->check->comparer, proven, fitted) ||
           (known->count > 0 ? is_near || !is_joint : is_near && !is_joint);
}

static bool should_try_candidate(const np_search *search, const np_cause_candidate *candidate,
                                 const np_cause_candidate *proven)
{
    return candidate->hypothesis.fit_parameters.count == 0 ||
           (np_can_fit(search->check, candidate) &&
            (!proven || may_be_alternative(search, candidate, proven)));
}

const np_cause_candidate *np_find_best_proof(const np_search *search)
{
    const np_cause_candidate *best = nullptr;
    for (size_t i = 0; i < search->count; i++) {
        const np_cause_candidate *candidate = &search->candidates[i];
        if (candidate->proven && (!best || np_is_better_proof(candidate, best))) {
            best = candidate;
        }
    }
    return best;
}

static nnpar_status try_tier(np_search *search, np_cause_candidate *tier, size_t count)
{
    const np_cause_candidate *proven = np_find_best_proof(search);
    np_comparer *comparer = search->check->comparer;
    size_t remaining_replay_count =
        search->uses_ranking ? max_replays[tier->hypothesis.likelihood] : SIZE_MAX;
    if (search->uses_ranking && np_is_node_edit(tier) && tier->hypothesis.likelihood != NP_FITTED) {
        remaining_replay_count = proven ? NP_REPLAYS_AFTER_PROOF : MAX_EDIT_REPLAYS;
    }
    for (size_t i = 0; i < count; i++) {
        tier[i].measured = should_try_candidate(search, &tier[i], proven);
    }
    NP_TRY(search->uses_ranking ? np_rank_candidates(search, tier, count) : NNPAR_OK);
    for (size_t i = 0; i < count && remaining_replay_count > 0; i++) {
        if (i > 0 && has_same_effect(&tier[i], &tier[i - 1])) {
            tier[i].error = tier[i - 1].error;
            tier[i].proven = tier[i - 1].proven;
        } else if (tier[i].measured && should_try_candidate(search, &tier[i], proven)) {
            search->timed_out = np_is_past_deadline(comparer);
            NP_TRY(search->uses_ranking
                       ? np_report_progress(comparer->ctx, "replaying causes", i, count)
                       : NNPAR_OK);
            NP_TRY(search->timed_out ? NNPAR_OK : np_try_candidate(search, &tier[i]));
            remaining_replay_count -= tier[i].site_kind == NP_AT_NODE || proven;
        }
        if (tier[i].proven && !proven) {
            proven = &tier[i];
        }
        if (tier[i].proven && search->uses_ranking) {
            remaining_replay_count = NP_MIN(remaining_replay_count, NP_REPLAYS_AFTER_PROOF);
        }
    }
    return NNPAR_OK;
}

/* Multiplies the dimensions from `first_axis` on, which may be negative. Returns 0 if unknown. */
static double count_elements(const np_comparer *comparer, const nnpar_value *value, int first_axis)
{
    const nnpar_tensor *cached = comparer->replay_cache[value->index];
    const np_shape *shape =
        cached ? &cached->shape : &comparer->plan.analysis.values[value->index].shape;
    return np_shape_is_known(shape) && shape->rank > 0
               ? (double)np_shape_multiply_dims(
                     shape, first_axis < 0 ? shape->rank + first_axis : first_axis, shape->rank)
               : 0;
}

/* Counts the region's multiplications in convolutions and matrix products, plus `element_cost` for
 * each element. */
static double estimate_replay_cost(const np_comparer *comparer, double element_cost)
{
    double cost = 0;
    for (size_t i = 0; i < comparer->region.step_count; i++) {
        const nnpar_node *node = comparer->plan.steps[comparer->region.steps[i]].node;
        double term_count = np_node_has_flag(node, NP_CONVOLUTION)
                                ? count_elements(comparer, node->inputs[1], 1)
                            : np_node_has_flag(node, NP_MATRIX_PRODUCT)
                                ? count_elements(comparer, node->inputs[0], -1)
                                : 0;
        cost += (element_cost + term_count) *
                count_elements(comparer, np_node_get_first_output(node), 0);
    }
    return cost;
}

bool np_is_replay_expensive(const np_comparer *comparer)
{
    constexpr double max_products = 2e8;
    return estimate_replay_cost(comparer, 0) > max_products;
}

nnpar_status np_try_tiers(np_search *search, size_t first)
{
    size_t count = search->count;
    bool is_expensive = np_is_replay_expensive(search->check->comparer);
    if (count > first) {
        qsort(search->candidates + first, count - first, sizeof *search->candidates,
              np_compare_likelihood);
    }
    for (size_t begin = first, end = first; begin < count && !search->timed_out; begin = end) {
        np_likelihood likelihood = search->candidates[begin].hypothesis.likelihood;
        while (end < count && search->candidates[end].hypothesis.likelihood == likelihood) {
            end++;
        }
        const np_cause_candidate *proven = begin > first ? np_find_best_proof(search) : nullptr;
        /* After an exact proof, rarer hypotheses only add alternatives. */
        bool is_resolved = proven && proven->error < NP_MAX_EXACT_ERROR &&
                           (proven->repetition ||
                            (is_expensive && !(search->uses_ranking && np_is_fitted(proven))));
        if (is_resolved || (likelihood != NP_FITTED && proven && search->uses_ranking)) {
            continue;
        }
        np_cause_candidate *tier = &search->candidates[begin];
        NP_TRY(begin == 0 && likelihood == NP_COMMON && is_expensive && search->uses_ranking
                   ? np_screen_candidates(search, tier, end, INFINITY)
                   : try_tier(search, tier, end - begin));
        NP_TRY(np_search_repeated_faults(search, begin, end));
    }
    return NNPAR_OK;
}

/* The gradient ranks badly behind many layers, or for a large fault. So if nothing is proven, the
 * edits and index maps that it ranked low are replayed too, within a fixed amount of arithmetic. */
static nnpar_status try_low_ranked_hypotheses(np_search *search)
{
    constexpr double max_cost = 2e11;
    constexpr double element_cost = 16;
    constexpr double max_replay_count = 4096;
    constexpr size_t min_value_count = 64;
    np_comparer *comparer = search->check->comparer;
    if (!search->uses_ranking || np_find_best_proof(search) ||
        search->check->dumped->count < min_value_count) {
        return NNPAR_OK;
    }
    size_t replay_count =
        (size_t)fmin(max_cost / estimate_replay_cost(comparer, element_cost), max_replay_count);
    NP_TRY(np_enumerate_inferred_causes(search, replay_count));
    return np_try_remaining_edits(search, replay_count);
}

static nnpar_status prepare_search(np_search *search, bool needs_only_exact)
{
    np_comparer *comparer = search->check->comparer;
    search->uses_ranking = comparer->region.span > NP_MAX_SHORT_REGION_LENGTH;
    NP_TRY(np_replay_cache_fill(comparer));
    np_fault_hypothesis_list list = {comparer->ctx, &search->arena,
                                     .needs_only_exact = needs_only_exact};
    nnpar_status status = list_all_candidates(search, &list);
    np_free(list.items);
    return status;
}

nnpar_status np_search_plausible_causes(np_search *search)
{
    /* A sound target with a small error pays for all of these replays. */
    double max_pass_count = np_get_unexplained_error(search->check) > NP_LARGE_ERROR ? 48 : 12;
    NP_TRY(prepare_search(search, true));
    np_comparer *comparer = search->check->comparer;
    NP_AUTO_FREE bool *is_site = nullptr;
    NP_NEW(comparer->ctx, is_site, comparer->feed->graph->value_count);
    size_t count = 0;
    for (size_t i = 0; i < search->count; i++) {
        if (search->candidates[i].hypothesis.likelihood == NP_COMMON) {
            is_site[search->candidates[i].site->index] = true;
            search->candidates[count++] = search->candidates[i];
        }
    }
    search->count = count;
    NP_TRY(search->uses_ranking ? np_backpropagate_residual(search->check, is_site) : NNPAR_OK);
    return count > 0 ? np_screen_candidates(search, search->candidates, count, max_pass_count)
                     : NNPAR_OK;
}

nnpar_status np_search_causes(np_search *search)
{
    NP_TRY(prepare_search(search, false));
    NP_TRY(search->uses_ranking ? np_backpropagate_residual(search->check, nullptr) : NNPAR_OK);
    NP_TRY(np_try_tiers(search, 0));
    NP_TRY(np_search_host_faults(search));
    NP_TRY(np_infer_causes(search));
    /* The edits are listed near the best proof, which may be a gain at another layer. */
    NP_TRY(search->uses_ranking ? np_count_gain_ties(search, NP_REPLAYS_AFTER_PROOF, &(size_t){})
                                : NNPAR_OK);
    NP_TRY(np_search_node_edits(search));
    NP_TRY(np_fit_inferred_causes(search));
    return try_low_ranked_hypotheses(search);
}

void np_search_clear(np_search *search)
{
    np_replay_cache_clear(search->check->comparer);
    np_free(search->candidates);
    np_arena_clear(&search->arena);
}

/* Lists and replays the single edits of the region's nodes. */
#include "compare/causes/explain.h"
#include "core/cleanup.h"
#include "faults/edits/node_edit.h"

#include <math.h>

/* Max tensors that an operand is rewired to. A long region ranks each by running the node. */
static constexpr size_t MAX_SOURCES = 12;
static constexpr size_t MAX_SOURCES_OF_SOLE_OPERAND = 3; /* in a long region */
static constexpr size_t MAX_SOURCE_DISTANCE = 1024;      /* in steps */
static constexpr size_t MAX_REWIRED_INPUTS = 8;
/* Max replays at the sites of the nearest misses, in a long region. */
static constexpr size_t MAX_FOCUSED_REPLAYS = 128;
static constexpr size_t MAX_SITES_AFTER_PROOF = 2; /* where an edit may tie or do better */

static bool has_same_type(const np_comparer *comparer, const nnpar_value *value,
                          const nnpar_tensor *tensor)
{
    const nnpar_tensor *cached = comparer->replay_cache[value->index];
    const np_value_info *info = &comparer->plan.analysis.values[value->index];
    return cached ? cached->nominal == tensor->nominal &&
                        np_are_shapes_equal(&cached->shape, &tensor->shape)
                  : info->dtype == tensor->nominal &&
                        np_are_shapes_equal(&info->shape, &tensor->shape);
}

/* A constant tensor is no evidence, because any unwritten buffer has the same effect. */
static nnpar_status check_source(np_comparer *comparer, const nnpar_value *source,
                                 const nnpar_tensor *operand, bool *is_usable)
{
    NP_AUTO(tensor) *tensor = nullptr;
    *is_usable = false;
    if (np_is_data_dependent(comparer, source) && has_same_type(comparer, source, operand)) {
        NP_TRY(np_get_target_tensor(comparer, source, nullptr, &tensor));
    }
    if (tensor && tensor->dtype == operand->dtype &&
        np_are_shapes_equal(&tensor->shape, &operand->shape)) {
        np_range range = np_measure_range(tensor);
        *is_usable = range.min < range.max;
    }
    return NNPAR_OK;
}

/* Reading the input of the operand's producer equals skipping that node, which is another edit. */
static bool skips_producer(const np_comparer *comparer, const nnpar_value *operand,
                           const nnpar_value *source)
{
    return !comparer->states[operand->index].substituted_layer && np_get_sole_consumer(operand) &&
           np_is_producer_input(operand, source);
}

typedef struct {
    const nnpar_value *values[MAX_SOURCES];
    size_t count;
} source_list;

/* Lists the latest tensors before step `step_index` that could be mistaken for `operand`. */
static nnpar_status list_sources(np_comparer *comparer, size_t step_index,
                                 const nnpar_value *operand, size_t max_count, source_list *sources)
{
    const nnpar_graph *graph = comparer->feed->graph;
    const nnpar_tensor *tensor = comparer->replay_cache[operand->index];
    size_t first = step_index - NP_MIN(step_index, MAX_SOURCE_DISTANCE);
    for (size_t i = step_index + 1; tensor && i-- > first && sources->count < max_count;) {
        const np_plan_step *step = i > 0 ? &comparer->plan.steps[i - 1] : nullptr;
        size_t count = step ? step->write_count : graph->input_count;
        for (size_t k = 0; k < count && sources->count < max_count; k++) {
            const nnpar_value *source = step ? step->writes[k] : graph->inputs[k];
            bool is_usable = false;
            NP_TRY(source != operand && !skips_producer(comparer, operand, source)
                       ? check_source(comparer, source, tensor, &is_usable)
                       : NNPAR_OK);
            sources->values[sources->count] = source;
            sources->count += is_usable;
        }
    }
    return NNPAR_OK;
}

static nnpar_status list_node_sources(const np_search *search, size_t step_index,
                                      source_list *sources)
{
    np_comparer *comparer = search->check->comparer;
    const nnpar_node *node = comparer->plan.steps[step_index].node;
    size_t data_count = 0;
    for (size_t i = 0; i < node->input_count; i++) {
        data_count += np_is_data_dependent(comparer, node->inputs[i]);
    }
    size_t max_count =
        search->uses_ranking && data_count < 2 ? MAX_SOURCES_OF_SOLE_OPERAND : MAX_SOURCES;
    for (size_t i = 0; i < NP_MIN(node->input_count, MAX_REWIRED_INPUTS); i++) {
        NP_TRY(np_is_data_dependent(comparer, node->inputs[i])
                   ? list_sources(comparer, step_index, node->inputs[i], max_count, &sources[i])
                   : NNPAR_OK);
    }
    return NNPAR_OK;
}

/* A toolchain that fuses an Add and the node after it may apply the two in the wrong order. */
static void add_late_addends(const np_edit_generator *generator)
{
    const np_call *call = generator->call;
    const nnpar_node *sum = call->node->inputs[0]->producer;
    if (np_node_is_op(sum, "Add") && call->op->flags & NP_FUSIBLE &&
        call->x[0]->dtype == NNPAR_FLOAT32 &&
        np_are_shapes_equal(&call->x[0]->shape, &call->out[0].shape)) {
        for (size_t i = 0; i < sum->input_count; i++) {
            if (generator->infos[sum->inputs[i]->index].origin == NP_FROM_DATA) {
                np_add_late_addend(generator, i);
            }
        }
    }
}

static nnpar_status list_node_edits(np_search *search, size_t step_index,
                                    np_edit_generator generator)
{
    np_comparer *comparer = search->check->comparer;
    const np_plan_step *step = &comparer->plan.steps[step_index];
    source_list sources[MAX_REWIRED_INPUTS] = {};
    np_call call;
    /* This may run other nodes, which would invalidate the call. */
    NP_TRY(list_node_sources(search, step_index, sources));
    NP_TRY(np_call_begin_with_tensors(&comparer->executor, step->node, step->op,
                                      comparer->replay_cache, &call));
    NP_TRY(np_call_prepare(&call));
    if (!np_can_edit_node(&call)) {
        return NNPAR_OK;
    }
    generator.call = &call;
    np_generate_attribute_edits(&generator);
    np_generate_encoding_edits(&generator);
    np_generate_operator_edits(&generator);
    np_generate_operand_edits(&generator);
    add_late_addends(&generator);
    for (size_t i = 0; i < MAX_REWIRED_INPUTS; i++) {
        for (size_t k = 0; k < sources[i].count; k++) {
            np_add_rewired_operand(&generator, i, sources[i].values[k]);
        }
    }
    return np_append_candidates(search, NP_AT_NODE, np_node_get_first_output(step->node),
                                generator.list);
}

static bool is_near_proof(const np_search *search, const nnpar_value *site)
{
    for (size_t i = 0; i < search->count; i++) {
        if (search->candidates[i].proven &&
            np_are_layers_adjacent(search->check->comparer, site, search->candidates[i].site)) {
            return true;
        }
    }
    return false;
}

/* After a proof, an edit can only do better at its site, or with fewer parameters next to it. */
static bool may_compete(const np_search *search, const np_cause_candidate *proof,
                        const nnpar_value *site)
{
    if (!proof || site == proof->site) {
        return true;
    }
    return proof->hypothesis.fit_parameters.count > 0 &&
           (!search->uses_ranking || is_near_proof(search, site));
}

static nnpar_status list_edits(np_search *search, const np_cause_candidate *proof,
                               np_fault_hypothesis_list *list)
{
    np_comparer *comparer = search->check->comparer;
    np_edit_generator generator = {.list = list,
                                   .infos = comparer->plan.analysis.values,
                                   .may_change_shape = !search->check->shape_matches,
                                   .is_exhaustive = !search->uses_ranking};
    for (size_t i = 0; i < comparer->region.step_count && !search->timed_out; i++) {
        const np_plan_step *step = &comparer->plan.steps[comparer->region.steps[i]];
        if (step->op && np_find_unverified_output(comparer, step) &&
            may_compete(search, proof, np_node_get_first_output(step->node))) {
            nnpar_status status = list_node_edits(search, comparer->region.steps[i], generator);
            NP_TRY(np_is_local_failure(status) ? NNPAR_OK : status);
            search->timed_out = np_is_past_deadline(comparer);
        }
    }
    return NNPAR_OK;
}

static bool is_untried_edit(const np_cause_candidate *candidate)
{
    return candidate->measured && isinf(candidate->error) && !candidate->repetition &&
           candidate->hypothesis.fit_parameters.count == 0;
}

/* Returns the site of the nearest miss without parameters that is not yet marked, or NULL. */
static const nnpar_value *find_nearest_site(const np_search *search, const bool *is_exhausted)
{
    const nnpar_value *site = nullptr;
    double min_error = NP_NEAR_MISS_RATIO * np_get_unexplained_error(search->check);
    for (size_t i = 0; i < search->count; i++) {
        const np_cause_candidate *candidate = &search->candidates[i];
        if (candidate->error < min_error && candidate->hypothesis.fit_parameters.count == 0 &&
            !is_exhausted[candidate->site->index]) {
            min_error = candidate->error;
            site = candidate->site;
        }
    }
    return site;
}

/* A large fault is beyond the linear estimate that ranks the edits, but other changes at its site
 * are often near misses. So this replays the remaining edits at those sites. */
static nnpar_status try_edits_at_near_misses(np_search *search, size_t first)
{
    np_comparer *comparer = search->check->comparer;
    NP_AUTO_FREE bool *is_exhausted = nullptr;
    NP_NEW(comparer->ctx, is_exhausted, comparer->feed->graph->value_count);
    size_t remaining_replay_count = MAX_FOCUSED_REPLAYS;
    for (size_t sites_after_proof = 0;
         remaining_replay_count > 0 && sites_after_proof < MAX_SITES_AFTER_PROOF;) {
        const np_cause_candidate *proof = np_find_best_proof(search);
        const nnpar_value *site = find_nearest_site(search, is_exhausted);
        if (!site || search->timed_out ||
            (proof && (!np_is_node_edit(proof) || proof->repetition))) {
            break;
        }
        sites_after_proof += proof != nullptr;
        is_exhausted[site->index] = true;
        for (size_t i = first;
             i < search->count && remaining_replay_count > 0 && !search->timed_out; i++) {
            if (search->candidates[i].site == site && is_untried_edit(&search->candidates[i])) {
                NP_TRY(np_try_candidate(search, &search->candidates[i]));
                remaining_replay_count--;
                search->timed_out = np_is_past_deadline(comparer);
            }
        }
    }
    return NNPAR_OK;
}

nnpar_status np_search_node_edits(np_search *search)
{
    const np_cause_candidate *best = np_find_best_proof(search);
    np_cause_candidate proof = best ? *best : (np_cause_candidate){};
    bool is_final = best && (best->repetition || (best->hypothesis.fit_parameters.count == 0 &&
                                                  best->error < NP_MAX_EXACT_ERROR));
    if (is_final || search->timed_out) {
        return NNPAR_OK;
    }
    size_t first = search->count;
    np_fault_hypothesis_list list = {search->check->comparer->ctx, &search->arena};
    nnpar_status status = list_edits(search, best ? &proof : nullptr, &list);
    np_free(list.items);
    NP_TRY(status);
    NP_TRY(np_try_tiers(search, first));
    return search->uses_ranking ? try_edits_at_near_misses(search, first) : NNPAR_OK;
}

nnpar_status np_try_remaining_edits(np_search *search, size_t replay_count)
{
    const nnpar_value *proven_site = nullptr;
    if (np_find_best_proof(search)) {
        return NNPAR_OK;
    }
    for (size_t i = 0; i < search->count && replay_count > 0 && !search->timed_out; i++) {
        np_cause_candidate *candidate = &search->candidates[i];
        /* After a proof, only the edits next to it may tie. */
        if (np_is_node_edit(candidate) && is_untried_edit(candidate) &&
            (!proven_site || np_are_sites_adjacent(candidate->site, proven_site))) {
            NP_TRY(np_try_candidate(search, candidate));
            proven_site = !proven_site && candidate->proven ? candidate->site : proven_site;
            replay_count--;
            search->timed_out = np_is_past_deadline(search->check->comparer);
        }
    }
    return NNPAR_OK;
}

bool np_is_node_edit(const np_cause_candidate *candidate)
{
    np_cause_kind kind = candidate->hypothesis.kind;
    return kind == NP_CAUSE_NODE_OPERAND || kind == NP_CAUSE_NODE_OPERATOR ||
           kind == NP_CAUSE_NODE_ATTRIBUTE;
}

/* Replays a proven hypothesis on a reproducer. Its parameters may depend on the original shapes, so
 * the catalog's hypotheses are regenerated and matched by their `detail` text. */
#include "core/cleanup.h"
#include "faults/edits/node_edit.h"
#include "faults/patterns/value_patterns.h"
#include "jobs/reduce/reduce.h"

#include <string.h>

/* Per-channel fit parameters would leak the original weights, so they are never copied. */
static const np_fault_hypothesis *find_matching_hypothesis(np_fault_hypothesis_list *list,
                                                           const np_fault_hypothesis *proven)
{
    const np_fit_parameters *fitted = &proven->fit_parameters;
    for (size_t i = 0; i < list->count && fitted->channel_count == 0 && !fitted->is_linear; i++) {
        np_fault_hypothesis *hypothesis = &list->items[i];
        if (hypothesis->run == proven->run && strcmp(hypothesis->detail, proven->detail) == 0 &&
            hypothesis->fit_parameters.count == fitted->count &&
            hypothesis->fit_parameters.channel_count == 0) {
            hypothesis->fit_parameters.values = fitted->values;
            return hypothesis;
        }
    }
    return nullptr;
}

bool np_is_inferred_cause(np_cause_kind kind)
{
    return kind >= NP_CAUSE_TENSOR_PERMUTATION && kind <= NP_CAUSE_PRECISION_ACCUMULATOR;
}

/* Returns whether the hypothesis's only fit parameter describes the engine and not the data: an
 * attribute, a gain of the whole tensor, or the step of a lookup table. */
static bool fits_engine_constant(const np_fault_hypothesis *proven)
{
    if (np_count_fit_parameters(&proven->fit_parameters) != 1) {
        return false;
    }
    if (proven->run == np_run_node_edit) {
        return ((const np_node_edit *)proven->settings)->type == NP_EDIT_SET_FLOAT;
    }
    return proven->kind == NP_CAUSE_TENSOR_POINTWISE ||
           (proven->kind == NP_CAUSE_TENSOR_AFFINE && proven->fit_parameters.channel_count == 0 &&
            ((const np_affine *)proven->settings)->has_gain);
}

/* An inferred hypothesis can't be regenerated. It is reused if it holds no number that describes
 * the original tensors, and if it does not depend on a dimension that was reduced. */
static bool can_reuse_hypothesis(const np_fault_hypothesis *proven, const np_dim_map *dim_map)
{
    np_cause_kind kind = proven->kind;
    if (!np_is_inferred_cause(kind) || kind == NP_CAUSE_TENSOR_REINTERPRET ||
        (proven->fit_parameters.count > 0 && !fits_engine_constant(proven))) {
        return false;
    }
    return kind == NP_CAUSE_NODE_OPERAND || kind == NP_CAUSE_NODE_OPERATOR ||
           kind == NP_CAUSE_NODE_ATTRIBUTE || kind == NP_CAUSE_TENSOR_POINTWISE ||
           kind == NP_CAUSE_TENSOR_AFFINE ||
           memcmp(dim_map->from, dim_map->to, dim_map->count * sizeof *dim_map->to) == 0;
}

typedef struct {
    const np_fault_hypothesis *proven;
    const np_region_spec *region;
    np_reproducer_candidate *candidate;
    np_fault_hypothesis_list list;
    nnpar_tensor **values; /* of the candidate, with the fault applied */
} fault_replay;

/* Returns the candidate's copy of a node of the model, or NULL if it has none. */
static const nnpar_node *find_copied_node(const fault_replay *replay, const nnpar_node *node)
{
    if (!node || !replay->region->members[node->index]) {
        return nullptr;
    }
    size_t index = 0;
    for (size_t n = 0; n < node->index; n++) {
        index += replay->region->members[n];
    }
    return replay->candidate->graph->nodes[index];
}

static const nnpar_tensor *find_extra_tensor(const fault_replay *replay)
{
    const nnpar_value *value = replay->proven->extra_operand;
    const nnpar_node *copy = value ? find_copied_node(replay, value->producer) : nullptr;
    for (size_t i = 0; copy && i < copy->output_count; i++) {
        if (value->producer->outputs[i] == value) {
            return replay->values[copy->outputs[i]->index];
        }
    }
    return nullptr;
}

static nnpar_status run_faulty_call(fault_replay *replay, np_call *call)
{
    const np_region_spec *region = replay->region;
    if (region->distribution.amplitude == 0 ||
        can_reuse_hypothesis(replay->proven, &region->dim_map)) {
        np_fault_hypothesis bound = *replay->proven;
        bound.extra_tensor = find_extra_tensor(replay);
        return np_run_under_hypothesis(call, &bound);
    }
    const nnpar_tensor *y = replay->values[np_node_get_first_output(call->node)->index];
    np_generate_hypotheses(call, &replay->list);
    np_generate_float16_range_hypotheses(call, y, &replay->list);
    NP_TRY(replay->list.status);
    const np_fault_hypothesis *hypothesis = find_matching_hypothesis(&replay->list, replay->proven);
    return hypothesis ? np_run_under_hypothesis(call, hypothesis) : NNPAR_UNSUPPORTED;
}

static nnpar_status run_node(fault_replay *replay, const nnpar_node *node, bool is_faulty)
{
    np_executor *executor = &replay->candidate->reference.executor;
    const np_op *op;
    np_call call;
    NP_TRY(np_op_resolve(executor->ctx, node, &op));
    NP_TRY(np_call_begin_with_tensors(executor, node, op, replay->values, &call));
    NP_TRY(np_call_prepare(&call));
    NP_TRY(is_faulty ? run_faulty_call(replay, &call) : np_call_run(&call));
    for (size_t i = 0; i < node->output_count; i++) {
        if (node->outputs[i]) {
            np_tensor_replace(&replay->values[node->outputs[i]->index], call.y[i]);
        } else {
            nnpar_tensor_free(call.y[i]);
        }
    }
    return NNPAR_OK;
}

static nnpar_status apply_input_fault(fault_replay *replay)
{
    const nnpar_graph *graph = replay->candidate->graph;
    if (graph->input_count != 1 || graph->node_count != 1) {
        return NNPAR_UNSUPPORTED;
    }
    nnpar_tensor **slot = &replay->values[graph->inputs[0]->index];
    np_generate_input_hypotheses(*slot, &replay->list);
    NP_TRY(replay->list.status);
    const np_fault_hypothesis *hypothesis = find_matching_hypothesis(&replay->list, replay->proven);
    if (!hypothesis) {
        return NNPAR_UNSUPPORTED;
    }
    nnpar_tensor *transformed;
    NP_TRY(np_apply_hypothesis_to_tensor(&replay->candidate->reference.executor, hypothesis, *slot,
                                         &transformed));
    np_tensor_replace(slot, transformed);
    return NNPAR_OK;
}

/* `faulty_node` is NULL for a fault at the input. */
static nnpar_status replay_fault(fault_replay *replay, const nnpar_node *faulty_node)
{
    const nnpar_graph *graph = replay->candidate->graph;
    const nnpar_node *copy = find_copied_node(replay, faulty_node);
    if (faulty_node && !copy) {
        return NNPAR_UNSUPPORTED;
    }
    for (size_t i = 0; i < graph->value_count; i++) {
        replay->values[i] = nnpar_tensor_retain(replay->candidate->reference.values[i]);
    }
    NP_TRY(copy ? NNPAR_OK : apply_input_fault(replay));
    for (size_t n = copy ? copy->index : 0; n < graph->node_count; n++) {
        NP_TRY(run_node(replay, graph->nodes[n], graph->nodes[n] == copy));
    }
    for (size_t i = 0; i < graph->value_count; i++) {
        if (!graph->values[i]->is_output) {
            np_tensor_replace(&replay->values[i], nullptr);
        }
    }
    return NNPAR_OK;
}

nnpar_status np_predict_faulty_outputs(const np_finding_record *record,
                                       const np_region_spec *region,
                                       np_reproducer_candidate *candidate)
{
    nnpar_context *ctx = candidate->reference.executor.ctx;
    const nnpar_graph *graph = candidate->graph;
    if (!record->finding.proven || !record->hypothesis.run || record->at_output_decoding ||
        graph->nesting > 0) {
        return NNPAR_OK;
    }
    NP_NEW(ctx, candidate->predicted.tensors, graph->value_count);
    NP_CLEANUP(np_arena_clear) np_arena arena = {};
    fault_replay replay = {
        &record->hypothesis, region, candidate, {ctx, &arena}, candidate->predicted.tensors};
    nnpar_status status = replay_fault(&replay, record->finding.node);
    np_free(replay.list.items);
    if (status != NNPAR_OK) {
        np_engine_outputs_clear(&candidate->predicted);
    }
    return np_is_local_failure(status) ? NNPAR_OK : status;
}

/* Runs one verification trial. Both graphs first run end to end. If their outputs differ, the
 * derived graph runs again, and each layer output within rounding tolerance is replaced by the
 * original's. Rounding error then cannot accumulate or flip a discontinuous operator, so any
 * remaining difference is a fault. */
#include "transform/verify/equivalence_run.h"

#include "core/cleanup.h"
#include "core/limits.h"
#include "core/sequence.h"
#include "numerics/format.h"
#include "numerics/thresholds.h"
#include "transform/edit/io_transform.h"
#include "transform/edit/tensor_mapping.h"
#include "transform/verify/partial_run.h"

#include <math.h>

typedef struct {
    nnpar_context *ctx;
    const np_verify_request *request;
    np_trial *trial;
    const nnpar_graph *graph; /* the derived graph or its substitute */
    np_partial_run original;
    np_partial_run derived;
    /* Indexed by value of `graph`. */
    bool *is_after_discontinuity;
    np_output_trial *results;
    np_tensor_difference *isolated_differences;
    const nnpar_value *first_mismatch; /* the first layer that differs when run in isolation */
} trial_run;

static const nnpar_value *trace_source_value(const trial_run *run, const nnpar_value *value,
                                             np_permutation *order)
{
    const nnpar_graph *derived = run->request->derived;
    return np_trace_value(derived, nnpar_graph_find_value(derived, value->name),
                          run->request->original, order);
}

/* Sets `*out` to the original graph's tensor for a value of the derived graph, or to NULL. */
static nnpar_status get_expected_tensor(trial_run *run, const nnpar_value *value,
                                        nnpar_tensor **out)
{
    np_permutation order;
    const nnpar_value *source = trace_source_value(run, value, &order);
    const nnpar_tensor *tensor = source ? run->original.values[source->index] : nullptr;
    *out = nullptr;
    if (!tensor || np_sequence_get_items(tensor)) {
        return NNPAR_OK;
    }
    const nnpar_graph *derived = run->request->derived;
    return np_apply_io_transforms(run->ctx, derived, nnpar_graph_find_value(derived, value->name),
                                  run->request->original, tensor, out);
}

static bool request_source_value(trial_run *run, const nnpar_value *value)
{
    np_permutation order;
    const nnpar_value *source = trace_source_value(run, value, &order);
    if (!source || !run->original.runnable[source->index]) {
        return false;
    }
    run->original.usage_flags[source->index] = NP_COMPUTE | NP_KEEP;
    return true;
}

/* A cut graph may start downstream of an unrunnable node. Feed the original at that tensor too. */
static nnpar_status synthesize_cut_inputs(trial_run *run, const np_sample *sample)
{
    NP_TRY(np_partial_run_find_runnable(&run->original, run->trial->reason));
    NP_TRY(np_draw_sample(run->ctx, sample, nullptr, nullptr, run->derived.feed));
    for (size_t i = 0; i < run->graph->input_count; i++) {
        np_permutation order;
        const nnpar_value *source = trace_source_value(run, run->graph->inputs[i], &order);
        const nnpar_tensor *synthetic = run->derived.feed->tensors[run->graph->inputs[i]->index];
        if (source && synthetic && !run->original.runnable[source->index]) {
            np_permutation inverse = np_invert_permutation(&order);
            NP_TRY(np_permute_tensor(run->ctx, synthetic, &inverse,
                                     &run->original.feed->tensors[source->index]));
            NP_TRY(np_partial_run_find_runnable(&run->original, run->trial->reason));
        }
    }
    return NNPAR_OK;
}

/* Whether `value` is compared: a graph output, or an input of an unrunnable node. */
static bool is_frontier(const trial_run *run, const nnpar_value *value)
{
    bool frontier = value->is_output;
    for (size_t i = 0; value->producer && i < value->consumer_count; i++) {
        const nnpar_value *next = np_node_get_first_output(value->consumers[i]);
        frontier = frontier || (next && !run->derived.runnable[next->index]);
    }
    return frontier && run->derived.runnable[value->index];
}

static nnpar_status select_compared_values(trial_run *run)
{
    for (size_t i = 0; i < run->graph->input_count; i++) {
        request_source_value(run, run->graph->inputs[i]);
    }
    char reason[NP_MESSAGE_SIZE] = "";
    NP_TRY(np_partial_run_find_runnable(&run->derived, reason));
    if (reason[0]) {
        np_format(run->trial->reason, NP_MESSAGE_SIZE, "%s", reason);
    }
    for (size_t i = 0; i < run->graph->value_count; i++) {
        const nnpar_value *value = run->graph->values[i];
        if (is_frontier(run, value) && request_source_value(run, value)) {
            run->derived.usage_flags[i] = NP_COMPUTE | NP_KEEP;
        }
    }
    return NNPAR_OK;
}

static nnpar_status copy_inputs_to_derived(trial_run *run)
{
    for (size_t i = 0; i < run->graph->input_count; i++) {
        nnpar_tensor *tensor;
        NP_TRY(get_expected_tensor(run, run->graph->inputs[i], &tensor));
        if (tensor) {
            np_tensor_replace(&run->derived.feed->tensors[run->graph->inputs[i]->index], tensor);
        }
    }
    return NNPAR_OK;
}

static bool is_quantizer(const nnpar_node *node)
{
    const np_op *op =
        np_find_op(np_is_channels_last(node) ? "" : nnpar_node_domain(node), node->op_type);
    op = op ? op : np_find_op("com.microsoft", node->op_type);
    return op && op->flags & NP_QUANTIZES;
}

static void mark_discontinuous_values(trial_run *run)
{
    for (size_t n = 0; n < run->graph->node_count; n++) {
        const nnpar_node *node = run->graph->nodes[n];
        bool is_discontinuous =
            np_node_type_has_flag(node, NP_DISCONTINUOUS) || is_quantizer(node) ||
            (np_node_is_op_in_any_layout(node, "MaxPool") && node->output_count > 1) ||
            (node->function && !np_is_channels_last(node));
        for (size_t i = 0; i < node->read_count; i++) {
            is_discontinuous =
                is_discontinuous ||
                (node->inputs[i] && run->is_after_discontinuity[node->inputs[i]->index]);
        }
        for (size_t i = 0; i < node->output_count; i++) {
            if (node->outputs[i]) {
                run->is_after_discontinuity[node->outputs[i]->index] = is_discontinuous;
            }
        }
    }
}

/* A level that moves by a fraction of a step rounds the other way with that probability. */
static bool is_off_by_one(const nnpar_value *value, const nnpar_tensor *tensor,
                          const np_tensor_difference *difference)
{
    return value->producer && is_quantizer(value->producer) &&
           np_dtype_is(tensor->dtype, NP_INTEGER) && difference->max_abs <= 1 &&
           (double)difference->mismatch_count <=
               ceil(NP_FLOAT32_TOLERANCE * INT8_MAX * (double)tensor->count);
}

static nnpar_status compare_and_substitute_layer(void *user, const nnpar_value *value,
                                                 nnpar_tensor **slot)
{
    trial_run *run = user;
    np_tensor_difference *difference = &run->isolated_differences[value->index];
    NP_AUTO(tensor) *expected = nullptr;
    NP_TRY(get_expected_tensor(run, value, &expected));
    if (!expected) {
        return NNPAR_OK;
    }
    NP_TRY(np_measure_tensor_difference(run->ctx, expected, *slot, difference));
    difference->tolerance_ratio =
        is_off_by_one(value, *slot, difference) ? 0 : difference->tolerance_ratio;
    if (difference->tolerance_ratio <= 1 / NP_TOLERANCE_UNITS) {
        np_tensor_replace(slot, NP_STEAL(expected));
    } else if (!run->first_mismatch && difference->tolerance_ratio > 1) {
        run->first_mismatch = value;
    }
    return NNPAR_OK;
}

static nnpar_status run_layers_isolated(trial_run *run)
{
    for (size_t i = 0; i < run->graph->value_count; i++) {
        const nnpar_value *value = run->graph->values[i];
        run->isolated_differences[i] =
            run->results[i].difference; /* kept if no step computes the value */
        if (value->producer && run->derived.runnable[i] && request_source_value(run, value)) {
            run->derived.usage_flags[i] |= NP_MATERIALIZE;
        }
    }
    NP_TRY(np_partial_run_execute(&run->original, nullptr, nullptr));
    return np_partial_run_execute(&run->derived, compare_and_substitute_layer, run);
}

static nnpar_status compare_results(trial_run *run, bool *needs_isolated_run)
{
    for (size_t i = 0; i < run->graph->value_count; i++) {
        np_output_trial *result = &run->results[i];
        NP_AUTO(tensor) *expected = nullptr;
        if (run->derived.usage_flags[i] & NP_KEEP) {
            NP_TRY(get_expected_tensor(run, run->graph->values[i], &expected));
        }
        if (!expected) {
            continue;
        }
        NP_TRY(np_measure_tensor_difference(run->ctx, expected, run->derived.values[i],
                                            &result->difference));
        result->outcome = result->difference.tolerance_ratio <= 1 ? NP_MATCHES : NP_DIFFERS;
        *needs_isolated_run =
            *needs_isolated_run || result->outcome == NP_DIFFERS || result->difference.is_coarse;
        run->trial->inner_count += !run->graph->values[i]->is_output;
    }
    return NNPAR_OK;
}

/* Amplified float error is no longer negligible once it exceeds that of 8-bit rounding. */
static bool exceeds_rounding(const np_tensor_difference *difference)
{
    np_number_format int8 = {NP_FORMAT_INTEGER, 8};
    return difference->relative > NP_CONSISTENT_RATIO * np_get_rounding_unit(int8);
}

/* A coarse output, such as a label or an empty detection list, may match by chance, so the
 * per-layer results determine its outcome. */
static np_outcome reevaluate_outcome(const trial_run *run, size_t index)
{
    const np_output_trial *result = &run->results[index];
    if (result->outcome == NP_MATCHES && result->difference.is_coarse && run->first_mismatch) {
        return exceeds_rounding(&run->isolated_differences[run->first_mismatch->index])
                   ? NP_DIFFERS
                   : NP_MATCHES;
    }
    if (result->outcome != NP_DIFFERS || run->isolated_differences[index].tolerance_ratio > 1) {
        return result->outcome;
    }
    if (run->is_after_discontinuity[index]) {
        return NP_FLIPPED;
    }
    return exceeds_rounding(&result->difference) ? NP_UNSTABLE : NP_MATCHES;
}

static void describe_fault(trial_run *run, const nnpar_value *result)
{
    const nnpar_value *value = run->first_mismatch ? run->first_mismatch : result;
    const np_tensor_difference *difference = &run->isolated_differences[value->index];
    char *reason = run->trial->reason;
    char detail[64] = "has another shape or type";
    if (difference->same_shape_and_dtype) {
        np_format(detail, sizeof detail, "differs by up to %.3g", difference->max_abs);
    }
    np_format(reason, NP_MESSAGE_SIZE, "the first tensor to differ is '%s' (%s), which %s",
              value->name, value->producer ? value->producer->op_type : "a constant", detail);
    run->trial->differs = true;
}

static nnpar_status run_derived_graph(trial_run *run)
{
    bool needs_isolated_run = false;
    NP_TRY(copy_inputs_to_derived(run));
    NP_TRY(np_partial_run_execute(&run->derived, nullptr, nullptr));
    NP_TRY(compare_results(run, &needs_isolated_run));
    if (needs_isolated_run) {
        mark_discontinuous_values(run);
        NP_TRY(run_layers_isolated(run));
    }
    for (size_t i = 0; needs_isolated_run && i < run->graph->value_count; i++) {
        run->results[i].outcome = reevaluate_outcome(run, i);
        if (run->results[i].outcome == NP_DIFFERS && !run->trial->differs) {
            describe_fault(run, run->graph->values[i]);
        }
    }
    return NNPAR_OK;
}

static nnpar_status run_original_graph(trial_run *run, const np_sample *sample)
{
    const np_verify_request *request = run->request;
    NP_TRY(np_draw_sample(run->ctx, sample, request->feed, request->derived, run->original.feed));
    NP_TRY(synthesize_cut_inputs(run, sample));
    NP_TRY(select_compared_values(run));
    NP_TRY(np_partial_run_execute(&run->original, nullptr, nullptr));
    run->trial->data_shape_hash = run->original.data_shape_hash;
    return NNPAR_OK;
}

static nnpar_status run_both_graphs(trial_run *run, const np_sample *sample)
{
    nnpar_context *ctx = run->ctx;
    np_trial *trial = run->trial;
    NP_TRY(np_partial_run_begin(ctx, run->request->original, run->request->tier, &run->original));
    NP_TRY(np_partial_run_begin(ctx, run->graph, run->request->tier, &run->derived));
    NP_NEW(ctx, run->is_after_discontinuity, run->graph->value_count);
    NP_NEW(ctx, run->results, run->graph->value_count);
    NP_NEW(ctx, run->isolated_differences, run->graph->value_count);
    nnpar_status status = run_original_graph(run, sample);
    if (np_is_local_failure(status) || np_is_too_large(ctx, status)) {
        trial->is_rejected = true;
        np_format(trial->reason, NP_MESSAGE_SIZE, "%s", ctx->message);
        return NNPAR_OK;
    }
    NP_TRY(status);
    status = run_derived_graph(run);
    bool has_failed = np_is_local_failure(status);
    if (has_failed) {
        trial->differs = true;
        np_format(trial->reason, NP_MESSAGE_SIZE,
                  "the derived model fails on an input that the original accepts: %s",
                  ctx->message);
    }
    for (size_t i = 0; i < run->graph->output_count; i++) {
        np_output_trial failed = {NP_DIFFERS, {.max_abs = INFINITY, .relative = INFINITY}};
        trial->outputs[i] = has_failed ? failed : run->results[run->graph->outputs[i].value->index];
    }
    return has_failed ? NNPAR_OK : status;
}

nnpar_status np_run_trial(nnpar_context *ctx, const np_verify_request *request,
                          const np_sample *sample, np_trial *trial)
{
    *trial = (np_trial){.outputs = trial->outputs};
    trial_run run = {ctx, request, trial,
                     request->substitute ? request->substitute : request->derived};
    nnpar_status status = run_both_graphs(&run, sample);
    np_free(run.isolated_differences);
    np_free(run.results);
    np_free(run.is_after_discontinuity);
    np_partial_run_clear(&run.derived);
    np_partial_run_clear(&run.original);
    return status;
}

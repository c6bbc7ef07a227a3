/* Runs a model under proven hypotheses, and emits the edit of each with the tensors at its node. */
#include "core/cleanup.h"
#include "faults/emit.h"
#include "jobs/fault_model/fault_model.h"
#include "kernels/metrics.h"

#include <math.h>

nnpar_status np_begin_materialized_run(nnpar_context *ctx, const nnpar_graph *graph,
                                       const nnpar_feed *feed, nnpar_tier tier, np_partial_run *run)
{
    char reason[NP_MESSAGE_SIZE] = "";
    NP_TRY(np_partial_run_begin(ctx, graph, tier, run));
    for (size_t i = 0; i < feed->graph->value_count; i++) {
        const nnpar_value *value = feed->tensors[i]
                                       ? nnpar_graph_find_value(graph, feed->graph->values[i]->name)
                                       : nullptr;
        if (value) {
            run->feed->tensors[value->index] = nnpar_tensor_retain(feed->tensors[i]);
        }
    }
    NP_TRY(np_partial_run_find_runnable(run, reason));
    for (size_t i = 0; i < graph->value_count; i++) {
        uint8_t keep = graph->values[i]->is_output ? NP_KEEP : 0;
        run->usage_flags[i] = run->runnable[i] ? NP_COMPUTE | NP_MATERIALIZE | keep : 0;
    }
    return NNPAR_OK;
}

nnpar_status np_add_replayed_finding(np_fault_replay *replay, const np_finding_record *record)
{
    size_t site_count = np_count_fault_sites(record);
    if (site_count == 0) {
        return NP_FAIL(replay->ctx, NNPAR_UNSUPPORTED,
                       "the comparison holds no hypothesis for it that can be replayed");
    }
    if (!replay->faults) {
        NP_ARENA_NEW(replay->ctx, &replay->arena, replay->faults, replay->feed->graph->value_count);
    }
    for (size_t i = 0; i < site_count; i++) {
        np_fault_site site = np_get_fault_site(record, i);
        const nnpar_value *value =
            record->at_output_decoding ? record->finding.layer->value : site.value;
        np_value_faults *faults = &replay->faults[value->index];
        np_applied_fault **fault =
            record->at_output_decoding ? &faults->decoding : &faults->computation;
        if (*fault) {
            return NP_FAIL(replay->ctx, NNPAR_UNSUPPORTED,
                           "another cause already replaces the tensor '%s'", value->name);
        }
        NP_ARENA_NEW(replay->ctx, &replay->arena, *fault, 1);
        (*fault)->hypothesis = site.hypothesis;
    }
    return NNPAR_OK;
}

typedef struct {
    np_fault_replay *replay;
    np_applied_fault *fault;
} fault_step;

static nnpar_status run_and_emit(np_call *call, const void *user_data)
{
    const fault_step *step = user_data;
    np_applied_fault *fault = step->fault;
    np_call original;
    np_fault_hypothesis bound = *fault->hypothesis;
    bound.extra_tensor =
        bound.extra_operand ? step->replay->run.values[bound.extra_operand->index] : nullptr;
    NP_TRY(np_clone_call(call, &original));
    NP_TRY(np_run_under_hypothesis(call, &bound));
    fault->replayed = nnpar_tensor_retain(call->y[np_get_first_output_index(call->node)]);
    int64_t opset = nnpar_graph_opset(step->replay->feed->graph, "");
    nnpar_status status =
        np_emit_hypothesis(&original, &bound, fault->replayed, opset, &fault->edit);
    for (size_t i = 0; status != NNPAR_OK && i < call->node->output_count; i++) {
        np_tensor_replace(&call->y[i], nullptr);
    }
    return status;
}

static const char *emit_other_output(np_graph_edit *edit)
{
    return edit->hypothesis->settings;
}

static nnpar_status measure_error(nnpar_context *ctx, const nnpar_tensor *a, const nnpar_tensor *b,
                                  double *error)
{
    NP_CLEANUP(np_difference_clear) np_difference difference = {};
    *error = INFINITY;
    if (b && a->dtype == b->dtype && np_are_shapes_equal(&a->shape, &b->shape)) {
        NP_TRY(np_measure_difference(ctx, a, b, &difference));
        *error = difference.total.error;
    }
    return NNPAR_OK;
}

/* The hypothesis holds a copy of the other output, so that output is identified by its values. */
static nnpar_status emit_output_order(np_fault_replay *replay, const np_call *call,
                                      np_applied_fault *fault)
{
    const nnpar_graph *graph = replay->feed->graph;
    np_fault_hypothesis named = {.emit = emit_other_output};
    double min_error = INFINITY;
    for (size_t i = 0; i < graph->output_count; i++) {
        const nnpar_value *other = graph->outputs[i].value;
        double error;
        NP_TRY(
            measure_error(replay->ctx, fault->replayed, replay->run.values[other->index], &error));
        if (other != call->node->inputs[0] && error < min_error) {
            min_error = error;
            named.settings = other->name;
        }
    }
    return np_emit_hypothesis(call, &named, fault->replayed, call->node->opset, &fault->edit);
}

/* Applies `fault` to a graph input or output, by running it on an Identity node. */
static nnpar_status replay_on_tensor(np_fault_replay *replay, const nnpar_value *value,
                                     np_applied_fault *fault)
{
    nnpar_node node = {"",
                       "Identity",
                       "",
                       nnpar_graph_opset(replay->feed->graph, ""),
                       .inputs = &value,
                       .input_count = 1,
                       .read_count = 1,
                       .outputs = &value,
                       .output_count = 1};
    np_call call;
    NP_TRY(np_call_begin_with_tensors(&replay->run.executor, &node, np_find_op("", "Identity"),
                                      replay->run.values, &call));
    NP_TRY(np_call_prepare(&call));
    if (fault->hypothesis->kind == NP_CAUSE_OUTPUT_ORDER) {
        NP_TRY(np_run_under_hypothesis(&call, fault->hypothesis));
        fault->replayed = call.y[0];
        return emit_output_order(replay, &call, fault);
    }
    NP_TRY(run_and_emit(&call, &(fault_step){replay, fault}));
    nnpar_tensor_free(call.y[0]);
    return NNPAR_OK;
}

static nnpar_status run_steps(np_fault_replay *replay, const np_plan *plan)
{
    np_partial_run *run = &replay->run;
    for (size_t i = 0; i < plan->step_count; i++) {
        NP_TRY(np_report_progress(replay->ctx, "replaying", i, plan->step_count));
        const nnpar_value *output = np_node_get_first_output(plan->steps[i].node);
        fault_step step = {replay, output ? replay->faults[output->index].computation : nullptr};
        NP_TRY(step.fault ? np_plan_run_step_with(&run->executor, plan, i, run_and_emit, &step,
                                                  run->values)
                          : np_plan_run_step(&run->executor, plan, i, run->values));
        np_plan_release(plan, i, run->values);
    }
    return np_report_progress(replay->ctx, "replaying", plan->step_count, plan->step_count);
}

nnpar_status np_replay_faults(np_fault_replay *replay)
{
    const nnpar_graph *graph = replay->feed->graph;
    np_partial_run *run = &replay->run;
    NP_CLEANUP(np_plan_clear) np_plan plan = {};
    NP_TRY(np_begin_materialized_run(replay->ctx, graph, replay->feed, replay->tier, run));
    for (size_t i = 0; i < graph->value_count; i++) {
        const np_applied_fault *fault = replay->faults[i].computation;
        if (fault && fault->hypothesis->extra_operand) {
            run->usage_flags[fault->hypothesis->extra_operand->index] |= NP_KEEP;
        }
    }
    NP_TRY(np_plan_build(&run->executor, run->feed, run->usage_flags, &plan));
    np_plan_start(&plan, run->feed, run->values);
    for (size_t i = 0; i < graph->value_count; i++) {
        np_applied_fault *fault = replay->faults[i].computation;
        if (fault && !graph->values[i]->producer) {
            NP_TRY(replay_on_tensor(replay, graph->values[i], fault));
            np_tensor_replace(&run->values[i], nnpar_tensor_retain(fault->replayed));
        }
    }
    NP_TRY(run_steps(replay, &plan));
    for (size_t i = 0; i < graph->value_count; i++) {
        const np_value_faults *faults = &replay->faults[i];
        if (faults->computation && !faults->computation->replayed) {
            return NP_FAIL(replay->ctx, NNPAR_UNSUPPORTED,
                           "the tensor '%s' can't be computed from the model's inputs",
                           graph->values[i]->name);
        }
        NP_TRY(faults->decoding ? replay_on_tensor(replay, graph->values[i], faults->decoding)
                                : NNPAR_OK);
    }
    return NNPAR_OK;
}

static void clear_fault(np_applied_fault *fault)
{
    if (fault) {
        np_edit_clear(&fault->edit);
        nnpar_tensor_free(fault->replayed);
    }
}

void np_fault_replay_clear(np_fault_replay *replay)
{
    for (size_t i = 0; replay->faults && i < replay->feed->graph->value_count; i++) {
        clear_fault(replay->faults[i].computation);
        clear_fault(replay->faults[i].decoding);
    }
    np_partial_run_clear(&replay->run);
    np_arena_clear(&replay->arena);
}

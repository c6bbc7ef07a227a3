/* Evaluates the outputs of all samples of a stage together, and compares the result with a
 * baseline. */
#include "core/cleanup.h"
#include "jobs/samples/comparison_set.h"
#include "tasks/baseline.h"
#include "tasks/options.h"

#include <math.h>
#include <string.h>

nnpar_status np_begin_stage_evaluation(np_comparison_set *comparison_set, const nnpar_graph *graph,
                                       size_t sample_count)
{
    nnpar_context *ctx = comparison_set->ctx;
    NP_NEW(ctx, comparison_set->evaluation, 1);
    comparison_set->evaluation->keeps_previews = comparison_set->options.keep_pictures;
    return np_evaluation_begin(ctx, graph, comparison_set->options.tasks, nullptr, sample_count,
                               comparison_set->evaluation);
}

static nnpar_status add_remote_results(np_comparison_set *comparison_set,
                                       const nnpar_comparison *comparison, size_t sample_index)
{
    for (size_t i = 0; i < comparison->output_count; i++) {
        const np_output_quality *quality = comparison->outputs[i].quality;
        NP_TRY(quality ? np_evaluation_add_result(comparison_set->ctx, comparison_set->evaluation,
                                                  i, sample_index, quality)
                       : NNPAR_OK);
    }
    return NNPAR_OK;
}

nnpar_status np_evaluate_sample(np_comparison_set *comparison_set, const np_sample_result *result,
                                size_t sample_index, np_output_quality *results)
{
    nnpar_context *ctx = comparison_set->ctx;
    nnpar_comparison *comparison = result->comparison;
    size_t count = comparison->graph->output_count;
    if (!result->feed) {
        return add_remote_results(comparison_set, comparison, sample_index);
    }
    NP_AUTO_FREE nnpar_tensor **tensors = nullptr;
    NP_AUTO_FREE bool *flags = nullptr;
    NP_NEW(ctx, tensors, 2 * count);
    NP_NEW(ctx, flags, 2 * count);
    for (size_t i = 0; i < comparison->output_count; i++) {
        const np_output_record *output = &comparison->outputs[i];
        tensors[i] = output->tensors[0];
        tensors[count + i] = output->tensors[1];
        flags[i] = output->has_decisions;
        flags[count + i] = output->is_task_skipped;
    }
    np_task_sample sample = {result->feed, tensors,      tensors + count,
                             flags,        sample_index, flags + count};
    nnpar_status status = np_evaluation_add(ctx, comparison_set->evaluation, &sample, results);
    np_release_output_tensors(comparison);
    return status;
}

static nnpar_status store_quality(np_comparison_set *comparison_set,
                                  const np_output_quality *quality, np_output_record *output)
{
    nnpar_context *ctx = comparison_set->ctx;
    np_arena *arena = &comparison_set->arena;
    np_output_quality *copy;
    NP_ALLOCATED(ctx, copy, np_arena_copy(ctx, arena, quality, sizeof *quality));
    if (quality->classes) {
        NP_ALLOCATED(ctx, copy->classes,
                     np_arena_copy(ctx, arena, quality->classes,
                                   quality->class_count * sizeof *quality->classes));
    }
    if (quality->histogram) {
        NP_ALLOCATED(ctx, copy->histogram,
                     np_arena_copy(ctx, arena, quality->histogram, sizeof *quality->histogram));
    }
    output->quality = copy;
    return NNPAR_OK;
}

nnpar_status np_summarize_sample_outputs(np_comparison_set *comparison_set,
                                         const np_sample_result *result)
{
    nnpar_comparison *comparison = result->comparison;
    NP_CLEANUP(np_quality_clear) np_quality results = {};
    NP_NEW(comparison_set->ctx, results.outputs, comparison->output_count);
    results.output_count = comparison->output_count;
    NP_TRY(np_begin_stage_evaluation(comparison_set, comparison->graph, 1));
    NP_TRY(np_evaluate_sample(comparison_set, result, 0, results.outputs));
    for (size_t i = 0; i < results.output_count; i++) {
        NP_TRY(results.outputs[i].sample_count > 0
                   ? store_quality(comparison_set, &results.outputs[i], &comparison->outputs[i])
                   : NNPAR_OK);
    }
    return NNPAR_OK;
}

/* Decisions alone show nothing if they have one class, or if they differ only in near ties. */
static const char *describe_uninformative_decisions(const np_output_quality *quality)
{
    size_t class_count = 0;
    for (size_t c = 0; c < quality->class_count; c++) {
        class_count += quality->classes[c].expected + quality->classes[c].actual > 0;
    }
    if (quality->decided_count < quality->sample_count || quality->decisions == 0) {
        return nullptr;
    }
    if (quality->task.kind == NP_TASK_CLASS_MAP && class_count == 1) {
        return "have the same class everywhere";
    }
    return quality->task.min_agreement == 0 && quality->clear.count == 0 &&
                   2 * quality->agreement < 1
               ? "differ from the model's, but only in near ties"
               : nullptr;
}

static nnpar_status decide_output(const np_comparison_set *comparison_set,
                                  const np_output_quality *quality, size_t output_index,
                                  nnpar_comparison *merged)
{
    nnpar_context *ctx = comparison_set->ctx;
    /* A converted model's comparison has withdrawn such failures, for a reason that it states. */
    if (!quality->usable && !(merged->converted && merged->inconclusive_reason)) {
        const char *reason = quality->collapse ? quality->collapse : "its error is too large";
        return np_fail_output(ctx, merged, output_index, reason);
    }
    const char *reason = describe_uninformative_decisions(quality);
    if (reason && merged->outputs[output_index].state == NP_OUTPUT_PASSES) {
        merged->outputs[output_index].state = NP_OUTPUT_UNCHECKED;
        if (np_is_target_verified(merged) && (!comparison_set->options.allow_missing_outputs ||
                                              np_count_outputs(merged, NP_OUTPUT_PASSES) == 0)) {
            merged->verdict = NNPAR_VERDICT_INCONCLUSIVE;
            NP_ALLOCATED(ctx, merged->inconclusive_reason,
                         np_arena_format(ctx, &merged->arena,
                                         "The decisions for '%s' %s. Add samples in which the "
                                         "model finds something, or dump the output's values",
                                         quality->value->name, reason));
        }
    }
    if (merged->verdict == NNPAR_VERDICT_MATCH && quality->decided_count > 0 &&
        quality->agreement < 1) {
        merged->verdict = NNPAR_VERDICT_NOISE;
    }
    return NNPAR_OK;
}

nnpar_status np_finish_stage_evaluation(np_comparison_set *comparison_set, nnpar_comparison *merged)
{
    nnpar_context *ctx = comparison_set->ctx;
    np_evaluation *evaluation = NP_STEAL(comparison_set->evaluation);
    merged->evaluation = merged->owned_evaluation = evaluation;
    NP_TRY(np_evaluation_finish(ctx, evaluation));
    NP_TRY(np_copy_layers(ctx, merged, 0));
    NP_ALLOCATED(ctx, merged->outputs,
                 np_arena_copy(ctx, &merged->arena, merged->outputs,
                               merged->output_count * sizeof *merged->outputs));
    for (size_t i = 0; i < merged->output_count; i++) {
        np_output_record *output = &merged->outputs[i];
        np_output_evaluation *evaluated = &evaluation->outputs[i];
        bool has_own_task = evaluated->metrics.sample_count == 0 ||
                            strcmp(output->task, evaluated->metrics.task) == 0;
        if (evaluated->metrics.sample_count > 0) {
            output->task = evaluated->metrics.task;
            output->sqnr_db = fmin(output->sqnr_db, evaluated->min_sqnr_db);
            NP_TRY(decide_output(comparison_set, &evaluation->quality.outputs[i], i, merged));
        }
        /* The rows of a selection have only the mean of the samples' agreements. */
        if (isnan(evaluated->metrics.agreement) && has_own_task) {
            evaluated->metrics.agreement = output->agreement;
            evaluated->metrics.task = output->task;
        }
        output->agreement = evaluated->metrics.agreement;
        NP_TRY(evaluated->other_task_count == 0
                   ? NNPAR_OK
                   : np_warn(ctx, &merged->warnings,
                             "the metrics of '%s' omit %zu samples, for which another task was "
                             "inferred; set its task",
                             output->value->name, evaluated->other_task_count));
    }
    return NNPAR_OK;
}

static const nnpar_comparison *get_stage(const nnpar_comparison *result, size_t index)
{
    return result->stage_count > 0 ? result->stages[index].comparison : result;
}

static nnpar_status add_stage(np_gate *gate, size_t stage_index, const nnpar_comparison *stage)
{
    for (size_t i = 0; i < stage->finding_count; i++) {
        const nnpar_finding *finding = &stage->findings[i].finding;
        for (size_t k = 0; k < NP_MAX(finding->repeated_node_count, 1); k++) {
            const nnpar_value *location = finding->repeated_node_count > 0
                                              ? np_node_get_first_output(finding->repeated_nodes[k])
                                              : finding->output;
            NP_TRY(np_gate_add_finding(gate, stage_index, location, finding->cause));
        }
    }
    NP_AUTO_FREE np_gated_output *outputs = nullptr;
    NP_NEW(gate->ctx, outputs, stage->graph->output_count);
    for (size_t i = 0; i < stage->output_count; i++) {
        outputs[i] = (np_gated_output){stage->outputs[i].sqnr_db,
                                       stage->outputs[i].state == NP_OUTPUT_PASSES};
    }
    return np_gate_add_metrics(gate, stage_index, stage->evaluation, outputs);
}

nnpar_status np_begin_baseline_gate(np_comparison_set *comparison_set, const nnpar_graph *graph,
                                    size_t stage_count, size_t finding_count, np_gate **out)
{
    nnpar_context *ctx = comparison_set->ctx;
    nnpar_task_options options;
    *out = nullptr;
    NP_TRY(np_import_task_options(ctx, &comparison_set->arena, graph, comparison_set->options.tasks,
                                  &options));
    return options.baseline ? np_gate_begin(ctx, &comparison_set->arena, options.baseline,
                                            "compare", graph, stage_count, finding_count, out)
                            : NNPAR_OK;
}

nnpar_status np_apply_baseline(np_comparison_set *comparison_set, nnpar_comparison *result)
{
    size_t stage_count = NP_MAX(result->stage_count, 1);
    size_t finding_count = 0;
    for (size_t s = 0; s < stage_count; s++) {
        const nnpar_comparison *stage = get_stage(result, s);
        for (size_t i = 0; i < stage->finding_count; i++) {
            finding_count += NP_MAX(stage->findings[i].finding.repeated_node_count, 1);
        }
    }
    np_gate *gate;
    NP_TRY(
        np_begin_baseline_gate(comparison_set, result->graph, stage_count, finding_count, &gate));
    for (size_t s = 0; gate && s < stage_count; s++) {
        NP_TRY(add_stage(gate, s, get_stage(result, s)));
    }
    result->gate = gate;
    return gate ? np_gate_finish(gate) : NNPAR_OK;
}

/* Evaluates the outputs over a data set, and keeps the worst samples. */
#include "tasks/evaluation.h"

#include "core/cleanup.h"
#include "graph/constant_feed.h"
#include "tasks/options.h"
#include "tasks/saved_decisions.h"

#include <math.h>
#include <string.h>

static nnpar_status set_task(nnpar_context *ctx, np_evaluation *evaluation, size_t output_index,
                             const np_output_task *task)
{
    np_output_quality *output = &evaluation->quality.outputs[output_index];
    evaluation->outputs[output_index].has_task = true;
    return np_output_quality_begin(ctx, output->value, task, output);
}

nnpar_status np_evaluation_begin(nnpar_context *ctx, const nnpar_graph *graph,
                                 const nnpar_task_options *options, const np_output_task *tasks,
                                 size_t sample_count, np_evaluation *evaluation)
{
    evaluation->graph = graph;
    evaluation->sample_count = sample_count;
    NP_TRY(np_import_task_options(ctx, &evaluation->arena, graph, options, &evaluation->options));
    NP_ARENA_NEW(ctx, &evaluation->arena, evaluation->outputs, graph->output_count);
    NP_NEW(ctx, evaluation->quality.outputs, graph->output_count);
    evaluation->quality.output_count = graph->output_count;
    for (size_t i = 0; i < graph->output_count; i++) {
        evaluation->quality.outputs[i].value = graph->outputs[i].value;
        evaluation->outputs[i].min_sqnr_db = NAN;
        NP_TRY(tasks ? set_task(ctx, evaluation, i, &tasks[i]) : NNPAR_OK);
    }
    return NNPAR_OK;
}

void np_evaluation_clear(np_evaluation *evaluation)
{
    for (size_t i = 0; i < evaluation->quality.output_count; i++) {
        for (size_t k = 0; k < evaluation->outputs[i].worst_sample_count; k++) {
            np_free(evaluation->outputs[i].worst_samples[k].preview);
        }
    }
    np_quality_clear(&evaluation->quality);
    np_arena_clear(&evaluation->arena);
    *evaluation = (np_evaluation){};
}

static nnpar_status resolve_tasks(nnpar_context *ctx, np_evaluation *evaluation,
                                  const np_task_sample *sample)
{
    const nnpar_graph *graph = evaluation->graph;
    bool has_new_task = !evaluation->is_checked;
    for (size_t i = 0; i < graph->output_count; i++) {
        if (sample->expected[i] && !evaluation->outputs[i].has_task) {
            np_output_task task;
            NP_TRY(np_resolve_task(ctx, graph, &evaluation->options, sample->expected, i, &task));
            if (sample->has_decisions && sample->has_decisions[i]) {
                np_adapt_task_to_decisions(graph->outputs[i].value, sample->expected[i],
                                           sample->actual[i]->count == sample->expected[i]->count,
                                           &task);
            }
            NP_TRY(set_task(ctx, evaluation, i, &task));
            has_new_task = true;
        }
    }
    if (!has_new_task) {
        return NNPAR_OK;
    }
    NP_AUTO_FREE np_output_task *tasks = nullptr;
    NP_NEW(ctx, tasks, graph->output_count);
    for (size_t i = 0; i < graph->output_count; i++) {
        tasks[i] = evaluation->quality.outputs[i].task;
    }
    evaluation->is_checked = true;
    NP_TRY(np_check_resolved_tasks(ctx, graph, &evaluation->options, sample->expected, tasks));
    return np_assign_labels(ctx, evaluation);
}

static np_worst_sample describe_sample(const np_output_quality *result, size_t sample_index)
{
    const np_class_counts *objects = &result->objects;
    np_worst_sample sample = {sample_index,
                              result->task_agreement,
                              result->sqnr,
                              result->failed_samples > 0,
                              result->clear.count - result->clear.retained,
                              objects->expected - objects->matched,
                              objects->actual - objects->matched,
                              {NP_NONE, NP_NONE, NP_NONE}};
    for (size_t c = 0; result->decisions == 1 && c < result->class_count; c++) {
        const np_class_counts *counts = &result->classes[c];
        const uint64_t uses[] = {counts->expected, counts->actual, counts->labeled};
        for (size_t i = 0; i < NP_COUNT(uses); i++) {
            sample.classes[i] = uses[i] > 0 ? counts->class_index : sample.classes[i];
        }
    }
    return sample;
}

/* fmin() turns the NaN of a metric that does not apply into the best value. */
static bool is_worse(const np_worst_sample *a, const np_worst_sample *b)
{
    if (a->fails != b->fails) {
        return a->fails;
    }
    if (fmin(a->agreement, 1) != fmin(b->agreement, 1)) {
        return fmin(a->agreement, 1) < fmin(b->agreement, 1);
    }
    return fmin(a->sqnr_db, NP_EXACT_DB) < fmin(b->sqnr_db, NP_EXACT_DB);
}

/* Returns the inserted entry, or NULL. An exact sample is never listed. */
static np_worst_sample *insert_worst_sample(np_output_evaluation *output,
                                            const np_worst_sample *sample)
{
    size_t rank = output->worst_sample_count;
    while (rank > 0 && is_worse(sample, &output->worst_samples[rank - 1])) {
        rank--;
    }
    if (rank == NP_MAX_WORST_SAMPLES ||
        !is_worse(sample, &(np_worst_sample){.agreement = 1, .sqnr_db = NP_EXACT_DB})) {
        return nullptr;
    }
    if (output->worst_sample_count == NP_MAX_WORST_SAMPLES) {
        np_free(output->worst_samples[--output->worst_sample_count].preview);
    }
    np_worst_sample *entry = &output->worst_samples[rank];
    memmove(entry + 1, entry, (output->worst_sample_count++ - rank) * sizeof *entry);
    *entry = *sample;
    return entry;
}

/* `*entry` is NULL unless the sample is one of the worst. */
static nnpar_status accumulate_result(nnpar_context *ctx, np_evaluation *evaluation,
                                      size_t output_index, size_t sample_index,
                                      const np_output_quality *result, np_worst_sample **entry)
{
    np_output_evaluation *output = &evaluation->outputs[output_index];
    output->min_sqnr_db = fmin(output->min_sqnr_db, result->sqnr);
    np_worst_sample sample = describe_sample(result, sample_index);
    *entry = insert_worst_sample(output, &sample);
    return np_add_output_quality(ctx, &evaluation->quality.outputs[output_index], result);
}

static nnpar_status add_output(nnpar_context *ctx, np_evaluation *evaluation,
                               const np_task_sample *sample, size_t output_index,
                               np_output_quality *result)
{
    np_output_task task = np_fit_class_count(&evaluation->quality.outputs[output_index].task,
                                             &sample->expected[output_index]->shape);
    NP_AUTO(tensor) *labels = nullptr;
    if (evaluation->outputs[output_index].labels) {
        NP_TRY(np_read_labels(ctx, evaluation, sample, output_index, &labels));
    }
    /* The mean is all the signal that a constant input gives. */
    task.has_offset = task.has_offset && !np_is_feed_constant(sample->feed);
    NP_TRY(np_evaluate_output(ctx, &task, sample, output_index, labels, result));
    np_worst_sample *entry;
    NP_TRY(accumulate_result(ctx, evaluation, output_index, sample->index, result, &entry));
    return entry && evaluation->keeps_previews
               ? np_create_preview(ctx, &task, sample, output_index, &entry->preview)
               : NNPAR_OK;
}

static nnpar_status fail_metric(nnpar_context *ctx, const nnpar_custom_metric *metric)
{
    return NP_FAIL(ctx, NNPAR_CALLBACK_FAILED, "a callback of the metric '%s' failed",
                   metric->name);
}

nnpar_status np_evaluation_add(nnpar_context *ctx, np_evaluation *evaluation,
                               const np_task_sample *sample, np_output_quality *results)
{
    NP_TRY(resolve_tasks(ctx, evaluation, sample));
    for (size_t i = 0; i < evaluation->quality.output_count; i++) {
        NP_CLEANUP(np_output_quality_clear) np_output_quality result = {};
        if (sample->expected[i] && sample->actual[i] &&
            !(sample->is_skipped && sample->is_skipped[i])) {
            NP_TRY(add_output(ctx, evaluation, sample, i, results ? &results[i] : &result));
        }
    }
    for (size_t i = 0; i < evaluation->options.custom_metric_count; i++) {
        const nnpar_custom_metric *metric = evaluation->options.custom_metrics[i];
        if (metric->update(metric->user, sample->index,
                           (const nnpar_tensor *const *)sample->expected,
                           (const nnpar_tensor *const *)sample->actual) != 0) {
            return fail_metric(ctx, metric);
        }
    }
    return NNPAR_OK;
}

nnpar_status np_evaluation_add_result(nnpar_context *ctx, np_evaluation *evaluation,
                                      size_t output_index, size_t sample_index,
                                      const np_output_quality *result)
{
    np_output_evaluation *output = &evaluation->outputs[output_index];
    NP_TRY(output->has_task ? NNPAR_OK : set_task(ctx, evaluation, output_index, &result->task));
    const np_output_task *task = &evaluation->quality.outputs[output_index].task;
    if (task->kind != result->task.kind || task->axis != result->task.axis) {
        output->other_task_count++;
        return NNPAR_OK;
    }
    return accumulate_result(ctx, evaluation, output_index, sample_index, result,
                             &(np_worst_sample *){});
}

nnpar_status np_evaluation_finish(nnpar_context *ctx, np_evaluation *evaluation)
{
    const nnpar_task_options options = evaluation->options;
    evaluation->options = (nnpar_task_options){};
    np_quality_finish(&evaluation->quality);
    for (size_t i = 0; i < evaluation->quality.output_count; i++) {
        evaluation->outputs[i].metrics = np_get_task_metrics(&evaluation->quality.outputs[i]);
        evaluation->outputs[i].labels = nullptr;
    }
    NP_ARENA_NEW(ctx, &evaluation->arena, evaluation->custom_values, options.custom_metric_count);
    for (size_t i = 0; i < options.custom_metric_count; i++) {
        const nnpar_custom_metric *metric = options.custom_metrics[i];
        np_custom_value *value = &evaluation->custom_values[evaluation->custom_value_count++];
        NP_ALLOCATED(ctx, value->name, np_arena_copy_string(ctx, &evaluation->arena, metric->name));
        if (metric->compute(metric->user, &value->reference, &value->target) != 0) {
            return fail_metric(ctx, metric);
        }
    }
    return NNPAR_OK;
}

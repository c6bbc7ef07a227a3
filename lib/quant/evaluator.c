/* Prepares and calibrates a model, and evaluates its quantized simulation. */
#include "quant/evaluator.h"

#include "core/cleanup.h"
#include "core/sequence.h"
#include "graph/feed.h"
#include "tasks/options.h"
#include "transform/passes/fold_norms.h"

#include <math.h>
#include <stdlib.h>

constexpr int DEFAULT_CACHED_SAMPLES = 16;
constexpr int MAX_CACHED_BYTES = 256 << 20;

nnpar_status np_prepare_for_device(nnpar_context *ctx, const nnpar_graph *graph, nnpar_graph **out)
{
    *out = nullptr;
    for (size_t n = 0; n < graph->node_count; n++) {
        const nnpar_node *node = graph->nodes[n];
        if (np_node_type_has_flag(node, NP_QUANTIZED_OP)) {
            return NP_FAIL(
                ctx, NNPAR_UNSUPPORTED,
                "the model is quantized already: node %s is a %s. Pass the original float "
                "model, or use the compare command on the float and quantized models",
                np_node_get_label(node), node->op_type);
        }
    }
    NP_AUTO(graph) *folded = nullptr;
    NP_TRY(nnpar_pass_fold(ctx, graph, &folded));
    return np_pass_fold_norms(ctx, folded, out);
}

/* `feed` may be that of a derived graph. */
static nnpar_status run_float_model(np_evaluator *evaluator, const nnpar_feed *feed,
                                    nnpar_tensor **outputs)
{
    const nnpar_graph *graph = evaluator->simulation.graph;
    NP_AUTO(feed) *own_feed = nullptr;
    if (feed->graph != graph) {
        NP_TRY(nnpar_feed_new(evaluator->ctx, graph, &own_feed));
        NP_TRY(nnpar_feed_carry(evaluator->ctx, feed, own_feed));
    }
    NP_TRY(np_simulation_run(&evaluator->simulation, own_feed ? own_feed : feed, NP_ROUND_NOTHING,
                             evaluator->values));
    for (size_t i = 0; i < graph->output_count; i++) {
        outputs[i] = nnpar_tensor_retain(evaluator->values[graph->outputs[i].value->index]);
    }
    return NNPAR_OK;
}

/* Sets `*out` to the sample's entry in the range's cache, or to NULL if the range has none. */
static nnpar_status find_cache_entry(const np_evaluator *evaluator, const np_sample_range *range,
                                     size_t position, nnpar_tensor ***out)
{
    size_t output_count = evaluator->simulation.graph->output_count;
    np_output_cache *cache = range->cache;
    if (cache && !cache->tensors) {
        NP_NEW(evaluator->ctx, cache->tensors, range->source->count * output_count);
        cache->count = range->source->count * output_count;
    }
    *out = cache ? cache->tensors + np_get_sample_index(range, position) * output_count : nullptr;
    return NNPAR_OK;
}

/* Caches the outputs of the evaluator's last run. `entry` may be NULL. */
static void cache_outputs(const np_evaluator *evaluator, np_output_cache *cache,
                          nnpar_tensor **entry)
{
    const nnpar_graph *graph = evaluator->simulation.graph;
    if (!entry || *entry || cache->byte_count >= MAX_CACHED_BYTES) {
        return;
    }
    for (size_t i = 0; i < graph->output_count; i++) {
        entry[i] = nnpar_tensor_retain(evaluator->values[graph->outputs[i].value->index]);
        cache->byte_count += np_tensor_get_byte_size(entry[i]);
    }
}

static nnpar_status calibrate_on_sample(np_evaluator *evaluator, const nnpar_feed *feed)
{
    np_simulation *simulation = &evaluator->simulation;
    NP_TRY(np_simulation_start(simulation, feed, NP_ROUND_NOTHING, evaluator->values));
    for (size_t i = 0; i < simulation->plan.step_count; i++) {
        const np_plan_step *step = &simulation->plan.steps[i];
        NP_TRY(np_simulation_run_step(simulation, i, NP_ROUND_NOTHING, evaluator->values));
        for (size_t k = 0; k < step->write_count; k++) {
            const nnpar_value *value = step->writes[k];
            NP_TRY(value && simulation->boundaries[value->index] && evaluator->values[value->index]
                       ? np_statistics_add_value(evaluator->ctx, evaluator->owned_statistics, value,
                                                 evaluator->values[value->index])
                       : NNPAR_OK);
        }
        np_plan_release(&simulation->plan, i, evaluator->values);
    }
    return np_statistics_add_inputs(evaluator->ctx, evaluator->owned_statistics, feed);
}

/* Adds the samples in [first, end). Also fills the range's cache, so that the float model runs once
 * for each sample. */
static nnpar_status gather_statistics(np_evaluator *evaluator, const np_sample_range *range,
                                      size_t first, size_t end)
{
    for (size_t i = first; i < end; i++) {
        NP_AUTO(feed) *feed = nullptr;
        nnpar_tensor **entry;
        NP_TRY(np_report_progress(evaluator->ctx, "calibrating", i, range->count));
        NP_TRY(np_load_range_sample(evaluator->ctx, range, i, evaluator->simulation.graph, &feed));
        NP_TRY(calibrate_on_sample(evaluator, feed));
        NP_TRY(find_cache_entry(evaluator, range, i, &entry));
        cache_outputs(evaluator, range->cache, evaluator->reference ? nullptr : entry);
    }
    return NNPAR_OK;
}

nnpar_status np_evaluator_load_sample(np_evaluator *evaluator, const np_sample_range *range,
                                      size_t position, np_evaluator_sample *sample)
{
    const nnpar_graph *graph = evaluator->simulation.graph;
    np_evaluator *reference = evaluator->reference ? evaluator->reference : evaluator;
    nnpar_tensor **entry;
    *sample = (np_evaluator_sample){position};
    NP_NEW(evaluator->ctx, sample->outputs, graph->output_count);
    NP_TRY(np_load_range_sample(evaluator->ctx, range, position, graph, &sample->feed));
    NP_TRY(find_cache_entry(evaluator, range, position, &entry));
    if (entry && *entry) {
        for (size_t i = 0; i < graph->output_count; i++) {
            sample->outputs[i] = nnpar_tensor_retain(entry[i]);
        }
        return NNPAR_OK;
    }
    NP_TRY(run_float_model(reference, sample->feed, sample->outputs));
    cache_outputs(reference, range->cache, entry);
    return NNPAR_OK;
}

void np_output_cache_clear(np_output_cache *cache)
{
    np_tensors_free(cache->tensors, cache->count);
    *cache = (np_output_cache){};
}

void np_evaluator_clear_sample(const np_evaluator *evaluator, np_evaluator_sample *sample)
{
    nnpar_feed_free(sample->feed);
    np_tensors_free(sample->outputs, evaluator->simulation.graph->output_count);
    *sample = (np_evaluator_sample){};
}

/* Adds the size of the sample's inputs and outputs to `*bytes`. */
static nnpar_status cache_sample(np_evaluator *evaluator, const np_sample_range *range,
                                 size_t position, size_t *bytes)
{
    const nnpar_graph *graph = evaluator->simulation.graph;
    np_evaluator_sample *sample = &evaluator->samples[evaluator->sample_count++];
    NP_TRY(np_evaluator_load_sample(evaluator, range, position, sample));
    for (size_t i = 0; i < graph->output_count; i++) {
        *bytes += np_tensor_get_byte_size(sample->outputs[i]);
    }
    for (size_t i = 0; i < graph->input_count; i++) {
        const nnpar_tensor *input = sample->feed->tensors[graph->inputs[i]->index];
        *bytes += input ? np_tensor_get_byte_size(input) : 0;
    }
    return NNPAR_OK;
}

static nnpar_status resolve_tasks(np_evaluator *evaluator, const nnpar_task_options *options)
{
    const nnpar_graph *graph = evaluator->simulation.graph;
    const nnpar_node *selector = nullptr;
    bool has_comparable_output = false;
    NP_CLEANUP(np_arena_clear) np_arena arena = {};
    nnpar_task_options imported;
    NP_TRY(np_import_task_options(evaluator->ctx, &arena, graph, options, &imported));
    for (size_t i = 0; i < graph->output_count; i++) {
        np_output_task *task = &evaluator->tasks[i];
        NP_TRY(np_find_selector(evaluator->ctx, graph, graph->outputs[i].value, &selector));
        NP_TRY(np_resolve_task(evaluator->ctx, graph, &imported, evaluator->samples[0].outputs, i,
                               task));
        if (selector && !task->is_specified && !task->has_class_field) {
            *task = (np_output_task){NP_TASK_SELECTION};
        }
        has_comparable_output |= task->kind != NP_TASK_SELECTION;
    }
    if (!has_comparable_output) {
        return NP_FAIL(evaluator->ctx, NNPAR_UNSUPPORTED,
                       "every output is a sequence or is selected by rank%s%s; expected at least 1 "
                       "output that can be compared elementwise with the float model. Cut the "
                       "model before the selection with the --end option of convert",
                       selector ? " in node " : "", selector ? np_node_get_label(selector) : "");
    }
    return np_check_resolved_tasks(evaluator->ctx, graph, &imported, evaluator->samples[0].outputs,
                                   evaluator->tasks);
}

static void copy_reference_tasks(np_evaluator *evaluator)
{
    const nnpar_graph *graph = evaluator->simulation.graph;
    for (size_t i = 0; i < graph->output_count; i++) {
        np_output_task *task = &evaluator->tasks[i];
        *task = evaluator->reference->tasks[i];
        if (task->box_output) {
            task->box_output = nnpar_graph_find_value(graph, task->box_output->name);
        }
    }
}

static int compare_doubles(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* Records the output's median power, which is the baseline for evaluating single samples. */
static nnpar_status measure_output(np_evaluator *evaluator, size_t output)
{
    np_output_task *task = &evaluator->tasks[output];
    const nnpar_graph *graph = evaluator->simulation.graph;
    bool has_probability_producer;
    NP_TRY(np_has_probability_producer(evaluator->ctx, graph, graph->outputs[output].value,
                                       &has_probability_producer));
    double *powers;
    NP_NEW(evaluator->ctx, powers, evaluator->sample_count);
    bool holds_probabilities = true;
    for (size_t i = 0; i < evaluator->sample_count; i++) {
        const nnpar_tensor *tensor = evaluator->samples[i].outputs[output];
        const float *values = tensor->data;
        for (size_t k = 0; tensor->dtype == NNPAR_FLOAT32 && k < tensor->count; k++) {
            double value = isfinite(values[k]) ? values[k] : 0;
            powers[i] += value * value / (double)tensor->count;
        }
        holds_probabilities &= np_holds_probabilities(tensor, has_probability_producer);
    }
    task->is_probability |= holds_probabilities;
    qsort(powers, evaluator->sample_count, sizeof *powers, compare_doubles);
    task->typical_power = powers[evaluator->sample_count / 2];
    np_free(powers);
    return NNPAR_OK;
}

static size_t get_max_samples(const np_evaluator_options *options)
{
    return options->max_samples ? options->max_samples : DEFAULT_CACHED_SAMPLES;
}

static nnpar_status cache_first_sample(np_evaluator *evaluator, const np_evaluator_options *options,
                                       size_t *bytes)
{
    NP_NEW(evaluator->ctx, evaluator->samples,
           NP_MAX(get_max_samples(options), options->max_classifier_samples));
    NP_TRY(cache_sample(evaluator, &options->evaluation, 0, bytes));
    NP_NEW(evaluator->ctx, evaluator->tasks, evaluator->simulation.graph->output_count);
    if (!evaluator->reference) {
        return resolve_tasks(evaluator, options->tasks);
    }
    copy_reference_tasks(evaluator);
    return NNPAR_OK;
}

/* `bytes` is the size of the first sample. */
static nnpar_status cache_other_samples(np_evaluator *evaluator,
                                        const np_evaluator_options *options, size_t bytes)
{
    const np_sample_range *range = &options->evaluation;
    size_t count = get_max_samples(options);
    if (evaluator->tasks[0].kind == NP_TASK_CLASSES) {
        count = NP_MAX(count, options->max_classifier_samples);
    }
    count = NP_MIN(NP_MIN(count, range->count), MAX_CACHED_BYTES / NP_MAX(bytes, 1));
    for (size_t i = 1; i < count; i++) {
        NP_TRY(np_report_progress(evaluator->ctx, "running in float", i, count));
        NP_TRY(cache_sample(evaluator, range, i * range->count / count, &bytes));
    }
    for (size_t i = 0; i < evaluator->simulation.graph->output_count; i++) {
        NP_TRY(evaluator->tasks[i].kind == NP_TASK_SELECTION || evaluator->reference
                   ? NNPAR_OK
                   : measure_output(evaluator, i));
    }
    return NNPAR_OK;
}

nnpar_status np_evaluator_open(nnpar_context *ctx, const np_evaluator_options *options,
                               np_evaluator *evaluator)
{
    const nnpar_statistics *statistics = options->statistics;
    evaluator->ctx = ctx;
    evaluator->reference = options->reference;
    evaluator->evaluation = options->evaluation;
    if (options->evaluation.count == 0) {
        return NP_FAIL(ctx, NNPAR_INVALID_ARGUMENT, "evaluation requires at least 1 sample, got 0");
    }
    NP_TRY(np_simulation_open(ctx, options->graph, options->backend, &evaluator->simulation));
    NP_NEW(ctx, evaluator->values, options->graph->value_count);
    size_t calibration_count = statistics ? 0 : options->calibration.count;
    if (calibration_count > 0) {
        NP_TRY(nnpar_statistics_new(ctx, &evaluator->owned_statistics));
        statistics = evaluator->owned_statistics;
    }
    /* The tasks are resolved after one sample, so that invalid ones fail before a long
     * calibration. */
    size_t sample_bytes = 0;
    NP_TRY(gather_statistics(evaluator, &options->calibration, 0, NP_MIN(calibration_count, 1)));
    NP_TRY(cache_first_sample(evaluator, options, &sample_bytes));
    NP_TRY(gather_statistics(evaluator, &options->calibration, 1, calibration_count));
    NP_TRY(cache_other_samples(evaluator, options, sample_bytes));
    return np_simulation_calibrate(&evaluator->simulation, statistics, options->method,
                                   options->percentile);
}

void np_evaluator_clear(np_evaluator *evaluator)
{
    const nnpar_graph *graph = evaluator->simulation.graph;
    for (size_t i = 0; i < evaluator->sample_count; i++) {
        np_evaluator_clear_sample(evaluator, &evaluator->samples[i]);
    }
    np_tensors_free(evaluator->values, graph ? graph->value_count : 0);
    np_free(evaluator->samples);
    np_free(evaluator->tasks);
    np_simulation_clear(&evaluator->simulation);
    nnpar_statistics_free(evaluator->owned_statistics);
    *evaluator = (np_evaluator){0};
}

/* `*out` is by output, and borrows the tensors. */
static nnpar_status list_outputs(const np_evaluator *evaluator, nnpar_tensor *const *values,
                                 nnpar_tensor ***out)
{
    const nnpar_graph *graph = evaluator->simulation.graph;
    NP_NEW(evaluator->ctx, *out, graph->output_count);
    for (size_t i = 0; i < graph->output_count; i++) {
        (*out)[i] = values[graph->outputs[i].value->index];
    }
    return NNPAR_OK;
}

nnpar_status np_evaluator_accumulate_quality(const np_evaluator *evaluator,
                                             const np_evaluator_sample *sample,
                                             nnpar_tensor *const *values, np_quality *quality)
{
    NP_AUTO_FREE nnpar_tensor **actual = nullptr;
    NP_TRY(list_outputs(evaluator, values, &actual));
    return np_quality_add_sample(evaluator->ctx, quality,
                                 &(np_task_sample){sample->feed, sample->outputs, actual});
}

nnpar_status np_evaluator_add_to_evaluation(np_evaluator *evaluator,
                                            const np_evaluator_sample *sample, size_t index,
                                            np_evaluation *evaluation, np_output_quality *results)
{
    NP_AUTO_FREE nnpar_tensor **actual = nullptr;
    NP_TRY(np_simulation_run(&evaluator->simulation, sample->feed, NP_SIMULATE_DEVICE,
                             evaluator->values));
    NP_TRY(list_outputs(evaluator, evaluator->values, &actual));
    return np_evaluation_add(
        evaluator->ctx, evaluation,
        &(np_task_sample){sample->feed, sample->outputs, actual, .index = index}, results);
}

nnpar_status np_evaluator_run(np_evaluator *evaluator, size_t sample_count, np_quality *quality)
{
    NP_TRY(np_simulation_update(&evaluator->simulation));
    NP_TRY(
        np_quality_begin(evaluator->ctx, evaluator->simulation.graph, evaluator->tasks, quality));
    for (size_t i = 0; i < NP_MIN(sample_count, evaluator->sample_count); i++) {
        NP_TRY(np_simulation_run(&evaluator->simulation, evaluator->samples[i].feed,
                                 NP_SIMULATE_DEVICE, evaluator->values));
        NP_TRY(np_evaluator_accumulate_quality(evaluator, &evaluator->samples[i], evaluator->values,
                                               quality));
    }
    np_quality_finish(quality);
    return NNPAR_OK;
}

static nnpar_status evaluate_sample(np_evaluator *evaluator, const np_sample_range *range,
                                    size_t position, np_evaluator_sample *sample,
                                    np_quality *quality)
{
    NP_TRY(np_evaluator_load_sample(evaluator, range, position, sample));
    NP_TRY(np_simulation_run(&evaluator->simulation, sample->feed, NP_SIMULATE_DEVICE,
                             evaluator->values));
    return np_evaluator_accumulate_quality(evaluator, sample, evaluator->values, quality);
}

nnpar_status np_evaluator_run_range(np_evaluator *evaluator, const np_sample_range *range,
                                    np_quality *quality)
{
    NP_TRY(np_simulation_update(&evaluator->simulation));
    NP_TRY(
        np_quality_begin(evaluator->ctx, evaluator->simulation.graph, evaluator->tasks, quality));
    for (size_t i = 0; i < range->count; i++) {
        np_evaluator_sample sample;
        nnpar_status status = evaluate_sample(evaluator, range, i, &sample, quality);
        np_evaluator_clear_sample(evaluator, &sample);
        NP_TRY(status);
    }
    np_quality_finish(quality);
    return NNPAR_OK;
}

void np_evaluator_set_overrides(np_evaluator *evaluator, const np_quant_override *override)
{
    np_simulation *simulation = &evaluator->simulation;
    for (size_t i = 0; i < simulation->graph->value_count; i++) {
        simulation->values[i].override = *override;
    }
    for (size_t n = 0; n < simulation->graph->node_count; n++) {
        simulation->nodes[n].parameters[NP_WEIGHTS].override = *override;
        simulation->nodes[n].parameters[NP_BIAS].override = *override;
    }
}

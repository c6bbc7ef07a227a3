/* Runs the quantization analysis, and implements its accessors. */
#include "core/cleanup.h"
#include "quant/quantization.h"
#include "tasks/options.h"

#include <math.h>
#include <stdlib.h>

constexpr int LAYER_SAMPLES = 2;
constexpr int MAX_SENSITIVITY_SAMPLES = 4;
constexpr int MAX_SAMPLES_LISTED = 16;
constexpr int SENSITIVITY_RUNS_PER_SAMPLE = 8; /* each is half a pass, on average */

constexpr size_t BUDGET_PASSES_PER_SAMPLE = 4;
constexpr size_t BUDGET_PASSES_PER_LAYER_SAMPLE = 32;

constexpr double min_budget_work = 2e9; /* about 2 seconds, so a small model has no limit */
constexpr double marginal_score = 0.9;

typedef struct {
    size_t position;
    double severity; /* higher for a sample whose outputs are worse */
    bool has_failed;
} sample_score;

/* A repair has nothing to do for an output that meets its default goal. */
static bool is_output_marginal(const np_output_quality *output)
{
    return output->usable &&
           (output->sqnr < NP_MARGINAL_DB ||
            (output->score < marginal_score &&
             fmin(output->agreement, output->matched_boxes) < NP_DEFAULT_GOAL_AGREEMENT));
}

static int compare_severities(const void *a, const void *b)
{
    const sample_score *first = a;
    const sample_score *second = b;
    if (first->severity != second->severity) {
        return first->severity < second->severity ? 1 : -1;
    }
    return (first->position > second->position) - (first->position < second->position);
}

/* Returns NULL unless the sample at `position` is cached. */
static np_evaluator_sample *find_cached_sample(const np_evaluator *evaluator, size_t position)
{
    for (size_t i = 0; i < evaluator->sample_count; i++) {
        if (evaluator->samples[i].position == position) {
            return &evaluator->samples[i];
        }
    }
    return nullptr;
}

static nnpar_status score_sample(np_evaluator *evaluator, const np_evaluator_sample *sample,
                                 np_evaluation *evaluation, sample_score *score)
{
    NP_CLEANUP(np_quality_clear) np_quality single = {};
    NP_NEW(evaluator->ctx, single.outputs, evaluation->quality.output_count);
    single.output_count = evaluation->quality.output_count;
    NP_TRY(np_evaluator_add_to_evaluation(evaluator, sample, sample->position, evaluation,
                                          single.outputs));
    bool has_failed = np_quality_has_failed_sample(&single);
    bool is_usable = true;
    double min_score = 1;
    for (size_t i = 0; i < single.output_count; i++) {
        is_usable &= single.outputs[i].usable;
        min_score = fmin(min_score, single.outputs[i].score);
    }
    *score = (sample_score){sample->position, has_failed + !is_usable - min_score, has_failed};
    return NNPAR_OK;
}

static nnpar_status warn_about_failed_samples(nnpar_context *ctx, const sample_score *scores,
                                              nnpar_quantization *result)
{
    np_text indices = {.ctx = ctx};
    size_t count = 0;
    for (size_t i = 0; i < result->test_samples; i++) {
        if (scores[i].has_failed && count++ < MAX_SAMPLES_LISTED) {
            np_text_printf(&indices, "%s", count > 1 ? ", " : "");
            if (result->sample_names) {
                np_text_printf(&indices, "%s", result->sample_names[i]);
            } else {
                np_text_printf(&indices, "sample %zu", i);
            }
        }
    }
    nnpar_status status = indices.status;
    /* If most samples fail, the fault is not in those samples. */
    if (status == NNPAR_OK && count > 0 && 2 * count <= result->test_samples &&
        !result->precedes_repair) {
        status =
            np_warn(ctx, &result->warnings, "the outputs fail on %zu of the %zu samples%s: %s%s",
                    count, result->test_samples, result->sample_names ? "" : ", counted from 0",
                    indices.data, count > MAX_SAMPLES_LISTED ? ", ..." : "");
    }
    np_free(indices.data);
    return status;
}

/* Fills half of the cache with the worst samples, and sorts it worst first, because later stages
 * use only a prefix. `scores` must be sorted worst first. */
static nnpar_status cache_worst_samples(np_evaluator *evaluator, const sample_score *scores)
{
    size_t count = evaluator->evaluation.count;
    size_t worst_count = (evaluator->sample_count + 1) / 2;
    size_t evicted = count;
    for (size_t i = 0; i < worst_count; i++) {
        np_evaluator_sample *slot = find_cached_sample(evaluator, scores[i].position);
        if (slot) {
            continue;
        }
        while (!slot) {
            slot = find_cached_sample(evaluator, scores[--evicted].position);
        }
        np_evaluator_clear_sample(evaluator, slot);
        NP_TRY(
            np_evaluator_load_sample(evaluator, &evaluator->evaluation, scores[i].position, slot));
    }
    for (size_t i = 0, next = 0; i < count; i++) {
        np_evaluator_sample *cached = find_cached_sample(evaluator, scores[i].position);
        if (cached) {
            np_evaluator_sample displaced = evaluator->samples[next];
            evaluator->samples[next++] = *cached;
            *cached = displaced;
        }
    }
    return NNPAR_OK;
}

/* Evaluates every sample, including those that are not cached. */
static nnpar_status evaluate_outputs(np_evaluator *evaluator, nnpar_quantization *result,
                                     const nnpar_quantize_options *options)
{
    size_t count = evaluator->evaluation.count;
    sample_score *scores;
    NP_ARENA_NEW(evaluator->ctx, &result->arena, scores, count);
    NP_TRY(np_evaluation_begin(evaluator->ctx, result->graph, options->tasks, evaluator->tasks,
                               count, &result->evaluation));
    result->evaluation.keeps_previews = options->keep_pictures;
    for (size_t i = 0; i < count; i++) {
        NP_TRY(np_report_progress(evaluator->ctx, "running quantized", i, count));
        const np_evaluator_sample *cached = find_cached_sample(evaluator, i);
        np_evaluator_sample loaded = {};
        nnpar_status status =
            cached ? NNPAR_OK
                   : np_evaluator_load_sample(evaluator, &evaluator->evaluation, i, &loaded);
        if (status == NNPAR_OK) {
            status =
                score_sample(evaluator, cached ? cached : &loaded, &result->evaluation, &scores[i]);
        }
        np_evaluator_clear_sample(evaluator, &loaded);
        NP_TRY(status);
    }
    NP_TRY(np_evaluation_finish(evaluator->ctx, &result->evaluation));
    NP_TRY(warn_about_failed_samples(evaluator->ctx, scores, result));
    qsort(scores, count, sizeof *scores, compare_severities);
    return cache_worst_samples(evaluator, scores);
}

static nnpar_status export_output_metrics(nnpar_context *ctx, nnpar_quantization *result)
{
    static const char *const tasks[] = {"values", "classes",    "class map",
                                        "boxes",  "not judged", "embedding"};
    NP_ARENA_NEW(ctx, &result->arena, result->outputs, result->evaluation.quality.output_count);
    bool is_exact = true;
    for (size_t i = 0; i < result->evaluation.quality.output_count; i++) {
        const np_output_quality *output = &result->evaluation.quality.outputs[i];
        result->outputs[i] = (nnpar_quantized_output){sizeof *result->outputs,
                                                      output->value->name,
                                                      tasks[output->task.kind],
                                                      output->sqnr,
                                                      output->agreement,
                                                      output->mean_iou,
                                                      output->top_k,
                                                      output->matched_boxes,
                                                      output->collapse,
                                                      output->usable,
                                                      &result->evaluation.outputs[i].metrics,
                                                      is_output_marginal(output)};
        is_exact &= output->sqnr >= NP_EXACT_DB && output->task.kind != NP_TASK_SELECTION;
        if (output->task.kind == NP_TASK_SELECTION) {
            NP_TRY(np_warn(
                ctx, &result->warnings,
                "the output '%s' is not evaluated: it is a sequence or is selected by rank. Cut "
                "the model before the selection with the --end option of convert",
                output->value->name));
        }
    }
    result->verdict = !result->evaluation.quality.usable                  ? NNPAR_VERDICT_DIVERGED
                      : result->evaluation.quality.noise > 0 && !is_exact ? NNPAR_VERDICT_NOISE
                                                                          : NNPAR_VERDICT_MATCH;
    return NNPAR_OK;
}

/* Returns the work of one run in elementwise operations. A clock would make the results vary. */
static double estimate_pass_work(const np_simulation *simulation)
{
    constexpr double step_work = 1000;
    constexpr double multiplication_work = 1.0 / 32;
    const np_plan *plan = &simulation->plan;
    double work = step_work;
    for (size_t i = 0; i < plan->step_count; i++) {
        const nnpar_node *node = plan->steps[i].node;
        const nnpar_value *y = np_node_get_first_output(node);
        const np_shape *shape = y ? &plan->analysis.values[y->index].shape : nullptr;
        const np_parameter *weights = &simulation->nodes[node->index].parameters[NP_WEIGHTS];
        double count =
            shape && np_shape_is_known(shape) ? (double)np_shape_count_elements(shape) : 0;
        double multiplication_count =
            weights->original
                ? (double)weights->original->count /
                      fmax((double)weights->original->shape.dims[weights->qparams.axis], 1)
                : 0;
        work += step_work + count * (1 + multiplication_work * multiplication_count);
    }
    return work;
}

static nnpar_status analyze_layers(np_evaluator *evaluator, nnpar_quantization *result)
{
    size_t count = evaluator->sample_count;
    np_rewrite_site *sites;
    result->pass_budget =
        NP_MAX(BUDGET_PASSES_PER_SAMPLE * result->test_samples,
               (size_t)(min_budget_work / estimate_pass_work(&evaluator->simulation)));
    result->layer_samples = NP_MIN(NP_MIN(count, LAYER_SAMPLES),
                                   NP_MAX(result->pass_budget / BUDGET_PASSES_PER_LAYER_SAMPLE, 1));
    NP_TRY(np_measure_layers(evaluator, result));
    if (result->layer_count == 0) {
        return np_warn(
            evaluator->ctx, &result->warnings,
            "the backend '%s' supports no node with float data, so nothing was quantized",
            result->backend->ops.name);
    }
    size_t max_samples = NP_MAX(SENSITIVITY_RUNS_PER_SAMPLE * count / result->layer_count, 1);
    result->sensitivity_samples = NP_MIN(NP_MIN(max_samples, count), MAX_SENSITIVITY_SAMPLES);
    NP_TRY(np_measure_sensitivity(evaluator, result));
    NP_TRY(np_gather_evidence(evaluator, result, &sites));
    if (!result->evaluation.quality.usable) {
        return np_find_causes(evaluator, sites, result);
    }
    bool is_marginal = false;
    for (size_t i = 0; i < result->evaluation.quality.output_count; i++) {
        is_marginal |= is_output_marginal(&result->evaluation.quality.outputs[i]);
    }
    return is_marginal && !result->precedes_repair
               ? np_warn_about_sensitive_layers(evaluator->ctx, sites, result)
               : NNPAR_OK;
}

/* Compares the worst test sample with the calibration statistics. */
static nnpar_status check_calibration(const np_evaluator *evaluator, nnpar_quantization *result)
{
    const nnpar_statistics *statistics = evaluator->simulation.statistics;
    if (!np_needs_calibration(result->backend) || !statistics) {
        return NNPAR_OK;
    }
    for (size_t i = 0; i < result->graph->input_count; i++) {
        const np_tensor_stats *stats =
            np_find_tensor_stats(statistics, result->graph->inputs[i]->name);
        result->calibration_samples =
            NP_MAX(result->calibration_samples, stats ? (size_t)stats->sample_count : 0);
    }
    return np_check_calibration_data(evaluator->ctx, statistics, result->graph,
                                     result->held_out ? evaluator->samples[0].feed : nullptr,
                                     &result->warnings);
}

static nnpar_status test_against_baseline(nnpar_context *ctx, const nnpar_task_options *options,
                                          nnpar_quantization *result)
{
    NP_CLEANUP(np_arena_clear) np_arena arena = {};
    nnpar_task_options imported;
    NP_TRY(np_import_task_options(ctx, &arena, result->graph, options, &imported));
    if (!imported.baseline) {
        return NNPAR_OK;
    }
    NP_TRY(np_gate_begin(ctx, &result->arena, imported.baseline, "quantize", result->original, 1,
                         result->finding_count, &result->gate));
    for (size_t i = 0; i < result->finding_count; i++) {
        const nnpar_quantized_finding *finding = &result->findings[i].finding;
        NP_TRY(np_gate_add_finding(result->gate, 0, finding->output, finding->cause));
    }
    NP_TRY(np_gate_add_metrics(result->gate, 0, &result->evaluation, nullptr));
    return np_gate_finish(result->gate);
}

static nnpar_status analyze_quantization(np_evaluator *evaluator,
                                         const nnpar_quantize_options *options,
                                         nnpar_quantization *result)
{
    result->test_samples = evaluator->evaluation.count;
    NP_TRY(evaluate_outputs(evaluator, result, options));
    NP_TRY(check_calibration(evaluator, result));
    NP_TRY(np_warn_if_no_op_backend(&evaluator->simulation, &result->warnings));
    NP_TRY(export_output_metrics(evaluator->ctx, result));
    NP_TRY(analyze_layers(evaluator, result));
    return test_against_baseline(evaluator->ctx, options->tasks, result);
}

static nnpar_status import_sample_source(nnpar_context *ctx,
                                         const nnpar_sample_source *caller_source,
                                         nnpar_sample_source *source, np_sample_range *range)
{
    NP_TRY(np_import_struct(ctx, source, sizeof *source, caller_source));
    if (source->count > 0 && !source->load) {
        return NP_FAIL(ctx, NNPAR_INVALID_ARGUMENT,
                       "a sample source with count %zu must set `load`, got NULL", source->count);
    }
    *range = (np_sample_range){source, 0, source->count};
    return NNPAR_OK;
}

static nnpar_status copy_sample_names(nnpar_context *ctx, const nnpar_sample_list *list,
                                      size_t sample_count, nnpar_quantization *result)
{
    if (!list || nnpar_sample_list_count(list) != sample_count) {
        return NNPAR_OK;
    }
    NP_ARENA_NEW(ctx, &result->arena, result->sample_names, sample_count);
    for (size_t i = 0; i < sample_count; i++) {
        NP_ALLOCATED(
            ctx, result->sample_names[i],
            np_mark_path(ctx, &result->arena, nnpar_sample_list_path(list, i), "sample", i));
    }
    return NNPAR_OK;
}

static nnpar_status run_quantization(nnpar_context *ctx, const nnpar_sample_source *samples,
                                     const nnpar_quantize_options *options,
                                     nnpar_quantization *result)
{
    const nnpar_backend_ops *ops = &result->backend->ops;
    nnpar_sample_source sources[2];
    NP_TRY(np_prepare_for_device(ctx, result->original, &result->graph));
    np_evaluator_options request = {result->graph,
                                    result->backend,
                                    .method = options->calibration,
                                    .percentile = options->percentile,
                                    .statistics = options->statistics,
                                    .tasks = options->tasks};
    NP_TRY(import_sample_source(ctx, samples, &sources[0], &request.calibration));
    NP_TRY(import_sample_source(ctx, options->test_samples ? options->test_samples : samples,
                                &sources[1], &request.evaluation));
    NP_TRY(copy_sample_names(ctx, options->sample_names, request.evaluation.count, result));
    NP_CLEANUP(np_output_cache_clear) np_output_cache cache = {};
    request.evaluation.cache = &cache;
    request.calibration.cache = options->test_samples ? nullptr : &cache;
    result->held_out = options->test_samples;
    result->precedes_repair = options->precedes_repair;
    result->calibration_samples = options->statistics ? 0 : request.calibration.count;
    result->method = options->calibration ? options->calibration : ops->calibration;
    result->percentile = options->percentile > 0 ? options->percentile : ops->percentile;
    NP_CLEANUP(np_evaluator_clear) np_evaluator evaluator = {};
    NP_TRY(np_evaluator_open(ctx, &request, &evaluator));
    NP_TRY(analyze_quantization(&evaluator, options, result));
    return options->keep_pictures ? np_create_layer_heatmaps(&evaluator, result) : NNPAR_OK;
}

nnpar_status nnpar_quantize(nnpar_context *ctx, const nnpar_graph *graph,
                            const nnpar_sample_source *samples, const nnpar_backend *backend,
                            const nnpar_quantize_options *options, nnpar_quantization **out)
{
    NP_BEGIN(ctx, out, graph && backend);
    nnpar_quantize_options own;
    NP_TRY(np_import_struct(ctx, &own, sizeof own, options));
    NP_REQUIRE(ctx, np_is_valid_calibration(own.calibration, own.percentile));
    nnpar_quantization *result;
    NP_NEW(ctx, result, 1);
    result->original = np_graph_retain(graph);
    result->backend = np_backend_retain(backend);
    nnpar_status status = run_quantization(ctx, samples, &own, result);
    if (status != NNPAR_OK) {
        nnpar_quantization_free(result);
        return status;
    }
    *out = result;
    return NNPAR_OK;
}

void nnpar_quantization_free(nnpar_quantization *quantization)
{
    if (quantization) {
        if (quantization->snapshots) {
            np_snapshot_set_clear(quantization->snapshots);
        }
        np_evaluation_clear(&quantization->evaluation);
        np_warnings_clear(&quantization->warnings);
        np_arena_clear(&quantization->arena);
        nnpar_backend_free(quantization->backend);
        nnpar_graph_free(quantization->graph);
        nnpar_graph_free(quantization->original);
    }
    np_free(quantization);
}

nnpar_verdict nnpar_quantization_verdict(const nnpar_quantization *quantization)
{
    return quantization ? quantization->verdict : NNPAR_VERDICT_DIVERGED;
}

const nnpar_baseline_result *nnpar_quantization_baseline(const nnpar_quantization *quantization)
{
    return quantization && quantization->gate ? &quantization->gate->result : nullptr;
}

const nnpar_quantized_output *nnpar_quantization_output(const nnpar_quantization *quantization,
                                                        size_t index)
{
    return quantization && index < quantization->evaluation.quality.output_count
               ? &quantization->outputs[index]
               : nullptr;
}

const nnpar_quantized_layer *nnpar_quantization_layer(const nnpar_quantization *quantization,
                                                      size_t index)
{
    return quantization && index < quantization->layer_count ? &quantization->layers[index].metrics
                                                             : nullptr;
}

const nnpar_quantized_finding *nnpar_quantization_finding(const nnpar_quantization *quantization,
                                                          size_t index)
{
    return quantization && index < quantization->finding_count
               ? &quantization->findings[index].finding
               : nullptr;
}

const char *nnpar_quantization_warning(const nnpar_quantization *quantization, size_t index)
{
    return quantization && index < quantization->warnings.count
               ? quantization->warnings.lines[index]
               : nullptr;
}

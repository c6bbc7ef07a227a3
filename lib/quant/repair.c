/* Divides the samples, and runs the repair steps in order. */
#include "quant/repair.h"

#include "backends/qdq.h"
#include "core/cleanup.h"
#include "graph/feed.h"

#include <math.h>

constexpr size_t HELD_OUT_STRIDE = 3;
constexpr size_t MAX_HELD_OUT = 32;
constexpr size_t VALIDATION_STRIDE = 4;
constexpr size_t MAX_VALIDATION = 16;

typedef struct {
    nnpar_context *ctx;
    nnpar_repair_result *result;
    const nnpar_backend *backend;
    nnpar_sample_source source;
    nnpar_sample_source ordered; /* the samples to fit, to validate, and to hold out */
    nnpar_sample_source tests;
    size_t *usable_indices;
    np_output_cache cache;
} repair_state;

/* Orders `total` items so that `count` evenly spaced ones come last, because adjacent files are
 * often similar. Returns the original index of `position`. */
static size_t get_original_index(size_t total, size_t count, size_t position)
{
    if (count == 0) {
        return position;
    }
    size_t stride = total / count;
    return position >= total - count ? (position - (total - count) + 1) * stride - 1
                                     : position + NP_MIN(position / (stride - 1), count);
}

/* Returns the caller's index of a sample of `ordered`. */
static size_t get_source_index(const repair_state *state, size_t index)
{
    const nnpar_repair_result *result = state->result;
    size_t count = result->calibration_samples.count;
    if (index < count) {
        index = get_original_index(count, count - result->fit_samples.count, index);
    }
    return state->usable_indices[get_original_index(state->ordered.count,
                                                    result->held_out_samples.count, index)];
}

static int load_reordered_sample(void *user, nnpar_context *ctx, size_t index, nnpar_feed *feed)
{
    const repair_state *state = user;
    return state->source.load(state->source.user, ctx, get_source_index(state, index), feed);
}

static bool has_nan_input(const nnpar_feed *feed)
{
    bool has_nan = false;
    for (size_t i = 0; i < feed->graph->input_count; i++) {
        const nnpar_tensor *x = feed->tensors[feed->graph->inputs[i]->index];
        for (size_t k = 0; x && x->dtype == NNPAR_FLOAT32 && k < x->count; k++) {
            has_nan |= isnan(((const float *)x->data)[k]);
        }
    }
    return has_nan;
}

/* A NaN fails its sample at any precision, so no step could improve the metrics. */
static nnpar_status list_usable_samples(repair_state *state, const nnpar_graph *graph,
                                        size_t *count)
{
    NP_REQUIRE(state->ctx, state->source.count == 0 || state->source.load);
    NP_ARENA_NEW(state->ctx, &state->result->arena, state->usable_indices, state->source.count);
    for (size_t i = 0; i < state->source.count; i++) {
        NP_AUTO(feed) *feed = nullptr;
        NP_TRY(np_report_progress(state->ctx, "reading samples", i, state->source.count));
        NP_TRY(np_load_sample(state->ctx, &state->source, i, graph, &feed));
        if (has_nan_input(feed)) {
            np_log(state->ctx, "the repair omits sample %zu, whose input has NaN", i);
        } else {
            state->usable_indices[(*count)++] = i;
        }
    }
    return NNPAR_OK;
}

static nnpar_status split_samples(repair_state *state, const nnpar_graph *graph)
{
    nnpar_repair_result *result = state->result;
    size_t total = 0;
    NP_TRY(list_usable_samples(state, graph, &total));
    NP_TRY(np_import_struct(state->ctx, &state->tests, sizeof state->tests,
                            result->options.test_samples));
    NP_REQUIRE(state->ctx, state->tests.count == 0 || state->tests.load);
    result->test_samples = (np_sample_range){&state->tests, 0, state->tests.count};
    if (total < 2) {
        return NP_FAIL(
            state->ctx, NNPAR_INVALID_ARGUMENT,
            "repair requires at least 2 samples without NaN, got %zu; some are held out, "
            "so pass 12 or more",
            total);
    }
    size_t count = total - NP_MIN(NP_MAX(total / HELD_OUT_STRIDE, 1), MAX_HELD_OUT);
    size_t fit_count = count - NP_MIN(count / VALIDATION_STRIDE, MAX_VALIDATION);
    size_t first_validation = fit_count < count ? fit_count : 0;
    state->ordered =
        (nnpar_sample_source){sizeof state->ordered, state, total, load_reordered_sample};
    result->calibration_samples = (np_sample_range){&state->ordered, 0, count};
    result->fit_samples = (np_sample_range){&state->ordered, 0, fit_count};
    result->validation_samples =
        (np_sample_range){&state->ordered, first_validation, count - first_validation};
    result->held_out_samples = (np_sample_range){&state->ordered, count, total - count};
    result->calibration_samples.cache = result->validation_samples.cache =
        result->held_out_samples.cache = &state->cache;
    return NNPAR_OK;
}

static nnpar_status run_steps(nnpar_repair_result *repair)
{
    NP_TRY(np_choose_calibration(repair));
    NP_TRY(np_equalize_ranges(repair));
    NP_TRY(np_split_outputs(repair));
    NP_TRY(np_fit_weights_and_biases(repair));
    NP_TRY(np_assign_mixed_precision(repair));
    return np_create_repaired_graphs(repair);
}

static nnpar_status verify_equivalence(repair_state *state, const nnpar_graph *original)
{
    nnpar_repair_result *result = state->result;
    NP_AUTO(feed) *feed = nullptr;
    NP_TRY(np_load_range_sample(state->ctx, &result->held_out_samples, 0, original, &feed));
    np_verify_request request = {original, result->graph, .feed = feed};
    return np_verify_rescaled_graph(state->ctx, request, &result->verification);
}

static nnpar_status evaluate_sample(np_evaluator *evaluator, const np_sample_range *range,
                                    size_t position, size_t index, np_evaluation *evaluation)
{
    np_evaluator_sample sample;
    nnpar_status status = np_evaluator_load_sample(evaluator, range, position, &sample);
    if (status == NNPAR_OK) {
        status = np_evaluator_add_to_evaluation(evaluator, &sample, index, evaluation, nullptr);
    }
    np_evaluator_clear_sample(evaluator, &sample);
    return status;
}

/* Samples keep the caller's indices, which labels and custom metrics refer to. */
static nnpar_status evaluate_repaired_model(repair_state *state)
{
    nnpar_repair_result *result = state->result;
    bool has_tests = result->test_samples.count > 0;
    const np_sample_range *range = has_tests ? &result->test_samples : &result->all_class_samples;
    np_evaluator *evaluator = nnpar_repair_get_evaluated_model(result) == NNPAR_REPAIR_MODEL_QDQ
                                  ? result->evaluator
                                  : result->float_models.evaluator;
    NP_TRY(np_evaluation_begin(state->ctx, evaluator->simulation.graph, result->options.tasks,
                               evaluator->tasks, has_tests ? range->count : state->source.count,
                               &result->evaluation));
    for (size_t i = 0; i < range->count; i++) {
        NP_TRY(np_report_progress(state->ctx, "evaluating the repair", i, range->count));
        NP_TRY(
            evaluate_sample(evaluator, range, i,
                            has_tests ? i : get_source_index(state, np_get_sample_index(range, i)),
                            &result->evaluation));
    }
    NP_TRY(np_evaluation_finish(state->ctx, &result->evaluation));
    result->options.test_samples = nullptr;
    result->options.tasks = nullptr;
    return NNPAR_OK;
}

static nnpar_status run_repair(repair_state *state, const nnpar_graph *graph)
{
    nnpar_repair_result *result = state->result;
    nnpar_repair_options *options = &result->options;
    const nnpar_backend_ops *ops = &state->backend->ops;
    NP_REQUIRE(state->ctx, np_is_valid_calibration(options->calibration, options->percentile));
    if (np_is_dynamic_backend(state->backend)) {
        return NP_FAIL(state->ctx, NNPAR_UNSUPPORTED,
                       "cannot repair a model for '%s', which rounds operands at run time and so "
                       "has no tensor ranges or widths to set; expected a static scheme, such as "
                       "int8",
                       ops->name);
    }
    NP_TRY(np_resolve_goal(state->ctx, state->backend, result));
    NP_TRY(split_samples(state, graph));
    options->calibration = options->calibration ? options->calibration : ops->calibration;
    options->calibration = options->calibration ? options->calibration : NNPAR_CALIBRATION_MIN_MAX;
    result->calibration = options->calibration;
    result->percentile = options->percentile;
    NP_AUTO(graph) *prepared = nullptr;
    NP_TRY(np_prepare_for_device(state->ctx, graph, &prepared));
    NP_TRY(np_open_reference(state->ctx, result, prepared, state->backend));
    NP_TRY(np_select_rare_class_samples(result));
    NP_TRY(run_steps(result));
    NP_TRY(evaluate_repaired_model(state));
    return verify_equivalence(state, graph);
}

nnpar_status nnpar_repair(nnpar_context *ctx, const nnpar_graph *graph,
                          const nnpar_sample_source *samples, const nnpar_backend *backend,
                          const nnpar_repair_options *options, nnpar_repair_result **out)
{
    NP_BEGIN(ctx, out, graph && backend && samples);
    repair_state state = {ctx, .backend = backend};
    NP_TRY(np_import_struct(ctx, &state.source, sizeof state.source, samples));
    NP_NEW(ctx, state.result, 1);
    nnpar_status status =
        np_import_struct(ctx, &state.result->options, sizeof state.result->options, options);
    status = status == NNPAR_OK ? run_repair(&state, graph) : status;
    np_output_cache_clear(&state.cache);
    if (status != NNPAR_OK) {
        nnpar_repair_free(state.result);
        return status;
    }
    *out = state.result;
    return NNPAR_OK;
}

void nnpar_repair_free(nnpar_repair_result *repair)
{
    if (!repair) {
        return;
    }
    np_evaluation_clear(&repair->evaluation);
    np_clear_float_models(&repair->float_models);
    if (repair->fitted) {
        np_free_fitted_layers(repair->fitted, repair->evaluator->simulation.graph->node_count);
    }
    np_free_evaluator(repair->evaluator == repair->reference ? nullptr : repair->evaluator);
    np_free_evaluator(repair->reference);
    nnpar_graph_free(repair->equalization.exact.graph);
    nnpar_graph_free(repair->equalization.approximate.graph);
    nnpar_graph_free(repair->adjusted_graph);
    np_verification_clear(&repair->verification);
    nnpar_graph_free(repair->graph);
    nnpar_graph_free(repair->remainder);
    np_arena_clear(&repair->arena);
    np_free(repair);
}

const nnpar_graph *nnpar_repair_graph(const nnpar_repair_result *repair)
{
    return repair ? repair->graph : nullptr;
}

const nnpar_graph *nnpar_repair_adjusted_graph(const nnpar_repair_result *repair)
{
    return repair ? repair->adjusted_graph : nullptr;
}

const nnpar_graph *nnpar_repair_remainder(const nnpar_repair_result *repair)
{
    return repair ? repair->remainder : nullptr;
}

nnpar_equivalence nnpar_repair_equivalence(const nnpar_repair_result *repair)
{
    return repair ? repair->verification.equivalence : NNPAR_EQUIVALENCE_UNCHECKED;
}

nnpar_status nnpar_repair_qdq(nnpar_context *ctx, const nnpar_repair_result *repair,
                              nnpar_graph **out)
{
    NP_BEGIN(ctx, out, repair);
    np_simulation simulation = repair->evaluator->simulation;
    simulation.ctx = ctx;
    return np_export_qdq(&simulation, out);
}

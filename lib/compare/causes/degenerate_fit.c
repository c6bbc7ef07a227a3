/* Detects degenerate hypotheses, which suppress their site's signal: weights scaled by 0, a bias
 * that zeroes a Relu, an input that is divided by 255 twice. Signal loss at any other node of the
 * region would give the same dump. */
#include "compare/causes/explain.h"
#include "core/cleanup.h"

#include <math.h>

typedef struct {
    const np_layer_check *check;
    const np_cause_candidate *candidate;
    size_t channel_count; /* 1 if the fit is not per channel */
    size_t stride;
    const bool *is_flattened; /* by channel; NULL for all */
} signal_test;

static size_t get_channel(const signal_test *test, size_t index)
{
    return test->channel_count > 1 ? index / test->stride % test->channel_count : 0;
}

/* Returns whether a tensor of `shape` has channels with several elements. */
static bool split_into_channels(signal_test *test, const np_shape *shape)
{
    if (shape->rank > 2) {
        test->channel_count = (size_t)shape->dims[1];
        test->stride = (size_t)np_shape_multiply_dims(shape, 2, shape->rank);
    }
    return shape->rank > 2;
}

/* Flattened channels get their mean in `tensor`, and the others keep the model's values. */
static nnpar_status flatten_channels(const signal_test *test, const nnpar_tensor *tensor,
                                     nnpar_tensor **out)
{
    np_comparer *comparer = test->check->comparer;
    const float *reference = comparer->replay_cache[test->candidate->site->index]->data;
    NP_AUTO_FREE double *sums = nullptr;
    NP_NEW(comparer->ctx, sums, test->channel_count);
    NP_TRY(np_tensor_new(comparer->ctx, comparer->executor.buffer_pool, NNPAR_FLOAT32,
                         &tensor->shape, out));
    for (size_t index = 0; index < tensor->count; index++) {
        sums[get_channel(test, index)] += ((const float *)tensor->data)[index];
    }
    double inverse_count = (double)test->channel_count / (double)tensor->count;
    for (size_t index = 0; index < tensor->count; index++) {
        size_t channel = get_channel(test, index);
        ((float *)(*out)->data)[index] = !test->is_flattened || test->is_flattened[channel]
                                             ? (float)(sums[channel] * inverse_count)
                                             : reference[index];
    }
    return NNPAR_OK;
}

/* Measures the region's error against `expected` when the site is `tensor`, flattened. */
static nnpar_status measure_error_without_signal(const signal_test *test,
                                                 const nnpar_tensor *tensor,
                                                 const nnpar_tensor *expected, double *error)
{
    const np_layer_check *check = test->check;
    NP_AUTO(tensor) *flat = nullptr;
    NP_AUTO(tensor) *replayed = nullptr;
    NP_CLEANUP(np_difference_clear) np_difference difference = {};
    NP_TRY(flatten_channels(test, tensor, &flat));
    NP_TRY(np_replay_candidate_with_tensor(check->comparer, test->candidate, flat, check->value,
                                           &replayed));
    if (replayed && np_are_shapes_equal(&replayed->shape, &expected->shape)) {
        NP_TRY(np_measure_difference(check->comparer->ctx, expected, replayed, &difference));
        *error = np_get_relative_error(&difference.total);
    }
    return NNPAR_OK;
}

/* The signal is suppressed if the dump is reproduced within `max_error` without it, and if it
 * changes the model's result by more than `min_effect`. */
static nnpar_status detect_suppression(signal_test test, const nnpar_tensor *fitted,
                                       double max_error, double min_effect, bool *is_suppressed)
{
    const np_layer_check *check = test.check;
    double residual_error = INFINITY;
    double effect = 0;
    NP_TRY(measure_error_without_signal(&test, fitted, check->dumped, &residual_error));
    np_cause_candidate first_site = *test.candidate;
    first_site.repetition = nullptr;
    test.candidate = &first_site;
    const nnpar_tensor *reference = check->comparer->replay_cache[first_site.site->index];
    NP_TRY(residual_error > max_error
               ? NNPAR_OK
               : measure_error_without_signal(&test, reference, check->recomputed, &effect));
    *is_suppressed = effect > min_effect;
    return NNPAR_OK;
}

/* A per-channel fit may only suppress the channels that it changes most, as a large negative bias
 * before a Relu does. A later node that drops those channels gives the same dump. */
static nnpar_status detect_suppressed_channels(signal_test test, const nnpar_tensor *fitted,
                                               double error, bool *is_suppressed)
{
    constexpr double min_energy_fraction = 0.05;
    constexpr double max_error_ratio = 1.25;
    np_comparer *comparer = test.check->comparer;
    const float *reference = comparer->replay_cache[test.candidate->site->index]->data;
    NP_AUTO_FREE double *energies = nullptr;
    NP_AUTO_FREE bool *is_changed = nullptr;
    NP_NEW(comparer->ctx, energies, test.channel_count);
    NP_NEW(comparer->ctx, is_changed, test.channel_count);
    double max_energy = 0;
    for (size_t index = 0; index < fitted->count; index++) {
        double change = ((const float *)fitted->data)[index] - reference[index];
        double *energy = &energies[get_channel(&test, index)];
        *energy += change * change;
        max_energy = NP_MAX(max_energy, *energy);
    }
    for (size_t channel = 0; channel < test.channel_count; channel++) {
        is_changed[channel] = energies[channel] > min_energy_fraction * max_energy;
    }
    test.is_flattened = is_changed;
    return detect_suppression(test, fitted, max_error_ratio * error, error, is_suppressed);
}

/* Under noise, a wrong hypothesis passes if it and the fault both scramble the site's signal. A
 * proof must therefore improve on the loss of that signal as it improves on the model. */
static nnpar_status detect_unspecific_proof(const np_layer_check *check,
                                            const np_cause_candidate *candidate,
                                            bool *is_unspecific)
{
    const nnpar_tensor *reference = check->comparer->replay_cache[candidate->site->index];
    np_cause_candidate first_site = *candidate;
    first_site.repetition = nullptr;
    signal_test test = {check, &first_site, 1};
    for (int i = 0; i < 2 && !*is_unspecific; i++) {
        double error = INFINITY;
        NP_TRY(measure_error_without_signal(&test, reference, check->dumped, &error));
        *is_unspecific = error < np_get_min_proof_gain(check) * candidate->error;
        if (!split_into_channels(&test, &reference->shape)) {
            break;
        }
    }
    return NNPAR_OK;
}

/* A fit on a side branch, such as a bias that drives a later Relu to 0, may suppress the signal of
 * the main path. The region's first node stands for that path. */
static nnpar_status detect_upstream_suppression(const np_layer_check *check,
                                                const np_cause_candidate *candidate,
                                                double max_error, bool *is_suppressed)
{
    np_comparer *comparer = check->comparer;
    np_cause_candidate first = {NP_AT_NODE};
    for (size_t i = 0; i < comparer->region.step_count && !first.site; i++) {
        const nnpar_value *value =
            np_node_get_first_output(comparer->plan.steps[comparer->region.steps[i]].node);
        const nnpar_tensor *tensor = comparer->replay_cache[value->index];
        bool has_signal = np_is_data_dependent(comparer, value) && tensor &&
                          tensor->dtype == NNPAR_FLOAT32 && tensor->count > 1;
        first.site = has_signal ? value : nullptr;
    }
    if (!first.site || first.site == candidate->site) {
        return NNPAR_OK;
    }
    const nnpar_tensor *reference = comparer->replay_cache[first.site->index];
    signal_test test = {check, &first, 1};
    split_into_channels(&test, &reference->shape);
    double residual_error = INFINITY;
    double effect = 0;
    np_inject_fault(comparer, candidate, &candidate->hypothesis);
    nnpar_status status =
        measure_error_without_signal(&test, reference, check->dumped, &residual_error);
    np_remove_injected_fault(comparer, candidate);
    if (status == NNPAR_OK && residual_error <= max_error) {
        status = measure_error_without_signal(&test, reference, check->recomputed, &effect);
    }
    *is_suppressed = effect > NP_CONSISTENT_RATIO * max_error;
    return status;
}

/* The predicted noise of a quantized tensor that the dump lacks grows with its range, so a fit with
 * huge parameters that cancel each other would excuse its own residual. */
static bool inflates_noise(const np_comparer *comparer, const np_cause_candidate *candidate,
                           const nnpar_tensor *fitted)
{
    constexpr size_t max_fused_span = 2;
    if (candidate->site_kind != NP_AT_NODE || !np_is_fitted(candidate) ||
        candidate->site == comparer->region.end || comparer->region.span <= max_fused_span ||
        !np_is_integer_format(comparer->numerics.scheme.activations)) {
        return false;
    }
    np_range before = np_measure_range(comparer->replay_cache[candidate->site->index]);
    np_range after = np_measure_range(fitted);
    return after.max - after.min > NP_MAX_RANGE_FACTOR * (before.max - before.min);
}

static bool reads_undumped_input(const np_comparer *comparer)
{
    const nnpar_graph *graph = comparer->feed->graph;
    for (size_t i = 0; i < graph->input_count; i++) {
        if (comparer->replay_cache[graph->inputs[i]->index] &&
            !np_is_dumped(comparer, graph->inputs[i])) {
            return true;
        }
    }
    return false;
}

nnpar_status np_detect_degenerate_fit(const np_layer_check *check,
                                      const np_cause_candidate *candidate, bool *is_degenerate)
{
    np_comparer *comparer = check->comparer;
    const nnpar_tensor *reference = comparer->replay_cache[candidate->site->index];
    *is_degenerate = false;
    bool is_fitted = np_is_fitted(candidate);
    /* The host may have lost the signal of an input that the dump lacks. */
    bool may_lose_input = is_fitted && reads_undumped_input(comparer);
    size_t min_span = candidate->site_kind == NP_AT_INPUT || may_lose_input ? 1
                      : is_fitted || np_is_node_edit(candidate) ? 2
                                                                : NP_MAX_SHORT_REGION_LENGTH + 1;
    if (candidate->site_kind == NP_AT_OUTPUT_DECODING || np_is_overflow(candidate) ||
        comparer->region.span < min_span || !check->shape_matches || !reference ||
        reference->dtype != NNPAR_FLOAT32) {
        return NNPAR_OK;
    }
    NP_AUTO(tensor) *fitted = nullptr;
    double error = fmax(candidate->error, NP_ABSOLUTE_TOLERANCE);
    /* Far from the dumped tensor, many faults suppress the signal alike. */
    bool is_remote = candidate->site_kind == NP_AT_INPUT ||
                     (!is_fitted && comparer->region.span > NP_MAX_SHORT_REGION_LENGTH);
    double threshold = (is_remote ? NP_FAULT_RATIO : NP_CONSISTENT_RATIO) * error;
    NP_TRY(np_replay_site(comparer, candidate, &fitted));
    if (!fitted || fitted->dtype != NNPAR_FLOAT32 || fitted->count == 0) {
        return NNPAR_OK;
    }
    if (inflates_noise(comparer, candidate, fitted)) {
        *is_degenerate = true;
        return NNPAR_OK;
    }
    const np_fit_parameters *parameters = &candidate->hypothesis.fit_parameters;
    signal_test test = {check, candidate, NP_MAX(parameters->channel_count, 1),
                        parameters->channel_stride};
    NP_TRY(detect_suppression(test, fitted, threshold,
                              is_remote ? error : NP_CONSISTENT_RATIO * threshold, is_degenerate));
    if (is_fitted && candidate->site_kind == NP_AT_NODE && !*is_degenerate) {
        NP_TRY(detect_upstream_suppression(check, candidate, threshold, is_degenerate));
    }
    if (comparer->region.span > NP_MAX_SHORT_REGION_LENGTH && error > NP_FLOAT32_TOLERANCE) {
        NP_TRY(detect_unspecific_proof(check, candidate, is_degenerate));
    }
    bool has_later_layer = test.channel_count > 1 && candidate->site_kind == NP_AT_NODE &&
                           !np_is_fit_separable(check, candidate);
    return has_later_layer && !*is_degenerate
               ? detect_suppressed_channels(test, fitted, error, is_degenerate)
               : NNPAR_OK;
}

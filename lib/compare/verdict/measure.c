/* Stage 3: measures a layer's residual, and samples its noise by dithered replays. */
#include "compare/replay/qdq_scales.h"
#include "compare/verdict/verdict.h"
#include "core/cleanup.h"
#include "kernels/axis_loop.h"
#include "numerics/float_vector.h"
#include "numerics/thresholds.h"

#include <math.h>

/* Clamps to the dumped range, if `saturates`, and rounds to the dumped levels, if `rounds`. A
 * tensor that spans only the levels of 4 bits is dead rather than saturated. */
static nnpar_status apply_qparams(const np_layer_check *check, const nnpar_tensor *tensor,
                                  bool saturates, bool rounds, nnpar_tensor **out)
{
    nnpar_context *ctx = check->comparer->ctx;
    np_buffer_pool *pool = check->comparer->executor.buffer_pool;
    if (tensor->dtype != NNPAR_FLOAT32) {
        return np_tensor_convert(ctx, pool, tensor, NNPAR_FLOAT32, out);
    }
    if (check->qparams.count == 0 || tensor->count == 0 || !(saturates || rounds)) {
        *out = nnpar_tensor_retain(tensor);
        return NNPAR_OK;
    }
    NP_TRY(np_tensor_new(ctx, pool, NNPAR_FLOAT32, &tensor->shape, out));
    size_t run = check->qparams.count > 1 ? (size_t)np_get_axis_lines(&tensor->shape, 1, 2).inner
                                          : tensor->count;
    const float *from = tensor->data;
    float *to = (*out)->data;
    for (size_t at = 0; at < tensor->count; at += run) {
        const np_qparams *qparams = &check->qparams.items[at / run % check->qparams.count];
        bool clamps = saturates && qparams->max - qparams->min > 15 * qparams->scale;
        float min = clamps ? (float)(qparams->min - qparams->scale / 2) : -INFINITY;
        float max = clamps ? (float)(qparams->max + qparams->scale / 2) : INFINITY;
        np_float_vector lowest = (np_float_vector){} + (float)qparams->min;
        np_float_vector highest = (np_float_vector){} + (float)qparams->max;
        for (size_t i = at; i < at + run; i += NP_LANE_COUNT) {
            np_float_vector values = np_load_lanes(from + i, at + run - i);
            values = np_select_floats(values > max, highest,
                                      np_select_floats(values < min, lowest, values));
            np_store_lanes(values, to + i, at + run - i);
        }
        if (rounds && qparams->scale > 0) {
            np_get_vector_table(ctx)->snap(to + at, (float)qparams->scale, -INFINITY, INFINITY,
                                           to + at, run);
        }
    }
    return NNPAR_OK;
}

nnpar_status np_saturate(const np_layer_check *check, const nnpar_tensor *tensor,
                         nnpar_tensor **out)
{
    return apply_qparams(check, tensor, true, false, out);
}

static nnpar_status replay_layer(const np_layer_check *check, np_rounding rounding, bool saturates,
                                 bool rounds, nnpar_tensor **out)
{
    NP_AUTO(tensor) *replayed = nullptr;
    NP_TRY(np_replay_rounded(check->comparer, check->value, rounding, &replayed));
    if (!replayed || !np_are_shapes_equal(&replayed->shape, &check->recomputed->shape)) {
        return NNPAR_OK;
    }
    /* Rounding down is rounding to nearest, half a step lower. */
    if (rounds && rounding.scheme->activations.truncates && check->qparams.count == 1) {
        NP_AUTO(tensor) *exact = NP_STEAL(replayed);
        NP_TRY(np_apply_scaling(check->comparer->ctx, nullptr, exact,
                                &(np_scaling){1, check->qparams.items[0].scale / 2}, &replayed));
    }
    return apply_qparams(check, replayed, saturates, rounds, out);
}

nnpar_status np_replay_saturated(const np_layer_check *check, np_rounding rounding,
                                 nnpar_tensor **out)
{
    return replay_layer(check, rounding, true, rounding.activation_gain > 0, out);
}

/* The coarsest of the formats that the region computes with. */
static double get_layer_tolerance(const np_layer_check *check, const np_scheme *scheme)
{
    const np_region *region = &check->comparer->region;
    if (!np_dtype_is(check->recomputed->dtype, NP_FLOATING)) {
        return 0;
    }
    double tolerance = np_get_tolerance(check->comparer->states[check->value->index].format);
    if (region->weighted_count > 0) {
        tolerance = fmax(tolerance, np_get_tolerance(scheme->weights));
    }
    return region->weighted_count > 0 || !scheme->is_dynamic
               ? fmax(tolerance, np_get_tolerance(scheme->activations))
               : tolerance;
}

/* The distance between two indices means nothing, so each element is 1, or 2 if it differs. */
static nnpar_status mark_mismatches(const np_layer_check *check, const nnpar_tensor *tensor,
                                    nnpar_tensor **out)
{
    NP_TRY(np_tensor_new(check->comparer->ctx, nullptr, NNPAR_FLOAT32, &tensor->shape, out));
    for (size_t i = 0; i < tensor->count; i++) {
        ((float *)(*out)->data)[i] = (float)np_tensor_get_double(tensor, i) ==
                                             (float)np_tensor_get_double(check->recomputed, i)
                                         ? 1
                                         : 2;
    }
    return NNPAR_OK;
}

static nnpar_status measure_tensors(const np_layer_check *check, const nnpar_tensor *expected,
                                    const nnpar_tensor *actual, np_scales scales, bool has_indices,
                                    np_residual *residual)
{
    NP_AUTO(tensor) *left = nullptr;
    NP_AUTO(tensor) *right = nullptr;
    NP_TRY(has_indices ? mark_mismatches(check, expected, &left)
                       : apply_qparams(check, expected, false, false, &left));
    NP_TRY(has_indices ? mark_mismatches(check, actual, &right)
                       : apply_qparams(check, actual, false, false, &right));
    return np_measure_residual(check->comparer->ctx, left, right, scales, residual);
}

/* Moving data keeps its scale. So an operand with a far larger one was dumped as a requantized
 * copy, and the layer was computed from the original. Returns that scale, or else 0. */
static double find_copy_scale(const np_layer_check *check)
{
    const nnpar_value *value = check->value;
    const np_value_state *states = check->comparer->states;
    while (value->producer && np_preserves_scale(value->producer) &&
           (value == check->value || !states[value->index].substituted_layer)) {
        value = value->producer->inputs[0];
    }
    const np_qparams_list *operand = &states[value->index].qparams;
    return states[value->index].substituted_layer && operand->count == 1 &&
                   check->qparams.count == 1 && np_is_significant(operand->evidence) &&
                   operand->items->scale > NP_CONSISTENT_RATIO * check->qparams.items->scale
               ? operand->items->scale
               : 0;
}

/* The model's own quantizer gives a scale too. */
static nnpar_status measure_against_dump(const np_layer_check *check, const nnpar_tensor *expected,
                                         bool *has_indices, np_residual *residual)
{
    NP_AUTO_FREE double *scales = nullptr;
    NP_NEW(check->comparer->ctx, scales, check->qparams.count + 1);
    NP_TRY(np_find_qdq_scale(check->comparer, check->value, scales));
    for (size_t i = 0; i < check->qparams.count; i++) {
        scales[i] = check->qparams.items[i].scale;
    }
    scales[0] = fmax(scales[0], find_copy_scale(check));
    *has_indices = !np_dtype_is(check->recomputed->dtype, NP_FLOATING) && scales[0] == 0;
    return measure_tensors(check, expected, check->dumped,
                           (np_scales){scales, NP_MAX(check->qparams.count, 1)}, *has_indices,
                           residual);
}

/* Leaves `out` empty if the dumped tensor is not rounded. */
static nnpar_status measure_output_rounding(const np_layer_check *check,
                                            const nnpar_tensor *expected, np_residual *out)
{
    np_comparer *comparer = check->comparer;
    const np_value_state *state = &comparer->states[check->value->index];
    NP_AUTO(tensor) *rounded = nullptr;
    if (check->qparams.count > 0) {
        NP_TRY(apply_qparams(check, expected, false, true, &rounded));
    } else if (state->format.kind != NP_FORMAT_FLOAT32 && !np_is_integer_format(state->format) &&
               comparer->numerics.scheme.activations.kind != NP_FORMAT_FLOAT32) {
        NP_TRY(np_tensor_new(comparer->ctx, nullptr, NNPAR_FLOAT32, &expected->shape, &rounded));
        np_round_values(state->format, 0, 0, expected->data, expected->count, rounded->data);
    }
    return rounded ? np_measure_residual(comparer->ctx, expected, rounded, (np_scales){}, out)
                   : NNPAR_OK;
}

static nnpar_status compute_expected_tensor(const np_layer_check *check,
                                            const np_measure_options *options, nnpar_tensor **out)
{
    if (options->rounding.applies_rule) {
        *out = nnpar_tensor_retain(options->rule_replay);
        NP_TRY(*out ? NNPAR_OK
                    : replay_layer(check, (np_rounding){options->rounding.scheme, true},
                                   options->saturates, false, out));
    }
    return *out ? NNPAR_OK
                : apply_qparams(check, check->recomputed, options->saturates, false, out);
}

/* Leaves `out` empty if `expected` has no rounded weights. */
static nnpar_status measure_weight_rounding(const np_layer_check *check,
                                            const np_measure_options *options,
                                            const nnpar_tensor *expected, np_residual *out)
{
    NP_AUTO(tensor) *unrounded = nullptr;
    if (!options->rounding.applies_rule) {
        return NNPAR_OK;
    }
    NP_TRY(apply_qparams(check, check->recomputed, options->saturates, false, &unrounded));
    return np_measure_residual(check->comparer->ctx, expected, unrounded, (np_scales){}, out);
}

/* More replays cannot explain a residual that is far above the first few. */
static bool needs_more_replays(const np_deviation *deviation, const np_residual *residual,
                               const np_noise *noise, const np_measure_options *options)
{
    int exponent = noise->replay_count < 2
                       ? 6
                       : (noise->replay_count < 4 ? 4 : 2) / (options->is_proof ? 2 : 1);
    double max_ratio = pow(NP_FAULT_RATIO, exponent);
    bool is_final = noise->replay_count > 0 && !options->rounding.breaks_ties &&
                    deviation->severity == NP_MAJOR_DEVIATION && noise->slices->energy > 0 &&
                    residual->slices->energy > max_ratio * max_ratio *
                                                   fmax(noise->slices->energy / noise->replay_count,
                                                        residual->slices->rounding);
    return deviation->severity != NP_CONSISTENT && noise->replay_count < NP_REPLAY_COUNT &&
           !is_final;
}

/* Adds one dithered replay to `noise`, except the first with NaN or Inf that the target lacks.
 * After that one, replays don't round inside a normalization or a mask. */
static nnpar_status sample_noise(const np_layer_check *check, const nnpar_tensor *expected,
                                 const np_residual *residual, bool has_indices,
                                 np_measure_options *options, np_noise *noise,
                                 np_layer_result *result)
{
    np_comparer *comparer = check->comparer;
    NP_AUTO(tensor) *replayed = nullptr;
    NP_CLEANUP(np_residual_clear) np_residual sample = {};
    NP_TRY(replay_layer(check, options->rounding, options->saturates, true, &replayed));
    options->rounding.seed++;
    result->changes_shape |= !replayed;
    NP_TRY(measure_tensors(check, expected, replayed ? replayed : expected, (np_scales){},
                           has_indices, &sample));
    double finite_fraction = np_is_integer_format(options->rounding.scheme->activations)
                                 ? sample.slices->reference / residual->slices->reference
                                 : 1;
    if (!(finite_fraction < 1 - NP_FLOAT32_TOLERANCE) || options->rounding.fuses_composites) {
        result->has_nonfinite_noise |= 2 * finite_fraction < 1;
        return np_add_noise_sample(comparer->ctx, &sample, noise);
    }
    options->rounding.fuses_composites = true;
    if (comparer->composite_roles) {
        return NNPAR_OK;
    }
    NP_ARENA_NEW(comparer->ctx, &comparer->arena, comparer->composite_roles,
                 comparer->feed->graph->value_count);
    return np_mark_composite_layers(comparer->ctx, &comparer->plan.analysis,
                                    comparer->composite_roles);
}

nnpar_status np_measure_layer(const np_layer_check *check, np_measure_options options,
                              np_layer_result *result)
{
    np_comparer *comparer = check->comparer;
    np_rounding rounding = options.rounding;
    NP_AUTO(tensor) *expected = nullptr;
    NP_CLEANUP(np_residual_clear) np_residual residual = {};
    NP_CLEANUP(np_residual_clear) np_residual weights = {};
    NP_CLEANUP(np_residual_clear) np_residual output = {};
    NP_CLEANUP(np_noise_clear) np_noise noise = {};
    np_test_options test = {options.is_strict ? NP_FLOAT32_TOLERANCE
                                              : get_layer_tolerance(check, rounding.scheme),
                            comparer->dump->count, .has_fitted_scale = check->raw != nullptr};
    NP_TRY(compute_expected_tensor(check, &options, &expected));
    bool has_indices;
    NP_TRY(measure_against_dump(check, expected, &has_indices, &residual));
    np_number_format format = rounding.scheme->activations;
    if (np_is_integer_format(format) && !rounding.scheme->is_dynamic && !check->value->is_output &&
        (check->qparams.count == 0 || check->qparams.bits > format.bits)) {
        test.later_scale = ldexp(residual.max_reference, -format.bits);
    }
    *result = (np_layer_result){np_test_residual(&residual, &noise, &test), .peak = residual.peak,
                                .scale = residual.max_scale};
    if (result->deviation.severity != NP_CONSISTENT) {
        NP_TRY(measure_weight_rounding(check, &options, expected, &weights));
        test.weight_rounding = weights.slices ? &weights : nullptr;
        result->deviation = np_test_residual(&residual, &noise, &test);
        NP_TRY(measure_output_rounding(check, expected, &output));
        test.output_rounding = output.slices ? &output : nullptr;
    }
    bool is_decided = comparer->states[check->value->index].is_reproduced && !options.is_proof &&
                      !rounding.breaks_ties && result->deviation.severity == NP_MAJOR_DEVIATION;
    while (!is_decided && needs_more_replays(&result->deviation, &residual, &noise, &options)) {
        NP_TRY(sample_noise(check, expected, &residual, has_indices, &options, &noise, result));
        result->deviation = np_test_residual(&residual, &noise, &test);
    }
    result->noise_peak = noise.peak;
    result->error =
        residual.peak > 0 ? sqrt(residual.slices->energy / residual.slices->reference) : 0;
    return NNPAR_OK;
}

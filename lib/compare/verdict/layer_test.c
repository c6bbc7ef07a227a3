/* Stage 4: decides whether a layer is consistent with the target's numerics, or is undecidable. */
#include "compare/verdict/verdict.h"

#include "compare/numerics/metrics.h"
#include "core/cleanup.h"
#include "numerics/thresholds.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

static const np_layer_result mismatch = {{NP_MAJOR_DEVIATION, NP_STATISTIC_SIZE, -1},
                                         .error = INFINITY};

np_numerics np_get_layer_numerics(const np_comparer *comparer, const nnpar_value *value)
{
    np_numerics numerics = comparer->numerics;
    const np_scheme *own = comparer->states[value->index].weight_rule;
    if (own) {
        numerics.scheme.weights = own->weights;
        numerics.scheme.folds_scales = own->folds_scales;
        numerics.scheme.rounds_biases = own->rounds_biases;
        numerics.has_rule = true;
    }
    return numerics;
}

/* Where the rule reproduces the target, its noise drops out. If that leaves more than one gain or
 * offset, the target may have rounded some weights otherwise. */
static nnpar_status measure_under_scheme(const np_layer_check *check, const np_numerics *numerics,
                                         bool saturates, np_layer_result *result)
{
    size_t weighted_count = check->comparer->region.weighted_count;
    np_measure_options options = {
        {&numerics->scheme, true}, saturates, numerics->is_strict, numerics->is_proof};
    np_rule_fit fit = {};
    NP_AUTO(tensor) *rounded = nullptr;
    if (numerics->has_rule && weighted_count > 0) {
        NP_TRY(np_replay_saturated(check, options.rounding, &rounded));
        NP_TRY(np_fit_replay(check, rounded, &fit));
    }
    options.rule_replay = saturates ? rounded : nullptr;
    options.rounding.activation_gain = 1;
    options.rounding.has_exact_tables = numerics->is_strict;
    if (np_rule_applies(&fit)) {
        options.rounding.weight_gain = NP_RULE_NOISE_FRACTION;
        NP_TRY(np_measure_layer(check, options, result));
        result->uses_rule = true;
        if (result->deviation.severity == NP_CONSISTENT ||
            (weighted_count == 1 && result->deviation.statistic <= NP_STATISTIC_OFFSET)) {
            return NNPAR_OK;
        }
    }
    options.rounding.applies_rule = false;
    options.rounding.weight_gain = 1;
    return np_measure_layer(check, options, result);
}

static nnpar_status measure_saturation_loss(const np_layer_check *check,
                                            const nnpar_tensor *expected, np_moments *loss)
{
    NP_AUTO(tensor) *saturated = nullptr;
    NP_CLEANUP(np_difference_clear) np_difference difference = {};
    NP_TRY(np_saturate(check, expected, &saturated));
    NP_TRY(np_measure_difference(check->comparer->ctx, expected, saturated, &difference));
    *loss = difference.total;
    return NNPAR_OK;
}

/* A loss within the layer's other error, or within the rounding error of 8 bits, is no reason to
 * calibrate again, unless it cuts a peak. */
static bool is_loss_negligible(const np_moments *loss, double other_error)
{
    double unit = np_get_rounding_unit((np_number_format){NP_FORMAT_INTEGER, 8});
    return np_get_relative_error(loss) < fmax(unit, NP_CONSISTENT_RATIO * other_error) &&
           loss->max_error < NP_LARGE_ERROR * loss->max_reference;
}

/* The recomputed tensor has exact weights, so it also differs from the dump by the effect of the
 * weight rule, which the residual omits. */
static nnpar_status widen_margin(const np_layer_check *check, double scale, double *margin)
{
    NP_AUTO(tensor) *saturated = nullptr;
    NP_CLEANUP(np_difference_clear) np_difference difference = {};
    NP_TRY(np_saturate(check, check->recomputed, &saturated));
    NP_TRY(np_measure_difference(check->comparer->ctx, saturated, check->dumped, &difference));
    *margin = fmax(*margin, scale + NP_CONSISTENT_RATIO * difference.total.max_error);
    return NNPAR_OK;
}

/* Saturation is no fault, and is no loss where the next activation is flat. */
static nnpar_status test_saturation(const np_layer_check *check, const np_numerics *numerics,
                                    np_layer_result *result)
{
    NP_AUTO(tensor) *expected = nullptr;
    double margin = result->scale + NP_CONSISTENT_RATIO * result->peak;
    np_moments loss;
    NP_TRY(measure_saturation_loss(check, check->recomputed, &loss));
    NP_TRY(result->uses_rule && loss.max_error > margin
               ? widen_margin(check, result->scale, &margin)
               : NNPAR_OK);
    if (loss.max_error <= margin) {
        return NNPAR_OK;
    }
    NP_TRY(np_saturate_where_flat(check, &expected));
    NP_TRY(measure_saturation_loss(check, expected, &loss));
    result->saturation = loss.max_error <= margin                   ? NP_SATURATION_HARMLESS
                         : is_loss_negligible(&loss, result->error) ? NP_SATURATION_NEGLIGIBLE
                                                                    : NP_SATURATION_LOSSY;
    if (loss.max_error > margin && np_is_saturation_refuted(check, expected, margin)) {
        np_layer_result unsaturated;
        NP_TRY(measure_under_scheme(check, numerics, false, &unsaturated));
        if (unsaturated.deviation.severity == NP_MAJOR_DEVIATION) {
            *result = unsaturated;
            result->saturation = NP_SATURATION_BY_BOUND;
        }
    }
    return NNPAR_OK;
}

static int compare_floats(const void *left, const void *right)
{
    float a = *(const float *)left;
    float b = *(const float *)right;
    return (a > b) - (a < b);
}

static nnpar_status compare_as_sets(const np_layer_check *check, bool *are_similar)
{
    nnpar_context *ctx = check->comparer->ctx;
    size_t count = check->dumped->count;
    NP_AUTO_FREE float *values = nullptr;
    NP_NEW(ctx, values, 2 * count);
    np_convert_elements(check->recomputed->dtype, check->recomputed->data, NNPAR_FLOAT32, values,
                        count);
    np_convert_elements(check->dumped->dtype, check->dumped->data, NNPAR_FLOAT32, values + count,
                        count);
    qsort(values, count, sizeof *values, compare_floats);
    qsort(values + count, count, sizeof *values, compare_floats);
    np_moments moments = np_get_vector_table(ctx)->moments(values, values + count, count);
    *are_similar = np_get_relative_error(&moments) <= NP_LARGE_ERROR;
    return NNPAR_OK;
}

/* A selection changes by any amount at a near tie, which only some replays hit. One node resolves
 * the ties of exact inputs as the specification says, but runtimes don't for TopK. */
static nnpar_status test_selection(const np_layer_check *check, const np_numerics *numerics,
                                   np_layer_result *result)
{
    const np_comparer *comparer = check->comparer;
    const np_region *region = &comparer->region;
    const nnpar_node *node = check->value->producer;
    bool is_top_k = node && np_node_is_op(node, "TopK");
    const nnpar_attribute *sorted = is_top_k ? nnpar_node_find_attribute(node, "sorted") : nullptr;
    bool is_unstable = false;
    NP_TRY(sorted && sorted->ints[0] == 0 && check->shape_matches
               ? compare_as_sets(check, &is_unstable)
               : NNPAR_OK);
    if (!is_unstable && region->has_selection &&
        (is_top_k || region->span > 1 || numerics->scheme.activations.kind != NP_FORMAT_FLOAT32)) {
        np_rounding rounding = {&numerics->scheme, .weight_gain = NP_CONSISTENT_RATIO,
                                .activation_gain = NP_CONSISTENT_RATIO, .breaks_ties = true};
        if (!np_is_integer_format(numerics->scheme.activations)) {
            rounding.weight_gain = rounding.activation_gain = NP_TOLERANCE_UNITS;
        }
        np_layer_result probe = mismatch;
        NP_TRY(check->shape_matches
                   ? np_measure_layer(check, (np_measure_options){rounding, true}, &probe)
                   : NNPAR_OK);
        for (; !check->shape_matches && !probe.changes_shape && rounding.seed < NP_REPLAY_COUNT;
             rounding.seed++) {
            NP_AUTO(tensor) *replayed = nullptr;
            NP_TRY(np_replay_saturated(check, rounding, &replayed));
            probe.changes_shape = !replayed;
        }
        is_unstable = probe.changes_shape || probe.deviation.severity != NP_MAJOR_DEVIATION;
    }
    result->reason = is_unstable ? NP_REASON_UNSTABLE_ORDER : result->reason;
    return NNPAR_OK;
}

/* Retests a long region as if the tensors within it saturated. */
static nnpar_status test_hidden_saturation(const np_layer_check *check, const np_numerics *numerics,
                                           np_layer_result *result)
{
    np_rounding rounding = {&numerics->scheme, .weight_gain = 1, .activation_gain = 1,
                            .saturates_hidden = true};
    np_layer_result retest;
    NP_TRY(np_measure_layer(check, (np_measure_options){rounding, true}, &retest));
    if (!retest.deviation.exceeds_size && retest.deviation.severity != NP_MAJOR_DEVIATION) {
        result->reason = NP_REASON_HIDDEN_SATURATION;
    }
    return NNPAR_OK;
}

/* A simulator may compute in float, and round its tensors only for the dump. That shows in an
 * activation whose operand has a far wider range. */
static nnpar_status test_unrounded_operand(const np_layer_check *check, const np_numerics *numerics,
                                           np_layer_result *result)
{
    np_rounding rounding = {&numerics->scheme, .weight_gain = 1, .activation_gain = 1,
                            .dithers_dumped = true};
    np_layer_result retest;
    NP_TRY(
        np_measure_layer(check, (np_measure_options){rounding, true, .is_proof = true}, &retest));
    if (retest.deviation.severity == NP_CONSISTENT && retest.peak < M_SQRT2 * retest.noise_peak) {
        *result = retest;
    }
    return NNPAR_OK;
}

/* Weights below the range of float16 are lost, which is no rounding error. */
static void test_underflow(const np_layer_check *check, np_layer_result *result)
{
    nnpar_metrics error = np_compute_metrics(&check->isolated);
    bool has_lost_channel =
        error.worst_channel_relative > NP_EXCESSIVE_ERROR &&
        check->isolated.count >= NP_MIN_SLICE_SIZE * check->isolated.channel_count;
    result->has_underflow = error.relative > NP_LARGE_ERROR || has_lost_channel;
    if (result->has_underflow) {
        result->deviation =
            error.relative > NP_LARGE_ERROR
                ? (np_deviation){NP_MAJOR_DEVIATION, NP_STATISTIC_SIZE, -1, 0, error.relative}
                : (np_deviation){NP_MINOR_DEVIATION, NP_STATISTIC_SIZE, 1,
                                 (size_t)error.worst_channel, error.worst_channel_relative};
    }
}

nnpar_status np_test_layer(const np_layer_check *check, const np_numerics *numerics,
                           np_layer_result *result)
{
    *result = mismatch;
    if (!check->recomputed) {
        result->reason = NP_REASON_NOT_COMPUTED;
        return NNPAR_OK;
    }
    bool is_float = np_dtype_is(check->recomputed->dtype, NP_FLOATING);
    bool is_comparable = check->shape_matches && check->isolated.nonfinite_mismatches == 0 &&
                         check->isolated.total.max_error <= FLT_MAX;
    NP_TRY(is_comparable ? measure_under_scheme(check, numerics, true, result) : NNPAR_OK);
    /* Indices are equal or wrong; only test_selection() allows for ties. */
    if (is_comparable && !is_float && result->scale == 0 && check->isolated.total.error > 0) {
        result->deviation = mismatch.deviation;
    }
    /* Where the model itself rounds, one step is another rounding mode, however small the values.
     */
    if (is_comparable && check->qparams.count == 0 &&
        result->peak < NP_CONSISTENT_RATIO * result->scale &&
        result->deviation.severity == NP_MAJOR_DEVIATION) {
        result->deviation.severity = NP_MINOR_DEVIATION;
    }
    if (result->uses_rule && result->deviation.severity == NP_CONSISTENT &&
        numerics->scheme.weights.flushes_subnormals) {
        test_underflow(check, result);
        return NNPAR_OK;
    }
    if (is_comparable && result->deviation.severity == NP_MAJOR_DEVIATION && !numerics->is_proof &&
        result->error <= NP_LARGE_ERROR && check->qparams.count == 1 &&
        check->comparer->region.span == 1 &&
        np_node_type_has_flag(check->value->producer, NP_FUSIBLE)) {
        NP_TRY(test_unrounded_operand(check, numerics, result));
    }
    if (result->deviation.severity != NP_MAJOR_DEVIATION) {
        bool is_excessive = result->error > NP_EXCESSIVE_ERROR && is_float;
        result->reason = is_excessive ? NP_REASON_EXCESSIVE_NOISE : NP_REASON_NONE;
        return check->qparams.count > 0 && !is_excessive ? test_saturation(check, numerics, result)
                                                         : NNPAR_OK;
    }
    if (numerics->is_proof) {
        return NNPAR_OK;
    }
    if (check->shape_matches && check->comparer->region.has_nonfinite) {
        result->reason = NP_REASON_NONFINITE;
        return NNPAR_OK;
    }
    if (result->has_nonfinite_noise) {
        result->reason = NP_REASON_EXCESSIVE_NOISE;
        return NNPAR_OK;
    }
    if (is_comparable && is_float && check->comparer->region.span > 1 &&
        !numerics->scheme.is_dynamic && np_is_integer_format(numerics->scheme.activations) &&
        result->error <= NP_LARGE_ERROR) {
        NP_TRY(test_hidden_saturation(check, numerics, result));
    }
    return result->reason == NP_REASON_NONE && (is_comparable || !check->shape_matches)
               ? test_selection(check, numerics, result)
               : NNPAR_OK;
}

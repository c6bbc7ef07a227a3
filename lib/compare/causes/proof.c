/* Tests the replay of one hypothesis against the dump. */
#include "compare/causes/explain.h"
#include "core/cleanup.h"
#include "graph/constant_feed.h"

#include <math.h>
#include <string.h>

/* A replay must reduce the error by this factor before it is tested. */
static constexpr double gain_in_single_precision = 10;
static constexpr double gain_under_noise = 1.5;
/* The factor on the error, or on the count of wrong indices, if the test is then undecidable. */
static constexpr double gain_if_undecidable = 10;

static double get_normalized_error(const np_difference *difference)
{
    const np_moments *total = &difference->total;
    if (difference->nonfinite_mismatches > 0) {
        return INFINITY;
    }
    /* Normalize by the dump's norm, which unlike the replay's is the same for every hypothesis. */
    return total->error == 0 ? 0 : sqrt(total->error / total->target);
}

double np_get_unexplained_error(const np_layer_check *check)
{
    return check->shape_matches ? get_normalized_error(&check->isolated) : INFINITY;
}

double np_get_min_proof_gain(const np_layer_check *check)
{
    return check->record->layer.precision == NNPAR_FLOAT32 ? gain_in_single_precision
                                                           : gain_under_noise;
}

void np_inject_fault(np_comparer *comparer, const np_cause_candidate *candidate,
                     const np_fault_hypothesis *hypothesis)
{
    np_value_state *state = &comparer->states[candidate->site->index];
    *(candidate->site_kind == NP_AT_OUTPUT_DECODING ? &state->output_decoding
                                                    : &state->hypothesis) = hypothesis;
    for (size_t i = 1; i < np_count_candidate_sites(candidate); i++) {
        np_fault_site site = np_get_candidate_site(candidate, i);
        comparer->states[site.value->index].hypothesis = hypothesis ? site.hypothesis : nullptr;
    }
}

void np_remove_injected_fault(np_comparer *comparer, const np_cause_candidate *candidate)
{
    np_inject_fault(comparer, candidate, nullptr);
}

/* A hypothesis may change the output shape, and the dump may match only that shape. */
static nnpar_status decode_dump_for_trial(np_layer_check *trial, const np_layer_check *check)
{
    trial->shape_matches = check->shape_matches &&
                           np_are_shapes_equal(&trial->recomputed->shape, &check->dumped->shape);
    if (trial->shape_matches && check->raw) {
        trial->raw = nnpar_tensor_retain(check->raw);
        return np_dequantize_raw(trial, trial->recomputed);
    }
    if (trial->shape_matches) {
        trial->dumped = nnpar_tensor_retain(check->dumped);
        return NNPAR_OK;
    }
    /* 1x4x18x1 is compatible with 1x4x1x18 too, but may come from reducing another axis. */
    trial->shape_matches =
        np_get_compatible_layouts(&check->stored->shape, &trial->recomputed->shape);
    if (!trial->shape_matches) {
        return NNPAR_OK;
    }
    np_tensor_layout layout;
    return np_decode_stored_tensor(trial, trial->recomputed, check->raw, &layout);
}

/* Measures the error that remains after applying the dump's saturation. */
static nnpar_status measure_saturated_error(const np_layer_check *check, double *error)
{
    NP_AUTO(tensor) *saturated = nullptr;
    NP_CLEANUP(np_difference_clear) np_difference difference = {};
    NP_TRY(np_saturate(check, check->recomputed, &saturated));
    NP_TRY(np_measure_difference(check->comparer->ctx, saturated, check->dumped, &difference));
    *error = get_normalized_error(&difference);
    return NNPAR_OK;
}

/* A fault often moves a tensor outside the range that was calibrated without it. */
static nnpar_status adjust_for_saturation(const np_layer_check *trial, const np_layer_check *check,
                                          double *error, double *unexplained)
{
    bool applies =
        trial->qparams.count > 0 && check->shape_matches &&
        check->comparer->states[check->value->index].result.saturation != NP_SATURATION_BY_BOUND;
    NP_TRY(applies ? measure_saturated_error(trial, error) : NNPAR_OK);
    return applies ? measure_saturated_error(check, unexplained) : NNPAR_OK;
}

/* Stage 4 can't decide a sound layer either if its indices depend on near ties, or if tensors that
 * the dump lacks saturate. A fault makes the latter likely, since the calibration had none. */
static bool is_like_sound_layer(const np_layer_result *result)
{
    return result->reason == NP_REASON_HIDDEN_SATURATION ||
           result->reason == NP_REASON_UNSTABLE_ORDER;
}

/* Indices show nothing of the target's precision. */
static bool is_precision_unknown(const np_comparer *comparer)
{
    const nnpar_comparison *result = comparer->result;
    for (size_t i = 0; i < result->layer_count; i++) {
        const nnpar_value *value = result->layers[i].layer.value;
        if (value->producer && np_dtype_is(comparer->states[value->index].dtype, NP_FLOATING)) {
            return false;
        }
    }
    return result->numerics.source == NP_SCHEME_INFERRED;
}

/* `gain` is the factor by which the replay reduces the error. */
static nnpar_status test_with_injected_fault(np_layer_check *trial, np_cause_candidate *candidate,
                                             double gain)
{
    np_comparer *comparer = trial->comparer;
    np_value_state *state = &comparer->states[candidate->site->index];
    np_value_state before = *state;
    np_numerics numerics = np_get_layer_numerics(comparer, trial->value);
    bool has_indices = !np_dtype_is(trial->recomputed->dtype, NP_FLOATING);
    bool allows_undecidable = candidate->hypothesis.fit_parameters.count == 0 && isfinite(gain) &&
                              (has_indices || np_is_integer_format(numerics.scheme.activations)) &&
                              (has_indices ? gain * gain : gain) > gain_if_undecidable;
    numerics.is_proof = !allows_undecidable;
    if (allows_undecidable && is_precision_unknown(comparer)) {
        np_parse_scheme_name("int8", strlen("int8"), &numerics.scheme);
    }
    np_layer_result result;
    np_inject_fault(comparer, candidate, &candidate->hypothesis);
    nnpar_status status = np_test_layer(trial, &numerics, &result);
    np_remove_injected_fault(comparer, candidate);
    *state = before;
    candidate->proven =
        status == NNPAR_OK &&
        (result.reason == NP_REASON_NONE ? result.deviation.severity == NP_CONSISTENT
                                         : allows_undecidable && is_like_sound_layer(&result));
    return np_is_local_failure(status) ? NNPAR_OK : status;
}

/* The dumped values that a replay must reproduce. */
typedef struct {
    size_t count;
    size_t saturated_count; /* among them */
} evidence_count;

/* Few values match by chance, especially when many hypotheses are tested. Each degree of freedom
 * contributes the logarithm of the error reduction, capped by the precision. A saturated value
 * shows only a sign. */
static bool is_insignificant(const np_layer_check *check, evidence_count values,
                             size_t parameter_count, double gain)
{
    const np_comparer *comparer = check->comparer;
    bool is_quantized =
        check->qparams.count > 0 || np_is_integer_format(comparer->numerics.scheme.activations);
    bool is_integer = !np_dtype_is(check->recomputed->dtype, NP_FLOATING);
    double max_gain = is_quantized || is_integer ? UINT8_MAX : 1e7;
    double long_region_threshold = is_quantized || is_integer ? 32 : 20;
    double threshold =
        comparer->region.span > NP_MAX_SHORT_REGION_LENGTH ? long_region_threshold : 8;
    double free_count = (double)(values.count - values.saturated_count) - (double)parameter_count;
    return free_count * log(fmin(gain, max_gain)) + (double)values.saturated_count * M_LN2 <
           threshold;
}

/* Returns whether `value` is a limit of Sigmoid, Tanh, Softmax or Relu, which a whole range of
 * operands gives. */
static bool is_saturated(double value, double magnitude)
{
    return fabs(value) <= NP_ABSOLUTE_TOLERANCE * magnitude ||
           fabs(fabs(value) - 1) < NP_FLOAT32_TOLERANCE;
}

/* In a long region, only the values that the model gets wrong by more than the replay's error are
 * evidence. A confident Softmax has few. */
static evidence_count count_evidence(const np_layer_check *trial, const np_layer_check *check,
                                     size_t parameter_count)
{
    constexpr size_t sufficient_count = 1024;
    size_t total = trial->dumped->count;
    if (!check->shape_matches || total != check->dumped->count ||
        check->isolated.nonfinite_mismatches > 0) {
        return (evidence_count){total};
    }
    bool is_long = check->comparer->region.span > NP_MAX_SHORT_REGION_LENGTH;
    bool is_float = np_dtype_is(check->recomputed->dtype, NP_FLOATING);
    double magnitude = check->isolated.total.max_reference;
    double noise =
        fmax(sqrt(trial->isolated.total.error / (double)total), NP_ABSOLUTE_TOLERANCE * magnitude);
    evidence_count values = {};
    size_t max_count = sufficient_count + parameter_count;
    for (size_t i = 0; i < total && values.count - values.saturated_count < max_count; i++) {
        double dumped = np_tensor_get_double(check->dumped, i);
        if (!is_long || fabs(np_tensor_get_double(check->recomputed, i) - dumped) > noise) {
            values.count++;
            values.saturated_count += is_float && is_saturated(dumped, magnitude);
        }
    }
    return values;
}

/* After a fault in an equalized chain, the gains are lost, and any of them looks like a cause. */
static bool follows_rescaled_fault(const np_comparer *comparer)
{
    const nnpar_comparison *result = comparer->result;
    for (size_t i = 0; i < result->finding_count; i++) {
        if (comparer->states[result->findings[i].finding.layer->value->index].channel_transform) {
            return true;
        }
    }
    return false;
}

bool np_can_prove(const np_layer_check *check)
{
    return !follows_rescaled_fault(check->comparer) &&
           !is_insignificant(check, (evidence_count){check->dumped->count}, 0, INFINITY) &&
           !np_is_feed_constant(check->comparer->feed);
}

static nnpar_status test_replay(np_layer_check *trial, const np_layer_check *check,
                                np_cause_candidate *candidate, bool may_prove)
{
    NP_TRY(decode_dump_for_trial(trial, check));
    if (!trial->shape_matches) {
        return NNPAR_OK;
    }
    NP_TRY(check->qparams.count > 0 && !trial->raw ? np_set_layer_qparams(trial, &check->qparams)
                                                   : NNPAR_OK);
    NP_TRY(np_measure_difference(check->comparer->ctx, trial->recomputed, trial->dumped,
                                 &trial->isolated));
    candidate->error = get_normalized_error(&trial->isolated);
    double unexplained = np_get_unexplained_error(check);
    NP_TRY(adjust_for_saturation(trial, check, &candidate->error, &unexplained));
    double gain = np_get_min_proof_gain(check);
    /* With fitted scales, a fitted cause may only compensate for an error in one of them. */
    bool fits_twice = check->raw && candidate->hypothesis.fit_parameters.count > 0 &&
                      candidate->site_kind != NP_AT_INPUT;
    size_t parameter_count = candidate->hypothesis.fit_parameters.count;
    bool is_testable = candidate->error * gain < unexplained && !fits_twice &&
                       !is_insignificant(trial, count_evidence(trial, check, parameter_count),
                                         parameter_count, unexplained / candidate->error);
    return is_testable && may_prove
               ? test_with_injected_fault(trial, candidate, unexplained / candidate->error)
               : NNPAR_OK;
}

static nnpar_status replay_candidate(np_layer_check *check, np_cause_candidate *candidate,
                                     bool may_prove)
{
    NP_CLEANUP(np_layer_check_clear)
    np_layer_check trial = {check->comparer, check->value, check->record,
                            .stored = nnpar_tensor_retain(check->stored)};
    NP_TRY(np_replay_hypothesis(check->comparer, candidate, check->value, &trial.recomputed));
    return trial.recomputed ? test_replay(&trial, check, candidate, may_prove) : NNPAR_OK;
}

nnpar_status np_try_hypothesis(np_layer_check *check, np_cause_candidate *candidate)
{
    return replay_candidate(check, candidate, true);
}

nnpar_status np_measure_hypothesis(np_layer_check *check, np_cause_candidate *candidate)
{
    return replay_candidate(check, candidate, false);
}

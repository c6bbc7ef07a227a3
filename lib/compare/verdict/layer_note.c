/* Writes the result of a layer's test to its record. */
#include "compare/numerics/metrics.h"
#include "compare/verdict/verdict.h"
#include "core/cleanup.h"

#include <math.h>

static void append_slice(np_text *text, const np_layer_check *check, const np_deviation *deviation)
{
    if (deviation->axis < 0) {
        np_text_printf(text, "it");
    } else if (deviation->axis == 1) {
        np_text_printf(text, "channel %zu", deviation->index);
    } else if (deviation->axis == check->dumped->shape.rank - 1) {
        np_text_printf(text, "index %zu of its last axis", deviation->index);
    } else {
        np_text_printf(text, "index %zu of axis %d", deviation->index, deviation->axis);
    }
}

static void append_nonfinite_mismatch(np_text *text, const nnpar_metrics *error)
{
    if (error->nan_count + error->inf_count == 0) {
        np_text_printf(text, "it is finite where the model has NaN or Inf");
    } else {
        np_text_printf(text, "it has %llu NaN and %llu Inf, unlike the model",
                       (unsigned long long)error->nan_count, (unsigned long long)error->inf_count);
    }
}

static void append_deviation(np_text *text, const np_layer_check *check,
                             const np_layer_result *result)
{
    const np_deviation *deviation = &result->deviation;
    const nnpar_metrics *error = &check->record->isolated;
    if (error->nonfinite_mismatches > 0) {
        append_nonfinite_mismatch(text, error);
        return;
    }
    if (!np_dtype_is(check->recomputed->dtype, NP_FLOATING)) {
        np_text_printf(text,
                       "its integer values differ by up to " NP_VALUE("%g"),
                       error->max_abs);
        return;
    }
    if (deviation->statistic == NP_STATISTIC_PEAK) {
        np_text_printf(text,
                       "a few elements differ by up to " NP_VALUE("%.3g"),
                       result->peak);
    } else {
        append_slice(text, check, deviation);
    }
    if (deviation->statistic == NP_STATISTIC_GAIN) {
        np_text_printf(text,
                       " has a gain error of " NP_PUBLIC("%+.3g")
                       "%%",
                       100 * deviation->effect);
    } else if (deviation->statistic == NP_STATISTIC_OFFSET) {
        np_text_printf(text,
                       " has an offset of " NP_PUBLIC("%+.3g")
                       "%% of its RMS",
                       100 * deviation->effect);
    } else if (deviation->statistic == NP_STATISTIC_SIZE) {
        np_text_printf(text, " has a relative error of %.1e", deviation->effect);
    }
    const char *format = nnpar_dtype_name(check->record->layer.precision);
    if (result->has_underflow) {
        np_text_printf(text, ", and float16 weights reproduce that if those under 6.1e-05 become "
                             "zero, so store them as float32");
    } else if (deviation->noise_ratio >= 2 && deviation->noise_ratio < 1000) {
        np_text_printf(text, ", %.0f times the noise of %s", deviation->noise_ratio, format);
    } else {
        np_text_printf(text, ", which rounding to %s does not cause", format);
    }
}

static nnpar_status append_saturation(np_text *text, const np_layer_check *check, bool is_lossy)
{
    NP_AUTO(tensor) *expected = nullptr;
    NP_CLEANUP(np_difference_clear) np_difference difference = {};
    NP_TRY(np_saturate_where_flat(check, &expected));
    NP_TRY(np_measure_difference(text->ctx, expected, check->dumped, &difference));
    check->record->isolated = np_compute_metrics(&difference);
    np_range needed = np_measure_range(expected);
    np_range kept = np_measure_range(check->dumped);
    if (is_lossy) {
        np_text_printf(text,
                       "it saturates: the target clips to [" NP_VALUE("%.4g")
                       ", " NP_VALUE("%.4g")
                       "] values that span [" NP_VALUE("%.4g")
                       ", " NP_VALUE("%.4g")
                       "]",
                       kept.min, kept.max, needed.min, needed.max);
    } else {
        np_text_printf(text, "it saturates only where the next activation is flat");
    }
    return NNPAR_OK;
}

static void append_reason(np_text *text, const np_layer_check *check, const np_layer_result *result)
{
    static const char *const notes[] = {
        [NP_REASON_NOT_COMPUTED] =
            "it cannot be recomputed from the shapes of the target's preceding tensors",
        [NP_REASON_NONFINITE] = "the target's tensors before it contain NaN or Inf",
        [NP_REASON_EXCESSIVE_NOISE] = "rounding alone can cause its error",
        [NP_REASON_UNSTABLE_ORDER] = "it differs, but rounding or a tie alone changes it as much",
        [NP_REASON_UNCERTAIN_SCALE] =
            "it differs, but the scales before it were fitted after a fault",
        [NP_REASON_UNKNOWN_PRECISION] = "its error could be a fault, or the noise of ",
        [NP_REASON_HIDDEN_SATURATION] =
            "its error could be a fault, or saturation in the tensors before it",
        [NP_REASON_RESCALED] = ("its channels are scaled, shifted or not yet clamped, and the next "
                                "layers compensate, as after folding or equalization"),
        [NP_REASON_CONTRADICTED] =
            ("it differs, but the next layers match the model, so the target "
             "did not compute them from this tensor"),
        [NP_REASON_UNRELATED] = ("its dumped tensor only resembles it, since the next layers don't "
                                 "follow from that"),
    };
    np_text_printf(text, "%s", notes[result->reason]);
    if (result->reason == NP_REASON_UNKNOWN_PRECISION) {
        np_append_scheme_description(text, &result->possible_scheme);
    } else if (result->reason == NP_REASON_UNSTABLE_ORDER && !check->shape_matches) {
        np_text_printf(text, ": its shape is %s in the target and %s in the model",
                       NP_SHAPE_TEXT(&check->record->dumped_shape),
                       NP_SHAPE_TEXT(&check->recomputed->shape));
    }
}

static nnpar_status append_note(np_text *text, const np_layer_check *check,
                                const np_layer_result *result)
{
    const np_scheme *rule = check->comparer->states[check->value->index].weight_rule;
    if (result->reason != NP_REASON_NONE) {
        append_reason(text, check, result);
    } else if (!check->shape_matches) {
        np_text_printf(
            text, "its shape in the target is %s, which is not the model's %s in any known layout",
            NP_SHAPE_TEXT(&check->record->dumped_shape), NP_SHAPE_TEXT(&check->recomputed->shape));
    } else if (result->deviation.severity != NP_CONSISTENT) {
        append_deviation(text, check, result);
        if (result->saturation == NP_SATURATION_LOSSY) {
            np_text_printf(text, ", and ");
            return append_saturation(text, check, true);
        }
    } else if (result->saturation != NP_SATURATION_NONE) {
        return append_saturation(text, check, result->saturation != NP_SATURATION_HARMLESS);
    } else if (check->record->is_off_by_one_step) {
        np_text_printf(text, "the model quantizes it, and it is within one step");
    } else if (check->comparer->region.has_own_weights || (rule && rule->weights.bits == 4)) {
        np_text_printf(text, "it has 4-bit weights");
    }
    return NNPAR_OK;
}

nnpar_status np_record_layer_result(const np_layer_check *check, const np_layer_result *result)
{
    np_comparer *comparer = check->comparer;
    np_layer_record *record = check->record;
    np_value_state *state = &comparer->states[check->value->index];
    np_scheme scheme = np_get_layer_numerics(comparer, check->value).scheme;
    np_number_format format = comparer->region.weighted_count > 0
                                  ? np_get_coarser_format(scheme.activations, scheme.weights)
                                  : scheme.activations;
    state->result = *result;
    record->reason = result->reason;
    record->layer.state = result->reason != NP_REASON_NONE                   ? NNPAR_LAYER_UNCHECKED
                          : result->deviation.severity == NP_MAJOR_DEVIATION ? NNPAR_LAYER_DIVERGES
                                                                             : NNPAR_LAYER_AGREES;
    if (check->shape_matches) {
        record->isolated = np_compute_metrics(&check->isolated);
        record->layer.isolated = &record->isolated;
    }
    if (check->shape_matches && np_dtype_is(check->recomputed->dtype, NP_FLOATING)) {
        record->layer.precision = np_get_format_dtype(np_get_coarser_format(state->format, format));
    }
    record->clipped = result->saturation == NP_SATURATION_LOSSY;
    record->is_off_by_one_step =
        check->qparams.count == 0 && result->scale > 0 && result->peak < 1.5 * result->scale;
    np_text text = {.ctx = comparer->ctx};
    nnpar_status status = append_note(&text, check, result);
    text.status = status == NNPAR_OK ? text.status : status;
    NP_TRY(np_store_text(comparer, &text, &record->layer.note));
    return np_store_layer_qparams(check);
}

nnpar_status np_record_missing_transpose(const np_layer_check *check)
{
    np_comparer *comparer = check->comparer;
    np_value_state *state = &comparer->states[check->value->index];
    state->is_pending = false;
    state->result.deviation.severity = NP_MAJOR_DEVIATION;
    check->record->layer.state = NNPAR_LAYER_DIVERGES;
    NP_ALLOCATED(
        comparer->ctx, check->record->layer.note,
        np_arena_format(
            comparer->ctx, &comparer->result->arena,
            "its shape in the target is %s, not %s, and nothing else in the dump is channels-last",
            NP_SHAPE_TEXT(&check->record->dumped_shape), NP_SHAPE_TEXT(&check->dumped->shape)));
    return NNPAR_OK;
}

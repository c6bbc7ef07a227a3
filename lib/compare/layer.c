/* Checks one dumped tensor during the traversal, and substitutes it. */
#include "compare/layer_reader.h"
#include "compare/numerics/metrics.h"
#include "compare/snapshots.h"
#include "compare/summary/verdict_rule.h"
#include "compare/verdict/verdict.h"
#include "core/cleanup.h"

#include <math.h>
#include <string.h>

static bool are_slices_within(const np_moments *slices, size_t slice_count, size_t element_count,
                              double tolerance)
{
    for (size_t i = 0; i < slice_count && element_count >= NP_MIN_SLICE_SIZE * slice_count; i++) {
        double size = (double)element_count / (double)slice_count;
        if (sqrt(slices[i].error) > NP_LOCAL_FACTOR * fmax(tolerance * sqrt(slices[i].reference),
                                                           NP_ABSOLUTE_TOLERANCE * sqrt(size))) {
            return false;
        }
    }
    return true;
}

/* Returns whether the error is under the minimum effect size, so that no test is needed. */
static bool is_within_tolerance(const np_layer_check *check, double tolerance)
{
    const np_difference *error = &check->isolated;
    if (!check->shape_matches || error->nonfinite_mismatches > 0) {
        return false;
    }
    if (!np_dtype_is(check->recomputed->dtype, NP_FLOATING)) {
        return error->total.error == 0;
    }
    return np_get_relative_error(&error->total) <= tolerance &&
           error->total.max_error <= NP_LOCAL_FACTOR * tolerance * error->total.max_reference &&
           are_slices_within(error->channels, error->channel_count, error->count, tolerance) &&
           are_slices_within(error->columns, error->column_count, error->count, tolerance);
}

/* Returns whether the tensors are so near that either can be propagated. */
static bool is_near_match(const np_layer_check *check)
{
    return is_within_tolerance(check, NP_FLOAT32_TOLERANCE / 10) && !check->raw &&
           check->dumped->nominal == NNPAR_FLOAT32 && check->recomputed->nominal == NNPAR_FLOAT32;
}

static double get_text_step(const np_layer_check *check)
{
    return check->comparer->states[check->value->index].text_rounding.max_step;
}

static double estimate_text_error(const np_layer_check *check)
{
    return np_estimate_text_error(&check->comparer->states[check->value->index].text_rounding,
                                  check->recomputed);
}

/* Whether the text's steps are coarser than the tolerance of a 16-bit float. */
static bool is_text_coarse(const np_layer_check *check)
{
    return sqrt(12) * estimate_text_error(check) >
           np_get_tolerance((np_number_format){NP_FORMAT_FLOAT16});
}

/* Fractions that are exact in 16 bits show the target's format, which is then tested instead. */
static bool may_be_text_rounding(const np_layer_check *check)
{
    return get_text_step(check) > 0 && check->shape_matches && !check->raw &&
           check->isolated.nonfinite_mismatches == 0 &&
           np_dtype_is(check->recomputed->dtype, NP_FLOATING) && !is_near_match(check) &&
           (np_detect_float_format(check->dumped).kind == NP_FORMAT_FLOAT32 ||
            is_text_coarse(check));
}

/* Whether the digits of the tensor's own text explain the difference. If the target rounds too, its
 * values may fall on the next step. */
static bool is_text_rounding(const np_layer_check *check)
{
    return check->isolated.total.max_error < get_text_step(check) && may_be_text_rounding(check);
}

/* Also allows for the text of the operands, by replays in float32. */
static nnpar_status detect_text_rounding(const np_layer_check *check, bool *is_detected)
{
    constexpr double max_amplification = 100;
    static const np_scheme float32 = {};
    *is_detected = is_text_rounding(check);
    if (*is_detected || !may_be_text_rounding(check) ||
        np_get_relative_error(&check->isolated.total) >
            max_amplification * estimate_text_error(check)) {
        return NNPAR_OK;
    }
    /* Other seeds would find remembered replays, from before this tensor's text was known. */
    np_rounding rounding = {&float32, .activation_gain = 1,
                            .seed = (uint64_t)(check->value->index + 1) << 32};
    np_layer_result result;
    NP_TRY(np_measure_layer(check, (np_measure_options){rounding, .is_proof = true}, &result));
    *is_detected = result.deviation.severity == NP_CONSISTENT;
    return NNPAR_OK;
}

static nnpar_status substitute_dumped_tensor(np_layer_check *check, const nnpar_tensor *reference)
{
    np_comparer *comparer = check->comparer;
    const nnpar_metrics *accumulated = check->record->layer.accumulated;
    np_value_state *state = &comparer->states[check->value->index];
    state->substituted_layer = check->record;
    state->dtype = reference->dtype;
    state->has_nonfinite = accumulated && accumulated->nonfinite_mismatches > 0;
    /* While both runs share the same tensors, each node is computed only once. Equal floats may
     * still differ in the sign of a zero. */
    bool is_equal = accumulated && accumulated->max_abs == 0 && !state->has_nonfinite;
    state->uses_reference = is_equal ? check->dumped->dtype == reference->dtype &&
                                           memcmp(check->dumped->data, reference->data,
                                                  np_tensor_get_byte_size(reference)) != 0
                                     : check->recomputed == reference &&
                                           ((!state->feeds_index_op && is_near_match(check)) ||
                                            is_text_rounding(check));
    nnpar_tensor *substitute =
        is_equal || state->uses_reference ? nnpar_tensor_retain(reference) : nullptr;
    if (!substitute && check->dumped->shape.rank == reference->shape.rank) {
        NP_TRY(np_convert_to_model_dtype(comparer, check->value, check->dumped, &substitute));
    }
    np_tensor_replace(&comparer->isolated[check->value->index], substitute);
    return NNPAR_OK;
}

/* Continues both runs from a dumped tensor that neither could compute, assuming the default layout.
 */
static nnpar_status continue_from_dump(np_layer_check *check)
{
    np_comparer *comparer = check->comparer;
    const nnpar_value *value = check->value;
    np_value_state *state = &comparer->states[value->index];
    np_shape dumped = np_dump_get_entry_shape(
        &comparer->dump->items[comparer->pairing.item_of_value[value->index]].entry);
    state->layout = np_get_default_layout(&comparer->votes, &dumped);
    state->dtype = np_get_compute_dtype(check->record->layer.precision);
    if (np_dtype_is(state->dtype, NP_FLOATING)) {
        state->dtype = NNPAR_FLOAT32;
    }
    state->substituted_layer = check->record;
    check->record->dumped_shape = dumped;
    check->record->layer.channels_last = state->layout.channels_last;
    check->record->layer.state = NNPAR_LAYER_UNCHECKED;
    check->record->reason = NP_REASON_NOT_COMPUTED;
    check->record->layer.note = state->skip_reason;
    NP_TRY(np_read_substituted_tensor(comparer, value, &comparer->reference[value->index]));
    np_tensor_replace(&comparer->isolated[value->index],
                      nnpar_tensor_retain(comparer->reference[value->index]));

    return NNPAR_OK;
}

static void set_undecidable(const np_layer_check *check, np_undecidable_reason reason,
                            const char *note)
{
    check->comparer->states[check->value->index].is_pending = false;
    check->record->layer.state = NNPAR_LAYER_UNCHECKED;
    check->record->layer.note = note;
    check->record->reason = reason;
}

static bool has_exact_weighted_layer(const np_comparer *comparer)
{
    for (size_t i = 0; i + 1 < comparer->result->layer_count; i++) {
        const nnpar_layer *layer = &comparer->result->layers[i].layer;
        const np_value_state *state = &comparer->states[layer->value->index];
        if (state->is_weighted && layer->isolated &&
            layer->isolated->relative <= NP_FLOAT32_TOLERANCE) {
            return true;
        }
    }
    return false;
}

static bool has_text_scale(const np_layer_check *check)
{
    return check->qparams.count > 0 &&
           check->qparams.items[0].scale < (1 + NP_FITTED_SCALE_ERROR) * get_text_step(check);
}

/* Whether the only scale that the tensor shows is its text's step, which may hide the target's
 * quantization. The output's scale is harmless if it is as fine as 16 bits, and the layers before
 * it showed the target's format. */
static bool is_format_hidden_by_text(const np_layer_check *check)
{
    const np_comparer *comparer = check->comparer;
    double step = get_text_step(check);
    const np_qparams_list *qparams = &check->qparams;
    if (check->raw || !check->shape_matches || check->isolated.nonfinite_mismatches > 0 ||
        (qparams->count > 0 && !has_text_scale(check)) ||
        !np_dtype_is(check->recomputed->dtype, NP_FLOATING)) {
        return false;
    }
    double rms = sqrt(check->isolated.total.reference / (double)check->isolated.count);
    /* Its operands' rounding adds to the error. */
    if (check->isolated.total.max_error < NP_TOLERANCE_UNITS * step && is_text_coarse(check)) {
        return true;
    }
    if (!has_text_scale(check) ||
        sqrt(check->isolated.total.error / (double)check->isolated.count) >
            NP_LARGE_ERROR * rms + step) {
        return false;
    }
    if (check->value->is_output &&
        (qparams->bits == 8 || !np_find_unchecked_layer(comparer->result, NP_REASON_COARSE_TEXT))) {
        return qparams->bits == 8;
    }
    return !comparer->options.precision && !has_exact_weighted_layer(comparer);
}

/* Resolves the layers that no scheme could decide. Returns whether the tensor is so uninformative
 * that the next layer's region should include it. */
static bool resolve_undecidable_layer(const np_layer_check *check, bool is_rounded_text)
{
    const np_comparer *comparer = check->comparer;
    const np_value_state *state = &comparer->states[check->value->index];
    const nnpar_metrics *error = check->record->layer.isolated;
    const char *unconfirmed_note =
        comparer->dump->items[comparer->pairing.item_of_value[check->value->index]]
            .unconfirmed_note;
    if (unconfirmed_note) {
        set_undecidable(check, NP_REASON_UNCONFIRMED, unconfirmed_note);
    } else if (is_rounded_text &&
               error->relative > np_get_tolerance((np_number_format){NP_FORMAT_FLOAT16})) {
        set_undecidable(check, NP_REASON_COARSE_TEXT, "its text has too few digits to test it");
    } else if (state->is_pending && is_format_hidden_by_text(check)) {
        set_undecidable(check, NP_REASON_COARSE_TEXT,
                        "its text has too few digits to show the target's number format");
        check->comparer->states[check->value->index].format = (np_number_format){};
    } else if (!check->recomputed || (!check->shape_matches && check->record->layer.accumulated)) {
        set_undecidable(
            check, NP_REASON_NOT_COMPUTED,
            "it cannot be recomputed from the shapes of the target's preceding tensors");
    } else if (error && check->raw &&
               check->raw->count < NP_MIN_SLICE_SIZE / (check->value->is_output ? 4 : 2)) {
        /* Two degrees of freedom test an output, but give no scale to continue with. */
        set_undecidable(check, NP_REASON_TOO_FEW_VALUES, "it has too few integers to fit a scale");
        return true;
    } else if (error && state->is_undefined && check->value->producer &&
               !(comparer->region.has_defined_input && state->is_pending)) {
        /* From finite inputs, a result that differs from the model's NaN is still a fault. */
        set_undecidable(check, NP_REASON_NONFINITE,
                        "on this input, the model has only NaN or Inf in it or before it");
    } else if (error && np_is_negligible(error) && error->nonfinite_mismatches == 0 &&
               error->relative > (comparer->region.has_approximation
                                      ? NP_EXCESSIVE_ERROR
                                      : NP_LARGE_ERROR * NP_LARGE_ERROR)) {
        set_undecidable(check,
                        comparer->region.has_approximation ? NP_REASON_EXCESSIVE_NOISE
                                                           : NP_REASON_NEAR_ZERO,
                        "its values are too close to zero to compare");
        return !comparer->region.has_approximation;
    }
    return false;
}

/* The step of a text is no evidence of the target's quantization. */
static void discard_text_scale(const np_layer_check *check)
{
    np_value_state *state = &check->comparer->states[check->value->index];
    if (has_text_scale(check) &&
        (!state->is_pending || check->record->isolated.relative > NP_LARGE_ERROR)) {
        state->qparams = (np_qparams_list){};
        state->format = state->stored_format = (np_number_format){};
        state->is_format_evident = false;
    }
}

/* An identical input is still a possible fault site: a toolchain may normalize or reorder it in a
 * separate layer. */
static bool is_unchanged_input(const np_layer_check *check)
{
    return !check->value->producer && !check->raw && is_within_tolerance(check, 0) &&
           check->isolated.total.error == 0;
}

static nnpar_status check_layer(np_layer_check *check, const nnpar_tensor *reference)
{
    np_comparer *comparer = check->comparer;
    const np_region *region = &comparer->region;
    np_value_state *state = &comparer->states[check->value->index];
    NP_TRY(np_read_matching_tensor(check, reference));
    /* If the region read reference tensors in place of dumped ones, anything but a near match is
     * recomputed from the dump. */
    if (region->uses_reference && !region->has_injected_fault && !is_near_match(check) &&
        !is_within_tolerance(check, 0) && !is_text_rounding(check)) {
        NP_TRY(np_read_and_measure(check, reference, true));
    }
    state->is_weighted = region->weighted_count > 0;
    bool is_rounded_text;
    NP_TRY(detect_text_rounding(check, &is_rounded_text));
    state->is_pending =
        check->raw || !(is_rounded_text || is_within_tolerance(check, NP_FLOAT32_TOLERANCE));
    if (is_rounded_text) {
        check->record->layer.note = "it differs only in the last digit of its text";
    }
    bool is_exact = is_near_match(check) || is_rounded_text;
    NP_TRY(!is_exact || region->reads_narrow ? np_detect_tensor_format(check, reference)
                                             : NNPAR_OK);
    state->is_format_evident &= !is_exact;
    bool moved = false;
    NP_TRY(check->shape_matches ? np_pair_with_fused_end(check, &moved) : NNPAR_OK);
    if (moved) {
        *check->record = (np_layer_record){};
        state->is_pending = false;
        state->format = (np_number_format){};
        comparer->result->layer_count--;
        return NNPAR_OK;
    }
    NP_TRY(np_store_layer_qparams(check));
    bool is_skipped = resolve_undecidable_layer(check, is_rounded_text);
    discard_text_scale(check);
    if (state->layout.is_outlier && np_node_is_op(check->value->producer, "Transpose")) {
        NP_TRY(np_record_missing_transpose(check));
    }
    NP_TRY(state->is_pending || check->record->layer.state == NNPAR_LAYER_DIVERGES
               ? NNPAR_OK
               : np_add_snapshots(check, reference));
    return is_skipped || is_unchanged_input(check) ? NNPAR_OK
                                                   : substitute_dumped_tensor(check, reference);
}

nnpar_status np_check_layer(np_comparer *comparer, const nnpar_value *value)
{
    nnpar_comparison *result = comparer->result;
    NP_CLEANUP(np_layer_check_clear)
    np_layer_check check = {comparer, value, &result->layers[result->layer_count++],
                            nnpar_tensor_retain(comparer->isolated[value->index])};
    const nnpar_tensor *reference = comparer->reference[value->index];
    const nnpar_dump_entry *entry =
        &comparer->dump->items[comparer->pairing.item_of_value[value->index]].entry;
    np_find_region(comparer, value);
    nnpar_layer *layer = &check.record->layer;
    *layer = (nnpar_layer){sizeof *layer, value, .note = "", .precision = entry->dtype,
                           .span = comparer->region.span};
    NP_ALLOCATED(comparer->ctx, layer->dump_name,
                 np_arena_copy_string(comparer->ctx, &result->arena, entry->name));
    return reference ? check_layer(&check, reference) : continue_from_dump(&check);
}

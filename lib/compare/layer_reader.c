#include "compare/layer_reader.h"

#include "compare/numerics/metrics.h"
#include "compare/verdict/verdict.h"
#include "core/cleanup.h"
#include "dumps/readers/raw.h"

#include <math.h>

/* Raw integers have the range of their dtype, and floats that were saved without decimals have the
 * expected range. */
static bool has_same_range(const nnpar_tensor *stored, const nnpar_tensor *expected, double step)
{
    np_range actual = np_measure_range(stored);
    np_range range = np_measure_range(expected);
    double margin = NP_TOLERANCE_UNITS * step + NP_LARGE_ERROR * (range.max - range.min);
    return fabs(actual.min - range.min) < margin && fabs(actual.max - range.max) < margin;
}

/* Text has no dtype. Raw integers use many levels of 8 or 16 bits, and follow no text with floats.
 */
static bool may_be_raw_text(const np_layer_check *check, const nnpar_tensor *expected)
{
    const np_comparer *comparer = check->comparer;
    np_range range = np_measure_range(check->stored);
    bool has_8_bits = range.min >= INT8_MIN && range.max <= (range.min < 0 ? INT8_MAX : UINT8_MAX);
    bool may_be_raw =
        np_dtype_is(expected->dtype, NP_FLOATING) &&
        np_has_integer_values(check->stored, UINT16_MAX) &&
        range.max - range.min >= (has_8_bits ? UINT8_MAX : UINT16_MAX) / (2 * NP_MAX_RANGE_FACTOR);
    for (size_t i = 0; may_be_raw && i + 1 < comparer->result->layer_count; i++) {
        const nnpar_value *value = comparer->result->layers[i].layer.value;
        may_be_raw = !value->producer || comparer->states[value->index].text_rounding.max_step == 0;
    }
    return may_be_raw;
}

/* Sets the rounding of the tensor's text, and whether the tensor holds raw integers. */
static nnpar_status detect_storage(const np_layer_check *check, const nnpar_tensor *expected,
                                   bool *is_raw)
{
    np_comparer *comparer = check->comparer;
    np_text_rounding rounding =
        comparer->dump->items[comparer->pairing.item_of_value[check->value->index]].text_rounding;
    NP_TRY(np_detect_raw_integers(check, expected, is_raw));
    bool is_exact = rounding.max_step == 1 &&
                    np_has_integer_values(comparer->reference[check->value->index], INFINITY);
    if (rounding.max_step > 0 &&
        (*is_raw || (rounding.max_step == 1 && !is_exact && may_be_raw_text(check, expected)))) {
        *is_raw = !has_same_range(check->stored, expected, rounding.max_step);
    }
    comparer->states[check->value->index].text_rounding =
        *is_raw || is_exact ? (np_text_rounding){} : rounding;
    return NNPAR_OK;
}

static nnpar_status read_in_model_layout(np_layer_check *check, const nnpar_tensor *reference)
{
    np_comparer *comparer = check->comparer;
    np_tensor_layout *layout = &comparer->states[check->value->index].layout;
    NP_TRY(np_read_dumped_tensor(comparer, check->value, &check->stored));
    const nnpar_tensor *stored = check->stored;
    check->record->dumped_shape = stored->shape;
    check->shape_matches =
        check->recomputed && np_get_compatible_layouts(&stored->shape, &check->recomputed->shape);
    const nnpar_tensor *expected = check->shape_matches ? check->recomputed : reference;
    bool is_raw;
    NP_TRY(detect_storage(check, expected, &is_raw));
    NP_TRY(np_decode_stored_tensor(check, expected, is_raw, layout));
    check->record->layer.channels_last = layout->channels_last;
    int rank = layout->shape.rank;
    size_t *others = layout->channels_last ? comparer->votes.as_in_model : comparer->votes.moved;
    bool is_first = comparer->votes.as_in_model[rank] + comparer->votes.moved[rank] == 0;
    comparer->guessed_layout_count +=
        (layout->overrides_default && others[rank] > 0) || layout->is_outlier;
    /* If no shape determines the default layout, as in flat files, the first tensor's values do. */
    comparer->votes.moved[rank] += is_first && layout->overrides_default;
    comparer->votes.all_moved += is_first && layout->overrides_default;
    return NNPAR_OK;
}

static nnpar_status measure_errors(np_layer_check *check, const nnpar_tensor *reference)
{
    nnpar_context *ctx = check->comparer->ctx;
    np_layer_record *record = check->record;
    if (check->shape_matches) {
        NP_TRY(np_measure_difference(ctx, check->recomputed, check->dumped, &check->isolated));
        record->isolated = np_compute_metrics(&check->isolated);
        record->layer.isolated = &record->isolated;
    }
    if (np_are_shapes_equal(&reference->shape, &check->dumped->shape)) {
        NP_CLEANUP(np_difference_clear) np_difference difference = {};
        bool is_measured = reference == check->recomputed;
        NP_TRY(is_measured ? NNPAR_OK
                           : np_measure_difference(ctx, reference, check->dumped, &difference));
        record->accumulated = is_measured ? record->isolated : np_compute_metrics(&difference);
        record->layer.accumulated = &record->accumulated;
    }
    return NNPAR_OK;
}

nnpar_status np_read_and_measure(np_layer_check *check, const nnpar_tensor *reference,
                                 bool must_replay)
{
    if (must_replay) {
        np_tensor_replace(&check->recomputed, nullptr);
        NP_TRY(
            np_replay_rounded(check->comparer, check->value, (np_rounding){}, &check->recomputed));
    }
    if (!check->shape_matches || !check->recomputed ||
        !np_are_shapes_equal(&check->recomputed->shape, &check->dumped->shape)) {
        np_tensor_replace(&check->stored, nullptr);
        np_tensor_replace(&check->dumped, nullptr);
        np_tensor_replace(&check->raw, nullptr);
        check->scaling = (np_scaling){};
        np_free(NP_STEAL(check->qparams.items));
        check->qparams.count = 0;
        check->record->layer.isolated = nullptr;
        NP_TRY(read_in_model_layout(check, reference));
    }
    return measure_errors(check, reference);
}

static double get_isolated_error(const np_layer_check *check)
{
    return !check->shape_matches ? NAN
           : check->isolated.nonfinite_mismatches > 0
               ? INFINITY
               : np_get_relative_error(&check->isolated.total);
}

constexpr size_t MAX_OTHER_READING_COUNT = 3;

/* How the bytes of a raw file are read. */
typedef struct {
    nnpar_dump_entry entry;
    const np_axis_order *axis_order;
    bool reads_channels_last;
    np_layout_votes votes; /* from before the tensor was read */
    size_t guessed_layout_count;
} raw_reading;

static nnpar_status reread_tensor(np_layer_check *check, const nnpar_tensor *reference,
                                  const raw_reading *reading)
{
    np_comparer *comparer = check->comparer;
    size_t item = comparer->pairing.item_of_value[check->value->index];
    comparer->dump->items[item].entry = reading->entry;
    np_clear_recent_items(comparer);
    comparer->pairing.axis_order[item] = reading->axis_order;
    comparer->pairing.reads_channels_last[item] = reading->reads_channels_last;
    comparer->votes = reading->votes;
    comparer->guessed_layout_count = reading->guessed_layout_count;
    check->record->layer.precision = reading->entry.dtype;
    check->record->layer.accumulated = nullptr;
    check->shape_matches = false;
    return np_read_and_measure(check, reference, false);
}

/* A raw file doesn't say whether it has floats or integers, nor their sign, and its metadata may be
 * stale. Returns the count of other readings. Integers that are read as floats are huge or NaN. */
static size_t list_other_readings(const np_dump_item *item, const raw_reading *first, double error,
                                  raw_reading others[MAX_OTHER_READING_COUNT])
{
    size_t count = 0;
    bool is_float = item->entry.dtype == NNPAR_FLOAT16;
    size_t size = np_is_raw_item(item) && !item->scales ? nnpar_dtype_size(item->entry.dtype) : 0;
    if (size > 0 && size <= 2 && !is_float && !item->entry.sign_unknown && error > NP_LARGE_ERROR) {
        others[count] = *first;
        others[count++].entry.sign_unknown = true;
    }
    if (size == 2 && error > (is_float ? 1 / NP_LARGE_ERROR
                                       : np_get_tolerance((np_number_format){NP_FORMAT_FLOAT16}))) {
        others[count] = *first;
        others[count].entry.dtype = is_float ? NNPAR_UINT16 : NNPAR_FLOAT16;
        others[count++].entry.sign_unknown = is_float;
    }
    if (item->is_raw && item->entry.rank > 1 && !(error < NP_LARGE_ERROR)) {
        np_shape shape = np_dump_get_entry_shape(&item->entry);
        others[count] =
            (raw_reading){first->entry, nullptr, false, first->votes, first->guessed_layout_count};
        others[count].entry.rank = 1;
        others[count++].entry.dims[0] = np_shape_count_elements(&shape);
    }
    return count;
}

nnpar_status np_read_matching_tensor(np_layer_check *check, const nnpar_tensor *reference)
{
    np_comparer *comparer = check->comparer;
    size_t index = comparer->pairing.item_of_value[check->value->index];
    const np_dump_item *item = &comparer->dump->items[index];
    raw_reading first = {item->entry, comparer->pairing.axis_order[index],
                         comparer->pairing.reads_channels_last[index], comparer->votes,
                         comparer->guessed_layout_count};
    raw_reading others[MAX_OTHER_READING_COUNT];
    NP_TRY(np_read_and_measure(check, reference, comparer->region.has_injected_fault));
    double error = get_isolated_error(check);
    size_t count = np_dtype_is(reference->dtype, NP_FLOATING)
                       ? list_other_readings(item, &first, error, others)
                       : 0;
    for (size_t i = 0; i < count; i++) {
        nnpar_status status = reread_tensor(check, reference, &others[i]);
        if (status != NNPAR_OK) {
            comparer->dump->items[index].entry =
                first.entry; /* the caller may use the dump again */
            return status;
        }
        if (get_isolated_error(check) < fmin(error, NP_LARGE_ERROR)) {
            return NNPAR_OK;
        }
    }
    return count > 0 ? reread_tensor(check, reference, &first) : NNPAR_OK;
}

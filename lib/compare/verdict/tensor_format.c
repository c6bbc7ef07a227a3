/* Determines the number format of a dumped tensor, from the dump's metadata or from its values. */
#include "compare/verdict/verdict.h"

#include "core/cleanup.h"

#include <math.h>

/* Tests whether most of the dump's first float tensors hold unscaled integers. */
static nnpar_status scan_for_raw_floats(np_comparer *comparer)
{
    size_t scanned_count = 0;
    size_t integer_count = 0;
    bool is_weighted = false; /* before that, an image's pixels may be integers */
    for (size_t i = 0; i < comparer->plan.step_count && scanned_count < 4 * NP_MIN_VOTES; i++) {
        const nnpar_node *node = comparer->plan.steps[i].node;
        size_t value = np_node_get_first_output(node)->index;
        size_t item = comparer->pairing.item_of_value[value];
        const np_value_info *info = &comparer->plan.analysis.values[value];
        is_weighted |= np_node_type_has_flag(node, NP_WEIGHTED_LAYER);
        if (is_weighted && item != NP_NONE && info->origin == NP_FROM_DATA &&
            np_dtype_is(info->dtype, NP_FLOATING)) {
            NP_AUTO(tensor) *stored = nullptr;
            NP_TRY(nnpar_dump_read(comparer->ctx, comparer->dump, item, &stored));
            scanned_count++;
            integer_count += np_dtype_is(stored->dtype, NP_FLOATING) &&
                             np_has_integer_values(stored, UINT16_MAX) &&
                             np_is_significant(np_detect_qparams(stored).evidence);
        }
    }
    comparer->raw_in_floats = integer_count >= NP_MIN_VOTES && 2 * integer_count > scanned_count &&
                                      !comparer->has_quantize_nodes
                                  ? 1
                                  : -1;
    return NNPAR_OK;
}

/* Integer-valued floats, such as indices or a mask, may have been saved as integers. Raw integers
 * may have been saved as floats, but a single such tensor is more likely a fault. */
nnpar_status np_detect_raw_integers(const np_layer_check *check, const nnpar_tensor *reference,
                                    bool *is_raw)
{
    const nnpar_tensor *stored = check->stored;
    *is_raw = false;
    if (!np_dtype_is(reference->dtype, NP_FLOATING) || !np_dtype_is(stored->dtype, NP_NUMERIC) ||
        !np_has_integer_values(stored, UINT16_MAX)) {
        return NNPAR_OK;
    }
    if (np_has_integer_values(reference, INFINITY)) {
        np_range expected = np_measure_range(reference);
        np_range actual = np_measure_range(stored);
        *is_raw = nnpar_dtype_size(stored->dtype) <= 2 && reference->count > 0 &&
                  (expected.min != actual.min || expected.max != actual.max);
        return NNPAR_OK;
    }
    *is_raw = np_dtype_is(stored->dtype, NP_INTEGER);
    NP_TRY(*is_raw || check->comparer->raw_in_floats ? NNPAR_OK
                                                     : scan_for_raw_floats(check->comparer));
    *is_raw |= check->comparer->raw_in_floats > 0;
    return NNPAR_OK;
}

static bool has_scale(const nnpar_tensor *tensor, double step)
{
    return tensor && np_dtype_is(tensor->dtype, NP_NUMERIC) &&
           fabs(np_detect_qparams(tensor).scale - step) < NP_FITTED_SCALE_ERROR * step;
}

/* Image pixels are evenly spaced, and remain so after data movement. */
static bool may_be_unquantized(const np_layer_check *check)
{
    const np_comparer *comparer = check->comparer;
    const nnpar_graph *graph = comparer->feed->graph;
    double step = check->qparams.items[0].scale;
    if (!check->shape_matches || has_scale(check->recomputed, step) ||
        comparer->has_quantize_nodes) {
        return true;
    }
    bool may_move_pixels =
        comparer->region.weighted_count == 0 && check->record->isolated.max_abs > step;
    for (size_t i = 0; i < graph->input_count && may_move_pixels; i++) {
        if (has_scale(comparer->feed->tensors[graph->inputs[i]->index], step)) {
            return true;
        }
    }
    return false;
}

/* Few distinct values don't determine a scale. Use the largest plausible one, so that a dead layer
 * doesn't pass as coarsely quantized. */
static void limit_scale(const np_layer_check *check, const nnpar_tensor *expected,
                        np_qparams *qparams)
{
    const nnpar_node *node = check->value->producer;
    np_range range = np_measure_range(expected);
    double width = NP_MAX_RANGE_FACTOR * (fmax(range.max, 0) - fmin(range.min, 0));
    if (node && np_find_word("HardSigmoid Sigmoid Softmax Tanh", node->op_type) >= 0) {
        width = fmax(width, 2);
    }
    double scale = ldexp(width, -qparams->bits);
    const nnpar_value *source = node ? nnpar_node_input(node, 0) : nullptr;
    const np_qparams_list *operand =
        source ? &check->comparer->states[source->index].qparams : nullptr;
    if (operand && operand->count > 0 && check->comparer->region.span == 1) {
        scale = fmax(scale, operand->items[0].scale);
    }
    qparams->scale = qparams->scale > 0 ? fmin(qparams->scale, scale) : scale;
}

/* A quantizer with the plausible `scale` would have levels where `expected` has many values between
 * those of the dumped `lattice`. */
static bool has_missing_levels(const nnpar_tensor *expected, np_qparams lattice, double scale)
{
    size_t count = 0;
    for (size_t i = 0; i < expected->count && lattice.scale > scale; i++) {
        double value = np_tensor_get_double(expected, i);
        count += value > lattice.min && value < lattice.max &&
                 fabs(remainder(value - lattice.min, lattice.scale)) > NP_TOLERANCE_UNITS * scale;
    }
    return count >= NP_MIN_SLICE_SIZE;
}

/* A dump gives one scale, or one for each index of its last axis. */
static nnpar_status read_declared_scales(np_layer_check *check, const np_dump_scales *scales)
{
    np_range range = np_measure_range(check->dumped);
    int bits = NP_MIN(8 * (int)nnpar_dtype_size(scales->stored), 16);
    NP_NEW(check->comparer->ctx, check->qparams.items, scales->count);
    check->qparams = (np_qparams_list){check->qparams.items, scales->count, bits, INFINITY};
    for (size_t i = 0; i < scales->count; i++) {
        np_qparams *qparams = &check->qparams.items[i];
        *qparams = (np_qparams){fabs(scales->scales[i]), range.min, range.max, bits, INFINITY};
        if (scales->count > 1) {
            double lowest = np_dtype_is(scales->stored, NP_SIGNED) ? -ldexp(1, bits - 1) : 0;
            qparams->min = qparams->scale * (lowest - scales->zero_points[i]);
            qparams->max = qparams->min + qparams->scale * (ldexp(1, bits) - 1);
        }
    }
    return NNPAR_OK;
}

/* Rounding to a text's digits hides the target's scale behind the text's step. */
static nnpar_status detect_scales(np_layer_check *check)
{
    np_comparer *comparer = check->comparer;
    double text_step = comparer->states[check->value->index].text_rounding.max_step;
    np_qparams found =
        text_step > 0 ? np_detect_text_qparams(check->dumped, text_step) : (np_qparams){};
    if (found.bits == 0 || !np_is_significant(found.evidence)) {
        NP_TRY(np_detect_qparams_list(comparer->ctx, check->dumped, &check->qparams));
        if (found.bits == 0 || check->qparams.count > 0) {
            return NNPAR_OK;
        }
        np_free(check->qparams.items);
    }
    check->qparams = (np_qparams_list){nullptr, 1, found.bits, found.evidence};
    NP_NEW(comparer->ctx, check->qparams.items, 1);
    check->qparams.items[0] = found;
    return NNPAR_OK;
}

static bool is_float_lattice(const np_qparams_list *list, np_number_format format)
{
    size_t count = 0;
    for (size_t i = 0; i < list->count; i++) {
        const np_qparams *qparams = &list->items[i];
        count +=
            qparams->min * qparams->max > 0 &&
            qparams->scale <= 2 * np_get_rounding_unit(format) * fmax(-qparams->min, qparams->max);
    }
    return 2 * count > list->count;
}

/* A confident Softmax has too few values to show a scale, but a quantizer rounds the rest to 0. */
static bool has_flushed_values(const np_layer_check *check)
{
    size_t count = 0;
    for (size_t i = 0; check->shape_matches && i < check->dumped->count; i++) {
        count += np_tensor_get_double(check->dumped, i) == 0 &&
                 np_tensor_get_double(check->recomputed, i) != 0;
    }
    return count >= NP_MIN_VOTES;
}

nnpar_status np_detect_tensor_format(np_layer_check *check, const nnpar_tensor *reference)
{
    np_comparer *comparer = check->comparer;
    np_value_state *state = &comparer->states[check->value->index];
    const np_dump_scales *scales =
        comparer->dump->items[comparer->pairing.item_of_value[check->value->index]].scales;
    const nnpar_tensor *dumped = check->dumped;
    const nnpar_tensor *expected = check->recomputed ? check->recomputed : reference;
    np_qparams_list *qparams = &check->qparams;
    if (!np_dtype_is(reference->dtype, NP_FLOATING) || !np_dtype_is(dumped->dtype, NP_FLOATING)) {
        return NNPAR_OK;
    }
    if (scales && scales->count > 1 &&
        !((state->layout.channels_last || dumped->shape.rank == 2) &&
          (size_t)dumped->shape.dims[1] == scales->count)) {
        scales = nullptr;
    }
    NP_TRY(check->raw ? NNPAR_OK
           : scales   ? read_declared_scales(check, scales)
                      : detect_scales(check));
    bool lacks_levels = false;
    if (qparams->count == 1 && !np_is_significant(qparams->evidence)) {
        np_qparams lattice = qparams->items[0];
        limit_scale(check, expected, qparams->items);
        lacks_levels = has_missing_levels(expected, lattice, qparams->items[0].scale);
    }
    bool is_narrow = dumped->nominal != dumped->dtype || expected->nominal != expected->dtype;
    np_number_format format = np_detect_float_format(dumped);
    /* Moving 16-bit values adds no rounding error. */
    bool is_inherited = !is_narrow && format.kind == np_detect_float_format(expected).kind;
    state->format = state->stored_format = is_inherited ? (np_number_format){} : format;
    /* The values of a 16-bit float in one binade are evenly spaced too. */
    if (format.kind != NP_FORMAT_FLOAT32 && !scales && !check->raw &&
        is_float_lattice(qparams, format)) {
        qparams->count = 0;
    }
    state->is_format_declared = check->raw || scales;
    /* A few integers with a power-of-two scale are exact in bfloat16, and likelier than that. */
    bool is_likelier = format.kind == NP_FORMAT_BFLOAT16 && !is_narrow && !is_inherited &&
                       qparams->bits == 8 && dumped->count >= NP_MIN_SLICE_SIZE / 2 &&
                       !lacks_levels;
    state->is_format_evident = qparams->count > 0 &&
                               (np_is_significant(qparams->evidence) || is_likelier) &&
                               (state->is_format_declared || !may_be_unquantized(check));
    if (qparams->count > 0 &&
        (state->is_format_evident || check->raw || state->format.kind == NP_FORMAT_FLOAT32)) {
        state->format = (np_number_format){NP_FORMAT_INTEGER, qparams->bits, qparams->count > 1};
    } else {
        state->is_format_evident = state->format.kind != NP_FORMAT_FLOAT32;
        state->is_format_declared = is_narrow;
    }
    state->has_few_levels = check->value->is_output && state->is_pending && !lacks_levels &&
                            ((np_has_8_bit_levels(dumped) && !np_has_8_bit_levels(expected)) ||
                             (qparams->count > 0 && has_flushed_values(check)));
    return NNPAR_OK;
}

static const char *format_scale(np_comparer *comparer, const np_value_state *state)
{
    nnpar_context *ctx = comparer->ctx;
    np_arena *arena = &comparer->result->arena;
    const np_scaling *scaling = &state->scaling;
    const np_qparams *qparams = state->qparams.items;
    if (!np_is_significant(state->qparams.evidence)) {
        return "it has too few distinct values to determine the scale";
    }
    if (scaling->scale > 0) {
        return np_arena_format(ctx, arena,
                               "%sint%d with scale " NP_VALUE("%.5g")
                               " and zero point " NP_VALUE("%.0f")
                               ", both fitted",
                               scaling->is_signed ? "" : "u", scaling->bits, scaling->scale,
                               scaling->zero_point + 0.0);
    }
    if (state->qparams.count > 1) {
        return np_arena_format(ctx, arena, "%d bits with a scale for each channel",
                               state->qparams.bits);
    }
    /* Floats determine the zero point only if they reach both ends of the range. */
    double levels = round((fmax(qparams->max, 0) - fmin(qparams->min, 0)) / qparams->scale) + 1;
    return levels == ldexp(1, qparams->bits)
               ? np_arena_format(ctx, arena,
                                 "%d bits with scale " NP_VALUE("%.5g")
                                 " and, unsigned, zero point " NP_VALUE("%.0f"),
                                 qparams->bits, qparams->scale,
                                 fabs(fmin(qparams->min, 0)) / qparams->scale)
               : np_arena_format(ctx, arena,
                                 "%d bits with scale " NP_VALUE("%.5g"),
                                 qparams->bits, qparams->scale);
}

static void record_scales(const np_comparer *comparer, np_layer_record *record)
{
    size_t value = record->layer.value->index;
    const np_value_state *state = &comparer->states[value];
    size_t item = comparer->pairing.item_of_value[value];
    const np_dump_scales *scales = item == NP_NONE ? nullptr : comparer->dump->items[item].scales;
    record->scale_count = np_is_significant(state->qparams.evidence) ? state->qparams.count : 0;
    for (size_t i = 0; i < record->scale_count; i++) {
        record->scale = fmax(record->scale, state->qparams.items[i].scale);
    }
    record->zero_point = record->scale_count != 1       ? NAN
                         : state->scaling.scale > 0     ? state->scaling.zero_point + 0.0
                         : scales && scales->count == 1 ? scales->zero_points[0]
                                                        : NAN;
}

nnpar_status np_describe_scale(np_comparer *comparer, np_layer_record *record)
{
    nnpar_layer *layer = &record->layer;
    const np_value_state *state = &comparer->states[layer->value->index];
    record_scales(comparer, record);
    if (state->qparams.count == 0) {
        return NNPAR_OK;
    }
    const char *scale;
    layer->precision = np_get_format_dtype(state->format);
    NP_ALLOCATED(comparer->ctx, scale, format_scale(comparer, state));
    NP_ALLOCATED(comparer->ctx, layer->note,
                 *layer->note ? np_arena_format(comparer->ctx, &comparer->result->arena, "%s (%s)",
                                                layer->note, scale)
                              : scale);
    return NNPAR_OK;
}

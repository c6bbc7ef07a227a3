/* Applies a scheme to the activations of a replay: dithers what the target rounds with scales that
 * the dump doesn't show. */
#include "compare/replay/rounding.h"

#include "core/cleanup.h"
#include "core/random.h"
#include "numerics/thresholds.h"

#include <math.h>
#include <string.h>

static bool has_consumer(const np_comparer *comparer, const nnpar_value *value, uint64_t flags)
{
    for (size_t i = 0; i < value->consumer_count; i++) {
        if (np_has_op_flag(comparer, value->consumers[i], flags)) {
            return true;
        }
    }
    return false;
}

double np_estimate_scale(np_number_format format, const nnpar_tensor *tensor, double range_margin)
{
    float min = 0;
    float max = 0;
    if (tensor && tensor->dtype == NNPAR_FLOAT32 && np_is_integer_format(format)) {
        np_extend_range(tensor->data, tensor->count, &min, &max);
    }
    double factor = 1 + range_margin;
    return min < max ? np_choose_quantizer(format, factor * min, factor * max, true).scale : 0;
}

nnpar_status np_make_writable(np_comparer *comparer, nnpar_tensor **tensor)
{
    if ((*tensor)->references == 1 && !(*tensor)->release) {
        return NNPAR_OK;
    }
    nnpar_tensor *copy;
    NP_TRY(np_tensor_new(comparer->ctx, comparer->executor.buffer_pool, (*tensor)->dtype,
                         &(*tensor)->shape, &copy));
    copy->nominal = (*tensor)->nominal;
    memcpy(copy->data, (*tensor)->data, np_tensor_get_byte_size(copy));
    np_tensor_replace(tensor, copy);
    return NNPAR_OK;
}

static void add_absolute_noise(double amplitude, np_rounding *rounding, nnpar_tensor *tensor)
{
    np_add_absolute_noise(amplitude * rounding->activation_gain, &rounding->seed, tensor->data,
                          tensor->count);
}

/* A table or polynomial has an absolute error, and so does a sum of n terms that are each rounded.
 */
static void dither_computation(const np_comparer *comparer, const nnpar_value *value,
                               np_rounding *rounding, nnpar_tensor *tensor)
{
    const np_scheme *scheme = rounding->scheme;
    const nnpar_node *node = value->producer;
    np_number_format format = scheme->is_dynamic || rounding->has_exact_tables
                                  ? (np_number_format){}
                                  : scheme->activations;
    size_t item = comparer->pairing.item_of_value[value->index];
    const np_dump_scales *scales = item == NP_NONE ? nullptr : comparer->dump->items[item].scales;
    if (scales && scales->error_bound > 0) {
        /* A table's error depends on the value, so elements with similar values share it. */
        double offset = (2 * np_draw_uniform(&rounding->seed) - 1) * rounding->activation_gain;
        np_get_vector_table(comparer->ctx)
            ->rescale(tensor->data, 0, 1, (float)(offset * scales->error_bound), tensor->data,
                      tensor->count);
        add_absolute_noise(scales->error_bound, rounding, tensor);
    }
    if (np_is_approximated(comparer, node)) {
        float min = 0;
        float max = np_is_integer_format(format) ? 0 : 1;
        np_extend_range(tensor->data, np_is_integer_format(format) ? tensor->count : 0, &min, &max);
        double width = (double)max - min;
        add_absolute_noise(format.kind == NP_FORMAT_FLOAT32
                               ? np_get_rounding_unit(format)
                               : width * np_get_tolerance(format) / NP_TOLERANCE_UNITS,
                           rounding, tensor);
    } else if (scheme->has_narrow_sums && np_has_op_flag(comparer, node, NP_WEIGHTED_LAYER)) {
        const nnpar_tensor *weights = comparer->replay[node->inputs[1]->index];
        int axis = weights ? np_get_weight_channel_axis(node, weights->shape.rank) : -1;
        double term_count =
            axis < 0 ? 0 : (double)weights->count / (double)weights->shape.dims[axis];
        np_moments moments =
            np_get_vector_table(comparer->ctx)->moments(tensor->data, tensor->data, tensor->count);
        add_absolute_noise(np_get_rounding_unit(format) *
                               sqrt(term_count / 2 * moments.reference / (double)tensor->count),
                           rounding, tensor);
    }
}

/* One replay may compute several outputs. */
static bool is_region_end(const np_comparer *comparer, const nnpar_value *value)
{
    return value == comparer->region.end || np_is_final_output(value);
}

/* The tensors of a dump of layers show what is fused. A long region doesn't, and common quantizers
 * fuse a layer only with its bias and a clamp. Some also round a product before they add its bias,
 * which matters only if that saturates or truncates. */
static bool is_fused(const np_comparer *comparer, const np_rounding *rounding,
                     const nnpar_node *node, const nnpar_node *next)
{
    const np_scheme *scheme = rounding->scheme;
    if ((rounding->saturates_hidden || scheme->activations.truncates) &&
        np_node_is_op(node, "MatMul") && np_node_is_op(next, "Add")) {
        return false;
    }
    return np_are_nodes_fused(scheme, node, next) &&
           (comparer->region.span <= NP_MAX_SEARCHED_SPAN ||
            np_find_word("BatchNormalization LeakyRelu PRelu", next->op_type) < 0);
}

/* Returns the format to which the target rounds `value`, beyond what the dump shows. */
static np_number_format get_hidden_format(const np_comparer *comparer, const nnpar_value *value,
                                          const np_rounding *rounding)
{
    const np_scheme *scheme = rounding->scheme;
    const np_value_state *state = &comparer->states[value->index];
    const nnpar_node *next = np_get_sole_consumer(value);
    /* It may be a rounded copy of a tensor that the target kept in full precision. */
    np_number_format stored =
        np_is_integer_format(state->format) ? (np_number_format){} : state->format;
    if (next && np_node_is_op_in_any_layout(next, "DynamicQuantizeMatMul") &&
        !state->substituted_layer) {
        return (np_number_format){NP_FORMAT_INTEGER, 8, .asymmetric = true};
    }
    if (rounding->fuses_composites &&
        comparer->composite_roles[value->index] != NP_COMPOSITE_NONE) {
        return stored;
    }
    if (scheme->is_dynamic && !has_consumer(comparer, value, NP_WEIGHTED_LAYER)) {
        return stored;
    }
    if (!np_is_integer_format(scheme->activations)) {
        return np_get_coarser_format(stored, scheme->activations);
    }
    bool is_rounded = !is_region_end(comparer, value);
    if (state->substituted_layer) {
        is_rounded = state->qparams.count == 0 || state->qparams.bits > scheme->activations.bits;
    } else if (is_rounded && value->producer && !scheme->is_dynamic) {
        is_rounded = !(next && is_fused(comparer, rounding, value->producer, next)) &&
                     (!np_preserves_scale(value->producer) ||
                      np_has_op_flag(comparer, value->producer, NP_RESIZE));
    }
    return is_rounded ? scheme->activations : stored;
}

/* A calibrated range ends at a percentile, or at the maximum of other samples, so it may cut off up
 * to half of this one's range, but few of its elements. */
static void saturate_outliers(np_rounding *rounding, nnpar_tensor *tensor)
{
    float *data = tensor->data;
    float min = 0;
    float max = 0;
    np_extend_range(data, tensor->count, &min, &max);
    float loss = (float)np_draw_uniform(&rounding->seed);
    for (size_t count = SIZE_MAX;
         (double)count >
         NP_LOCAL_FACTOR * (1 + NP_MAX_SATURATED_FRACTION * (double)tensor->count);) {
        loss = loss > NP_FLOAT32_TOLERANCE ? loss / 2 : 0;
        count = loss > 0
                    ? np_count_outliers(data, tensor->count, (1 - loss) * min, (1 - loss) * max)
                    : 0;
    }
    np_clamp_values(data, tensor->count, (1 - loss) * min, (1 - loss) * max, data);
}

/* Equal values get equal errors, as in the flat areas of an image. Later layers add those up, while
 * they would average independent noise out. */
static void round_to_random_scale(const np_comparer *comparer, np_number_format format,
                                  np_rounding *rounding, nnpar_tensor *tensor)
{
    double scale = np_estimate_scale(format, tensor, rounding->scheme->range_margin) *
                   rounding->activation_gain * exp2(np_draw_uniform(&rounding->seed) / 2 - 0.25);
    np_linear_quantizer quantizer = {(float)scale, 0, -(1 << 20), 1 << 20};
    if (isnormal(quantizer.scale) && format.truncates) {
        np_quantize_values(quantizer, true, 0, tensor->data, tensor->count, tensor->data);
    } else if (isnormal(quantizer.scale)) {
        np_get_vector_table(comparer->ctx)
            ->snap(tensor->data, quantizer.scale, -INFINITY, INFINITY, tensor->data, tensor->count);
    }
}

/* The rounding of float32 adds nothing to that of the integer operands of a weighted layer. */
static bool is_dither_negligible(const np_comparer *comparer, const np_scheme *scheme,
                                 np_number_format format)
{
    return format.kind == NP_FORMAT_FLOAT32 && np_is_integer_format(scheme->activations) &&
           comparer->region.weighted_count > 0;
}

/* The target computed with the values from before they were saved as text. */
static void dither_text_operand(const np_comparer *comparer, const nnpar_value *value,
                                np_rounding *rounding, nnpar_tensor *tensor)
{
    const np_value_state *state = &comparer->states[value->index];
    if (state->substituted_layer) {
        np_dither_text(&state->text_rounding, &rounding->seed, tensor);
    } else if (comparer->feed->text_roundings) {
        np_dither_text(&comparer->feed->text_roundings[value->index], &rounding->seed, tensor);
    }
}

static void dither_activation(const np_comparer *comparer, const nnpar_value *value,
                              np_rounding *rounding, nnpar_tensor *tensor)
{
    const np_value_state *state = &comparer->states[value->index];
    float *data = tensor->data;
    dither_text_operand(comparer, value, rounding, tensor);
    if (value->producer && !state->substituted_layer) {
        dither_computation(comparer, value, rounding, tensor);
    }
    if (rounding->dithers_dumped && state->substituted_layer && state->qparams.count == 1) {
        add_absolute_noise(state->qparams.items->scale / 2, rounding, tensor);
    }
    np_number_format format = get_hidden_format(comparer, value, rounding);
    if (rounding->saturates_hidden && np_is_integer_format(format)) {
        saturate_outliers(rounding, tensor);
    }
    /* Underflow in a tensor that the dump doesn't show is a fault, not noise. */
    if (format.kind == NP_FORMAT_FLOAT16 && !state->substituted_layer &&
        !is_region_end(comparer, value)) {
        format.kind = NP_FORMAT_TF32;
    }
    if (np_is_integer_format(format)) {
        round_to_random_scale(comparer, format, rounding, tensor);
    } else if (!is_dither_negligible(comparer, rounding->scheme, format)) {
        np_dither_values(format, 0, rounding->activation_gain, &rounding->seed, data, tensor->count,
                         data);
    }
    if (state->scaling.scale > 0) {
        double gain = NP_FITTED_SCALE_ERROR * (2 * np_draw_uniform(&rounding->seed) - 1);
        double offset = (state->qparams.items[0].min < 0) * state->scaling.scale *
                        (2 * np_draw_uniform(&rounding->seed) - 1);
        np_get_vector_table(comparer->ctx)
            ->rescale(data, 0, (float)(1 + gain), (float)offset, data, tensor->count);
    }
    if (!state->substituted_layer && is_region_end(comparer, value)) {
        np_round_to_text(&state->text_rounding, tensor);
    }
    bool breaks_ties = rounding->breaks_ties && has_consumer(comparer, value, NP_SELECTS_BY_RANK);
    for (size_t i = 0; breaks_ties && i < tensor->count; i++) {
        data[i] += (fabsf(data[i]) + 0x1p-64F) * 0x1p-16F * (float)np_draw_uniform(&rounding->seed);
    }
}

/* If the model quantizes, two correct runtimes resolve near ties differently. One element in 12
 * gives the variance of a rounding. */
static void dither_levels(np_rounding *rounding, nnpar_tensor *tensor)
{
    np_range range = np_measure_range(tensor);
    for (size_t i = 0; i < tensor->count; i++) {
        double draw = np_draw_uniform(&rounding->seed) * 24 / rounding->activation_gain;
        double level = np_tensor_get_double(tensor, i);
        if (draw < 2 && level > range.min && level < range.max) {
            np_tensor_set_double(tensor, i, level + (draw < 1 ? 1 : -1));
        }
    }
}

bool np_is_approximated(const np_comparer *comparer, const nnpar_node *node)
{
    return np_has_op_flag(comparer, node, NP_TRANSCENDENTAL) || np_node_is_op(node, "Erf") ||
           (np_has_op_flag(comparer, node, NP_UNARY) &&
            np_has_op_flag(comparer, node, NP_FUSIBLE) &&
            !np_has_op_flag(comparer, node, NP_RECTIFIER | NP_PRESERVES_STEP));
}

nnpar_status np_round_replayed_tensor(np_comparer *comparer, const nnpar_value *value,
                                      np_rounding *rounding)
{
    nnpar_tensor **slot = &comparer->replay[value->index];
    bool is_data = np_is_data_dependent(comparer, value);
    bool is_quantized = is_data && !comparer->states[value->index].substituted_layer &&
                        np_has_op_flag(comparer, value->producer, NP_QUANTIZES) &&
                        np_dtype_is((*slot)->dtype, NP_INTEGER);
    if ((*slot)->dtype == NNPAR_FLOAT64 && is_data && rounding->activation_gain > 0) {
        NP_TRY(np_make_writable(comparer, slot));
        dither_text_operand(comparer, value, rounding, *slot);
    }
    if (!rounding->scheme || (*slot)->count == 0 ||
        !((*slot)->dtype == NNPAR_FLOAT32 || is_quantized) ||
        (is_data ? rounding->activation_gain == 0 : value->consumer_count == 0)) {
        return NNPAR_OK;
    }
    if (!is_data) {
        return np_round_constant(comparer, value, rounding, slot);
    }
    const np_value_state *state = &comparer->states[value->index];
    bool has_own_dither = state->hypothesis && state->hypothesis->dither &&
                          (!state->substituted_layer || state->is_rounded_input);
    NP_AUTO(tensor) *exact = has_own_dither ? nnpar_tensor_retain(*slot) : nullptr;
    NP_TRY(np_make_writable(comparer, slot));
    if (has_own_dither) {
        state->hypothesis->dither(state->hypothesis, exact, rounding->activation_gain,
                                  &rounding->seed, *slot);
    }
    if (is_quantized) {
        dither_levels(rounding, *slot);
    } else {
        dither_activation(comparer, value, rounding, *slot);
    }
    return NNPAR_OK;
}

/* Implements ONNX Runtime's QLinear operators as dequantize, float operator, quantize. Each operand
 * consists of three inputs: values, scale and zero point. */
#include "ops/decomposition.h"

enum {
    OPERAND_INPUTS = 3
};

/* `qparams` points to a per-tensor scale and zero point. */
static const np_value_info *apply_qparams(np_decomposition *decomposition, np_op_spec spec,
                                          const np_value_info *x, const np_value_info **qparams)
{
    const np_value_info *scale =
        qparams[0] ? np_apply_reshape(decomposition, qparams[0], &(np_shape){0}) : nullptr;
    return NP_APPLY(decomposition, &spec, x, scale, qparams[1]);
}

static const np_value_info *dequantize_operand(np_decomposition *decomposition,
                                               const np_value_info **operand)
{
    return apply_qparams(decomposition, (np_op_spec){"DequantizeLinear"}, operand[0], operand + 1);
}

/* The result has the dtype of `operand`, even if the zero point is absent. */
static const np_value_info *quantize_result(np_decomposition *decomposition, const np_value_info *y,
                                            const np_value_info **qparams,
                                            const np_value_info *operand)
{
    int64_t dtype = operand ? operand->dtype : NNPAR_DTYPE_UNDEFINED;
    nnpar_attribute type = {"output_dtype", NNPAR_ATTRIBUTE_INT, 1, &dtype};
    return apply_qparams(decomposition, (np_op_spec){"QuantizeLinear", nullptr, &type, 1}, y,
                         qparams);
}

static const np_value_info *decompose_unary(np_decomposition *decomposition, const np_op_spec *spec)
{
    const np_value_info **in = decomposition->in;
    const np_value_info *x =
        np_convert_to_channels_first(decomposition, dequantize_operand(decomposition, in));
    const np_value_info *y =
        np_restore_channel_layout(decomposition, NP_APPLY(decomposition, spec, x));
    return quantize_result(decomposition, y, in + OPERAND_INPUTS, in[0]);
}

static const np_value_info *decompose_softmax(np_decomposition *decomposition,
                                              const np_op_spec *spec)
{
    int64_t opset = np_get_int_attribute(decomposition->call, "opset", 0);
    if (opset < 1) {
        return NP_DECOMPOSITION_FAIL(decomposition, NNPAR_MALFORMED,
                                     "attribute 'opset' is required and must be positive, got %lld",
                                     (long long)opset);
    }
    int64_t axis = np_get_int_attribute(decomposition->call, "axis",
                                        -1); /* the default is -1 in every opset */
    nnpar_attribute attribute = {"axis", NNPAR_ATTRIBUTE_INT, 1, &axis};
    return decompose_unary(decomposition,
                           &(np_op_spec){spec->type, nullptr, &attribute, 1, opset < 13 ? 11 : 13});
}

static const np_value_info *decompose_binary(np_decomposition *decomposition,
                                             const np_op_spec *spec)
{
    const np_value_info **in = decomposition->in;
    const np_value_info *a = dequantize_operand(decomposition, in);
    const np_value_info *b = dequantize_operand(decomposition, in + 3);
    return quantize_result(decomposition, NP_APPLY(decomposition, spec, a, b), in + 6, in[0]);
}

static const np_value_info *decompose_where(np_decomposition *decomposition, const np_op_spec *spec)
{
    const np_value_info **in = decomposition->in;
    const np_value_info *if_true = dequantize_operand(decomposition, in + 1);
    const np_value_info *if_false = dequantize_operand(decomposition, in + 4);
    return quantize_result(decomposition, NP_APPLY(decomposition, spec, in[0], if_true, if_false),
                           in + 7, in[1]);
}

static nnpar_status allocate_concat_inputs(np_call *call, const np_value_info ***parts,
                                           size_t *count)
{
    if (call->node->input_count % OPERAND_INPUTS != 2) {
        return NP_MALFORMED(
            call, "expected 2 inputs plus 3 per operand (values, scale, zero point), got %zu",
            call->node->input_count);
    }
    *count = call->node->input_count / OPERAND_INPUTS;
    NP_CALL_NEW(call, *parts, *count);
    return NNPAR_OK;
}

static const np_value_info *decompose_concat(np_decomposition *decomposition,
                                             const np_op_spec *spec)
{
    const np_value_info **parts;
    size_t count;
    nnpar_status status = allocate_concat_inputs(decomposition->call, &parts, &count);
    if (status != NNPAR_OK) {
        return np_decomposition_record_status(decomposition, status);
    }
    for (size_t i = 0; i < count; i++) {
        parts[i] = dequantize_operand(decomposition, decomposition->in + 2 + OPERAND_INPUTS * i);
    }
    return quantize_result(decomposition, np_apply_op(decomposition, spec, parts, count),
                           decomposition->in, decomposition->in[2]);
}

#define QLINEAR(type, min_input_count, max_input_count, types, attributes, ...)             \
    NP_DECOMPOSITION("QLinear" type, NP_MICROSOFT, min_input_count, max_input_count, types, \
                     attributes, NP_QUANTIZES, __VA_ARGS__)

/* Optional zero points precede required inputs, so each step validates the presence of its inputs.
 */
static const np_op ops[] = {
    {QLINEAR("Add", 2, 8, NP_INTEGER, "", decompose_binary, {"Add"}),
     .layout = {NP_PROPAGATE_POINTWISE, 0x9}, .range_rule = NP_RANGE_MIXING},
    {QLINEAR("AveragePool", 2, 5, NP_INTEGER,
             "auto_pad:s ceil_mode:i channels_last:i count_include_pad:i kernel_shape:I pads:I "
             "strides:I",
             decompose_unary,
             {"AveragePool", "auto_pad ceil_mode count_include_pad kernel_shape pads strides",
              .op_override = &np_full_window_average}),
     .layout = {NP_PROPAGATE_IMAGE, 1}, .range_rule = NP_RANGE_MIXING},
    {QLINEAR("Concat", 5, NP_VARIADIC, NP_SINGLE, "axis:i", decompose_concat, {"Concat", "axis"}),
     .layout = {NP_PROPAGATE_AXIS, 0x24924924}, .range_rule = NP_RANGE_MIXING},
    {QLINEAR("GlobalAveragePool", 2, 5, NP_INTEGER, "channels_last:i", decompose_unary,
             {"GlobalAveragePool"}),
     .layout = {NP_PROPAGATE_IMAGE, 1}, .range_rule = NP_RANGE_MIXING},
    {QLINEAR("LeakyRelu", 2, 5, NP_INTEGER, "alpha:f", decompose_unary, {"LeakyRelu", "alpha"}),
     .layout = {NP_PROPAGATE_POINTWISE, 1}, .range_rule = NP_RANGE_MIXING},
    {QLINEAR("Mul", 2, 8, NP_INTEGER, "", decompose_binary, {"Mul"}),
     .layout = {NP_PROPAGATE_POINTWISE, 0x9}, .range_rule = NP_RANGE_MIXING},
    {QLINEAR("ReduceMean", 2, 5, NP_INTEGER, "axes:I keepdims:i", decompose_unary,
             {"ReduceMean", "axes keepdims", .opset = 13}),
     .layout = {NP_PROPAGATE_REDUCE, 1}, .range_rule = NP_RANGE_MIXING},
    {QLINEAR("Sigmoid", 2, 5, NP_INTEGER, "", decompose_unary, {"Sigmoid"}),
     .layout = {NP_PROPAGATE_POINTWISE, 1}, .range_rule = NP_RANGE_MIXING},
    {QLINEAR("Softmax", 2, 5, NP_INTEGER, "axis:i opset:i", decompose_softmax, {"Softmax"}),
     .range_rule = NP_RANGE_MIXING},
    {QLINEAR("Where", 3, 9, NP_BOOLEAN, "", decompose_where, {"Where"}),
     .layout = {NP_PROPAGATE_POINTWISE, 0x13}, .range_rule = NP_RANGE_MIXING},
};

NP_DEFINE_FAMILY(qlinear, ops);

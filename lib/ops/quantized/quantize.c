/* Implements QuantizeLinear, DequantizeLinear and DynamicQuantizeLinear. */
#include "kernels/quantize.h"
#include "ops/operands.h"

typedef struct {
    int axis;
    int64_t block;
} quantize_params;

static nnpar_status require_quantized_dtype(const np_call *call, nnpar_dtype dtype)
{
    if (!np_dtype_is(dtype, NP_INTEGER) || nnpar_dtype_size(dtype) > 4) {
        return NP_UNSUPPORTED(call,
                              "quantized values of type %s are not supported; expected an integer "
                              "dtype of at most 32 bits",
                              nnpar_dtype_name(dtype));
    }
    return NNPAR_OK;
}

static bool can_be_scalar(const np_shape *shape)
{
    return shape->rank <= 1 && !np_dims_conflict(np_shape_count_elements(shape), 1);
}

static np_shape get_expected_scale_shape(const np_shape *x, const quantize_params *params)
{
    int64_t length = x->dims[params->axis];
    if (params->block == 0) {
        return (np_shape){1, {length}};
    }
    np_shape blocked = *x;
    blocked.dims[params->axis] = length > 0 ? (length - 1) / params->block + 1 : length;
    return blocked;
}

static nnpar_status decode_qparams(np_call *call)
{
    quantize_params *params = call->params;
    const np_shape *scales = &call->in[1]->shape;
    const np_shape *zero_points = call->in[2] ? &call->in[2]->shape : scales;
    NP_TRY(np_require_type(call, 1, NP_SINGLE));
    params->block = np_get_int_attribute(call, "block_size", 0);
    if (params->block < 0) {
        return NP_MALFORMED(call, "attribute 'block_size' must be non-negative, got %lld",
                            (long long)params->block);
    }
    if (!np_can_shapes_match(scales, zero_points) &&
        !(can_be_scalar(scales) && can_be_scalar(zero_points))) {
        return NP_MALFORMED(call,
                            "the scale and the zero point must have the same shape, got %s and %s",
                            NP_SHAPE_TEXT(scales), NP_SHAPE_TEXT(zero_points));
    }
    if (can_be_scalar(scales) && params->block == 0) {
        return NNPAR_OK;
    }
    NP_TRY(np_read_axis_attribute(call, "axis", 1, &params->axis));
    np_shape expected = get_expected_scale_shape(&call->in[0]->shape, params);
    if (!np_can_shapes_match(scales, &expected)) {
        return NP_MALFORMED(call,
                            "the scale has shape %s, but axis %d of the input (%s) requires %s",
                            NP_SHAPE_TEXT(scales), params->axis, NP_SHAPE_TEXT(&call->in[0]->shape),
                            NP_SHAPE_TEXT(&expected));
    }
    return NNPAR_OK;
}

static nnpar_status require_zero_point_dtype(const np_call *call, nnpar_dtype dtype)
{
    if (call->in[2] && call->in[2]->dtype != dtype) {
        return NP_MALFORMED(call,
                            "the zero point is %s; expected the dtype of the quantized values, %s",
                            nnpar_dtype_name(call->in[2]->dtype), nnpar_dtype_name(dtype));
    }
    return require_quantized_dtype(call, dtype);
}

/* output_dtype=0 selects `default_dtype`. */
static nnpar_status choose_output_type(np_call *call, nnpar_dtype default_dtype)
{
    call->out[0].dtype = default_dtype;
    return np_get_int_attribute(call, "output_dtype", 0) == 0
               ? NNPAR_OK
               : np_read_dtype_attribute(call, "output_dtype", default_dtype, &call->out[0].dtype);
}

static nnpar_status infer_quantize(np_call *call)
{
    int64_t precision = np_get_int_attribute(call, "precision", 0);
    if (precision != 0 && precision != NNPAR_FLOAT32) {
        return NP_UNSUPPORTED(call, "precision=%lld is not supported; expected 0 or 1 (float32)",
                              (long long)precision);
    }
    NP_TRY(choose_output_type(call, call->in[2] ? call->in[2]->dtype : NNPAR_UINT8));
    return require_zero_point_dtype(call, call->out[0].dtype);
}

static nnpar_status infer_dequantize(np_call *call)
{
    NP_TRY(choose_output_type(call, call->in[1]->dtype));
    if (!np_dtype_is(call->out[0].dtype, NP_SINGLE)) {
        return NP_UNSUPPORTED(call,
                              "an 'output_dtype' of %s is not supported; expected a floating-point "
                              "dtype of at most 32 bits",
                              nnpar_dtype_name(call->out[0].dtype));
    }
    return require_zero_point_dtype(call, call->in[0]->dtype);
}

static nnpar_status run_quantize_or_dequantize(np_call *call)
{
    const quantize_params *params = call->params;
    np_qparams qparams = {call->x[1], call->x[2], .block = params->block};
    if (qparams.scales->count != 1) {
        qparams.lines = np_get_axis_lines(&call->x[0]->shape, params->axis, params->axis + 1);
    }
    (call->op->flags & NP_QUANTIZES ? np_quantize_tensor : np_dequantize_tensor)(
        call->ctx, &qparams, call->x[0], call->y[0]);
    return NNPAR_OK;
}

static nnpar_status infer_dynamic_quantize(np_call *call)
{
    call->out[0].dtype = NNPAR_UINT8;
    call->out[1] = (np_value_info){.dtype = NNPAR_FLOAT32};
    call->out[2] = (np_value_info){.dtype = NNPAR_UINT8};
    return NNPAR_OK;
}

static nnpar_status run_dynamic_quantize(np_call *call)
{
    np_quantize_dynamic(call->ctx, call->x[0], call->y[0], call->y[1], call->y[2]);
    return NNPAR_OK;
}

/* `saturate` applies only to 8-bit floats, which are rejected. */
static const np_op ops[] = {
    {"QuantizeLinear", 2, 3, NP_SINGLE | NP_SIGNED,
     "axis:i block_size:i output_dtype:i precision:i saturate:i", decode_qparams, infer_quantize,
     run_quantize_or_dequantize, sizeof(quantize_params),
     NP_QUANTIZES | NP_QUANTIZED_OP | NP_QDQ | NP_ENCODES_WEIGHTS | NP_CONVERTS_DTYPE,
     .layout = {NP_PROPAGATE_QPARAMS, 1, 1},
     .input_roles = {[NP_QUANTIZED_INPUT] = NP_INPUTS_FROM(0), [NP_POSITIVE_INPUT] = 1 << 1},
     .range_rule = NP_RANGE_MIXING},
    {"DequantizeLinear", 2, 3, NP_INTEGER, "axis:i block_size:i output_dtype:i", decode_qparams,
     infer_dequantize, run_quantize_or_dequantize, sizeof(quantize_params),
     .flags = NP_QUANTIZED_OP | NP_QDQ | NP_ENCODES_WEIGHTS | NP_CONVERTS_DTYPE,
     .layout = {NP_PROPAGATE_QPARAMS, 1, 1},
     .input_roles = {[NP_QUANTIZED_INPUT] = NP_INPUTS_FROM(0), [NP_POSITIVE_INPUT] = 1 << 1},
     .range_rule = NP_RANGE_MIXING},
    {"QuantizeLinear", 2, 3, NP_SINGLE, "axis:i", decode_qparams, infer_quantize,
     run_quantize_or_dequantize, sizeof(quantize_params),
     NP_QUANTIZES | NP_QUANTIZED_OP | NP_QDQ | NP_ENCODES_WEIGHTS | NP_CONVERTS_DTYPE,
     .domain = "com.microsoft", .layout = {NP_PROPAGATE_QPARAMS, 1, 1},
     .input_roles = {[NP_QUANTIZED_INPUT] = NP_INPUTS_FROM(0), [NP_POSITIVE_INPUT] = 1 << 1},
     .range_rule = NP_RANGE_MIXING},
    {"DequantizeLinear", 2, 3, NP_INTEGER, "axis:i", decode_qparams, infer_dequantize,
     run_quantize_or_dequantize, sizeof(quantize_params), .domain = "com.microsoft",
     .flags = NP_QUANTIZED_OP | NP_QDQ | NP_ENCODES_WEIGHTS | NP_CONVERTS_DTYPE,
     .layout = {NP_PROPAGATE_QPARAMS, 1, 1},
     .input_roles = {[NP_QUANTIZED_INPUT] = NP_INPUTS_FROM(0), [NP_POSITIVE_INPUT] = 1 << 1},
     .range_rule = NP_RANGE_MIXING},
    {"DynamicQuantizeLinear", 1, 1, NP_SINGLE, "", nullptr, infer_dynamic_quantize,
     run_dynamic_quantize, 0, NP_QUANTIZES | NP_QUANTIZED_OP, .extra_outputs = 2,
     .layout = {NP_PROPAGATE_POINTWISE, 1}, .range_rule = NP_RANGE_MIXING},
};

NP_DEFINE_FAMILY(quantize, ops);

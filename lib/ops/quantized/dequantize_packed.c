/* Implements DequantizePacked, which decodes GGUF quantization blocks from a byte tensor. */
#include "core/cancel.h"
#include "kernels/gguf.h"
#include "ops/operands.h"

typedef struct {
    const np_gguf_format *format;
} packed_params;

static nnpar_status decode_dequantize_packed(np_call *call)
{
    packed_params *params = call->params;
    const char *name = np_get_string_attribute(call, "format", nullptr);
    if (!name) {
        return NP_MALFORMED(call, "attribute 'format' is missing; expected the name of a GGUF "
                                  "block format, such as 'gguf:q4_0'");
    }
    params->format = np_find_gguf_format(name);
    if (!params->format) {
        return NP_UNSUPPORTED(call,
                              "format='%s' is not supported; expected the name of a GGUF block "
                              "format, such as 'gguf:q4_0'",
                              name);
    }
    if (call->in[0]->dtype != NNPAR_UINT8) {
        return NP_MALFORMED(call, "input 0 has dtype %s; expected uint8",
                            nnpar_dtype_name(call->in[0]->dtype));
    }
    return NNPAR_OK;
}

static nnpar_status infer_dequantize_packed(np_call *call)
{
    const np_gguf_format *format = ((const packed_params *)call->params)->format;
    np_value_info *y = &call->out[0];
    NP_TRY(np_read_dtype_attribute(call, "output_dtype", NNPAR_FLOAT32, &y->dtype));
    if (!np_dtype_is(y->dtype, NP_FLOATING)) {
        return NP_MALFORMED(call, "output_dtype is %s; expected a floating-point type",
                            nnpar_dtype_name(y->dtype));
    }
    np_list dims;
    NP_TRY(np_read_required_list(call, "shape", NP_NO_INPUT, &dims));
    NP_TRY(np_list_to_shape(call, &dims, &y->shape));
    NP_TRY(np_shape_check(call->ctx, &y->shape));
    int64_t block_elements = (int64_t)format->block_elements;
    if (y->shape.rank < 1 || y->shape.dims[y->shape.rank - 1] % block_elements != 0) {
        return NP_MALFORMED(call,
                            "attribute 'shape' is %s; expected a multiple of %zu on the last axis",
                            NP_SHAPE_TEXT(&y->shape), format->block_elements);
    }
    int64_t byte_count =
        np_shape_count_elements(&y->shape) / block_elements * (int64_t)format->block_bytes;
    return np_require_shape(call, 0, (np_shape){1, {byte_count}});
}

static nnpar_status run_dequantize_packed(np_call *call)
{
    const np_gguf_format *format = ((const packed_params *)call->params)->format;
    const uint8_t *block = call->x[0]->data;
    nnpar_tensor *y = call->y[0];
    size_t count = format->block_elements;
    double *values;
    double *rounded;
    NP_CALL_NEW(call, values, count);
    NP_CALL_NEW(call, rounded, count);
    for (size_t first = 0; first < y->count; first += count, block += format->block_bytes) {
        NP_TRY(np_poll_cancel(call->ctx));
        for (unsigned i = 0; i < count; i++) {
            values[i] = format->decode_element(block, i);
        }
        /* A 16-bit output is stored as float32, but must be rounded to its declared precision. */
        np_store_doubles(y->nominal, rounded, 0, 1, count, values);
        np_load_doubles(y->nominal, rounded, 0, 1, count, values);
        np_store_doubles(y->dtype, y->data, (int64_t)first, 1, count, values);
    }
    return NNPAR_OK;
}

static const np_op ops[] = {
    {"DequantizePacked", 1, 1, NP_UNSIGNED, "format:s output_dtype:i shape:I",
     decode_dequantize_packed, infer_dequantize_packed, run_dequantize_packed,
     sizeof(packed_params), .flags = NP_ENCODES_WEIGHTS, .range_rule = NP_RANGE_UNRESTRICTED},
};

NP_DEFINE_FAMILY(dequantize_packed, ops);

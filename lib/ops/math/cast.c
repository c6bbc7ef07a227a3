/* Implements Cast, CastLike and BitCast. A cast to a 16-bit float rounds to that precision, but the
 * result is stored as float32. */
#include "core/cleanup.h"
#include "ops/operands.h"

#include <string.h>

static nnpar_status infer_cast(np_call *call)
{
    return np_read_dtype_attribute(call, "to", NNPAR_DTYPE_UNDEFINED, &call->out[0].dtype);
}

static nnpar_status infer_cast_like(np_call *call)
{
    call->out[0].dtype = call->in[1]->dtype;
    return NNPAR_OK;
}

static nnpar_status run_cast(np_call *call)
{
    NP_AUTO(tensor) *cast = nullptr;
    NP_TRY(np_tensor_convert(call->ctx, call->executor->buffer_pool, call->x[0], call->out[0].dtype,
                             &cast));
    return np_tensor_widen(call->ctx, call->executor->buffer_pool, cast, &call->y[0]);
}

/* 4-bit elements are stored unpacked, one per byte. */
static size_t get_bit_width(nnpar_dtype dtype)
{
    return dtype == NNPAR_INT4 || dtype == NNPAR_UINT4 ? 4 : 8 * nnpar_dtype_size(dtype);
}

static const char *describe_cast_deviation(const np_call *call)
{
    return np_dtype_is(call->in[0]->dtype, NP_FLOATING) && get_bit_width(call->out[0].dtype) == 4
               ? "in a cast of floats to 4 bits, ONNX Runtime rounds and wraps; nnparity truncates "
                 "and returns 0 out of range, as the ONNX reference implementation does"
               : nullptr;
}

static nnpar_status infer_bit_cast(np_call *call)
{
    NP_TRY(infer_cast(call));
    nnpar_dtype from = call->in[0]->dtype;
    nnpar_dtype to = call->out[0].dtype;
    if (get_bit_width(from) != get_bit_width(to)) {
        return NP_MALFORMED(call, "input dtype %s and target dtype %s must have the same bit width",
                            nnpar_dtype_name(from), nnpar_dtype_name(to));
    }
    return NNPAR_OK;
}

/* `bits` has the declared dtype, not the widened compute dtype. */
static nnpar_status reinterpret_bits(np_call *call, const nnpar_tensor *bits)
{
    NP_AUTO(tensor) *cast = nullptr;
    NP_TRY(np_tensor_new(call->ctx, call->executor->buffer_pool, call->out[0].dtype, &bits->shape,
                         &cast));
    if (cast->dtype == NNPAR_BOOL) {
        np_convert_elements(NNPAR_UINT8, bits->data, NNPAR_BOOL, cast->data, cast->count);
    } else {
        memcpy(cast->data, bits->data, np_tensor_get_byte_size(cast));
    }
    return np_tensor_widen(call->ctx, call->executor->buffer_pool, cast, &call->y[0]);
}

static nnpar_status run_bit_cast(np_call *call)
{
    NP_AUTO(tensor) *bits = nullptr;
    NP_TRY(np_tensor_convert(call->ctx, call->executor->buffer_pool, call->x[0], call->in[0]->dtype,
                             &bits));
    return reinterpret_bits(call, bits);
}

/* `saturate` and `round_mode` apply only to 8-bit floats, which are rejected. */
static const np_op ops[] = {
    {"Cast", 1, 1, NP_ANY_TYPE, "to:i saturate:i round_mode:s", nullptr, infer_cast, run_cast, 0,
     NP_ALLOCATES_OUTPUTS | NP_ELEMENTWISE | NP_DISCONTINUOUS | NP_IDENTITY_IF_SAME_SHAPE |
         NP_PRESERVES_TASK | NP_CONVERTS_DTYPE,
     .describe_deviation = describe_cast_deviation, .range_rule = NP_RANGE_COPY},
    {"CastLike", 2, 2, NP_ANY_TYPE, "saturate:i round_mode:s", nullptr, infer_cast_like, run_cast,
     0, NP_ALLOCATES_OUTPUTS | NP_DISCONTINUOUS | NP_IDENTITY_IF_SAME_SHAPE,
     .describe_deviation = describe_cast_deviation, .layout = {NP_PROPAGATE_POINTWISE, 1},
     .range_rule = NP_RANGE_COPY},
    {"BitCast", 1, 1, NP_ANY_TYPE, "to:i", nullptr, infer_bit_cast, run_bit_cast, 0,
     NP_ALLOCATES_OUTPUTS, .layout = {NP_PROPAGATE_POINTWISE, 1},
     .range_rule = NP_RANGE_UNRESTRICTED},
};

NP_DEFINE_FAMILY(cast, ops);

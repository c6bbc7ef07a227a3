/* Implements EyeLike, Trilu and OneHot. */
#include "kernels/axis_loop.h"
#include "kernels/data_movement.h"
#include "ops/operands.h"

#include <string.h>

static nnpar_status infer_eye(np_call *call)
{
    NP_TRY(np_require_rank(call, 0, 2, 2));
    return np_read_dtype_attribute(call, "dtype", call->in[0]->dtype, &call->out[0].dtype);
}

/* Clamps `k` to prevent overflow. All diagonals outside the matrix are equivalent. */
static int64_t clamp_diagonal(int64_t k)
{
    return NP_MAX(-NP_MAX_DIM - 1, NP_MIN(k, NP_MAX_DIM + 1));
}

static nnpar_status run_eye(np_call *call)
{
    nnpar_tensor *y = call->y[0];
    int64_t k = clamp_diagonal(np_get_int_attribute(call, "k", 0));
    int64_t column_count = y->shape.dims[1];
    memset(y->data, 0, np_tensor_get_byte_size(y));
    for (int64_t row = NP_MAX(-k, 0); row < y->shape.dims[0] && row + k < column_count; row++) {
        np_tensor_set_int(y, (size_t)(row * column_count + row + k), 1);
    }
    return NNPAR_OK;
}

static nnpar_status decode_trilu(np_call *call)
{
    NP_TRY(np_require_rank(call, 0, 2, NNPAR_MAX_RANK));
    NP_TRY(np_require_type(call, 1, NP_INTEGER));
    np_list k;
    NP_TRY(np_read_list_operand(call, nullptr, 1, &k));
    if (k.is_present && k.has_known_length && k.count != 1) {
        return NP_MALFORMED(call, "input k must have 1 element, got %zu", k.count);
    }
    *(int64_t *)call->params = k.count ? clamp_diagonal(k.ints[0]) : 0;
    return NNPAR_OK;
}

static nnpar_status run_trilu(np_call *call)
{
    nnpar_tensor *y = call->y[0];
    int64_t k = *(const int64_t *)call->params;
    bool upper = np_get_int_attribute(call, "upper", 1) != 0;
    int64_t row_count = y->shape.dims[y->shape.rank - 2];
    int64_t column_count = y->shape.dims[y->shape.rank - 1];
    int64_t size = (int64_t)nnpar_dtype_size(y->dtype);
    memcpy(y->data, call->x[0]->data, np_tensor_get_byte_size(y));
    for (int64_t offset = 0; offset < (int64_t)y->count; offset += column_count) {
        int64_t border =
            NP_MAX(0, NP_MIN(offset / column_count % row_count + k + !upper, column_count));
        int64_t first = upper ? 0 : border;
        int64_t count = upper ? border : column_count - border;
        memset((char *)y->data + (offset + first) * size, 0, (size_t)(count * size));
    }
    return NNPAR_OK;
}

static nnpar_status infer_one_hot(np_call *call)
{
    int *axis = call->params;
    np_shape *shape = &call->out[0].shape;
    NP_TRY(np_rank_check(call->ctx, (size_t)shape->rank + 1));
    NP_TRY(
        np_resolve_axis(call->ctx, np_get_int_attribute(call, "axis", -1), shape->rank + 1, axis));
    np_list depth;
    NP_TRY(np_read_list_operand(call, nullptr, 1, &depth));
    if ((depth.has_known_length && depth.count != 1) ||
        np_dims_conflict(np_shape_count_elements(&call->in[2]->shape), 2)) {
        return NP_MALFORMED(
            call, "inputs depth and values must have 1 and 2 elements, got shapes %s and %s",
            NP_SHAPE_TEXT(&call->in[1]->shape), NP_SHAPE_TEXT(&call->in[2]->shape));
    }
    for (int i = shape->rank++; i > *axis; i--) {
        shape->dims[i] = shape->dims[i - 1];
    }
    call->out[0].dtype = call->in[2]->dtype;
    shape->dims[*axis] = depth.unknown;
    return depth.has_known_length ? np_list_get_dim(call, &depth, 0, &shape->dims[*axis])
                                  : NNPAR_OK;
}

static nnpar_status run_one_hot(np_call *call)
{
    int axis = *(const int *)call->params;
    nnpar_tensor *y = call->y[0];
    np_lines lines = np_get_axis_lines(&y->shape, axis, axis + 1);
    int64_t size = (int64_t)nnpar_dtype_size(y->dtype);
    nnpar_tensor off = {.dtype = y->dtype, .count = 1, .data = call->x[2]->data};
    const char *on = (const char *)off.data + size;
    np_expand_tensor(call->ctx, &off, y);
    for (int64_t i = 0; i < (int64_t)call->x[0]->count; i++) {
        int64_t index = np_tensor_get_int(call->x[0], (size_t)i);
        /* Negative indices are valid only from opset 11. */
        bool from_end = index < 0 && call->node->opset >= 11 && call->x[0]->dtype != NNPAR_UINT64;
        index += from_end ? lines.length : 0;
        if (index >= 0 && index < lines.length) {
            int64_t offset =
                (i / lines.inner * lines.length + index) * lines.inner + i % lines.inner;
            memcpy((char *)y->data + offset * size, on, (size_t)size);
        }
    }
    return NNPAR_OK;
}

static const char *describe_one_hot_deviation(const np_call *call)
{
    const nnpar_tensor *indices = np_get_known_value(call->in[0]);
    for (size_t i = 0; indices && i < indices->count; i++) {
        double index = np_tensor_get_double(indices, i);
        if (index <= -1 && call->node->opset < 11) {
            return "before opset 11, ONNX Runtime wraps a negative index; nnparity follows the "
                   "specification, which yields only off values for it";
        }
    }
    return nullptr;
}

static const np_op ops[] = {
    {"EyeLike", 1, 1, NP_ANY_TYPE, "dtype:i k:i", nullptr, infer_eye, run_eye,
     .range_rule = NP_RANGE_MIXING},
    {"OneHot", 3, 3, NP_NUMERIC, "axis:i", nullptr, infer_one_hot, run_one_hot, sizeof(int),
     .describe_deviation = describe_one_hot_deviation, .shape_operands = {[1] = "depth"},
     .input_roles = {[NP_STRUCTURAL_INPUT] = 1 << 1}, .range_rule = NP_RANGE_MIXING},
    {"Trilu", 1, 2, NP_ANY_TYPE, "upper:i", decode_trilu, nullptr, run_trilu, sizeof(int64_t),
     .range_rule = NP_RANGE_ZERO_FILL, .input_roles = {[NP_STRUCTURAL_INPUT] = NP_INPUTS_FROM(1)}},
};

NP_DEFINE_FAMILY(pattern, ops);

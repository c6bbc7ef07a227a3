/* Converts sparse tensors to dense on import. */
#include "onnx/protobuf.h"

#include <string.h>

/* An entry of `indices` is a flat index or a coordinate row. Returns -1 if it is out of range. */
static int64_t get_flat_index(const nnpar_tensor *indices, size_t entry, const nnpar_tensor *dense)
{
    const np_shape flat = {1, {(int64_t)dense->count}};
    const np_shape *shape = indices->shape.rank == 1 ? &flat : &dense->shape;
    int64_t position = 0;
    for (int axis = 0; axis < shape->rank; axis++) {
        int64_t index = np_tensor_get_int(indices, entry * (size_t)shape->rank + (size_t)axis);
        if (index < 0 || index >= shape->dims[axis]) {
            return -1;
        }
        position = position * shape->dims[axis] + index;
    }
    return position;
}

static nnpar_status scatter_values(nnpar_context *ctx, const nnpar_tensor *values,
                                   const nnpar_tensor *indices, nnpar_tensor *dense)
{
    np_shape expected_shape = {indices->shape.rank == 1 ? 1 : 2,
                               {(int64_t)values->count, dense->shape.rank}};
    if (!np_dtype_is(indices->dtype, NP_INTEGER) ||
        !np_are_shapes_equal(&indices->shape, &expected_shape)) {
        return NP_FAIL(ctx, NNPAR_MALFORMED,
                       "indices (%s %s) do not match the %zu values; expected integers of shape %s",
                       nnpar_dtype_name(indices->dtype), NP_SHAPE_TEXT(&indices->shape),
                       values->count, NP_SHAPE_TEXT(&expected_shape));
    }
    size_t width = nnpar_dtype_size(dense->dtype);
    for (size_t i = 0; i < values->count; i++) {
        int64_t position = get_flat_index(indices, i, dense);
        if (position < 0) {
            return NP_FAIL(ctx, NNPAR_MALFORMED,
                           "index %zu is out of range for shape %s; indices[%zu] must be in "
                           "[0, %zu) if linear, or in [0, dimension) on each axis",
                           i, NP_SHAPE_TEXT(&dense->shape), i, dense->count);
        }
        memcpy((char *)dense->data + (size_t)position * width,
               (const char *)values->data + i * width, width);
    }
    return NNPAR_OK;
}

typedef struct {
    nnpar_tensor *values;
    nnpar_tensor *indices;
    nnpar_tensor *dense;
} sparse_parts;

static nnpar_status read_parts(nnpar_context *ctx, NpOnnx__SparseTensor *message,
                               const np_file_origin *origin, sparse_parts *parts)
{
    np_shape shape;
    NP_TRY(np_shape_from_dims(ctx, message->n_dims, message->dims, &shape));
    NP_TRY(np_wire_read_tensor(ctx, message->values, origin, &parts->values));
    NP_TRY(nnpar_context_check_limit(ctx, NNPAR_LIMIT_DECOMPRESSED,
                                     np_multiply_sizes((size_t)np_shape_count_elements(&shape),
                                                       nnpar_dtype_size(parts->values->dtype)),
                                     "its dense form"));
    NP_TRY(np_tensor_new(ctx, nullptr, parts->values->dtype, &shape, &parts->dense));
    memset(parts->dense->data, 0, np_tensor_get_byte_size(parts->dense));
    if (parts->values->count == 0) {
        return NNPAR_OK;
    }
    if (!message->indices) {
        return NP_FAIL(
            ctx, NNPAR_MALFORMED,
            "sparse tensor has values, but no indices; expected %zu entries in the field `indices`",
            parts->values->count);
    }
    NP_TRY(np_wire_read_tensor(ctx, message->indices, origin, &parts->indices));
    return scatter_values(ctx, parts->values, parts->indices, parts->dense);
}

nnpar_status np_wire_read_sparse_tensor(nnpar_context *ctx, NpOnnx__SparseTensor *message,
                                        const np_file_origin *origin, nnpar_tensor **out)
{
    if (!message->values) {
        return NP_FAIL(ctx, NNPAR_MALFORMED,
                       "sparse tensor has no values; the field `values` is required");
    }
    sparse_parts parts = {0};
    nnpar_status status = read_parts(ctx, message, origin, &parts);
    *out = status == NNPAR_OK ? nnpar_tensor_retain(parts.dense) : nullptr;
    nnpar_tensor_free(parts.values);
    nnpar_tensor_free(parts.indices);
    nnpar_tensor_free(parts.dense);
    return status;
}

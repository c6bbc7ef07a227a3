/* Validates and resolves the indices of gather and scatter operators. */
#include "ops/tensor/indexing.h"

nnpar_status np_check_element_indices(const np_call *call, int axis)
{
    const np_shape *data = &call->in[0]->shape;
    const np_shape *indices = &call->in[1]->shape;
    NP_TRY(np_require_type(call, 1, NP_INTEGER));
    if (indices->rank != data->rank) {
        return NP_MALFORMED(call, "indices must have rank %d (the rank of data), got shape %s",
                            data->rank, NP_SHAPE_TEXT(indices));
    }
    for (int i = 0; i < data->rank; i++) {
        if (i != axis && np_dim_is_known(data->dims[i]) && indices->dims[i] > data->dims[i]) {
            return NP_MALFORMED(
                call,
                "dimension %d of indices must be at most %lld for data of shape %s, got shape %s",
                i, (long long)data->dims[i], NP_SHAPE_TEXT(data), NP_SHAPE_TEXT(indices));
        }
    }
    return NNPAR_OK;
}

nnpar_status np_select_elements(np_call *call, int axis, np_slice_selection *selection)
{
    const np_shape *data = &call->x[0]->shape;
    const nnpar_tensor *indices = call->x[1];
    int64_t strides[NNPAR_MAX_RANK];
    int64_t coordinates[NNPAR_MAX_RANK] = {0};
    np_shape_get_strides(data, strides);
    *selection = (np_slice_selection){.count = indices->count, .size = 1};
    NP_CALL_NEW(call, selection->positions, selection->count);
    for (size_t i = 0; i < selection->count; i++) {
        int64_t axis_index;
        NP_TRY(
            np_resolve_index(call, np_tensor_get_int(indices, i), data->dims[axis], &axis_index));
        for (int a = 0; a < data->rank; a++) {
            selection->positions[i] += (a == axis ? axis_index : coordinates[a]) * strides[a];
        }
        for (int a = data->rank - 1; a >= 0 && ++coordinates[a] == indices->shape.dims[a]; a--) {
            coordinates[a] = 0;
        }
    }
    return NNPAR_OK;
}

nnpar_status np_infer_selected_shape(const np_call *call, int64_t batch_rank, np_shape *shape)
{
    const np_shape *data = &call->in[0]->shape;
    const np_shape *indices = &call->in[1]->shape;
    NP_TRY(np_require_type(call, 1, NP_INTEGER));
    if (indices->rank < 1) {
        return NP_MALFORMED(call, "indices must have rank 1 or higher, got %d", indices->rank);
    }
    int max_batch_rank = NP_MIN(indices->rank - 1, data->rank);
    if (batch_rank < 0 || batch_rank > max_batch_rank) {
        return NP_MALFORMED(
            call,
            "batch_dims must be in [0, %d] for indices of shape %s and data of shape %s, got %lld",
            max_batch_rank, NP_SHAPE_TEXT(indices), NP_SHAPE_TEXT(data), (long long)batch_rank);
    }
    if (indices->dims[indices->rank - 1] > data->rank - batch_rank) {
        return NP_MALFORMED(
            call,
            "the last dimension of indices must be at most %lld for data of shape %s, got shape %s",
            (long long)(data->rank - batch_rank), NP_SHAPE_TEXT(data), NP_SHAPE_TEXT(indices));
    }
    for (int i = 0; i < batch_rank; i++) {
        if (np_dims_conflict(data->dims[i], indices->dims[i])) {
            return NP_MALFORMED(
                call,
                "batch dimension %d of indices must be %lld for data of shape %s, got shape %s", i,
                (long long)data->dims[i], NP_SHAPE_TEXT(data), NP_SHAPE_TEXT(indices));
        }
    }
    *shape = *indices;
    int64_t depth = shape->dims[--shape->rank];
    if (!np_dim_is_known(depth)) {
        shape->rank = NP_UNKNOWN_RANK;
        return NNPAR_OK;
    }
    for (int64_t axis = batch_rank + depth; axis < data->rank; axis++) {
        NP_TRY(np_rank_check(call->ctx, (size_t)shape->rank + 1));
        shape->dims[shape->rank++] = data->dims[axis];
    }
    return NNPAR_OK;
}

nnpar_status np_select_slices(np_call *call, int batch_rank, np_slice_selection *selection)
{
    const np_shape *data = &call->x[0]->shape;
    const nnpar_tensor *indices = call->x[1];
    int last = indices->shape.rank - 1;
    int end = batch_rank + (int)indices->shape.dims[last];
    int64_t rows_per_batch = np_shape_multiply_dims(&indices->shape, batch_rank, last);
    *selection =
        (np_slice_selection){.count = (size_t)np_shape_multiply_dims(&indices->shape, 0, last),
                             .size = np_shape_multiply_dims(data, end, data->rank)};
    NP_CALL_NEW(call, selection->positions, selection->count);
    size_t next = 0;
    for (size_t row = 0; row < selection->count; row++) {
        int64_t slice = (int64_t)row / rows_per_batch;
        for (int axis = batch_rank; axis < end; axis++) {
            int64_t position;
            NP_TRY(np_resolve_index(call, np_tensor_get_int(indices, next++), data->dims[axis],
                                    &position));
            slice = np_dim_multiply(slice, data->dims[axis]) + position;
        }
        selection->positions[row] = slice;
    }
    return NNPAR_OK;
}

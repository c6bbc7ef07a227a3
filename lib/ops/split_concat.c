/* Slices and concatenates tensors along an axis. */
#include "ops/split_concat.h"

#include "kernels/data_movement.h"

nnpar_status np_slice_along_axis(np_call *call, const nnpar_tensor *x, int axis, np_span span,
                                 bool keeps_axis, nnpar_tensor **out)
{
    np_shape extent = x->shape;
    extent.dims[axis] = span.end - span.begin;
    np_shape shape;
    NP_TRY(np_squeeze_shape_axes(call->ctx, &extent, keeps_axis ? 0 : 1U << axis, &shape));
    NP_TRY(np_call_new_tensor(call, x->nominal, &shape, out));
    np_view from = np_make_dense_view(&x->shape);
    np_view to = np_make_dense_view(&extent);
    from.first = span.begin * from.strides[axis];
    np_copy_view(call->ctx, &extent, x, &from, *out, &to);
    return NNPAR_OK;
}

static np_shape get_part_extent(const nnpar_tensor *part, int concat_axis, bool new_axis)
{
    np_shape extent = {.rank = part->shape.rank + new_axis};
    for (int axis = 0, next = 0; axis < extent.rank; axis++) {
        extent.dims[axis] = new_axis && axis == concat_axis ? 1 : part->shape.dims[next++];
    }
    return extent;
}

static nnpar_status compute_concat_shape(np_call *call, const np_tensor_list *parts,
                                         int concat_axis, bool new_axis, np_shape *shape)
{
    const nnpar_tensor *first = parts->items[0];
    *shape = get_part_extent(first, concat_axis, new_axis);
    shape->dims[concat_axis] = 0;
    for (size_t i = 0; i < parts->count; i++) {
        const nnpar_tensor *part = parts->items[i];
        bool is_compatible = part->dtype == first->dtype && part->shape.rank == first->shape.rank &&
                             !np_sequence_get_items(part);
        np_shape extent = is_compatible ? get_part_extent(part, concat_axis, new_axis) : *shape;
        int64_t length = extent.dims[concat_axis];
        extent.dims[concat_axis] = shape->dims[concat_axis];
        if (!is_compatible || !np_are_shapes_equal(&extent, shape)) {
            return NP_MALFORMED(call,
                                "cannot concatenate %s %s and %s %s; expected tensors of equal "
                                "dtype, rank and dimensions, except on the concatenation axis",
                                nnpar_dtype_name(first->nominal), NP_SHAPE_TEXT(&first->shape),
                                nnpar_dtype_name(part->nominal), NP_SHAPE_TEXT(&part->shape));
        }
        shape->dims[concat_axis] = np_dim_add(shape->dims[concat_axis], length);
    }
    return NNPAR_OK;
}

nnpar_status np_concat_tensors(np_call *call, const np_tensor_list *parts, int64_t axis,
                               bool new_axis, nnpar_tensor **out)
{
    int rank = parts->items[0]->shape.rank + new_axis;
    int concat_axis;
    np_shape shape;
    NP_TRY(np_rank_check(call->ctx, (size_t)rank));
    NP_TRY(np_resolve_axis(call->ctx, axis, rank, &concat_axis));
    NP_TRY(compute_concat_shape(call, parts, concat_axis, new_axis, &shape));
    NP_TRY(np_call_new_tensor(call, parts->items[0]->nominal, &shape, out));
    np_view to = np_make_dense_view(&shape);
    for (size_t i = 0; i < parts->count; i++) {
        np_shape extent = get_part_extent(parts->items[i], concat_axis, new_axis);
        np_view from = np_make_dense_view(&extent);
        np_copy_view(call->ctx, &extent, parts->items[i], &from, *out, &to);
        to.first += extent.dims[concat_axis] * to.strides[concat_axis];
    }
    return NNPAR_OK;
}

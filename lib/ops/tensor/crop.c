/* Implements CenterCropPad. For an odd size difference, the extra element is cropped or padded at
 * the end. */
#include "kernels/data_movement.h"
#include "ops/operands.h"

#include <string.h>

static nnpar_status infer_center_crop_pad(np_call *call)
{
    np_shape *shape = &call->out[0].shape;
    np_list lengths;
    np_list axes;
    NP_TRY(np_require_type(call, 1, NP_INTEGER));
    NP_TRY(np_read_list_operand(call, nullptr, 1, &lengths));
    NP_TRY(np_read_list_operand(call, "axes", NP_NO_INPUT, &axes));
    if (!lengths.has_known_length) {
        *shape = np_make_unknown_shape(shape->rank, lengths.unknown);
        return NNPAR_OK;
    }
    if (!axes.is_present && lengths.count != (size_t)shape->rank) {
        return NP_MALFORMED(call, "input shape has %zu entries; expected %d (the input rank)",
                            lengths.count, shape->rank);
    }
    int resolved[NNPAR_MAX_RANK];
    NP_TRY(np_list_resolve_axes(call, &axes, lengths.count, resolved));
    for (size_t i = 0; i < lengths.count; i++) {
        NP_TRY(np_list_get_dim(call, &lengths, i, &shape->dims[resolved[i]]));
    }
    return NNPAR_OK;
}

static nnpar_status run_center_crop_pad(np_call *call)
{
    const nnpar_tensor *x = call->x[0];
    nnpar_tensor *y = call->y[0];
    memset(y->data, 0, np_tensor_get_byte_size(y));
    if (x->count == 0 || y->count == 0) {
        return NNPAR_OK;
    }
    np_view from = np_make_dense_view(&x->shape);
    np_view to = np_make_dense_view(&y->shape);
    np_shape overlap = x->shape;
    for (int axis = 0; axis < overlap.rank; axis++) {
        overlap.dims[axis] = NP_MIN(x->shape.dims[axis], y->shape.dims[axis]);
        from.first += (x->shape.dims[axis] - overlap.dims[axis]) / 2 * from.strides[axis];
        to.first += (y->shape.dims[axis] - overlap.dims[axis]) / 2 * to.strides[axis];
    }
    np_copy_view(call->ctx, &overlap, x, &from, y, &to);
    return NNPAR_OK;
}

static const np_op ops[] = {
    {"CenterCropPad", 2, 2, NP_ANY_TYPE, "axes:I", nullptr, infer_center_crop_pad,
     run_center_crop_pad, .shape_operands = {[1] = "shape"}, .range_rule = NP_RANGE_ZERO_FILL,
     .input_roles = {[NP_STRUCTURAL_INPUT] = NP_INPUTS_FROM(1)}},
};

NP_DEFINE_FAMILY(crop, ops);

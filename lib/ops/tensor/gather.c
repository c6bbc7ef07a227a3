/* Implements Gather, GatherElements, GatherND and ReverseSequence. */
#include "kernels/data_movement.h"
#include "ops/tensor/indexing.h"

static nnpar_status decode_gather(np_call *call)
{
    NP_TRY(np_require_type(call, 1, NP_INTEGER));
    return np_read_axis_attribute(call, "axis", 0, call->params);
}

static nnpar_status infer_gather(np_call *call)
{
    int axis = *(const int *)call->params;
    const np_shape *data = &call->in[0]->shape;
    const np_shape *indices = &call->in[1]->shape;
    np_shape *shape = &call->out[0].shape;
    NP_TRY(np_rank_check(call->ctx, (size_t)(data->rank - 1 + indices->rank)));
    shape->rank = axis;
    for (int i = 0; i < indices->rank; i++) {
        shape->dims[shape->rank++] = indices->dims[i];
    }
    for (int i = axis + 1; i < data->rank; i++) {
        shape->dims[shape->rank++] = data->dims[i];
    }
    return NNPAR_OK;
}

static nnpar_status run_gather(np_call *call)
{
    int axis = *(const int *)call->params;
    const nnpar_tensor *indices = call->x[1];
    int64_t *positions;
    NP_CALL_NEW(call, positions, indices->count);
    for (size_t i = 0; i < indices->count; i++) {
        NP_TRY(np_resolve_index(call, np_tensor_get_int(indices, i), call->x[0]->shape.dims[axis],
                                &positions[i]));
    }
    np_gather_slices(call->ctx, call->x[0], axis, positions, indices->count, call->y[0]);
    return NNPAR_OK;
}

static void copy_selected_slices(np_call *call, const np_slice_selection *selection)
{
    const nnpar_tensor *x = call->x[0];
    if (call->y[0]->count == 0) {
        return;
    }
    nnpar_tensor slices = {.dtype = x->dtype,
                           .shape = {2, {(int64_t)x->count / selection->size, selection->size}},
                           .count = x->count,
                           .data = x->data};
    np_gather_slices(call->ctx, &slices, 0, selection->positions, selection->count, call->y[0]);
}

static nnpar_status infer_gather_elements(np_call *call)
{
    call->out[0].shape = call->in[1]->shape;
    return np_check_element_indices(call, *(const int *)call->params);
}

static nnpar_status run_gather_elements(np_call *call)
{
    np_slice_selection selection;
    NP_TRY(np_select_elements(call, *(const int *)call->params, &selection));
    copy_selected_slices(call, &selection);
    return NNPAR_OK;
}

static nnpar_status infer_gather_nd(np_call *call)
{
    return np_infer_selected_shape(call, np_get_int_attribute(call, "batch_dims", 0),
                                   &call->out[0].shape);
}

static nnpar_status run_gather_nd(np_call *call)
{
    np_slice_selection selection;
    NP_TRY(np_select_slices(call, (int)np_get_int_attribute(call, "batch_dims", 0), &selection));
    copy_selected_slices(call, &selection);
    return NNPAR_OK;
}

/* The parameter is the batch axis. The time axis is the other of axes 0 and 1. */
static nnpar_status decode_reverse_sequence(np_call *call)
{
    NP_TRY(np_require_rank(call, 0, 2, NNPAR_MAX_RANK));
    NP_TRY(np_require_type(call, 1, NP_INTEGER));
    int64_t batch_axis = np_get_int_attribute(call, "batch_axis", 1);
    if ((batch_axis != 0 && batch_axis != 1) ||
        np_get_int_attribute(call, "time_axis", 0) != 1 - batch_axis) {
        return NP_MALFORMED(
            call, "batch_axis and time_axis must be 0 and 1 in either order, got %lld and %lld",
            (long long)batch_axis, (long long)np_get_int_attribute(call, "time_axis", 0));
    }
    *(int *)call->params = (int)batch_axis;
    np_shape batch = {1, {call->in[0]->shape.dims[batch_axis]}};
    return np_can_shapes_match(&call->in[1]->shape, &batch)
               ? NNPAR_OK
               : NP_MALFORMED(call, "sequence_lens has shape %s; expected %s",
                              NP_SHAPE_TEXT(&call->in[1]->shape), NP_SHAPE_TEXT(&batch));
}

static nnpar_status run_reverse_sequence(np_call *call)
{
    int batch_axis = *(const int *)call->params;
    const np_shape *shape = &call->x[0]->shape;
    int64_t step_count = shape->dims[1 - batch_axis];
    int64_t batch_stride = batch_axis == 0 ? step_count : 1;
    int64_t time_stride = batch_axis == 0 ? 1 : shape->dims[1];
    np_slice_selection selection = {.count = (size_t)np_shape_multiply_dims(shape, 0, 2),
                                    .size = np_shape_multiply_dims(shape, 2, shape->rank)};
    NP_CALL_NEW(call, selection.positions, selection.count);
    for (int64_t batch_index = 0; batch_index < shape->dims[batch_axis]; batch_index++) {
        int64_t length = np_tensor_get_int(call->x[1], (size_t)batch_index);
        if (length < 0 || length > step_count) {
            return NP_MALFORMED(call, "sequence_lens contains %lld; expected 0 to %lld",
                                (long long)length, (long long)step_count);
        }
        for (int64_t step = 0; step < step_count; step++) {
            int64_t source = step < length ? length - 1 - step : step;
            selection.positions[batch_index * batch_stride + step * time_stride] =
                batch_index * batch_stride + source * time_stride;
        }
    }
    copy_selected_slices(call, &selection);
    return NNPAR_OK;
}

static const np_op ops[] = {
    {"Gather", 2, 2, NP_ANY_TYPE, "axis:i", decode_gather, infer_gather, run_gather, sizeof(int),
     NP_DATA_MOVEMENT | NP_EXTRACTS_SLICE | NP_NAMES_AXIS | NP_HAS_AXES_TRAIT,
     .layout = {NP_PROPAGATE_GATHER, 1}, .range_rule = NP_RANGE_GATHER,
     .input_roles = {[NP_STRUCTURAL_INPUT] = 1 << 1, [NP_AXIS_INDEX_INPUT] = 1 << 1}},
    {"GatherElements", 2, 2, NP_ANY_TYPE, "axis:i", decode_gather, infer_gather_elements,
     run_gather_elements, sizeof(int), NP_DATA_MOVEMENT | NP_NAMES_AXIS,
     .layout = {NP_PROPAGATE_AXIS, NP_INPUTS_FROM(0)}, .range_rule = NP_RANGE_GATHER,
     .input_roles = {[NP_STRUCTURAL_INPUT] = 1 << 1, [NP_AXIS_INDEX_INPUT] = 1 << 1}},
    {"GatherND", 2, 2, NP_ANY_TYPE, "batch_dims:i", nullptr, infer_gather_nd, run_gather_nd, 0,
     NP_DATA_MOVEMENT | NP_NAMES_AXIS, .range_rule = NP_RANGE_GATHER,
     .input_roles = {[NP_ND_INDEX_INPUT] = 1 << 1}},
    {"ReverseSequence", 2, 2, NP_ANY_TYPE, "batch_axis:i time_axis:i", decode_reverse_sequence,
     nullptr, run_reverse_sequence, sizeof(int), .range_rule = NP_RANGE_COPY},
};

NP_DEFINE_FAMILY(gather, ops);

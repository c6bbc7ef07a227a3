/* Implements Slice. */
#include "kernels/data_movement.h"
#include "ops/params.h"

typedef struct {
    np_list starts;
    np_list ends;
    np_list axes;
    np_list steps;
} slice_operands;

static int64_t clamp_position(int64_t position, int64_t length, int64_t min, int64_t max)
{
    position = position < 0 ? position + length : position;
    return NP_MIN(NP_MAX(position, min), max);
}

static void slice_known_axis(int64_t start, int64_t end, int64_t step, int axis,
                             np_slice_params *params)
{
    int64_t length = params->shape.dims[axis];
    /* A larger step selects the same single element, and would overflow as a stride. */
    step = NP_MIN(NP_MAX(step, -length - 1), length + 1);
    start = clamp_position(start, length, 0, step > 0 ? length : length - 1);
    end = step > 0 ? clamp_position(end, length, 0, length)
                   : clamp_position(end, length, -1, length - 1);
    int64_t distance = step > 0 ? end - start : start - end;
    params->starts[axis] = start;
    params->steps[axis] = step;
    int64_t stride = step > 0 ? step : -step;
    params->shape.dims[axis] =
        distance > 0 && length > 0 ? (distance - 1) / NP_MAX(stride, 1) + 1 : 0;
}

static nnpar_status slice_axis(const np_call *call, const slice_operands *operands, size_t i,
                               int axis, np_slice_params *params)
{
    int64_t *length = &params->shape.dims[axis];
    int64_t step = operands->steps.is_present ? operands->steps.ints[i] : 1;
    int64_t unknowns[] = {operands->starts.unknowns[i], operands->ends.unknowns[i],
                          operands->steps.is_present ? operands->steps.unknowns[i] : 0};
    if (unknowns[0] || unknowns[1] || unknowns[2]) {
        *length = np_dim_derive(np_dim_derive(unknowns[0], unknowns[1]),
                                np_dim_derive(unknowns[2], *length));
        return NNPAR_OK;
    }
    if (step == 0) {
        return NP_MALFORMED(call, "steps[%zu] must be nonzero, got 0", i);
    }
    int64_t end = operands->ends.ints[i];
    params->backward_to_limit |= step < 0 && (end == INT32_MAX || end == INT64_MAX);
    bool is_full_range = operands->starts.ints[i] == 0 && end >= INT32_MAX && step == 1;
    if (np_dim_is_known(*length)) {
        slice_known_axis(operands->starts.ints[i], end, step, axis, params);
    } else if (!is_full_range) {
        *length = np_dim_derive(*length, 0);
    }
    return NNPAR_OK;
}

static nnpar_status decode_slice(np_call *call)
{
    np_slice_params *params = call->params;
    slice_operands operands;
    NP_TRY(np_read_required_list(call, "starts", 1, &operands.starts));
    NP_TRY(np_read_required_list(call, "ends", 2, &operands.ends));
    NP_TRY(np_read_list_operand(call, "axes", 3, &operands.axes));
    NP_TRY(np_read_list_operand(call, nullptr, 4, &operands.steps));
    params->shape = call->in[0]->shape;
    if (operands.axes.unknown || !operands.starts.has_known_length ||
        !operands.ends.has_known_length || !operands.steps.has_known_length) {
        params->shape = np_make_unknown_shape(params->shape.rank, NP_DIM_FROM_DATA);
        return NNPAR_OK;
    }
    size_t count = operands.starts.count;
    if (operands.ends.count != count ||
        (operands.steps.is_present && operands.steps.count != count)) {
        return NP_MALFORMED(call,
                            "starts, ends and steps must have equal lengths, got %zu, %zu and %zu",
                            count, operands.ends.count, operands.steps.count);
    }
    int axes[NNPAR_MAX_RANK];
    NP_TRY(np_list_resolve_axes(call, &operands.axes, count, axes));
    for (int axis = 0; axis < params->shape.rank; axis++) {
        params->steps[axis] = 1;
    }
    for (size_t i = 0; i < count; i++) {
        NP_TRY(slice_axis(call, &operands, i, axes[i], params));
    }
    return NNPAR_OK;
}

static nnpar_status infer_slice(np_call *call)
{
    call->out[0].shape = ((const np_slice_params *)call->params)->shape;
    return NNPAR_OK;
}

static nnpar_status run_slice(np_call *call)
{
    const np_slice_params *params = call->params;
    np_view from = np_make_dense_view(&call->x[0]->shape);
    np_view to = np_make_dense_view(&params->shape);
    for (int axis = 0; axis < params->shape.rank; axis++) {
        from.first += params->starts[axis] * from.strides[axis];
        from.strides[axis] *= params->steps[axis];
    }
    np_copy_view(call->ctx, &params->shape, call->x[0], &from, call->y[0], &to);
    return NNPAR_OK;
}

static const char *describe_slice_deviation(const np_call *call)
{
    const np_slice_params *params = call->params;
    return params->backward_to_limit ? "with a negative step and the largest integer as the end, "
                                       "ONNX Runtime slices down to the first element; nnparity "
                                       "follows the specification, which selects nothing"
                                     : nullptr;
}

static const np_op ops[] = {
    {"Slice", 1, 5, NP_ANY_TYPE, "starts:I ends:I axes:I", decode_slice, infer_slice, run_slice,
     sizeof(np_slice_params),
     NP_DATA_MOVEMENT | NP_EXTRACTS_SLICE | NP_NAMES_AXIS | NP_HAS_AXES_TRAIT,
     .describe_deviation = describe_slice_deviation, .layout = {NP_PROPAGATE_SLICE, 1},
     .shape_operands = {[1] = "starts", [2] = "ends", [3] = "axes", [4] = "steps"},
     .range_rule = NP_RANGE_COPY, .input_roles = {[NP_STRUCTURAL_INPUT] = NP_INPUTS_FROM(1)}},
};

NP_DEFINE_FAMILY(slice, ops);

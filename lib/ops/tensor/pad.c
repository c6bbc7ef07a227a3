/* Implements Pad. Negative pads crop, and cropping precedes reflection and wrapping. */
#include "kernels/data_movement.h"
#include "ops/operands.h"
#include "ops/params.h"

static nnpar_status decode_fill(np_call *call, np_pad_params *params)
{
    nnpar_dtype dtype = np_get_compute_dtype(call->in[0]->dtype);
    double fill_value = 0;
    NP_TRY(np_read_float_operand(call, "value", 2, &fill_value));
    if (call->x[2] && call->x[2]->count == 1) {
        np_convert_elements(call->x[2]->dtype, call->x[2]->data, dtype, &params->fill, 1);
    } else {
        np_store_doubles(dtype, &params->fill, 0, 1, 1, &fill_value);
    }
    return NNPAR_OK;
}

static nnpar_status decode_pad(np_call *call)
{
    np_pad_params *params = call->params;
    int rank = call->in[0]->shape.rank;
    int mode;
    np_list pads;
    np_list axis_list;
    NP_TRY(np_read_enum_attribute(call, "mode", "constant reflect edge wrap", &mode));
    NP_TRY(np_read_required_list(call, "pads", 1, &pads));
    NP_TRY(np_read_list_operand(call, nullptr, 3, &axis_list));
    params->mode = (np_pad_mode)mode;
    if (!pads.has_known_length || axis_list.unknown) {
        for (int axis = 0; axis < rank; axis++) {
            params->unknown[axis] = np_dim_derive(pads.unknown, axis_list.unknown);
        }
        return NNPAR_OK;
    }
    size_t count = axis_list.is_present ? axis_list.count : (size_t)rank;
    if (pads.count != 2 * count) {
        return NP_MALFORMED(call, "pads has %zu entries; expected 2 for each of %zu axes",
                            pads.count, count);
    }
    int axes[NNPAR_MAX_RANK];
    NP_TRY(np_list_resolve_axes(call, &axis_list, count, axes));
    for (size_t i = 0; i < pads.count; i++) {
        int axis = axes[i % count];
        (i < count ? params->begin : params->end)[axis] =
            NP_MIN(NP_MAX(pads.ints[i], -NP_MAX_DIM), NP_MAX_DIM);
        if (pads.unknowns[i]) {
            params->unknown[axis] = np_dim_derive(params->unknown[axis], pads.unknowns[i]);
        }
    }
    return decode_fill(call, params);
}

static int64_t get_cropped_length(const np_pad_params *params, int axis, int64_t length)
{
    return length + NP_MIN(params->begin[axis], 0) + NP_MIN(params->end[axis], 0);
}

static nnpar_status infer_pad(np_call *call)
{
    const np_pad_params *params = call->params;
    np_shape *shape = &call->out[0].shape;
    for (int axis = 0; axis < shape->rank; axis++) {
        int64_t length = shape->dims[axis];
        int64_t added = params->begin[axis] + params->end[axis];
        if (params->unknown[axis] || !np_dim_is_known(length)) {
            shape->dims[axis] = params->unknown[axis] || added
                                    ? np_dim_derive(params->unknown[axis], length)
                                    : length;
            continue;
        }
        shape->dims[axis] = length + added;
        bool is_source_empty =
            params->mode != NP_PAD_CONSTANT && get_cropped_length(params, axis, length) <= 0;
        if (length + added < 0 || (is_source_empty && length + added > 0)) {
            return NP_MALFORMED(
                call,
                "pads %lld and %lld crop all %lld elements of axis %d; expected a non-negative "
                "output length, and at least 1 remaining input element unless mode='constant'",
                (long long)params->begin[axis], (long long)params->end[axis], (long long)length,
                axis);
        }
    }
    return NNPAR_OK;
}

static void pad_with_constant(np_call *call, np_pad_params *params)
{
    nnpar_tensor fill = {.dtype = call->y[0]->dtype, .count = 1, .data = &params->fill};
    np_expand_tensor(call->ctx, &fill, call->y[0]);
    np_shape cropped = call->x[0]->shape;
    np_view from = np_make_dense_view(&cropped);
    np_view to = np_make_dense_view(&call->y[0]->shape);
    for (int axis = 0; axis < cropped.rank; axis++) {
        cropped.dims[axis] = get_cropped_length(params, axis, cropped.dims[axis]);
        if (cropped.dims[axis] <= 0) {
            return;
        }
        from.first += NP_MAX(-params->begin[axis], 0) * from.strides[axis];
        to.first += NP_MAX(params->begin[axis], 0) * to.strides[axis];
    }
    np_copy_view(call->ctx, &cropped, call->x[0], &from, call->y[0], &to);
}

int64_t np_get_pad_source_index(np_pad_mode mode, int64_t position, int64_t length)
{
    if (mode == NP_PAD_EDGE || length == 1) {
        return NP_MIN(NP_MAX(position, 0), length - 1);
    }
    int64_t period = mode == NP_PAD_WRAP ? length : 2 * length - 2;
    position = (position % period + period) % period;
    return position < length ? position : period - position;
}

/* Replaces `*padded` with a copy that is padded on `axis`. */
static nnpar_status pad_axis(np_call *call, const np_pad_params *params, int axis,
                             nnpar_tensor **padded)
{
    np_shape shape = (*padded)->shape;
    int64_t cropped = get_cropped_length(params, axis, shape.dims[axis]);
    shape.dims[axis] = call->out[0].shape.dims[axis];
    int64_t *positions;
    NP_CALL_NEW(call, positions, (size_t)shape.dims[axis]);
    for (int64_t i = 0; i < shape.dims[axis]; i++) {
        positions[i] =
            NP_MAX(-params->begin[axis], 0) +
            np_get_pad_source_index(params->mode, i - NP_MAX(params->begin[axis], 0), cropped);
    }
    nnpar_tensor *next;
    NP_TRY(np_call_new_tensor(call, call->out[0].dtype, &shape, &next));
    np_gather_slices(call->ctx, *padded, axis, positions, (size_t)shape.dims[axis], next);
    np_tensor_replace(padded, next);
    return NNPAR_OK;
}

static nnpar_status run_pad(np_call *call)
{
    np_pad_params *params = call->params;
    if (params->mode == NP_PAD_CONSTANT || np_shape_count_elements(&call->out[0].shape) == 0) {
        NP_TRY(np_call_new_tensor(call, call->out[0].dtype, &call->out[0].shape, &call->y[0]));
        pad_with_constant(call, params);
        return NNPAR_OK;
    }
    call->y[0] = nnpar_tensor_retain(call->x[0]);
    /* Process shrinking axes first, so that no intermediate is larger than both input and output.
     */
    for (int grows = 0; grows <= 1; grows++) {
        for (int axis = call->out[0].shape.rank - 1; axis >= 0; axis--) {
            bool changes = params->begin[axis] || params->end[axis];
            if (changes && (params->begin[axis] + params->end[axis] > 0) == grows) {
                NP_TRY(pad_axis(call, params, axis, &call->y[0]));
            }
        }
    }
    return NNPAR_OK;
}

static const np_op ops[] = {
    {"Pad", 1, 4, NP_ANY_TYPE, "mode:s pads:I value:f", decode_pad, infer_pad, run_pad,
     sizeof(np_pad_params), NP_ALLOCATES_OUTPUTS | NP_NAMES_AXIS | NP_HAS_AXES_TRAIT,
     .layout = {NP_PROPAGATE_PAD, 1}, .shape_operands = {[1] = "pads", [3] = "axes"},
     .range_rule = NP_RANGE_PAD,
     .input_roles = {[NP_STRUCTURAL_INPUT] = NP_INPUTS_FROM(1), [NP_SCALAR_INPUT] = 1 << 2},
     .backward_rule = NP_BACKWARD_DATA_MOVEMENT},
};

NP_DEFINE_FAMILY(pad, ops);

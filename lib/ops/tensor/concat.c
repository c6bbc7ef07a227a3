/* Implements Concat and Split. */
#include "kernels/data_movement.h"
#include "ops/operands.h"

static nnpar_status decode_concat(np_call *call)
{
    if (!np_find_attribute(call, "axis")) {
        return NP_MALFORMED(call, "attribute 'axis' is missing; expected an integer");
    }
    return np_read_axis_attribute(call, "axis", 0, call->params);
}

static bool concat_shape(np_shape *joined, const np_shape *part, int concat_axis)
{
    bool is_compatible = part->rank == joined->rank;
    for (int axis = 0; is_compatible && axis < joined->rank; axis++) {
        int64_t *dim = &joined->dims[axis];
        is_compatible = axis == concat_axis || !np_dims_conflict(*dim, part->dims[axis]);
        if (axis == concat_axis) {
            *dim = np_dim_add(*dim, part->dims[axis]);
        } else if (np_dim_is_known(part->dims[axis]) || np_dim_is_data_dependent(*dim)) {
            *dim = part->dims[axis];
        }
    }
    return is_compatible;
}

static nnpar_status infer_concat(np_call *call)
{
    int concat_axis = *(const int *)call->params;
    for (size_t i = 1; i < call->node->input_count; i++) {
        if (!concat_shape(&call->out[0].shape, &call->in[i]->shape, concat_axis)) {
            return NP_MALFORMED(call,
                                "cannot concatenate shapes %s and %s on axis %d; expected equal "
                                "ranks, and equal dimensions on all other axes",
                                NP_SHAPE_TEXT(&call->in[0]->shape),
                                NP_SHAPE_TEXT(&call->in[i]->shape), concat_axis);
        }
    }
    return NNPAR_OK;
}

static nnpar_status run_concat(np_call *call)
{
    int concat_axis = *(const int *)call->params;
    np_view to = np_make_dense_view(&call->y[0]->shape);
    for (size_t i = 0; i < call->node->input_count; i++) {
        const nnpar_tensor *part = call->x[i];
        np_view from = np_make_dense_view(&part->shape);
        np_copy_view(call->ctx, &part->shape, part, &from, call->y[0], &to);
        to.first += part->shape.dims[concat_axis] * to.strides[concat_axis];
    }
    return NNPAR_OK;
}

typedef struct {
    int axis;
    np_list lengths; /* if absent, all parts except the last have equal length */
} split_params;

static nnpar_status decode_split(np_call *call)
{
    split_params *params = call->params;
    size_t part_count = call->node->output_count;
    NP_TRY(np_read_axis_attribute(call, "axis", 0, &params->axis));
    NP_TRY(np_read_list_operand(call, "split", 1, &params->lengths));
    params->lengths.is_present &= params->lengths.count > 0 || !params->lengths.has_known_length;
    if (params->lengths.count > 0 && params->lengths.count != part_count) {
        return NP_MALFORMED(call, "'split' must have %zu entries (the output count), got %zu",
                            part_count, params->lengths.count);
    }
    int64_t declared_count = np_get_int_attribute(call, "num_outputs", (int64_t)part_count);
    if (declared_count != (int64_t)part_count) {
        return NP_MALFORMED(call, "'num_outputs' must be %zu (the output count), got %lld",
                            part_count, (long long)declared_count);
    }
    return NNPAR_OK;
}

static int64_t get_equal_split_length(int64_t length, int64_t part_count, int64_t part)
{
    int64_t chunk_length = (length + part_count - 1) / part_count;
    return np_dim_is_known(length) ? NP_MIN(chunk_length, NP_MAX(length - part * chunk_length, 0))
                                   : np_dim_derive(length, 0);
}

static nnpar_status infer_split(np_call *call)
{
    const split_params *params = call->params;
    int64_t length = call->in[0]->shape.dims[params->axis];
    int64_t total = 0;
    for (size_t i = 0; i < call->node->output_count; i++) {
        int64_t *dim = &call->out[i].shape.dims[params->axis];
        *dim = params->lengths.is_present
                   ? params->lengths.unknown
                   : get_equal_split_length(length, (int64_t)call->node->output_count, (int64_t)i);
        if (params->lengths.count > 0) {
            NP_TRY(np_list_get_dim(call, &params->lengths, i, dim));
        }
        total = np_dim_add(total, *dim);
    }
    if (np_dims_conflict(total, length)) {
        return NP_MALFORMED(call, "the split lengths sum to %lld; expected the axis length %lld",
                            (long long)total, (long long)length);
    }
    return NNPAR_OK;
}

static nnpar_status run_split(np_call *call)
{
    int split_axis = ((const split_params *)call->params)->axis;
    np_view from = np_make_dense_view(&call->x[0]->shape);
    for (size_t i = 0; i < call->node->output_count; i++) {
        const np_shape *part = &call->out[i].shape;
        np_view to = np_make_dense_view(part);
        if (call->y[i]) {
            np_copy_view(call->ctx, part, call->x[0], &from, call->y[i], &to);
        }
        from.first += part->dims[split_axis] * from.strides[split_axis];
    }
    return NNPAR_OK;
}

static const np_op ops[] = {
    {"Concat", 1, NP_VARIADIC, NP_ANY_TYPE, "axis:i", decode_concat, infer_concat, run_concat,
     sizeof(int),
     NP_DATA_MOVEMENT | NP_MERGES_BRANCHES | NP_IDENTITY_IF_ONE_INPUT | NP_REARRANGES |
         NP_NAMES_AXIS | NP_HAS_AXES_TRAIT,
     NP_ALL_INPUTS, .layout = {NP_PROPAGATE_AXIS, NP_INPUTS_FROM(0)}, .range_rule = NP_RANGE_CONCAT,
     .scaling_rule = NP_SCALING_CONCAT},
    {"Split", 1, 2, NP_ANY_TYPE, "axis:i num_outputs:i split:I", decode_split, infer_split,
     run_split, sizeof(split_params),
     NP_DATA_MOVEMENT | NP_IDENTITY_IF_SAME_SHAPE | NP_EXTRACTS_SLICE | NP_NAMES_AXIS |
         NP_HAS_AXES_TRAIT,
     .extra_outputs = NP_VARIADIC, .layout = {NP_PROPAGATE_AXIS, 1},
     .shape_operands = {[1] = "split"}, .range_rule = NP_RANGE_COPY,
     .input_roles = {[NP_STRUCTURAL_INPUT] = NP_INPUTS_FROM(1), [NP_SIZE_LIST_INPUT] = 1 << 1},
     .scaling_rule = NP_SCALING_SPLIT},
};

NP_DEFINE_FAMILY(concat, ops);

/* Implements Tile and Expand. */
#include "kernels/data_movement.h"
#include "ops/operands.h"

/* The parameter is a shape: the repeats for Tile, or the broadcast shape for Expand. */
static nnpar_status decode_shape(np_call *call)
{
    np_list list;
    NP_TRY(np_read_list_operand(call, nullptr, 1, &list));
    if (!list.has_known_length && np_node_is_op(call->node, "Tile")) {
        *(np_shape *)call->params = np_make_unknown_shape(call->in[0]->shape.rank, list.unknown);
        return NNPAR_OK;
    }
    return np_list_to_shape(call, &list, call->params);
}

static nnpar_status infer_tile(np_call *call)
{
    const np_shape *repeats = call->params;
    np_shape *shape = &call->out[0].shape;
    if (repeats->rank != shape->rank) {
        return NP_MALFORMED(call, "repeats has %d entries; expected one per axis of input shape %s",
                            repeats->rank, NP_SHAPE_TEXT(shape));
    }
    for (int axis = 0; axis < shape->rank; axis++) {
        shape->dims[axis] = np_dim_multiply(shape->dims[axis], repeats->dims[axis]);
    }
    return NNPAR_OK;
}

static nnpar_status run_tile(np_call *call)
{
    np_tile_tensor(call->ctx, call->x[0], call->y[0]);
    return NNPAR_OK;
}

static nnpar_status infer_expand(np_call *call)
{
    const np_shape *other = call->params;
    if (other->rank == NP_UNKNOWN_RANK) {
        call->out[0].shape = *other;
        return NNPAR_OK;
    }
    return np_shape_broadcast(call->ctx, &call->out[0].shape, other);
}

static nnpar_status run_expand(np_call *call)
{
    np_expand_tensor(call->ctx, call->x[0], call->y[0]);
    return NNPAR_OK;
}

static const np_op ops[] = {
    {"Tile", 2, 2, NP_ANY_TYPE, "", decode_shape, infer_tile, run_tile, sizeof(np_shape),
     NP_DATA_MOVEMENT | NP_IDENTITY_IF_SAME_SHAPE | NP_EXPANDS | NP_NAMES_AXIS | NP_HAS_AXES_TRAIT,
     .layout = {NP_PROPAGATE_REPEATS, 1}, .shape_operands = {[1] = "repeats"},
     .range_rule = NP_RANGE_COPY, .input_roles = {[NP_STRUCTURAL_INPUT] = NP_INPUTS_FROM(1)}},
    {"Expand", 2, 2, NP_ANY_TYPE, "", decode_shape, infer_expand, run_expand, sizeof(np_shape),
     NP_DATA_MOVEMENT | NP_IDENTITY_IF_SAME_SHAPE | NP_EXPANDS | NP_NAMES_AXIS,
     .layout = {NP_PROPAGATE_REPEATS, 1}, .shape_operands = {[1] = "shape"},
     .range_rule = NP_RANGE_COPY,
     .input_roles = {[NP_STRUCTURAL_INPUT] = NP_INPUTS_FROM(1), [NP_SHAPE_INPUT] = 1 << 1}},
};

NP_DEFINE_FAMILY(tile, ops);

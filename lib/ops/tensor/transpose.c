/* Implements Transpose, DepthToSpace and SpaceToDepth. */
#include "kernels/data_movement.h"
#include "ops/operands.h"
#include "ops/params.h"

static nnpar_status decode_transpose(np_call *call)
{
    int *order = call->params;
    int rank = call->in[0]->shape.rank;
    np_list perm;
    NP_TRY(np_read_list_operand(call, "perm", NP_NO_INPUT, &perm));
    for (int axis = 0; axis < rank; axis++) {
        order[axis] = rank - 1 - axis;
    }
    return perm.is_present ? np_list_resolve_axes(call, &perm, (size_t)rank, order) : NNPAR_OK;
}

static nnpar_status infer_transpose(np_call *call)
{
    call->out[0].shape = np_shape_permute(&call->in[0]->shape, call->params);
    return NNPAR_OK;
}

static nnpar_status run_transpose(np_call *call)
{
    np_transpose_tensor(call->ctx, call->x[0], &call->x[0]->shape, call->params, call->y[0]);
    return NNPAR_OK;
}

static nnpar_status decode_blocks(np_call *call)
{
    np_block_params *params = call->params;
    int mode;
    NP_TRY(np_read_enum_attribute(call, "mode", "DCR CRD", &mode));
    *params = (np_block_params){np_get_int_attribute(call, "blocksize", 0), mode == 1};
    if (params->block < 1 || params->block > INT16_MAX) {
        return NP_MALFORMED(call, "attribute 'blocksize' is required and must be 1 to %d, got %lld",
                            INT16_MAX, (long long)params->block);
    }
    return np_require_rank(call, 0, 4, 4);
}

static nnpar_status divide_dim(const np_call *call, int64_t divisor, int64_t *dim)
{
    if (np_dim_is_known(*dim) && *dim % divisor != 0) {
        return NP_MALFORMED(call,
                            "dimension %lld of input shape %s must be divisible by %lld, as "
                            "attribute 'blocksize' requires",
                            (long long)*dim, NP_SHAPE_TEXT(&call->in[0]->shape),
                            (long long)divisor);
    }
    *dim = np_dim_is_known(*dim) ? *dim / divisor : np_dim_derive(*dim, 0);
    return NNPAR_OK;
}

static nnpar_status infer_depth_to_space(np_call *call)
{
    int64_t block = ((const np_block_params *)call->params)->block;
    int64_t *dims = call->out[0].shape.dims;
    dims[2] = np_dim_multiply(dims[2], block);
    dims[3] = np_dim_multiply(dims[3], block);
    return divide_dim(call, block * block, &dims[1]);
}

static nnpar_status run_depth_to_space(np_call *call)
{
    const np_block_params *params = call->params;
    const int64_t *in = call->x[0]->shape.dims;
    int64_t channels = call->y[0]->shape.dims[1];
    int64_t block = params->block;
    if (params->channels_outermost) {
        np_transpose_tensor(call->ctx, call->x[0],
                            &(np_shape){6, {in[0], channels, block, block, in[2], in[3]}},
                            (const int[]){0, 1, 4, 2, 5, 3}, call->y[0]);
    } else {
        np_transpose_tensor(call->ctx, call->x[0],
                            &(np_shape){6, {in[0], block, block, channels, in[2], in[3]}},
                            (const int[]){0, 3, 4, 1, 5, 2}, call->y[0]);
    }
    return NNPAR_OK;
}

static nnpar_status infer_space_to_depth(np_call *call)
{
    int64_t block = ((const np_block_params *)call->params)->block;
    int64_t *dims = call->out[0].shape.dims;
    dims[1] = np_dim_multiply(dims[1], block * block);
    NP_TRY(divide_dim(call, block, &dims[2]));
    return divide_dim(call, block, &dims[3]);
}

static nnpar_status run_space_to_depth(np_call *call)
{
    static const int orders[2][6] = {{0, 3, 5, 1, 2, 4}, {0, 1, 3, 5, 2, 4}}; /* DCR, CRD */
    const np_block_params *params = call->params;
    int64_t block = params->block;
    const int64_t *in = call->x[0]->shape.dims;
    np_shape blocks = {6, {in[0], in[1], in[2] / block, block, in[3] / block, block}};
    np_transpose_tensor(call->ctx, call->x[0], &blocks, orders[params->channels_outermost],
                        call->y[0]);
    return NNPAR_OK;
}

static const np_op ops[] = {
    {"Transpose", 1, 1, NP_ANY_TYPE, "perm:I", decode_transpose, infer_transpose, run_transpose,
     NNPAR_MAX_RANK * sizeof(int),
     NP_DATA_MOVEMENT | NP_REARRANGES | NP_PRESERVES_TASK | NP_NAMES_AXIS | NP_HAS_AXES_TRAIT,
     .layout = {NP_PROPAGATE_TRANSPOSE, 1}, .range_rule = NP_RANGE_COPY},
    {"DepthToSpace", 1, 1, NP_ANY_TYPE, "blocksize:i mode:s", decode_blocks, infer_depth_to_space,
     run_depth_to_space, sizeof(np_block_params), .flags = NP_NAMES_AXIS,
     .layout = {NP_PROPAGATE_IMAGE, 1}, .range_rule = NP_RANGE_COPY,
     .backward_rule = NP_BACKWARD_DATA_MOVEMENT},
    {"SpaceToDepth", 1, 1, NP_ANY_TYPE, "blocksize:i mode:s", decode_blocks, infer_space_to_depth,
     run_space_to_depth, sizeof(np_block_params), .flags = NP_NAMES_AXIS,
     .layout = {NP_PROPAGATE_IMAGE, 1}, .range_rule = NP_RANGE_COPY,
     .backward_rule = NP_BACKWARD_DATA_MOVEMENT},
};

NP_DEFINE_FAMILY(transpose, ops);

/* Implements LpNormalization, GlobalLpPool and LRN. */
#include "kernels/normalize.h"
#include "ops/axis_rules.h"
#include "ops/operands.h"

typedef struct {
    int axis;
    int64_t p;
} lp_params;

static nnpar_status decode_lp_normalization(np_call *call)
{
    lp_params *params = call->params;
    params->p = np_get_int_attribute(call, "p", 2);
    if (params->p != 1 && params->p != 2) {
        return NP_MALFORMED(call, "attribute 'p' must be 1 or 2, got %lld", (long long)params->p);
    }
    return np_read_axis_attribute(call, "axis", -1, &params->axis);
}

static nnpar_status run_lp_normalization(np_call *call)
{
    const lp_params *params = call->params;
    np_lines lines = np_get_axis_lines(&call->x[0]->shape, params->axis, params->axis + 1);
    return np_divide_by_norms(call->ctx, lines, (double)params->p, call->x[0], call->y[0]);
}

static nnpar_status decode_global_lp_pool(np_call *call)
{
    lp_params *params = call->params;
    *params = (lp_params){2, np_get_int_attribute(call, "p", 2)};
    return params->p < 1 ? NP_MALFORMED(call, "attribute 'p' must be positive, got %lld",
                                        (long long)params->p)
                         : np_require_rank(call, 0, 2, NNPAR_MAX_RANK);
}

static nnpar_status infer_global_lp_pool(np_call *call)
{
    for (int axis = 2; axis < call->out[0].shape.rank; axis++) {
        call->out[0].shape.dims[axis] = 1;
    }
    return NNPAR_OK;
}

static nnpar_status run_global_lp_pool(np_call *call)
{
    const lp_params *params = call->params;
    const np_shape *shape = &call->x[0]->shape;
    return np_compute_line_norms(call->ctx, np_get_axis_lines(shape, params->axis, shape->rank),
                                 (double)params->p, call->x[0], call->y[0]);
}

static nnpar_status decode_lrn(np_call *call)
{
    np_local_response *params = call->params;
    *params = (np_local_response){
        .size = np_get_int_attribute(call, "size", 0),
        .alpha = np_get_float_attribute(call, "alpha", 1e-4F),
        .beta = np_get_float_attribute(call, "beta", 0.75F),
        .bias = np_get_float_attribute(call, "bias", 1),
        .x = call->x[0],
    };
    return params->size < 1
               ? NP_MALFORMED(call, "attribute 'size' is required and must be positive, got %lld",
                              (long long)params->size)
               : np_require_rank(call, 0, 2, NNPAR_MAX_RANK);
}

static nnpar_status run_lrn(np_call *call)
{
    np_local_response *job = call->params;
    job->y = call->y[0];
    return np_compute_lrn(
        call->ctx,
        np_get_axis_lines(&job->y->shape, np_get_channel_axis(call), np_get_channel_axis(call) + 1),
        job);
}

static const np_op ops[] = {
    {"GlobalLpPool", 1, 1, NP_FLOATING, "p:i", decode_global_lp_pool, infer_global_lp_pool,
     run_global_lp_pool, sizeof(lp_params), .layout = {NP_PROPAGATE_IMAGE, 1},
     .range_rule = NP_RANGE_NORM},
    {"LRN", 1, 1, NP_FLOATING, "alpha:f beta:f bias:f size:i", decode_lrn, nullptr, run_lrn,
     sizeof(np_local_response), .layout = {NP_PROPAGATE_IMAGE, 1, .native = true},
     .range_rule = NP_RANGE_MIXING, .backward_rule = NP_BACKWARD_IDENTITY},
    {"LpNormalization", 1, 1, NP_FLOATING, "axis:i p:i", decode_lp_normalization, nullptr,
     run_lp_normalization, sizeof(lp_params), .flags = NP_NAMES_AXIS,
     .layout = {NP_PROPAGATE_AXIS, 1, -1}, .range_rule = NP_RANGE_MIXING,
     .backward_rule = NP_BACKWARD_IDENTITY},
};

NP_DEFINE_FAMILY(norm, ops);

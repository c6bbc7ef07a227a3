/* Implements the reductions and the global pooling operators, which reduce the spatial axes. */
#include "kernels/reduce.h"
#include "ops/axis_rules.h"
#include "ops/operands.h"
#include "ops/params.h"

#include <math.h>

static uint32_t get_all_axes_mask(const np_call *call)
{
    return (1U << call->in[0]->shape.rank) - 1;
}

static nnpar_status decode_reduce(np_call *call)
{
    np_reduce_params *params = call->params;
    np_list axes;
    NP_TRY(np_read_list_operand(call, "axes", 1, &axes));
    params->keep_dims = np_get_int_attribute(call, "keepdims", 1) != 0;
    params->unknown = axes.unknown;
    if (axes.count == 0 || axes.unknown) {
        params->axes =
            np_get_int_attribute(call, "noop_with_empty_axes", 0) ? 0 : get_all_axes_mask(call);
        return NNPAR_OK;
    }
    for (size_t i = 0; i < axes.count; i++) { /* duplicate axes are allowed */
        int axis;
        NP_TRY(np_resolve_axis(call->ctx, axes.ints[i], call->in[0]->shape.rank, &axis));
        params->axes |= 1U << axis;
    }
    return NNPAR_OK;
}

static nnpar_status decode_global_pool(np_call *call)
{
    *(np_reduce_params *)call->params = (np_reduce_params){
        .axes = get_all_axes_mask(call) & ~(1U | 1U << np_get_channel_axis(call)),
        .keep_dims = true};
    return np_require_rank(call, 0, 2, NNPAR_MAX_RANK);
}

static nnpar_status infer_reduce(np_call *call)
{
    const np_reduce_params *params = call->params;
    const np_shape *x = &call->in[0]->shape;
    np_shape *y = &call->out[0].shape;
    if (params->unknown) {
        *y = np_make_unknown_shape(params->keep_dims ? x->rank : NP_UNKNOWN_RANK, NP_DIM_FROM_DATA);
        return NNPAR_OK;
    }
    y->rank = 0;
    for (int axis = 0; axis < x->rank; axis++) {
        bool reduced = np_has_axis(params->axes, axis);
        if (!reduced || params->keep_dims) {
            y->dims[y->rank++] = reduced ? 1 : x->dims[axis];
        }
    }
    return NNPAR_OK;
}

static nnpar_status run_reduce(np_call *call)
{
    const np_reduce_params *params = call->params;
    const np_executor *executor = call->executor;
    return np_reduce_axes(call->ctx, executor->tier, executor->buffer_pool,
                          *(const np_reduction *)call->op->detail, call->x[0], params->axes,
                          call->y[0]);
}

static const char *describe_reduce_deviation(const np_call *call)
{
    np_reduction reduction = *(const np_reduction *)call->op->detail;
    bool empty = np_shape_count_elements(&call->in[0]->shape) == 0;
    if (empty && reduction == NP_REDUCE_MEAN) {
        return "the specification leaves the mean of an empty tensor undefined; ONNX Runtime "
               "returns 0, and nnparity NaN";
    }
    bool is_min_or_max = reduction == NP_REDUCE_MAX || reduction == NP_REDUCE_MIN;
    return is_min_or_max && np_input_contains(call, NAN) ? NP_NAN_DEVIATION : nullptr;
}

#define REDUCE(type, types, reduction, extra_flags)                                             \
    type, 1, 2, types, "axes:I keepdims:i noop_with_empty_axes:i", decode_reduce, infer_reduce, \
        run_reduce, sizeof(np_reduce_params), .describe_deviation = describe_reduce_deviation,  \
        .detail = &(const np_reduction){reduction}, .flags = NP_NAMES_AXIS | (extra_flags),     \
        .layout = {NP_PROPAGATE_REDUCE, 1}, .shape_operands = {[1] = "axes"},                   \
        .input_roles = {[NP_STRUCTURAL_INPUT] = NP_INPUTS_FROM(1)}

#define GLOBAL_POOL(type, reduction)                                               \
    type, 1, 1, NP_FLOATING, "", decode_global_pool, infer_reduce, run_reduce,     \
        sizeof(np_reduce_params), .describe_deviation = describe_reduce_deviation, \
        .detail = &(const np_reduction){reduction},                                \
        .layout = {NP_PROPAGATE_IMAGE, 1, .native = true}

static const np_op ops[] = {
    {REDUCE("ReduceL1", NP_NUMERIC, NP_REDUCE_L1, NP_HAS_AXES_TRAIT), .range_rule = NP_RANGE_NORM},
    {REDUCE("ReduceL2", NP_NUMERIC, NP_REDUCE_L2, NP_HAS_AXES_TRAIT), .range_rule = NP_RANGE_NORM},
    {REDUCE("ReduceLogSum", NP_NUMERIC, NP_REDUCE_LOG_SUM, 0), .range_rule = NP_RANGE_LOG_SUM},
    {REDUCE("ReduceLogSumExp", NP_NUMERIC, NP_REDUCE_LOG_SUM_EXP, 0),
     .range_rule = NP_RANGE_MIXING},
    {REDUCE("ReduceMax", NP_ANY_TYPE, NP_REDUCE_MAX, NP_SELECTS_EXTREMUM | NP_HAS_AXES_TRAIT),
     .range_rule = NP_RANGE_COPY, .scaling_rule = NP_SCALING_REDUCE,
     .backward_rule = NP_BACKWARD_REDUCE},
    {REDUCE("ReduceMean", NP_NUMERIC, NP_REDUCE_MEAN, NP_HAS_AXES_TRAIT),
     .range_rule = NP_RANGE_MEAN, .scaling_rule = NP_SCALING_REDUCE,
     .backward_rule = NP_BACKWARD_REDUCE},
    {REDUCE("ReduceMin", NP_ANY_TYPE, NP_REDUCE_MIN, NP_SELECTS_EXTREMUM | NP_HAS_AXES_TRAIT),
     .range_rule = NP_RANGE_COPY, .scaling_rule = NP_SCALING_REDUCE,
     .backward_rule = NP_BACKWARD_REDUCE},
    {REDUCE("ReduceProd", NP_NUMERIC, NP_REDUCE_PRODUCT, NP_HAS_AXES_TRAIT),
     .range_rule = NP_RANGE_UNRESTRICTED},
    {REDUCE("ReduceSum", NP_NUMERIC, NP_REDUCE_SUM, NP_HAS_AXES_TRAIT),
     .range_rule = NP_RANGE_TOTAL, .scaling_rule = NP_SCALING_REDUCE,
     .backward_rule = NP_BACKWARD_REDUCE},
    {REDUCE("ReduceSumSquare", NP_NUMERIC, NP_REDUCE_SUM_SQUARE, 0), .range_rule = NP_RANGE_NORM},
    {GLOBAL_POOL("GlobalAveragePool", NP_REDUCE_MEAN), .flags = NP_HOMOGENEOUS,
     .range_rule = NP_RANGE_MEAN, .backward_rule = NP_BACKWARD_REDUCE},
    {GLOBAL_POOL("GlobalMaxPool", NP_REDUCE_MAX), .flags = NP_SELECTS_EXTREMUM | NP_HOMOGENEOUS,
     .range_rule = NP_RANGE_COPY, .backward_rule = NP_BACKWARD_REDUCE},
};

NP_DEFINE_FAMILY(reduce, ops);

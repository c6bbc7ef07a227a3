/* Implements ArgMax, ArgMin and TopK. */
#include "kernels/topk.h"
#include "ops/operands.h"

typedef struct {
    int axis;
    bool keep_dims;
    np_ranking ranking; /* `k` may be an unknown dimension */
} top_k_params;

static nnpar_status decode_arg_reduce(np_call *call)
{
    top_k_params *params = call->params;
    params->keep_dims = np_get_int_attribute(call, "keepdims", 1) != 0;
    params->ranking =
        (np_ranking){.k = 1,
                     .smallest = np_node_is_op(call->node, "ArgMin"),
                     .prefer_last = np_get_int_attribute(call, "select_last_index", 0) != 0};
    return np_read_axis_attribute(call, "axis", 0, &params->axis);
}

/* The output is always sorted, which is also valid for sorted=0. */
static nnpar_status decode_top_k(np_call *call)
{
    top_k_params *params = call->params;
    np_list k;
    NP_TRY(np_read_required_list(call, "k", 1, &k));
    if (k.has_known_length && k.count != 1) {
        return NP_MALFORMED(call, "'k' must have 1 element, got %zu", k.count);
    }
    params->keep_dims = true;
    params->ranking =
        (np_ranking){.k = k.unknown, .smallest = np_get_int_attribute(call, "largest", 1) == 0};
    if (k.has_known_length) {
        NP_TRY(np_list_get_dim(call, &k, 0, &params->ranking.k));
    }
    return np_read_axis_attribute(call, "axis", -1, &params->axis);
}

static nnpar_status infer_top_k(np_call *call)
{
    const top_k_params *params = call->params;
    np_shape *shape = &call->out[0].shape;
    int64_t length = shape->dims[params->axis];
    if (np_dim_is_known(length) && params->ranking.k > length) {
        return NP_MALFORMED(call, "k=%lld exceeds the axis length; expected at most %lld",
                            (long long)params->ranking.k, (long long)length);
    }
    shape->dims[params->axis] = params->ranking.k;
    shape->rank -= !params->keep_dims;
    for (int axis = params->axis; axis < shape->rank && !params->keep_dims; axis++) {
        shape->dims[axis] = shape->dims[axis + 1];
    }
    call->out[call->op->extra_outputs] = (np_value_info){.dtype = NNPAR_INT64, .shape = *shape};
    return NNPAR_OK;
}

static nnpar_status run_top_k(np_call *call)
{
    top_k_params *params = call->params;
    params->ranking.x = call->x[0];
    params->ranking.values = call->op->extra_outputs ? call->y[0] : nullptr;
    params->ranking.indices = call->y[call->op->extra_outputs];
    return np_select_top_k(call->ctx,
                           np_get_axis_lines(&call->x[0]->shape, params->axis, params->axis + 1),
                           &params->ranking);
}

static const np_op ops[] = {
    {"ArgMax", 1, 1, NP_NUMERIC, "axis:i keepdims:i select_last_index:i", decode_arg_reduce,
     infer_top_k, run_top_k, sizeof(top_k_params),
     .flags = NP_DISCONTINUOUS | NP_SELECTS_BY_RANK | NP_ARG_REDUCTION | NP_NAMES_AXIS |
              NP_HAS_AXES_TRAIT,
     .layout = {NP_PROPAGATE_ARG_REDUCE, 1}, .range_rule = NP_RANGE_MIXING},
    {"ArgMin", 1, 1, NP_NUMERIC, "axis:i keepdims:i select_last_index:i", decode_arg_reduce,
     infer_top_k, run_top_k, sizeof(top_k_params),
     .flags = NP_DISCONTINUOUS | NP_SELECTS_BY_RANK | NP_ARG_REDUCTION | NP_NAMES_AXIS |
              NP_HAS_AXES_TRAIT,
     .layout = {NP_PROPAGATE_ARG_REDUCE, 1}, .range_rule = NP_RANGE_MIXING},
    {"TopK", 1, 2, NP_NUMERIC, "axis:i k:i largest:i sorted:i", decode_top_k, infer_top_k,
     run_top_k, sizeof(top_k_params), .extra_outputs = 1,
     .flags = NP_DISCONTINUOUS | NP_SELECTS_BY_RANK | NP_FILTERS_DETECTIONS | NP_NAMES_AXIS |
              NP_HAS_AXES_TRAIT,
     .layout = {NP_PROPAGATE_AXIS, 1, -1}, .shape_operands = {[1] = "k"},
     .range_rule = NP_RANGE_COPY, .input_roles = {[NP_STRUCTURAL_INPUT] = NP_INPUTS_FROM(1)}},
};

NP_DEFINE_FAMILY(rank, ops);

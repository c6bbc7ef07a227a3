/* Rewrites of Softmax and the reductions. */
#include "faults/hypothesis.h"
#include "ops/params.h"
#include "transform/rewrites/node_builders.h"

#include <string.h>

static const char *emit_softmax(np_rewrite_site *site, const char *x, int axis)
{
    if (!x) {
        return nullptr;
    }
    np_pending_node *softmax = NP_ADD_NODE(site->rw, site->node->op_type, site->stem, x);
    np_set_int_attribute(site->rw, softmax, "axis", axis);
    return softmax->outputs[0];
}

/* All opsets have the same semantics on the last axis, and an explicit axis avoids their different
 * defaults. */
bool np_rewrite_softmax_last_axis(np_rewrite_site *site)
{
    const np_softmax_params *params = site->call.params;
    np_shape shape = site->call.in[0]->shape;
    const char *x = np_site_get_input(site, 0);
    int last = shape.rank - 1;
    if (np_get_int_attribute(&site->call, "axis", -1) == last) {
        return np_site_reject(site, "attribute axis is already the last axis");
    }
    if (params->end - params->begin == 1) {
        x = emit_softmax(site, np_emit_axis_swap(site, x, shape.rank, params->begin, last), last);
        return np_site_set_result(site,
                                  np_emit_axis_swap(site, x, shape.rank, params->begin, last));
    }
    shape.dims[params->begin] = np_shape_multiply_dims(&shape, params->begin, shape.rank);
    shape.rank = params->begin + 1;
    x = emit_softmax(site, np_emit_reshape(site, x, &shape, params->begin), params->begin);
    return np_set_reshaped_result(site, x, params->begin);
}

/* Reshapes to a matrix, in which axis 1 is also the last axis. */
static bool rewrite_as_row_softmax(np_rewrite_site *site)
{
    const np_softmax_params *params = site->call.params;
    const np_shape *shape = &site->call.in[0]->shape;
    int last = shape->rank - 1;
    int moved = params->end == shape->rank ? last : params->begin;
    np_shape transposed_shape =
        np_shape_permute(shape, np_make_swap_permutation(shape->rank, moved, last).axes);
    np_shape rows = {
        2, {NP_DIM_FROM_INPUT, np_shape_multiply_dims(shape, params->begin, params->end)}};
    const char *x = np_emit_axis_swap(site, np_site_get_input(site, 0), shape->rank, moved, last);
    x = np_emit_reshape(site, emit_softmax(site, np_emit_reshape(site, x, &rows, 0), 1),
                        &transposed_shape, 0);
    return np_set_result_or_reject(site, x ? np_emit_axis_swap(site, x, shape->rank, moved, last)
                                           : nullptr);
}

bool np_rewrite_softmax_channel_axis(np_rewrite_site *site)
{
    int axis = ((const np_softmax_params *)site->call.params)->begin;
    int rank = site->call.in[0]->shape.rank;
    if (rank == 2 && np_get_int_attribute(&site->call, "axis", -1) == 1) {
        return np_site_reject(site, "attribute axis is already 1 on a rank-2 input");
    }
    if (site->rw->opset < 13 || rank < 2 || axis == 1) {
        return rewrite_as_row_softmax(site);
    }
    const char *x = np_emit_axis_swap(site, np_site_get_input(site, 0), rank, axis, 1);
    return np_site_set_result(site,
                              np_emit_axis_swap(site, emit_softmax(site, x, 1), rank, axis, 1));
}

bool np_rewrite_softmax_decomposed(np_rewrite_site *site)
{
    const np_softmax_params *params = site->call.params;
    uint32_t axes = (1U << params->end) - (1U << params->begin);
    const char *x = np_site_get_input(site, 0);
    const char *shifted = NP_EMIT_NODE(site, "Sub", x, np_emit_reduce(site, "ReduceMax", x, axes));
    const char *powers = NP_EMIT_NODE(site, "Exp", shifted);
    const char *sum = np_emit_reduce(site, "ReduceSum", powers, axes);
    if (np_node_is_op(site->node, "Softmax")) {
        return np_site_set_result(site, NP_EMIT_NODE(site, "Div", powers, sum));
    }
    const char *logarithm = NP_EMIT_NODE(site, "Log", sum);
    return np_site_set_result(site, NP_EMIT_NODE(site, "Sub", shifted, logarithm));
}

static bool has_op_type(const np_rewrite_site *site, const char *types)
{
    return np_find_word(types, site->node->op_type) >= 0;
}

/* Returns the mask of reduced axes, or 0 after rejecting the node. */
static uint32_t get_reduced_axes(np_rewrite_site *site, unsigned types, bool needs_lengths)
{
    const np_reduce_params *params = site->call.params;
    const np_value_info *x = site->call.in[0];
    if (params->unknown || params->axes == 0) {
        return np_site_reject(site, "axes must be constant and nonempty");
    }
    if (!np_dtype_is(x->dtype, types)) {
        return np_site_reject(site, "the replacement operator does not support the input dtype");
    }
    for (int axis = 0; needs_lengths && axis < x->shape.rank; axis++) {
        if (np_has_axis(params->axes, axis) && x->shape.dims[axis] < 1) {
            return np_site_reject(site, "the reduced axes must be static and nonempty");
        }
    }
    return params->axes;
}

static bool set_reduced_result(np_rewrite_site *site, const char *y)
{
    const np_reduce_params *params = site->call.params;
    return params->keep_dims ? np_site_set_result(site, y)
                             : np_set_reshaped_result(site, y, __builtin_ctz(params->axes));
}

bool np_rewrite_reduce_as_pool(np_rewrite_site *site)
{
    const np_shape *shape = &site->call.in[0]->shape;
    uint32_t axes = get_reduced_axes(site, NP_SINGLE, true);
    if (axes == 0 || axes & 3U || shape->rank > 2 + NNPAR_MAX_SPATIAL) {
        return axes != 0 && np_site_reject(site, "a pool can reduce only spatial axes");
    }
    np_shape kernel = {shape->rank - 2};
    for (int i = 0; i < kernel.rank; i++) {
        kernel.dims[i] = np_has_axis(axes, i + 2) ? shape->dims[i + 2] : 1;
    }
    if (has_op_type(site, "ReduceSum") && site->call.in[0]->dtype == NNPAR_FLOAT16 &&
        (double)np_shape_count_elements(&kernel) > NP_FLOAT16_MAX) {
        return np_site_reject(site, "the reduced element count overflows float16");
    }
    bool negates = has_op_type(site, "ReduceMin");
    const char *x = np_site_get_input(site, 0);
    x = negates ? np_emit_scalar_op(site, "Mul", x, -1) : x;
    bool is_extremum = has_op_type(site, "ReduceMin ReduceMax GlobalMaxPool");
    np_site_waive_preconditions(site, is_extremum);
    np_pending_node *pool =
        NP_ADD_NODE(site->rw, is_extremum ? "MaxPool" : "AveragePool", site->stem, x);
    np_set_ints_attribute(site->rw, pool, "kernel_shape", kernel.dims, (size_t)kernel.rank);
    x = pool->outputs[0];
    if (negates || has_op_type(site, "ReduceSum")) {
        x = np_emit_scalar_op(site, "Mul", x,
                              negates ? -1 : (double)np_shape_count_elements(&kernel));
    }
    return set_reduced_result(site, x);
}

bool np_rewrite_reduce_as_global_pool(np_rewrite_site *site)
{
    int rank = site->call.in[0]->shape.rank;
    uint32_t axes = get_reduced_axes(site, NP_SINGLE, false);
    if (axes == 0 || rank < 3 || axes != (1U << rank) - 4) {
        return axes != 0 && np_site_reject(site, "it must reduce exactly the spatial axes");
    }
    bool is_mean = has_op_type(site, "ReduceMean");
    np_site_waive_preconditions(site, is_mean);
    return set_reduced_result(site,
                              NP_EMIT_NODE(site, is_mean ? "GlobalAveragePool" : "GlobalMaxPool",
                                           np_site_get_input(site, 0)));
}

bool np_rewrite_reduce_decomposed(np_rewrite_site *site)
{
    nnpar_dtype dtype = site->call.in[0]->dtype;
    uint32_t axes = get_reduced_axes(site, NP_FLOATING, false);
    if (axes == 0 || (dtype != NNPAR_FLOAT32 && dtype != NNPAR_FLOAT64)) {
        return axes != 0 && np_site_reject(site, "the sum could overflow a 16-bit float");
    }
    const char *x = np_site_get_input(site, 0);
    if (!has_op_type(site, "ReduceLogSum")) {
        x = has_op_type(site, "ReduceL1") ? NP_EMIT_NODE(site, "Abs", x)
                                          : NP_EMIT_NODE(site, "Mul", x, x);
    }
    x = np_emit_reduce(site, "ReduceSum", x, axes);
    if (has_op_type(site, "ReduceL2 ReduceLogSum")) {
        x = NP_EMIT_NODE(site, has_op_type(site, "ReduceL2") ? "Sqrt" : "Log", x);
    }
    return set_reduced_result(site, x);
}

bool np_rewrite_reduce_as_matmul(np_rewrite_site *site)
{
    const np_value_info *info = site->call.in[0];
    uint32_t axes = get_reduced_axes(site, NP_FLOATING, true);
    const char *x = np_site_get_input(site, 0);
    int rank = info->shape.rank;
    for (int axis = rank; axis-- > 0;) {
        if (!np_has_axis(axes, axis)) {
            continue;
        }
        np_shape column = {2, {info->shape.dims[axis], 1}};
        double weight = has_op_type(site, "ReduceSum") ? 1 : 1 / (double)column.dims[0];
        nnpar_tensor *weights = np_rewriter_create_tensor(site->rw, info->dtype, &column);
        for (size_t i = 0; weights && i < weights->count; i++) {
            np_tensor_set_double(weights, i, weight);
        }
        x = np_emit_axis_swap(site, x, rank, axis, rank - 1);
        x = NP_EMIT_NODE(site, "MatMul", x, np_add_constant(site->rw, site->stem, weights));
        x = np_emit_axis_swap(site, x, rank, axis, rank - 1);
    }
    return axes != 0 && set_reduced_result(site, x);
}

/* Transposes each reduced axis in turn to `target_axis`, and reduces it there. */
static bool reduce_on_axis(np_rewrite_site *site, int target_axis)
{
    int rank = site->call.in[0]->shape.rank;
    uint32_t axes = get_reduced_axes(site, NP_ANY_TYPE, false);
    if (axes == 0 || rank < 2) {
        return axes != 0 && np_site_reject(site, "the input must have rank 2 or more");
    }
    if (axes == 1U << target_axis && ((const np_reduce_params *)site->call.params)->keep_dims) {
        return np_site_reject(site, "it already reduces only the target axis");
    }
    bool rounds = !np_dtype_is(site->call.in[0]->dtype, NP_FLOATING) &&
                  has_op_type(site, "ReduceMean ReduceL2 ReduceLogSumExp");
    if (axes & (axes - 1) && (rounds || has_op_type(site, "ReduceLogSum"))) {
        return np_site_reject(site, "the reduction is not separable by axis");
    }
    /* Per axis, LogSumExp of a row of -Inf is undefined, and a partial product can overflow before
     * it is multiplied by 0. */
    np_site_waive_preconditions(site, !(axes & (axes - 1)) ||
                                          !has_op_type(site, "ReduceLogSumExp ReduceProd"));
    const char *op_type = site->node->op_type;
    const char *x = np_site_get_input(site, 0);
    for (int axis = 0; axis < rank; axis++) {
        if (np_has_axis(axes, axis)) {
            x = np_emit_axis_swap(site, x, rank, axis, target_axis);
            x = np_emit_reduce(site, op_type, x, 1U << target_axis);
            x = np_emit_axis_swap(site, x, rank, axis, target_axis);
            op_type = has_op_type(site, "ReduceL1 ReduceSumSquare") ? "ReduceSum" : op_type;
        }
    }
    return set_reduced_result(site, x);
}

bool np_rewrite_reduce_moved_axis(np_rewrite_site *site)
{
    const np_reduce_params *params = site->call.params;
    return params->axes == 1U << 1 && params->keep_dims ? np_rewrite_reduce_height_axis(site)
                                                        : reduce_on_axis(site, 1);
}

bool np_rewrite_reduce_height_axis(np_rewrite_site *site)
{
    return reduce_on_axis(site, site->call.in[0]->shape.rank - 2);
}

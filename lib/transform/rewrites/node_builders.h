/* Node builders shared by the rewrites. Each adds nodes and returns the name of the result, which
 * is the input's name if the operation is a no-op. */
#ifndef NP_TRANSFORM_REWRITES_NODE_BUILDERS_H
#define NP_TRANSFORM_REWRITES_NODE_BUILDERS_H

#include "transform/rewrites/rewrite.h"

#define NP_EMIT_NODE(site, op_type, ...) \
    (NP_ADD_NODE((site)->rw, op_type, (site)->stem, __VA_ARGS__)->outputs[0])

#define NP_REASON_TOO_MANY_DYNAMIC_DIMS \
    "too many dimensions are dynamic; fix the input's shape first"

#define NP_BROADCASTING_OPS                                                                       \
    "Add And Div Equal Greater GreaterOrEqual Less LessOrEqual Max Min Mul Or Pow Sub Sum Where " \
    "Xor"

/* Emits op_type(x, scalar); the scalar has the dtype of the node's first input. */
const char *np_emit_scalar_op(np_rewrite_site *site, const char *op_type, const char *x,
                              double scalar);

const char *np_emit_slice(np_rewrite_site *site, const char *x, int axis, int64_t start,
                          int64_t end, int64_t step);
const char *np_emit_concat(np_rewrite_site *site, const char *const *parts, size_t count, int axis);
const char *np_emit_axis_swap(np_rewrite_site *site, const char *x, int rank, int a, int b);
const char *np_emit_cast(np_rewrite_site *site, const char *x, nnpar_dtype dtype);
const char *np_emit_flatten(np_rewrite_site *site, const char *x);

/* Reduces with keepdims=1. */
const char *np_emit_reduce(np_rewrite_site *site, const char *op_type, const char *x,
                           uint32_t axes);

/* Copies the first `kept` dimensions from x. Returns NULL if x is NULL or more than one other
 * dimension is dynamic. */
const char *np_emit_reshape(np_rewrite_site *site, const char *x, const np_shape *shape, int kept);

/* Sets x as the result, or rejects the node if np_emit_reshape() returned NULL for x. */
bool np_set_result_or_reject(np_rewrite_site *site, const char *x);

/* Reshapes x to the node's output shape and sets it as the result. */
bool np_set_reshaped_result(np_rewrite_site *site, const char *x, int kept);

/* Returns input `index` if it is a constant and not a dequantized weight, or NULL. */
const nnpar_tensor *np_get_editable_constant(const np_rewrite_site *site, size_t index);

np_rewrite_function np_rewrite_roll_as_slices, np_rewrite_gather_as_slices,
    np_rewrite_tile_as_concat, np_rewrite_expand_as_concat, np_rewrite_slice_per_axis,
    np_rewrite_depth_to_space_other_mode, np_rewrite_flatten_explicit_order,
    np_rewrite_squeeze_as_reshape, np_rewrite_squeeze_to_host, np_rewrite_softmax_last_axis,
    np_rewrite_softmax_channel_axis, np_rewrite_softmax_decomposed, np_rewrite_reduce_as_pool,
    np_rewrite_reduce_as_matmul, np_rewrite_reduce_moved_axis, np_rewrite_reduce_height_axis,
    np_rewrite_gemm_as_conv, np_rewrite_gemm_plain_weights, np_rewrite_activation_decomposed,
    np_rewrite_blocks_as_reshape, np_rewrite_batch_norm_folded, np_rewrite_batch_norm_as_arithmetic,
    np_rewrite_reduce_as_global_pool, np_rewrite_reshape_no_allowzero, np_rewrite_nan_guard_removed,
    np_rewrite_gelu_as_erf, np_rewrite_hard_swish_as_product, np_rewrite_norm_decomposed,
    np_rewrite_expand_removed, np_rewrite_expand_before_broadcast, np_rewrite_sub_as_add,
    np_rewrite_comparison_as_or, np_rewrite_reciprocal_as_div, np_rewrite_reduce_decomposed,
    np_rewrite_cast_like_as_cast, np_rewrite_shape_as_slice;

/* Adds no node for a factor of 1. */
static inline const char *np_emit_scale(np_rewrite_site *site, const char *x, double factor)
{
    return factor == 1 ? x : np_emit_scalar_op(site, "Mul", x, factor);
}

#endif

/* Node builders shared by the rewrites. */
#include "transform/rewrites/node_builders.h"

#include <string.h>

const char *np_emit_scalar_op(np_rewrite_site *site, const char *op_type, const char *x,
                              double scalar)
{
    nnpar_dtype dtype = site->call.in[0]->dtype;
    return NP_EMIT_NODE(site, op_type, x, np_add_scalar(site->rw, site->stem, dtype, scalar));
}

const char *np_emit_slice(np_rewrite_site *site, const char *x, int axis, int64_t start,
                          int64_t end, int64_t step)
{
    np_rewriter *rw = site->rw;
    np_pending_node *slice = NP_ADD_NODE(rw, "Slice", site->stem, x);
    np_set_ints_attribute_or_input(rw, slice, "starts", 1, 10, &start, 1);
    np_set_ints_attribute_or_input(rw, slice, "ends", 2, 10, &end, 1);
    np_set_ints_attribute_or_input(rw, slice, "axes", 3, 10, &(int64_t){axis}, 1);
    if (step != 1) {
        np_set_ints_attribute_or_input(rw, slice, "steps", 4, 10, &step, 1);
    }
    return slice->outputs[0];
}

const char *np_emit_concat(np_rewrite_site *site, const char *const *parts, size_t count, int axis)
{
    if (count == 1) {
        return parts[0];
    }
    np_pending_node *concat = np_add_node(site->rw, "Concat", site->stem, parts, count);
    np_set_int_attribute(site->rw, concat, "axis", axis);
    return concat->outputs[0];
}

const char *np_emit_axis_swap(np_rewrite_site *site, const char *x, int rank, int a, int b)
{
    np_permutation order = np_make_swap_permutation(rank, a, b);
    return a == b ? x : np_add_transpose(site->rw, site->stem, x, &order)->outputs[0];
}

const char *np_emit_cast(np_rewrite_site *site, const char *x, nnpar_dtype dtype)
{
    np_pending_node *cast = NP_ADD_NODE(site->rw, "Cast", site->stem, x);
    np_set_int_attribute(site->rw, cast, "to", dtype);
    return cast->outputs[0];
}

const char *np_emit_flatten(np_rewrite_site *site, const char *x)
{
    np_pending_node *flatten = NP_ADD_NODE(site->rw, "Flatten", site->stem, x);
    np_set_int_attribute(site->rw, flatten, "axis", 1);
    return flatten->outputs[0];
}

const char *np_emit_reduce(np_rewrite_site *site, const char *op_type, const char *x, uint32_t axes)
{
    int64_t list[NNPAR_MAX_RANK];
    size_t count = 0;
    for (int axis = 0; axis < NNPAR_MAX_RANK; axis++) {
        if (np_has_axis(axes, axis)) {
            list[count++] = axis;
        }
    }
    np_pending_node *reduce = NP_ADD_NODE(site->rw, op_type, site->stem, x);
    int64_t input_since = strcmp(op_type, "ReduceSum") == 0 ? 13 : 18;
    np_set_ints_attribute_or_input(site->rw, reduce, "axes", 1, input_since, list, count);
    np_set_int_attribute(site->rw, reduce, "keepdims", 1);
    return reduce->outputs[0];
}

const char *np_emit_reshape(np_rewrite_site *site, const char *x, const np_shape *shape, int kept)
{
    if (!x || shape->rank == NP_UNKNOWN_RANK) {
        return nullptr;
    }
    if (np_can_encode_shape(shape)) {
        return np_add_reshape(site->rw, site->stem, x, shape)->outputs[0];
    }
    int64_t dims[NNPAR_MAX_RANK];
    int unknown_count = 0;
    for (int i = 0; i < shape->rank; i++) {
        dims[i] = i < kept ? 0 : NP_MAX(shape->dims[i], -1);
        unknown_count += i >= kept && dims[i] == 0 ? 2 : dims[i] < 0;
    }
    return unknown_count > 1
               ? nullptr
               : NP_EMIT_NODE(site, "Reshape", x,
                              np_add_ints(site->rw, site->stem, dims, (size_t)shape->rank));
}

bool np_set_result_or_reject(np_rewrite_site *site, const char *x)
{
    return x ? np_site_set_result(site, x) : np_site_reject(site, NP_REASON_TOO_MANY_DYNAMIC_DIMS);
}

bool np_set_reshaped_result(np_rewrite_site *site, const char *x, int kept)
{
    return np_set_result_or_reject(site, np_emit_reshape(site, x, &site->call.out[0].shape, kept));
}

const nnpar_tensor *np_get_editable_constant(const np_rewrite_site *site, size_t index)
{
    const nnpar_value *input = nnpar_node_input(site->node, index);
    return input && !np_node_is_op(input->producer, "DequantizeLinear")
               ? np_get_known_value(site->call.in[index])
               : nullptr;
}

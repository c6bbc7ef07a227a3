/* Decomposes the normalizations that older opsets and targets lack. */
#include "transform/rewrites/node_builders.h"

static const char *emit_scale_and_bias(np_rewrite_site *site, const char *x, const char *scale,
                                       const char *bias)
{
    x = NP_EMIT_NODE(site, "Mul", x, scale);
    return bias ? NP_EMIT_NODE(site, "Add", x, bias) : x;
}

/* The node order is the one that exporters write below opset 17, which parsers recognize. The
 * statistics of a 16-bit float are computed in float32, as the default stash_type requires. */
static bool decompose_layer_norm(np_rewrite_site *site)
{
    np_rewriter *rw = site->rw;
    nnpar_dtype dtype = site->call.in[0]->dtype;
    nnpar_dtype wide = dtype == NNPAR_FLOAT64 ? dtype : NNPAR_FLOAT32;
    int axis;
    if (!np_rewriter_check(rw, np_read_axis_attribute(&site->call, "axis", -1, &axis))) {
        return false;
    }
    uint32_t axes = (1U << site->call.in[0]->shape.rank) - (1U << axis);
    const char *x = np_site_get_input(site, 0);
    x = dtype == wide ? x : np_emit_cast(site, x, wide);
    if (np_node_is_op(site->node, "LayerNormalization")) {
        x = NP_EMIT_NODE(site, "Sub", x, np_emit_reduce(site, "ReduceMean", x, axes));
    }
    const char *squares = NP_EMIT_NODE(site, "Pow", x, np_add_scalar(rw, site->stem, wide, 2));
    const char *variance = np_emit_reduce(site, "ReduceMean", squares, axes);
    const char *epsilon =
        np_add_scalar(rw, site->stem, wide, np_get_float_attribute(&site->call, "epsilon", 1e-5F));
    x = NP_EMIT_NODE(site, "Div", x,
                     NP_EMIT_NODE(site, "Sqrt", NP_EMIT_NODE(site, "Add", variance, epsilon)));
    x = dtype == wide ? x : np_emit_cast(site, x, dtype);
    return np_site_set_result(
        site, emit_scale_and_bias(site, x, np_site_get_input(site, 1), np_site_get_input(site, 2)));
}

static const char *add_filled_vector(np_rewrite_site *site, int64_t length, double value)
{
    nnpar_tensor *vector =
        np_rewriter_create_tensor(site->rw, site->call.in[0]->dtype, &(np_shape){1, {length}});
    for (size_t i = 0; vector && i < vector->count; i++) {
        np_tensor_set_double(vector, i, value);
    }
    return np_add_constant(site->rw, site->stem, vector);
}

/* Returns input `index` with one value for each channel, shaped to broadcast; or NULL. */
static const char *add_channel_constant(np_rewrite_site *site, size_t index)
{
    const nnpar_tensor *source = np_get_editable_constant(site, index);
    np_shape shape = {site->call.in[0]->shape.rank - 1};
    for (int axis = 0; axis < shape.rank; axis++) {
        shape.dims[axis] = axis == 0 ? site->call.in[0]->shape.dims[1] : 1;
    }
    nnpar_tensor *copy =
        source ? np_rewriter_create_tensor(site->rw, site->call.in[0]->dtype, &shape) : nullptr;
    for (size_t i = 0; copy && i < copy->count; i++) {
        np_tensor_set_double(copy, i,
                             np_tensor_get_double(source, i * source->count / copy->count));
    }
    return copy ? np_add_constant(site->rw, site->stem, copy) : nullptr;
}

static bool decompose_group_norm(np_rewrite_site *site)
{
    const np_shape *shape = &site->call.in[0]->shape;
    int64_t group_count = np_get_int_attribute(&site->call, "num_groups", 1);
    const char *x = np_site_get_input(site, 0);
    const char *scale = shape->dims[1] > 0 ? add_channel_constant(site, 1) : nullptr;
    const char *bias = scale ? add_channel_constant(site, 2) : nullptr;
    if (!bias) {
        return np_site_reject(site,
                              "it requires a static channel count, and a constant scale and bias");
    }
    int64_t count = np_shape_multiply_dims(shape, 1, shape->rank);
    np_shape grouped = {
        3, {shape->dims[0], group_count, count > 0 ? count / group_count : NP_DIM_FROM_INPUT}};
    np_pending_node *norm = NP_ADD_NODE(
        site->rw, "InstanceNormalization", site->stem, np_emit_reshape(site, x, &grouped, 1),
        add_filled_vector(site, group_count, 1), add_filled_vector(site, group_count, 0));
    np_set_float_attribute(site->rw, norm, "epsilon",
                           (float)np_get_float_attribute(&site->call, "epsilon", 1e-5F));
    const char *y = np_emit_reshape(site, norm->outputs[0], shape, 1);
    y = y ? y : NP_EMIT_NODE(site, "Reshape", norm->outputs[0], NP_EMIT_NODE(site, "Shape", x));
    return np_site_set_result(site, emit_scale_and_bias(site, y, scale, bias));
}

bool np_rewrite_norm_decomposed(np_rewrite_site *site)
{
    for (size_t i = 1; i < site->node->output_count; i++) {
        const nnpar_value *output = site->node->outputs[i];
        if (output && (output->is_output || output->consumer_count > 0)) {
            return np_site_reject(site, "its output Mean or InvStdDev is used");
        }
    }
    if (site->call.in[1]->dtype != site->call.in[0]->dtype) {
        return np_site_reject(site, "its scale must have the dtype of its input");
    }
    return np_node_is_op(site->node, "GroupNormalization") ? decompose_group_norm(site)
                                                           : decompose_layer_norm(site);
}

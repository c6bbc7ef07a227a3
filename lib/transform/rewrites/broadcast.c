/* Rewrites of elementwise operators, and of the Expand before one. */
#include "transform/rewrites/node_builders.h"

static const np_shape *get_shape(const np_rewrite_site *site, const nnpar_value *value)
{
    return &site->analysis->values[value->index].shape;
}

/* Whether `node` has the same result if it reads `expanded` before its expansion. */
static bool broadcasts_implicitly(const np_rewrite_site *site, const nnpar_node *node,
                                  const nnpar_value *expanded)
{
    if (!np_is_default_domain(node->domain) ||
        np_find_word(NP_BROADCASTING_OPS, node->op_type) < 0 ||
        !site->analysis->nodes[node->index].op || !np_shape_is_known(get_shape(site, expanded))) {
        return false;
    }
    for (size_t i = 0; i < node->input_count; i++) {
        /* Another Expand may be removed in the same pass. */
        if (node->inputs[i] && !np_node_is_op(node->inputs[i]->producer, "Expand") &&
            np_are_shapes_equal(get_shape(site, node->inputs[i]),
                                get_shape(site, node->outputs[0]))) {
            return true;
        }
    }
    return false;
}

bool np_rewrite_expand_removed(np_rewrite_site *site)
{
    const nnpar_value *expanded = site->node->outputs[0];
    bool is_redundant = !expanded->is_output && site->rw->opset >= 8;
    for (size_t i = 0; is_redundant && i < expanded->consumer_count; i++) {
        is_redundant = broadcasts_implicitly(site, expanded->consumers[i], expanded);
    }
    if (!is_redundant) {
        return np_site_reject(site,
                              "not every consumer would broadcast its input to the same shape");
    }
    np_add_alias(site->rw, expanded->name, np_site_get_input(site, 0));
    return true;
}

bool np_rewrite_expand_before_broadcast(np_rewrite_site *site)
{
    const np_shape *shape = &site->call.out[0].shape;
    if (!np_shape_is_known(shape) || site->rw->opset < 8) {
        return np_site_reject(site, "it requires a static shape, and opset 8 or later");
    }
    np_pending_node *copy = np_copy_node(site->rw, site->node);
    bool has_expand = false;
    for (size_t i = 0; i < copy->input_count; i++) {
        const np_value_info *operand = site->call.in[i];
        bool is_scalar_constant =
            np_get_known_value(operand) && np_shape_count_elements(&operand->shape) == 1;
        if (!is_scalar_constant && !np_are_shapes_equal(&operand->shape, shape)) {
            const char *dims = np_add_ints(site->rw, site->stem, shape->dims, (size_t)shape->rank);
            copy->inputs[i] = NP_EMIT_NODE(site, "Expand", copy->inputs[i], dims);
            has_expand = true;
        }
    }
    return has_expand || np_site_reject(site, "it broadcasts no operand but a scalar constant");
}

bool np_rewrite_sub_as_add(np_rewrite_site *site)
{
    if (!np_dtype_is(site->call.in[0]->dtype, NP_FLOATING) || site->rw->opset < 7) {
        return np_site_reject(site, "it requires a floating-point dtype and opset 7 or later");
    }
    const char *negated = np_emit_scale(site, np_site_get_input(site, 1), -1);
    return np_site_set_result(site, NP_EMIT_NODE(site, "Add", np_site_get_input(site, 0), negated));
}

bool np_rewrite_reciprocal_as_div(np_rewrite_site *site)
{
    if (site->rw->opset < 7) {
        return np_site_reject(site, "it requires opset 7 or later");
    }
    const char *one = np_add_scalar(site->rw, site->stem, site->call.in[0]->dtype, 1);
    return np_site_set_result(site, NP_EMIT_NODE(site, "Div", one, np_site_get_input(site, 0)));
}

bool np_rewrite_comparison_as_or(np_rewrite_site *site)
{
    const char *a = np_site_get_input(site, 0);
    const char *b = np_site_get_input(site, 1);
    const char *strict =
        NP_EMIT_NODE(site, np_node_is_op(site->node, "LessOrEqual") ? "Less" : "Greater", a, b);
    return np_site_set_result(site,
                              NP_EMIT_NODE(site, "Or", strict, NP_EMIT_NODE(site, "Equal", a, b)));
}

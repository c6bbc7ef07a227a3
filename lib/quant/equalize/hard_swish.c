/* Replaces the spelled-out HardSwish that exporters write for opsets before 14. */
#include "quant/equalize/channels.h"

#include <math.h>

/* Returns the data input of `node` if it is `op_type` with the scalar `operand`, or NULL. */
static const nnpar_value *match_scalar_op(const np_analysis *analysis, const nnpar_node *node,
                                          const char *op_type, double operand)
{
    size_t first_index = np_node_is_op(node, "Div");
    for (size_t i = first_index; np_node_is_op(node, op_type) && i < 2; i++) {
        const nnpar_tensor *constant = np_get_float_constant(analysis, node->inputs[i]);
        const nnpar_value *data = node->inputs[1 - i];
        if (constant && constant->count == 1 &&
            constant->shape.rank <= analysis->values[data->index].shape.rank &&
            fabs(np_get_channel_element(constant, 0) - operand) <= 1e-6 * operand) {
            return data;
        }
    }
    return nullptr;
}

static const nnpar_value *match_division_by_6(const np_analysis *analysis, const nnpar_node *node)
{
    const nnpar_value *x = match_scalar_op(analysis, node, "Div", 6);
    return x ? x : match_scalar_op(analysis, node, "Mul", 1 / 6.0);
}

/* Returns x if `value` is Clip(x + 3, 0, 6). */
static const nnpar_value *match_shifted_relu6(const np_analysis *analysis, const nnpar_value *value)
{
    np_activation clip = np_get_node_activation(analysis, value->producer);
    return clip.kind == NP_CLIP && clip.alpha == 0 && clip.beta == 6
               ? match_scalar_op(analysis, value->producer->inputs[0]->producer, "Add", 3)
               : nullptr;
}

/* The division by 6 is either before or after the product. Dead nodes are removed later. */
static bool rewrite_division(np_rewriter *rw, const np_analysis *analysis, const nnpar_node *node)
{
    const nnpar_value *dividend = match_division_by_6(analysis, node);
    const nnpar_value *x = dividend ? match_shifted_relu6(analysis, dividend) : nullptr;
    np_pending_node *result =
        x ? np_add_hard_swish_gate(rw, np_node_get_label(node), x->name) : nullptr;
    const nnpar_node *product = dividend ? dividend->producer : nullptr;
    for (size_t i = 0; !result && product && np_node_is_op(product, "Mul") && i < 2; i++) {
        x = match_shifted_relu6(analysis, product->inputs[i]);
        if (x) {
            result = NP_ADD_NODE(
                rw, "Mul", np_node_get_label(node), product->inputs[1 - i]->name,
                np_add_hard_swish_gate(rw, np_node_get_label(node), x->name)->outputs[0]);
        }
    }
    if (result) {
        result->outputs[0] = node->outputs[0]->name;
        result->source = node;
    }
    return result;
}

nnpar_status np_fuse_hard_swish(const np_simulation *simulation, nnpar_graph **out)
{
    const nnpar_graph *graph = simulation->graph;
    bool is_changed = false;
    np_rewriter rw;
    np_rewriter_begin(simulation->ctx, graph, &rw);
    for (size_t n = 0; n < graph->node_count; n++) {
        if (simulation->nodes[n].accepted &&
            rewrite_division(&rw, &simulation->analysis, graph->nodes[n])) {
            is_changed = true;
        } else {
            np_copy_node(&rw, graph->nodes[n]);
        }
    }
    NP_TRY(np_rewriter_finish(&rw, out));
    if (!is_changed) {
        nnpar_graph_free(*out);
        *out = nullptr;
    }
    return NNPAR_OK;
}

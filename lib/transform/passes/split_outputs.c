/* Moves the concatenation of an output into a remainder graph for the host CPU. */
#include "transform/passes/split_outputs.h"

#include "core/cleanup.h"
#include "ops/op.h"

static bool is_data_movement(const nnpar_node *node)
{
    bool moves = np_node_has_flag(node, NP_REARRANGES);
    for (size_t i = 0; i < node->input_count; i++) {
        const nnpar_value *input = node->inputs[i];
        bool is_data = i == 0 || np_node_is_op(node, "Concat");
        moves &= !input || input->initializer || (is_data && input->producer);
    }
    return moves;
}

void np_mark_output_assembly_nodes(const nnpar_graph *graph, const nnpar_value *output,
                                   bool *is_assembly)
{
    for (size_t n = graph->node_count; n-- > 0;) {
        const nnpar_value *result = np_node_get_first_output(graph->nodes[n]);
        const nnpar_node *consumer = result ? np_get_sole_consumer(result) : nullptr;
        bool is_selected = result && (output ? result == output : result->is_output);
        bool feeds_output =
            consumer ? is_assembly[consumer->index] : is_selected && result->consumer_count == 0;
        is_assembly[n] = feeds_output && is_data_movement(graph->nodes[n]);
    }
    /* Nodes upstream of the first Concat stay on the device. */
    for (size_t n = 0; n < graph->node_count; n++) {
        const nnpar_node *node = graph->nodes[n];
        if (is_assembly[n] && !np_node_is_op(node, "Concat")) {
            is_assembly[n] =
                node->inputs[0]->producer && is_assembly[node->inputs[0]->producer->index];
        }
    }
}

static bool is_cut_output(const nnpar_value *value, const bool *is_assembly)
{
    bool needed = value->is_output;
    for (size_t i = 0; i < value->consumer_count; i++) {
        needed |= is_assembly[value->consumers[i]->index];
    }
    return needed && value->producer && !is_assembly[value->producer->index];
}

nnpar_status np_pass_split_outputs(nnpar_context *ctx, const nnpar_graph *graph,
                                   const bool *is_assembly, nnpar_graph **part,
                                   nnpar_graph **remainder)
{
    NP_AUTO_FREE const char **ends = nullptr;
    NP_NEW(ctx, ends, graph->value_count);
    nnpar_cut_options options = {sizeof options, .ends = ends};
    for (size_t i = 0; i < graph->value_count; i++) {
        if (is_cut_output(graph->values[i], is_assembly)) {
            ends[options.end_count++] = graph->values[i]->name;
        }
    }
    return nnpar_pass_cut(ctx, graph, &options, part, remainder);
}

/* Reference counting of graphs, and queries on their nodes and domains. */
#include "graph/graph.h"

#include <string.h>

nnpar_graph *np_graph_retain(const nnpar_graph *graph)
{
    np_reference_add(&graph->references);
    return (nnpar_graph *)graph;
}

static void clear_node(nnpar_node *node)
{
    for (size_t i = 0; i < node->attribute_count; i++) {
        nnpar_tensor_free(node->attributes[i].tensor);
        nnpar_graph_free(node->attributes[i].graph);
    }
    np_free(node->attributes);
    nnpar_graph_free(node->function);
}

void nnpar_graph_free(nnpar_graph *graph)
{
    if (!graph || !np_reference_drop(&graph->references)) {
        return;
    }
    for (size_t i = 0; i < graph->node_count; i++) {
        clear_node(graph->nodes[i]);
    }
    for (size_t i = 0; i < graph->value_count; i++) {
        nnpar_tensor_free(graph->values[i]->initializer);
    }
    nnpar_graph_free(graph->source);
    np_free(graph->nodes);
    np_free(graph->values);
    np_free(graph->listed_inputs);
    np_free(graph->outputs);
    np_free(graph->opsets);
    np_name_table_clear(&graph->value_names);
    np_arena_clear(&graph->arena);
    np_free(graph);
}

bool np_is_default_domain(const char *domain)
{
    return domain[0] == '\0' || strcmp(domain, "ai.onnx") == 0;
}

static const char *const channels_last_domains[] = {
    [3] = "nnparity.nwc", "nnparity.nhwc", "nnparity.ndhwc"};

const char *np_get_channels_last_domain(int rank)
{
    return rank >= 0 && rank < (int)NP_COUNT(channels_last_domains) ? channels_last_domains[rank]
                                                                    : nullptr;
}

int np_get_channels_last_rank(const char *domain)
{
    for (int rank = 0; domain[0] && rank < (int)NP_COUNT(channels_last_domains); rank++) {
        if (channels_last_domains[rank] && strcmp(channels_last_domains[rank], domain) == 0) {
            return rank;
        }
    }
    return 0;
}

bool np_node_is_op_in_any_layout(const nnpar_node *node, const char *op_type)
{
    return node && strcmp(node->op_type, op_type) == 0 &&
           (np_is_default_domain(node->domain) || np_is_channels_last(node));
}

const char *np_find_metadata(const nnpar_graph *graph, const char *key)
{
    for (size_t i = 0; i < graph->model.metadata_count; i++) {
        if (strcmp(graph->model.metadata[i].key, key) == 0) {
            return graph->model.metadata[i].value;
        }
    }
    return nullptr;
}

bool np_node_is_op(const nnpar_node *node, const char *op_type)
{
    return node && strcmp(node->op_type, op_type) == 0 && np_is_default_domain(node->domain);
}

const nnpar_value *np_node_get_first_output(const nnpar_node *node)
{
    for (size_t i = 0; i < node->output_count; i++) {
        if (node->outputs[i]) {
            return node->outputs[i];
        }
    }
    return nullptr;
}

const char *np_node_get_label(const nnpar_node *node)
{
    const nnpar_value *key = np_node_get_first_output(node);
    return node->name[0] || !key ? node->name : key->name;
}

size_t np_get_capture_index(const nnpar_node *node, const nnpar_value *captured)
{
    size_t position = node->input_count;
    while (strcmp(node->inputs[position]->name, captured->name) != 0) {
        position++;
    }
    return position;
}

void np_text_append_declared_shape(np_text *text, const np_declaration *declared)
{
    if (declared->shape.rank <= 0) {
        np_text_printf(text, "%s", NP_SHAPE_TEXT(&declared->shape));
    }
    for (int axis = 0; axis < declared->shape.rank; axis++) {
        np_text_printf(text, "%s", axis > 0 ? "x" : "");
        if (np_dim_is_known(declared->shape.dims[axis])) {
            np_text_printf(text, "%lld", (long long)declared->shape.dims[axis]);
        } else if (declared->dim_names[axis]) {
            np_text_printf(text, "<%s>", declared->dim_names[axis]);
        } else {
            np_text_printf(text, "?");
        }
    }
}

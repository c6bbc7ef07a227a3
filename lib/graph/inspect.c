/* The public accessors of graphs, nodes, attributes and values. */
#include "graph/graph.h"

#include <string.h>

const char *nnpar_graph_name(const nnpar_graph *graph)
{
    return graph->name;
}

int64_t nnpar_graph_opset(const nnpar_graph *graph, const char *domain)
{
    for (size_t i = graph->opset_count; i-- > 0;) {
        const char *imported = graph->opsets[i].domain;
        if (strcmp(imported, domain) == 0 ||
            (np_is_default_domain(imported) && np_is_default_domain(domain))) {
            return graph->opsets[i].version;
        }
    }
    return 0;
}

size_t nnpar_graph_input_count(const nnpar_graph *graph)
{
    return graph->input_count;
}

const nnpar_value *nnpar_graph_input(const nnpar_graph *graph, size_t index)
{
    return index < graph->input_count ? graph->inputs[index] : nullptr;
}

size_t nnpar_graph_output_count(const nnpar_graph *graph)
{
    return graph->output_count;
}

const nnpar_value *nnpar_graph_output(const nnpar_graph *graph, size_t index)
{
    return index < graph->output_count ? graph->outputs[index].value : nullptr;
}

size_t nnpar_graph_node_count(const nnpar_graph *graph)
{
    return graph->node_count;
}

const nnpar_node *nnpar_graph_node(const nnpar_graph *graph, size_t index)
{
    return index < graph->node_count ? graph->nodes[index] : nullptr;
}

size_t nnpar_graph_value_count(const nnpar_graph *graph)
{
    return graph->value_count;
}

const nnpar_value *nnpar_graph_value(const nnpar_graph *graph, size_t index)
{
    return index < graph->value_count ? graph->values[index] : nullptr;
}

const nnpar_value *nnpar_graph_find_value(const nnpar_graph *graph, const char *name)
{
    return name ? nnpar_graph_value(graph, np_name_table_find(&graph->value_names, name)) : nullptr;
}

const char *nnpar_node_name(const nnpar_node *node)
{
    return node->name;
}

const char *nnpar_node_op_type(const nnpar_node *node)
{
    return node->op_type;
}

const char *nnpar_node_domain(const nnpar_node *node)
{
    return np_is_default_domain(node->domain) ? "" : node->domain;
}

size_t nnpar_node_input_count(const nnpar_node *node)
{
    return node->input_count;
}

const nnpar_value *nnpar_node_input(const nnpar_node *node, size_t index)
{
    return index < node->input_count ? node->inputs[index] : nullptr;
}

size_t nnpar_node_output_count(const nnpar_node *node)
{
    return node->output_count;
}

const nnpar_value *nnpar_node_output(const nnpar_node *node, size_t index)
{
    return index < node->output_count ? node->outputs[index] : nullptr;
}

size_t nnpar_node_attribute_count(const nnpar_node *node)
{
    return node->attribute_count;
}

const nnpar_attribute *nnpar_node_attribute(const nnpar_node *node, size_t index)
{
    return index < node->attribute_count ? &node->attributes[index] : nullptr;
}

const nnpar_attribute *nnpar_node_find_attribute(const nnpar_node *node, const char *name)
{
    for (size_t i = 0; name && i < node->attribute_count; i++) {
        if (strcmp(node->attributes[i].name, name) == 0) {
            return &node->attributes[i];
        }
    }
    return nullptr;
}

const char *nnpar_attribute_name(const nnpar_attribute *attribute)
{
    return attribute->name;
}

nnpar_attribute_type nnpar_attribute_kind(const nnpar_attribute *attribute)
{
    return attribute->type;
}

size_t nnpar_attribute_count(const nnpar_attribute *attribute)
{
    return attribute->count;
}

const int64_t *nnpar_attribute_ints(const nnpar_attribute *attribute)
{
    return attribute->ints;
}

const float *nnpar_attribute_floats(const nnpar_attribute *attribute)
{
    return attribute->floats;
}

const char *nnpar_attribute_string(const nnpar_attribute *attribute, size_t index, size_t *length)
{
    bool present = attribute->strings && index < attribute->count;
    if (length) {
        *length = present ? attribute->strings[index].size : 0;
    }
    return present ? (const char *)attribute->strings[index].data : nullptr;
}

const nnpar_tensor *nnpar_attribute_tensor(const nnpar_attribute *attribute)
{
    return attribute->tensor;
}

const nnpar_graph *nnpar_attribute_graph(const nnpar_attribute *attribute)
{
    return attribute->graph;
}

const char *nnpar_value_name(const nnpar_value *value)
{
    return value->name;
}

const nnpar_node *nnpar_value_producer(const nnpar_value *value)
{
    return value->producer;
}

size_t nnpar_value_consumer_count(const nnpar_value *value)
{
    return value->consumer_count;
}

const nnpar_node *nnpar_value_consumer(const nnpar_value *value, size_t index)
{
    return index < value->consumer_count ? value->consumers[index] : nullptr;
}

const nnpar_tensor *nnpar_value_initializer(const nnpar_value *value)
{
    return value->initializer;
}

/* Adds inputs, outputs, initializers, nodes and attributes to a graph under construction. */
#include "graph/edit.h"

#include <string.h>

nnpar_status np_graph_new(nnpar_context *ctx, const char *name, nnpar_graph **out)
{
    nnpar_graph *graph;
    NP_NEW(ctx, graph, 1);
    atomic_init(&graph->references, 1);
    graph->name = np_arena_copy_string(ctx, &graph->arena, name);
    if (!graph->name) {
        nnpar_graph_free(graph);
        return np_get_allocation_status(ctx);
    }
    *out = graph;
    return NNPAR_OK;
}

nnpar_status np_graph_copy_bytes(nnpar_context *ctx, nnpar_graph *graph, const void *data,
                                 size_t size, np_bytes *out)
{
    NP_ALLOCATED(ctx, out->data, np_arena_copy(ctx, &graph->arena, data, size));
    out->size = size;
    return NNPAR_OK;
}

nnpar_status np_graph_add_opset(nnpar_context *ctx, nnpar_graph *graph, const char *domain,
                                int64_t version)
{
    NP_RESERVE(ctx, graph->opsets, graph->opset_count + 1);
    np_opset *opset = &graph->opsets[graph->opset_count];
    NP_ALLOCATED(ctx, opset->domain, np_arena_copy_string(ctx, &graph->arena, domain));
    opset->version = version;
    graph->opset_count++;
    return NNPAR_OK;
}

/* Nodes and values are allocated in blocks, so that a pass over a large graph reads dense arrays.
 * Returns the length of the block that starts at `index`, or 0 if none does. */
static size_t get_block_length(size_t index)
{
    constexpr size_t max_length = 1024;
    bool is_start = index % max_length == 0 || (index & (index - 1)) == 0;
    return is_start ? NP_MIN(NP_MAX(index, 1), max_length) : 0;
}

static nnpar_status get_or_create_value(nnpar_context *ctx, nnpar_graph *graph, const char *name,
                                        nnpar_value **out)
{
    if (!name || !name[0]) {
        return NP_FAIL(ctx, NNPAR_MALFORMED, "input, output or initializer name must not be empty");
    }
    size_t index = np_name_table_find(&graph->value_names, name);
    if (index != NP_NONE) {
        *out = graph->values[index];
        return NNPAR_OK;
    }
    NP_TRY(np_require_unmarked_name(ctx, "tensor", name));
    nnpar_value *value;
    NP_RESERVE(ctx, graph->values, graph->value_count + 1);
    if (get_block_length(graph->value_count) > 0) {
        NP_ARENA_NEW(ctx, &graph->arena, value, get_block_length(graph->value_count));
    } else {
        value = graph->values[graph->value_count - 1] + 1;
    }
    NP_ALLOCATED(ctx, value->name, np_arena_copy_string(ctx, &graph->arena, name));
    value->index = graph->value_count;
    graph->values[graph->value_count++] = value;
    *out = value;
    return np_name_table_put(ctx, &graph->value_names, value->name, value->index);
}

/* An initializer that is also listed as a graph input keeps the role NP_INITIALIZER. */
static nnpar_status define_value(nnpar_context *ctx, nnpar_graph *graph, const char *name,
                                 np_role role, nnpar_value **out)
{
    NP_TRY(get_or_create_value(ctx, graph, name, out));
    np_role previous_role = (*out)->role;
    bool is_input_with_default = (previous_role == NP_INPUT && role == NP_INITIALIZER) ||
                                 (previous_role == NP_INITIALIZER && role == NP_INPUT);
    if (previous_role != NP_UNDEFINED_VALUE && !is_input_with_default) {
        return NP_FAIL(ctx, NNPAR_MALFORMED, "tensor '%s' is defined twice; names must be unique",
                       name);
    }
    (*out)->role = is_input_with_default ? NP_INITIALIZER : role;
    return NNPAR_OK;
}

static nnpar_status copy_declaration(nnpar_context *ctx, nnpar_graph *graph,
                                     const np_declaration *declared, const np_declaration **out)
{
    np_declaration *copy;
    NP_ALLOCATED(ctx, copy, np_arena_copy(ctx, &graph->arena, declared, sizeof *declared));
    for (int axis = 0; axis < copy->shape.rank; axis++) {
        if (copy->dim_names[axis]) {
            NP_ALLOCATED(ctx, copy->dim_names[axis],
                         np_arena_copy_string(ctx, &graph->arena, copy->dim_names[axis]));
        }
    }
    *out = copy;
    return NNPAR_OK;
}

nnpar_status np_graph_add_input(nnpar_context *ctx, nnpar_graph *graph, const char *name,
                                const np_declaration *declared)
{
    nnpar_value *value;
    NP_TRY(define_value(ctx, graph, name, NP_INPUT, &value));
    NP_TRY(copy_declaration(ctx, graph, declared, &declared));
    NP_RESERVE(ctx, graph->listed_inputs, graph->listed_input_count + 1);
    graph->listed_inputs[graph->listed_input_count++] = (np_graph_io){value, declared};
    if (value->role == NP_INPUT) {
        value->declared = declared;
    }
    return NNPAR_OK;
}

nnpar_status np_graph_add_output(nnpar_context *ctx, nnpar_graph *graph, const char *name,
                                 const np_declaration *declared)
{
    nnpar_value *value;
    NP_TRY(get_or_create_value(ctx, graph, name, &value));
    NP_TRY(copy_declaration(ctx, graph, declared, &declared));
    NP_RESERVE(ctx, graph->outputs, graph->output_count + 1);
    graph->outputs[graph->output_count++] = (np_graph_io){value, declared};
    value->is_output = true;
    if (!value->declared) {
        value->declared = declared;
    }
    return NNPAR_OK;
}

nnpar_status np_graph_add_initializer(nnpar_context *ctx, nnpar_graph *graph, const char *name,
                                      const nnpar_tensor *tensor, nnpar_dtype dtype,
                                      nnpar_value **out)
{
    NP_TRY(define_value(ctx, graph, name, NP_INITIALIZER, out));
    np_declaration declared = {dtype, tensor ? tensor->shape : (np_shape){.rank = NP_UNKNOWN_RANK}};
    NP_TRY(copy_declaration(ctx, graph, &declared, &(*out)->declared));
    (*out)->initializer = nnpar_tensor_retain(tensor);
    return NNPAR_OK;
}

static nnpar_status connect_node(nnpar_context *ctx, nnpar_graph *graph, const np_node_spec *spec,
                                 nnpar_node *node)
{
    NP_ARENA_NEW(ctx, &graph->arena, node->inputs, spec->input_count);
    NP_ARENA_NEW(ctx, &graph->arena, node->outputs, spec->output_count);
    node->input_count = node->read_count = spec->input_count;
    node->output_count = spec->output_count;
    for (size_t i = 0; i < node->input_count; i++) {
        nnpar_value *value = nullptr;
        if (spec->inputs[i] && spec->inputs[i][0]) {
            NP_TRY(get_or_create_value(ctx, graph, spec->inputs[i], &value));
        }
        node->inputs[i] = value;
    }
    for (size_t i = 0; i < node->output_count; i++) {
        nnpar_value *value = nullptr;
        if (spec->outputs[i] && spec->outputs[i][0]) {
            NP_TRY(define_value(ctx, graph, spec->outputs[i], NP_COMPUTED, &value));
            value->producer = node;
        }
        node->outputs[i] = value;
    }
    return NNPAR_OK;
}

nnpar_status np_graph_add_node(nnpar_context *ctx, nnpar_graph *graph, const np_node_spec *spec,
                               nnpar_node **out)
{
    if (graph->node_count >= ctx->limits[NNPAR_LIMIT_NODES]) {
        return NP_OVER_LIMIT(ctx, NNPAR_LIMIT_NODES, "the graph");
    }
    NP_TRY(np_require_unmarked_name(ctx, "node", spec->name));
    NP_TRY(np_require_unmarked_name(ctx, "operator", spec->op_type));
    nnpar_node *node;
    NP_RESERVE(ctx, graph->nodes, graph->node_count + 1);
    if (get_block_length(graph->node_count) > 0) {
        NP_ARENA_NEW(ctx, &graph->arena, node, get_block_length(graph->node_count));
    } else {
        node = graph->nodes[graph->node_count - 1] + 1; /* only np_graph_finish() reorders them */
    }
    NP_ALLOCATED(ctx, node->name, np_arena_copy_string(ctx, &graph->arena, spec->name));
    NP_ALLOCATED(ctx, node->op_type, np_arena_copy_string(ctx, &graph->arena, spec->op_type));
    NP_ALLOCATED(ctx, node->domain,
                 spec->domain && spec->domain[0]
                     ? np_arena_copy_string(ctx, &graph->arena, spec->domain)
                     : "");
    node->index = graph->node_count;
    graph->nodes[graph->node_count++] = node;
    *out = node;
    return np_add_node_context(ctx, node, connect_node(ctx, graph, spec, node));
}

/* Appends the values that `subgraph` captures to the implicit inputs of `node`. */
static nnpar_status add_captured_inputs(nnpar_context *ctx, nnpar_graph *graph, nnpar_node *node,
                                        const nnpar_graph *subgraph)
{
    graph->nesting = NP_MAX(graph->nesting, subgraph->nesting + 1);
    if (graph->nesting > ctx->limits[NNPAR_LIMIT_NESTING]) {
        return NP_OVER_LIMIT(ctx, NNPAR_LIMIT_NESTING, "the subgraph nesting depth");
    }
    const nnpar_value **reads;
    NP_ARENA_NEW(ctx, &graph->arena, reads, node->read_count + subgraph->value_count);
    node->inputs = memcpy(reads, node->inputs, node->read_count * sizeof *reads);
    for (size_t i = 0; i < subgraph->value_count; i++) {
        if (subgraph->values[i]->role == NP_CAPTURED) {
            nnpar_value *outer;
            NP_TRY(get_or_create_value(ctx, graph, subgraph->values[i]->name, &outer));
            reads[node->read_count++] = outer;
        }
    }
    return NNPAR_OK;
}

static nnpar_status copy_attribute_strings(nnpar_context *ctx, nnpar_graph *graph,
                                           const np_bytes *strings, nnpar_attribute *attribute)
{
    np_bytes *copies;
    NP_ARENA_NEW(ctx, &graph->arena, copies, attribute->count);
    for (size_t i = 0; i < attribute->count; i++) {
        NP_TRY(np_graph_copy_bytes(ctx, graph, strings[i].data, strings[i].size, &copies[i]));
    }
    attribute->strings = copies;
    return NNPAR_OK;
}

static nnpar_status copy_attribute_values(nnpar_context *ctx, nnpar_graph *graph, nnpar_node *node,
                                          const void *values, nnpar_attribute *attribute)
{
    switch (attribute->type) {
    case NNPAR_ATTRIBUTE_INT:
    case NNPAR_ATTRIBUTE_INTS:
        NP_ALLOCATED(ctx, attribute->ints,
                     np_arena_copy(ctx, &graph->arena, values,
                                   np_multiply_sizes(attribute->count, sizeof(int64_t))));
        return NNPAR_OK;
    case NNPAR_ATTRIBUTE_FLOAT:
    case NNPAR_ATTRIBUTE_FLOATS:
        NP_ALLOCATED(ctx, attribute->floats,
                     np_arena_copy(ctx, &graph->arena, values,
                                   np_multiply_sizes(attribute->count, sizeof(float))));
        return NNPAR_OK;
    case NNPAR_ATTRIBUTE_STRING:
    case NNPAR_ATTRIBUTE_STRINGS:
        return copy_attribute_strings(ctx, graph, values, attribute);
    case NNPAR_ATTRIBUTE_TENSOR:
        attribute->tensor = nnpar_tensor_retain(values);
        attribute->tensor_dtype = values ? attribute->tensor->dtype : NNPAR_DTYPE_UNDEFINED;
        return NNPAR_OK;
    case NNPAR_ATTRIBUTE_GRAPH:
        attribute->graph = np_graph_retain(values);
        return add_captured_inputs(ctx, graph, node, attribute->graph);
    default:
        return NNPAR_OK;
    }
}

nnpar_status np_node_add_attribute(nnpar_context *ctx, nnpar_graph *graph, nnpar_node *node,
                                   const char *name, nnpar_attribute_type type, const void *values,
                                   size_t count)
{
    constexpr size_t max_attribute_count = 4096; /* lookup is a linear search */
    if (node->attribute_count == max_attribute_count) {
        return NP_FAIL(ctx, NNPAR_OVER_LIMIT, "attribute count exceeds the limit of %zu per node",
                       max_attribute_count);
    }
    if (!name || !name[0]) {
        return NP_FAIL(ctx, NNPAR_MALFORMED, "attribute name must not be empty");
    }
    if (nnpar_node_find_attribute(node, name)) {
        return NP_FAIL(ctx, NNPAR_MALFORMED,
                       "duplicate attribute '%s'; attribute names must be unique within a node",
                       name);
    }
    NP_RESERVE(ctx, node->attributes, node->attribute_count + 1);
    nnpar_attribute *attribute = &node->attributes[node->attribute_count];
    *attribute = (nnpar_attribute){.type = type, .count = count};
    NP_ALLOCATED(ctx, attribute->name, np_arena_copy_string(ctx, &graph->arena, name));
    node->attribute_count++;
    return copy_attribute_values(ctx, graph, node, values, attribute);
}

nnpar_status np_node_copy_attribute(nnpar_context *ctx, nnpar_graph *graph, nnpar_node *node,
                                    const char *name, const nnpar_attribute *attribute)
{
    const void *payloads[] = {attribute->ints, attribute->floats, attribute->strings,
                              attribute->tensor, attribute->graph};
    const void *values = nullptr;
    for (size_t i = 0; i < NP_COUNT(payloads); i++) {
        values = payloads[i] ? payloads[i] : values;
    }
    NP_TRY(
        np_node_add_attribute(ctx, graph, node, name, attribute->type, values, attribute->count));
    nnpar_attribute *copy = &node->attributes[node->attribute_count - 1];
    copy->tensor_dtype = attribute->tensor_dtype;
    NP_TRY(np_graph_copy_bytes(ctx, graph, attribute->extras.data, attribute->extras.size,
                               &copy->extras));
    return np_graph_copy_bytes(ctx, graph, attribute->tensor_extras.data,
                               attribute->tensor_extras.size, &copy->tensor_extras);
}

/* Measures function expansion before inlining, because nested calls can grow exponentially. */
#include "onnx/import.h"

constexpr int BYTES_PER_CALL = 16384; /* approximate fixed overhead of a call's graph and plan */

static uint64_t add_saturating(uint64_t a, uint64_t b)
{
    return a > UINT64_MAX - b ? UINT64_MAX : a + b;
}

static nnpar_status measure_nodes(const np_importer *importer, NpOnnx__Node *const *nodes,
                                  size_t count, np_expansion *sum);

static nnpar_status measure_attributes(const np_importer *importer,
                                       NpOnnx__Attribute *const *attributes, size_t count,
                                       np_expansion *sum)
{
    for (size_t i = 0; i < count; i++) {
        if (!attributes[i]->has_g) {
            continue;
        }
        np_importer inner;
        ProtobufCMessage *message;
        NP_TRY(np_create_nested_importer(importer, &inner));
        NP_TRY(np_wire_unpack(inner.ctx, &np_onnx__graph__descriptor, attributes[i]->g.data,
                              attributes[i]->g.len, &message));
        const NpOnnx__Graph *graph = (const NpOnnx__Graph *)message;
        nnpar_status status = measure_nodes(&inner, graph->node, graph->n_node, sum);
        np_wire_free(message);
        NP_TRY(status);
    }
    return NNPAR_OK;
}

static nnpar_status measure_function(const np_importer *importer, size_t index)
{
    np_expansion *size = &importer->functions->sizes[index];
    if (size->is_open) {
        return NP_FAIL(importer->ctx, NNPAR_MALFORMED,
                       "a function of the model calls itself (functions[%zu]); ONNX requires "
                       "non-recursive functions",
                       index);
    }
    if (size->bytes > 0) {
        return NNPAR_OK;
    }
    np_importer inner;
    NpOnnx__Function *function;
    const ProtobufCBinaryData *bytes = &importer->functions->bytes[index];
    NP_TRY(np_create_nested_importer(importer, &inner));
    NP_TRY(np_unpack_function(inner.ctx, bytes, &function));
    *size = (np_expansion){.bytes = bytes->len + BYTES_PER_CALL, .is_open = true};
    nnpar_status status = measure_nodes(&inner, function->node, function->n_node, size);
    if (status == NNPAR_OK) {
        status = measure_attributes(&inner, function->attribute_proto, function->n_attribute_proto,
                                    size);
    }
    size->is_open = false;
    np_wire_free(&function->base);
    return status;
}

static nnpar_status measure_nodes(const np_importer *importer, NpOnnx__Node *const *nodes,
                                  size_t count, np_expansion *sum)
{
    sum->nodes = add_saturating(sum->nodes, count);
    for (size_t i = 0; i < count; i++) {
        const NpOnnx__Node *node = nodes[i];
        size_t index;
        NP_TRY(measure_attributes(importer, node->attribute, node->n_attribute, sum));
        NP_TRY(np_find_function(importer, node->domain, node->op_type, node->overload, &index));
        if (index != NP_NONE) {
            NP_TRY(measure_function(importer, index));
            sum->nodes = add_saturating(sum->nodes, importer->functions->sizes[index].nodes);
            sum->bytes = add_saturating(sum->bytes, importer->functions->sizes[index].bytes);
        }
    }
    return NNPAR_OK;
}

nnpar_status np_check_call_limits(const np_importer *importer, size_t index)
{
    static const char subject[] = "the model, with each call of a function written out,";
    np_functions *functions = importer->functions;
    const np_expansion *size = &functions->sizes[index];
    NP_TRY(measure_function(importer, index));
    NP_TRY(nnpar_context_check_limit(importer->ctx, NNPAR_LIMIT_NODES,
                                     add_saturating(*importer->node_count, size->nodes), subject));
    NP_TRY(nnpar_context_check_limit(importer->ctx, NNPAR_LIMIT_DECOMPRESSED,
                                     add_saturating(functions->expanded, size->bytes), subject));
    functions->expanded += functions->bytes[index].len + BYTES_PER_CALL;
    return NNPAR_OK;
}

nnpar_status np_check_shared_graph_limits(const np_importer *importer, const nnpar_graph *graph)
{
    if (!graph) {
        return NNPAR_OK;
    }
    np_importer inner;
    NP_TRY(np_create_nested_importer(importer, &inner));
    *inner.node_count += NP_MAX(graph->node_count, 1);
    NP_TRY(nnpar_context_check_limit(inner.ctx, NNPAR_LIMIT_NODES, *inner.node_count,
                                     "the model, with each use of a graph written out,"));
    for (size_t i = 0; i < graph->node_count; i++) {
        const nnpar_node *node = graph->nodes[i];
        NP_TRY(np_check_shared_graph_limits(&inner, node->function));
        for (size_t j = 0; j < node->attribute_count; j++) {
            NP_TRY(np_check_shared_graph_limits(&inner, node->attributes[j].graph));
        }
    }
    return NNPAR_OK;
}

/* Computes CRC-32 fingerprints, to detect mismatched models and inputs between machines. */
#include "jobs/distributed/serialize.h"

#include <string.h>
#include <zlib.h>

static void hash_bytes(uint32_t *crc, const void *data, size_t size)
{
    if (data) {
        *crc = (uint32_t)crc32_z(*crc, data, size);
    }
}

static void hash_integer(uint32_t *crc, uint64_t number)
{
    hash_bytes(crc, &number, sizeof number);
}

static void hash_string(uint32_t *crc, const char *text)
{
    hash_bytes(crc, text, strlen(text) + 1);
}

static void hash_tensor(uint32_t *crc, const nnpar_tensor *tensor)
{
    if (tensor) {
        hash_integer(crc, tensor->dtype);
        hash_bytes(crc, tensor->shape.dims,
                   (size_t)tensor->shape.rank * sizeof *tensor->shape.dims);
        hash_bytes(crc, tensor->data, np_tensor_get_byte_size(tensor));
    }
}

static void hash_values(uint32_t *crc, const nnpar_value *const *values, size_t count)
{
    hash_integer(crc, count);
    for (size_t i = 0; i < count; i++) {
        hash_integer(crc, values[i] ? values[i]->index + 1 : 0);
    }
}

static void hash_attribute(uint32_t *crc, const nnpar_attribute *attribute)
{
    hash_string(crc, attribute->name);
    hash_bytes(crc, attribute->ints, attribute->count * sizeof *attribute->ints);
    hash_bytes(crc, attribute->floats, attribute->count * sizeof *attribute->floats);
    for (size_t i = 0; attribute->strings && i < attribute->count; i++) {
        hash_bytes(crc, attribute->strings[i].data, attribute->strings[i].size + 1);
    }
    hash_tensor(crc, attribute->tensor);
    hash_integer(crc, attribute->graph ? np_compute_graph_fingerprint(attribute->graph) : 0);
}

static void hash_node(uint32_t *crc, const nnpar_node *node)
{
    hash_string(crc, node->op_type);
    hash_string(crc, node->domain);
    hash_integer(crc, (uint64_t)node->opset);
    hash_values(crc, node->inputs, node->read_count);
    hash_values(crc, node->outputs, node->output_count);
    for (size_t i = 0; i < node->attribute_count; i++) {
        hash_attribute(crc, &node->attributes[i]);
    }
    hash_integer(crc, node->function ? np_compute_graph_fingerprint(node->function) : 0);
}

uint32_t np_compute_graph_fingerprint(const nnpar_graph *graph)
{
    uint32_t crc = 0;
    for (size_t i = 0; i < graph->value_count; i++) {
        hash_string(&crc, graph->values[i]->name);
        hash_integer(&crc, graph->values[i]->is_output);
        hash_tensor(&crc, graph->values[i]->initializer);
    }
    for (size_t i = 0; i < graph->node_count; i++) {
        hash_node(&crc, graph->nodes[i]);
    }
    return crc;
}

uint32_t np_compute_feed_fingerprint(const nnpar_feed *feed)
{
    uint32_t crc = 0;
    for (size_t i = 0; i < feed->graph->value_count; i++) {
        hash_tensor(&crc, feed->tensors[i]);
    }
    return crc;
}

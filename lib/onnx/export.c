/* Serializes a graph, its nodes and its tensors as a ModelProto. */
#include "onnx/export.h"
#include "onnx/ir_version.h"

constexpr size_t MIN_EXTERNAL_BYTES = 1024; /* shape inference cannot read external operands */
constexpr size_t PAGE_SIZE = 4096;          /* runtimes memory-map external data */
constexpr int64_t FIRST_IR_WITH_FUNCTIONS = 8;

static void export_graph(np_exporter *exporter, uint32_t field, const nnpar_graph *graph);

static np_bytes encode_tensor_data(np_encoder *out, const nnpar_tensor *tensor)
{
    if (!np_is_packed_in_pairs(tensor->dtype)) {
        return (np_bytes){tensor->data, np_tensor_get_byte_size(tensor)};
    }
    size_t size = (tensor->count + 1) / 2;
    uint8_t *pairs = np_encoder_alloc(out, size);
    for (size_t i = 0; pairs && i < tensor->count; i++) {
        pairs[i / 2] |= (uint8_t)((np_tensor_get_int(tensor, i) & 0xF) << (i % 2 * 4));
    }
    return (np_bytes){pairs, pairs ? size : 0};
}

static void export_external(np_exporter *exporter, np_bytes bytes)
{
    static const uint8_t zeros[PAGE_SIZE];
    np_encoder *out = &exporter->model;
    np_put_raw(&exporter->data, (np_bytes){zeros, -exporter->data.size % PAGE_SIZE});
    np_put_entry(out, NP_TENSOR_EXTERNAL_DATA, "location", exporter->data_name);
    np_put_entry(out, NP_TENSOR_EXTERNAL_DATA, "offset",
                 np_encoder_format(out, "%llu", (unsigned long long)exporter->data.size));
    np_put_entry(out, NP_TENSOR_EXTERNAL_DATA, "length", np_encoder_format(out, "%zu", bytes.size));
    np_put_int(out, NP_TENSOR_LOCATION, NP_EXTERNAL_LOCATION);
    np_put_raw(&exporter->data, bytes);
    np_encoder_record_status(out, exporter->data.status);
}

/* A tensor of an unsupported dtype is stored as its serialized message, without external data. */
static void export_opaque_tensor(np_encoder *out, uint32_t field, np_bytes serialized)
{
    NpOnnx__Tensor *message = np_unpack_message(out, &np_onnx__tensor__descriptor, serialized);
    if (message && message->data_location == NP_EXTERNAL_LOCATION) {
        out->status = NP_FAIL(out->ctx, NNPAR_UNSUPPORTED,
                              "tensor '%s' has dtype %s and external data, which cannot be copied; "
                              "a tensor of that dtype must be embedded in the model file",
                              message->name ? message->name : "",
                              nnpar_dtype_name((nnpar_dtype)message->data_type));
    }
    np_wire_free((ProtobufCMessage *)message);
    np_put_bytes(out, field, serialized);
}

static void export_tensor(np_exporter *exporter, uint32_t field, const char *name,
                          const nnpar_tensor *tensor, np_bytes extras)
{
    np_encoder *out = &exporter->model;
    if (!tensor) {
        export_opaque_tensor(out, field, extras);
        return;
    }
    np_submessage message = np_begin_message(out, field);
    for (int axis = 0; axis < tensor->shape.rank; axis++) {
        np_put_int(out, NP_TENSOR_DIMS, tensor->shape.dims[axis]);
    }
    np_put_int(out, NP_TENSOR_TYPE, tensor->dtype);
    np_put_name(out, NP_TENSOR_NAME, name);
    np_bytes bytes = encode_tensor_data(out, tensor);
    if (exporter->data_name && bytes.size >= MIN_EXTERNAL_BYTES) {
        export_external(exporter, bytes);
    } else {
        np_put_bytes(out, NP_TENSOR_RAW_DATA, bytes);
    }
    np_put_raw(out, extras);
    np_end_message(out, message);
}

static void export_attribute(np_exporter *exporter, const nnpar_attribute *attribute)
{
    np_encoder *out = &exporter->model;
    np_submessage message = np_begin_message(out, NP_NODE_ATTRIBUTE);
    uint32_t field = NP_ATTRIBUTE_VALUES + (uint32_t)attribute->type;
    np_put_string(out, NP_ATTRIBUTE_NAME, attribute->name);
    for (size_t i = 0; i < attribute->count; i++) {
        if (attribute->ints) {
            np_put_int(out, field, attribute->ints[i]);
        } else if (attribute->floats) {
            np_put_float(out, field, attribute->floats[i]);
        } else if (attribute->strings) {
            np_put_bytes(out, field, attribute->strings[i]);
        }
    }
    if (attribute->tensor || attribute->tensor_extras.size > 0) {
        export_tensor(exporter, field, nullptr, attribute->tensor, attribute->tensor_extras);
    }
    if (attribute->graph) {
        export_graph(exporter, field, attribute->graph);
    }
    np_put_int(out, NP_ATTRIBUTE_TYPE, attribute->type);
    np_put_raw(out, attribute->extras);
    np_end_message(out, message);
}

static void export_node(np_exporter *exporter, const nnpar_node *node)
{
    np_encoder *out = &exporter->model;
    np_submessage message = np_begin_message(out, NP_GRAPH_NODE);
    for (size_t i = 0; i < node->input_count; i++) {
        np_put_string(out, NP_NODE_INPUT, node->inputs[i] ? node->inputs[i]->name : nullptr);
    }
    for (size_t i = 0; i < node->output_count; i++) {
        np_put_string(out, NP_NODE_OUTPUT, node->outputs[i] ? node->outputs[i]->name : nullptr);
    }
    np_put_name(out, NP_NODE_NAME, node->name);
    np_put_string(out, NP_NODE_OP_TYPE, np_export_op_type(exporter, node));
    for (size_t i = 0; i < node->attribute_count; i++) {
        export_attribute(exporter, &node->attributes[i]);
    }
    np_put_name(out, NP_NODE_DOMAIN, node->domain);
    np_put_name(out, NP_NODE_OVERLOAD, node->overload);
    np_put_raw(out, node->extras);
    np_end_message(out, message);
}

static void export_graph(np_exporter *exporter, uint32_t field, const nnpar_graph *graph)
{
    np_encoder *out = &exporter->model;
    np_submessage message = np_begin_message(out, field);
    for (size_t i = 0; i < graph->node_count; i++) {
        export_node(exporter, graph->nodes[i]);
    }
    np_put_string(out, NP_GRAPH_NAME, graph->name[0] ? graph->name : "graph");
    for (size_t i = 0; i < graph->value_count; i++) {
        const nnpar_value *value = graph->values[i];
        if (value->role == NP_INITIALIZER) {
            export_tensor(exporter, NP_GRAPH_INITIALIZER, value->name, value->initializer,
                          value->initializer_extras);
        }
    }
    for (size_t i = 0; i < graph->listed_input_count; i++) {
        np_export_graph_io(exporter, graph, NP_GRAPH_INPUT, &graph->listed_inputs[i]);
    }
    for (size_t i = 0; i < graph->output_count; i++) {
        np_export_graph_io(exporter, graph, NP_GRAPH_OUTPUT, &graph->outputs[i]);
    }
    np_export_graph_extras(exporter, graph);
    np_end_message(out, message);
}

void np_export_opset(np_encoder *out, uint32_t field, const np_opset *opset)
{
    np_submessage message = np_begin_message(out, field);
    np_put_string(out, NP_OPSET_DOMAIN, opset->domain);
    np_put_int(out, NP_OPSET_VERSION, opset->version);
    np_put_raw(out, opset->extras);
    np_end_message(out, message);
}

/* A built graph gets the min IR version for its opset, so that old runtimes load it. */
static int64_t get_ir_version(const nnpar_graph *graph)
{
    int64_t version = graph->model.ir_version != 0
                          ? graph->model.ir_version
                          : np_get_min_ir_version(nnpar_graph_opset(graph, ""));
    for (size_t i = 0; i < graph->opset_count; i++) {
        if (np_get_channels_last_rank(graph->opsets[i].domain) != 0) {
            version = NP_MAX(version, FIRST_IR_WITH_FUNCTIONS);
        }
    }
    return version;
}

void np_export_model(np_exporter *exporter)
{
    np_encoder *out = &exporter->model;
    const nnpar_graph *graph = exporter->graph;
    const np_model *model = &graph->model;
    np_put_int(out, NP_MODEL_IR_VERSION, get_ir_version(graph));
    np_put_name(out, NP_MODEL_PRODUCER_NAME,
                model->producer_name ? model->producer_name : "nnparity");
    np_put_name(out, NP_MODEL_PRODUCER_VERSION, model->producer_version);
    export_graph(exporter, NP_MODEL_GRAPH, graph);
    for (size_t i = 0; i < graph->opset_count; i++) {
        np_export_opset(out, NP_MODEL_OPSET, &graph->opsets[i]);
    }
    for (size_t i = 0; i < model->metadata_count; i++) {
        np_put_entry(out, NP_MODEL_METADATA, model->metadata[i].key, model->metadata[i].value);
    }
    np_export_functions(exporter);
    np_put_raw(out, model->extras);
}

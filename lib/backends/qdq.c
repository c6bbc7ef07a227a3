/* Exports a simulation as an ONNX model with QuantizeLinear and DequantizeLinear nodes. */
#include "backends/qdq.h"

#include <math.h>

typedef struct {
    nnpar_dtype dtype;
    int32_t lowest;
    int32_t highest;
} integer_type;

static const integer_type integer_types[] = {
    {NNPAR_INT8, INT8_MIN, INT8_MAX},    {NNPAR_UINT8, 0, UINT8_MAX},
    {NNPAR_INT16, INT16_MIN, INT16_MAX}, {NNPAR_UINT16, 0, UINT16_MAX},
    {NNPAR_INT32, INT32_MIN, INT32_MAX},
};

typedef struct {
    np_rewriter rw;
    const np_simulation *simulation;
    const char *reason; /* the feature that requires rw.opset */
    const char **names; /* per value: replacement name for its consumers, or NULL */
} qdq_exporter;

/* Returns the narrowest integer type that contains the quantized range and the zero points. */
static const integer_type *select_integer_type(const nnpar_grid *qparams)
{
    int32_t lowest = qparams->lowest;
    int32_t highest = qparams->highest;
    for (size_t c = 0; c < qparams->count; c++) {
        lowest = NP_MIN(lowest, qparams->zero_points[c]);
        highest = NP_MAX(highest, qparams->zero_points[c]);
    }
    const integer_type *type = integer_types;
    while (lowest < type->lowest || highest > type->highest) {
        type++;
    }
    return type;
}

/* NULL for a tensor that stays float. */
static const nnpar_grid *get_value_qparams(const np_simulation *simulation,
                                           const nnpar_value *value)
{
    const np_simulated_value *representative = np_get_group_representative(simulation, value);
    return simulation->boundaries[value->index] && !representative->override.exact &&
                   representative->qparams.count > 0
               ? &representative->qparams
               : nullptr;
}

static void require_opset(qdq_exporter *exporter, int64_t opset, const char *reason)
{
    if (opset > exporter->rw.opset) {
        exporter->rw.opset = opset;
        exporter->reason = reason;
    }
}

static void require_opset_for_qparams(qdq_exporter *exporter, const nnpar_grid *qparams)
{
    if (!qparams || qparams->count == 0) {
        return;
    }
    require_opset(exporter, 11, "QuantizeLinear and its bounds");
    if (qparams->count > 1) {
        require_opset(exporter, 13, "scales for each channel");
    }
    if (nnpar_dtype_size(select_integer_type(qparams)->dtype) == 2) {
        require_opset(exporter, 21, "16-bit tensors");
    }
}

static void choose_opset(qdq_exporter *exporter)
{
    const np_simulation *simulation = exporter->simulation;
    for (size_t i = 0; i < simulation->graph->value_count; i++) {
        require_opset_for_qparams(exporter,
                                  get_value_qparams(simulation, simulation->graph->values[i]));
    }
    for (size_t n = 0; n < simulation->graph->node_count; n++) {
        for (size_t p = 0; p < NP_PARAMETER_COUNT; p++) {
            const np_parameter *parameter = &simulation->nodes[n].parameters[p];
            require_opset_for_qparams(exporter, parameter->rounded && !parameter->override.exact
                                                    ? &parameter->qparams
                                                    : nullptr);
        }
    }
}

static void reject_tensor(np_rewriter *rw, const char *name, const char *reason)
{
    if (rw->status == NNPAR_OK) {
        np_rewriter_check(rw,
                          NP_FAIL(rw->ctx, NNPAR_UNSUPPORTED,
                                  "cannot represent tensor '%s' in a QDQ model: %s", name, reason));
    }
}

typedef struct {
    const char *scale;
    const char *zero_point;
} qparams_names;

static qparams_names add_qparams(np_rewriter *rw, const char *name_prefix,
                                 const nnpar_grid *qparams)
{
    np_shape shape = {.rank = qparams->count > 1, .dims = {(int64_t)qparams->count}};
    nnpar_tensor *scales = np_rewriter_create_tensor(rw, NNPAR_FLOAT32, &shape);
    nnpar_tensor *zero_points =
        np_rewriter_create_tensor(rw, select_integer_type(qparams)->dtype, &shape);
    if (!scales || !zero_points) {
        return (qparams_names){"", ""};
    }
    for (size_t c = 0; c < qparams->count; c++) {
        np_tensor_set_double(scales, c, qparams->scales[c]);
        np_tensor_set_int(zero_points, c, qparams->zero_points[c]);
        if (zero_points->dtype == NNPAR_INT32 && qparams->zero_points[c] != 0) {
            reject_tensor(rw, name_prefix, "zero point must be 0 for more than 16 bits");
        }
    }
    qparams_names names = {np_make_unique_name(rw, name_prefix, "scale"),
                           np_make_unique_name(rw, name_prefix, "zero_point")};
    np_define_constant(rw, names.scale, scales);
    np_define_constant(rw, names.zero_point, zero_points);
    return names;
}

static np_pending_node *add_conversion(np_rewriter *rw, const char *op_type,
                                       const char *name_prefix, const char *x,
                                       const nnpar_grid *qparams, qparams_names names)
{
    np_pending_node *pending_node =
        NP_ADD_NODE(rw, op_type, name_prefix, x, names.scale, names.zero_point);
    if (qparams->count > 1) {
        np_set_int_attribute(rw, pending_node, "axis", qparams->axis);
    }
    return pending_node;
}

/* Adds a Clip if needed, because QuantizeLinear saturates only at the limits of its dtype. */
static const char *add_clip(np_rewriter *rw, const char *name_prefix, const char *x,
                            const nnpar_grid *qparams)
{
    const integer_type *type = select_integer_type(qparams);
    if (type->dtype == NNPAR_INT32) {
        reject_tensor(rw, name_prefix, "activations must have at most 16 bits");
    }
    if (type->lowest == qparams->lowest && type->highest == qparams->highest) {
        return x;
    }
    if (qparams->count > 1) {
        reject_tensor(rw, name_prefix,
                      "per-channel scales require the full range of the integer dtype");
    }
    double zero_point = qparams->zero_points[0];
    const char *low = np_add_scalar(rw, name_prefix, NNPAR_FLOAT32,
                                    (qparams->lowest - zero_point) * *qparams->scales);
    const char *high = np_add_scalar(rw, name_prefix, NNPAR_FLOAT32,
                                     (qparams->highest - zero_point) * *qparams->scales);
    return NP_ADD_NODE(rw, "Clip", name_prefix, x, low, high)->outputs[0];
}

static void add_qdq_pair(qdq_exporter *exporter, const nnpar_value *value, const char *from,
                         const char *to)
{
    np_rewriter *rw = &exporter->rw;
    const nnpar_grid *qparams = get_value_qparams(exporter->simulation, value);
    if (exporter->simulation->analysis.values[value->index].dtype != NNPAR_FLOAT32) {
        reject_tensor(rw, value->name, "dtype must be float32; export the model in float32");
    }
    qparams_names names = add_qparams(rw, value->name, qparams);
    const char *bounded = add_clip(rw, value->name, from, qparams);
    const char *quantized =
        add_conversion(rw, "QuantizeLinear", value->name, bounded, qparams, names)->outputs[0];
    add_conversion(rw, "DequantizeLinear", value->name, quantized, qparams, names)->outputs[0] = to;
}

static void quantize_input(qdq_exporter *exporter, const nnpar_value *input)
{
    for (size_t i = 0; i < input->consumer_count; i++) {
        const nnpar_node *consumer = input->consumers[i];
        for (size_t k = consumer->input_count; k < consumer->read_count; k++) {
            if (consumer->inputs[k] == input) {
                reject_tensor(&exporter->rw, input->name,
                              "graph input is captured by a subgraph, but must be read only by "
                              "top-level nodes");
            }
        }
    }
    exporter->names[input->index] = np_make_unique_name(&exporter->rw, input->name, "dequantized");
    add_qdq_pair(exporter, input, input->name, exporter->names[input->index]);
}

static const char *add_parameter(np_rewriter *rw, const char *name_prefix,
                                 const np_parameter *parameter)
{
    const nnpar_grid *qparams = &parameter->qparams;
    const np_shape *shape = &parameter->rounded->shape;
    if (qparams->count == 0) {
        return np_add_constant(rw, name_prefix, parameter->rounded);
    }
    nnpar_tensor *quantized =
        np_rewriter_create_tensor(rw, select_integer_type(qparams)->dtype, shape);
    if (!quantized) {
        return "";
    }
    const float *rounded = parameter->rounded->data;
    size_t run_length = (size_t)np_shape_multiply_dims(shape, qparams->axis + 1, shape->rank);
    for (size_t i = 0; i < quantized->count; i++) {
        size_t c = i / run_length % qparams->count;
        double level = round((double)rounded[i] / qparams->scales[c]) + qparams->zero_points[c];
        np_tensor_set_int(quantized, i,
                          (int64_t)fmin(fmax(level, qparams->lowest), qparams->highest));
    }
    const char *name = np_make_unique_name(rw, name_prefix, "quantized");
    np_define_constant(rw, name, quantized);
    return add_conversion(rw, "DequantizeLinear", name_prefix, name, qparams,
                          add_qparams(rw, name_prefix, qparams))
        ->outputs[0];
}

static void add_layer(qdq_exporter *exporter, const nnpar_node *node)
{
    np_rewriter *rw = &exporter->rw;
    const np_simulation *simulation = exporter->simulation;
    np_pending_node *pending_node =
        np_copy_node_upgraded(rw, &simulation->analysis, node, exporter->reason);
    for (size_t i = 0; i < node->input_count && rw->status == NNPAR_OK; i++) {
        const np_parameter *parameter = i > 0 && i <= NP_PARAMETER_COUNT
                                            ? &simulation->nodes[node->index].parameters[i - 1]
                                            : nullptr;
        if (parameter && parameter->rounded && !parameter->override.exact) {
            pending_node->inputs[i] = add_parameter(rw, node->inputs[i]->name, parameter);
        } else if (node->inputs[i] && exporter->names[node->inputs[i]->index]) {
            pending_node->inputs[i] = exporter->names[node->inputs[i]->index];
        }
    }
    for (size_t i = 0; i < node->output_count && rw->status == NNPAR_OK; i++) {
        const nnpar_value *output = node->outputs[i];
        if (output) {
            np_map_value(rw, output->name, nullptr, nullptr);
        }
        if (output && get_value_qparams(simulation, output)) {
            pending_node->outputs[i] = np_make_unique_name(rw, output->name, "float");
            add_qdq_pair(exporter, output, pending_node->outputs[i], output->name);
        }
    }
}

nnpar_status np_export_qdq(const np_simulation *simulation, nnpar_graph **out)
{
    const nnpar_graph *graph = simulation->graph;
    *out = nullptr;
    const nnpar_backend *backend = simulation->backend;
    if (np_is_dynamic_backend(backend) ||
        (backend->scheme && backend->scheme->activations.truncates)) {
        return NP_FAIL(simulation->ctx, NNPAR_UNSUPPORTED,
                       "a QDQ model cannot represent the activations of '%s'; expected integers "
                       "without truncate or dynamic, such as int8, or weights alone, such as w8",
                       backend->ops.name);
    }
    if (backend->ops.round_trip) {
        return NP_FAIL(simulation->ctx, NNPAR_UNSUPPORTED,
                       "backend '%s' has a custom `round_trip`, which a QDQ model cannot "
                       "represent; expected an integer backend, such as int8",
                       backend->ops.name);
    }
    qdq_exporter exporter = {.simulation = simulation};
    np_rewriter *rw = &exporter.rw;
    np_rewriter_begin(simulation->ctx, graph, rw);
    choose_opset(&exporter);
    exporter.names = np_rewriter_alloc(rw, graph->value_count, sizeof *exporter.names);
    for (size_t i = 0; exporter.names && i < graph->input_count; i++) {
        if (get_value_qparams(simulation, graph->inputs[i])) {
            quantize_input(&exporter, graph->inputs[i]);
        }
    }
    for (size_t n = 0; exporter.names && n < graph->node_count; n++) {
        if (simulation->nodes[n].needed) {
            add_layer(&exporter, graph->nodes[n]);
        }
    }
    int64_t opset = rw->opset;
    NP_TRY(np_rewriter_finish(rw, out));
    np_declare_opset(*out, opset);
    return NNPAR_OK;
}

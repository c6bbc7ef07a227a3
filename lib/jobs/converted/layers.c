/* Selects the values of a converted graph that are its layers, and reads their scales. */
#include "jobs/converted/run.h"

#include "core/cleanup.h"
#include "numerics/scheme.h"

#include <math.h>

const nnpar_attribute *np_find_layer_attribute(const nnpar_node *node, const char *name,
                                               nnpar_attribute_type type)
{
    const nnpar_attribute *attribute = node ? nnpar_node_find_attribute(node, name) : nullptr;
    return attribute && attribute->type == type && attribute->count > 0 ? attribute : nullptr;
}

const char *np_get_layer_name(const nnpar_node *node)
{
    const nnpar_attribute *name =
        np_find_layer_attribute(node, NNPAR_LAYER_NAME, NNPAR_ATTRIBUTE_STRING);
    return name ? (const char *)name->strings[0].data : np_node_get_label(node);
}

static bool is_helper(const nnpar_node *node)
{
    return np_find_layer_attribute(node, NNPAR_LAYER_HELPER, NNPAR_ATTRIBUTE_INT) != nullptr;
}

const nnpar_value *np_find_layer_output_value(const nnpar_node *node)
{
    const nnpar_value *output = np_node_get_first_output(node);
    while (output && is_helper(output->producer) && output->consumer_count > 0) {
        output = np_node_get_first_output(output->consumers[0]);
    }
    return output;
}

static const nnpar_tensor *get_constant(const np_converted_run *run, const nnpar_node *node,
                                        size_t input)
{
    const nnpar_value *value = nnpar_node_input(node, input);
    return value ? np_get_known_value(&run->analysis.values[value->index]) : nullptr;
}

/* A dump has one scale, or one for each index of the last axis. */
static bool are_scales_supported(const np_converted_run *run, const nnpar_node *node,
                                 const nnpar_value *value, size_t count)
{
    const np_shape *shape = &run->analysis.values[value->index].shape;
    const nnpar_attribute *attribute = np_find_layer_attribute(node, "axis", NNPAR_ATTRIBUTE_INT);
    int64_t axis = attribute ? attribute->ints[0] : 1;
    return count == 1 || (count > 1 && shape->rank > 0 && (axis == -1 || axis == shape->rank - 1) &&
                          shape->dims[shape->rank - 1] == (int64_t)count);
}

/* The operands `first` and `first + 1` of `node` are the scale and the zero point of `value`. */
static nnpar_status read_scales(np_converted_run *run, const nnpar_node *node, size_t first,
                                const nnpar_value *value)
{
    const nnpar_tensor *scale = get_constant(run, node, first);
    const nnpar_tensor *zero_point = get_constant(run, node, first + 1);
    nnpar_dtype dtype = run->analysis.values[value->index].dtype;
    if (!scale || run->values[value->index].scales || !np_dtype_is(dtype, NP_INTEGER) ||
        (zero_point ? zero_point->count != scale->count : !!nnpar_node_input(node, first + 1)) ||
        !are_scales_supported(run, node, value, scale->count)) {
        return NNPAR_OK;
    }
    double *numbers;
    np_dump_scales *scales;
    NP_ARENA_NEW(run->ctx, &run->arena, numbers, 2 * scale->count);
    NP_ARENA_NEW(run->ctx, &run->arena, scales, 1);
    double *zero_points = numbers + scale->count;
    *scales = (np_dump_scales){1, numbers, zero_points, dtype};
    for (size_t i = 0; i < scale->count; i++) {
        numbers[i] = np_tensor_get_double(scale, i);
        zero_points[i] = zero_point ? np_tensor_get_double(zero_point, i) : 0;
        if (!isfinite(numbers[i]) || numbers[i] == 0) {
            return NNPAR_OK;
        }
        if (numbers[i] != numbers[0] || zero_points[i] != zero_points[0]) {
            scales->count = scale->count;
        }
    }
    const nnpar_attribute *error = np_find_layer_attribute(
        value->producer, NNPAR_LAYER_APPROXIMATION_ERROR, NNPAR_ATTRIBUTE_FLOAT);
    scales->error_bound = error && isfinite(error->floats[0]) ? error->floats[0] : 0;
    run->values[value->index].scales = scales;
    return NNPAR_OK;
}

np_range np_get_level_range(const np_dump_scales *scales)
{
    double level_count = ldexp(1, 8 * (int)nnpar_dtype_size(scales->stored));
    double lowest = np_dtype_is(scales->stored, NP_SIGNED) ? -level_count / 2 : 0;
    return (np_range){.min = lowest, .max = lowest + level_count - 1};
}

static bool is_quantize_node(const nnpar_node *node)
{
    return node && strcmp(node->op_type, "QuantizeLinear") == 0;
}

/* If the model is quantized too, the integers are compared. */
static bool is_integer_in_model(const np_converted_run *run, const nnpar_value *value)
{
    const nnpar_value *model_value = nnpar_graph_find_value(run->model, value->name);
    return model_value && run->model_analysis.values[model_value->index].dtype ==
                              run->analysis.values[value->index].dtype;
}

/* Returns the index of the input that is the scale of the node's integer tensor, or NP_NONE. */
static size_t find_scale_input(const nnpar_node *node)
{
    static const struct {
        const char *op_types;
        size_t index;
    } rows[] = {
        {"QLinearConcat", 0},
        {"DequantizeLinear QuantizeLinear", 1},
        {"QLinearAveragePool QLinearGlobalAveragePool QLinearLeakyRelu QLinearSigmoid "
         "QLinearSoftmax",
         3},
        {"QLinearAdd QLinearConv QLinearMatMul QLinearMul", 6},
        {"QGemm QLinearWhere", 7},
    };
    for (size_t i = 0; i < NP_COUNT(rows); i++) {
        if (np_find_word(rows[i].op_types, node->op_type) >= 0) {
            return rows[i].index;
        }
    }
    return NP_NONE;
}

/* Integers that are only moved keep their scale, unless a later node declares another. */
static void propagate_scales(np_converted_run *run, const nnpar_node *node)
{
    const nnpar_value *operand = np_preserves_scale(node) ? nnpar_node_input(node, 0) : nullptr;
    const np_dump_scales *scales = operand ? run->values[operand->index].scales : nullptr;
    for (size_t i = 0; scales && scales->count == 1 && i < node->output_count; i++) {
        const nnpar_value *value = node->outputs[i];
        if (value && !run->values[value->index].scales && !is_integer_in_model(run, value) &&
            run->analysis.values[value->index].dtype == scales->stored) {
            run->values[value->index].scales = scales;
        }
    }
}

nnpar_status np_read_declared_scales(np_converted_run *run)
{
    for (size_t i = 0; i < run->graph->node_count; i++) {
        const nnpar_node *node = run->graph->nodes[i];
        const nnpar_value *value =
            np_is_dequantize_node(node) ? nnpar_node_input(node, 0) : nnpar_node_output(node, 0);
        if (!value || run->analysis.values[value->index].origin != NP_FROM_DATA ||
            is_integer_in_model(run, value)) {
            continue;
        }
        size_t scale_index = find_scale_input(node);
        NP_TRY(scale_index == NP_NONE ? NNPAR_OK : read_scales(run, node, scale_index, value));
    }
    for (size_t i = 0; i < run->graph->node_count; i++) {
        propagate_scales(run, run->graph->nodes[i]);
    }
    return NNPAR_OK;
}

/* Skips the Identity nodes with which an importer names a layer's output. */
static const nnpar_value *find_dequantized_source(const nnpar_value *value)
{
    const nnpar_node *node = value->producer;
    if (np_node_is_op(node, "Identity") && node->inputs[0] &&
        is_helper(node->inputs[0]->producer) &&
        strcmp(np_get_layer_name(node), np_get_layer_name(node->inputs[0]->producer)) == 0) {
        node = node->inputs[0]->producer;
    }
    return np_is_dequantize_node(node) ? nnpar_node_input(node, 0) : nullptr;
}

const nnpar_value *np_find_quantized_form(const np_converted_run *run, const nnpar_value *value)
{
    const nnpar_value *source = find_dequantized_source(value);
    if (source && run->values[source->index].scales) {
        return source;
    }
    for (size_t i = 0; i < value->consumer_count && !value->is_output; i++) {
        const nnpar_node *node = value->consumers[i];
        const nnpar_value *output = nnpar_node_output(node, 0);
        if (is_quantize_node(node) && !is_helper(node) && node->inputs[0] == value && output &&
            run->values[output->index].scales) {
            return output;
        }
    }
    return value;
}

/* A quantizer keeps the model's name on the float value before or after the quantized one. */
static void list_value(np_converted_run *run, const nnpar_value *value)
{
    const nnpar_value *listed = np_find_quantized_form(run, value);
    const nnpar_value *model_value = nnpar_graph_find_value(run->model, value->name);
    np_converted_value *state = &run->values[listed->index];
    bool is_unnamed = !state->dump_name || !nnpar_graph_find_value(run->model, state->dump_name);
    if (model_value && (is_unnamed || model_value->is_output)) {
        state->dump_name = value->name;
    } else if (!state->dump_name) {
        state->dump_name = listed->name;
    }
}

static const nnpar_value *find_named_output(const np_converted_run *run, const nnpar_value *output)
{
    const nnpar_attribute *alias =
        np_find_layer_attribute(output->producer, NNPAR_OUTPUT_ALIAS, NNPAR_ATTRIBUTE_STRING);
    const nnpar_value *value = nnpar_graph_find_value(run->model, output->name);
    if (!value && alias) {
        value = nnpar_graph_find_value(run->model, (const char *)alias->strings[0].data);
        value = value && value->is_output ? value : nullptr;
    }
    return value;
}

int64_t np_count_sample_elements(const np_analysis *analysis, const nnpar_value *value)
{
    const np_shape *shape = &analysis->values[value->index].shape;
    bool has_dynamic_batch = shape->rank > 0 && !np_dim_is_known(shape->dims[0]);
    return shape->rank < 0 ? -1 : np_shape_multiply_dims(shape, has_dynamic_batch, shape->rank);
}

/* Returns the graph's only output with `count` elements, or NULL. */
static const nnpar_value *find_output_by_size(const np_analysis *analysis, int64_t count)
{
    const nnpar_value *found = nullptr;
    size_t found_count = 0;
    for (size_t i = 0; i < analysis->graph->output_count && count > 0; i++) {
        const nnpar_value *output = analysis->graph->outputs[i].value;
        if (np_count_sample_elements(analysis, output) == count) {
            found = output;
            found_count++;
        }
    }
    return found_count == 1 ? found : nullptr;
}

/* An output whose values are all wrong can be paired only as an output. */
static nnpar_status pair_outputs(np_converted_run *run)
{
    NP_AUTO_FREE bool *is_paired = nullptr;
    NP_NEW(run->ctx, is_paired, run->model->value_count);
    for (size_t i = 0; i < run->graph->input_count; i++) {
        if (run->inputs[i].counterpart) {
            is_paired[run->inputs[i].counterpart->index] = true;
        }
    }
    for (size_t i = 0; i < run->graph->output_count; i++) {
        const nnpar_value *output = run->graph->outputs[i].value;
        np_converted_value *state = &run->values[np_find_quantized_form(run, output)->index];
        const nnpar_value *counterpart = find_named_output(run, output);
        int64_t count = np_count_sample_elements(&run->analysis, output);
        if (!counterpart && run->graph->output_count == run->model->output_count &&
            find_output_by_size(&run->analysis, count)) {
            counterpart = find_output_by_size(&run->model_analysis, count);
        }
        if (counterpart && !state->counterpart && !is_paired[counterpart->index]) {
            state->counterpart = counterpart;
            is_paired[counterpart->index] = true;
            run->is_partial |=
                !counterpart->is_output && run->graph->output_count <= run->model->output_count;
        }
    }
    return NNPAR_OK;
}

nnpar_status np_list_converted_layers(np_converted_run *run)
{
    for (size_t i = 0; i < run->graph->value_count; i++) {
        const nnpar_value *value = run->graph->values[i];
        if (run->analysis.values[i].origin != NP_FROM_DATA || is_helper(value->producer) ||
            (!value->producer && (run->has_provenance || value->consumer_count == 0))) {
            continue;
        }
        if (run->has_provenance) {
            run->values[i].dump_name = value->name;
        } else {
            list_value(run, value);
        }
    }
    return run->has_provenance ? np_pair_by_provenance(run) : pair_outputs(run);
}

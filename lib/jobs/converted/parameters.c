/* Compares the stored weights and attributes of a paired layer, without running it. */
#include "jobs/converted/run.h"

#include "kernels/axis_loop.h"
#include "kernels/metrics.h"
#include "numerics/scheme.h"

#include <math.h>
#include <string.h>

/* Relative to the largest weight of a channel. */
static constexpr double float32_tolerance = 1e-5;
static constexpr double float16_tolerance = 2e-3;

/* One graph's side of a pair. */
typedef struct {
    const np_analysis *analysis;
    np_layer_region region;
    const nnpar_node *weighted; /* NULL unless exactly one node has constant weights */
    bool has_foldable_node;     /* a converter may move its constants into the weights */
} layer_side;

static bool is_constant(const np_analysis *analysis, const nnpar_value *value)
{
    return value && analysis->values[value->index].origin == NP_FROM_CONSTANTS;
}

static layer_side describe_side(const np_analysis *analysis, np_layer_region region)
{
    layer_side side = {analysis, region};
    size_t weighted_count = 0;
    for (size_t i = 0; i < region.computed_count; i++) {
        const nnpar_node *node = region.values[i]->producer;
        if (np_node_type_has_flag(node, NP_WEIGHTED_LAYER) &&
            is_constant(analysis, nnpar_node_input(node, 1))) {
            side.weighted = node;
            weighted_count++;
        }
        side.has_foldable_node |=
            np_find_word("Add BatchNormalization Div Mul Sub", node->op_type) >= 0;
    }
    side.weighted = weighted_count == 1 ? side.weighted : nullptr;
    return side;
}

static const nnpar_tensor *get_operand(const layer_side *side, size_t input)
{
    const nnpar_value *value = nnpar_node_input(side->weighted, input);
    const nnpar_tensor *tensor =
        value ? np_get_known_value(&side->analysis->values[value->index]) : nullptr;
    return tensor && tensor->dtype == NNPAR_FLOAT32 ? tensor : nullptr;
}

/* Returns the largest quantization step of an operand, or 0. */
static double get_step(const layer_side *side, const nnpar_value *value)
{
    const nnpar_value *scale = value && np_is_dequantize_node(value->producer)
                                   ? nnpar_node_input(value->producer, 1)
                                   : nullptr;
    const nnpar_tensor *scales =
        scale ? np_get_known_value(&side->analysis->values[scale->index]) : nullptr;
    return scales ? np_measure_range(scales).max : 0;
}

static double get_relative_tolerance(const layer_side *side)
{
    const nnpar_value *weights = side->weighted->inputs[1];
    return np_node_is_op(weights->producer, "Cast") ||
                   side->analysis->values[weights->index].dtype != NNPAR_FLOAT32
               ? float16_tolerance
               : float32_tolerance;
}

/* The weights, as one filter for each output channel. */
typedef struct {
    const float *data;
    np_lines lines;
} filter_bank;

static filter_bank get_filters(const layer_side *side)
{
    const nnpar_tensor *weights = get_operand(side, 1);
    int axis = weights ? np_get_weight_channel_axis(side->weighted, weights->shape.rank) : -1;
    return axis < 0 || axis >= weights->shape.rank
               ? (filter_bank){}
               : (filter_bank){weights->data, np_get_axis_lines(&weights->shape, axis, axis + 1)};
}

static double get_weight(const filter_bank *bank, int64_t channel, int64_t index)
{
    const np_lines *lines = &bank->lines;
    return bank->data[(index / lines->inner * lines->length + channel) * lines->inner +
                      index % lines->inner];
}

static bool are_filters_equal(const filter_bank banks[2], int64_t channel, bool fits_factor,
                              double step, double tolerance)
{
    int64_t count = banks[0].lines.outer * banks[0].lines.inner;
    double product = 0;
    double energy = 0;
    double max_weight = 0;
    for (int64_t i = 0; i < count; i++) {
        double expected = get_weight(&banks[0], channel, i);
        double actual = get_weight(&banks[1], channel, i);
        product += expected * actual;
        energy += expected * expected;
        max_weight = fmax(max_weight, fabs(actual));
    }
    double factor = fits_factor && energy > 0 ? product / energy : 1;
    for (int64_t i = 0; i < count; i++) {
        if (fabs(factor * get_weight(&banks[0], channel, i) - get_weight(&banks[1], channel, i)) >
            (1 + fits_factor) * step + tolerance * max_weight) {
            return false;
        }
    }
    return true;
}

static bool are_biases_equal(const layer_side sides[2], int64_t channel_count)
{
    const nnpar_tensor *biases[] = {get_operand(&sides[0], 2), get_operand(&sides[1], 2)};
    for (size_t side = 0; side < 2; side++) {
        if (biases[side] ? biases[side]->count != (size_t)channel_count
                         : nnpar_node_input(sides[side].weighted, 2) != nullptr) {
            return true;
        }
    }
    double step = get_step(&sides[1], nnpar_node_input(sides[1].weighted, 2));
    for (size_t i = 0; i < (size_t)channel_count; i++) {
        double expected = biases[0] ? np_tensor_get_double(biases[0], i) : 0;
        double actual = biases[1] ? np_tensor_get_double(biases[1], i) : 0;
        if (fabs(expected - actual) > step + float16_tolerance * fabs(expected) + 1e-6) {
            return false;
        }
    }
    return true;
}

/* Returns whether the convolution reads the layer's operand without any scaling in between. */
static bool reads_operand_directly(const layer_side *side)
{
    for (size_t i = 0; i < side->region.computed_count; i++) {
        const nnpar_node *node = side->region.values[i]->producer;
        if ((node->index < side->weighted->index &&
             !np_node_type_has_flag(node, NP_DATA_MOVEMENT | NP_QDQ)) ||
            np_is_preprocessing_layer(node)) {
            return false;
        }
    }
    return true;
}

static np_parameter_difference compare_weights(const layer_side sides[2])
{
    filter_bank banks[] = {get_filters(&sides[0]), get_filters(&sides[1])};
    if (!banks[0].data || !banks[1].data) {
        return (np_parameter_difference){};
    }
    int64_t channel_count = banks[0].lines.length;
    if (channel_count != banks[1].lines.length || banks[0].lines.outer * banks[0].lines.inner !=
                                                      banks[1].lines.outer * banks[1].lines.inner) {
        return (np_parameter_difference){"weight shapes", true};
    }
    /* A dense layer's rows are reordered with its input. */
    bool is_certain = np_node_type_has_flag(sides[0].weighted, NP_CONVOLUTION) &&
                      strcmp(sides[0].weighted->op_type, sides[1].weighted->op_type) == 0 &&
                      reads_operand_directly(&sides[0]) && reads_operand_directly(&sides[1]);
    bool is_folded = sides[0].has_foldable_node || sides[1].has_foldable_node;
    double step = get_step(&sides[1], nnpar_node_input(sides[1].weighted, 1));
    for (int64_t channel = 0; channel < channel_count; channel++) {
        if (!are_filters_equal(banks, channel, is_folded, step,
                               get_relative_tolerance(&sides[1]))) {
            return (np_parameter_difference){"weights", true, is_certain};
        }
    }
    return is_folded || are_biases_equal(sides, channel_count)
               ? (np_parameter_difference){}
               : (np_parameter_difference){"biases", true, is_certain};
}

/* An absent list of integers stands for its default. */
static bool are_attributes_equal(const nnpar_attribute *a, const nnpar_attribute *b)
{
    if (!b) {
        int64_t default_value = np_find_word("dilations group strides", a->name) >= 0;
        bool is_default = a->type == NNPAR_ATTRIBUTE_INT || a->type == NNPAR_ATTRIBUTE_INTS;
        for (size_t i = 0; is_default && i < a->count; i++) {
            is_default = a->ints[i] == default_value;
        }
        return is_default || strcmp(a->name, "kernel_shape") == 0 ||
               (a->type == NNPAR_ATTRIBUTE_STRING &&
                strcmp((const char *)a->strings[0].data, "NOTSET") == 0);
    }
    bool is_equal = a->type == b->type && a->count == b->count;
    for (size_t i = 0; is_equal && i < a->count; i++) {
        is_equal = a->ints      ? a->ints[i] == b->ints[i]
                   : a->floats  ? a->floats[i] == b->floats[i]
                   : a->strings ? strcmp((const char *)a->strings[i].data,
                                         (const char *)b->strings[i].data) == 0
                                : true;
    }
    return is_equal;
}

static bool has_different_attribute(const nnpar_node *node, const nnpar_node *other)
{
    for (size_t i = 0; i < node->attribute_count; i++) {
        const nnpar_attribute *attribute = &node->attributes[i];
        if (strncmp(attribute->name, "__", 2) != 0 &&
            !are_attributes_equal(attribute, nnpar_node_find_attribute(other, attribute->name))) {
            return true;
        }
    }
    return false;
}

static bool are_scalars_equal(const layer_side *side, const nnpar_node *node,
                              const layer_side *other_side, const nnpar_node *other)
{
    for (size_t i = 1; i < NP_MAX(node->input_count, other->input_count); i++) {
        const nnpar_value *a = nnpar_node_input(node, i);
        const nnpar_value *b = nnpar_node_input(other, i);
        const nnpar_tensor *x = a ? np_get_known_value(&side->analysis->values[a->index]) : nullptr;
        const nnpar_tensor *y =
            b ? np_get_known_value(&other_side->analysis->values[b->index]) : nullptr;
        if (!x != !y || (x && x->count == 1 && y->count == 1 &&
                         np_tensor_get_double(x, 0) != np_tensor_get_double(y, 0))) {
            return false;
        }
    }
    return true;
}

static bool is_activation(const nnpar_node *node)
{
    return np_node_type_has_flag(node, NP_UNARY | NP_RECTIFIER) || np_node_is_op(node, "Clip");
}

/* Names what differs in the windows and activations of `side`, from those of `other_side`. Axes
 * depend on the layout, so the nodes that name them are not compared. */
static const char *compare_attributes(const layer_side *side, const layer_side *other_side)
{
    for (size_t i = 0; i < side->region.computed_count; i++) {
        const nnpar_node *node = side->region.values[i]->producer;
        if (!is_activation(node) &&
            !np_node_type_has_flag(node, NP_CONVOLUTION | NP_WINDOW_POOL | NP_RESIZE)) {
            continue;
        }
        const nnpar_node *other = nullptr;
        for (size_t k = 0; k < other_side->region.computed_count && !other; k++) {
            const nnpar_node *candidate = other_side->region.values[k]->producer;
            other = strcmp(candidate->op_type, node->op_type) == 0 ? candidate : nullptr;
        }
        if (!other || has_different_attribute(node, other) ||
            (is_activation(node) && !are_scalars_equal(side, node, other_side, other))) {
            return other ? "attributes" : "operators";
        }
    }
    return nullptr;
}

static const nnpar_tensor *get_float_constant(const layer_side *side, const nnpar_value *value)
{
    const nnpar_tensor *tensor = is_constant(side->analysis, value)
                                     ? np_get_known_value(&side->analysis->values[value->index])
                                     : nullptr;
    return tensor && tensor->dtype == NNPAR_FLOAT32 && tensor->count > 0 ? tensor : nullptr;
}

static bool are_constants_equal(const nnpar_tensor *expected, const nnpar_tensor *actual)
{
    bool is_equal = actual && actual->count == expected->count;
    for (size_t i = 0; is_equal && i < expected->count; i++) {
        double a = np_tensor_get_double(expected, i);
        double b = np_tensor_get_double(actual, i);
        is_equal = a == b || fabs(a - b) <= float16_tolerance * fabs(a) + float32_tolerance;
    }
    return is_equal;
}

/* `*is_certain` is set for another table of the same shape: no converter rewrites those. */
static bool has_equal_constant(const layer_side *side, const nnpar_node *reader,
                               const nnpar_tensor *expected, bool *is_certain)
{
    for (size_t i = 0; i < side->region.computed_count; i++) {
        const nnpar_node *node = side->region.values[i]->producer;
        for (size_t k = 0; k < node->input_count; k++) {
            const nnpar_tensor *actual = get_float_constant(side, node->inputs[k]);
            if (are_constants_equal(expected, actual)) {
                return true;
            }
            *is_certain |= actual && !node->inputs[k]->producer && np_node_is_op(node, "Gather") &&
                           np_node_is_op(reader, "Gather") &&
                           np_are_shapes_equal(&expected->shape, &actual->shape);
        }
    }
    return false;
}

/* Looks for each constant of the model's layer, apart from the weights that were compared. */
static np_parameter_difference compare_constants(const layer_side sides[2])
{
    for (size_t i = 0; i < sides[0].region.computed_count; i++) {
        const nnpar_node *node = sides[0].region.values[i]->producer;
        bool is_compared = node == sides[0].weighted && sides[1].weighted;
        for (size_t k = 0; !is_compared && k < node->input_count; k++) {
            const nnpar_tensor *expected = get_float_constant(&sides[0], node->inputs[k]);
            bool is_certain = false;
            if (expected && !has_equal_constant(&sides[1], node, expected, &is_certain)) {
                return (np_parameter_difference){"constants", true,
                                                 is_certain && !sides[0].has_foldable_node};
            }
        }
    }
    return (np_parameter_difference){};
}

static nnpar_status decode_constants(np_pair_index *index)
{
    const nnpar_graph *graphs[] = {index->run->model, index->run->graph};
    for (size_t i = 0; i < NP_COUNT(graphs); i++) {
        np_analysis_request request = {graphs[i], .fold_weights = true};
        NP_TRY(index->constants[i].graph
                   ? NNPAR_OK
                   : np_analyze_graph(index->run->ctx, &request, &index->constants[i]));
    }
    return NNPAR_OK;
}

static double measure_relative_step(const layer_side *side, const nnpar_value *value)
{
    const nnpar_tensor *constant = get_float_constant(side, value);
    double step = constant ? get_step(side, value) : 0;
    double energy = 0;
    for (size_t i = 0; step > 0 && i < constant->count; i++) {
        energy += pow(np_tensor_get_double(constant, i), 2) / (double)constant->count;
    }
    return energy > 0 ? step / sqrt(energy) : 0;
}

nnpar_status np_measure_constant_rounding(np_pair_index *index, const np_layer_record *record,
                                          double *out)
{
    NP_TRY(decode_constants(index));
    layer_side side = {&index->constants[1], np_find_converted_region(index, record)};
    *out = 0;
    for (size_t i = 0; i < side.region.computed_count; i++) {
        const nnpar_node *node = side.region.values[i]->producer;
        for (size_t k = 0; !np_node_type_has_flag(node, NP_WEIGHTED_LAYER) && k < node->input_count;
             k++) {
            *out = fmax(*out, measure_relative_step(&side, node->inputs[k]));
        }
    }
    return NNPAR_OK;
}

nnpar_status np_compare_parameters(np_pair_index *index, const np_layer_record *record,
                                   np_parameter_difference *difference)
{
    np_converted_run *run = index->run;
    NP_TRY(decode_constants(index));
    *difference = (np_parameter_difference){};
    const nnpar_value *converted = index->converted_values[record->layer.value->index];
    if (!converted || np_find_marked_node(index, record, NNPAR_LAYER_RAW_INTEGERS)) {
        return NNPAR_OK;
    }
    layer_side sides[] = {
        describe_side(&index->constants[0], np_find_model_region(index, record)),
        describe_side(&index->constants[1], np_find_converted_region(index, record))};
    if (sides[0].weighted && sides[1].weighted) {
        *difference = compare_weights(sides);
    }
    for (size_t i = 0; i < 2 && !difference->name; i++) {
        difference->name = compare_attributes(&sides[i], &sides[!i]);
    }
    if (!difference->name && !run->values[converted->index].scales) {
        *difference = compare_constants(sides);
    }
    return NNPAR_OK;
}

/* Lowers the operators whose changes need more than a row in history.c. */
#include "transform/opset/node_lowering.h"

static int64_t get_list_element(const nnpar_node *node, const char *name, size_t index,
                                int64_t default_value)
{
    const nnpar_attribute *list = nnpar_node_find_attribute(node, name);
    return list && list->ints && index < list->count ? list->ints[index] : default_value;
}

/* Without an input for the ratio and the mode, Dropout is a no-op, as it is in inference mode. */
static void lower_dropout(np_node_lowering *lowering)
{
    const nnpar_value *mask =
        lowering->node->output_count > 1 ? lowering->node->outputs[1] : nullptr;
    if (mask && (mask->is_output || mask->consumer_count > 0)) {
        np_require_opset(lowering, "a defined mask in inference mode", 12, nullptr);
    }
    size_t count;
    const int64_t *is_training = np_lowering_read_list(lowering, 2, &count);
    if (lowering->pending &&
        (!nnpar_node_input(lowering->node, 2) || (count == 1 && !is_training[0]))) {
        np_remove_attribute(lowering->pending, "seed");
        lowering->pending->input_count = NP_MIN(lowering->pending->input_count, 1);
    }
}

static void lower_constant(np_node_lowering *lowering)
{
    if (nnpar_node_find_attribute(lowering->node, "value") ||
        !np_lowering_edit_node(lowering, 12)) {
        return;
    }
    const nnpar_tensor *value = np_get_known_value(
        np_lowering_get_info(lowering, np_node_get_first_output(lowering->node)));
    if (value) {
        np_define_constant(lowering->rw, np_node_get_first_output(lowering->node)->name, value);
    } else {
        np_require_opset(lowering, "its attribute", 12, nullptr);
    }
}

static void lower_softmax(np_node_lowering *lowering)
{
    const nnpar_attribute *attribute = nnpar_node_find_attribute(lowering->node, "axis");
    const np_value_info *x = np_lowering_get_input(lowering, 0);
    int64_t axis = get_list_element(lowering->node, "axis", 0, -1);
    if (axis != -1 && !(x && np_is_last_long_axis(&x->shape, axis))) {
        np_require_opset(lowering, "an axis before the last", NP_SINGLE_AXIS_SOFTMAX_OPSET,
                         "softmax-last-axis");
    } else if (!attribute && np_lowering_edit_node(lowering, NP_SINGLE_AXIS_SOFTMAX_OPSET)) {
        np_set_int_attribute(lowering->rw, lowering->pending, "axis", axis);
    }
}

static void lower_resize_inputs(np_node_lowering *lowering)
{
    for (size_t i = 1; i < 3; i++) {
        if (!nnpar_node_input(lowering->node, i) &&
            np_lowering_edit_node(lowering, NP_OPTIONAL_RESIZE_INPUTS_OPSET)) {
            const char *empty =
                np_add_floats(lowering->rw, np_node_get_label(lowering->node), nullptr, 0);
            np_set_node_input(lowering->rw, lowering->pending, i, empty);
        }
    }
}

static void lower_quantization_axis(np_node_lowering *lowering)
{
    const np_value_info *scale = np_lowering_get_input(lowering, 1);
    if (!scale || np_shape_count_elements(&scale->shape) != 1) {
        np_require_opset(lowering, "a scale for each channel", 13, nullptr);
    } else if (nnpar_node_find_attribute(lowering->node, "axis") &&
               np_lowering_edit_node(lowering, 13)) {
        np_remove_attribute(lowering->pending, "axis");
    }
}

/* Two inputs must have one dtype before `since`. */
static void require_same_dtypes(np_node_lowering *lowering, size_t input_count, int64_t since)
{
    for (size_t i = 1; i < input_count; i++) {
        const np_value_info *x = np_lowering_get_input(lowering, 0);
        const np_value_info *other = np_lowering_get_input(lowering, i);
        if (x && other && other->dtype != x->dtype) {
            np_require_opset(lowering, "a mix of input dtypes", since, nullptr);
        }
    }
}

static void lower_power(np_node_lowering *lowering)
{
    const np_value_info *x = np_lowering_get_input(lowering, 0);
    const nnpar_tensor *exponent = np_get_known_value(np_lowering_get_input(lowering, 1));
    if (x && exponent && exponent->shape.rank == 0 && exponent->nominal != x->dtype &&
        lowering->pending) {
        lowering->pending->inputs[1] =
            np_add_scalar(lowering->rw, np_node_get_label(lowering->node), x->dtype,
                          np_tensor_get_double(exponent, 0));
    } else {
        require_same_dtypes(lowering, 2, 12);
    }
}

static void lower_batch_norm(np_node_lowering *lowering)
{
    require_same_dtypes(lowering, lowering->node->input_count, 15);
}

static void lower_roi_align(np_node_lowering *lowering)
{
    if (!nnpar_node_find_attribute(lowering->node, "coordinate_transformation_mode")) {
        np_require_opset(lowering, "the default coordinate_transformation_mode", 16, nullptr);
    }
}

static void lower_pad_axes(np_node_lowering *lowering)
{
    size_t axis_count;
    size_t pad_count;
    const int64_t *axes = np_lowering_read_list(lowering, 3, &axis_count);
    const int64_t *pads = np_lowering_read_list(lowering, 1, &pad_count);
    if (!axes || !pads || !lowering->pending ||
        !lowering->analysis->nodes[lowering->node->index].op ||
        np_lowering_get_input(lowering, 0)->shape.rank < 1) {
        return;
    }
    int rank = np_lowering_get_input(lowering, 0)->shape.rank;
    int64_t all_pads[2 * NNPAR_MAX_RANK] = {};
    for (size_t i = 0; i < pad_count && pad_count == 2 * axis_count; i++) {
        all_pads[(axes[i % axis_count] % rank + rank) % rank + (i < axis_count ? 0 : rank)] =
            pads[i];
    }
    lowering->pending->inputs[1] =
        np_add_ints(lowering->rw, np_node_get_label(lowering->node), all_pads, 2 * (size_t)rank);
    np_remove_node_input(lowering->pending, 3);
}

/* Earlier opsets split evenly by default, where num_outputs leaves a smaller last part. */
static void lower_split_count(np_node_lowering *lowering)
{
    const np_value_info *x = np_lowering_get_input(lowering, 0);
    if (!nnpar_node_find_attribute(lowering->node, "num_outputs") ||
        !np_lowering_edit_node(lowering, NP_SPLIT_COUNT_OPSET)) {
        return;
    }
    int64_t axis = get_list_element(lowering->node, "axis", 0, 0);
    axis += x && axis < 0 ? x->shape.rank : 0;
    int64_t length = x && axis >= 0 && axis < x->shape.rank ? x->shape.dims[axis] : -1;
    int64_t count = (int64_t)lowering->node->output_count;
    int64_t *sizes = np_rewriter_alloc(lowering->rw, lowering->node->output_count, sizeof *sizes);
    if (length < 0 || !sizes) {
        np_require_opset(lowering, "num_outputs on a dynamic axis, which --shape can fix,",
                         NP_SPLIT_COUNT_OPSET, nullptr);
        return;
    }
    for (int64_t i = 0, size = (length + count - 1) / count; i < count; i++) {
        sizes[i] = NP_MAX(0, NP_MIN(size, length - i * size));
    }
    np_remove_attribute(lowering->pending, "num_outputs");
    np_set_ints_attribute_or_input(lowering->rw, lowering->pending, "split", 1, 13, sizes,
                                   (size_t)count);
}

static void lower_grid_sample(np_node_lowering *lowering)
{
    const nnpar_attribute *attribute = nnpar_node_find_attribute(lowering->node, "mode");
    const char *mode = attribute ? nnpar_attribute_string(attribute, 0, nullptr) : nullptr;
    const np_value_info *x = np_lowering_get_input(lowering, 0);
    if (!x || x->shape.rank != 4) {
        np_require_opset(lowering, "an input whose rank may not be 4", 20, nullptr);
    } else if (mode && np_find_word("linear cubic", mode) >= 0 &&
               np_lowering_edit_node(lowering, 20)) {
        np_set_string_attribute(lowering->rw, lowering->pending, "mode",
                                np_rewriter_format(lowering->rw, "bi%s", mode));
    }
}

/* With ceil_mode, earlier opsets keep a last window that starts beyond the input. */
static void lower_pool(np_node_lowering *lowering)
{
    const nnpar_attribute *kernel = nnpar_node_find_attribute(lowering->node, "kernel_shape");
    for (size_t i = 0;
         kernel && get_list_element(lowering->node, "ceil_mode", 0, 0) && i < kernel->count; i++) {
        double extent = ((double)get_list_element(lowering->node, "kernel_shape", i, 1) - 1) *
                            (double)get_list_element(lowering->node, "dilations", i, 1) +
                        1;
        if ((double)get_list_element(lowering->node, "pads", kernel->count + i, 0) +
                (double)get_list_element(lowering->node, "strides", i, 1) >
            extent) {
            np_require_opset(lowering, "ceil_mode with these pads and strides", 22,
                             "pool-explicit-pad");
        }
    }
}

static void lower_scale_dtype(np_node_lowering *lowering)
{
    require_same_dtypes(lowering, 2, 23);
}

static void lower_modulo(np_node_lowering *lowering)
{
    const np_value_info *x = np_lowering_get_input(lowering, 0);
    if ((!x || np_dtype_is(x->dtype, NP_FLOATING)) &&
        !get_list_element(lowering->node, "fmod", 0, 0)) {
        np_require_opset(lowering, "fmod=0 on floats", 28, nullptr);
    }
}

static void lower_index_dtype(np_node_lowering *lowering)
{
    const np_value_info *indices = np_lowering_get_input(lowering, 1);
    if (indices && indices->dtype != NNPAR_INT64 && np_lowering_edit_node(lowering, 29)) {
        np_pending_node *cast = NP_ADD_NODE(lowering->rw, "Cast", np_node_get_label(lowering->node),
                                            lowering->pending->inputs[1]);
        np_set_int_attribute(lowering->rw, cast, "to", NNPAR_INT64);
        lowering->pending->inputs[1] = cast->outputs[0];
    }
}

static void lower_gemm(np_node_lowering *lowering)
{
    for (size_t i = 0; i < 2; i++) {
        if (!np_lowering_get_input(lowering, i) ||
            np_lowering_get_input(lowering, i)->shape.rank != 2) {
            np_require_opset(lowering, "an input whose rank may not be 2", 29, nullptr);
        }
    }
}

static const struct {
    const char *op_types;
    int64_t since;
    void (*lower)(np_node_lowering *lowering);
} special_changes[] = {
    {"Constant", 12, lower_constant},
    {"Dropout", 12, lower_dropout},
    {"Pow", 12, lower_power},
    {"DequantizeLinear QuantizeLinear", 13, lower_quantization_axis},
    {"Hardmax LogSoftmax Softmax", NP_SINGLE_AXIS_SOFTMAX_OPSET, lower_softmax},
    {"Resize", NP_OPTIONAL_RESIZE_INPUTS_OPSET, lower_resize_inputs},
    {"BatchNormalization", 15, lower_batch_norm},
    {"RoiAlign", 16, lower_roi_align},
    {"Pad", 18, lower_pad_axes},
    {"Split", NP_SPLIT_COUNT_OPSET, lower_split_count},
    {"GridSample", 20, lower_grid_sample},
    {"AveragePool LpPool MaxPool", 22, lower_pool},
    {"QuantizeLinear", 23, lower_scale_dtype},
    {"Mod", 28, lower_modulo},
    {"GatherND ScatterND", 29, lower_index_dtype},
    {"Gemm", 29, lower_gemm},
};

void np_apply_special_changes(np_node_lowering *lowering)
{
    for (size_t i = 0; i < NP_COUNT(special_changes) && !lowering->failure; i++) {
        if (np_lowering_crosses(lowering, special_changes[i].op_types, special_changes[i].since)) {
            special_changes[i].lower(lowering);
        }
    }
}

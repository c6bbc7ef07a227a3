/* Propagates an axis order through rank-preserving operators. */
#include "transform/layout/layout.h"

#include <string.h>

static np_pending_node *copy_with_same_order(np_layout *layout)
{
    return np_copy_permuted_node(layout, &layout->order);
}

static bool has_uniform_input_rank(const np_layout *layout)
{
    for (size_t i = 0; i < layout->node->input_count; i++) {
        const np_value_info *input = layout->call.in[i];
        if (input && np_is_input_permuted(layout->rule, i) &&
            input->shape.rank != layout->order.rank &&
            np_shape_count_elements(&input->shape) != 1) {
            return false;
        }
    }
    return true;
}

bool np_propagate_pointwise(np_layout *layout)
{
    if (layout->rw.opset < 7 &&
        (!has_uniform_input_rank(layout) || np_find_attribute(&layout->call, "axis"))) {
        return np_reject_propagation(layout, "the operator uses opset 6 broadcasting");
    }
    copy_with_same_order(layout);
    return true;
}

bool np_propagate_axis(np_layout *layout)
{
    np_remap_axis_attribute(layout, copy_with_same_order(layout),
                            np_get_int_attribute(&layout->call, "axis", layout->rule->axis));
    return true;
}

bool np_propagate_axis_input(np_layout *layout)
{
    np_list axis;
    if (!np_read_constant_list(layout, nullptr, 1, &axis)) {
        return false;
    }
    np_rewriter *rw = &layout->rw;
    int64_t stored = np_map_axis(layout, axis.ints[0]);
    np_set_node_input(rw, copy_with_same_order(layout), 1,
                      np_add_scalar(rw, np_node_get_label(layout->node), layout->call.in[1]->dtype,
                                    (double)stored));
    np_add_note(rw, NNPAR_NOTE_AXES, layout->node, "axis %lld -> %lld", (long long)axis.ints[0],
                (long long)stored);
    return true;
}

bool np_propagate_statistics(np_layout *layout)
{
    int64_t axes[NNPAR_MAX_RANK];
    size_t count = 0;
    for (int axis = 0; axis < layout->order.rank; axis++) {
        if (np_has_axis(*(const uint32_t *)layout->call.params, axis)) {
            axes[count++] = axis;
        }
    }
    np_remap_axes(layout, copy_with_same_order(layout), NP_NO_INPUT, axes, count);
    return true;
}

/* Whether the axes from `first` on are also the trailing axes of `order`. */
static bool are_trailing_axes(const np_permutation *order, int64_t first, bool must_keep_positions)
{
    for (int i = (int)(first < 0 ? first + order->rank : first); i < order->rank; i++) {
        if (must_keep_positions ? order->axes[i] != i
                                : order->axes[i] < (first < 0 ? first + order->rank : first)) {
            return false;
        }
    }
    return true;
}

bool np_propagate_softmax(np_layout *layout)
{
    bool flattens = layout->rw.opset < 13;
    int64_t axis = np_get_int_attribute(&layout->call, "axis", flattens ? 1 : -1);
    if (!flattens) {
        np_remap_axis_attribute(layout, copy_with_same_order(layout), axis);
        return true;
    }
    /* Hardmax selects the first of tied values, so the order of these axes matters too. */
    if (!are_trailing_axes(&layout->order, axis, np_node_is_op(layout->node, "Hardmax"))) {
        return np_reject_propagation(layout,
                                     "before opset 13 the operator supports only trailing axes");
    }
    copy_with_same_order(layout);
    return true;
}

bool np_propagate_trailing_axes(np_layout *layout)
{
    int64_t axis = np_get_int_attribute(&layout->call, "axis", layout->rule->axis);
    int covered_rank = (int)(axis < 0 ? -axis : layout->order.rank - axis);
    bool is_supported = are_trailing_axes(&layout->order, axis, true);
    for (size_t i = 1; i < layout->node->input_count; i++) {
        is_supported &= !layout->call.in[i] || layout->call.in[i]->shape.rank <= covered_rank;
    }
    if (!is_supported) {
        return np_reject_propagation(layout, "the operator supports only trailing axes");
    }
    copy_with_same_order(layout);
    return true;
}

bool np_propagate_qparams(np_layout *layout)
{
    const np_shape *scales = &layout->call.in[1]->shape;
    bool blocked = np_get_int_attribute(&layout->call, "block_size", 0) > 0;
    bool is_per_tensor = scales->rank <= 1 && np_shape_count_elements(scales) == 1;
    if (!is_per_tensor && !np_shape_is_known(scales)) {
        return np_reject_propagation(layout, "the shape of the scale input is unknown");
    }
    np_pending_node *pending = copy_with_same_order(layout);
    for (size_t i = 1; blocked && !is_per_tensor && i < pending->input_count; i++) {
        if (layout->node->inputs[i]) {
            pending->inputs[i] =
                np_ensure_layout_copy(layout, layout->node->inputs[i], &layout->order);
        }
    }
    if (!is_per_tensor) {
        np_remap_axis_attribute(layout, pending,
                                np_get_int_attribute(&layout->call, "axis", layout->rule->axis));
    }
    return true;
}

bool np_propagate_slice(np_layout *layout)
{
    np_list axes;
    np_list starts;
    if (!np_read_constant_list(layout, "axes", 3, &axes) ||
        !np_rewriter_check(&layout->rw,
                           np_read_list_operand(&layout->call, "starts", 1, &starts))) {
        return false;
    }
    if (!starts.has_known_length || starts.count > (size_t)layout->order.rank) {
        return np_reject_propagation(layout, "the axes operand is not constant");
    }
    int64_t listed[NNPAR_MAX_RANK];
    for (size_t i = 0; i < starts.count; i++) {
        listed[i] = axes.is_present ? axes.ints[i] : (int64_t)i;
    }
    np_remap_axes(layout, copy_with_same_order(layout), layout->rw.opset < 10 ? NP_NO_INPUT : 3,
                  listed, starts.count);
    return true;
}

bool np_propagate_pad(np_layout *layout)
{
    np_list axes;
    if (!np_read_constant_list(layout, nullptr, 3, &axes)) {
        return false;
    }
    if (axes.is_present) {
        np_remap_axes(layout, copy_with_same_order(layout), 3, axes.ints, axes.count);
    } else {
        np_permute_operand(layout, copy_with_same_order(layout), "pads", 1, 2);
    }
    return true;
}

bool np_propagate_repeats(np_layout *layout)
{
    const np_shape *list = &layout->call.in[1]->shape;
    bool tiles = np_node_is_op(layout->node, "Tile");
    if (!tiles && (list->rank != 1 || list->dims[0] != layout->order.rank)) {
        return np_reject_propagation(layout,
                                     "the length of the shape input differs from the input rank");
    }
    np_permute_operand(layout, copy_with_same_order(layout), tiles ? "repeats" : "shape", 1, 1);
    return true;
}

static bool is_dim_preserved(const np_layout *layout, int axis)
{
    int64_t before = layout->call.in[0]->shape.dims[axis];
    return before == layout->call.out[0].shape.dims[axis] &&
           (np_dim_is_known(before) || np_dim_get_symbol(before) != 0);
}

/* Runtimes interpolate only along the last axes, or bilinearly in an NHWC image. ONNX Runtime
 * rounds integers differently in the NHWC case. */
static bool can_resize_in_order(const np_layout *layout)
{
    const char *mode = np_get_string_attribute(&layout->call, "mode", "nearest");
    np_permutation preferred = np_get_target_order(layout, NP_IMAGE_RANK);
    if (strcmp(mode, "nearest") == 0) {
        return true;
    }
    int channels = preferred.axes[layout->target == NNPAR_CHANNELS_LAST ? NP_IMAGE_RANK - 1 : 1];
    return strcmp(mode, "cubic") != 0 && np_is_same_permutation(&layout->order, &preferred) &&
           !np_get_int_attribute(&layout->call, "antialias", 0) &&
           np_dtype_is(layout->call.in[0]->dtype, NP_FLOATING) && is_dim_preserved(layout, 0) &&
           is_dim_preserved(layout, channels);
}

bool np_propagate_resize(np_layout *layout)
{
    np_permutation last = np_make_channels_last_permutation(layout->order.rank);
    if (!can_resize_in_order(layout)) {
        bool wraps =
            layout->target == NNPAR_CHANNELS_LAST && np_is_same_permutation(&layout->order, &last);
        return wraps ? np_propagate_image(layout)
                     : np_reject_propagation(layout, "runtimes can't interpolate along other axes");
    }
    for (size_t i = 1; i < layout->node->input_count; i++) {
        const np_value_info *operand = layout->call.in[i];
        if (operand && (operand->shape.rank != 1 || !np_shape_is_known(&operand->shape))) {
            return np_reject_propagation(layout, "the length of roi, scales or sizes is dynamic");
        }
    }
    np_pending_node *pending = copy_with_same_order(layout);
    const nnpar_attribute *axes = np_find_attribute(&layout->call, "axes");
    if (axes) {
        np_remap_axes(layout, pending, NP_NO_INPUT, axes->ints, axes->count);
    } else if (layout->rw.opset < 11 || np_node_is_op(layout->node, "Upsample")) {
        np_permute_operand(layout, pending, "scales", 1, 1);
    } else {
        np_permute_operand(layout, pending, "roi", 1, 2);
        np_permute_operand(layout, pending, "scales", 2, 1);
        np_permute_operand(layout, pending, "sizes", 3, 1);
    }
    return true;
}

static int64_t clamp_axis(int64_t axis, int rank)
{
    return NP_MIN(NP_MAX(axis < 0 ? axis + rank : axis, 0), rank);
}

bool np_propagate_shape(np_layout *layout)
{
    np_rewriter *rw = &layout->rw;
    int rank = layout->order.rank;
    int64_t end = clamp_axis(np_get_int_attribute(&layout->call, "end", rank), rank);
    int64_t positions[NNPAR_MAX_RANK];
    size_t count = 0;
    for (int64_t axis = clamp_axis(np_get_int_attribute(&layout->call, "start", 0), rank);
         axis < end; axis++) {
        positions[count++] = np_map_axis(layout, axis);
    }
    np_pending_node *shape = np_copy_permuted_node(layout, nullptr);
    const char *label = np_node_get_label(layout->node);
    const char *result = shape->outputs[0];
    np_remove_attribute(shape, "start");
    np_remove_attribute(shape, "end");
    shape->outputs[0] = np_make_unique_name(rw, result, "permuted");
    NP_ADD_NODE(rw, "Gather", label, shape->outputs[0], np_add_ints(rw, label, positions, count))
        ->outputs[0] = result;
    np_add_note(rw, NNPAR_NOTE_AXES, layout->node, "the output dimensions are gathered from %s",
                np_format_int_list(layout, positions, count));
    return true;
}

bool np_propagate_size(np_layout *layout)
{
    np_copy_permuted_node(layout, nullptr);
    return true;
}

bool np_propagate_image(np_layout *layout)
{
    const nnpar_node *node = layout->node;
    int rank = layout->call.in[0]->shape.rank;
    bool to_last = layout->target == NNPAR_CHANNELS_LAST;
    layout->transpose_reason = to_last ? "the operator requires channels-last input"
                                       : "the operator requires channels-first input";
    if (!np_get_channels_last_domain(rank) || np_is_channels_last(node) == to_last ||
        np_get_int_attribute(&layout->call, "channels_last", 0) ||
        !np_get_int_attribute(&layout->call, "spatial", 1) || !has_uniform_input_rank(layout)) {
        return false;
    }
    layout->order = np_get_target_order(layout, rank);
    const np_op *base_op = np_find_image_op(node->op_type);
    const char *plain_domain = base_op->domain ? base_op->domain : "";
    copy_with_same_order(layout)->domain =
        to_last ? np_get_channels_last_domain(rank) : plain_domain;
    return true;
}

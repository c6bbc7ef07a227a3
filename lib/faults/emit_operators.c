/* Emits operators from their parameter structs. */
#include "faults/emit.h"
#include "kernels/normalize.h"
#include "kernels/resize.h"

#include <math.h>
#include <string.h>

const char *np_emit_scalar(np_graph_edit *edit, double value)
{
    return np_edit_add_scalar(edit, edit->call->x[0]->nominal, value);
}

/* Adds a constant that broadcasts along `axis` of a tensor of `rank`, or a scalar if `axis` < 0. */
static const char *add_axis_constant(np_graph_edit *edit, int rank, int axis, size_t count,
                                     const double *values)
{
    np_shape shape = {axis < 0 ? 0 : rank - axis};
    for (int i = 0; i < shape.rank; i++) {
        shape.dims[i] = i == 0 ? (int64_t)count : 1;
    }
    return np_edit_add_values(edit, edit->call->x[0]->nominal, &shape, values);
}

static bool has_other_value(const double *values, size_t count, double value)
{
    for (size_t i = 0; values && i < count; i++) {
        if (values[i] != value) {
            return true;
        }
    }
    return false;
}

const char *np_emit_channel_affine(np_graph_edit *edit, const char *x, int axis, size_t count,
                                   const double *scales, const double *offsets)
{
    int rank = edit->replayed->shape.rank;
    if (has_other_value(scales, count, 1)) {
        x = NP_EDIT_APPLY(edit, "Mul", x, add_axis_constant(edit, rank, axis, count, scales));
    }
    if (has_other_value(offsets, count, 0)) {
        x = NP_EDIT_APPLY(edit, "Add", x, add_axis_constant(edit, rank, axis, count, offsets));
    }
    return x;
}

/* Pad has the mode "wrap" only from opset 19. */
static const char *emit_wrapped_pad(np_graph_edit *edit, const char *x, const np_shape *shape,
                                    const np_pad_params *params)
{
    for (int axis = 0; axis < shape->rank; axis++) {
        int64_t length = params->begin[axis] + shape->dims[axis] + params->end[axis];
        int64_t *indices = np_edit_allocate(edit, (size_t)length, sizeof *indices);
        for (int64_t i = 0; indices && i < length; i++) {
            indices[i] =
                np_get_pad_source_index(NP_PAD_WRAP, i - params->begin[axis], shape->dims[axis]);
        }
        if (params->begin[axis] != 0 || params->end[axis] != 0) {
            x = np_edit_add_gather(edit, x, axis, indices, (size_t)length);
        }
    }
    return x;
}

const char *np_emit_pad(np_graph_edit *edit, const char *x, const np_shape *shape,
                        const np_pad_params *params, double fill)
{
    if (params->mode == NP_PAD_WRAP) {
        return emit_wrapped_pad(edit, x, shape, params);
    }
    int64_t pads[2 * NNPAR_MAX_RANK];
    for (int axis = 0; axis < shape->rank; axis++) {
        pads[axis] = params->begin[axis];
        pads[shape->rank + axis] = params->end[axis];
    }
    const char *pads_name = np_edit_add_ints(edit, pads, 2 * (size_t)shape->rank);
    if (params->mode == NP_PAD_CONSTANT) {
        return NP_EDIT_APPLY(edit, "Pad", x, pads_name, np_emit_scalar(edit, fill));
    }
    np_edit_node *node = NP_EDIT_ADD_NODE(edit, "Pad", x, pads_name);
    np_edit_set_string(edit, node, "mode", params->mode == NP_PAD_EDGE ? "edge" : "reflect");
    return node->outputs[0];
}

const char *np_emit_window_pad(np_graph_edit *edit, const char *x, nnpar_window *window,
                               np_pad_mode mode, double fill)
{
    const np_shape *shape = &edit->call->x[0]->shape;
    np_pad_params params = {mode};
    for (int i = 0; i < shape->rank - 2; i++) {
        params.begin[2 + i] = window->pads_begin[i];
        params.end[2 + i] = window->pads_end[i];
        window->pads_begin[i] = window->pads_end[i] = 0;
    }
    return np_emit_pad(edit, x, shape, &params, fill);
}

const char *np_emit_reduction(np_graph_edit *edit, const char *op_type, const char *x,
                              uint32_t axis_mask, bool keeps_dims)
{
    int64_t axes[NNPAR_MAX_RANK];
    size_t count = 0;
    for (int axis = 0; axis < NNPAR_MAX_RANK; axis++) {
        if (np_has_axis(axis_mask, axis)) {
            axes[count++] = axis;
        }
    }
    if (count == 0) {
        return x;
    }
    np_edit_node *node = NP_EDIT_ADD_NODE(edit, op_type, x, np_edit_add_ints(edit, axes, count));
    np_edit_set_int(edit, node, "keepdims", keeps_dims);
    return node->outputs[0];
}

static const char *emit_axis_resampling(np_graph_edit *edit, const char *x, int rank, int axis,
                                        const np_resampling *table)
{
    size_t count = (size_t)table->out;
    int64_t *indices = np_edit_allocate(edit, count, sizeof *indices);
    double *weights = np_edit_allocate(edit, count, sizeof *weights);
    const char *sum = x;
    for (size_t tap = 0; weights && tap < (size_t)table->taps; tap++) {
        for (size_t i = 0; i < count; i++) {
            indices[i] = table->sources[i * (size_t)table->taps + tap];
            weights[i] = table->weights[i * (size_t)table->taps + tap];
        }
        const char *term = np_edit_add_gather(edit, x, axis, indices, count);
        if (has_other_value(weights, count, 1)) {
            term = NP_EDIT_APPLY(edit, "Mul", term,
                                 add_axis_constant(edit, rank, axis, count, weights));
        }
        sum = tap == 0 ? term : NP_EDIT_APPLY(edit, "Add", sum, term);
    }
    return sum;
}

const char *np_emit_resampling(np_graph_edit *edit, const char *x,
                               const nnpar_resize_params *params, const np_shape *shape,
                               const np_shape *output_shape)
{
    for (int axis = 0; axis < shape->rank && edit->status == NNPAR_OK; axis++) {
        np_resampling table;
        if (np_edit_check(edit, np_plan_resampling(edit->call->ctx, &edit->arena, params, axis,
                                                   shape->dims[axis], output_shape->dims[axis],
                                                   &table)) &&
            !table.identity) {
            x = emit_axis_resampling(edit, x, shape->rank, axis, &table);
        }
    }
    return x;
}

static np_edit_node *copy_node_with_input(np_graph_edit *edit, const char *x)
{
    np_edit_node *node = np_edit_copy_node(edit);
    np_edit_set_input(edit, node, 0, x);
    return node;
}

static np_edit_node *copy_node_with_window(np_graph_edit *edit, const char *x,
                                           const nnpar_window *window)
{
    static const char *const auto_pad_names[] = {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"};
    size_t spatial = (size_t)edit->call->x[0]->shape.rank - 2;
    int64_t pads[2 * NNPAR_MAX_SPATIAL];
    int64_t dilations[NNPAR_MAX_SPATIAL];
    bool is_dilated = false;
    for (size_t i = 0; i < spatial; i++) {
        pads[i] = window->pads_begin[i];
        pads[spatial + i] = window->pads_end[i];
        dilations[i] = NP_MAX(window->dilations[i], 1);
        is_dilated |= dilations[i] > 1;
    }
    np_edit_node *node = copy_node_with_input(edit, x);
    np_edit_remove_attribute(node, "pads");
    np_edit_remove_attribute(node, "dilations");
    np_edit_set_string(edit, node, "auto_pad", auto_pad_names[window->auto_pad]);
    if (window->auto_pad == NNPAR_PAD_EXPLICIT) {
        np_edit_set_ints(edit, node, "pads", pads, 2 * spatial);
    }
    if (is_dilated) {
        np_edit_set_ints(edit, node, "dilations", dilations, spatial);
    }
    return node;
}

static const char *emit_conv(np_graph_edit *edit, const char *x, const nnpar_conv_params *params)
{
    np_edit_node *node = copy_node_with_window(edit, x, &params->window);
    if (np_call_has_op_type(edit->call, "ConvTranspose")) {
        np_edit_set_ints(edit, node, "output_padding", params->output_padding,
                         (size_t)edit->call->x[0]->shape.rank - 2);
        if (params->output_shape[0] == 0) {
            np_edit_remove_attribute(node, "output_shape");
        }
    }
    return node->outputs[0];
}

static const char *emit_pool(np_graph_edit *edit, const char *x, np_pool_params params)
{
    bool is_average = params.pool.kind == NP_POOL_AVERAGE;
    bool has_large_pad = false;
    for (int i = 0; i < edit->call->x[0]->shape.rank - 2; i++) {
        has_large_pad |=
            NP_MAX(params.window.pads_begin[i], params.window.pads_end[i]) >= params.kernel[i];
    }
    /* Runtimes reject a pad that is as large as the kernel. */
    if (has_large_pad && (!is_average || params.pool.count_padding)) {
        double fill = np_call_has_op_type(edit->call, "MaxPool") ? -INFINITY : 0;
        x = np_emit_window_pad(edit, x, &params.window, NP_PAD_CONSTANT, fill);
    }
    np_edit_node *node = copy_node_with_window(edit, x, &params.window);
    np_edit_remove_attribute(node, "ceil_mode");
    if (params.ceil_mode) {
        np_edit_set_int(edit, node, "ceil_mode", 1);
        edit->min_opset =
            NP_MAX(edit->min_opset, np_call_has_op_type(edit->call, "LpPool") ? 18 : 10);
    }
    if (is_average) {
        np_edit_set_int(edit, node, "count_include_pad", params.pool.count_padding);
    }
    return node->outputs[0];
}

/* Opset 13 changed which axes are normalized together. All opsets agree on the last axis. */
static const char *emit_softmax(np_graph_edit *edit, const char *x, np_softmax_params params)
{
    const np_shape *shape = &edit->call->x[0]->shape;
    if (edit->opset >= 13 ? params.end == params.begin + 1 : params.end == shape->rank) {
        np_edit_node *node = copy_node_with_input(edit, x);
        np_edit_set_int(edit, node, "axis", params.begin);
        return node->outputs[0];
    }
    const np_permutation swap = {3, {0, 2, 1}};
    np_lines lines = np_get_axis_lines(shape, params.begin, params.end);
    x = np_edit_add_reshape(edit, x, &(np_shape){3, {lines.outer, lines.length, lines.inner}});
    np_edit_node *node = copy_node_with_input(edit, np_edit_add_transpose(edit, x, &swap));
    np_edit_set_int(edit, node, "axis", 2);
    return np_edit_add_reshape(edit, np_edit_add_transpose(edit, node->outputs[0], &swap), shape);
}

static const char *emit_pad_operator(np_graph_edit *edit, const char *x,
                                     const np_pad_params *params)
{
    const nnpar_tensor *input = edit->call->x[0];
    double fill;
    np_convert_elements(input->dtype, &params->fill, NNPAR_FLOAT64, &fill, 1);
    return np_emit_pad(edit, x, &input->shape, params, fill);
}

static const char *emit_data_movement(np_graph_edit *edit, const char *x, const void *params)
{
    const np_call *call = edit->call;
    if (np_call_has_op_type(call, "Pad")) {
        return emit_pad_operator(edit, x, params);
    }
    if (np_call_has_op_type(call, "Transpose")) {
        np_permutation order = {call->x[0]->shape.rank};
        memcpy(order.axes, params, sizeof order.axes);
        return np_edit_add_transpose(edit, x, &order);
    }
    if (!np_call_has_op_type(call, "Concat DepthToSpace Gather")) {
        return nullptr;
    }
    np_edit_node *node = copy_node_with_input(edit, x);
    if (np_call_has_op_type(call, "DepthToSpace")) {
        const np_block_params *block = params;
        np_edit_set_string(edit, node, "mode", block->channels_outermost ? "CRD" : "DCR");
        edit->min_opset = NP_MAX(edit->min_opset, 11);
    } else {
        np_edit_set_int(edit, node, "axis", *(const int *)params);
    }
    return node->outputs[0];
}

const char *np_emit_with_params(np_graph_edit *edit, const char *x, const void *params)
{
    const np_call *call = edit->call;
    if (np_call_has_op_type(call, "Conv ConvTranspose")) {
        return emit_conv(edit, x, params);
    }
    if (np_call_has_op_type(call, "AveragePool LpPool MaxPool")) {
        return emit_pool(edit, x, *(const np_pool_params *)params);
    }
    if (np_call_has_op_type(call, "LogSoftmax Softmax")) {
        return emit_softmax(edit, x, *(const np_softmax_params *)params);
    }
    if (np_call_has_op_type(call, "Resize Upsample")) {
        return np_emit_resampling(edit, x, params, &call->x[0]->shape, &edit->replayed->shape);
    }
    if (call->op->layout.propagation == NP_PROPAGATE_REDUCE) {
        const np_reduce_params *reduce = params;
        return np_emit_reduction(edit, call->op->type, x, reduce->axes, reduce->keep_dims);
    }
    return emit_data_movement(edit, x, params);
}

/* Node builders for the spatial rewrites. */
#include "transform/rewrites/spatial.h"

#include <string.h>

static constexpr int slice_inputs_opset = 10;
static constexpr int pad_inputs_opset = 11;
static constexpr int min_strided_run = 3;

typedef struct {
    int64_t first;
    int64_t count;
    int64_t step;
} strided_run;

/* Returns the longest prefix of `positions` that one Slice can select. */
static strided_run find_first_run(const int64_t *positions, int64_t count, bool has_steps)
{
    strided_run found = {positions[0], 1, count > 1 ? positions[1] - positions[0] : 1};
    while (found.count < count &&
           positions[found.count] == found.first + found.count * found.step) {
        found.count++;
    }
    bool strided = has_steps && found.step > 1 && found.count >= min_strided_run;
    return found.step == 1 || strided ? found : (strided_run){found.first, 1, 1};
}

const char *np_emit_gather_as_slices(np_rewrite_site *site, const char *x, int axis, int64_t length,
                                     const int64_t *positions, int64_t count)
{
    const char *parts[NP_MAX_SLICES];
    strided_run runs[NP_MAX_SLICES];
    size_t part_count = 0;
    for (int64_t index = 0; index < count && part_count < NP_MAX_SLICES; part_count++) {
        strided_run next =
            find_first_run(positions + index, count - index, site->rw->opset >= slice_inputs_opset);
        size_t duplicate = 0;
        runs[part_count] = next;
        while (memcmp(&runs[duplicate], &next, sizeof next) != 0) {
            duplicate++;
        }
        int64_t end = next.first + (next.count - 1) * next.step + 1;
        if (duplicate < part_count) {
            parts[part_count] = parts[duplicate];
        } else {
            parts[part_count] =
                next.count == length ? x : np_emit_slice(site, x, axis, next.first, end, next.step);
        }
        index += next.count;
        if (index == count) {
            return np_emit_concat(site, parts, part_count + 1, axis);
        }
    }
    np_site_reject(site, count > 0 ? "the replacement exceeds the Slice node limit of an axis"
                                   : "its output is empty");
    return nullptr;
}

const char *np_emit_edge_padding(np_rewrite_site *site, const char *x, int axis, int64_t length,
                                 int64_t before, int64_t after)
{
    const char *parts[NP_MAX_SLICES];
    if (before + after >= NP_MAX_SLICES) {
        np_site_reject(site, "the replacement exceeds the Slice node limit of an axis");
        return nullptr;
    }
    const char *first = before > 0 ? np_emit_slice(site, x, axis, 0, 1, 1) : x;
    const char *last = after > 0 ? np_emit_slice(site, x, axis, length - 1, length, 1) : x;
    for (int64_t i = 0; i <= before + after; i++) {
        parts[i] = i < before ? first : last;
    }
    parts[before] = x;
    return np_emit_concat(site, parts, (size_t)(before + after + 1), axis);
}

const char *np_emit_zero_padding(np_rewrite_site *site, const char *x, const np_window *window)
{
    if (!np_window_has_pads(window)) {
        return x;
    }
    int64_t pads[2 * NNPAR_MAX_RANK] = {0};
    int rank = window->spatial + 2;
    for (int i = 0; i < window->spatial; i++) {
        pads[i + 2] = NP_SPATIAL_AXIS(window, i)->pad_begin;
        pads[rank + i + 2] = NP_SPATIAL_AXIS(window, i)->pad_end;
    }
    np_pending_node *pad = NP_ADD_NODE(site->rw, "Pad", site->stem, x);
    np_set_string_attribute(site->rw, pad, "mode", "constant");
    np_set_ints_attribute_or_input(site->rw, pad, "pads", 1, pad_inputs_opset, pads,
                                   2 * (size_t)rank);
    return pad->outputs[0];
}

nnpar_tensor *np_create_zero_constant(np_rewrite_site *site, const np_shape *shape)
{
    if (!np_shape_is_known(shape) || np_shape_count_elements(shape) > NP_MAX_CONSTANT_ELEMENTS) {
        np_site_reject(site, np_shape_is_known(shape)
                                 ? "it would require a constant above the size limit"
                                 : NP_REASON_DYNAMIC_SHAPE);
        return nullptr;
    }
    nnpar_tensor *tensor = np_rewriter_create_tensor(site->rw, site->call.in[0]->dtype, shape);
    if (tensor && tensor->count > 0) {
        memset(tensor->data, 0, np_tensor_get_byte_size(tensor));
    }
    return tensor;
}

np_pending_node *np_emit_window_op(np_rewrite_site *site, const char *op_type, const char *x,
                                   const np_window *window)
{
    int64_t kernel[NNPAR_MAX_SPATIAL];
    int64_t strides[NNPAR_MAX_SPATIAL];
    int64_t dilations[NNPAR_MAX_SPATIAL];
    int64_t pads[2 * NNPAR_MAX_SPATIAL];
    for (int i = 0; i < window->spatial; i++) {
        const np_window_axis *axis = NP_SPATIAL_AXIS(window, i);
        kernel[i] = axis->kernel;
        strides[i] = axis->stride;
        dilations[i] = axis->dilation;
        pads[i] = axis->pad_begin;
        pads[window->spatial + i] = axis->pad_end;
    }
    size_t count = (size_t)window->spatial;
    np_pending_node *pending = NP_ADD_NODE(site->rw, op_type, site->stem, x);
    np_set_ints_attribute(site->rw, pending, "kernel_shape", kernel, count);
    np_set_ints_attribute(site->rw, pending, "strides", strides, count);
    np_set_ints_attribute(site->rw, pending, "pads", pads, 2 * count);
    if (np_window_is_dilated(window)) {
        np_set_ints_attribute(site->rw, pending, "dilations", dilations, count);
    }
    return pending;
}

np_pending_node *np_emit_conv(np_rewrite_site *site, const char *op_type, const char *x,
                              const np_window *window, int64_t group, const char *weights,
                              const char *bias)
{
    np_pending_node *conv = np_emit_window_op(site, op_type, x, window);
    np_set_int_attribute(site->rw, conv, "group", group);
    np_set_node_input(site->rw, conv, 1, weights);
    if (bias) {
        np_set_node_input(site->rw, conv, 2, bias);
    }
    return conv;
}

const char *np_emit_depthwise_filter(np_rewrite_site *site, const char *x, const np_window *window,
                                     const double *const *taps)
{
    if (!np_dtype_is(site->call.in[0]->dtype, NP_SINGLE)) {
        np_site_reject(site, "Conv does not support the input dtype");
        return nullptr;
    }
    np_shape shape = {window->spatial + 2, {window->in_channels, 1}};
    for (int i = 0; i < window->spatial; i++) {
        shape.dims[i + 2] = NP_SPATIAL_AXIS(window, i)->kernel;
    }
    nnpar_tensor *weights = np_create_zero_constant(site, &shape);
    if (!weights) {
        return nullptr;
    }
    for (size_t index = 0; index < weights->count; index++) {
        double weight = 1;
        int64_t rest = (int64_t)index;
        for (int i = window->spatial - 1; i >= 0; i--) {
            weight *= taps[i][rest % NP_SPATIAL_AXIS(window, i)->kernel];
            rest /= NP_SPATIAL_AXIS(window, i)->kernel;
        }
        np_tensor_set_double(weights, index, weight);
    }
    const char *name = np_add_constant(site->rw, site->stem, weights);
    return np_emit_conv(site, "Conv", x, window, window->in_channels, name, nullptr)->outputs[0];
}

const char *np_emit_subsampling(np_rewrite_site *site, const char *x, int spatial,
                                const int64_t *steps)
{
    np_window remaining = np_make_unit_window(spatial, 0);
    for (int i = 0; i < spatial; i++) {
        NP_SPATIAL_AXIS(&remaining, i)->stride = steps[i];
    }
    /* Targets support a stride of 2 best. */
    while (remaining.axes[0].stride > 1 || remaining.axes[1].stride > 1 ||
           remaining.axes[2].stride > 1) {
        np_window pool = remaining;
        for (int i = 0; i < NNPAR_MAX_SPATIAL; i++) {
            pool.axes[i].stride = pool.axes[i].stride % 2 == 0 ? 2 : pool.axes[i].stride;
            remaining.axes[i].stride /= pool.axes[i].stride;
        }
        x = np_emit_window_op(site, "MaxPool", x, &pool)->outputs[0];
    }
    return x;
}

np_window np_make_unit_window(int spatial, int64_t channels)
{
    np_window window = {.spatial = spatial, .in_channels = channels, .out_channels = channels};
    for (int i = 0; i < NNPAR_MAX_SPATIAL; i++) {
        window.axes[i] = (np_window_axis){1, 1, 1, 1, 1, 0, 0};
    }
    return window;
}

bool np_window_has_static_size(const np_window *window)
{
    return window->axes[0].in > 0 && window->axes[1].in > 0 && window->axes[2].in > 0;
}

bool np_window_has_pads(const np_window *window)
{
    for (int i = 0; i < window->spatial; i++) {
        if (NP_SPATIAL_AXIS(window, i)->pad_begin != 0 ||
            NP_SPATIAL_AXIS(window, i)->pad_end != 0) {
            return true;
        }
    }
    return false;
}

bool np_window_is_dilated(const np_window *window)
{
    return window->axes[0].dilation > 1 || window->axes[1].dilation > 1 ||
           window->axes[2].dilation > 1;
}

np_window np_window_remove_pads(const np_window *window)
{
    np_window unpadded = *window;
    for (int i = 0; i < NNPAR_MAX_SPATIAL; i++) {
        unpadded.axes[i].pad_begin = 0;
        unpadded.axes[i].pad_end = 0;
    }
    return unpadded;
}

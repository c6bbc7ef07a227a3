/* Rewrites ConvTranspose as a Conv over all stride phases, which are then interleaved. */
#include "transform/rewrites/spatial.h"

static constexpr int crd_opset = 11;

/* Returns the window of the Conv that computes each output phase as a channel. Updates the pads of
 * `transposed` to the amount to crop after interleaving. */
static np_window make_phase_window(np_window *transposed)
{
    np_window window = np_make_unit_window(transposed->spatial, transposed->in_channels);
    for (int i = 0; i < window.spatial; i++) {
        np_window_axis *axis = NP_SPATIAL_AXIS(transposed, i);
        int64_t size = ((np_get_dilated_kernel_size(axis) - 1) / axis->stride + 1) | 1;
        int64_t needed = (axis->pad_begin + axis->out + axis->stride - 1) / axis->stride;
        int64_t after = NP_MAX(size - 1, needed - axis->in);
        *NP_SPATIAL_AXIS(&window, i) =
            (np_window_axis){axis->in, axis->in + after, size, 1, 1, size - 1, after};
        axis->pad_end = (axis->in + after) * axis->stride - axis->pad_begin - axis->out;
    }
    return window;
}

static int64_t count_phases(const np_window *window)
{
    return np_dim_multiply(np_dim_multiply(window->axes[0].stride, window->axes[1].stride),
                           window->axes[2].stride);
}

static const char *add_phase_weights(const np_conv_site *c, const np_window *window)
{
    int64_t inputs_per_group = c->kernel->shape.dims[0] / c->group;
    int64_t outputs_per_group = c->kernel->shape.dims[1];
    np_shape shape = {window->spatial + 2,
                      {np_dim_multiply(outputs_per_group * c->group, count_phases(&c->window)),
                       inputs_per_group}};
    for (int i = 0; i < window->spatial; i++) {
        shape.dims[i + 2] = NP_SPATIAL_AXIS(window, i)->kernel;
    }
    nnpar_tensor *weights = np_create_zero_constant(c->site, &shape);
    for (size_t from = 0; weights && from < c->kernel->count; from++) {
        int64_t taps[NNPAR_MAX_SPATIAL];
        int64_t pair = np_split_weight_index(&c->window, (int64_t)from, taps);
        int64_t channel = pair / outputs_per_group / inputs_per_group * outputs_per_group +
                          pair % outputs_per_group;
        int64_t position = pair / outputs_per_group % inputs_per_group;
        for (int i = 0; i < window->spatial; i++) {
            const np_window_axis *axis = NP_SPATIAL_AXIS(&c->window, i);
            int64_t offset = taps[i] * axis->dilation;
            channel = channel * axis->stride + offset % axis->stride;
            position = (position + 1) * shape.dims[i + 2] - 1 - offset / axis->stride;
        }
        size_t to = (size_t)(channel * inputs_per_group * np_window_count_taps(window) + position);
        np_tensor_set_double(weights, to, np_tensor_get_double(c->kernel, from));
    }
    return weights ? np_add_constant(c->site->rw, c->site->stem, weights) : nullptr;
}

static const char *add_phase_bias(const np_conv_site *c)
{
    const nnpar_tensor *source_bias = np_get_known_value(c->site->call.in[2]);
    int64_t phases = count_phases(&c->window);
    nnpar_tensor *bias =
        np_create_zero_constant(c->site, &(np_shape){1, {c->window.out_channels * phases}});
    for (size_t i = 0; bias && i < bias->count; i++) {
        np_tensor_set_double(bias, i, np_tensor_get_double(source_bias, i / (size_t)phases));
    }
    return np_add_constant(c->site->rw, c->site->stem, bias);
}

static const char *interleave_phases(const np_conv_site *c, const char *x, const np_window *window)
{
    np_rewriter *rw = c->site->rw;
    const char *stem = c->site->stem;
    int count = window->spatial;
    int64_t block = c->window.axes[NP_WIDTH].stride;
    if (count_phases(&c->window) == 1) {
        return x;
    }
    if (count == 2 && c->window.axes[NP_HEIGHT].stride == block && rw->opset >= crd_opset) {
        np_pending_node *shuffle = NP_ADD_NODE(rw, "DepthToSpace", stem, x);
        np_set_int_attribute(rw, shuffle, "blocksize", block);
        np_set_string_attribute(rw, shuffle, "mode", "CRD");
        return shuffle->outputs[0];
    }
    np_shape split = {2 + 2 * count, {c->window.batch, c->window.out_channels}};
    np_shape joined = {2 + count, {c->window.batch, c->window.out_channels}};
    np_permutation order = {split.rank, {0, 1}};
    for (int i = 0; i < count; i++) {
        split.dims[2 + i] = NP_SPATIAL_AXIS(&c->window, i)->stride;
        split.dims[2 + count + i] = NP_SPATIAL_AXIS(window, i)->out;
        joined.dims[2 + i] = split.dims[2 + i] * split.dims[2 + count + i];
        order.axes[2 + 2 * i] = 2 + count + i;
        order.axes[3 + 2 * i] = 2 + i;
    }
    x = np_add_reshape(rw, stem, x, &split)->outputs[0];
    x = np_add_transpose(rw, stem, x, &order)->outputs[0];
    return np_add_reshape(rw, stem, x, &joined)->outputs[0];
}

bool np_rewrite_deconv_as_conv(np_rewrite_site *site)
{
    np_conv_site c;
    if (!np_read_conv(site, &c) || !np_require_constant_kernel(&c)) {
        return false;
    }
    if (!np_window_has_static_size(&c.window)) {
        return np_site_reject(site, NP_REASON_DYNAMIC_SHAPE);
    }
    if (c.bias && !np_get_known_value(site->call.in[2])) {
        return np_site_reject(site, "its bias is not constant");
    }
    np_window window = make_phase_window(&c.window);
    const char *weights = add_phase_weights(&c, &window);
    if (!weights) {
        return false;
    }
    np_pending_node *conv = np_emit_conv(site, "Conv", np_site_get_input(site, 0), &window, c.group,
                                         weights, c.bias ? add_phase_bias(&c) : nullptr);
    return np_site_set_result(
        site, np_emit_pad_crop(site, interleave_phases(&c, conv->outputs[0], &window), &c.window));
}

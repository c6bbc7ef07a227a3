/* Rewrites of Conv and ConvTranspose. */
#include "transform/rewrites/spatial.h"

static constexpr int optional_gemm_bias_opset = 11;

bool np_read_conv(np_rewrite_site *site, np_conv_site *c)
{
    const nnpar_conv_params *params = site->call.params;
    np_conv conv;
    if (!np_rewriter_check(site->rw, np_plan_conv_call(&site->call, &conv))) {
        return false;
    }
    *c = (np_conv_site){site,
                        conv.window,
                        conv.group,
                        conv.transposed,
                        .kernel = np_get_editable_constant(site, 1),
                        np_site_get_input(site, 1),
                        np_site_get_input(site, 2)};
    bool pads_follow_size = params->window.auto_pad == NNPAR_PAD_SAME_UPPER ||
                            params->window.auto_pad == NNPAR_PAD_SAME_LOWER ||
                            params->output_shape[0] != 0;
    if (!np_shape_is_known(&site->call.in[1]->shape) ||
        (pads_follow_size && !np_window_has_static_size(&c->window))) {
        return np_site_reject(site, NP_REASON_DYNAMIC_SHAPE);
    }
    for (int i = 0; c->transposed && i < c->window.spatial; i++) {
        const np_window_axis *axis = NP_SPATIAL_AXIS(&c->window, i);
        c->output_padding[i] = pads_follow_size ? axis->pad_begin + axis->out + axis->pad_end -
                                                      (axis->in - 1) * axis->stride -
                                                      np_get_dilated_kernel_size(axis)
                                                : params->output_padding[i];
    }
    return true;
}

bool np_require_constant_kernel(const np_conv_site *c)
{
    return c->kernel || np_site_reject(c->site, "input W must be constant and unquantized");
}

const char *np_emit_site_conv(const np_conv_site *c, const char *x, const np_window *window)
{
    const char *type = c->transposed ? "ConvTranspose" : "Conv";
    np_pending_node *conv = np_emit_conv(c->site, type, x, window, c->group, c->weights, c->bias);
    if (c->output_padding[0] || c->output_padding[1] || c->output_padding[2]) {
        np_set_ints_attribute(c->site->rw, conv, "output_padding", c->output_padding,
                              (size_t)window->spatial);
    }
    return conv->outputs[0];
}

int64_t np_split_weight_index(const np_window *window, int64_t index, int64_t *taps)
{
    for (int i = window->spatial - 1; i >= 0; i--) {
        taps[i] = index % NP_SPATIAL_AXIS(window, i)->kernel;
        index /= NP_SPATIAL_AXIS(window, i)->kernel;
    }
    return index;
}

bool np_enlarge_kernel(np_conv_site *c, const np_window *larger, const int64_t *offsets)
{
    if (!np_require_constant_kernel(c)) {
        return false;
    }
    np_shape shape = c->kernel->shape;
    for (int i = 0; i < larger->spatial; i++) {
        shape.dims[i + 2] = NP_SPATIAL_AXIS(larger, i)->kernel;
    }
    nnpar_tensor *kernel = np_create_zero_constant(c->site, &shape);
    for (size_t from = 0; kernel && from < c->kernel->count; from++) {
        int64_t taps[NNPAR_MAX_SPATIAL] = {0};
        int64_t to = np_split_weight_index(&c->window, (int64_t)from, taps);
        for (int i = 0; i < larger->spatial; i++) {
            const np_window_axis *axis = NP_SPATIAL_AXIS(larger, i);
            to = to * axis->kernel + (offsets ? offsets[i] : 0) +
                 taps[i] * NP_SPATIAL_AXIS(&c->window, i)->dilation / axis->dilation;
        }
        np_tensor_set_double(kernel, (size_t)to, np_tensor_get_double(c->kernel, from));
    }
    c->weights = np_add_constant(c->site->rw, c->site->stem, kernel);
    c->kernel = kernel;
    c->window = *larger;
    return kernel != nullptr;
}

/* Zero taps appended to the kernel enlarge the output as output_padding does. */
static bool fold_output_padding(np_conv_site *c)
{
    np_window larger = c->window;
    bool any = false;
    for (int i = 0; i < larger.spatial; i++) {
        np_window_axis *axis = NP_SPATIAL_AXIS(&larger, i);
        int64_t taps = (c->output_padding[i] + axis->dilation - 1) / axis->dilation;
        axis->kernel += taps;
        axis->pad_end += taps * axis->dilation - c->output_padding[i];
        any = any || taps > 0;
        c->output_padding[i] = 0;
    }
    np_site_waive_preconditions(c->site, !any);
    return !any || np_enlarge_kernel(c, &larger, nullptr);
}

int64_t np_get_slice_end(int64_t length, int64_t pads, int64_t dropped)
{
    if (np_dim_is_known(length)) {
        return length + pads - dropped;
    }
    return dropped > 0 ? -dropped : INT32_MAX;
}

const char *np_emit_pad_crop(np_rewrite_site *site, const char *x, const np_window *window)
{
    for (int i = 0; i < window->spatial; i++) {
        const np_window_axis *axis = NP_SPATIAL_AXIS(window, i);
        int64_t end = np_get_slice_end(axis->out, axis->pad_begin + axis->pad_end, axis->pad_end);
        if (axis->pad_begin > 0 || axis->pad_end > 0) {
            x = np_emit_slice(site, x, i + 2, axis->pad_begin, end, 1);
        }
    }
    return x;
}

static bool set_unpadded_result(np_conv_site *c)
{
    const char *x = np_site_get_input(c->site, 0);
    np_window unpadded = np_window_remove_pads(&c->window);
    return np_site_set_result(
        c->site,
        c->transposed
            ? np_emit_pad_crop(c->site, np_emit_site_conv(c, x, &unpadded), &c->window)
            : np_emit_site_conv(c, np_emit_zero_padding(c->site, x, &c->window), &unpadded));
}

static bool has_implicit_padding(const np_conv_site *c)
{
    const nnpar_conv_params *params = c->site->call.params;
    return params->window.auto_pad != NNPAR_PAD_EXPLICIT || params->output_shape[0] != 0 ||
           c->output_padding[0] || c->output_padding[1] || c->output_padding[2];
}

bool np_rewrite_conv_explicit_pad(np_rewrite_site *site)
{
    np_conv_site c;
    if (!np_read_conv(site, &c)) {
        return false;
    }
    if (!np_window_has_pads(&c.window) && !has_implicit_padding(&c)) {
        return np_site_reject(site, "it has no padding");
    }
    return fold_output_padding(&c) && set_unpadded_result(&c);
}

bool np_rewrite_deconv_no_output_padding(np_rewrite_site *site)
{
    np_conv_site c;
    if (!np_read_conv(site, &c)) {
        return false;
    }
    if (!has_implicit_padding(&c)) {
        return np_site_reject(site, "it has no output_padding");
    }
    if (!fold_output_padding(&c)) {
        return false;
    }
    for (int i = 0; i < c.window.spatial; i++) {
        if (NP_SPATIAL_AXIS(&c.window, i)->pad_begin != NP_SPATIAL_AXIS(&c.window, i)->pad_end) {
            return set_unpadded_result(&c);
        }
    }
    return np_site_set_result(site, np_emit_site_conv(&c, np_site_get_input(site, 0), &c.window));
}

bool np_rewrite_conv_undilated(np_rewrite_site *site)
{
    np_conv_site c;
    if (!np_read_conv(site, &c)) {
        return false;
    }
    if (!np_window_is_dilated(&c.window)) {
        return np_site_reject(site, "it has no dilation");
    }
    np_window dense = c.window;
    for (int i = 0; i < dense.spatial; i++) {
        NP_SPATIAL_AXIS(&dense, i)->kernel = np_get_dilated_kernel_size(NP_SPATIAL_AXIS(&dense, i));
        NP_SPATIAL_AXIS(&dense, i)->dilation = 1;
    }
    return np_enlarge_kernel(&c, &dense, nullptr) &&
           np_site_set_result(site, np_emit_site_conv(&c, np_site_get_input(site, 0), &c.window));
}

/* Returns the bias, scaled by beta and shaped to broadcast against the output. */
static const char *emit_broadcast_bias(np_rewrite_site *site)
{
    np_rewriter *rw = site->rw;
    const np_value_info *bias = site->call.in[2];
    const nnpar_tensor *constant = np_get_editable_constant(site, 2);
    const char *name = np_site_get_input(site, 2);
    double beta = np_get_float_attribute(&site->call, "beta", 1);
    np_shape shape = bias->shape;
    np_site_waive_preconditions(site, beta == 1);
    if (!np_node_is_op(site->node, "Gemm")) {
        shape = (np_shape){site->call.out[0].shape.rank, {1, bias->shape.dims[0], 1, 1, 1}};
        name = constant ? name : np_add_reshape(rw, site->stem, name, &shape)->outputs[0];
    }
    nnpar_tensor *scaled = constant ? np_create_zero_constant(site, &shape) : nullptr;
    for (size_t i = 0; scaled && i < scaled->count; i++) {
        np_tensor_set_double(scaled, i, beta * np_tensor_get_double(constant, i));
    }
    if (constant) {
        return scaled ? np_add_constant(rw, site->stem, scaled) : nullptr;
    }
    return beta == 1 ? name : np_emit_scalar_op(site, "Mul", name, beta);
}

bool np_rewrite_conv_separate_bias(np_rewrite_site *site)
{
    np_rewriter *rw = site->rw;
    if (!np_site_get_input(site, 2) || !np_dtype_is(site->call.in[0]->dtype, NP_FLOATING)) {
        return np_site_reject(site, "it has no floating-point bias");
    }
    if (np_node_is_op(site->node, "Gemm") && rw->opset < optional_gemm_bias_opset) {
        return np_site_reject(site, "before opset 11, Gemm requires input C");
    }
    const char *bias = emit_broadcast_bias(site);
    if (!bias) {
        return false;
    }
    np_pending_node *product = np_copy_node(rw, site->node);
    product->input_count = NP_MIN(product->input_count, 2);
    product->name = np_make_unique_name(rw, site->stem, "unbiased");
    product->outputs[0] = np_make_unique_name(rw, product->name, "output");
    return np_site_set_result(site, NP_EMIT_NODE(site, "Add", product->outputs[0], bias));
}

/* Rewrites of pools.
 *
 * MaxPool uses edge padding, since -Inf would corrupt a quantization range. AveragePool uses zero
 * padding, and a factor per position then corrects the divisor. */
#include "transform/rewrites/spatial.h"

static constexpr int small_kernel = 3;
static constexpr int max_stages = 64;
static constexpr int max_taps = 64;
static constexpr int max_global_pool_pixels = 1024; /* supported by every target */

typedef struct {
    np_rewrite_site *site;
    const np_pool *pool;
    np_window window; /* its pads cover all windows, so ceil_mode is not needed */
    bool is_max;
} pool_site;

/* Returns the taps of window `o` that are inside the input or, if `with_pads`, the padded input. */
static np_span get_valid_taps(const np_window_axis *axis, int64_t o, bool with_pads)
{
    return np_clip_span((np_span){0, axis->kernel}, axis->dilation,
                        o * axis->stride - (with_pads ? 0 : axis->pad_begin),
                        axis->in + (with_pads ? axis->pad_begin + axis->pad_end : 0));
}

static bool read_pool(np_rewrite_site *site, pool_site *p)
{
    const np_pool *pool = &((const np_pool_params *)site->call.params)->pool;
    *p = (pool_site){site, pool, pool->window, pool->kind == NP_POOL_MAX};
    if (nnpar_node_output(site->node, 1)) {
        return np_site_reject(site, "it has an Indices output, which no replacement computes");
    }
    if (!np_window_has_static_size(&p->window)) {
        return np_site_reject(site, NP_REASON_DYNAMIC_SHAPE);
    }
    for (int i = 0; i < p->window.spatial; i++) {
        np_window_axis *axis = NP_SPATIAL_AXIS(&p->window, i);
        for (int64_t o = 0; o < axis->out; o++) {
            np_span taps = get_valid_taps(axis, o, pool->count_padding);
            if (taps.begin == taps.end) {
                return np_site_reject(site, "a pooling window contains only padding");
            }
        }
        int64_t reach = (axis->out - 1) * axis->stride + np_get_dilated_kernel_size(axis);
        axis->pad_end = NP_MAX(reach - axis->pad_begin - axis->in, 0);
    }
    return true;
}

static const char *emit_pool_padding(const pool_site *p)
{
    const char *x = np_site_get_input(p->site, 0);
    if (!p->is_max) {
        return np_emit_zero_padding(p->site, x, &p->window);
    }
    for (int i = 0; x && i < p->window.spatial; i++) {
        const np_window_axis *axis = NP_SPATIAL_AXIS(&p->window, i);
        x = np_emit_edge_padding(p->site, x, i + 2, axis->in, axis->pad_begin, axis->pad_end);
    }
    return x;
}

static int64_t get_divisor(const pool_site *p, int64_t index)
{
    int64_t divisor = 1;
    for (int i = NP_WIDTH; i >= 0; i--) {
        const np_window_axis *axis = &p->pool->window.axes[i];
        np_span taps = get_valid_taps(axis, index % axis->out, p->pool->count_padding);
        divisor *= taps.end - taps.begin;
        index /= axis->out;
    }
    return divisor;
}

/* Sets the result. For an average, `y` is the window sum divided by `applied_divisor`, and is
 * corrected. */
static bool set_pool_result(const pool_site *p, const char *y, int64_t applied_divisor)
{
    np_rewrite_site *site = p->site;
    bool varies = false;
    if (!y || p->is_max) {
        return y && np_site_set_result(site, y);
    }
    for (int64_t i = 1; i < np_window_count_output_pixels(&p->window) && !varies; i++) {
        varies = get_divisor(p, i) != get_divisor(p, 0);
    }
    if (!varies) {
        return np_site_set_result(
            site, np_emit_scale(site, y, (double)applied_divisor / (double)get_divisor(p, 0)));
    }
    /* The factors include the channel axis, since some runtimes cannot broadcast along it. */
    np_shape shape = site->call.out[0].shape;
    shape.dims[0] = 1;
    shape.dims[1] = NP_MAX(shape.dims[1], 1);
    nnpar_tensor *factors = np_create_zero_constant(site, &shape);
    for (size_t i = 0; factors && i < factors->count; i++) {
        np_tensor_set_double(factors, i,
                             (double)applied_divisor / (double)get_divisor(p, (int64_t)i));
    }
    const char *name = np_add_constant(site->rw, site->stem, factors);
    return factors && np_site_set_result(site, NP_EMIT_NODE(site, "Mul", y, name));
}

static const char *add_pool(const pool_site *p, const char *x, const np_window *window)
{
    const char *type = p->is_max ? "MaxPool" : "AveragePool";
    return x ? np_emit_window_op(p->site, type, x, window)->outputs[0] : nullptr;
}

static bool require_undilated(const pool_site *p)
{
    return !np_window_is_dilated(&p->window) || np_site_reject(p->site, "dilations must be 1");
}

bool np_rewrite_pool_explicit_pad(np_rewrite_site *site)
{
    const np_pool_params *params = site->call.params;
    pool_site p;
    if (!read_pool(site, &p) || !require_undilated(&p)) {
        return false;
    }
    if (!np_window_has_pads(&p.pool->window) && !params->ceil_mode &&
        params->window.auto_pad == NNPAR_PAD_EXPLICIT) {
        return np_site_reject(site, "it has no padding");
    }
    np_window unpadded = np_window_remove_pads(&p.window);
    return set_pool_result(&p, add_pool(&p, emit_pool_padding(&p), &unpadded),
                           np_window_count_taps(&unpadded));
}

static bool is_small_window(const np_window_axis *axis)
{
    return axis->kernel <= small_kernel && (axis->stride <= 2 || axis->kernel == axis->stride);
}

/* Factors a small pool out of `rest`. MaxPool windows may overlap; AveragePool windows must tile.
 * Consumes all of `rest` if no factorization exists. */
static np_window_axis split_next_stage(np_window_axis *rest, bool is_max)
{
    np_window_axis stage = {1, 1, rest->kernel, rest->stride, 1};
    for (int64_t tile = 2; tile <= small_kernel && !is_small_window(rest); tile++) {
        if (rest->kernel % tile == 0 && rest->stride % tile == 0) {
            rest->kernel /= tile;
            rest->stride /= tile;
            return (np_window_axis){1, 1, tile, tile, 1};
        }
    }
    if (is_max && rest->kernel > small_kernel) {
        rest->kernel -= small_kernel - 1;
        return (np_window_axis){1, 1, small_kernel, 1, 1};
    }
    rest->kernel = 1;
    rest->stride = 1;
    return stage;
}

static size_t plan_stages(const pool_site *p, np_window *stages)
{
    np_window rest = p->window;
    size_t count = 0;
    bool done = false;
    for (; !done && count < max_stages; count++) {
        stages[count] = np_make_unit_window(rest.spatial, 0);
        done = true;
        for (int i = 0; i < NNPAR_MAX_SPATIAL; i++) {
            stages[count].axes[i] = split_next_stage(&rest.axes[i], p->is_max);
            done = done && rest.axes[i].kernel == 1 && rest.axes[i].stride == 1;
            if (stages[count].axes[i].kernel > small_kernel) {
                return 0;
            }
        }
    }
    return done ? count : 0;
}

/* Assigns one position of the pads to each MaxPool stage, up to the first strided stage. */
static bool distribute_pads(const pool_site *p, np_window *stages, size_t count)
{
    np_window rest = p->window;
    for (int i = 0; i < NNPAR_MAX_SPATIAL; i++) {
        np_window_axis *remaining = &rest.axes[i];
        for (size_t s = 0; s < count && stages[s].axes[i].kernel > 1; s++) {
            np_window_axis *axis = &stages[s].axes[i];
            axis->pad_begin = NP_MIN(remaining->pad_begin, 1);
            axis->pad_end = NP_MIN(remaining->pad_end, 1);
            remaining->pad_begin -= axis->pad_begin;
            remaining->pad_end -= axis->pad_end;
            if (axis->stride > 1) {
                break;
            }
        }
    }
    return !np_window_has_pads(&rest);
}

bool np_rewrite_pool_cascade(np_rewrite_site *site)
{
    pool_site p;
    np_window stages[max_stages];
    if (!read_pool(site, &p) || !require_undilated(&p)) {
        return false;
    }
    size_t count = plan_stages(&p, stages);
    if (count < 2) {
        return np_site_reject(site, count ? "kernel_shape is already within the size limit"
                                          : "its kernel cannot be factored into small pools");
    }
    bool has_distributed_pads = p.is_max && distribute_pads(&p, stages, count);
    const char *x = has_distributed_pads ? np_site_get_input(site, 0) : emit_pool_padding(&p);
    for (size_t s = 0; s < count; s++) {
        np_window stage = has_distributed_pads ? stages[s] : np_window_remove_pads(&stages[s]);
        x = add_pool(&p, x, &stage);
    }
    return set_pool_result(&p, x, np_window_count_taps(&p.window));
}

bool np_rewrite_pool_as_conv(np_rewrite_site *site)
{
    pool_site p;
    const double *taps[NNPAR_MAX_SPATIAL];
    if (!read_pool(site, &p)) {
        return false;
    }
    for (int i = 0; i < p.window.spatial; i++) {
        int64_t kernel = NP_SPATIAL_AXIS(&p.window, i)->kernel;
        double *mean = np_rewriter_alloc(site->rw, (size_t)kernel, sizeof *mean);
        if (!mean) {
            return false;
        }
        for (int64_t tap = 0; tap < kernel; tap++) {
            mean[tap] = 1 / (double)kernel;
        }
        taps[i] = mean;
    }
    return set_pool_result(
        &p, np_emit_depthwise_filter(site, np_site_get_input(site, 0), &p.window, taps),
        np_window_count_taps(&p.window));
}

/* Gathers one tap of every window. For MaxPool, a tap in the padding is clamped to the input. */
static const char *gather_tap(const pool_site *p, const char *x, int i, int64_t tap)
{
    const np_window_axis *axis = NP_SPATIAL_AXIS(&p->window, i);
    int64_t *positions = np_rewriter_alloc(p->site->rw, (size_t)axis->out, sizeof *positions);
    if (!positions) {
        return nullptr;
    }
    for (int64_t o = 0; o < axis->out; o++) {
        np_span inside = get_valid_taps(axis, o, !p->is_max);
        int64_t clamped = NP_MIN(NP_MAX(tap, inside.begin), inside.end - 1);
        positions[o] =
            o * axis->stride + clamped * axis->dilation - (p->is_max ? axis->pad_begin : 0);
    }
    int64_t length = axis->in + (p->is_max ? 0 : axis->pad_begin + axis->pad_end);
    return np_emit_gather_as_slices(p->site, x, i + 2, length, positions, axis->out);
}

static const char *pool_axis(const pool_site *p, const char *x, int i)
{
    const char *y = gather_tap(p, x, i, 0);
    for (int64_t tap = 1; y && tap < NP_SPATIAL_AXIS(&p->window, i)->kernel; tap++) {
        const char *next = gather_tap(p, x, i, tap);
        const char *type = p->is_max ? "Max" : "Add";
        y = next ? NP_ADD_NODE(p->site->rw, type, p->site->stem, y, next)->outputs[0] : nullptr;
    }
    return y;
}

bool np_rewrite_pool_slices(np_rewrite_site *site)
{
    pool_site p;
    if (!read_pool(site, &p)) {
        return false;
    }
    const char *x = p.is_max ? np_site_get_input(site, 0) : emit_pool_padding(&p);
    int64_t applied_divisor = 1;
    np_site_waive_preconditions(site, p.is_max);
    if (!p.is_max && nnpar_dtype_size(site->call.in[0]->dtype) < sizeof(float)) {
        applied_divisor =
            np_window_count_taps(&p.window); /* divide first, or a 16-bit sum could overflow */
        x = np_emit_scale(site, x, 1 / (double)applied_divisor);
    }
    for (int i = 0; x && i < p.window.spatial; i++) {
        if (NP_SPATIAL_AXIS(&p.window, i)->kernel > max_taps) {
            return np_site_reject(site, "kernel_shape exceeds the limit of 64 on an axis");
        }
        x = pool_axis(&p, x, i);
    }
    return set_pool_result(&p, x, applied_divisor);
}

/* Halves the spatial axes. `valid_fraction` tracks the fraction that is not zero padding. */
static const char *halve_spatial_axes(const pool_site *p, const char *x, np_shape *shape,
                                      double *valid_fraction)
{
    np_window window = np_make_unit_window(shape->rank - 2, 0);
    for (int i = 0; i < window.spatial; i++) {
        int64_t *length = &shape->dims[i + 2];
        if (*length > 1) {
            *NP_SPATIAL_AXIS(&window, i) = (np_window_axis){*length, 1, 2, 2, 1, 0, *length % 2};
            *valid_fraction *= (double)*length / (double)(*length + *length % 2);
            *length = (*length + 1) / 2;
        }
    }
    np_window unpadded = np_window_remove_pads(&window);
    return p->is_max ? add_pool(p, x, &window)
                     : add_pool(p, np_emit_zero_padding(p->site, x, &window), &unpadded);
}

bool np_rewrite_global_pool_split(np_rewrite_site *site)
{
    pool_site p = {site, .is_max = np_node_is_op(site->node, "GlobalMaxPool")};
    np_shape shape = site->call.in[0]->shape;
    int64_t pixels = np_shape_multiply_dims(&shape, 2, shape.rank);
    if (!np_dim_is_known(pixels)) {
        return np_site_reject(site, NP_REASON_DYNAMIC_SHAPE);
    }
    if (pixels < 2 || shape.rank > 2 + NNPAR_MAX_SPATIAL) {
        return np_site_reject(site,
                              "the input must have 1 to 3 spatial axes and at least 2 pixels");
    }
    const char *x = np_site_get_input(site, 0);
    double valid_fraction = 1;
    do {
        x = halve_spatial_axes(&p, x, &shape, &valid_fraction);
    } while (np_shape_multiply_dims(&shape, 2, shape.rank) > max_global_pool_pixels);
    x = NP_ADD_NODE(site->rw, site->node->op_type, site->stem, x)->outputs[0];
    return np_site_set_result(site, p.is_max ? x : np_emit_scale(site, x, 1 / valid_fraction));
}

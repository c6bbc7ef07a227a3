/* Rewrites a Resize by the ratio up/down as a nearest upsample and a strided filter.
 *
 * With u[m] = x[floor(m / up)], clamped at the edges, a resize with periodic weights is
 * y[o] = sum over t of taps[t] * u[o * down + first + t]. A long filter is factored into stages
 * that upsample by 2 and average neighbors, which is exact for linear interpolation. */
#include "transform/rewrites/spatial.h"

#include <math.h>
#include <string.h>

static constexpr int max_up = 64;
static constexpr int max_down = 8;
static constexpr int max_taps = 512;
static constexpr int max_depthwise_taps = 7; /* supported by the targets */
static constexpr int margin_periods = 16;    /* on each side of the sampled period */

static constexpr double epsilon = 1e-7;

typedef struct {
    int64_t up;
    int64_t down;
    int64_t first;
    int64_t count;
    int64_t doublings;
    double taps[max_taps];
} filter;

static int64_t floor_divide(int64_t a, int64_t b)
{
    return (a - ((a % b) + b) % b) / b;
}

static bool find_ratio(double scale, filter *f)
{
    for (f->down = 1; f->down <= max_down; f->down++) {
        double up = scale * (double)f->down;
        if (up <= (double)max_up && fabs(up - round(up)) < epsilon * up) {
            f->up = (int64_t)round(up);
            return true;
        }
    }
    return false;
}

/* Stores the nonzero range of `taps`, whose center is offset 0, in `f`. */
static void trim_zero_taps(const double *taps, filter *f)
{
    int64_t begin = 0;
    int64_t end = max_taps;
    while (begin + 1 < end && fabs(taps[begin]) < epsilon) {
        begin++;
    }
    while (begin + 1 < end && fabs(taps[end - 1]) < epsilon) {
        end--;
    }
    f->first = begin - max_taps / 2;
    f->count = end - begin;
    memcpy(f->taps, taps + begin, (size_t)f->count * sizeof *taps);
}

/* Derives the taps from one period far from the edges. Each weight is the sum of `up` adjacent
 * taps. */
static bool derive_taps(const np_resize_site *resize, int axis, filter *f)
{
    np_rewriter *rw = resize->site->rw;
    nnpar_resize_params params = *resize->params;
    np_resampling table;
    params.sizes[axis] = 0;
    params.scales[axis] = (double)f->up / (double)f->down;
    if (!np_rewriter_check(rw, np_plan_resampling(rw->ctx, &rw->arena, &params, axis,
                                                  f->down * 2 * margin_periods,
                                                  f->up * 2 * margin_periods, &table)) ||
        table.identity) {
        return false;
    }
    double sums[max_taps + 1] = {0};
    double taps[max_taps + max_up] = {0};
    for (int64_t index = margin_periods * f->up * table.taps;
         index < (margin_periods + 1) * f->up * table.taps; index++) {
        int64_t offset = table.sources[index] * f->up - index / table.taps * f->down + max_taps / 2;
        if (offset < 0 || offset >= max_taps) {
            return false;
        }
        sums[offset] += table.weights[index];
    }
    for (int64_t t = max_taps - 1; t >= 0; t--) {
        taps[t] = sums[t] - sums[t + 1] + taps[t + f->up];
    }
    trim_zero_taps(taps, f);
    return true;
}

static bool is_equivalent_filter(const filter *f, const np_resampling *table)
{
    int64_t sources[max_taps];
    np_resampling filter_row = {table->in, 1, f->count, sources, (double *)f->taps};
    for (int64_t o = 0; o < table->out; o++) {
        np_resampling row = *table;
        row.sources += o * table->taps;
        row.weights += o * table->taps;
        for (int64_t t = 0; t < f->count; t++) {
            int64_t source = floor_divide(o * f->down + f->first + t, f->up);
            sources[t] = NP_MIN(NP_MAX(source, 0), table->in - 1);
        }
        if (!np_has_same_resampling_row(&row, &filter_row, 0)) {
            return false;
        }
    }
    return true;
}

/* Divides the filter by the mean of two taps `gap` apart, if the remainder is zero. */
static bool factor_out_mean(filter *f, int64_t gap)
{
    double rest[max_taps];
    for (int64_t t = 0; t < f->count; t++) {
        rest[t] = 2 * f->taps[t] - (t >= gap ? rest[t - gap] : 0);
        if (t >= f->count - gap && fabs(rest[t]) > epsilon) {
            return false;
        }
    }
    f->count -= gap;
    memcpy(f->taps, rest, (size_t)f->count * sizeof *rest);
    return true;
}

static bool plan_filter(const np_resize_site *resize, int axis, filter *f)
{
    const np_resampling *table = &resize->tables[axis];
    *f = (filter){1, 1, 0, 1, 0, {1}};
    if (table->identity) {
        return true;
    }
    double scale = resize->params->scales[axis];
    if (!find_ratio(scale != 0 ? scale : (double)table->out / (double)table->in, f) ||
        !derive_taps(resize, axis, f) || !is_equivalent_filter(f, table)) {
        return false;
    }
    for (int64_t remaining = f->up; remaining % 2 == 0 && f->count > max_depthwise_taps;
         remaining /= 2) {
        if (!factor_out_mean(f, remaining / 2)) {
            break;
        }
        f->doublings++;
    }
    return true;
}

typedef struct {
    np_rewrite_site *site;
    filter filters[NNPAR_MAX_SPATIAL];
    np_window window; /* of the last filter */
    int64_t starts[NNPAR_MAX_SPATIAL];
} filter_plan;

/* Targets prefer square kernels of odd size. A dynamic axis cannot be padded, so its size is 1. */
static void set_kernel_shape(filter_plan *d, const np_resize_site *resize)
{
    int64_t size = 1;
    for (int i = 0; i < d->window.spatial; i++) {
        size = NP_MAX(size, d->filters[i].count | 1);
    }
    for (int i = 0; i < d->window.spatial; i++) {
        const np_resampling *table = &resize->tables[i + 2];
        filter *f = &d->filters[i];
        *NP_SPATIAL_AXIS(&d->window, i) = (np_window_axis){
            table->in, table->out, np_dim_is_known(table->in) ? size : 1, f->down, 1};
        memset(f->taps + f->count, 0, (size_t)(max_taps - f->count) * sizeof *f->taps);
    }
}

static int64_t get_input_span(const np_window_axis *axis)
{
    return (axis->out - 1) * axis->stride + axis->kernel;
}

/* Pads the edges to cover the filter support. Afterward, `in` counts upsampled positions. */
static const char *pad_for_filter(filter_plan *d, const char *x, int i)
{
    const filter *f = &d->filters[i];
    np_window_axis *axis = NP_SPATIAL_AXIS(&d->window, i);
    if (!np_dim_is_known(axis->in)) {
        return x;
    }
    int64_t last = f->first + get_input_span(axis) - 1 + f->up - (f->up >> f->doublings);
    int64_t before = NP_MAX(-floor_divide(f->first, f->up), 0);
    int64_t after = NP_MAX(floor_divide(last, f->up) + 1 - axis->in, 0);
    x = np_emit_edge_padding(d->site, x, i + 2, axis->in, before, after);
    d->starts[i] = before * f->up + f->first;
    axis->in = (before + axis->in + after) * f->up;
    return x;
}

/* Upsamples by 2 each axis with more than `level` doublings, and averages adjacent positions. */
static const char *emit_doubling_stage(filter_plan *d, const char *x, int64_t level)
{
    static const double mean[] = {0, 0.5, 0.5};
    static const double copy[] = {0, 1, 0};
    const double *taps[NNPAR_MAX_SPATIAL];
    int64_t factors[NNPAR_MAX_RANK] = {1, 1};
    np_window window = np_make_unit_window(d->window.spatial, d->window.in_channels);
    for (int i = 0; i < window.spatial; i++) {
        bool doubles = level < d->filters[i].doublings;
        factors[i + 2] = doubles ? 2 : 1;
        taps[i] = doubles ? mean : copy;
        *NP_SPATIAL_AXIS(&window, i) = (np_window_axis){1, 1, NP_COUNT(mean), 1, 1, 1, 1};
    }
    x = np_emit_nearest_upsample(d->site, x, window.spatial + 2, factors);
    return np_emit_depthwise_filter(d->site, x, &window, taps);
}

static const char *emit_filter_plan(filter_plan *d, const char *x)
{
    const double *taps[NNPAR_MAX_SPATIAL];
    int64_t factors[NNPAR_MAX_RANK] = {1, 1};
    int64_t levels = 0;
    bool needs_filter = false;
    for (int i = 0; x && i < d->window.spatial; i++) {
        const filter *f = &d->filters[i];
        x = pad_for_filter(d, x, i);
        taps[i] = f->taps;
        factors[i + 2] = f->up >> f->doublings;
        levels = NP_MAX(levels, f->doublings);
        needs_filter = needs_filter || f->count > 1 || f->down > 1;
    }
    for (int64_t level = 0; x && level < levels; level++) {
        x = emit_doubling_stage(d, x, level);
    }
    if (!x) {
        return nullptr;
    }
    x = np_emit_nearest_upsample(d->site, x, d->window.spatial + 2, factors);
    for (int i = 0; i < d->window.spatial; i++) {
        const np_window_axis *axis = NP_SPATIAL_AXIS(&d->window, i);
        if (np_dim_is_known(axis->in) && axis->in != get_input_span(axis)) {
            x = np_emit_slice(d->site, x, i + 2, d->starts[i], d->starts[i] + get_input_span(axis),
                              1);
        }
    }
    np_site_waive_preconditions(d->site, !needs_filter && levels == 0);
    return needs_filter ? np_emit_depthwise_filter(d->site, x, &d->window, taps) : x;
}

bool np_rewrite_resize_conv(np_rewrite_site *site)
{
    np_resize_site resize;
    if (!np_read_resize(site, &resize)) {
        return false;
    }
    int spatial = resize.in->rank - 2;
    if (spatial < 1 || spatial > NNPAR_MAX_SPATIAL || !resize.tables[0].identity ||
        !resize.tables[1].identity) {
        return np_site_reject(site, "it must resize only the spatial axes of an NCHW tensor");
    }
    filter_plan d = {site, .window = np_make_unit_window(spatial, resize.in->dims[1])};
    for (int i = 0; i < spatial; i++) {
        if (!plan_filter(&resize, i + 2, &d.filters[i])) {
            return np_site_reject(site,
                                  "its interpolation weights are not periodic along the axis");
        }
    }
    set_kernel_shape(&d, &resize);
    const char *y = emit_filter_plan(&d, np_site_get_input(site, 0));
    return y && np_site_set_result(site, y);
}

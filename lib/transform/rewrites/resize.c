/* Rewrites of Resize. They use its resampling tables, so they are valid for any attributes. */
#include "transform/rewrites/spatial.h"

#include <math.h>

static nnpar_resize_params make_canonical_params(const np_rewrite_site *site,
                                                 nnpar_resize_mode mode)
{
    bool is_old = site->rw->opset < NP_RESIZE_COORDINATES_OPSET;
    return (nnpar_resize_params){.mode = mode,
                                 .coordinates = mode == NNPAR_RESIZE_NEAREST || is_old
                                                    ? NNPAR_COORDINATES_ASYMMETRIC
                                                    : NNPAR_COORDINATES_HALF_PIXEL,
                                 .rounding = is_old ? NNPAR_ROUND_OPSET_10 : NNPAR_ROUND_FLOOR};
}

/* Returns a scale that yields `out` even if a runtime multiplies in double and rounds down. */
static float compute_scale(int64_t in, int64_t out)
{
    float scale = (float)((double)out / (double)in);
    return (double)scale * (double)in < (double)out ? nextafterf(scale, INFINITY) : scale;
}

static bool is_equivalent_scale(const np_resize_site *resize, nnpar_resize_mode mode, int axis,
                                float scale)
{
    const np_resampling *original = &resize->tables[axis];
    np_rewriter *rw = resize->site->rw;
    nnpar_resize_params canonical = make_canonical_params(resize->site, mode);
    np_resampling table;
    canonical.scales[axis] = scale;
    bool same = (int64_t)((double)scale * (double)original->in) == original->out &&
                original->in != original->out &&
                !np_resize_can_flip_tie(&canonical, axis, original->in, original->out) &&
                np_rewriter_check(rw, np_plan_resampling(rw->ctx, &rw->arena, &canonical, axis,
                                                         original->in, original->out, &table));
    for (int64_t o = 0; same && o < original->out; o++) {
        same = np_has_same_resampling_row(original, &table, o);
    }
    return same;
}

/* Finds scales for which the canonical form of `mode` is equivalent. Returns false if none exist.
 */
static bool find_scales(const np_resize_site *resize, nnpar_resize_mode mode, float *scales)
{
    for (int axis = 0; axis < resize->in->rank; axis++) {
        const np_resampling *table = &resize->tables[axis];
        scales[axis] = table->identity ? 1 : compute_scale(table->in, table->out);
        if (table->identity || is_equivalent_scale(resize, mode, axis, scales[axis])) {
            continue;
        }
        scales[axis] = (float)resize->params->scales[axis];
        if (!is_equivalent_scale(resize, mode, axis, scales[axis])) {
            return false;
        }
    }
    return true;
}

static bool is_canonical(const np_resize_site *resize)
{
    const nnpar_resize_params *original = resize->params;
    nnpar_resize_params canonical = make_canonical_params(resize->site, original->mode);
    bool by_size = false;
    for (int axis = 0; axis < resize->in->rank; axis++) {
        by_size = by_size || original->sizes[axis] != 0;
    }
    return !by_size && original->mode != NNPAR_RESIZE_CUBIC &&
           original->coordinates == canonical.coordinates &&
           (original->mode != NNPAR_RESIZE_NEAREST || original->rounding == canonical.rounding) &&
           !original->antialias && !original->exclude_outside &&
           !np_find_attribute(&resize->site->call, "axes");
}

bool np_rewrite_resize_attributes(np_rewrite_site *site)
{
    np_resize_site resize;
    float scales[NNPAR_MAX_RANK];
    if (!np_read_resize(site, &resize)) {
        return false;
    }
    if (is_canonical(&resize)) {
        return np_site_reject(site,
                              "its attributes are already the most widely supported in its opset");
    }
    nnpar_resize_mode mode = NNPAR_RESIZE_NEAREST;
    if (!find_scales(&resize, mode, scales)) {
        mode = NNPAR_RESIZE_LINEAR;
        if (resize.params->mode == NNPAR_RESIZE_NEAREST || !find_scales(&resize, mode, scales)) {
            return np_site_reject(site, "neither nearest with asymmetric and floor, nor linear "
                                        "with half_pixel, is equivalent");
        }
    }
    return np_site_set_result(site, np_emit_canonical_resize(site, np_site_get_input(site, 0), mode,
                                                             resize.in->rank, scales));
}

bool np_rewrite_resize_steps(np_rewrite_site *site)
{
    np_resize_site resize;
    float scales[NNPAR_MAX_RANK];
    int64_t factors[NNPAR_MAX_RANK];
    bool splits = false;
    if (!np_read_resize(site, &resize)) {
        return false;
    }
    for (int axis = 0; axis < resize.in->rank; axis++) {
        const np_resampling *table = &resize.tables[axis];
        if (!table->identity && table->out % table->in != 0) {
            return np_site_reject(site,
                                  "each output length must be a multiple of the input length");
        }
        factors[axis] = table->identity ? 1 : table->out / table->in;
        splits = splits || np_get_next_resize_factor(factors[axis]) < factors[axis];
    }
    if (!find_scales(&resize, NNPAR_RESIZE_NEAREST, scales)) {
        return np_rewrite_resize_conv(site);
    }
    if (!splits) {
        return np_site_reject(site, "its scales cannot be factored into steps of 4 and 2");
    }
    np_site_waive_preconditions(site, true);
    return np_site_set_result(
        site, np_emit_nearest_upsample(site, np_site_get_input(site, 0), resize.in->rank, factors));
}

bool np_rewrite_resize_nearest(np_rewrite_site *site)
{
    np_resize_site resize;
    float scales[NNPAR_MAX_RANK];
    if (!np_read_resize(site, &resize)) {
        return false;
    }
    if (is_canonical(&resize) && resize.params->mode == NNPAR_RESIZE_NEAREST) {
        return np_site_reject(site, "it is already a nearest resize with asymmetric and floor");
    }
    for (int axis = 0; axis < resize.in->rank; axis++) {
        const np_resampling *table = &resize.tables[axis];
        scales[axis] = table->identity ? 1 : compute_scale(table->in, table->out);
    }
    return np_site_set_result(site, np_emit_canonical_resize(site, np_site_get_input(site, 0),
                                                             NNPAR_RESIZE_NEAREST, resize.in->rank,
                                                             scales));
}

bool np_rewrite_resize_slices(np_rewrite_site *site)
{
    np_resize_site resize;
    const char *x = np_read_resize(site, &resize) ? np_site_get_input(site, 0) : nullptr;
    for (int axis = 0; x && axis < resize.in->rank; axis++) {
        const np_resampling *table = &resize.tables[axis];
        if (table->identity) {
            continue;
        }
        if (table->taps > 1 || table->any_outside) {
            return np_site_reject(site, "it interpolates or extrapolates");
        }
        x = np_emit_gather_as_slices(site, x, axis, table->in, table->sources, table->out);
    }
    return x && np_site_set_result(site, x);
}

/* Resamples the last axis. Rows sum to 1, so later axes preserve the extrapolation value. */
static const char *emit_resampling_matmul(const np_resize_site *resize, const char *x,
                                          const np_resampling *table)
{
    np_rewrite_site *site = resize->site;
    nnpar_tensor *matrix = np_create_zero_constant(site, &(np_shape){2, {table->in, table->out}});
    nnpar_tensor *outside = np_create_zero_constant(site, &(np_shape){1, {table->out}});
    if (!matrix || !outside) {
        return nullptr;
    }
    for (int64_t o = 0; o < table->out; o++) {
        for (int64_t tap = 0; tap < table->taps && !table->outside[o]; tap++) {
            int64_t source = table->sources[o * table->taps + tap];
            np_tensor_set_double(matrix, (size_t)(source * table->out + o),
                                 np_get_source_weight(table, o, source));
        }
        np_tensor_set_double(outside, (size_t)o,
                             table->outside[o] ? resize->params->extrapolation_value : 0);
    }
    np_rewriter *rw = site->rw;
    x = NP_EMIT_NODE(site, "MatMul", x, np_add_constant(rw, site->stem, matrix));
    return table->any_outside
               ? NP_EMIT_NODE(site, "Add", x, np_add_constant(rw, site->stem, outside))
               : x;
}

bool np_rewrite_resize_matmul(np_rewrite_site *site)
{
    np_resize_site resize;
    if (!np_dtype_is(site->call.in[0]->dtype, NP_FLOATING)) {
        return np_site_reject(site, "it resizes integers, which a MatMul would round differently");
    }
    const char *x = np_read_resize(site, &resize) ? np_site_get_input(site, 0) : nullptr;
    int rank = resize.in->rank;
    if (!isfinite(resize.params->extrapolation_value)) {
        return np_site_reject(site, "extrapolation_value must be finite");
    }
    for (int axis = rank - 1; x && axis >= 0; axis--) {
        if (!resize.tables[axis].identity) {
            x = np_emit_axis_swap(site, x, rank, axis, rank - 1);
            x = emit_resampling_matmul(&resize, x, &resize.tables[axis]);
            x = x ? np_emit_axis_swap(site, x, rank, axis, rank - 1) : nullptr;
        }
    }
    return x && np_site_set_result(site, x);
}

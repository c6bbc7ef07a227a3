/* Reads a Resize node into resampling tables, and emits its canonical forms. */
#include "transform/rewrites/spatial.h"

#include <math.h>

static constexpr int scales_input_opset = 9;
static constexpr int resize_opset = 10;
static constexpr int optional_roi_opset = 13;
static constexpr int max_axis_length = 1 << 20;

/* Covers the weight error caused by rounding a scale to float32. */
static constexpr double weight_tolerance = 1e-6;

static bool has_constant_operands(const np_rewrite_site *site)
{
    for (size_t i = 1; i < site->node->input_count; i++) {
        const np_value_info *operand = site->call.in[i];
        if (operand && !operand->value && np_shape_count_elements(&operand->shape) != 0) {
            return false;
        }
    }
    return true;
}

/* Whether `axis` is dynamic and provably keeps its size. */
static bool is_unchanged_dynamic_axis(const np_rewrite_site *site,
                                      const nnpar_resize_params *params, int axis)
{
    int64_t in = site->call.in[0]->shape.dims[axis];
    bool crops = params->coordinates == NNPAR_COORDINATES_TF_CROP_AND_RESIZE &&
                 (params->roi_start[axis] != 0 || params->roi_end[axis] != 1);
    return !np_dim_is_known(in) && site->call.out[0].shape.dims[axis] == in && !crops &&
           (np_dim_get_symbol(in) != 0 || params->scales[axis] == 1 || has_constant_operands(site));
}

bool np_read_resize(np_rewrite_site *site, np_resize_site *resize)
{
    *resize = (np_resize_site){site, site->call.params, &site->call.in[0]->shape};
    if (!has_constant_operands(site)) {
        return np_site_reject(site, "inputs scales, sizes and roi must be constant");
    }
    for (int axis = 0; axis < resize->in->rank; axis++) {
        int64_t in = resize->in->dims[axis];
        int64_t out = site->call.out[0].shape.dims[axis];
        resize->tables[axis] = (np_resampling){in, out, .identity = true};
        if (is_unchanged_dynamic_axis(site, resize->params, axis)) {
            continue;
        }
        if (in <= 0 || out <= 0 || NP_MAX(in, out) > max_axis_length) {
            return np_site_reject(site, in < 0 || out < 0 ? NP_REASON_DYNAMIC_SHAPE
                                                          : "an axis is empty, or too long");
        }
        if (!np_rewriter_check(site->rw,
                               np_plan_resampling(site->rw->ctx, &site->rw->arena, resize->params,
                                                  axis, in, out, &resize->tables[axis]))) {
            return false;
        }
    }
    return true;
}

double np_get_source_weight(const np_resampling *table, int64_t o, int64_t source)
{
    if (table->identity) {
        return o == source ? 1 : 0;
    }
    double sum = 0;
    for (int64_t index = o * table->taps; index < (o + 1) * table->taps; index++) {
        sum += table->sources[index] == source ? table->weights[index] : 0;
    }
    return sum;
}

static bool has_same_source_weights(const np_resampling *a, const np_resampling *b, int64_t o)
{
    for (int64_t tap = 0; tap < (a->identity ? 1 : a->taps); tap++) {
        int64_t source = a->identity ? o : a->sources[o * a->taps + tap];
        if (fabs(np_get_source_weight(a, o, source) - np_get_source_weight(b, o, source)) >
            weight_tolerance) {
            return false;
        }
    }
    return true;
}

bool np_has_same_resampling_row(const np_resampling *a, const np_resampling *b, int64_t o)
{
    return !a->any_outside && !b->any_outside && has_same_source_weights(a, b, o) &&
           has_same_source_weights(b, a, o);
}

const char *np_emit_canonical_resize(np_rewrite_site *site, const char *x, nnpar_resize_mode mode,
                                     int rank, const float *scales)
{
    np_rewriter *rw = site->rw;
    bool nearest = mode == NNPAR_RESIZE_NEAREST;
    np_pending_node *pending =
        NP_ADD_NODE(rw, rw->opset < resize_opset ? "Upsample" : "Resize", site->stem, x);
    np_set_string_attribute(rw, pending, "mode", nearest ? "nearest" : "linear");
    if (rw->opset < scales_input_opset) {
        np_set_floats_attribute(rw, pending, "scales", scales, (size_t)rank);
        return pending->outputs[0];
    }
    const char *operand = np_add_floats(rw, site->stem, scales, (size_t)rank);
    np_set_node_input(rw, pending, rw->opset < NP_RESIZE_COORDINATES_OPSET ? 1 : 2, operand);
    if (rw->opset < NP_RESIZE_COORDINATES_OPSET) {
        return pending->outputs[0];
    }
    if (rw->opset < optional_roi_opset) {
        np_set_node_input(rw, pending, 1, np_add_floats(rw, site->stem, scales, 0));
    }
    np_set_string_attribute(rw, pending, "coordinate_transformation_mode",
                            nearest ? "asymmetric" : "half_pixel");
    if (nearest) {
        np_set_string_attribute(rw, pending, "nearest_mode", "floor");
    }
    return pending->outputs[0];
}

int64_t np_get_next_resize_factor(int64_t factor)
{
    if (factor % 2 != 0) {
        return factor;
    }
    return factor % 4 == 0 ? 4 : 2;
}

const char *np_emit_nearest_upsample(np_rewrite_site *site, const char *x, int rank,
                                     const int64_t *factors)
{
    int64_t rest[NNPAR_MAX_RANK];
    float scales[NNPAR_MAX_RANK];
    bool any = false;
    for (int axis = 0; axis < rank; axis++) {
        int64_t step = np_get_next_resize_factor(factors[axis]);
        scales[axis] = (float)step;
        rest[axis] = factors[axis] / step;
        any = any || step > 1;
    }
    return any ? np_emit_nearest_upsample(
                     site, np_emit_canonical_resize(site, x, NNPAR_RESIZE_NEAREST, rank, scales),
                     rank, rest)
               : x;
}

/* Fits a scale and zero point to raw integers by linear regression. */
#include "compare/numerics/scale_fit.h"

#include "kernels/metrics.h"
#include "numerics/thresholds.h"

#include <math.h>

/* Moments of the integers q and the floats r. */
typedef struct {
    double count;
    double q;
    double r;
    double qq;
    double rr;
    double qr;
} moment_sums;

static void load_integers(const nnpar_tensor *raw, const np_scaling *scaling, size_t offset,
                          size_t count, double *values)
{
    np_load_doubles(raw->dtype, raw->data, (int64_t)offset, 1, count, values);
    double size = ldexp(1, scaling->bits);
    for (size_t i = 0; scaling->flips_sign && i < count; i++) {
        values[i] += values[i] < 0 ? size : 0;
        values[i] -= scaling->is_signed && values[i] >= size / 2 ? size : 0;
    }
}

static np_scaling get_integer_format(const nnpar_tensor *raw, bool flips_sign)
{
    np_scaling scaling = {.bits = 8 * (int)nnpar_dtype_size(raw->dtype),
                          .is_signed = np_dtype_is(raw->dtype, NP_SIGNED) != flips_sign,
                          .flips_sign = flips_sign};
    if (scaling.bits > 16) { /* narrow integers stored in a wide dtype */
        np_range range = np_measure_range(raw);
        scaling = (np_scaling){.bits = range.max - fmin(range.min, 0) < 256 ? 8 : 16,
                               .is_signed = range.min < 0};
    }
    return scaling;
}

/* With the wrong signedness, the histogram wraps around at a dense bin. The extreme values are
 * excluded, because saturation inflates them. */
static bool has_wrapped_histogram(const nnpar_tensor *raw)
{
    constexpr int BINS = 32;
    np_scaling format = get_integer_format(raw, false);
    int64_t size = (int64_t)1 << format.bits;
    size_t bins[BINS] = {0};
    for (size_t i = 0; i < raw->count; i++) {
        int64_t value = np_tensor_get_int(raw, i) & (size - 1);
        int64_t within_half = value % (size / 2);
        bins[value * BINS / size] += within_half > 1 && within_half < size / 2 - 1;
    }
    size_t around_zero = NP_MIN(bins[0], bins[BINS - 1]);
    size_t around_middle = NP_MIN(bins[BINS / 2 - 1], bins[BINS / 2]);
    return format.is_signed ? around_middle > around_zero : around_zero > around_middle;
}

static void add_pair(moment_sums *all, double q, double r)
{
    *all = (moment_sums){all->count + 1,  all->q + q,      all->r + r,
                         all->qq + q * q, all->rr + r * r, all->qr + q * r};
}

/* Converts sums to means, variances and the covariance. */
static moment_sums center_moments(moment_sums all)
{
    double n = fmax(all.count, 1);
    double q = all.q / n;
    double r = all.r / n;
    return (moment_sums){
        all.count,         q, r, fmax(all.qq / n - q * q, 0), fmax(all.rr / n - r * r, 0),
        all.qr / n - q * r};
}

/* Excludes possibly saturated integers, unless too few would remain. */
static moment_sums sum_pairs(const nnpar_tensor *raw, const np_scaling *scaling,
                             const nnpar_tensor *reference)
{

    double size = ldexp(1, scaling->bits);
    double min_integer = scaling->is_signed ? -size / 2 : 0;
    moment_sums all = {0};
    moment_sums inner = {0};
    for (size_t offset = 0; offset < raw->count; offset += NP_CHUNK) {
        double q[NP_CHUNK];
        double r[NP_CHUNK];
        size_t count = NP_MIN(raw->count - offset, NP_CHUNK);
        load_integers(raw, scaling, offset, count, q);
        np_load_doubles(reference->dtype, reference->data, (int64_t)offset, 1, count, r);
        for (size_t i = 0; i < count; i++) {
            bool saturated =
                q[i] <= min_integer + scaling->is_signed || q[i] == min_integer + size - 1;
            if (isfinite(r[i])) {
                add_pair(&all, q[i], r[i]);
            }
            if (isfinite(r[i]) && (!saturated || r[i] == 0)) {
                add_pair(&inner, q[i], r[i]);
            }
        }
    }
    inner = center_moments(inner);
    return 2 * inner.count >= NP_MIN_SLICE_SIZE && inner.qq > 1 ? inner : center_moments(all);
}

static moment_sums compute_moments(const nnpar_tensor *tensor, const np_scaling *scaling)
{
    moment_sums all = {0};
    for (size_t offset = 0; offset < tensor->count; offset += NP_CHUNK) {
        double values[NP_CHUNK];
        size_t count = NP_MIN(tensor->count - offset, NP_CHUNK);
        load_integers(tensor, scaling, offset, count, values);
        for (size_t i = 0; i < count; i++) {
            if (isfinite(values[i])) {
                add_pair(&all, values[i], 0);
            }
        }
    }
    return center_moments(all);
}

/* With excessive noise, a regression would shrink the scale to hide the difference. */
static bool is_correlated(const moment_sums *moments)
{
    return moments->qr > 0 &&
           moments->qr * moments->qr > (1 - NP_MAX_NOISE_RATIO) * moments->qq * moments->rr;
}

/* The zero point is an integer in the dtype's range, so the fit cannot absorb an arbitrary offset.
 */
static np_scaling solve_scaling(np_scaling scaling, const moment_sums *moments)
{
    double size = ldexp(1, scaling.bits);
    double min_integer = scaling.is_signed ? -size / 2 : 0;
    if (moments->qq == 0 || moments->rr == 0) {
        bool is_constant = moments->rr == 0 && moments->q * moments->r > 0;
        scaling.scale =
            is_constant ? moments->r / moments->q
                        : fmax(sqrt(moments->rr) + fabs(moments->r), NP_ABSOLUTE_TOLERANCE) / size;
        scaling.zero_point = is_constant ? 0 : round(moments->q);
        return scaling;
    }
    scaling.scale =
        is_correlated(moments) ? moments->rr / moments->qr : sqrt(moments->rr / moments->qq);
    scaling.zero_point = fmin(fmax(round(moments->q - moments->r / scaling.scale), min_integer),
                              min_integer + size - 1);
    double product = moments->qr + moments->r * (moments->q - scaling.zero_point);
    if (is_correlated(moments) && product > 0) {
        scaling.scale = (moments->rr + moments->r * moments->r) / product;
    }
    return scaling;
}

static bool can_flip_sign(const nnpar_tensor *raw, bool sign_unknown)
{
    return sign_unknown && nnpar_dtype_size(raw->dtype) <= 2;
}

bool np_is_sign_flipped(const nnpar_tensor *raw, bool sign_unknown)
{
    return can_flip_sign(raw, sign_unknown) && np_dtype_is(raw->dtype, NP_INTEGER) &&
           has_wrapped_histogram(raw);
}

bool np_has_integer_values(const nnpar_tensor *tensor, double max_magnitude)
{
    constexpr double rounder = 0x1p52; /* a sum of this size has no fraction */
    for (size_t at = 0; at < tensor->count; at += NP_CHUNK) {
        double values[NP_CHUNK];
        size_t count = NP_MIN(tensor->count - at, NP_CHUNK);
        np_load_doubles(tensor->dtype, tensor->data, (int64_t)at, 1, count, values);
        for (size_t i = 0; i < count; i++) {
            double magnitude = fabs(values[i]);
            if (!(magnitude <= max_magnitude) ||
                (magnitude + rounder - rounder != magnitude && magnitude < rounder)) {
                return false;
            }
        }
    }
    return true;
}

np_scaling np_estimate_scaling(const nnpar_tensor *raw, bool sign_unknown,
                               const nnpar_tensor *reference)
{
    np_scaling scaling = get_integer_format(raw, np_is_sign_flipped(raw, sign_unknown));
    moment_sums actual = compute_moments(raw, &scaling);
    moment_sums expected = compute_moments(reference, &(np_scaling){0});
    return solve_scaling(
        scaling, &(moment_sums){actual.count, actual.q, expected.q, actual.qq, expected.qq, 0});
}

/* Returns the residual sum of squares, saturating values outside the dtype's range. */
static double compute_residual(const nnpar_tensor *raw, const np_scaling *scaling,
                               const nnpar_tensor *reference)
{
    double size = ldexp(1, scaling->bits);
    double min_integer = scaling->is_signed ? -size / 2 : 0;
    double total = 0;
    for (size_t offset = 0; offset < raw->count; offset += NP_CHUNK) {
        double q[NP_CHUNK];
        double r[NP_CHUNK];
        size_t count = NP_MIN(raw->count - offset, NP_CHUNK);
        load_integers(raw, scaling, offset, count, q);
        np_load_doubles(reference->dtype, reference->data, (int64_t)offset, 1, count, r);
        for (size_t i = 0; i < count; i++) {
            double expected = fmin(fmax(r[i] / scaling->scale + scaling->zero_point, min_integer),
                                   min_integer + size);
            total += (q[i] - expected) * (q[i] - expected);
        }
    }
    return total * scaling->scale * scaling->scale;
}

np_scaling np_fit_scaling(const nnpar_tensor *raw, bool sign_unknown, const nnpar_tensor *reference)
{
    if (!np_are_shapes_equal(&raw->shape, &reference->shape)) {
        return np_estimate_scaling(raw, sign_unknown, reference);
    }
    np_scaling likely = get_integer_format(raw, np_is_sign_flipped(raw, sign_unknown));
    moment_sums pairs = sum_pairs(raw, &likely, reference);
    likely = solve_scaling(likely, &pairs);
    if (!can_flip_sign(raw, sign_unknown)) {
        return likely;
    }
    np_scaling other = get_integer_format(raw, !likely.flips_sign);
    pairs = sum_pairs(raw, &other, reference);
    other = solve_scaling(other, &pairs);
    return is_correlated(&pairs) && NP_CONSISTENT_RATIO * compute_residual(raw, &other, reference) <
                                        compute_residual(raw, &likely, reference)
               ? other
               : likely;
}

nnpar_status np_apply_scaling(nnpar_context *ctx, np_buffer_pool *pool, const nnpar_tensor *raw,
                              const np_scaling *scaling, nnpar_tensor **out)
{
    NP_TRY(np_tensor_new(ctx, pool, NNPAR_FLOAT32, &raw->shape, out));
    float *floats = (*out)->data;
    for (size_t offset = 0; offset < raw->count; offset += NP_CHUNK) {
        double q[NP_CHUNK];
        size_t count = NP_MIN(raw->count - offset, NP_CHUNK);
        load_integers(raw, scaling, offset, count, q);
        for (size_t i = 0; i < count; i++) {
            floats[offset + i] = (float)(scaling->scale * (q[i] - scaling->zero_point));
        }
    }
    return NNPAR_OK;
}

/* Estimates a quantization scale as the approximate GCD of the gaps between a tensor's values. */
#include "compare/numerics/scale_detect.h"

#include "core/cancel.h"
#include "kernels/axis_loop.h"
#include "numerics/float_vector.h"
#include "numerics/format.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static constexpr int MAX_LEVELS = 1024; /* used for the estimate; the rest are only verified */
static constexpr int HASH_BITS = 12;

/* Smaller scales come from float16 subnormals, or from printing with six decimals. */
static constexpr double min_scale = 1e-7;
static constexpr double decimal_resolution = 1e-6;

/* The rounding error of a storage format. */
typedef struct {
    double relative;
    double absolute;
    double max_steps;
} storage_error;

static const storage_error storage_errors[] = {
    {0x1p-22, 0, 65536},      /* float32 */
    {0x1p-22, 5.1e-7, 65536}, /* text with six decimals */
    {5.1e-6, 0, 256},         /* text with six digits */
    {0x1p-11, 0x1p-25, 256},  /* float16 */
};

typedef struct {
    const nnpar_tensor *tensor;
    np_lines lines;
    int64_t channel;
    double unit;      /* unit roundoff of the narrowest float type that represents the tensor */
    double text_step; /* if positive, the only storage error is that of rounding to it */
} channel_view;

typedef struct {
    double width;
    double magnitude; /* sum of the absolute values of its endpoints */
} gap;

typedef struct {
    double values[MAX_LEVELS + 1];
    size_t count;
    bool is_partial; /* collect_levels() stopped early */
    gap gaps[MAX_LEVELS];
} level_set;

static size_t get_run_offset(const channel_view *view, int64_t run)
{
    return (size_t)((run * view->lines.length + view->channel) * view->lines.inner);
}

static float get_element(const nnpar_tensor *tensor, size_t index)
{
    return tensor->dtype == NNPAR_FLOAT32 ? ((const float *)tensor->data)[index]
                                          : (float)np_tensor_get_double(tensor, index);
}

static void add_level(level_set *found, uint16_t *slots, float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    uint32_t slot = bits * 2654435761U >> (32 - HASH_BITS);
    while (slots[slot] && found->values[slots[slot] - 1] != value) {
        slot = (slot + 1) % (1U << HASH_BITS);
    }
    if (!slots[slot]) {
        found->values[found->count++] = value;
        slots[slot] = (uint16_t)found->count;
    }
}

/* With `is_quick`, stops once there are many levels, and new ones have become rare. */
static bool collect_levels(const channel_view *view, bool is_quick, level_set *found)
{
    constexpr size_t min_level_count = 32;
    constexpr size_t max_repeat_count = 1 << 13;
    uint16_t slots[1U << HASH_BITS] = {0};
    size_t repeat_count = 0;
    found->count = 0;
    found->is_partial = false;
    for (int64_t run = 0; run < view->lines.outer; run++) {
        size_t start = get_run_offset(view, run);
        for (size_t i = 0; i < (size_t)view->lines.inner && found->count < MAX_LEVELS; i++) {
            float value = get_element(view->tensor, start + i);
            size_t previous_count = found->count;
            if (!isfinite(value)) {
                return false;
            }
            add_level(found, slots, value == 0 ? 0 : value);
            repeat_count = found->count == previous_count ? repeat_count + 1 : 0;
            if (is_quick && repeat_count > max_repeat_count && found->count >= min_level_count) {
                found->is_partial = true;
                return true;
            }
        }
    }
    return found->count > 0;
}

/* For doubles, and for structs that begin with one. */
static int compare_doubles(const void *left, const void *right)
{
    double a = *(const double *)left;
    double b = *(const double *)right;
    return (a > b) - (a < b);
}

static void sort_gaps(level_set *found)
{
    qsort(found->values, found->count, sizeof *found->values, compare_doubles);
    for (size_t i = 1; i < found->count; i++) {
        const double *pair = &found->values[i - 1];
        found->gaps[i - 1] = (gap){pair[1] - pair[0], fabs(pair[0]) + fabs(pair[1])};
    }
    qsort(found->gaps, found->count - 1, sizeof *found->gaps, compare_doubles);
}

static double get_gap_tolerance(const gap *interval, const storage_error *storage)
{
    return storage->relative * interval->magnitude + 2 * storage->absolute;
}

/* Assumes that the smallest gap is `divisor` steps. Every other gap must be a multiple of the
 * scale, and refines it. */
static bool divide_gaps(const level_set *found, const storage_error *storage, double unit,
                        int divisor, np_qparams *qparams)
{
    double width = found->gaps[0].width;
    double tolerance = get_gap_tolerance(&found->gaps[0], storage);
    double steps = divisor;
    qparams->evidence = -log(divisor);
    for (size_t i = 1; i + 1 < found->count; i++) {
        const gap *next = &found->gaps[i];
        double step = width / steps;
        double multiple = round(next->width / step);
        double allowed = get_gap_tolerance(next, storage) + multiple * tolerance / steps;
        if (multiple < 1 || fabs(next->width - multiple * step) > allowed) {
            return false;
        }
        qparams->evidence += fmax(0, log(step / (2 * fmax(allowed, unit * next->magnitude))));
        width += next->width;
        tolerance += get_gap_tolerance(next, storage);
        steps += multiple;
    }
    qparams->scale = width / steps;
    return true;
}

static np_qparams fit_qparams(const level_set *found, const storage_error *storage, double unit)
{
    np_qparams qparams = {.min = found->values[0], .max = found->values[found->count - 1]};
    double range = fmax(qparams.max, 0) - fmin(qparams.min, 0);
    double max_steps = unit > np_get_rounding_unit((np_number_format){}) ? 256 : storage->max_steps;
    double scale_limit = fmax(range / ((1 + NP_FITTED_SCALE_ERROR) * max_steps),
                              fmax(min_scale, 6 * storage->absolute));
    for (int divisor = 1;
         found->gaps[0].width / divisor >= (divisor > 1 ? scale_limit : scale_limit / 2);
         divisor++) {
        if (divide_gaps(found, storage, unit, divisor, &qparams)) {
            bool usable = qparams.scale >= scale_limit &&
                          fabs(qparams.scale / decimal_resolution - 1) > NP_FITTED_SCALE_ERROR;
            qparams.bits = usable ? 8 : 0;
            break;
        }
    }
    return qparams;
}

static np_qparams find_best_qparams(level_set *found, const channel_view *view)
{
    double unit = view->unit;
    sort_gaps(found);
    if (view->text_step > 0 && found->count > 1) {
        return fit_qparams(found, &(storage_error){0x1p-22, 0.51 * view->text_step, 256}, unit);
    }
    np_qparams best = {.min = found->values[0], .max = found->values[0]};
    best.bits = found->count == 1 ? 8 : 0;
    for (size_t i = 0; i < NP_COUNT(storage_errors) && found->count > 1; i++) {
        bool is_applicable = storage_errors[i].relative < NP_FLOAT32_TOLERANCE ||
                             unit > np_get_rounding_unit((np_number_format){});
        np_qparams qparams =
            is_applicable ? fit_qparams(found, &storage_errors[i], unit) : (np_qparams){0};
        if (qparams.bits > 0 && (best.bits == 0 || qparams.evidence > best.evidence)) {
            best = qparams;
        }
    }
    return best;
}

/* Returns whether each value is within the RMS error of rounding of origin + scale * n. */
static bool are_on_lattice(const float *values, size_t count, float origin, double scale)
{
    const float max_deviation = sqrtf(1.0F / 12); /* in steps */
    float factor = scale > 0 ? (float)(1 / scale) : 0;
    np_mask_vector is_near = (np_mask_vector){} - 1;
    for (size_t at = 0; at < count; at += NP_LANE_COUNT) {
        np_float_vector steps = (np_load_lanes(values + at, count - at) - origin) * factor;
        np_mask_vector is_padding = (np_mask_vector){0, 1, 2, 3} >= (int32_t)(count - at);
        is_near &= is_padding | (np_get_magnitudes(steps - np_round_lanes(steps)) <= max_deviation);
    }
    return !np_is_any_lane_set(~is_near);
}

/* Checks all values against `qparams`, and sets its range and bit width. */
static void verify_qparams(const channel_view *view, np_qparams *qparams)
{
    const nnpar_tensor *tensor = view->tensor;
    size_t length = (size_t)view->lines.inner;
    bool is_verified = true;
    float min = INFINITY;
    float max = -INFINITY;
    for (int64_t run = 0; run < view->lines.outer && is_verified; run++) {
        for (size_t at = 0; at < length && is_verified; at += NP_CHUNK) {
            float converted[NP_CHUNK];
            size_t count = NP_MIN(length - at, NP_CHUNK);
            const float *values =
                np_get_floats(tensor, get_run_offset(view, run) + at, count, converted);
            is_verified = are_on_lattice(values, count, (float)qparams->min, qparams->scale);
            np_extend_range(values, count, &min, &max);
        }
    }
    qparams->min = min;
    qparams->max = max;
    double range = fmax(qparams->max, 0) - fmin(qparams->min, 0);
    qparams->bits = range <= 256 * (1 + NP_FITTED_SCALE_ERROR) * qparams->scale ? 8 : 16;
    if (!is_verified || range > 65536 * (1 + NP_FITTED_SCALE_ERROR) * qparams->scale) {
        *qparams = (np_qparams){0};
    }
}

static bool has_zero(const level_set *found)
{
    constexpr double zero = 0;
    return bsearch(&zero, found->values, found->count, sizeof zero, compare_doubles);
}

/* Zero is almost always representable, which adds evidence when there are few values. */
static np_qparams fit_view_qparams(const channel_view *view, level_set *found)
{
    np_qparams qparams = find_best_qparams(found, view);
    if (qparams.bits > 0 && !np_is_significant(qparams.evidence) && !has_zero(found)) {
        found->values[found->count++] = 0;
        qparams = find_best_qparams(found, view);
    }
    if (qparams.bits > 0) {
        verify_qparams(view, &qparams);
    }
    return qparams.bits > 0 ? qparams : (np_qparams){0};
}

static np_qparams detect_view_qparams(const channel_view *view)
{
    level_set found;
    np_qparams qparams =
        collect_levels(view, true, &found) ? fit_view_qparams(view, &found) : (np_qparams){};
    bool needs_all = found.is_partial && !(qparams.bits > 0 && np_is_significant(qparams.evidence));
    if (needs_all) {
        return collect_levels(view, false, &found) ? fit_view_qparams(view, &found)
                                                   : (np_qparams){};
    }
    return qparams;
}

np_qparams np_detect_text_qparams(const nnpar_tensor *tensor, double text_step)
{
    return detect_view_qparams(&(channel_view){tensor,
                                               {1, 1, (int64_t)tensor->count},
                                               0,
                                               np_get_rounding_unit(np_detect_float_format(tensor)),
                                               text_step});
}

np_qparams np_detect_qparams(const nnpar_tensor *tensor)
{
    return np_detect_text_qparams(tensor, 0);
}

/* Counts the distinct logarithms of a sample of elements or, with a `stride`, of the ratios of
 * neighbors along `length`. Values near the absolute tolerance are coarse in any runtime. */
static bool has_few_levels(const nnpar_tensor *tensor, size_t stride, size_t length)
{
    constexpr size_t level_count = 1 << 8;
    constexpr double min_magnitude = NP_ABSOLUTE_TOLERANCE / NP_FLOAT32_TOLERANCE;
    double logarithms[MAX_LEVELS];
    size_t count = 0;
    for (size_t i = 0; i < tensor->count && count < MAX_LEVELS;
         i += tensor->count / MAX_LEVELS / 4 | 1) {
        float x = fabsf(get_element(tensor, i));
        float y = stride == 0                        ? 1
                  : i / stride % length + 1 < length ? get_element(tensor, i + stride)
                                                     : 0;
        logarithms[count] = fabs(log((double)x / y));
        count += x > min_magnitude && y > min_magnitude && isnormal(logarithms[count]);
    }
    qsort(logarithms, count, sizeof *logarithms, compare_doubles);
    size_t distinct_count = 0;
    for (size_t i = 1; i < count; i++) {
        distinct_count +=
            logarithms[i] - logarithms[i - 1] > NP_LOCAL_FACTOR * NP_ABSOLUTE_TOLERANCE;
    }
    return count >= 2 * level_count && distinct_count < level_count;
}

/* A Softmax has another normalizer at each position, but the ratio of two classes has none. */
bool np_has_8_bit_levels(const nnpar_tensor *tensor)
{
    bool has_levels = has_few_levels(tensor, 0, 0);
    for (int axis = 0; axis < tensor->shape.rank && !has_levels; axis++) {
        np_lines lines = np_get_axis_lines(&tensor->shape, axis, axis + 1);
        has_levels = has_few_levels(tensor, (size_t)lines.inner, (size_t)lines.length);
    }
    return has_levels;
}

double np_detect_scale(const nnpar_tensor *tensor)
{
    np_qparams qparams = np_detect_qparams(tensor);
    return qparams.bits == 8 && np_is_significant(qparams.evidence) ? qparams.scale : 0;
}

static nnpar_status detect_channel_qparams(nnpar_context *ctx, const nnpar_tensor *tensor,
                                           np_qparams_list *out)
{
    channel_view view = {tensor, np_get_axis_lines(&tensor->shape, 1, 2), 0,
                         np_get_rounding_unit(np_detect_float_format(tensor))};
    np_qparams_list found = {.count = (size_t)view.lines.length, .bits = 8};
    size_t significant_count = 0;
    NP_NEW(ctx, found.items, found.count);
    for (; view.channel < view.lines.length && found.bits > 0; view.channel++) {
        np_qparams qparams = detect_view_qparams(&view);
        found.items[view.channel] = qparams;
        found.bits = qparams.bits > 0 ? NP_MAX(found.bits, qparams.bits) : 0;
        found.evidence = fmax(found.evidence, qparams.evidence);
        significant_count += np_is_significant(qparams.evidence);
    }
    if (found.bits > 0 && significant_count >= NP_MIN(NP_MIN_VOTES, (found.count + 1) / 2)) {
        *out = found;
    } else {
        np_free(found.items);
    }
    return NNPAR_OK;
}

nnpar_status np_detect_qparams_list(nnpar_context *ctx, const nnpar_tensor *tensor,
                                    np_qparams_list *out)
{
    *out = (np_qparams_list){0};
    NP_TRY(np_poll_cancel(ctx));
    np_qparams per_tensor = np_detect_qparams(tensor);
    NP_TRY(np_poll_cancel(ctx));
    /* Per-channel scales that differ by powers of two resemble one scale with more bits. */
    if (per_tensor.bits != 8 && tensor->count > 0 && tensor->shape.rank > 1 &&
        tensor->shape.dims[1] > 1) {
        NP_TRY(detect_channel_qparams(ctx, tensor, out));
    }
    if (per_tensor.bits > 0 && out->bits != 8) {
        np_free(out->items);
        *out = (np_qparams_list){nullptr, 1, per_tensor.bits, per_tensor.evidence};
        NP_NEW(ctx, out->items, 1);
        out->items[0] = per_tensor;
    }
    return NNPAR_OK;
}

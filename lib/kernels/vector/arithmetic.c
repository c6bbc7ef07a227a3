/* Elementwise arithmetic and sums over runs of floats. */
#include "kernels/vector/variant.h"

#include <math.h>

static inline float apply_operation(np_arithmetic operation, float a, float b)
{
    switch (operation) {
    case NP_ADD:
        return a + b;
    case NP_SUBTRACT:
        return a - b;
    case NP_MULTIPLY:
        return a * b;
    case NP_MAXIMUM:
        return ((a > b) | (isnan(a) != 0)) ? a : b;
    case NP_MINIMUM:
        return ((a < b) | (isnan(a) != 0)) ? a : b;
    case NP_PRELU:
        return a < 0 ? a * b : a;
    default:
        return a / b;
    }
}

/* Inlined with a constant operation, each branch is a loop that vectorizes. */
NP_INLINE void combine(np_arithmetic operation, const float *a, size_t a_step, const float *b,
                       size_t b_step, float *y, size_t count)
{
    float first_a = a[0];
    float first_b = b[0];
    if (a_step && b_step) {
        for (size_t i = 0; i < count; i++) {
            y[i] = apply_operation(operation, a[i], b[i]);
        }
    } else if (a_step) {
        for (size_t i = 0; i < count; i++) {
            y[i] = apply_operation(operation, a[i], first_b);
        }
    } else {
        for (size_t i = 0; i < count; i++) {
            y[i] = apply_operation(operation, first_a, b_step ? b[i] : first_b);
        }
    }
}

void NP_VARIANT(combine)(np_arithmetic operation, const float *a, size_t a_step, const float *b,
                         size_t b_step, float *y, size_t count)
{
    switch (operation) {
    case NP_ADD:
        combine(NP_ADD, a, a_step, b, b_step, y, count);
        break;
    case NP_SUBTRACT:
        combine(NP_SUBTRACT, a, a_step, b, b_step, y, count);
        break;
    case NP_MULTIPLY:
        combine(NP_MULTIPLY, a, a_step, b, b_step, y, count);
        break;
    case NP_MAXIMUM:
        combine(NP_MAXIMUM, a, a_step, b, b_step, y, count);
        break;
    case NP_MINIMUM:
        combine(NP_MINIMUM, a, a_step, b, b_step, y, count);
        break;
    case NP_PRELU:
        combine(NP_PRELU, a, a_step, b, b_step, y, count);
        break;
    default:
        combine(NP_DIVIDE, a, a_step, b, b_step, y, count);
    }
}

void NP_VARIANT(rescale)(const float *x, float mean, float scale, float offset, float *y,
                         size_t count)
{
    for (size_t i = 0; i < count; i++) {
        y[i] = (x[i] - mean) * scale + offset;
    }
}

void NP_VARIANT(snap)(const float *x, float scale, float lowest, float highest, float *y,
                      size_t count)
{
    size_t i = 0;
#ifdef NP_BUILD_AVX2
    /* The compiler would clamp with comparisons and blends, which take twice as long. */
    constexpr int ROUND_TO_NEAREST = 8;
    for (; i + NP_LANES <= count; i += NP_LANES) {
        np_floats steps = np_clamp_lanes(np_load_vector(x + i) / scale, lowest, highest);
        np_store_vector(y + i, __builtin_ia32_roundps256(steps, ROUND_TO_NEAREST) * scale);
    }
#endif
    for (; i < count; i++) {
        float steps = x[i] / scale;
        steps = steps < lowest ? lowest : steps;
        y[i] = __builtin_nearbyintf(steps > highest ? highest : steps) * scale;
    }
}

void NP_VARIANT(accumulate)(const float *x, float scale, float *y, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        y[i] += scale * x[i];
    }
}

void NP_VARIANT(fill)(float value, float *y, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        y[i] = value;
    }
}

void NP_VARIANT(accumulate_doubles)(const float *x, double *sums, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        sums[i] += x[i];
    }
}

void NP_VARIANT(rescale_affine)(const float *x, float mean, float scale, float offset,
                                const float *gains, const float *biases, float *y, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        float scaled = ((x[i] - mean) * scale + offset) * gains[i];
        y[i] = biases ? scaled + biases[i] : scaled;
    }
}

float NP_VARIANT(find_extremum)(const float *x, size_t count, bool is_maximum)
{
    float sign = is_maximum ? 1 : -1;
    float result = sign * x[0];
    bool has_nan = false;
    if (count >= NP_LANES) {
        np_floats lanes = np_broadcast(result);
        np_mask nan_lanes = {};
        for (size_t i = 0; i < count; i += NP_LANES) {
            np_floats next = sign * np_load_vector(x + NP_MIN(i, count - NP_LANES));
            lanes = np_get_max_lanes(next, lanes);
            nan_lanes |= np_find_nan_lanes(next);
        }
        for (size_t lane = 0; lane < NP_LANES; lane++) {
            result = NP_MAX(lanes[lane], result);
        }
        has_nan = np_has_any_lane(nan_lanes);
    }
    for (size_t i = 0; i < count && count < NP_LANES; i++) {
        result = NP_MAX(sign * x[i], result);
        has_nan |= isnan(x[i]) != 0;
    }
    return has_nan ? NAN : sign * result;
}

constexpr size_t DOUBLE_LANES = NP_LANES / 2; /* doubles per register */
typedef double doubles __attribute__((vector_size(DOUBLE_LANES * sizeof(double))));

static inline doubles load_doubles(const float *x)
{
#ifdef NP_BUILD_AVX2
    return (doubles){x[0], x[1], x[2], x[3]};
#else
    return (doubles){x[0], x[1]};
#endif
}

/* Sums x, or the squares of x - mean. Several vectors of partial sums hide the latency. */
NP_INLINE double sum_terms(const float *x, size_t count, bool squares, double mean)
{
    constexpr size_t VECTORS = 4;
    doubles sums[VECTORS] = {};
    size_t i = 0;
    for (; i + VECTORS * DOUBLE_LANES <= count; i += VECTORS * DOUBLE_LANES) {
        for (size_t v = 0; v < VECTORS; v++) {
            doubles terms = load_doubles(x + i + v * DOUBLE_LANES);
            sums[v] += squares ? (terms - mean) * (terms - mean) : terms;
        }
    }
    doubles lanes = sums[0] + sums[1] + (sums[2] + sums[3]);
    for (; i + DOUBLE_LANES <= count; i += DOUBLE_LANES) {
        doubles terms = load_doubles(x + i);
        lanes += squares ? (terms - mean) * (terms - mean) : terms;
    }
    double sum = 0;
    for (size_t lane = 0; lane < DOUBLE_LANES; lane++) {
        if (i + lane < count) {
            sum += squares ? (x[i + lane] - mean) * (x[i + lane] - mean) : x[i + lane];
        }
        sum += lanes[lane];
    }
    return sum;
}

double NP_VARIANT(sum)(const float *x, size_t count)
{
    return sum_terms(x, count, false, 0);
}

double NP_VARIANT(sum_squares)(const float *x, double mean, size_t count)
{
    return sum_terms(x, count, true, mean);
}

typedef struct {
    doubles error;
    doubles reference;
    doubles target;
    doubles product;
    np_floats max_error;
    np_floats max_reference;
} lane_moments;

static inline np_floats update_max_magnitude(np_floats max_magnitude, np_floats x)
{
    np_floats magnitude = (np_floats)((np_mask)x & INT32_MAX);
    return np_select_lanes(magnitude > max_magnitude, magnitude, max_magnitude);
}

static inline void add_moments(lane_moments *lanes, const float *reference, const float *target)
{
    for (size_t half = 0; half < NP_LANES; half += DOUBLE_LANES) {
        doubles r;
        doubles t;
        for (size_t lane = 0; lane < DOUBLE_LANES; lane++) {
            r[lane] = reference[half + lane];
            t[lane] = target[half + lane];
        }
        lanes->error += (t - r) * (t - r);
        lanes->reference += r * r;
        lanes->target += t * t;
        lanes->product += r * t;
    }
    lanes->max_error =
        update_max_magnitude(lanes->max_error, np_load_vector(target) - np_load_vector(reference));
    lanes->max_reference = update_max_magnitude(lanes->max_reference, np_load_vector(reference));
}

np_moments NP_VARIANT(moments)(const float *reference, const float *target, size_t count)
{
    lane_moments lanes = {0};
    size_t aligned_count = count - count % NP_LANES;
    for (size_t i = 0; i < aligned_count; i += NP_LANES) {
        add_moments(&lanes, reference + i, target + i);
    }
    float tails[2][NP_LANES] = {{0}};
    memcpy(tails[0], reference + aligned_count, (count - aligned_count) * sizeof(float));
    memcpy(tails[1], target + aligned_count, (count - aligned_count) * sizeof(float));
    add_moments(&lanes, tails[0], tails[1]);
    np_moments sum = {0};
    for (size_t lane = 0; lane < DOUBLE_LANES; lane++) {
        sum.error += lanes.error[lane];
        sum.reference += lanes.reference[lane];
        sum.target += lanes.target[lane];
        sum.product += lanes.product[lane];
    }
    for (size_t lane = 0; lane < NP_LANES; lane++) {
        sum.max_error = NP_MAX(sum.max_error, lanes.max_error[lane]);
        sum.max_reference = NP_MAX(sum.max_reference, lanes.max_reference[lane]);
    }
    return sum;
}

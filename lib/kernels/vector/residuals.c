/* Sums the statistics of a residual, in double precision. */
#include "kernels/vector/variant.h"

#include <float.h>

constexpr size_t DOUBLE_LANES = NP_LANES / 2;

typedef double doubles [[gnu::vector_size(sizeof(np_floats))]];
typedef int64_t double_mask [[gnu::vector_size(sizeof(np_floats))]];

typedef struct {
    doubles sums[NP_RESIDUAL_SUM_COUNT];
    np_floats max_reference;
    doubles peak;
} lane_sums;

static inline doubles select_doubles(double_mask mask, doubles if_true, doubles if_false)
{
    return (doubles)(((double_mask)if_true & mask) | ((double_mask)if_false & ~mask));
}

static inline np_floats get_magnitudes(np_floats x)
{
    return (np_floats)((np_mask)x & INT32_MAX);
}

NP_INLINE void add_half(lane_sums *lanes, doubles e, doubles t, const np_residual_run *run,
                        size_t column)
{
    doubles d = t - e;
    doubles active = select_doubles(e != 0, (doubles){} + 1, (doubles){});
    doubles variance = (doubles){} + run->variance;
    /* Where both are near zero, as after a Relu, rounding causes almost no error. */
    doubles energy = e * e + t * t;
    doubles parts[NP_RESIDUAL_SUM_COUNT] = {d * d,
                                            d * active,
                                            d * e,
                                            e,
                                            e * e,
                                            active,
                                            select_doubles(variance < energy, variance, energy)};
#pragma GCC unroll 8
    for (size_t i = 0; i < NP_RESIDUAL_SUM_COUNT; i++) {
        lanes->sums[i] += parts[i];
        if (run->columns) {
            doubles sum;
            memcpy(&sum, &run->columns[i * run->column_pitch + column], sizeof sum);
            sum += parts[i];
            memcpy(&run->columns[i * run->column_pitch + column], &sum, sizeof sum);
        }
    }
    doubles magnitude = (doubles)((double_mask)d & INT64_MAX);
    lanes->peak = select_doubles(magnitude > lanes->peak, magnitude, lanes->peak);
}

NP_INLINE void add_vector(lane_sums *lanes, np_floats expected, np_floats actual,
                          const np_residual_run *run, size_t column)
{
    /* Two zeros add nothing to any sum. */
    np_mask is_finite = (get_magnitudes(expected) <= FLT_MAX) & (get_magnitudes(actual) <= FLT_MAX);
    expected = (np_floats)((np_mask)expected & is_finite);
    actual = (np_floats)((np_mask)actual & is_finite);
    lanes->max_reference = np_get_max_lanes(get_magnitudes(expected), lanes->max_reference);
    typedef double wide_doubles [[gnu::vector_size(2 * sizeof(doubles))]];
    union {
        wide_doubles all;
        doubles halves[2];
    } e = {__builtin_convertvector(expected, wide_doubles)},
      t = {__builtin_convertvector(actual, wide_doubles)};
    add_half(lanes, e.halves[0], t.halves[0], run, column);
    add_half(lanes, e.halves[1], t.halves[1], run, column + DOUBLE_LANES);
}

void NP_VARIANT(sum_residual)(const float *expected, const float *actual, size_t count,
                              np_residual_run *run)
{
    const np_residual_run parameters = *run; /* which the stores to its columns cannot alias */
    lane_sums lanes = {};
    size_t at = 0;
    for (; at + NP_LANES <= count; at += NP_LANES) {
        add_vector(&lanes, np_load_vector(expected + at), np_load_vector(actual + at), &parameters,
                   at);
    }
    if (at < count) {
        add_vector(&lanes, np_load_partial(expected + at, (int64_t)(count - at)),
                   np_load_partial(actual + at, (int64_t)(count - at)), &parameters, at);
    }
    for (size_t i = 0; i < NP_RESIDUAL_SUM_COUNT; i++) {
        run->sums[i] = 0;
        for (size_t lane = 0; lane < DOUBLE_LANES; lane++) {
            run->sums[i] += lanes.sums[i][lane];
        }
    }
    for (size_t lane = 0; lane < NP_LANES; lane++) {
        run->peak = NP_MAX(run->peak, lanes.peak[lane / 2]);
        run->max_reference = NP_MAX(run->max_reference, lanes.max_reference[lane]);
    }
}

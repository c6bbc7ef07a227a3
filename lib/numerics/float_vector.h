/* Four floats or two doubles in one register, as every supported CPU has it, and masks that select
 * among them. */
#ifndef NP_NUMERICS_FLOAT_VECTOR_H
#define NP_NUMERICS_FLOAT_VECTOR_H

#include "core/tensor.h"

#include <stdint.h>
#include <string.h>

constexpr size_t NP_LANE_COUNT = 4;

typedef float np_float_vector [[gnu::vector_size(NP_LANE_COUNT * sizeof(float))]];
typedef int32_t np_mask_vector [[gnu::vector_size(NP_LANE_COUNT * sizeof(float))]];
typedef double np_double_vector [[gnu::vector_size(2 * sizeof(double))]];
typedef int64_t np_double_mask [[gnu::vector_size(2 * sizeof(double))]];

/* Returns `count` elements of `tensor` from index `start`, converted into `buffer` unless they are
 * float32. */
static inline const float *np_get_floats(const nnpar_tensor *tensor, size_t start, size_t count,
                                         float *buffer)
{
    if (tensor->dtype == NNPAR_FLOAT32) {
        return (const float *)tensor->data + start;
    }
    np_convert_elements(tensor->dtype,
                        (const char *)tensor->data + start * nnpar_dtype_size(tensor->dtype),
                        NNPAR_FLOAT32, buffer, count);
    return buffer;
}

/* Loads `count` floats, at most NP_LANE_COUNT, and zeros after them. */
static inline np_float_vector np_load_lanes(const float *x, size_t count)
{
    np_float_vector lanes = {};
    if (count >= NP_LANE_COUNT) { /* a constant size makes it one instruction */
        memcpy(&lanes, x, sizeof lanes);
        return lanes;
    }
    return (np_float_vector){x[0], count > 1 ? x[1] : 0, count > 2 ? x[2] : 0};
}

static inline void np_store_lanes(np_float_vector lanes, float *y, size_t count)
{
    if (count >= NP_LANE_COUNT) {
        memcpy(y, &lanes, sizeof lanes);
        return;
    }
    for (size_t i = 0; i < count; i++) {
        y[i] = lanes[i];
    }
}

static inline np_float_vector np_select_floats(np_mask_vector mask, np_float_vector a,
                                               np_float_vector b)
{
    return (np_float_vector)((mask & (np_mask_vector)a) | (~mask & (np_mask_vector)b));
}

static inline bool np_is_any_lane_set(np_mask_vector mask)
{
    return (mask[0] | mask[1] | mask[2] | mask[3]) != 0;
}

/* These two return `b` where either operand is NaN. */
static inline np_float_vector np_get_min_floats(np_float_vector a, np_float_vector b)
{
    return np_select_floats(a < b, a, b);
}

static inline np_float_vector np_get_max_floats(np_float_vector a, np_float_vector b)
{
    return np_select_floats(a > b, a, b);
}

static inline np_float_vector np_get_magnitudes(np_float_vector x)
{
    return (np_float_vector)((np_mask_vector)x & INT32_MAX);
}

static inline np_float_vector np_copy_signs(np_float_vector magnitudes, np_float_vector x)
{
    return (np_float_vector)((np_mask_vector)magnitudes ^ ((np_mask_vector)x & INT32_MIN));
}

/* Rounds to the nearest integer, with ties to even. Magnitudes must be under 2^22. */
static inline np_float_vector np_round_lanes(np_float_vector x)
{
    return x + 0x1.8p23F - 0x1.8p23F;
}

/* Zeroes the lanes that `mask` does not select. */
static inline np_double_vector np_mask_doubles(np_double_mask mask, np_double_vector x)
{
    return (np_double_vector)(mask & (np_double_mask)x);
}

static inline np_double_vector np_get_double_magnitudes(np_double_vector x)
{
    return (np_double_vector)((np_double_mask)x & INT64_MAX);
}

#endif

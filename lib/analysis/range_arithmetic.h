/* Interval arithmetic on value ranges, which tracks infinities, NaN and huge values. */
#ifndef NP_ANALYSIS_RANGE_ARITHMETIC_H
#define NP_ANALYSIS_RANGE_ARITHMETIC_H

#include "analysis/value_ranges.h"

constexpr double NP_MIN_PEAK = 1e4; /* a smaller constant is of moderate magnitude */
constexpr double NP_MAX_FLOAT16 = 65504;

/* The range of finite values of moderate magnitude between `min` and `max`. */
static inline np_value_range np_make_finite_range(double min, double max)
{
    return (np_value_range){min, max};
}

/* The range that holds every value, also infinities and NaN. */
np_value_range np_make_unrestricted_range(void);
np_value_range np_measure_constant_range(const nnpar_tensor *tensor);
np_value_range np_join_ranges(np_value_range a, np_value_range b);

double np_get_max_finite(nnpar_dtype dtype);
bool np_range_has_infinity(np_value_range x);
bool np_range_has_zero(np_value_range x);
np_value_range np_range_negate(np_value_range x);
np_value_range np_range_take_maximum(np_value_range a, np_value_range b);
np_value_range np_range_take_minimum(np_value_range a, np_value_range b);
np_value_range np_range_take_absolute(np_value_range x);
np_value_range np_range_add(np_value_range a, np_value_range b);
np_value_range np_range_multiply(np_value_range a, np_value_range b);

/* A bound that is near 0, as for an epsilon, makes no peak: the numerator is small there too. */
np_value_range np_range_invert(np_value_range x);

/* Values of `y` beyond `limit` become infinite. */
np_value_range np_range_mark_overflow(np_value_range y, double limit);
np_value_range np_range_raise_to_power(np_value_range x, double exponent);
np_value_range np_range_take_logarithm(np_value_range x);

/* Any number of values of `x`, added up. */
np_value_range np_range_accumulate(np_value_range x);

#endif

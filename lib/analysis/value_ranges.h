/* Infers the value range of each tensor in one forward pass, independently of samples.
 *
 * Graph inputs are assumed to be finite and of moderate magnitude, and so is arithmetic on such
 * values. Infinities, NaNs and huge values come from constants, and from operators with a pole or a
 * restricted domain. */
#ifndef NP_ANALYSIS_VALUE_RANGES_H
#define NP_ANALYSIS_VALUE_RANGES_H

#include "analysis/shape_inference.h"

/* The values of one sign. */
typedef struct np_range_side {
    double peak; /* the largest finite magnitude that derives from a large constant, or 0 */
    bool has_infinity;
} np_range_side;

typedef struct np_value_range {
    double min; /* bounds of all values but NaN; infinite if there is no bound */
    double max;
    np_range_side negative;
    np_range_side positive;
    bool has_nan;
    bool has_dynamic_infinity; /* the data decides which elements are infinite */
} np_value_range;

/* `*out` is indexed by value, and allocated in `arena`. An input created by a cut has the range of
 * the tensor that it replaced. */
nnpar_status np_infer_value_ranges(nnpar_context *ctx, np_arena *arena, const np_analysis *analysis,
                                   np_value_range **out);

/* Whether a sum of a few values of this magnitude can overflow `dtype`. */
bool np_can_overflow_sum(double magnitude, nnpar_dtype dtype);

static inline bool np_range_is_finite(const np_value_range *range)
{
    return !range->has_nan && !range->negative.has_infinity && !range->positive.has_infinity;
}

static inline bool np_range_can_overflow(const np_value_range *range, nnpar_dtype dtype)
{
    return np_can_overflow_sum(NP_MAX(range->negative.peak, range->positive.peak), dtype);
}

#endif

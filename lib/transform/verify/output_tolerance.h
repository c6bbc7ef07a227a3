/* Tests whether two tensors are equal up to rounding error. */
#ifndef NP_TRANSFORM_VERIFY_OUTPUT_TOLERANCE_H
#define NP_TRANSFORM_VERIFY_OUTPUT_TOLERANCE_H

#include "core/tensor.h"

typedef struct np_tensor_difference {
    bool same_shape_and_dtype; /* if false, the metrics are infinite */
    bool is_zero;   /* the reference has no finite nonzero element, so a match is weak evidence */
    bool is_coarse; /* the reference is zero, constant or integer: insensitive to small errors */
    double max_abs;
    double relative;
    /* The largest ratio of an element's error to its bound. Infinite if an integer or non-finite
     * element differs, or the residual test finds a major deviation. */
    double tolerance_ratio;
    size_t mismatch_count;
} np_tensor_difference;

nnpar_status np_measure_tensor_difference(nnpar_context *ctx, const nnpar_tensor *reference,
                                          const nnpar_tensor *tensor, np_tensor_difference *out);

#endif

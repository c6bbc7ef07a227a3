/* Measures the error between two tensors of the same shape, in total and per channel. */
#ifndef NP_KERNELS_METRICS_H
#define NP_KERNELS_METRICS_H

#include "core/tensor.h"
#include "kernels/vector.h"

/* The moments exclude elements where either tensor is NaN or infinite. */
typedef struct np_difference {
    np_moments total;
    size_t count;
    size_t channel_count; /* along axis 1; 0 below rank 2 */
    np_moments *channels;
    size_t column_count; /* along the last axis, where that is likely to hold features; else 0 */
    np_moments *columns; /* only their `error` and `reference` */
    uint64_t nan_count;  /* in the target */
    uint64_t inf_count;
    uint64_t nonfinite_mismatches;
} np_difference;

/* `difference` must be zero-initialized, and may be reused without clearing. */
nnpar_status np_measure_difference(nnpar_context *ctx, const nnpar_tensor *reference,
                                   const nnpar_tensor *target, np_difference *difference);
void np_difference_clear(np_difference *difference);

/* Returns norm(error) / norm(reference), or 0 if the tensors are equal. */
double np_get_relative_error(const np_moments *moments);

/* The finite extremes and mean of a tensor, which are NaN if it has no finite element. */
typedef struct np_range {
    double min;
    double max;
    double mean;
    uint64_t nan_count;
    uint64_t inf_count;
} np_range;

np_range np_measure_range(const nnpar_tensor *x);

#endif

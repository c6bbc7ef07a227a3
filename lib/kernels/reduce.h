/* Computes reductions. Floats are accumulated in double, and integers exactly. */
#ifndef NP_KERNELS_REDUCE_H
#define NP_KERNELS_REDUCE_H

#include "core/tensor.h"

typedef enum np_reduction {
    NP_REDUCE_SUM,
    NP_REDUCE_MEAN,
    NP_REDUCE_MAX,
    NP_REDUCE_MIN,
    NP_REDUCE_PRODUCT,
    NP_REDUCE_L1,
    NP_REDUCE_L2,
    NP_REDUCE_SUM_SQUARE,
    NP_REDUCE_LOG_SUM,
    NP_REDUCE_LOG_SUM_EXP
} np_reduction;

/* Reduces over the bit mask `axes`. The buffer pool may be NULL. */
nnpar_status np_reduce_axes(nnpar_context *ctx, nnpar_tier tier, np_buffer_pool *buffer_pool,
                            np_reduction reduction, const nnpar_tensor *x, uint32_t axes,
                            nnpar_tensor *y);

#endif

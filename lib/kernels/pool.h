/* Pooling over a window. A NaN in a window makes its result NaN. */
#ifndef NP_KERNELS_POOL_H
#define NP_KERNELS_POOL_H

#include "core/tensor.h"
#include "kernels/window.h"

typedef enum np_pool_kind {
    NP_POOL_MAX,
    NP_POOL_AVERAGE,
    NP_POOL_NORM
} np_pool_kind;

typedef struct np_pool {
    np_window window;
    np_pool_kind kind;
    bool count_padding;        /* in an average */
    bool count_overhang;       /* also count taps beyond the padding */
    bool column_major_indices; /* ONNX's storage_order */
    double power;              /* of a norm */
    const nnpar_tensor *x;
    nnpar_tensor *y;
    int64_t *indices; /* index of each maximum; may be NULL */
} np_pool;

nnpar_status np_pool_run(nnpar_context *ctx, nnpar_tier tier, const np_pool *pool);

#endif

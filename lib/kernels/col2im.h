/* Computes col2im. */
#ifndef NP_KERNELS_COL2IM_H
#define NP_KERNELS_COL2IM_H

#include "core/tensor.h"
#include "kernels/window.h"

/* Accumulates `columns`, of shape [batch, channels * taps, windows], into `image`. */
nnpar_status np_fold_columns(nnpar_context *ctx, const np_window *window,
                             const nnpar_tensor *columns, nnpar_tensor *image);

#endif

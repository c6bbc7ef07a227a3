/* A cancellation point for the per-element loops of a kernel. */
#ifndef NP_CORE_LOOP_CANCEL_H
#define NP_CORE_LOOP_CANCEL_H

#include "core/cancel.h"

/* np_is_kernel_aborted(), once in every 4096 values of `iteration`. */
static inline bool np_is_loop_aborted(nnpar_context *ctx, int64_t iteration)
{
    return (iteration & 4095) == 4095 && np_is_kernel_aborted(ctx);
}

/* np_poll_cancel(), as often. */
static inline nnpar_status np_poll_loop_cancel(nnpar_context *ctx, int64_t iteration)
{
    return (iteration & 4095) == 4095 ? np_poll_cancel(ctx) : NNPAR_OK;
}

#endif

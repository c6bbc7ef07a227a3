/* Cancellation points. Besides np_report_progress(), every allocation, file block and parallel task
 * is one. Those call the host's cancel callback at most once per polling interval. */
#ifndef NP_CORE_CANCEL_H
#define NP_CORE_CANCEL_H

#include "core/context.h"

/* The most bytes to read, write or inflate between two cancellation points. */
constexpr size_t NP_IO_BLOCK_SIZE = 4 << 20;

/* Calls the cancel callback now. */
nnpar_status np_check_cancel(nnpar_context *ctx);

/* Calls it if the polling interval has elapsed. Cheap enough for a loop. */
nnpar_status np_poll_cancel(nnpar_context *ctx);

/* Kernels return no status from their loops. Between these two calls, which may nest, a kernel can
 * be aborted instead: its remaining tasks are skipped, and its outputs are undefined.
 * np_end_kernel() returns the reason for that, or else `status`. */
void np_begin_kernel(nnpar_context *ctx);
[[nodiscard]] nnpar_status np_end_kernel(nnpar_context *ctx, nnpar_status status);

/* Aborts the kernel with NNPAR_OUT_OF_MEMORY. `reason` must be a string literal. */
void np_abort_kernel_without_memory(nnpar_context *ctx, const char *reason);

/* Polls for cancellation from a long loop, on any worker. Always false outside a kernel. */
bool np_is_kernel_aborted(nnpar_context *ctx);

#endif

#include "core/cancel.h"

#include <pthread.h>
#include <time.h>

constexpr int64_t POLLING_INTERVAL_MS = 50;

static int64_t get_time_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static nnpar_status report_abort(nnpar_context *ctx)
{
    return NP_FAIL(ctx, ctx->cancel.abort_status, "%s", ctx->cancel.abort_reason);
}

static void abort_kernel(nnpar_context *ctx, nnpar_status status, const char *reason)
{
    if (ctx->cancel.abort_status == NNPAR_OK) {
        ctx->cancel.abort_reason = reason;
        ctx->cancel.abort_status = status;
    }
}

nnpar_status np_check_cancel(nnpar_context *ctx)
{
    if (ctx->cancel.abort_status != NNPAR_OK) {
        return report_abort(ctx);
    }
    if (!ctx->callbacks.cancel) {
        return NNPAR_OK;
    }
    ctx->cancel.last_poll_ms = get_time_ms(); /* first, since the callback may allocate */
    if (!ctx->callbacks.cancel(ctx->callbacks.user)) {
        return NNPAR_OK;
    }
    if (ctx->cancel.kernel_depth > 0) {
        abort_kernel(ctx, NNPAR_CANCELLED, "cancelled");
    }
    return NP_FAIL(ctx, NNPAR_CANCELLED, "cancelled");
}

nnpar_status np_report_progress(nnpar_context *ctx, const char *task, size_t done, size_t total)
{
    const nnpar_callbacks *callbacks = &ctx->callbacks;
    if (callbacks->progress && task) {
        callbacks->progress(callbacks->user, task, done, total);
    }
    return np_check_cancel(ctx);
}

static bool is_poll_due(const nnpar_context *ctx)
{
    if (ctx->cancel.polling != NP_POLL_BY_INTERVAL) {
        return ctx->cancel.polling == NP_POLL_ALWAYS;
    }
    return ctx->callbacks.cancel && get_time_ms() - ctx->cancel.last_poll_ms >= POLLING_INTERVAL_MS;
}

nnpar_status np_poll_cancel(nnpar_context *ctx)
{
    return ctx->cancel.abort_status != NNPAR_OK || is_poll_due(ctx) ? np_check_cancel(ctx)
                                                                    : NNPAR_OK;
}

nnpar_status nnpar_context_poll_cancel(nnpar_context *ctx)
{
    NP_REQUIRE(ctx, true);
    return np_poll_cancel(ctx);
}

nnpar_status nnpar_context_set_callbacks(nnpar_context *ctx, const nnpar_callbacks *callbacks)
{
    NP_REQUIRE(ctx, true);
    ctx->cancel.last_poll_ms = get_time_ms();
    return np_import_struct(ctx, &ctx->callbacks, sizeof ctx->callbacks, callbacks);
}

void np_begin_kernel(nnpar_context *ctx)
{
    ctx->cancel.kernel_depth++;
    ctx->cancel.calling_thread = pthread_self();
}

nnpar_status np_end_kernel(nnpar_context *ctx, nnpar_status status)
{
    /* A failure that an inner kernel has reported keeps its message, which names the node. */
    if (ctx->cancel.abort_status != NNPAR_OK && status != ctx->cancel.abort_status) {
        status = report_abort(ctx);
    }
    if (--ctx->cancel.kernel_depth == 0 && ctx->cancel.abort_status != NNPAR_OK) {
        ctx->cancel.abort_status = NNPAR_OK;
    }
    return status;
}

void np_abort_kernel_without_memory(nnpar_context *ctx, const char *reason)
{
    abort_kernel(ctx, NNPAR_OUT_OF_MEMORY, reason);
}

bool np_is_kernel_aborted(nnpar_context *ctx)
{
    if (ctx->cancel.kernel_depth == 0) {
        return false;
    }
    if (pthread_equal(pthread_self(), ctx->cancel.calling_thread) && is_poll_due(ctx)) {
        return np_check_cancel(ctx) != NNPAR_OK;
    }
    return ctx->cancel.abort_status != NNPAR_OK;
}

/* Exports logging and allocation to code that extends the library. */
#include "core/memory.h"
#include "core/warnings.h"

void nnpar_context_set_message(nnpar_context *ctx, const char *message)
{
    if (ctx && message) {
        np_set_message_lines(ctx, message);
    }
}

void nnpar_context_log(nnpar_context *ctx, const char *message)
{
    if (ctx && message) {
        np_log(ctx, "%s", message);
    }
}

nnpar_status nnpar_memory_new(nnpar_context *ctx, size_t count, size_t size, void **out)
{
    NP_BEGIN(ctx, out, true);
    NP_ALLOCATED(ctx, *out, np_alloc_raw(ctx, count, size));
    return NNPAR_OK;
}

void nnpar_memory_free(void *memory)
{
    np_free(memory);
}

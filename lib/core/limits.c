/* The default limits and their error message. docs/limits.md lists them. */
#include "core/text.h"

#include <nnparity/tensor.h>

#include <unistd.h>

/* The ceilings keep index arithmetic within 64 bits, and recursion within a small stack. */
static const struct {
    const char *name;
    const char *unit;
    uint64_t initial;
    uint64_t ceiling;
} limits[NP_LIMIT_COUNT] = {
    [NNPAR_LIMIT_MEMORY] = {"memory", "bytes of memory", SIZE_MAX / 2, UINT64_MAX},
    [NNPAR_LIMIT_ELEMENTS] = {"elements", "elements", 1ULL << 33, 1ULL << 40},
    [NNPAR_LIMIT_RANK] = {"rank", "axes", NNPAR_MAX_RANK, NNPAR_MAX_RANK},
    [NNPAR_LIMIT_NESTING] = {"nesting", "levels", 32, 128},
    [NNPAR_LIMIT_NODES] = {"nodes", "nodes", 1U << 22, 1U << 30},
    [NNPAR_LIMIT_LOOP_TRIPS] = {"loop_trips", "trips", 1U << 22, UINT64_MAX},
    [NNPAR_LIMIT_DECOMPRESSED] = {"decompressed", "decompressed bytes", 1ULL << 32, UINT64_MAX},
    [NNPAR_LIMIT_PIXELS] = {"pixels", "pixels", 1U << 27, 1ULL << 40},
};

void np_set_initial_limits(nnpar_context *ctx)
{
    for (size_t i = 0; i < NP_LIMIT_COUNT; i++) {
        ctx->limits[i] = limits[i].initial;
    }
    long pages = sysconf(_SC_PHYS_PAGES);
    long page_size = sysconf(_SC_PAGESIZE);
    if (pages > 0 && page_size > 0) {
        ctx->limits[NNPAR_LIMIT_MEMORY] = (uint64_t)pages * (uint64_t)page_size;
    }
}

nnpar_status nnpar_context_set_limit(nnpar_context *ctx, nnpar_limit limit, uint64_t value)
{
    NP_REQUIRE(ctx, (size_t)limit < NP_LIMIT_COUNT);
    if (value > limits[limit].ceiling) {
        return NP_FAIL(ctx, NNPAR_INVALID_ARGUMENT, "limit '%s' must be at most %llu, got %llu",
                       limits[limit].name, (unsigned long long)limits[limit].ceiling,
                       (unsigned long long)value);
    }
    ctx->limits[limit] = value;
    return NNPAR_OK;
}

void np_set_limit_message(nnpar_context *ctx, nnpar_limit limit, const char *format, ...)
{
    char subject[NP_MESSAGE_SIZE / 4];
    va_list arguments;
    va_start(arguments, format);
    np_vformat(subject, sizeof subject, format, arguments);
    va_end(arguments);
    const char *name = limits[limit].name;
    np_set_message(ctx, "%s is over the limit of %llu %s", subject,
                   (unsigned long long)ctx->limits[limit], limits[limit].unit);
    if (ctx->limits[limit] == limits[limit].ceiling) {
        np_set_message(ctx, "%s; '%s' can't be raised further", ctx->message, name);
    } else {
        np_set_message(ctx,
                       "%s; to allow it, raise '%s' with --limit %s=N, Python's limits= or "
                       "nnpar_context_set_limit()",
                       ctx->message, name, name);
    }
}

nnpar_status nnpar_context_check_limit(nnpar_context *ctx, nnpar_limit limit, uint64_t amount,
                                       const char *subject)
{
    NP_REQUIRE(ctx, (size_t)limit < NP_LIMIT_COUNT && subject);
    return amount > ctx->limits[limit] ? NP_OVER_LIMIT(ctx, limit, "%s", subject) : NNPAR_OK;
}

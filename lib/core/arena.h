/* An arena allocator: many small allocations that are freed together. A zeroed arena is empty. */
#ifndef NP_CORE_ARENA_H
#define NP_CORE_ARENA_H

#include "core/memory.h"

typedef struct np_arena {
    struct np_arena_chunk *newest;
    size_t used;
} np_arena;

/* Returns zeroed memory. Fails like np_alloc(). */
void *np_arena_alloc(nnpar_context *ctx, np_arena *arena, size_t count, size_t size);

/* Returns a NUL-terminated copy. */
void *np_arena_copy(nnpar_context *ctx, np_arena *arena, const void *data, size_t bytes);

/* NULL is copied as "". */
char *np_arena_copy_string(nnpar_context *ctx, np_arena *arena, const char *string);

char *np_arena_format(nnpar_context *ctx, np_arena *arena, const char *format, ...) NP_PRINTF(3);

/* Discards all allocations, but keeps the newest chunk for reuse. */
void np_arena_reset(np_arena *arena);
void np_arena_clear(np_arena *arena);

#define NP_ARENA_NEW(ctx, arena, pointer, count) \
    NP_ALLOCATED(ctx, pointer, np_arena_alloc(ctx, arena, count, sizeof *(pointer)))

#endif

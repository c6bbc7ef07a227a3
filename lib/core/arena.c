#include "core/arena.h"

#include "core/poison.h"
#include "core/text.h"

#include <string.h>

typedef struct np_arena_chunk {
    struct np_arena_chunk *previous;
    size_t capacity;
    max_align_t data[];
} chunk;

constexpr size_t INITIAL_CHUNK_SIZE = 2048;
/* Unless one allocation needs more. Huge pages then hold most of a large graph. */
constexpr size_t MAX_CHUNK_SIZE = 8 << 20;
constexpr size_t ARENA_ALIGNMENT = 16;

static bool add_chunk(nnpar_context *ctx, np_arena *arena, size_t bytes)
{
    size_t doubled = arena->newest ? 2 * arena->newest->capacity : INITIAL_CHUNK_SIZE;
    size_t default_capacity = ctx->unpooled_arenas ? 0 : NP_MIN(doubled, MAX_CHUNK_SIZE);
    size_t capacity = NP_MAX(bytes, default_capacity);
    chunk *new_chunk = np_alloc_raw(ctx, 1, sizeof(chunk) + capacity);
    if (!new_chunk) {
        return false;
    }
    new_chunk->previous = arena->newest;
    new_chunk->capacity = capacity;
    arena->newest = new_chunk;
    arena->used = 0;
    return true;
}

void *np_arena_alloc(nnpar_context *ctx, np_arena *arena, size_t count, size_t size)
{
    size_t requested_size = np_multiply_sizes(count, size);
    size_t bytes = (NP_MIN(requested_size, SIZE_MAX / 2) + ARENA_ALIGNMENT - 1) / ARENA_ALIGNMENT *
                   ARENA_ALIGNMENT;
    bool fits = arena->newest && bytes <= arena->newest->capacity - arena->used;
    if ((!fits || ctx->unpooled_arenas) && !add_chunk(ctx, arena, bytes)) {
        return nullptr;
    }
    char *memory = (char *)arena->newest->data + arena->used;
    arena->used += bytes;
    np_mark_usable(memory, requested_size, bytes);
    return np_zero_allocation(ctx, memory, requested_size) ? memory : nullptr;
}

void *np_arena_copy(nnpar_context *ctx, np_arena *arena, const void *data, size_t bytes)
{
    void *copy = np_arena_alloc(ctx, arena, NP_MIN(bytes, SIZE_MAX - 1) + 1, 1);
    return copy && bytes > 0 ? memcpy(copy, data, bytes) : copy;
}

char *np_arena_copy_string(nnpar_context *ctx, np_arena *arena, const char *string)
{
    return np_arena_copy(ctx, arena, string, string ? strlen(string) : 0);
}

char *np_arena_format(nnpar_context *ctx, np_arena *arena, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    size_t size = np_vformat(nullptr, 0, format, arguments) + 1;
    va_end(arguments);
    char *string = np_arena_alloc(ctx, arena, size, 1);
    if (string) {
        va_start(arguments, format);
        np_vformat(string, size, format, arguments);
        va_end(arguments);
    }
    return string;
}

static void free_chunks(chunk *newest)
{
    while (newest) {
        chunk *previous = newest->previous;
        np_free(newest);
        newest = previous;
    }
}

void np_arena_reset(np_arena *arena)
{
    if (arena->newest) {
        free_chunks(arena->newest->previous);
        arena->newest->previous = nullptr;
    }
    arena->used = 0;
}

void np_arena_clear(np_arena *arena)
{
    free_chunks(arena->newest);
    *arena = (np_arena){0};
}

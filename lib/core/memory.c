#include "core/memory.h"

#include "core/cancel.h"
#include "core/poison.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

struct np_heap {
    nnpar_allocator host;
    atomic_size_t references;
    atomic_size_t allocated_bytes;
};

/* Precedes the memory that is returned to the caller. */
typedef struct {
    np_heap *heap; /* NULL in a slab */
    void *start;
    size_t size;
} block_header;

constexpr size_t SMALL_BLOCK_SIZE = 256;
constexpr size_t SMALL_ALIGNMENT = 16;

static void *system_allocate(void *, size_t bytes)
{
    char *memory = malloc(bytes);
#ifdef MADV_HUGEPAGE
    /* Page faults are much of a first pass. The advice covers only whole huge pages. */
    constexpr size_t HUGE_PAGE_SIZE = 2 << 20;
    size_t offset = -(uintptr_t)memory % HUGE_PAGE_SIZE;
    if (memory && bytes >= offset + HUGE_PAGE_SIZE) {
        madvise(memory + offset, (bytes - offset) / HUGE_PAGE_SIZE * HUGE_PAGE_SIZE, MADV_HUGEPAGE);
    }
#endif
    return memory;
}

static void system_release(void *, void *memory)
{
    free(memory);
}

np_heap *np_heap_new(const nnpar_allocator *host)
{
    nnpar_allocator allocator = *host;
    if (!allocator.allocate) {
        allocator.allocate = system_allocate;
        allocator.release = system_release;
    }
    np_heap *heap = allocator.allocate(allocator.user, sizeof *heap);
    if (heap) {
        heap->host = allocator;
        atomic_init(&heap->references, 1);
        atomic_init(&heap->allocated_bytes, 0);
    }
    return heap;
}

void np_heap_release(np_heap *heap)
{
    if (np_reference_drop(&heap->references)) {
        heap->host.release(heap->host.user, heap);
    }
}

static bool check_memory_limit(nnpar_context *ctx, size_t bytes)
{
    uint64_t limit = NP_MIN(ctx->limits[NNPAR_LIMIT_MEMORY], SIZE_MAX / 2);
    size_t allocated_bytes =
        atomic_load_explicit(&ctx->heap->allocated_bytes, memory_order_relaxed);
    ctx->cancel.allocation_status = NNPAR_OK;
    ctx->exceeded_memory_limit = bytes > limit || allocated_bytes > limit - bytes;
    if (ctx->exceeded_memory_limit) {
        np_set_limit_message(ctx, NNPAR_LIMIT_MEMORY, "allocating %zu more bytes", bytes);
    }
    return !ctx->exceeded_memory_limit;
}

static bool is_cancelled(nnpar_context *ctx)
{
    ctx->cancel.allocation_status = np_poll_cancel(ctx);
    return ctx->cancel.allocation_status != NNPAR_OK;
}

static size_t get_alignment(size_t bytes)
{
    return bytes < SMALL_BLOCK_SIZE ? SMALL_ALIGNMENT : NP_ALIGNMENT;
}

static size_t get_padded_size(size_t bytes)
{
    return sizeof(block_header) + get_alignment(bytes) + bytes;
}

NP_READS_POISON static block_header read_block_header(const void *memory)
{
    const block_header *header = (const block_header *)memory - 1;
    return (block_header){header->heap, header->start, header->size};
}

/* `start` has get_padded_size() bytes. */
static void *place_block(np_heap *heap, char *start, size_t bytes)
{
    size_t alignment = get_alignment(bytes);
    char *memory = start + sizeof(block_header);
    memory += (alignment - (uintptr_t)memory % alignment) % alignment;
    ((block_header *)memory)[-1] = (block_header){heap, start, bytes};
    np_mark_usable(start, 0, get_padded_size(bytes));
    np_mark_usable(memory, bytes, bytes);
    return memory;
}

void *np_alloc_from_slab(void *slab, size_t *offset, size_t bytes)
{
    size_t size = (get_padded_size(bytes) + NP_ALIGNMENT - 1) / NP_ALIGNMENT * NP_ALIGNMENT;
    if (*offset + size > np_get_allocated_size(slab)) {
        return nullptr;
    }
    *offset += size;
    return place_block(nullptr, (char *)slab + *offset - size, bytes);
}

bool np_is_in_slab(const void *memory)
{
    return !read_block_header(memory).heap;
}

void *np_alloc_raw(nnpar_context *ctx, size_t count, size_t size)
{
    size_t bytes = np_multiply_sizes(count, size);
    if (!check_memory_limit(ctx, bytes) || is_cancelled(ctx)) {
        return nullptr;
    }
    np_heap *heap = ctx->heap;
    char *start = heap->host.allocate(heap->host.user, get_padded_size(bytes));
    if (!start) {
        np_set_message(ctx, "out of memory (%zu bytes requested)", bytes);
        return nullptr;
    }
    np_reference_add(&heap->references);
    atomic_fetch_add_explicit(&heap->allocated_bytes, bytes, memory_order_relaxed);
    return place_block(heap, start, bytes);
}

bool np_zero_allocation(nnpar_context *ctx, void *memory, size_t size)
{
    /* The page faults of a few gigabytes take seconds. */
    for (size_t offset = 0; offset < size; offset += NP_IO_BLOCK_SIZE) {
        if (offset > 0 && is_cancelled(ctx)) {
            return false;
        }
        memset((char *)memory + offset, 0, NP_MIN(size - offset, NP_IO_BLOCK_SIZE));
    }
    return true;
}

void *np_alloc(nnpar_context *ctx, size_t count, size_t size)
{
    void *memory = np_alloc_raw(ctx, count, size);
    if (memory && !np_zero_allocation(ctx, memory, count * size)) {
        np_free(memory);
        return nullptr;
    }
    return memory;
}

void np_free(void *memory)
{
    if (!memory) {
        return;
    }
    block_header header = read_block_header(memory);
    np_mark_usable(header.start, get_padded_size(header.size), get_padded_size(header.size));
    atomic_fetch_sub_explicit(&header.heap->allocated_bytes, header.size, memory_order_relaxed);
    header.heap->host.release(header.heap->host.user, header.start);
    np_heap_release(header.heap);
}

size_t np_get_allocated_size(const void *memory)
{
    return memory ? read_block_header(memory).size : 0;
}

void *np_grow_array(nnpar_context *ctx, void *items, size_t count, size_t size)
{
    size_t allocated_bytes = np_get_allocated_size(items);
    if (items && np_multiply_sizes(count, size) <= allocated_bytes) {
        return items;
    }
    void *grown = np_alloc(ctx, NP_MAX(count, 2 * (allocated_bytes / size) + 4), size);
    if (grown && items) {
        memcpy(grown, items, allocated_bytes);
        np_free(items);
    }
    return grown;
}

void *np_get_scratch(nnpar_context *ctx, size_t count, size_t size)
{
    size_t bytes = np_multiply_sizes(count, size);
    if (!ctx->scratch || bytes > np_get_allocated_size(ctx->scratch)) {
        np_free(ctx->scratch);
        ctx->scratch = np_alloc_raw(ctx, 1, bytes);
    }
    if (ctx->scratch) {
        np_mark_usable(ctx->scratch, bytes, np_get_allocated_size(ctx->scratch));
    }
    return ctx->scratch;
}

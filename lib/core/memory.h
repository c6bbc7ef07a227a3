/* The library's allocator. Each block points to its heap, so freeing needs no context. */
#ifndef NP_CORE_MEMORY_H
#define NP_CORE_MEMORY_H

#include "core/context.h"

#include <stdatomic.h>
#include <stdckdint.h>

enum {
    NP_ALIGNMENT = 64
};

np_heap *np_heap_new(const nnpar_allocator *host);
void np_heap_release(np_heap *heap);

/* Returns zeroed memory. On NULL the message is set, and np_get_allocation_status() gives the
 * status. An allocation is a cancellation point. */
void *np_alloc(nnpar_context *ctx, size_t count, size_t size);

/* Like np_alloc(), but uninitialized. Large blocks are aligned to NP_ALIGNMENT. */
void *np_alloc_raw(nnpar_context *ctx, size_t count, size_t size);

/* Returns false if it was cancelled, which np_get_allocation_status() then reports. */
bool np_zero_allocation(nnpar_context *ctx, void *memory, size_t size);

void np_free(void *memory);
size_t np_get_allocated_size(const void *memory);

/* Takes an uninitialized block from the allocation `slab` at `*offset`, and advances that. Returns
 * NULL if it doesn't fit or `slab` is NULL. The block is freed only with the slab. */
void *np_alloc_from_slab(void *slab, size_t *offset, size_t bytes);
bool np_is_in_slab(const void *memory);

static inline nnpar_status np_get_allocation_status(const nnpar_context *ctx)
{
    if (ctx->cancel.allocation_status == NNPAR_CANCELLED) {
        return NNPAR_CANCELLED;
    }
    return ctx->exceeded_memory_limit ? NNPAR_OVER_LIMIT : NNPAR_OUT_OF_MEMORY;
}

/* Assigns `allocation` to `pointer`, and returns from the calling function if it is NULL. */
#define NP_ALLOCATED(ctx, pointer, allocation)            \
    do {                                                  \
        const void *allocated = (pointer) = (allocation); \
        if (!allocated) {                                 \
            return np_get_allocation_status(ctx);         \
        }                                                 \
    } while (0)

#define NP_NEW(ctx, pointer, count) \
    NP_ALLOCATED(ctx, pointer, np_alloc(ctx, count, sizeof *(pointer)))

/* Returns `items`, reallocated if necessary, with capacity for `count` items; added capacity is
 * zeroed. On NULL, `items` is still valid. */
void *np_grow_array(nnpar_context *ctx, void *items, size_t count, size_t size);

#define NP_RESERVE(ctx, items, count)                                                \
    do {                                                                             \
        void *grown;                                                                 \
        NP_ALLOCATED(ctx, grown, np_grow_array(ctx, items, count, sizeof *(items))); \
        (items) = grown;                                                             \
    } while (0)

/* Returns uninitialized scratch memory for one kernel. The next call invalidates it. */
void *np_get_scratch(nnpar_context *ctx, size_t count, size_t size);

/* Saturates, so that an overflow becomes a failed allocation. */
static inline size_t np_multiply_sizes(size_t a, size_t b)
{
    size_t product;
    return ckd_mul(&product, a, b) ? SIZE_MAX : product;
}

/* Takes const, because the reference count is the only mutable part of a shared object. */
static inline void np_reference_add(const atomic_size_t *references)
{
    atomic_fetch_add_explicit((atomic_size_t *)references, 1, memory_order_relaxed);
}

/* True for the last reference. */
static inline bool np_reference_drop(atomic_size_t *references)
{
    return atomic_fetch_sub_explicit(references, 1, memory_order_acq_rel) == 1;
}

#endif

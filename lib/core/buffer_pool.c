#include "core/buffer_pool.h"

#include "core/memory.h"
#include "core/poison.h"

#include <pthread.h>

constexpr size_t MAX_IDLE_BLOCKS = 128;
/* Keeps a small, long-lived tensor from occupying a much larger block. */
constexpr size_t MAX_SIZE_RATIO = 4;
constexpr size_t MIN_BLOCK_SIZE = 512;
constexpr size_t SLAB_SIZE = 16 << 20;
/* A larger block gets huge pages by itself. */
constexpr size_t MAX_SLAB_BLOCK_SIZE = 4 << 20;

struct np_buffer_pool {
    pthread_mutex_t lock;
    atomic_size_t references; /* the owner, and each block that is in use */
    bool closed;
    size_t idle_count;
    void *idle[MAX_IDLE_BLOCKS];
    np_buffer_pool *parent; /* of a bulk pool, which has only blocks of slabs as its own */
    size_t requested_size;  /* in total, until the first slab */
    void **slab;            /* the latest; its first element points to the previous one */
    size_t slab_offset;
};

np_buffer_pool *np_buffer_pool_new(nnpar_context *ctx)
{
    np_buffer_pool *pool = np_alloc(ctx, 1, sizeof *pool);
    if (pool) {
        pthread_mutex_init(&pool->lock, nullptr);
        atomic_init(&pool->references, 1);
    }
    return pool;
}

np_buffer_pool *np_buffer_pool_new_bulk(nnpar_context *ctx, np_buffer_pool *parent)
{
    np_buffer_pool *pool = np_buffer_pool_new(ctx);
    if (pool) {
        pool->parent = parent;
        np_reference_add(&parent->references);
    }
    return pool;
}

static void drop_reference(np_buffer_pool *pool)
{
    while (pool && np_reference_drop(&pool->references)) {
        np_buffer_pool *parent = pool->parent;
        for (void **slab = pool->slab; slab; slab = pool->slab) {
            pool->slab = *slab;
            np_free((void *)slab);
        }
        pthread_mutex_destroy(&pool->lock);
        np_free(pool);
        pool = parent;
    }
}

void np_buffer_pool_close(np_buffer_pool *pool)
{
    if (!pool) {
        return;
    }
    pthread_mutex_lock(&pool->lock);
    pool->closed = true;
    pthread_mutex_unlock(&pool->lock);
    for (size_t i = 0; i < pool->idle_count && !pool->parent; i++) {
        np_free(pool->idle[i]);
    }
    drop_reference(pool);
}

/* Returns the smallest block that fits, or else the largest undersized one, which the caller
 * replaces. Blocks only grow, so the pool converges to about the size of the live tensors. */
static void *remove_best_fit(np_buffer_pool *pool, size_t bytes)
{
    size_t best = pool->idle_count;
    size_t best_distance = SIZE_MAX;
    for (size_t i = pool->idle_count; i-- > 0;) {
        size_t size = np_get_allocated_size(pool->idle[i]);
        bool is_similar_size = size / MAX_SIZE_RATIO <= bytes && bytes / MAX_SIZE_RATIO <= size;
        size_t distance = size >= bytes ? size - bytes : SIZE_MAX - 1 - size;
        if (is_similar_size && (size >= bytes || !pool->parent) && distance < best_distance) {
            best = i;
            best_distance = distance;
        }
    }
    if (best == pool->idle_count) {
        return nullptr;
    }
    void *block = pool->idle[best];
    pool->idle[best] = pool->idle[--pool->idle_count];
    return block;
}

static void *allocate_from_slabs(nnpar_context *ctx, np_buffer_pool *pool, size_t bytes)
{
    void *block = np_alloc_from_slab((void *)pool->slab, &pool->slab_offset, bytes);
    void **slab = block ? nullptr : (void **)np_alloc_raw(ctx, 1, SLAB_SIZE);
    if (slab) {
        *slab = (void *)pool->slab;
        pool->slab = slab;
        pool->slab_offset = NP_ALIGNMENT;
        block = np_alloc_from_slab((void *)slab, &pool->slab_offset, bytes);
    }
    return block;
}

/* A slab pays off only after about as many bytes were requested. */
static bool uses_slab(np_buffer_pool *pool, size_t bytes)
{
    if (bytes > MAX_SLAB_BLOCK_SIZE) {
        return false;
    }
    pool->requested_size = NP_MIN(pool->requested_size + bytes, SLAB_SIZE);
    return pool->requested_size == SLAB_SIZE;
}

static void *acquire_bulk_block(nnpar_context *ctx, np_buffer_pool *pool, size_t bytes)
{
    pthread_mutex_lock(&pool->lock);
    bool is_own = uses_slab(pool, bytes);
    void *block = is_own ? remove_best_fit(pool, bytes) : nullptr;
    block = is_own && !block ? allocate_from_slabs(ctx, pool, bytes) : block;
    pthread_mutex_unlock(&pool->lock);
    return is_own ? block : np_buffer_pool_acquire(ctx, pool->parent, bytes);
}

static void *acquire_block(nnpar_context *ctx, np_buffer_pool *pool, size_t bytes)
{
    pthread_mutex_lock(&pool->lock);
    void *block = remove_best_fit(pool, bytes);
    pthread_mutex_unlock(&pool->lock);
    if (np_get_allocated_size(block) < bytes) {
        np_free(block);
        block = np_alloc_raw(ctx, 1, bytes);
    }
    return block;
}

void *np_buffer_pool_acquire(nnpar_context *ctx, np_buffer_pool *pool, size_t bytes)
{
    if (!pool) {
        return np_alloc_raw(ctx, 1, bytes);
    }
    size_t size = NP_MAX(bytes, MIN_BLOCK_SIZE);
    void *block =
        pool->parent ? acquire_bulk_block(ctx, pool, size) : acquire_block(ctx, pool, size);
    if (block) {
        np_reference_add(&pool->references);
        np_mark_usable(block, bytes, np_get_allocated_size(block));
    }
    return block;
}

void np_buffer_pool_release(np_buffer_pool *pool, void *block)
{
    if (!pool) {
        np_free(block);
        return;
    }
    if (pool->parent && !np_is_in_slab(block)) {
        np_buffer_pool_release(pool->parent, block);
        drop_reference(pool);
        return;
    }
    np_mark_usable(block, 0, np_get_allocated_size(block));
    pthread_mutex_lock(&pool->lock);
    if (!pool->closed && pool->idle_count < MAX_IDLE_BLOCKS) {
        pool->idle[pool->idle_count++] = block;
        block = nullptr;
    }
    pthread_mutex_unlock(&pool->lock);
    np_free(pool->parent ? nullptr : block);
    drop_reference(pool);
}

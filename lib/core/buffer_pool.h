/* Reuses the memory of freed tensors, so that a steady-state pass allocates nothing.
 * Blocks may be released from any thread, also after the pool is closed. */
#ifndef NP_CORE_BUFFER_POOL_H
#define NP_CORE_BUFFER_POOL_H

#include "core/context.h"

typedef struct np_buffer_pool np_buffer_pool;

np_buffer_pool *np_buffer_pool_new(nnpar_context *ctx);
/* A pool for many tensors that are freed together. It takes small blocks from slabs, which get huge
 * pages and so few page faults, and the others from `parent`. Its last block frees the slabs. */
np_buffer_pool *np_buffer_pool_new_bulk(nnpar_context *ctx, np_buffer_pool *parent);
void np_buffer_pool_close(np_buffer_pool *pool);

/* The block is uninitialized. Fails like np_alloc(). With a NULL pool, these allocate and free. */
void *np_buffer_pool_acquire(nnpar_context *ctx, np_buffer_pool *pool, size_t bytes);
void np_buffer_pool_release(np_buffer_pool *pool, void *block);

#endif

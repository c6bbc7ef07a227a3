/* The context's worker threads. Tasks only compute: they neither allocate nor fail. */
#ifndef NP_CORE_THREAD_POOL_H
#define NP_CORE_THREAD_POOL_H

#include "core/context.h"

/* `worker` is below np_get_worker_count(), and selects the task's part of the scratch memory. */
typedef void np_task(void *job, size_t task, size_t worker);

/* Processes the items in [begin, end). */
typedef void np_range_task(void *job, size_t begin, size_t end, size_t worker);

size_t np_get_worker_count(const nnpar_context *ctx);

/* Runs every task and waits for them, unless the kernel is aborted (core/cancel.h). The caller is
 * worker 0. */
void np_run_parallel(nnpar_context *ctx, size_t task_count, np_task *task, void *job);

/* Splits `count` items into ranges that amortize the dispatch cost. `item_cost` is roughly the
 * number of elements that one item accesses. */
void np_run_parallel_ranges(nnpar_context *ctx, size_t count, size_t item_cost, np_range_task *task,
                            void *job);

void np_thread_pool_free(np_thread_pool *threads);

#endif

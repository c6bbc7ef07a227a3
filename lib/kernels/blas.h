/* OpenBLAS's process-wide state: its kernel, its threads and its work buffers. */
#ifndef NP_KERNELS_BLAS_H
#define NP_KERNELS_BLAS_H

#include "core/thread_pool.h"

/* What the last bits of a product depend on. */
typedef struct np_blas_info {
    const char *kernel;
    int threads;
} np_blas_info;

np_blas_info np_describe_blas(void);

/* How many of the context's threads may multiply at once. */
size_t np_get_blas_worker_count(const nnpar_context *ctx);

/* As np_run_parallel(), for tasks that multiply. Aborts the kernel if OpenBLAS can't get memory. */
void np_run_blas_parallel(nnpar_context *ctx, size_t task_count, np_task *task, void *job);

/* Every call into OpenBLAS is made between these two, from a task of np_run_blas_parallel(). The
 * first returns the thread's OpenMP thread count, which the second restores. */
int np_begin_blas_call(void);
void np_end_blas_call(int openmp_thread_count);

#endif

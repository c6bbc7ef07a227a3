/* Provides typed arrays for kernels that chain matrix products. */
#ifndef NP_KERNELS_ARRAY_H
#define NP_KERNELS_ARRAY_H

#include "core/arena.h"
#include "core/tensor.h"

/* `data` is NULL for an operand that is absent. */
typedef struct np_array {
    nnpar_dtype dtype;
    void *data;
} np_array;

/* `tensor` may be NULL. */
np_array np_array_wrap_tensor(const nnpar_tensor *tensor);

/* Returns a view that starts at element `offset`. */
np_array np_array_advance(np_array array, int64_t at);

/* An absent array loads zeros and ignores stores. */
void np_array_load(np_array array, int64_t at, int64_t count, double *values);
void np_array_store(np_array array, int64_t at, int64_t count, const double *values);

/* The execution resources of such a kernel. */
typedef struct np_workspace {
    nnpar_context *ctx;
    np_arena *arena;
    nnpar_tier tier;
    nnpar_dtype
        dtype; /* of intermediates: double, or float32 for float32 operands in the fast tier */
} np_workspace;

/* Allocates a zeroed matrix of the workspace's dtype. */
nnpar_status np_array_new(const np_workspace *workspace, int64_t rows, int64_t columns,
                          np_array *array);

/* y = a * b, all dense, where a is m by k. y has the workspace's type. */
typedef struct np_array_product {
    np_array a;
    np_array b;
    np_array y;
    int64_t m;
    int64_t n;
    int64_t k;
    bool b_transposed;
} np_array_product;

void np_array_multiply(const np_workspace *workspace, np_array_product product);

#endif

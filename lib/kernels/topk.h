/* Selects the top k elements of each line. NaN compares greater than any number. */
#ifndef NP_KERNELS_TOPK_H
#define NP_KERNELS_TOPK_H

#include "kernels/axis_loop.h"

typedef struct np_ranking {
    const nnpar_tensor *x;
    int64_t k;
    bool smallest;
    bool prefer_last;     /* break ties by the last index instead of the first */
    nnpar_tensor *values; /* [outer, k, inner], best first; either result may be NULL */
    nnpar_tensor *indices;
} np_ranking;

nnpar_status np_select_top_k(nnpar_context *ctx, np_lines lines, const np_ranking *ranking);

/* Sorts by descending key, then by ascending position. */
typedef struct np_ranked {
    int64_t key;
    int64_t position;
} np_ranked;

void np_sort_ranked(nnpar_context *ctx, np_ranked *entries, size_t count);

/* Returns an integer key with the same ordering as the element. */
int64_t np_get_sort_key(const nnpar_tensor *x, size_t index);

#endif

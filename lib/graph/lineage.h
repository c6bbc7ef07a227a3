/* Traces a value back through the passes that created its graph. */
#ifndef NP_GRAPH_LINEAGE_H
#define NP_GRAPH_LINEAGE_H

#include "graph/graph.h"

/* Axis i of the permuted tensor is axis `axes[i]` of the source tensor. */
typedef struct np_permutation {
    int rank;
    int axes[NNPAR_MAX_RANK];
} np_permutation;

np_permutation np_make_identity_permutation(int rank);
/* NCHW to NHWC, at any rank from 2. */
np_permutation np_make_channels_last_permutation(int rank);
np_permutation np_make_channels_first_permutation(int rank);
np_permutation np_make_swap_permutation(int rank, int a, int b);
np_permutation np_invert_permutation(const np_permutation *order);
/* Returns the permutation equivalent to applying `first`, then `second`. */
np_permutation np_compose_permutations(const np_permutation *first, const np_permutation *second);
bool np_is_same_permutation(const np_permutation *a, const np_permutation *b);
bool np_is_identity_permutation(const np_permutation *order);

/* Returns the value of `ancestor` that corresponds to `value`, or NULL. `order` has rank 0 for the
 * identity permutation. A NULL `ancestor` selects the input graph of the first pass. */
const nnpar_value *np_trace_value(const nnpar_graph *graph, const nnpar_value *value,
                                  const nnpar_graph *ancestor, np_permutation *order);

#endif

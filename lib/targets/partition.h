/* Partitions a graph between the target and the host CPU, which runs the nodes in `on_host`. */
#ifndef NP_TARGETS_PARTITION_H
#define NP_TARGETS_PARTITION_H

#include "analysis/shape_inference.h"

/* Counts the connected groups of target nodes that need no intermediate host computation. */
nnpar_status np_count_subgraphs(nnpar_context *ctx, np_arena *arena, const np_analysis *analysis,
                                const bool *on_host, size_t *count);

typedef struct np_partition {
    bool *has_node; /* by node */
    size_t node_count;
    double cost_fraction;       /* fraction of the model's compute cost */
    const nnpar_value **starts; /* empty if the partition starts at the graph inputs */
    size_t start_count;
    const nnpar_value **ends; /* empty if the partition has all nodes or none */
    size_t end_count;
} np_partition;

/* Finds the target-only partition with the highest compute cost. Allocates its arrays in `arena`.
 */
nnpar_status np_find_largest_partition(nnpar_context *ctx, np_arena *arena,
                                       const np_analysis *analysis, const bool *on_host,
                                       np_partition *out);

#endif

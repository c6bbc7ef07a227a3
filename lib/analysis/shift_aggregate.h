/* Matches one RESA step, x + alpha * relu(conv(roll(x))), in an exported graph. The roll is a
 * Gather with constant indices, or a Concat of two Slices. */
#ifndef NP_ANALYSIS_SHIFT_AGGREGATE_H
#define NP_ANALYSIS_SHIFT_AGGREGATE_H

#include "analysis/shape_inference.h"

constexpr size_t NP_MAX_CHAIN_LENGTH = 7;

typedef struct np_shift_aggregate {
    const nnpar_value *source; /* x */
    const nnpar_node *conv;
    size_t spatial_axis;
    int64_t shift;
    float alpha;
    /* In reverse order from the Add. The other nodes have no consumer outside the chain. */
    const nnpar_node *chain[NP_MAX_CHAIN_LENGTH];
    size_t chain_length;
} np_shift_aggregate;

/* Looks for a chain that ends in `add`. `match->conv` is NULL if there is none. */
nnpar_status np_match_shift_aggregate(const np_analysis *analysis, np_executor *executor,
                                      const nnpar_node *add, np_shift_aggregate *match);

#endif

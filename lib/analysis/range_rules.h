/* Maps the input ranges of each operator to its output ranges. */
#ifndef NP_ANALYSIS_RANGE_RULES_H
#define NP_ANALYSIS_RANGE_RULES_H

#include "analysis/range_arithmetic.h"

typedef struct np_range_query {
    const nnpar_node *node;
    const np_value_range *ranges;     /* by value of the node's graph */
    nnpar_dtype dtype;                /* of the output */
    const np_value_info *value_infos; /* by value; nullptr in a subgraph */
} np_range_query;

/* For a node without subgraphs. */
np_value_range np_infer_output_range(const np_range_query *query);

#endif

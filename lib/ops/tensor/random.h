/* Identifies the operators that draw random values. */
#ifndef NP_OPS_TENSOR_RANDOM_H
#define NP_OPS_TENSOR_RANDOM_H

#include "graph/graph.h"

bool np_is_random_node(const nnpar_node *node);

/* The mean and the deviation are NaN if they depend on the node's input. */
typedef struct np_distribution {
    double mean;
    double deviation;
    double min;
    double max;
} np_distribution;

/* `node` is a random node. */
np_distribution np_get_distribution(const nnpar_node *node);

#endif

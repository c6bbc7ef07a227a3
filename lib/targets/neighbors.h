/* Finds the nodes next to a node. Each function accepts NULL, and may return it. */
#ifndef NP_TARGETS_NEIGHBORS_H
#define NP_TARGETS_NEIGHBORS_H

#include "graph/graph.h"

static inline const nnpar_node *np_get_input_producer(const nnpar_node *node, size_t input)
{
    const nnpar_value *value = node ? nnpar_node_input(node, input) : nullptr;
    return value ? value->producer : nullptr;
}

static inline const nnpar_node *np_find_consumer_of_type(const nnpar_node *node,
                                                         const char *op_type)
{
    const nnpar_value *key = node ? np_node_get_first_output(node) : nullptr;
    for (size_t i = 0; key && i < key->consumer_count; i++) {
        if (np_node_is_op(key->consumers[i], op_type)) {
            return key->consumers[i];
        }
    }
    return nullptr;
}

#endif

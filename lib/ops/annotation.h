/* Attributes that no operator defines. provenance.h declares some, and exporters add their own. */
#ifndef NP_OPS_ANNOTATION_H
#define NP_OPS_ANNOTATION_H

#include "graph/graph.h"

#include <string.h>

/* ONNX's checker accepts the same prefix on any node. */
static inline bool np_is_annotation(const nnpar_attribute *attribute)
{
    return strncmp(attribute->name, "__", 2) == 0;
}

static inline size_t np_count_defined_attributes(const nnpar_node *node)
{
    size_t count = 0;
    for (size_t i = 0; i < node->attribute_count; i++) {
        count += !np_is_annotation(&node->attributes[i]);
    }
    return count;
}

#endif

/* The state of lowering one node, and the operations on it. */
#ifndef NP_TRANSFORM_OPSET_NODE_LOWERING_H
#define NP_TRANSFORM_OPSET_NODE_LOWERING_H

#include "transform/opset/history.h"
#include "transform/opset/opset.h"

typedef struct {
    np_rewriter *rw;
    const np_analysis *analysis; /* of the graph or subgraph that has the node */
    const nnpar_node *node;
    np_pending_node *pending; /* NULL inside a subgraph, whose nodes cannot be changed */
    const char *failure;      /* why the node has no form in `rw->opset` */
    const char *rewrites;     /* those that remove the failure; may be NULL */
} np_node_lowering;

bool np_lowering_crosses(const np_node_lowering *lowering, const char *op_types, int64_t since);

/* Records that `subject` requires opset `since`, unless the node has a failure already. */
void np_require_opset(np_node_lowering *lowering, const char *subject, int64_t since,
                      const char *rewrites);

/* Returns NULL for an absent value. */
const np_value_info *np_lowering_get_info(const np_node_lowering *lowering,
                                          const nnpar_value *value);

const np_value_info *np_lowering_get_input(const np_node_lowering *lowering, size_t index);

/* Returns the node to change, or NULL after recording a failure if it lies in a subgraph. */
np_pending_node *np_lowering_edit_node(np_node_lowering *lowering, int64_t since);

void np_remove_node_input(np_pending_node *pending, size_t index);

/* Returns the elements of a constant input, or NULL. */
int64_t *np_lowering_read_list(const np_node_lowering *lowering, size_t input, size_t *count);

/* Applies the changes that the tables of history.h cannot express. In lower_operators.c. */
void np_apply_special_changes(np_node_lowering *lowering);

#endif

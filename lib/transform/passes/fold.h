/* Internal state of the constant folding pass. */
#ifndef NP_TRANSFORM_PASSES_FOLD_H
#define NP_TRANSFORM_PASSES_FOLD_H

#include "transform/edit/declare_io.h"

typedef struct np_constant_group {
    struct np_constant_group *parent; /* NULL for the root of the group */
    int64_t growth;                   /* file size increase in bytes if the group is folded */
} np_constant_group;

typedef struct np_fold_state {
    np_rewriter rw;
    np_analysis analysis;
    np_executor executor;
    bool *kept;                /* per value: must be computed at run time even if it is known */
    bool *foldable;            /* indexed by node */
    np_constant_group *groups; /* indexed by value */
    int64_t budget;            /* maximum growth of large constants, in bytes */
    int64_t used_budget;
    np_name_table value_uses; /* number of graphs that define each name; computed lazily */
    np_name_table node_uses;
    bool has_inlined_branch; /* the inlined branch needs another iteration */
} np_fold_state;

static inline const np_value_info *np_folding_get_info(const np_fold_state *folding,
                                                       const nnpar_value *value)
{
    return &folding->analysis.values[value->index];
}

/* fold_nodes.c: each requires a node whose shape inference succeeded. */

/* Returns the input that `node` forwards unchanged as its only used output, or NULL. */
const nnpar_value *np_find_passthrough_input(const np_fold_state *folding, const nnpar_node *node);

/* Replaces a partially known shape operand with an equivalent constant, if one exists. */
void np_fold_shape_operand(np_fold_state *folding, np_pending_node *pending);

/* fold_budget.c: measure once after marking the foldable nodes, then reserve for each node. */
void np_measure_constant_growth(np_fold_state *folding);
bool np_reserve_folding_budget(np_fold_state *folding, const nnpar_node *node);

/* fold_branch.c: replaces an If whose condition is constant by the selected branch, or returns
 * false. */
bool np_inline_branch(np_fold_state *folding, const nnpar_node *node);

/* fold_notes.c: adds notes on the folded nodes and on the operands that remain dynamic. */
nnpar_status np_note_folding(nnpar_context *ctx, nnpar_graph *folded);

#endif

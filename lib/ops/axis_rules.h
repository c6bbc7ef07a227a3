/* Declares how the layout pass propagates an axis permutation through each operator. */
#ifndef NP_OPS_AXIS_RULES_H
#define NP_OPS_AXIS_RULES_H

#include "ops/op.h"

/* Never returns NULL. */
const np_axis_rule *np_get_axis_rule(const np_op *op);

/* Returns the channels-first operator of a channels-last node of type `op_type`, or NULL. */
const np_op *np_find_image_op(const char *op_type);

/* `op` is the node's resolved operator, which may be a layout adapter. Returns NULL for a node of
 * a channels-last domain that is not an image operator. */
static inline const np_axis_rule *np_get_node_axis_rule(const nnpar_node *node, const np_op *op)
{
    const np_op *base_op = np_is_channels_last(node) ? np_find_image_op(node->op_type) : op;
    return base_op ? np_get_axis_rule(base_op) : nullptr;
}

static inline bool np_is_input_permuted(const np_axis_rule *rule, size_t input)
{
    return np_has_axis(rule->input_mask, (int)(input < 32 ? input : 29 + (input - 29) % 3));
}

/* Returns the operator that executes the channels-last form of `base_op`. */
const np_op *np_get_channels_last_op(const np_op *base_op);

/* A layout adapter runs a channels-first operator, the inner call, between two transposes. */
bool np_is_layout_adapter(const np_op *op);

/* Runs a prepared adapter call, with `run` in place of np_call_run() for the inner call. */
nnpar_status np_run_layout_adapter(np_call *call,
                                   nnpar_status (*run)(np_call *inner, const void *user),
                                   const void *user);

/* Prepares the inner call and passes it to `visit`. Its inputs are freed on return. */
nnpar_status np_visit_inner_call(np_call call, void (*visit)(const np_call *inner, void *user),
                                 void *user);

static inline int np_get_channel_axis(const np_call *call)
{
    return np_is_channels_last(call->node) ? call->in[0]->shape.rank - 1 : 1;
}

#endif

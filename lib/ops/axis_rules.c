/* Looks up the layout propagation rules of operators. */
#include "ops/axis_rules.h"

const np_axis_rule *np_get_axis_rule(const np_op *op)
{
    static const np_axis_rule pointwise = {NP_PROPAGATE_POINTWISE, NP_INPUTS_FROM(0)};
    bool has_rule = op->layout.propagation != NP_PROPAGATE_NONE;
    return !has_rule && op->flags & (NP_ELEMENTWISE | NP_UNARY) ? &pointwise : &op->layout;
}

const np_op *np_find_image_op(const char *op_type)
{
    const np_op *op = np_find_op_in_any_domain(op_type);
    np_propagation propagation = op ? op->layout.propagation : NP_PROPAGATE_NONE;
    return propagation == NP_PROPAGATE_IMAGE || propagation == NP_PROPAGATE_RESIZE ? op : nullptr;
}

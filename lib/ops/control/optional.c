/* Implements the optional type, which exporters use for Python's None.
 *
 * A non-empty optional is represented by its element. An empty optional is an empty sequence of
 * rank 2, so it is rejected wherever a tensor is required. */
#include "core/sequence.h"
#include "ops/operands.h"

static bool has_element(const nnpar_tensor *optional)
{
    return optional && !(np_sequence_get_items(optional) && optional->shape.rank == 2);
}

static nnpar_status run_optional(np_call *call)
{
    if (call->x[0]) {
        call->y[0] = nnpar_tensor_retain(call->x[0]);
        return NNPAR_OK;
    }
    np_tensor_list *empty_list;
    NP_TRY(np_sequence_new(call->ctx, &call->y[0], &empty_list));
    call->y[0]->shape = (np_shape){.rank = 2};
    return NNPAR_OK;
}

static nnpar_status run_get_element(np_call *call)
{
    return has_element(call->x[0])
               ? run_optional(call)
               : NP_MALFORMED(call, "input 0 has no element; expected a non-empty optional");
}

static nnpar_status infer_has_element(np_call *call)
{
    call->out[0] = (np_value_info){.dtype = NNPAR_BOOL};
    return NNPAR_OK;
}

static nnpar_status run_has_element(np_call *call)
{
    NP_TRY(np_call_new_tensor(call, NNPAR_BOOL, &(np_shape){0}, &call->y[0]));
    np_tensor_set_int(call->y[0], 0, has_element(call->x[0]));
    return NNPAR_OK;
}

/* The `type` attribute of an empty optional is ignored. */
static const np_op ops[] = {
    {"Optional", 0, 1, NP_ANY_TYPE, "type:p", nullptr, np_infer_unknown_outputs, run_optional, 0,
     NP_DYNAMIC_OP, .range_rule = NP_RANGE_MIXING},
    {"OptionalGetElement", 1, 1, NP_ANY_TYPE, "", nullptr, np_infer_unknown_outputs,
     run_get_element, 0, NP_DYNAMIC_OP, .range_rule = NP_RANGE_MIXING},
    {"OptionalHasElement", 0, 1, NP_ANY_TYPE, "", nullptr, infer_has_element, run_has_element, 0,
     NP_DYNAMIC_OP, .range_rule = NP_RANGE_MIXING},
};

NP_DEFINE_FAMILY(optional, ops);

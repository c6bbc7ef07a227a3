/* Implements If and calls to model-local functions. Both run one subgraph once. */
#include "ops/control/subgraphs.h"

typedef struct {
    const nnpar_graph *branches[2]; /* indexed by the condition */
} if_params;

static nnpar_status decode_if(np_call *call)
{
    if_params *params = call->params;
    NP_TRY(np_read_subgraph_attribute(call, "else_branch", 0, call->node->output_count,
                                      &params->branches[0]));
    return np_read_subgraph_attribute(call, "then_branch", 0, call->node->output_count,
                                      &params->branches[1]);
}

static nnpar_status infer_if(np_call *call)
{
    const if_params *params = call->params;
    if (call->x[0] && np_get_known_value(call->in[0])) {
        bool condition;
        NP_TRY(np_read_condition(call, call->x[0], &condition));
        return np_infer_body(call, params->branches[condition], nullptr, true, call->out);
    }
    np_value_info *else_outputs;
    NP_CALL_NEW(call, else_outputs, call->node->output_count);
    NP_TRY(np_infer_body(call, params->branches[0], nullptr, false, else_outputs));
    NP_TRY(np_infer_body(call, params->branches[1], nullptr, false, call->out));
    for (size_t i = 0; i < call->node->output_count; i++) {
        call->out[i] = np_merge_value_infos(&call->out[i], &else_outputs[i],
                                            np_get_unknown_marker(call->in[0]));
    }
    return NNPAR_OK;
}

static nnpar_status run_if(np_call *call)
{
    bool condition;
    NP_TRY(np_read_condition(call, call->x[0], &condition));
    return call->subgraph_callbacks->run(
        call, ((const if_params *)call->params)->branches[condition], nullptr, call->y);
}

/* A function body is instantiated per node and has only the inputs that the node provides. */
static nnpar_status infer_function(np_call *call)
{
    np_value_info *inputs;
    NP_CALL_NEW(call, inputs, call->node->input_count);
    for (size_t i = 0, provided_count = 0; i < call->node->input_count; i++) {
        if (call->in[i]) {
            inputs[provided_count++] = *call->in[i];
        }
    }
    return np_infer_body(call, call->node->function, inputs, true, call->out);
}

static nnpar_status run_function(np_call *call)
{
    const nnpar_tensor **inputs;
    NP_CALL_NEW(call, inputs, call->node->input_count);
    for (size_t i = 0, provided_count = 0; i < call->node->input_count; i++) {
        if (call->x[i]) {
            inputs[provided_count++] = call->x[i];
        }
    }
    return call->subgraph_callbacks->run(call, call->node->function, inputs, call->y);
}

const np_op np_function_call = {"",
                                0,
                                NP_VARIADIC,
                                NP_ANY_TYPE,
                                "",
                                nullptr,
                                infer_function,
                                run_function,
                                0,
                                NP_DYNAMIC_OP,
                                .extra_outputs = NP_VARIADIC};

static const np_op ops[] = {
    {"If", 1, 1, NP_BOOLEAN, "else_branch:g then_branch:g", decode_if, infer_if, run_if,
     sizeof(if_params), NP_DYNAMIC_OP | NP_CONTROL_FLOW | NP_DISCONTINUOUS,
     .extra_outputs = NP_VARIADIC, .input_roles = {[NP_STRUCTURAL_INPUT] = 1 << 0},
     .range_rule = NP_RANGE_MIXING},
};

NP_DEFINE_FAMILY(branch, ops);

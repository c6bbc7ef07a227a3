/* Implements SequenceMap. The body receives one item of each sequence input, and tensor inputs
 * unchanged. */
#include "ops/control/subgraphs.h"

static nnpar_status decode_sequence_map(np_call *call)
{
    np_loop_state *loop = call->params;
    for (size_t i = 0; i < call->node->input_count; i++) {
        if (!call->node->inputs[i]) {
            return NP_MALFORMED(call, "input %zu is missing; expected a sequence or a tensor", i);
        }
    }
    return np_read_subgraph_attribute(call, "body", call->node->input_count,
                                      call->node->output_count, &loop->body);
}

static nnpar_status bind_items(const np_call *call, size_t count, np_loop_state *loop)
{
    for (size_t i = 0; i < call->node->input_count; i++) {
        const np_tensor_list *list = np_sequence_get_items(call->x[i]);
        if (list && list->count != count) {
            return NP_MALFORMED(call,
                                "input %zu has %zu items; expected %zu (the item count of input 0)",
                                i, list->count, count);
        }
        np_tensor_replace(
            &loop->inputs[i],
            nnpar_tensor_retain(list ? list->items[loop->iteration_count] : call->x[i]));
    }
    return NNPAR_OK;
}

static nnpar_status map_sequence(np_call *call, np_loop_state *loop)
{
    const np_tensor_list *first = np_sequence_get_items(call->x[0]);
    if (!first) {
        return NP_MALFORMED(call, "input 0 must be a sequence, got a tensor");
    }
    NP_TRY(np_loop_state_init(call, loop));
    while (loop->iteration_count < first->count) {
        NP_TRY(bind_items(call, first->count, loop));
        NP_TRY(np_loop_run_iteration(call, loop));
    }
    for (size_t i = 0; i < loop->scan_output_count; i++) {
        np_tensor_list *list;
        NP_TRY(np_sequence_new(call->ctx, &call->y[i], &list));
        *list = loop->scan_outputs[i];
        loop->scan_outputs[i] = (np_tensor_list){0};
    }
    return NNPAR_OK;
}

static nnpar_status run_sequence_map(np_call *call)
{
    nnpar_status status = map_sequence(call, call->params);
    np_loop_state_clear(call->params);
    return status;
}

static const np_op ops[] = {
    {"SequenceMap", 1, NP_VARIADIC, NP_ANY_TYPE, "body:g", decode_sequence_map,
     np_infer_unknown_outputs, run_sequence_map, sizeof(np_loop_state),
     NP_DYNAMIC_OP | NP_CONTROL_FLOW, .extra_outputs = NP_VARIADIC, .range_rule = NP_RANGE_MIXING},
};

NP_DEFINE_FAMILY(sequence_map, ops);

/* Implements Loop. The body's inputs are the iteration number, the condition and the loop-carried
 * values. */
#include "ops/control/subgraphs.h"

enum {
    TRIP_COUNT,
    CONDITION,
    FIRST_CARRIED
};

/* The condition is treated as a loop-carried value. */
static nnpar_status decode_loop(np_call *call)
{
    const nnpar_node *node = call->node;
    np_loop_state *state = call->params;
    for (size_t i = FIRST_CARRIED; i < node->input_count; i++) {
        if (!call->in[i]) {
            return NP_MALFORMED(
                call, "input %zu is missing; expected an initial value for each loop-carried input",
                i);
        }
    }
    if (node->input_count < FIRST_CARRIED ||
        node->output_count < node->input_count - FIRST_CARRIED) {
        return NP_MALFORMED(call,
                            "expected at least 2 inputs and one output per loop-carried input, got "
                            "%zu inputs and %zu outputs",
                            node->input_count, node->output_count);
    }
    *state =
        (np_loop_state){.first_carried = CONDITION, .carried_count = node->input_count - CONDITION};
    return np_read_subgraph_attribute(call, "body", node->input_count, node->output_count + 1,
                                      &state->body);
}

static bool has_same_dtype_and_shape(const np_value_info *a, const np_value_info *b)
{
    return a->dtype == b->dtype && np_are_shapes_equal(&a->shape, &b->shape);
}

/* Output shapes are inferred only if the body preserves the dtype and shape of every loop-carried
 * value. */
static nnpar_status infer_loop(np_call *call)
{
    const np_loop_state *state = call->params;
    size_t count = call->node->input_count;
    np_value_info *inputs;
    np_value_info *outputs;
    NP_CALL_NEW(call, inputs, count);
    NP_CALL_NEW(call, outputs, state->body->output_count);
    inputs[TRIP_COUNT] = (np_value_info){NNPAR_INT64, NP_FROM_DATA};
    inputs[CONDITION] = (np_value_info){NNPAR_BOOL, NP_FROM_DATA};
    for (size_t i = FIRST_CARRIED; i < count; i++) {
        inputs[i] = (np_value_info){call->in[i]->dtype, NP_FROM_DATA, call->in[i]->shape};
    }
    NP_TRY(np_infer_body(call, state->body, inputs, false, outputs));
    bool is_shape_invariant = true;
    for (size_t i = FIRST_CARRIED; i < count; i++) {
        is_shape_invariant &= has_same_dtype_and_shape(&inputs[i], &outputs[i - 1]);
    }
    for (size_t i = 0; i < call->node->output_count; i++) {
        np_value_info *out = &call->out[i];
        *out = i < count - FIRST_CARRIED
                   ? inputs[i + FIRST_CARRIED]
                   : np_infer_scan_output(&outputs[i + 1], 0, NP_DIM_FROM_DATA);
        out->shape.rank = is_shape_invariant ? out->shape.rank : NP_UNKNOWN_RANK;
    }
    return NNPAR_OK;
}

static nnpar_status set_scalar(np_call *call, nnpar_dtype dtype, int64_t number,
                               nnpar_tensor **slot)
{
    np_tensor_replace(slot, nullptr);
    NP_TRY(np_call_new_tensor(call, dtype, &(np_shape){0}, slot));
    np_tensor_set_int(*slot, 0, number);
    return NNPAR_OK;
}

/* If the node has no condition input, the body's condition output is ignored. */
static nnpar_status run_iterations(np_call *call, np_loop_state *state)
{
    const nnpar_tensor *max_trip_count = call->x[TRIP_COUNT];
    if (max_trip_count && max_trip_count->count != 1) {
        return NP_MALFORMED(call, "the trip count (input M) must have 1 element, got %zu",
                            max_trip_count->count);
    }
    int64_t fixed_trip_count =
        max_trip_count && !call->x[CONDITION] ? np_tensor_get_int(max_trip_count, 0) : 0;
    NP_TRY(nnpar_context_check_limit(call->ctx, NNPAR_LIMIT_LOOP_TRIPS,
                                     (uint64_t)NP_MAX(fixed_trip_count, 0), "the trip count"));
    for (int64_t iteration = 0; !max_trip_count || iteration < np_tensor_get_int(max_trip_count, 0);
         iteration++) {
        bool keep_going = true;
        NP_TRY(call->x[CONDITION] ? np_read_condition(call, state->inputs[CONDITION], &keep_going)
                                  : set_scalar(call, NNPAR_BOOL, 1, &state->inputs[CONDITION]));
        if (!keep_going) {
            break;
        }
        NP_TRY(set_scalar(call, NNPAR_INT64, iteration, &state->inputs[TRIP_COUNT]));
        NP_TRY(np_loop_run_iteration(call, state));
    }
    return NNPAR_OK;
}

static nnpar_status execute_loop(np_call *call, np_loop_state *state)
{
    size_t carried_count = call->node->input_count - FIRST_CARRIED;
    NP_TRY(np_loop_state_init(call, state));
    for (size_t i = CONDITION; i < call->node->input_count; i++) {
        state->inputs[i] = nnpar_tensor_retain(call->x[i]);
    }
    NP_TRY(run_iterations(call, state));
    for (size_t i = 0; i < carried_count; i++) {
        call->y[i] = nnpar_tensor_retain(state->inputs[FIRST_CARRIED + i]);
    }
    for (size_t i = 0; i < state->scan_output_count; i++) {
        NP_TRY(np_loop_stack_output(call, state, i, 0, &call->y[carried_count + i]));
    }
    return NNPAR_OK;
}

static nnpar_status run_loop(np_call *call)
{
    nnpar_status status = execute_loop(call, call->params);
    np_loop_state_clear(call->params);
    return status;
}

static const char *describe_loop_deviation(const np_call *call)
{
    const nnpar_graph *body = ((const np_loop_state *)call->params)->body;
    const nnpar_value *condition = body->outputs[0].value;
    while (condition && condition->producer && np_node_is_op(condition->producer, "Identity")) {
        condition = nnpar_node_input(condition->producer, 0);
    }
    if (call->in[CONDITION] || condition == body->inputs[CONDITION]) {
        return nullptr;
    }
    return "the node has no condition input; ONNX Runtime still stops when the body's condition is "
           "false, and nnparity follows the specification, which ignores it";
}

static const np_op ops[] = {
    {"Loop", 0, NP_VARIADIC, NP_INTEGER, "body:g", decode_loop, infer_loop, run_loop,
     sizeof(np_loop_state), NP_DYNAMIC_OP | NP_CONTROL_FLOW | NP_DISCONTINUOUS,
     .extra_outputs = NP_VARIADIC, .describe_deviation = describe_loop_deviation,
     .input_roles = {[NP_STRUCTURAL_INPUT] = 1 << 0 | 1 << 1}, .range_rule = NP_RANGE_MIXING},
};

NP_DEFINE_FAMILY(loop, ops);

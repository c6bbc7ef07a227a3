/* Operands that are omitted, exchanged, reordered, or rewired to another tensor. */
#include "faults/edits/node_edit.h"
#include "faults/graph_edit.h"
#include "kernels/data_movement.h"
#include "kernels/elementwise.h"

#include <string.h>

static constexpr size_t MAX_EDITED_INPUTS = 8;
static constexpr int MAX_GATE_COUNT = 4;

static const char *emit_reordered_operand(np_graph_edit *edit)
{
    const np_reordering *settings = edit->hypothesis->settings;
    const np_shape *shape = &edit->call->x[settings->input]->shape;
    const char *operand = edit->inputs[settings->input];
    if (settings->reinterprets) {
        np_shape stored = np_shape_permute(shape, settings->order.axes);
        np_permutation inverse = np_invert_permutation(&settings->order);
        operand =
            np_edit_add_transpose(edit, np_edit_add_reshape(edit, operand, &stored), &inverse);
    } else {
        operand = np_edit_add_transpose(edit, operand, &settings->order);
        operand = np_edit_add_reshape(edit, operand, shape);
    }
    np_edit_node *node = np_edit_copy_node(edit);
    np_edit_set_input(edit, node, settings->input, operand);
    return node->outputs[0];
}

static void add_reordering_hypotheses(const np_edit_generator *generator, size_t input)
{
    np_fault_hypothesis_list *list = generator->list;
    const np_shape *shape = &generator->call->x[input]->shape;
    for (int a = 0; a < shape->rank; a++) {
        for (int b = a + 1; b < shape->rank; b++) {
            bool is_swappable = shape->dims[a] == shape->dims[b] || a == shape->rank - 2;
            if (is_swappable && shape->dims[a] > 1 && shape->dims[b] > 1) {
                np_reordering settings = {input, np_make_swap_permutation(shape->rank, a, b)};
                NP_ADD_HYPOTHESIS(list, NP_CAUSE_NODE_OPERAND, NP_RARE, np_run_reordered, &settings,
                                  "the target reads operand %zu transposed, with the axes %d and "
                                  "%d exchanged",
                                  input, a, b);
                np_set_emit_callback(list, emit_reordered_operand);
            }
        }
    }
    for (int reinterprets = 0; reinterprets < 2 && shape->rank > 3 && shape->dims[1] > 1 &&
                               np_is_data_operand(generator, input);
         reinterprets++) {
        np_reordering settings = {input, np_make_channels_last_permutation(shape->rank),
                                  reinterprets};
        NP_ADD_HYPOTHESIS(list, NP_CAUSE_NODE_OPERAND, NP_RARE, np_run_reordered, &settings,
                          "the target reads operand %zu in the wrong layout: %s", input,
                          reinterprets ? "channels-first data as channels-last"
                                       : "channels-last data as channels-first");
        np_set_emit_callback(list, emit_reordered_operand);
    }
}

/* The target takes gate `order[i]` of the weights for gate i. */
typedef struct {
    int count;
    int order[MAX_GATE_COUNT];
} gate_order;

/* W, R and B have one block of rows for each gate along axis 1, and B has two sets of them. */
static void fill_gate_indices(const gate_order *gates, const np_call *call, size_t input,
                              int64_t *indices)
{
    int64_t block = call->x[1]->shape.dims[1] / gates->count;
    for (int64_t row = 0; row < call->x[input]->shape.dims[1]; row++) {
        int gate = (int)(row / block % gates->count);
        indices[row] = row + (gates->order[gate] - gate) * block;
    }
}

static nnpar_status run_with_gate_order(np_patched_call *patched)
{
    np_call *call = &patched->call;
    for (size_t input = 1; input <= 3 && call->x[input]; input++) {
        const nnpar_tensor *weights = call->x[input];
        size_t count = (size_t)weights->shape.dims[1];
        int64_t *indices;
        nnpar_tensor *reordered;
        NP_CALL_NEW(call, indices, count);
        fill_gate_indices(patched->hypothesis->settings, call, input, indices);
        NP_TRY(np_patched_call_allocate_tensor(patched, weights->nominal, &weights->shape,
                                               &reordered));
        np_gather_slices(call->ctx, weights, 1, indices, count, reordered);
        NP_TRY(np_patched_call_set_input(patched, input, reordered));
    }
    return np_patched_call_run(patched);
}

static const char *emit_gate_order(np_graph_edit *edit)
{
    const char *reordered[4] = {};
    for (size_t input = 1; input <= 3 && edit->call->x[input]; input++) {
        size_t count = (size_t)edit->call->x[input]->shape.dims[1];
        int64_t *indices = np_edit_allocate(edit, count, sizeof *indices);
        if (indices) {
            fill_gate_indices(edit->hypothesis->settings, edit->call, input, indices);
            reordered[input] = np_edit_add_gather(edit, edit->inputs[input], 1, indices, count);
        }
    }
    np_edit_node *node = np_edit_copy_node(edit);
    for (size_t input = 1; input <= 3 && reordered[input]; input++) {
        np_edit_set_input(edit, node, input, reordered[input]);
    }
    return node->outputs[0];
}

static void add_gate_order_hypotheses(const np_edit_generator *generator, const char *gate_names)
{
    int count = (int)strlen(gate_names);
    for (int code = 0; code < 1 << 2 * count; code++) {
        gate_order gates = {count};
        char assumed[MAX_GATE_COUNT + 1] = "";
        for (int i = 0; i < count; i++) {
            gates.order[i] = code >> 2 * i & 3;
            assumed[gates.order[i]] = gate_names[i];
        }
        if (strlen(assumed) == (size_t)count && strcmp(assumed, gate_names) != 0) {
            NP_ADD_HYPOTHESIS(generator->list, NP_CAUSE_NODE_OPERAND, NP_RARE, run_with_gate_order,
                              &gates,
                              "the target reads the gates of the weights in the order %s where "
                              "the model says %s",
                              assumed, gate_names);
            np_set_emit_callback(generator->list, emit_gate_order);
        }
    }
}

static void add_exchange_hypotheses(const np_edit_generator *generator, size_t input, size_t count)
{
    const np_call *call = generator->call;
    for (size_t other = input + 1; other < count; other++) {
        if (call->x[other] && call->x[other]->dtype == call->x[input]->dtype &&
            np_are_shapes_equal(&call->x[other]->shape, &call->x[input]->shape)) {
            np_add_node_edit(
                generator, NP_CAUSE_NODE_OPERAND,
                &(np_node_edit){NP_EDIT_SWAP_INPUTS, .input = input, .other_input = other},
                "the target exchanges the operands %zu and %zu", input, other);
        }
    }
}

void np_generate_operand_edits(const np_edit_generator *generator)
{
    const np_call *call = generator->call;
    size_t count = NP_MIN(call->node->input_count, MAX_EDITED_INPUTS);
    size_t data_count = 0;
    for (size_t i = 0; i < count; i++) {
        data_count += np_is_data_operand(generator, i);
    }
    for (size_t i = 0; i < count; i++) {
        if (!call->x[i]) {
            continue;
        }
        if (i >= (size_t)call->op->min_inputs && call->op->max_inputs != NP_VARIADIC) {
            np_add_node_edit(generator, NP_CAUSE_NODE_OPERAND,
                             &(np_node_edit){NP_EDIT_REMOVE_INPUT, .input = i},
                             "the target ignores the optional operand %zu", i);
        }
        add_exchange_hypotheses(generator, i, count);
        /* Otherwise it is a permutation of the output. */
        if (data_count > 1 || call->op->flags & NP_WEIGHTED_LAYER ||
            !np_is_data_operand(generator, i)) {
            add_reordering_hypotheses(generator, i);
        }
    }
    if (np_call_has_op_type(call, "GRU LSTM")) {
        add_gate_order_hypotheses(generator, np_call_has_op_type(call, "GRU") ? "zrh" : "iofc");
    }
}

static void set_extra_operand(np_fault_hypothesis_list *list, const nnpar_value *value)
{
    if (list->status == NNPAR_OK) {
        list->items[list->count - 1].extra_operand = value;
    }
}

void np_add_rewired_operand(const np_edit_generator *generator, size_t input,
                            const nnpar_value *source)
{
    if (np_add_node_edit(generator, NP_CAUSE_NODE_OPERAND,
                         &(np_node_edit){NP_EDIT_REWIRE_INPUT, .input = input},
                         "the target reads '%s' as operand %zu where the model says '%s'",
                         source->name, input, generator->call->node->inputs[input]->name)) {
        set_extra_operand(generator->list, source);
    }
}

static double subtract(double a, double b)
{
    return a - b;
}

static nnpar_status run_with_late_addend(np_patched_call *patched)
{
    np_call *call = &patched->call;
    const nnpar_tensor *addend = patched->hypothesis->extra_tensor;
    const nnpar_tensor *sum = call->x[0];
    if (!addend || addend->dtype != sum->dtype ||
        !np_are_shapes_equal(&addend->shape, &sum->shape)) {
        return NP_UNSUPPORTED(call, "the addend must have the dtype and shape of input 0");
    }
    nnpar_tensor *difference;
    nnpar_tensor *y;
    NP_TRY(np_patched_call_allocate_tensor(patched, sum->nominal, &sum->shape, &difference));
    np_map_binary(call->ctx, NNPAR_TIER_EXACT, &(np_binary){subtract}, sum, addend, difference);
    NP_TRY(np_patched_call_set_input(patched, 0, difference));
    NP_TRY(np_patched_call_run_to_temporary(patched, &y));
    NP_TRY(np_call_new_tensor(call, y->nominal, &y->shape, &call->y[0]));
    np_map_binary(call->ctx, call->executor->tier, &np_addition, y, addend, call->y[0]);
    return NNPAR_OK;
}

static const char *emit_late_addend(np_graph_edit *edit)
{
    const char *addend = edit->hypothesis->extra_operand->name;
    const char *difference = NP_EDIT_APPLY(edit, "Sub", edit->inputs[0], addend);
    np_edit_node *node = np_edit_copy_node(edit);
    np_edit_set_input(edit, node, 0, difference);
    return NP_EDIT_APPLY(edit, "Add", node->outputs[0], addend);
}

void np_add_late_addend(const np_edit_generator *generator, size_t addend)
{
    const nnpar_node *node = generator->call->node;
    const nnpar_value *value = node->inputs[0]->producer->inputs[addend];
    np_add_hypothesis(generator->list, NP_CAUSE_NODE_OPERAND, NP_RARE, run_with_late_addend,
                      nullptr, 0,
                      "the target adds the residual operand '%s' after the %s where the model "
                      "adds it before",
                      value->name, node->op_type);
    np_set_emit_callback(generator->list, emit_late_addend);
    set_extra_operand(generator->list, value);
}

/* Fault patterns that permute operands, axes, blocks or repetitions. */
#include "faults/generators.h"
#include "kernels/data_movement.h"
#include "ops/params.h"

#include <string.h>

enum {
    MAX_COMMON_INPUT_COUNT = 6,
    MAX_SWAPPED_INPUT_COUNT = 24,
    MAX_PERMUTED_INPUT_COUNT = 5,
    MAX_PERMUTED_RANK = 6
};

/* A permutation of the inputs in [first, last]. SWAP affects only the two ends. */
typedef struct {
    size_t first;
    size_t last;
    enum {
        SWAP,
        REVERSE,
        ROTATE
    } operation;
} input_shuffle;

static void swap_inputs(np_call *call, size_t a, size_t b)
{
    const np_value_info *info = call->in[a];
    call->in[a] = call->in[b];
    call->in[b] = info;
}

static nnpar_status run_with_shuffled_inputs(np_patched_call *patched)
{
    const input_shuffle *settings = patched->hypothesis->settings;
    size_t span = settings->last - settings->first;
    size_t counts[] = {[SWAP] = 1, [REVERSE] = (span + 1) / 2, [ROTATE] = span};
    for (size_t i = 0; i < counts[settings->operation]; i++) {
        swap_inputs(&patched->call,
                    settings->operation == ROTATE ? settings->first : settings->first + i,
                    settings->last - i);
    }
    NP_TRY(np_call_prepare(&patched->call));
    return np_call_run(&patched->call);
}

static nnpar_status run_with_last_input_first(np_patched_call *patched)
{
    for (size_t i = 1; i < patched->call.node->input_count; i++) {
        swap_inputs(&patched->call, 0, i);
    }
    NP_TRY(np_call_prepare(&patched->call));
    return np_call_run(&patched->call);
}

/* Advances to the next permutation in lexicographic order. Returns false after the last. */
static bool advance_permutation(np_permutation *order)
{
    int *axes = order->axes;
    int i = order->rank - 2;
    while (i >= 0 && axes[i] > axes[i + 1]) {
        i--;
    }
    for (int j = order->rank - 1; i >= 0 && j > i; j--) {
        if (axes[j] > axes[i]) {
            np_permutation swap = np_make_swap_permutation(order->rank, i, j);
            *order = np_compose_permutations(order, &swap);
            break;
        }
    }
    for (int a = i + 1, b = order->rank - 1; i >= 0 && a < b; a++, b--) {
        np_permutation swap = np_make_swap_permutation(order->rank, a, b);
        *order = np_compose_permutations(order, &swap);
    }
    return i >= 0;
}

static nnpar_status run_with_permuted_inputs(np_patched_call *patched)
{
    const np_permutation *order = patched->hypothesis->settings;
    const np_value_info *permuted[NNPAR_MAX_RANK];
    for (int i = 0; i < order->rank; i++) {
        permuted[i] = patched->call.in[order->axes[i]];
    }
    for (int i = 0; i < order->rank; i++) {
        patched->call.in[i] = permuted[i];
    }
    NP_TRY(np_call_prepare(&patched->call));
    return np_call_run(&patched->call);
}

/* Skips single swaps and the reversal, which the caller adds. */
static void add_input_permutation_hypotheses(int count, np_fault_hypothesis_list *list)
{
    for (np_permutation order = np_make_identity_permutation(count); advance_permutation(&order);) {
        int moved_count = 0;
        bool is_reversal = true;
        for (int i = 0; i < count; i++) {
            moved_count += order.axes[i] != i;
            is_reversal &= order.axes[i] == count - 1 - i;
        }
        if (moved_count > 2 && !is_reversal) {
            NP_ADD_HYPOTHESIS(list, NP_CAUSE_CONCAT_ORDER, NP_RARE, run_with_permuted_inputs,
                              &order, "the target concatenates the operands in the order %s",
                              np_format_axes(order.axes, count).text);
        }
    }
}

void np_generate_concat_hypotheses(const np_call *call, np_fault_hypothesis_list *list)
{
    size_t count = call->node->input_count;
    np_likelihood likelihood = count <= MAX_COMMON_INPUT_COUNT ? NP_COMMON : NP_RARE;
    for (size_t a = 0; a < count && count <= MAX_SWAPPED_INPUT_COUNT; a++) {
        for (size_t b = a + 1; b < count; b++) {
            NP_ADD_HYPOTHESIS(list, NP_CAUSE_CONCAT_ORDER, likelihood, run_with_shuffled_inputs,
                              (&(input_shuffle){a, b}), "the target swaps the operands %zu and %zu",
                              a, b);
        }
    }
    if (count > 2) {
        NP_ADD_HYPOTHESIS(list, NP_CAUSE_CONCAT_ORDER, NP_COMMON, run_with_shuffled_inputs,
                          (&(input_shuffle){0, count - 1, REVERSE}),
                          "the target concatenates the operands in reverse");
    }
    if (count <= MAX_PERMUTED_INPUT_COUNT) {
        add_input_permutation_hypotheses((int)count, list);
    } else {
        NP_ADD_HYPOTHESIS(list, NP_CAUSE_CONCAT_ORDER, NP_RARE, run_with_shuffled_inputs,
                          (&(input_shuffle){0, count - 1, ROTATE}),
                          "the target moves the first operand to the end");
        np_add_hypothesis(list, NP_CAUSE_CONCAT_ORDER, NP_RARE, run_with_last_input_first, nullptr,
                          0, "the target moves the last operand to the front");
    }
    for (int axis = 0; axis < call->x[0]->shape.rank; axis++) {
        if (axis != *(const int *)call->params) {
            NP_ADD_HYPOTHESIS(list, NP_CAUSE_CONCAT_ORDER, NP_RARE, np_run_with_params, &axis,
                              "the target concatenates along axis %d where the model says %d", axis,
                              *(const int *)call->params);
        }
    }
}

void np_generate_operand_order_hypotheses(const np_call *call, np_fault_hypothesis_list *list)
{
    size_t last = call->node->input_count - 1;
    if (call->x[last]->dtype == call->x[last - 1]->dtype) {
        NP_ADD_HYPOTHESIS(list, NP_CAUSE_ELEMENTWISE_ORDER,
                          np_call_has_op_type(call, "MatMul") ? NP_RARE : NP_COMMON,
                          run_with_shuffled_inputs, (&(input_shuffle){last - 1, last}),
                          "the target swaps the two %s", last > 1 ? "inputs X and Y" : "operands");
    }
}

/* The target's memory layouts of the input and the output. */
typedef struct {
    np_permutation input;
    np_permutation output;
} reshape_layouts;

static nnpar_status run_reshape_in_layout(np_patched_call *patched)
{
    const reshape_layouts *layouts = patched->hypothesis->settings;
    np_call *call = &patched->call;
    np_shape source_shape = np_shape_permute(&call->out[0].shape, layouts->output.axes);
    nnpar_tensor *buffer;
    NP_TRY(np_patched_call_allocate_tensor(patched, call->x[0]->nominal,
                                           &(np_shape){1, {(int64_t)call->x[0]->count}}, &buffer));
    np_transpose_tensor(call->ctx, call->x[0], &call->x[0]->shape, layouts->input.axes, buffer);
    NP_TRY(np_call_new_tensor(call, call->out[0].dtype, &call->out[0].shape, &call->y[0]));
    np_transpose_tensor(call->ctx, buffer, &source_shape,
                        np_invert_permutation(&layouts->output).axes, call->y[0]);
    return NNPAR_OK;
}

static const char *emit_reshape_in_layout(np_graph_edit *edit)
{
    const reshape_layouts *layouts = edit->hypothesis->settings;
    np_shape source_shape = np_shape_permute(&edit->call->out[0].shape, layouts->output.axes);
    np_permutation inverse = np_invert_permutation(&layouts->output);
    const char *buffer = np_edit_add_transpose(edit, edit->inputs[0], &layouts->input);
    return np_edit_add_transpose(edit, np_edit_add_reshape(edit, buffer, &source_shape), &inverse);
}

void np_generate_reshape_hypotheses(const np_call *call, np_fault_hypothesis_list *list)
{
    static const char *const sides[] = {"", "reads its input", "writes its output", "reshapes"};
    int ranks[] = {call->x[0]->shape.rank, call->out[0].shape.rank};
    for (int channels_last = 1; channels_last >= 0; channels_last--) {
        np_permutation (*make_permutation)(int) =
            channels_last ? np_make_channels_last_permutation : np_make_channels_first_permutation;
        for (int side = 1; side <= 3; side++) {
            reshape_layouts layouts = {
                (side & 1 ? make_permutation : np_make_identity_permutation)(ranks[0]),
                (side & 2 ? make_permutation : np_make_identity_permutation)(ranks[1])};
            if ((!(side & 1) || ranks[0] > 2) && (!(side & 2) || ranks[1] > 2)) {
                NP_ADD_HYPOTHESIS(list, NP_CAUSE_RESHAPE_LAYOUT,
                                  channels_last ? NP_COMMON : NP_RARE, run_reshape_in_layout,
                                  &layouts, "the target %s with the %s", sides[side],
                                  channels_last ? "channels last" : "last axis moved to the front");
                np_set_emit_callback(list, emit_reshape_in_layout);
            }
        }
    }
}

static nnpar_status run_with_permutation(np_patched_call *patched)
{
    const np_permutation *order = patched->hypothesis->settings;
    memcpy(patched->call.params, order->axes, sizeof order->axes);
    return np_patched_call_run(patched);
}

static nnpar_status run_as_reshape(np_patched_call *patched)
{
    return np_run_view(&patched->call);
}

static const char *emit_as_reshape(np_graph_edit *edit)
{
    return np_edit_add_reshape(edit, edit->inputs[0], &edit->call->out[0].shape);
}

void np_generate_transpose_hypotheses(const np_call *call, np_fault_hypothesis_list *list)
{
    const np_shape *x = &call->x[0]->shape;
    np_permutation original = {x->rank};
    memcpy(original.axes, call->params, sizeof original.axes);
    np_permutation inverse = np_invert_permutation(&original);
    np_permutation order = np_make_identity_permutation(x->rank);
    do {
        np_shape shape = np_shape_permute(x, order.axes);
        bool has_same_shape = np_are_shapes_equal(&shape, &call->out[0].shape);
        if (!np_is_same_permutation(&order, &original) &&
            (has_same_shape || x->rank <= 4 || np_is_same_permutation(&order, &inverse) ||
             np_is_identity_permutation(&order))) {
            NP_ADD_HYPOTHESIS(list, NP_CAUSE_TRANSPOSE_PERM, has_same_shape ? NP_COMMON : NP_RARE,
                              run_with_permutation, &order,
                              "the target permutes by %s where the model says %s",
                              np_format_axes(order.axes, x->rank).text,
                              np_format_axes(original.axes, x->rank).text);
        }
    } while (x->rank <= MAX_PERMUTED_RANK && advance_permutation(&order));
    np_add_hypothesis(list, NP_CAUSE_TRANSPOSE_PERM, NP_COMMON, run_as_reshape, nullptr, 0,
                      "the target changes only the shape, without transposing the data");
    np_set_emit_callback(list, emit_as_reshape);
}

void np_generate_depth_to_space_hypotheses(const np_call *call, np_fault_hypothesis_list *list)
{
    static const char *const modes[] = {"DCR", "CRD"};
    np_block_params modified = *(const np_block_params *)call->params;
    modified.channels_outermost ^= true;
    NP_ADD_HYPOTHESIS(list, NP_CAUSE_DEPTH_TO_SPACE_MODE, NP_COMMON, np_run_with_params, &modified,
                      "the target uses the order %s where the model says %s",
                      modes[modified.channels_outermost], modes[!modified.channels_outermost]);
}

/* The settings are a uint32_t mask of the axes whose elements are repeated individually. */
static nnpar_status run_elementwise_repeat(np_patched_call *patched)
{
    np_call *call = &patched->call;
    np_shape *repeats = call->params;
    for (int axis = 0; axis < repeats->rank; axis++) {
        const nnpar_tensor *x = call->x[0];
        if (!np_has_axis(*(const uint32_t *)patched->hypothesis->settings, axis)) {
            continue;
        }
        np_shape shape = x->shape;
        shape.dims[axis] *= repeats->dims[axis];
        int64_t *indices;
        nnpar_tensor *repeated;
        NP_CALL_NEW(call, indices, (size_t)shape.dims[axis]);
        for (int64_t i = 0; i < shape.dims[axis]; i++) {
            indices[i] = i / repeats->dims[axis];
        }
        NP_TRY(np_patched_call_allocate_tensor(patched, x->nominal, &shape, &repeated));
        np_gather_slices(call->ctx, x, axis, indices, (size_t)shape.dims[axis], repeated);
        NP_TRY(np_patched_call_set_input(patched, 0, repeated));
        repeats->dims[axis] = 1;
    }
    return np_patched_call_run(patched);
}

static const char *emit_elementwise_repeat(np_graph_edit *edit)
{
    const np_shape *shape = &edit->call->x[0]->shape;
    const np_shape *repeats = edit->call->params;
    const char *y = edit->inputs[0];
    for (int axis = 0; axis < repeats->rank; axis++) {
        bool is_elementwise = np_has_axis(*(const uint32_t *)edit->hypothesis->settings, axis);
        int64_t length = shape->dims[axis] * repeats->dims[axis];
        int64_t *indices = np_edit_allocate(edit, (size_t)length, sizeof *indices);
        for (int64_t i = 0; indices && i < length; i++) {
            indices[i] = is_elementwise ? i / repeats->dims[axis] : i % shape->dims[axis];
        }
        y = repeats->dims[axis] == 1 ? y
                                     : np_edit_add_gather(edit, y, axis, indices, (size_t)length);
    }
    return y;
}

void np_generate_tile_hypotheses(const np_call *call, np_fault_hypothesis_list *list)
{
    const np_shape *repeats = call->params;
    uint32_t repeated_axes = ((1U << repeats->rank) - 1) & ~np_get_unit_axes(repeats);
    NP_ADD_HYPOTHESIS(list, NP_CAUSE_TILE_ORDER, NP_COMMON, run_elementwise_repeat, &repeated_axes,
                      "the target repeats each element where the model repeats the whole tensor");
    np_set_emit_callback(list, emit_elementwise_repeat);
    for (int axis = 0; axis < repeats->rank; axis++) {
        uint32_t axis_mask = 1U << axis;
        if (repeated_axes & axis_mask && repeated_axes != axis_mask) {
            NP_ADD_HYPOTHESIS(
                list, NP_CAUSE_TILE_ORDER, NP_RARE, run_elementwise_repeat, &axis_mask,
                "along axis %d, the target repeats each element where the model repeats the "
                "whole tensor",
                axis);
            np_set_emit_callback(list, emit_elementwise_repeat);
        }
    }
}

/* Fault patterns of a roll that is expressed as a Gather, or as a Concat of two Slices. */
#include "faults/generators.h"
#include "kernels/data_movement.h"

#include <string.h>

typedef enum {
    WRAP,
    CLAMP,
    ZERO
} roll_edge;

/* Output index i reads input index i + shift. */
typedef struct {
    int axis;
    int64_t shift;
    roll_edge edge;
} roll;

typedef struct {
    roll original;
    roll alternative;
} roll_change;

static int64_t get_source_index(roll settings, int64_t index, int64_t length)
{
    int64_t shifted = index + settings.shift;
    return settings.edge == WRAP ? (shifted % length + length) % length
                                 : NP_MIN(NP_MAX(shifted, 0), length - 1);
}

static nnpar_status apply_roll(np_patched_call *patched, roll settings, const nnpar_tensor *x,
                               nnpar_tensor *y)
{
    int64_t length = x->shape.dims[settings.axis];
    int64_t *indices;
    NP_CALL_NEW(&patched->call, indices, (size_t)length);
    for (int64_t i = 0; i < length; i++) {
        indices[i] = get_source_index(settings, i, length);
    }
    np_gather_slices(patched->call.ctx, x, settings.axis, indices, (size_t)length, y);
    size_t slice_bytes =
        (size_t)np_shape_multiply_dims(&x->shape, settings.axis + 1, x->shape.rank) *
        nnpar_dtype_size(x->dtype);
    for (size_t index = 0;
         settings.edge == ZERO && index * slice_bytes < np_tensor_get_byte_size(y); index++) {
        int64_t i = (int64_t)index % length;
        if (indices[i] != i + settings.shift) {
            memset((char *)y->data + index * slice_bytes, 0, slice_bytes);
        }
    }
    return NNPAR_OK;
}

/* Inverting the original roll recovers the source tensor for both the Gather and the Concat form.
 */
static nnpar_status run_with_changed_roll(np_patched_call *patched)
{
    const roll_change *change = patched->hypothesis->settings;
    NP_TRY(np_patched_call_run(patched));
    nnpar_tensor *y = patched->call.y[0];
    nnpar_tensor *unrolled;
    NP_TRY(np_patched_call_allocate_tensor(patched, y->nominal, &y->shape, &unrolled));
    NP_TRY(
        apply_roll(patched, (roll){change->original.axis, -change->original.shift}, y, unrolled));
    return apply_roll(patched, change->alternative, unrolled, y);
}

static const char *emit_roll(np_graph_edit *edit, roll settings, const char *x)
{
    const nnpar_tensor *y = edit->replayed;
    int64_t length = y->shape.dims[settings.axis];
    int64_t *indices = np_edit_allocate(edit, (size_t)length, sizeof *indices);
    for (int64_t i = 0; indices && i < length; i++) {
        indices[i] = get_source_index(settings, i, length);
        indices[i] =
            settings.edge == ZERO && indices[i] != i + settings.shift ? length : indices[i];
    }
    if (settings.edge == ZERO) {
        np_pad_params pad = {};
        pad.end[settings.axis] = 1;
        x = np_emit_pad(edit, x, &y->shape, &pad, 0);
    }
    return np_edit_add_gather(edit, x, settings.axis, indices, (size_t)length);
}

static const char *emit_changed_roll(np_graph_edit *edit)
{
    const roll_change *change = edit->hypothesis->settings;
    const char *unrolled = emit_roll(edit, (roll){change->original.axis, -change->original.shift},
                                     np_edit_copy_node(edit)->outputs[0]);
    return emit_roll(edit, change->alternative, unrolled);
}

/* Returns a shift in [1, length - 1], or 0 if the node is not a roll. */
static int64_t detect_roll_shift(const np_call *call, int axis)
{
    int64_t length = call->out[0].shape.dims[axis];
    if (np_call_has_op_type(call, "Concat")) {
        const nnpar_node *tail = call->node->inputs[0]->producer;
        const nnpar_node *head =
            call->node->input_count == 2 ? call->node->inputs[1]->producer : nullptr;
        bool is_roll = head && tail && np_node_is_op(tail, "Slice") &&
                       np_node_is_op(head, "Slice") && tail->inputs[0] == head->inputs[0];
        return is_roll ? call->x[1]->shape.dims[axis] : 0;
    }
    const nnpar_tensor *indices = call->x[1];
    if (indices->shape.rank != 1 || (int64_t)indices->count != call->x[0]->shape.dims[axis]) {
        return 0;
    }
    int64_t shift = (np_tensor_get_int(indices, 0) + length) % length;
    for (int64_t i = 0; i < length; i++) {
        if ((np_tensor_get_int(indices, (size_t)i) + length) % length != (i + shift) % length) {
            return 0;
        }
    }
    return shift;
}

static void add_roll_hypothesis(np_fault_hypothesis_list *list, np_likelihood likelihood,
                                roll original, roll alternative, const char *action)
{
    NP_ADD_HYPOTHESIS(list, NP_CAUSE_GATHER_SHIFT, likelihood, run_with_changed_roll,
                      (&(roll_change){original, alternative}),
                      "the target %s the roll by %lld along axis %d", action,
                      (long long)original.shift, original.axis);
    np_set_emit_callback(list, emit_changed_roll);
}

static void add_roll_hypotheses(const np_shape *shape, roll original,
                                np_fault_hypothesis_list *list)
{
    int axis = original.axis;
    int64_t length = shape->dims[axis];
    int64_t complementary_shift =
        original.shift > 0 ? original.shift - length : original.shift + length;
    np_likelihood complementary_likelihood =
        complementary_shift == -original.shift ? NP_COMMON : NP_RARE;
    add_roll_hypothesis(list, NP_COMMON, original, (roll){axis, -original.shift}, "reverses");
    add_roll_hypothesis(list, NP_COMMON, original, (roll){axis, 0}, "drops");
    add_roll_hypothesis(list, NP_COMMON, original, (roll){axis, original.shift, CLAMP},
                        "repeats the edge instead of wrapping around in");
    add_roll_hypothesis(list, complementary_likelihood, original,
                        (roll){axis, complementary_shift, CLAMP}, "clamps the indices of");
    add_roll_hypothesis(list, NP_RARE, original, (roll){axis, original.shift, ZERO},
                        "shifts in zeros instead of wrapping around in");
    add_roll_hypothesis(list, NP_RARE, original, (roll){axis, complementary_shift, ZERO},
                        "outputs zeros for the indices that wrap around in");
    add_roll_hypothesis(list, NP_RARE, original, (roll){axis, original.shift + 1}, "adds one to");
    add_roll_hypothesis(list, NP_RARE, original, (roll){axis, original.shift - 1},
                        "subtracts one from");
    for (int other_axis = 0; other_axis < shape->rank; other_axis++) {
        for (int i = 0; i < 2 && other_axis != axis && shape->dims[other_axis] > 1; i++) {
            NP_ADD_HYPOTHESIS(
                list, NP_CAUSE_GATHER_SHIFT, i == 0 ? NP_COMMON : NP_RARE, run_with_changed_roll,
                (&(roll_change){original,
                                {other_axis, i == 0 ? original.shift : complementary_shift}}),
                "the target rolls axis %d where the model says %d", other_axis, axis);
            np_set_emit_callback(list, emit_changed_roll);
        }
    }
}

void np_generate_roll_hypotheses(const np_call *call, np_fault_hypothesis_list *list)
{
    int axis = *(const int *)call->params;
    const np_shape *shape = &call->out[0].shape;
    int64_t shift = shape->rank == call->x[0]->shape.rank ? detect_roll_shift(call, axis) : 0;
    if (shift > 0) {
        add_roll_hypotheses(
            shape, (roll){axis, 2 * shift < shape->dims[axis] ? shift : shift - shape->dims[axis]},
            list);
    }
    for (int other_axis = 0;
         np_call_has_op_type(call, "Gather") && other_axis < call->x[0]->shape.rank; other_axis++) {
        if (other_axis != axis) {
            NP_ADD_HYPOTHESIS(list, NP_CAUSE_GATHER_SHIFT, NP_RARE, np_run_with_params, &other_axis,
                              "the target gathers along axis %d where the model says %d",
                              other_axis, axis);
        }
    }
}

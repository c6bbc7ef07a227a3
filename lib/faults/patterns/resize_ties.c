/* A nearest Resize whose coordinates are computed in float32, so that an exact tie between two
 * input elements goes to either. */
#include "faults/generators.h"
#include "faults/graph_edit.h"
#include "kernels/data_movement.h"
#include "kernels/resize.h"

static nnpar_status plan_axis(const np_call *call, np_coordinate_formula formula, int axis,
                              np_resampling *table, bool *is_changed)
{
    NP_TRY(np_plan_resampling(call->ctx, &call->executor->arena, call->params, axis,
                              call->x[0]->shape.dims[axis], call->out[0].shape.dims[axis], table));
    for (int64_t position = 0; position < table->out && !table->identity; position++) {
        int64_t source = np_get_float32_nearest_index(call->params, axis, table->in, table->out,
                                                      formula, position);
        *is_changed |= source != table->sources[position];
        table->sources[position] = source;
    }
    return NNPAR_OK;
}

static nnpar_status run_in_float32(np_patched_call *patched)
{
    np_call *call = &patched->call;
    const np_coordinate_formula *formula = patched->hypothesis->settings;
    const nnpar_tensor *x = call->x[0];
    for (int axis = 0; axis < x->shape.rank; axis++) {
        np_resampling table;
        NP_TRY(plan_axis(call, *formula, axis, &table, &(bool){}));
        if (!table.identity) {
            np_shape shape = x->shape;
            nnpar_tensor *y;
            shape.dims[axis] = table.out;
            NP_TRY(np_patched_call_allocate_tensor(patched, x->nominal, &shape, &y));
            np_gather_slices(call->ctx, x, axis, table.sources, (size_t)table.out, y);
            x = y;
        }
    }
    call->y[0] = nnpar_tensor_retain(x);
    return NNPAR_OK;
}

static const char *emit_in_float32(np_graph_edit *edit)
{
    const np_coordinate_formula *formula = edit->hypothesis->settings;
    const char *y = edit->inputs[0];
    for (int axis = 0; axis < edit->call->x[0]->shape.rank; axis++) {
        np_resampling table;
        if (np_edit_check(edit, plan_axis(edit->call, *formula, axis, &table, &(bool){})) &&
            !table.identity) {
            y = np_edit_add_gather(edit, y, axis, table.sources, (size_t)table.out);
        }
    }
    return y;
}

void np_generate_resize_tie_hypotheses(const np_call *call, np_fault_hypothesis_list *list)
{
    static const char *const descriptions[] = {
        [NP_DIVIDE_BY_SCALE] = "divides each position by the scale",
        [NP_MULTIPLY_BY_RECIPROCAL] = "multiplies each position by the scale's reciprocal",
        [NP_MULTIPLY_BY_LENGTH_RATIO] = "multiplies each position by the ratio of the lengths"};
    const nnpar_resize_params *params = call->params;
    if (params->mode != NNPAR_RESIZE_NEAREST || !np_has_float32_formulas(params->coordinates)) {
        return;
    }
    for (np_coordinate_formula formula = 0; formula < NP_COUNT(descriptions); formula++) {
        bool is_changed = false;
        for (int axis = 0; axis < call->x[0]->shape.rank && list->status == NNPAR_OK; axis++) {
            np_resampling table;
            list->status = plan_axis(call, formula, axis, &table, &is_changed);
        }
        if (is_changed) {
            NP_ADD_HYPOTHESIS(list, NP_CAUSE_RESIZE_COORDINATES, NP_RARE, run_in_float32, &formula,
                              "the target %s in float32, so it rounds some ties between two input "
                              "elements the other way",
                              descriptions[formula]);
            np_set_emit_callback(list, emit_in_float32);
        }
    }
}

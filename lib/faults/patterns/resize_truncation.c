/* A Resize that converts its source coordinate to an index by truncation instead of floor(), so
 * that the taps of a negative coordinate start one element too late. */
#include "faults/generators.h"
#include "faults/graph_edit.h"
#include "kernels/resize.h"

/* Plans one axis. `*is_changed` is set if it has a negative coordinate. */
static nnpar_status plan_truncated_axis(const np_call *call, int axis, np_resampling *table,
                                        bool *is_changed)
{
    NP_TRY(np_plan_resampling(call->ctx, &call->executor->arena, call->params, axis,
                              call->x[0]->shape.dims[axis], call->out[0].shape.dims[axis], table));
    int64_t taps = table->taps;
    for (int64_t o = 0; o < table->out && !table->identity && table->in > 1; o++) {
        int64_t *sources = &table->sources[o * taps];
        if (sources[taps / 2] == 0) { /* the tap after the coordinate */
            *is_changed = true;
            for (int64_t tap = taps / 2; tap < taps; tap++) {
                sources[tap] = NP_MIN(tap - taps / 2 + 1, table->in - 1);
            }
        }
    }
    return NNPAR_OK;
}

static void resample_axis(const np_resampling *table, int64_t inner, const float *x,
                          nnpar_tensor *y)
{
    float *values = y->data;
    for (int64_t line = 0; line * inner < (int64_t)y->count; line++) {
        const float *source = x + line / table->out * table->in * inner;
        int64_t first = line % table->out * table->taps;
        for (int64_t tap = first; tap < first + table->taps; tap++) {
            for (int64_t i = 0; i < inner; i++) {
                values[line * inner + i] +=
                    (float)table->weights[tap] * source[table->sources[tap] * inner + i];
            }
        }
    }
}

static nnpar_status run_truncated_resize(np_patched_call *patched)
{
    np_call *call = &patched->call;
    const nnpar_tensor *x = call->x[0];
    for (int axis = 0; axis < x->shape.rank; axis++) {
        np_resampling table;
        NP_TRY(plan_truncated_axis(call, axis, &table, &(bool){}));
        if (!table.identity) {
            np_shape shape = x->shape;
            nnpar_tensor *y;
            shape.dims[axis] = table.out;
            NP_TRY(np_patched_call_allocate_zeros(patched, x->nominal, &shape, &y));
            resample_axis(&table, np_shape_multiply_dims(&shape, axis + 1, shape.rank), x->data, y);
            x = y;
        }
    }
    call->y[0] = nnpar_tensor_retain(x);
    return NNPAR_OK;
}

/* Each resized axis becomes a product with the matrix of its taps. */
static const char *emit_truncated_resize(np_graph_edit *edit)
{
    const nnpar_tensor *x = edit->call->x[0];
    const char *result = edit->inputs[0];
    for (int axis = 0; axis < x->shape.rank; axis++) {
        np_resampling table;
        if (!np_edit_check(edit, plan_truncated_axis(edit->call, axis, &table, &(bool){})) ||
            table.identity) {
            continue;
        }
        double *matrix = np_edit_allocate(edit, (size_t)(table.in * table.out), sizeof *matrix);
        for (int64_t tap = 0; matrix && tap < table.out * table.taps; tap++) {
            matrix[table.sources[tap] * table.out + tap / table.taps] += table.weights[tap];
        }
        const char *weights =
            np_edit_add_values(edit, x->nominal, &(np_shape){2, {table.in, table.out}}, matrix);
        np_permutation swap = np_make_swap_permutation(x->shape.rank, axis, x->shape.rank - 1);
        result = NP_EDIT_APPLY(edit, "MatMul", np_edit_add_transpose(edit, result, &swap), weights);
        result = np_edit_add_transpose(edit, result, &swap);
    }
    return result;
}

void np_generate_truncated_resize_hypothesis(const np_call *call, np_fault_hypothesis_list *list)
{
    const nnpar_resize_params *params = call->params;
    bool applies = params->mode != NNPAR_RESIZE_NEAREST && !params->antialias &&
                   !np_is_resize_end_aligned(params->coordinates) &&
                   call->x[0]->dtype == NNPAR_FLOAT32;
    bool is_changed = false;
    for (int axis = 0; applies && axis < call->x[0]->shape.rank && list->status == NNPAR_OK;
         axis++) {
        np_resampling table;
        list->status = plan_truncated_axis(call, axis, &table, &is_changed);
    }
    if (is_changed) {
        np_add_hypothesis(list, NP_CAUSE_RESIZE_COORDINATES, NP_COMMON, run_truncated_resize,
                          nullptr, 0,
                          "the target truncates a negative source coordinate toward zero where "
                          "the model takes its floor, so the first rows and columns are wrong");
        np_set_emit_callback(list, emit_truncated_resize);
    }
}

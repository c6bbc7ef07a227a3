/* Helpers of the fault patterns that are inferred from values. */
#include "faults/patterns/value_patterns.h"

#include "core/cleanup.h"

nnpar_status np_run_for_rewrite(np_patched_call *patched, const np_shape *shape,
                                const nnpar_tensor **original)
{
    np_call *call = &patched->call;
    NP_TRY(np_patched_call_run(patched));
    NP_AUTO(tensor) *y = NP_STEAL(call->y[0]);
    if (!y || y->dtype != NNPAR_FLOAT32 || y->count == 0 ||
        (shape && !np_are_shapes_equal(shape, &y->shape))) {
        return NP_UNSUPPORTED(call, "output 0 must be a nonempty float32 tensor of shape %s",
                              shape ? NP_SHAPE_TEXT(shape) : "any");
    }
    NP_TRY(np_tensor_list_add(call->ctx, &patched->temporaries, y));
    *original = y;
    return np_call_new_tensor(call, y->nominal, &y->shape, &call->y[0]);
}

void np_add_value_hypothesis(np_fault_hypothesis_list *list, np_fault_hypothesis hypothesis,
                             size_t size, np_text *detail)
{
    NP_AUTO_FREE char *text = nullptr;
    nnpar_status status = np_text_finish(detail, &text);
    list->status = list->status == NNPAR_OK ? status : list->status;
    np_add_hypothesis(list, hypothesis.kind, NP_FITTED, hypothesis.run, hypothesis.settings, size,
                      "%s", text ? text : "");
    np_set_emit_callback(list, hypothesis.emit);
}

void np_add_fitted_values(np_fault_hypothesis_list *list, np_fit_parameters parameters,
                          const double *values)
{
    np_add_fit_parameters(list, &parameters, nullptr);
    if (list->status == NNPAR_OK) {
        memcpy(list->items[list->count - 1].fit_parameters.values, values,
               np_count_fit_parameters(&parameters) * sizeof *values);
    }
}

void np_append_index_ranges(np_text *text, const char *noun, const bool *flags, int64_t count)
{
    constexpr int max_range_count = 6;
    int range_count = 0;
    size_t set_count = 0;
    for (int64_t i = 0; i < count; i++) {
        set_count += flags[i];
    }
    np_text_printf(text, "%s%s ", noun, np_get_plural_suffix(set_count));
    for (int64_t first = 0; first < count; first++) {
        if (!flags[first]) {
            continue;
        }
        if (range_count == max_range_count) {
            np_text_printf(text, ", ...");
            return;
        }
        int64_t last = first;
        while (last + 1 < count && flags[last + 1]) {
            last++;
        }
        np_text_printf(text, "%s%lld", range_count++ > 0 ? ", " : "", (long long)first);
        if (last > first) {
            np_text_printf(text, " to %lld", (long long)last);
        }
        first = last;
    }
}

const char *np_get_slice_noun(int rank, int axis)
{
    static const char *const nouns[] = {"batch item", "channel", "row", "column"};
    return rank == 4 ? nouns[axis] : "position";
}

/* Combines two input faults into one hypothesis. */
#include "faults/host/host_faults.h"

typedef struct {
    np_fault_hypothesis faults[2];
} pair_settings;

/* Returns the position of a kind in a preprocessing pipeline, or -1. */
static int get_pipeline_index(np_cause_kind kind)
{
    static const np_cause_kind pipeline[] = {
        NP_CAUSE_INPUT_COLOR_SPACE, NP_CAUSE_INPUT_GEOMETRY,      NP_CAUSE_INPUT_CHANNEL_ORDER,
        NP_CAUSE_INPUT_SIGNEDNESS,  NP_CAUSE_INPUT_NORMALIZATION, NP_CAUSE_INPUT_LAYOUT,
        NP_CAUSE_TENSOR_PERMUTATION};
    for (int i = 0; i < (int)NP_COUNT(pipeline); i++) {
        if (pipeline[i] == kind) {
            return i;
        }
    }
    return -1;
}

static const char *emit_pair(np_graph_edit *edit)
{
    const np_fault_hypothesis *pair = edit->hypothesis;
    const pair_settings *settings = pair->settings;
    const char *input = edit->inputs[0];
    for (size_t i = 0; i < NP_COUNT(settings->faults); i++) {
        edit->hypothesis = &settings->faults[i];
        edit->inputs[0] = settings->faults[i].emit(edit);
    }
    const char *output = edit->inputs[0];
    edit->hypothesis = pair;
    edit->inputs[0] = input;
    return output;
}

static bool can_combine(const np_fault_hypothesis *hypothesis)
{
    return hypothesis->emit && hypothesis->emit != emit_pair &&
           hypothesis->fit_parameters.count == 0 && get_pipeline_index(hypothesis->kind) >= 0;
}

void np_add_fault_pair(const np_fault_hypothesis *a, const np_fault_hypothesis *b,
                       np_fault_hypothesis_list *list)
{
    if (!can_combine(a) || !can_combine(b) || a->kind == b->kind) {
        return;
    }
    bool is_ordered = get_pipeline_index(a->kind) < get_pipeline_index(b->kind);
    const np_fault_hypothesis *first = is_ordered ? a : b;
    const np_fault_hypothesis *second = is_ordered ? b : a;
    if (first->kind == NP_CAUSE_INPUT_CHANNEL_ORDER && np_add_swapped_normalization(second, list)) {
        return;
    }
    /* A kind that `convert --fix` compensates would suggest that it covers both. */
    double parameters[NP_MAX_INPUT_TRANSFORM_PARAMETERS];
    np_cause_kind kind =
        np_encode_input_transform(first, parameters) > 0 ? second->kind : first->kind;
    NP_ADD_HYPOTHESIS(list, kind, NP_RARE, np_run_emitted_nodes,
                      (&(pair_settings){{*first, *second}}), "two faults at once: %s; and %s",
                      first->detail, second->detail);
    np_set_emit_callback(list, emit_pair);
}

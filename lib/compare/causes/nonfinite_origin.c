/* Explains NaN or Inf in a dump whose layers all agree. A value that underflows to 0 is within the
 * tolerance, and the division by it is right, so only a region with both nodes diverges. */
#include "compare/causes/explain.h"
#include "core/cleanup.h"

static constexpr int MAX_EXTENSIONS = 6;

/* Extends the current region by the layers that it reads. `hidden` is indexed by value. */
static void hide_region_inputs(np_comparer *comparer, np_layer_record **hidden)
{
    for (size_t i = 0; i < comparer->region.step_count; i++) {
        const np_plan_step *step = &comparer->plan.steps[comparer->region.steps[i]];
        for (size_t k = 0; k < step->read_count; k++) {
            const nnpar_value *read = step->reads[k];
            if (read && read->producer && comparer->states[read->index].substituted_layer) {
                hidden[read->index] = NP_STEAL(comparer->states[read->index].substituted_layer);
            }
        }
    }
}

static nnpar_status search_extended_region(np_comparer *comparer, np_layer_record *record,
                                           np_layer_record **hidden)
{
    np_find_layer_region(comparer, record->layer.value);
    for (int i = 0; i < MAX_EXTENSIONS; i++) {
        NP_CLEANUP(np_layer_check_clear) np_layer_check check = {};
        hide_region_inputs(comparer, hidden);
        NP_TRY(np_open_layer(comparer, record, &check));
        if (check.shape_matches && check.isolated.nonfinite_mismatches > 0) {
            return np_prove_layer_cause(&check);
        }
    }
    return NNPAR_OK;
}

nnpar_status np_prove_nonfinite_origin(np_comparer *comparer)
{
    nnpar_comparison *result = comparer->result;
    np_layer_record *record = result->layers;
    np_layer_record *end = result->layers + result->layer_count;
    while (record < end && !comparer->states[record->layer.value->index].has_nonfinite) {
        record++;
    }
    if (record == end || !record->layer.value->producer) {
        return NNPAR_OK;
    }
    NP_AUTO_FREE np_layer_record **hidden = nullptr;
    NP_NEW(comparer->ctx, hidden, result->graph->value_count);
    nnpar_status status = search_extended_region(comparer, record, hidden);
    for (size_t i = 0; i < result->graph->value_count; i++) {
        if (hidden[i]) {
            comparer->states[i].substituted_layer = hidden[i];
        }
    }
    return status;
}

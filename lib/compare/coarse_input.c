#include "compare/coarse_input.h"

#include "core/cleanup.h"
#include "numerics/thresholds.h"

/* As for a dump's text, rounding within the tolerance of 16-bit floats is accepted. Integers such
 * as pixels are usually exact, so their rounding must never excuse an error. */
static bool is_coarse_input(const nnpar_feed *feed, size_t index)
{
    if (!feed->text_roundings || !feed->tensors[index]) {
        return false;
    }
    const np_text_rounding *rounding = &feed->text_roundings[index];
    return rounding->min_step >= 1 || np_estimate_text_error(rounding, feed->tensors[index]) >
                                          np_get_tolerance((np_number_format){NP_FORMAT_FLOAT16});
}

bool np_has_coarse_input(const nnpar_feed *feed)
{
    for (size_t i = 0; i < feed->graph->input_count; i++) {
        if (is_coarse_input(feed, feed->graph->inputs[i]->index)) {
            return true;
        }
    }
    return false;
}

/* `is_coarse` is indexed by value. A dumped input replaces the fed one, unless it is rounded too.
 */
static const nnpar_value *find_coarse_operand(np_comparer *comparer, const nnpar_value *value,
                                              const bool *is_coarse)
{
    np_find_layer_region(comparer, value);
    for (size_t i = 0; i < comparer->region.step_count; i++) {
        const np_plan_step *step = &comparer->plan.steps[comparer->region.steps[i]];
        for (size_t k = 0; k < step->read_count; k++) {
            const nnpar_value *read = step->reads[k];
            if (read && is_coarse[read->index] &&
                (!comparer->states[read->index].substituted_layer ||
                 comparer->states[read->index].text_rounding.max_step > 0)) {
                return read;
            }
        }
    }
    return is_coarse[value->index] ? value : nullptr;
}

nnpar_status np_mark_coarse_input_layers(np_comparer *comparer)
{
    const nnpar_graph *graph = comparer->feed->graph;
    nnpar_comparison *result = comparer->result;
    if (!np_has_coarse_input(comparer->feed)) {
        return NNPAR_OK;
    }
    NP_AUTO_FREE bool *is_coarse = nullptr;
    NP_NEW(comparer->ctx, is_coarse, graph->value_count);
    for (size_t i = 0; i < graph->input_count; i++) {
        is_coarse[graph->inputs[i]->index] =
            is_coarse_input(comparer->feed, graph->inputs[i]->index);
    }
    for (np_layer_record *record = result->layers; record < result->layers + result->layer_count;
         record++) {
        nnpar_layer *layer = &record->layer;
        bool has_accepted_error = layer->state != NNPAR_LAYER_DIVERGES && layer->isolated &&
                                  comparer->states[layer->value->index].is_pending;
        const nnpar_value *input =
            has_accepted_error ? find_coarse_operand(comparer, layer->value, is_coarse) : nullptr;
        if (input) {
            layer->state = NNPAR_LAYER_UNCHECKED;
            record->reason = NP_REASON_COARSE_TEXT;
            NP_ALLOCATED(comparer->ctx, layer->note,
                         np_arena_format(comparer->ctx, &result->arena,
                                         "the text of the input '%s' has too few digits to test it",
                                         input->name));
        }
    }
    return NNPAR_OK;
}

/* A proof leaves no residual for the input's rounding, unless a lower precision takes it up. */
bool np_is_exact_input_confirmed(const nnpar_comparison *exact, const nnpar_comparison *rounded)
{
    if (np_has_unproven_finding(exact)) {
        return false;
    }
    if (exact->finding_count > 0) {
        return exact->precision == NNPAR_FLOAT32 || rounded->finding_count > 0;
    }
    return exact->verdict != NNPAR_VERDICT_INCONCLUSIVE && exact->minor_finding_count == 0 &&
           rounded->finding_count == 0;
}

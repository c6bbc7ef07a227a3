/* Decides the verdict from a comparison's records. */
#include "compare/summary/verdict_rule.h"

#include "numerics/thresholds.h"

np_output_state np_get_output_state(const np_layer_record *record, np_output_state task_state,
                                    bool has_verified_layer)
{
    if (task_state != NP_OUTPUT_PASSES || record->layer.state != NNPAR_LAYER_UNCHECKED) {
        return task_state;
    }
    /* No other dump would let the layer test decide these, so the task does. */
    bool is_inherent =
        record->reason == NP_REASON_UNSTABLE_ORDER || record->reason == NP_REASON_EXCESSIVE_NOISE;
    return is_inherent && has_verified_layer ? NP_OUTPUT_PASSES : NP_OUTPUT_UNCHECKED;
}

bool np_has_verified_layer(const nnpar_comparison *result)
{
    for (size_t i = 0; i < result->layer_count; i++) {
        const nnpar_layer *layer = &result->layers[i].layer;
        if (layer->state != NNPAR_LAYER_UNCHECKED && layer->span > 0) {
            return true;
        }
    }
    return false;
}

const np_layer_record *np_find_layer_record(const nnpar_comparison *result,
                                            const nnpar_value *value)
{
    for (size_t i = result->layer_count; i-- > 0;) {
        if (result->layers[i].layer.value == value) {
            return &result->layers[i];
        }
    }
    return nullptr;
}

static const nnpar_value *find_output(const nnpar_comparison *result, np_output_state state)
{
    for (size_t i = 0; i < result->output_count; i++) {
        if (result->outputs[i].state == state) {
            return result->outputs[i].value;
        }
    }
    return nullptr;
}

const nnpar_value *np_find_unchecked_layer(const nnpar_comparison *result,
                                           np_undecidable_reason reason)
{
    for (size_t i = 0; i < result->layer_count; i++) {
        const np_layer_record *record = &result->layers[i];
        if (record->layer.state == NNPAR_LAYER_UNCHECKED &&
            (reason == NP_REASON_NONE || record->reason == reason)) {
            return record->layer.value;
        }
    }
    return nullptr;
}

/* The target then ran on another signal than the model, so outputs that pass do so by chance. */
static const nnpar_value *find_saturated_input(const nnpar_comparison *result)
{
    for (size_t i = 0; i < result->layer_count; i++) {
        const np_layer_record *record = &result->layers[i];
        if (record->clipped && !record->layer.value->producer &&
            record->isolated.relative > NP_EXCESSIVE_ERROR) {
            return record->layer.value;
        }
    }
    return nullptr;
}

np_verdict_decision np_decide_verdict(const nnpar_comparison *result,
                                      const np_coverage_facts *coverage)
{
    if (result->finding_count > 0 || find_output(result, NP_OUTPUT_FAILS)) {
        return (np_verdict_decision){NNPAR_VERDICT_DIVERGED};
    }
    bool is_strict = !coverage->allows_missing_outputs;
    const struct {
        np_coverage_gap gap;
        const nnpar_value *value;
        bool applies_without_value;
    } gaps[] = {
        {NP_GAP_UNCHECKED_LAYER, np_find_unchecked_layer(result, NP_REASON_COARSE_TEXT)},
        {NP_GAP_UNKNOWN_PRECISION, np_find_unchecked_layer(result, NP_REASON_UNKNOWN_PRECISION)},
        {NP_GAP_CONTRADICTED_LAYER, np_find_unchecked_layer(result, NP_REASON_CONTRADICTED)},
        {NP_GAP_UNCHECKED_LAYER, np_find_unchecked_layer(result, NP_REASON_UNCERTAIN_SCALE)},
        {NP_GAP_UNCHECKED_LAYER, np_find_unchecked_layer(result, NP_REASON_HIDDEN_SATURATION)},
        {NP_GAP_SATURATED_INPUT, find_saturated_input(result)},
        {NP_GAP_NONFINITE_VALUE, coverage->nonfinite_value},
        {NP_GAP_NAN_OUTPUT, coverage->nan_output},
        {NP_GAP_MISSING_OUTPUT, is_strict ? find_output(result, NP_OUTPUT_MISSING) : nullptr},
        {NP_GAP_UNSUPPORTED_NODE, nullptr, is_strict && coverage->unsupported_reason},
        {NP_GAP_CONSTANT_INPUT, nullptr, coverage->unexercised_operators != nullptr},
        {NP_GAP_UNCHECKED_LAYER, is_strict ? find_output(result, NP_OUTPUT_UNCHECKED) : nullptr},
        {NP_GAP_UNCHECKED_LAYER, np_has_verified_layer(result)
                                     ? nullptr
                                     : np_find_unchecked_layer(result, NP_REASON_NONE)}};
    for (size_t i = 0; i < NP_COUNT(gaps); i++) {
        if (gaps[i].value || gaps[i].applies_without_value) {
            return (np_verdict_decision){NNPAR_VERDICT_INCONCLUSIVE, gaps[i].gap, gaps[i].value};
        }
    }
    return (np_verdict_decision){result->precision == NNPAR_FLOAT32 ? NNPAR_VERDICT_MATCH
                                                                    : NNPAR_VERDICT_NOISE};
}

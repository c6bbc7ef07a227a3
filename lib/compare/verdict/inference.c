/* Stages 2 to 4 in order: determines the numerics, and tests the layers under them. */
#include "compare/verdict/inference.h"

#include "core/cleanup.h"
#include "numerics/thresholds.h"

/* A layer may have weights of its own format, such as 4 bits among 8. A declared scheme is their
 * limit, even if the rule of most layers is finer. */
static nnpar_status try_own_weight_rule(const np_layer_check *check, np_layer_result *result)
{
    np_comparer *comparer = check->comparer;
    np_numerics numerics = {comparer->numerics.scheme};
    np_layer_result retest;
    if (comparer->options.precision) {
        numerics.scheme.weights = comparer->declared_scheme.weights;
    } else if (comparer->region.weighted_count == 1) {
        NP_TRY(np_find_weight_rule(check, nullptr, 1, &numerics.scheme, &numerics.has_rule));
    }
    if (!numerics.has_rule && np_have_same_weights(&numerics.scheme, &comparer->numerics.scheme)) {
        return NNPAR_OK;
    }
    NP_TRY(np_test_layer(check, &numerics, &retest));
    if (retest.deviation.severity < result->deviation.severity) {
        *result = retest;
        NP_ALLOCATED(comparer->ctx, comparer->states[check->value->index].weight_rule,
                     np_arena_copy(comparer->ctx, &comparer->arena, &numerics.scheme,
                                   sizeof numerics.scheme));
    }
    return NNPAR_OK;
}

/* In a region with several weight tensors, each that has 4 bits among 8 leaves its own pattern. */
static nnpar_status try_4_bit_weights(const np_layer_check *check, np_layer_result *result)
{
    np_comparer *comparer = check->comparer;
    bool has_changed = false;
    for (size_t i = 0; i < comparer->region.step_count; i++) {
        const nnpar_node *node = comparer->plan.steps[comparer->region.steps[i]].node;
        for (size_t k = 0; k < node->input_count && np_node_type_has_flag(node, NP_WEIGHTED_LAYER);
             k++) {
            const nnpar_value *weights = node->inputs[k];
            np_scheme scheme = comparer->numerics.scheme;
            bool is_found = false;
            NP_TRY(weights && !np_is_data_dependent(comparer, weights) &&
                           !np_input_has_role(node, k, NP_BIAS_INPUT)
                       ? np_find_weight_rule(check, weights, 1, &scheme, &is_found)
                       : NNPAR_OK);
            if (is_found) {
                comparer->states[weights->index].own_weights = scheme.weights;
                has_changed = comparer->region.has_own_weights = true;
            }
        }
    }
    return has_changed ? np_test_layer(check, &comparer->numerics, result) : NNPAR_OK;
}

/* Gets up to NP_MAX_SEARCH_DEPTH rounded operands of the current region. The target may not have
 * read them: a fused or float consumer reads a tensor before it is rounded and saturated, and an
 * unnamed tensor may be a copy of a similar layer. */
static size_t list_rounded_operands(const np_comparer *comparer, np_layer_record **operands)
{
    size_t count = 0;
    for (size_t i = 0; i < comparer->region.step_count; i++) {
        const np_plan_step *step = &comparer->plan.steps[comparer->region.steps[i]];
        for (size_t k = 0; k < step->read_count && count < NP_MAX_SEARCH_DEPTH; k++) {
            const np_value_state *state =
                step->reads[k] ? &comparer->states[step->reads[k]->index] : nullptr;
            if (state && state->substituted_layer && state->is_pending &&
                state->substituted_layer->layer.state == NNPAR_LAYER_AGREES) {
                operands[count++] = state->substituted_layer;
            }
        }
    }
    return count;
}

/* Retests the layer with `operand` recomputed instead of dumped. The longer region has more noise,
 * so the result counts only if most of the largest error is gone too. */
static nnpar_status try_recomputed_operand(np_comparer *comparer, np_layer_record *record,
                                           np_layer_record *operand)
{
    NP_CLEANUP(np_layer_check_clear) np_layer_check check = {};
    np_numerics numerics = np_get_layer_numerics(comparer, record->layer.value);
    np_value_state *operand_state = &comparer->states[operand->layer.value->index];
    double max_peak =
        comparer->states[record->layer.value->index].result.peak / NP_CONSISTENT_RATIO;
    np_layer_result result;
    operand_state->substituted_layer = nullptr;
    nnpar_status status = np_open_layer(comparer, record, &check);
    bool is_nearer = status == NNPAR_OK && check.shape_matches &&
                     np_get_relative_error(&check.isolated.total) < record->isolated.relative;
    status = is_nearer ? np_test_layer(&check, &numerics, &result) : status;
    if (status == NNPAR_OK && is_nearer && result.deviation.severity == NP_CONSISTENT &&
        result.reason == NP_REASON_NONE && result.peak < max_peak) {
        record->layer.span = comparer->region.span;
        status = np_record_layer_result(&check, &result);
    }
    operand_state->substituted_layer = operand;
    return status;
}

static nnpar_status try_recomputed_operands(np_comparer *comparer, np_layer_record *record)
{
    np_layer_record *operands[NP_MAX_SEARCH_DEPTH];
    np_find_layer_region(comparer, record->layer.value);
    size_t count = list_rounded_operands(comparer, operands);
    for (size_t i = 0; i < count && record->layer.state == NNPAR_LAYER_DIVERGES; i++) {
        NP_TRY(try_recomputed_operand(comparer, record, operands[i]));
    }
    return NNPAR_OK;
}

static nnpar_status test_and_record(np_comparer *comparer, np_layer_record *record)
{
    NP_CLEANUP(np_layer_check_clear) np_layer_check check = {};
    np_numerics numerics = np_get_layer_numerics(comparer, record->layer.value);
    const np_region *region = &comparer->region;
    np_layer_result result;
    NP_TRY(np_open_layer(comparer, record, &check));
    NP_TRY(region->uncertain_operand ? np_fit_operand_scale(&check) : NNPAR_OK);
    NP_TRY(np_test_layer(&check, &numerics, &result));
    if (result.deviation.severity != NP_CONSISTENT && result.reason == NP_REASON_NONE &&
        region->weighted_count > 0) {
        NP_TRY(try_own_weight_rule(&check, &result));
    }
    if (result.deviation.severity == NP_MAJOR_DEVIATION && result.reason == NP_REASON_NONE &&
        result.error < NP_EXCESSIVE_ERROR && !comparer->options.precision &&
        numerics.scheme.weights.bits == 8 && region->span <= NP_MAX_SEARCHED_SPAN) {
        NP_TRY(try_4_bit_weights(&check, &result));
    }
    bool is_major = result.deviation.severity == NP_MAJOR_DEVIATION;
    if (result.deviation.severity != NP_CONSISTENT && region->uncertain_operand &&
        check.shape_matches) {
        result.reason = NP_REASON_UNCERTAIN_SCALE;
    }
    comparer->states[check.value->index].is_scale_uncertain =
        check.raw && (is_major || region->uncertain_operand);
    return np_record_layer_result(&check, &result);
}

nnpar_status np_test_pending_layers(np_comparer *comparer, bool only_deviating)
{
    size_t count = comparer->result->layer_count;
    for (size_t i = 0; i < count; i++) {
        const np_value_state *state = np_get_layer_state(comparer, i);
        if (only_deviating ? np_is_deviating(state) || state->is_scale_uncertain
                           : state->is_pending) {
            NP_TRY(np_report_progress(comparer->ctx, "testing layers", i, count));
            np_layer_record *record = &comparer->result->layers[i];
            NP_TRY(test_and_record(comparer, record));
            NP_TRY(record->layer.state == NNPAR_LAYER_DIVERGES &&
                           record->layer.span <= NP_MAX_SEARCHED_SPAN
                       ? try_recomputed_operands(comparer, record)
                       : NNPAR_OK);
        }
    }
    return NNPAR_OK;
}

static nnpar_status record_numerics(np_comparer *comparer)
{
    nnpar_comparison *result = comparer->result;
    const np_scheme *scheme =
        comparer->options.precision ? &comparer->declared_scheme : &comparer->numerics.scheme;
    np_number_format coarsest =
        scheme->activations.kind == NP_FORMAT_FLOAT32 ? scheme->weights : scheme->activations;
    for (size_t i = 0; i < result->layer_count; i++) {
        const np_value_state *state = np_get_layer_state(comparer, i);
        if (state->is_pending && result->layers[i].layer.state == NNPAR_LAYER_AGREES &&
            coarsest.kind == NP_FORMAT_FLOAT32) {
            coarsest = state->weight_rule ? state->weight_rule->weights : state->format;
        }
    }
    result->precision = np_get_format_dtype(coarsest);
    np_text name = {.ctx = comparer->ctx};
    np_append_scheme_name(&name, scheme);
    NP_TRY(np_store_text(comparer, &name, &result->numerics.scheme));
    np_text description = {.ctx = comparer->ctx};
    np_append_scheme_description(&description, scheme);
    return np_store_text(comparer, &description, &result->numerics.description);
}

nnpar_status np_test_layers(np_comparer *comparer, bool is_float32)
{
    NP_TRY(comparer->has_quantize_nodes || is_float32 ? NNPAR_OK
                                                      : np_vote_on_weight_rule(comparer));
    NP_TRY(np_test_pending_layers(comparer, false));
    NP_TRY(comparer->options.precision || is_float32 ? NNPAR_OK : np_relax_numerics(comparer));
    NP_TRY(np_restore_tensors(comparer));
    NP_TRY(comparer->options.precision || is_float32 ? NNPAR_OK
                                                     : np_detect_hidden_precision(comparer));
    return record_numerics(comparer);
}

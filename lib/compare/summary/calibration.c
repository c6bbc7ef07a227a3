/* Finds the number format or calibrated range that makes an output fail although no layer is at
 * fault. Stage 4 accepts saturation, underflow and coarse rounding, so stage 5 never sees them. */
#include "compare/summary/summary.h"

#include "compare/causes/explain.h"
#include "core/cleanup.h"
#include "faults/host/host_faults.h"
#include "numerics/thresholds.h"

#include <math.h>
#include <string.h>

static constexpr size_t MAX_MEASURED_LAYERS = 4;
/* Fractions of the output's error: the least that a layer must have to be measured, and the least
 * that its range alone must cause. */
static constexpr double min_layer_fraction = 0.1;
static constexpr double min_output_fraction = 0.5;
/* The range must explain most of the layer's own error. */
static constexpr double min_gain = 1.5;
/* Unless the dump declares 8 bits, more levels could be those of a sound 4-bit quantizer. */
static constexpr double max_undeclared_step_count = 14;

static np_calibrated_range get_dumped_range(const np_layer_check *check)
{
    const np_qparams *qparams = check->qparams.items;
    const np_value_state *state = &check->comparer->states[check->value->index];
    np_range needed = np_measure_range(check->recomputed);
    bool is_coarse = state->is_format_declared ||
                     needed.max - needed.min < max_undeclared_step_count * qparams->scale;
    return (np_calibrated_range){
        needed.min < qparams->min - qparams->scale ? qparams->min : -INFINITY,
        needed.max > qparams->max + qparams->scale ? qparams->max : INFINITY,
        is_coarse ? qparams->scale : 0};
}

static double get_isolated_error(const np_layer_check *check)
{
    return np_get_relative_error(&check->isolated.total);
}

/* Replays and tests the layer with the record's hypothesis. */
static nnpar_status test_range(np_layer_check *check, np_finding_record *record, double gain)
{
    np_comparer *comparer = check->comparer;
    np_value_state *state = &comparer->states[record->finding.output->index];
    np_value_state before = *state;
    np_numerics numerics = np_get_layer_numerics(comparer, check->value);
    np_layer_result result = {.reason = NP_REASON_NOT_COMPUTED};
    record->finding.error = get_isolated_error(check);
    state->hypothesis = &record->hypothesis;
    state->is_rounded_input = false;
    nnpar_status status = np_recompute_layer(check);
    status = status == NNPAR_OK ? np_test_layer(check, &numerics, &result) : status;
    *state = before;
    record->finding.replayed_error = get_isolated_error(check);
    record->finding.proven = result.reason == NP_REASON_NONE &&
                             result.deviation.severity == NP_CONSISTENT &&
                             gain * record->finding.replayed_error < record->finding.error;
    return status;
}

/* Adds a finding if the hypothesis in `list`, which is freed, is proven at `site` and reduces the
 * layer's error by the factor `gain`. */
static nnpar_status add_proven_finding(np_layer_check *check, const nnpar_value *site,
                                       const np_fault_hypothesis_list *list, double gain)
{
    NP_AUTO_FREE np_fault_hypothesis *hypothesis = list->items;
    NP_TRY(list->status);
    if (list->count == 0) {
        return NNPAR_OK;
    }
    np_finding_record *record;
    NP_TRY(np_add_finding(check->comparer, &check->record->layer, site, &record));
    record->hypothesis = *hypothesis;
    record->hypothesis.likelihood = NP_FITTED;
    record->finding.cause = np_get_cause_name(hypothesis->kind);
    record->finding.detail = hypothesis->detail;
    record->finding.replay_count = 1;
    NP_TRY(test_range(check, record, gain));
    if (!record->finding.proven) {
        *record = (np_finding_record){};
        check->comparer->result->finding_count--;
    }
    return NNPAR_OK;
}

static bool is_comparable(const np_layer_check *check)
{
    return check->shape_matches && check->recomputed->dtype == NNPAR_FLOAT32 && np_can_prove(check);
}

/* Adds a finding if the layer's range is proven to cause its error. */
static nnpar_status add_range_finding(np_comparer *comparer, np_layer_record *layer)
{
    NP_CLEANUP(np_layer_check_clear) np_layer_check check = {};
    NP_TRY(np_open_layer(comparer, layer, &check));
    np_qparams *qparams = check.qparams.items;
    if (!is_comparable(&check) ||
        !(qparams->min < qparams->max || comparer->states[check.value->index].is_format_declared)) {
        return NNPAR_OK;
    }
    np_calibrated_range range = get_dumped_range(&check);
    /* A quantizer that clips at both ends uses all its levels, so this is another fault. */
    double width = (ldexp(1, qparams->bits - 1) - 2) * qparams->scale;
    if (range.min < range.max && range.max - range.min < width) {
        qparams->min -= 2 * width;
        qparams->max += 2 * width;
        return np_prove_layer_cause(&check);
    }
    np_fault_hypothesis_list list = {comparer->ctx, &comparer->result->arena};
    np_add_range_hypothesis(check.recomputed, range, qparams->bits, &list);
    return add_proven_finding(&check, check.value, &list, min_gain);
}

/* Returns the Concat whose result reaches `value` with its scale, or NULL. */
static const nnpar_node *find_concat(const nnpar_value *value)
{
    const nnpar_node *node = value->producer;
    while (node && !np_node_is_op(node, "Concat") && np_preserves_scale(node)) {
        node = node->inputs[0]->producer;
    }
    return node && np_node_is_op(node, "Concat") ? node : nullptr;
}

static bool is_lost_by_rounding(const nnpar_tensor *tensor, double step)
{
    double noise = 0;
    double signal = 0;
    for (size_t i = 0; i < tensor->count; i++) {
        double value = ((const float *)tensor->data)[i];
        noise += pow(remainder(value, step), 2);
        signal += value * value;
    }
    return noise > NP_MAX_NOISE_RATIO * signal;
}

/* Adds a finding if `layer` has the scale of a Concat, which suits one operand and leaves too few
 * levels for another. The other's error may be a small part of the whole. */
static nnpar_status add_shared_scale_finding(np_comparer *comparer, np_layer_record *layer)
{
    constexpr double min_used_fraction = 1.0 / 8;
    const nnpar_node *concat = find_concat(layer->layer.value);
    if (!concat) {
        return NNPAR_OK;
    }
    const nnpar_value *site = np_node_get_first_output(concat);
    np_layer_record *own = comparer->states[site->index].substituted_layer;
    NP_CLEANUP(np_layer_check_clear) np_layer_check check = {};
    NP_TRY(np_open_layer(comparer, own ? own : layer, &check));
    if (!is_comparable(&check) || check.qparams.count != 1 || !np_is_in_region(comparer, concat)) {
        return NNPAR_OK;
    }
    double step = check.qparams.items->scale;
    np_range whole = np_measure_range(check.recomputed);
    bool suits_whole = whole.max - whole.min > min_used_fraction * ldexp(step, check.qparams.bits);
    np_fault_hypothesis_list list = {comparer->ctx, &comparer->result->arena};
    for (size_t i = 0; i < concat->input_count && suits_whole && !list.items; i++) {
        NP_AUTO(tensor) *operand = nullptr;
        NP_TRY(np_get_target_tensor(comparer, concat->inputs[i], nullptr, &operand));
        if (operand && operand->dtype == NNPAR_FLOAT32 && operand->count >= NP_MIN_SLICE_SIZE &&
            is_lost_by_rounding(operand, step)) {
            np_add_shared_scale_hypothesis(step, concat->inputs[i]->name, np_measure_range(operand),
                                           whole, &list);
        }
    }
    return add_proven_finding(&check, site, &list, 0);
}

static nnpar_status measure_range_findings(np_comparer *comparer, double output_error)
{
    nnpar_comparison *result = comparer->result;
    for (size_t i = 0; i < result->layer_count && result->finding_count < MAX_MEASURED_LAYERS;
         i++) {
        np_layer_record *record = &result->layers[i];
        const nnpar_node *node = record->layer.value->producer;
        const np_value_state *state = &comparer->states[record->layer.value->index];
        if (state->qparams.count == 1 && state->substituted_layer && record->layer.isolated &&
            record->isolated.relative > min_layer_fraction * output_error &&
            (!node || node->output_count == 1)) {
            NP_TRY(add_range_finding(comparer, record));
        }
    }
    return np_measure_output_errors(comparer);
}

/* The cause replaces the finding of its own layer, and precedes the other outputs' findings. */
static void insert_finding(nnpar_comparison *result, const np_finding_record *cause)
{
    size_t index = 0;
    while (index < result->finding_count &&
           result->findings[index].finding.layer != cause->finding.layer) {
        index++;
    }
    result->finding_count += index == result->finding_count;
    memmove(result->findings + 1, result->findings, index * sizeof *result->findings);
    result->findings[0] = *cause;
}

/* Adds candidate findings, of which those with enough output error explain `failures`. */
static nnpar_status add_candidates(np_comparer *comparer, const np_finding_record *failures,
                                   size_t failure_count, double output_error)
{
    nnpar_comparison *result = comparer->result;
    NP_TRY(isinf(output_error) ? np_prove_nonfinite_origin(comparer) : NNPAR_OK);
    for (size_t i = 0; i < failure_count && result->finding_count == 0; i++) {
        size_t index = np_get_layer_index(result, &failures[i].finding);
        NP_TRY(add_shared_scale_finding(comparer, &result->layers[index]));
    }
    if (result->finding_count == 0) {
        return measure_range_findings(comparer, output_error);
    }
    result->findings->finding.output_error = output_error;
    return NNPAR_OK;
}

nnpar_status np_find_calibration_fault(np_comparer *comparer)
{
    nnpar_comparison *result = comparer->result;
    double output_error = 0;
    for (size_t i = 0; i < result->finding_count; i++) {
        output_error = fmax(output_error, result->findings[i].finding.output_error);
    }
    if (output_error == 0 || np_is_past_deadline(comparer)) {
        return NNPAR_OK;
    }
    /* The candidates stand in for the findings while their output errors are measured. */
    np_finding_record candidates[MAX_MEASURED_LAYERS] = {};
    nnpar_comparison before = *result;
    result->findings = candidates;
    result->finding_count = result->minor_finding_count = 0;
    nnpar_status status =
        add_candidates(comparer, before.findings, before.finding_count, output_error);
    size_t count = result->finding_count;
    result->findings = before.findings;
    result->finding_count = before.finding_count;
    result->minor_finding_count = before.minor_finding_count;
    bool is_explained = status != NNPAR_OK;
    for (size_t i = 0; i < count; i++) {
        if (!is_explained &&
            candidates[i].finding.output_error >= min_output_fraction * output_error) {
            insert_finding(result, &candidates[i]);
            is_explained = true;
        } else {
            np_arena_clear(&candidates[i].arena);
        }
    }
    return status;
}

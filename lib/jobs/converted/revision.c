/* Revises the pairs and tolerances of a run by their first comparison. A converter may rewrite
 * several layers together, and keep the names of tensors that no longer exist. */
#include "jobs/converted/run.h"

#include "core/cleanup.h"
#include "numerics/thresholds.h"

#include <math.h>

/* A layer restores its operand if its accumulated error is this many times smaller. */
static constexpr double min_error_ratio = 4;
/* Of a tensor's elements. Less saturation is recognized by the comparison. */
static constexpr double min_saturated_fraction = 0.25;

/* A saturated tensor agrees by chance. Evidence takes this many values inside its range. */
constexpr size_t MIN_INTERIOR_COUNT = 8;
static constexpr double interior_margin = 0.05; /* of the range, at each end */

/* A tensor with more elements pairs by value, unless it differs. */
constexpr int64_t MAX_POSITIONAL_COUNT = 64;

/* A tensor of another shape counts as entirely wrong. */
static double get_accumulated_error(const np_layer_record *record)
{
    return record->layer.accumulated ? record->layer.accumulated->relative : 1;
}

/* A layer that agrees with its wrong operand only masks that fault, and does not restore it. */
static bool may_restore(const np_layer_record *record, const np_layer_record *operand)
{
    return record->layer.state == NNPAR_LAYER_DIVERGES ||
           record->reason == NP_REASON_NOT_COMPUTED || operand->reason == NP_REASON_CONTRADICTED ||
           operand->reason == NP_REASON_RESCALED;
}

static bool can_unlist(const np_pair_index *index, const np_layer_record *record)
{
    const nnpar_value *converted =
        record ? index->converted_values[record->layer.value->index] : nullptr;
    return converted && record->layer.value->producer && !record->layer.value->is_output &&
           !index->run->values[converted->index].is_exposed &&
           index->run->values[converted->index].dump_name;
}

/* Returns the layer's accumulated error relative to its variation around the mean, or infinity if
 * it has too few unsaturated values. */
static nnpar_status measure_restored_error(np_pair_index *index, const np_layer_record *record,
                                           double *out)
{
    NP_AUTO(tensor) *tensor = nullptr;
    NP_TRY(np_read_real_values(index->run, index->converted_values[record->layer.value->index],
                               &tensor));
    np_range range = np_measure_range(tensor);
    double margin = interior_margin * (range.max - range.min);
    double sum = 0;
    double energy = 0;
    size_t interior_count = 0;
    for (size_t i = 0; i < tensor->count; i++) {
        double element = np_tensor_get_double(tensor, i);
        sum += element;
        energy += element * element;
        interior_count += element > range.min + margin && element < range.max - margin;
    }
    double variation =
        interior_count < MIN_INTERIOR_COUNT ? 0 : energy - sum * sum / (double)tensor->count;
    *out = variation > 0 ? get_accumulated_error(record) * sqrt(energy / variation) : INFINITY;
    return NNPAR_OK;
}

/* Unlists the operands that `record` restores. `restored_errors`, by layer, has the error at which
 * each unlisted layer was restored, and NaN for the others. */
static nnpar_status unlist_restored_operands(np_pair_index *index, const np_layer_record *layers,
                                             size_t layer_index, double *restored_errors,
                                             size_t *count)
{
    const np_layer_record *record = &layers[layer_index];
    double error = restored_errors[layer_index];
    bool is_unlisted = !isnan(error);
    const nnpar_value *converted = index->converted_values[record->layer.value->index];
    np_layer_region region = np_find_model_region(index, record);
    for (size_t i = 0; converted && i < region.operand_count; i++) {
        const np_layer_record *operand = index->model_records[region.operands[i]->index];
        if (!can_unlist(index, operand) || !(is_unlisted || may_restore(record, operand))) {
            continue;
        }
        NP_TRY(isnan(error) ? measure_restored_error(index, record, &error) : NNPAR_OK);
        if (get_accumulated_error(operand) > fmax(min_error_ratio * error, NP_FLOAT32_TOLERANCE)) {
            const nnpar_value *unlisted = index->converted_values[region.operands[i]->index];
            restored_errors[operand - layers] = error;
            index->run->values[unlisted->index].dump_name = nullptr;
            index->run->values[converted->index].is_merged = true;
            (*count)++;
        }
    }
    return NNPAR_OK;
}

static bool adds_constant(const np_converted_run *run, np_layer_region region)
{
    for (size_t i = 0; i < region.computed_count; i++) {
        const nnpar_node *node = region.values[i]->producer;
        for (size_t k = 0; np_node_is_op(node, "Add") && k < node->input_count; k++) {
            if (node->inputs[k] &&
                run->analysis.values[node->inputs[k]->index].origin == NP_FROM_CONSTANTS) {
                return true;
            }
        }
    }
    return false;
}

/* A converter may move a bias into the next layer. The tensor before it then only resembles the
 * model's, and both layers seem to diverge. */
static void unlist_operand_without_bias(np_pair_index *index, const np_layer_record *record,
                                        size_t *count)
{
    np_layer_region region = np_find_converted_region(index, record);
    if (record->layer.state != NNPAR_LAYER_DIVERGES || region.operand_count != 1 ||
        !adds_constant(index->run, region)) {
        return;
    }
    const np_layer_record *operand = index->converted_records[region.operands[0]->index];
    np_converted_value *state = &index->run->values[region.operands[0]->index];
    if (can_unlist(index, operand) && operand->layer.state == NNPAR_LAYER_DIVERGES &&
        !state->counterpart && strcmp(state->dump_name, operand->layer.value->name) != 0) {
        state->dump_name = nullptr;
        (*count)++;
    }
}

/* Returns the region's last inner value with `element_count` elements, or NULL. In the converted
 * graph, only listed values count. */
static const nnpar_value *find_inner_value(const np_converted_run *run, np_layer_region region,
                                           bool is_converted, int64_t element_count)
{
    const np_analysis *analysis = is_converted ? &run->analysis : &run->model_analysis;
    for (size_t i = 1; i < region.computed_count; i++) {
        const nnpar_value *value = region.values[i];
        if ((!is_converted || run->values[value->index].dump_name) &&
            np_count_sample_elements(analysis, value) == element_count) {
            return value;
        }
    }
    return nullptr;
}

/* A few values, such as the logits before a Sigmoid, don't pair by value. Their rounding and
 * saturation then seem to be the next layer's error, so they are paired by position. */
static void pair_inner_tensor(np_pair_index *index, const np_layer_record *record, size_t *count)
{
    np_converted_run *run = index->run;
    int64_t element_count = np_count_sample_elements(&run->model_analysis, record->layer.value);
    if (record->layer.state != NNPAR_LAYER_DIVERGES || run->has_provenance || element_count <= 0 ||
        element_count > MAX_POSITIONAL_COUNT) {
        return;
    }
    const nnpar_value *counterpart =
        find_inner_value(run, np_find_model_region(index, record), false, element_count);
    const nnpar_value *converted =
        find_inner_value(run, np_find_converted_region(index, record), true, element_count);
    np_converted_value *state = converted ? &run->values[converted->index] : nullptr;
    if (counterpart && state && state->scales && !state->counterpart) {
        state->counterpart = counterpart;
        (*count)++;
    }
}

/* The zero point may be a bound too, which is how a Relu is folded into the range. */
static bool is_mostly_saturated(const nnpar_tensor *tensor, const np_dump_scales *scales)
{
    np_range levels = np_get_level_range(scales);
    size_t count = 0;
    for (size_t i = 0; i < tensor->count; i++) {
        double level = np_tensor_get_double(tensor, i);
        count += (level <= levels.min || level >= levels.max) &&
                 level != scales->zero_points[i % scales->count];
    }
    return (double)count > min_saturated_fraction * (double)tensor->count;
}

/* A generated input may exceed a range that suits real data. */
static nnpar_status excuse_saturation(np_pair_index *index, const np_layer_record *record,
                                      size_t *count)
{
    np_converted_run *run = index->run;
    const nnpar_value *converted = index->converted_values[record->layer.value->index];
    np_converted_value *state = converted ? &run->values[converted->index] : nullptr;
    if (!run->is_input_generated || record->layer.state != NNPAR_LAYER_DIVERGES || !state ||
        !state->scales || !state->dump_name || !record->layer.isolated) {
        return NNPAR_OK;
    }
    np_parameter_difference difference;
    NP_TRY(np_compare_parameters(index, record, &difference));
    if (!difference.is_numeric &&
        is_mostly_saturated(run->tensors[converted->index], state->scales)) {
        state->unconfirmed_note =
            "it saturates on the generated input, which real data may not cause";
        state->needs_real_input = true;
        (*count)++;
    }
    return NNPAR_OK;
}

/* The comparison predicts at least 8 bits for other constants than weights, such as a
 * normalization's scale. An error within one step of those becomes the tensor's error bound. */
static nnpar_status allow_constant_rounding(np_pair_index *index, const np_layer_record *record,
                                            size_t *count)
{
    np_converted_run *run = index->run;
    const nnpar_value *converted = index->converted_values[record->layer.value->index];
    np_converted_value *state = converted ? &run->values[converted->index] : nullptr;
    if (record->layer.state != NNPAR_LAYER_DIVERGES || !state || !state->scales ||
        !record->layer.isolated) {
        return NNPAR_OK;
    }
    double relative_step;
    NP_TRY(np_measure_constant_rounding(index, record, &relative_step));
    if (record->layer.isolated->relative < relative_step) {
        np_dump_scales *scales;
        NP_ALLOCATED(run->ctx, scales,
                     np_arena_copy(run->ctx, &run->arena, state->scales, sizeof *scales));
        scales->error_bound = fmax(scales->error_bound, record->layer.isolated->max_abs);
        state->scales = scales;
        (*count)++;
    }
    return NNPAR_OK;
}

static nnpar_status propose_revision(np_pair_index *index, const nnpar_comparison *comparison,
                                     size_t *count)
{
    double *restored_errors;
    NP_TRY(np_compute_converted_tensors(index->run)); /* while all layers are listed */
    NP_ARENA_NEW(index->run->ctx, &index->arena, restored_errors, comparison->layer_count);
    for (size_t i = 0; i < comparison->layer_count; i++) {
        restored_errors[i] = NAN;
    }
    for (size_t i = comparison->layer_count; i-- > 0;) {
        NP_TRY(unlist_restored_operands(index, comparison->layers, i, restored_errors, count));
        unlist_operand_without_bias(index, &comparison->layers[i], count);
        pair_inner_tensor(index, &comparison->layers[i], count);
        NP_TRY(excuse_saturation(index, &comparison->layers[i], count));
        NP_TRY(allow_constant_rounding(index, &comparison->layers[i], count));
    }
    return NNPAR_OK;
}

static size_t count_problems(const nnpar_comparison *comparison)
{
    size_t count = comparison->layer_count;
    size_t faulty_count =
        comparison->has_faulty_layer ? np_count_layers(comparison, count, NNPAR_LAYER_DIVERGES) : 0;
    for (size_t i = 0; i < count; i++) {
        faulty_count += comparison->layers[i].reason == NP_REASON_CONTRADICTED;
    }
    return faulty_count + !np_is_target_verified(comparison);
}

/* Keeps the proposed revision only if the comparison then has fewer problems. */
static nnpar_status revise_layers(np_pair_index *index, const nnpar_comparison *comparison,
                                  bool *is_revised)
{
    np_converted_run *run = index->run;
    size_t size = run->graph->value_count * sizeof *run->values;
    const np_converted_value *saved_values;
    NP_ALLOCATED(run->ctx, saved_values, np_arena_copy(run->ctx, &index->arena, run->values, size));
    size_t change_count = 0;
    NP_TRY(propose_revision(index, comparison, &change_count));
    if (change_count == 0) {
        return NNPAR_OK;
    }
    NP_AUTO(comparison) *revised = nullptr;
    NP_TRY(np_create_layer_dump(run));
    NP_TRY(np_compare_quietly(run, false, &revised));
    if (revised && count_problems(revised) < count_problems(comparison)) {
        *is_revised = true;
    } else {
        memcpy(run->values, saved_values, size);
    }
    return np_create_layer_dump(run);
}

nnpar_status np_revise_converted_run(np_converted_run *run, const nnpar_comparison *comparison,
                                     bool *is_revised)
{
    NP_CLEANUP(np_clear_pair_index) np_pair_index index = {};
    *is_revised = false;
    NP_TRY(np_index_pairs(run, comparison, &index));
    NP_TRY(np_revise_output_pairs(&index, is_revised));
    if (*is_revised) {
        return np_create_layer_dump(run);
    }
    return np_is_target_verified(comparison) || np_is_from_other_export(run)
               ? NNPAR_OK
               : revise_layers(&index, comparison, is_revised);
}

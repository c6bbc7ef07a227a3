/* Evaluates each output by its task, against the reference run. */
#include "compare/summary/summary.h"

#include "compare/numerics/metrics.h"

#include "core/cleanup.h"
#include "graph/constant_feed.h"
#include "tasks/options.h"
#include "tasks/rows.h"

#include <math.h>

typedef struct {
    np_output_record *output;
    np_layer_record *record; /* NULL if the output has no layer */
    const char *failure;     /* a clause, if the output fails */
    const np_task_sample *sample;
    size_t output_index;
} output_check;

static nnpar_status resolve_task(np_comparer *comparer, const output_check *check,
                                 np_output_task *task)
{
    nnpar_task_options options;
    NP_TRY(np_import_struct(comparer->ctx, &options, sizeof options, comparer->options.tasks));
    NP_TRY(np_resolve_task(comparer->ctx, comparer->result->graph, &options,
                           check->sample->expected, check->output_index, task));
    /* The mean is all the signal that a constant input gives. */
    task->has_offset &= !np_is_feed_constant(comparer->feed);
    return NNPAR_OK;
}

/* Whether the elements of the layer may be other selected items than the reference's. */
static nnpar_status detect_reordering(np_comparer *comparer, const np_layer_record *record,
                                      const nnpar_tensor *target, bool *is_reordered)
{
    const nnpar_value *value = record->layer.value;
    const nnpar_tensor *reference = comparer->reference[value->index];
    const nnpar_node *selector = nullptr;
    if (!np_dtype_is(reference->dtype, NP_FLOATING) ||
        record->layer.state == NNPAR_LAYER_UNCHECKED) {
        NP_TRY(np_find_selector(comparer->ctx, comparer->result->graph, value, &selector));
    }
    *is_reordered = selector || comparer->states[value->index].reordered ||
                    record->reason == NP_REASON_UNSTABLE_ORDER ||
                    !np_are_shapes_equal(&reference->shape, &target->shape);
    return NNPAR_OK;
}

/* Rounding may select other rows from near ties, so different rows alone are not a failure. */
static nnpar_status evaluate_rows(np_comparer *comparer, output_check *check,
                                  const nnpar_tensor *target)
{
    np_output_record *output = check->output;
    np_row_match match;
    NP_TRY(np_match_rows(comparer->ctx, comparer->reference[output->value->index], target, &match));
    output->agreement = match.agreement;
    output->sqnr_db = match.is_usable ? match.sqnr_db : output->sqnr_db;
    nnpar_layer_state layer_state = check->record->layer.state;
    if (match.is_lost || (!match.is_usable && layer_state == NNPAR_LAYER_DIVERGES)) {
        check->failure = "most selected rows are lost";
    } else if (!match.is_usable && layer_state == NNPAR_LAYER_UNCHECKED) {
        output->state = NP_OUTPUT_UNCHECKED;
    } else if (!match.is_usable && comparer->result->finding_count == 0) {
        return np_warn(comparer->ctx, &comparer->result->warnings,
                       "the output '%s' differs from the reference, because rounding flipped a "
                       "selection such as TopK's, ArgMax's or NMS's; check it on more samples",
                       output->value->name);
    }
    return NNPAR_OK;
}

/* An integer that is rounded from a float may be off by one, however small it is. */
static bool is_error_negligible(const nnpar_metrics *error, const np_output_task *task,
                                nnpar_dtype dtype)
{
    bool is_rounded = task->kind == NP_TASK_VALUES && !np_dtype_is(dtype, NP_FLOATING);
    return error && error->nonfinite_mismatches == 0 &&
           (np_is_negligible(error) || (is_rounded && error->max_abs <= 1));
}

/* Other samples' tensors are read without a comparison, which only the common cases allow. */
static void record_storage(const np_comparer *comparer, np_output_record *output)
{
    const np_value_state *state = &comparer->states[output->value->index];
    size_t item = comparer->pairing.item_of_value[output->value->index];
    output->is_rereadable = !comparer->pairing.axis_order[item] && !state->channel_transform &&
                            !comparer->pairing.reads_channels_last[item] &&
                            !comparer->has_skipped_node;
    output->is_channels_last = state->layout.channels_last;
    output->stored_dtype = comparer->dump->items[item].entry.dtype;
    output->shape = state->layout.shape;
    output->scaling = state->scaling;
}

static nnpar_status evaluate_task(np_comparer *comparer, output_check *check,
                                  const np_output_task *task)
{
    np_output_record *output = check->output;
    const nnpar_tensor *reference = output->tensors[0];
    const nnpar_tensor *target = output->tensors[1];
    NP_CLEANUP(np_output_quality_clear) np_output_quality quality = {};
    NP_TRY(np_evaluate_output(comparer->ctx, task, check->sample, check->output_index, nullptr,
                              &quality));
    bool has_equal_shape = np_are_shapes_equal(&reference->shape, &target->shape);
    output->agreement = quality.task_agreement;
    output->sqnr_db = has_equal_shape ? quality.sqnr : NAN;
    bool is_reordered;
    NP_TRY(detect_reordering(comparer, check->record, target, &is_reordered));
    /* The SQNR of indices is meaningless, and labels by position are not rows. */
    bool has_indices = task->kind == NP_TASK_VALUES && !np_dtype_is(target->dtype, NP_FLOATING);
    bool has_fixed_positions =
        has_equal_shape && np_has_labels(task) && !comparer->states[output->value->index].reordered;
    bool is_failed = np_is_sample_failed(&quality, comparer->dump->is_in_data_set);
    if (is_reordered && !has_fixed_positions && !task->has_class_field &&
        (!has_equal_shape || quality.invalid_count == 0) &&
        (is_failed || (has_indices && quality.max_error > 0))) {
        output->is_task_skipped = true;
        return evaluate_rows(comparer, check, target);
    }
    output->is_task_skipped =
        !quality.usable &&
        is_error_negligible(check->record->layer.accumulated, task, reference->dtype);
    if (is_failed && !output->is_task_skipped) {
        check->failure = quality.collapse ? quality.collapse : "its error is too large";
    }
    record_storage(comparer, output);
    return NNPAR_OK;
}

static bool is_all_nan(const nnpar_tensor *tensor)
{
    size_t count = 0;
    while (count < tensor->count && isnan(np_tensor_get_double(tensor, count))) {
        count++;
    }
    return count > 0 && count == tensor->count;
}

/* Whether the reference is the model's own result, and the target's values are on its scale. */
static bool is_comparable(const np_comparer *comparer, const np_layer_record *record)
{
    const np_value_state *state = &comparer->states[record->layer.value->index];
    bool is_coarse_text = (state->text_rounding.max_step > 0 || comparer->feed->text_roundings) &&
                          np_find_unchecked_layer(comparer->result, NP_REASON_COARSE_TEXT);
    return !state->skip_reason && !state->is_undefined && !is_coarse_text &&
           record->reason != NP_REASON_TOO_FEW_VALUES &&
           record->reason != NP_REASON_UNCERTAIN_SCALE;
}

/* Sets the record's tensors if the output can be evaluated. */
static nnpar_status read_output(np_comparer *comparer, const np_layer_record *record,
                                np_output_record *output, np_coverage_facts *coverage)
{
    const nnpar_value *value = output->value;
    NP_AUTO(tensor) *target = nullptr;
    /* It is unset if the traversal did not substitute the layer. */
    comparer->states[value->index].dtype = comparer->reference[value->index]->dtype;
    NP_TRY(np_read_substituted_tensor(comparer, value, &target));
    if (!is_comparable(comparer, record)) {
        output->state = NP_OUTPUT_UNCHECKED;
        coverage->nan_output = is_all_nan(target) ? value : coverage->nan_output;
    } else if (!comparer->has_known_causes) { /* which make the outputs differ from the reference */
        output->tensors[0] = nnpar_tensor_retain(comparer->reference[value->index]);
        output->tensors[1] = NP_STEAL(target);
    }
    return NNPAR_OK;
}

static nnpar_status evaluate_layer(np_comparer *comparer, output_check *check)
{
    np_output_record *output = check->output;
    np_output_task task;
    NP_TRY(resolve_task(comparer, check, &task));
    output->task = np_get_task_name(&task);
    if (!output->tensors[1]) {
        return NNPAR_OK;
    }
    NP_TRY(evaluate_task(comparer, check, &task));
    double min_sqnr_db = comparer->options.min_sqnr_db;
    if (!check->failure && min_sqnr_db != 0 && output->sqnr_db < min_sqnr_db) {
        NP_ALLOCATED(comparer->ctx, check->failure,
                     np_arena_format(comparer->ctx, &comparer->arena,
                                     "the required SQNR is " NP_PUBLIC("%g")
                                     " dB",
                                     min_sqnr_db));
    }
    output->state = check->failure ? NP_OUTPUT_FAILS : output->state;
    return NNPAR_OK;
}

/* Prefers a saturated layer, whose calibration the user can correct. */
static const np_layer_record *find_noisiest_layer(const nnpar_comparison *result,
                                                  const np_layer_record *last)
{
    const np_layer_record *worst = last;
    for (const np_layer_record *record = result->layers; record < last; record++) {
        if (record->layer.isolated && record->reason != NP_REASON_NEAR_ZERO &&
            (!worst->layer.isolated || record->clipped > worst->clipped ||
             (record->clipped == worst->clipped &&
              record->isolated.relative > worst->isolated.relative))) {
            worst = record;
        }
    }
    return worst;
}

static nnpar_status describe_failure(np_comparer *comparer, const output_check *check)
{
    nnpar_comparison *result = comparer->result;
    const np_layer_record *worst = find_noisiest_layer(result, check->record);
    np_text text = {.ctx = comparer->ctx};
    np_text_printf(&text, "the output '%s' fails", check->output->value->name);
    if (isfinite(check->output->sqnr_db)) {
        np_text_printf(&text, " (SQNR %.1f dB)", check->output->sqnr_db);
    }
    np_text_printf(&text, ": %s. No layer has more error than rounding could explain, so %s",
                   check->failure,
                   check->record->reason == NP_REASON_UNKNOWN_PRECISION
                       ? "state the target's formats with --precision to tell a fault from rounding"
                   : np_dtype_is(result->precision, NP_FLOATING)
                       ? "the model needs a higher precision"
                       : "quantization alone degrades it; try more bits or another calibration, "
                         "or run the quantize command to find the cause");
    if (worst->layer.isolated && result->layer_count > 1) {
        np_text_printf(&text, ". '%s' %s%s%s", worst->layer.value->name,
                       worst->clipped ? "saturates" : "has the largest error",
                       *worst->layer.note && worst->layer.state != NNPAR_LAYER_DIVERGES ? ": " : "",
                       worst->layer.state != NNPAR_LAYER_DIVERGES ? worst->layer.note : "");
    }
    NP_AUTO_FREE char *note = nullptr;
    NP_TRY(np_text_finish(&text, &note));
    NP_ALLOCATED(comparer->ctx, check->record->layer.note,
                 np_arena_copy_string(comparer->ctx, &result->arena, note));
    return NNPAR_OK;
}

static void remove_minor_finding(nnpar_comparison *result, const nnpar_layer *layer)
{
    size_t kept_count = 0;
    for (size_t i = 0; i < result->minor_finding_count; i++) {
        if (result->minor_findings[i].finding.layer == layer) {
            np_arena_clear(&result->minor_findings[i].arena);
        } else {
            result->minor_findings[kept_count++] = result->minor_findings[i];
        }
    }
    result->minor_finding_count = kept_count;
}

static nnpar_status add_output_finding(np_comparer *comparer, const output_check *check)
{
    nnpar_layer *layer = &check->record->layer;
    NP_TRY(describe_failure(comparer, check));
    layer->state = NNPAR_LAYER_DIVERGES;
    check->record->reason = NP_REASON_NONE;
    remove_minor_finding(comparer->result, layer);
    np_find_layer_region(comparer, layer->value);
    np_finding_record *added;
    NP_TRY(np_add_finding(comparer, layer, layer->value, &added));
    if (added) {
        added->is_output_failure = true;
        added->finding.error = added->finding.output_error = np_get_layer_error(layer->accumulated);
    }
    return NNPAR_OK;
}

static np_output_state get_state_without_layer(const np_comparer *comparer, size_t output_index)
{
    const nnpar_value *value = comparer->result->graph->outputs[output_index].value;
    const bool *is_withheld = comparer->dump->withheld_outputs;
    if (comparer->plan.analysis.values[value->index].origin == NP_FROM_CONSTANTS ||
        (is_withheld && is_withheld[output_index])) {
        return NP_OUTPUT_PASSES;
    }
    return comparer->pairing.item_of_value[value->index] == NP_NONE ? NP_OUTPUT_MISSING
                                                                    : NP_OUTPUT_UNCHECKED;
}

/* A task may need another output too, so all are read first. `tensors` borrows the references of
 * the outputs that have a layer, and then the target's. */
static nnpar_status read_outputs(np_comparer *comparer, np_coverage_facts *coverage,
                                 nnpar_tensor **tensors)
{
    nnpar_comparison *result = comparer->result;
    const nnpar_graph *graph = result->graph;
    NP_ARENA_NEW(comparer->ctx, &result->arena, result->outputs, graph->output_count);
    for (size_t i = 0; i < graph->output_count; i++) {
        const nnpar_value *value = graph->outputs[i].value;
        np_output_record *output = &result->outputs[result->output_count++];
        *output = (np_output_record){value, "values", NP_OUTPUT_PASSES, NAN, NAN};
        const np_layer_record *record = np_find_layer_record(result, value);
        if (!record || !comparer->reference[value->index]) {
            output->state = get_state_without_layer(comparer, i);
            continue;
        }
        NP_TRY(read_output(comparer, record, output, coverage));
        tensors[i] = comparer->reference[value->index];
        tensors[graph->output_count + i] = output->tensors[1];
    }
    return NNPAR_OK;
}

nnpar_status np_evaluate_outputs(np_comparer *comparer, np_coverage_facts *coverage)
{
    nnpar_comparison *result = comparer->result;
    size_t output_count = result->graph->output_count;
    bool has_verified_layer = np_has_verified_layer(result);
    NP_AUTO_FREE output_check *failures = nullptr; /* by layer, so in graph order */
    NP_AUTO_FREE nnpar_tensor **tensors = nullptr;
    NP_NEW(comparer->ctx, failures, result->layer_count);
    NP_NEW(comparer->ctx, tensors, 2 * output_count);
    NP_TRY(read_outputs(comparer, coverage, tensors));
    np_task_sample sample = {comparer->feed, tensors, tensors + output_count};
    for (size_t i = 0; i < output_count; i++) {
        np_output_record *output = &result->outputs[i];
        if (tensors[i]) {
            size_t layer_index =
                (size_t)(np_find_layer_record(result, output->value) - result->layers);
            output_check *check = &failures[layer_index];
            *check = (output_check){output, &result->layers[layer_index], nullptr, &sample, i};
            NP_TRY(evaluate_layer(comparer, check));
            output->state = np_get_output_state(check->record, output->state, has_verified_layer);
        }
    }
    bool has_faulty_layer = result->finding_count > 0;
    for (size_t i = 0; !has_faulty_layer && i < result->layer_count; i++) {
        NP_TRY(failures[i].failure ? add_output_finding(comparer, &failures[i]) : NNPAR_OK);
    }
    return has_faulty_layer ? NNPAR_OK : np_find_calibration_fault(comparer);
}

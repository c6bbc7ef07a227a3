/* Completes the comparison of a converted model: its scope, and what its verdict can claim. */
#include "jobs/converted/run.h"

#include "core/cleanup.h"
#include "numerics/thresholds.h"

#include <math.h>

static nnpar_status copy_text(np_converted_run *run, nnpar_comparison *comparison,
                              const char **text)
{
    NP_ALLOCATED(run->ctx, *text, np_arena_copy_string(run->ctx, &comparison->arena, *text));
    return NNPAR_OK;
}

static bool has_failed(const np_converted_run *run, const nnpar_node *node)
{
    const nnpar_value *output = np_node_get_first_output(node);
    return np_is_skipped_layer(node) || (output && run->values[output->index].problem);
}

static nnpar_status list_skipped_layers(np_converted_run *run, nnpar_comparison *comparison,
                                        np_converted_record *record)
{
    np_skipped_record *skipped;
    size_t count = 0;
    for (size_t i = 0; i < run->graph->node_count; i++) {
        count += has_failed(run, run->graph->nodes[i]);
    }
    NP_ARENA_NEW(run->ctx, &comparison->arena, skipped, count);
    record->skipped = skipped;
    for (size_t i = 0; i < run->graph->node_count; i++) {
        const nnpar_node *node = run->graph->nodes[i];
        if (!has_failed(run, node)) {
            continue;
        }
        const nnpar_attribute *type =
            np_find_layer_attribute(node, NNPAR_LAYER_TYPE, NNPAR_ATTRIBUTE_STRING);
        np_skipped_record *entry = &skipped[record->skipped_count++];
        *entry = (np_skipped_record){np_get_layer_name(node),
                                     type ? (const char *)type->strings[0].data : node->op_type};
        NP_TRY(copy_text(run, comparison, &entry->name));
        NP_TRY(copy_text(run, comparison, &entry->type));
        if (!np_is_skipped_layer(node)) {
            NP_TRY(np_warn(run->ctx, &comparison->warnings,
                           "the converted layer '%s' cannot be run: " NP_PRIVATE("%s"),
                           entry->name,
                           run->values[np_node_get_first_output(node)->index].problem));
        }
    }
    return NNPAR_OK;
}

static nnpar_status warn_about_assumptions(np_converted_run *run, nnpar_comparison *comparison)
{
    if (np_is_from_other_export(run) ||
        (run->unknown_source_count > 0 && comparison->has_faulty_layer)) {
        NP_TRY(np_warn(run->ctx, &comparison->warnings,
                       "the model lacks %zu of the %zu nodes that the file names, so the file may "
                       "have been converted from another export of it",
                       run->unknown_source_count, run->source_count));
    }
    for (size_t i = 0; i < run->graph->input_count; i++) {
        const np_converted_input *input = &run->inputs[i];
        if (input->mean) {
            NP_TRY(np_warn(run->ctx, &comparison->warnings,
                           "the model script normalizes '%s', so the file was given the raw values "
                           "that it maps to the model's input. Check that its mean and deviation "
                           "are those that the model was trained with",
                           input->counterpart->name));
        }
    }
    return NNPAR_OK;
}

/* A converter's fault leaves most weighted layers intact, or has a cause. */
static nnpar_status warn_about_other_weights(np_pair_index *index, nnpar_comparison *comparison)
{
    size_t weighted_count = 0;
    size_t differing_count = 0;
    const nnpar_finding *first = np_get_first_finding(comparison);
    for (size_t i = 0; i < comparison->layer_count && first && !first->proven; i++) {
        const np_layer_record *record = &comparison->layers[i];
        np_layer_region region = np_find_model_region(index, record);
        bool is_weighted = false;
        for (size_t k = 0; k < region.computed_count; k++) {
            is_weighted |= np_node_type_has_flag(region.values[k]->producer, NP_WEIGHTED_LAYER);
        }
        weighted_count += is_weighted;
        differing_count += is_weighted && record->layer.state == NNPAR_LAYER_DIVERGES;
    }
    return differing_count >= NP_MIN_VOTES && 2 * differing_count > weighted_count
               ? np_warn(index->run->ctx, &comparison->warnings,
                         "%zu of %zu layers with weights diverge, so the file may have been "
                         "converted from another checkpoint; pass the ONNX file that was converted",
                         differing_count, weighted_count)
               : NNPAR_OK;
}

static void describe_overflows(const np_converted_run *run, nnpar_comparison *comparison)
{
    for (size_t i = 0; i < comparison->finding_count; i++) {
        nnpar_finding *finding = &comparison->findings[i].finding;
        const nnpar_value *value = np_find_listed_value(run, finding->layer->dump_name);
        if (value && run->values[value->index].has_overflow && !finding->remark) {
            finding->remark = "The layer's accumulator overflows on this input. Check that the "
                              "calibration data is like it, and is normalized in the same way.";
        }
    }
}

/* Withdraws the findings of outputs that fail only their task. Returns the first such output. */
static const nnpar_value *withdraw_task_failures(nnpar_comparison *comparison)
{
    if (comparison->has_faulty_layer || comparison->finding_count == 0) {
        return nullptr;
    }
    for (size_t i = 0; i < comparison->finding_count; i++) {
        np_arena_clear(&comparison->findings[i].arena);
    }
    comparison->finding_count = 0;
    for (size_t i = 0; i < comparison->layer_count; i++) {
        nnpar_layer *layer = &comparison->layers[i].layer;
        if (layer->state == NNPAR_LAYER_DIVERGES) {
            layer->state = NNPAR_LAYER_AGREES;
            layer->note = "";
        }
    }
    const nnpar_value *first = nullptr;
    for (size_t i = 0; i < comparison->output_count; i++) {
        np_output_record *output = &comparison->outputs[i];
        first = first || output->state != NP_OUTPUT_FAILS ? first : output->value;
        output->state = output->state == NP_OUTPUT_FAILS ? NP_OUTPUT_UNCHECKED : output->state;
    }
    return first ? first : comparison->findings[0].finding.output;
}

/* What keeps a comparison without findings from being conclusive. */
typedef struct {
    const nnpar_layer *unconfirmed_layer; /* the first that is not a skipped one */
    bool has_replaced_layer;              /* a skipped layer has the model's tensor */
    const nnpar_value *masked_value;      /* it differs, but its consumers agree */
    const nnpar_value *lost_output;
    const nnpar_value *failing_output;
} open_issues;

static nnpar_status mark_if_substituted(np_pair_index *index, const np_layer_record *record)
{
    np_converted_run *run = index->run;
    const nnpar_node *node = np_find_marked_node(index, record, NNPAR_LAYER_SUBSTITUTED);
    const nnpar_attribute *reason =
        np_find_layer_attribute(node, NNPAR_LAYER_SUBSTITUTED, NNPAR_ATTRIBUTE_STRING);
    if (reason && record->layer.state != NNPAR_LAYER_DIVERGES) {
        const nnpar_value *value = index->converted_values[record->layer.value->index];
        NP_ALLOCATED(run->ctx, run->values[value->index].unconfirmed_note,
                     np_arena_format(run->ctx, &run->arena,
                                     "the integers of the file's '%s' cannot be run: " NP_PRIVATE(
                                         "%s"),
                                     np_get_layer_name(node),
                                     (const char *)reason->strings[0].data));
    }
    return NNPAR_OK;
}

/* Gives unconfirmed layers their notes. An output's failure may have replaced earlier ones. */
static nnpar_status apply_unconfirmed_notes(np_pair_index *index, nnpar_comparison *comparison,
                                            open_issues *issues)
{
    np_converted_run *run = index->run;
    for (size_t i = 0; i < comparison->layer_count; i++) {
        np_layer_record *record = &comparison->layers[i];
        const nnpar_value *value = index->converted_values[record->layer.value->index];
        NP_TRY(mark_if_substituted(index, record));
        const char *note = value ? run->values[value->index].unconfirmed_note : nullptr;
        if (record->reason == NP_REASON_CONTRADICTED && !issues->masked_value) {
            issues->masked_value = record->layer.value;
        }
        if (!note) {
            continue;
        }
        record->layer.state = NNPAR_LAYER_UNCHECKED;
        record->layer.note = note;
        record->reason = NP_REASON_UNCONFIRMED;
        NP_TRY(copy_text(run, comparison, &record->layer.note));
        if (np_is_skipped_layer(value->producer)) {
            issues->has_replaced_layer = true;
        } else if (!issues->unconfirmed_layer) {
            issues->unconfirmed_layer = &record->layer;
        }
    }
    return NNPAR_OK;
}

static void describe_first_issue(np_text *text, const np_pair_index *index,
                                 const np_converted_record *record, const open_issues *issues)
{
    const np_converted_run *run = index->run;
    bool needs_all_outputs = !run->request.options.allow_missing_outputs;
    const nnpar_layer *layer = issues->unconfirmed_layer;
    if (needs_all_outputs && record->skipped_count > 0 &&
        (issues->has_replaced_layer || issues->lost_output)) {
        np_text_printf(text,
                       "The file's layer '%s' (%s) cannot be run. Compare a dump of the vendor's "
                       "engine, or pass --allow-missing-outputs to accept the rest",
                       record->skipped[0].name, record->skipped[0].type);
    } else if (layer) {
        const nnpar_value *value = index->converted_values[layer->value->index];
        np_text_printf(
            text, "'%s' is undecidable: %s. %s to decide it", layer->value->name, layer->note,
            run->values[value->index].needs_real_input ? "Pass a real sample with --input"
            : np_is_from_other_export(run)             ? "Pass the ONNX file that was converted"
                                                       : "Compare a dump of the vendor's engine");
    } else if (needs_all_outputs && issues->lost_output) {
        np_text_printf(text,
                       "No output of the file corresponds to the model's output '%s'. Check the "
                       "outputs or end nodes of the conversion, or pass --allow-missing-outputs to "
                       "accept the rest",
                       issues->lost_output->name);
    } else if (issues->masked_value) {
        np_text_printf(text,
                       "'%s' differs from the file's tensor, but the next layers hide that on this "
                       "input. Pass another sample with --input to decide it",
                       issues->masked_value->name);
    } else if (issues->failing_output) {
        np_text_printf(text,
                       "No layer is at fault, but the output '%s' fails its task on the generated "
                       "input, which is unlike real data. Pass a real sample with --input to "
                       "evaluate it",
                       issues->failing_output->name);
    }
}

static nnpar_status decide_verdict(np_pair_index *index, nnpar_comparison *comparison)
{
    np_converted_run *run = index->run;
    open_issues issues = {};
    NP_TRY(np_mark_lost_outputs(index, comparison, &issues.lost_output));
    NP_TRY(apply_unconfirmed_notes(index, comparison, &issues));
    if (issues.unconfirmed_layer || issues.has_replaced_layer || run->is_input_generated) {
        issues.failing_output = withdraw_task_failures(comparison);
    }
    describe_overflows(run, comparison);
    if (run->request.compares_parameters) {
        NP_TRY(np_add_parameter_findings(index, comparison));
        NP_TRY(apply_unconfirmed_notes(index, comparison, &issues));
    }
    if (comparison->finding_count > 0) {
        return NNPAR_OK;
    }
    np_text text = {.ctx = run->ctx};
    NP_AUTO_FREE char *reason = nullptr;
    describe_first_issue(&text, index, comparison->converted, &issues);
    NP_TRY(np_text_finish(&text, &reason));
    if (*reason) {
        comparison->verdict = NNPAR_VERDICT_INCONCLUSIVE;
        comparison->is_uninformative = false;
        comparison->inconclusive_reason = reason;
        NP_TRY(copy_text(run, comparison, &comparison->inconclusive_reason));
    }
    return NNPAR_OK;
}

nnpar_status np_explain_empty_run(const np_converted_run *run)
{
    for (size_t i = 0; i < run->graph->node_count; i++) {
        const nnpar_node *node = run->graph->nodes[i];
        if (has_failed(run, node)) {
            return np_prefix_path(
                run->ctx, run->request.source->path,
                NP_FAIL(run->ctx, NNPAR_NOTHING_COMPARED,
                        "nothing to compare: the layer '%s' (%s%s%s) cannot be run, and the others "
                        "depend on it; compare a dump of the vendor's engine",
                        np_get_layer_name(node), np_is_skipped_layer(node) ? "" : node->domain,
                        *node->domain && !np_is_skipped_layer(node) ? "." : "", node->op_type));
        }
    }
    return NNPAR_NOTHING_COMPARED;
}

nnpar_status np_finish_converted_comparison(np_converted_run *run, nnpar_comparison *comparison)
{
    np_converted_record *record;
    NP_ARENA_NEW(run->ctx, &comparison->arena, record, 1);
    *record = (np_converted_record){
        run->request.source->converted->stage_labels[run->request.stage_index],
        run->is_input_generated,
        run->is_partial,
        np_count_unconfirmed_layers(run->graph),
        .first_unconfirmed_layer = np_find_unconfirmed_layer(run->graph),
        .calibrated_input = run->calibrated_input,
        .calibrated_min = run->calibrated_range.min,
        .calibrated_max = run->calibrated_range.max};
    comparison->converted = record;
    if (!run->request.options.precision && comparison->numerics.source == NP_SCHEME_FROM_OPTION) {
        comparison->numerics.source = NP_SCHEME_FROM_DUMP;
    }
    NP_TRY(copy_text(run, comparison, &record->stage_label));
    NP_TRY(record->first_unconfirmed_layer
               ? copy_text(run, comparison, &record->first_unconfirmed_layer)
               : NNPAR_OK);
    NP_TRY(run->is_input_generated ? np_copy_feed(run->ctx, run->feed, &comparison->generated_feed)
                                   : NNPAR_OK);
    NP_TRY(list_skipped_layers(run, comparison, record));
    NP_TRY(warn_about_assumptions(run, comparison));
    NP_CLEANUP(np_clear_pair_index) np_pair_index index = {};
    NP_TRY(np_index_pairs(run, comparison, &index));
    NP_TRY(np_warn_about_output_order(&index, comparison));
    NP_TRY(warn_about_other_weights(&index, comparison));
    return decide_verdict(&index, comparison);
}

/* Writes a quantization result as JSON. */
#include "report/comparison_parts.h"
#include "report/quantization.h"
#include "report/tasks.h"

#include <math.h>

/* Writes `culprit`, and leaves `cause` open. */
static void open_cause(np_json *json, const nnpar_node *node, const nnpar_value *output,
                       const char *kind, bool proven, const char *detail)
{
    np_json_open(json, "culprit", '{');
    np_json_write_node(json, node, output);
    np_json_close(json, '}');
    np_json_open(json, "cause", '{');
    np_json_write_string(json, "kind", kind);
    np_json_write_bool(json, "proven", proven);
    np_json_write_message(json, "detail", detail);
}

static void write_culprit_and_cause(np_json *json, const np_quantization_finding *record)
{
    if (!record) {
        np_json_write_string(json, "culprit", nullptr);
        np_json_write_string(json, "cause", nullptr);
        return;
    }
    const nnpar_quantized_finding *finding = &record->finding;
    np_redaction previous = np_json_enter_tensor(json, finding->output->name);
    open_cause(json, finding->node, finding->output, finding->cause, finding->proven,
               record->marked_detail);
    np_json_open(json, "alternatives", '[');
    np_json_close(json, ']');
    np_json_write_message(json, "remedy", finding->remedy);
    np_json_close(json, '}');
    json->redaction = previous;
}

static void write_outcome(np_json *json, const char *key, const np_quality_summary *outcome,
                          bool measured)
{
    if (!measured) {
        np_json_write_string(json, key, nullptr);
        return;
    }
    np_json_open(json, key, '{');
    np_json_write_bool(json, "usable", outcome->usable);
    np_json_write_double(json, "sqnr_db", outcome->sqnr);
    np_json_write_double(json, "agreement", outcome->agreement);
    np_json_close(json, '}');
}

/* Class counts derive from output values, so they are redacted with them. */
static void write_classes(np_json *json, const np_output_quality *quality)
{
    np_json_open(json, "classes", '[');
    for (size_t c = 0; json->redaction < NP_REDACT_VALUES && c < quality->task.class_count; c++) {
        const np_class_counts *counts = &quality->classes[c];
        if (counts->expected + counts->actual > 0) {
            np_json_open(json, nullptr, '{');
            np_json_write_int(json, "class", (int64_t)c);
            np_json_write_int(json, "float", (int64_t)counts->expected);
            np_json_write_int(json, "quantized", (int64_t)counts->actual);
            np_json_write_int(json, "both", (int64_t)counts->matched);
            np_json_close(json, '}');
        }
    }
    np_json_close(json, ']');
}

static void write_output(np_json *json, const nnpar_quantization *result, size_t index)
{
    const nnpar_quantized_output *output = &result->outputs[index];
    const np_output_quality *quality = &result->evaluation.quality.outputs[index];
    np_json_open(json, nullptr, '{');
    np_json_write_string(json, "name", output->name);
    np_json_write_string(json, "task", output->task);
    np_json_write_bool(json, "usable", output->usable);
    np_json_write_string(json, "collapse", output->collapse);
    np_json_write_double(json, "sqnr_db", output->sqnr_db);
    np_json_write_double(json, "agreement", output->agreement);
    np_json_write_double(json, "mean_iou", output->mean_iou);
    np_json_write_double(json, "top_5", output->top_5);
    np_json_write_double(json, "matched_boxes", output->matched_boxes);
    if (quality->task.kind == NP_TASK_BOXES) {
        np_json_write_int(json, "float_boxes", (int64_t)quality->boxes.expected);
        np_json_write_int(json, "quantized_boxes", (int64_t)quality->boxes.actual);
        np_json_write_double(json, "scores_sqnr_db", np_compute_sqnr_db(quality->scores));
    }
    np_json_open(json, "metrics", '{');
    np_task_report report = np_create_quantization_task_report(result, &result->evaluation);
    np_json_write_task_metrics(json, &report, index);
    np_json_close(json, '}');
    np_redaction previous = np_json_enter_tensor(json, output->name);
    write_classes(json, quality);
    json->redaction = previous;
    np_json_close(json, '}');
}

static void write_branches_and_weights(np_json *json, const np_quantized_layer *layer)
{
    np_json_open(json, "branches", '[');
    for (size_t i = 0; i < layer->branch_count; i++) {
        np_json_open(json, nullptr, '{');
        np_json_write_string(json, "tensor", layer->branches[i].name);
        np_json_write_tensor_value(json, "largest", layer->branches[i].max_magnitude);
        np_json_write_double(json, "sqnr_db", layer->branches[i].sqnr);
        np_json_write_double(json, "zeroed", layer->branches[i].zeroed_fraction);
        np_json_close(json, '}');
    }
    np_json_close(json, ']');
    if (!layer->weighted_node) {
        np_json_write_string(json, "weights", nullptr);
        return;
    }
    np_json_open(json, "weights", '{');
    np_json_write_double(json, "sqnr_db", layer->metrics.weights_db);
    np_json_write_double(json, "zeroed", layer->metrics.weights_zeroed);
    np_json_write_int(json, "overflowing_biases", (int64_t)layer->overflowing_biases);
    np_json_open(json, "input_channel_sqnr_db", '[');
    for (size_t c = 0; c < layer->weight_channel_count; c++) {
        np_json_write_double(json, nullptr, round(10 * layer->weight_channels[c].sqnr) / 10);
    }
    np_json_close(json, ']');
    np_json_close(json, '}');
}

static void write_layer(np_json *json, const np_quantized_layer *layer)
{
    const nnpar_quantized_layer *metrics = &layer->metrics;
    np_redaction previous = np_json_enter_tensor(json, metrics->tensor);
    np_json_open(json, nullptr, '{');
    np_json_write_string(json, "node", np_get_layer_label(layer));
    np_json_write_string(json, "op", np_get_layer_op_type(layer));
    np_json_write_string(json, "output", metrics->tensor);
    np_json_write_double(json, "isolated_sqnr_db", metrics->isolated_db);
    np_json_write_double(json, "accumulated_sqnr_db", metrics->accumulated_db);
    np_json_write_double(json, "alone_sqnr_db", metrics->alone_db);
    np_json_write_double(json, "gain_db", metrics->gain_db);
    np_json_write_double(json, "clipped", metrics->clipped);
    np_json_write_int(json, "levels_used", (int64_t)metrics->levels_used);
    np_json_write_int(json, "levels", (int64_t)metrics->levels);
    np_json_write_tensor_value(json, "step", layer->scale > 0 ? layer->scale : NAN);
    write_branches_and_weights(json, layer);
    np_json_close(json, '}');
    json->redaction = previous;
}

static void write_unmeasured_sites(np_json *json, const nnpar_quantization *result)
{
    np_json_open(json, "unmeasured", '[');
    for (size_t i = 0; i < result->unmeasured_site_count; i++) {
        size_t site = result->unmeasured_sites[i];
        const np_quantized_layer *layer = &result->layers[site / NP_SITE_KINDS];
        np_json_open(json, nullptr, '{');
        np_json_write_string(json, "node", np_get_layer_label(layer));
        np_json_write_string(json, "output", layer->metrics.tensor);
        np_json_write_string(json, "part", np_get_site_kind_name(result, site));
        np_json_close(json, '}');
    }
    np_json_close(json, ']');
}

static void write_findings(np_json *json, const nnpar_quantization *result)
{
    np_json_open(json, "findings", '[');
    for (size_t i = 0; i < result->finding_count; i++) {
        np_json_open(json, nullptr, '{');
        write_culprit_and_cause(json, &result->findings[i]);
        np_json_write_double(json, "gain_db", result->findings[i].finding.gain_db);
        write_outcome(json, "put_back", &result->findings[i].requantized, result->restored.usable);
        np_json_close(json, '}');
    }
    np_json_close(json, ']');
    write_unmeasured_sites(json, result);
    write_outcome(json, "restored", &result->restored, result->restored.usable);
    np_json_open(json, "cleared", '[');
    for (size_t i = 0; i < result->cleared_count; i++) {
        np_json_open(json, nullptr, '{');
        np_json_write_string(json, "op", result->cleared[i].op_type);
        np_json_write_int(json, "layers", (int64_t)result->cleared[i].count);
        np_json_write_double(json, "alone_sqnr_db", result->cleared[i].worst_alone_db);
        np_json_close(json, '}');
    }
    np_json_close(json, ']');
}

static void write_settings(np_json *json, const nnpar_quantization *result)
{
    np_json_write_string(json, "model", np_get_model_path(result->original, json->redaction));
    np_json_write_string(json, "backend", result->backend->ops.name);
    np_json_write_string(json, "backend_description", result->backend->ops.description);
    np_json_write_string(json, "calibration", np_get_calibration_name(result));
    np_json_open(json, "samples", '{');
    np_json_write_int(json, "calibration", (int64_t)result->calibration_samples);
    np_json_write_int(json, "outputs", (int64_t)result->test_samples);
    np_json_write_int(json, "layers", (int64_t)result->layer_samples);
    np_json_write_int(json, "alone", (int64_t)result->sensitivity_samples);
    np_json_write_bool(json, "separate", result->held_out);
    np_json_close(json, '}');
}

void np_json_write_quantization(np_json *json, const nnpar_quantization *result)
{
    static const char *const verdicts[] = {"match", "noise", "diverged"};
    write_settings(json, result);
    np_json_write_string(json, "verdict", verdicts[result->verdict]);
    write_culprit_and_cause(json, result->finding_count > 0 ? result->findings : nullptr);
    write_findings(json, result);
    np_json_write_warnings(json, &result->warnings);
    np_json_open(json, "outputs", '[');
    for (size_t i = 0; i < result->evaluation.quality.output_count; i++) {
        write_output(json, result, i);
    }
    np_json_close(json, ']');
    np_json_write_custom_metrics(json, &result->evaluation);
    np_json_write_baseline(json, result->gate);
    np_json_open(json, "layers", '[');
    for (size_t i = 0; i < result->layer_count; i++) {
        write_layer(json, &result->layers[i]);
    }
    np_json_close(json, ']');
}

const char *np_get_calibration_name(const nnpar_quantization *result)
{
    static const char *const names[] = {"minmax", "minmax", "percentile", "mse"};
    bool known = (size_t)result->method < NP_COUNT(names);
    return np_needs_calibration(result->backend) ? names[known ? result->method : 0] : nullptr;
}

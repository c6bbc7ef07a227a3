/* Formats a quantization result as text. */
#include "report/quantization.h"

#include "report/junit.h"
#include "report/page.h"
#include "report/tasks.h"

#include <math.h>

constexpr int MAX_LISTED_FINDINGS = 3;
constexpr int MAX_LISTED_CLASSES = 8;

static const char *get_sample_name(const void *user, size_t sample_index)
{
    const nnpar_quantization *result = user;
    return result && result->sample_names && sample_index < result->test_samples
               ? result->sample_names[sample_index]
               : nullptr;
}

np_task_report np_create_quantization_task_report(const nnpar_quantization *result,
                                                  const np_evaluation *evaluation)
{
    return (np_task_report){evaluation, get_sample_name, result};
}

static void write_histogram(np_text *text, const np_output_quality *quality)
{
    size_t shown = 0;
    np_text_printf(text, "    fraction of each class, float > quantized:");
    for (size_t c = 0; c < quality->task.class_count && shown <= MAX_LISTED_CLASSES; c++) {
        const np_class_counts *counts = &quality->classes[c];
        if (counts->expected + counts->actual > 0 && shown++ < MAX_LISTED_CLASSES) {
            np_text_printf(text, "  %zu: %.1f > %.1f%%", c,
                           100 * (double)counts->expected / (double)quality->decisions,
                           100 * (double)counts->actual / (double)quality->decisions);
        }
    }
    np_text_printf(text, shown > MAX_LISTED_CLASSES ? "  ...\n" : "\n");
}

void np_text_append_output_quality(np_text *text, const np_evaluation *evaluation, size_t index)
{
    const np_output_quality *quality = &evaluation->quality.outputs[index];
    np_text_printf(text, "  ");
    np_text_append_name(text, quality->value->name, 0);
    np_text_printf(text, ": ");
    if (quality->task.kind == NP_TASK_SELECTION) {
        np_text_printf(text, "not judged\n");
        return;
    }
    np_text_append_task_metrics(text, evaluation, index);
    if (!isnan(quality->sqnr)) {
        np_text_printf(text, ", SQNR %.1f dB", quality->sqnr);
    }
    if (quality->task.kind == NP_TASK_BOXES) {
        np_text_printf(text, " (scores %.1f dB)", np_compute_sqnr_db(quality->scores));
    }
    np_text_printf(text, "%s%s\n", quality->collapse ? "; fails: " : "",
                   quality->collapse ? quality->collapse : "");
}

static void write_output(np_text *text, const nnpar_quantization *result, size_t index,
                         unsigned flags)
{
    const np_output_quality *quality = &result->evaluation.quality.outputs[index];
    np_text_append_output_quality(text, &result->evaluation, index);
    if (quality->decisions > 0 && np_has_details(flags) && text->redaction < NP_REDACT_VALUES) {
        write_histogram(text, quality);
    }
    np_task_report report = np_create_quantization_task_report(result, &result->evaluation);
    np_text_append_task_details(text, &report, index);
}

static void write_verdict(np_text *text, const nnpar_quantization *result, unsigned flags)
{
    static const struct {
        np_color color;
        const char *label;
        const char *description;
    } verdicts[] = {{NP_GREEN, "MATCH", "the outputs equal the float model's"},
                    {NP_GREEN, "NOISE", "every output passes"},
                    {NP_RED, "DIVERGED", "the quantized outputs fail"}};
    np_text_append_highlighted(text, flags, verdicts[result->verdict].color,
                               verdicts[result->verdict].label, 0);
    np_text_printf(text, ": %s\n", verdicts[result->verdict].description);
    for (size_t i = 0; i < result->evaluation.quality.output_count; i++) {
        write_output(text, result, i, flags);
    }
    np_text_append_custom_metrics(text, &result->evaluation);
}

static void write_outcome(np_text *text, const np_quality_summary *outcome)
{
    if (isnan(outcome->sqnr)) {
        np_text_printf(text, "%.1f%% agreement", 100 * outcome->agreement);
        return;
    }
    np_text_printf(text, "%.1f dB", outcome->sqnr);
    if (!isnan(outcome->agreement)) {
        np_text_printf(text, " and %.1f%% agreement", 100 * outcome->agreement);
    }
}

static void write_cause(np_text *text, const nnpar_quantized_finding *finding, unsigned flags)
{
    np_text_append_name(
        text, finding->node ? np_node_get_label(finding->node) : finding->output->name, 0);
    np_text_printf(text, " (");
    np_text_append_name(text, finding->node ? finding->node->op_type : "Input", 0);
    np_text_printf(text, "): ");
    np_text_append_highlighted(text, flags, finding->proven ? NP_RED : NP_YELLOW, finding->cause,
                               0);
    np_text_printf(text, finding->proven ? ", proven\n" : "\n");
}

static void write_finding(np_text *text, const nnpar_quantization *result,
                          const np_quantization_finding *record, unsigned flags)
{
    const nnpar_quantized_finding *finding = &record->finding;
    np_text_printf(text, "\n");
    write_cause(text, finding, flags);
    np_text_printf(text, "  ");
    np_text_append_name(text, record->marked_detail, 0);
    np_text_printf(text, "\n  Fixing it gains %.1f dB", finding->gain_db);
    if (result->finding_count + result->minor_site_count + result->unmeasured_site_count > 1) {
        np_text_printf(text, " on the worst samples, after the other causes are fixed");
    }
    np_text_printf(text, ".");
    np_text_printf(text, "\n  Remedy: %s\n", finding->remedy);
}

static bool is_among_worst(const nnpar_quantization *result, size_t index)
{
    size_t worse = 0;
    for (size_t i = 0; i < result->finding_count; i++) {
        worse += result->findings[i].requantized.noise > result->findings[index].requantized.noise;
    }
    return worse < MAX_LISTED_FINDINGS;
}

static void write_unmeasured_sites(np_text *text, const nnpar_quantization *result, unsigned flags)
{
    size_t count = result->unmeasured_site_count;
    if (count == 0) {
        return;
    }
    size_t listed_count = flags & NNPAR_REPORT_FULL ? count : NP_MIN(count, MAX_LISTED_FINDINGS);
    np_text_printf(text, "\nUnmeasured: %zu rounding%s that may also be at fault: ", count,
                   np_get_plural_suffix(count));
    for (size_t i = 0; i < listed_count; i++) {
        size_t site = result->unmeasured_sites[i];
        np_text_printf(text, "%sthe %s of ", i > 0 ? ", " : "",
                       np_get_site_kind_name(result, site));
        np_text_append_name(text, np_get_layer_label(&result->layers[site / NP_SITE_KINDS]), 0);
    }
    np_text_printf(text, "%s. More samples allow more runs to measure them.\n",
                   listed_count < count ? " and others (--all lists them)" : "");
}

static void write_proof(np_text *text, const nnpar_quantization *result)
{
    np_text_printf(text, "\nProof: with only %s",
                   result->finding_count + result->unmeasured_site_count == 1 ? "this" : "these");
    if (result->minor_site_count > 0) {
        np_text_printf(text, " and %zu minor rounding%s", result->minor_site_count,
                       np_get_plural_suffix(result->minor_site_count));
    }
    np_text_printf(text, " removed, and all else quantized, every output passes, with ");
    write_outcome(text, &result->restored);
    np_text_printf(text, ".\n");
}

static void write_findings(np_text *text, const nnpar_quantization *result, unsigned flags)
{
    size_t hidden = 0;
    for (size_t i = 0; i < result->finding_count; i++) {
        if (flags & NNPAR_REPORT_FULL || is_among_worst(result, i)) {
            write_finding(text, result, &result->findings[i], flags);
        } else {
            hidden++;
        }
    }
    if (hidden > 0) {
        np_text_printf(text, "\nAnd %zu less severe finding%s (--all lists them).\n", hidden,
                       np_get_plural_suffix(hidden));
    }
    write_unmeasured_sites(text, result, flags);
    if (result->restored.usable && result->finding_count + result->unmeasured_site_count > 0) {
        write_proof(text, result);
    }
}

static void write_cleared_operators(np_text *text, const nnpar_quantization *result)
{
    for (const np_cleared_operator *cleared = result->cleared;
         cleared && cleared < result->cleared + result->cleared_count; cleared++) {
        np_text_append_name(text, cleared->op_type, 0);
        np_text_printf(
            text, " is not at fault: it stays quantized in the proof, and with only %s %.1f dB.\n",
            cleared->count > 1 ? "one such layer quantized the outputs have at least"
                               : "it quantized the outputs have",
            cleared->worst_alone_db);
    }
}

static void write_layer(np_text *text, const np_quantized_layer *layer, size_t width)
{
    const nnpar_quantized_layer *metrics = &layer->metrics;
    np_text_append_name(text, np_get_layer_label(layer), width + 2);
    np_text_append_name(text, np_get_layer_op_type(layer), sizeof "BatchNormalization");
    np_text_printf(text, "%8.1f %11.1f %6.1f %5.1f %7.3f%% %6zu", metrics->isolated_db,
                   metrics->accumulated_db, metrics->alone_db, metrics->gain_db,
                   100 * metrics->clipped, metrics->levels_used);
    double min_sqnr = NP_EXACT_DB;
    for (size_t c = 0; c < layer->weight_channel_count; c++) {
        min_sqnr = fmin(min_sqnr, layer->weight_channels[c].sqnr);
    }
    if (layer->weighted_node) {
        np_text_printf(text, "  weights %.1f, worst input channel %.1f", metrics->weights_db,
                       min_sqnr);
    }
    for (size_t i = 0; i < layer->branch_count; i++) {
        np_text_printf(text, "%s %.1f", i == 0 ? "  branches" : ",", layer->branches[i].sqnr);
    }
    np_text_printf(text, "\n");
}

static void write_table(np_text *text, const nnpar_quantization *result)
{
    size_t width = sizeof "layer";
    for (size_t i = 0; i < result->layer_count; i++) {
        width = np_fit_column_width(width, np_get_layer_label(&result->layers[i]));
    }
    np_text_printf(text,
                   "\nSQNR in dB on the %zu worst sample%s; `alone` is that of the outputs, on "
                   "%zu, with only that layer quantized, and `gain` what fixing it adds.\n"
                   "%-*s  %-18s isolated accumulated  alone  gain  "
                   "clipped levels\n",
                   result->layer_samples, np_get_plural_suffix(result->layer_samples),
                   result->sensitivity_samples, (int)width, "layer", "op");
    for (size_t i = 0; i < result->layer_count; i++) {
        write_layer(text, &result->layers[i], width);
    }
}

void np_text_append_backend(np_text *text, const nnpar_quantization *result)
{
    const nnpar_backend_ops *ops = &result->backend->ops;
    np_text_printf(text, "Simulated ");
    np_text_append_name(text, ops->name, 0);
    if (ops->description && ops->description[0]) {
        np_text_printf(text, ": ");
        np_text_append_name(text, ops->description, 0);
    }
    np_text_printf(text, ".\n");
}

static void append_simulation_settings(np_text *text, const nnpar_quantization *result)
{
    np_text_append_backend(text, result);
    if (np_get_calibration_name(result) && result->calibration_samples > 0) {
        np_text_printf(text, "Calibrated by %s on %zu sample%s. ", np_get_calibration_name(result),
                       result->calibration_samples,
                       np_get_plural_suffix(result->calibration_samples));
    }
    np_text_printf(text, "Evaluated on %zu %s sample%s.\n", result->test_samples,
                   result->held_out ? "test" : "calibration",
                   np_get_plural_suffix(result->test_samples));
}

void np_text_append_quantization(np_text *text, const nnpar_quantization *result, unsigned flags)
{
    write_verdict(text, result, flags);
    write_findings(text, result, flags);
    if (np_has_details(flags)) {
        write_cleared_operators(text, result);
    }
    if (flags & NNPAR_REPORT_FULL && result->layer_count > 0) {
        write_table(text, result);
    }
    np_text_printf(text, "%s", result->finding_count > 0 || flags & NNPAR_REPORT_FULL ? "\n" : "");
    append_simulation_settings(text, result);
    np_text_append_baseline(text, result->gate, flags);
    np_text_redact(text, 0);
}

void np_text_append_quantization_causes(np_text *text, const nnpar_quantization *result,
                                        unsigned flags)
{
    size_t count = NP_MIN(result->finding_count, MAX_LISTED_FINDINGS);
    for (size_t i = 0; i < count; i++) {
        np_text_printf(text, "%s  ", i == 0 ? "Causes before the repair:\n" : "");
        write_cause(text, &result->findings[i].finding, flags);
    }
    if (count < result->finding_count) {
        np_text_printf(text, "  and %zu more\n", result->finding_count - count);
    }
}

void np_page_register_quantization_tensors(np_page *page, const nnpar_quantization *result)
{
    for (size_t i = 0; i < result->finding_count; i++) {
        np_page_register_tensor(page, result->findings[i].finding.output->name);
    }
    for (size_t i = 0; i < result->evaluation.quality.output_count; i++) {
        np_page_register_tensor(page, result->outputs[i].name);
    }
}

nnpar_status nnpar_report_quantization(nnpar_context *ctx, const nnpar_quantization *quantization,
                                       unsigned flags, char **out)
{
    NP_BEGIN(ctx, out, quantization);
    NP_TRY(np_check_report_flags(ctx, flags, NNPAR_REPORT_HTML | NNPAR_REPORT_JUNIT,
                                 "a quantization"));
    if (flags & NNPAR_REPORT_HTML) {
        np_page page;
        np_page_begin(ctx, "quantize", quantization->original, flags, &page);
        np_page_register_quantization_tensors(&page, quantization);
        np_text_append_quantization(&page.summary, quantization, NP_REPORT_DETAILS);
        np_json_write_quantization(&page.json, quantization);
        np_json_write_previews(&page.json, &quantization->evaluation);
        return np_page_finish(&page, quantization->snapshots, out);
    }
    if (flags & NNPAR_REPORT_JUNIT) {
        np_junit junit = np_junit_begin(ctx, "quantize", quantization->original);
        np_text_append_quantization(&junit.summary, quantization, NP_REPORT_DETAILS);
        np_junit_add_quantization(&junit, quantization);
        return np_junit_finish(&junit, &quantization->warnings, out);
    }
    np_text text = {.ctx = ctx};
    if (flags & NNPAR_REPORT_JSON) {
        np_json json = np_json_begin(&text, "quantize");
        np_json_write_quantization(&json, quantization);
        np_json_end(&json);
    } else {
        np_text_append_quantization(&text, quantization, flags);
    }
    return np_text_finish(&text, out);
}

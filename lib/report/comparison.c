/* Formats a comparison as text: the verdict and the first faulty layer, then the optional layer
 * table. */
#include "compare/numerics/metrics.h"
#include "numerics/thresholds.h"
#include "report/comparison_parts.h"
#include "report/fault_model.h"
#include "report/input_fix.h"
#include "report/junit.h"
#include "report/page.h"
#include "report/tasks.h"

#include <math.h>

constexpr size_t MAX_LISTED_REPEATED_NODES = 8;
constexpr int MAX_FURTHER_FINDINGS = 4;
constexpr size_t MAX_BRIEF_NEAR_MISSES = 2;
constexpr int MAX_MINOR_FINDINGS = 3;

static void append_quoted(np_text *text, const char *before, const char *name, const char *after)
{
    np_text_printf(text, "%s'", before);
    np_text_append_name(text, name, 0);
    np_text_printf(text, "'%s", after);
}

static void append_fault_location(np_text *text, const nnpar_comparison *comparison,
                                  const nnpar_finding *finding)
{
    bool is_ambiguous = !finding->proven && finding->suspect_count > NP_MAX_LISTED_SUSPECTS;
    np_text_printf(text, "%s", is_ambiguous ? "at or before " : "at ");
    if (finding->node) {
        np_text_append_node(text, is_ambiguous ? finding->layer->value->producer : finding->node);
    } else {
        append_quoted(text, "the input ", finding->output->name, "");
    }
    np_text_append_vendor_layer(text, comparison, finding->layer);
}

static void append_repeated_nodes(np_text *text, const nnpar_finding *finding)
{
    size_t count = finding->repeated_node_count;
    if (count == 0) {
        return;
    }
    np_text_printf(text, "The fault is repeated at %zu nodes: ", count);
    for (size_t i = 0; i < NP_MIN(count, MAX_LISTED_REPEATED_NODES); i++) {
        np_text_printf(text, "%s", i > 0 ? ", " : "");
        np_text_append_name(text, np_node_get_label(finding->repeated_nodes[i]), 0);
    }
    if (count > MAX_LISTED_REPEATED_NODES) {
        np_text_printf(text, " and %zu more", count - MAX_LISTED_REPEATED_NODES);
    }
    np_text_printf(text, ".\n");
}

static void append_notes(np_text *text, const nnpar_finding *finding)
{
    append_repeated_nodes(text, finding);
    if (finding->remark) {
        np_text_append_name(text, finding->remark, 0);
        np_text_printf(text, "\n");
    }
    if (finding->runtime_note) {
        np_text_printf(text, "Runtimes differ here. ");
        np_text_append_name(text, finding->runtime_note, 0);
        np_text_printf(text, "\n");
    }
}

static void append_explanations(np_text *text, const char *heading,
                                const nnpar_explanation *const *explanations, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        np_text_printf(text, "%s  ", i == 0 ? heading : "");
        np_text_append_name(text,
                            explanations[i]->node ? np_node_get_label(explanations[i]->node)
                                                  : explanations[i]->output->name,
                            0);
        np_text_printf(text, ": ");
        np_text_append_name(text, explanations[i]->detail, 0);
        np_text_printf(text, " (%s, error %.1e)\n", explanations[i]->cause, explanations[i]->error);
    }
}

static void append_proof(np_text *text, const nnpar_finding *finding)
{
    np_text_printf(text, "Proven: ");
    np_text_append_name(text, finding->detail, 0);
    np_text_printf(text, " (%s).\nReplayed that way, ", finding->cause);
    if (finding->layer->value == finding->output) {
        np_text_printf(text, "the layer's error");
    } else {
        append_quoted(text, "the error of ", finding->layer->value->name, "");
    }
    if (isfinite(finding->error)) {
        np_text_printf(text, " falls from %.1e to %.1e.\n", finding->error,
                       finding->replayed_error);
    } else {
        np_text_printf(text, " is %.1e, and its %s the target's.\n", finding->replayed_error,
                       finding->layer->isolated ? "NaN and Inf are" : "shape is");
    }
    append_explanations(text, "These reproduce the target just as well:\n", finding->alternatives,
                        finding->alternative_count);
}

/* Counts the near misses that at least halve the error; the others would mislead. They are sorted
 * best first. */
static size_t count_significant_near_misses(const nnpar_finding *finding)
{
    size_t count = 0;
    while (count < finding->near_miss_count &&
           2 * finding->near_misses[count]->error <= finding->error) {
        count++;
    }
    return count;
}

static void append_unexplained(np_text *text, const nnpar_finding *finding, unsigned flags)
{
    np_text_printf(text, "Cause: unexplained");
    if (finding->replay_count > 0) {
        np_text_printf(text, "; %zu known fault pattern%s replayed, and none is proven",
                       finding->replay_count, finding->replay_count == 1 ? " was" : "s were");
    }
    if (finding->ran_out_of_time) {
        np_text_printf(text, "; %s, so try a larger budget",
                       finding->replay_count > 0 ? "the search timed out"
                                                 : "there was no time for a search");
    }
    np_text_printf(text, ".\n");
    size_t count = count_significant_near_misses(finding);
    append_explanations(text, "The closest hypotheses, which are unproven:\n", finding->near_misses,
                        np_has_details(flags) ? count : NP_MIN(count, MAX_BRIEF_NEAR_MISSES));
}

static void append_finding_effect(np_text *text, const nnpar_comparison *comparison, unsigned flags)
{
    const nnpar_finding *finding = np_get_first_finding(comparison);
    if (finding->layer->value->is_output && finding->layer->value->consumer_count == 0) {
        return; /* the layer's own error is already stated */
    }
    if (finding->output_error == 0) {
        np_text_printf(text, "On this input, this fault alone does not change the outputs.\n");
    } else if (isfinite(finding->output_error) && np_has_details(flags)) {
        np_text_printf(text, "This fault alone causes a relative output error of %.1e.\n",
                       finding->output_error);
    }
}

static void append_output_failure(np_text *text, const nnpar_finding *finding)
{
    append_quoted(text, "at the output ", finding->layer->value->name, "");
    np_text_printf(text, "; %s.\nAgainst the reference run, ",
                   finding->layer->isolated ? "no layer is at fault"
                                            : "the dump locates no faulty layer");
    np_text_append_name(text, finding->detail, 0);
    np_text_printf(text, ".\n");
    append_notes(text, finding);
}

static void append_first_finding(np_text *text, const nnpar_comparison *comparison, unsigned flags)
{
    const nnpar_finding *finding = &comparison->findings[0].finding;
    const nnpar_metrics *error = finding->layer->isolated;
    /* An input has no preceding layers, even if its fault is detected in a later layer. */
    size_t position = finding->node ? np_get_layer_index(comparison, finding) : 0;
    size_t before = np_count_layers(comparison, position, NNPAR_LAYER_AGREES);
    np_text_append_highlighted(text, flags, NP_RED, "DIVERGED", 0);
    np_text_printf(text, " ");
    if (comparison->findings[0].is_output_failure) {
        append_output_failure(text, finding);
        return;
    }
    append_fault_location(text, comparison, finding);
    if (before > 1) {
        np_text_printf(text, "; the %zu layers before it agree", before);
    } else if (before == 1) {
        np_text_printf(text, "; the layer before it agrees");
    }
    np_text_printf(text, ".\n");
    if (finding->proven) {
        append_proof(text, finding);
        append_notes(text, finding);
        return;
    }
    np_text_printf(text, "%s, ",
                   finding->node ? "Given the target's own inputs"
                                 : "Against the input that was given here");
    np_text_append_name(text, finding->detail, 0);
    np_text_printf(text, ".\n");
    if (error && error->max_abs > 0 && np_has_details(flags)) {
        np_text_printf(text,
                       "Largest difference " NP_VALUE("%.3g")
                       ", SQNR %.1f dB, cosine %.4f",
                       error->max_abs, error->sqnr_db, error->cosine);
        if (error->worst_channel >= 0) {
            np_text_printf(text, ", worst in channel %lld (%.1e)", (long long)error->worst_channel,
                           error->worst_channel_relative);
        }
        np_text_printf(text, ".\n");
    }
    append_unexplained(text, finding, flags);
    append_notes(text, finding);
}

static void append_further_findings(np_text *text, const nnpar_comparison *comparison)
{
    size_t listed_count = NP_MIN(comparison->finding_count, 1 + MAX_FURTHER_FINDINGS);
    for (size_t i = 1; i < listed_count; i++) {
        if (comparison->findings[i].is_output_failure) {
            continue; /* the output's own line says that it fails */
        }
        np_text_printf(text, "Also diverges ");
        append_fault_location(text, comparison, &comparison->findings[i].finding);
        np_text_printf(text, "%s", comparison->findings[i].finding.proven ? ". Proven: " : ": ");
        np_text_append_name(text, comparison->findings[i].finding.detail, 0);
        np_text_printf(text, " (%s).\n", comparison->findings[i].finding.cause);
        append_notes(text, &comparison->findings[i].finding);
    }
    if (listed_count < comparison->finding_count) {
        np_text_printf(text, "And at %zu more.\n", comparison->finding_count - listed_count);
    }
    for (size_t i = listed_count; comparison->converted && i < comparison->finding_count; i++) {
        const nnpar_finding *finding = &comparison->findings[i].finding;
        if (!finding->layer->isolated) { /* a wrong shape is never the effect of other values */
            np_text_printf(text, "The first of those with another shape is ");
            append_fault_location(text, comparison, finding);
            np_text_printf(text, ": ");
            np_text_append_name(text, finding->detail, 0);
            np_text_printf(text, ".\n");
            break;
        }
    }
}

static void append_minor_findings(np_text *text, const nnpar_comparison *comparison)
{
    size_t listed_count = NP_MIN(comparison->minor_finding_count, MAX_MINOR_FINDINGS);
    for (size_t i = 0; i < listed_count; i++) {
        const nnpar_finding *finding = &comparison->minor_findings[i].finding;
        np_text_printf(text, "Minor deviation ");
        append_fault_location(text, comparison, finding);
        np_text_printf(text, ": ");
        np_text_append_name(text, finding->detail, 0);
        np_text_printf(text, ".\n");
    }
    if (listed_count < comparison->minor_finding_count) {
        np_text_printf(text, "And at %zu more; minor deviations do not affect the verdict.\n",
                       comparison->minor_finding_count - listed_count);
    }
}

/* The relative error is meaningless if the tensor is near zero and the absolute error is
 * negligible. */
static bool has_significant_ratio(const nnpar_metrics *error)
{
    const double max_ratio = 1e-4;
    return !np_is_negligible(error) || error->relative < max_ratio;
}

/* Counts layers that differ by one quantization step separately, because float rounding cannot
 * explain their error. */
static void append_agreeing_layers(np_text *text, const nnpar_comparison *comparison)
{
    size_t close_count = 0;
    size_t one_step_count = 0;
    double max_relative = 0;
    double difference = 0;
    bool has_only_outputs = true;
    for (size_t i = 0; i < comparison->layer_count; i++) {
        const np_layer_record *record = &comparison->layers[i];
        if (record->layer.state != NNPAR_LAYER_AGREES || record->has_decisions) {
            continue;
        }
        has_only_outputs &= record->layer.value->is_output;
        one_step_count += record->is_off_by_one_step;
        close_count += !record->is_off_by_one_step;
        difference = NP_MAX(difference, record->is_off_by_one_step ? 0 : record->isolated.max_abs);
        if (!record->is_off_by_one_step && has_significant_ratio(&record->isolated)) {
            max_relative = NP_MAX(max_relative, record->isolated.relative);
        }
    }
    if (close_count > 0) {
        bool is_quantized_model = comparison->numerics.source == NP_SCHEME_FROM_MODEL &&
                                  comparison->precision == NNPAR_FLOAT32 &&
                                  max_relative > NP_FLOAT32_TOLERANCE;
        bool is_float = np_dtype_is(comparison->precision, NP_FLOATING) && !is_quantized_model;
        bool is_negligible = max_relative == 0 && difference > 0;
        np_text_printf(text, "%zu %s%s to within %s%s %s; the largest ", close_count,
                       has_only_outputs ? "output" : "layer",
                       close_count == 1 ? " agrees" : "s agree", is_float ? "" : "the noise of ",
                       is_quantized_model ? "the model's" : nnpar_dtype_name(comparison->precision),
                       is_float ? "rounding" : "quantization");
        if (is_negligible) {
            np_text_printf(text,
                           "difference is " NP_VALUE("%.1e")
                           ".\n",
                           difference);
        } else {
            np_text_printf(text, "relative error is %.1e.\n", max_relative);
        }
    }
    if (one_step_count > 0) {
        np_text_printf(text, "%zu %slayer%s that the model quantizes agree%s to within one step.\n",
                       one_step_count, close_count > 0 ? "more " : "",
                       np_get_plural_suffix(one_step_count), one_step_count == 1 ? "s" : "");
    }
}

static bool has_numerics(const nnpar_comparison *comparison)
{
    return *comparison->numerics.scheme;
}

static void append_agreement(np_text *text, const nnpar_comparison *comparison, unsigned flags)
{
    bool noise = comparison->verdict == NNPAR_VERDICT_NOISE;
    np_text_append_highlighted(text, flags, NP_GREEN, noise ? "NOISE" : "MATCH", 0);
    np_text_printf(text, ": ");
    if (!has_numerics(comparison)) {
        np_text_printf(text, "the dump has only the application's decisions, which pass.\n");
    }
    append_agreeing_layers(text, comparison);
    size_t unverified_count =
        comparison->output_count - np_count_outputs(comparison, NP_OUTPUT_PASSES);
    if (unverified_count > 0) {
        np_text_append_highlighted(text, flags, NP_YELLOW, "UNCHECKED", 0);
        np_text_printf(text,
                       ": %zu of the model's %zu output%s, which the dump lacks or can't verify.\n",
                       unverified_count, comparison->graph->output_count,
                       np_get_plural_suffix(comparison->graph->output_count));
    }
}

static void append_inconclusive(np_text *text, const nnpar_comparison *comparison, unsigned flags)
{
    np_text_append_highlighted(text, flags, NP_YELLOW, "INCONCLUSIVE", 0);
    np_text_printf(text, ": ");
    np_text_append_name(text, comparison->inconclusive_reason, 0);
    np_text_printf(text, ".\n");
    append_agreeing_layers(text, comparison);
}

static void append_numerics(np_text *text, const nnpar_comparison *comparison)
{
    const np_numerics_record *numerics = &comparison->numerics;
    if (!has_numerics(comparison)) {
        return;
    }
    bool is_from_file = comparison->converted && numerics->source == NP_SCHEME_FROM_DUMP;
    static const char *const sources[] = {
        [NP_SCHEME_INFERRED] = "inferred from the values",
        [NP_SCHEME_FROM_DUMP] = "from the dump's types and scales",
        [NP_SCHEME_FROM_MODEL] = "from the model",
        [NP_SCHEME_FROM_OPTION] = "as specified",
    };
    np_text_printf(text, "Precision: ");
    np_text_append_name(text, numerics->scheme, 0);
    np_text_printf(text, " (");
    np_text_append_name(text, numerics->description, 0);
    np_text_printf(text, "), %s.\n", is_from_file ? "from the file" : sources[numerics->source]);
}

static void append_coverage(np_text *text, const nnpar_comparison *comparison)
{
    size_t channels_last_count = 0;
    for (size_t i = 0; i < comparison->layer_count; i++) {
        channels_last_count += comparison->layers[i].layer.channels_last != 0;
    }
    size_t unchecked = np_count_layers(comparison, comparison->layer_count, NNPAR_LAYER_UNCHECKED);
    np_text_printf(text, "Paired %zu %s tensor%s", comparison->layer_count,
                   comparison->converted ? "converted" : "dumped",
                   np_get_plural_suffix(comparison->layer_count));
    if (channels_last_count > 0) {
        np_text_printf(text, ", %zu of them channels-last (NHWC)", channels_last_count);
    }
    if (unchecked > 0) {
        np_text_printf(text, "; %zu stayed unchecked", unchecked);
    }
    if (comparison->unpaired_count > 0) {
        np_text_printf(text, "; %zu more paired with nothing", comparison->unpaired_count);
    }
    if (comparison->constant_count > 0) {
        np_text_printf(text, "; left out %zu constant%s", comparison->constant_count,
                       np_get_plural_suffix(comparison->constant_count));
    }
    np_text_printf(text, ".\n");
}

static void append_comparison(np_text *text, const nnpar_comparison *comparison, unsigned flags)
{
    if (comparison->finding_count > 0) {
        append_first_finding(text, comparison, flags);
        append_finding_effect(text, comparison, flags);
        append_further_findings(text, comparison);
    } else if (comparison->verdict == NNPAR_VERDICT_INCONCLUSIVE) {
        append_inconclusive(text, comparison, flags);
    } else {
        append_agreement(text, comparison, flags);
    }
    np_text_append_outputs(text, comparison, flags);
    np_text_append_next_step(text, comparison);
    np_text_append_input_fixes(text, comparison);
    np_text_append_fault_model(text, comparison);
    if (np_has_details(flags)) {
        append_minor_findings(text, comparison);
        append_numerics(text, comparison);
        append_coverage(text, comparison);
    }
    np_text_append_scope(text, comparison, flags);
    if (flags & NNPAR_REPORT_FULL) {
        np_text_append_layer_table(text, comparison, flags);
    }
    np_text_append_baseline(text, comparison->gate, flags);
    np_text_redact(text, 0);
}

static void register_findings(np_page *page, const np_finding_record *records, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        np_page_register_tensor(page, records[i].finding.output->name);
        np_page_register_tensor(page, records[i].finding.layer->value->name);
    }
}

nnpar_status nnpar_report_comparison(nnpar_context *ctx, const nnpar_comparison *comparison,
                                     unsigned flags, char **out)
{
    NP_BEGIN(ctx, out, comparison);
    NP_TRY(
        np_check_report_flags(ctx, flags, NNPAR_REPORT_HTML | NNPAR_REPORT_JUNIT, "a comparison"));
    if (flags & NNPAR_REPORT_HTML) {
        np_page page;
        np_page_begin(ctx, "compare", comparison->graph, flags, &page);
        register_findings(&page, comparison->findings, comparison->finding_count);
        register_findings(&page, comparison->minor_findings, comparison->minor_finding_count);
        for (size_t i = 0; i < comparison->output_count; i++) {
            if (!isnan(comparison->outputs[i].agreement)) {
                np_page_register_tensor(&page, comparison->outputs[i].value->name);
            }
        }
        if (comparison->inconclusive_reason) {
            page.summary.redaction = np_get_warning_redaction(page.summary.redaction);
        }
        append_comparison(&page.summary, comparison, NP_REPORT_DETAILS);
        np_json_write_comparison(&page.json, comparison);
        np_json_write_next_step(&page.json, comparison);
        np_json_write_stage_layers(&page.json, comparison);
        np_json_write_previews(&page.json, comparison->evaluation);
        return np_page_finish(&page, comparison->snapshots, out);
    }
    if (flags & NNPAR_REPORT_JUNIT) {
        np_junit junit = np_junit_begin(ctx, "compare", comparison->graph);
        append_comparison(&junit.summary, comparison, NP_REPORT_DETAILS);
        np_junit_add_comparison(&junit, comparison);
        return np_junit_finish(&junit, &comparison->warnings, out);
    }
    np_text text = {.ctx = ctx};
    if (flags & NNPAR_REPORT_JSON) {
        np_json json = np_json_begin(&text, "compare");
        np_json_write_comparison(&json, comparison);
        np_json_end(&json);
    } else {
        append_comparison(&text, comparison, flags);
    }
    return np_text_finish(&text, out);
}

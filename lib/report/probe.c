/* Formats the result of a probe as text and JSON. */
#include "report/probe.h"

#include "report/report.h"
#include "report/reproducer.h"

#include <math.h>
#include <string.h>

static bool is_rejection(const np_probe_record *record)
{
    return record->finding.outcome == NNPAR_PROBE_REJECTED;
}

static bool spans_operators(const np_probe_record *record)
{
    return record->rules.count > 0 && !record->rules.items[0].op_type;
}

static void write_error_line(np_text *text, const char *label, const char *message)
{
    char line[NP_MESSAGE_SIZE];
    np_extract_error_line(message, line);
    np_text_printf(text, "%s", label);
    np_text_append_name(text, line, 0);
    np_text_printf(text, "\n");
}

static void write_condition(np_text *text, const np_probe_record *record, const char *indent)
{
    for (size_t i = 0; i < record->rules.count; i++) {
        const np_condition *condition = record->rules.items[i].condition;
        np_text_printf(text, "%s%s", indent, !condition ? "" : i == 0 ? "when " : "or   ");
        np_text_append_name(text,
                            condition                  ? condition->text
                            : record->passed_count > 0 ? "under an unknown condition"
                                                       : "in every case",
                            0);
        np_text_printf(text, "%s\n", spans_operators(record) ? ", for any operator" : "");
    }
    if (record->rules.count == 0) {
        np_text_printf(text, "%sunder a condition that a profile cannot express\n", indent);
    }
}

static void write_mismatch(np_text *text, const np_probe_record *record, const char *indent)
{
    const nnpar_probe_finding *finding = &record->finding;
    np_text_printf(text, "%sWrong in %zu of %zu such cases. %s %s: ", indent, record->failed_count,
                   record->failed_count + record->passed_count,
                   finding->is_proven ? "Proven on the reproducer," : "The cause is",
                   finding->cause);
    np_text_append_name(text, finding->detail, 0);
    np_text_printf(text, ".\n");
}

void np_text_append_finding_readme(np_text *text, const np_probe_record *record, const char *engine)
{
    const np_reproducer_candidate *model = &record->example->model;
    np_text_printf(text, "# %s %s\n\n",
                   is_rejection(record) ? "A rejection of" : "A wrong result at",
                   record->finding.op_type);
    np_text_append_engine(text, engine);
    np_text_printf(text, "The engine %s. On similar models, that happens\n\n",
                   is_rejection(record) ? "failed on this model"
                                        : "ran this model, and its output is wrong");
    write_condition(text, record, "    ");
    np_text_printf(text, "\n");
    if (is_rejection(record)) {
        write_error_line(text, "Its error:\n\n    ", record->finding.detail);
    } else {
        write_mismatch(text, record, "");
    }
    np_text_append_model_section(text, model);
    np_text_printf(text, "Weights and inputs are random.\n");
    if (is_rejection(record)) {
        np_text_printf(
            text, "\n## To reproduce it\n\nLoad `model.onnx`, which is valid ONNX, and run it on "
                  "`input.npz`. "
                  "The engine fails with the error above.\nAfter a fix, its output should equal "
                  "`expected.npz`, which nnparity computed. Tensors are keyed by name.\n");
    } else {
        np_text_append_files_section(text, model, nullptr);
    }
}

static void write_finding(np_text *text, unsigned flags, const np_probe_record *record,
                          size_t number)
{
    const nnpar_probe_finding *finding = &record->finding;
    np_text_printf(text, "\n%zu. %s: ", number, finding->op_type);
    np_text_append_highlighted(text, flags, is_rejection(record) ? NP_YELLOW : NP_RED,
                               is_rejection(record) ? "rejected" : "mismatch", 0);
    np_text_printf(text, "\n");
    write_condition(text, record, "    ");
    if (is_rejection(record)) {
        write_error_line(text, "    Error: ", finding->detail);
    } else {
        write_mismatch(text, record, "    ");
    }
    if (flags & NNPAR_REPORT_FULL) {
        np_text_append_candidate_nodes(text, &record->example->model);
    }
    np_text_printf(text, "    %s%s\n",
                   *finding->rewrites ? "Rewrites that work: " : "No rewrite is known to avoid it.",
                   finding->rewrites);
    if (finding->reproducer_directory) {
        np_text_printf(text, "    Reproducer: ");
        np_text_append_name(text, finding->reproducer_directory, 0);
        np_text_printf(text, "\n");
    }
}

static void write_model_rejection(np_text *text, const nnpar_probe_result *result)
{
    write_error_line(text, "The engine rejects the model: ", result->rejection.error_message);
    np_text_append_rejection(text, &result->rejection);
    if (result->accepted_model_path) {
        np_text_printf(text, "That model is ");
        np_text_append_name(text, result->accepted_model_path, 0);
        np_text_printf(text, ". It has your weights and names, unlike the reproducers.\n");
    }
}

static void write_model_verdict(np_text *text, const nnpar_comparison *comparison)
{
    if (comparison->verdict == NNPAR_VERDICT_DIVERGED) {
        np_text_printf(text, "The engine's outputs for the whole model are wrong. `compare "
                             "--runner` locates the faults in it.\n");
    } else if (comparison->verdict == NNPAR_VERDICT_INCONCLUSIVE) {
        np_text_printf(text, "The engine's outputs for the whole model could not be evaluated. ");
        np_text_append_name(text, comparison->public_summary.inconclusive_reason, 0);
        np_text_printf(text, "\n");
    } else {
        np_text_printf(text,
                       "The engine's outputs for the whole model are correct on one input.\n");
    }
}

static void write_summary(np_text *text, const nnpar_probe_result *result)
{
    const nnpar_probe_summary *summary = &result->summary;
    size_t rejection_count = 0;
    for (size_t i = 0; i < result->record_count; i++) {
        rejection_count += is_rejection(&result->records[i]);
    }
    size_t mismatch_count = result->record_count - rejection_count;
    np_text_printf(
        text, "%zu mismatch%s and %zu rejection%s in %zu case%s at precision %s, from %zu run%s",
        mismatch_count, mismatch_count == 1 ? "" : "es", rejection_count,
        np_get_plural_suffix(rejection_count), summary->case_count - summary->untested_case_count,
        np_get_plural_suffix(summary->case_count - summary->untested_case_count), result->precision,
        summary->run_count, np_get_plural_suffix(summary->run_count));
    if (result->resumed_run_count > 0) {
        np_text_printf(text, " (and %zu from the cache)", result->resumed_run_count);
    }
    np_text_printf(text, ".\n");
    if (result->undecided_case_count > 0) {
        np_text_printf(text, "In %zu case%s the output could not be evaluated.\n",
                       result->undecided_case_count,
                       np_get_plural_suffix(result->undecided_case_count));
    }
}

static void write_text(np_text *text, unsigned flags, const nnpar_probe_result *result)
{
    write_summary(text, result);
    if (result->summary.is_model_rejected) {
        write_model_rejection(text, result);
    } else if (result->model_comparison) {
        write_model_verdict(text, result->model_comparison);
    }
    for (size_t i = 0; i < result->record_count; i++) {
        write_finding(text, flags, &result->records[i], i + 1);
    }
}

static void write_words(np_json *json, const char *key, const char *words)
{
    np_json_open(json, key, '[');
    for (size_t length; *words; words += length + (words[length] == ' ')) {
        char word[64];
        length = strcspn(words, " ");
        np_format(word, sizeof word, "%.*s", (int)length, words);
        np_json_write_string(json, nullptr, word);
    }
    np_json_close(json, ']');
}

static void write_finding_json(np_json *json, const np_probe_record *record)
{
    const nnpar_probe_finding *finding = &record->finding;
    np_json_open(json, nullptr, '{');
    np_json_write_string(json, "op", finding->op_type);
    np_json_write_string(json, "result", is_rejection(record) ? "rejected" : "mismatch");
    np_json_write_string(json, "condition", finding->condition);
    np_json_write_bool(json, "any_operator", spans_operators(record));
    if (is_rejection(record)) {
        np_json_write_string(json, "cause", nullptr);
    } else {
        np_json_open(json, "cause", '{');
        np_json_write_string(json, "kind", finding->cause);
        np_json_write_bool(json, "proven", finding->is_proven);
        np_json_write_string(json, "detail", finding->detail);
        np_json_close(json, '}');
    }
    np_json_write_string(json, "error", is_rejection(record) ? finding->detail : nullptr);
    np_json_write_int(json, "failed_case_count", (int64_t)record->failed_count);
    np_json_write_int(json, "passed_case_count", (int64_t)record->passed_count);
    write_words(json, "rewrites", finding->rewrites);
    np_json_write_string(json, "reproducer_directory", finding->reproducer_directory);
    np_json_close(json, '}');
}

static void write_rejection_json(np_json *json, const nnpar_probe_result *result)
{
    const np_rejection *rejection = &result->rejection;
    np_json_open(json, "model_rejection", '{');
    np_json_write_string(json, "error", rejection->error_message);
    np_json_open(json, "nodes", '[');
    for (size_t i = 0; i < rejection->node_count; i++) {
        np_json_open(json, nullptr, '{');
        np_json_write_node(json, rejection->nodes[i],
                           np_node_get_first_output(rejection->nodes[i]));
        np_json_close(json, '}');
    }
    np_json_close(json, ']');
    np_json_write_bool(json, "has_workaround", rejection->accepted_graph != nullptr);
    np_json_write_double(json, "opset",
                         rejection->accepted_opset > 0 ? (double)rejection->accepted_opset : NAN);
    np_json_write_string(json, "shapes", rejection->shapes);
    np_json_write_bool(json, "folded", rejection->is_folded);
    write_words(json, "rewrites", rejection->rewrites ? rejection->rewrites : "");
    np_json_open(json, "end_tensors", '[');
    for (size_t i = 0; i < rejection->end_count; i++) {
        np_json_write_string(json, nullptr, rejection->end_names[i]);
    }
    np_json_close(json, ']');
    np_json_write_string(json, "accepted_model", result->accepted_model_path);
    np_json_close(json, '}');
}

static void write_json(np_text *text, const nnpar_probe_result *result)
{
    const nnpar_probe_summary *summary = &result->summary;
    np_json json = np_json_begin(text, "probe");
    np_json_write_string(&json, "runner", result->runner_name);
    np_json_write_string(&json, "precision", result->precision);
    np_json_open(&json, "findings", '[');
    for (size_t i = 0; i < result->record_count; i++) {
        write_finding_json(&json, &result->records[i]);
    }
    np_json_close(&json, ']');
    if (summary->is_model_rejected) {
        write_rejection_json(&json, result);
    } else {
        np_json_write_string(&json, "model_rejection", nullptr);
    }
    np_json_write_bool(&json, "model_miscomputed", summary->is_model_miscomputed);
    np_json_write_int(&json, "run_count", (int64_t)summary->run_count);
    np_json_write_int(&json, "resumed_run_count", (int64_t)result->resumed_run_count);
    np_json_write_int(&json, "case_count", (int64_t)summary->case_count);
    np_json_write_int(&json, "untested_case_count", (int64_t)summary->untested_case_count);
    np_json_write_int(&json, "undecided_case_count", (int64_t)result->undecided_case_count);
    np_json_write_bool(&json, "conclusive", summary->is_conclusive);
    np_json_write_string(&json, "profile_text", summary->profile_text);
    np_json_write_warnings(&json, &result->warnings);
    np_json_end(&json);
}

nnpar_status nnpar_report_probe(nnpar_context *ctx, const nnpar_probe_result *result,
                                unsigned flags, char **out)
{
    NP_BEGIN(ctx, out, result);
    NP_TRY(np_check_report_flags(ctx, flags, 0, "a probe"));
    np_text text = {ctx};
    if (flags & NNPAR_REPORT_JSON) {
        write_json(&text, result);
    } else {
        write_text(&text, flags, result);
    }
    return np_text_finish(&text, out);
}

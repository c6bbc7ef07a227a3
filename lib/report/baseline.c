/* Reports a result against its baseline. */
#include "report/tasks.h"

#include <math.h>
#include <string.h>

static const char *const status_keys[] = {"known", "new", "resolved"};

static void describe_regression(char description[NP_MESSAGE_SIZE], const np_regression *regression)
{
    if (regression->output && strcmp(regression->metric, "passes") == 0) {
        np_format(description, NP_MESSAGE_SIZE, "it passed, and now fails or is unchecked");
    } else if (isnan(regression->value)) {
        np_format(description, NP_MESSAGE_SIZE,
                  "%s was " NP_PUBLIC("%.4g")
                  ", and is not measured now; use the baseline's "
                  "options and outputs",
                  regression->metric, regression->baseline_value);
    } else {
        np_format(description, NP_MESSAGE_SIZE,
                  "%s fell from " NP_PUBLIC("%.4g")
                  " to " NP_PUBLIC("%.4g"),
                  regression->metric, regression->baseline_value, regression->value);
    }
}

static void append_stage(np_text *text, size_t stage_index)
{
    if (stage_index > 0) {
        np_text_printf(text, ", in stage %zu", stage_index + 1);
    }
    np_text_printf(text, "\n");
}

void np_text_append_baseline(np_text *text, const np_gate *gate, unsigned flags)
{
    if (!gate) {
        return;
    }
    const nnpar_baseline_result *result = &gate->result;
    np_text_append_highlighted(text, flags, result->passes ? NP_GREEN : NP_RED,
                               result->passes ? "BASELINE PASSED" : "BASELINE FAILED", 0);
    np_text_printf(text, ": %zu new and %zu known finding%s, %zu regression%s.\n",
                   result->new_finding_count, result->known_finding_count,
                   np_get_plural_suffix(result->known_finding_count), result->regression_count,
                   np_get_plural_suffix(result->regression_count));
    for (size_t i = 0; i < gate->finding_count; i++) {
        const np_gated_finding *finding = &gate->findings[i];
        np_text_printf(text, "  %s: ", status_keys[finding->status]);
        np_text_append_name(text, finding->cause, 0);
        np_text_printf(text, " at ");
        np_text_append_name(text, finding->node, 0);
        append_stage(text, finding->stage_index);
    }
    for (size_t i = 0; i < result->regression_count; i++) {
        const np_regression *regression = &gate->regressions[i];
        char description[NP_MESSAGE_SIZE];
        describe_regression(description, regression);
        np_text_printf(text, "  regression: ");
        if (regression->output) {
            np_text_append_name(text, regression->output, 0);
            np_text_printf(text, ": ");
        }
        np_text_append_name(text, description, 0);
        append_stage(text, regression->stage_index);
    }
}

static void write_findings(np_json *json, const char *key, const np_gate *gate,
                           np_finding_status status)
{
    np_json_open(json, key, '[');
    for (const np_gated_finding *finding = gate->findings;
         finding < gate->findings + gate->finding_count; finding++) {
        if (finding->status == status) {
            np_json_open(json, nullptr, '{');
            np_json_write_int(json, "stage", (int64_t)finding->stage_index);
            np_json_write_string(json, "node", finding->node);
            np_json_write_string(json, "output", finding->output);
            np_json_write_string(json, "kind", finding->cause);
            np_json_close(json, '}');
        }
    }
    np_json_close(json, ']');
}

void np_json_write_baseline(np_json *json, const np_gate *gate)
{
    if (!gate) {
        np_json_write_string(json, "baseline", nullptr);
        return;
    }
    np_json_open(json, "baseline", '{');
    np_json_write_bool(json, "passes", gate->result.passes);
    write_findings(json, "known_findings", gate, NP_FINDING_KNOWN);
    write_findings(json, "new_findings", gate, NP_FINDING_NEW);
    write_findings(json, "resolved_findings", gate, NP_FINDING_RESOLVED);
    np_json_open(json, "regressions", '[');
    for (size_t i = 0; i < gate->result.regression_count; i++) {
        const np_regression *regression = &gate->regressions[i];
        np_json_open(json, nullptr, '{');
        np_json_write_int(json, "stage", (int64_t)regression->stage_index);
        np_json_write_string(json, "output", regression->output);
        np_json_write_string(json, "metric", regression->metric);
        np_json_write_double(json, "baseline_value", regression->baseline_value);
        np_json_write_double(json, "value", regression->value);
        np_json_close(json, '}');
    }
    np_json_close(json, ']');
    np_json_close(json, '}');
}

void np_junit_add_baseline(np_junit *junit, const np_gate *gate)
{
    for (size_t i = 0; gate && i < gate->finding_count; i++) {
        const np_gated_finding *finding = &gate->findings[i];
        static const np_test_result results[] = {NP_TEST_SKIPPED, NP_TEST_FAILED, NP_TEST_PASSED};
        char name[NP_MESSAGE_SIZE];
        np_format(name, sizeof name, "%s at %s", finding->cause, finding->node);
        np_junit_add_case(
            junit, &(np_test_case){"baseline", name, results[finding->status], finding->cause,
                                   finding->status == NP_FINDING_NEW ? "the baseline lacks it"
                                                                     : "the baseline has it too"});
    }
    for (size_t i = 0; gate && i < gate->result.regression_count; i++) {
        const np_regression *regression = &gate->regressions[i];
        char name[NP_MESSAGE_SIZE];
        char description[NP_MESSAGE_SIZE];
        np_format(name, sizeof name, "%s%s%s", regression->metric, regression->output ? " of " : "",
                  regression->output ? regression->output : "");
        describe_regression(description, regression);
        np_junit_add_case(
            junit, &(np_test_case){"baseline", name, NP_TEST_FAILED, "regression", description});
    }
}

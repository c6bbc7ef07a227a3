/* Writes JUnit XML. */
#include "report/junit.h"

#include <string.h>

np_junit np_junit_begin(nnpar_context *ctx, const char *command, const nnpar_graph *graph)
{
    return (np_junit){command, graph, {.ctx = ctx}, {.ctx = ctx}};
}

static void append_attribute(np_text *text, const char *key, const char *value)
{
    if (value) {
        np_text_printf(text, " %s=\"", key);
        np_text_append_markup(text, value, false);
        np_text_printf(text, "\"");
    }
}

static void append_element(np_text *text, const char *tag, const char *body)
{
    np_text_printf(text, ">");
    np_text_append_markup(text, body ? body : "", true);
    np_text_printf(text, "</%s>", tag);
}

void np_junit_add_case(np_junit *junit, const np_test_case *test)
{
    np_text *text = &junit->cases;
    junit->counts[test->result]++;
    np_text_printf(text, "    <testcase classname=\"nnparity.%s.%s\"", junit->command, test->group);
    append_attribute(text, "name", test->name);
    np_text_printf(text, ">");
    if (test->result != NP_TEST_PASSED) {
        const char *tag = test->result == NP_TEST_FAILED ? "failure" : "skipped";
        np_text_printf(text, "<%s", tag);
        append_attribute(text, "type", test->result == NP_TEST_FAILED ? test->type : nullptr);
        append_attribute(text, "message", test->message);
        append_element(text, tag, test->body);
    } else if (test->body) {
        np_text_printf(text, "<system-out");
        append_element(text, "system-out", test->body);
    }
    np_text_printf(text, "</testcase>\n");
}

void np_junit_add_verdict(np_junit *junit, const char *name, np_test_result result,
                          const char *type)
{
    const char *summary = junit->summary.data ? junit->summary.data : "";
    char first_line[NP_MESSAGE_SIZE];
    np_format(first_line, sizeof first_line, "%.*s", (int)strcspn(summary, "\n"), summary);
    np_junit_add_case(junit, &(np_test_case){"summary", name, result, type, first_line,
                                             result == NP_TEST_PASSED ? nullptr : summary});
}

static void append_counts(np_text *text, const size_t *counts)
{
    np_text_printf(text, " tests=\"%zu\" failures=\"%zu\" errors=\"0\" skipped=\"%zu\">\n",
                   counts[NP_TEST_PASSED] + counts[NP_TEST_FAILED] + counts[NP_TEST_SKIPPED],
                   counts[NP_TEST_FAILED], counts[NP_TEST_SKIPPED]);
}

nnpar_status np_junit_finish(np_junit *junit, const np_warnings *warnings, char **out)
{
    np_text text = {.ctx = junit->cases.ctx};
    text.status = junit->cases.status != NNPAR_OK ? junit->cases.status : junit->summary.status;
    np_text_printf(&text,
                   "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"nnparity\"");
    append_counts(&text, junit->counts);
    np_text_printf(&text, "  <testsuite name=\"nnparity %s ", junit->command);
    np_text_append_markup(&text, np_get_model_label(junit->graph), false);
    np_text_printf(&text, "\"");
    append_counts(&text, junit->counts);
    np_text_printf(&text,
                   "    <properties><property name=\"nnparity.version\" value=\"" NNPAR_VERSION
                   "\"/></properties>\n");
    np_text_append(&text, junit->cases.data, junit->cases.length);
    np_text_printf(&text, "    <system-out");
    append_element(&text, "system-out", junit->summary.data);
    np_text_printf(&text, "\n    <system-err>");
    for (size_t i = 0; warnings && i < warnings->count; i++) {
        np_text_append_markup(&text, warnings->lines[i], false);
        np_text_printf(&text, "\n");
    }
    np_text_printf(&text, "</system-err>\n  </testsuite>\n</testsuites>\n");
    np_free(junit->summary.data);
    np_free(junit->cases.data);
    return np_text_finish(&text, out);
}

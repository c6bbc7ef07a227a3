/* Writes JUnit XML: one test suite, whose system-out is the text report. */
#ifndef NP_REPORT_JUNIT_H
#define NP_REPORT_JUNIT_H

#include "graph/graph.h"
#include "report/report.h"

#include <nnparity/repair.h>
#include <nnparity/targets.h>

typedef enum np_test_result {
    NP_TEST_PASSED,
    NP_TEST_FAILED,
    NP_TEST_SKIPPED,
    NP_TEST_RESULT_COUNT
} np_test_result;

typedef struct np_junit {
    const char *command;
    const nnpar_graph *graph;
    np_text summary; /* for the caller to fill */
    np_text cases;
    size_t counts[NP_TEST_RESULT_COUNT];
} np_junit;

typedef struct np_test_case {
    const char *group;
    const char *name;
    np_test_result result;
    const char *type;    /* of a failure; this and the next two may be NULL */
    const char *message; /* of a failure, or why it is skipped */
    const char *body;    /* lines without control characters */
} np_test_case;

static inline np_test_result np_get_test_result(bool condition)
{
    return condition ? NP_TEST_FAILED : NP_TEST_PASSED;
}

static inline np_test_result np_get_equivalence_test_result(nnpar_equivalence equivalence)
{
    return equivalence == NNPAR_EQUIVALENCE_UNCHECKED
               ? NP_TEST_SKIPPED
               : np_get_test_result(equivalence == NNPAR_NOT_EQUIVALENT);
}

np_junit np_junit_begin(nnpar_context *ctx, const char *command, const nnpar_graph *graph);
void np_junit_add_case(np_junit *junit, const np_test_case *test);

/* Adds the test case for the overall verdict. On failure, its body is the summary. */
void np_junit_add_verdict(np_junit *junit, const char *name, np_test_result result,
                          const char *type);

/* `warnings` may be NULL. */
nnpar_status np_junit_finish(np_junit *junit, const np_warnings *warnings, char **out);

/* junit_cases.c and junit_models.c. A suite fails if the command's exit status is 1 or 3. */
void np_junit_add_comparison(np_junit *junit, const nnpar_comparison *comparison);
void np_junit_add_quantization(np_junit *junit, const nnpar_quantization *result);
void np_junit_add_repair(np_junit *junit, const nnpar_repair_result *repair);
void np_junit_add_assessment(np_junit *junit, const nnpar_assessment *assessment);
void np_junit_add_conversion(np_junit *junit, const nnpar_conversion *conversion);

/* check.c: appends a line with the location and message of a rule violation. */
void np_text_append_violation(np_text *text, const nnpar_hazard *violation);

#endif

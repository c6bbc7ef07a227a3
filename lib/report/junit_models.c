/* Creates the JUnit test cases of check and convert. */
#include "report/junit.h"

#include "jobs/convert/check.h"
#include "jobs/convert/convert.h"

static void add_rule_case(np_junit *junit, const nnpar_assessment *assessment, const np_rule *rule)
{
    np_text violations = {.ctx = junit->cases.ctx};
    np_test_case test = {"rules", rule->name, .type = rule->kind->name};
    for (size_t i = 0; i < assessment->inspection.count; i++) {
        const nnpar_hazard *hazard = &assessment->hazards[i].public_hazard;
        if (assessment->hazards[i].rule == rule) {
            np_text_append_violation(&violations, hazard);
            test.result = np_get_test_result(hazard->severity == NNPAR_SEVERITY_ERROR);
            test.message = test.message ? test.message : hazard->message;
        }
    }
    test.body = violations.data;
    np_junit_add_case(junit, &test);
    junit->cases.status = violations.status != NNPAR_OK ? violations.status : junit->cases.status;
    np_free(violations.data);
}

void np_junit_add_assessment(np_junit *junit, const nnpar_assessment *assessment)
{
    np_junit_add_verdict(junit, "verdict",
                         np_get_test_result(nnpar_assessment_error_count(assessment) > 0), "error");
    for (size_t i = 0; i < assessment->profile->rule_count; i++) {
        add_rule_case(junit, assessment, &assessment->profile->rules[i]);
    }
}

/* An allowed difference is skipped: it is neither a failure nor a proof of equivalence. */
static np_test_case create_equivalence_case(const nnpar_conversion *conversion, const char *group,
                                            const char *name, nnpar_equivalence equivalence)
{
    if (conversion->is_approximate && equivalence == NNPAR_NOT_EQUIVALENT) {
        return (np_test_case){group, name, NP_TEST_SKIPPED,
                              .message = "it is approximate, as allowed"};
    }
    return (np_test_case){group, name, np_get_equivalence_test_result(equivalence), "different",
                          equivalence == NNPAR_NOT_EQUIVALENT ? "it differs from the original's"
                                                              : "it could not be checked"};
}

void np_junit_add_conversion(np_junit *junit, const nnpar_conversion *conversion)
{
    static const char *const groups[NP_PART_COUNT] = {"outputs", "remainder"};
    np_test_case overall = create_equivalence_case(conversion, "summary", "equivalence",
                                                   nnpar_conversion_equivalence(conversion));
    overall.body = overall.result == NP_TEST_PASSED ? nullptr : junit->summary.data;
    np_junit_add_case(junit, &overall);
    if (conversion->remaining_error_count > 0) {
        np_junit_add_case(
            junit,
            &(np_test_case){"summary", "target", NP_TEST_FAILED, "error",
                            "rule violations remain for the target; the check command lists them"});
    }
    for (size_t part = 0; part < NP_PART_COUNT; part++) {
        const np_verification *verification = &conversion->parts[part].verification;
        for (size_t i = 0; i < verification->output_count; i++) {
            np_test_case test =
                create_equivalence_case(conversion, groups[part], verification->outputs[i].name,
                                        verification->outputs[i].equivalence);
            np_junit_add_case(junit, &test);
        }
    }
}

/* Fuzzes target profile parsing, serialization and model checking. */
#include "harness.h"

#include <string.h>

static void check_model(fuzz_case *c, const nnpar_profile *profile)
{
    nnpar_assessment *assessment;
    if (fuzz_check_status(c, nnpar_check(c->ctx, c->feed, profile, nullptr, &assessment))) {
        char *report;
        fuzz_check_report(c,
                          nnpar_report_assessment(c->ctx, assessment, NNPAR_REPORT_JSON, &report),
                          NNPAR_REPORT_JSON, &report);
    }
    nnpar_assessment_free(assessment);
}

static void check_round_trip(fuzz_case *c, const nnpar_profile *profile)
{
    char *text;
    nnpar_profile *reloaded = nullptr;
    if (fuzz_check_status(c, nnpar_profile_text(c->ctx, profile, &text)) &&
        nnpar_profile_load(c->ctx, fuzz_write_file(c, "again", text, strlen(text)), &reloaded) !=
            NNPAR_OK) {
        fuzz_fail(c, "a serialized profile must parse");
    }
    nnpar_profile_free(reloaded);
    nnpar_memory_free(text);
}

nnpar_status fuzz_profile(fuzz_case *c)
{
    nnpar_profile *profile;
    NP_TRY(
        nnpar_profile_load(c->ctx, fuzz_write_file(c, "own.profile", c->data, c->size), &profile));
    check_round_trip(c, profile);
    check_model(c, profile);
    nnpar_profile_free(profile);
    return NNPAR_OK;
}

/* Exercises successfully parsed objects and checks the library's invariants. */
#include "harness.h"

#include <cJSON.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Only inputs whose size is a multiple of this are compared: comparison is much slower than
 * parsing. */
constexpr size_t COMPARE_INTERVAL = 8;

void fuzz_fail(const fuzz_case *c, const char *invariant)
{
    fprintf(stderr, "invariant violated: %s (last message: %s)\n", invariant,
            c->ctx ? nnpar_context_message(c->ctx) : "none");
    abort();
}

bool fuzz_check_status(const fuzz_case *c, nnpar_status status)
{
    if (status != NNPAR_OK && !nnpar_context_message(c->ctx)[0]) {
        fuzz_fail(c, "an error status must have a message");
    }
    if (status == NNPAR_OUT_OF_MEMORY || status == NNPAR_CANCELLED) {
        fuzz_fail(c, "invalid input must not return NNPAR_OUT_OF_MEMORY or NNPAR_CANCELLED");
    }
    return status == NNPAR_OK;
}

void fuzz_check_report(const fuzz_case *c, nnpar_status status, unsigned flags, char **report)
{
    if (fuzz_check_status(c, status) && flags & NNPAR_REPORT_JSON) {
        cJSON *document = cJSON_ParseWithOpts(*report, nullptr, true);
        if (!document) {
            fuzz_fail(c, "a JSON report must be valid JSON");
        }
        cJSON_Delete(document);
    }
    nnpar_memory_free(*report);
}

void fuzz_report_comparison(const fuzz_case *c, const nnpar_comparison *comparison)
{
    static const unsigned formats[] = {NNPAR_REPORT_FULL, NNPAR_REPORT_JSON, NNPAR_REPORT_JUNIT};
    for (size_t i = 0; i < NP_COUNT(formats); i++) {
        char *report;
        fuzz_check_report(c, nnpar_report_comparison(c->ctx, comparison, formats[i], &report),
                          formats[i], &report);
    }
}

static void compare_dump(const fuzz_case *c, nnpar_dump *dump)
{
    nnpar_compare_options options = {sizeof options, .seconds = -1};
    nnpar_comparison *comparison;
    if (fuzz_check_status(c, nnpar_compare(c->ctx, c->feed, dump, &options, &comparison))) {
        fuzz_report_comparison(c, comparison);
    }
    nnpar_comparison_free(comparison);
}

nnpar_status fuzz_use_dump(fuzz_case *c, nnpar_dump *dump)
{
    char *report;
    nnpar_status status = nnpar_report_dump(c->ctx, dump, NNPAR_REPORT_JSON, &report);
    fuzz_check_report(c, status, NNPAR_REPORT_JSON, &report);
    if (status == NNPAR_OK && c->size % COMPARE_INTERVAL == 0) {
        compare_dump(c, dump);
    }
    nnpar_dump_free(dump);
    return status;
}

nnpar_status fuzz_open_dump(fuzz_case *c, const char *path, const char *sidecar)
{
    nnpar_dump_options options = {sizeof options, c->graph, c->feed, sidecar ? 1 : 0, &sidecar};
    nnpar_dump *dump;
    NP_TRY(nnpar_formats_open_dump(c->ctx, path, &options, &dump));
    return fuzz_use_dump(c, dump);
}

nnpar_status fuzz_load_input(fuzz_case *c, const char *path)
{
    nnpar_feed *feed;
    NP_TRY(nnpar_feed_new(c->ctx, c->graph, &feed));
    nnpar_status status = nnpar_formats_load_input(c->ctx, feed, nullptr, path);
    nnpar_feed_free(feed);
    return status;
}

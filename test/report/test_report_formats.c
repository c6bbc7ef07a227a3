/* Tests unsupported report formats, and that heatmaps are included only on request. */
#include "support.h"

#include <string.h>

static void rejects_unsupported_report_format(void **)
{
    static const struct {
        unsigned flags;
        nnpar_status status;
    } cases[] = {
        {NNPAR_REPORT_JSON, NNPAR_OK},
        {NNPAR_REPORT_HTML, NNPAR_UNSUPPORTED},
        {NNPAR_REPORT_JUNIT, NNPAR_UNSUPPORTED},
        {NNPAR_REPORT_JSON | NNPAR_REPORT_NO_DATA, NNPAR_UNSUPPORTED},
        {NNPAR_REPORT_JSON | NNPAR_REPORT_HTML, NNPAR_INVALID_ARGUMENT},
        {NNPAR_REPORT_JSON | NNPAR_REPORT_INPUT_DATA, NNPAR_UNSUPPORTED},
        {1U << 20, NNPAR_UNSUPPORTED},
    };
    nnpar_context *ctx;
    nnpar_dump *dump;
    assert_int_equal(nnpar_context_new(nullptr, &ctx), NNPAR_OK);
    assert_succeeds(ctx, nnpar_dump_open(ctx, "examples/resa/input.npy", nullptr, &dump));
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        char *report;
        assert_int_equal(nnpar_report_dump(ctx, dump, cases[i].flags, &report), cases[i].status);
        assert_int_equal(report != nullptr, cases[i].status == NNPAR_OK);
        nnpar_memory_free(report);
    }
    nnpar_dump_free(dump);
    nnpar_context_free(ctx);
}

static void heatmaps_are_opt_in_and_can_be_redacted(void **)
{
    nnpar_context *ctx;
    nnpar_graph *graph;
    nnpar_feed *feed;
    nnpar_dump *dump;
    assert_int_equal(nnpar_context_new(nullptr, &ctx), NNPAR_OK);
    assert_succeeds(ctx, nnpar_graph_load(ctx, "examples/resa/model.onnx", &graph));
    assert_succeeds(ctx, nnpar_feed_new(ctx, graph, &feed));
    assert_succeeds(ctx, nnpar_feed_load(ctx, feed, nullptr, "examples/resa/input.npy"));
    assert_succeeds(ctx, nnpar_dump_open(ctx, "examples/resa/dump", nullptr, &dump));
    for (int keep_heatmaps = 0; keep_heatmaps < 2; keep_heatmaps++) {
        nnpar_compare_options options = {sizeof options, .seconds = -1,
                                         .keep_pictures = keep_heatmaps};
        nnpar_comparison *comparison;
        assert_succeeds(ctx, nnpar_compare(ctx, feed, dump, &options, &comparison));
        for (int redact = 0; redact < 2; redact++) {
            unsigned flags = NNPAR_REPORT_HTML | (redact ? NNPAR_REPORT_NO_DATA : 0U);
            char *page;
            assert_succeeds(ctx, nnpar_report_comparison(ctx, comparison, flags, &page));
            assert_int_equal(strstr(page, "\"pictures\": [") != nullptr, keep_heatmaps && !redact);
            nnpar_memory_free(page);
        }
        nnpar_comparison_free(comparison);
    }
    nnpar_dump_free(dump);
    nnpar_feed_free(feed);
    nnpar_graph_free(graph);
    nnpar_context_free(ctx);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rejects_unsupported_report_format),
        cmocka_unit_test(heatmaps_are_opt_in_and_can_be_redacted),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}

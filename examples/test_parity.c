/* A cmocka parity test that compares a custom kernel with the ONNX operator. */
#include <nnparity/nnparity.h>

#include <setjmp.h>
#include <stdarg.h>

#ifdef __cplusplus
extern "C" {
#endif
#include <cmocka.h>
#ifdef __cplusplus
}
#endif

enum {
    WIDTH = 16,
    ELEMENT_COUNT = 4 * 8 * WIDTH
};
static const int64_t dims[] = {1, 4, 8, WIDTH};

/* The kernel under test averages each pixel with its horizontal neighbors. If it divides by 3
 * instead of `taps`, the test fails with the cause pool.padding. */
static void average_rows(const float *x, float *y)
{
    for (int i = 0; i < ELEMENT_COUNT; i++) {
        int left = i % WIDTH > 0;
        int right = i % WIDTH < WIDTH - 1;
        int taps = left + 1 + right;
        y[i] = ((left ? x[i - 1] : 0) + x[i] + (right ? x[i + 1] : 0)) / (float)taps;
    }
}

static void assert_ok(nnpar_context *ctx, nnpar_status status)
{
    if (status != NNPAR_OK) {
        fail_msg("%s", nnpar_context_message(ctx));
    }
}

/* For a whole model, call nnpar_graph_load() instead. */
static nnpar_graph *build_reference_graph(nnpar_context *ctx)
{
    const char *input = "x";
    const char *output = "y";
    const int64_t window[] = {1, 3};
    const int64_t pads[] = {0, 1, 0, 1};
    nnpar_builder *builder;
    nnpar_graph *graph;
    assert_ok(ctx, nnpar_builder_new(ctx, "reference", 17, &builder));
    assert_ok(ctx, nnpar_builder_add_input(ctx, builder, input, NNPAR_FLOAT32, 4, dims, NULL));
    assert_ok(ctx,
              nnpar_builder_add_node(ctx, builder, "AveragePool", "pool", &input, 1, &output, 1));
    assert_ok(ctx, nnpar_builder_set_ints(ctx, builder, "kernel_shape", window, 2));
    assert_ok(ctx, nnpar_builder_set_ints(ctx, builder, "pads", pads, 4));
    assert_ok(ctx, nnpar_builder_add_output(ctx, builder, output));
    assert_ok(ctx, nnpar_builder_finish(ctx, builder, &graph));
    nnpar_builder_free(builder);
    return graph;
}

/* Fails with the diagnosis as its message. */
static void assert_parity(nnpar_context *ctx, const nnpar_feed *feed, nnpar_dump *dump)
{
    nnpar_comparison *comparison;
    char *report;
    assert_ok(ctx, nnpar_compare(ctx, feed, dump, NULL, &comparison));
    assert_ok(ctx, nnpar_report_comparison(ctx, comparison, 0, &report));
    if (nnpar_comparison_verdict(comparison) != NNPAR_VERDICT_MATCH) {
        fail_msg("%s", report);
    }
    nnpar_memory_free(report);
    nnpar_comparison_free(comparison);
}

static void test_kernel_matches_average_pool(void **state)
{
    (void)state;
    nnpar_context *ctx;
    nnpar_feed *feed;
    nnpar_tensor *result;
    nnpar_dump *dump;
    float y[ELEMENT_COUNT];
    assert_int_equal(nnpar_context_new(NULL, &ctx), NNPAR_OK);
    nnpar_graph *graph = build_reference_graph(ctx);
    assert_ok(ctx, nnpar_feed_new(ctx, graph, &feed));
    assert_ok(ctx, nnpar_feed_synthesize(ctx, feed, 0));

    average_rows((const float *)nnpar_tensor_data(nnpar_feed_get(feed, "x")), y);

    assert_ok(ctx, nnpar_tensor_new(ctx, NNPAR_FLOAT32, 4, dims, y, &result));
    assert_ok(ctx, nnpar_dump_new(ctx, "average_rows", &dump));
    assert_ok(ctx, nnpar_dump_add_tensor(ctx, dump, "y", result));
    assert_parity(ctx, feed, dump);

    nnpar_dump_free(dump);
    nnpar_tensor_free(result);
    nnpar_feed_free(feed);
    nnpar_graph_free(graph);
    nnpar_context_free(ctx);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_kernel_matches_average_pool)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

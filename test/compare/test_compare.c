/* Tests comparison with a custom dump source that simulates a chain of Neg nodes. */
#include "core/random.h"
#include "support.h"

#include <stdio.h>
#include <string.h>

constexpr size_t LAYER_COUNT = 40;
constexpr int64_t ELEMENT_COUNT = 1 << 15;

/* Layer numbers are 1-based; 0 means none. */
typedef struct {
    const char *prefix;
    size_t stride;     /* interval between dumped layers */
    size_t skipped;    /* layer that omits the negation */
    size_t unreadable; /* layer whose read callback fails */
    bool describe_fails;
    bool has_wrong_shape; /* dumped shapes match no tensor of the graph */
    size_t destroy_count;
    char name[32];
} mock_target;

static void fill_random(float *data, float sign)
{
    uint64_t seed = 1;
    for (size_t i = 0; i < ELEMENT_COUNT; i++) {
        data[i] = sign * (float)np_draw_uniform(&seed);
    }
}

static int describe_entry(void *user, size_t index, nnpar_dump_entry *entry)
{
    mock_target *t = user;
    snprintf(t->name, sizeof t->name, "%s%zu", t->prefix, (index + 1) * t->stride);
    entry->name = t->name;
    entry->dtype = NNPAR_FLOAT32;
    entry->rank = 1;
    entry->dims[0] = t->has_wrong_shape ? ELEMENT_COUNT - 1 : ELEMENT_COUNT;
    return t->describe_fails;
}

static int read_layer(void *user, size_t index, void *data, size_t bytes)
{
    const mock_target *t = user;
    size_t layer = (index + 1) * t->stride;
    size_t negations = layer - (t->skipped > 0 && t->skipped <= layer);
    if (t->has_wrong_shape) {
        memset(data, 0, bytes);
        return 0;
    }
    assert_int_equal(bytes, ELEMENT_COUNT * sizeof(float));
    fill_random(data, negations % 2 ? -1.0F : 1.0F);
    return layer == t->unreadable;
}

static void destroy_source(void *user)
{
    ((mock_target *)user)->destroy_count++;
}

static nnpar_status compare_with_target(nnpar_context *ctx, mock_target *t, nnpar_comparison **out)
{
    static float input[ELEMENT_COUNT];
    fill_random(input, 1);
    nnpar_graph *graph = build_negation_chain(ctx, LAYER_COUNT, ELEMENT_COUNT);
    nnpar_feed *feed =
        make_single_input_feed(ctx, graph, "x", make_float_tensor(ctx, DIMS(ELEMENT_COUNT), input));
    nnpar_dump_source source = {sizeof source,  t,          LAYER_COUNT / t->stride,
                                describe_entry, read_layer, destroy_source};
    nnpar_dump *dump;
    *out = nullptr;
    nnpar_status status = nnpar_dump_open_source(ctx, &source, &dump);
    if (status == NNPAR_OK) {
        status = nnpar_compare(ctx, feed, dump, nullptr, out);
    }
    nnpar_dump_free(dump);
    nnpar_feed_free(feed);
    nnpar_graph_free(graph);
    assert_int_equal(t->destroy_count, 1);
    return status;
}

static void matches_with_bounded_peak_memory(void **state)
{
    fixture *f = *state;
    nnpar_comparison *result;
    assert_succeeds(f->ctx, compare_with_target(f->ctx, &(mock_target){"v", 1}, &result));
    assert_int_equal(nnpar_comparison_verdict(result), NNPAR_VERDICT_MATCH);
    assert_int_equal(nnpar_comparison_finding_count(result), 0);
    assert_int_equal(nnpar_comparison_layer_count(result), LAYER_COUNT);
    assert_string_equal(nnpar_comparison_layer(result, 2)->dump_name, "v3");
    assert_null(nnpar_comparison_layer(result, LAYER_COUNT));
    /* Live at peak: the graph input, one layer's input and output in both the reference run and the
     * dump, and the recomputed output. */
    assert_in_range(f->tracker.peak_bytes / (ELEMENT_COUNT * sizeof(float)), 3, 8);
    nnpar_comparison_free(result);
}

static void reports_only_the_faulty_layer(void **state)
{
    nnpar_context *ctx = ((fixture *)*state)->ctx;
    nnpar_comparison *result;
    assert_succeeds(ctx, compare_with_target(ctx, &(mock_target){"v", 1, .skipped = 7}, &result));
    assert_int_equal(nnpar_comparison_verdict(result), NNPAR_VERDICT_DIVERGED);
    assert_int_equal(nnpar_comparison_finding_count(result), 1);
    const nnpar_finding *finding = nnpar_comparison_finding(result, 0);
    assert_string_equal(nnpar_node_name(finding->node), "v7");
    assert_int_equal(finding->suspect_count, 1);
    /* For -x against x, the relative error is 2 and the cosine similarity is -1. */
    assert_float_equal(finding->layer->isolated->relative, 2, 1e-6);
    assert_float_equal(finding->layer->isolated->cosine, -1, 1e-6);
    assert_float_equal(finding->layer->isolated->sqnr_db, -6.0206, 1e-4);
    const nnpar_layer *next = nnpar_comparison_layer(result, 7);
    assert_int_equal(next->state, NNPAR_LAYER_AGREES);
    assert_true(next->isolated->max_abs == 0);
    assert_float_equal(next->accumulated->relative, 2, 1e-6);
    nnpar_comparison_free(result);
}

static void lists_every_candidate_between_dumped_tensors(void **state)
{
    nnpar_context *ctx = ((fixture *)*state)->ctx;
    nnpar_comparison *result;
    assert_succeeds(ctx, compare_with_target(ctx, &(mock_target){"v", 4, .skipped = 7}, &result));
    assert_int_equal(nnpar_comparison_finding_count(result), 1);
    const nnpar_finding *finding = nnpar_comparison_finding(result, 0);
    assert_string_equal(finding->layer->dump_name, "v8");
    assert_int_equal(finding->layer->span, 4);
    assert_int_equal(finding->suspect_count, 4);
    assert_string_equal(nnpar_node_name(finding->suspects[0]), "v5");
    nnpar_comparison_free(result);
}

static void fails_if_tensors_are_unreadable_or_unmatched(void **state)
{
    nnpar_context *ctx = ((fixture *)*state)->ctx;
    nnpar_comparison *result;
    assert_fails(ctx, compare_with_target(ctx, &(mock_target){"v", 1, .unreadable = 5}, &result),
                 NNPAR_CALLBACK_FAILED, "v5");
    assert_null(result);
    assert_fails(ctx,
                 compare_with_target(ctx, &(mock_target){"v", 1, .describe_fails = true}, &result),
                 NNPAR_CALLBACK_FAILED, "");
    assert_fails(
        ctx, compare_with_target(ctx, &(mock_target){"other", 1, .has_wrong_shape = true}, &result),
        NNPAR_NOTHING_COMPARED, "");
    assert_null(result);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(matches_with_bounded_peak_memory),
        FIXTURE_TEST(reports_only_the_faulty_layer),
        FIXTURE_TEST(lists_every_candidate_between_dumped_tensors),
        FIXTURE_TEST(fails_if_tensors_are_unreadable_or_unmatched),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}

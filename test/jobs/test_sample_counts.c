/* Tests the rules for splitting stacks, matching sample counts and finding missing inputs. */
#include "graph/feed.h"
#include "support.h"

static nnpar_feed *create_relu_feed(nnpar_context *ctx, size_t rank, const int64_t *dims)
{
    nnpar_builder *builder = begin_graph(ctx, rank, dims);
    add_graph_node(ctx, builder, "Relu", "x", "y");
    nnpar_graph *graph = finish_graph(ctx, builder, "y");
    nnpar_feed *feed;
    assert_succeeds(ctx, nnpar_feed_new(ctx, graph, &feed));
    nnpar_graph_free(graph);
    return feed;
}

static size_t count_samples(nnpar_context *ctx, const nnpar_feed *feed, const char *name,
                            size_t rank, const int64_t *dims, bool split_dynamic_batch)
{
    size_t count = 0;
    assert_succeeds(
        ctx, nnpar_feed_count_samples(ctx, feed, name, rank, dims, split_dynamic_batch, &count));
    return count;
}

static void splits_stack_by_fixed_batch_size(void **state)
{
    nnpar_context *ctx = ((fixture *)*state)->ctx;
    nnpar_feed *feed = create_relu_feed(ctx, DIMS(2, 3));
    assert_int_equal(count_samples(ctx, feed, "x", DIMS(6, 3), false), 3);
    assert_int_equal(count_samples(ctx, feed, nullptr, DIMS(6, 3), true), 3);
    assert_int_equal(count_samples(ctx, feed, "x", DIMS(5, 2, 3), false), 5);
    assert_int_equal(count_samples(ctx, feed, "x", DIMS(5, 3), false), 1);
    assert_int_equal(count_samples(ctx, feed, "x", DIMS(6, 4), false), 1);
    assert_int_equal(count_samples(ctx, feed, "x", 0, nullptr, false), 1);
    assert_int_equal(count_samples(ctx, feed, "y", DIMS(6, 3), false), 1);
    size_t count;
    assert_fails(ctx, nnpar_feed_count_samples(ctx, feed, "unknown", DIMS(6, 3), false, &count),
                 NNPAR_INVALID_ARGUMENT, "unknown");
    nnpar_feed_free(feed);
}

static void splits_dynamic_batch_only_on_request(void **state)
{
    nnpar_context *ctx = ((fixture *)*state)->ctx;
    nnpar_feed *feed = create_relu_feed(ctx, DIMS(-1, 3));
    assert_int_equal(count_samples(ctx, feed, "x", DIMS(6, 3), false), 1);
    assert_int_equal(count_samples(ctx, feed, "x", DIMS(6, 3), true), 6);
    assert_int_equal(count_samples(ctx, feed, "x", DIMS(5, 2, 3), true), 5);
    nnpar_feed_free(feed);
}

static void broadcasts_single_inputs_but_not_single_dumps(void **state)
{
    nnpar_context *ctx = ((fixture *)*state)->ctx;
    size_t count = 0;
    assert_succeeds(ctx, nnpar_match_sample_count(ctx, NNPAR_SAMPLE_INPUTS, "a", 1, &count));
    assert_succeeds(ctx, nnpar_match_sample_count(ctx, NNPAR_SAMPLE_INPUTS, "b", 3, &count));
    assert_succeeds(ctx, nnpar_match_sample_count(ctx, NNPAR_SAMPLE_INPUTS, "c", 1, &count));
    assert_fails(ctx, nnpar_match_sample_count(ctx, NNPAR_SAMPLE_INPUTS, "d", 2, &count),
                 NNPAR_INVALID_ARGUMENT, "d has 2 samples, but another input has 3");
    assert_succeeds(ctx, nnpar_match_sample_count(ctx, NNPAR_SAMPLE_DUMPS, "stack", 0, &count));
    assert_fails(ctx, nnpar_match_sample_count(ctx, NNPAR_SAMPLE_DUMPS, "e", 1, &count),
                 NNPAR_INVALID_ARGUMENT, "e has dumps of 1 sample, but the comparison has 3");
    assert_int_equal(count, 3);
}

static void takes_count_from_first_stage_without_inputs(void **state)
{
    nnpar_context *ctx = ((fixture *)*state)->ctx;
    size_t count = 0;
    assert_succeeds(ctx, nnpar_match_sample_count(ctx, NNPAR_SAMPLE_DUMPS, "a", 4, &count));
    assert_int_equal(count, 4);
    assert_fails(ctx, nnpar_match_sample_count(ctx, NNPAR_SAMPLE_DUMPS, "b", 5, &count),
                 NNPAR_INVALID_ARGUMENT, "b has dumps of 5 samples");
}

static nnpar_dump *create_input_dump(nnpar_context *ctx)
{
    nnpar_feed *feed = create_relu_feed(ctx, DIMS(2, 3));
    nnpar_dump *dump;
    assert_succeeds(ctx, nnpar_feed_synthesize(ctx, feed, 0));
    assert_succeeds(ctx, nnpar_dump_new(ctx, nullptr, &dump));
    assert_succeeds(ctx, nnpar_dump_add_tensor(ctx, dump, "x", nnpar_feed_get(feed, "x")));
    nnpar_feed_free(feed);
    return dump;
}

static nnpar_status open_sample_dump(void *user, nnpar_context *ctx, size_t, size_t index,
                                     const nnpar_feed *, nnpar_dump **out)
{
    size_t *failing_index = user;
    if (index == *failing_index) {
        nnpar_context_set_message(ctx, "the sample is absent");
        return NNPAR_IO_ERROR;
    }
    *out = create_input_dump(ctx);
    nnpar_tensor *input;
    assert_succeeds(ctx, nnpar_dump_read(ctx, *out, 0, &input));
    nnpar_status status = nnpar_dump_add_tensor(ctx, *out, "y", input); /* Relu of [0, 1] */
    nnpar_tensor_free(input);
    return status;
}

static void streams_data_set_with_inputs_from_dumps(void **state)
{
    nnpar_context *ctx = ((fixture *)*state)->ctx;
    nnpar_feed *feed = create_relu_feed(ctx, DIMS(2, 3));
    size_t failing_index = SIZE_MAX;
    const nnpar_data_stage *stage = &(nnpar_data_stage){sizeof *stage};
    nnpar_data_set data_set = {sizeof data_set,
                               feed->graph,
                               40,
                               .stages = &stage,
                               1,
                               &failing_index,
                               .open_dump = open_sample_dump};
    nnpar_comparison *comparison;
    assert_succeeds(ctx, nnpar_compare_data_set(ctx, &data_set, nullptr, &comparison));
    assert_int_equal(nnpar_comparison_verdict(comparison), NNPAR_VERDICT_MATCH);
    assert_int_equal(nnpar_comparison_get_summary(comparison)->outputs[0]->metrics->sample_count,
                     40);
    nnpar_comparison_free(comparison);
    failing_index = 35;
    assert_fails(ctx, nnpar_compare_data_set(ctx, &data_set, nullptr, &comparison), NNPAR_IO_ERROR,
                 "the sample is absent");
    nnpar_feed_free(feed);
}

static void finds_missing_input(void **state)
{
    nnpar_context *ctx = ((fixture *)*state)->ctx;
    nnpar_feed *feed = create_relu_feed(ctx, DIMS(2, 3));
    assert_string_equal(nnpar_feed_find_missing_input(feed), "x");
    assert_succeeds(ctx, nnpar_feed_synthesize(ctx, feed, 0));
    assert_null(nnpar_feed_find_missing_input(feed));
    nnpar_feed_free(feed);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(splits_stack_by_fixed_batch_size),
        FIXTURE_TEST(splits_dynamic_batch_only_on_request),
        FIXTURE_TEST(broadcasts_single_inputs_but_not_single_dumps),
        FIXTURE_TEST(takes_count_from_first_stage_without_inputs),
        FIXTURE_TEST(streams_data_set_with_inputs_from_dumps),
        FIXTURE_TEST(finds_missing_input),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}

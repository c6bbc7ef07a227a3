/* Tests sessions: results, observers, regions, cancellation and buffer reuse. */
#include "support.h"

#include <stdio.h>

/* A session for y = relu(x + 1) * 2 with intermediates "sum" and "relu", and its observer's log. */
typedef struct {
    nnpar_context *ctx;
    nnpar_graph *graph;
    nnpar_session *session;
    char observer_log[64];
    const char *failing_value; /* name of the value at which the observer fails */
    nnpar_tensor *sum;
} session_fixture;

static void set_up_session(void **state, nnpar_session_options options, session_fixture *t)
{
    nnpar_context *ctx = ((fixture *)*state)->ctx;
    nnpar_builder *builder = begin_graph(ctx, DIMS(-1));
    add_scalar_constant(ctx, builder, "one", 1);
    add_graph_node(ctx, builder, "Add", "one one", "two");
    add_graph_node(ctx, builder, "Add", "x one", "sum");
    add_graph_node(ctx, builder, "Relu", "sum", "relu");
    add_graph_node(ctx, builder, "Mul", "relu two", "y");
    add_graph_node(ctx, builder, "Neg", "x", "unused");
    *t = (session_fixture){.ctx = ctx, .graph = finish_graph(ctx, builder, "y")};
    options.size = sizeof options;
    options.user = t;
    assert_succeeds(ctx, nnpar_session_new(ctx, t->graph, &options, &t->session));
}

static void tear_down_session(session_fixture *t)
{
    nnpar_graph_free(t->graph);
    nnpar_session_free(t->session);
    nnpar_tensor_free(t->sum);
}

static nnpar_status run_session(session_fixture *t, const char *name, size_t count,
                                const float *values)
{
    nnpar_feed *feed = make_single_input_feed(
        t->ctx, t->graph, name, make_float_tensor(t->ctx, DIMS((int64_t)count), values));
    t->observer_log[0] = '\0';
    nnpar_status status = nnpar_session_run(t->ctx, t->session, feed);
    nnpar_feed_free(feed);
    return status;
}

static int log_tensor(void *user, const nnpar_value *value, const nnpar_tensor *tensor)
{
    session_fixture *t = user;
    const char *name = nnpar_value_name(value);
    size_t length = strlen(t->observer_log);
    snprintf(t->observer_log + length, sizeof t->observer_log - length, "%s=%g ", name,
             (double)*(const float *)nnpar_tensor_data(tensor));
    if (!t->sum && strcmp(name, "sum") == 0) {
        t->sum = nnpar_tensor_retain(tensor);
    }
    return t->failing_value && strcmp(name, t->failing_value) == 0;
}

static int is_relu_output(void *, const nnpar_value *value)
{
    return strcmp(nnpar_value_name(value), "relu") == 0;
}

static void supports_changing_input_shapes(void **state)
{
    session_fixture t;
    set_up_session(state, (nnpar_session_options){0}, &t);
    assert_null(nnpar_session_result(t.session, "y"));
    assert_succeeds(t.ctx, run_session(&t, "x", FLOATS(-3, 2)));
    assert_floats_equal(nnpar_session_result(t.session, "y"), FLOATS(0, 6));
    assert_null(nnpar_session_result(t.session, "sum"));
    assert_succeeds(t.ctx, run_session(&t, "x", FLOATS(0, 1, 4)));
    assert_floats_equal(nnpar_session_result(t.session, "y"), FLOATS(2, 4, 10));
    assert_succeeds(t.ctx, run_session(&t, "x", 0, nullptr));
    assert_has_shape(nnpar_session_result(t.session, "y"), DIMS(0));
    tear_down_session(&t);
}

static void observes_required_tensors_in_order(void **state)
{
    session_fixture t;
    set_up_session(state, (nnpar_session_options){.observe = log_tensor}, &t);
    assert_succeeds(t.ctx, run_session(&t, "x", FLOATS(-3, 2)));
    assert_string_equal(t.observer_log, "sum=-2 relu=0 y=0 ");
    assert_succeeds(t.ctx, run_session(&t, "x", FLOATS(4, 5)));
    assert_string_equal(t.observer_log, "sum=5 relu=5 y=10 ");
    assert_floats_equal(t.sum, FLOATS(-2, 3)); /* a retained tensor is never overwritten */
    tear_down_session(&t);
}

static void observes_only_filtered_tensors(void **state)
{
    session_fixture t;
    set_up_session(state, (nnpar_session_options){.observe = log_tensor, .wants = is_relu_output},
                   &t);
    assert_succeeds(t.ctx, run_session(&t, "x", FLOATS(4, 5)));
    assert_string_equal(t.observer_log, "relu=5 ");
    tear_down_session(&t);
}

static void stops_when_the_observer_fails(void **state)
{
    session_fixture t;
    set_up_session(state, (nnpar_session_options){.observe = log_tensor}, &t);
    t.failing_value = "relu";
    assert_fails(t.ctx, run_session(&t, "x", FLOATS(4, 5)), NNPAR_CALLBACK_FAILED,
                 "`observe` failed");
    assert_string_equal(t.observer_log, "sum=5 relu=5 ");
    assert_null(nnpar_session_result(t.session, "y"));
    tear_down_session(&t);
}

static void retains_requested_results(void **state)
{
    const char *names[] = {"sum", "unused", "two", "x", "absent"};
    nnpar_session_options options = {sizeof options, NNPAR_TIER_FAST, names, 4};
    session_fixture t;
    set_up_session(state, options, &t);
    assert_succeeds(t.ctx, run_session(&t, "x", FLOATS(-3, 2)));
    assert_floats_equal(nnpar_session_result(t.session, "sum"), FLOATS(-2, 3));
    assert_floats_equal(nnpar_session_result(t.session, "unused"), FLOATS(3, -2));
    assert_floats_equal(nnpar_session_result(t.session, "two"), FLOATS(2));
    assert_floats_equal(nnpar_session_result(t.session, "x"), FLOATS(-3, 2));
    assert_null(nnpar_session_result(t.session, "y"));
    options.result_count++;
    nnpar_session *session;
    assert_fails(t.ctx, nnpar_session_new(t.ctx, t.graph, &options, &session),
                 NNPAR_INVALID_ARGUMENT, "'absent'");
    tear_down_session(&t);
}

static void runs_a_region_from_a_supplied_tensor(void **state)
{
    session_fixture t;
    set_up_session(state, (nnpar_session_options){.observe = log_tensor}, &t);
    assert_succeeds(t.ctx, run_session(&t, "relu", FLOATS(-7, 1)));
    assert_string_equal(t.observer_log, "y=-14 ");
    assert_succeeds(t.ctx, run_session(&t, "x", FLOATS(-7, 1)));
    assert_floats_equal(nnpar_session_result(t.session, "y"), FLOATS(0, 4));
    assert_fails(t.ctx, run_session(&t, "unused", FLOATS(1, 2)), NNPAR_INVALID_ARGUMENT, "'x'");
    tear_down_session(&t);
}

static int cancel_after_countdown(void *user)
{
    int *remaining_polls = user;
    return (*remaining_polls)-- == 0;
}

static void can_be_cancelled_at_any_point(void **state)
{
    nnpar_status status = NNPAR_CANCELLED;
    int poll_limit = 0;
    for (; status == NNPAR_CANCELLED; poll_limit++) {
        session_fixture t;
        set_up_session(state, (nnpar_session_options){0}, &t);
        int remaining_polls = poll_limit;
        nnpar_callbacks callbacks = {
            .size = sizeof callbacks, .user = &remaining_polls, .cancel = cancel_after_countdown};
        assert_succeeds(t.ctx, nnpar_context_set_callbacks(t.ctx, &callbacks));
        status = run_session(&t, "x", FLOATS(-3, 2));
        assert_int_equal(status, remaining_polls < 0 ? NNPAR_CANCELLED : NNPAR_OK);
        assert_int_equal(nnpar_session_result(t.session, "y") != nullptr, status == NNPAR_OK);
        assert_succeeds(t.ctx, nnpar_context_set_callbacks(t.ctx, nullptr));
        assert_succeeds(t.ctx, run_session(&t, "x", FLOATS(1, 2)));
        assert_floats_equal(nnpar_session_result(t.session, "y"), FLOATS(4, 6));
        tear_down_session(&t);
    }
    assert_true(poll_limit > 2);
}

static void lists_all_unsupported_operators(void **state)
{
    session_fixture t = {.ctx = ((fixture *)*state)->ctx};
    nnpar_builder *builder = begin_graph(t.ctx, DIMS(2));
    add_graph_node(t.ctx, builder, "Odd", "x", "odd");
    add_graph_node(t.ctx, builder, "Odder", "odd", "y");
    t.graph = finish_graph(t.ctx, builder, "y");
    assert_succeeds(t.ctx, nnpar_session_new(t.ctx, t.graph, nullptr, &t.session));
    assert_fails(t.ctx, run_session(&t, "x", FLOATS(1, 2)), NNPAR_UNSUPPORTED, "Odder");
    assert_non_null(strstr(nnpar_context_message(t.ctx), "Odd "));
    tear_down_session(&t);
}

static void reuses_the_memory_of_dead_tensors(void **state)
{
    const int64_t element_count = 1 << 18;
    const size_t bytes = (size_t)element_count * sizeof(float);
    fixture *f = *state;
    nnpar_graph *graph = build_negation_chain(f->ctx, 100, element_count);
    nnpar_feed *feed;
    nnpar_session *session;
    assert_succeeds(f->ctx, nnpar_feed_new(f->ctx, graph, &feed));
    assert_succeeds(f->ctx, nnpar_feed_synthesize(f->ctx, feed, 1));
    assert_succeeds(f->ctx, nnpar_session_new(f->ctx, graph, nullptr, &session));
    size_t before = reset_peak_bytes(&f->tracker);
    assert_succeeds(f->ctx, nnpar_session_run(f->ctx, session, feed));
    assert_in_range(f->tracker.peak_bytes - before, bytes, 3 * bytes);
    assert_succeeds(f->ctx, nnpar_session_run(f->ctx, session, feed));
    size_t request_count = f->tracker.request_count;
    assert_succeeds(f->ctx, nnpar_session_run(f->ctx, session, feed));
    assert_int_equal(f->tracker.request_count, request_count); /* steady state */
    assert_floats_equal(nnpar_session_result(session, "v100"), (size_t)element_count,
                        nnpar_tensor_data(nnpar_feed_get(feed, "x")));
    nnpar_session_free(session);
    nnpar_feed_free(feed);
    nnpar_graph_free(graph);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(supports_changing_input_shapes),
        FIXTURE_TEST(observes_required_tensors_in_order),
        FIXTURE_TEST(observes_only_filtered_tensors),
        FIXTURE_TEST(stops_when_the_observer_fails),
        FIXTURE_TEST(retains_requested_results),
        FIXTURE_TEST(runs_a_region_from_a_supplied_tensor),
        FIXTURE_TEST(can_be_cancelled_at_any_point),
        FIXTURE_TEST(lists_all_unsupported_operators),
        FIXTURE_TEST(reuses_the_memory_of_dead_tensors),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}

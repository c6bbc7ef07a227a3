/* Tests custom operators and the Loop trip count limit. */
#include "support.h"

typedef struct {
    int return_code;
    bool omits_output;
    bool reads_missing_file;
    int destroy_count;
} mock_operator;

/* Computes y = factor * x for a 3-element input. */
static int compute_scale(void *user, nnpar_context *ctx, const nnpar_node *node,
                         const nnpar_tensor *const *inputs, nnpar_tensor **outputs)
{
    const mock_operator *state = user;
    float factor = *nnpar_attribute_floats(nnpar_node_find_attribute(node, "factor"));
    const float *x = nnpar_tensor_data(inputs[0]);
    if (state->reads_missing_file) {
        return (int)nnpar_graph_load(ctx, "no-such-table.onnx", &(nnpar_graph *){nullptr});
    }
    if (!state->omits_output) {
        outputs[0] =
            make_float_tensor(ctx, DIMS(3), (float[]){factor * x[0], factor * x[1], factor * x[2]});
    }
    return state->return_code;
}

static void destroy_operator(void *user)
{
    ((mock_operator *)user)->destroy_count++;
}

static nnpar_status register_scale_operator(nnpar_context *ctx, mock_operator *state,
                                            const char *domain, const char *op_type)
{
    nnpar_operator op = {sizeof op, state, domain, op_type, compute_scale, destroy_operator};
    return nnpar_context_add_operator(ctx, &op);
}

/* Runs y = -Scale(x) on {1, 2, 3}, and checks y on success. */
static nnpar_status run_scale(nnpar_context *ctx)
{
    nnpar_builder *builder = begin_graph(ctx, DIMS(3));
    add_graph_node(ctx, builder, "Scale", "x", "scaled");
    assert_succeeds(ctx, nnpar_builder_set_domain(ctx, builder, "com.example", 1));
    assert_succeeds(ctx, nnpar_builder_set_float(ctx, builder, "factor", 2));
    add_graph_node(ctx, builder, "Neg", "scaled", "y");
    nnpar_graph *graph = finish_graph(ctx, builder, "y");
    nnpar_feed *feed = make_single_input_feed(ctx, graph, "x",
                                              make_float_tensor(ctx, DIMS(3), (float[]){1, 2, 3}));
    nnpar_session *session;
    assert_succeeds(ctx, nnpar_session_new(ctx, graph, nullptr, &session));
    nnpar_status status = nnpar_session_run(ctx, session, feed);
    if (status == NNPAR_OK) {
        assert_floats_equal(nnpar_session_result(session, "y"), FLOATS(-2, -4, -6));
    }
    nnpar_session_free(session);
    nnpar_feed_free(feed);
    nnpar_graph_free(graph);
    return status;
}

static void custom_operator_runs_after_registration(void **state)
{
    static mock_operator scaler;
    nnpar_context *ctx = ((fixture *)*state)->ctx;
    assert_fails(ctx, run_scale(ctx), NNPAR_UNSUPPORTED, "com.example.Scale");
    assert_succeeds(ctx, register_scale_operator(ctx, &scaler, "com.example", "Scale"));
    assert_succeeds(ctx, run_scale(ctx));
    scaler.return_code = 1;
    assert_fails(ctx, run_scale(ctx), NNPAR_CALLBACK_FAILED,
                 "(Scale): the custom operator's `run` callback returned a nonzero status");
    scaler = (mock_operator){.omits_output = true};
    assert_fails(ctx, run_scale(ctx), NNPAR_CALLBACK_FAILED, "did not set output 0");
    scaler = (mock_operator){.reads_missing_file = true};
    assert_fails(ctx, run_scale(ctx), NNPAR_CALLBACK_FAILED, "no-such-table.onnx");
}

static void user_data_is_destroyed_once_on_every_path(void **)
{
    mock_operator scaler = {0};
    nnpar_context *ctx;
    assert_int_equal(nnpar_context_new(nullptr, &ctx), NNPAR_OK);
    assert_fails(ctx, register_scale_operator(ctx, &scaler, "ai.onnx", "Relu"),
                 NNPAR_INVALID_ARGUMENT, "already");
    assert_succeeds(ctx, register_scale_operator(ctx, &scaler, nullptr, "Scale"));
    assert_fails(ctx, register_scale_operator(ctx, &scaler, "", "Scale"), NNPAR_INVALID_ARGUMENT,
                 "already");
    assert_int_equal(scaler.destroy_count, 2);
    nnpar_context_free(ctx);
    assert_int_equal(scaler.destroy_count, 3);
}

static void loop_enforces_trip_count_limit(void **state)
{
    nnpar_context *ctx = ((fixture *)*state)->ctx;
    nnpar_graph *graph;
    nnpar_session *session;
    assert_succeeds(ctx, nnpar_graph_load(ctx, CONTROL_FLOW, &graph));
    assert_succeeds(ctx, nnpar_session_new(ctx, graph, nullptr, &session));
    nnpar_feed *feed =
        make_single_input_feed(ctx, graph, "x", make_float_tensor(ctx, DIMS(4, 3), nullptr));
    assert_succeeds(ctx, nnpar_context_set_limit(ctx, NNPAR_LIMIT_LOOP_TRIPS, 2));
    assert_fails(ctx, nnpar_session_run(ctx, session, feed), NNPAR_OVER_LIMIT,
                 "(Loop): another loop iteration is over the limit of 2 trips");
    assert_succeeds(ctx, nnpar_context_set_limit(ctx, NNPAR_LIMIT_LOOP_TRIPS, 4));
    assert_succeeds(ctx, nnpar_session_run(ctx, session, feed));
    nnpar_session_free(session);
    nnpar_feed_free(feed);
    nnpar_graph_free(graph);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(custom_operator_runs_after_registration),
        cmocka_unit_test(user_data_is_destroyed_once_on_every_path),
        FIXTURE_TEST(loop_enforces_trip_count_limit),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}

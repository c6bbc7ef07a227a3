/* Tests nnpar_probe() on a model, with a stride of allocation failures. */
#include "graph_notation.h"

#include "core/cleanup.h"
#include "core/tensor.h"

constexpr size_t FAILURE_STRIDE = 13;

static bool has_operator(const nnpar_graph *graph, const char *op_type)
{
    bool is_found = false;
    for (size_t i = 0; i < nnpar_graph_node_count(graph); i++) {
        is_found |= strcmp(nnpar_node_op_type(nnpar_graph_node(graph, i)), op_type) == 0;
    }
    return is_found;
}

static nnpar_status add_output(nnpar_context *ctx, nnpar_session *session, const nnpar_value *value,
                               nnpar_dump *dump)
{
    const nnpar_node *producer = nnpar_value_producer(value);
    const nnpar_tensor *tensor = nnpar_session_result(session, nnpar_value_name(value));
    if (strcmp(nnpar_node_op_type(producer), "Abs") == 0) {
        ((float *)tensor->data)[0] += 5;
    }
    return nnpar_dump_add_tensor(ctx, dump, nnpar_value_name(value), tensor);
}

/* Rejects Selu, and gets one element of each Abs wrong. */
static nnpar_status run_model(void *, nnpar_context *ctx, const nnpar_graph *model,
                              const nnpar_feed *feed, nnpar_dump **outputs)
{
    NP_AUTO(session) *session = nullptr;
    NP_AUTO(dump) *dump = nullptr;
    if (has_operator(model, "Selu")) {
        nnpar_context_set_message(ctx, "unsupported operator");
        return NNPAR_CALLBACK_FAILED;
    }
    NP_TRY(nnpar_session_new(ctx, model, nullptr, &session));
    NP_TRY(nnpar_session_run(ctx, session, feed));
    NP_TRY(nnpar_dump_new(ctx, nullptr, &dump));
    for (size_t i = 0; i < nnpar_graph_output_count(model); i++) {
        NP_TRY(add_output(ctx, session, nnpar_graph_output(model, i), dump));
    }
    *outputs = NP_STEAL(dump);
    return NNPAR_OK;
}

static void count_destruction(void *user)
{
    ++*(size_t *)user;
}

static void check_result(const nnpar_probe_result *result)
{
    const nnpar_probe_summary *summary = nnpar_probe_result_get_summary(result);
    assert_int_equal(summary->finding_count, 2);
    assert_string_equal(summary->findings[0]->op_type, "Abs");
    assert_int_equal(summary->findings[0]->outcome, NNPAR_PROBE_MISMATCH);
    assert_string_equal(summary->findings[1]->op_type, "Selu");
    assert_string_equal(summary->findings[1]->rewrites, "activation-decomposed");
    assert_true(summary->is_model_rejected);
    assert_false(has_operator(summary->accepted_model, "Selu"));
}

static void finds_defects_or_reports_failed_allocation(void **state)
{
    fixture *f = *state;
    NP_AUTO(graph) *graph =
        parse_graph_text(f->ctx, "x input 1,2,4,6; a Neg x; b Selu a; y Abs b; y output", false);
    NP_AUTO(feed) *feed = nullptr;
    assert_succeeds(f->ctx, nnpar_feed_new(f->ctx, graph, &feed));
    for (size_t failure_index = 1, is_done = false; !is_done; failure_index += FAILURE_STRIDE) {
        size_t destroy_count = 0;
        nnpar_runner runner = {sizeof runner, &destroy_count, "mock", run_model, count_destruction};
        nnpar_probe_result *result;
        f->tracker.failing_request = f->tracker.request_count + failure_index;
        nnpar_status status = nnpar_probe(f->ctx, feed, &runner, nullptr, &result);
        is_done = f->tracker.request_count < f->tracker.failing_request;
        f->tracker.failing_request = 0;
        assert_int_equal(destroy_count, 1);
        if (is_done || status == NNPAR_OK) {
            assert_succeeds(f->ctx, status);
            check_result(result);
        } else {
            assert_int_equal(status, NNPAR_OUT_OF_MEMORY);
            assert_null(result);
        }
        nnpar_probe_result_free(result);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {FIXTURE_TEST(finds_defects_or_reports_failed_allocation)};
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}

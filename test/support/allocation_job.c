#include "allocation_job.h"

#include "graph/graph.h"
#include "proto_encoder.h"

#include <nnparity/formats.h>
#include <stdlib.h>

/* Arena pooling hides most allocation failure paths, so it is disabled unless the job then exceeds
 * this allocation count. */
constexpr size_t MAX_UNPOOLED_ALLOCATIONS = 450;
/* Injected failures per job, since the time is quadratic in their number. */
#ifdef __SANITIZE_ADDRESS__
constexpr size_t MAX_FAILURES = 100;
#else
constexpr size_t MAX_FAILURES = 500;
#endif
/* Under QEMU, floating point is 100 times slower. */
constexpr size_t MAX_EMULATED_FAILURES = 8;

void digest_bytes(job_state *state, const void *bytes, size_t size)
{
    state->digest = update_digest(state->digest, bytes, size);
}

void digest_tensor(job_state *state, const nnpar_tensor *tensor)
{
    if (tensor) {
        digest_bytes(state, tensor->data, np_tensor_get_byte_size(tensor));
    }
}

void digest_graph(job_state *state, const nnpar_graph *graph)
{
    for (size_t i = 0; i < nnpar_graph_value_count(graph); i++) {
        const nnpar_value *value = nnpar_graph_value(graph, i);
        digest_bytes(state, nnpar_value_name(value), strlen(nnpar_value_name(value)));
        digest_tensor(state, nnpar_value_initializer(value));
        const nnpar_node *node = nnpar_value_producer(value);
        state->digest += node ? nnpar_node_attribute_count(node) : 0;
    }
}

nnpar_status load_graph(job_state *state)
{
    FREE_AND_RESET(nnpar_graph_free, state->graph);
    NP_TRY(nnpar_formats_open_model(state->ctx, state->input_path, -1, nullptr, &state->graph));
    digest_graph(state, state->graph);
    return NNPAR_OK;
}

nnpar_status parse_graph(job_state *state)
{
    proto model = proto_make_sample_model();
    FREE_AND_RESET(nnpar_graph_free, state->graph);
    NP_TRY(nnpar_graph_parse(state->ctx, model.bytes, model.size, nullptr, &state->graph));
    digest_graph(state, state->graph);
    return NNPAR_OK;
}

nnpar_status infer_shapes(job_state *state)
{
    FREE_AND_RESET(nnpar_shapes_free, state->shapes);
    NP_TRY(nnpar_shapes_infer(state->ctx, state->graph, state->feed, &state->shapes));
    for (size_t i = 0; i < nnpar_graph_value_count(state->graph); i++) {
        const nnpar_value *value = nnpar_graph_value(state->graph, i);
        for (int axis = 0; axis < nnpar_shapes_rank(state->shapes, value); axis++) {
            int64_t dim = nnpar_shapes_dim(state->shapes, value, (size_t)axis);
            digest_bytes(state, &dim, sizeof dim);
        }
    }
    return NNPAR_OK;
}

nnpar_status create_feed(job_state *state)
{
    FREE_AND_RESET(nnpar_feed_free, state->feed);
    return nnpar_feed_new(state->ctx, state->graph, &state->feed);
}

nnpar_status digest_input(job_state *state, nnpar_status status)
{
    digest_tensor(state, nnpar_feed_get(state->feed, "input"));
    return status;
}

nnpar_status synthesize_feed(job_state *state)
{
    NP_TRY(create_feed(state));
    return digest_input(state, nnpar_feed_synthesize(state->ctx, state->feed, 1));
}

/* An all-zero input with a mismatched dtype triggers warnings. */
nnpar_status feed_zeros(job_state *state)
{
    NP_TRY(create_feed(state));
    FREE_AND_RESET(nnpar_tensor_free, state->tensor);
    NP_TRY(
        nnpar_tensor_new(state->ctx, NNPAR_FLOAT64, DIMS(1, 1, 64, 64), nullptr, &state->tensor));
    return digest_input(state, nnpar_feed_set(state->ctx, state->feed, nullptr, state->tensor));
}

/* Reuses an existing session, which must recover from a failed run. */
nnpar_status run_tier(job_state *state, nnpar_tier tier)
{
    if (!state->session) {
        nnpar_session_options options = {.size = sizeof options, .tier = tier};
        NP_TRY(nnpar_session_new(state->ctx, state->graph, &options, &state->session));
    }
    NP_TRY(nnpar_session_run(state->ctx, state->session, state->feed));
    for (size_t i = 0; i < nnpar_graph_output_count(state->graph); i++) {
        const char *name = nnpar_value_name(nnpar_graph_output(state->graph, i));
        digest_tensor(state, nnpar_session_result(state->session, name));
    }
    return NNPAR_OK;
}

nnpar_status run_fast_tier(job_state *state)
{
    return run_tier(state, NNPAR_TIER_FAST);
}

static void clear_job_state(job_state *state)
{
    nnpar_context_free(state->ctx); /* first, to verify that objects may outlive the context */
    nnpar_graph_free(state->graph);
    nnpar_tensor_free(state->tensor);
    nnpar_builder_free(state->builder);
    nnpar_feed_free(state->feed);
    nnpar_shapes_free(state->shapes);
    nnpar_session_free(state->session);
    nnpar_dump_free(state->dump);
    nnpar_comparison_free(state->comparison);
    fixture_clear_directory(state->f);
}

/* Runs the job with allocation number `failing_request` failing (0 for none). Returns the result
 * digest, and stores the first attempt's allocation count in `request_count`. */
static uint64_t run_job_with_failure(fixture *f, const job *row, bool unpooled,
                                     size_t failing_request, size_t *request_count)
{
    allocation_tracker tracker = {0};
    nnpar_allocator allocator = make_tracking_allocator(&tracker);
    job_state state = {.f = f, .input_path = row->input_path};
    assert_int_equal(nnpar_context_new(&allocator, &state.ctx), NNPAR_OK);
    job_step *const *last = row->steps;
    for (; last[1]; last++) {
        assert_succeeds(state.ctx, last[0](&state));
    }
    size_t before = tracker.request_count;
    tracker.failing_request = before + failing_request;
    state.ctx->unpooled_arenas = unpooled;
    state.digest = 0;
    nnpar_status status = last[0](&state);
    *request_count = tracker.request_count - before;
    if (status != NNPAR_OK) {
        assert_fails(state.ctx, status, failing_request > 0 ? NNPAR_OUT_OF_MEMORY : NNPAR_OK,
                     "out of memory");
        state.digest = 0;
        assert_succeeds(state.ctx, last[0](&state));
    }
    clear_job_state(&state);
    if (tracker.live_bytes > 0) {
        fail_msg("failing allocation %zu leaks %zu bytes", failing_request,
                 (size_t)tracker.live_bytes);
    }
    return state.digest;
}

static void job_handles_every_allocation_failure(void **test_state)
{
    const job *row = *test_state;
    assert_int_equal(fixture_set_up(test_state), 0);
    size_t total;
    uint64_t expected = run_job_with_failure(*test_state, row, true, 0, &total);
    bool unpooled = total <= MAX_UNPOOLED_ALLOCATIONS;
    assert_int_equal(run_job_with_failure(*test_state, row, unpooled, 0, &total), expected);
    assert_true(total > 0);
    size_t max_count = getenv("NNPARITY_EMULATED")     ? MAX_EMULATED_FAILURES
                       : getenv("NNPARITY_EXHAUSTIVE") ? SIZE_MAX
                                                       : MAX_FAILURES;
    size_t stride = 1 + total / max_count;
    for (size_t failing_request = 1; failing_request <= total; failing_request += stride) {
        size_t request_count;
        if (run_job_with_failure(*test_state, row, unpooled, failing_request, &request_count) !=
            expected) {
            fail_msg("failing allocation %zu of %zu changes the result", failing_request, total);
        }
        assert_true(request_count >= failing_request);
    }
}

int run_allocation_tests(const job *jobs, size_t job_count)
{
    struct CMUnitTest *tests = calloc(job_count, sizeof *tests);
    if (!tests) {
        return 1;
    }
    for (size_t i = 0; i < job_count; i++) {
        tests[i] = (struct CMUnitTest){jobs[i].name, job_handles_every_allocation_failure, nullptr,
                                       fixture_tear_down, (void *)&jobs[i]};
    }
    int failure_count = _cmocka_run_group_tests("allocation", tests, job_count, nullptr, nullptr);
    free(tests);
    return failure_count;
}

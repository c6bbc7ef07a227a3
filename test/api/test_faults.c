/* Injects an allocation failure or a cancellation at each injection point of each scenario. The job
 * must return the matching error or an identical result, and leak nothing. The context is reused
 * throughout and must still produce the expected result afterwards.
 *
 * By default the points are sampled with a stride. NNPARITY_EXHAUSTIVE, which `make test-faults`
 * sets, selects all points. A command-line pattern such as "repair*" filters the scenarios. */
#include "core/memory.h"
#include "scenario.h"

#include <execinfo.h>
#include <stdlib.h>

constexpr size_t DEFAULT_POINT_COUNT = 6;
constexpr int BACKTRACE_DEPTH = 10;
constexpr size_t MAX_POINTS = 1 << 18;

typedef struct {
    const char *point_name;
    nnpar_status status;
    bool unpooled;
    bool polls_always;
} fault;

/* Arena pooling hides most allocation failure paths, so one sweep disables it. To bound the run
 * time, that sweep fails only the first allocation of each distinct call stack, as a memory limit
 * error. */
static const fault faults[] = {
    {"allocations", NNPAR_OUT_OF_MEMORY},
    {"call stacks", NNPAR_OVER_LIMIT, .unpooled = true},
    {"cancellations", NNPAR_CANCELLED},
    {"cancellation points", NNPAR_CANCELLED, .polls_always = true},
};

typedef struct {
    allocation_tracker tracker;
    nnpar_allocator base_allocator;
    nnpar_context *ctx;
    scenario_config config;
    scenario_outcome expected;
    const fault *fault;
    size_t visited_count;   /* in the current run */
    size_t injection_point; /* 1-based; 0 for none */
    uint64_t *stack_hashes; /* optional; receives a call stack hash per point */
} sweep;

static bool should_inject_fault(sweep *s, bool is_cancel)
{
    return s->fault && is_cancel == (s->fault->status == NNPAR_CANCELLED) &&
           ++s->visited_count == s->injection_point;
}

static void *allocate_or_fail(void *user, size_t bytes)
{
    sweep *s = user;
    if (s->stack_hashes && s->visited_count < MAX_POINTS) {
        void *callers[BACKTRACE_DEPTH] = {0};
        backtrace(callers, BACKTRACE_DEPTH);
        s->stack_hashes[s->visited_count] = update_digest(0, (const void *)callers, sizeof callers);
    }
    if (should_inject_fault(s, false)) {
        s->ctx->exceeded_memory_limit = s->fault->status == NNPAR_OVER_LIMIT;
        return nullptr;
    }
    return s->base_allocator.allocate(&s->tracker, bytes);
}

static void release_block(void *user, void *memory)
{
    sweep *s = user;
    s->base_allocator.release(&s->tracker, memory);
}

/* Returns nonzero only once, so that an ignored cancellation is detected. */
static int poll_cancel(void *user)
{
    return should_inject_fault(user, true);
}

static nnpar_status run_scenario(sweep *s, size_t injection_point, scenario_outcome *outcome)
{
    s->visited_count = 0;
    s->injection_point = injection_point;
    nnpar_context_set_message(s->ctx, "");
    nnpar_status status = scenario_execute(s->ctx, &s->config, outcome);
    np_free(s->ctx->scratch); /* the only allocation that outlives a job */
    s->ctx->scratch = nullptr;
    return status;
}

/* Returns a description of the failure, or NULL on success. */
static const char *check_injected_fault(sweep *s, size_t injection_point)
{
    size_t live_bytes = s->tracker.live_bytes;
    scenario_outcome outcome;
    nnpar_status status = run_scenario(s, injection_point, &outcome);
    bool is_cancel = s->fault->status == NNPAR_CANCELLED;
    if (s->tracker.live_bytes != live_bytes) {
        return "memory leak";
    }
    if (s->visited_count < injection_point) {
        return "injection point not reached";
    }
    if (status == NNPAR_OK && is_cancel && injection_point > 0) {
        return "cancellation ignored";
    }
    if (status == NNPAR_OK) {
        return outcome.digest == s->expected.digest ? nullptr : "result digest differs";
    }
    if (status != s->fault->status || injection_point == 0) {
        return nnpar_status_name(status);
    }
    const char *message = nnpar_context_message(s->ctx);
    return strstr(message, is_cancel ? "cancelled" : "out of memory") ? nullptr
                                                                      : "unexpected error message";
}

static size_t count_failure_at_point(sweep *s, size_t injection_point)
{
    const char *error = check_injected_fault(s, injection_point);
    if (error) {
        print_error("%s, at %zu of the %s: %s (%s)\n", s->config.definition->name, injection_point,
                    s->fault->point_name, error, nnpar_context_message(s->ctx));
    }
    return error != nullptr;
}

static bool is_first_with_call_stack(const uint64_t *stack_hashes, size_t index)
{
    size_t first = 0;
    while (stack_hashes[first] != stack_hashes[index]) {
        first++;
    }
    return first == index;
}

static size_t count_failures(sweep *s, const fault *kind)
{
    static uint64_t stack_hashes[MAX_POINTS];
    bool is_exhaustive = getenv("NNPARITY_EXHAUSTIVE");
    bool skips_repeats = is_exhaustive && kind->unpooled;
    s->fault = kind;
    s->ctx->unpooled_arenas = kind->unpooled;
    s->ctx->cancel.polling = kind->polls_always ? NP_POLL_ALWAYS : NP_POLL_NEVER;
    s->stack_hashes = skips_repeats ? stack_hashes : nullptr;
    size_t failures = count_failure_at_point(s, 0);
    s->stack_hashes = nullptr;
    size_t total = s->visited_count;
    size_t stride = is_exhaustive ? 1 : total / DEFAULT_POINT_COUNT + 1;
    size_t injected_count = 0;
    assert_in_range(total, 1, MAX_POINTS);
    for (size_t index = stride / 2; index < total; index += stride) {
        if (!skips_repeats || is_first_with_call_stack(stack_hashes, index)) {
            failures += count_failure_at_point(s, index + 1);
            injected_count++;
        }
    }
    if (is_exhaustive) {
        print_message("%zu %s\n", injected_count, kind->point_name);
    }
    return failures;
}

static void handles_every_injected_fault(void **state)
{
    sweep s = {0};
    s.base_allocator = make_tracking_allocator(&s.tracker);
    nnpar_allocator allocator = {sizeof allocator, &s, allocate_or_fail, release_block};
    nnpar_callbacks callbacks = {sizeof callbacks, &s, .cancel = poll_cancel};
    assert_int_equal(nnpar_context_new(&allocator, &s.ctx), NNPAR_OK);
    assert_succeeds(s.ctx, nnpar_context_set_callbacks(s.ctx, &callbacks));
    scenario_prepare(s.ctx, *state, &s.config);
    assert_succeeds(s.ctx, run_scenario(&s, 0, &s.expected));
    assert_true(s.expected.as_expected);
    size_t failures = 0;
    for (size_t i = 0; i < NP_COUNT(faults); i++) {
        failures += count_failures(&s, &faults[i]);
    }
    failures += count_failure_at_point(&s, 0);
    scenario_clear(&s.config);
    nnpar_context_free(s.ctx);
    assert_int_equal(failures, 0);
    assert_int_equal(s.tracker.live_bytes, 0);
}

int main(int argc, char **argv)
{
    struct CMUnitTest *tests = calloc(scenario_count, sizeof *tests);
    for (size_t i = 0; tests && i < scenario_count; i++) {
        tests[i] = (struct CMUnitTest){scenarios[i].name, handles_every_injected_fault,
                                       .initial_state = (void *)&scenarios[i]};
    }
    nnpar_blas_set_threads(1);
    cmocka_set_test_filter(argc > 1 ? argv[1] : "*");
    int failed =
        tests ? _cmocka_run_group_tests("faults", tests, scenario_count, nullptr, nullptr) : 1;
    free(tests);
    return failed;
}

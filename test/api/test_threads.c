/* Eight threads with separate contexts share the objects documented as thread-safe. Each result
 * must equal the single-threaded one. `make test-thread_count` runs this under ThreadSanitizer with
 * NNPARITY_EXHAUSTIVE, which selects every scenario. */
#include "scenario.h"

#include <pthread.h>
#include <stdlib.h>

constexpr size_t THREAD_COUNT = 8;
constexpr size_t WORKER_COUNT = 3;

/* Large enough to trigger multithreaded kernels. */
#define LARGE_MODEL                                                                                \
    "x input 1,16,24,24; w noise 16,16,3,3; c Conv x w pads=1,1,1,1; r {Relu|Abs} c;"              \
    "dw noise 16,1,3,3; d Conv r dw group=16; s floats 1,1,2,2; u Resize d _ s mode=linear;"       \
    "p MaxPool u kernel_shape=3,3; m Softmax p axis=1; t Transpose m perm=0,2,3,1; k noise 16,16;" \
    "y MatMul t k; y output"

static const scenario large_scenarios[] = {
    {"run on workers", run_import_job, LARGE_MODEL},
    {"compare on workers", run_compare_job, LARGE_MODEL},
    {"convert on workers", run_convert_job, LARGE_MODEL, .flags = NNPAR_CONVERT_LAYOUT},
    {"quantize on workers", run_quantize_job, LARGE_MODEL, .backend = "int8"},
};

static const char *const default_scenario_names[] = {
    "run control flow",           "search from the outputs", "pair unnamed tensors",
    "fold and move the channels", "convert for a target",    "quantize a wide Concat",
    "repair a wide Concat"};

typedef struct {
    const scenario_config *config;
    const scenario_run *shared; /* results read by every thread */
    size_t worker_count;
    pthread_barrier_t start;
} thread_group;

typedef struct {
    thread_group *group;
    pthread_t thread;
    nnpar_status status;
    scenario_outcome job_outcome;
    scenario_outcome shared_outcome;
} thread_state;

static nnpar_status run_thread_job(nnpar_context *ctx, thread_state *self)
{
    NP_TRY(nnpar_context_set_threads(ctx, self->group->worker_count));
    NP_TRY(scenario_digest_reports(ctx, self->group->shared, &self->shared_outcome));
    return scenario_execute(ctx, self->group->config, &self->job_outcome);
}

static void *run_job_in_new_context(void *argument)
{
    thread_state *self = argument;
    nnpar_context *ctx;
    self->status = nnpar_context_new(nullptr, &ctx);
    pthread_barrier_wait(&self->group->start);
    if (self->status == NNPAR_OK) {
        self->status = run_thread_job(ctx, self);
    }
    nnpar_context_free(ctx);
    return nullptr;
}

/* The threads run first, on an unused graph, to expose races in lazy initialization. */
static void check_concurrent_scenario(nnpar_context *ctx, const scenario *row, size_t thread_count,
                                      size_t worker_count)
{
    scenario_config configs[2];
    scenario_prepare(ctx, row, &configs[0]);
    scenario_prepare(ctx, row, &configs[1]);
    scenario_run run = {ctx, &configs[1]};
    assert_succeeds(ctx, row->job(&run));
    scenario_run shared = run;
    shared.session = nullptr; /* session and repair are not thread-safe */
    shared.repair = nullptr;
    thread_group group = {&configs[0], &shared, worker_count};
    thread_state thread_states[THREAD_COUNT];
    assert_int_equal(pthread_barrier_init(&group.start, nullptr, (unsigned)thread_count), 0);
    for (size_t i = 0; i < thread_count; i++) {
        thread_states[i] = (thread_state){&group};
        assert_int_equal(pthread_create(&thread_states[i].thread, nullptr, run_job_in_new_context,
                                        &thread_states[i]),
                         0);
    }
    for (size_t i = 0; i < thread_count; i++) {
        pthread_join(thread_states[i].thread, nullptr);
    }
    pthread_barrier_destroy(&group.start);
    thread_state serial = {&group};
    assert_succeeds(ctx, run_thread_job(ctx, &serial));
    assert_true(serial.job_outcome.as_expected);
    for (size_t i = 0; i < thread_count; i++) {
        assert_int_equal(thread_states[i].status, NNPAR_OK);
        assert_int_equal(thread_states[i].job_outcome.digest, serial.job_outcome.digest);
        assert_int_equal(thread_states[i].shared_outcome.digest, serial.shared_outcome.digest);
    }
    scenario_run_clear(&run);
    scenario_clear(&configs[0]);
    scenario_clear(&configs[1]);
}

static void threads_share_a_graph_and_results(void **state)
{
    bool is_exhaustive = getenv("NNPARITY_EXHAUSTIVE");
    for (size_t i = 0; i < (is_exhaustive ? scenario_count : NP_COUNT(default_scenario_names));
         i++) {
        check_concurrent_scenario(((fixture *)*state)->ctx,
                                  is_exhaustive ? &scenarios[i]
                                                : scenario_find_by_name(default_scenario_names[i]),
                                  THREAD_COUNT, 1);
    }
}

static void threads_support_worker_pools(void **state)
{
    bool is_exhaustive = getenv("NNPARITY_EXHAUSTIVE");
    for (size_t i = 0; i < (is_exhaustive ? NP_COUNT(large_scenarios) : 1); i++) {
        check_concurrent_scenario(((fixture *)*state)->ctx, &large_scenarios[i], THREAD_COUNT,
                                  WORKER_COUNT);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(threads_share_a_graph_and_results),
        FIXTURE_TEST(threads_support_worker_pools),
    };
    /* ThreadSanitizer cannot track OpenBLAS's internal synchronization. */
    nnpar_blas_set_threads(1);
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}

/* Cancellation inside one long call, and contexts in a forked child. */
#include "support.h"

#include "core/atomic_file.h"
#include "core/file.h"
#include "core/memory.h"
#include "core/thread_pool.h"

#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

constexpr unsigned HANG_TIMEOUT_SECONDS = 60;

/* It reports the cancellation only once, so one that is dropped shows. */
static int count_down(void *remaining)
{
    return (*(int *)remaining)-- == 0;
}

static void cancel_after(nnpar_context *ctx, int *remaining)
{
    nnpar_callbacks callbacks = {sizeof callbacks, remaining, .cancel = count_down};
    assert_succeeds(ctx, nnpar_context_set_callbacks(ctx, &callbacks));
    ctx->cancel.polling = NP_POLL_ALWAYS;
}

static nnpar_tensor *make_ones(nnpar_context *ctx, size_t rank, const int64_t *dims)
{
    nnpar_tensor *tensor = make_float_tensor(ctx, rank, dims, nullptr);
    for (size_t i = 0; i < nnpar_tensor_count(tensor); i++) {
        ((float *)nnpar_tensor_data(tensor))[i] = 1;
    }
    return tensor;
}

static bool has_only_value(const nnpar_tensor *tensor, float expected)
{
    size_t count = 0;
    for (size_t i = 0; i < nnpar_tensor_count(tensor); i++) {
        count += ((const float *)nnpar_tensor_data(tensor))[i] == expected;
    }
    return count > 0 && count == nnpar_tensor_count(tensor);
}

static void a_kernel_is_cancelled_or_complete(void **state)
{
    nnpar_context *ctx = ((fixture *)*state)->ctx;
    nnpar_tensor *x = make_ones(ctx, DIMS(1, 32, 128, 128));
    nnpar_tensor *weights = make_ones(ctx, DIMS(32, 32, 1, 1));
    for (int variant = 0; variant < 8; variant++) {
        nnpar_tier tier = variant & 1 ? NNPAR_TIER_EXACT : NNPAR_TIER_FAST;
        typeof(nnpar_conv) *convolve = variant & 2 ? nnpar_conv_transpose : nnpar_conv;
        bool has_workers = variant & 4;
        assert_succeeds(ctx, nnpar_context_set_threads(ctx, has_workers ? 3 : 1));
        nnpar_tensor *y = nullptr;
        int poll_count = 0;
        for (; !y; poll_count += 1 + poll_count / 4) {
            int remaining = poll_count;
            cancel_after(ctx, &remaining);
            nnpar_status status = convolve(ctx, tier, nullptr, x, weights, nullptr, &y);
            assert_int_equal(status, remaining < 0 ? NNPAR_CANCELLED : NNPAR_OK);
            assert_int_equal(y != nullptr, status == NNPAR_OK);
            assert_succeeds(ctx, nnpar_context_set_callbacks(ctx, nullptr));
        }
        assert_true(has_workers || poll_count > 8); /* more than its allocations account for */
        assert_true(has_only_value(y, 32));
        nnpar_tensor_free(y);
    }
    nnpar_tensor_free(x);
    nnpar_tensor_free(weights);
}

static void a_large_file_is_cancelled_midway(void **state)
{
    constexpr size_t size = 16 << 20;
    fixture *f = *state;
    void *data = np_alloc(f->ctx, size, 1);
    const char *path = fixture_write_file(f, "large", data, size);
    np_file file;
    np_atomic_file output = {0};
    assert_succeeds(f->ctx, np_file_open(f->ctx, path, &file));
    assert_succeeds(f->ctx, np_atomic_file_open(f->ctx, &output, fixture_get_path(f, "copy")));
    int remaining = 2;
    cancel_after(f->ctx, &remaining);
    assert_fails(f->ctx, np_file_read(f->ctx, &file, 0, data, size), NNPAR_CANCELLED, "cancelled");
    remaining = 2;
    assert_fails(f->ctx, np_atomic_file_write(f->ctx, &output, data, size), NNPAR_CANCELLED,
                 "cancelled");
    np_atomic_file_close(&output);
    np_file_close(&file);
    np_free(data);
    assert_int_equal(fixture_count_files(f), 1);
}

typedef struct {
    nnpar_tensor *x;
    nnpar_tensor *weights;
    atomic_bool stopping;
} workload;

/* ConvTranspose uses OpenBLAS on every CPU. */
static bool run_workload(nnpar_context *ctx, const workload *work)
{
    nnpar_tensor *y;
    bool is_correct = nnpar_conv_transpose(ctx, NNPAR_TIER_FAST, nullptr, work->x, work->weights,
                                           nullptr, &y) == NNPAR_OK &&
                      has_only_value(y, 128);
    nnpar_tensor_free(y);
    return is_correct;
}

static void *repeat_workload(void *argument)
{
    workload *work = argument;
    nnpar_context *ctx;
    bool is_correct = nnpar_context_new(nullptr, &ctx) == NNPAR_OK;
    while (is_correct && !work->stopping) {
        is_correct = run_workload(ctx, work);
    }
    nnpar_context_free(ctx);
    return is_correct ? work : nullptr;
}

/* Returns only if two threads run it at once. */
static void wait_for_other_task(void *started_count, size_t, size_t)
{
    for (++*(atomic_int *)started_count; *(atomic_int *)started_count < 2;) {
        sched_yield();
    }
}

static void a_context_with_threads_survives_fork(void **state)
{
    if (getenv("NNPARITY_EMULATED")) {
        skip(); /* qemu-user aborts if a forked child starts threads */
    }
    nnpar_context *ctx = ((fixture *)*state)->ctx;
    workload work = {make_ones(ctx, DIMS(1, 128, 32, 32)), make_ones(ctx, DIMS(128, 128, 1, 1))};
    assert_succeeds(ctx, nnpar_context_set_threads(ctx, 3));
    pthread_t busy_thread;
    assert_int_equal(pthread_create(&busy_thread, nullptr, repeat_workload, &work), 0);
    for (int i = 0; i < 12; i++) {
        assert_true(run_workload(ctx, &work));
        pid_t child = fork();
        if (child == 0) {
            alarm(HANG_TIMEOUT_SECONDS);
            bool is_correct = i % 3 != 1 || nnpar_context_set_threads(ctx, 2) == NNPAR_OK;
            if (i % 3 > 0) {
                atomic_int task_count = 0;
                np_run_parallel(ctx, 2, wait_for_other_task, &task_count);
                is_correct &= run_workload(ctx, &work);
            }
            nnpar_context_free(ctx);
            _exit(!is_correct);
        }
        int status;
        assert_int_equal(waitpid(child, &status, 0), child);
        assert_int_equal(status, 0);
    }
    void *result;
    work.stopping = true;
    pthread_join(busy_thread, &result);
    assert_non_null(result);
    nnpar_tensor_free(work.x);
    nnpar_tensor_free(work.weights);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(a_kernel_is_cancelled_or_complete),
        FIXTURE_TEST(a_large_file_is_cancelled_midway),
        FIXTURE_TEST(a_context_with_threads_survives_fork),
    };
    nnpar_blas_set_threads(1);
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}

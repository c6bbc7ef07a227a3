/* Serial passes over one large tensor have cancellation points. The tests count polls. */
#include "graph_notation.h"

#include "core/arena.h"
#include "core/cancel.h"
#include "heatmap/heatmap.h"
#include "kernels/metrics.h"
#include "kernels/normalize.h"

#include <math.h>

/* More than the allocations of any of these calls account for. */
constexpr int POLL_COUNT = 12;

static int count_down(void *remaining)
{
    return (*(int *)remaining)-- == 0;
}

static void schedule_cancellation(nnpar_context *ctx, int *remaining)
{
    *remaining = POLL_COUNT;
    nnpar_callbacks callbacks = {sizeof callbacks, remaining, .cancel = count_down};
    assert_succeeds(ctx, nnpar_context_set_callbacks(ctx, &callbacks));
    ctx->cancel.polling = NP_POLL_ALWAYS;
}

static void test_arena_allocation_is_cancelled(void **state)
{
    nnpar_context *ctx = ((fixture *)*state)->ctx;
    np_arena arena = {};
    int remaining;
    schedule_cancellation(ctx, &remaining);
    assert_null(np_arena_alloc(ctx, &arena, (size_t)2 * POLL_COUNT, NP_IO_BLOCK_SIZE));
    assert_int_equal(np_get_allocation_status(ctx), NNPAR_CANCELLED);
    np_arena_clear(&arena);
}

static void test_difference_with_nan_is_cancelled(void **state)
{
    nnpar_context *ctx = ((fixture *)*state)->ctx;
    nnpar_tensor *x = make_random_tensor(ctx, DIMS(1, 1, 512, 512), 0);
    ((float *)x->data)[0] = NAN;
    np_difference difference = {};
    int remaining;
    schedule_cancellation(ctx, &remaining);
    assert_int_equal(np_measure_difference(ctx, x, x, &difference), NNPAR_CANCELLED);
    np_difference_clear(&difference);
    nnpar_tensor_free(x);
}

static void test_heatmap_is_cancelled(void **state)
{
    nnpar_context *ctx = ((fixture *)*state)->ctx;
    nnpar_tensor *x = make_random_tensor(ctx, DIMS(1, 1, 512, 512), 0);
    np_heatmap *heatmap;
    int remaining;
    schedule_cancellation(ctx, &remaining);
    assert_int_equal(
        np_create_heatmap(ctx, &(np_snapshot_source){&(nnpar_value){}, {x, x}}, &heatmap),
        NNPAR_CANCELLED);
    nnpar_tensor_free(x);
}

static void test_lrn_is_cancelled_within_a_line(void **state)
{
    nnpar_context *ctx = ((fixture *)*state)->ctx;
    nnpar_tensor *x = make_random_tensor(ctx, DIMS(1, 1000), 0);
    nnpar_tensor *y = make_random_tensor(ctx, DIMS(1, 1000), 1);
    int remaining;
    schedule_cancellation(ctx, &remaining);
    np_begin_kernel(ctx);
    nnpar_status status =
        np_compute_lrn(ctx, (np_lines){1, 1000, 1}, &(np_local_response){999, 1, 1, 1, x, y});
    assert_int_equal(np_end_kernel(ctx, status), NNPAR_CANCELLED);
    nnpar_tensor_free(x);
    nnpar_tensor_free(y);
}

int main()
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(test_arena_allocation_is_cancelled),
        FIXTURE_TEST(test_difference_with_nan_is_cancelled),
        FIXTURE_TEST(test_heatmap_is_cancelled),
        FIXTURE_TEST(test_lrn_is_cancelled_within_a_line),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}

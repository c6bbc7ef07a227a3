/* A long sort polls for cancellation. */
#include "support.h"

#include "core/cancel.h"
#include "core/sort.h"

#include <stdlib.h>

constexpr int64_t LENGTH = 1 << 19;

static int count_poll(void *poll_count)
{
    ++*(size_t *)poll_count;
    return 0;
}

static int compare_integers(const void *left, const void *right)
{
    return (*(const int64_t *)left > *(const int64_t *)right) -
           (*(const int64_t *)left < *(const int64_t *)right);
}

static void a_long_sort_polls_and_is_correct(void **state)
{
    nnpar_context *ctx = ((fixture *)*state)->ctx;
    int64_t *values = calloc(LENGTH, sizeof *values);
    const int64_t strides[] = {1, LENGTH - 1, 40503};
    for (size_t k = 0; k < NP_COUNT(strides); k++) {
        size_t poll_count = 0;
        nnpar_callbacks callbacks = {sizeof callbacks, &poll_count, .cancel = count_poll};
        assert_succeeds(ctx, nnpar_context_set_callbacks(ctx, &callbacks));
        ctx->cancel.polling = NP_POLL_ALWAYS;
        for (int64_t i = 0; i < LENGTH; i++) {
            values[i] = i * strides[k] % LENGTH;
        }
        np_begin_kernel(ctx);
        np_sort_array(ctx, values, LENGTH, sizeof *values, compare_integers);
        assert_succeeds(ctx, np_end_kernel(ctx, NNPAR_OK));
        assert_succeeds(ctx, nnpar_context_set_callbacks(ctx, nullptr));
        assert_true(poll_count >= 8);
        for (int64_t i = 0; i < LENGTH; i++) {
            assert_int_equal(values[i], i);
        }
    }
    free(values);
}

int main()
{
    const struct CMUnitTest tests[] = {FIXTURE_TEST(a_long_sort_polls_and_is_correct)};
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}

/* Seeded random inputs for kernel tests, and approximate tensor assertions.
 *
 * A test runs in rounds: `for (DRAW_ROUNDS(100)) { ... }`. Each round has a seed and a context,
 * and owns the tensors allocated during it. */
#ifndef TEST_RANDOM_INPUTS_H
#define TEST_RANDOM_INPUTS_H

#include "core/tensor.h"

#include <nnparity/kernels.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

/* 1 or 3 threads, each with SIMD dispatch or portable kernels. */
constexpr int DRAW_CONTEXT_COUNT = 4;

#define DRAW_ROUNDS(count)          \
    int round = 0;                  \
    draw_start_round(round, count); \
    round++
#define DRAW_TEST(test) cmocka_unit_test_setup_teardown(test, draw_setup, draw_teardown)
#define DRAW_SHAPE(...) ((np_shape){(int)NP_COUNT(((int64_t[]){__VA_ARGS__})), {__VA_ARGS__}})
#define DRAW_LIST(...) (const double[]){__VA_ARGS__}, NP_COUNT(((const double[]){__VA_ARGS__}))
#define DRAW_OK(call) draw_check_status(call, NNPAR_OK, "", __FILE__, __LINE__)
#define DRAW_FAILS(call, status, substring) \
    draw_check_status(call, status, substring, __FILE__, __LINE__)

/* The context of the current round. */
extern nnpar_context *draw_ctx;

int draw_setup(void **state);
int draw_teardown(void **state);

/* Frees the previous round's tensors and reseeds. Returns whether `round` < `count`. */
bool draw_start_round(int round, int count);

/* Uniform in [min, max]. */
int64_t draw_int(int64_t min, int64_t max);
bool draw_one_in(int64_t denominator);
float draw_float(double min, double max);

/* If `large`, one axis is long enough to trigger multithreading. */
np_shape draw_shape(int rank, bool large);

/* A shape that broadcasts to `shape`. */
np_shape draw_broadcastable_shape(np_shape shape);

/* Returns the flat index in shape `from` that broadcasts to flat `index` in shape `to`. */
size_t get_broadcast_source_index(const np_shape *from, const np_shape *to, size_t index);

/* Transfers ownership of `tensor` to the current round. */
nnpar_tensor *track_tensor(nnpar_tensor *tensor);

/* Float32 in [-1, 1). */
nnpar_tensor *draw_tensor(np_shape shape);

/* Integers in [0, 100]. */
nnpar_tensor *draw_integer_tensor(nnpar_dtype dtype, np_shape shape);

/* An output tensor filled with a poison pattern, which exposes unwritten elements. */
nnpar_tensor *make_poisoned_tensor(nnpar_dtype dtype, np_shape shape);

/* Float32, from a DRAW_LIST. */
nnpar_tensor *make_tensor_from_list(np_shape shape, const double *values, size_t count);

/* Writes NaN, +inf and -inf at random indices. */
void inject_nonfinite_values(nnpar_tensor *x);

/* A copy with axis 1 moved to the end. */
nnpar_tensor *transpose_to_channels_last(const nnpar_tensor *x);

/* Returns an input shape and fills a compatible `kernel` and `window`. Each pad is smaller than the
 * dilated kernel. */
np_shape draw_window(int64_t channels, int spatial, int64_t *kernel, nnpar_window *window);

void draw_check_status(nnpar_status status, nnpar_status expected, const char *substring,
                       const char *file, int line);

/* Shapes, NaNs and infinities must be equal. Other elements may differ by `tolerance` * max(1,
 * largest finite magnitude in `expected`). */
void assert_close_at(const nnpar_tensor *actual, const nnpar_tensor *expected, double tolerance,
                     const char *file, int line);

#define assert_close_within(actual, expected, tolerance) \
    assert_close_at(actual, expected, tolerance, __FILE__, __LINE__)
#define assert_close_exactly(actual, expected) assert_close_within(actual, expected, 0)
/* For a few float32 operations on each element, and for float32 sums of up to 1000 terms. */
#define assert_close_rounded(actual, expected) assert_close_within(actual, expected, 5e-7)
#define assert_close_summed(actual, expected) assert_close_within(actual, expected, 5e-6)
#define assert_close_to_list(actual, shape, ...) \
    assert_close_rounded(actual, make_tensor_from_list(shape, DRAW_LIST(__VA_ARGS__)))

#endif

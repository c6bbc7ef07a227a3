/* Shared helpers of the C tests: a tracking allocator with fault injection, a leak-checking
 * fixture, and tensor and graph constructors. A helper fails the test on error. */
#ifndef TEST_SUPPORT_H
#define TEST_SUPPORT_H

#include "core/context.h"

#include <nnparity/nnparity.h>

#include <setjmp.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <string.h>

#include <cmocka.h>

#define CASES "test/data/cases/"
#define CONTROL_FLOW "test/data/control_flow.onnx"

/* Written by numpy.savez_compressed(): 0..5 with shape [2, 3] as "rows", and the same array,
 * big-endian and in Fortran order, as "columns". */
#define COMPRESSED_DUMP "test/data/dumps/compressed.npz"

typedef struct allocation_tracker {
    atomic_size_t request_count; /* includes the failed request */
    atomic_size_t live_bytes;
    atomic_size_t peak_bytes;
    size_t failing_request; /* 1-based; 0 disables fault injection */
} allocation_tracker;

nnpar_allocator make_tracking_allocator(allocation_tracker *tracker);

/* Resets peak_bytes to live_bytes and returns that value. */
size_t reset_peak_bytes(allocation_tracker *tracker);

/* A context with a tracking allocator, and an empty temporary directory. A leak fails the test. */
typedef struct fixture {
    allocation_tracker tracker;
    nnpar_context *ctx;
    char directory[256];
    char path[512];
} fixture;

int fixture_set_up(void **state);
int fixture_tear_down(void **state);
#define FIXTURE_TEST(test) cmocka_unit_test_setup_teardown(test, fixture_set_up, fixture_tear_down)

/* Returns a path in the fixture's directory, valid until the next call. */
const char *fixture_get_path(fixture *f, const char *name);
const char *fixture_write_file(fixture *f, const char *name, const void *bytes, size_t size);
size_t fixture_count_files(const fixture *f);
void fixture_clear_directory(const fixture *f);

/* Not recursive; excludes "." and "..". */
size_t count_directory_entries(const char *path);

/* The context's error message must contain `substring`. */
#define assert_fails(ctx, call, status, substring) \
    check_status(ctx, call, status, substring, __FILE__, __LINE__)
#define assert_succeeds(ctx, call) assert_fails(ctx, call, NNPAR_OK, "")
void check_status(const nnpar_context *ctx, nnpar_status actual, nnpar_status expected,
                  const char *substring, const char *file, int line);

/* Updates a CRC-32 whose initial value is 0. */
uint64_t update_digest(uint64_t digest, const void *bytes, size_t size);

/* Each expands to two arguments: a count and an array. */
#define DIMS(...) NP_COUNT(((int64_t[]){__VA_ARGS__})), ((const int64_t[]){__VA_ARGS__})
#define FLOATS(...) NP_COUNT(((float[]){__VA_ARGS__})), ((const float[]){__VA_ARGS__})

/* Zeros if `values` is NULL. */
nnpar_tensor *make_float_tensor(nnpar_context *ctx, size_t rank, const int64_t *dims,
                                const float *values);
void assert_floats_equal(const nnpar_tensor *tensor, size_t count, const float *values);
void assert_has_shape(const nnpar_tensor *tensor, size_t rank, const int64_t *dims);

/* A builder at opset 17 with one float input, "x". A negative first dimension is "batch". */
nnpar_builder *begin_graph(nnpar_context *ctx, size_t rank, const int64_t *dims);

/* `inputs` is a space-separated list of names. The node is named `output`. */
void add_graph_node(nnpar_context *ctx, nnpar_builder *builder, const char *op_type,
                    const char *inputs, const char *output);
void add_scalar_constant(nnpar_context *ctx, nnpar_builder *builder, const char *name, float value);
void add_int64_constant(nnpar_context *ctx, nnpar_builder *builder, const char *name, size_t count,
                        const int64_t *values);

/* Frees the builder. */
nnpar_graph *finish_graph(nnpar_context *ctx, nnpar_builder *builder, const char *output);

/* A chain of `length` Neg nodes: v1 = -x, v2 = -v1, ... */
nnpar_graph *build_negation_chain(nnpar_context *ctx, size_t length, int64_t element_count);

/* Takes ownership of `tensor`. */
nnpar_feed *make_single_input_feed(nnpar_context *ctx, const nnpar_graph *graph, const char *name,
                                   nnpar_tensor *tensor);

#endif

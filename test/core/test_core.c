/* Tests size overflow checks, 16-bit floats, the name table and C ABI conventions. */
#include "core/arena.h"
#include "core/float16.h"
#include "core/name_table.h"
#include "core/shape.h"
#include "support.h"

#include <math.h>

static void rejects_overflowing_sizes(void **state)
{
    fixture *f = *state;
    nnpar_context *ctx = f->ctx;
    size_t request_count = f->tracker.request_count;
    np_arena arena = {0};
    assert_null(np_alloc(ctx, SIZE_MAX / 2 + 2, 2));
    assert_null(np_alloc_raw(ctx, SIZE_MAX - 8, 1));
    assert_null(np_grow_array(ctx, nullptr, SIZE_MAX / 4 + 2, 4));
    assert_null(np_arena_alloc(ctx, &arena, SIZE_MAX, 1));
    assert_int_equal(np_get_allocation_status(ctx), NNPAR_OVER_LIMIT);
    const int64_t big = INT64_C(1) << 32;
    nnpar_tensor *tensor;
    assert_fails(ctx, nnpar_tensor_new(ctx, NNPAR_INT8, DIMS(big, big), nullptr, &tensor),
                 NNPAR_OVER_LIMIT, "");
    assert_fails(ctx, nnpar_tensor_new(ctx, NNPAR_INT8, 17, (int64_t[17]){0}, nullptr, &tensor),
                 NNPAR_OVER_LIMIT, "");
    assert_int_not_equal(nnpar_tensor_new(ctx, NNPAR_INT8, DIMS(-1), nullptr, &tensor), NNPAR_OK);
    assert_null(tensor);
    assert_int_equal(f->tracker.request_count, request_count);
    assert_true(np_dim_multiply(NP_MAX_DIM, NP_MAX_DIM) > NP_MAX_DIM);
}

static void enforces_live_memory_limit(void **state)
{
    nnpar_context *ctx = ((fixture *)*state)->ctx;
    assert_succeeds(ctx, nnpar_context_set_limit(ctx, NNPAR_LIMIT_MEMORY, 100000));
    void *first = np_alloc(ctx, 60000, 1);
    assert_non_null(first);
    assert_int_equal((uintptr_t)first % NP_ALIGNMENT, 0);
    assert_null(np_alloc(ctx, 60000, 1));
    assert_fails(ctx, np_get_allocation_status(ctx), NNPAR_OVER_LIMIT, "--limit memory=N");
    np_free(first);
    void *second = np_alloc(ctx, 60000, 1);
    assert_non_null(second);
    np_free(second);
}

/* Decodes IEEE 754 binary16 with an unbounded exponent (no inf or NaN). */
static double decode_float16(int bits)
{
    int exponent = bits >> 10;
    int fraction = bits & 0x3FF;
    return exponent == 0 ? ldexp(fraction, -24) : ldexp(1024 + fraction, exponent - 25);
}

static void converts_every_float16_value(void **)
{
    for (int bits = 0; bits < 0x7C00; bits++) {
        double value = decode_float16(bits);
        double midpoint = (value + decode_float16(bits + 1)) / 2;
        assert_true(np_decode_float16((uint16_t)bits) == value);
        assert_true(np_decode_float16((uint16_t)(bits | 0x8000)) == -value);
        assert_int_equal(np_encode_float16(-value), bits | 0x8000);
        assert_int_equal(np_encode_float16(nextafter(midpoint, 0)), bits);
        assert_int_equal(np_encode_float16(midpoint), bits + bits % 2);
        assert_int_equal(np_encode_float16(nextafter(midpoint, INFINITY)), bits + 1);
        assert_true(np_round_to_float16((float)midpoint) ==
                    np_decode_float16((uint16_t)(bits + bits % 2)));
    }
    assert_true(np_decode_float16(0x7C00) == INFINITY);
    assert_int_equal(np_encode_float16(-1e300), 0xFC00);
    assert_true(isnan(np_decode_float16(np_encode_float16(NAN))));
}

static void rounds_bfloats_to_even(void **)
{
    assert_true(np_decode_bfloat16(0xBFC0) == -1.5F);
    assert_int_equal(np_encode_bfloat16(0x1.01p0F), 0x3F80);
    assert_int_equal(np_encode_bfloat16(0x1.010002p0F), 0x3F81);
    assert_int_equal(np_encode_bfloat16(0x1.03p0F), 0x3F82);
    assert_int_equal(np_encode_bfloat16(0x1.FFp127F), 0x7F80);
    assert_true(isnan(np_decode_bfloat16(np_encode_bfloat16(NAN))));
}

static void finds_names_as_the_table_grows(void **state)
{
    nnpar_context *ctx = ((fixture *)*state)->ctx;
    const size_t count = 1000;
    np_arena arena = {0};
    np_name_table names = {0};
    assert_int_equal(np_name_table_find(&names, "n0"), NP_NONE);
    for (size_t i = 0; i < count; i++) {
        assert_succeeds(ctx,
                        np_name_table_put(ctx, &names, np_arena_format(ctx, &arena, "n%zu", i), i));
    }
    for (size_t i = 0; i < count; i++) {
        assert_int_equal(np_name_table_find(&names, np_arena_format(ctx, &arena, "n%zu", i)), i);
    }
    assert_int_equal(np_name_table_find(&names, "n"), NP_NONE);
    assert_succeeds(ctx, np_name_table_put(ctx, &names, "n7", 0));
    assert_int_equal(np_name_table_find(&names, "n7"), 0);
    assert_int_equal(names.count, count);
    np_name_table_clear(&names);
    np_arena_clear(&arena);
}

static void reads_smaller_and_larger_struct_versions(void **state)
{
    nnpar_context *ctx = ((fixture *)*state)->ctx;
    struct {
        nnpar_callbacks known;
        size_t added;
    } extended = {{.size = sizeof extended, .user = ctx}};
    assert_succeeds(ctx, nnpar_context_set_callbacks(ctx, &extended.known));
    assert_ptr_equal(ctx->callbacks.user, ctx);
    extended.added = 1;
    assert_fails(ctx, nnpar_context_set_callbacks(ctx, &extended.known), NNPAR_UNSUPPORTED,
                 "field");
    extended.known.size = sizeof(size_t);
    assert_succeeds(ctx, nnpar_context_set_callbacks(ctx, &extended.known));
    assert_null(ctx->callbacks.user);
    extended.known.size = 0;
    assert_fails(ctx, nnpar_context_set_callbacks(ctx, &extended.known), NNPAR_INVALID_ARGUMENT,
                 "`size`");
}

static void writes_smaller_and_larger_struct_versions(void **state)
{
    nnpar_context *ctx = ((fixture *)*state)->ctx;
    const size_t source[3] = {sizeof source, 1, 2};
    size_t older[] = {2 * sizeof(size_t), 9, 9};
    size_t newer[4] = {sizeof newer, 9, 9, 9};
    assert_succeeds(ctx, np_export_struct(ctx, source, sizeof source, older));
    assert_memory_equal(older, ((size_t[]){2 * sizeof(size_t), 1, 9}), sizeof older);
    assert_succeeds(ctx, np_export_struct(ctx, source, sizeof source, newer));
    assert_memory_equal(newer, ((size_t[]){sizeof newer, 1, 2, 0}), sizeof newer);
    older[0] = 0;
    assert_fails(ctx, np_export_struct(ctx, source, sizeof source, older), NNPAR_INVALID_ARGUMENT,
                 "`size`");
}

static void count_release(void *user)
{
    ++*(int *)user;
}

static void releases_wrapped_memory_once(void **state)
{
    fixture *f = *state;
    nnpar_context *ctx = f->ctx;
    const float data[] = {1, 2};
    int released = 0;
    nnpar_tensor *tensor;
    assert_succeeds(ctx, nnpar_tensor_wrap(ctx, NNPAR_FLOAT32, DIMS(2), data, count_release,
                                           &released, &tensor));
    assert_ptr_equal(nnpar_tensor_data(tensor), data);
    nnpar_tensor *shared = nnpar_tensor_retain(tensor);
    nnpar_tensor_free(tensor);
    assert_int_equal(released, 0);
    nnpar_tensor_free(shared);
    assert_int_equal(released, 1);
    f->tracker.failing_request = f->tracker.request_count + 1;
    assert_fails(
        ctx,
        nnpar_tensor_wrap(ctx, NNPAR_FLOAT32, DIMS(2), data, count_release, &released, &tensor),
        NNPAR_OUT_OF_MEMORY, "");
    assert_int_equal(released, 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(rejects_overflowing_sizes),
        FIXTURE_TEST(enforces_live_memory_limit),
        cmocka_unit_test(converts_every_float16_value),
        cmocka_unit_test(rounds_bfloats_to_even),
        FIXTURE_TEST(finds_names_as_the_table_grows),
        FIXTURE_TEST(reads_smaller_and_larger_struct_versions),
        FIXTURE_TEST(writes_smaller_and_larger_struct_versions),
        FIXTURE_TEST(releases_wrapped_memory_once),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}

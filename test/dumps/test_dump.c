/* Tests writing and reading dumps. test/cli checks the files against NumPy. */
#include "core/file.h"
#include "core/tensor.h"
#include "dumps/container/name_escape.h"
#include "support.h"

static nnpar_dump_writer *start_dump(fixture *f, const char *file, nnpar_dtype dtype,
                                     const double *values)
{
    nnpar_tensor *tensor;
    nnpar_dump_writer *writer;
    assert_succeeds(f->ctx, nnpar_tensor_new(f->ctx, dtype, DIMS(1, 2), nullptr, &tensor));
    np_store_doubles(dtype, tensor->data, 0, 1, 2, values);
    assert_succeeds(f->ctx, nnpar_dump_writer_new(f->ctx, fixture_get_path(f, file), &writer));
    assert_succeeds(f->ctx, nnpar_dump_writer_add(f->ctx, writer, "layer", tensor));
    nnpar_tensor_free(tensor);
    return writer;
}

static void write_dump(fixture *f, const char *file, nnpar_dtype dtype, const double *values)
{
    nnpar_dump_writer *writer = start_dump(f, file, dtype, values);
    assert_succeeds(f->ctx, nnpar_dump_writer_commit(f->ctx, writer));
    nnpar_dump_writer_free(writer);
}

static nnpar_status read_first_tensor(fixture *f, const char *file, nnpar_tensor **out)
{
    nnpar_dump *dump;
    *out = nullptr;
    NP_TRY(nnpar_dump_open(f->ctx, fixture_get_path(f, file), nullptr, &dump));
    nnpar_status status = nnpar_dump_read(f->ctx, dump, 0, out);
    nnpar_dump_free(dump);
    return status;
}

static void assert_dump_contains(fixture *f, const char *file, nnpar_dtype dtype,
                                 const double *values)
{
    nnpar_tensor *tensor;
    assert_succeeds(f->ctx, read_first_tensor(f, file, &tensor));
    assert_has_shape(tensor, DIMS(1, 2));
    assert_int_equal(nnpar_tensor_dtype(tensor), dtype);
    assert_true(tensor && np_tensor_get_double(tensor, 0) == values[0]);
    assert_true(tensor && np_tensor_get_double(tensor, 1) == values[1]);
    nnpar_tensor_free(tensor);
}

static const char *const containers[] = {"layer.npy", "all.npz", "directory"};

static void round_trips_every_dtype(void **state)
{
    static const struct {
        nnpar_dtype written;
        nnpar_dtype read;
        double values[2];
    } rows[] = {
        {NNPAR_FLOAT32, NNPAR_FLOAT32, {0.5, -3}},
        {NNPAR_FLOAT64, NNPAR_FLOAT64, {0.1, 1e300}},
        {NNPAR_FLOAT16, NNPAR_FLOAT16, {65504, -1}},
        {NNPAR_BFLOAT16, NNPAR_FLOAT32, {1.5, -256}},
        {NNPAR_INT4, NNPAR_INT8, {-8, 7}},
        {NNPAR_UINT4, NNPAR_UINT8, {0, 15}},
        {NNPAR_INT8, NNPAR_INT8, {-128, 127}},
        {NNPAR_UINT8, NNPAR_UINT8, {1, 255}},
        {NNPAR_INT16, NNPAR_INT16, {-300, 300}},
        {NNPAR_UINT16, NNPAR_UINT16, {1, 65535}},
        {NNPAR_INT32, NNPAR_INT32, {-2e9, 2e9}},
        {NNPAR_UINT32, NNPAR_UINT32, {1, 4e9}},
        {NNPAR_INT64, NNPAR_INT64, {-9e18, 9e18}},
        {NNPAR_UINT64, NNPAR_UINT64, {1, 1e19}},
        {NNPAR_BOOL, NNPAR_BOOL, {1, 0}},
    };
    for (size_t i = 0; i < NP_COUNT(rows); i++) {
        for (size_t c = 0; c < NP_COUNT(containers); c++) {
            write_dump(*state, containers[c], rows[i].written, rows[i].values);
            assert_dump_contains(*state, containers[c], rows[i].read, rows[i].values);
        }
        fixture_clear_directory(*state);
    }
}

static void preserves_existing_dump_until_commit(void **state)
{
    const double old[] = {1, 2};
    for (size_t c = 0; c < NP_COUNT(containers); c++) {
        write_dump(*state, containers[c], NNPAR_FLOAT32, old);
        nnpar_dump_writer_free(start_dump(*state, containers[c], NNPAR_INT8, (double[]){3, 4}));
        assert_dump_contains(*state, containers[c], NNPAR_FLOAT32, old);
        assert_int_equal(fixture_count_files(*state), c + 1);
    }
}

static void reads_compressed_big_endian_and_fortran_arrays(void **state)
{
    nnpar_context *ctx = ((fixture *)*state)->ctx;
    nnpar_dump *dump;
    assert_succeeds(ctx, nnpar_dump_open(ctx, COMPRESSED_DUMP, nullptr, &dump));
    assert_int_equal(nnpar_dump_count(dump), 2);
    assert_null(nnpar_dump_entry_at(dump, 2));
    for (size_t i = 0; i < 2; i++) {
        nnpar_tensor *tensor;
        assert_succeeds(ctx, nnpar_dump_read(ctx, dump, i, &tensor));
        assert_has_shape(tensor, DIMS(2, 3));
        assert_floats_equal(tensor, FLOATS(0, 1, 2, 3, 4, 5));
        nnpar_tensor_free(tensor);
    }
    nnpar_dump_free(dump);
}

/* Truncates and corrupts the file at each byte offset, in a copy named `copy`. */
static void check_truncation_and_corruption(fixture *f, const char *path, const char *copy)
{
    uint8_t *bytes;
    size_t size;
    assert_succeeds(f->ctx, np_file_load(f->ctx, path, &bytes, &size));
    for (size_t offset = 0; offset < size; offset++) {
        nnpar_tensor *tensor;
        fixture_write_file(f, copy, bytes, offset);
        assert_fails(f->ctx, read_first_tensor(f, copy, &tensor), NNPAR_MALFORMED, copy);
        bytes[offset] ^= 0x88;
        fixture_write_file(f, copy, bytes, size);
        bytes[offset] ^= 0x88;
        assert_in_range(read_first_tensor(f, copy, &tensor), NNPAR_OK, NNPAR_OVER_LIMIT);
        nnpar_tensor_free(tensor);
    }
    np_free(bytes);
}

static void rejects_truncation_and_handles_corruption(void **state)
{
    fixture *f = *state;
    for (size_t c = 0; c < 2; c++) {
        write_dump(f, containers[c], NNPAR_FLOAT32, (double[]){1, 2});
        check_truncation_and_corruption(f, fixture_get_path(f, containers[c]), containers[c]);
    }
    check_truncation_and_corruption(f, COMPRESSED_DUMP, "compressed.npz");
}

static void derives_keys_from_names(void **state)
{
    nnpar_context *ctx = ((fixture *)*state)->ctx;
    np_arena arena = {0};
    const char *name = "/a.0//b:1%";
    assert_string_equal(np_make_name_key(ctx, &arena, name, NP_NAME_EXACT), name);
    assert_string_equal(np_make_name_key(ctx, &arena, name, NP_NAME_FILE_SAFE), "_a.0__b_1_");
    assert_string_equal(np_make_name_key(ctx, &arena, name, NP_NAME_WORDS), "a_0_b_1");
    const char *escaped = np_escape_name(ctx, &arena, name);
    assert_string_equal(escaped, "%2Fa.0%2F%2Fb%3A1%25");
    assert_string_equal(np_make_name_key(ctx, &arena, escaped, NP_NAME_ESCAPED), name);
    np_arena_clear(&arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(round_trips_every_dtype),
        FIXTURE_TEST(preserves_existing_dump_until_commit),
        FIXTURE_TEST(reads_compressed_big_endian_and_fortran_arrays),
        FIXTURE_TEST(rejects_truncation_and_handles_corruption),
        FIXTURE_TEST(derives_keys_from_names),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}

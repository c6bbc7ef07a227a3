/* Reads raw files, which have elements but no header. */
#include "dumps/readers/raw.h"

#include <math.h>
#include <string.h>

constexpr size_t BLOCK_WORD_COUNT = 4096;
constexpr int32_t FLOAT32_MIN_NORMAL_BITS = 1 << 23;
constexpr size_t MAX_ELEMENT_SIZE = 8;

nnpar_status np_read_bytes(nnpar_context *ctx, const char *path, uint64_t offset, void *data,
                           size_t size)
{
    np_file file;
    NP_TRY(np_open_data_file(ctx, path, &file));
    nnpar_status status = np_file_read(ctx, &file, offset, data, size);
    np_file_close(&file);
    return status;
}

static nnpar_status read_item(nnpar_context *ctx, const nnpar_dump *, const np_dump_item *item,
                              nnpar_tensor **out)
{
    np_shape shape = np_dump_get_entry_shape(&item->entry);
    NP_TRY(np_tensor_new(ctx, nullptr, np_dump_get_stored_dtype(item), &shape, out));
    return np_read_bytes(ctx, item->path, item->extent.offset, (*out)->data,
                         np_tensor_get_byte_size(*out));
}

np_dump_item np_make_raw_item(const char *path, uint64_t offset, uint64_t size)
{
    return (np_dump_item){.path = path, .extent = {offset, size, size}, .read = read_item};
}

bool np_is_raw_item(const np_dump_item *item)
{
    return item->read == read_item;
}

nnpar_dtype np_get_dtype_by_size(uint64_t bytes, int64_t count)
{
    static const nnpar_dtype types[MAX_ELEMENT_SIZE + 1] = {
        [1] = NNPAR_UINT8, [2] = NNPAR_UINT16, [4] = NNPAR_FLOAT32, [8] = NNPAR_INT64};
    bool is_divisible =
        count > 0 && bytes % (uint64_t)count == 0 && bytes / (uint64_t)count <= MAX_ELEMENT_SIZE;
    return is_divisible ? types[bytes / (uint64_t)count] : NNPAR_DTYPE_UNDEFINED;
}

nnpar_status np_infer_32_bit_dtype(nnpar_context *ctx, const np_dump_item *item, nnpar_dtype *dtype)
{
    *dtype = NNPAR_FLOAT32;
    bool has_positive = false; /* a file of only -1 could also be float NaNs */
    for (uint64_t offset = 0; offset + sizeof(int32_t) <= item->extent.size;) {
        int32_t words[BLOCK_WORD_COUNT];
        size_t count =
            (size_t)NP_MIN(BLOCK_WORD_COUNT, (item->extent.size - offset) / sizeof *words);
        NP_TRY(np_read_bytes(ctx, item->path, item->extent.offset + offset, words,
                             count * sizeof *words));
        for (size_t i = 0; i < count; i++) {
            if (words[i] >= FLOAT32_MIN_NORMAL_BITS || words[i] <= -FLOAT32_MIN_NORMAL_BITS / 4) {
                return NNPAR_OK;
            }
            has_positive |= words[i] > 0;
        }
        offset += count * sizeof *words;
    }
    *dtype = has_positive ? NNPAR_INT32 : NNPAR_FLOAT32;
    return NNPAR_OK;
}

static bool has_typical_magnitude(double value, double limit)
{
    return value == 0 || (fabs(value) > 1 / limit && fabs(value) < limit);
}

nnpar_status np_detect_float64(nnpar_context *ctx, const char *path, uint64_t size,
                               bool is_size_expected, bool *is_float64)
{
    constexpr uint32_t EXTRA_MANTISSA_BITS = (1U << 29) - 1;
    double values[BLOCK_WORD_COUNT];
    size_t count = size % sizeof *values ? 0 : NP_MIN(NP_COUNT(values), size / sizeof *values);
    /* The start of an image may be padding. */
    uint64_t offset = (size / sizeof *values - count) / 2 * sizeof *values;
    NP_TRY(np_read_bytes(ctx, path, offset, values, count * sizeof *values));
    size_t atypical_count = 0;
    size_t nonzero_low_count = 0;
    size_t atypical_low_count = 0;
    size_t huge_low_count = 0; /* float32 probabilities may be tiny, but not huge */
    bool was_float32 = true;
    for (size_t i = 0; i < count; i++) {
        union {
            uint32_t bits;
            float value;
        } low;
        memcpy(&low, &values[i], sizeof low);
        atypical_count += isfinite(values[i]) && !has_typical_magnitude(values[i], 1e46);
        nonzero_low_count += low.bits != 0;
        atypical_low_count += !has_typical_magnitude(low.value, 1e12);
        huge_low_count += fabsf(low.value) > 1e12F;
        was_float32 &= (low.bits & EXTRA_MANTISSA_BITS) == 0;
    }
    bool has_evidence = 4 * atypical_low_count > nonzero_low_count &&
                        (is_size_expected || huge_low_count >= NP_MAX(8, nonzero_low_count / 8));
    *is_float64 = count > 0 && atypical_count <= count / 16 &&
                  (has_evidence || (is_size_expected && was_float32));
    return NNPAR_OK;
}

nnpar_status np_add_raw_file(nnpar_context *ctx, nnpar_dump *dump, const np_dump_file *file,
                             bool is_integer)
{
    uint64_t size = file->file.size;
    if (size == 0) {
        return NP_FAIL(ctx, NNPAR_UNSUPPORTED,
                       "file is empty; expected at least 1 element of raw data");
    }
    np_dump_item item = np_make_raw_item(file->path, 0, size);
    item.is_raw = true;
    item.entry.sign_unknown = is_integer || size % sizeof(float) != 0;
    nnpar_dtype dtype = item.entry.sign_unknown ? NNPAR_UINT8 : NNPAR_FLOAT32;
    np_shape shape = {1, {(int64_t)(size / nnpar_dtype_size(dtype))}};
    NP_TRY(np_shape_check(ctx, &shape));
    return np_dump_add(ctx, dump, item, file->name, dtype, &shape);
}

static nnpar_status list_floats(nnpar_context *ctx, nnpar_dump *dump, const np_dump_file *file)
{
    return np_add_raw_file(ctx, dump, file, false);
}

const np_dump_format np_raw_format = {.list_file = list_floats};
const np_dump_format np_bin_format = {.list_file = list_floats};

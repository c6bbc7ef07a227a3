#include "dumps/readers/text_tensor.h"

#include "core/cleanup.h"
#include "core/hash.h"
#include "core/text_file.h"
#include "dumps/readers/format.h"
#include "numerics/format.h"
#include "numerics/thresholds.h"

#include <float.h>
#include <math.h>
#include <string.h>

/* From this count on, consecutive integers among fractions are no coincidence. */
constexpr size_t MIN_EVIDENT_INDEX_COUNT = 3;

/* The leading rows and columns of a table that only number the others: 0 or 1 of each. */
typedef struct {
    size_t row_count;
    size_t column_count;
} index_margins;

typedef struct {
    np_text_expectation expected;
    np_text_shape shape;
} text_item;

bool np_has_text_extension(const char *path)
{
    return np_has_suffix(path, ".txt") || np_has_suffix(path, ".csv") ||
           np_has_suffix(path, ".tsv");
}

bool np_is_text_tensor(nnpar_context *ctx, const char *path)
{
    char tail[4096];
    np_file file;
    if (!np_has_text_extension(path) || np_probe_data_file(ctx, path, &file) != NNPAR_OK) {
        return false;
    }
    size_t size = (size_t)NP_MIN(file.size, sizeof tail);
    size = np_file_read(ctx, &file, file.size - size, tail, size) == NNPAR_OK ? size : 0;
    np_file_close(&file);
    return np_is_numeric_text(tail, size);
}

/* Returns whether `count` is the product of the last dimensions of `shape`. */
static bool is_trailing_product(const np_shape *shape, size_t count)
{
    for (int axis = 0; axis <= shape->rank; axis++) {
        if ((size_t)np_shape_multiply_dims(shape, axis, shape->rank) == count) {
            return true;
        }
    }
    return false;
}

/* Rows that cut across the axes have a further column, or are transposed. */
size_t np_fit_text_shape(const np_text_shape *text, np_shape *shape)
{
    size_t static_count = 1;
    int64_t *dynamic = nullptr;
    for (int axis = 0; axis < shape->rank; axis++) {
        dynamic = np_dim_is_known(shape->dims[axis]) ? dynamic : &shape->dims[axis];
        static_count = np_multiply_sizes(
            static_count, np_dim_is_known(shape->dims[axis]) ? (size_t)shape->dims[axis] : 1);
    }
    if (static_count == 0 || text->count % static_count != 0) {
        return 0;
    }
    if (dynamic) {
        *dynamic = (int64_t)(text->count / static_count);
    } else if (text->count > static_count) {
        bool has_whole_rows = text->column_count == static_count ||
                              (shape->rank > 1 && shape->dims[0] > 1 &&
                               text->column_count == static_count / (size_t)shape->dims[0]);
        return has_whole_rows ? text->count / static_count : 0;
    }
    bool has_matching_rows = text->column_count == 0 ||
                             is_trailing_product(shape, text->column_count) ||
                             (!dynamic && !is_trailing_product(shape, text->row_count));
    return has_matching_rows ? 1 : 0;
}

static bool is_index_sequence(const np_text_table *table, size_t stride, size_t count, double first)
{
    for (size_t i = 0; i < count; i++) {
        if (!table->is_integer[i * stride] || table->values[i * stride] != first + (double)i) {
            return false;
        }
    }
    return true;
}

static np_text_shape subtract_margins(np_text_shape shape, index_margins margins)
{
    shape.count -= margins.row_count * shape.column_count + margins.column_count * shape.row_count;
    shape.row_count -= margins.row_count;
    shape.column_count -= margins.column_count;
    return shape;
}

static size_t count_fitting_samples(np_text_shape shape, const np_shape *expected)
{
    np_shape fitted = *expected;
    return fitted.rank == NP_UNKNOWN_RANK ? 0 : np_fit_text_shape(&shape, &fitted);
}

/* Pandas numbers the columns from 0, and rows are numbered from 0 or 1. That is detectable only
 * next to fractions. The expected shape decides whether such integers are data, and else their
 * count. */
static nnpar_status select_margins(nnpar_context *ctx, const np_text_table *table,
                                   const np_shape *expected, index_margins *out)
{
    const np_text_shape *shape = &table->shape;
    *out = (index_margins){};
    if (shape->has_only_integers || shape->column_count == 0) {
        return NNPAR_OK;
    }
    index_margins margins = {};
    if (shape->column_count > 1 && (table->values[0] == 0 || table->values[0] == 1)) {
        margins.column_count =
            is_index_sequence(table, shape->column_count, shape->row_count, table->values[0]) &&
            shape->row_count + (table->values[0] == 0) > 1;
    }
    if (!table->has_header && shape->row_count > 1 &&
        is_index_sequence(table, 1, shape->column_count, 0)) {
        margins = (index_margins){.row_count = 1};
    }
    size_t index_count =
        margins.row_count * shape->column_count + margins.column_count * shape->row_count;
    size_t full_count = count_fitting_samples(*shape, expected);
    size_t trimmed_count = count_fitting_samples(subtract_margins(*shape, margins), expected);
    bool is_static = expected->rank != NP_UNKNOWN_RANK && np_shape_is_known(expected);
    if (full_count > 0 && (trimmed_count == 0 || (is_static && full_count == 1))) {
        return NNPAR_OK;
    }
    if (full_count > 0 && index_count == 2) {
        return NP_FAIL(ctx, NNPAR_MALFORMED,
                       "the 2 integers of the first %s may be data or indices; write data with a "
                       "decimal point, as in 1.0, or remove the indices",
                       margins.row_count ? "row" : "column");
    }
    if ((full_count == 0 && trimmed_count > 0) || index_count >= MIN_EVIDENT_INDEX_COUNT) {
        *out = margins;
    }
    return NNPAR_OK;
}

/* Lines such as "0,5" are one column with decimal commas, or two columns of integers. */
static nnpar_status detect_comma_column(nnpar_context *ctx, const char *text,
                                        const np_text_expectation *expected, bool *is_detected)
{
    np_comma_column column =
        expected->has_integers ? (np_comma_column){} : np_scan_comma_column(text);
    size_t count = column.row_count;
    *is_detected = count > 0;
    if (count == 0 || column.is_evident) {
        return NNPAR_OK;
    }
    bool is_unknown = expected->shape.rank == NP_UNKNOWN_RANK;
    bool fits_pairs =
        count_fitting_samples((np_text_shape){2 * count, count, 2}, &expected->shape) > 0;
    bool fits_column =
        count_fitting_samples((np_text_shape){count, count, 1}, &expected->shape) > 0;
    *is_detected = !fits_pairs;
    return is_unknown || (fits_pairs && fits_column) || (!fits_pairs && column.has_indices)
               ? NP_FAIL(ctx, NNPAR_MALFORMED,
                         "each line may be one number with a decimal comma, or two integers; "
                         "write decimal points, or separate the integers with a space")
               : NNPAR_OK;
}

static void remove_margins(np_text_table *table, index_margins margins)
{
    size_t column_count = table->shape.column_count;
    size_t kept_count = 0;
    for (size_t i = margins.row_count * column_count; i < table->shape.count; i++) {
        if (margins.column_count == 0 || i % column_count != 0) {
            table->values[kept_count++] = table->values[i];
        }
    }
    table->shape = subtract_margins(table->shape, margins);
}

/* Binary fractions such as 0.25 have few decimals without any rounding, so they are no evidence. */
static bool has_decimal_count(const np_text_table *table, int decimal_count)
{
    double factor = pow(10, decimal_count);
    size_t evidence_count = 0;
    for (size_t i = 0; i < table->shape.count; i++) {
        double value = table->values[i];
        double tolerance = FLT_EPSILON * fabs(value * factor);
        if (fabs(remainder(value * factor, 1)) > tolerance) {
            return false;
        }
        evidence_count += tolerance < 0.01 && (i == 0 || value != table->values[i - 1]) &&
                          remainder(ldexp(value, decimal_count), 1) != 0;
    }
    return evidence_count >= 2 * NP_MIN_VOTES;
}

/* np.savetxt() pads the result of np.round() with more digits. */
static void detect_earlier_rounding(np_text_table *table)
{
    np_text_rounding *rounding = &table->shape.rounding;
    for (int count = 1; count < FLT_DIG && pow(10, -count) > 2 * rounding->max_step; count++) {
        if (has_decimal_count(table, count)) {
            rounding->min_step = rounding->max_step = pow(10, -count);
        }
    }
}

static nnpar_status create_tensor(nnpar_context *ctx, const np_text_table *table, nnpar_dtype dtype,
                                  nnpar_tensor **out)
{
    const np_text_shape *shape = &table->shape;
    if (dtype == NNPAR_DTYPE_UNDEFINED) {
        dtype = shape->has_only_integers ? NNPAR_INT64 : NNPAR_FLOAT64;
    }
    np_shape flat = {1, {(int64_t)shape->count}};
    NP_TRY(np_shape_check(ctx, &flat));
    NP_TRY(np_tensor_new(ctx, nullptr, dtype, &flat, out));
    for (size_t i = 0; i < shape->count; i++) {
        if (dtype == NNPAR_INT64) {
            ((int64_t *)(*out)->data)[i] =
                shape->has_only_integers ? table->integers[i] : llrint(table->values[i]);
        } else if (dtype == NNPAR_FLOAT64) {
            ((double *)(*out)->data)[i] = table->values[i];
        } else {
            ((float *)(*out)->data)[i] = (float)table->values[i];
        }
    }
    return NNPAR_OK;
}

nnpar_status np_load_text_tensor(nnpar_context *ctx, const char *path,
                                 const np_text_expectation *expected, nnpar_dtype dtype,
                                 np_text_shape *shape, nnpar_tensor **out)
{
    NP_CLEANUP(np_arena_clear) np_arena arena = {};
    NP_CLEANUP(np_text_table_clear) np_text_table table = {};
    char *text;
    index_margins margins;
    bool is_comma_column;
    NP_TRY(np_load_data_text(ctx, &arena, path, &text));
    NP_TRY(np_reject_lfs_pointer(ctx, text, strlen(text)));
    NP_TRY(detect_comma_column(ctx, text, expected, &is_comma_column));
    NP_TRY(np_parse_text_table(ctx, text, is_comma_column, &table));
    NP_TRY(select_margins(ctx, &table, &expected->shape, &margins));
    remove_margins(&table, margins);
    detect_earlier_rounding(&table);
    *shape = table.shape;
    return out ? create_tensor(ctx, &table, dtype, out) : NNPAR_OK;
}

/* NumPy and pandas print each float with only the digits that identify it. */
static double get_nonzero_digit_unit(const np_text_rounding *rounding, float value)
{
    double unit = fmax(np_get_text_step(rounding, value), FLT_TRUE_MIN);
    while (fabs(remainder(value, 10 * unit)) <= FLT_EPSILON * fabsf(value)) {
        unit *= 10;
    }
    return unit;
}

/* Returns the negative log probability that `values` are roundings of `narrow` by chance, or 0 if
 * they are not. Equal values count once. */
static double measure_format_evidence(const np_text_rounding *rounding, np_number_format format,
                                      const float *values, const float *narrow, size_t count)
{
    uint64_t seen[1 << 10] = {};
    double evidence = 0;
    for (size_t i = 0; i < count; i++) {
        if (!isfinite(values[i]) || values[i] == 0) {
            continue;
        }
        double step =
            get_nonzero_digit_unit(rounding, values[i]) + 2 * FLT_EPSILON * fabsf(values[i]);
        if (fabs((double)narrow[i] - values[i]) > step / 2) {
            return 0;
        }
        uint16_t key = (uint16_t)np_hash_bytes(NP_HASH_SEED, &narrow[i], sizeof *narrow);
        if (!(seen[key / 64] >> key % 64 & 1)) {
            evidence +=
                fmax(0, log(ldexp(2 * np_get_rounding_unit(format), ilogbf(values[i])) / step));
        }
        seen[key / 64] |= UINT64_C(1) << key % 64;
    }
    return evidence;
}

/* Recovers the 16-bit floats that were printed, if the text has enough digits to show them. */
static nnpar_status restore_narrow_floats(nnpar_context *ctx, const np_text_rounding *rounding,
                                          nnpar_tensor *tensor)
{
    static const np_number_format formats[] = {{NP_FORMAT_BFLOAT16}, {NP_FORMAT_FLOAT16}};
    NP_AUTO_FREE float *narrow = nullptr;
    NP_NEW(ctx, narrow, tensor->count);
    for (size_t i = 0; i < NP_COUNT(formats); i++) {
        np_round_values(formats[i], 0, 0, tensor->data, tensor->count, narrow);
        if (measure_format_evidence(rounding, formats[i], tensor->data, narrow, tensor->count) >
            NP_MIN_SCALE_EVIDENCE) {
            memcpy(tensor->data, narrow, tensor->count * sizeof *narrow);
            break;
        }
    }
    return NNPAR_OK;
}

static nnpar_status read_item(nnpar_context *ctx, const nnpar_dump *, const np_dump_item *item,
                              nnpar_tensor **out)
{
    if (item->tensor) {
        *out = nnpar_tensor_retain(item->tensor);
        return NNPAR_OK;
    }
    np_text_shape shape;
    const text_item *text = item->reader_data;
    NP_TRY(np_load_text_tensor(ctx, item->path, &text->expected, np_dump_get_stored_dtype(item),
                               &shape, out));
    if (shape.count == text->shape.count) {
        (*out)->shape = np_dump_get_entry_shape(&item->entry);
    }
    return (*out)->dtype == NNPAR_FLOAT32 && shape.rounding.digit_count < FLT_DECIMAL_DIG &&
                   shape.rounding.max_step > 0
               ? restore_narrow_floats(ctx, &shape.rounding, *out)
               : NNPAR_OK;
}

bool np_is_text_item(const np_dump_item *item)
{
    return item->read == read_item;
}

nnpar_status np_describe_text_item(nnpar_context *ctx, nnpar_dump *dump, np_dump_item *item,
                                   const np_text_expectation *expected, np_text_shape *shape)
{
    text_item *text;
    NP_ARENA_NEW(ctx, &dump->arena, text, 1);
    NP_TRY(np_load_text_tensor(ctx, item->path, expected, NNPAR_DTYPE_UNDEFINED, shape, nullptr));
    NP_TRY(np_shape_check(ctx, &(np_shape){1, {(int64_t)shape->count}}));
    *text = (text_item){*expected, *shape};
    item->reader_data = text;
    item->text_rounding = shape->rounding;
    item->entry.dims[0] = (int64_t)shape->count;
    item->entry.dtype = shape->has_only_integers ? NNPAR_INT64 : NNPAR_FLOAT32;
    return NNPAR_OK;
}

nnpar_status np_add_text_file(nnpar_context *ctx, nnpar_dump *dump, const char *path,
                              const char *name)
{
    np_dump_item item = {.read = read_item};
    NP_ALLOCATED(ctx, item.path, np_arena_copy_string(ctx, &dump->arena, path));
    return np_dump_add(ctx, dump, item, name, NNPAR_FLOAT32, &(np_shape){1, {1}});
}

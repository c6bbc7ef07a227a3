/* Matches each row of a selection with the nearest unmatched row of the other tensor. */
#include "tasks/rows.h"

#include "core/cancel.h"
#include "core/cleanup.h"
#include "kernels/axis_loop.h"
#include "numerics/thresholds.h"
#include "tasks/quality.h"

#include <math.h>

/* The search is quadratic in the row count, so larger tensors are not compared. */
constexpr double MAX_OPERATION_COUNT = 1 << 28;

typedef struct {
    double *values; /* row after row */
    size_t count;
    size_t width;
} row_table;

static bool are_other_axes_equal(const np_shape *expected, const np_shape *actual, int axis)
{
    bool are_equal = expected->rank == actual->rank;
    for (int i = 0; are_equal && i < expected->rank; i++) {
        are_equal = i == axis || expected->dims[i] == actual->dims[i];
    }
    return are_equal;
}

static void clear_rows(row_table *rows)
{
    np_free(rows->values);
}

static nnpar_status load_rows(nnpar_context *ctx, const nnpar_tensor *tensor, int axis,
                              row_table *rows)
{
    size_t inner = (size_t)np_get_axis_lines(&tensor->shape, axis, axis + 1).inner;
    rows->count = tensor->count > 0 ? (size_t)tensor->shape.dims[axis] : 0;
    rows->width = tensor->count / NP_MAX(rows->count, 1);
    NP_NEW(ctx, rows->values, tensor->count);
    for (size_t i = 0; i < tensor->count; i++) {
        size_t column = i / inner / rows->count * inner + i % inner;
        rows->values[i / inner % rows->count * rows->width + column] =
            np_tensor_get_double(tensor, i);
    }
    return NNPAR_OK;
}

/* Returns NP_NONE if no unmatched row is within `*error`, which is set to the row's error. */
static size_t find_nearest_row(const double *row, const row_table *rows, const bool *is_matched,
                               double *error)
{
    size_t nearest = NP_NONE;
    for (size_t r = 0; r < rows->count; r++) {
        double sum = is_matched[r] ? INFINITY : 0;
        for (size_t i = 0; i < rows->width && sum <= *error; i++) {
            double difference = rows->values[r * rows->width + i] - row[i];
            sum += difference * difference;
        }
        if (!is_matched[r] && sum <= *error) {
            nearest = r;
            *error = sum;
        }
    }
    return nearest;
}

static nnpar_status match_tables(nnpar_context *ctx, const row_table *expected,
                                 const row_table *actual, double max_noise_ratio, np_row_match *out)
{
    NP_AUTO_FREE bool *is_matched = nullptr;
    NP_NEW(ctx, is_matched, actual->count);
    np_energy energy = {};
    np_retention rows = {expected->count + actual->count};
    for (size_t r = 0; r < expected->count; r++) {
        NP_TRY(np_poll_cancel(ctx));
        const double *row = expected->values + r * expected->width;
        double signal = 0;
        for (size_t i = 0; i < expected->width; i++) {
            signal += row[i] * row[i];
        }
        double error = max_noise_ratio * signal;
        size_t nearest = find_nearest_row(row, actual, is_matched, &error);
        if (nearest != NP_NONE) {
            is_matched[nearest] = true;
            rows.retained += 2;
            energy = (np_energy){energy.signal + signal, energy.noise + error};
        }
    }
    out->agreement = rows.count > 0 ? (double)rows.retained / (double)rows.count : 1;
    out->sqnr_db = rows.retained > 0 ? np_compute_sqnr_db(energy) : NAN;
    out->is_usable = !np_is_mostly_changed(rows);
    return NNPAR_OK;
}

static nnpar_status match_along_axis(nnpar_context *ctx, const nnpar_tensor *expected,
                                     const nnpar_tensor *actual, int axis, np_row_match *out)
{
    double expected_count = (double)expected->shape.dims[axis];
    out->is_lost = expected_count >= NP_MIN_DECISIONS &&
                   (double)actual->shape.dims[axis] < NP_MAX_NOISE_RATIO * expected_count;
    if (expected_count * (double)actual->count > MAX_OPERATION_COUNT) {
        return NNPAR_OK;
    }
    NP_CLEANUP(clear_rows) row_table expected_rows = {};
    NP_CLEANUP(clear_rows) row_table actual_rows = {};
    NP_TRY(load_rows(ctx, expected, axis, &expected_rows));
    NP_TRY(load_rows(ctx, actual, axis, &actual_rows));
    /* The nearest of many rows is near by chance, so the ratio bounds the amplitude here. */
    bool is_float = np_dtype_is(expected->dtype, NP_FLOATING);
    return match_tables(ctx, &expected_rows, &actual_rows,
                        is_float ? NP_MAX_NOISE_RATIO * NP_MAX_NOISE_RATIO : 0, out);
}

nnpar_status np_match_rows(nnpar_context *ctx, const nnpar_tensor *expected,
                           const nnpar_tensor *actual, np_row_match *out)
{
    *out = (np_row_match){NAN, NAN};
    for (int axis = 0; axis < expected->shape.rank; axis++) {
        np_row_match match = {NAN, NAN};
        if (are_other_axes_equal(&expected->shape, &actual->shape, axis)) {
            NP_TRY(match_along_axis(ctx, expected, actual, axis, &match));
            *out = isnan(out->agreement) || match.agreement > out->agreement ? match : *out;
        }
    }
    return NNPAR_OK;
}

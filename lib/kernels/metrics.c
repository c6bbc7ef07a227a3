/* Measures tensor errors and ranges. */
#include "kernels/metrics.h"

#include "core/loop_cancel.h"
#include "core/thread_pool.h"
#include "kernels/axis_loop.h"

#include <math.h>

static void add_moments(np_moments *sum, const np_moments *part)
{
    sum->error += part->error;
    sum->reference += part->reference;
    sum->target += part->target;
    sum->product += part->product;
    sum->max_error = NP_MAX(sum->max_error, part->max_error);
    sum->max_reference = NP_MAX(sum->max_reference, part->max_reference);
}

static void add_pair(np_difference *difference, double r, double t, double error, np_moments *sum)
{
    if (isfinite(r) && isfinite(t)) {
        add_moments(sum, &(np_moments){error * error, r * r, t * t, r * t, fabs(error), fabs(r)});
        return;
    }
    difference->nan_count += isnan(t) != 0;
    difference->inf_count += isinf(t) != 0;
    difference->nonfinite_mismatches += !(r == t || (isnan(r) && isnan(t)));
}

static np_moments measure_scalar_range(nnpar_context *ctx, const nnpar_tensor *reference,
                                       const nnpar_tensor *target, size_t at, size_t count,
                                       np_difference *difference)
{
    bool is_integer =
        !np_dtype_is(reference->dtype, NP_FLOATING) && !np_dtype_is(target->dtype, NP_FLOATING);
    np_moments sum = {0};
    for (size_t i = at; i < at + count && !np_is_loop_aborted(ctx, (int64_t)i); i++) {
        double r = np_tensor_get_double(reference, i);
        double t = np_tensor_get_double(target, i);
        /* Large integers can differ by less than the precision of a double. */
        bool differs_below_precision =
            is_integer && r == t && np_tensor_get_int(reference, i) != np_tensor_get_int(target, i);
        add_pair(difference, r, t, differs_below_precision ? 1 : t - r, &sum);
    }
    return sum;
}

typedef struct {
    const np_vector_table *vectors;
    const float *reference;
    const float *target;
    np_lines lines;
    np_moments *channels;
} channels_job;

static void measure_channels(void *argument, size_t begin, size_t end, size_t)
{
    const channels_job *job = argument;
    size_t inner = (size_t)job->lines.inner;
    for (size_t c = begin; c < end; c++) {
        for (size_t outer = 0; outer < (size_t)job->lines.outer; outer++) {
            size_t at = (outer * (size_t)job->lines.length + c) * inner;
            np_moments sum = job->vectors->moments(job->reference + at, job->target + at, inner);
            add_moments(&job->channels[c], &sum);
        }
    }
}

/* Uses SIMD where possible, and recomputes a channel with NaN or Inf in scalar code. */
static void measure_all_channels(nnpar_context *ctx, const nnpar_tensor *reference,
                                 const nnpar_tensor *target, np_lines lines,
                                 np_difference *difference)
{
    bool vectors =
        reference->dtype == NNPAR_FLOAT32 && target->dtype == NNPAR_FLOAT32 && lines.inner > 1;
    channels_job job = {np_get_vector_table(ctx), reference->data, target->data, lines,
                        difference->channels};
    np_run_parallel_ranges(ctx, vectors ? (size_t)lines.length : 0,
                           (size_t)(lines.outer * lines.inner), measure_channels, &job);
    for (int64_t c = 0; c < lines.length; c++) {
        np_moments *channel = &difference->channels[c];
        if (!vectors || !isfinite(channel->error) || !isfinite(channel->max_error)) {
            *channel = (np_moments){0};
            for (int64_t outer = 0; outer < lines.outer && !np_is_loop_aborted(ctx, outer);
                 outer++) {
                np_moments sum = measure_scalar_range(
                    ctx, reference, target, (size_t)((outer * lines.length + c) * lines.inner),
                    (size_t)lines.inner, difference);
                add_moments(channel, &sum);
            }
        }
        add_moments(&difference->total, channel);
    }
}

/* Detection heads, token sequences and NHWC tensors have features on the last axis; NCHW images do
 * not. */
static bool has_features_last(const np_shape *shape)
{
    const int64_t *dims = shape->dims;
    if (shape->rank != 4) {
        return shape->rank > 2;
    }
    return dims[3] != dims[2] && (dims[1] == dims[2] || 4 * dims[3] < NP_MIN(dims[1], dims[2]));
}

static nnpar_status measure_columns(nnpar_context *ctx, const nnpar_tensor *reference,
                                    const nnpar_tensor *target, np_difference *difference)
{
    size_t width = (size_t)reference->shape.dims[reference->shape.rank - 1];
    NP_NEW(ctx, difference->columns, width);
    difference->column_count = width;
    for (size_t at = 0, column = 0; at < reference->count; at += NP_CHUNK) {
        NP_TRY(np_poll_cancel(ctx));
        double r[NP_CHUNK];
        double t[NP_CHUNK];
        size_t count = NP_MIN(reference->count - at, NP_CHUNK);
        np_load_doubles(reference->dtype, reference->data, (int64_t)at, 1, count, r);
        np_load_doubles(target->dtype, target->data, (int64_t)at, 1, count, t);
        for (size_t i = 0; i < count; i++) {
            double error = t[i] - r[i];
            if (isfinite(error)) {
                difference->columns[column].error += error * error;
                difference->columns[column].reference += r[i] * r[i];
            }
            column = column + 1 == width ? 0 : column + 1;
        }
    }
    return NNPAR_OK;
}

nnpar_status np_measure_difference(nnpar_context *ctx, const nnpar_tensor *reference,
                                   const nnpar_tensor *target, np_difference *difference)
{
    const np_shape *shape = &reference->shape;
    bool has_channels = shape->rank >= 2 && reference->count > 0;
    np_lines lines =
        has_channels ? np_get_axis_lines(shape, 1, 2) : (np_lines){1, 1, (int64_t)reference->count};
    np_difference_clear(difference);
    NP_NEW(ctx, difference->channels, (size_t)lines.length);
    difference->count = reference->count;
    difference->channel_count = has_channels ? (size_t)lines.length : 0;
    np_begin_kernel(ctx);
    measure_all_channels(ctx, reference, target, lines, difference);
    NP_TRY(np_end_kernel(ctx, NNPAR_OK));
    bool by_column = difference->total.error > 0 && has_features_last(shape);
    return by_column ? measure_columns(ctx, reference, target, difference) : NNPAR_OK;
}

void np_difference_clear(np_difference *difference)
{
    np_free(difference->channels);
    np_free(difference->columns);
    *difference = (np_difference){0};
}

double np_get_relative_error(const np_moments *moments)
{
    return moments->error == 0 ? 0 : sqrt(moments->error / moments->reference);
}

np_range np_measure_range(const nnpar_tensor *x)
{
    np_range range = {INFINITY, -INFINITY, 0, 0, 0};
    for (size_t at = 0; at < x->count; at += NP_CHUNK) {
        double values[NP_CHUNK];
        size_t count = NP_MIN(x->count - at, NP_CHUNK);
        np_load_doubles(x->dtype, x->data, (int64_t)at, 1, count, values);
        for (size_t i = 0; i < count; i++) {
            range.nan_count += isnan(values[i]) != 0;
            range.inf_count += isinf(values[i]) != 0;
            if (isfinite(values[i])) {
                range.min = NP_MIN(range.min, values[i]);
                range.max = NP_MAX(range.max, values[i]);
                range.mean += values[i];
            }
        }
    }
    uint64_t finite = x->count - range.nan_count - range.inf_count;
    if (finite == 0) {
        return (np_range){NAN, NAN, NAN, range.nan_count, range.inf_count};
    }
    range.mean /= (double)finite;
    return range;
}

/* Measures residuals, and accumulates noise samples. */
#include "numerics/residual.h"

#include "core/cleanup.h"
#include "core/loop_cancel.h"
#include "kernels/vector.h"
#include "numerics/thresholds.h"

#include <math.h>

static inline void add_sums(np_slice_sums *sum, const np_slice_sums *part)
{
    sum->energy += part->energy;
    sum->offset += part->offset;
    sum->gain += part->gain;
    sum->sum += part->sum;
    sum->reference += part->reference;
    sum->active_count += part->active_count;
    sum->rounding += part->rounding;
}

static void choose_axes(const np_shape *shape, np_residual *residual)
{
    residual->starts[0] = 1;
    for (int axis = 1; axis < shape->rank; axis++) {
        size_t length = (size_t)shape->dims[axis];
        if ((axis == 1 || axis >= shape->rank - 2) && length > 1 &&
            residual->element_count >= NP_MIN_SLICE_SIZE * length) {
            residual->axes[residual->axis_count] = axis;
            residual->starts[residual->axis_count + 1] =
                residual->starts[residual->axis_count] + length;
            residual->axis_count++;
        }
    }
}

static np_slice_sums load_slice_sums(const double *sums, size_t stride)
{
    static_assert(sizeof(np_slice_sums) == NP_RESIDUAL_SUM_COUNT * sizeof(double));
    return (np_slice_sums){sums[0],          sums[stride],     sums[2 * stride], sums[3 * stride],
                           sums[4 * stride], sums[5 * stride], sums[6 * stride]};
}

nnpar_status np_measure_residual(nnpar_context *ctx, const nnpar_tensor *expected,
                                 const nnpar_tensor *actual, np_scales scales, np_residual *out)
{
    const np_shape *shape = &expected->shape;
    np_residual_clear(out);
    out->element_count = expected->count;
    choose_axes(shape, out);
    NP_NEW(ctx, out->slices, out->starts[out->axis_count]);
    int64_t strides[NNPAR_MAX_RANK] = {1, 1};
    np_shape_get_strides(shape, strides);
    /* Within a run, only the index of the last axis changes, and the scale does not. */
    size_t run = shape->rank > 2 || (shape->rank > 0 && scales.count < 2)
                     ? (size_t)shape->dims[shape->rank - 1]
                     : 1;
    int last = out->axis_count - 1;
    bool has_columns = run > 1 && last >= 0 && out->axes[last] == shape->rank - 1;
    NP_AUTO_FREE double *columns = nullptr;
    size_t column_pitch = run + NP_RESIDUAL_COLUMN_PADDING;
    if (has_columns) {
        NP_NEW(ctx, columns, NP_RESIDUAL_SUM_COUNT * column_pitch);
    }
    const np_vector_table *vectors = np_get_vector_table(ctx);
    np_residual_run measured = {.columns = columns, .column_pitch = column_pitch};
    for (size_t at = 0; at < expected->count; at += run) {
        NP_TRY(np_poll_loop_cancel(ctx, (int64_t)(at / run)));
        double scale = scales.count > 0 ? scales.items[at / (size_t)strides[1] % scales.count] : 0;
        out->max_scale = NP_MAX(out->max_scale, scale);
        measured.variance = scale * scale / 12;
        vectors->sum_residual((const float *)expected->data + at, (const float *)actual->data + at,
                              run, &measured);
        np_slice_sums sum = load_slice_sums(measured.sums, 1);
        add_sums(out->slices, &sum);
        for (int i = 0; i < out->axis_count - has_columns; i++) {
            int axis = out->axes[i];
            size_t index = at / (size_t)strides[axis] % (size_t)shape->dims[axis];
            add_sums(&out->slices[out->starts[i] + index], &sum);
        }
    }
    for (size_t i = 0; has_columns && i < run; i++) {
        out->slices[out->starts[last] + i] = load_slice_sums(columns + i, column_pitch);
    }
    out->peak = measured.peak;
    out->max_reference = measured.max_reference;
    return NNPAR_OK;
}

void np_residual_clear(np_residual *residual)
{
    np_free(residual->slices);
    *residual = (np_residual){};
}

np_slice_sums np_center_channels(const np_residual *residual)
{
    np_slice_sums centered = residual->slices[0];
    bool has_channels = residual->axis_count > 0 && residual->axes[0] == 1;
    for (size_t i = has_channels; i < residual->starts[has_channels]; i++) {
        const np_slice_sums *channel = &residual->slices[i];
        double mean = channel->sum / fmax(channel->active_count, 1);
        centered.gain -= mean * channel->offset;
        centered.reference -= mean * channel->sum;
    }
    /* What remains of a constant is the rounding error of these sums. */
    if (centered.reference <= NP_ABSOLUTE_TOLERANCE * residual->slices[0].reference) {
        centered.gain = centered.reference = 0;
    }
    return centered;
}

double np_get_centered_energy(const np_residual *residual)
{
    bool has_channels = residual->axis_count > 0 && residual->axes[0] == 1;
    double energy = residual->slices->energy;
    for (size_t i = has_channels; i < residual->starts[has_channels]; i++) {
        const np_slice_sums *sums = &residual->slices[i];
        energy -= sums->offset * sums->offset / fmax(sums->active_count, 1);
    }
    return fmax(energy, 0);
}

nnpar_status np_add_noise_sample(nnpar_context *ctx, const np_residual *sample, np_noise *noise)
{
    size_t count = sample->starts[sample->axis_count];
    if (!noise->slices) {
        NP_NEW(ctx, noise->slices, count);
    }
    for (size_t i = 0; i < count; i++) {
        const np_slice_sums *sums = &sample->slices[i];
        noise->slices[i].energy += sums->energy;
        noise->slices[i].squared_energy += sums->energy * sums->energy;
        if (sums->reference > 0) {
            noise->slices[i].offset += sums->offset * sums->offset / sums->active_count;
            noise->slices[i].gain += sums->gain * sums->gain / sums->reference;
        }
    }
    np_slice_sums centered = np_center_channels(sample);
    noise->slope += centered.reference > 0 ? centered.gain * centered.gain / centered.reference : 0;
    double centered_energy = np_get_centered_energy(sample);
    noise->centered_energy += centered_energy;
    noise->squared_centered_energy += centered_energy * centered_energy;
    noise->peak = fmax(noise->peak, sample->peak);
    noise->replay_count++;
    return NNPAR_OK;
}

void np_noise_clear(np_noise *noise)
{
    np_free(noise->slices);
    *noise = (np_noise){};
}

double np_get_summation_error(np_number_format format)
{
    return NP_LOCAL_FACTOR * NP_TOLERANCE_UNITS * np_get_rounding_unit(format);
}

np_element_errors np_measure_element_errors(const nnpar_tensor *expected,
                                            const nnpar_tensor *actual,
                                            np_error_bound_function *get_bound, const void *user)
{
    np_element_errors errors = {};
    bool is_float = np_dtype_is(expected->dtype, NP_FLOATING);
    for (size_t i = 0; i < expected->count; i++) {
        double e = np_tensor_get_double(expected, i);
        double t = np_tensor_get_double(actual, i);
        if (is_float ? e == t || (isnan(e) && isnan(t))
                     : np_tensor_get_int(expected, i) == np_tensor_get_int(actual, i)) {
            continue;
        }
        double error = isfinite(t - e) ? fabs(t - e) : INFINITY;
        errors.mismatch_count++;
        errors.nonfinite_count += isfinite(e) && !isfinite(t);
        errors.peak = fmax(errors.peak, error);
        errors.energy += error * error;
        errors.peak_ratio =
            fmax(errors.peak_ratio,
                 is_float && isfinite(e) && isfinite(t) ? error / get_bound(user, i, e) : 0);
    }
    return errors;
}

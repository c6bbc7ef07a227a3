/* Applies the residual test, and bounds each element by its magnitude plus that of its neighbors,
 * to allow for cancellation. One bound for the tensor would let large box coordinates mask errors
 * in the adjacent scores. */
#include "transform/verify/output_tolerance.h"

#include "core/cleanup.h"
#include "numerics/residual.h"
#include "numerics/thresholds.h"

#include <float.h>
#include <math.h>

static constexpr int min_exponent = -150;
static constexpr int exponent_count = 280;

/* A value that absorbs an addend of 1 is a sentinel, as in attention masks, and is excluded from
 * the slice means. */
static constexpr double min_sentinel = 1 / FLT_EPSILON;

/* The mean square of each slice along one axis. */
typedef struct {
    size_t length;
    size_t stride;
    double *squares;
} slice_means;

typedef struct {
    np_number_format format;
    double median;
    slice_means channels;
    slice_means columns;
} magnitudes;

static void clear_magnitudes(magnitudes *scales)
{
    np_free(scales->channels.squares);
    np_free(scales->columns.squares);
}

static np_number_format get_nominal_format(const nnpar_tensor *tensor)
{
    return (np_number_format){tensor->nominal == NNPAR_FLOAT16    ? NP_FORMAT_FLOAT16
                              : tensor->nominal == NNPAR_BFLOAT16 ? NP_FORMAT_BFLOAT16
                                                                  : NP_FORMAT_FLOAT32};
}

/* Both graphs round to a narrow format, whereas float32's tolerance is already a difference. */
static double get_pair_tolerance(np_number_format format)
{
    return np_get_tolerance(format) * (format.kind == NP_FORMAT_FLOAT32 ? 1 : 2);
}

static double *get_slice_mean(const slice_means *means, size_t index)
{
    return &means->squares[index / means->stride % means->length];
}

static nnpar_status allocate_slice_means(nnpar_context *ctx, const np_shape *shape, int axis,
                                         slice_means *out)
{
    *out = (slice_means){1, 1};
    if (shape->rank >= 2) {
        out->length = (size_t)shape->dims[axis];
        out->stride = (size_t)np_shape_multiply_dims(shape, axis + 1, shape->rank);
    }
    NP_NEW(ctx, out->squares, out->length);
    return NNPAR_OK;
}

static nnpar_status measure_magnitudes(nnpar_context *ctx, const nnpar_tensor *x, magnitudes *out)
{
    NP_TRY(allocate_slice_means(ctx, &x->shape, 1, &out->channels));
    NP_TRY(allocate_slice_means(ctx, &x->shape, x->shape.rank - 1, &out->columns));
    size_t exponent_histogram[exponent_count] = {0};
    size_t nonzero_count = 0;
    for (size_t i = 0; i < x->count; i++) {
        double magnitude = fabs(np_tensor_get_double(x, i));
        if (magnitude > 0 && magnitude < min_sentinel) {
            double contribution = magnitude * magnitude / (double)x->count;
            *get_slice_mean(&out->channels, i) += contribution * (double)out->channels.length;
            *get_slice_mean(&out->columns, i) += contribution * (double)out->columns.length;
        }
        if (magnitude > 0 && isfinite(magnitude)) {
            exponent_histogram[NP_MIN(NP_MAX(ilogb(magnitude) - min_exponent, 0),
                                      exponent_count - 1)]++;
            nonzero_count++;
        }
    }
    size_t cumulative_count = 0;
    for (int i = 0; i < exponent_count && 2 * cumulative_count < nonzero_count; i++) {
        cumulative_count += exponent_histogram[i];
        out->median = ldexp(1, i + min_exponent);
    }
    return NNPAR_OK;
}

static double get_error_bound(const void *user, size_t index, double expected)
{
    const magnitudes *scales = user;
    double square =
        fmin(*get_slice_mean(&scales->channels, index), *get_slice_mean(&scales->columns, index));
    return get_pair_tolerance(scales->format) *
           (fabs(expected) + fmax(scales->median, sqrt(square)));
}

/* Cancellation leaves the error of a typical element in a small one, so that error is the noise. */
static nnpar_status test_residual(nnpar_context *ctx, const nnpar_tensor *reference,
                                  const nnpar_tensor *tensor, const magnitudes *scales,
                                  np_severity *severity)
{
    NP_AUTO(tensor) *expected = nullptr;
    NP_AUTO(tensor) *actual = nullptr;
    NP_CLEANUP(np_residual_clear) np_residual residual = {};
    double step = 2 * np_get_summation_error(scales->format) * scales->median;
    NP_TRY(np_tensor_convert(ctx, nullptr, reference, NNPAR_FLOAT32, &expected));
    NP_TRY(np_tensor_convert(ctx, nullptr, tensor, NNPAR_FLOAT32, &actual));
    NP_TRY(np_measure_residual(ctx, expected, actual, (np_scales){&step, 1}, &residual));
    np_test_options options = {get_pair_tolerance(scales->format)};
    *severity = np_test_residual(&residual, &(np_noise){}, &options).severity;
    return NNPAR_OK;
}

/* Returns the energy of the finite elements. */
static double measure_signal(const nnpar_tensor *reference, bool *varies)
{
    double signal = 0;
    double first = np_tensor_get_double(reference, 0);
    for (size_t i = 0; i < reference->count; i++) {
        double expected = np_tensor_get_double(reference, i);
        *varies = *varies || expected != first;
        signal += isfinite(expected) ? expected * expected : 0;
    }
    return signal;
}

nnpar_status np_measure_tensor_difference(nnpar_context *ctx, const nnpar_tensor *reference,
                                          const nnpar_tensor *tensor, np_tensor_difference *out)
{
    if (reference->nominal != tensor->nominal ||
        !np_are_shapes_equal(&reference->shape, &tensor->shape)) {
        *out = (np_tensor_difference){
            .max_abs = INFINITY, .relative = INFINITY, .tolerance_ratio = INFINITY};
        return NNPAR_OK;
    }
    *out = (np_tensor_difference){.same_shape_and_dtype = true, .is_zero = true, .is_coarse = true};
    if (reference->count == 0) {
        return NNPAR_OK;
    }
    NP_CLEANUP(clear_magnitudes) magnitudes scales = {get_nominal_format(reference)};
    NP_TRY(measure_magnitudes(ctx, reference, &scales));
    bool is_float = np_dtype_is(reference->dtype, NP_FLOATING);
    bool varies = false;
    double signal = measure_signal(reference, &varies);
    np_element_errors errors =
        np_measure_element_errors(reference, tensor, get_error_bound, &scales);
    np_severity severity = errors.mismatch_count > 0 ? NP_MAJOR_DEVIATION : NP_CONSISTENT;
    if (errors.mismatch_count > 0 && is_float && isfinite(errors.peak)) {
        NP_TRY(test_residual(ctx, reference, tensor, &scales, &severity));
    }
    out->is_zero = signal == 0;
    out->is_coarse = out->is_zero || !varies || !is_float;
    out->max_abs = errors.peak;
    out->relative = errors.energy == 0 ? 0 : sqrt(errors.energy / signal);
    out->tolerance_ratio = severity == NP_MAJOR_DEVIATION ? INFINITY : errors.peak_ratio;
    out->mismatch_count = errors.mismatch_count;
    return NNPAR_OK;
}

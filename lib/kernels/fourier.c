/* Computes discrete Fourier transforms with Stockham's algorithm. */
#include "kernels/fourier.h"

#include "core/cancel.h"

#include <math.h>

typedef struct {
    double re;
    double im;
} complex_value;

typedef struct {
    const np_fourier *fourier;
    const nnpar_tensor *x;
    const nnpar_tensor *window;
    nnpar_tensor *y;
    const complex_value *roots; /* of unity, in the transform's direction */
} fourier_job;

static int64_t find_smallest_factor(int64_t n)
{
    for (int64_t factor = 2; factor * factor <= n; factor++) {
        if (n % factor == 0) {
            return factor;
        }
    }
    return n;
}

/* One pass of Stockham's algorithm: each of `count` interleaved transforms of length `n` becomes
 * `radix` shorter ones. */
static void run_stockham_pass(nnpar_context *ctx, const complex_value *roots,
                              const complex_value *from, int64_t n, int64_t count, int64_t radix,
                              complex_value *to)
{
    int64_t part = n / radix;
    for (int64_t i = 0; i < n * count; i++) {
        if (i % 64 == 63 && np_is_kernel_aborted(ctx)) {
            return;
        }
        int64_t bin = i / count % radix;
        int64_t start = i / count / radix;
        int64_t root_index = bin * start;
        complex_value sum = {0, 0};
        for (int64_t at = start; at < n; at += part) {
            complex_value value = from[at * count + i % count];
            complex_value root = roots[root_index * count];
            sum.re += value.re * root.re - value.im * root.im;
            sum.im += value.re * root.im + value.im * root.re;
            root_index = (root_index + bin * part) % n;
        }
        to[i] = sum;
    }
}

/* The result is in one of the two arrays. */
static const complex_value *compute_fft(nnpar_context *ctx, const complex_value *roots,
                                        int64_t length, complex_value *values,
                                        complex_value *scratch)
{
    for (int64_t n = length; n > 1;) {
        int64_t radix = find_smallest_factor(n);
        complex_value *result = scratch;
        run_stockham_pass(ctx, roots, values, n, length / n, radix, result);
        scratch = values;
        values = result;
        n /= radix;
    }
    return values;
}

static int64_t get_component_count(const nnpar_tensor *tensor)
{
    return tensor->shape.dims[tensor->shape.rank - 1];
}

static complex_value read_sample(const fourier_job *job, const np_line *line, int64_t i)
{
    const np_fourier *fourier = job->fourier;
    bool mirrored = fourier->inverse && fourier->onesided && i > fourier->length / 2;
    int64_t input_length = job->x->shape.dims[fourier->axis];
    int64_t frame = line->index / line->step;
    int64_t sample_index =
        frame % fourier->frames * fourier->hop + (mirrored ? fourier->length - i : i);
    if (sample_index >= input_length) {
        return (complex_value){0, 0};
    }
    int64_t position = (frame / fourier->frames * input_length + sample_index) * line->step +
                       line->index % line->step;
    size_t at = (size_t)(position * get_component_count(job->x));
    double weight = job->window ? np_tensor_get_double(job->window, (size_t)i) : 1;
    double im = get_component_count(job->x) == 2 ? np_tensor_get_double(job->x, at + 1) : 0;
    return (complex_value){weight * np_tensor_get_double(job->x, at),
                           weight * (mirrored ? -im : im)};
}

static void transform_line(const void *argument, const np_line *line)
{
    const fourier_job *job = argument;
    const np_fourier *fourier = job->fourier;
    complex_value *values = line->scratch;
    for (int64_t i = 0; i < fourier->length; i++) {
        values[i] = read_sample(job, line, i);
    }
    const complex_value *result =
        compute_fft(line->ctx, job->roots, fourier->length, values, values + line->length);
    double divisor = fourier->inverse ? (double)fourier->length : 1;
    int64_t first =
        line->index / line->step * fourier->bins * line->step + line->index % line->step;
    for (int64_t i = 0; i < fourier->bins; i++) {
        double parts[] = {result[i].re / divisor, result[i].im / divisor};
        np_store_doubles(job->y->dtype, job->y->data,
                         (first + i * line->step) * get_component_count(job->y), 1,
                         (size_t)get_component_count(job->y), parts);
    }
}

nnpar_status np_compute_dft(nnpar_context *ctx, const np_fourier *fourier, const nnpar_tensor *x,
                            const nnpar_tensor *window, nnpar_tensor *y)
{
    if (y->count == 0) {
        return NNPAR_OK;
    }
    complex_value *roots;
    NP_NEW(ctx, roots, (size_t)fourier->length);
    for (int64_t i = 0; i < fourier->length; i++) {
        double angle = (fourier->inverse ? 2 : -2) * M_PI * (double)i / (double)fourier->length;
        roots[i] = (complex_value){cos(angle), sin(angle)};
    }
    np_lines lines = {np_shape_multiply_dims(&x->shape, 0, fourier->axis) * fourier->frames,
                      fourier->length,
                      np_shape_multiply_dims(&x->shape, fourier->axis + 1, x->shape.rank - 1)};
    nnpar_status status = np_for_each_line(ctx, lines, 2 * sizeof(complex_value), transform_line,
                                           &(fourier_job){fourier, x, window, y, roots});
    np_free(roots);
    return status;
}

/* Interpolates images for GridSample, AffineGrid and DeformConv. */
#include "kernels/grid_sample.h"

#include "core/thread_pool.h"

#include <math.h>

typedef struct {
    int count;
    int64_t positions[NP_MAX_AXIS_TAPS];
    double weights[NP_MAX_AXIS_TAPS];
} axis_taps;

static double reflect_position(double position, int64_t length, bool align_corners)
{
    double low = align_corners ? 0 : -0.5;
    double span = (double)(align_corners ? length - 1 : length);
    if (position >= low && position <= low + span) {
        return position;
    }
    double folded = span > 0 ? fmod(fabs(position - low), 2 * span) : 0;
    return low + (folded > span ? 2 * span - folded : folded);
}

/* Keys's kernel with a = -0.75. */
static double get_cubic_weight(double distance)
{
    const double a = -0.75;
    return distance <= 1 ? ((a + 2) * distance - (a + 3)) * distance * distance + 1
                         : (((distance - 5) * distance + 8) * distance - 4) * a;
}

/* Omits a tap in zero padding. */
static void add_tap(const np_sampler *sampler, int64_t length, double position, double weight,
                    axis_taps *taps)
{
    if (sampler->padding == NP_SAMPLE_REFLECTION) {
        position = reflect_position(position, length, sampler->align_corners);
    }
    double last = (double)(length - 1);
    double inside = position > 0 ? NP_MIN(position, last) : 0;
    if (length > 0 && (inside == position || sampler->padding != NP_SAMPLE_ZEROS)) {
        taps->positions[taps->count] = (int64_t)inside;
        taps->weights[taps->count++] = weight;
    }
}

static axis_taps compute_axis_taps(const np_sampler *sampler, int64_t length, double position)
{
    axis_taps taps = {0};
    if (isnan(position)) {
        add_tap(sampler, length, 0, NAN, &taps);
        return taps;
    }
    if (sampler->mode == NP_SAMPLE_NEAREST) {
        add_tap(sampler, length, nearbyint(position), 1, &taps);
        return taps;
    }
    bool cubic = sampler->mode == NP_SAMPLE_CUBIC;
    double integer_part = floor(position);
    double fraction = isinf(position) ? 0 : position - integer_part;
    for (int step = cubic ? -1 : 0; step <= (cubic ? 2 : 1); step++) {
        double distance = fabs(fraction - step);
        add_tap(sampler, length, integer_part + step,
                cubic ? get_cubic_weight(distance) : 1 - distance, &taps);
    }
    return taps;
}

void np_compute_stencil(const np_sampler *sampler, const np_shape *image, const double *point,
                        np_stencil *stencil)
{
    stencil->count = 1;
    stencil->pixels[0] = 0;
    stencil->weights[0] = 1;
    for (int axis = 2; axis < image->rank; axis++) {
        axis_taps taps = compute_axis_taps(sampler, image->dims[axis], point[axis - 2]);
        for (int old = stencil->count; old-- > 0;) { /* backwards, to grow in place */
            int64_t start = stencil->pixels[old] * image->dims[axis];
            double weight = stencil->weights[old];
            for (int tap = 0; tap < taps.count; tap++) {
                stencil->pixels[old * taps.count + tap] = start + taps.positions[tap];
                stencil->weights[old * taps.count + tap] = weight * taps.weights[tap];
            }
        }
        stencil->count *= taps.count;
    }
}

typedef struct {
    const np_sampler *sampler;
    const nnpar_tensor *x;
    const nnpar_tensor *grid;
    nnpar_tensor *y;
} grid_job;

static double denormalize_coordinate(const grid_job *job, double coordinate, int64_t length)
{
    const nnpar_tensor *grid = job->grid;
    double shifted = np_round_to_precision(grid, coordinate + 1);
    if (job->sampler->align_corners) {
        return np_round_to_precision(grid, shifted / 2 * (double)(length - 1));
    }
    return np_round_to_precision(grid, np_round_to_precision(grid, shifted * (double)length) - 1) /
           2;
}

static void sample_points(void *argument, size_t begin, size_t end, size_t)
{
    const grid_job *job = argument;
    const np_shape *image = &job->x->shape;
    int spatial = image->rank - 2;
    int64_t channels = image->dims[1];
    int64_t in_plane = np_shape_multiply_dims(image, 2, image->rank);
    int64_t out_plane = np_shape_multiply_dims(&job->y->shape, 2, image->rank);
    for (int64_t i = (int64_t)begin; i < (int64_t)end; i++) {
        double point[NNPAR_MAX_SPATIAL] = {0};
        for (int axis = 0; axis < spatial; axis++) {
            double coordinate =
                np_tensor_get_double(job->grid, (size_t)((i + 1) * spatial - 1 - axis));
            point[axis] = denormalize_coordinate(job, coordinate, image->dims[axis + 2]);
        }
        np_stencil stencil;
        np_compute_stencil(job->sampler, image, point, &stencil);
        int64_t first = i / out_plane * channels;
        int64_t pixel = i % out_plane;
        for (int64_t c = first; c < first + channels; c++) {
            np_tensor_set_double(job->y, (size_t)(c * out_plane + pixel),
                                 np_apply_stencil(&stencil, job->x, c * in_plane));
        }
    }
}

void np_run_grid_sample(nnpar_context *ctx, const np_sampler *sampler, const nnpar_tensor *x,
                        const nnpar_tensor *grid, nnpar_tensor *y)
{
    if (y->count > 0) {
        size_t channels = (size_t)y->shape.dims[1];
        np_run_parallel_ranges(ctx, y->count / channels, 16 * channels, sample_points,
                               &(grid_job){sampler, x, grid, y});
    }
}

static double normalize_coordinate(bool align_corners, int64_t position, int64_t length)
{
    if (align_corners) {
        return 2 * (double)position / (double)NP_MAX(length - 1, 1) - 1;
    }
    return (double)(2 * position + 1) / (double)length - 1;
}

void np_compute_affine_grid(bool align_corners, const nnpar_tensor *theta, nnpar_tensor *grid)
{
    size_t spatial = (size_t)grid->shape.rank - 2;
    for (size_t i = 0; i < grid->count; i += spatial) {
        double point[NNPAR_MAX_SPATIAL] = {0};
        int64_t rest = (int64_t)(i / spatial);
        for (size_t k = 0; k < spatial; k++) {
            int64_t length = grid->shape.dims[spatial - k];
            point[k] = normalize_coordinate(align_corners, rest % length, length);
            rest /= length;
        }
        for (size_t row = 0; row < spatial; row++) {
            size_t first = ((size_t)rest * spatial + row) * (spatial + 1);
            double total = np_tensor_get_double(theta, first + spatial);
            for (size_t k = 0; k < spatial; k++) {
                total += np_tensor_get_double(theta, first + k) * point[k];
            }
            np_tensor_set_double(grid, i + row, total);
        }
    }
}

/* A row is one tap of one group of one image. */
static void compute_deformed_stencil(const np_deformation *job, int64_t row, int64_t pixel,
                                     np_stencil *stencil)
{
    const np_window *window = job->window;
    int64_t pixels = np_window_count_output_pixels(window);
    int64_t tap_offsets[NNPAR_MAX_SPATIAL];
    np_window_get_tap_offsets(window, row % np_window_count_taps(window), tap_offsets);
    double point[NNPAR_MAX_SPATIAL] = {0};
    int64_t rest = pixel;
    for (int k = window->spatial - 1; k >= 0; k--) {
        int index = NNPAR_MAX_SPATIAL - window->spatial + k;
        const np_window_axis *axis = &window->axes[index];
        double offset = np_tensor_get_double(
            job->offsets, (size_t)((row * window->spatial + k) * pixels + pixel));
        point[k] = (double)(rest % axis->out * axis->stride + tap_offsets[index]) + offset;
        rest /= axis->out;
    }
    np_compute_stencil(&(np_sampler){NP_SAMPLE_LINEAR, NP_SAMPLE_ZEROS}, &job->x->shape, point,
                       stencil);
}

static void deform_rows(void *argument, size_t begin, size_t end, size_t)
{
    const np_deformation *job = argument;
    int64_t taps = np_window_count_taps(job->window);
    int64_t pixels = np_window_count_output_pixels(job->window);
    int64_t in_plane = np_window_count_input_pixels(job->window);
    int64_t channels = job->window->in_channels / job->groups;
    for (int64_t i = (int64_t)begin * pixels; i < (int64_t)end * pixels; i++) {
        int64_t row = i / pixels;
        np_stencil stencil;
        compute_deformed_stencil(job, row, i % pixels, &stencil);
        double weight = job->mask ? np_tensor_get_double(job->mask, (size_t)i) : 1;
        int64_t first = row / taps * channels;
        int64_t within = row % taps * pixels + i % pixels;
        for (int64_t c = first; c < first + channels; c++) {
            np_tensor_set_double(job->columns, (size_t)(c * taps * pixels + within),
                                 weight * np_apply_stencil(&stencil, job->x, c * in_plane));
        }
    }
}

void np_compute_deformed_columns(nnpar_context *ctx, np_deformation *job)
{
    if (job->columns->count > 0) {
        size_t rows =
            (size_t)(job->window->batch * job->groups * np_window_count_taps(job->window));
        np_run_parallel_ranges(ctx, rows, 4 * (job->columns->count / rows), deform_rows, job);
    }
}

/* Computes max, average and Lp pooling. */
#include "kernels/pool.h"

#include "core/thread_pool.h"
#include "kernels/planes.h"

#include <math.h>

/* The in-bounds taps of one window, and the divisor for an average. */
typedef struct {
    np_span taps[NNPAR_MAX_SPATIAL];
    int64_t start[NNPAR_MAX_SPATIAL];
    int64_t divisor;
} window_bounds;

static window_bounds get_window_bounds(const np_pool *pool, int64_t pixel)
{
    window_bounds bounds = {.divisor = 1};
    for (int i = NP_WIDTH; i >= 0; i--) {
        const np_window_axis *axis = &pool->window.axes[i];
        np_span all = {0, axis->kernel};
        int64_t position = pixel % axis->out * axis->stride;
        bounds.start[i] = position - axis->pad_begin;
        bounds.taps[i] = np_clip_span(all, axis->dilation, bounds.start[i], axis->in);
        np_span padded =
            np_clip_span(all, axis->dilation, position, axis->pad_begin + axis->in + axis->pad_end);
        np_span counted = pool->count_padding ? padded : bounds.taps[i];
        counted = pool->count_overhang ? all : counted;
        bounds.divisor *= counted.end - counted.begin;
        pixel /= axis->out;
    }
    return bounds;
}

typedef struct {
    double value;
    int64_t pixel; /* of the maximum, or -1 */
} pool_result;

static void accumulate_element(const np_pool *pool, double x, int64_t pixel, pool_result *result)
{
    if (pool->kind != NP_POOL_MAX) {
        result->value += pool->kind == NP_POOL_NORM ? pow(fabs(x), pool->power) : x;
    } else if (result->pixel < 0 || x > result->value || (isnan(x) && !isnan(result->value))) {
        *result = (pool_result){x, pixel};
    }
}

static pool_result pool_window(const np_pool *pool, int64_t channel_at, const window_bounds *bounds)
{
    const np_window_axis *axes = pool->window.axes;
    int64_t step = np_window_get_input_strides(&pool->window).pixel;
    pool_result result = {pool->kind == NP_POOL_MAX ? -INFINITY : 0, -1};
    for (int64_t i = bounds->taps[NP_DEPTH].begin; i < bounds->taps[NP_DEPTH].end; i++) {
        int64_t z = bounds->start[NP_DEPTH] + i * axes[NP_DEPTH].dilation;
        for (int64_t j = bounds->taps[NP_HEIGHT].begin; j < bounds->taps[NP_HEIGHT].end; j++) {
            int64_t y = bounds->start[NP_HEIGHT] + j * axes[NP_HEIGHT].dilation;
            int64_t row =
                (z * axes[NP_HEIGHT].in + y) * axes[NP_WIDTH].in + bounds->start[NP_WIDTH];
            for (int64_t k = bounds->taps[NP_WIDTH].begin; k < bounds->taps[NP_WIDTH].end; k++) {
                int64_t pixel = row + k * axes[NP_WIDTH].dilation;
                accumulate_element(
                    pool, np_tensor_get_double(pool->x, (size_t)(channel_at + pixel * step)), pixel,
                    &result);
            }
        }
    }
    if (pool->kind == NP_POOL_AVERAGE) {
        result.value /= (double)NP_MAX(bounds->divisor, 1);
    } else if (pool->kind == NP_POOL_NORM) {
        result.value = pow(result.value, 1 / pool->power);
    }
    return result;
}

static int64_t get_output_index(const np_pool *pool, int64_t plane, int64_t pixel)
{
    const np_window_axis *axes = pool->window.axes;
    if (pixel >= 0 && pool->column_major_indices) {
        int64_t row = pixel / axes[NP_WIDTH].in;
        pixel = (pixel % axes[NP_WIDTH].in * axes[NP_HEIGHT].in + row % axes[NP_HEIGHT].in) *
                    axes[NP_DEPTH].in +
                row / axes[NP_HEIGHT].in;
    }
    return pixel < 0 ? -1 : plane * np_window_count_input_pixels(&pool->window) + pixel;
}

/* The items are the output pixels of all planes, so that a large plane can be cancelled. */
static void pool_pixels_exactly(void *job, size_t begin, size_t end, size_t)
{
    const np_pool *pool = job;
    np_image_strides in = np_window_get_input_strides(&pool->window);
    np_image_strides out = np_window_get_output_strides(&pool->window);
    int64_t pixel_count = np_window_count_output_pixels(&pool->window);
    for (int64_t item = (int64_t)begin; item < (int64_t)end; item++) {
        int64_t plane = item / pixel_count;
        int64_t pixel = item % pixel_count;
        int64_t image = plane / pool->window.in_channels;
        int64_t channel = plane % pool->window.in_channels;
        window_bounds bounds = get_window_bounds(pool, pixel);
        pool_result result = pool_window(pool, image * in.batch + channel * in.channel, &bounds);
        int64_t at = image * out.batch + channel * out.channel + pixel * out.pixel;
        np_tensor_set_double(pool->y, (size_t)at, result.value);
        if (pool->indices) {
            pool->indices[at] = get_output_index(pool, plane, result.pixel);
        }
    }
}

static nnpar_status divide_sums(nnpar_context *ctx, const np_pool *pool)
{
    const np_window *window = &pool->window;
    np_image_strides out = np_window_get_output_strides(window);
    int64_t pixels = np_window_count_output_pixels(window);
    float *divisors;
    NP_ALLOCATED(ctx, divisors, np_get_scratch(ctx, (size_t)pixels, sizeof(float)));
    for (int64_t pixel = 0; pixel < pixels; pixel++) {
        int64_t divisor = get_window_bounds(pool, pixel).divisor;
        divisors[pixel] = (float)NP_MAX(divisor, 1);
    }
    for (int64_t plane = 0; plane < window->batch * window->out_channels; plane++) {
        float *y = (float *)pool->y->data + plane / window->out_channels * out.batch +
                   plane % window->out_channels * out.channel;
        for (int64_t pixel = 0; pixel < pixels; pixel++) {
            y[pixel * out.pixel] /= divisors[pixel];
        }
    }
    return NNPAR_OK;
}

nnpar_status np_pool_run(nnpar_context *ctx, nnpar_tier tier, const np_pool *pool)
{
    const np_window *window = &pool->window;
    if (pool->y->count == 0) {
        return NNPAR_OK;
    }
    bool can_vectorize =
        pool->x->dtype == NNPAR_FLOAT32 && !pool->indices && pool->kind != NP_POOL_NORM;
    if (tier == NNPAR_TIER_FAST && can_vectorize && np_can_use_planes(window)) {
        np_plane_job job = {window, pool->x->data, pool->y->data,
                            .maximum = pool->kind == NP_POOL_MAX};
        NP_TRY(np_planes_run(ctx, &job));
        return job.maximum ? NNPAR_OK : divide_sums(ctx, pool);
    }
    np_run_parallel_ranges(ctx, pool->y->count, (size_t)np_window_count_taps(window),
                           pool_pixels_exactly, (void *)pool);
    return NNPAR_OK;
}

/* Computes the reference convolution. Each output row is summed in double, in a fixed order. */
#include "core/memory.h"
#include "core/thread_pool.h"
#include "kernels/conv/conv.h"

typedef struct {
    const np_conv *conv;
    int64_t *column_sources; /* for each kernel column, and each output column */
    double *sums;            /* a row for each worker */
} exact_job;

constexpr int NO_SOURCE = -1;

/* Returns the input index that `tap` reads for output index `out`, or NO_SOURCE. */
static int64_t get_source_index(const np_conv *conv, int axis_index, int64_t out, int64_t tap)
{
    const np_window_axis *axis = &conv->window.axes[axis_index];
    int64_t offset = tap * axis->dilation - axis->pad_begin;
    if (conv->transposed && (out - offset) % axis->stride != 0) {
        return NO_SOURCE;
    }
    int64_t in = conv->transposed ? (out - offset) / axis->stride : out * axis->stride + offset;
    return in >= 0 && in < axis->in ? (in + conv->roll[axis_index]) % axis->in : NO_SOURCE;
}

static void add_row(const exact_job *job, const float *line, const float *weights, double *sums)
{
    const np_window_axis *width = &job->conv->window.axes[NP_WIDTH];
    int64_t step = np_window_get_input_strides(&job->conv->window).pixel;
    for (int64_t tap = 0; tap < width->kernel; tap++) {
        const int64_t *sources = job->column_sources + tap * width->out;
        double weight = weights[tap];
        for (int64_t column = 0; column < width->out; column++) {
            if (sources[column] != NO_SOURCE) {
                sums[column] += weight * line[sources[column] * step];
            }
        }
    }
}

static void add_channel(const exact_job *job, const float *channel, const float *weights,
                        int64_t row, double *sums)
{
    const np_window_axis *axes = job->conv->window.axes;
    int64_t step = np_window_get_input_strides(&job->conv->window).pixel;
    for (int64_t tap = 0; tap < axes[NP_DEPTH].kernel * axes[NP_HEIGHT].kernel; tap++) {
        int64_t z = get_source_index(job->conv, NP_DEPTH, row / axes[NP_HEIGHT].out,
                                     tap / axes[NP_HEIGHT].kernel);
        int64_t y = get_source_index(job->conv, NP_HEIGHT, row % axes[NP_HEIGHT].out,
                                     tap % axes[NP_HEIGHT].kernel);
        if (z != NO_SOURCE && y != NO_SOURCE) {
            add_row(job, channel + (z * axes[NP_HEIGHT].in + y) * axes[NP_WIDTH].in * step,
                    weights + tap * axes[NP_WIDTH].kernel, sums);
        }
    }
}

static void compute_row(const exact_job *job, int64_t image, int64_t channel, int64_t row,
                        double *sums)
{
    const np_conv *conv = job->conv;
    const np_window *window = &conv->window;
    np_image_strides in = np_window_get_input_strides(window);
    np_image_strides out = np_window_get_output_strides(window);
    int64_t width = window->axes[NP_WIDTH].out;
    int64_t group_inputs = window->in_channels / conv->group;
    int64_t group_outputs = window->out_channels / conv->group;
    for (int64_t column = 0; column < width; column++) {
        sums[column] = conv->bias ? conv->bias[channel] : 0;
    }
    for (int64_t i = 0; i < group_inputs; i++) {
        int64_t source = channel / group_outputs * group_inputs + i;
        int64_t kernel = conv->transposed ? source * group_outputs + channel % group_outputs
                                          : channel * group_inputs + i;
        add_channel(job, conv->x + image * in.batch + source * in.channel,
                    conv->weights + kernel * np_window_count_taps(window), row, sums);
    }
    for (int64_t column = 0; column < width; column++) {
        int64_t at = image * out.batch + channel * out.channel + (row * width + column) * out.pixel;
        conv->y[at] = (float)np_apply_epilogue_exact(&conv->epilogue, (size_t)at, sums[column]);
    }
}

static void compute_rows(void *job, size_t begin, size_t end, size_t worker)
{
    const exact_job *exact = job;
    const np_window *window = &exact->conv->window;
    int64_t rows = window->axes[NP_DEPTH].out * window->axes[NP_HEIGHT].out;
    double *sums = exact->sums + worker * (size_t)window->axes[NP_WIDTH].out;
    for (int64_t i = (int64_t)begin; i < (int64_t)end; i++) {
        compute_row(exact, i / rows / window->out_channels, i / rows % window->out_channels,
                    i % rows, sums);
    }
}

nnpar_status np_conv_run_exact(nnpar_context *ctx, const np_conv *conv)
{
    const np_window *window = &conv->window;
    const np_window_axis *width = &window->axes[NP_WIDTH];
    size_t lines = (size_t)width->kernel + np_get_worker_count(ctx);
    exact_job job = {.conv = conv};
    NP_ALLOCATED(ctx, job.column_sources,
                 np_get_scratch(ctx, lines, (size_t)width->out * sizeof(int64_t)));
    job.sums = (double *)(job.column_sources + width->kernel * width->out);
    for (int64_t i = 0; i < width->kernel * width->out; i++) {
        job.column_sources[i] = get_source_index(conv, NP_WIDTH, i % width->out, i / width->out);
    }
    int64_t rows =
        window->batch * window->out_channels * (np_window_count_output_pixels(window) / width->out);
    size_t row_cost =
        np_multiply_sizes((size_t)width->out, (size_t)(window->in_channels / conv->group *
                                                       np_window_count_taps(window)));
    np_run_parallel_ranges(ctx, (size_t)rows, row_cost, compute_rows, &job);
    return NNPAR_OK;
}

/* Computes RoiAlign and MaxRoiPool. */
#include "kernels/roi.h"

#include "kernels/axis_loop.h"
#include "kernels/grid_sample.h"

#include <math.h>

/* Each task is one bin in all channels, which is a line of the output. */
typedef struct {
    const np_region *region;
    int64_t position[2];
    int64_t first; /* offset of the region's image */
    int64_t plane;
} roi_bin;

static roi_bin get_bin(const np_roi_job *job, const np_line *line)
{
    const int64_t *in = job->x->shape.dims;
    int64_t width = job->y->shape.dims[3];
    const np_region *region = &job->regions[line->index / line->step];
    return (roi_bin){region,
                     {line->index % line->step / width, line->index % width},
                     region->image * in[1] * in[2] * in[3],
                     in[2] * in[3]};
}

/* A sample up to one pixel beyond the outer pixel centers reads the border; further out it is 0. */
static void compute_sample_stencil(const np_roi_job *job, const roi_bin *bin, int64_t sample,
                                   np_stencil *stencil)
{
    const np_region *region = bin->region;
    int64_t steps[2] = {sample / region->samples[1], sample % region->samples[1]};
    double point[NNPAR_MAX_SPATIAL] = {0};
    for (int k = 0; k < 2; k++) {
        double bins =
            (double)bin->position[k] + ((double)steps[k] + 0.5) / (double)region->samples[k];
        point[k] = np_round_to_precision(
            job->x, region->start[k] + bins * region->size[k] / (double)job->y->shape.dims[2 + k]);
        if (point[k] < -1 || point[k] > (double)job->x->shape.dims[2 + k]) {
            stencil->count = 0;
            return;
        }
        point[k] = NP_MIN(NP_MAX(point[k], 0), (double)(job->x->shape.dims[2 + k] - 1));
    }
    np_compute_stencil(&(np_sampler){NP_SAMPLE_LINEAR, NP_SAMPLE_BORDER}, &job->x->shape, point,
                       stencil);
}

static double get_max_term(const np_stencil *stencil, const nnpar_tensor *x, int64_t plane)
{
    double max_term = stencil->count > 0 ? -INFINITY : 0;
    for (int tap = 0; tap < stencil->count; tap++) {
        max_term = fmax(max_term, np_get_stencil_term(stencil, tap, x, plane));
    }
    return max_term;
}

static void align_bin(const void *argument, const np_line *line)
{
    const np_roi_job *job = argument;
    roi_bin bin = get_bin(job, line);
    int64_t samples = bin.region->samples[0] * bin.region->samples[1];
    double *pooled = line->scratch;
    for (size_t c = 0; c < line->length; c++) {
        pooled[c] = job->maximum && samples > 0 ? -INFINITY : 0;
    }
    for (int64_t sample = 0; sample < samples; sample++) {
        np_stencil stencil;
        compute_sample_stencil(job, &bin, sample, &stencil);
        for (size_t c = 0; c < line->length; c++) {
            int64_t plane = bin.first + (int64_t)c * bin.plane;
            pooled[c] = job->maximum ? fmax(pooled[c], get_max_term(&stencil, job->x, plane))
                                     : pooled[c] + np_apply_stencil(&stencil, job->x, plane) /
                                                       (double)samples;
        }
    }
    np_line_store_floats(job->y, line);
}

static np_span get_bin_range(const np_roi_job *job, const roi_bin *bin, int k)
{
    const nnpar_tensor *x = job->x;
    double size =
        np_round_to_precision(x, bin->region->size[k] / (double)job->y->shape.dims[2 + k]);
    double begin =
        bin->region->start[k] + floor(np_round_to_precision(x, size * (double)bin->position[k]));
    double end = bin->region->start[k] +
                 ceil(np_round_to_precision(x, size * (double)(bin->position[k] + 1)));
    double length = (double)x->shape.dims[2 + k];
    return (np_span){(int64_t)fmin(fmax(begin, 0), length), (int64_t)fmin(fmax(end, 0), length)};
}

static void max_pool_bin(const void *argument, const np_line *line)
{
    const np_roi_job *job = argument;
    roi_bin bin = get_bin(job, line);
    np_span rows = get_bin_range(job, &bin, 0);
    np_span columns = get_bin_range(job, &bin, 1);
    double *pooled = line->scratch;
    for (size_t c = 0; c < line->length; c++) {
        pooled[c] = rows.begin < rows.end && columns.begin < columns.end ? -INFINITY : 0;
        for (int64_t row = rows.begin; row < rows.end; row++) {
            int64_t start = bin.first + (int64_t)c * bin.plane + row * job->x->shape.dims[3];
            for (int64_t at = start + columns.begin; at < start + columns.end; at++) {
                pooled[c] = fmax(pooled[c], np_tensor_get_double(job->x, (size_t)at));
            }
        }
    }
    np_line_store_floats(job->y, line);
}

static nnpar_status for_each_bin(nnpar_context *ctx, const np_roi_job *job, np_line_task *task)
{
    return job->y->count == 0 ? NNPAR_OK
                              : np_for_each_line(ctx, np_get_axis_lines(&job->y->shape, 1, 2),
                                                 sizeof(double), task, job);
}

nnpar_status np_run_roi_align(nnpar_context *ctx, const np_roi_job *job)
{
    return for_each_bin(ctx, job, align_bin);
}

nnpar_status np_run_roi_max_pool(nnpar_context *ctx, const np_roi_job *job)
{
    return for_each_bin(ctx, job, max_pool_bin);
}

/* Runs a task for each line along an axis. */
#include "kernels/axis_loop.h"

#include "core/cancel.h"
#include "core/thread_pool.h"

typedef struct {
    np_lines lines;
    np_line_task *task;
    const void *job;
    char *scratch;
    size_t scratch_size;
    nnpar_context *ctx;
} lines_job;

np_lines np_get_axis_lines(const np_shape *shape, int begin, int end)
{
    return (np_lines){np_shape_multiply_dims(shape, 0, begin),
                      np_shape_multiply_dims(shape, begin, end),
                      np_shape_multiply_dims(shape, end, shape->rank)};
}

static void run_lines(void *argument, size_t begin, size_t end, size_t worker)
{
    const lines_job *job = argument;
    np_lines lines = job->lines;
    np_line line = {.step = lines.inner,
                    .length = (size_t)lines.length,
                    .scratch = job->scratch + worker * job->scratch_size,
                    .ctx = job->ctx};
    for (line.index = (int64_t)begin; line.index < (int64_t)end; line.index++) {
        /* A line can cost far more than its length suggests, as in RoiAlign. */
        if (line.index % 16 == 15 && np_is_kernel_aborted(job->ctx)) {
            return;
        }
        line.first =
            line.index / lines.inner * lines.length * lines.inner + line.index % lines.inner;
        job->task(job->job, &line);
    }
}

nnpar_status np_for_each_line(nnpar_context *ctx, np_lines lines, size_t scratch_per_element,
                              np_line_task *task, const void *job)
{
    size_t count = (size_t)(lines.outer * lines.inner);
    if (count == 0) {
        return NNPAR_OK;
    }
    size_t cache_lines =
        (size_t)lines.length * scratch_per_element / NP_ALIGNMENT + 2; /* unshared */
    lines_job run = {lines, task, job, .scratch_size = cache_lines * NP_ALIGNMENT, .ctx = ctx};
    NP_ALLOCATED(ctx, run.scratch,
                 np_get_scratch(ctx, count > 1 ? np_get_worker_count(ctx) : 1, run.scratch_size));
    np_run_parallel_ranges(ctx, count, 4 * (size_t)lines.length, run_lines, &run);
    return NNPAR_OK;
}

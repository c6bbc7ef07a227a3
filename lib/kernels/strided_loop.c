/* Runs nested loops over strided arrays. */
#include "kernels/strided_loop.h"

#include "core/thread_pool.h"

#include <string.h>

static bool can_merge_with_last_loop(const np_loop_nest *nest, int64_t count, const int64_t *steps)
{
    if (nest->depth == 0) {
        return false;
    }
    for (int i = 0; i < NP_NEST_OPERANDS; i++) {
        if (nest->steps[nest->depth - 1][i] != steps[i] * count) {
            return false;
        }
    }
    return true;
}

void np_loop_nest_add(np_loop_nest *nest, int64_t count, const int64_t steps[NP_NEST_OPERANDS])
{
    if (count == 1) {
        return;
    }
    if (can_merge_with_last_loop(nest, count, steps)) {
        nest->counts[nest->depth - 1] *= count;
    } else {
        nest->counts[nest->depth++] = count;
    }
    memcpy(nest->steps[nest->depth - 1], steps, sizeof nest->steps[0]);
}

void np_loop_nest_broadcast(np_loop_nest *nest, const np_shape *const *shapes, size_t count)
{
    int rank = shapes[0]->rank;
    int64_t steps[NNPAR_MAX_RANK][NP_NEST_OPERANDS] = {{0}};
    for (size_t operand = 0; operand < count; operand++) {
        const np_shape *shape = shapes[operand];
        int64_t stride = 1;
        for (int back = 1; back <= shape->rank; back++) {
            int64_t dim = shape->dims[shape->rank - back];
            steps[rank - back][operand] = dim == 1 ? 0 : stride;
            stride *= dim;
        }
    }
    nest->depth = 0;
    nest->weight = 0;
    for (int axis = 0; axis < rank; axis++) {
        np_loop_nest_add(nest, shapes[0]->dims[axis], steps[axis]);
    }
}

typedef struct {
    const np_loop_nest *nest;
    np_row_task *task;
    void *job;
} nest_job;

typedef struct {
    int64_t index[NP_NEST_DEPTH];
    int64_t at[NP_NEST_OPERANDS];
} cursor;

static void advance_cursor(cursor *position, const np_loop_nest *nest, int loop, int64_t distance)
{
    position->index[loop] += distance;
    for (int i = 0; i < NP_NEST_OPERANDS; i++) {
        position->at[i] += distance * nest->steps[loop][i];
    }
}

static void run_elements(void *job, size_t begin, size_t end, size_t)
{
    const nest_job *run = job;
    const np_loop_nest *nest = run->nest;
    int last = nest->depth - 1;
    cursor position = {{0}, {0}};
    int64_t rest = (int64_t)begin;
    for (int loop = last; loop >= 0; loop--) {
        advance_cursor(&position, nest, loop, rest % nest->counts[loop]);
        rest /= nest->counts[loop];
    }
    while (begin < end) {
        size_t count = NP_MIN((size_t)(nest->counts[last] - position.index[last]), end - begin);
        run->task(run->job, position.at, nest->steps[last], count);
        begin += count;
        advance_cursor(&position, nest, last, (int64_t)count);
        for (int loop = last; loop > 0 && position.index[loop] == nest->counts[loop]; loop--) {
            advance_cursor(&position, nest, loop, -nest->counts[loop]);
            advance_cursor(&position, nest, loop - 1, 1);
        }
    }
}

void np_loop_nest_run(nnpar_context *ctx, const np_loop_nest *nest, np_row_task *task, void *job)
{
    if (nest->depth == 0) {
        static const int64_t zeros[NP_NEST_OPERANDS];
        task(job, zeros, zeros, 1);
        return;
    }
    size_t total = 1;
    for (int loop = 0; loop < nest->depth; loop++) {
        total *= (size_t)nest->counts[loop];
    }
    nest_job run = {nest, task, job};
    np_run_parallel_ranges(ctx, total, NP_MAX(nest->weight, 1), run_elements, &run);
}

/* Runs nested loops over several strided arrays, for broadcasting and copying. */
#ifndef NP_KERNELS_STRIDED_LOOP_H
#define NP_KERNELS_STRIDED_LOOP_H

#include "core/shape.h"

enum {
    NP_NEST_DEPTH = 2 * NNPAR_MAX_RANK,
    NP_NEST_OPERANDS = 4
};

/* A zeroed nest visits one element. */
typedef struct np_loop_nest {
    int depth;
    int64_t counts[NP_NEST_DEPTH];
    int64_t steps[NP_NEST_DEPTH][NP_NEST_OPERANDS];
    size_t weight; /* cost of one iteration in elements; 0 means 1 */
} np_loop_nest;

/* Handles `count` elements of the innermost loop. Operand i starts at at[i], and moves by step[i].
 */
typedef void np_row_task(void *job, const int64_t *at, const int64_t *step, size_t count);

/* Appends an innermost loop, and merges it with the previous one if the strides are contiguous. */
void np_loop_nest_add(np_loop_nest *nest, int64_t count, const int64_t steps[NP_NEST_OPERANDS]);

/* Loops over shapes[0], with the others broadcast to it. */
void np_loop_nest_broadcast(np_loop_nest *nest, const np_shape *const *shapes, size_t count);

void np_loop_nest_run(nnpar_context *ctx, const np_loop_nest *nest, np_row_task *task, void *job);

#endif

/* Implements Det by Gaussian elimination with partial pivoting, in double precision. */
#include "core/cancel.h"
#include "kernels/axis_loop.h"
#include "ops/operands.h"

#include <math.h>

static void swap_rows(double *a, double *b, int64_t count)
{
    for (int64_t i = 0; i < count; i++) {
        double temporary = a[i];
        a[i] = b[i];
        b[i] = temporary;
    }
}

/* Overwrites the matrix. */
static double compute_determinant(nnpar_context *ctx, double *matrix, int64_t n)
{
    double product = 1;
    for (int64_t step = 0; step < n && !np_is_kernel_aborted(ctx); step++) {
        int64_t remaining = n - step;
        double *diagonal = matrix + step * n + step;
        double *pivot = diagonal;
        for (int64_t row = 1; row < remaining; row++) {
            double *candidate = diagonal + row * n;
            pivot = fabs(*candidate) > fabs(*pivot) || isnan(*candidate) ? candidate : pivot;
        }
        product *= pivot == diagonal ? *pivot : -*pivot;
        swap_rows(diagonal, pivot, remaining);
        for (int64_t row = 1; row < remaining && *diagonal != 0; row++) {
            double factor = diagonal[row * n] / *diagonal;
            for (int64_t column = 1; column < remaining; column++) {
                diagonal[row * n + column] -= factor * diagonal[column];
            }
        }
    }
    return product;
}

static void store_determinant(const void *job, const np_line *line)
{
    const np_call *call = job;
    const nnpar_tensor *x = call->x[0];
    double result = compute_determinant(line->ctx, np_line_load_floats(x, line),
                                        x->shape.dims[x->shape.rank - 1]);
    np_tensor_set_double(call->y[0], (size_t)line->index, result);
}

static nnpar_status infer_determinant(np_call *call)
{
    np_shape *shape = &call->out[0].shape;
    NP_TRY(np_require_rank(call, 0, 2, NNPAR_MAX_RANK));
    if (np_dims_conflict(shape->dims[shape->rank - 2], shape->dims[shape->rank - 1])) {
        return NP_MALFORMED(call, "input 0 must contain square matrices, got shape %s",
                            NP_SHAPE_TEXT(shape));
    }
    shape->rank -= 2;
    return NNPAR_OK;
}

static nnpar_status run_determinant(np_call *call)
{
    const np_shape *shape = &call->x[0]->shape;
    return np_for_each_line(call->ctx, np_get_axis_lines(shape, shape->rank - 2, shape->rank),
                            sizeof(double), store_determinant, call);
}

static const np_op ops[] = {
    {"Det", 1, 1, NP_FLOATING, "", nullptr, infer_determinant, run_determinant,
     .range_rule = NP_RANGE_UNRESTRICTED},
};

NP_DEFINE_FAMILY(determinant, ops);

/* Linear least squares, by the normal equations. */
#ifndef NP_COMPARE_NUMERICS_LEAST_SQUARES_H
#define NP_COMPARE_NUMERICS_LEAST_SQUARES_H

#include <stddef.h>

typedef struct np_equations {
    size_t count; /* of fit parameters */
    double *rows; /* square matrix of order `count` + 1; upper triangle only */
} np_equations;

static inline size_t np_equations_get_size(size_t count)
{
    return (count + 1) * (count + 1);
}

void np_equations_reset(const np_equations *equations);

/* Adds one observation: a term per parameter, then the target value. */
void np_equations_add(const np_equations *equations, const double *terms);

/* A linearly dependent parameter gets 0. Returns the residual fraction of the sum of squares.
 * Overwrites `equations->rows`. */
double np_equations_solve(const np_equations *equations, double *solution);

#endif

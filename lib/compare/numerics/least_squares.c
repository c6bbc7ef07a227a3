/* Accumulates and solves normal equations by Gaussian elimination. */
#include "compare/numerics/least_squares.h"

#include <string.h>

void np_equations_reset(const np_equations *equations)
{
    memset(equations->rows, 0, np_equations_get_size(equations->count) * sizeof(double));
}

static void add_scaled_row(double *restrict to, const double *restrict from, double factor,
                           size_t count)
{
    for (size_t i = 0; factor != 0 && i < count; i++) {
        to[i] += factor * from[i];
    }
}

void np_equations_add(const np_equations *equations, const double *terms)
{
    size_t width = equations->count + 1;
    for (size_t k = 0; k < width; k++) {
        add_scaled_row(&equations->rows[k * width + k], &terms[k], terms[k], width - k);
    }
}

double np_equations_solve(const np_equations *equations, double *solution)
{
    constexpr double pivot_tolerance = 1e-11;
    size_t count = equations->count;
    size_t width = count + 1;
    double *rows = equations->rows;
    double squares = rows[width * width - 1];
    for (size_t k = 0; k < count; k++) {
        solution[k] = pivot_tolerance * rows[k * width + k]; /* temporarily, the pivot threshold */
    }
    for (size_t k = 0; k < count; k++) {
        double *row = &rows[k * width];
        row[k] = row[k] > solution[k] ? row[k] : 0;
        for (size_t i = k + 1; i < width && row[k] > 0; i++) {
            add_scaled_row(&rows[i * width + i], &row[i], -row[i] / row[k], width - i);
        }
    }
    for (size_t k = count; k-- > 0;) {
        const double *row = &rows[k * width];
        double remainder = row[count];
        for (size_t i = k + 1; i < count; i++) {
            remainder -= row[i] * solution[i];
        }
        solution[k] = row[k] > 0 ? remainder / row[k] : 0;
    }
    return squares > 0 ? rows[width * width - 1] / squares : 0;
}

/* Fits a line to sums of observations. */
#include "compare/causes/inference/inferrer.h"

np_segment np_fit_line(const np_regression *sums)
{
    constexpr double min_relative_variance = 1e-10;
    if (sums->count == 0) {
        return (np_segment){.slope = 1};
    }
    double variance = sums->xx - sums->x * sums->x / sums->count;
    double slope = variance > min_relative_variance * sums->xx
                       ? (sums->xy - sums->x * sums->y / sums->count) / variance
                       : 1;
    return (np_segment){0, slope, (sums->y - slope * sums->x) / sums->count};
}

double np_get_line_error(const np_regression *sums, np_segment line)
{
    double a = line.slope;
    double b = line.intercept;
    return sums->yy + a * a * sums->xx + b * b * sums->count +
           2 * (a * b * sums->x - a * sums->xy - b * sums->y);
}

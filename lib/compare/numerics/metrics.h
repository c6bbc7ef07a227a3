/* The error metrics that a report gives. */
#ifndef NP_COMPARE_NUMERICS_METRICS_H
#define NP_COMPARE_NUMERICS_METRICS_H

#include "kernels/metrics.h"

#include <nnparity/compare.h>

nnpar_metrics np_compute_metrics(const np_difference *difference);

/* Returns whether `error` is within the absolute tolerance, where relative error is meaningless. */
bool np_is_negligible(const nnpar_metrics *error);

#endif

#include "compare/numerics/metrics.h"

#include "numerics/thresholds.h"

#include <math.h>

static double get_cosine_similarity(const np_moments *moments)
{
    double norms = sqrt(moments->reference) * sqrt(moments->target);
    return norms > 0 ? fmax(fmin(moments->product / norms, 1), -1) : moments->error == 0;
}

nnpar_metrics np_compute_metrics(const np_difference *difference)
{
    double relative = np_get_relative_error(&difference->total);
    nnpar_metrics error = {
        .size = sizeof error,
        .max_abs = difference->total.max_error,
        .relative = relative,
        .sqnr_db = -20 * log10(relative),
        .cosine = get_cosine_similarity(&difference->total),
        .worst_channel = -1,
        .nan_count = difference->nan_count,
        .inf_count = difference->inf_count,
        .nonfinite_mismatches = difference->nonfinite_mismatches,
    };
    for (size_t c = 0; c < difference->channel_count; c++) {
        np_moments channel = difference->channels[c];
        double size = (double)difference->count / (double)difference->channel_count;
        channel.reference = fmax(channel.reference, NP_ABSOLUTE_TOLERANCE * NP_ABSOLUTE_TOLERANCE *
                                                        size); /* a dead channel */
        if (np_get_relative_error(&channel) > error.worst_channel_relative) {
            error.worst_channel = (int64_t)c;
            error.worst_channel_relative = np_get_relative_error(&channel);
        }
    }
    return error;
}

bool np_is_negligible(const nnpar_metrics *error)
{
    return error->max_abs <= NP_ABSOLUTE_TOLERANCE;
}

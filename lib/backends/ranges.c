/* Computes calibrated ranges from histograms, assuming a uniform distribution within each bin. */
#include "backends/statistics.h"

#include "vendors/script.h"

#include <math.h>

static double get_clamped_bin_edge(const np_tensor_stats *tensor_stats, size_t bin)
{
    if (bin == 0 || bin == NP_BIN_COUNT) {
        return bin == 0 ? tensor_stats->lowest : tensor_stats->highest;
    }
    return fmin(fmax(np_get_bin_edge(bin), tensor_stats->lowest), tensor_stats->highest);
}

double np_compute_quantile(const np_tensor_stats *tensor_stats, double fraction)
{
    double remaining = fraction * (double)tensor_stats->count;
    for (size_t bin = 0; bin < NP_BIN_COUNT; bin++) {
        double count = (double)tensor_stats->bins[bin];
        if (count > 0 && remaining <= count) {
            double edge = get_clamped_bin_edge(tensor_stats, bin);
            return edge + remaining / count * (get_clamped_bin_edge(tensor_stats, bin + 1) - edge);
        }
        remaining -= count;
    }
    return tensor_stats->count > 0 ? tensor_stats->highest : 0;
}

typedef struct {
    double centers[NP_BIN_COUNT];
    double counts[NP_BIN_COUNT];
    size_t count;
} sparse_histogram;

static double compute_squared_error(const sparse_histogram *histogram, np_interval range,
                                    double levels)
{
    double scale = (fmax(range.highest, 0) - fmin(range.lowest, 0)) / levels;
    double error = 0;
    for (size_t i = 0; i < histogram->count; i++) {
        double value = histogram->centers[i];
        double clipping_error = fmax(value - range.highest, range.lowest - value);
        double rounding_error = fmin(scale * scale / 12, value * value);
        error += histogram->counts[i] * (clipping_error > 0
                                             ? clipping_error * clipping_error + rounding_error
                                             : rounding_error);
    }
    return error;
}

/* Minimizes the quantization error by coordinate descent on the two bounds. */
static np_interval find_min_mse_range(const np_tensor_stats *tensor_stats, double levels)
{
    constexpr int round_count = 4;
    constexpr int max_shrink_steps = 96;
    constexpr double shrink_factor = 0.93;
    sparse_histogram histogram = {.count = 0};
    for (size_t bin = 0; bin < NP_BIN_COUNT; bin++) {
        histogram.centers[histogram.count] = (get_clamped_bin_edge(tensor_stats, bin) +
                                              get_clamped_bin_edge(tensor_stats, bin + 1)) /
                                             2;
        histogram.counts[histogram.count] = (double)tensor_stats->bins[bin];
        histogram.count += tensor_stats->bins[bin] > 0;
    }
    np_interval best = {tensor_stats->lowest, tensor_stats->highest};
    double min_error = compute_squared_error(&histogram, best, levels);
    for (int round = 0; round < round_count; round++) {
        np_interval range = best;
        double *bound = round % 2 == 0 ? &range.highest : &range.lowest;
        *bound = round % 2 == 0 ? tensor_stats->highest : tensor_stats->lowest;
        for (int i = 0; i < max_shrink_steps && (*bound > 0) == (round % 2 == 0); i++) {
            double error = compute_squared_error(&histogram, range, levels);
            best = error < min_error ? range : best;
            min_error = fmin(error, min_error);
            *bound *= shrink_factor;
        }
    }
    return best;
}

np_interval np_calibrate_range(const np_tensor_stats *tensor_stats, nnpar_calibration method,
                               double percentile, double levels)
{
    if (!tensor_stats || tensor_stats->count == 0) {
        return (np_interval){0, 0};
    }
    if (method == NNPAR_CALIBRATION_PERCENTILE) {
        double fraction = (percentile > 0 ? percentile : NP_DEFAULT_CLIP_PERCENTILE) / 100;
        return (np_interval){np_compute_quantile(tensor_stats, 1 - fraction),
                             np_compute_quantile(tensor_stats, fraction)};
    }
    return method == NNPAR_CALIBRATION_MSE
               ? find_min_mse_range(tensor_stats, levels)
               : (np_interval){tensor_stats->lowest, tensor_stats->highest};
}

nnpar_status nnpar_statistics_describe(nnpar_context *ctx, const nnpar_statistics *statistics,
                                       const char *name, nnpar_calibration method,
                                       double percentile, nnpar_tensor_statistics *out)
{
    NP_REQUIRE(ctx, statistics && name && out);
    NP_REQUIRE(ctx, np_is_valid_calibration(method, percentile));
    const np_tensor_stats *tensor_stats = np_find_tensor_stats(statistics, name);
    if (!tensor_stats) {
        return NP_FAIL(ctx, NNPAR_INVALID_ARGUMENT,
                       "statistics have no entry for tensor '%s'; `name` must be a tensor that "
                       "calibration recorded",
                       name);
    }
    np_interval range =
        np_calibrate_range(tensor_stats, method, percentile, NP_DEFAULT_LEVEL_COUNT);
    nnpar_tensor_statistics result = {sizeof result,
                                      tensor_stats->sample_count,
                                      tensor_stats->count,
                                      tensor_stats->nonfinite_count,
                                      range.lowest,
                                      range.highest,
                                      tensor_stats->axis,
                                      tensor_stats->channel_count,
                                      tensor_stats->channel_lowest,
                                      tensor_stats->channel_highest};
    return np_export_struct(ctx, &result, sizeof result, out);
}

/* Detects calibration data that is not representative of real inputs. */
#include "backends/statistics.h"

#include "graph/feed.h"

#include <math.h>
#include <string.h>

constexpr int min_sample_count = 8;
constexpr int image_rank = 4;
constexpr int min_image_side = 8;

/* Roughness / variance is 1 for white noise, and under 1/3 for photographs. */
constexpr double noise_roughness = 0.8;
/* Limits on the test input's range, as fractions of the calibrated range. */
constexpr double max_range_overshoot = 0.5;
constexpr double min_range_coverage = 0.05;

void np_merge_input_metrics(np_input_metrics *to, const np_input_metrics *from)
{
    if (to->min_hash == 0 || (from->min_hash != 0 && from->min_hash < to->min_hash)) {
        to->min_hash = from->min_hash;
    }
    to->max_hash = fmax(to->max_hash, from->max_hash);
    to->variance += from->variance;
    to->roughness += from->roughness;
}

static double compute_hash(const float *x, size_t count)
{
    uint64_t hash = 0;
    for (size_t i = 0; i < count; i++) {
        uint32_t bits;
        memcpy(&bits, &x[i], sizeof bits);
        hash = (hash ^ bits) * 0x9E3779B97F4A7C15U + 1;
    }
    return (double)(hash >> 12) + 1;
}

/* The second-to-last axis is spatial in both NCHW and NHWC. */
static void measure_roughness(const nnpar_tensor *input, np_input_metrics *texture)
{
    const float *x = input->data;
    size_t stride = (size_t)input->shape.dims[input->shape.rank - 1];
    double count = (double)(input->count - stride);
    double sum = 0;
    double sum_of_squares = 0;
    double sum_of_squared_differences = 0;
    for (size_t i = stride; i < input->count; i++) {
        double difference = (double)x[i] - x[i - stride];
        sum += x[i];
        sum_of_squares += (double)x[i] * x[i];
        sum_of_squared_differences += difference * difference;
    }
    if (isfinite(sum_of_squares) && isfinite(sum_of_squared_differences)) {
        texture->variance = (sum_of_squares - sum * sum / count) / count;
        texture->roughness = sum_of_squared_differences / (2 * count);
    }
}

np_input_metrics np_compute_input_metrics(const nnpar_tensor *input)
{
    np_input_metrics texture = {0};
    if (input->dtype != NNPAR_FLOAT32 || input->count == 0) {
        return texture;
    }
    texture.min_hash = texture.max_hash = compute_hash(input->data, input->count);
    if (input->shape.rank == image_rank && input->shape.dims[2] >= min_image_side) {
        measure_roughness(input, &texture);
    }
    return texture;
}

static nnpar_status warn_on_degenerate_data(nnpar_context *ctx, const np_tensor_stats *tensor_stats,
                                            np_warnings *warnings)
{
    const np_input_metrics *texture = &tensor_stats->input_metrics;
    const char *problem = nullptr;
    if (tensor_stats->nonfinite_count > 0) {
        problem = "contains NaN or Inf, which were ignored";
    } else if (tensor_stats->lowest == tensor_stats->highest) {
        problem = "is constant";
    } else if (tensor_stats->sample_count > 1 && texture->max_hash > 0 &&
               texture->min_hash == texture->max_hash) {
        problem = "is the same in every sample";
    } else if (texture->variance > 0 && texture->roughness > noise_roughness * texture->variance) {
        problem = "looks like random noise";
    }
    return problem ? np_warn(ctx, warnings,
                             "the calibration data for '%s' %s; calibrate on varied, real inputs",
                             tensor_stats->name, problem)
                   : NNPAR_OK;
}

static nnpar_status warn_on_range_mismatch(nnpar_context *ctx, const np_tensor_stats *tensor_stats,
                                           const nnpar_tensor *test, np_warnings *warnings)
{
    double lowest = INFINITY;
    double highest = -INFINITY;
    for (size_t i = 0; i < test->count; i++) {
        double value = np_tensor_get_double(test, i);
        lowest = isfinite(value) ? fmin(lowest, value) : lowest;
        highest = isfinite(value) ? fmax(highest, value) : highest;
    }
    double range_width = (double)tensor_stats->highest - tensor_stats->lowest;
    bool is_too_wide = fmax(tensor_stats->lowest - lowest, highest - tensor_stats->highest) >
                       max_range_overshoot * range_width;
    bool is_too_narrow = highest > lowest && highest - lowest < min_range_coverage * range_width;
    return tensor_stats->count > 0 && lowest <= highest && (is_too_wide || is_too_narrow)
               ? np_warn(ctx, warnings,
                         "the calibration data for '%s' spans " NP_VALUE("%.3g")
                         " to " NP_VALUE("%.3g")
                         ", but the test input spans " NP_VALUE("%.3g")
                         " to " NP_VALUE("%.3g")
                         "; normalize both in the same way",
                         tensor_stats->name, tensor_stats->lowest, tensor_stats->highest, lowest,
                         highest)
               : NNPAR_OK;
}

nnpar_status np_check_calibration_data(nnpar_context *ctx, const nnpar_statistics *statistics,
                                       const nnpar_graph *graph, const nnpar_feed *test,
                                       np_warnings *warnings)
{
    uint64_t sample_count = 0;
    for (size_t i = 0; statistics && i < graph->input_count; i++) {
        const char *name = graph->inputs[i]->name;
        const np_tensor_stats *tensor_stats = np_find_tensor_stats(statistics, name);
        const nnpar_tensor *test_input = test ? nnpar_feed_get(test, name) : nullptr;
        if (tensor_stats) {
            sample_count = NP_MAX(sample_count, tensor_stats->sample_count);
            NP_TRY(warn_on_degenerate_data(ctx, tensor_stats, warnings));
            NP_TRY(test_input ? warn_on_range_mismatch(ctx, tensor_stats, test_input, warnings)
                              : NNPAR_OK);
        }
    }
    return sample_count > 0 && sample_count < min_sample_count
               ? np_warn(ctx, warnings,
                         "the calibration has only %zu sample%s, so other inputs may be clipped; "
                         "provide at least %d",
                         (size_t)sample_count, np_get_plural_suffix((size_t)sample_count),
                         min_sample_count)
               : NNPAR_OK;
}

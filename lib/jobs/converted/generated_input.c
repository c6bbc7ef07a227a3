/* Generates a model's inputs in the shape and the distribution that its converted file expects. */
#include "jobs/converted/run.h"

#include "core/cleanup.h"
#include "core/random.h"

#include <math.h>

/* Selects the converted input's dimensions for those that the model leaves dynamic. */
static nnpar_status select_shape(np_converted_run *last_stage, const np_converted_input *input,
                                 nnpar_feed *feed)
{
    np_shape declared = *np_feed_get_input_shape(feed, input->counterpart);
    np_shape converted = last_stage->analysis.values[input->fed_value->index].shape;
    while (converted.rank > NP_MAX(declared.rank, 1) && converted.dims[1] == 1) {
        memmove(converted.dims + 1, converted.dims + 2,
                (size_t)(converted.rank-- - 2) * sizeof(int64_t));
    }
    if (np_shape_is_known(&declared) || converted.rank != declared.rank || declared.rank < 1) {
        return NNPAR_OK;
    }
    converted.dims[0] = np_dim_is_known(converted.dims[0]) ? converted.dims[0] : 1;
    for (int is_moved = 0; is_moved <= (declared.rank > 2); is_moved++) {
        np_shape shape =
            is_moved ? np_shape_permute(&converted,
                                        np_make_channels_first_permutation(converted.rank).axes)
                     : converted;
        bool fits = np_shape_is_known(&shape);
        for (int axis = 0; axis < shape.rank; axis++) {
            fits &= !np_dims_conflict(shape.dims[axis], declared.dims[axis]);
        }
        if (fits) {
            return nnpar_feed_set_shape(last_stage->ctx, feed, input->counterpart->name,
                                        (size_t)shape.rank, shape.dims);
        }
    }
    return NNPAR_OK;
}

/* One channel of NNPAR_INPUT_STATISTICS. */
typedef struct {
    float min;
    float max;
    float mean;
    float mean_square;
    float density;
} channel_statistics;

/* The quantile function of a distribution with these statistics. The nonzero values spread from
 * their mean to each bound by a power law, which is uniform for the exponent 1. Their variance is
 * then (max - mean) * (mean - min) / (2 * exponent + 1). */
static double compute_quantile(const channel_statistics *channel, double probability)
{
    double density = channel->density > 0 && channel->density < 1 ? channel->density : 1;
    if (probability > density || !(channel->min < channel->max)) {
        return probability > density ? 0 : channel->min;
    }
    probability /= density;
    double mean = fmin(fmax(channel->mean / density, channel->min), channel->max);
    double variance = channel->mean_square / density - mean * mean;
    double below = mean - channel->min;
    double above = channel->max - mean;
    if (!(variance > 0 && below > 0 && above > 0)) {
        return mean;
    }
    double exponent = fmax((above * below / variance - 1) / 2, 0);
    double split = above / (above + below);
    return probability <= split ? mean - below * pow(1 - probability / split, exponent)
                                : mean + above * pow((probability - split) / (1 - split), exponent);
}

/* Returns the distance between elements of consecutive channels, or 0 if no axis has `count`. */
static size_t find_channel_stride(const np_shape *shape, size_t count)
{
    if (shape->rank > 1 && shape->dims[1] == (int64_t)count) {
        return (size_t)np_shape_multiply_dims(shape, 2, shape->rank);
    }
    return count == 1 || (shape->rank > 0 && shape->dims[shape->rank - 1] == (int64_t)count);
}

/* Returns NULL unless the file has valid statistics for the channels of `shape`. */
static const channel_statistics *find_statistics(const np_converted_input *input,
                                                 const np_shape *shape, size_t *channel_count)
{
    constexpr size_t column_count = sizeof(channel_statistics) / sizeof(float);
    const nnpar_attribute *table = np_find_layer_attribute(
        input->layer_value->producer, NNPAR_INPUT_STATISTICS, NNPAR_ATTRIBUTE_FLOATS);
    bool is_valid = table && table->count % column_count == 0 &&
                    find_channel_stride(shape, table->count / column_count) > 0;
    for (size_t i = 0; is_valid && i < table->count; i++) {
        is_valid = isfinite(table->floats[i]);
    }
    *channel_count = is_valid ? table->count / column_count : 1;
    return is_valid ? (const channel_statistics *)table->floats : nullptr;
}

static void draw_from_statistics(const np_converted_input *input,
                                 const channel_statistics *channels, size_t channel_count,
                                 uint64_t seed, nnpar_tensor *out)
{
    size_t stride = find_channel_stride(&out->shape, channel_count);
    for (size_t i = 0; stride > 0 && channel_count > 0 && i < out->count; i++) {
        size_t channel = i / stride % channel_count;
        double element = compute_quantile(&channels[channel], np_draw_uniform(&seed));
        if (input->mean) { /* the statistics precede the file's normalization */
            element = (element - input->mean->floats[channel % input->mean->count]) /
                      input->deviation->floats[channel % input->deviation->count];
        }
        np_tensor_set_double(out, i, element);
    }
}

/* Returns the range that all channels can represent. */
static np_range get_common_range(const np_dump_scales *scales, bool is_15_bit)
{
    np_range levels = np_get_level_range(scales);
    if (is_15_bit && scales->stored == NNPAR_UINT16) {
        levels.max = INT16_MAX;
    }
    double min = -INFINITY;
    double max = INFINITY;
    for (size_t i = 0; i < scales->count; i++) {
        double first = (levels.min - scales->zero_points[i]) * scales->scales[i];
        double last = first + (levels.max - levels.min) * scales->scales[i];
        min = fmax(min, fmin(first, last));
        max = fmin(max, fmax(first, last));
    }
    return (np_range){.min = min, .max = max};
}

/* Maps [0, 1] to `range`. */
static void scale_to_range(np_range range, const nnpar_tensor *pattern, nnpar_tensor *out)
{
    for (size_t i = 0; i < out->count; i++) {
        double unit = np_tensor_get_double(pattern, i);
        np_tensor_set_double(
            out, i, range.min < range.max ? range.min + (range.max - range.min) * unit : unit);
    }
}

/* Data like the calibration set suits the integers. It may be sparse, so the float stages get the
 * whole range. */
static nnpar_status fit_to_calibration(np_converted_run *run, const np_converted_input *input,
                                       const np_dump_scales *scales)
{
    nnpar_tensor **pattern = &run->feed->tensors[input->counterpart->index];
    if (!np_dtype_is((*pattern)->dtype, NP_FLOATING)) {
        return NNPAR_OK;
    }
    nnpar_tensor *result;
    NP_TRY(np_tensor_new(run->ctx, nullptr, (*pattern)->dtype, &(*pattern)->shape, &result));
    result->nominal = (*pattern)->nominal;
    /* Hailo's unsigned 16-bit tensors leave the top bit unused. */
    np_range range = get_common_range(scales, run->has_provenance);
    if (!run->calibrated_input && range.min < range.max) {
        run->calibrated_input = input->counterpart;
        run->calibrated_range = range;
    }
    size_t channel_count;
    const channel_statistics *channels = find_statistics(input, &result->shape, &channel_count);
    if (channels && run->request.stage_index + 1 == run->request.source->converted->stage_count) {
        draw_from_statistics(input, channels, channel_count, input->counterpart->index, result);
    } else {
        scale_to_range(range, *pattern, result);
    }
    for (size_t i = 0; i < result->count; i++) {
        np_tensor_set_double(result, i, run->input_gain * np_tensor_get_double(result, i));
    }
    np_tensor_replace(pattern, result);
    return NNPAR_OK;
}

static bool is_missing(const np_converted_run *run, const nnpar_value *counterpart)
{
    return counterpart && !counterpart->producer && !run->request.feed->tensors[counterpart->index];
}

/* The last stage has the scales, so it determines the input of all. */
nnpar_status np_generate_missing_inputs(np_converted_run *run)
{
    const nnpar_converted_model *model = run->request.source->converted;
    NP_CLEANUP(np_cleanup_converted_run) np_converted_run *last_stage = nullptr;
    NP_TRY(np_create_converted_run(&run->request, model->graphs[model->stage_count - 1], 0,
                                   &last_stage));
    size_t input_count = last_stage->graph->input_count;
    for (size_t i = 0; i < input_count; i++) {
        const np_converted_input *input = &last_stage->inputs[i];
        NP_TRY(is_missing(run, input->counterpart) ? select_shape(last_stage, input, run->feed)
                                                   : NNPAR_OK);
    }
    NP_TRY(nnpar_feed_synthesize(run->ctx, run->feed, 0));
    for (size_t i = 0; i < input_count; i++) {
        const np_converted_input *input = &last_stage->inputs[i];
        const np_dump_scales *scales = last_stage->values[input->layer_value->index].scales;
        if (scales && is_missing(run, input->counterpart)) {
            NP_TRY(fit_to_calibration(run, input, scales));
        }
    }
    run->is_input_generated = true;
    return NNPAR_OK;
}

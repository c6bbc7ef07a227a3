/* Generates synthetic inputs. White noise has no large-scale structure and masks spatial faults, so
 * each plane also gets a random gradient, sinusoid and step edge. */
#include "core/cleanup.h"
#include "core/loop_cancel.h"
#include "core/random.h"
#include "graph/feed.h"

#include <math.h>
#include <string.h>

constexpr int64_t default_dim_length = 64;

typedef struct {
    double slope[2];
    double frequency[2];
    double phase;
    double edge[2];
    double offset;
} plane_pattern;

static plane_pattern generate_pattern(uint64_t *rng_state)
{
    plane_pattern pattern;
    for (int i = 0; i < 2; i++) {
        pattern.slope[i] = np_draw_uniform(rng_state) - 0.5;
        pattern.frequency[i] = 6 + 30 * np_draw_uniform(rng_state);
        pattern.edge[i] = 0.2 + 0.6 * np_draw_uniform(rng_state);
    }
    pattern.phase = 6 * np_draw_uniform(rng_state);
    pattern.offset = np_draw_uniform(rng_state) - 0.5;
    return pattern;
}

/* Returns a value in [0, 1] for coordinates in [0, 1], since the amplitudes sum to 0.5. */
static double evaluate_pattern(const plane_pattern *pattern, double y, double x, double noise)
{
    double slope = pattern->slope[0] * (2 * y - 1) + pattern->slope[1] * (2 * x - 1);
    double wave = sin(pattern->frequency[0] * y + pattern->frequency[1] * x + pattern->phase);
    double edge = (y < pattern->edge[0]) != (x < pattern->edge[1]) ? 1 : -1;
    return 0.5 + 0.12 * slope + 0.12 * wave + 0.12 * edge + 0.16 * pattern->offset +
           0.12 * (noise - 0.5);
}

/* 8-bit inputs are treated as images. Wider integers may be indices, so they are only 0 or 1. */
static double scale_to_dtype(nnpar_dtype dtype, double unit)
{
    if (dtype == NNPAR_UINT8 || dtype == NNPAR_INT8) {
        return floor(unit * 255) - (dtype == NNPAR_INT8 ? 128 : 0);
    }
    return np_dtype_is(dtype, NP_FLOATING) ? unit : round(unit);
}

static nnpar_status fill_with_patterns(nnpar_context *ctx, nnpar_tensor *x, uint64_t *rng_state)
{
    const np_shape *shape = &x->shape;
    bool channels_last = shape->rank == 4 && shape->dims[3] <= 4 && shape->dims[1] > 4;
    int width_axis = shape->rank - 1 - channels_last;
    size_t stride = channels_last ? (size_t)shape->dims[3] : 1;
    size_t width = width_axis >= 0 ? (size_t)shape->dims[width_axis] : 1;
    size_t height = width_axis >= 1 ? (size_t)shape->dims[width_axis - 1] : 1;
    int64_t element_count = 0;
    for (size_t plane = 0; plane * width * height < x->count; plane++) {
        plane_pattern pattern = generate_pattern(rng_state);
        size_t index = plane / stride * stride * width * height + plane % stride;
        for (size_t row = 0; row < height; row++) {
            for (size_t column = 0; column < width; column++, index += stride) {
                NP_TRY(np_poll_loop_cancel(ctx, element_count++));
                double unit =
                    evaluate_pattern(&pattern, (double)row / (double)height,
                                     (double)column / (double)width, np_draw_uniform(rng_state));
                np_tensor_set_double(x, index, scale_to_dtype(x->dtype, unit));
            }
        }
    }
    return NNPAR_OK;
}

/* Returns the length of dimension `name` in the first input where it is known, or `fallback`. */
static int64_t find_named_dim_length(const nnpar_feed *feed, const char *name, int64_t fallback)
{
    for (size_t i = 0; name && i < feed->graph->input_count; i++) {
        const nnpar_value *input = feed->graph->inputs[i];
        const nnpar_tensor *fed = feed->tensors[input->index];
        const np_shape *shape = fed ? &fed->shape : np_feed_get_input_shape(feed, input);
        for (int axis = 0; axis < NP_MIN(shape->rank, input->declared->shape.rank); axis++) {
            const char *dim_name = input->declared->dim_names[axis];
            if (dim_name && strcmp(dim_name, name) == 0 && np_dim_is_known(shape->dims[axis])) {
                return shape->dims[axis];
            }
        }
    }
    return fallback;
}

static nnpar_status synthesize_input(nnpar_context *ctx, nnpar_feed *feed, size_t index,
                                     uint64_t rng_state)
{
    const nnpar_value *input = feed->graph->inputs[index];
    np_shape shape = *np_feed_get_input_shape(feed, input);
    if (shape.rank == NP_UNKNOWN_RANK || nnpar_dtype_size(input->declared->dtype) == 0) {
        return np_reject_missing_input(ctx, input);
    }
    for (int axis = 0; axis < shape.rank; axis++) {
        if (!np_dim_is_known(shape.dims[axis])) {
            shape.dims[axis] = find_named_dim_length(feed, input->declared->dim_names[axis],
                                                     axis == 0 ? 1 : default_dim_length);
        }
    }
    NP_AUTO(tensor) *x = nullptr;
    NP_TRY(np_tensor_new(ctx, nullptr, input->declared->dtype, &shape, &x));
    NP_TRY(fill_with_patterns(ctx, x, &rng_state));
    return np_tensor_widen(ctx, nullptr, x, &feed->tensors[input->index]);
}

nnpar_status nnpar_feed_synthesize(nnpar_context *ctx, nnpar_feed *feed, uint64_t seed)
{
    NP_REQUIRE(ctx, feed);
    for (size_t i = 0; i < feed->graph->input_count; i++) {
        uint64_t input_seed = np_draw_random_bits(&seed);
        if (!feed->tensors[feed->graph->inputs[i]->index]) {
            NP_TRY(np_prefix_path(ctx, feed->graph->model.path,
                                  synthesize_input(ctx, feed, i, input_seed)));
        }
    }
    return NNPAR_OK;
}

/* Computes Resize's lengths, coordinates and weights along one axis, for both tiers. */
#include "kernels/resize.h"

#include <float.h>
#include <math.h>

constexpr double default_cubic_coefficient = -0.75;

static int64_t get_resized_length(const nnpar_resize_params *params, int axis, int64_t in)
{
    if (params->sizes[axis] != 0) {
        return params->sizes[axis];
    }
    if (params->scales[axis] == 0 || params->scales[axis] == 1) {
        return in;
    }
    if (!np_dim_is_known(in)) {
        return np_dim_derive(in, 0);
    }
    /* Round to float32, the scale's dtype, so that 10 * 0.7 is 7. */
    double length = floor((double)(float)((double)in * params->scales[axis]));
    return length > (double)NP_MAX_DIM ? NP_MAX_DIM + 1 : (int64_t)length;
}

nnpar_status np_infer_resize_shape(nnpar_context *ctx, const nnpar_resize_params *params,
                                   const np_shape *x, np_shape *y)
{
    if ((unsigned)params->mode > NNPAR_RESIZE_CUBIC ||
        (unsigned)params->coordinates > NNPAR_COORDINATES_TF_CROP_AND_RESIZE ||
        (unsigned)params->rounding > NNPAR_ROUND_OPSET_10) {
        return NP_FAIL(ctx, NNPAR_INVALID_ARGUMENT,
                       "invalid enum value: mode=%d, coordinates=%d, rounding=%d; expected values "
                       "in [0, %d], [0, %d] and [0, %d]",
                       (int)params->mode, (int)params->coordinates, (int)params->rounding,
                       NNPAR_RESIZE_CUBIC, NNPAR_COORDINATES_TF_CROP_AND_RESIZE,
                       NNPAR_ROUND_OPSET_10);
    }
    y->rank = x->rank;
    for (int axis = 0; axis < x->rank; axis++) {
        if (params->sizes[axis] < 0 || !(params->scales[axis] >= 0) ||
            params->scales[axis] > FLT_MAX) {
            return NP_FAIL(
                ctx, NNPAR_MALFORMED,
                "axis %d has size %lld and scale %g; expected finite, non-negative values", axis,
                (long long)params->sizes[axis], (double)params->scales[axis]);
        }
        y->dims[axis] = get_resized_length(params, axis, x->dims[axis]);
        if (x->dims[axis] == 0 && y->dims[axis] != 0) {
            return NP_FAIL(ctx, NNPAR_MALFORMED,
                           "axis %d has input length 0, so the output length must be 0, got %lld",
                           axis, (long long)y->dims[axis]);
        }
    }
    return NNPAR_OK;
}

typedef struct {
    const nnpar_resize_params *params;
    double in;
    double out;
    double scale;
    double roi_start;
    double roi_end;
} axis_map;

static axis_map map_axis(const nnpar_resize_params *params, int axis, int64_t in, int64_t out)
{
    double scale = params->scales[axis] != 0 ? params->scales[axis] : (double)out / (double)in;
    return (axis_map){
        params, (double)in, (double)out, scale, params->roi_start[axis], params->roi_end[axis]};
}

/* Maps the first and last output to `first` and `last`, also if the scaled length is a fraction. */
static double align_ends(const axis_map *map, double position, double first, double last,
                         double if_single)
{
    return map->out > 1 ? first + position * (last - first) / (map->out - 1) : if_single;
}

static double get_source_coordinate(const axis_map *map, double position)
{
    double half_pixel = (position + 0.5) / map->scale - 0.5;
    double last = map->in - 1;
    switch (map->params->coordinates) {
    case NNPAR_COORDINATES_HALF_PIXEL_SYMMETRIC:
        return half_pixel + (map->in - map->out / map->scale) / 2;
    case NNPAR_COORDINATES_PYTORCH_HALF_PIXEL:
        return map->out > 1 ? half_pixel : 0;
    case NNPAR_COORDINATES_ALIGN_CORNERS:
        return align_ends(map, position, 0, last, 0);
    case NNPAR_COORDINATES_ASYMMETRIC:
        return position / map->scale;
    case NNPAR_COORDINATES_TF_HALF_PIXEL_FOR_NN:
        return half_pixel + 0.5;
    case NNPAR_COORDINATES_TF_CROP_AND_RESIZE:
        return align_ends(map, position, map->roi_start * last, map->roi_end * last,
                          (map->roi_start + map->roi_end) * last / 2);
    default:
        return half_pixel;
    }
}

/* A scale such as 0.6 is inexact in float32; that error must not break a tie. */
static double snap_to_ties(double coordinate)
{
    double tie = round(coordinate * 2) / 2;
    return fabs(coordinate - tie) <= FLT_EPSILON * (fabs(coordinate) + 0.5) ? tie : coordinate;
}

static double get_nearest_position(const axis_map *map, double coordinate)
{
    switch (map->params->rounding) {
    case NNPAR_ROUND_PREFER_CEIL:
        return floor(coordinate + 0.5);
    case NNPAR_ROUND_FLOOR:
        return floor(coordinate);
    case NNPAR_ROUND_CEIL:
        return ceil(coordinate);
    case NNPAR_ROUND_OPSET_10:
        return map->scale < 1 ? ceil(coordinate) : floor(coordinate);
    default:
        return ceil(coordinate - 0.5);
    }
}

static int64_t clamp_index(const axis_map *map, double position)
{
    return (int64_t)fmin(fmax(position, 0), map->in - 1);
}

static bool has_same_nearest_input(const axis_map *map, double a, double b)
{
    return clamp_index(map, get_nearest_position(map, a)) ==
           clamp_index(map, get_nearest_position(map, b));
}

static float get_float32_coordinate(const axis_map *map, np_coordinate_formula formula,
                                    double position)
{
    nnpar_resize_coordinates kind = map->params->coordinates;
    float before = kind == NNPAR_COORDINATES_ASYMMETRIC ? 0 : 0.5F;
    float after = kind == NNPAR_COORDINATES_TF_HALF_PIXEL_FOR_NN ? 0 : before;
    float scale = (float)map->scale;
    float reciprocal =
        formula == NP_MULTIPLY_BY_LENGTH_RATIO && scale == (float)(map->out / map->in)
            ? (float)(map->in / map->out)
            : 1 / scale;
    float shifted = (float)position + before;
    if (kind == NNPAR_COORDINATES_PYTORCH_HALF_PIXEL && map->out == 1) {
        return 0;
    }
    return (formula == NP_DIVIDE_BY_SCALE ? shifted / scale : shifted * reciprocal) - after;
}

int64_t np_get_float32_nearest_index(const nnpar_resize_params *params, int axis, int64_t in,
                                     int64_t out, np_coordinate_formula formula, int64_t position)
{
    axis_map map = map_axis(params, axis, in, out);
    return clamp_index(
        &map, get_nearest_position(&map, get_float32_coordinate(&map, formula, (double)position)));
}

/* Simple modes are evaluated in float32. The others have too many rounding orders, so use a margin.
 */
static bool can_flip_tie(const axis_map *map, double position)
{
    nnpar_resize_coordinates kind = map->params->coordinates;
    double coordinate = snap_to_ties(get_source_coordinate(map, position));
    if (kind == NNPAR_COORDINATES_ALIGN_CORNERS ||
        (kind == NNPAR_COORDINATES_PYTORCH_HALF_PIXEL && map->out == 1)) {
        return false;
    }
    if (kind == NNPAR_COORDINATES_TF_CROP_AND_RESIZE ||
        (kind == NNPAR_COORDINATES_HALF_PIXEL_SYMMETRIC && map->in * map->scale != map->out)) {
        double margin = FLT_EPSILON * map->in;
        return !has_same_nearest_input(map, coordinate - margin, coordinate + margin);
    }
    return !has_same_nearest_input(map, coordinate,
                                   get_float32_coordinate(map, NP_DIVIDE_BY_SCALE, position));
}

bool np_resize_can_flip_tie(const nnpar_resize_params *params, int axis, int64_t in, int64_t out)
{
    axis_map map = map_axis(params, axis, in, out);
    for (int64_t o = 0; o < out && params->mode == NNPAR_RESIZE_NEAREST; o++) {
        if (can_flip_tie(&map, (double)o)) {
            return true;
        }
    }
    return false;
}

static double get_filter_weight(const nnpar_resize_params *params, double distance)
{
    if (params->mode == NNPAR_RESIZE_LINEAR) {
        return fmax(1 - distance, 0);
    }
    double a =
        params->has_cubic_coefficient ? params->cubic_coefficient : default_cubic_coefficient;
    if (distance <= 1) {
        return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
    }
    return distance < 2 ? a * (((distance - 5) * distance + 8) * distance - 4) : 0;
}

/* Antialiasing widens the filter by the factor by which the axis shrinks. */
static double get_filter_scale(const axis_map *map)
{
    return map->params->antialias ? fmin(map->scale, 1) : 1;
}

static int64_t get_tap_count(const axis_map *map)
{
    if (map->params->mode == NNPAR_RESIZE_NEAREST) {
        return 1;
    }
    double radius = map->params->mode == NNPAR_RESIZE_LINEAR ? 1 : 2;
    return 2 * (int64_t)fmin(ceil(radius / get_filter_scale(map)), (double)NP_MAX_DIM);
}

static void compute_filter_taps(const axis_map *map, double coordinate, int64_t taps,
                                int64_t *sources, double *weights)
{
    double first = floor(coordinate) + 1 - (double)taps / 2;
    double total = 0;
    for (int64_t tap = 0; tap < taps; tap++) {
        double position = first + (double)tap;
        bool excluded = map->params->exclude_outside && (position < 0 || position >= map->in);
        sources[tap] = clamp_index(map, position);
        weights[tap] = excluded ? 0
                                : get_filter_weight(map->params, fabs(position - coordinate) *
                                                                     get_filter_scale(map));
        total += weights[tap];
    }
    for (int64_t tap = 0; tap < taps && total != 0; tap++) {
        weights[tap] /= total;
    }
}

static void fill_table(const axis_map *map, np_resampling *table)
{
    bool crops = map->params->coordinates == NNPAR_COORDINATES_TF_CROP_AND_RESIZE;
    table->identity = table->in == table->out;
    for (int64_t o = 0; o < table->out; o++) {
        double coordinate = get_source_coordinate(map, (double)o);
        double snapped = snap_to_ties(coordinate);
        table->outside[o] = crops && (snapped < 0 || snapped > map->in - 1);
        table->any_outside |= table->outside[o];
        table->identity &= snapped == (double)o;
        if (table->taps == 1) {
            table->sources[o] = clamp_index(map, get_nearest_position(map, snapped));
            table->weights[o] = 1;
        } else {
            compute_filter_taps(map, coordinate, table->taps, table->sources + o * table->taps,
                                table->weights + o * table->taps);
        }
    }
}

nnpar_status np_plan_resampling(nnpar_context *ctx, np_arena *arena,
                                const nnpar_resize_params *params, int axis, int64_t in,
                                int64_t out, np_resampling *table)
{
    axis_map map = map_axis(params, axis, in, out);
    bool is_resized = params->sizes[axis] != 0 || params->scales[axis] != 0;
    bool cropped = is_resized && params->coordinates == NNPAR_COORDINATES_TF_CROP_AND_RESIZE;
    *table = (np_resampling){in, out, get_tap_count(&map),
                             .identity = in == out && map.scale == 1 && !cropped};
    if (table->identity) {
        return NNPAR_OK;
    }
    size_t entries = np_multiply_sizes((size_t)out, (size_t)table->taps);
    NP_ARENA_NEW(ctx, arena, table->sources, entries);
    NP_ARENA_NEW(ctx, arena, table->weights, entries);
    NP_ARENA_NEW(ctx, arena, table->outside, (size_t)out);
    fill_table(&map, table);
    return NNPAR_OK;
}

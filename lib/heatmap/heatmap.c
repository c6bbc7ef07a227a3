/* Downsamples a reference and a target tensor into heatmaps and histograms. */
#include "heatmap/heatmap.h"

#include "core/cleanup.h"
#include "core/loop_cancel.h"
#include "core/sequence.h"

#include <math.h>
#include <stdlib.h>

/* The lower bound of a plane's energy, as a fraction of the mean. Without it, the relative error of
 * a near-zero plane would outrank real faults. */
constexpr double min_energy_fraction = 1e-6;

typedef struct {
    size_t index;
    double signal;
    double noise;
    double rank;
} plane_error;

static np_plane_stack get_plane_stack(const np_shape *shape)
{
    int rank = shape->rank;
    /* Treat [N, C, 1, 1] as rows of features instead of 1x1 planes. */
    while (rank > 2 && np_shape_multiply_dims(shape, 2, rank) == 1) {
        rank--;
    }
    int leading = NP_MIN(NP_MAX(rank - 2, 0), 2);
    int last = NP_MAX(rank - 1, 0);
    return (np_plane_stack){leading, (size_t)np_shape_multiply_dims(shape, 0, leading),
                            (size_t)np_shape_multiply_dims(shape, leading, last),
                            (size_t)np_shape_multiply_dims(shape, last, rank)};
}

static size_t count_blocks(size_t length, size_t block)
{
    return (length + block - 1) / NP_MAX(block, 1);
}

np_raster np_fit_raster(size_t rows, size_t columns, size_t max_cells)
{
    const size_t max_side = 256;
    np_raster raster = {0, 0, count_blocks(rows, max_side), count_blocks(columns, max_side)};
    for (;;) {
        raster.rows = count_blocks(rows, raster.block_rows);
        raster.columns = count_blocks(columns, raster.block_columns);
        if (raster.rows * raster.columns <= max_cells) {
            return raster;
        }
        raster.block_rows += raster.block_rows / 16 + 1;
        raster.block_columns += raster.block_columns / 16 + 1;
    }
}

static double get_abs_difference(float a, float b)
{
    if (isfinite(a) && isfinite(b)) {
        return fabs((double)a - b);
    }
    return a == b || (isnan(a) && isnan(b)) ? 0 : INFINITY;
}

static const float *get_plane_data(const np_heatmap *heatmap, nnpar_tensor *const *floats,
                                   size_t side, size_t index)
{
    const np_plane_stack *stack = &heatmap->stacks[side];
    return (const float *)floats[side]->data + index * stack->rows * stack->columns;
}

static nnpar_status sample_max_differences(nnpar_context *ctx, const np_heatmap *heatmap,
                                           const float *const *x, np_plane *plane)
{
    const np_plane_stack *stack = &heatmap->stacks[NP_REFERENCE];
    const np_raster *raster = &heatmap->rasters[NP_REFERENCE];
    for (size_t row = 0, offset = 0; row < stack->rows; row++) {
        for (size_t column = 0; column < stack->columns; column++, offset++) {
            NP_TRY(np_poll_loop_cancel(ctx, (int64_t)offset));
            size_t cell =
                row / raster->block_rows * raster->columns + column / raster->block_columns;
            bool first = row % raster->block_rows == 0 && column % raster->block_columns == 0;
            if (first || get_abs_difference(x[NP_REFERENCE][offset], x[NP_TARGET][offset]) >
                             get_abs_difference(plane->cells[NP_REFERENCE][cell],
                                                plane->cells[NP_TARGET][cell])) {
                plane->cells[NP_REFERENCE][cell] = x[NP_REFERENCE][offset];
                plane->cells[NP_TARGET][cell] = x[NP_TARGET][offset];
            }
        }
    }
    return NNPAR_OK;
}

static void sample_block_corners(const np_plane_stack *stack, const np_raster *raster,
                                 const float *x, float *cells)
{
    for (size_t row = 0; row < stack->rows; row += raster->block_rows) {
        for (size_t column = 0; column < stack->columns; column += raster->block_columns) {
            *cells++ = x[row * stack->columns + column];
        }
    }
}

static nnpar_status compute_histogram(nnpar_context *ctx, const float *const *x,
                                      const size_t *counts, np_histogram *histogram)
{
    histogram->min = NAN;
    histogram->max = NAN;
    for (size_t side = 0; side < NP_SIDES; side++) {
        for (size_t i = 0; i < counts[side]; i++) {
            NP_TRY(np_poll_loop_cancel(ctx, (int64_t)i));
            if (isfinite(x[side][i])) {
                histogram->min = fmin(histogram->min, x[side][i]);
                histogram->max = fmax(histogram->max, x[side][i]);
            }
        }
    }
    double width = histogram->max - histogram->min;
    double density = width > 0 ? (double)NP_BINS / width : 0;
    for (size_t side = 0; side < NP_SIDES; side++) {
        for (size_t i = 0; i < counts[side]; i++) {
            NP_TRY(np_poll_loop_cancel(ctx, (int64_t)i));
            if (isfinite(x[side][i])) {
                size_t bin = (size_t)((x[side][i] - histogram->min) * density);
                histogram->counts[side][NP_MIN(bin, NP_BINS - 1)]++;
            } else {
                histogram->nonfinite[side]++;
            }
        }
    }
    return NNPAR_OK;
}

static nnpar_status draw_plane(nnpar_context *ctx, const np_snapshot_source *source,
                               nnpar_tensor *const *floats, const np_heatmap *heatmap,
                               np_plane *plane)
{
    const float *x[NP_SIDES];
    size_t counts[NP_SIDES];
    for (size_t side = 0; side < NP_SIDES; side++) {
        x[side] = get_plane_data(heatmap, floats, side, plane->index);
        counts[side] = heatmap->stacks[side].rows * heatmap->stacks[side].columns;
        sample_block_corners(&heatmap->stacks[side], &heatmap->rasters[side], x[side],
                             plane->cells[side]);
    }
    if (heatmap->comparable) {
        NP_TRY(sample_max_differences(ctx, heatmap, x, plane));
    }
    NP_TRY(compute_histogram(ctx, x, counts, &plane->histogram));
    size_t range_count = source->range_count;
    if (range_count == 1 || (range_count > 1 && heatmap->stacks[NP_TARGET].leading_axes == 2)) {
        plane->histogram.quantization_range = source->ranges[plane->index % range_count];
    }
    return NNPAR_OK;
}

static double get_relative_error(double noise, double signal)
{
    return noise > 0 ? sqrt(noise / signal) : 0;
}

static nnpar_status measure_planes(nnpar_context *ctx, nnpar_tensor *const *floats,
                                   const np_heatmap *heatmap, plane_error *errors)
{
    const np_plane_stack *stack = &heatmap->stacks[NP_REFERENCE];
    double signal = 0;
    for (size_t p = 0; p < stack->plane_count; p++) {
        const float *reference = get_plane_data(heatmap, floats, NP_REFERENCE, p);
        const float *target = get_plane_data(heatmap, floats, NP_TARGET, p);
        errors[p].index = p;
        for (size_t i = 0; i < stack->rows * stack->columns; i++) {
            NP_TRY(np_poll_loop_cancel(ctx, (int64_t)(p * stack->rows * stack->columns + i)));
            double difference = get_abs_difference(reference[i], target[i]);
            errors[p].noise += difference * difference;
            errors[p].signal += isfinite(reference[i]) ? (double)reference[i] * reference[i] : 0;
        }
        signal += errors[p].signal;
    }
    double min_signal = min_energy_fraction * signal / (double)stack->plane_count;
    for (size_t p = 0; p < stack->plane_count; p++) {
        errors[p].rank = get_relative_error(errors[p].noise, fmax(errors[p].signal, min_signal));
    }
    return NNPAR_OK;
}

static int compare_plane_errors(const void *first, const void *second)
{
    const plane_error *a = first;
    const plane_error *b = second;
    if (a->rank != b->rank) {
        return a->rank > b->rank ? -1 : 1;
    }
    return (a->index > b->index) - (a->index < b->index);
}

static size_t get_ranked_index(size_t shown, size_t count)
{
    const size_t worst_count = NP_SHOWN_PLANES - 2;
    if (shown < worst_count || count <= NP_SHOWN_PLANES) {
        return shown;
    }
    return shown == worst_count ? NP_MAX(count / 2, worst_count) : count - 1;
}

static nnpar_status select_planes_by_error(nnpar_context *ctx, nnpar_tensor *const *floats,
                                           np_heatmap *heatmap)
{
    size_t count = heatmap->stacks[NP_REFERENCE].plane_count;
    NP_AUTO_FREE plane_error *errors = nullptr;
    NP_NEW(ctx, errors, count);
    NP_TRY(measure_planes(ctx, floats, heatmap, errors));
    heatmap->planes_per_bar = count_blocks(count, NP_MAX_BARS);
    heatmap->bar_count = count_blocks(count, heatmap->planes_per_bar);
    for (size_t p = 0; p < count; p++) {
        float *bar = &heatmap->bars[p / heatmap->planes_per_bar];
        *bar = fmaxf(*bar, (float)errors[p].rank);
    }
    qsort(errors, count, sizeof *errors, compare_plane_errors);
    for (size_t i = 0; i < heatmap->plane_count; i++) {
        const plane_error *chosen = &errors[get_ranked_index(i, count)];
        heatmap->planes[i].index = chosen->index;
        heatmap->planes[i].error = get_relative_error(chosen->noise, chosen->signal);
    }
    return NNPAR_OK;
}

static nnpar_status fill_heatmap(nnpar_context *ctx, const np_snapshot_source *source,
                                 nnpar_tensor **floats, np_heatmap *heatmap)
{
    const float *x[NP_SIDES];
    size_t counts[NP_SIDES];
    size_t planes = SIZE_MAX;
    for (size_t side = 0; side < NP_SIDES; side++) {
        NP_TRY(
            np_tensor_convert(ctx, nullptr, source->tensors[side], NNPAR_FLOAT32, &floats[side]));
        np_plane_stack stack = get_plane_stack(&floats[side]->shape);
        heatmap->shapes[side] = floats[side]->shape;
        heatmap->stacks[side] = stack;
        heatmap->rasters[side] = np_fit_raster(stack.rows, stack.columns, NP_MAX_CELLS);
        planes = NP_MIN(planes, stack.plane_count);
        x[side] = floats[side]->data;
        counts[side] = floats[side]->count;
    }
    heatmap->value = source->value;
    heatmap->comparable =
        np_are_shapes_equal(&floats[NP_REFERENCE]->shape, &floats[NP_TARGET]->shape);
    heatmap->plane_count = NP_MIN(planes, NP_SHOWN_PLANES);
    for (size_t i = 0; i < heatmap->plane_count; i++) {
        heatmap->planes[i].index = i * planes / heatmap->plane_count;
        heatmap->planes[i].error = NAN;
    }
    NP_TRY(heatmap->comparable ? select_planes_by_error(ctx, floats, heatmap) : NNPAR_OK);
    for (size_t i = 0; i < heatmap->plane_count; i++) {
        NP_TRY(draw_plane(ctx, source, floats, heatmap, &heatmap->planes[i]));
    }
    NP_TRY(compute_histogram(ctx, x, counts, &heatmap->histogram));
    if (source->range_count == 1) {
        heatmap->histogram.quantization_range = source->ranges[0];
    }
    if (heatmap->comparable && source->value->is_output) {
        NP_TRY(np_draw_class_map(ctx, source, floats, heatmap));
    }
    return NNPAR_OK;
}

nnpar_status np_create_heatmap(nnpar_context *ctx, const np_snapshot_source *source,
                               np_heatmap **out)
{
    *out = nullptr;
    for (size_t side = 0; side < NP_SIDES; side++) {
        const nnpar_tensor *tensor = source->tensors[side];
        if (!tensor || tensor->count == 0 || np_sequence_get_items(tensor)) {
            return NNPAR_OK;
        }
    }
    NP_AUTO_FREE np_heatmap *heatmap = nullptr;
    NP_NEW(ctx, heatmap, 1);
    nnpar_tensor *floats[NP_SIDES] = {0};
    nnpar_status status = fill_heatmap(ctx, source, floats, heatmap);
    nnpar_tensor_free(floats[NP_REFERENCE]);
    nnpar_tensor_free(floats[NP_TARGET]);
    NP_TRY(status);
    *out = NP_STEAL(heatmap);
    return NNPAR_OK;
}

/* A fixed-size, downsampled copy of a reference and a target tensor, for the HTML report. */
#ifndef NP_HEATMAP_HEATMAP_H
#define NP_HEATMAP_HEATMAP_H

#include "graph/graph.h"

enum {
    NP_REFERENCE,
    NP_TARGET,
    NP_SIDES
};

enum {
    NP_SHOWN_PLANES = 6,
    NP_MAX_CELLS = 4096,
    NP_MAX_CLASS_CELLS = 16384,
    NP_NO_CLASS = UINT16_MAX,
    NP_BINS = 96,
    NP_MAX_BARS = 256
};

/* A tensor viewed as a stack of planes, indexed by its first `leading_axes` axes. */
typedef struct np_plane_stack {
    int leading_axes;
    size_t plane_count;
    size_t rows;
    size_t columns;
} np_plane_stack;

/* The dimensions of a downsampled plane, with one cell per block of elements. */
typedef struct np_raster {
    size_t rows;
    size_t columns;
    size_t block_rows;
    size_t block_columns;
} np_raster;

typedef struct np_quantization_range {
    double scale;
    double min;
    double max;
} np_quantization_range;

typedef struct np_histogram {
    double min; /* of the finite values of both sides; NaN if there is none */
    double max;
    uint64_t counts[NP_SIDES][NP_BINS];
    uint64_t nonfinite[NP_SIDES];
    np_quantization_range
        quantization_range; /* the target's; the scale is 0 unless it is uniform */
} np_histogram;

typedef struct np_plane {
    size_t index;
    double error; /* relative; infinite where NaN or Inf differ, and NaN where shapes do */
    /* Each cell is the element of its block with the max difference. A mean would hide outliers. */
    float cells[NP_SIDES][NP_MAX_CELLS];
    np_histogram histogram;
} np_plane;

typedef struct np_class_map {
    np_raster raster; /* 0 rows unless the tensor is a class map */
    uint16_t cells[NP_SIDES][NP_MAX_CLASS_CELLS];
    size_t position_count;
    size_t changed_count; /* of all positions, drawn or not */
} np_class_map;

typedef struct np_heatmap {
    const nnpar_value *value;
    double error;    /* the ranking key in a snapshot set */
    size_t sample;   /* the sample index */
    bool comparable; /* the shapes are equal */
    np_shape shapes[NP_SIDES];
    np_plane_stack stacks[NP_SIDES];
    np_raster rasters[NP_SIDES];
    np_plane planes[NP_SHOWN_PLANES]; /* the worst ones, then the median and the best */
    size_t plane_count;
    float bars[NP_MAX_BARS]; /* the max error of each group of planes */
    size_t bar_count;
    size_t planes_per_bar;
    np_histogram histogram;
    np_class_map classes;
} np_heatmap;

typedef struct np_snapshot_source {
    const nnpar_value *value;
    const nnpar_tensor *tensors[NP_SIDES];
    const np_quantization_range *ranges; /* of the target: one, or one per index of axis 1 */
    size_t range_count;                  /* 0 if the target is not quantized */
} np_snapshot_source;

/* The caller frees `*out` with np_free(). It is NULL for a missing or empty tensor or a sequence.
 */
nnpar_status np_create_heatmap(nnpar_context *ctx, const np_snapshot_source *source,
                               np_heatmap **out);

np_raster np_fit_raster(size_t rows, size_t columns, size_t max_cells);

/* class_map.c: if the value contains class maps, draws the one with the most changed positions.
 * `floats` are the tensors of `source`, converted to float32. */
nnpar_status np_draw_class_map(nnpar_context *ctx, const np_snapshot_source *source,
                               nnpar_tensor *const *floats, np_heatmap *heatmap);

#endif

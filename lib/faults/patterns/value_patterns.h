/* Fault patterns whose settings are inferred from values. Each np_add_*() function appends one
 * hypothesis. Arrays in the settings must be in the list's arena. */
#ifndef NP_FAULTS_PATTERNS_VALUE_PATTERNS_H
#define NP_FAULTS_PATTERNS_VALUE_PATTERNS_H

#include "faults/graph_edit.h"

/* value_patterns.c */

/* Runs the node, and allocates another output 0. `*original` is its float32 result, and is owned by
 * `patched->temporaries`. `shape` is the shape that it must have, or NULL. */
nnpar_status np_run_for_rewrite(np_patched_call *patched, const np_shape *shape,
                                const nnpar_tensor **original);

/* Adds `hypothesis` with a copy of `size` bytes of its settings, and frees `detail`. */
void np_add_value_hypothesis(np_fault_hypothesis_list *list, np_fault_hypothesis hypothesis,
                             size_t size, np_text *detail);

/* Sets `parameters.values` to a copy of `values`, and adds them to the last hypothesis. */
void np_add_fitted_values(np_fault_hypothesis_list *list, np_fit_parameters parameters,
                          const double *values);

/* Appends `noun` and the ranges of set flags, such as "rows 2, 5 to 7". */
void np_append_index_ranges(np_text *text, const char *noun, const bool *flags, int64_t count);

/* Returns "channel", "row", "column", "batch item" or "position". */
const char *np_get_slice_noun(int rank, int axis);

/* Advances `coordinates` to the next element of `shape`, in row-major order. */
static inline void np_advance_coordinates(const np_shape *shape, int64_t *coordinates)
{
    for (int axis = shape->rank - 1; axis >= 0 && ++coordinates[axis] == shape->dims[axis];
         axis--) {
        coordinates[axis] = 0;
    }
}

/* index_map.c: tensor.permutation */

constexpr int NP_MAX_LAYOUT_DIGITS = NNPAR_MAX_RANK + 3;

/* A coordinate c on `axis` adds c / step % length * stride to an element's offset. */
typedef struct np_layout_digit {
    int axis;
    int64_t length;
    int64_t step;
    int64_t stride;
} np_layout_digit;

/* The digits are in descending order of stride. Axes of length 1 have none. */
typedef struct np_buffer_layout {
    np_shape shape;
    int digit_count;
    np_layout_digit digits[NP_MAX_LAYOUT_DIGITS];
} np_buffer_layout;

/* A buffer is written in one layout and read in another. Padding reads as 0. */
typedef struct np_layout_mismatch {
    np_buffer_layout written;
    np_buffer_layout read;
    bool writes_input; /* the buffer holds the node's input 0, not its result */
} np_layout_mismatch;

/* Index i on an axis holds the model's index sources[axis][i], or 0 if that is -1. */
typedef struct np_axis_map {
    np_shape shape;
    const int64_t *sources[NNPAR_MAX_RANK]; /* NULL for an unchanged axis */
} np_axis_map;

void np_add_layout_mismatch(np_fault_hypothesis_list *list, const np_layout_mismatch *mismatch);
void np_add_axis_map(np_fault_hypothesis_list *list, const np_axis_map *map);

/* index_map_text.c */
void np_describe_layout_mismatch(np_text *text, const np_layout_mismatch *mismatch);
void np_describe_axis_map(np_text *text, const np_axis_map *map);

/* buffer_layout.c */

np_buffer_layout np_make_dense_layout(const np_shape *shape, bool is_channels_last);
/* Splits a digit into an outer one and an inner one of length `block`, padding the last block. */
np_buffer_layout np_split_layout_digit(np_buffer_layout layout, int index, int64_t block);
/* Moves a digit to the position `to`, and packs the layout. */
np_buffer_layout np_move_layout_digit(np_buffer_layout layout, int from, int to);
int64_t np_get_layout_offset(const np_buffer_layout *layout, const int64_t *coordinates);
/* Returns the row-major index of the element at `offset`, or -1 for padding. */
int64_t np_get_layout_element(const np_buffer_layout *layout, int64_t offset);

/* constant_fill.c: tensor.constant_fill */

/* The elements in the box from `begin` up to `end`. If any of `slices` is set, only those that lie
 * in a flagged slice; if `tail_start` is, only those from that buffer offset on. */
typedef struct np_fill_region {
    np_shape shape;
    int64_t begin[NNPAR_MAX_RANK];
    int64_t end[NNPAR_MAX_RANK];
    const bool *slices[NNPAR_MAX_RANK];
    int64_t tail_start;
    bool is_channels_last; /* the layout of `tail_start` */
} np_fill_region;

np_fill_region np_make_full_region(const np_shape *shape);
/* `value` is a fit parameter unless it is 0. */
void np_add_constant_fill(np_fault_hypothesis_list *list, const np_fill_region *region,
                          double value);

/* pointwise.c: tensor.pointwise */

/* `op_type` is a static string: a unary operator, or "Relu6". */
void np_add_extra_activation(np_fault_hypothesis_list *list, const char *op_type);
/* The function is the identity on one side of `knot`, and has `slope` on the other. */
void np_add_knee(np_fault_hypothesis_list *list, bool is_upper, double knot, double slope);

/* From `start` on, y becomes slope * y + intercept. The first segment's start is ignored. */
typedef struct np_segment {
    double start;
    double slope;
    double intercept;
} np_segment;

void np_add_segments(np_fault_hypothesis_list *list, const np_segment *segments, size_t count);

/* Input 0 is replaced by (floor(x / step + phase) + shift) * step. */
typedef struct np_lookup_table {
    double phase;
    double shift;
} np_lookup_table;

void np_add_lookup_table(np_fault_hypothesis_list *list, np_lookup_table table, double step);

/* affine.c: tensor.affine */

typedef struct np_affine {
    int axis; /* -1 if all elements share the parameters */
    bool has_gain;
    bool has_offset;
} np_affine;

/* `values` holds the gains, then the offsets. */
void np_add_affine(np_fault_hypothesis_list *list, np_affine affine, const np_shape *shape,
                   const double *values);

/* reinterpret.c: tensor.reinterpret */

typedef struct np_reinterpretation {
    nnpar_dtype written;
    nnpar_dtype read;
    double scale; /* of a written integer type */
    double zero_point;
} np_reinterpretation;

/* `out` gets `count` values, of which those past the written bytes are 0. */
nnpar_status np_reinterpret_values(nnpar_context *ctx, const np_reinterpretation *settings,
                                   const float *values, size_t count, float *out);
void np_add_reinterpretation(np_fault_hypothesis_list *list, const np_reinterpretation *settings);

/* partial_conv.c: conv.partial_sum and conv.tile_boundary */

/* The terms of a sum: the slices of the axes from `begin` up to `end` of an input. */
typedef struct np_sum_terms {
    size_t input; /* 0 for input channels, 1 for a kernel's taps */
    int begin;
    int end;
    int64_t count;
    const bool *is_omitted; /* if NULL, each term has a gain as a fit parameter */
} np_sum_terms;

void np_add_partial_sum(np_fault_hypothesis_list *list, const np_sum_terms *terms);

/* Divides an axis of a Conv's input. */
typedef enum np_tiling_rule {
    NP_TILING_NONE,
    NP_TILING_BY_SIZE,      /* the last tile is shorter */
    NP_TILING_LONGER_FIRST, /* by count; the first tiles are longer by 1 */
    NP_TILING_ROUNDED_DOWN, /* by count; tile k starts at k * length / count */
    NP_TILING_RULE_COUNT
} np_tiling_rule;

typedef struct np_tiling {
    np_tiling_rule rules[NNPAR_MAX_SPATIAL];
    int64_t numbers[NNPAR_MAX_SPATIAL]; /* the size or the count */
} np_tiling;

/* Returns the first index of tile `tile`, or `length` if there is no such tile. */
int64_t np_get_tile_start(np_tiling_rule rule, int64_t number, int64_t length, int64_t tile);
void np_add_tiled_conv(np_fault_hypothesis_list *list, const np_tiling *tiling,
                       const np_shape *input_shape);

#endif

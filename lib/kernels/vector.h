/* Declares the SIMD loops of the fast tier. The files in vector/ are compiled once per instruction
 * set, and np_get_vector_table() selects the table for the running CPU. */
#ifndef NP_KERNELS_VECTOR_H
#define NP_KERNELS_VECTOR_H

#include "core/context.h"
#include "kernels/activation.h"

typedef enum np_arithmetic {
    NP_NOT_VECTORIZED = 0,
    NP_ADD,
    NP_SUBTRACT,
    NP_MULTIPLY,
    NP_DIVIDE,
    NP_MAXIMUM, /* these two propagate NaN */
    NP_MINIMUM,
    NP_PRELU
} np_arithmetic;

/* Sums of squares and products of a reference r and a target t, and their largest magnitudes. */
typedef struct np_moments {
    double error; /* of t - r */
    double reference;
    double target;
    double product;
    double max_error;
    double max_reference;
} np_moments;

constexpr size_t NP_RESIDUAL_SUM_COUNT = 7; /* the fields of np_slice_sums, in their order */
constexpr size_t NP_RESIDUAL_COLUMN_PADDING = 8;

/* The parameters and results of sum_residual(). */
typedef struct np_residual_run {
    double variance; /* of rounding to the actual tensor's scale */
    /* NULL, or one row for each sum, to which each element adds its term at its own index. */
    double *columns;
    size_t column_pitch; /* at least the element count plus NP_RESIDUAL_COLUMN_PADDING */
    double sums[NP_RESIDUAL_SUM_COUNT];
    double peak; /* these two maxima include their previous values */
    double max_reference;
} np_residual_run;

/* `height` rows of `width` floats. The source's elements are `from_step` apart. */
typedef struct np_rows {
    int64_t height;
    int64_t width;
    int64_t to_pitch;
    int64_t from_pitch;
    int64_t from_step;
    int64_t lookahead; /* the distance to the source that is prefetched */
} np_rows;

/* The window loops process full blocks, so their arrays must be padded to a multiple of this. */
constexpr int NP_VECTOR_BLOCK = 32;

enum {
    NP_CACHED_RUN = 2048, /* float count that stays in the L1 cache across loops */
    NP_SOFTMAX_COLUMNS = 128,
    NP_PANEL = 16,
    NP_WINOGRAD_POINTS = 36
};

/* c = a * b, where a is m by k and b is k by n. b is packed in panels of NP_PANEL columns; the last
 * panel must be fully readable. */
typedef struct np_panel_product {
    int64_t m;
    int64_t n;
    int64_t k;
    const float *a;
    int64_t a_pitch;
    const float *b;
    int64_t b_pitch;
    int64_t panel_step;
    float *c;
    int64_t c_pitch;
    const float *starts; /* added to each row of the product; may be NULL */
    /* Added to the product; may be NULL. It is c to accumulate, and a pitch of 0 repeats a row. */
    const float *partial_sums;
    int64_t partial_pitch;
    bool allows_reordering; /* the last columns may be summed in another order than the others */
    const np_epilogue *epilogue; /* may be NULL */
    float *y;                    /* the base of the array that contains c, for the epilogue */
    const int64_t *b_rows;       /* if set, the row offsets of b, instead of `b_pitch` */
    /* If set, the k by n source of the next product's b, which is prefetched during this one. */
    const float *next_b;
    int64_t next_pitch;
    int64_t next_panel_step;
} np_panel_product;

/* A window that reads a plane in place, with the same stride on both axes. Its kernel rows are
 * `row_step` apart in the input, and so are its output rows. */
typedef struct np_row_filter {
    int64_t height; /* output rows to compute */
    int64_t width;
    int64_t input_height;
    int64_t input_width;
    int64_t top; /* of the first window; negative in the padding */
    int64_t left;
    int64_t row_step;
    int64_t column_step; /* between kernel columns */
    int64_t kernel_height;
    int64_t kernel_width;
    int64_t stride;
    const float *padding_row; /* `input_width` zeros, or -Inf for a maximum */
    np_clamp clamp;
} np_row_filter;

/* The input and output indices of NP_PANEL tiles within a plane. */
typedef struct np_winograd_panel {
    int32_t sources[NP_WINOGRAD_POINTS][NP_PANEL];
    int32_t inside[NP_WINOGRAD_POINTS][NP_PANEL]; /* all ones, or 0 in the padding */
    /* Without dilation, a tile's rows are adjacent pixels, which are loaded and stored together. */
    int32_t origins[NP_PANEL]; /* of each tile's first input, which may be in the padding */
    int64_t min_origin;
    int64_t max_origin;
    int64_t x_pitch;
    int64_t y_pitch;
    int64_t x_lookahead; /* the distances to the pixels that are prefetched */
    int64_t y_lookahead;
    int32_t tile_targets[NP_PANEL]; /* of each tile's first output, or -1 if it is scattered */
    int32_t targets[16 * NP_PANEL]; /* of the scattered outputs */
    int32_t results[16 * NP_PANEL]; /* for each target: tile * 16 + pixel */
    int32_t result_count;
    int32_t is_output[16][NP_PANEL];           /* all ones, or 0 outside the output */
    float sizes[NP_WINOGRAD_POINTS][NP_PANEL]; /* magnitudes, summed over the channels so far */
} np_winograd_panel;

/* Histogram bins in ascending order of value. A magnitude's code is its bits shifted right by
 * `shift`, less `min_code`, and clamped. NaN and Inf get the index 2 * `bins_per_sign`. */
typedef struct np_bin_layout {
    int32_t shift;
    int32_t min_code;
    int32_t bins_per_sign;
} np_bin_layout;

typedef struct np_vector_table {
    void (*activate)(const np_activation *activation, const float *x, float *y, size_t count);
    /* Applies the epilogue to y[at] and on. */
    void (*finish)(const np_epilogue *epilogue, float *y, size_t at, size_t count);
    /* Each step is 0 or 1. */
    void (*combine)(np_arithmetic operation, const float *a, size_t a_step, const float *b,
                    size_t b_step, float *y, size_t count);
    /* y = (x - mean) * scale + offset */
    void (*rescale)(const float *x, float mean, float scale, float offset, float *y, size_t count);
    /* y = scale * round(x / scale), with ties to even, and the quantized value clamped to the
     * bounds. */
    void (*snap)(const float *x, float scale, float lowest, float highest, float *y, size_t count);
    /* Skips the elements at which either operand is NaN or Inf. */
    void (*sum_residual)(const float *expected, const float *actual, size_t count,
                         np_residual_run *run);
    /* y += scale * x */
    void (*accumulate)(const float *x, float scale, float *y, size_t count);
    void (*fill)(float value, float *y, size_t count);
    double (*sum)(const float *x, size_t count);
    np_moments (*moments)(const float *reference, const float *target, size_t count);
    void (*copy_rows)(const np_rows *rows, const float *from, float *to);
    /* y[i] = start + the sum over taps t of weights[t] * x[offsets[t] + i] */
    void (*window_sum)(const float *x, const int64_t *offsets, const float *weights, size_t taps,
                       float start, float *y, size_t count);
    void (*window_max)(const float *x, const int64_t *offsets, size_t taps, float *y, size_t count);
    /* Like window_sum, or window_max if `weights` is NULL, but loads each row once for all of its
     * windows. Returns false if it has no loop for the window, or if a maximum is over NaN. */
    bool (*filter_rows)(const np_row_filter *filter, const float *x, const float *weights,
                        float start, float *y);

    /* Row r, column c of `to` is row c, column r of `from`. It moves any 32 bits. */
    void (*transpose_block)(const float *from, int64_t from_pitch, float *to, int64_t to_pitch,
                            int64_t rows, int64_t columns);
    void (*softmax_row)(const float *x, float *y, size_t count);
    /* Down each of at most NP_SOFTMAX_COLUMNS columns. */
    void (*compute_softmax_columns)(const float *x, float *y, size_t rows, size_t pitch,
                                    size_t columns);
    double (*sum_squares)(const float *x, double mean, size_t count);

    /* Whether `multiply` was measured to beat OpenBLAS on the shapes of convolutions. */
    bool multiplies_faster;
    void (*multiply)(const np_panel_product *product);
    /* Copies k rows of n floats into panels that are k * NP_PANEL apart. */
    void (*pack_panels)(const float *from, int64_t pitch, int64_t k, int64_t n, float *to);
    /* The Winograd transforms use one vector for each of the 36 points, `step` apart. The output
     * transform returns false on NaN or Inf. */
    void (*transform_winograd_kernels)(const float *g, int64_t count, int64_t lookahead, float *u,
                                       int64_t step);
    void (*transform_winograd_input)(np_winograd_panel *panel, const float *x, bool can_load_rows,
                                     float *v, int64_t step);
    bool (*transform_winograd_output)(const np_winograd_panel *panel, const float *m, int64_t step,
                                      float bias, const np_clamp *clamp, float *y);
    /* Whether each window's magnitude is well above the rounding error of its tile. */
    bool (*winograd_is_even)(const np_winograd_panel *panel);

    /* Propagates NaN. `count` must be positive. */
    float (*find_extremum)(const float *x, size_t count, bool is_maximum);
    /* sums += x */
    void (*accumulate_doubles)(const float *x, double *sums, size_t count);
    /* y[i] = the sum over taps t of weights[t] * x[offsets[t] + i], for arrays without padding. */
    void (*blend_rows)(const float *x, const int64_t *offsets, const float *weights, size_t taps,
                       float *y, size_t count);
    /* y = ((x - mean) * scale + offset) * gains + biases. `biases` may be NULL. */
    void (*rescale_affine)(const float *x, float mean, float scale, float offset,
                           const float *gains, const float *biases, float *y, size_t count);
    /* These two equal np_quantize_value() and np_dequantize_value() on uint8 or int8. */
    void (*quantize_bytes)(const float *x, float scale, int32_t zero, bool is_signed, uint8_t *y,
                           size_t count);
    void (*dequantize_bytes)(const uint8_t *x, float scale, int32_t zero, bool is_signed, float *y,
                             size_t count);
    /* Extends the range to the finite values, and returns whether all values are finite. */
    bool (*extend_finite_range)(const float *x, size_t count, float *lowest, float *highest);
    void (*compute_bin_indices)(const np_bin_layout *layout, const float *x, int32_t *indices,
                                size_t count);
} np_vector_table;

const np_vector_table *np_get_vector_table(const nnpar_context *ctx);

#endif

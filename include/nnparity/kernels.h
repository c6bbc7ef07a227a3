/*
 * Direct access to the float32 kernels, as a reference for testing a toolchain's kernels.
 *
 * They have the semantics of the ONNX operators of the same names. A NULL `params` is equivalent to
 * a zero-initialized struct. Each call creates a new tensor.
 *
 * They are stateless, so threads may call them concurrently with separate contexts.
 */
#ifndef NNPARITY_KERNELS_H
#define NNPARITY_KERNELS_H

#include <nnparity/tensor.h>

#ifdef __cplusplus
extern "C" {
#endif

#define NNPAR_MAX_SPATIAL 3

/* The position of the channel axis in the input and output. Weights always use ONNX layout. */
typedef enum nnpar_layout {
    NNPAR_CHANNELS_FIRST = 0,
    NNPAR_CHANNELS_LAST = 1
} nnpar_layout;

typedef enum nnpar_auto_pad {
    NNPAR_PAD_EXPLICIT = 0,
    NNPAR_PAD_SAME_UPPER = 1,
    NNPAR_PAD_SAME_LOWER = 2,
    NNPAR_PAD_VALID = 3
} nnpar_auto_pad;

/* Sliding window parameters. Arrays have one entry per spatial axis. This struct will not grow. */
typedef struct nnpar_window {
    nnpar_layout layout;
    nnpar_auto_pad auto_pad;
    int64_t strides[NNPAR_MAX_SPATIAL];   /* 0 means 1 */
    int64_t dilations[NNPAR_MAX_SPATIAL]; /* 0 means 1 */
    int64_t pads_begin[NNPAR_MAX_SPATIAL];
    int64_t pads_end[NNPAR_MAX_SPATIAL];
} nnpar_window;

typedef struct nnpar_conv_params {
    size_t size;
    nnpar_window window;
    int64_t group;                             /* 0 means 1 */
    int64_t output_padding[NNPAR_MAX_SPATIAL]; /* ConvTranspose only */
    int64_t output_shape[NNPAR_MAX_SPATIAL];   /* ConvTranspose only; if set, determines the pads */
} nnpar_conv_params;

/* `weights` is [out, in / group, kernel...]. `bias` may be NULL. */
NNPAR_API nnpar_status nnpar_conv(nnpar_context *ctx, nnpar_tier tier,
                                  const nnpar_conv_params *params, const nnpar_tensor *x,
                                  const nnpar_tensor *weights, const nnpar_tensor *bias,
                                  nnpar_tensor **out);

/* `weights` is [in, out / group, kernel...]. `bias` may be NULL. */
NNPAR_API nnpar_status nnpar_conv_transpose(nnpar_context *ctx, nnpar_tier tier,
                                            const nnpar_conv_params *params, const nnpar_tensor *x,
                                            const nnpar_tensor *weights, const nnpar_tensor *bias,
                                            nnpar_tensor **out);

/* One step of RESA: x + alpha * relu(conv(roll(x))), where roll(x)[i] = x[(i + shift) mod n] along
 * one spatial axis, and the convolution is padded to keep the size. The four directions are the
 * two axes with either sign of shift. */
typedef struct nnpar_shift_aggregate_params {
    size_t size;
    nnpar_layout layout;
    size_t spatial_axis; /* in two dimensions, 0 shifts rows and 1 shifts columns */
    int64_t shift;
    float alpha; /* has no default */
} nnpar_shift_aggregate_params;

/* `weights` is [channels, channels, kernel...], such as 1x9 or 9x1. `bias` may be NULL. */
NNPAR_API nnpar_status nnpar_shift_aggregate(nnpar_context *ctx, nnpar_tier tier,
                                             const nnpar_shift_aggregate_params *params,
                                             const nnpar_tensor *x, const nnpar_tensor *weights,
                                             const nnpar_tensor *bias, nnpar_tensor **out);

typedef enum nnpar_resize_mode {
    NNPAR_RESIZE_NEAREST = 0,
    NNPAR_RESIZE_LINEAR = 1,
    NNPAR_RESIZE_CUBIC = 2
} nnpar_resize_mode;

typedef enum nnpar_resize_coordinates {
    NNPAR_COORDINATES_HALF_PIXEL = 0,
    NNPAR_COORDINATES_HALF_PIXEL_SYMMETRIC = 1,
    NNPAR_COORDINATES_PYTORCH_HALF_PIXEL = 2,
    NNPAR_COORDINATES_ALIGN_CORNERS = 3,
    NNPAR_COORDINATES_ASYMMETRIC = 4,
    NNPAR_COORDINATES_TF_HALF_PIXEL_FOR_NN = 5,
    NNPAR_COORDINATES_TF_CROP_AND_RESIZE = 6
} nnpar_resize_coordinates;

typedef enum nnpar_resize_rounding {
    NNPAR_ROUND_PREFER_FLOOR = 0,
    NNPAR_ROUND_PREFER_CEIL = 1,
    NNPAR_ROUND_FLOOR = 2,
    NNPAR_ROUND_CEIL = 3,
    NNPAR_ROUND_OPSET_10 =
        4 /* with NNPAR_COORDINATES_ASYMMETRIC: floor to upsample, ceil to downsample */
} nnpar_resize_rounding;

/* Arrays have one entry per input axis, so any layout works. An axis is resized to `sizes` if set,
 * else by `scales` if set, and is otherwise unchanged. */
typedef struct nnpar_resize_params {
    size_t size;
    nnpar_resize_mode mode;
    nnpar_resize_coordinates coordinates;
    nnpar_resize_rounding rounding;
    int antialias;
    int exclude_outside;
    int has_cubic_coefficient; /* if 0, the coefficient is -0.75 */
    float cubic_coefficient;
    float extrapolation_value;
    int64_t sizes[NNPAR_MAX_RANK];
    double scales[NNPAR_MAX_RANK];   /* with a size, still used to map coordinates */
    float roi_start[NNPAR_MAX_RANK]; /* NNPAR_COORDINATES_TF_CROP_AND_RESIZE only */
    float roi_end[NNPAR_MAX_RANK];   /* same mode; set it on every resized axis */
} nnpar_resize_params;

NNPAR_API nnpar_status nnpar_resize(nnpar_context *ctx, nnpar_tier tier,
                                    const nnpar_resize_params *params, const nnpar_tensor *x,
                                    nnpar_tensor **out);

/* The next two only copy elements, so they accept any dtype and have no `tier`. */

/* `repeats` has an entry for each axis. */
NNPAR_API nnpar_status nnpar_tile(nnpar_context *ctx, const nnpar_tensor *x, const int64_t *repeats,
                                  size_t count, nnpar_tensor **out);

/* If `axes` is NULL, removes every axis of length 1. */
NNPAR_API nnpar_status nnpar_squeeze(nnpar_context *ctx, const nnpar_tensor *x, const int64_t *axes,
                                     size_t count, nnpar_tensor **out);

#ifdef __cplusplus
}
#endif

#endif

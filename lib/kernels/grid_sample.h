/* Interpolates images at fractional coordinates. Tensors are channels-first float32 or double, with
 * validated shapes. Sums are accumulated in double. */
#ifndef NP_KERNELS_GRID_SAMPLE_H
#define NP_KERNELS_GRID_SAMPLE_H

#include "core/tensor.h"
#include "kernels/window.h"

typedef enum np_sample_mode {
    NP_SAMPLE_LINEAR,
    NP_SAMPLE_NEAREST,
    NP_SAMPLE_CUBIC
} np_sample_mode;

/* The padding mode for out-of-bounds coordinates. */
typedef enum np_sample_padding {
    NP_SAMPLE_ZEROS,
    NP_SAMPLE_BORDER,
    NP_SAMPLE_REFLECTION
} np_sample_padding;

typedef struct np_sampler {
    np_sample_mode mode;
    np_sample_padding padding;
    bool align_corners; /* the image ends at the centers of its outer pixels, not at their edges */
} np_sampler;

enum {
    NP_MAX_AXIS_TAPS = 4,
    NP_MAX_STENCIL_TAPS = NP_MAX_AXIS_TAPS * NP_MAX_AXIS_TAPS * NP_MAX_AXIS_TAPS
};

/* The pixel indices and weights of one sample, shared by all channels. */
typedef struct np_stencil {
    int count;
    int64_t pixels[NP_MAX_STENCIL_TAPS];
    double weights[NP_MAX_STENCIL_TAPS];
} np_stencil;

/* `point` has a position in pixels for each spatial axis of `image`, which has three at most. */
void np_compute_stencil(const np_sampler *sampler, const np_shape *image, const double *point,
                        np_stencil *stencil);

/* One weighted pixel of the channel that starts at element `plane`. */
static inline double np_get_stencil_term(const np_stencil *stencil, int tap, const nnpar_tensor *x,
                                         int64_t plane)
{
    int64_t at = plane + stencil->pixels[tap];
    return stencil->weights[tap] * (x->dtype == NNPAR_FLOAT32 ? ((const float *)x->data)[at]
                                                              : ((const double *)x->data)[at]);
}

static inline double np_apply_stencil(const np_stencil *stencil, const nnpar_tensor *x,
                                      int64_t plane)
{
    double total = 0;
    for (int tap = 0; tap < stencil->count; tap++) {
        total += np_get_stencil_term(stencil, tap, x, plane);
    }
    return total;
}

/* Rounds to the tensor's precision. Extra precision could select a different pixel when a
 * coordinate is truncated to an integer. */
static inline double np_round_to_precision(const nnpar_tensor *tensor, double value)
{
    return tensor->dtype == NNPAR_FLOAT32 ? (float)value : value;
}

/* `grid` holds points from -1 to 1, with the last axis of the image first. */
void np_run_grid_sample(nnpar_context *ctx, const np_sampler *sampler, const nnpar_tensor *x,
                        const nnpar_tensor *grid, nnpar_tensor *y);

/* Fills `grid` with normalized coordinates transformed by each matrix in `theta`. */
void np_compute_affine_grid(bool align_corners, const nnpar_tensor *theta, nnpar_tensor *grid);

/* The im2col of a deformable convolution, with shape [batch, channels, taps, pixels]. */
typedef struct np_deformation {
    const np_window *window;
    int64_t groups; /* of channels that share their offsets */
    const nnpar_tensor *x;
    const nnpar_tensor *offsets;
    const nnpar_tensor *mask; /* may be NULL */
    nnpar_tensor *columns;
} np_deformation;

void np_compute_deformed_columns(nnpar_context *ctx, np_deformation *job);

#endif

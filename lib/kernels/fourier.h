/* Computes discrete Fourier transforms of any length, in double. */
#ifndef NP_KERNELS_FOURIER_H
#define NP_KERNELS_FOURIER_H

#include "kernels/axis_loop.h"

/* The last axis of both tensors is [real] or [real, imaginary]. */
typedef struct np_fourier {
    int axis;       /* of the input */
    int64_t length; /* transform length; the input is truncated or zero-padded */
    int64_t bins;   /* output bin count */
    int64_t frames; /* transforms along each line, which start `hop` apart */
    int64_t hop;
    bool inverse;
    bool onesided; /* an inverse then completes its input by conjugate symmetry */
} np_fourier;

/* `window`, which may be NULL, has `length` weights. */
nnpar_status np_compute_dft(nnpar_context *ctx, const np_fourier *fourier, const nnpar_tensor *x,
                            const nnpar_tensor *window, nnpar_tensor *y);

#endif

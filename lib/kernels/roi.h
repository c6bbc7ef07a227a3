/* Pooling regions of an image into a fixed number of bins. */
#ifndef NP_KERNELS_ROI_H
#define NP_KERNELS_ROI_H

#include "core/tensor.h"

/* Pairs are (height, width), in feature map pixels. */
typedef struct np_region {
    int64_t image;
    double start[2];
    double size[2];
    int64_t samples[2]; /* in each bin; for np_run_roi_align() only */
} np_region;

typedef struct np_roi_job {
    const np_region *regions;
    bool maximum; /* np_run_roi_align() uses the max weighted pixel instead of the average */
    const nnpar_tensor *x;
    nnpar_tensor *y; /* [regions, channels, height, width] */
} np_roi_job;

/* Pools bilinearly interpolated samples. */
nnpar_status np_run_roi_align(nnpar_context *ctx, const np_roi_job *job);

/* Outputs the maximum of the pixels that each bin overlaps, or 0 for an empty bin. */
nnpar_status np_run_roi_max_pool(nnpar_context *ctx, const np_roi_job *job);

#endif

/*
 * Calibration statistics: the range and histogram of each tensor, and the range of its channels.
 *
 * Samples are added one at a time, in constant memory. Ranges do not depend on sample order or on
 * merging. Tensors are identified by name.
 *
 * Create statistics, add samples, and then use them in an nnpar_device or save them. Updates are
 * not thread-safe: collect statistics per thread and merge them.
 */
#ifndef NNPARITY_STATISTICS_H
#define NNPARITY_STATISTICS_H

#include <nnparity/feed.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct nnpar_statistics nnpar_statistics;

/* The method that computes a range from the observed values. */
typedef enum nnpar_calibration {
    NNPAR_CALIBRATION_DEFAULT = 0, /* the backend's default, or else min-max */
    NNPAR_CALIBRATION_MIN_MAX = 1,
    NNPAR_CALIBRATION_PERCENTILE = 2, /* 99.99 by default, at each end */
    NNPAR_CALIBRATION_MSE = 3         /* minimizes the squared quantization error */
} nnpar_calibration;

/* Samples that are loaded on demand, possibly more than once. */
typedef struct nnpar_sample_source {
    size_t size;
    void *user;
    size_t count;
    /* Fills an empty feed, whose graph has the model's inputs. Returns 0 for success. */
    int (*load)(void *user, nnpar_context *ctx, size_t index, nnpar_feed *feed);
} nnpar_sample_source;

NNPAR_API nnpar_status nnpar_statistics_new(nnpar_context *ctx, nnpar_statistics **out);
NNPAR_API void nnpar_statistics_free(nnpar_statistics *statistics);

/* Runs the feed's graph, and records its inputs and every float tensor that depends on them. */
NNPAR_API nnpar_status nnpar_statistics_add(nnpar_context *ctx, nnpar_statistics *statistics,
                                            const nnpar_feed *feed);

/* Calls nnpar_statistics_add() for each sample. */
NNPAR_API nnpar_status nnpar_statistics_add_samples(nnpar_context *ctx,
                                                    nnpar_statistics *statistics,
                                                    const nnpar_graph *graph,
                                                    const nnpar_sample_source *samples);

/* Sets the channel axis for the two functions above: 1 by default, -1 for channels-last. A tensor
 * without that axis has no per-channel statistics. */
NNPAR_API void nnpar_statistics_set_axis(nnpar_statistics *statistics, int axis);

/* Records one float tensor with channel axis `axis`, which may be negative. */
NNPAR_API nnpar_status nnpar_statistics_add_tensor(nnpar_context *ctx, nnpar_statistics *statistics,
                                                   const char *name, const nnpar_tensor *tensor,
                                                   int axis);

NNPAR_API nnpar_status nnpar_statistics_merge(nnpar_context *ctx, nnpar_statistics *statistics,
                                              const nnpar_statistics *other);

/* Writes a versioned NumPy archive atomically. `path` must end in .npz. */
NNPAR_API nnpar_status nnpar_statistics_save(nnpar_context *ctx, const nnpar_statistics *statistics,
                                             const char *path);
NNPAR_API nnpar_status nnpar_statistics_load(nnpar_context *ctx, const char *path,
                                             nnpar_statistics **out);

/* Returns tensor names in insertion order, or NULL if `index` is out of range. */
NNPAR_API const char *nnpar_statistics_name(const nnpar_statistics *statistics, size_t index);

typedef struct nnpar_tensor_statistics {
    size_t size;
    uint64_t sample_count;
    uint64_t finite_count;
    uint64_t nonfinite_count;
    double lowest; /* the calibrated range of the finite values */
    double highest;
    int axis;
    size_t channel_count;        /* 0 if there is no such axis, or its length varied */
    const float *channel_lowest; /* per-channel min and max; valid until the next update */
    const float *channel_highest;
} nnpar_tensor_statistics;

/* Set `out->size` first. `percentile` may be 0. A range that isn't min/max comes from a histogram
 * whose bins are at most 1/32 of their values wide. */
NNPAR_API nnpar_status nnpar_statistics_describe(nnpar_context *ctx,
                                                 const nnpar_statistics *statistics,
                                                 const char *name, nnpar_calibration method,
                                                 double percentile, nnpar_tensor_statistics *out);

#ifdef __cplusplus
}
#endif

#endif

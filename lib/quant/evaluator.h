/* The quantization evaluator: a calibrated simulation, and cached samples with their float outputs.
 * To test a change, set the simulation's overrides and evaluate again. */
#ifndef NP_QUANT_EVALUATOR_H
#define NP_QUANT_EVALUATOR_H

#include "backends/simulation.h"
#include "tasks/evaluation.h"

/* Keeps the float outputs of a source's samples, up to a size limit. Zero-initialized means empty.
 */
typedef struct np_output_cache {
    nnpar_tensor **tensors; /* by sample and output */
    size_t count;
    size_t byte_count;
} np_output_cache;

void np_output_cache_clear(np_output_cache *cache);

/* The samples first, first + stride, and so on. A stride of 0 means 1. */
typedef struct np_sample_range {
    const nnpar_sample_source *source;
    size_t first;
    size_t count;
    size_t stride;
    np_output_cache *cache; /* for `source`; may be NULL */
    const size_t *indices;  /* if set, replaces `first` and `stride` */
} np_sample_range;

static inline size_t np_get_sample_index(const np_sample_range *range, size_t position)
{
    return range->indices ? range->indices[position]
                          : range->first + position * NP_MAX(range->stride, 1);
}

static inline nnpar_status np_load_range_sample(nnpar_context *ctx, const np_sample_range *range,
                                                size_t position, const nnpar_graph *graph,
                                                nnpar_feed **out)
{
    return np_load_sample(ctx, range->source, np_get_sample_index(range, position), graph, out);
}

typedef struct np_evaluator np_evaluator;

typedef struct np_evaluator_options {
    const nnpar_graph *graph; /* from np_prepare_for_device(), or a later pass */
    const nnpar_backend *backend;
    np_sample_range calibration;
    np_sample_range evaluation; /* subsampled evenly if it exceeds the cache */
    nnpar_calibration method;
    double percentile;
    const nnpar_statistics *statistics; /* if set, replaces `calibration`; borrowed */
    size_t max_samples;                 /* to evaluate; 0 for the default */
    size_t max_classifier_samples;      /* replaces it if the first output is class scores */
    /* If set, its float model gives the expected outputs. It must outlive this evaluator, and have
     * the same outputs. */
    np_evaluator *reference;
    const nnpar_task_options *tasks; /* may be NULL; ignored with `reference` */
} np_evaluator_options;

typedef struct np_evaluator_sample {
    size_t position; /* in the range that it was loaded from */
    nnpar_feed *feed;
    nnpar_tensor **outputs; /* in float, in the graph's order */
} np_evaluator_sample;

struct np_evaluator {
    nnpar_context *ctx;
    np_evaluator *reference; /* may be NULL */
    np_simulation simulation;
    nnpar_statistics *owned_statistics; /* read `simulation.statistics` */
    np_sample_range evaluation;         /* its source is valid only as long as the request's is */
    np_evaluator_sample *samples;       /* the cached subset of `evaluation` */
    size_t sample_count;
    np_output_task *tasks; /* by output */
    nnpar_tensor **values; /* scratch tensors of a run, by value index */
};

/* Folds constants and normalizations, as toolchains do. Rejects a quantized model. */
nnpar_status np_prepare_for_device(nnpar_context *ctx, const nnpar_graph *graph, nnpar_graph **out);

/* Calibrates, and runs the float model. `evaluator` must be zero-initialized, must be cleared even
 * on failure, and must not be moved. */
nnpar_status np_evaluator_open(nnpar_context *ctx, const np_evaluator_options *options,
                               np_evaluator *evaluator);
void np_evaluator_clear(np_evaluator *evaluator);

/* Updates the simulation, and runs it on the first `sample_count` samples, or with SIZE_MAX on
 * all. `quality` is zero-initialized or reused, and must be cleared. */
nnpar_status np_evaluator_run(np_evaluator *evaluator, size_t sample_count, np_quality *quality);

/* Like np_evaluator_run(), on every sample of `range`. Loads one sample at a time. */
nnpar_status np_evaluator_run_range(np_evaluator *evaluator, const np_sample_range *range,
                                    np_quality *quality);

/* Loads a sample, and runs the float model. `sample` must be cleared even on failure. */
nnpar_status np_evaluator_load_sample(np_evaluator *evaluator, const np_sample_range *range,
                                      size_t position, np_evaluator_sample *sample);
void np_evaluator_clear_sample(const np_evaluator *evaluator, np_evaluator_sample *sample);

/* Accumulates the outputs in `values` into `quality`. Call np_quality_begin() first. */
nnpar_status np_evaluator_accumulate_quality(const np_evaluator *evaluator,
                                             const np_evaluator_sample *sample,
                                             nnpar_tensor *const *values, np_quality *quality);

/* Runs the simulation on `sample`, and adds it as sample `index`. See np_evaluation_add(). */
nnpar_status np_evaluator_add_to_evaluation(np_evaluator *evaluator,
                                            const np_evaluator_sample *sample, size_t index,
                                            np_evaluation *evaluation, np_output_quality *results);

/* Sets the override of every tensor and parameter. */
void np_evaluator_set_overrides(np_evaluator *evaluator, const np_quant_override *override);

#endif

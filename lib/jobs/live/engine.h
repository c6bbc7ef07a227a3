/* Declares the wrapper around the caller's runner and the storage for its outputs. */
#ifndef NP_JOBS_LIVE_ENGINE_H
#define NP_JOBS_LIVE_ENGINE_H

#include "jobs/live/run_cache.h"
#include "jobs/samples/comparison_set.h"

#include <nnparity/runner.h>

/* Tensors that the engine computed, indexed by value of `graph`. Zero-initialized means empty. */
typedef struct np_engine_outputs {
    const nnpar_graph *graph;
    nnpar_tensor **tensors;
} np_engine_outputs;

typedef struct np_engine {
    nnpar_context *ctx;
    nnpar_runner runner;
    size_t run_count;
    np_run_cache *cache; /* may be NULL */
} np_engine;

/* Runs the feed's graph and stores its outputs, matched by name, in `engine_outputs`, which has
 * only `graph` set or is from an earlier run. Returns NNPAR_CALLBACK_FAILED if the engine fails. */
nnpar_status np_engine_run(np_engine *engine, const nnpar_feed *feed,
                           np_engine_outputs *engine_outputs);

/* Like np_engine_run(), for a model derived from the feed's graph. Inputs that are intermediate
 * tensors are read from `engine_outputs`; a missing one also returns NNPAR_CALLBACK_FAILED. */
nnpar_status np_engine_run_derived(np_engine *engine, const nnpar_feed *feed,
                                   const nnpar_graph *model, np_engine_outputs *engine_outputs);

void np_engine_outputs_clear(np_engine_outputs *engine_outputs);

/* Creates a dump that retains the tensors, so it may outlive `engine_outputs`. */
nnpar_status np_engine_outputs_create_dump(nnpar_context *ctx,
                                           const np_engine_outputs *engine_outputs,
                                           bool outputs_only, nnpar_dump **out);

/* 0 if either tensor is NULL, and infinite if the shapes or the NaNs differ. */
nnpar_status np_measure_relative_difference(nnpar_context *ctx, const nnpar_tensor *first,
                                            const nnpar_tensor *second,
                                            double *relative_difference);

/* Computes the relative difference of `value` between two runs; 0 if either tensor is missing. */
nnpar_status np_measure_output_difference(nnpar_context *ctx, const np_engine_outputs *a,
                                          const np_engine_outputs *b, const nnpar_value *value,
                                          double *relative_difference);

#endif

/* Compares one sample with one stage of a converted model, as a part of a comparison set. */
#ifndef NP_JOBS_SAMPLES_CONVERTED_SAMPLE_H
#define NP_JOBS_SAMPLES_CONVERTED_SAMPLE_H

#include "jobs/converted/converted.h"
#include "jobs/samples/comparison_set.h"

/* Sets the feed, the dump and the comparison of `result`. The first two belong to `*run`, which
 * the caller frees also after a failure. The request's context and options are those of the set. */
nnpar_status np_compare_converted_sample(np_comparison_set *comparison_set,
                                         np_converted_request request, double time_fraction,
                                         np_converted_run **run, np_sample_result *result);

#endif

/* Fails each allocation of a job in turn. The job must return an error or tolerate the failure,
 * leak nothing, and produce the expected result on retry with the same context and objects. */
#ifndef TEST_SUPPORT_ALLOCATION_JOB_H
#define TEST_SUPPORT_ALLOCATION_JOB_H

#include "support.h"

/* State shared by the steps of a job. A retried step replaces its previous results. */
typedef struct {
    fixture *f;
    nnpar_context *ctx;
    const char *input_path;
    nnpar_tensor *tensor;
    nnpar_builder *builder;
    nnpar_graph *graph;
    nnpar_feed *feed;
    nnpar_shapes *shapes;
    nnpar_session *session;
    nnpar_dump_writer *writer;
    nnpar_dump *dump;
    nnpar_comparison *comparison;
    const char *dump_name; /* relative to the fixture's directory */
    bool faulty;           /* inject a faulty layer into the dump */
    bool is_float16_nhwc;  /* write the dump as float16 NHWC */
    nnpar_status observer_status;
    uint64_t digest; /* of results that were already freed */
} job_state;

typedef nnpar_status job_step(job_state *state);

typedef struct {
    const char *name;
    const char *input_path; /* model or dump path, if required */
    job_step *steps[8];     /* the last is under test; the others are setup */
} job;

#define FREE_AND_RESET(release, object) (release(object), (object) = nullptr)

#define HEADS CASES "squeeze_heads.onnx"

/* Runs a test for each job, and returns the number that failed. */
int run_allocation_tests(const job *jobs, size_t job_count);

/* Steps and digests that several programs use. */
void digest_bytes(job_state *state, const void *bytes, size_t size);
void digest_tensor(job_state *state, const nnpar_tensor *tensor);
void digest_graph(job_state *state, const nnpar_graph *graph);
nnpar_status load_graph(job_state *state);
nnpar_status parse_graph(job_state *state);
nnpar_status infer_shapes(job_state *state);
nnpar_status create_feed(job_state *state);
nnpar_status digest_input(job_state *state, nnpar_status status);
nnpar_status synthesize_feed(job_state *state);
nnpar_status feed_zeros(job_state *state);
nnpar_status run_tier(job_state *state, nnpar_tier tier);
nnpar_status run_fast_tier(job_state *state);

#endif

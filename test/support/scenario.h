/* End-to-end jobs on tiny models, for stress tests: allocation failure, cancellation, concurrency
 * and repetition. To cover a new job, add a row to scenario_table.c. */
#ifndef TEST_SCENARIO_H
#define TEST_SCENARIO_H

#include "support.h"

constexpr size_t SCENARIO_SAMPLE_COUNT = 8;
constexpr size_t SCENARIO_DUMP_COUNT = 2;
constexpr size_t SCENARIO_MAX_LAYERS = 32;

/* Dump options of the simulated target. */
enum {
    DUMP_OUTPUTS_ONLY = 1,
    DUMP_UNNAMED = 2,
    DUMP_FLOAT16 = 4
};

typedef struct scenario_run scenario_run;
typedef nnpar_status scenario_job(scenario_run *run);

typedef struct {
    const char *name;
    scenario_job *job;
    const char *model;    /* a path, or graph notation; the target is its faulty graph */
    const char *expected; /* report substring; confirms the intended code path ran */
    unsigned flags;       /* DUMP_* or NNPAR_CONVERT_* flags */
    const char *backend;
    const char *profile;
    nnpar_fix fix;
} scenario;

extern const scenario scenarios[];
extern const size_t scenario_count;
const scenario *scenario_find_by_name(const char *name);

/* A scenario's inputs. Immutable, so threads may share them. */
typedef struct {
    const scenario *definition;
    nnpar_graph *graph;
    nnpar_graph *converted_graph; /* the faulty graph, for run_compare_converted_job() */
    nnpar_backend *backend;
    nnpar_profile *profile;
    nnpar_tensor *inputs[SCENARIO_SAMPLE_COUNT];
    size_t layer_count;
    char layer_names[SCENARIO_MAX_LAYERS][32];
    nnpar_tensor *layers[SCENARIO_DUMP_COUNT][SCENARIO_MAX_LAYERS];
} scenario_config;

/* Fails the test on error. */
void scenario_prepare(nnpar_context *ctx, const scenario *definition, scenario_config *config);
void scenario_clear(scenario_config *config);

typedef struct {
    uint64_t digest; /* of every generated report, tensor and model */
    bool as_expected;
} scenario_outcome;

/* The objects created by one execution of a job. Functions on it contain no assertions, so worker
 * threads may call them. */
struct scenario_run {
    nnpar_context *ctx;
    const scenario_config *config;
    scenario_outcome outcome;
    nnpar_status callback_status; /* status of the failed test callback */
    nnpar_feed *feeds[SCENARIO_DUMP_COUNT];
    nnpar_dump *dumps[SCENARIO_DUMP_COUNT];
    nnpar_graph *graph;
    nnpar_session *session;
    nnpar_statistics *statistics;
    nnpar_comparison *comparison;
    nnpar_conversion *conversion;
    nnpar_assessment *assessment;
    nnpar_quantization *quantization;
    nnpar_repair_result *repair;
    nnpar_reproducer *reproducer;
};

scenario_job run_import_job, run_compare_job, run_compare_converted_job, run_compare_samples_job,
    run_compare_runner_job, run_compare_backend_job, run_reduce_job, run_reduce_runner_job,
    run_fault_model_job, run_convert_job, run_convert_runner_job, run_check_job, run_calibrate_job,
    run_quantize_job, run_repair_job;

void scenario_run_clear(scenario_run *run);

/* Renders the results in `run` in every format and adds them to the digest. */
nnpar_status scenario_digest_reports(nnpar_context *ctx, const scenario_run *run,
                                     scenario_outcome *outcome);

/* Runs the job, digests its reports and frees its results. */
nnpar_status scenario_execute(nnpar_context *ctx, const scenario_config *config,
                              scenario_outcome *outcome);

#endif

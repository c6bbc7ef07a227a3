/*
 * Repairs a model that loses accuracy when a backend quantizes it.
 *
 * Steps with little or no run-time cost come first: range clipping, equalization, output splitting,
 * bias correction and weight rounding. Each is kept only if it improves accuracy. If the goal is
 * still missed, the noisiest tensors and weights get 16 bits, up to a limit. All metrics are
 * simulated, on held-out samples. Those decide only which float model is the better one, and
 * whether it gets the rest of the 16-bit limit.
 *
 * Repair, check that the goal is met and that the float model is equivalent, and then save the
 * graphs and the script. The result retains the backend, and is not thread-safe.
 */
#ifndef NNPARITY_REPAIR_H
#define NNPARITY_REPAIR_H

#include <nnparity/convert.h>
#include <nnparity/quantize.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct nnpar_repair_result nnpar_repair_result;

/* The models that a repair creates. A toolchain calibrates a float model itself, so it gains less.
 */
typedef enum nnpar_repair_model {
    NNPAR_REPAIR_MODEL_QDQ = 1,        /* nnpar_repair_qdq() */
    NNPAR_REPAIR_MODEL_EQUIVALENT = 2, /* nnpar_repair_graph() */
    NNPAR_REPAIR_MODEL_ADJUSTED = 4    /* nnpar_repair_adjusted_graph() */
} nnpar_repair_model;

/* If neither goal is set: 99% agreement for outputs that have a task metric, otherwise 20 dB. */
typedef struct nnpar_repair_options {
    size_t size;
    nnpar_calibration calibration;
    double percentile;
    double goal_agreement; /* of the worst output that has a task metric; up to 1 */
    double goal_db;        /* the SQNR of the worst output */
    const nnpar_sample_source *test_samples; /* may be NULL; the goal must be met on these too */
    /* The max fraction of the tensors, and of the weights, that get 16 bits. 0 selects the default
     * of 0.1, and a negative value allows none. */
    double max_16bit;
    /* May be NULL. Its `min_agreement` is a goal too, and replaces the default. Labels are those of
     * `test_samples`, or without them of all samples. A baseline is ignored. */
    const nnpar_task_options *tasks;
    /* The nnpar_repair_model flags of the models that the caller may deploy. The goal applies to
     * the QDQ model if it is set, and to the better of the float models that are set. 0 selects
     * both float models for a vendor's scheme, such as "hailo", and otherwise the QDQ model. */
    size_t deployable_models;
} nnpar_repair_options;

/* `options` may be NULL. Missing the goal is not a failure. */
NNPAR_API nnpar_status nnpar_repair(nnpar_context *ctx, const nnpar_graph *graph,
                                    const nnpar_sample_source *samples,
                                    const nnpar_backend *backend,
                                    const nnpar_repair_options *options, nnpar_repair_result **out);
NNPAR_API void nnpar_repair_free(nnpar_repair_result *repair);

NNPAR_API int nnpar_repair_meets_goal(const nnpar_repair_result *repair);

/* Returns the model that nnpar_repair_meets_goal() and the report describe. It is the better float
 * model, unless none is deployable, or only a deployable QDQ model misses the goal. */
NNPAR_API nnpar_repair_model nnpar_repair_get_evaluated_model(const nnpar_repair_result *repair);

/* Return the float model with the exact steps applied, and the host CPU model for its outputs (NULL
 * unless they were split). Both are borrowed. Check the equivalence before using them. */
NNPAR_API const nnpar_graph *nnpar_repair_graph(const nnpar_repair_result *repair);
NNPAR_API const nnpar_graph *nnpar_repair_remainder(const nnpar_repair_result *repair);
NNPAR_API nnpar_equivalence nnpar_repair_equivalence(const nnpar_repair_result *repair);

/* Returns the float model with corrected biases and rounded weights too, which is borrowed. It has
 * the outputs of nnpar_repair_graph(), and differs slightly from the original in float. */
NNPAR_API const nnpar_graph *nnpar_repair_adjusted_graph(const nnpar_repair_result *repair);

/* Exports the quantized model with all steps applied, in QDQ form, with the original outputs. */
NNPAR_API nnpar_status nnpar_repair_qdq(nnpar_context *ctx, const nnpar_repair_result *repair,
                                        nnpar_graph **out);

typedef enum nnpar_script_kind {
    NNPAR_SCRIPT_HAILO = 0, /* lines of a model script (.alls) */
    NNPAR_SCRIPT_TIDL = 1   /* compilation options, as JSON */
} nnpar_script_kind;

/* A vendor's layer, and one of the ONNX nodes or tensors that it was converted from. */
typedef struct nnpar_layer_name {
    size_t size;
    const char *original;
    const char *layer;
} nnpar_layer_name;

/* Formats the steps that the float model cannot express as a vendor script. A Hailo line whose
 * layer is missing from `names` is commented out. Release `*out` with nnpar_memory_free(). */
NNPAR_API nnpar_status nnpar_repair_script(nnpar_context *ctx, const nnpar_repair_result *repair,
                                           nnpar_script_kind kind,
                                           const nnpar_layer_name *const *names, size_t name_count,
                                           char **out);

/* Takes the flags of report.h. The report of `quantization`, unless that is NULL, comes first. */
NNPAR_API nnpar_status nnpar_report_repair(nnpar_context *ctx,
                                           const nnpar_quantization *quantization,
                                           const nnpar_repair_result *repair, unsigned flags,
                                           char **out);

#ifdef __cplusplus
}
#endif

#endif

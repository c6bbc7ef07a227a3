/*
 * Measures quantization error per layer and per output, and diagnoses accuracy loss.
 *
 * Constants and normalizations are folded first, as toolchains do. A backend then defines where and
 * how the device quantizes. Metrics in dB are the SQNR against the float model, where 200 means no
 * error. A metric that does not apply is NaN.
 *
 * Open or create a backend, provide the samples, and quantize. Returned pointers are borrowed from
 * the result, which threads may read concurrently.
 */
#ifndef NNPARITY_QUANTIZE_H
#define NNPARITY_QUANTIZE_H

#include <nnparity/backend.h>
#include <nnparity/compare.h>
#include <nnparity/samples.h>
#include <nnparity/tasks.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct nnpar_quantization nnpar_quantization;

typedef struct nnpar_quantize_options {
    size_t size;
    nnpar_calibration calibration;
    double percentile;                       /* 0 for the default */
    const nnpar_sample_source *test_samples; /* for evaluation; NULL uses the calibration samples */
    const nnpar_statistics *statistics;      /* used for calibration instead of the samples */
    int keep_pictures; /* keeps excerpts of a few tensors, 3 MB at most, for an HTML report */
    const nnpar_task_options *tasks; /* may be NULL; labels are those of the evaluated samples */
    int precedes_repair; /* omits the warnings about output quality, which a repair treats */
    const nnpar_sample_list *sample_names; /* of the evaluated samples, for reports; may be NULL */
} nnpar_quantize_options;

typedef struct nnpar_quantized_output {
    size_t size;
    const char *name;
    const char *task; /* "values", "classes", "class map", "boxes", "embedding" or "not judged" */
    double sqnr_db;
    double agreement; /* argmax agreement; this and the next three are in [0, 1] */
    double mean_iou;
    double top_5;
    double matched_boxes;
    const char *collapse; /* describes a failed task metric, or NULL */
    int usable;
    const nnpar_task_metrics *metrics;
    int is_marginal; /* usable, but with so much error that nnpar_repair() is advisable */
} nnpar_quantized_output;

/* A group of nodes that the device fuses, ending at a quantized tensor. */
typedef struct nnpar_quantized_layer {
    size_t size;
    const nnpar_node *node; /* the first; NULL for an input of the graph */
    const char *tensor;
    double isolated_db; /* from exact inputs */
    double accumulated_db;
    double alone_db;    /* of the model's outputs, if only this layer is quantized */
    double clipped;     /* fraction of values outside the quantized range */
    size_t levels_used; /* this and `levels` are 0 unless quantized to at most 16 bits */
    size_t levels;
    double weights_db;
    double weights_zeroed; /* fraction of the nonzero weights that round to zero */
    double gain_db; /* of the outputs, if this layer is fixed; an estimate, except for a finding */
} nnpar_quantized_layer;

typedef struct nnpar_quantized_finding {
    size_t size;
    const nnpar_node *node;    /* NULL for an input of the graph */
    const nnpar_value *output; /* the node's first output, or that input */
    const char *cause;         /* "unexplained" when no cause is known */
    int proven; /* removing all findings' causes restores the outputs, and this one contributes */
    const char *detail;
    const char *remedy;
    double gain_db; /* of the outputs, if this cause is removed after the other findings' */
} nnpar_quantized_finding;

/* `samples` may be NULL if `options` has test samples and, if the backend needs them, statistics.
 * `options` may be NULL. Unusable outputs are a result, not a failure. An already quantized model
 * is rejected with NNPAR_UNSUPPORTED. */
NNPAR_API nnpar_status nnpar_quantize(nnpar_context *ctx, const nnpar_graph *graph,
                                      const nnpar_sample_source *samples,
                                      const nnpar_backend *backend,
                                      const nnpar_quantize_options *options,
                                      nnpar_quantization **out);
NNPAR_API void nnpar_quantization_free(nnpar_quantization *quantization);

NNPAR_API nnpar_verdict nnpar_quantization_verdict(const nnpar_quantization *quantization);

/* Returns NULL unless the options had a baseline. */
NNPAR_API const nnpar_baseline_result *
nnpar_quantization_baseline(const nnpar_quantization *quantization);

/* Each list is in graph order, and an out-of-range index returns NULL. */
NNPAR_API const nnpar_quantized_output *
nnpar_quantization_output(const nnpar_quantization *quantization, size_t index);
NNPAR_API const nnpar_quantized_layer *
nnpar_quantization_layer(const nnpar_quantization *quantization, size_t index);
NNPAR_API const nnpar_quantized_finding *
nnpar_quantization_finding(const nnpar_quantization *quantization, size_t index);
NNPAR_API const char *nnpar_quantization_warning(const nnpar_quantization *quantization,
                                                 size_t index);

/* Takes the flags of report.h. */
NNPAR_API nnpar_status nnpar_report_quantization(nnpar_context *ctx,
                                                 const nnpar_quantization *quantization,
                                                 unsigned flags, char **out);

#ifdef __cplusplus
}
#endif

#endif

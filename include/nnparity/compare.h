/*
 * Compares a target's dump with the model, and finds the layers at which it diverges.
 *
 * Each dumped tensor is recomputed from the target's upstream tensors. This isolated error is
 * caused by that layer only, and determines its state. The accumulated error is measured against
 * a reference run. All pointers that a comparison returns are borrowed from it.
 *
 * Fill a feed, open a dump, compare, and then read the findings or render them with report.h. The
 * feed and the dump may be freed once the call returns. Threads may share the comparison.
 */
#ifndef NNPARITY_COMPARE_H
#define NNPARITY_COMPARE_H

#include <nnparity/feed.h>
#include <nnparity/tasks.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct nnpar_comparison nnpar_comparison;

/* Only NNPAR_VERDICT_MATCH and NNPAR_VERDICT_NOISE mean that the target was verified. */
typedef enum nnpar_verdict {
    NNPAR_VERDICT_MATCH = 0,
    NNPAR_VERDICT_NOISE = 1, /* only low-precision rounding error; outputs are usable */
    NNPAR_VERDICT_DIVERGED = 2,
    /* No fault was found, but an output is absent or cannot be evaluated, or the input exercises
     * too little of the model. */
    NNPAR_VERDICT_INCONCLUSIVE = 3
} nnpar_verdict;

typedef enum nnpar_layer_state {
    NNPAR_LAYER_AGREES = 0,
    NNPAR_LAYER_DIVERGES = 1,
    NNPAR_LAYER_UNCHECKED = 2
} nnpar_layer_state;

/* The error of a dumped tensor against a reference. Elements that are NaN or infinite in either
 * are counted, and excluded from the other metrics. */
typedef struct nnpar_metrics {
    size_t size;
    double max_abs;
    double relative; /* L2 norm of the difference / L2 norm of the reference */
    double sqnr_db;
    double cosine;
    int64_t worst_channel; /* on axis 1, by relative error; -1 if there is none */
    double worst_channel_relative;
    uint64_t nan_count; /* in the dumped tensor */
    uint64_t inf_count;
    uint64_t nonfinite_mismatches; /* elements whose NaN or infinity status differs */
} nnpar_metrics;

/* One dumped tensor that was paired with a value of the graph. */
typedef struct nnpar_layer {
    size_t size;
    const nnpar_value *value;
    const char *dump_name;
    nnpar_layer_state state;
    const char *note;                 /* why it diverges or is unchecked; may be "" */
    nnpar_dtype precision;            /* effective precision, regardless of the stored dtype */
    int channels_last;                /* whether the dumped tensor is channels-last */
    size_t span;                      /* node count from the nearest upstream dumped tensors */
    const nnpar_metrics *isolated;    /* NULL if shapes differ or it cannot be recomputed */
    const nnpar_metrics *accumulated; /* NULL in the same cases */
} nnpar_layer;

/* A fault hypothesis under which the faulty region was replayed. */
typedef struct nnpar_explanation {
    size_t size;
    const nnpar_node *node; /* NULL for an input of the graph */
    const nnpar_value *output;
    const char *cause;
    const char *detail;
    double error; /* of the replay, relative to the dumped tensor */
} nnpar_explanation;

typedef struct nnpar_finding {
    size_t size;
    const nnpar_node *node;    /* NULL if an input of the graph is at fault */
    const nnpar_value *output; /* the node's first output, or that input */
    const nnpar_layer *layer;  /* the dumped tensor that shows the fault */
    /* The candidate nodes that the dump cannot distinguish, including `node`, in graph order. */
    const nnpar_node *const *suspects;
    size_t suspect_count;
    const char *cause; /* "unexplained" when no cause is known */
    int proven;
    const char *detail;
    /* If ONNX Runtime deviates from the specification at a candidate node, names that node and
     * describes both behaviors. Otherwise NULL. */
    const char *runtime_note;
    /* Relative errors against the dumped tensor: of the original model, and with the proven cause
     * applied. `error` is infinite if the shapes, or the positions of NaN and Inf, differ. */
    double error;
    double replayed_error;
    /* If `proven`: other hypotheses that reproduce the target equally well. */
    const nnpar_explanation *const *alternatives;
    size_t alternative_count;
    /* If not `proven`: the hypotheses with the lowest error, best first. None is proven. */
    const nnpar_explanation *const *near_misses;
    size_t near_miss_count;
    size_t replay_count;
    int ran_out_of_time;
    /* Additional evidence from several samples or a runner, as complete sentences, or NULL. */
    const char *remark;
    /* The largest relative error of an output when the layer's deviation is applied to the
     * reference run. NaN if it cannot be computed. */
    double output_error;
    /* If the proven cause holds at several nodes together: all of them, including `node`, in graph
     * order. Otherwise the count is 0. */
    const nnpar_node *const *repeated_nodes;
    size_t repeated_node_count;
} nnpar_finding;

typedef enum nnpar_output_state {
    NNPAR_OUTPUT_PASSES = 0,
    NNPAR_OUTPUT_FAILS = 1,
    NNPAR_OUTPUT_UNCHECKED = 2,
    NNPAR_OUTPUT_MISSING = 3
} nnpar_output_state;

/* An output of the graph, evaluated by its task against a reference run. */
typedef struct nnpar_compared_output {
    size_t size;
    const nnpar_value *value;
    const char *task; /* such as "values", "classification" or "detection" */
    nnpar_output_state state;
    double agreement; /* as in `metrics`; NaN if the task has none */
    double sqnr_db;   /* of the worst sample; NaN if it was not measured */
    const nnpar_task_metrics *metrics;
} nnpar_compared_output;

typedef enum nnpar_scheme_source {
    NNPAR_SCHEME_INFERRED = 0,  /* from the dump's values */
    NNPAR_SCHEME_FROM_DUMP = 1, /* from its dtypes or scales */
    NNPAR_SCHEME_FROM_MODEL = 2,
    NNPAR_SCHEME_FROM_OPTION = 3
} nnpar_scheme_source;

typedef struct nnpar_comparison_summary {
    size_t size;
    const char *inconclusive_reason; /* says what to supply; NULL for the other verdicts */
    /* The number formats that set the tolerances, in the syntax of the option `precision`. */
    const char *scheme;
    const char *scheme_description;
    nnpar_scheme_source scheme_source;
    const nnpar_compared_output *const *outputs;
    size_t output_count;
    /* Deviations that are no larger than the target's rounding, and do not affect the outputs'
     * tasks. They are never proven, and do not change the verdict. */
    const nnpar_finding *const *minor_findings;
    size_t minor_finding_count;
    const nnpar_baseline_result *baseline; /* NULL without a baseline */
} nnpar_comparison_summary;

typedef struct nnpar_compare_options {
    size_t size;
    nnpar_tier tier;
    double seconds;    /* total cause search timeout; default 120; negative skips the search */
    int keep_pictures; /* keeps excerpts of a few tensors, 3 MB at most, for an HTML report */
    /* The target's number formats, such as "int8,per-channel", "w8a16", "bf16" or "w8". NULL infers
     * them from the dump. */
    const char *precision;
    double min_sqnr_db;              /* an output with a lower SQNR diverges; 0 sets no bound */
    int allow_missing_outputs;       /* outputs that are absent or unchecked are not inconclusive */
    const nnpar_task_options *tasks; /* may be NULL */
} nnpar_compare_options;

/* `feed` references the graph and contains the target's inputs. `options` may be NULL. A divergence
 * is a result, not a failure. Returns NNPAR_NOTHING_COMPARED if no dumped tensor can be checked. */
NNPAR_API nnpar_status nnpar_compare(nnpar_context *ctx, const nnpar_feed *feed, nnpar_dump *dump,
                                     const nnpar_compare_options *options, nnpar_comparison **out);
NNPAR_API void nnpar_comparison_free(nnpar_comparison *comparison);

/* Builds the fault model: the compared model with the proven causes applied, in standard ONNX and
 * for the shapes of `feed`, which holds a compared sample. It is verified against a replay of the
 * causes. `*out` is NULL if no cause is proven or ONNX can express none; the caller frees it.
 * Later reports of `comparison` name the causes that were left out, so no other thread may use
 * `comparison` during this call. */
NNPAR_API nnpar_status nnpar_build_fault_model(nnpar_context *ctx, const nnpar_feed *feed,
                                               nnpar_comparison *comparison, nnpar_graph **out);

NNPAR_API nnpar_verdict nnpar_comparison_verdict(const nnpar_comparison *comparison);
NNPAR_API const nnpar_comparison_summary *
nnpar_comparison_get_summary(const nnpar_comparison *comparison);

/* Findings and layers are in graph order. An out-of-range index returns NULL. */
NNPAR_API size_t nnpar_comparison_finding_count(const nnpar_comparison *comparison);
NNPAR_API const nnpar_finding *nnpar_comparison_finding(const nnpar_comparison *comparison,
                                                        size_t index);
NNPAR_API size_t nnpar_comparison_layer_count(const nnpar_comparison *comparison);
NNPAR_API const nnpar_layer *nnpar_comparison_layer(const nnpar_comparison *comparison,
                                                    size_t index);
NNPAR_API size_t nnpar_comparison_warning_count(const nnpar_comparison *comparison);
NNPAR_API const char *nnpar_comparison_warning(const nnpar_comparison *comparison, size_t index);

#ifdef __cplusplus
}
#endif

#endif

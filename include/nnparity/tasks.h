/*
 * Task metrics: what a target's error costs, in top-1 agreement, IoU, missed boxes or cosine.
 *
 * A comparison, a quantization and a repair take the same nnpar_task_options. Everything that the
 * options point to is needed only during the call. See docs/outputs.md.
 */
#ifndef NNPARITY_TASKS_H
#define NNPARITY_TASKS_H

#include <nnparity/dump.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The ground truth of one output: a class index for each decision. */
typedef struct nnpar_labels {
    size_t size;
    const char *output; /* NULL if only one output has classes or a mask */
    /* One entry for each sample, in order, or a single entry that stacks the samples on its first
     * axis. nnpar_formats_open_labels() reads files. */
    nnpar_dump *dump;
    /* If the indices number a sorted list of class names: its length, which the output must have
     * too. Otherwise 0. */
    size_t class_count;
} nnpar_labels;

/* A metric that the caller computes, such as mAP. Higher is better. Callbacks return 0 on success.
 */
typedef struct nnpar_custom_metric {
    size_t size;
    const char *name;
    void *user;
    /* Called for each sample, in order. The arrays have one borrowed tensor for each output of the
     * graph, or NULL for an output that was not evaluated. */
    int (*update)(void *user, size_t sample_index, const nnpar_tensor *const *reference,
                  const nnpar_tensor *const *target);
    /* Called after the last sample of a stage. It must reset the state for the next stage. */
    int (*compute)(void *user, double *reference_value, double *target_value);
} nnpar_custom_metric;

/* An accepted finding. It applies if `output` or `node` names the location. */
typedef struct nnpar_baseline_finding {
    size_t size;
    size_t stage_index;
    const char *node;
    const char *output; /* the node's first output */
    const char *cause;
} nnpar_baseline_finding;

/* A value that must not fall significantly. */
typedef struct nnpar_baseline_metric {
    size_t size;
    size_t stage_index;
    const char *output; /* NULL for a custom metric */
    /* "agreement", "target_accuracy", "sqnr_db", "passes" (1 or 0), or that of a custom metric. */
    const char *name;
    const char *task; /* NULL if it is unknown */
    double value;
    double standard_error; /* 0 if it is unknown */
} nnpar_baseline_metric;

/* An earlier result. nnpar_formats_load_baseline() reads it from a JSON report. */
typedef struct nnpar_baseline {
    size_t size;
    const char *command; /* "compare" or "quantize"; NULL for either */
    size_t stage_count;  /* 0 means 1 */
    const nnpar_baseline_finding *const *findings;
    size_t finding_count;
    const nnpar_baseline_metric *const *metrics;
    size_t metric_count;
} nnpar_baseline;

typedef struct nnpar_task_options {
    size_t size;
    /* Each is "[OUTPUT=]TASK", where TASK is "values", "classification", "segmentation",
     * "mask[:THRESHOLD]", "detection[:THRESHOLD]" or "embedding". Other outputs' are inferred. */
    const char *const *tasks;
    size_t task_count;
    /* An output with a lower agreement fails, and no other decision rule applies. Up to 1. With 0,
     * an output fails if decisions with a clear margin change. */
    double min_agreement;
    const nnpar_labels *const *labels;
    size_t label_count;
    const nnpar_custom_metric *const *custom_metrics;
    size_t custom_metric_count;
    const nnpar_baseline *baseline; /* may be NULL */
} nnpar_task_options;

/* The metrics of one output over all samples. A fraction that does not apply is NaN. */
typedef struct nnpar_task_metrics {
    size_t size;
    const char *task; /* as in nnpar_task_options, without the threshold */
    size_t sample_count;
    /* By task: top-1 agreement, mean IoU, IoU, the F1 score of the boxes, or the mean cosine. */
    double agreement;
    double agreement_low; /* this and the next bound its 95% confidence interval */
    double agreement_high;
    double agreement_standard_error;
    double top_5;           /* the reference's class is among the target's five highest */
    double pixel_agreement; /* of a segmentation or a mask */
    uint64_t decision_count;
    uint64_t clear_count;   /* of decisions or boxes with a clear margin */
    uint64_t changed_count; /* of those */
    double threshold;       /* of a mask or a detection */
    double best_threshold;  /* of a mask: the one that gives the highest IoU */
    double best_iou;
    uint64_t matched_box_count;
    uint64_t missed_box_count;
    uint64_t added_box_count;
    double min_cosine;
    /* Against the labels. */
    double reference_accuracy;
    double target_accuracy;
    double accuracy_standard_error;
    double reference_iou;
    double target_iou;
} nnpar_task_metrics;

/* A result, held against a baseline. The verdict does not depend on it. */
typedef struct nnpar_baseline_result {
    size_t size;
    int passes; /* no finding is new, and no metric regressed */
    size_t known_finding_count;
    size_t new_finding_count;
    size_t resolved_finding_count; /* those that only the baseline has */
    size_t regression_count;
} nnpar_baseline_result;

#ifdef __cplusplus
}
#endif

#endif

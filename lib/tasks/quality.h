/* Task metrics of a target's outputs, relative to the float model's. */
#ifndef NP_TASKS_QUALITY_H
#define NP_TASKS_QUALITY_H

#include "analysis/output_task.h"

#include <nnparity/tasks.h>

#define NP_EXACT_DB 200 /* represents zero noise; its negative represents zero signal */

enum {
    NP_TOP_K = 5,
    NP_THRESHOLD_COUNT = 99 /* a mask is evaluated at the probabilities 0.01 to 0.99 */
};

typedef struct np_energy {
    double signal;
    double noise;
} np_energy;

/* How many of the float model's decisions the target also makes. */
typedef struct np_retention {
    uint64_t count;
    uint64_t retained;
} np_retention;

typedef struct np_class_counts {
    uint64_t expected; /* in float */
    uint64_t actual;
    uint64_t matched;
    np_retention clear; /* decisions for this class with a clear margin */
    uint64_t spurious;  /* clear decisions for another class that changed to this one */
    uint64_t labeled;   /* the positions that have this label */
    /* At labeled positions, for the reference and the target. */
    uint64_t predicted[2];
    uint64_t correct[2];
    size_t class_index;
} np_class_counts;

/* The elements of a mask, by how many thresholds they exceed, and by the other side's decision. */
typedef struct np_threshold_histogram {
    uint64_t counts[NP_THRESHOLD_COUNT + 1][2];
} np_threshold_histogram;

typedef struct np_spread {
    uint64_t count;
    double sum;
    double squared_sum;
} np_spread;

typedef struct np_output_quality {
    const nnpar_value *value;
    np_output_task task;
    /* Sums over the samples. sums.c has a row for each. */
    uint64_t sample_count;
    uint64_t decided_count; /* of samples for which the target gave only its decisions */
    np_energy total;
    np_energy variation; /* of a map, around the mean of each sample */
    double max_error;
    np_energy scores;        /* of boxes */
    uint64_t invalid_count;  /* elements that are finite on one side only, or in a tensor of the
                                wrong shape */
    uint64_t failed_samples; /* samples that are individually unusable */
    uint64_t decisions;
    np_retention clear; /* decisions or detections with a clear margin */
    np_retention top_k_counts;
    np_class_counts boxes;   /* rows; `matched` counts the matched ones of either side */
    np_class_counts objects; /* after non-maximum suppression, matched one to one */
    np_spread cosines;
    double max_cosine_distance;
    np_spread sample_agreements;
    np_class_counts *classes;
    size_t class_count; /* the length of `classes`; a single sample omits the empty ones */
    np_threshold_histogram *histogram; /* NULL unless the task is a mask */
    /* Derived metrics. NaN if the metric does not apply to the task. */
    double sqnr;
    double agreement; /* the fraction of equal decisions */
    double mean_iou;
    double top_k;
    double matched_boxes;
    double task_agreement; /* see nnpar_task_metrics.agreement */
    const char *collapse;  /* a static phrase, or NULL */
    bool usable;
    double score;
} np_output_quality;

/* Zero-initialized means empty. The metrics are those of the worst output. */
typedef struct np_quality {
    np_output_quality *outputs;
    size_t output_count;
    bool usable; /* every output passes its task */
    double sqnr;
    double agreement; /* argmax agreement or matched boxes; NaN if no output has either */
    double score;     /* 0 to 1: the task metric divided by (1 + noise) */
    double noise;     /* noise over signal, summed over outputs; additive over layers */
} np_quality;

/* The outputs of one sample. The arrays are by output, with NULL for one that is not evaluated. */
typedef struct np_task_sample {
    const nnpar_feed *feed; /* for its attention mask */
    nnpar_tensor *const *expected;
    nnpar_tensor *const *actual;
    const bool *has_decisions; /* may be NULL; `actual` is from np_read_decisions() */
    size_t index;              /* for labels, custom metrics and the worst samples */
    const bool *is_skipped;    /* may be NULL; only custom metrics get such an output */
} np_task_sample;

double np_compute_sqnr_db(np_energy energy);

/* Resets `quality`. `tasks` has an entry for each output of the graph. */
nnpar_status np_quality_begin(nnpar_context *ctx, const nnpar_graph *graph,
                              const np_output_task *tasks, np_quality *quality);
nnpar_status np_quality_add_sample(nnpar_context *ctx, np_quality *quality,
                                   const np_task_sample *sample);
bool np_quality_has_failed_sample(const np_quality *quality);
void np_quality_finish(np_quality *quality);
void np_quality_clear(np_quality *quality);

/* Evaluates output `output_index` of one sample. `labels` may be NULL. Clear `out` also after a
 * failure. */
nnpar_status np_evaluate_output(nnpar_context *ctx, const np_output_task *task,
                                const np_task_sample *sample, size_t output_index,
                                const nnpar_tensor *labels, np_output_quality *out);
nnpar_status np_output_quality_begin(nnpar_context *ctx, const nnpar_value *value,
                                     const np_output_task *task, np_output_quality *out);
void np_output_quality_finish(np_output_quality *output);
void np_output_quality_clear(np_output_quality *output);

/* Whether the single sample `output` fails by itself. A minimum agreement applies only to the
 * total. In a data set, so does the SQNR of probabilities, which a near tie lowers. */
bool np_is_sample_failed(const np_output_quality *output, bool is_in_data_set);

/* sums.c: adds a single sample to `total`, which is from np_output_quality_begin(). */
nnpar_status np_add_output_quality(nnpar_context *ctx, np_output_quality *total,
                                   const np_output_quality *sample);

/* decisions.c: the class axis may be dynamic, as when the classes are a sequence's tokens. */
np_output_task np_fit_class_count(const np_output_task *task, const np_shape *shape);

/* The sums, for serialization. */
typedef enum np_sum_kind {
    NP_SUM_COUNT,  /* uint64_t */
    NP_SUM_REAL,   /* double */
    NP_SUM_MAXIMUM /* double */
} np_sum_kind;

typedef struct np_sum_field {
    np_sum_kind kind;
    size_t offset;
} np_sum_field;

/* Of np_output_quality and np_class_counts. Return NULL if `index` is out of range. */
const np_sum_field *np_get_quality_sum(size_t index);
const np_sum_field *np_get_class_sum(size_t index);

/* metrics.c: takes a finished `output`. */
nnpar_task_metrics np_get_task_metrics(const np_output_quality *output);
const char *np_get_task_name(const np_output_task *task);

/* Whether the positions of a class map are rows, such as tokens or anchors, and not pixels. */
bool np_is_dense_classification(const np_output_task *task);

static inline bool np_is_mostly_changed(np_retention retention)
{
    return 2 * retention.retained < retention.count;
}

/* Whether the elements are class indices or booleans, which have no margin. */
static inline bool np_has_labels(const np_output_task *task)
{
    return task->axis < 0 && !task->is_mask;
}

/* Whether the metric is the IoU of the foreground. */
static inline bool np_is_binary_map(const np_output_task *task)
{
    return task->kind == NP_TASK_CLASS_MAP && task->axis < 0 && task->class_count == 2;
}

#endif

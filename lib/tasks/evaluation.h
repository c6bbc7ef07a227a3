/* Evaluates the outputs over a data set for a report: np_quality, plus the labels, the custom
 * metrics and the worst samples. Its size does not depend on the sample count. */
#ifndef NP_TASKS_EVALUATION_H
#define NP_TASKS_EVALUATION_H

#include "tasks/quality.h"

enum {
    NP_MAX_WORST_SAMPLES = 6,
    NP_MAX_PREVIEW_CELLS = 16384,
    NP_MAX_PREVIEW_BOXES = 64
};

typedef struct np_preview_box {
    float corners[4];
    float score;
    size_t label;
    bool is_matched;
} np_preview_box;

/* The downsampled class maps, or the boxes, of the reference and the target. */
typedef struct np_preview {
    size_t rows; /* 0 for boxes */
    size_t columns;
    size_t block_rows; /* the positions that a cell stands for */
    size_t block_columns;
    uint16_t cells[2][NP_MAX_PREVIEW_CELLS];
    size_t box_counts[2];
    np_preview_box boxes[2][NP_MAX_PREVIEW_BOXES];
} np_preview;

typedef struct np_worst_sample {
    size_t index;
    double agreement;
    double sqnr_db;
    bool fails;
    uint64_t changed_count; /* of clear decisions */
    uint64_t missed_box_count;
    uint64_t added_box_count;
    /* For a sample with one decision: that of the reference and the target, and the label. Each is
     * NP_NONE otherwise. */
    size_t classes[3];
    np_preview *preview; /* may be NULL */
} np_worst_sample;

typedef struct np_output_evaluation {
    const nnpar_labels *labels; /* valid only until np_evaluation_finish() */
    bool has_foreground_255;    /* the labels are binary images of 0 and 255 */
    np_worst_sample worst_samples[NP_MAX_WORST_SAMPLES]; /* worst first */
    size_t worst_sample_count;
    size_t other_task_count; /* of samples that a worker evaluated by another task */
    double min_sqnr_db;      /* of any sample; NaN if none has an SQNR */
    bool has_task;
    nnpar_task_metrics metrics; /* set by np_evaluation_finish() */
} np_output_evaluation;

typedef struct np_custom_value {
    const char *name;
    double reference;
    double target;
} np_custom_value;

typedef struct np_evaluation {
    np_arena arena;
    const nnpar_graph *graph;
    nnpar_task_options options; /* valid only until np_evaluation_finish() */
    size_t sample_count;
    bool keeps_previews;
    bool is_checked;               /* the options were checked against the resolved tasks */
    np_quality quality;            /* read-only */
    np_output_evaluation *outputs; /* as many as `quality` has */
    np_custom_value *custom_values;
    size_t custom_value_count;
} np_evaluation;

/* `options` may be NULL. `tasks` is by output, or NULL to resolve each task on its first sample.
 * `evaluation` must be zero-initialized, and must be cleared even on failure. */
nnpar_status np_evaluation_begin(nnpar_context *ctx, const nnpar_graph *graph,
                                 const nnpar_task_options *options, const np_output_task *tasks,
                                 size_t sample_count, np_evaluation *evaluation);

/* `results` may be NULL. Otherwise it receives the result of each output of this sample, whose
 * `sample_count` is 0 if it was not evaluated. Clear each even on failure. */
nnpar_status np_evaluation_add(nnpar_context *ctx, np_evaluation *evaluation,
                               const np_task_sample *sample, np_output_quality *results);

/* Adds the result of one output that was evaluated elsewhere. */
nnpar_status np_evaluation_add_result(nnpar_context *ctx, np_evaluation *evaluation,
                                      size_t output_index, size_t sample_index,
                                      const np_output_quality *result);

/* Finishes `quality`, and computes the metrics. */
nnpar_status np_evaluation_finish(nnpar_context *ctx, np_evaluation *evaluation);
void np_evaluation_clear(np_evaluation *evaluation);

/* labels.c */

/* Gives each output its labels, once the tasks are resolved. */
nnpar_status np_assign_labels(nnpar_context *ctx, np_evaluation *evaluation);
/* Reads an int32 class for each decision of the output; -1 marks an ignored position. */
nnpar_status np_read_labels(nnpar_context *ctx, const np_evaluation *evaluation,
                            const np_task_sample *sample, size_t output_index, nnpar_tensor **out);

/* previews.c: `*out` is NULL if the task has nothing to draw. Free it with np_free(). */
nnpar_status np_create_preview(nnpar_context *ctx, const np_output_task *task,
                               const np_task_sample *sample, size_t output_index, np_preview **out);

#endif

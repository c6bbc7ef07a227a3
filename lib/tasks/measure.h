/* The steps of np_evaluate_output(). */
#ifndef NP_TASKS_MEASURE_H
#define NP_TASKS_MEASURE_H

#include "numerics/thresholds.h"
#include "tasks/quality.h"

/* The odds of a clear decision between two classes: 0.75 to 0.25. */
constexpr double NP_CLEAR_ODDS = (1 + NP_CLEAR_MARGIN) / (1 - NP_CLEAR_MARGIN);

/* One output of one sample. The arrays are the reference's and the target's. */
typedef struct np_output_pair {
    const nnpar_tensor *tensors[2];
    const nnpar_tensor *boxes[2]; /* of np_output_task.box_output */
    const nnpar_tensor *labels;   /* may be NULL */
    bool has_decisions;           /* the target's tensor is from np_read_decisions() */
    nnpar_tensor *copies[3];      /* owned */
} np_output_pair;

/* positions.c: selects an output, without the positions that an attention mask excludes. */
nnpar_status np_select_output_pair(nnpar_context *ctx, const np_output_task *task,
                                   const np_task_sample *sample, size_t output_index,
                                   const nnpar_tensor *labels, np_output_pair *out);
void np_output_pair_clear(np_output_pair *pair);

/* The shape of the decisions of a tensor: its own, without the class axis. */
np_shape np_get_decision_shape(const np_output_task *task, const np_shape *shape);

/* Converts class indices to int32 of `shape`. A single map of another size is resampled. `*out` is
 * NULL if the shapes do not correspond. */
nnpar_status np_resample_classes(nnpar_context *ctx, const nnpar_tensor *classes,
                                 const np_shape *shape, nnpar_tensor **out);

/* decisions.c */

/* Whether `shape` has the class axis of `task`. */
bool np_has_class_axis(const np_output_task *task, const np_shape *shape);
/* Returns the class at `position`. `side` indexes `pair->tensors`. */
size_t np_get_decision(const np_output_task *task, const np_output_pair *pair, size_t side,
                       size_t position);
/* `deviation` is the standard deviation of the reference. */
nnpar_status np_count_decisions(nnpar_context *ctx, np_output_quality *output,
                                const np_output_pair *pair, double deviation);

/* class_metrics.c */
void np_compute_class_metrics(np_output_quality *output);
/* Like `mean_iou`, without the classes that are too rare to have a stable IoU. */
double np_get_stable_iou(const np_output_quality *output);

/* masks.c */
void np_count_thresholds(np_output_quality *output, const np_output_pair *pair);
/* Whether `value` is far enough from the mask's threshold for its decision to be clear. */
bool np_is_mask_value_clear(const np_output_task *task, double value);
void np_find_best_threshold(const np_output_quality *output, double *threshold, double *iou);

/* boxes.c */
enum {
    NP_MAX_DETECTIONS = 512
};

typedef struct np_detection {
    size_t row;
    size_t label;
    float score;
    float low[2];
    float high[2];
    bool is_matched;
} np_detection;

typedef struct np_detections {
    np_detection items[NP_MAX_DETECTIONS]; /* those with the highest scores */
    size_t count;
} np_detections;

double np_get_score_threshold(const np_output_task *task);
/* Whether the tensors of `pair` have the rows and fields of `task`. */
bool np_has_box_layout(const np_output_task *task, const np_output_pair *pair);
/* Lists the objects of both sides in one image, by descending score, and matches them. */
void np_match_objects(const np_output_task *task, const np_output_pair *pair, size_t image,
                      np_detections objects[2]);
void np_match_boxes(np_output_quality *output, const np_output_pair *pair);

#endif

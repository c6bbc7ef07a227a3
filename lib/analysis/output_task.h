/* Infers the task of a graph output: classification, segmentation or detection. */
#ifndef NP_ANALYSIS_OUTPUT_TASK_H
#define NP_ANALYSIS_OUTPUT_TASK_H

#include "graph/graph.h"

typedef enum np_task_kind {
    NP_TASK_VALUES,    /* unknown task; raw values */
    NP_TASK_CLASSES,   /* one class per sample */
    NP_TASK_CLASS_MAP, /* one class per position */
    NP_TASK_BOXES,     /* rows of four coordinates, and scores */
    NP_TASK_SELECTION, /* selected by rank, so elements do not correspond; not evaluated */
    NP_TASK_EMBEDDING  /* vectors along `axis` */
} np_task_kind;

typedef struct np_output_task {
    np_task_kind kind;
    int axis;           /* class or box field axis; -1 if each element is a prediction */
    size_t class_count; /* with axis -1: 2 for a mask, or the bound of the labels */
    bool decoded;       /* absolute coordinates, not anchor offsets */
    bool corners;       /* x1, y1, x2, y2, instead of center and size */
    bool objectness;    /* the first score multiplies the others */
    bool has_offset; /* it has positions, so its mean is an offset and its variation the signal */
    bool is_probability;  /* see np_has_probability_producer() and np_holds_probabilities() */
    double typical_power; /* the median over the samples of the mean square; 0 if unknown */
    bool is_mask;         /* an element is 1 if it exceeds `threshold` */
    bool is_multi_label;  /* a classification whose classes are decided separately */
    double threshold;     /* of a mask, or of a detection's score */
    bool has_class_field; /* rows are final detections: four corners, a score and a class index */
    /* For scores whose boxes are another output: that output, and the index of the background
     * class, or NP_NONE. */
    const nnpar_value *box_output;
    size_t background_class;
    bool is_specified;    /* by the caller */
    double min_agreement; /* 0 applies the default rules */
} np_output_task;

/* Infers the task from the producer of `output`, and from its tensor in one float run. */
np_output_task np_infer_output_task(const nnpar_value *output, const nnpar_tensor *sample);

/* Like np_infer_output_task(), for an output that is known to have a task of `kind`. Returns
 * NP_TASK_VALUES if `sample` cannot have it. Leaves thresholds to the caller. */
np_output_task np_fit_output_task(const nnpar_value *output, const nnpar_tensor *sample,
                                  np_task_kind kind);

/* Whether the float32 `sample` sums to 1 along `axis`. */
bool np_has_unit_sums(const nnpar_tensor *sample, int axis);

/* Whether the producer, the name or the values of `output` are those of an embedding. */
bool np_resembles_embedding(const nnpar_value *output, const nnpar_tensor *sample);

/* Whether `sample` has rows of four ordered corners, a score and a class index. */
bool np_holds_final_detections(const nnpar_tensor *sample);

/* Tests whether all of `output` comes from Softmax or Sigmoid nodes, through data movement only. */
nnpar_status np_has_probability_producer(nnpar_context *ctx, const nnpar_graph *graph,
                                         const nnpar_value *output, bool *out);

/* Whether `sample` is float32 in [0, 1] and, unless `has_probability_producer`, sums to 1 along an
 * axis. The range alone is insufficient: an image or a regression can have it too. */
bool np_holds_probabilities(const nnpar_tensor *sample, bool has_probability_producer);

/* Finds an upstream NonMaxSuppression, NonZero or TopK node; `*out` is NULL if there is none. */
nnpar_status np_find_selector(nnpar_context *ctx, const nnpar_graph *graph,
                              const nnpar_value *output, const nnpar_node **out);

#endif

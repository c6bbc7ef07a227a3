/* Internal types and steps of the quantization repair. */
#ifndef NP_QUANT_REPAIR_H
#define NP_QUANT_REPAIR_H

#include "quant/augment.h"
#include "quant/equalize/equalize.h"
#include "quant/fit/fit.h"
#include "transform/verify/verify.h"

#include <nnparity/repair.h>

#include <math.h>

/* In the order of execution. */
typedef enum np_repair_step {
    NP_STEP_NONE, /* the unmodified model */
    NP_STEP_CLIP,
    NP_STEP_EQUALIZE,
    NP_STEP_SATURATE,
    NP_STEP_SPLIT,
    NP_STEP_BIAS,
    NP_STEP_ROUND,
    NP_STEP_WIDEN,
    NP_STEP_COUNT
} np_repair_step;

typedef enum np_step_outcome {
    NP_STEP_NOT_NEEDED,
    NP_STEP_NO_IMPROVEMENT,
    NP_STEP_KEPT,
    NP_STEP_NOT_ALLOWED
} np_step_outcome;

/* The scalar metrics of an np_quality, and their distance from the goal. */
typedef struct np_repair_metrics {
    double agreement;
    double sqnr;
    double score;
    double noise;
    double error_ratio;       /* the error divided by the goal's max error; <= 1 meets the goal */
    double noise_deviation;   /* the relative standard error of `noise` */
    double test_error_ratio;  /* of a finished model on the test samples; otherwise 0 */
    double class_error_ratio; /* likewise on `all_class_samples`, if there is a rare class */
} np_repair_metrics;

static inline double np_get_max_error_ratio(const np_repair_metrics *metrics)
{
    return fmax(metrics->error_ratio, fmax(metrics->test_error_ratio, metrics->class_error_ratio));
}

/* The float models, as quantized by a toolchain that has only the samples and the script. */
typedef struct np_float_models {
    np_repair_metrics equivalent;
    np_repair_metrics adjusted;
    np_repair_metrics adjusted_in_float;
    bool is_adjusted_best;   /* of those that are deployable, if any is */
    np_evaluator *evaluator; /* of the best model; owned */
} np_float_models;

static inline const np_repair_metrics *np_get_best_float_metrics(const np_float_models *models)
{
    return models->is_adjusted_best ? &models->adjusted : &models->equivalent;
}

typedef struct np_step_record {
    np_step_outcome outcome;
    np_repair_metrics held_out; /* after a step that was kept */
} np_step_record;

enum {
    NP_FLOAT_MODELS = NNPAR_REPAIR_MODEL_EQUIVALENT | NNPAR_REPAIR_MODEL_ADJUSTED,
    NP_WIDE_BITS = 16,
    NP_MAX_CURVE_POINTS = 9
};

/* The quality if at most `fraction` of the tensors, and of the weights, get 16 bits. */
typedef struct np_curve_point {
    double fraction;
    size_t tensor_count;
    size_t weight_count;
    np_repair_metrics held_out;
    bool meets_goal; /* on the test samples too */
} np_curve_point;

struct nnpar_repair_result {
    np_arena arena;
    nnpar_repair_options options; /* a goal of 0 doesn't apply; `max_16bit` is the fraction */
    double min_agreement;         /* of the task options */

    /* Valid only during the repair. No step is chosen by the held-out samples. */
    np_sample_range calibration_samples;
    np_sample_range fit_samples;        /* the calibration samples that weights are fitted to */
    np_sample_range validation_samples; /* the others, which decide whether a fit is kept */
    np_sample_range held_out_samples;
    np_sample_range rare_class_samples; /* calibration samples with classes that those lack */
    np_sample_range all_class_samples;  /* the last two together */
    np_sample_range test_samples;

    np_step_record steps[NP_STEP_COUNT];
    np_repair_metrics search_metrics; /* on the cached samples, before the current step */
    np_repair_metrics held_out;       /* after the steps so far */
    np_evaluation evaluation; /* of the evaluated model, on the test or else `all_class_samples` */
    np_float_models float_models;
    size_t fitted_sample_count;
    size_t softmax_clip_count;       /* in the adjusted model */
    size_t bound_clip_count;         /* there too: they limit outliers */
    size_t unfused_activation_count; /* that those Clips separate from their layers */
    np_curve_point curve[NP_MAX_CURVE_POINTS];
    size_t curve_point_count;
    double required_16bit; /* the `max_16bit` that meets a missed goal; 0 if none is known */
    /* Tensors that share a scale count as one. */
    size_t tensor_count;
    size_t weight_count;
    size_t wide_tensor_count;
    size_t wide_weight_count;

    /* Both graphs have the original outputs, and the two may be the same evaluator. */
    np_evaluator *reference; /* of the unmodified model */
    np_evaluator *evaluator; /* its simulation includes every kept step */
    nnpar_calibration calibration;
    double percentile;
    np_equalization equalization; /* a graph that was not kept is NULL */
    bool *split_outputs;          /* by output */
    np_fitted_layer *fitted;      /* by node of the evaluator's graph; may be NULL */

    nnpar_graph *graph;
    nnpar_graph *adjusted_graph;
    nnpar_graph *remainder;
    np_verification verification;
};

/* repair_goal.c */

/* Validates the goal, its models and the 16-bit limit in the options, and sets their defaults. */
nnpar_status np_resolve_goal(nnpar_context *ctx, const nnpar_backend *backend,
                             nnpar_repair_result *repair);

/* A part that is 0 doesn't apply. */
typedef struct np_repair_goal {
    double agreement;
    double sqnr_db;
} np_repair_goal;

/* Returns the parts of the goal that apply to at least one output of the finished repair. */
np_repair_goal np_get_applied_goal(const nnpar_repair_result *repair);

/* Returns the held-out metrics of nnpar_repair_get_evaluated_model(). */
const np_repair_metrics *np_get_evaluated_metrics(const nnpar_repair_result *repair);

/* Sets `test_error_ratio` and `class_error_ratio` of `metrics`. */
nnpar_status np_measure_test_samples(const nnpar_repair_result *repair, np_evaluator *evaluator,
                                     np_repair_metrics *metrics);

/* Evaluates the simulation on `range`, or on the cached samples if that is NULL. */
nnpar_status np_repair_measure(const nnpar_repair_result *repair, np_evaluator *evaluator,
                               const np_sample_range *range, np_repair_metrics *out);

/* A step that has a cost at run time must gain more than one that has none. */
bool np_is_improvement(const np_repair_metrics *before, const np_repair_metrics *after,
                       bool has_cost);

/* For a step that is expected to help: whether it changes the noise, and raises it by no more than
 * chance could. A few scalar outputs say little. */
bool np_is_no_worse(const np_repair_metrics *before, const np_repair_metrics *after);

/* Measures the current simulation on the held-out samples, and records the step as kept. */
nnpar_status np_keep_step(nnpar_repair_result *repair, np_repair_step step);

/* Each step sets its outcome, and leaves the evaluator unchanged unless it is kept. */

/* repair_classes.c: sets `rare_class_samples` and `all_class_samples`. */
nnpar_status np_select_rare_class_samples(nnpar_repair_result *repair);

/* repair_ranges.c */
nnpar_status np_open_reference(nnpar_context *ctx, nnpar_repair_result *repair,
                               const nnpar_graph *graph, const nnpar_backend *backend);
nnpar_status np_choose_calibration(nnpar_repair_result *repair);
nnpar_status np_equalize_ranges(nnpar_repair_result *repair);
nnpar_status np_verify_rescaled_graph(nnpar_context *ctx, np_verify_request request,
                                      np_verification *out);
void np_free_evaluator(np_evaluator *evaluator);

/* Quantizes `graph` as a toolchain would that has only the samples and the script, and evaluates it
 * on the held-out and the test samples. `in_float` may be NULL. The caller frees `*out`, even on
 * failure. */
nnpar_status np_measure_float_model(const nnpar_repair_result *repair, const nnpar_graph *graph,
                                    np_repair_metrics *quantized, np_repair_metrics *in_float,
                                    np_evaluator **out);

/* repair_scales.c: gives equalized and 16-bit tensors headroom for samples that exceed the
 * calibration, and the inputs of a Concat its scale. Call it when the overrides change. */
nnpar_status np_set_repaired_ranges(nnpar_repair_result *repair);

/* repair_split.c */
nnpar_status np_split_outputs(nnpar_repair_result *repair);

/* Marks the nodes that the split leaves to the host. `graph` has the original outputs. */
nnpar_status np_mark_host_nodes(nnpar_repair_result *repair, const nnpar_graph *graph, bool **out);

/* repair_graphs.c */

/* Measures the float models for the current widths. `models` must be zero-initialized, and must be
 * cleared even on failure. */
nnpar_status np_measure_float_models(nnpar_repair_result *repair, np_float_models *models);
void np_clear_float_models(np_float_models *models);
nnpar_status np_create_repaired_graphs(nnpar_repair_result *repair);

/* repair_weights.c */
nnpar_status np_fit_weights_and_biases(nnpar_repair_result *repair);

/* Evaluates on the validation samples, and then restores the graph's parameters. */
nnpar_status np_measure_with_corrected_biases(nnpar_repair_result *repair, np_evaluator *evaluator,
                                              np_repair_metrics *out);

/* Fits the layers once more, to the final widths. */
nnpar_status np_refit_weights(nnpar_repair_result *repair, bool *is_kept);
void np_free_fitted_layers(np_fitted_layer *layers, size_t count);

/* Uses the fitted weights and biases, except where they were fitted for another width. */
nnpar_status np_select_parameters(nnpar_repair_result *repair);

/* mixed_precision.c: also measures the curve and the float models, and refits the weights. */
nnpar_status np_assign_mixed_precision(nnpar_repair_result *repair);

static inline bool np_is_wide_tensor(const np_simulation *simulation, size_t value)
{
    return simulation->values[value].override.bits == NP_WIDE_BITS;
}

static inline bool np_has_wide_weights(const np_simulation *simulation, size_t node)
{
    return simulation->nodes[node].parameters[NP_WEIGHTS].override.bits == NP_WIDE_BITS;
}

static inline bool np_is_step_kept(const nnpar_repair_result *repair, np_repair_step step)
{
    return repair->steps[step].outcome == NP_STEP_KEPT;
}

#endif

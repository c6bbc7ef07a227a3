/* Internal types of the quantization analysis. Its stages are declared in execution order. */
#ifndef NP_QUANT_QUANTIZATION_H
#define NP_QUANT_QUANTIZATION_H

#include "core/warnings.h"
#include "faults/cause.h"
#include "heatmap/snapshots.h"
#include "quant/evaluator.h"
#include "tasks/baseline.h"

#include <nnparity/quantize.h>

constexpr double NP_MIN_GAIN_DB = 0.5; /* a layer whose fix gains less is not reported */
#define NP_DEFAULT_GOAL_AGREEMENT 0.99 /* of a repair */
#define NP_MARGINAL_DB 20.0            /* outputs below this are usable, but cause a warning */

/* The quantization error of one branch or channel. */
typedef struct np_partition_metrics {
    const char *name; /* of a branch */
    double max_magnitude;
    double sqnr;
    double zeroed_fraction; /* the fraction of the nonzero values */
} np_partition_metrics;

typedef struct np_quantized_layer {
    nnpar_quantized_layer metrics;
    const nnpar_value *value;
    const nnpar_node *first_node;    /* in the prepared graph, like the next; NULL for an input */
    const nnpar_node *weighted_node; /* its node with weights, or NULL */
    np_energy isolated;
    np_energy accumulated;
    uint64_t nonfinite_count; /* elements that the layer makes NaN or infinite */
    /* Statistics of the float values in the samples. */
    np_interval observed_range;
    uint64_t count;
    uint64_t clipped_count;
    double clipping_noise;
    bool *levels_hit;
    double scale; /* 0 without a single scale */
    /* The effect on the outputs, with only this layer quantized. */
    double output_noise;
    bool breaks_outputs;
    bool has_finding;
    np_partition_metrics *branches; /* of a Concat or Add, with the output's scale */
    size_t branch_count;
    np_partition_metrics *weight_channels; /* by input channel */
    size_t weight_channel_count;
    size_t low_sqnr_output_count; /* output channels whose weights have a low SQNR */
    size_t overflowing_biases;
} np_quantized_layer;

/* The scalar metrics of an np_quality. */
typedef struct np_quality_summary {
    bool usable;
    double sqnr;
    double agreement;
    double noise;
} np_quality_summary;

typedef struct np_quantization_finding {
    nnpar_quantized_finding finding;
    size_t position; /* in graph order */
    np_quality_summary
        requantized; /* with only this cause requantized, on the samples of the search */
    const char *marked_detail;
} np_quantization_finding;

/* The layers of one operator, which stay quantized while the outputs are restored. */
typedef struct np_cleared_operator {
    const char *op_type;
    size_t count;
    double worst_alone_db;
} np_cleared_operator;

struct nnpar_quantization {
    np_arena arena;
    nnpar_graph *original;
    nnpar_graph *graph; /* prepared */
    nnpar_backend *backend;
    nnpar_verdict verdict;
    np_evaluation evaluation;
    np_gate *gate; /* NULL without a baseline */
    nnpar_quantized_output *outputs;
    np_quantized_layer *layers;
    size_t layer_count;
    size_t *layer_indices; /* by value that ends a layer; else NP_NONE */
    np_quantization_finding *findings;
    size_t finding_count;
    np_quality_summary restored; /* with the causes removed; only set if it is usable */
    size_t minor_site_count;  /* also removed for `restored`, but each gains too little to report */
    size_t *unmeasured_sites; /* also removed for `restored`; the budget left no run for them */
    size_t unmeasured_site_count;
    np_cleared_operator *cleared;
    size_t cleared_count;
    np_warnings warnings;
    np_snapshot_set *snapshots; /* NULL unless heatmaps are kept */
    nnpar_calibration method;
    double percentile;
    /* The sample count of each stage. */
    size_t calibration_samples;
    size_t test_samples;
    size_t layer_samples;
    size_t sensitivity_samples;
    const char **sample_names; /* by evaluated sample, with redaction marks; may be NULL */
    bool held_out;
    bool precedes_repair;
    size_t pass_budget; /* the runs of the model that the analysis of layers may take */
};

/* layers.c: lists the layers, and measures each on the first `layer_samples` samples. */
nnpar_status np_measure_layers(np_evaluator *evaluator, nnpar_quantization *result);

/* A layer's output in the float, quantized and isolated runs. */
typedef struct np_layer_tensors {
    const np_simulation *simulation;
    nnpar_quantization *result;
    const nnpar_value *value;
    const nnpar_tensor *exact;
    const nnpar_tensor *quantized;
    const nnpar_tensor *isolated; /* quantized, from exact inputs */
} np_layer_tensors;

typedef nnpar_status np_layer_visitor(const np_layer_tensors *tensors);

nnpar_status np_visit_layers(np_evaluator *evaluator, nnpar_quantization *result,
                             size_t sample_count, np_layer_visitor *visitor);

/* branch_metrics.c: measures a layer's branches and weights. */
nnpar_status np_measure_branches_and_weights(const np_evaluator *evaluator, np_arena *arena,
                                             np_quantized_layer *layer);

/* layer_sensitivity.c: sets each layer's output noise and gain, from the first
 * `sensitivity_samples` samples. */
nnpar_status np_measure_sensitivity(np_evaluator *evaluator, nnpar_quantization *result);

/* evidence.c */

typedef enum np_site_kind {
    NP_SITE_TENSOR,
    NP_SITE_WEIGHTS,
    NP_SITE_BIAS,
    NP_SITE_KINDS
} np_site_kind;

typedef struct np_evidence {
    np_cause_kind cause; /* NP_CAUSE_UNEXPLAINED (0) if there is none */
    const char *detail;
    const char *remedy;
} np_evidence;

/* An activation, weight or bias that a layer quantizes. Site k of layer i has the index i *
 * NP_SITE_KINDS + k. */
typedef struct np_rewrite_site {
    np_quant_override *override; /* in the simulation; NULL if the layer has no such site */
    size_t origin;               /* the site from which the error propagates, or itself */
    np_evidence range_evidence;  /* a cause that another range removes */
    np_interval better_range;
    np_evidence precision_evidence; /* a cause that only more precision removes */
    np_evidence outlier_evidence;   /* the same, if the outputs need the outliers */
    bool has_branches;              /* that cause is a Concat or Add, here or upstream */
} np_rewrite_site;

/* Diagnoses each site in isolation. The evidence is unproven until np_find_causes(). */
nnpar_status np_gather_evidence(np_evaluator *evaluator, nnpar_quantization *result,
                                np_rewrite_site **out);

/* ablation.c: finds a minimal set of sites whose ablation restores the outputs. */
nnpar_status np_find_causes(np_evaluator *evaluator, const np_rewrite_site *sites,
                            nnpar_quantization *result);

/* findings.c */

/* `evidence` is NULL for a finding that stays unexplained. */
nnpar_status np_add_site_finding(nnpar_context *ctx, nnpar_quantization *result, size_t site,
                                 const np_evidence *evidence, const np_quality_summary *requantized,
                                 double gain_db);

/* Returns which of its layer's tensors the site is: "result", "input", "weights" or "bias". */
const char *np_get_site_kind_name(const nnpar_quantization *result, size_t site);

/* Lists the operator types that have no overridden site in the simulation. */
nnpar_status np_list_cleared_operators(const np_evaluator *evaluator, const np_rewrite_site *sites,
                                       nnpar_quantization *result);

/* For outputs whose noise no single layer dominates. */
nnpar_status np_warn_about_spread_noise(nnpar_context *ctx, nnpar_quantization *result);

/* For outputs that are usable but marginal. */
nnpar_status np_warn_about_sensitive_layers(nnpar_context *ctx, const np_rewrite_site *sites,
                                            nnpar_quantization *result);

/* heatmaps.c: fills the snapshot set, in one more pass over the layers. */
nnpar_status np_create_layer_heatmaps(np_evaluator *evaluator, nnpar_quantization *result);

static inline double np_convert_noise_to_db(double noise)
{
    return np_compute_sqnr_db((np_energy){1, noise});
}

static inline const char *np_get_layer_label(const np_quantized_layer *layer)
{
    return layer->metrics.node ? np_node_get_label(layer->metrics.node) : layer->value->name;
}

static inline const char *np_get_layer_op_type(const np_quantized_layer *layer)
{
    return layer->metrics.node ? layer->metrics.node->op_type : "Input";
}

#endif

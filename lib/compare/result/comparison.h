/* Internal representation of a comparison result. */
#ifndef NP_COMPARE_RESULT_COMPARISON_H
#define NP_COMPARE_RESULT_COMPARISON_H

#include "compare/numerics/scale_fit.h"
#include "core/warnings.h"
#include "faults/hypothesis.h"
#include "graph/graph.h"
#include "heatmap/snapshots.h"

#include <nnparity/compare.h>

enum {
    NP_DEFAULT_TIMEOUT_SECONDS = 120 /* time limit of the cause search */
};

/* Why a layer is NNPAR_LAYER_UNCHECKED. */
typedef enum np_undecidable_reason {
    NP_REASON_NONE,
    NP_REASON_NOT_COMPUTED,      /* an unsupported node, or the target's shapes, prevent a replay */
    NP_REASON_NONFINITE,         /* its inputs, or the model's own tensor, are NaN or Inf */
    NP_REASON_NEAR_ZERO,         /* its values are within the absolute tolerance of zero */
    NP_REASON_TOO_FEW_VALUES,    /* to fit the scale of raw integers */
    NP_REASON_EXCESSIVE_NOISE,   /* correct rounding alone destroys its signal */
    NP_REASON_UNSTABLE_ORDER,    /* rounding or a tie changes a selection, such as TopK's */
    NP_REASON_UNCERTAIN_SCALE,   /* it reads raw integers whose scale could not be fitted */
    NP_REASON_UNKNOWN_PRECISION, /* it matches a scheme for which the dump has no evidence */
    NP_REASON_RESCALED,          /* its channels are scaled, and its consumers compensate */
    NP_REASON_CONTRADICTED,      /* it differs, but its consumers match the model's tensor */
    NP_REASON_HIDDEN_SATURATION, /* saturation in tensors that the dump lacks explains it */
    NP_REASON_UNCONFIRMED,       /* the importer skipped or guessed the converted layer */
    NP_REASON_COARSE_TEXT,       /* its text, or an input's, has too few digits */
    NP_REASON_UNRELATED,         /* it is contradicted, and was paired without a name */
    NP_REASON_COUNT
} np_undecidable_reason;

typedef struct np_layer_record {
    nnpar_layer layer;
    nnpar_metrics isolated;
    nnpar_metrics accumulated;
    np_shape dumped_shape;
    np_undecidable_reason reason;
    size_t
        scale_count;   /* of the dumped tensor: 0 if it is not quantized, or one for each channel */
    double scale;      /* the largest; 0 if there is none */
    double zero_point; /* of a single scale; NaN if it is unknown */
    bool is_off_by_one_step; /* the model quantizes it, and the target is off by one quantization
                                step */
    bool clipped;            /* the target's quantization range saturates it */
    bool has_decisions;      /* it is an output, dumped as classes or as a mask */
    bool has_axis_order;     /* it is dumped neither as in the model nor channels-last */
} np_layer_record;

typedef struct np_finding_record {
    nnpar_finding finding;
    np_fault_hypothesis hypothesis; /* the proven hypothesis */
    bool at_output_decoding;
    bool is_output_failure; /* an output fails, but no layer is at fault */
    bool is_superseded;     /* a later finding covers it */
    np_arena arena;         /* owns the hypothesis's data */
    /* The hypothesis at each of `finding.repeated_nodes`. NULL if it was not proven in this
     * process. */
    const np_fault_hypothesis *repeated_hypotheses;
} np_finding_record;

/* A location of a proven cause, with the hypothesis that applies there. */
typedef struct np_fault_site {
    const nnpar_value *value; /* a node's first output, or a graph input or output */
    const np_fault_hypothesis *hypothesis;
} np_fault_site;

/* Returns 0 if the record has no hypothesis that can be replayed, and more than 1 if its fault is
 * repeated. */
size_t np_count_fault_sites(const np_finding_record *record);
np_fault_site np_get_fault_site(const np_finding_record *record, size_t index);

typedef enum np_scheme_source {
    NP_SCHEME_INFERRED = NNPAR_SCHEME_INFERRED,
    NP_SCHEME_FROM_DUMP = NNPAR_SCHEME_FROM_DUMP,
    NP_SCHEME_FROM_MODEL = NNPAR_SCHEME_FROM_MODEL,
    NP_SCHEME_FROM_OPTION = NNPAR_SCHEME_FROM_OPTION
} np_scheme_source;

typedef struct np_numerics_record {
    const char *scheme;      /* in the syntax of nnpar_compare_options.precision */
    const char *description; /* a noun phrase, such as "8-bit weights and float32 activations" */
    np_scheme_source source;
} np_numerics_record;

typedef enum np_output_state {
    NP_OUTPUT_PASSES = NNPAR_OUTPUT_PASSES,
    NP_OUTPUT_FAILS = NNPAR_OUTPUT_FAILS,
    NP_OUTPUT_UNCHECKED = NNPAR_OUTPUT_UNCHECKED,
    NP_OUTPUT_MISSING = NNPAR_OUTPUT_MISSING
} np_output_state;

typedef struct np_output_record {
    const nnpar_value *value;
    const char *task; /* see np_get_task_name() */
    np_output_state state;
    double agreement; /* see nnpar_task_metrics */
    double sqnr_db;   /* NaN if it was not measured */
    /* The reference's and the target's, or NULL. Owned until they are added to an np_evaluation. */
    nnpar_tensor *tensors[2];
    bool has_decisions;   /* the target's tensor is from np_read_decisions() */
    bool is_task_skipped; /* its rows are compared as a set, or its error is negligible */
    /* How to read the output from another sample's dump, if that is possible. */
    bool is_rereadable;
    bool is_channels_last;
    nnpar_dtype stored_dtype;
    np_shape shape;
    np_scaling scaling;
    const struct np_output_quality *quality; /* only in a worker's summary; may be NULL */
} np_output_record;

typedef struct np_sample_record {
    const char *name;                   /* with redaction marks */
    const nnpar_comparison *comparison; /* of this sample only */
} np_sample_record;

/* Unlike np_sample_record, it exists for a sample whose comparison was not kept too. */
typedef struct np_listed_sample {
    const char *name; /* with redaction marks */
    nnpar_verdict verdict;
    bool is_analyzed;                   /* otherwise only its outputs were evaluated */
    const nnpar_comparison *comparison; /* NULL unless it was kept */
} np_listed_sample;

/* Toolchain steps, in execution order. */
typedef enum np_tool_step {
    NP_STEP_UNKNOWN,
    NP_STEP_PARSING,
    NP_STEP_OPTIMIZATION,
    NP_STEP_QUANTIZATION,
    NP_STEP_DEVICE
} np_tool_step;

typedef struct np_stage {
    const char *label;
    const nnpar_comparison *comparison;
    np_tool_step step;       /* the last step before its dump */
    bool misses_faulty_node; /* it matches, but doesn't verify a later stage's faulty node */
    const char *marked_label;
} np_stage;

typedef enum np_engine_method {
    NP_BY_OUTPUTS,
    NP_BY_EXPOSING,
    NP_BY_CUTTING
} np_engine_method;

/* Observed behavior of a live engine. */
typedef struct np_engine_record {
    const char *name;
    size_t run_count;
    np_engine_method method;
    const char *load_error;           /* the engine's error with all tensors exposed, or NULL */
    double run_difference;            /* relative difference between two runs on one input */
    bool is_nondeterministic;         /* that difference exceeds rounding error */
    bool fuses;                       /* the fault appears only if node fusion is possible */
    const nnpar_value *fixing_tensor; /* the tensor whose exposure removes that fault, or NULL */
    bool is_fix_sufficient;
} np_engine_record;

typedef struct np_fault_model_cause {
    bool is_applied;
    const char *reason; /* why a proven cause is left out, or NULL */
} np_fault_model_cause;

typedef struct np_fault_model_record {
    np_fault_model_cause *causes; /* one per finding */
    int64_t opset;
} np_fault_model_record;

/* A layer of a converted model that could not be run. */
typedef struct np_skipped_record {
    const char *name;
    const char *type;
} np_skipped_record;

/* The target is a converted model, which this library ran. */
typedef struct np_converted_record {
    const char *stage_label; /* "" if the file has no stages */
    bool is_input_generated;
    bool is_partial;          /* it starts or ends inside the model */
    size_t unconfirmed_count; /* of layers that the importer had to guess */
    const np_skipped_record *skipped;
    size_t skipped_count;
    const char *first_unconfirmed_layer; /* NULL if there is none */
    /* The first generated input that a stage of the file quantizes, or NULL; and its range there.
     */
    const nnpar_value *calibrated_input;
    double calibrated_min;
    double calibrated_max;
} np_converted_record;

struct nnpar_comparison {
    np_arena arena;
    nnpar_graph *graph;
    const char *dump_path; /* NULL for a caller-provided source */
    nnpar_tier tier;
    nnpar_verdict verdict;
    nnpar_dtype precision; /* the lowest precision that any layer needed to match */
    np_layer_record *layers;
    size_t layer_count;
    np_finding_record *findings;
    size_t finding_count;
    size_t merged_finding_count; /* records after those, kept only because they own hypotheses */
    bool has_faulty_layer;       /* otherwise, any findings are outputs that fail their task */
    np_finding_record *minor_findings; /* their layers are NNPAR_LAYER_AGREES */
    size_t minor_finding_count;
    np_numerics_record numerics;
    np_output_record *outputs; /* one per graph output */
    size_t output_count;
    const char *inconclusive_reason; /* says what to supply; NULL for the other verdicts */
    const char **unpaired;           /* names in the dump */
    size_t unpaired_count;
    size_t constant_count; /* dumped, but not compared */
    np_warnings warnings;
    bool is_fed_directly;   /* the target is a backend, which has no preprocessing */
    bool is_input_as_given; /* the target did not apply the transforms that the graph compensates */
    const bool *unverified; /* by node; set only if `layers` is incomplete, as after a merge */
    np_snapshot_set *snapshots;               /* NULL unless heatmaps are kept */
    const np_fault_model_record *fault_model; /* NULL unless one was requested */
    const np_converted_record *converted;     /* NULL unless the target is a converted model */
    nnpar_comparison *layer_probe;            /* owned; `findings` may point into it */
    nnpar_feed *generated_feed; /* owned; replaces a feed that lacked inputs. May be NULL */
    const struct np_evaluation *evaluation; /* of all samples; NULL until they are merged */
    struct np_evaluation *owned_evaluation;
    const struct np_gate *gate; /* NULL without a baseline */

    /* The text of the records above has the marks of core/redact.h. These copies have none. */
    nnpar_layer *public_layers;
    nnpar_finding *public_findings;
    nnpar_comparison_summary public_summary;

    /* For merged comparisons: see jobs/samples/comparison_set.h. */
    np_sample_record *samples; /* empty for a single sample; likewise the stages */
    size_t sample_count;
    const np_listed_sample *listed_samples; /* all; `samples` has only those that were kept */
    size_t listed_sample_count;
    const np_stage *stages;
    size_t stage_count;
    size_t shown_stage;
    const np_engine_record *engine;
    bool is_uninformative;        /* inconclusive only because this sample's input has no signal */
    bool is_view;                 /* finding arenas and heatmaps are borrowed */
    nnpar_comparison *next_owned; /* linked list, freed with this comparison */
};

nnpar_status np_merge_repeated_findings(nnpar_context *ctx, np_arena *arena,
                                        nnpar_comparison *comparison);

/* Merges repeated findings and fills the `public_` members, once the records are final. */
nnpar_status np_publish_comparison(nnpar_context *ctx, np_arena *arena,
                                   nnpar_comparison *comparison);

/* The first finding's record, whose text has marks, or NULL. */
static inline const nnpar_finding *np_get_first_finding(const nnpar_comparison *comparison)
{
    return comparison->finding_count > 0 ? &comparison->findings[0].finding : nullptr;
}

static inline bool np_is_target_verified(const nnpar_comparison *comparison)
{
    return comparison->verdict == NNPAR_VERDICT_MATCH || comparison->verdict == NNPAR_VERDICT_NOISE;
}

/* Whether the merge of samples `merged` disregards what `sample` left unchecked. */
static inline bool np_is_sample_superseded(const nnpar_comparison *merged,
                                           const nnpar_comparison *sample)
{
    return sample->is_uninformative && !merged->is_uninformative;
}

void np_release_output_tensors(nnpar_comparison *comparison);

/* output_failure.c: gives `comparison` its own layers and findings, with capacity for `extra_count`
 * more layers and for a finding at each output. */
nnpar_status np_copy_layers(nnpar_context *ctx, nnpar_comparison *comparison, size_t extra_count);
/* Makes an output fail, with a finding unless a layer is at fault. Requires np_copy_layers(). */
nnpar_status np_fail_output(nnpar_context *ctx, nnpar_comparison *comparison, size_t output_index,
                            const char *reason);

size_t np_count_outputs(const nnpar_comparison *comparison, np_output_state state);
size_t np_count_layers(const nnpar_comparison *comparison, size_t end, nnpar_layer_state state);

/* Returns the index of the finding's layer in `comparison->layers`. */
size_t np_get_layer_index(const nnpar_comparison *comparison, const nnpar_finding *finding);

/* The dumped output of the graph with the largest accumulated error, or NULL. */
const nnpar_layer *np_find_worst_output(const nnpar_comparison *comparison);

/* Returns whether `value` was dumped and is within tolerance. */
bool np_is_value_verified(const nnpar_comparison *comparison, const nnpar_value *value);

/* Like nnpar_compare(), but applies the causes that `known` (nullable) proved on the same graph: a
 * layer matches if it does so with those faults injected. */
nnpar_status np_compare_with_known_causes(nnpar_context *ctx, const nnpar_feed *feed,
                                          nnpar_dump *dump, const nnpar_compare_options *options,
                                          const nnpar_comparison *known, nnpar_comparison **out);

/* Like np_compare_with_known_causes(), but uses `feed` unchanged, even if its graph compensates for
 * an input transform. With `skips_fixed_inputs`, the dumped copy of such an input is not compared.
 */
nnpar_status np_compare_raw_feed(nnpar_context *ctx, const nnpar_feed *feed, nnpar_dump *dump,
                                 const nnpar_compare_options *options,
                                 const nnpar_comparison *known, bool skips_fixed_inputs,
                                 nnpar_comparison **out);

/* Detects whether fixing the finding `index` would undo an input fix that the graph records. */
nnpar_status np_detect_undoing_finding(nnpar_context *ctx, const nnpar_comparison *comparison,
                                       size_t index, bool *is_undoing);

bool np_has_unproven_finding(const nnpar_comparison *result);

#endif

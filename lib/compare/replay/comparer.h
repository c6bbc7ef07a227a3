/* State of a comparison in progress.
 *
 * One graph traversal computes two runs. The reference run is the unmodified model. The isolated
 * run substitutes each dumped tensor, so that every layer is computed from the target's inputs.
 * Layers that float32 doesn't explain are replayed afterwards, from the dump. */
#ifndef NP_COMPARE_REPLAY_COMPARER_H
#define NP_COMPARE_REPLAY_COMPARER_H

#include "backends/composite_layers.h"
#include "compare/numerics/layout_detect.h"
#include "compare/numerics/scale_detect.h"
#include "compare/numerics/scale_fit.h"
#include "compare/result/comparison.h"
#include "core/clock.h"
#include "dumps/pairing.h"
#include "exec/plan.h"
#include "kernels/metrics.h"
#include "numerics/residual.h"
#include "numerics/scheme.h"

/* The result of stage 2. */
typedef struct np_numerics {
    np_scheme scheme;
    bool has_rule;  /* rounding the weights to the scheme's format reproduces the target's */
    bool is_proof;  /* only a consistent result matters, so the test may end early */
    bool is_strict; /* the scheme is only a possibility, so float32's tolerance applies */
} np_numerics;

typedef enum np_saturation {
    NP_SATURATION_NONE,
    NP_SATURATION_HARMLESS, /* only where the next activation is flat */
    NP_SATURATION_NEGLIGIBLE,
    NP_SATURATION_LOSSY,
    NP_SATURATION_BY_BOUND /* at the bound of an activation that the model lacks */
} np_saturation;

/* The result of stages 3 and 4 for one layer. */
typedef struct np_layer_result {
    np_deviation deviation;
    np_undecidable_reason reason; /* overrides the deviation */
    double error;                 /* of the residual, relative */
    double peak;
    double noise_peak;
    double scale; /* the largest of the tensor */
    np_saturation saturation;
    bool uses_rule;
    bool has_underflow;        /* of its weights */
    bool has_nonfinite_noise;  /* rounding makes most of a replay NaN or Inf */
    bool changes_shape;        /* a dithered replay has another shape */
    np_scheme possible_scheme; /* for NP_REASON_UNKNOWN_PRECISION */
} np_layer_result;

/* The value that the target continued with is (dumped - offset) / gain, clamped to [min, max]. */
typedef struct np_channel_transform {
    float gain;
    float offset;
    float min;
    float max;
} np_channel_transform;

typedef struct np_value_state {
    np_layer_record *substituted_layer; /* set once the isolated run uses the dumped tensor */
    bool uses_reference; /* the isolated run uses the nearly identical reference tensor instead */
    bool feeds_index_op; /* feeds an index operator with no dumped tensor between, so its last bit
                          matters */
    np_tensor_layout layout;
    nnpar_dtype dtype;       /* in both runs */
    bool has_nonfinite;      /* dumped with NaN or Inf that the reference doesn't have */
    bool reordered;          /* depends on indices, such as TopK's, that differ between the runs */
    bool is_undefined;       /* its reference tensor, or every data input, has no finite element */
    const char *skip_reason; /* why it cannot be computed, or NULL */
    bool is_pending;         /* float32 doesn't explain it, so stages 3 and 4 test it */
    bool is_reproduced;      /* by a fault in float32, so its residual is far above the noise */
    bool is_weighted;        /* its region has weights */
    np_number_format format; /* of the dumped tensor */
    np_number_format stored_format; /* the float format, if it is not quantized after all */
    bool is_format_evident;         /* the format is not by chance, nor inherited from an operand */
    bool has_few_levels;            /* as a function of a quantized tensor has */
    bool is_format_declared;        /* by the dump's dtype or scales */
    np_text_rounding text_rounding; /* of the dumped tensor */
    np_qparams_list qparams;
    np_scaling scaling;                            /* if it is dumped as raw integers */
    bool is_scale_uncertain;                       /* that was fitted at or after a fault */
    bool is_scale_refitted;                        /* to a consumer */
    const np_scheme *weight_rule;                  /* if it differs from the dump's */
    np_number_format own_weights;                  /* of a weight tensor with 4 bits among 8 */
    const np_channel_transform *channel_transform; /* if the target rescaled its channels */
    bool is_restored;                              /* by the current trial of restore.c */
    np_layer_result result;
    bool is_rounded_input;      /* an input dumped with rounding; its fault applies after that */
    bool is_instance_ambiguous; /* paired through weights that other layers share */
    /* Proven faults, which every later replay injects. */
    const np_fault_hypothesis *hypothesis; /* of the node whose key this is, or of this input */
    const np_fault_hypothesis *output_decoding;
} np_value_state;

/* The steps between a value and the dumped tensors upstream of it. */
typedef struct np_region {
    size_t *steps; /* in order; the last computes the value */
    size_t step_count;
    size_t *visited; /* by step: the number of the last search that reached it */
    size_t search;
    const nnpar_value *end;
    size_t span;           /* number of steps that compute data rather than shapes */
    size_t weighted_count; /* of steps with constant weights */
    bool can_fold;         /* has a node that a converter may fold into weights */
    bool has_selection;    /* has a discontinuous function of the data */
    bool has_approximation;
    bool has_nonfinite;
    bool has_defined_input;               /* reads dumped or fed data that is not undefined */
    bool has_own_weights;                 /* see np_value_state */
    bool reads_narrow;                    /* reads a tensor that is not float32 */
    const nnpar_value *restored_operand;  /* or NULL */
    const nnpar_value *uncertain_operand; /* with an uncertain scale, or NULL */
    bool has_injected_fault;              /* contains a previously proven fault */
    bool uses_reference;                  /* reads a reference tensor in place of a dumped one */
} np_region;

constexpr size_t NP_RECENT_ITEM_COUNT = 4;

typedef struct np_recent_item {
    size_t item;
    nnpar_tensor *tensor; /* as the dump stores it; NULL for an empty entry */
} np_recent_item;

typedef struct np_comparer {
    nnpar_context *ctx;
    const nnpar_feed *feed;
    nnpar_dump *dump;
    nnpar_compare_options options;
    nnpar_comparison *result;
    np_arena arena;
    np_executor executor;
    np_pairing pairing;
    np_layout_votes votes;
    np_plan plan;
    size_t *step_of_node;
    np_value_state *states;
    nnpar_tensor **reference;    /* after the traversal, only the graph outputs remain */
    nnpar_tensor **isolated;     /* NULL for a value that cannot be computed from the dump */
    nnpar_tensor **replay;       /* empty between replays */
    nnpar_tensor **replay_cache; /* the current region's tensors, during the cause search */
    nnpar_tensor **gradients;
    np_recent_item recent_items[NP_RECENT_ITEM_COUNT]; /* the most recently read first */
    np_composite_role *composite_roles;                /* by value; created lazily */
    struct np_replay_memo *memo;                       /* created lazily */
    struct nnpar_session *reference_session; /* created lazily, to test for swapped outputs */
    double seconds_left;                     /* for the cause search */
    double deadline;
    uint64_t work;        /* of all replays: the number of their steps and elements, weighted */
    uint64_t replay_work; /* the largest of one run of a region */
    uint64_t work_limit;  /* unless 0, it replaces the deadline */
    np_region region;     /* of the current value */
    np_numerics numerics;
    np_scheme declared_scheme; /* that of `options.precision` */
    bool has_quantize_nodes;   /* the model quantizes */
    int raw_in_floats;     /* 1 if float tensors hold unscaled integers, -1 if not, 0 if unknown */
    bool has_known_causes; /* proven by another comparison */
    bool has_skipped_node; /* an unsupported node was skipped */
    size_t guessed_layout_count; /* layers assumed to have a non-default layout */
    /* An output missing from the dump, unless `last_item` is the target's version of it. */
    const nnpar_value *uncertain_output;
    size_t last_item;
} np_comparer;

/* Measures the dumped tensor of a value that both runs have just computed, and substitutes it. */
nnpar_status np_check_layer(np_comparer *comparer, const nnpar_value *value);

/* Marks a step's outputs as not computed. `skip_reason` is inherited from an input; if NULL, the
 * node's analysis error or the context's message is used. */
nnpar_status np_skip_step(np_comparer *comparer, const np_plan_step *step, const char *skip_reason);

/* Infers the dump's layout from shapes after unsupported nodes, if no earlier shape determines it.
 */
nnpar_status np_infer_layout_after_unsupported(np_comparer *comparer);

/* Reads the dumped tensor of `value`, widened to its compute dtype. */
nnpar_status np_read_dumped_tensor(np_comparer *comparer, const nnpar_value *value,
                                   nnpar_tensor **out);

/* Frees the cached tensors. Call after changing the entry of an item. */
void np_clear_recent_items(np_comparer *comparer);

nnpar_status np_convert_to_model_dtype(np_comparer *comparer, const nnpar_value *value,
                                       const nnpar_tensor *dumped, nnpar_tensor **out);

/* Rereads a dumped tensor as it was substituted: in the model's layout and dtype. */
nnpar_status np_read_substituted_tensor(np_comparer *comparer, const nnpar_value *value,
                                        nnpar_tensor **out);

void np_find_region(np_comparer *comparer, const nnpar_value *value);

/* Extends the current region by the nodes that compute `value`. */
void np_extend_region(np_comparer *comparer, const nnpar_value *value);

/* Finds the nodes that compute `value`, even if it is substituted. */
void np_find_layer_region(np_comparer *comparer, const nnpar_value *value);

/* Gets the target's version of a region input. `*out` is NULL if there is none. */
nnpar_status np_region_get_input(np_comparer *comparer, const nnpar_value *read,
                                 nnpar_tensor **out);

/* Runs a step under `hypothesis`, or if that is NULL, with the step's proven fault, if any. */
nnpar_status np_region_run_step(np_comparer *comparer, size_t index,
                                const np_fault_hypothesis *hypothesis, nnpar_tensor **values);

/* Releases all tensors in `values` that the region reads or writes. */
void np_region_release_tensors(const np_comparer *comparer, nnpar_tensor **values);

static inline bool np_is_past_deadline(const np_comparer *comparer)
{
    return comparer->work_limit > 0 ? comparer->work > comparer->work_limit
                                    : np_get_seconds() > comparer->deadline;
}

static inline bool np_is_data_dependent(const np_comparer *comparer, const nnpar_value *value)
{
    return value && comparer->plan.analysis.values[value->index].origin == NP_FROM_DATA;
}

static inline bool np_is_dumped(const np_comparer *comparer, const nnpar_value *value)
{
    return value && comparer->pairing.item_of_value[value->index] != NP_NONE;
}

/* Returns whether only the dumped values say that the tensor is that of `value`. */
static inline bool np_is_paired_without_name(const np_comparer *comparer, const nnpar_value *value)
{
    return np_is_dumped(comparer, value) && !comparer->dump->holds_converted_layers &&
           comparer->pairing.method[comparer->pairing.item_of_value[value->index]] >= NP_BY_VALUE;
}

static inline bool np_is_final_output(const nnpar_value *value)
{
    return value->is_output && value->consumer_count == 0;
}

static inline bool np_is_in_region(const np_comparer *comparer, const nnpar_node *node)
{
    size_t step = comparer->step_of_node[node->index];
    return comparer->region.visited[step] == comparer->region.search &&
           comparer->plan.steps[step].node == node;
}

/* How a replay simulates the target. Zero-initialized means not at all. */
typedef struct np_rounding {
    const np_scheme *scheme;
    bool applies_rule;      /* rounds the weights */
    double weight_gain;     /* of their dither */
    double activation_gain; /* of all other dither */
    bool has_exact_tables;  /* approximated functions have the accuracy of float32 */
    bool saturates_hidden;  /* tensors that the dump lacks lose their largest values */
    bool dithers_dumped;    /* within their steps, as if the target read them before rounding */
    bool fuses_composites;  /* the inner tensors of backends/composite_layers.h are not rounded */
    bool breaks_ties;       /* among the operands of a selection */
    const nnpar_value *weights; /* the only ones that are rounded, or NULL for all */
    uint64_t seed;
} np_rounding;

/* Runs the region for `count` of its values. A tensor of `out` is NULL if that fails. */
nnpar_status np_run_region(np_comparer *comparer, const nnpar_value *const *values, size_t count,
                           np_rounding rounding, nnpar_tensor **out);

/* replay_memo.c: like np_run_region(), but reuses earlier results where it can. */
nnpar_status np_replay_rounded(np_comparer *comparer, const nnpar_value *value,
                               np_rounding rounding, nnpar_tensor **out);
void np_replay_memo_free(struct np_replay_memo *memo);

/* Whether runtimes approximate the node's function to an absolute error. */
bool np_is_approximated(const np_comparer *comparer, const nnpar_node *node);

/* Replaces the float32 `*tensor` by the values that `transform` gives for each channel. */
nnpar_status np_invert_channel_transform(np_comparer *comparer,
                                         const np_channel_transform *transform,
                                         nnpar_tensor **tensor);

/* Finishes `text`, and copies it to the comparison's arena. */
nnpar_status np_store_text(np_comparer *comparer, np_text *text, const char **out);

/* Records a finding for the layer of the current region. `site` (nullable) is the proven fault
 * location. `*out` is NULL if the last finding covers this one. */
nnpar_status np_add_finding(np_comparer *comparer, const nnpar_layer *layer,
                            const nnpar_value *site, np_finding_record **out);

/* Sets the verdict, and warns about what the dump could not verify. */
nnpar_status np_finalize_verdict(np_comparer *comparer);

#endif

/* State of pairing by value.
 *
 * The model runs once, keeping every tensor, and dumped tensors that match are paired. At a fault,
 * the faulty tensor is searched for and substituted, dependent values are recomputed, and pairing
 * continues. */
#ifndef NP_COMPARE_PAIRING_MATCHER_H
#define NP_COMPARE_PAIRING_MATCHER_H

#include "compare/numerics/sketch.h"
#include "compare/pairing/match.h"

enum {
    NP_MIN_SIGNIFICANT_COUNT = 16 /* smaller tensors may correlate by chance */
};

/* The largest distance that rounding to 8 bits causes in one layer. */
constexpr double NP_NEAR_MATCH_DISTANCE = 0.05;

typedef struct np_match_item {
    np_sketch sketch;
    np_shape shape;
    double tolerance;      /* max distance from its value, given its precision */
    double level_count;    /* of its 8-bit or 16-bit integer dtype, or 0 */
    size_t next_copy;      /* circular list of identical items */
    double taken_distance; /* from the nearest value that another item was paired with, or 0 */
    bool raw;              /* integers, possibly unscaled */
    bool is_constant;      /* probably a weight or a shape constant, so it pairs only by value */
    bool is_downstream;    /* of another candidate in the current search */
} np_match_item;

typedef struct np_sorted_item {
    double rms;
    size_t item;
} np_sorted_item;

/* The shape and sketches of a value's tensor, in both layouts. */
typedef struct np_signature {
    np_shape shape;
    np_sketch sketches[2]; /* as in the model, and with channels last */
    bool is_float;
} np_signature;

typedef struct np_match_value {
    np_signature *signature; /* NULL unless it is computed from data */
    double distance;         /* from its item */
    size_t first_use;        /* no earlier step reads it */
    bool channels_last;
    bool substituted; /* its item replaces the computed tensor */
    bool changed;     /* its dependents are stale */
    bool recomputed;  /* recomputed since the last pairing pass */
    bool confirmed;   /* its item matches the computed tensor */
    bool verified;    /* a downstream value is confirmed */
    bool covered;     /* a downstream value is paired by name */
    bool proven;      /* weight-dependent downstream matches identify its item */
    bool tried;       /* no item reproduced its consumers */
    bool sharing_known;
    bool shared; /* several nodes of one type read it, or copies of it */
} np_match_value;

/* The path from a trial's substituted tensor to a value. */
typedef struct np_trial_path {
    size_t depth; /* from 1 at the last reproduced dumped tensor; 0 if unreached */
    bool specific;
    bool unique; /* uses an operand that no other instance of the layer has */
} np_trial_path;

typedef struct np_item_index np_item_index;

typedef struct np_matcher {
    nnpar_context *ctx;
    np_comparer *comparer;
    const nnpar_graph *graph;
    np_pairing *pairing;
    np_arena arena;
    np_plan plan;
    np_match_item *items;
    size_t item_count;
    np_sorted_item *sorted_items; /* by RMS, then by index */
    np_item_index *item_index;    /* NULL outside the pairing passes */
    np_match_value *values;
    size_t *order; /* pairable values: inputs, then in execution order */
    size_t order_count;
    nnpar_tensor **tensors;
    nnpar_tensor **trial; /* `tensors` with one substitution */
    np_trial_path *path;
    np_layout_votes layout_votes;
    size_t trial_steps_left;
    size_t masked_steps_left; /* the separate budget of np_find_masked_item() */
    size_t guess_count;       /* pairs that were made without proof */
    size_t noisy_pair_count;  /* pairs with a small error that float32 does not explain */
    double log_noise_sum;     /* of their distances */
    double noise_tolerance;   /* the minimum tolerance that they imply */
    bool has_names;
} np_matcher;

/* A possible pair. */
typedef struct np_candidate {
    size_t value;
    size_t item;
    bool channels_last;
    double distance;
    double cost; /* the distance, multiplied by penalties */
} np_candidate;

static inline bool np_is_item_unpaired(const np_matcher *matcher, size_t item)
{
    return matcher->pairing->value_of_item[item] == NP_NONE;
}

static inline bool np_is_unpaired_activation(const np_matcher *matcher, size_t item)
{
    return np_is_item_unpaired(matcher, item) && !matcher->items[item].is_constant;
}

static inline bool np_is_value_unpaired(const np_matcher *matcher, size_t value)
{
    return matcher->pairing->item_of_value[value] == NP_NONE;
}

static inline bool np_is_pairable(const np_matcher *matcher, const nnpar_value *value)
{
    return matcher->plan.analysis.values[value->index].origin == NP_FROM_DATA;
}

/* similarity.c */

nnpar_status np_describe_item(np_matcher *matcher, size_t item);

/* Sets `sorted_items`, and each item's `next_copy`. */
nnpar_status np_index_items(np_matcher *matcher);

/* Returns the index of the first of `sorted_items` whose RMS is at least `rms`. */
size_t np_find_sorted_item(const np_matcher *matcher, double rms);

/* If most items are quantized, applies their tolerance to those whose scale was not detected. */
void np_share_quantized_tolerance(np_matcher *matcher);

/* Small errors in several layers imply a lower compute precision than the format of the values
 * shows. Records the error of `pair`, and then widens all tolerances. */
void np_record_pair_noise(np_matcher *matcher, const np_candidate *pair);

/* Returns whether an unpaired item duplicates a paired one, as when an engine copies a tensor per
 * consumer. It may still be a skipped layer, which only downstream matches can show. */
bool np_is_unpaired_duplicate(const np_matcher *matcher, size_t item);

nnpar_status np_read_item(const np_matcher *matcher, size_t item, nnpar_tensor **out);
void np_compute_signature(const nnpar_tensor *tensor, np_signature *signature);

/* Returns whether the item matches `signature` within its precision. If so, sets the layout,
 * distance and cost of `pair`. */
bool np_item_matches_tensor(const np_matcher *matcher, const np_signature *signature,
                            np_candidate *pair);

/* Sets the same fields at any distance. Returns the correlation, or NaN if the shapes differ. */
double np_measure_similarity(const np_matcher *matcher, const np_signature *signature,
                             np_candidate *pair);

/* Like np_measure_similarity(), but returns whether the correlation is significant. */
bool np_is_similar(const np_matcher *matcher, np_candidate *pair);

/* qsort() comparator: by cost, then value index, then item index. */
int np_compare_costs(const void *left, const void *right);

/* match_run.c */

nnpar_status np_matcher_start_run(np_matcher *matcher);
nnpar_status np_matcher_update_run(np_matcher *matcher);

/* Records the pair. Unless the tensors are nearly equal, the item replaces the computed tensor. */
nnpar_status np_commit_pair(np_matcher *matcher, const np_candidate *pair, np_pairing_method basis);

/* Returns whether the pair of `value` may be undone: it is a slice, and if the target permutes the
 * slices, each exactly matches another value. */
bool np_is_pair_provisional(const np_matcher *matcher, size_t value);

/* The activation or BatchNormalization that a toolchain may fuse with the value's layer. */
const nnpar_node *np_get_fusible_consumer(const np_matcher *matcher, const nnpar_value *value);

/* Loads the item into `*slot`, in the layout and dtype of the value. */
nnpar_status np_matcher_load_item(const np_matcher *matcher, const np_candidate *pair,
                                  nnpar_tensor **slot);

/* Runs a step on `tensors`. Outputs that cannot be computed are set to NULL. */
nnpar_status np_matcher_run_step(np_matcher *matcher, size_t index, nnpar_tensor **tensors);

/* Resets `trial[value]` to `tensors[value]`, as required between trials. */
void np_reset_trial_value(const np_matcher *matcher, size_t value);

/* match_trial.c */

/* The distance of a value's nearest paired descendants from their items. */
typedef struct np_consumer_error {
    double squared_distance; /* summed over the descendants */
    size_t bucket_count;     /* of their sketches: the degrees of freedom */
    double
        first_squared_distance; /* of the first one with NP_MIN_SIGNIFICANT_COUNT elements, or 0 */
} np_consumer_error;

/* The downstream effect of substituting an item for a value. */
typedef struct np_evidence {
    size_t downstream_count;          /* other dumped tensors that are reproduced */
    size_t specific;                  /* those that depend on weights or another operand */
    size_t broken_count;              /* confirmed tensors that are no longer reproduced */
    size_t paired_match_count;        /* paired tensors that are reproduced */
    size_t paired_mismatch_count;     /* those that are not */
    size_t reordered_count;           /* mismatches that have an axis order */
    double distance;                  /* of the nearest downstream match */
    np_consumer_error consumer_error; /* only in a trial without an item */
    bool reaches_output;
    bool matches_next_layer; /* the item is invariant under the next layer, so it may be that
                                layer's output */
    bool is_unique;          /* another instance of the layer would not reproduce some match */
} np_evidence;

nnpar_status np_try_substitution(np_matcher *matcher, const np_candidate *pair,
                                 np_evidence *evidence);

/* Recomputes those descendants from `trial[value]`, which the caller may have replaced. */
nnpar_status np_measure_consumer_error(np_matcher *matcher, size_t value, np_consumer_error *error);

/* Raw integers may match both the input and the output of a nearly linear activation. Exchanges
 * two such items if only the other order reproduces the output. */
nnpar_status np_order_consecutive_items(np_matcher *matcher);

/* Returns whether `step` reads a constant float tensor with more than one element. */
bool np_reads_weights(const np_matcher *matcher, const np_plan_step *step);

/* match_search.c: pairs an item that differs from its value, given sufficient evidence. */
nnpar_status np_find_faulty_item(np_matcher *matcher, bool *found);

/* match_masked.c: likewise, for a fault whose effect on its consumers is within their tolerance. */
nnpar_status np_find_masked_item(np_matcher *matcher, bool *found);

/* Tests whether the first paired consumer follows far better from the computed tensor. */
nnpar_status np_test_contradiction(np_matcher *matcher, const np_candidate *pair,
                                   bool *is_contradicted);

/* Undoes each pair of an unnamed item with an input if the consumers follow from the fed tensor. */
nnpar_status np_unpair_contradicted_inputs(np_matcher *matcher, bool *found);

/* match_constants.c: sets `is_constant` of the items. */
nnpar_status np_find_constant_items(np_matcher *matcher);

/* match_axis_order.c */

/* Sets the axis orders of paired items, and pairs further items that have one. */
nnpar_status np_find_axis_orders(np_matcher *matcher);

/* For a pair that does not match. Tests whether the item has the value's elements in another order,
 * or their number in an incompatible shape. */
nnpar_status np_detect_reordering(np_matcher *matcher, const np_candidate *pair,
                                  bool *is_reordered);

/* Returns whether the shape or the producer of a named item suggests another axis order. */
bool np_may_need_axis_order(const np_matcher *matcher, const np_analysis *analysis, size_t item);

/* Returns false if `item` cannot be a permutation of the tensor of `sketch`. */
bool np_may_have_same_elements(const np_match_item *item, const np_sketch *sketch);

/* match_outputs.c */

/* Undoes pairs based on sequential numeric names, and sets `has_names`. */
void np_discard_sequential_names(np_matcher *matcher);

/* Pairs numbered output names by position, if all shapes match. */
void np_pair_by_position(np_matcher *matcher);

/* Pairs the remaining items with inputs and outputs where the shapes are unambiguous. */
nnpar_status np_pair_interface_by_shape(np_matcher *matcher, bool *found);

/* For a dump whose values match no layer. If a wrong input can explain that, keeps only the pairs
 * of inputs and outputs, and sets `matches_interface`. */
nnpar_status np_restrict_to_interface(np_matcher *matcher);

/* Re-pairs an item with an unpaired output that is a copy of its value, such as a Squeeze of it. */
void np_prefer_outputs(np_matcher *matcher);

/* Pairs, or records as uncertain, tensors that may be the target's version of a missing output. */
void np_find_missing_outputs(np_matcher *matcher);

#endif

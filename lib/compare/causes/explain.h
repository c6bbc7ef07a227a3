/* Internals of the cause search, which replays a faulty region under each hypothesis.
 *
 * A cause is proven if, with that fault injected, the layer passes the test that it failed. */
#ifndef NP_COMPARE_CAUSES_EXPLAIN_H
#define NP_COMPARE_CAUSES_EXPLAIN_H

#include "compare/replay/replay_cache.h"
#include "compare/verdict/verdict.h"

static inline bool np_is_fitted(const np_cause_candidate *candidate)
{
    return candidate->hypothesis.fit_parameters.count > 0;
}

/* fit.c: fits a hypothesis's parameters to minimize the replay's error against the dump. */
bool np_can_fit(const np_layer_check *check, const np_cause_candidate *candidate);
nnpar_status np_fit_candidate(np_layer_check *check, np_cause_candidate *candidate);

/* Returns whether each dumped channel depends only on that channel's parameters. If so,
 * np_get_channel_stride() returns the number of contiguous elements per channel. */
bool np_is_fit_separable(const np_layer_check *check, const np_cause_candidate *candidate);
size_t np_get_channel_stride(const np_layer_check *check, const np_cause_candidate *candidate);

/* fit_linear.c: the same for linear parameters. */
bool np_can_fit_linearly(const np_fit_parameters *parameters);
nnpar_status np_fit_linearly(np_layer_check *check, np_cause_candidate *candidate);

/* evidence.c: tests whether reproducing the dump, whose values span `range`, is significant. */
bool np_is_dump_informative(const np_layer_check *check, const np_range *range,
                            const np_cause_candidate *candidate);
bool np_is_fit_significant(const np_layer_check *check, const np_cause_candidate *candidate);
bool np_is_overflow(const np_cause_candidate *candidate);

/* degenerate_fit.c: tests whether a fit reproduces the dump only by suppressing its site's signal,
 * or by inflating the predicted noise. */
nnpar_status np_detect_degenerate_fit(const np_layer_check *check,
                                      const np_cause_candidate *candidate, bool *is_degenerate);

/* describe.c: appends a description of the layer's error pattern to `*detail`. */
nnpar_status np_describe_error(const np_layer_check *check, const char **detail);

/* proof.c: replays a hypothesis, and sets its `error` and `proven`. */
nnpar_status np_try_hypothesis(np_layer_check *check, np_cause_candidate *candidate);
/* Sets only its `error`. */
nnpar_status np_measure_hypothesis(np_layer_check *check, np_cause_candidate *candidate);
/* Returns whether the dumped tensor has enough elements for any proof. */
bool np_can_prove(const np_layer_check *check);
double np_get_unexplained_error(const np_layer_check *check);
/* Returns the factor by which a replay must reduce that error. */
double np_get_min_proof_gain(const np_layer_check *check);

/* Injects the fault into all later replays. `hypothesis` must outlive the comparer. */
void np_inject_fault(np_comparer *comparer, const np_cause_candidate *candidate,
                     const np_fault_hypothesis *hypothesis);
void np_remove_injected_fault(np_comparer *comparer, const np_cause_candidate *candidate);

/* output_decoding.c: generates output decoding hypotheses, which run like an Identity node on the
 * output. */
nnpar_status np_list_decoding_hypotheses(np_layer_check *check, np_fault_hypothesis_list *list);

/* search.c */
constexpr size_t NP_MAX_SHORT_REGION_LENGTH = 8;
constexpr size_t NP_REPLAYS_AFTER_PROOF = 4;
/* A replay with a smaller error differs from the dump only by the rounding of float32. */
constexpr double NP_MAX_EXACT_ERROR = 1e-5;
/* A near miss removes at least 5% of the error. */
constexpr double NP_NEAR_MISS_RATIO = 0.95;

typedef struct np_search {
    np_layer_check *check;
    np_arena arena;
    np_cause_candidate *candidates;
    size_t count;
    bool uses_ranking; /* the region is too long to replay every hypothesis */
    bool timed_out;    /* the deadline passed */
    size_t replays;
    const char *caveat; /* says what the input leaves unknown of the best proof; or NULL */
} np_search;

/* Initialize only `search->check`. Call np_search_clear() even on failure. */
nnpar_status np_search_causes(np_search *search);
void np_search_clear(np_search *search);

/* Replays only a bounded number of common faults, in a long region. */
nnpar_status np_search_plausible_causes(np_search *search);

/* Returns whether a replay of the current region costs too much for an unlikely alternative. */
bool np_is_replay_expensive(const np_comparer *comparer);

/* Returns an output of `step` at which the dump doesn't exclude a fault, or NULL. */
const nnpar_value *np_find_unverified_output(const np_comparer *comparer, const np_plan_step *step);

/* Moves the hypotheses of `list` to the end of the search's candidates. */
nnpar_status np_append_candidates(np_search *search, np_site_kind where, const nnpar_value *site,
                                  np_fault_hypothesis_list *list);

/* Appends `candidate`, which is already tried. */
nnpar_status np_append_tried_candidate(np_search *search, np_cause_candidate candidate);

/* Returns whether the current region reads an input of the graph. */
bool np_reads_graph_input(const np_comparer *comparer);

/* Returns whether `fitted` is the fitted form of the inexact `proof`, which has no fit parameters.
 * The constant that the proof names may only be near the target's. */
bool np_may_correct_constant(const np_cause_candidate *fitted, const np_cause_candidate *proof);

/* Replays the candidates from index `first` on, by likelihood, alone and as repeated faults. */
nnpar_status np_try_tiers(np_search *search, size_t first);

/* Fits, replays and tests one candidate, under all rules of a proof. */
nnpar_status np_try_candidate(np_search *search, np_cause_candidate *candidate);

/* Returns whether the producer of `site` reads `read`. */
bool np_is_producer_input(const nnpar_value *site, const nnpar_value *read);
/* Returns whether the sites are equal, or the producer of one reads the other. */
bool np_are_sites_adjacent(const nnpar_value *a, const nnpar_value *b);
/* Returns whether only a few nodes without weights lie between two sites. */
bool np_are_layers_adjacent(const np_comparer *comparer, const nnpar_value *a,
                            const nnpar_value *b);

/* Returns NULL if no candidate is proven. */
const np_cause_candidate *np_find_best_proof(const np_search *search);

/* ranking.c: sets `local`, `score` and `measured` of a candidate at a node or an input, once. */
nnpar_status np_score_candidate(np_comparer *comparer, np_cause_candidate *candidate);
/* Scores and sorts candidates of one likelihood. */
nnpar_status np_rank_candidates(np_search *search, np_cause_candidate *tier, size_t count);
int np_compare_likelihood(const void *left, const void *right);

/* screening.c: replays common faults until one is proven, and then its likely ties. If
 * `max_pass_count` is finite, it replays only plausible ones, up to that many times the region. */
nnpar_status np_screen_candidates(np_search *search, np_cause_candidate *tier, size_t count,
                                  double max_pass_count);

/* exact_search.c */
typedef struct np_exact_search {
    np_layer_record *record; /* the output that a fault reproduces exactly, or NULL */
    np_search search;
} np_exact_search;

/* Runs before stage 2 infers the number formats that the dump doesn't show. If it sets
 * `exact->record`, the target computes in float32. */
nnpar_status np_search_exact_cause(np_comparer *comparer, np_exact_search *exact);
/* Records that proof as the first finding, or else resets `exact->record`. */
nnpar_status np_record_exact_cause(np_comparer *comparer, np_exact_search *exact);
void np_exact_search_clear(np_exact_search *exact);

/* repeated.c: combines the candidates in [begin, end) that describe the same fault at different
 * nodes, and appends the proven combinations, or else the nearest. */
nnpar_status np_search_repeated_faults(np_search *search, size_t begin, size_t end);

/* equivalent_fits.c: if the best proof is a fitted gain, counts up to `max_count` other layers at
 * which that gain is proven too. */
nnpar_status np_count_gain_ties(np_search *search, size_t max_count, size_t *count);

/* If the best proof fits offsets, tests the biases that have the same effect: those of later
 * layers, and of the other operands of a sum. */
nnpar_status np_try_later_biases(np_search *search);

/* edit_search.c */
bool np_is_node_edit(const np_cause_candidate *candidate);
/* Appends and replays the single edits of nodes, unless a proof is final. */
nnpar_status np_search_node_edits(np_search *search);
/* Unless there is a proof, replays up to `replay_count` edits that the ranking left untried. */
nnpar_status np_try_remaining_edits(np_search *search, size_t replay_count);

/* explain.c: returns whether the error of `other` is significantly lower than that of `current`. */
bool np_has_lower_error(const np_cause_candidate *other, const np_cause_candidate *current);
/* The same, or a tie that `other` wins. */
bool np_is_better_proof(const np_cause_candidate *other, const np_cause_candidate *current);

/* explain.c: records a finding, with its cause if one is proven, for a layer that diverges. */
nnpar_status np_explain_layer(np_layer_check *check);

/* The same for a finished search, if its proof holds against the other layers. */
nnpar_status np_record_proven_cause(np_search *search, bool *is_proven);

/* Records a finding only if a cause is proven, and doesn't inject it into later replays. */
nnpar_status np_prove_layer_cause(np_layer_check *check);

/* nonfinite_origin.c: the same for the first layer with NaN or Inf that the model lacks. */
nnpar_status np_prove_nonfinite_origin(np_comparer *comparer);

/* reevaluate.c: tests whether the causes that are proven so far explain an open layer. */
nnpar_status np_retest_layer(const np_layer_check *check, bool *is_explained);

/* Withdraws the proofs that another layer contradicts. */
nnpar_status np_refute_candidates(np_search *search);

/* Marks the unexplained findings that a newly proven cause accounts for as
 * superseded. They are removed after the traversal, because injected hypotheses point into the
 * list. */
nnpar_status np_reevaluate_findings(np_comparer *comparer, const np_finding_record *proven);
void np_remove_superseded_findings(nnpar_comparison *result);

#endif

/* Internals of inference from values.
 *
 * An inference rule reads a hypothesis directly off the recomputed and dumped tensors. For a fault
 * further upstream, a proposal rule reads a first estimate off the residual that is backpropagated
 * to a node, and replays refine it. Both fit on half of the layer's elements, the training set. */
#ifndef NP_COMPARE_CAUSES_INFERENCE_INFERRER_H
#define NP_COMPARE_CAUSES_INFERENCE_INFERRER_H

#include "compare/causes/explain.h"
#include "faults/patterns/value_patterns.h"

#include <math.h>

/* A region of this many nodes is one layer, so a loss of signal in it has one location. */
constexpr size_t NP_MAX_FUSED_SPAN = 2;

/* A vector loop leaves at most this many last channels, as far as they are enumerated. */
constexpr int64_t NP_MAX_ENUMERATED_CHANNELS = 4;

/* Scores are comparable within a family. */
typedef enum np_proposal_family {
    NP_FAMILY_INDEX_MAP,
    NP_FAMILY_EXCHANGE,
    NP_FAMILY_ZERO_FILL,
    NP_FAMILY_CONSTANT_FILL,
    NP_FAMILY_PARTIAL_SUM,
    NP_FAMILY_TILING,
    NP_FAMILY_KNEE,
    NP_FAMILY_LOOKUP_TABLE,
    NP_FAMILY_AFFINE,
    NP_FAMILY_COUNT
} np_proposal_family;

typedef struct np_inferrer np_inferrer;
typedef struct np_proposal np_proposal;

/* Adds neighbor `index` of the proposal's hypothesis to the inferrer's list, if it exists. */
typedef nnpar_status np_neighbor_generator(np_inferrer *inferrer, const np_proposal *proposal,
                                           size_t index);

struct np_proposal {
    np_proposal_family family;
    double score;       /* the cosine of its change with the gradient, then with the residual */
    bool is_continuous; /* Gauss-Newton iteration can fit its parameters */
    np_neighbor_generator *add_neighbor;
    size_t neighbor_count;
    const void *neighbor_data;
    np_cause_candidate candidate;
};

struct np_inferrer {
    np_search *search;
    np_layer_check *check;
    np_comparer *comparer;
    np_fault_hypothesis_list list; /* holds only the hypothesis under construction */
    const np_shape *shape;
    size_t count;
    const float *expected;          /* recomputed */
    const float *actual;            /* dumped */
    double tolerance;               /* smaller differences may be rounding */
    double energy;                  /* the residual's sum of squares */
    const nnpar_value *fitted_site; /* of an earlier proof with fitted parameters, or NULL */
    size_t remaining_replays;
    size_t enumeration_limit; /* if not 0, this many proposals are replayed whatever their score */
    bool is_proven;
    np_proposal *proposals;
    size_t proposal_count;
};

/* A node's first output, with the residual that is backpropagated to it. */
typedef struct np_site {
    const nnpar_value *value;
    const np_plan_step *step;
    const nnpar_tensor *tensor;
    const nnpar_tensor *gradient;
    double gradient_norm;
} np_site;

static inline bool np_is_training_element(size_t index)
{
    uint32_t hash = (uint32_t)index * 0x9E3779B1U;
    return (hash ^ hash >> 15) * 0x85EBCA6BU >> 31;
}

static inline double np_square(double value)
{
    return value * value;
}

typedef nnpar_status np_inference_rule(np_inferrer *inferrer);
typedef nnpar_status np_proposal_rule(np_inferrer *inferrer, const np_site *site);

np_inference_rule np_infer_reinterpretation, np_infer_constant_fill, np_infer_layout_mismatch,
    np_infer_axis_map, np_infer_affine, np_infer_activation, np_infer_segments;
np_proposal_rule np_propose_layout_mismatches, np_propose_axis_maps, np_propose_exchange,
    np_propose_constant_fills, np_propose_partial_sums, np_propose_tilings, np_propose_knees,
    np_propose_lookup_table, np_propose_affines, np_enumerate_channel_fills,
    np_enumerate_partial_sums;

/* sites.c */

/* Returns whether `value` is the first output of a node of the region that may be at fault. */
bool np_is_inference_site(const np_comparer *comparer, const nnpar_value *value);

/* Returns whether a gain or offset at `site` could stand for a fault in statistics of the data,
 * such as a squeeze-excite gate. It would hold for this input alone. */
bool np_is_near_data_statistics(const np_comparer *comparer, const nnpar_value *site);

/* Returns the node whose statistics the fitted weights or biases of `candidate` could stand for, or
 * NULL. */
const nnpar_node *np_find_imitated_statistics(const np_comparer *comparer,
                                              const np_cause_candidate *candidate);

/* Returns whether the layers after `value` are nearer to the model than to what its dumped tensor
 * gives. Then they didn't read that tensor, and only the dump is wrong. */
bool np_is_ignored_by_consumers(const np_comparer *comparer, const nnpar_value *value);

/* Returns whether a layer that reads `value` diverges too. The dumped tensor may then be that of a
 * neighbor, which is often a pointwise or affine function of it. */
bool np_may_be_mispaired(const np_comparer *comparer, const nnpar_value *value);

/* trial.c */

/* Moves the last hypothesis of the list to `*candidate`. */
nnpar_status np_take_hypothesis(np_inferrer *inferrer, const nnpar_value *site,
                                np_cause_candidate *candidate);

/* Tests `candidate`, and adds it to the search if it is proven or a near miss. If `is_portable`,
 * it only rewrites a result, and is also tested at the neighbors that may commute with it. */
nnpar_status np_test_candidate(np_inferrer *inferrer, np_cause_candidate candidate,
                               bool is_portable);

/* Returns whether `value` is `first`, or follows it in one fused layer. */
bool np_is_in_fused_layer(const np_comparer *comparer, const nnpar_value *first,
                          const nnpar_value *value);

/* Tests the last hypothesis of the list at the layer's own node, unless one is already proven. */
nnpar_status np_test_last_hypothesis(np_inferrer *inferrer);

/* equivalents.c: tests the best proof at another node, where another kind has the same effect. */
nnpar_status np_test_equivalent_cause(np_inferrer *inferrer);

/* refine.c */

/* Replays `candidate`, saturated like the dump. `*out` is NULL if that fails, or if the replays or
 * the time are used up. */
nnpar_status np_replay_candidate(np_inferrer *inferrer, const np_cause_candidate *candidate,
                                 nnpar_tensor **out);

/* Returns the sum of squared differences from the dump over the training set. */
double np_measure_training_error(const np_inferrer *inferrer, const nnpar_tensor *replayed);

/* Selects at most `capacity` evenly spread training elements, and returns their count. */
size_t np_sample_training_set(size_t element_count, size_t *indices, size_t capacity);

/* Fits the continuous parameters of `candidate` to the training set. */
nnpar_status np_fit_to_training_set(np_inferrer *inferrer, np_cause_candidate *candidate);

/* Improves a proposal by fits and neighbors. `*error` is relative to the unexplained error. */
nnpar_status np_refine_proposal(np_inferrer *inferrer, np_proposal *proposal, double *error);

/* proposals.c */

/* Queues the last hypothesis of the list. `proposal.score` is its change's projection on the
 * gradient, divided by the change's norm. */
nnpar_status np_propose(np_inferrer *inferrer, const np_site *site, np_proposal proposal);

/* The same, but computes the score by running the hypothesis. */
nnpar_status np_score_and_propose(np_inferrer *inferrer, const np_site *site, np_proposal proposal);

/* Returns whether a change, whose projection on the gradient is `projection`, can account for the
 * residual. To first order, the projection of the true fault is the residual's energy. */
bool np_is_projection_plausible(const np_inferrer *inferrer, double projection);

/* Backpropagates `dy`, which has the site's shape, to input 0. `*dx` may be NULL. */
nnpar_status np_backpropagate_to_input(np_inferrer *inferrer, const np_site *site,
                                       const nnpar_tensor *dy, nnpar_tensor **dx);

/* Runs `rules` on all sites, and replays, refines and tests their best proposals. */
nnpar_status np_try_proposals(np_inferrer *inferrer, np_proposal_rule *const *rules, size_t count);

/* regression.c: sums over observations of x and y. */
typedef struct np_regression {
    double count;
    double x;
    double y;
    double xx;
    double xy;
    double yy;
} np_regression;

static inline void np_add_observation(np_regression *sums, double x, double y)
{
    *sums = (np_regression){sums->count + 1,  sums->x + x,      sums->y + y,
                            sums->xx + x * x, sums->xy + x * y, sums->yy + y * y};
}

/* The slope is 1 if x is constant. */
np_segment np_fit_line(const np_regression *sums);
double np_get_line_error(const np_regression *sums, np_segment line);

/* probes.c: a few training elements, most of them wrong, which reject an index map quickly. */

constexpr size_t NP_MAX_PROBES = 128;

typedef struct np_probes {
    size_t count;
    int64_t coordinates[NP_MAX_PROBES][NNPAR_MAX_RANK];
    float values[NP_MAX_PROBES];
    double max_error;       /* that the next match may have */
    bool has_equal_moments; /* the dump may be a bijection of the recomputed tensor */
} np_probes;

/* Returns the flat index that `map` reads for an element, or -1 if it gives 0. */
typedef int64_t np_index_function(const void *map, const int64_t *coordinates);

size_t np_find_worst_element(const np_inferrer *inferrer);
void np_select_probes(const np_inferrer *inferrer, np_probes *probes);

/* Returns whether `map` matches the probes clearly better than all earlier maps. */
bool np_match_probes(np_probes *probes, const float *source, np_index_function *get_index,
                     const void *map);

#endif

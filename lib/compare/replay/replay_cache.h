/* Caches all tensors of the current region, and replays it under a hypothesis. */
#ifndef NP_COMPARE_REPLAY_REPLAY_CACHE_H
#define NP_COMPARE_REPLAY_REPLAY_CACHE_H

#include "compare/replay/layer.h"

typedef enum np_site_kind {
    NP_AT_INPUT,
    NP_AT_NODE,
    NP_AT_OUTPUT_DECODING
} np_site_kind;

/* The nodes of a repeated fault, in graph order, with the hypothesis at each. The hypotheses share
 * the values of their fit parameters. */
typedef struct np_repetition {
    const nnpar_node **nodes;
    np_fault_hypothesis *hypotheses;
    size_t count;
    /* If the fault has two forms, the index of the first node with the second form; else 0. */
    size_t second_form_index;
} np_repetition;

typedef struct np_cause_candidate {
    np_site_kind site_kind;
    const nnpar_value *site; /* the input, the node's key, or the output that is read */
    np_fault_hypothesis hypothesis;
    size_t number;           /* generation order */
    np_moments local;        /* `error` and `product` identify the change at its site */
    double score;            /* heuristic rank, before the full replay */
    double projection;       /* of its change on the gradient */
    double projection_error; /* its standard error, if it is estimated from a sample; else 0 */
    double cosine_gain;      /* predicts its cosine at the output from `score`; 0 if unknown */
    double priority;         /* orders the replays in an expensive region */
    double error;            /* of the full replay against the dump; infinite until measured */
    bool measured;
    bool proven;
    bool is_scored;
    bool is_derived; /* from a proof at another site, as its equivalent */
    /* NULL at a single site. Else `site` and `hypothesis` stand for its first node. */
    const np_repetition *repetition;
} np_cause_candidate;

static inline size_t np_count_candidate_sites(const np_cause_candidate *candidate)
{
    return candidate->repetition ? candidate->repetition->count : 1;
}

static inline np_fault_site np_get_candidate_site(const np_cause_candidate *candidate, size_t index)
{
    if (index == 0) {
        return (np_fault_site){candidate->site, &candidate->hypothesis};
    }
    return (np_fault_site){np_node_get_first_output(candidate->repetition->nodes[index]),
                           &candidate->repetition->hypotheses[index]};
}

nnpar_status np_replay_cache_fill(np_comparer *comparer);
void np_replay_cache_clear(np_comparer *comparer);

/* Gets the target's version of any value, also outside the current region: from `values`, which
 * may be NULL, from the cache, or computed from the dump. `*out` is NULL if there is none. */
nnpar_status np_get_target_tensor(np_comparer *comparer, const nnpar_value *value,
                                  nnpar_tensor *const *values, nnpar_tensor **out);

/* Computes the site's tensor under `candidate`. `*out` is NULL on failure, as for the functions
 * below. */
nnpar_status np_replay_site(np_comparer *comparer, const np_cause_candidate *candidate,
                            nnpar_tensor **out);

/* Computes the region's output `value` under `candidate`. Only dependent steps are rerun. */
nnpar_status np_replay_hypothesis(np_comparer *comparer, const np_cause_candidate *candidate,
                                  const nnpar_value *value, nnpar_tensor **out);

/* Computes `value` with a node's first output, `site`, set to `replacement`. */
nnpar_status np_replay_with_tensor(np_comparer *comparer, const nnpar_value *site,
                                   const nnpar_tensor *replacement, const nnpar_value *value,
                                   nnpar_tensor **out);

/* The same at the first site of `candidate`, whose other sites keep their hypotheses. */
nnpar_status np_replay_candidate_with_tensor(np_comparer *comparer,
                                             const np_cause_candidate *candidate,
                                             const nnpar_tensor *replacement,
                                             const nnpar_value *value, nnpar_tensor **out);

/* Backpropagates the layer's residual into the comparer's `gradients`. Unless
 * `is_kept` is NULL, it flags the values whose gradients remain. */
nnpar_status np_backpropagate_residual(np_layer_check *check, const bool *is_kept);

#endif

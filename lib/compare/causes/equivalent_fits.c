/* A fit may be proven far from the faulty node: a gain passes unchanged through rectifiers and
 * layers without a bias, and an offset passes through linear nodes. A long region doesn't fit every
 * layer, so the parameters at other layers are derived from the proof. */
#include "compare/causes/explain.h"
#include "core/cleanup.h"

#include <math.h>
#include <string.h>

/* The nearest layers tie first, so the search in one direction ends after this many failures. */
static constexpr int MAX_FAILURES = 2;

/* `*gain` is NAN unless the proof multiplies its whole site by one number. */
static nnpar_status measure_uniform_gain(np_comparer *comparer, const np_cause_candidate *proof,
                                         double *gain)
{
    constexpr double max_residual_fraction = 0.01; /* of the change's energy */
    const nnpar_tensor *reference = comparer->replay_cache[proof->site->index];
    NP_AUTO(tensor) *changed = nullptr;
    *gain = NAN;
    NP_TRY(np_replay_site(comparer, proof, &changed));
    if (reference && changed && reference->dtype == NNPAR_FLOAT32 &&
        changed->dtype == NNPAR_FLOAT32 && changed->count == reference->count) {
        np_moments moments = np_get_vector_table(comparer->ctx)
                                 ->moments(reference->data, changed->data, reference->count);
        double slope = moments.product / moments.reference;
        if (moments.target - slope * moments.product < max_residual_fraction * moments.error) {
            *gain = slope;
        }
    }
    return NNPAR_OK;
}

/* Returns the step's candidate of `kind` with one parameter per channel, or NULL. */
static np_cause_candidate *find_channel_fit(const np_search *search, const np_plan_step *step,
                                            np_cause_kind kind)
{
    if (!step->op || !(step->op->flags & NP_WEIGHTED_LAYER || kind == NP_CAUSE_CONV_BIAS)) {
        return nullptr;
    }
    for (size_t i = 0; i < search->count; i++) {
        np_cause_candidate *candidate = &search->candidates[i];
        const np_fit_parameters *parameters = &candidate->hypothesis.fit_parameters;
        if (candidate->site->producer == step->node && candidate->hypothesis.kind == kind &&
            parameters->count == 1 && parameters->channel_count > 0) {
            return candidate;
        }
    }
    return nullptr;
}

static nnpar_status try_gain(np_search *search, np_cause_candidate *candidate, double gain)
{
    const np_fit_parameters *parameters = &candidate->hypothesis.fit_parameters;
    for (size_t c = 0; c < parameters->channel_count; c++) {
        parameters->values[c] = gain;
    }
    search->replays++;
    return np_try_hypothesis(search->check, candidate);
}

nnpar_status np_count_gain_ties(np_search *search, size_t max_count, size_t *count)
{
    np_comparer *comparer = search->check->comparer;
    const np_region *region = &comparer->region;
    const np_cause_candidate *proof = np_find_best_proof(search);
    double gain = NAN;
    *count = 0;
    if (!proof || !np_is_fitted(proof) || proof->repetition ||
        proof->site_kind == NP_AT_OUTPUT_DECODING) {
        return NNPAR_OK;
    }
    NP_TRY(measure_uniform_gain(comparer, proof, &gain));
    for (int is_upstream = 0; is_upstream < 2 && !isnan(gain); is_upstream++) {
        const nnpar_node *node = proof->site->producer;
        int failure_count = 0;
        for (size_t i = 0;
             i < region->step_count && failure_count < MAX_FAILURES && *count < max_count; i++) {
            size_t index = region->steps[is_upstream ? region->step_count - 1 - i : i];
            size_t own_index = node ? comparer->step_of_node[node->index] : 0;
            bool is_beyond = is_upstream ? index < own_index : !node || index > own_index;
            np_cause_candidate *other =
                is_beyond
                    ? find_channel_fit(search, &comparer->plan.steps[index], NP_CAUSE_CONV_WEIGHTS)
                    : nullptr;
            if (other) {
                NP_TRY(other->proven ? NNPAR_OK : try_gain(search, other, gain));
                bool is_tied = other->proven && !np_has_lower_error(proof, other);
                *count += is_tied;
                failure_count += !is_tied;
            }
        }
    }
    return NNPAR_OK;
}

/* Sets the parameters of `bias` to the mean change of each channel of its site. Returns whether
 * those means are nearly all of the change. */
static bool derive_offsets(const nnpar_tensor *reference, const nnpar_tensor *changed,
                           const np_fit_parameters *bias)
{
    constexpr double max_residual_fraction = 0.1;
    double channel_size = (double)reference->count / (double)bias->channel_count;
    double energy = 0;
    memset(bias->values, 0, bias->channel_count * sizeof *bias->values);
    for (size_t i = 0; i < reference->count; i++) {
        double change = ((const float *)changed->data)[i] - ((const float *)reference->data)[i];
        bias->values[i / bias->channel_stride % bias->channel_count] += change / channel_size;
        energy += change * change;
    }
    double explained = 0;
    for (size_t c = 0; c < bias->channel_count; c++) {
        explained += bias->values[c] * bias->values[c] * channel_size;
    }
    return energy > 0 && energy - explained < max_residual_fraction * energy;
}

/* Returns the result of the Add that alone reads `value` and doesn't broadcast it, or NULL. */
static const nnpar_value *find_sum(const np_comparer *comparer, const nnpar_value *value)
{
    const nnpar_node *next = np_get_sole_consumer(value);
    const nnpar_value *sum = np_node_is_op(next, "Add") ? np_node_get_first_output(next) : nullptr;
    const nnpar_tensor *before = comparer->replay_cache[value->index];
    const nnpar_tensor *after = sum ? comparer->replay_cache[sum->index] : nullptr;
    return before && after && np_are_shapes_equal(&before->shape, &after->shape) ? sum : nullptr;
}

/* Tests the bias that has the effect of `proof` at `value`, which is the bias's site or its sum.
 * `*is_reached` is false if `value` doesn't depend on the proof's site. */
static nnpar_status try_derived_bias(np_search *search, const np_cause_candidate *proof,
                                     np_cause_candidate *bias, const nnpar_value *value,
                                     bool *is_reached)
{
    np_comparer *comparer = search->check->comparer;
    const nnpar_tensor *reference = comparer->replay_cache[value->index];
    NP_AUTO(tensor) *changed = nullptr;
    np_find_region(comparer, value);
    *is_reached = np_is_in_region(comparer, proof->site->producer);
    nnpar_status status =
        *is_reached ? np_replay_hypothesis(comparer, proof, value, &changed) : NNPAR_OK;
    np_find_region(comparer, search->check->value);
    NP_TRY(status);
    if (!changed || !reference || changed->dtype != NNPAR_FLOAT32 ||
        changed->count != reference->count) {
        return NNPAR_OK;
    }
    bias->error = INFINITY;
    if (!derive_offsets(reference, changed, &bias->hypothesis.fit_parameters)) {
        return NNPAR_OK;
    }
    search->replays++;
    bias->is_derived = true;
    return np_try_hypothesis(search->check, bias);
}

nnpar_status np_try_later_biases(np_search *search)
{
    constexpr int max_failures = 3;
    np_comparer *comparer = search->check->comparer;
    const np_cause_candidate *proof = np_find_best_proof(search);
    if (!proof || proof->site_kind != NP_AT_NODE || !np_is_fitted(proof) || proof->repetition ||
        (proof->hypothesis.kind != NP_CAUSE_CONV_BIAS &&
         proof->hypothesis.kind != NP_CAUSE_TENSOR_AFFINE)) {
        return NNPAR_OK;
    }
    size_t own_index = comparer->step_of_node[proof->site->producer->index];
    int failure_count = 0;
    for (size_t i = 0; i < comparer->region.step_count && failure_count < max_failures; i++) {
        const np_plan_step *step = &comparer->plan.steps[comparer->region.steps[i]];
        const nnpar_value *site = np_node_get_first_output(step->node);
        const nnpar_value *sum = find_sum(comparer, site);
        const nnpar_value *value = sum ? sum : site;
        np_cause_candidate *bias = comparer->step_of_node[value->producer->index] >= own_index
                                       ? find_channel_fit(search, step, NP_CAUSE_CONV_BIAS)
                                       : nullptr;
        if (bias && !bias->proven) {
            bool is_reached;
            NP_TRY(try_derived_bias(search, proof, bias, value, &is_reached));
            failure_count += is_reached && !bias->proven;
        }
    }
    return NNPAR_OK;
}

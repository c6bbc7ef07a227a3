/* Tests an inferred hypothesis, also on the elements that it was not fitted to. */
#include "compare/causes/inference/inferrer.h"
#include "core/cleanup.h"

static constexpr size_t MAX_TIED_SITES = 4;

nnpar_status np_take_hypothesis(np_inferrer *inferrer, const nnpar_value *site,
                                np_cause_candidate *candidate)
{
    NP_TRY(inferrer->list.status);
    *candidate =
        (np_cause_candidate){NP_AT_NODE, site, inferrer->list.items[--inferrer->list.count],
                             .error = INFINITY, .measured = true};
    return NNPAR_OK;
}

static double get_distance(float a, float b)
{
    double distance = fabs((double)a - b);
    return a == b || (isnan(a) && isnan(b)) ? 0 : isnan(distance) ? INFINITY : distance;
}

/* The replay must correct held-out elements, and fit them about as well as the training set. */
static bool fits_held_out_set(const np_inferrer *inferrer, const float *replayed)
{
    constexpr size_t min_corrected_count = 8;
    constexpr double max_error_ratio = 3;
    double errors[2] = {};
    for (size_t i = 0; i < inferrer->count; i++) {
        errors[np_is_training_element(i)] +=
            np_square(get_distance(replayed[i], inferrer->actual[i]));
    }
    double noise = sqrt(2 * errors[false] / (double)inferrer->count);
    size_t corrected_count = 0;
    for (size_t i = 0; i < inferrer->count; i++) {
        double before = get_distance(inferrer->expected[i], inferrer->actual[i]);
        corrected_count += !np_is_training_element(i) && before > 2 * noise &&
                           2 * get_distance(replayed[i], inferrer->actual[i]) < before;
    }
    return corrected_count >= min_corrected_count &&
           errors[false] <=
               np_square(max_error_ratio) * errors[true] + np_square(inferrer->tolerance);
}

/* If the site's values in reverse order give the same replay, the hypothesis erases the signal, and
 * any other loss of signal in the region would give the same dump. */
static nnpar_status detect_signal_loss(np_inferrer *inferrer, const np_cause_candidate *candidate,
                                       const nnpar_tensor *replayed, bool *is_lost)
{
    np_comparer *comparer = inferrer->comparer;
    const nnpar_tensor *site = comparer->replay_cache[candidate->site->index];
    NP_AUTO(tensor) *reversed = nullptr;
    NP_AUTO(tensor) *rewritten = nullptr;
    NP_AUTO(tensor) *result = nullptr;
    NP_TRY(np_tensor_new(comparer->ctx, comparer->executor.buffer_pool, NNPAR_FLOAT32, &site->shape,
                         &reversed));
    for (size_t i = 0; i < site->count; i++) {
        ((float *)reversed->data)[i] = ((const float *)site->data)[site->count - 1 - i];
    }
    NP_TRY(np_apply_hypothesis_to_tensor(&comparer->executor, &candidate->hypothesis, reversed,
                                         &rewritten));
    NP_TRY(np_replay_with_tensor(comparer, candidate->site, rewritten, inferrer->check->value,
                                 &result));
    if (result && result->count == replayed->count) {
        np_moments moments = np_get_vector_table(comparer->ctx)
                                 ->moments(replayed->data, result->data, result->count);
        *is_lost |=
            moments.error <= np_square(NP_CONSISTENT_RATIO * candidate->error) * moments.reference;
    }
    return NNPAR_OK;
}

static nnpar_status prove_candidate(np_inferrer *inferrer, np_cause_candidate *candidate,
                                    bool is_portable)
{
    np_layer_check *check = inferrer->check;
    NP_AUTO(tensor) *replayed = nullptr;
    NP_AUTO(tensor) *saturated = nullptr;
    bool is_degenerate;
    inferrer->search->replays++;
    NP_TRY(np_try_hypothesis(check, candidate));
    if (!candidate->proven) {
        return NNPAR_OK;
    }
    NP_TRY(np_replay_hypothesis(inferrer->comparer, candidate, check->value, &replayed));
    NP_TRY(replayed ? np_saturate(check, replayed, &saturated) : NNPAR_OK);
    NP_TRY(np_detect_degenerate_fit(check, candidate, &is_degenerate));
    if (replayed && is_portable && inferrer->comparer->region.span > NP_MAX_FUSED_SPAN) {
        NP_TRY(detect_signal_loss(inferrer, candidate, replayed, &is_degenerate));
    }
    candidate->proven = saturated && !is_degenerate &&
                        fits_held_out_set(inferrer, saturated->data) &&
                        (candidate->hypothesis.fit_parameters.count == 0 ||
                         np_is_fit_significant(check, candidate));
    return NNPAR_OK;
}

static nnpar_status append_candidate(np_inferrer *inferrer, np_cause_candidate candidate)
{
    inferrer->is_proven |= candidate.proven;
    return np_append_tried_candidate(inferrer->search, candidate);
}

/* Returns the operand of an activation-like node that computes `value`, if only that reads it. In a
 * short region, pooling and resizing count too. */
static const nnpar_value *get_fused_operand(const np_comparer *comparer, const nnpar_value *value)
{
    const nnpar_node *node = value->producer;
    const np_op *op = comparer->plan.analysis.nodes[node->index].op;
    uint64_t flags = NP_UNARY | NP_FUSIBLE | NP_ELEMENTWISE;
    flags |= comparer->region.span > NP_MAX_SHORT_REGION_LENGTH ? 0 : NP_RESAMPLES_PER_CHANNEL;
    if (!op || !(op->flags & flags)) {
        return nullptr;
    }
    for (size_t i = 0; i < node->input_count; i++) {
        const nnpar_value *input = node->inputs[i];
        if (np_is_inference_site(comparer, input) && np_get_sole_consumer(input) == node) {
            return input;
        }
    }
    return nullptr;
}

bool np_is_in_fused_layer(const np_comparer *comparer, const nnpar_value *first,
                          const nnpar_value *value)
{
    for (size_t i = 1; i < MAX_TIED_SITES && value && value != first; i++) {
        value = get_fused_operand(comparer, value);
    }
    return value == first;
}

static const nnpar_value *find_fused_layer_end(const np_comparer *comparer, const nnpar_value *site)
{
    for (size_t i = 1; i < MAX_TIED_SITES && np_get_sole_consumer(site); i++) {
        const nnpar_value *next = np_node_get_first_output(np_get_sole_consumer(site));
        if (!np_is_inference_site(comparer, next) || get_fused_operand(comparer, next) != site) {
            break;
        }
        site = next;
    }
    return site;
}

/* A constant is another constant on the other side of an activation. */
static nnpar_status prove_at_other_site(np_inferrer *inferrer, np_cause_candidate *candidate)
{
    np_fit_parameters *parameters = &candidate->hypothesis.fit_parameters;
    if (candidate->hypothesis.kind == NP_CAUSE_TENSOR_CONSTANT_FILL && parameters->count > 0) {
        NP_ALLOCATED(inferrer->list.ctx, parameters->values,
                     np_arena_copy(inferrer->list.ctx, inferrer->list.arena, parameters->values,
                                   sizeof *parameters->values));
        NP_TRY(np_fit_to_training_set(inferrer, candidate));
    }
    return prove_candidate(inferrer, candidate, true);
}

/* The first of the tied sites is preferred: it is the node that an activation is fused into. In a
 * long region, many tied sites refute a proof, so one layer contributes only that one. */
static nnpar_status append_tied_candidates(np_inferrer *inferrer, const np_cause_candidate *proven)
{
    np_cause_candidate ties[MAX_TIED_SITES];
    size_t count = 0;
    const nnpar_value *site = find_fused_layer_end(inferrer->comparer, proven->site);
    for (size_t i = 0; i < MAX_TIED_SITES && site; i++) {
        np_cause_candidate tied = {NP_AT_NODE,         site,
                                   proven->hypothesis, .error = INFINITY,
                                   .measured = true,   .is_derived = proven->is_derived};
        ties[count] = site == proven->site ? *proven : tied;
        NP_TRY(ties[count].proven ? NNPAR_OK : prove_at_other_site(inferrer, &ties[count]));
        count += ties[count].proven;
        site = get_fused_operand(inferrer->comparer, site);
    }
    while (count > 0) {
        NP_TRY(append_candidate(inferrer, ties[--count]));
        count = inferrer->search->uses_ranking ? 0 : count;
    }
    return NNPAR_OK;
}

nnpar_status np_test_candidate(np_inferrer *inferrer, np_cause_candidate candidate,
                               bool is_portable)
{
    /* A flexible family always removes some of the error. */
    constexpr double max_listed_ratio = 0.3;
    np_cause_kind kind = candidate.hypothesis.kind;
    if (is_portable && (kind == NP_CAUSE_TENSOR_POINTWISE || kind == NP_CAUSE_TENSOR_AFFINE) &&
        np_may_be_mispaired(inferrer->comparer, inferrer->check->value)) {
        return NNPAR_OK;
    }
    NP_TRY(prove_candidate(inferrer, &candidate, is_portable));
    if (candidate.proven && is_portable) {
        return append_tied_candidates(inferrer, &candidate);
    }
    return candidate.proven ||
                   candidate.error < max_listed_ratio * np_get_unexplained_error(inferrer->check)
               ? append_candidate(inferrer, candidate)
               : NNPAR_OK;
}

nnpar_status np_test_last_hypothesis(np_inferrer *inferrer)
{
    np_cause_candidate candidate;
    NP_TRY(np_take_hypothesis(inferrer, inferrer->check->value, &candidate));
    return inferrer->is_proven ? NNPAR_OK : np_test_candidate(inferrer, candidate, true);
}

/* Decides which inference rules apply to a layer, and runs them from the simplest on. */
#include "compare/causes/inference/inference.h"

#include "compare/causes/inference/inferrer.h"
#include "numerics/thresholds.h"

static constexpr size_t MAX_REPLAYS = 600;

static nnpar_status run_rules(np_inferrer *inferrer, np_inference_rule *const *rules, size_t count)
{
    for (size_t i = 0; i < count && !inferrer->is_proven; i++) {
        NP_TRY(np_is_past_deadline(inferrer->comparer) ? NNPAR_OK : rules[i](inferrer));
    }
    return NNPAR_OK;
}

static bool has_finite_residual(const np_inferrer *inferrer)
{
    return inferrer->check->isolated.nonfinite_mismatches == 0 && isfinite(inferrer->energy);
}

static nnpar_status run_direct_rules(np_inferrer *inferrer)
{
    static np_inference_rule *const rules[] = {np_infer_constant_fill, np_infer_axis_map,
                                               np_infer_layout_mismatch, np_infer_activation};
    NP_TRY(np_infer_reinterpretation(inferrer));
    if (!has_finite_residual(inferrer)) {
        return NNPAR_OK;
    }
    NP_TRY(run_rules(inferrer, rules, NP_COUNT(rules)));
    return inferrer->fitted_site ? NNPAR_OK : np_infer_affine(inferrer);
}

/* Only omitted terms and constants can have fewer parameters than a proven fit of weights. */
static nnpar_status run_fitting_rules(np_inferrer *inferrer)
{
    static np_proposal_rule *const rules[] = {
        np_propose_constant_fills, np_propose_partial_sums,      np_propose_tilings,
        np_propose_axis_maps,      np_propose_layout_mismatches, np_propose_exchange,
        np_propose_knees,          np_propose_lookup_table,      np_propose_affines};
    if (!has_finite_residual(inferrer)) {
        return NNPAR_OK;
    }
    NP_TRY(np_try_proposals(inferrer, rules, inferrer->fitted_site ? 2 : NP_COUNT(rules)));
    if (inferrer->is_proven) {
        return np_test_equivalent_cause(inferrer);
    }
    return inferrer->fitted_site ? NNPAR_OK : np_infer_segments(inferrer);
}

static nnpar_status run_enumeration_rules(np_inferrer *inferrer)
{
    static np_proposal_rule *const rules[] = {np_enumerate_channel_fills, np_enumerate_partial_sums,
                                              np_propose_tilings, np_propose_axis_maps,
                                              np_propose_layout_mismatches};
    NP_TRY(has_finite_residual(inferrer) ? np_try_proposals(inferrer, rules, NP_COUNT(rules))
                                         : NNPAR_OK);
    return inferrer->is_proven ? np_test_equivalent_cause(inferrer) : NNPAR_OK;
}

static double get_tolerance(const np_layer_check *check)
{
    constexpr double step_count = 2;
    double tolerance = np_get_tolerance(check->comparer->states[check->value->index].format) *
                       check->isolated.total.max_reference;
    for (size_t i = 0; i < check->qparams.count; i++) {
        tolerance = fmax(tolerance, step_count * check->qparams.items[i].scale);
    }
    return tolerance;
}

static bool can_infer(const np_layer_check *check)
{
    return np_can_fit(check, &(np_cause_candidate){}) &&
           check->dumped->count >= NP_MIN_VALUES_PER_FIT_PARAMETER &&
           np_is_inference_site(check->comparer, check->value) &&
           !np_is_ignored_by_consumers(check->comparer, check->value);
}

static nnpar_status run_inference(np_search *search, np_inference_rule *run_stage,
                                  size_t enumeration_limit)
{
    np_layer_check *check = search->check;
    const np_cause_candidate *proof = np_find_best_proof(search);
    bool is_final = proof && (proof->hypothesis.fit_parameters.count == 0 ||
                              proof->site_kind != NP_AT_NODE || proof->repetition);
    if (is_final || search->timed_out || !can_infer(check)) {
        return NNPAR_OK;
    }
    np_inferrer inferrer = {.search = search,
                            .check = check,
                            .comparer = check->comparer,
                            .list = {check->comparer->ctx, &search->arena},
                            .shape = &check->dumped->shape,
                            .count = check->dumped->count,
                            .expected = check->recomputed->data,
                            .actual = check->dumped->data,
                            .tolerance = get_tolerance(check),
                            .energy = check->isolated.total.error,
                            .fitted_site = proof ? proof->site : nullptr,
                            .remaining_replays = MAX_REPLAYS + enumeration_limit,
                            .enumeration_limit = enumeration_limit};
    nnpar_status status = run_stage(&inferrer);
    search->timed_out = np_is_past_deadline(check->comparer);
    np_free(inferrer.list.items);
    np_free(inferrer.proposals);
    return status;
}

nnpar_status np_infer_causes(np_search *search)
{
    return run_inference(search, run_direct_rules, 0);
}

nnpar_status np_fit_inferred_causes(np_search *search)
{
    return run_inference(search, run_fitting_rules, 0);
}

nnpar_status np_enumerate_inferred_causes(np_search *search, size_t replay_count)
{
    return replay_count > 0 ? run_inference(search, run_enumeration_rules, replay_count) : NNPAR_OK;
}

/* Tries the ways in which a target may be coarser than its tensors show. */
#include "compare/verdict/inference.h"

#include "core/cleanup.h"
#include "numerics/thresholds.h"

#include <math.h>

/* From the tightest. */
typedef enum {
    FLOAT16_ACTIVATIONS,
    NARROW_SUMS,
    INT8_WEIGHTS,
    INT8_OPERANDS,
    INT8_ACTIVATIONS,
    TRUNCATION,
    COARSE_SCALES,
    RELAXATION_COUNT
} relaxation;

typedef struct {
    np_numerics numerics;
    bool applies;
    bool is_common;    /* so common that it leaves one layer undecidable */
    bool has_evidence; /* the weight rule suggests it */
    bool is_variant;   /* of a format that is established, so that other layers don't refute it */
    bool is_local;     /* it shows only in some layers, so even a single one is not refuted */
    bool has_levels;   /* an output with few distinct values suggests it */
} relaxed_numerics;

static relaxed_numerics relax_numerics(const np_numerics *current, relaxation step)
{
    relaxed_numerics next = {*current};
    np_scheme *scheme = &next.numerics.scheme;
    bool is_integer = np_is_integer_format(scheme->activations);
    bool has_int8_weights = np_is_integer_format(scheme->weights) && scheme->weights.bits <= 8;
    scheme->folds_scales |= !current->has_rule;
    if (step == FLOAT16_ACTIVATIONS) {
        next.applies = next.is_common = scheme->activations.kind == NP_FORMAT_FLOAT32;
        next.has_evidence = current->has_rule && !has_int8_weights;
        scheme->weights =
            np_get_coarser_format(scheme->weights, (np_number_format){NP_FORMAT_FLOAT16});
        scheme->activations.kind = has_int8_weights ? NP_FORMAT_FLOAT16 : scheme->weights.kind;
        scheme->activations.truncates = scheme->weights.truncates;
    } else if (step == NARROW_SUMS || step == TRUNCATION) {
        next.is_variant = true;
        next.is_common = true;
        next.is_local = step == TRUNCATION;
        scheme->has_narrow_sums = step == NARROW_SUMS;
        next.applies = step == NARROW_SUMS ? scheme->activations.kind == NP_FORMAT_FLOAT16
                                           : scheme->activations.kind != NP_FORMAT_FLOAT32;
        scheme->activations.truncates |= step == TRUNCATION;
        scheme->weights.truncates |=
            step == TRUNCATION && !np_is_integer_format(scheme->weights) && !current->has_rule;
    } else if (step == INT8_WEIGHTS) {
        next.applies = !has_int8_weights && !current->has_rule;
        next.is_common = next.is_variant = is_integer;
        scheme->weights = NP_INT8_WEIGHTS;
    } else if (step == COARSE_SCALES) {
        next.applies = next.is_common = next.is_variant = is_integer;
        next.is_local = has_int8_weights;
        scheme->weights.per_channel &= current->has_rule;
        scheme->weights.bits = NP_MIN(scheme->weights.bits, 8);
        scheme->range_margin = 2 * scheme->range_margin + 1;
    } else {
        next.is_variant = scheme->is_dynamic && is_integer;
        next.applies = !is_integer || scheme->activations.bits > 8 ||
                       (next.is_variant && step == INT8_ACTIVATIONS);
        next.has_evidence = current->has_rule && has_int8_weights && !is_integer;
        next.has_levels = step == INT8_ACTIVATIONS;
        *scheme =
            (np_scheme){has_int8_weights ? scheme->weights : NP_INT8_WEIGHTS, NP_INT8_ACTIVATIONS,
                        step == INT8_OPERANDS, .folds_scales = scheme->folds_scales};
        next.numerics.has_rule &= has_int8_weights;
    }
    return next;
}

/* A rule that too few layers show to be adopted is still evidence that others have such weights,
 * with scales for groups, or under the noise of operands in the same float format. */
static relaxed_numerics extend_own_weight_rule(const np_comparer *comparer)
{
    relaxed_numerics next = {comparer->numerics, .is_common = true};
    np_scheme *scheme = &next.numerics.scheme;
    for (size_t i = 0; i < comparer->result->layer_count && !next.applies; i++) {
        const np_scheme *own = np_get_layer_state(comparer, i)->weight_rule;
        next.applies = own && scheme->weights.kind == NP_FORMAT_FLOAT32;
        scheme->weights = next.applies ? own->weights : scheme->weights;
    }
    if (next.applies && !np_is_integer_format(scheme->weights)) {
        scheme->activations = np_get_coarser_format(scheme->activations, scheme->weights);
        scheme->is_dynamic = true;
    }
    return next;
}

/* Returns whether `numerics` explains the size of a deviating layer's residual. With `withdraws`,
 * it must explain its structure too, and then makes the layer undecidable. */
static nnpar_status try_numerics(np_comparer *comparer, size_t layer, np_numerics numerics,
                                 bool withdraws, bool *is_explained)
{
    NP_CLEANUP(np_layer_check_clear) np_layer_check check = {};
    np_layer_result before = np_get_layer_state(comparer, layer)->result;
    np_layer_result result;
    numerics.is_strict = withdraws && !np_is_integer_format(numerics.scheme.activations) &&
                         comparer->numerics.scheme.activations.kind == NP_FORMAT_FLOAT32;
    numerics.is_proof = true;
    NP_TRY(np_open_layer(comparer, &comparer->result->layers[layer], &check));
    *is_explained = false;
    /* Float16 weights and truncation have a known effect, which shows in any but the smallest
     * error. */
    bool truncates = numerics.scheme.activations.truncates &&
                     !comparer->numerics.scheme.activations.truncates &&
                     !(comparer->numerics.has_rule && comparer->numerics.scheme.weights.truncates);
    if (check.shape_matches &&
        (truncates || (numerics.is_strict && comparer->region.weighted_count > 0 &&
                       numerics.scheme.activations.kind != NP_FORMAT_FLOAT32 &&
                       before.error > np_get_tolerance(numerics.scheme.activations) / 2))) {
        np_rule_fit fit;
        NP_TRY(np_fit_rounding(&check,
                               (np_rounding){&numerics.scheme,
                                             !np_is_integer_format(numerics.scheme.weights),
                                             .activation_gain = truncates},
                               &fit));
        /* The scales of truncated tensors are only estimated. */
        fit.product *= truncates ? NP_CONSISTENT_RATIO : 1;
        if (!np_rule_applies(&fit)) {
            return NNPAR_OK;
        }
    }
    NP_TRY(np_test_layer(&check, &numerics, &result));
    /* Each truncation in the region adds to a negative offset, and their number is unknown. */
    bool may_exceed_size = withdraws && truncates && !numerics.is_strict &&
                           before.deviation.statistic == NP_STATISTIC_OFFSET &&
                           before.deviation.effect < 0;
    *is_explained = result.reason == NP_REASON_NONE &&
                    (may_exceed_size || !result.deviation.exceeds_size) &&
                    result.deviation.severity < before.deviation.severity;
    if (withdraws && *is_explained &&
        (result.deviation.severity == NP_CONSISTENT || !numerics.is_strict) &&
        before.deviation.severity == NP_MAJOR_DEVIATION && before.reason == NP_REASON_NONE) {
        before.reason = NP_REASON_UNKNOWN_PRECISION;
        before.possible_scheme = numerics.scheme;
        return np_record_layer_result(&check, &before);
    }
    return NNPAR_OK;
}

/* Graph outputs share their region, so together they have one vote. */
typedef struct {
    size_t inner;
    size_t outputs;
} vote_count;

static void add_vote(vote_count *votes, const np_layer_record *record, bool is_vote)
{
    *(record->layer.value->is_output ? &votes->outputs : &votes->inner) += is_vote;
}

static bool has_enough_votes(vote_count votes, const relaxed_numerics *next)
{
    return next->has_evidence || votes.inner + (votes.outputs > 0) >= NP_MIN_VOTES;
}

/* With `has_evidence`, the weights are rounded anyway, so only a layer without further error
 * counts.
 */
static bool is_passing(const np_comparer *comparer, size_t layer, bool has_evidence)
{
    const np_value_state *state = np_get_layer_state(comparer, layer);
    return !np_is_deviating(state) && state->is_weighted &&
           comparer->result->layers[layer].layer.state == NNPAR_LAYER_AGREES &&
           (!has_evidence || (state->is_pending && state->result.error <= NP_FLOAT32_TOLERANCE));
}

/* A passing layer refutes `scheme` only if it has far less error than the least that the scheme
 * causes. Short sums, or a small branch beside a skip connection, pass under either. */
static nnpar_status test_refutation(np_comparer *comparer, size_t layer, np_scheme scheme,
                                    bool *refutes)
{
    const np_value_state *state = np_get_layer_state(comparer, layer);
    *refutes = true;
    if (!state->is_pending) {
        return NNPAR_OK;
    }
    NP_CLEANUP(np_layer_check_clear) np_layer_check check = {};
    np_rule_fit fit;
    double error = fmax(NP_FAULT_RATIO * state->result.error, NP_FLOAT32_TOLERANCE);
    scheme.is_dynamic |= comparer->numerics.scheme.activations.kind == NP_FORMAT_FLOAT32;
    NP_TRY(np_open_layer(comparer, &comparer->result->layers[layer], &check));
    NP_TRY(np_fit_rounding(
        &check,
        (np_rounding){&scheme, .weight_gain = !state->result.uses_rule, .activation_gain = 1},
        &fit));
    *refutes = error * error * check.isolated.total.reference < fit.effect;
    return NNPAR_OK;
}

/* Makes the diverging layers that `next` explains undecidable, unless as many layers refute it as
 * deviate. */
static nnpar_status withdraw_findings(np_comparer *comparer, const relaxed_numerics *next,
                                      size_t deviating_count)
{
    const np_layer_record *layers = comparer->result->layers;
    size_t layer_count = comparer->result->layer_count;
    if (np_count_layers(comparer->result, layer_count, NNPAR_LAYER_DIVERGES) == 0) {
        return NNPAR_OK;
    }
    size_t refuting_count = 0;
    for (size_t i = 0; i < layer_count && refuting_count < deviating_count; i++) {
        bool refutes = false;
        NP_TRY(!next->is_local && is_passing(comparer, i, next->has_evidence)
                   ? test_refutation(comparer, i, next->numerics.scheme, &refutes)
                   : NNPAR_OK);
        refuting_count += refutes;
    }
    for (size_t i = 0; i < layer_count && refuting_count < deviating_count; i++) {
        bool is_explained;
        NP_TRY(np_is_deviating(np_get_layer_state(comparer, i)) &&
                       layers[i].layer.state == NNPAR_LAYER_DIVERGES
                   ? try_numerics(comparer, i, next->numerics, true, &is_explained)
                   : NNPAR_OK);
    }
    return NNPAR_OK;
}

/* Adopts numerics that explain more layers than contradict them. Too few are only undecidable. */
static nnpar_status try_relaxation(np_comparer *comparer, relaxed_numerics next)
{
    const np_layer_record *layers = comparer->result->layers;
    size_t layer_count = comparer->result->layer_count;
    vote_count deviating = {};
    vote_count explained = {};
    size_t weighted_count = 0;
    size_t passing_count = 0;
    for (size_t i = 0; i < layer_count; i++) {
        const np_value_state *state = np_get_layer_state(comparer, i);
        add_vote(&deviating, &layers[i], np_is_deviating(state));
        weighted_count += np_is_deviating(state) && state->is_weighted;
        passing_count += is_passing(comparer, i, next.has_evidence);
        next.is_common |= state->has_few_levels && next.has_levels;
    }
    /* Independent regions that all deviate suggest a scheme rather than faults. */
    next.is_common |= next.has_levels && passing_count == 0 && weighted_count > 1 &&
                      deviating.inner + (deviating.outputs > 0) > 1;
    bool is_refuted = deviating.inner + deviating.outputs <= passing_count;
    bool may_adopt = has_enough_votes(deviating, &next) && (next.is_variant || !is_refuted);
    for (size_t i = 0; i < layer_count && may_adopt; i++) {
        bool is_explained = false;
        NP_TRY(np_is_deviating(np_get_layer_state(comparer, i))
                   ? try_numerics(comparer, i, next.numerics, false, &is_explained)
                   : NNPAR_OK);
        add_vote(&explained, &layers[i], is_explained);
    }
    size_t count = explained.inner + explained.outputs;
    if (count > 0 && has_enough_votes(explained, &next) &&
        (next.is_variant || (count > passing_count && 2 * count > weighted_count))) {
        comparer->numerics = next.numerics;
        return np_test_pending_layers(comparer, true);
    }
    return next.is_common ? withdraw_findings(comparer, &next, deviating.inner + deviating.outputs)
                          : NNPAR_OK;
}

nnpar_status np_relax_numerics(np_comparer *comparer)
{
    for (relaxation step = 0; step < RELAXATION_COUNT; step++) {
        relaxed_numerics next = relax_numerics(&comparer->numerics, step);
        NP_TRY(next.applies ? try_relaxation(comparer, next) : NNPAR_OK);
    }
    relaxed_numerics next = extend_own_weight_rule(comparer);
    return next.applies ? try_relaxation(comparer, next) : NNPAR_OK;
}

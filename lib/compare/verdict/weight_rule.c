/* Finds the rule by which the target rounded its weights. A rule leaves a pattern in the residual
 * that no fault has, so it is evidence of a format that the dumped values don't show. */
#include "compare/verdict/verdict.h"

#include "core/cleanup.h"
#include "numerics/thresholds.h"

#include <float.h>
#include <math.h>

static constexpr int MAX_VARIANTS = 5;
static constexpr int MAX_SAMPLE_COUNT = 2 * NP_REPLAY_COUNT; /* only a near tie needs them all */

#define INTEGER_RULES(bit_count, granularity)                                     \
    {                                                                             \
        {NP_FORMAT_INTEGER, bit_count, granularity},                              \
            {NP_FORMAT_INTEGER, bit_count, granularity, .uses_full_range = true}, \
            {NP_FORMAT_INTEGER, bit_count, granularity, .asymmetric = true},      \
            {NP_FORMAT_INTEGER, bit_count, granularity, .asymmetric = true,       \
             .uses_full_range = true},                                            \
        {                                                                         \
            NP_FORMAT_INTEGER, bit_count, granularity, .power_of_two = true       \
        }                                                                         \
    }

enum {
    FLOAT16_ROW,
    FLUSHED_FLOAT16_ROW,
    BFLOAT16_ROW,
    INT8_PER_CHANNEL_ROW,
    INT8_PER_TENSOR_ROW,
    INT4_PER_CHANNEL_ROW,
    INT4_PER_TENSOR_ROW
};

/* The rules of one row cause errors of about the same size. */
static const np_number_format rules[][MAX_VARIANTS] = {
    [FLOAT16_ROW] = {{NP_FORMAT_FLOAT16}, {NP_FORMAT_FLOAT16, .truncates = true}},
    [FLUSHED_FLOAT16_ROW] = {{NP_FORMAT_FLOAT16, .flushes_subnormals = true}},
    [BFLOAT16_ROW] = {{NP_FORMAT_BFLOAT16}, {NP_FORMAT_BFLOAT16, .truncates = true}},
    [INT8_PER_CHANNEL_ROW] = INTEGER_RULES(8, true),
    [INT8_PER_TENSOR_ROW] = INTEGER_RULES(8, false),
    [INT4_PER_CHANNEL_ROW] = INTEGER_RULES(4, true),
    [INT4_PER_TENSOR_ROW] = INTEGER_RULES(4, false),
};

nnpar_status np_fit_rounding(const np_layer_check *check, np_rounding rounding, np_rule_fit *fit)
{
    NP_AUTO(tensor) *rounded = nullptr;
    NP_TRY(np_replay_saturated(check, rounding, &rounded));
    return np_fit_replay(check, rounded, fit);
}

nnpar_status np_fit_replay(const np_layer_check *check, const nnpar_tensor *rounded,
                           np_rule_fit *fit)
{
    nnpar_context *ctx = check->comparer->ctx;
    NP_AUTO(tensor) *unrounded = nullptr;
    NP_CLEANUP(np_difference_clear) np_difference difference = {};
    *fit = (np_rule_fit){};
    NP_TRY(np_saturate(check, check->recomputed, &unrounded));
    if (rounded) {
        NP_TRY(np_measure_difference(ctx, unrounded, rounded, &difference));
        fit->effect = difference.total.error;
        NP_TRY(np_measure_difference(ctx, unrounded, check->dumped, &difference));
        fit->residual = difference.total.error;
        NP_TRY(np_measure_difference(ctx, rounded, check->dumped, &difference));
        fit->product = (fit->effect + fit->residual - difference.total.error) / 2;
    }
    return NNPAR_OK;
}

bool np_rule_applies(const np_rule_fit *fit)
{
    return fit->effect > 0 && fit->product > (1 - NP_RULE_NOISE_FRACTION) * fit->effect;
}

/* Returns the energy by which the rule reduces the residual. */
static double get_reduction(const np_rule_fit *fit)
{
    return np_rule_applies(fit) ? 2 * fit->product - fit->effect : 0;
}

/* Rounding the output adds white noise, which no change of the weights explains. Gets the least
 * energy that it can have. */
static nnpar_status estimate_white_noise(const np_layer_check *check, double *energy)
{
    NP_CLEANUP(np_residual_clear) np_residual residual = {};
    *energy = 0;
    if (check->qparams.count == 1 && check->dumped->dtype == NNPAR_FLOAT32) {
        NP_TRY(np_measure_residual(check->comparer->ctx, check->dumped, check->dumped,
                                   (np_scales){&check->qparams.items[0].scale, 1}, &residual));
        double deviation = sqrt(2 / fmax(residual.slices->active_count, 1));
        *energy = residual.slices->rounding * fmax(1 - np_get_critical_z(1, 0) * deviation, 0);
    }
    return NNPAR_OK;
}

/* Of the angle between the rule's effect and a residual with the energy `residual`. */
static double get_squared_cotangent(const np_rule_fit *fit, double residual)
{
    double explained = fit->product * fit->product / fit->effect;
    return explained / fmax(residual - explained, DBL_EPSILON * residual);
}

/* A residual with few degrees of freedom correlates with any perturbation of the weights, so the
 * rule's angle is tested against those of random ones, by Student's t. */
static nnpar_status test_significance(const np_layer_check *check, const nnpar_value *weights,
                                      np_scheme scheme, const np_rule_fit *fit, size_t vote_count,
                                      bool *is_significant)
{
    /* The votes are independent, so their false-alarm rates multiply. */
    double test_count = MAX_VARIANTS * pow(NP_FALSE_ALARM_RATE, 1 - 1 / (double)vote_count);
    double rounding;
    NP_TRY(estimate_white_noise(check, &rounding));
    /* A coarse estimate of the scale may overstate the rounding. */
    bool has_rounding = fit->residual - rounding > fit->product * fit->product / fit->effect;
    double residual = fit->residual - (has_rounding ? rounding : 0);
    double score = get_squared_cotangent(fit, residual);
    double sum = 0;
    scheme.weights.truncates = false;
    *is_significant = fit->residual - get_reduction(fit) < NP_ABSOLUTE_TOLERANCE * fit->residual;
    for (int i = 0, count = 0; i < MAX_SAMPLE_COUNT && !*is_significant; i++) {
        np_rule_fit sample;
        NP_TRY(np_fit_rounding(
            check,
            (np_rounding){&scheme, .weight_gain = 1, .weights = weights, .seed = (uint64_t)i},
            &sample));
        count += sample.effect > 0;
        sum += sample.effect > 0 ? get_squared_cotangent(&sample, residual) : 0;
        double z = count > 2 ? sqrt(score * count / sum) : 0;
        *is_significant = count > 2 && z > np_get_critical_z(test_count, count);
        /* Stop once the error of the variance can no longer make up the difference. */
        if (count > 2
                ? z * (1 + sqrt(2.0 / count)) < np_get_critical_z(test_count, MAX_SAMPLE_COUNT)
                : i + 1 == NP_REPLAY_COUNT) {
            break;
        }
    }
    return NNPAR_OK;
}

/* Truncation shrinks all weights, as a gain error does. So the rule must leave clearly less of the
 * residual than random errors with the same mean do. */
static nnpar_status test_truncation(const np_layer_check *check, const np_scheme *scheme,
                                    const np_rule_fit *fit, bool *is_significant)
{
    double remainder = fit->residual - fit->product * fit->product / fit->effect;
    for (uint64_t seed = 0; seed < NP_MIN_VOTES && *is_significant; seed++) {
        np_rule_fit sample;
        NP_TRY(
            np_fit_rounding(check, (np_rounding){scheme, .weight_gain = 1, .seed = seed}, &sample));
        *is_significant = M_SQRT2 * remainder * sample.effect <
                          sample.residual * sample.effect - sample.product * sample.product;
    }
    return NNPAR_OK;
}

typedef struct {
    const np_layer_check *check;
    const nnpar_value *weights;
    size_t vote_count;
    np_scheme best;
    np_rule_fit best_fit;
    double sizes[NP_COUNT(rules)]; /* of each row's first rule, relative to the residual; or 0 */
} rule_search;

/* In a long region, a rule that destroys the signal reproduces any other loss of it. */
static bool is_degenerate(const np_layer_check *check, double effect)
{
    return check->comparer->region.weighted_count > 1 &&
           effect > NP_MAX_NOISE_RATIO * check->isolated.total.reference;
}

/* Returns whether a rule can show whose effect is about `size` times the residual. Other noise may
 * be ten times that of the weights, but not that of 4 bits in every layer. */
static bool is_size_plausible(const rule_search *search, size_t row, double size)
{
    const np_layer_check *check = search->check;
    bool is_dominant = rules[row]->bits == 4 && !search->weights &&
                       check->comparer->region.span > NP_MAX_SEARCHED_SPAN;
    return size > (is_dominant ? 1 / NP_FAULT_RATIO : NP_LARGE_ERROR) &&
           size < NP_FAULT_RATIO * (is_dominant ? 1 : NP_FAULT_RATIO) &&
           !is_degenerate(check, pow(size / NP_CONSISTENT_RATIO, 2) * check->isolated.total.error);
}

/* Over many layers, the effects of two formats are in the ratio of their rounding units, which
 * saves the replay that would measure one. */
static bool is_row_ruled_out(const rule_search *search, size_t row)
{
    const double *sizes = search->sizes;
    if (search->weights || search->check->comparer->region.span <= NP_MAX_SEARCHED_SPAN) {
        return search->weights && rules[row]->bits != 4;
    }
    double size = row == BFLOAT16_ROW           ? 8 * sizes[FLOAT16_ROW]
                  : row == INT4_PER_CHANNEL_ROW ? 16 * sizes[INT8_PER_CHANNEL_ROW]
                  : row == INT4_PER_TENSOR_ROW  ? 16 * sizes[INT8_PER_TENSOR_ROW]
                                                : NAN;
    return size > 0 && !is_size_plausible(search, row, size) &&
           !is_size_plausible(search, row, size * NP_CONSISTENT_RATIO) &&
           !is_size_plausible(search, row, size / NP_CONSISTENT_RATIO);
}

static nnpar_status try_rule_row(rule_search *search, size_t row_index)
{
    const np_layer_check *check = search->check;
    const np_number_format *row = rules[row_index];
    np_scheme scheme = search->best;
    for (int i = 0; i < 4 * MAX_VARIANTS && row[i / 4].kind != NP_FORMAT_FLOAT32; i++) {
        scheme.weights = row[i / 4];
        scheme.rounds_biases = !np_is_integer_format(*row) && !(i & 1);
        scheme.folds_scales = !(i & 2);
        if ((i & 1 && np_is_integer_format(*row)) ||
            (i & 2 && (row->per_channel || !check->comparer->region.can_fold))) {
            continue;
        }
        np_rule_fit fit;
        NP_TRY(
            np_fit_rounding(check, (np_rounding){&scheme, true, .weights = search->weights}, &fit));
        if (get_reduction(&fit) > get_reduction(&search->best_fit)) {
            search->best = scheme;
            search->best_fit = fit;
        }
        search->sizes[row_index] =
            i == 0 ? sqrt(fit.effect / fit.residual) : search->sizes[row_index];
        if (!is_size_plausible(search, row_index, search->sizes[row_index])) {
            break;
        }
    }
    return NNPAR_OK;
}

/* A rule that loses the signal of a few weak channels correlates with any fault that scrambles it.
 * So a rule that leaves most of the residual is absent if many of the elements that it would change
 * equal those of float32. */
static nnpar_status test_exact_elements(const rule_search *search, bool *is_found)
{
    constexpr double max_exact_fraction = 0.25;
    constexpr float max_exact_ratio = 0.01F; /* of an element's residual to the rule's effect */
    const np_layer_check *check = search->check;
    if (!*is_found || check->comparer->region.weighted_count < 2 || check->qparams.count > 0 ||
        2 * get_reduction(&search->best_fit) > search->best_fit.residual) {
        return NNPAR_OK;
    }
    NP_AUTO(tensor) *rounded = nullptr;
    NP_TRY(np_replay_saturated(
        check, (np_rounding){&search->best, true, .weights = search->weights}, &rounded));
    const float *expected = check->recomputed->data;
    size_t changed_count = 0;
    size_t exact_count = 0;
    for (size_t i = 0; rounded && i < rounded->count; i++) {
        float effect = fabsf(((const float *)rounded->data)[i] - expected[i]);
        bool is_changed = expected[i] != 0 && effect > NP_FLOAT32_TOLERANCE * fabsf(expected[i]);
        changed_count += is_changed;
        exact_count += is_changed && fabs(np_tensor_get_double(check->dumped, i) - expected[i]) <
                                         max_exact_ratio * effect;
    }
    *is_found = (double)exact_count <= max_exact_fraction * (double)changed_count;
    return NNPAR_OK;
}

static nnpar_status test_best_rule(const rule_search *search, bool *is_found)
{
    const np_rule_fit *fit = &search->best_fit;
    *is_found = false;
    NP_TRY(np_rule_applies(fit) && !is_degenerate(search->check, fit->effect)
               ? test_significance(search->check, search->weights, search->best, fit,
                                   search->vote_count, is_found)
               : NNPAR_OK);
    NP_TRY(test_exact_elements(search, is_found));
    return search->best.weights.truncates && !search->best.activations.truncates
               ? test_truncation(search->check, &search->best, fit, is_found)
               : NNPAR_OK;
}

nnpar_status np_find_weight_rule(const np_layer_check *check, const nnpar_value *weights,
                                 size_t vote_count, np_scheme *scheme, bool *is_found)
{
    rule_search search = {check, weights, vote_count, *scheme};
    const np_rule_fit *fit = &search.best_fit;
    *is_found = false;
    if (!check->shape_matches || check->comparer->region.weighted_count == 0 ||
        check->isolated.nonfinite_mismatches > 0 || check->recomputed->dtype != NNPAR_FLOAT32) {
        return NNPAR_OK;
    }
    NP_TRY(weights || scheme->weights.kind == NP_FORMAT_FLOAT32
               ? NNPAR_OK
               : np_fit_rounding(check, (np_rounding){scheme, true}, &search.best_fit));
    /* The residual has only a part of the effect of a rule that is similar to the true one. */
    if (np_is_integer_format(scheme->weights) &&
        fabs(fit->product - fit->effect) < fit->effect * NP_LARGE_ERROR / 2) {
        NP_TRY(test_best_rule(&search, is_found));
    }
    /* No other rule can do better than one that leaves a small part of the residual. */
    for (size_t row = 0; row < NP_COUNT(rules) && !*is_found; row++) {
        double remainder =
            np_is_integer_format(*rules[row]) ? NP_LARGE_ERROR : np_get_tolerance(*rules[0]);
        bool is_resolved = get_reduction(fit) > (1 - remainder * remainder) * fit->residual;
        NP_TRY(is_resolved || is_row_ruled_out(&search, row) ? NNPAR_OK
                                                             : try_rule_row(&search, row));
    }
    NP_TRY(*is_found ? NNPAR_OK : test_best_rule(&search, is_found));
    *scheme = *is_found ? search.best : *scheme;
    return NNPAR_OK;
}

/* Outputs that are computed in float32 from rounded tensors show no format. If their error looks
 * like the noise of common formats, only a proven cause tells a fault from a sound target. */
#include "compare/verdict/inference.h"

#include "core/cleanup.h"
#include "numerics/thresholds.h"

#include <math.h>

/* The limit of that search is no timeout, since the verdict depends on it. The work takes some ten
 * seconds, and the replays prove a common fault in a region of any size. */
constexpr uint64_t MIN_SEARCH_WORK = 1ULL << 33;
constexpr uint64_t MIN_SEARCH_REPLAYS = 32;

/* A scheme, and the largest size of a residual over its noise that it stands for. */
typedef struct {
    np_scheme scheme;
    double max_ratio;
} common_noise;

/* Only operands are rounded, since a scale for an attention mask would destroy the signal. */
static constexpr common_noise common_noises[] = {
    /* From bfloat16 or a partly quantized model, up to per-tensor weights and wide static ranges.
     */
    {{NP_INT8_WEIGHTS, NP_INT8_ACTIVATIONS, .is_dynamic = true, .folds_scales = true},
     NP_FAULT_RATIO * NP_FAULT_RATIO},
    /* Rounded weights would show as a rule, but truncated ones resemble a gain error. */
    {{{NP_FORMAT_TF32, .truncates = true}, {NP_FORMAT_TF32, .truncates = true}, .is_dynamic = true},
     NP_CONSISTENT_RATIO},
};

/* Gets the residual's size over that of the noise of `scheme`. */
static nnpar_status measure_noise_ratio(const np_layer_check *check, const np_scheme *scheme,
                                        double *ratio)
{
    double energy = 0;
    for (uint64_t count = 1; count <= NP_MIN_VOTES; count++) {
        np_rounding rounding = {scheme, .weight_gain = 1, .activation_gain = 1, .seed = count};
        np_rule_fit fit;
        NP_TRY(np_fit_rounding(check, rounding, &fit));
        energy += fit.effect;
        *ratio = sqrt(fit.residual * (double)count / energy);
        if (*ratio > pow(NP_FAULT_RATIO, 5 - (double)count)) {
            break;
        }
    }
    return NNPAR_OK;
}

/* Tests the structure of the residual against noise of its own size. */
static nnpar_status test_noise(const np_layer_check *check, const common_noise *noise,
                               bool *is_noise)
{
    double ratio;
    NP_TRY(measure_noise_ratio(check, &noise->scheme, &ratio));
    *is_noise = ratio > NP_LARGE_ERROR && ratio < noise->max_ratio;
    if (!*is_noise) {
        return NNPAR_OK;
    }
    np_layer_result result;
    np_measure_options options = {{&noise->scheme, .weight_gain = ratio, .activation_gain = ratio},
                                  .is_strict = true,
                                  .is_proof = true};
    NP_TRY(np_measure_layer(check, options, &result));
    *is_noise = result.deviation.severity != NP_MAJOR_DEVIATION;
    return NNPAR_OK;
}

/* Sets the layer's possible scheme, if its residual is noise. */
static nnpar_status detect_noise(np_comparer *comparer, size_t layer, bool *is_noise)
{
    NP_CLEANUP(np_layer_check_clear) np_layer_check check = {};
    NP_TRY(np_open_layer(comparer, &comparer->result->layers[layer], &check));
    /* The rule of a single layer's weights shows, even under the noise of its input. */
    bool is_testable = check.shape_matches && check.recomputed->dtype == NNPAR_FLOAT32 &&
                       check.isolated.nonfinite_mismatches == 0 &&
                       comparer->region.weighted_count > 1;
    *is_noise = false;
    for (size_t i = 0; i < NP_COUNT(common_noises) && is_testable && !*is_noise; i++) {
        NP_TRY(test_noise(&check, &common_noises[i], is_noise));
        np_get_layer_state(comparer, layer)->result.possible_scheme = common_noises[i].scheme;
    }
    return NNPAR_OK;
}

/* A weighted layer that agrees shows the precision. */
static bool is_precision_hidden(const np_comparer *comparer)
{
    size_t diverging_count = 0;
    for (size_t i = 0; i < comparer->result->layer_count; i++) {
        const nnpar_layer *layer = &comparer->result->layers[i].layer;
        const np_value_state *state = np_get_layer_state(comparer, i);
        bool diverges = layer->state == NNPAR_LAYER_DIVERGES;
        if (diverges ? !layer->value->is_output || !state->is_pending ||
                           state->result.error > NP_EXCESSIVE_ERROR
                     : state->is_weighted && layer->state == NNPAR_LAYER_AGREES &&
                           np_dtype_is(state->dtype, NP_FLOATING)) {
            return false;
        }
        diverging_count += diverges;
    }
    return diverging_count > 0 && !comparer->has_quantize_nodes && !comparer->has_known_causes &&
           !comparer->dump->is_from_engine &&
           comparer->numerics.scheme.activations.kind == NP_FORMAT_FLOAT32;
}

nnpar_status np_detect_hidden_precision(np_comparer *comparer)
{
    bool is_noise = is_precision_hidden(comparer);
    for (size_t i = 0; i < comparer->result->layer_count && is_noise; i++) {
        NP_TRY(comparer->result->layers[i].layer.state == NNPAR_LAYER_DIVERGES
                   ? detect_noise(comparer, i, &is_noise)
                   : NNPAR_OK);
    }
    if (is_noise) {
        comparer->work_limit =
            comparer->work + NP_MAX(MIN_SEARCH_WORK, MIN_SEARCH_REPLAYS * comparer->replay_work);
    }
    return NNPAR_OK;
}

nnpar_status np_withdraw_unproven_findings(np_comparer *comparer)
{
    nnpar_comparison *result = comparer->result;
    bool withdraws = comparer->work_limit > 0;
    comparer->work_limit = 0;
    for (size_t i = 0; i < result->finding_count; i++) {
        withdraws &= !result->findings[i].finding.proven;
    }
    for (; withdraws && result->finding_count > 0; result->finding_count--) {
        result->findings[result->finding_count - 1] = (np_finding_record){};
    }
    for (size_t i = 0; withdraws && i < result->layer_count; i++) {
        if (result->layers[i].layer.state == NNPAR_LAYER_DIVERGES) {
            NP_CLEANUP(np_layer_check_clear) np_layer_check check = {};
            np_layer_result undecided = np_get_layer_state(comparer, i)->result;
            undecided.reason = NP_REASON_UNKNOWN_PRECISION;
            NP_TRY(np_open_layer(comparer, &result->layers[i], &check));
            NP_TRY(np_record_layer_result(&check, &undecided));
        }
    }
    return NNPAR_OK;
}

/* Proves causes of quantization error by ablation.
 *
 * A candidate is a site and its dependents. The noisiest candidates stay in float until the outputs
 * are usable, and then each unnecessary one is requantized. A candidate with a range fault must
 * also pass when it is quantized with the corrected range. Once the budget is spent, the remaining
 * candidates stay in float, and are reported as unmeasured.
 */
#include "quant/quantization.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

constexpr int MAX_CANDIDATES = 64;
constexpr size_t MIN_MEASURED_CANDIDATES = 4; /* whatever the budget */

/* The fractions of the budget at which the stages end. */
constexpr double requantization_budget = 0.4;
constexpr double recalibration_budget = 0.5;
constexpr double gain_budget = 0.8;

constexpr double max_noise_growth = 4; /* of the noise: 6 dB */

typedef enum {
    QUANTIZED,
    FLOATING_POINT,
    RECALIBRATED
} ablation_mode;

typedef struct {
    size_t site;
    double noise; /* at the outputs, with only its layers quantized */
    bool breaks_alone;
    np_quality_summary requantized;
    double gain_db;
    bool is_minor;
    bool is_unmeasured;
    bool fails_recalibrated;
} candidate;

typedef struct {
    uint8_t modes[MAX_CANDIDATES];
    size_t sample_count;
    np_quality_summary outcome;
} ablation_trial;

typedef struct {
    np_evaluator *evaluator;
    nnpar_quantization *result;
    const np_rewrite_site *sites;
    size_t site_count;
    ablation_mode *modes;  /* by origin */
    candidate *candidates; /* sorted by descending noise */
    size_t count;
    size_t samples;
    size_t pass_count;
    ablation_trial *trials; /* so that none is run twice */
    size_t trial_count;
    np_quality quality;
} ablation_search;

static int compare_candidates(const void *a, const void *b)
{
    const candidate *first = a;
    const candidate *second = b;
    if (first->noise != second->noise) {
        return first->noise < second->noise ? 1 : -1;
    }
    return (first->site > second->site) - (first->site < second->site);
}

/* Splits a layer's output noise between its activation and weights, in proportion to their rounding
 * noise. */
static double get_noise_fraction(const ablation_search *search, size_t site)
{
    const double min_fraction = 0.02;
    const np_quantized_layer *layer = &search->result->layers[site / NP_SITE_KINDS];
    if (!layer->weighted_node || search->sites[site].precision_evidence.cause ||
        search->sites[site].range_evidence.cause) {
        return 1;
    }
    double rounding = (double)layer->count * layer->scale * layer->scale / 12;
    double tensor_fraction =
        fmax(fmin(rounding / layer->isolated.noise, 1 - min_fraction), min_fraction);
    return site % NP_SITE_KINDS == NP_SITE_BIAS     ? 0
           : site % NP_SITE_KINDS == NP_SITE_TENSOR ? tensor_fraction
                                                    : 1 - tensor_fraction;
}

static nnpar_status rank_candidates(ablation_search *search)
{
    NP_ARENA_NEW(search->evaluator->ctx, &search->result->arena, search->modes, search->site_count);
    NP_ARENA_NEW(search->evaluator->ctx, &search->result->arena, search->candidates,
                 search->site_count);
    for (size_t i = 0; i < search->site_count; i++) {
        const np_quantized_layer *layer = &search->result->layers[i / NP_SITE_KINDS];
        candidate *origin = &search->candidates[search->sites[i].origin];
        if (search->sites[i].override) {
            origin->noise += layer->output_noise * get_noise_fraction(search, i);
            origin->breaks_alone |= layer->breaks_outputs;
        }
    }
    for (size_t i = 0; i < search->site_count; i++) {
        if (search->sites[i].override && search->sites[i].origin == i) {
            search->candidates[search->count] = search->candidates[i];
            search->candidates[search->count++].site = i;
        }
    }
    qsort(search->candidates, search->count, sizeof *search->candidates, compare_candidates);
    search->count = NP_MIN(search->count, MAX_CANDIDATES);
    return NNPAR_OK;
}

static void apply_modes(const ablation_search *search)
{
    np_evaluator_set_overrides(search->evaluator, &(np_quant_override){0});
    for (const np_rewrite_site *site = search->sites; site < search->sites + search->site_count;
         site++) {
        np_quant_override *override = site->override;
        if (override && search->modes[site->origin] == FLOATING_POINT) {
            override->exact = true;
        } else if (override && search->modes[site->origin] == RECALIBRATED &&
                   site->range_evidence.cause) {
            np_interval previous = override->has_range ? override->range : site->better_range;
            override->has_range = true;
            override->range = (np_interval){fmin(previous.lowest, site->better_range.lowest),
                                            fmax(previous.highest, site->better_range.highest)};
        }
    }
}

/* `samples` is the number of worst samples, or SIZE_MAX for all. */
static ablation_trial describe_trial(const ablation_search *search, size_t samples)
{
    ablation_trial trial = {.sample_count = NP_MIN(samples, search->evaluator->evaluation.count)};
    for (size_t i = 0; i < search->count; i++) {
        trial.modes[i] = (uint8_t)search->modes[search->candidates[i].site];
    }
    return trial;
}

/* Returns the earlier trial of the current modes, or NULL. */
static const ablation_trial *find_trial(const ablation_search *search, size_t samples)
{
    ablation_trial trial = describe_trial(search, samples);
    for (size_t i = 0; i < search->trial_count; i++) {
        if (search->trials[i].sample_count == trial.sample_count &&
            memcmp(search->trials[i].modes, trial.modes, sizeof trial.modes) == 0) {
            return &search->trials[i];
        }
    }
    return nullptr;
}

static nnpar_status evaluate_ablation(ablation_search *search, size_t samples,
                                      np_quality_summary *outcome)
{
    np_evaluator *evaluator = search->evaluator;
    const np_quality *quality = &search->quality;
    const ablation_trial *earlier = find_trial(search, samples);
    apply_modes(search);
    if (earlier) {
        *outcome = earlier->outcome;
        return NNPAR_OK;
    }
    ablation_trial trial = describe_trial(search, samples);
    NP_TRY(np_report_progress(evaluator->ctx, "proving causes", 0, 0));
    NP_TRY(trial.sample_count > evaluator->sample_count
               ? np_evaluator_run_range(evaluator, &evaluator->evaluation, &search->quality)
               : np_evaluator_run(evaluator, samples, &search->quality));
    *outcome = trial.outcome =
        (np_quality_summary){quality->usable, quality->sqnr, quality->agreement, quality->noise};
    search->pass_count += trial.sample_count;
    NP_RESERVE(evaluator->ctx, search->trials, search->trial_count + 1);
    search->trials[search->trial_count++] = trial;
    return NNPAR_OK;
}

/* Whether the search has used less than `fraction` of the budget. */
static bool has_budget(const ablation_search *search, double fraction)
{
    return (double)search->pass_count < fraction * (double)search->result->pass_budget;
}

/* Doubles `*float_count`, the number of candidates kept in float, until the outputs are usable. */
static nnpar_status grow_float_set(ablation_search *search, size_t *float_count,
                                   np_quality_summary *outcome)
{
    for (;; *float_count = NP_MIN(2 * *float_count, search->count)) {
        for (size_t i = 0; i < search->count; i++) {
            search->modes[search->candidates[i].site] =
                i < *float_count ? FLOATING_POINT : QUANTIZED;
        }
        NP_TRY(evaluate_ablation(search, search->samples, outcome));
        if (outcome->usable || *float_count == search->count) {
            return NNPAR_OK;
        }
    }
}

/* Applies `mode` to the candidates in [first, end). Reverts them to float if the outputs become
 * unusable or their noise exceeds `max_noise`. */
static nnpar_status try_mode(ablation_search *search, size_t first, size_t end, ablation_mode mode,
                             double max_noise, np_quality_summary *outcome)
{
    for (size_t i = first; i < end; i++) {
        search->modes[search->candidates[i].site] = mode;
    }
    NP_TRY(evaluate_ablation(search, search->samples, outcome));
    for (size_t i = first; i < end && !(outcome->usable && outcome->noise <= max_noise); i++) {
        search->modes[search->candidates[i].site] = FLOATING_POINT;
    }
    return NNPAR_OK;
}

/* Starts with the least noisy candidates. A success doubles the batch size, and a failure halves
 * it. */
static nnpar_status requantize_unneeded_float_sites(ablation_search *search, size_t float_count,
                                                    double max_noise)
{
    for (size_t end = float_count, batch_size = NP_MAX(float_count / 4, 1);
         end > 0 && has_budget(search, requantization_budget);) {
        candidate *last = &search->candidates[end - 1];
        batch_size = NP_MIN(batch_size, end);
        NP_TRY(try_mode(search, end - batch_size, end, QUANTIZED, max_noise, &last->requantized));
        bool passed = search->modes[last->site] == QUANTIZED;
        end -= passed || batch_size == 1 ? batch_size : 0;
        batch_size = passed ? 2 * batch_size : NP_MAX(batch_size / 2, 1);
    }
    return NNPAR_OK;
}

static nnpar_status minimize_float_set(ablation_search *search, size_t float_count, double noise)
{
    double max_noise = fmax(max_noise_growth * noise, pow(10, -NP_MARGINAL_DB / 10.0));
    NP_TRY(requantize_unneeded_float_sites(search, float_count, max_noise));
    for (size_t i = 0; i < float_count &&
                       (i < MIN_MEASURED_CANDIDATES || has_budget(search, recalibration_budget));
         i++) {
        size_t site = search->candidates[i].site;
        np_quality_summary recalibrated;
        if (search->modes[site] == FLOATING_POINT && search->sites[site].range_evidence.cause) {
            NP_TRY(try_mode(search, i, i + 1, RECALIBRATED, INFINITY, &recalibrated));
            search->candidates[i].fails_recalibrated = !recalibrated.usable;
        }
    }
    return NNPAR_OK;
}

/* Searches on the worst `samples` samples, from at least `*float_count` candidates in float.
 * `outcome` is the result of validating on all samples. */
static nnpar_status search_samples(ablation_search *search, size_t samples, size_t *float_count,
                                   np_quality_summary *outcome)
{
    search->samples = samples;
    NP_TRY(grow_float_set(search, float_count, outcome));
    if (!outcome->usable) {
        return NNPAR_OK;
    }
    NP_TRY(minimize_float_set(search, *float_count, outcome->noise));
    return evaluate_ablation(search, SIZE_MAX, outcome);
}

/* Requantizes each remaining candidate alone, to measure what its fix gains. */
static nnpar_status measure_gains(ablation_search *search)
{
    constexpr double min_agreement_gain = 0.01;
    np_quality_summary fixed;
    size_t measured_count = 0;
    if (!has_budget(search, gain_budget)) {
        search->samples = search->result->layer_samples;
    }
    NP_TRY(evaluate_ablation(search, search->samples, &fixed));
    for (candidate *entry = search->candidates; entry < search->candidates + search->count;
         entry++) {
        ablation_mode mode = search->modes[entry->site];
        if (mode == QUANTIZED) {
            continue;
        }
        search->modes[entry->site] = QUANTIZED;
        entry->is_unmeasured = measured_count++ >= MIN_MEASURED_CANDIDATES &&
                               !has_budget(search, gain_budget) &&
                               !find_trial(search, search->samples);
        NP_TRY(entry->is_unmeasured
                   ? NNPAR_OK
                   : evaluate_ablation(search, search->samples, &entry->requantized));
        search->modes[entry->site] = mode;
        if (entry->is_unmeasured) {
            continue;
        }
        entry->gain_db =
            np_convert_noise_to_db(fixed.noise) - np_convert_noise_to_db(entry->requantized.noise);
        entry->is_minor = !(entry->gain_db >= NP_MIN_GAIN_DB) &&
                          !(fixed.agreement - entry->requantized.agreement >= min_agreement_gain);
    }
    apply_modes(search);
    return NNPAR_OK;
}

/* Appends the weights and tensors that depend on site `origin` to the evidence's detail. */
static nnpar_status describe_dependents(const ablation_search *search, size_t origin,
                                        np_evidence *evidence)
{
    nnpar_context *ctx = search->evaluator->ctx;
    bool recalibrated = search->modes[origin] == RECALIBRATED;
    size_t tensor_count = 0;
    for (size_t i = 0; i < search->site_count; i++) {
        const np_rewrite_site *site = &search->sites[i];
        const np_quantized_layer *layer = &search->result->layers[i / NP_SITE_KINDS];
        if (site->origin != origin || i == origin) {
            continue;
        }
        tensor_count += i % NP_SITE_KINDS == NP_SITE_TENSOR;
        if (i % NP_SITE_KINDS == NP_SITE_WEIGHTS && site->precision_evidence.cause &&
            !recalibrated) {
            NP_ALLOCATED(ctx, evidence->detail,
                         np_arena_format(
                             ctx, &search->result->arena,
                             "%s The weights of %s scale inversely to those ranges, and %.0f%% of "
                             "them round to zero too.",
                             evidence->detail, np_get_layer_label(layer),
                             100 * layer->metrics.weights_zeroed));
        }
    }
    if (tensor_count > 0) {
        NP_ALLOCATED(ctx, evidence->detail,
                     np_arena_format(ctx, &search->result->arena,
                                     "%s The same applies to %zu more connected tensor%s.",
                                     evidence->detail, tensor_count,
                                     np_get_plural_suffix(tensor_count)));
    }
    return NNPAR_OK;
}

static nnpar_status report_faulty_sites(const ablation_search *search)
{
    for (const candidate *entry = search->candidates; entry < search->candidates + search->count;
         entry++) {
        const np_rewrite_site *site = &search->sites[entry->site];
        ablation_mode mode = search->modes[entry->site];
        np_evidence evidence =
            mode == RECALIBRATED ? site->range_evidence : site->precision_evidence;
        if (!evidence.cause && entry->fails_recalibrated) {
            evidence = site->outlier_evidence;
        }
        search->result->minor_site_count += entry->is_minor && search->result->restored.usable;
        if (entry->is_unmeasured) {
            search->result->unmeasured_sites[search->result->unmeasured_site_count++] = entry->site;
        } else if (mode != QUANTIZED && !entry->is_minor) {
            evidence.cause =
                search->result->restored.usable ? evidence.cause : NP_CAUSE_UNEXPLAINED;
            NP_TRY(evidence.cause ? describe_dependents(search, entry->site, &evidence) : NNPAR_OK);
            NP_TRY(np_add_site_finding(search->evaluator->ctx, search->result, entry->site,
                                       evidence.cause ? &evidence : nullptr, &entry->requantized,
                                       entry->gain_db));
        }
    }
    bool are_all_minor = search->result->finding_count + search->result->unmeasured_site_count == 0;
    return !are_all_minor || search->result->precedes_repair
               ? NNPAR_OK
               : np_warn_about_spread_noise(search->evaluator->ctx, search->result);
}

static nnpar_status find_causes(ablation_search *search)
{
    nnpar_quantization *result = search->result;
    size_t sample_count = search->evaluator->sample_count;
    np_quality_summary outcome = {0};
    NP_TRY(rank_candidates(search));
    NP_ARENA_NEW(search->evaluator->ctx, &result->arena, result->findings, search->count);
    NP_ARENA_NEW(search->evaluator->ctx, &result->arena, result->unmeasured_sites, search->count);
    if (search->count == 0) {
        return NNPAR_OK;
    }
    size_t float_count = 1;
    for (size_t i = 0; i < search->count; i++) {
        float_count = search->candidates[i].breaks_alone ? i + 1 : float_count;
    }
    NP_TRY(search_samples(search, result->layer_samples, &float_count, &outcome));
    if (!outcome.usable && result->layer_samples < sample_count) {
        NP_TRY(search_samples(search, sample_count, &float_count, &outcome));
    }
    /* Without a proof, only the noisiest candidate is tested. */
    for (size_t i = 0; i < search->count && !outcome.usable; i++) {
        search->modes[search->candidates[i].site] = i == 0 ? FLOATING_POINT : QUANTIZED;
    }
    result->restored = outcome.usable ? outcome : (np_quality_summary){};
    NP_TRY(measure_gains(search));
    NP_TRY(report_faulty_sites(search));
    return outcome.usable ? np_list_cleared_operators(search->evaluator, search->sites, result)
                          : NNPAR_OK;
}

nnpar_status np_find_causes(np_evaluator *evaluator, const np_rewrite_site *sites,
                            nnpar_quantization *result)
{
    ablation_search search = {evaluator, result, sites, result->layer_count * NP_SITE_KINDS};
    nnpar_status status = find_causes(&search);
    np_quality_clear(&search.quality);
    np_free(search.trials);
    return status;
}

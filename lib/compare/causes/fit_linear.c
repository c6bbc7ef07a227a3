/* Fits many linear parameters per channel, such as all its weights. The site's tensor is recovered
 * from the dump, and a sample of its elements is solved by least squares. */
#include "compare/causes/explain.h"
#include "compare/numerics/least_squares.h"

#include <math.h>
#include <string.h>

static constexpr int BISECTIONS = 36;
static constexpr int MIN_SAMPLES =
    3; /* per parameter; the replay validates the fit on the remaining elements */
static constexpr int MAX_SAMPLES = 64;
static constexpr int MAX_FEATURES = 1 << 25;

static constexpr double max_multiplications = 4e9;

typedef struct {
    np_layer_check *check;
    np_cause_candidate *candidate;
    const nnpar_tensor *reference; /* the site's tensor in the model */
    nnpar_tensor *recovered;       /* the site's tensor in the target; NaN where undetermined */
    nnpar_tensor *replayed;
    float *directions;
    size_t capacity;   /* max samples per channel */
    size_t *counts;    /* of samples, by channel */
    size_t *positions; /* by channel and sample */
    float *features;   /* by channel, sample and parameter */
    double *terms;
    np_equations equations;
} linear_fitter;

static size_t get_sample_capacity(const np_fit_parameters *parameters)
{
    double features = (double)parameters->count * (double)parameters->channel_count;
    double max_feature_count =
        fmin((double)MAX_FEATURES, 2 * max_multiplications / (double)parameters->count);
    return (size_t)fmin(max_feature_count / features, (double)(MAX_SAMPLES * parameters->count));
}

bool np_can_fit_linearly(const np_fit_parameters *parameters)
{
    return get_sample_capacity(parameters) >= MIN_SAMPLES * parameters->count;
}

static nnpar_status replay_recovered(linear_fitter *fit)
{
    np_tensor_replace(&fit->replayed, nullptr);
    NP_TRY(np_replay_with_tensor(fit->check->comparer, fit->candidate->site, fit->recovered,
                                 fit->check->value, &fit->replayed));
    bool usable = fit->replayed && fit->replayed->dtype == NNPAR_FLOAT32 &&
                  fit->replayed->count == fit->recovered->count;
    return usable ? NNPAR_OK
                  : NP_FAIL(fit->check->comparer->ctx, NNPAR_UNSUPPORTED,
                            "the replay must produce a float32 tensor of %zu elements, got dtype "
                            "%s and %zu elements",
                            fit->recovered->count,
                            fit->replayed ? nnpar_dtype_name(fit->replayed->dtype) : "none",
                            fit->replayed ? fit->replayed->count : 0);
}

/* Returns the sign of the last replay minus the dump at `index`. */
static float get_residual_sign(const linear_fitter *fit, size_t index)
{
    float replayed = ((const float *)fit->replayed->data)[index];
    float dumped = ((const float *)fit->check->dumped->data)[index];
    return (float)((replayed > dumped) - (replayed < dumped));
}

/* Inverts the elementwise steps after the site by bisection. Elements without a unique preimage,
 * such as a Relu's zeros, become NaN. */
static nnpar_status recover_site_tensor(linear_fitter *fit)
{
    constexpr int RANGE_FACTOR = 16;
    float *recovered = fit->recovered->data;
    size_t count = fit->recovered->count;
    np_range range = np_measure_range(fit->reference);
    float bound = (float)((double)RANGE_FACTOR * fmax(range.max, -range.min));
    for (int end = -1; end <= 1; end += 2) {
        for (size_t index = 0; index < count; index++) {
            recovered[index] = (float)end * bound;
        }
        NP_TRY(replay_recovered(fit));
        for (size_t index = 0; index < count; index++) {
            bool crosses = end < 0 || get_residual_sign(fit, index) == -fit->directions[index];
            fit->directions[index] = crosses ? get_residual_sign(fit, index) : 0;
        }
    }
    memset(recovered, 0, np_tensor_get_byte_size(fit->recovered));
    for (int iteration = 1; iteration <= BISECTIONS; iteration++) {
        NP_TRY(replay_recovered(fit));
        float step = ldexpf(bound, -iteration);
        for (size_t index = 0; index < count; index++) {
            recovered[index] -= get_residual_sign(fit, index) * fit->directions[index] * step;
        }
    }
    for (size_t index = 0; index < count; index++) {
        recovered[index] = fit->directions[index] != 0 ? recovered[index] : NAN;
    }
    return NNPAR_OK;
}

/* A large prime stride visits every index once, spread evenly over the channel. At least a quarter
 * of the usable elements is held out. */
static void choose_samples(const linear_fitter *fit, size_t channel)
{
    constexpr uint64_t prime = 2654435761U;
    const np_fit_parameters *parameters = &fit->candidate->hypothesis.fit_parameters;
    size_t size = fit->reference->count / parameters->channel_count;
    size_t *count = &fit->counts[channel];
    size_t usable_count = 0;
    for (size_t i = 0; i < size && usable_count - usable_count / 4 < fit->capacity; i++) {
        size_t offset = (size_t)(i * prime % size);
        size_t index = (offset / parameters->channel_stride * parameters->channel_count + channel) *
                           parameters->channel_stride +
                       offset % parameters->channel_stride;
        if (isfinite(((const float *)fit->recovered->data)[index]) && ++usable_count % 4 != 0) {
            fit->positions[channel * fit->capacity + (*count)++] = index;
        }
    }
    *count = usable_count >= MIN_SAMPLES * parameters->count ? *count : 0;
}

/* The perturbation is large enough to make the reference result and its rounding error negligible.
 */
static nnpar_status measure_feature(linear_fitter *fit, size_t k)
{
    constexpr float perturbation = 0x1p30F;
    np_fit_parameters *parameters = &fit->candidate->hypothesis.fit_parameters;
    double *values = &parameters->values[k * parameters->channel_count];
    for (size_t c = 0; c < parameters->channel_count; c++) {
        values[c] = perturbation;
    }
    np_tensor_replace(&fit->replayed, nullptr);
    nnpar_status status = np_replay_site(fit->check->comparer, fit->candidate, &fit->replayed);
    memset(values, 0, parameters->channel_count * sizeof *values);
    for (size_t c = 0; c < parameters->channel_count && fit->replayed; c++) {
        for (size_t i = c * fit->capacity; i < c * fit->capacity + fit->counts[c]; i++) {
            size_t index = fit->positions[i];
            fit->features[i * parameters->count + k] =
                (((const float *)fit->replayed->data)[index] -
                 ((const float *)fit->reference->data)[index]) /
                perturbation;
        }
    }
    return status;
}

/* Returns the residual fraction of the channel's squared error. */
static double solve_channel(const linear_fitter *fit, size_t channel, double *error)
{
    const np_fit_parameters *parameters = &fit->candidate->hypothesis.fit_parameters;
    size_t count = parameters->count;
    np_equations_reset(&fit->equations);
    *error = 0;
    for (size_t i = channel * fit->capacity; i < channel * fit->capacity + fit->counts[channel];
         i++) {
        size_t index = fit->positions[i];
        for (size_t k = 0; k < count; k++) {
            fit->terms[k] = fit->features[i * count + k];
        }
        fit->terms[count] = ((const float *)fit->recovered->data)[index] -
                            ((const float *)fit->reference->data)[index];
        *error += fit->terms[count] * fit->terms[count];
        np_equations_add(&fit->equations, fit->terms);
    }
    double residual_fraction = np_equations_solve(&fit->equations, fit->terms);
    for (size_t k = 0; k < count; k++) {
        parameters->values[k * parameters->channel_count + channel] = fit->terms[k];
    }
    return residual_fraction;
}

static nnpar_status prepare_linear_fit(linear_fitter *fit)
{
    np_comparer *comparer = fit->check->comparer;
    nnpar_context *ctx = comparer->ctx;
    const np_fit_parameters *parameters = &fit->candidate->hypothesis.fit_parameters;
    fit->capacity =
        NP_MIN(get_sample_capacity(parameters), fit->reference->count / parameters->channel_count);
    NP_NEW(ctx, fit->counts, parameters->channel_count);
    NP_NEW(ctx, fit->positions, parameters->channel_count * fit->capacity);
    NP_NEW(ctx, fit->features, parameters->channel_count * fit->capacity * parameters->count);
    NP_NEW(ctx, fit->terms, parameters->count + 1);
    NP_NEW(ctx, fit->equations.rows, np_equations_get_size(parameters->count));
    if (fit->candidate->site == fit->check->value) {
        fit->recovered = nnpar_tensor_retain(fit->check->dumped);
        return NNPAR_OK;
    }
    NP_NEW(ctx, fit->directions, fit->reference->count);
    NP_TRY(np_tensor_new(ctx, comparer->executor.buffer_pool, fit->reference->dtype,
                         &fit->reference->shape, &fit->recovered));
    return recover_site_tensor(fit);
}

static nnpar_status solve_all_channels(linear_fitter *fit)
{
    constexpr double max_residual_fraction = 0.1; /* of the total squared error */
    np_comparer *comparer = fit->check->comparer;
    const np_fit_parameters *parameters = &fit->candidate->hypothesis.fit_parameters;
    NP_TRY(prepare_linear_fit(fit));
    for (size_t c = 0; c < parameters->channel_count; c++) {
        choose_samples(fit, c);
    }
    for (size_t k = 0; k < parameters->count && !np_is_past_deadline(comparer); k++) {
        NP_TRY(measure_feature(fit, k));
    }
    double allowed = max_residual_fraction * fit->check->isolated.total.error;
    for (size_t c = 0;
         c < parameters->channel_count && allowed > 0 && !np_is_past_deadline(comparer); c++) {
        double error;
        double residual_fraction = solve_channel(fit, c, &error);
        allowed -= fit->directions ? 0 : residual_fraction * error;
    }
    return NNPAR_OK;
}

nnpar_status np_fit_linearly(np_layer_check *check, np_cause_candidate *candidate)
{
    linear_fitter fit = {check, candidate, check->comparer->replay_cache[candidate->site->index],
                         .equations = {candidate->hypothesis.fit_parameters.count}};
    nnpar_status status = solve_all_channels(&fit);
    nnpar_tensor_free(fit.recovered);
    nnpar_tensor_free(fit.replayed);
    np_free(fit.directions);
    np_free(fit.counts);
    np_free(fit.positions);
    np_free(fit.features);
    np_free(fit.terms);
    np_free(fit.equations.rows);
    return np_is_local_failure(status) ? NNPAR_OK : status;
}

/* Gauss-Newton iteration on a sample of the dump's elements. A Jacobian costs one replay per
 * parameter, so Broyden's method updates it while the error falls. */
#include "compare/causes/gauss_newton.h"

#include "compare/numerics/least_squares.h"
#include "core/cleanup.h"
#include "core/loop_cancel.h"
#include "numerics/thresholds.h"

#include <math.h>

static constexpr int MAX_JACOBIANS = 12;
static constexpr int MAX_UPDATES_PER_JACOBIAN = 24;
/* Bounds the rows of deviating elements, and those of the others. */
static constexpr size_t MIN_ROWS_PER_GROUP = 4096;
static constexpr size_t MAX_NORMAL_EQUATION_PRODUCTS = 1 << 21;

typedef struct {
    const np_layer_check *check;
    np_cause_candidate *candidate;
    const np_fit_options *options;
    size_t group_count;
    size_t parameter_count; /* in each group */
    size_t *group_ends;     /* in rows */
    size_t row_count;
    size_t *indices; /* by row: the element */
    float *rows;     /* the change by each parameter's perturbation, then the residual */
    double *perturbations;
    double *updates; /* by group and parameter, in perturbations */
    double *terms;
    np_equations equations;
    double error;       /* the sum of squared residuals */
    double exact_error; /* the rounding of float32 */
    double magnitude;   /* RMS of the site's values */
} fitter;

static float *get_row(const fitter *fit, size_t row)
{
    return &fit->rows[row * (fit->parameter_count + 1)];
}

static float get_residual(const fitter *fit, const nnpar_tensor *replayed, size_t row)
{
    size_t index = fit->indices[row];
    return ((const float *)fit->check->dumped->data)[index] -
           ((const float *)replayed->data)[index];
}

static double measure_error(const fitter *fit, const nnpar_tensor *replayed)
{
    double error = 0;
    for (size_t row = 0; replayed && row < fit->row_count; row++) {
        double residual = get_residual(fit, replayed, row);
        error += residual * residual;
    }
    return replayed && isfinite(error) ? error : INFINITY;
}

static bool is_deviating(const np_layer_check *check, size_t index)
{
    return fabsf(((const float *)check->dumped->data)[index] -
                 ((const float *)check->recomputed->data)[index]) >
           check->isolated.total.max_error * NP_FLOAT32_TOLERANCE;
}

/* Multiples of the golden ratio select a fraction of the ordinals, with no period that could match
 * a row. Three quarters include the first three, so a channel with few deviations is determined. */
static bool is_selected(uint32_t ordinal, double fraction)
{
    return ordinal * 0x9E3779B9U < fraction * 0x1p32;
}

/* `fractions` is indexed by is_deviating(). Only counts the rows if `fit->indices` is NULL. */
static void select_rows(fitter *fit, const double *fractions)
{
    size_t count = fit->check->dumped->count;
    size_t stride = fit->group_count > 1 ? fit->options->channel_stride : count;
    bool (*is_training_element)(size_t) = fit->options->is_training_element;
    fit->row_count = 0;
    for (size_t group = 0; group < fit->group_count; group++) {
        uint32_t ordinals[2] = {};
        for (size_t begin = group * stride; begin < count; begin += fit->group_count * stride) {
            for (size_t index = begin; index < begin + stride; index++) {
                bool deviates = is_deviating(fit->check, index);
                if ((is_training_element && !is_training_element(index)) ||
                    !is_selected(ordinals[deviates]++, fractions[deviates])) {
                    continue;
                }
                if (fit->indices) {
                    fit->indices[fit->row_count] = index;
                }
                fit->row_count++;
            }
        }
        fit->group_ends[group] = fit->row_count;
    }
}

/* Deviating elements are sampled separately, because a fault may affect very few. */
static nnpar_status create_rows(fitter *fit, np_arena *arena)
{
    constexpr double max_training_fraction = 0.75;
    constexpr double exact_error_ratio = 1e-13;
    nnpar_context *ctx = fit->check->comparer->ctx;
    size_t width = fit->parameter_count + 1;
    double capacity = (double)NP_MAX(MIN_ROWS_PER_GROUP * fit->group_count,
                                     MAX_NORMAL_EQUATION_PRODUCTS / width / width);
    double counts[2] = {1, 1};
    for (size_t index = 0; index < fit->check->dumped->count; index++) {
        counts[is_deviating(fit->check, index)]++;
    }
    double max_fraction = fit->options->is_training_element ? 1 : max_training_fraction;
    const double fractions[] = {capacity / counts[false],
                                fmin(capacity / counts[true], max_fraction)};
    NP_ARENA_NEW(ctx, arena, fit->group_ends, fit->group_count);
    select_rows(fit, fractions);
    NP_ARENA_NEW(ctx, arena, fit->indices, fit->row_count);
    select_rows(fit, fractions);
    NP_ARENA_NEW(ctx, arena, fit->rows, fit->row_count * width);
    for (size_t row = 0; row < fit->row_count; row++) {
        double value = ((const float *)fit->check->dumped->data)[fit->indices[row]];
        fit->exact_error += exact_error_ratio * value * value;
    }
    return NNPAR_OK;
}

static nnpar_status replay_fit(const fitter *fit, nnpar_tensor **out)
{
    np_tensor_replace(out, nullptr);
    return np_is_past_deadline(fit->check->comparer)
               ? NNPAR_OK
               : fit->options->replay(fit->options->user_data, fit->candidate, out);
}

static double *get_parameter(const fitter *fit, size_t k, size_t group)
{
    return &fit->candidate->hypothesis.fit_parameters.values[k * fit->group_count + group];
}

static double get_perturbation(const fitter *fit, size_t k, int iteration)
{
    constexpr double min_perturbation = 2e-3;
    const np_fit_parameters *parameters = &fit->candidate->hypothesis.fit_parameters;
    double scale = parameters->typical_scales[k * parameters->count / fit->parameter_count];
    scale = scale > 0 ? scale : fit->magnitude;
    if (fit->group_count == 1 && iteration > 0) {
        scale = fmax(scale, fabs(parameters->values[k]));
    }
    return scale * fmax(fit->options->first_perturbation * pow(0.1, iteration), min_perturbation);
}

static void shift_parameter(const fitter *fit, size_t k, double delta)
{
    for (size_t group = 0; group < fit->group_count; group++) {
        *get_parameter(fit, k, group) += delta;
    }
}

/* Sets `fit->error` to infinity if a replay fails. */
static nnpar_status compute_jacobian(fitter *fit, int iteration)
{
    NP_AUTO(tensor) *replayed = nullptr;
    for (size_t k = 0; k < fit->parameter_count && isfinite(fit->error); k++) {
        fit->perturbations[k] = get_perturbation(fit, k, iteration);
        shift_parameter(fit, k, fit->perturbations[k]);
        nnpar_status status = replay_fit(fit, &replayed);
        shift_parameter(fit, k, -fit->perturbations[k]);
        NP_TRY(status);
        fit->error = replayed ? fit->error : INFINITY;
        for (size_t row = 0; replayed && row < fit->row_count; row++) {
            float *terms = get_row(fit, row);
            terms[k] = terms[fit->parameter_count] - get_residual(fit, replayed, row);
        }
    }
    return NNPAR_OK;
}

static nnpar_status solve_updates(const fitter *fit)
{
    size_t count = fit->parameter_count;
    for (size_t group = 0, row = 0; group < fit->group_count; group++) {
        np_equations_reset(&fit->equations);
        for (; row < fit->group_ends[group]; row++) {
            NP_TRY(np_poll_loop_cancel(fit->check->comparer->ctx, (int64_t)row));
            for (size_t k = 0; k <= count; k++) {
                fit->terms[k] = get_row(fit, row)[k];
            }
            np_equations_add(&fit->equations, fit->terms);
        }
        double *updates = &fit->updates[group * count];
        np_equations_solve(&fit->equations, updates);
        for (size_t k = 0; k < count; k++) {
            updates[k] = isfinite(updates[k]) ? updates[k] : 0;
        }
    }
    return NNPAR_OK;
}

static void apply_updates(const fitter *fit, double fraction)
{
    for (size_t group = 0; group < fit->group_count; group++) {
        for (size_t k = 0; k < fit->parameter_count; k++) {
            *get_parameter(fit, k, group) +=
                fraction * fit->updates[group * fit->parameter_count + k] * fit->perturbations[k];
        }
    }
}

/* Stores the residuals of `replayed`, which `fraction` of the updates gave, and makes the least
 * change to the Jacobian that predicts them. */
static void update_rows(const fitter *fit, const nnpar_tensor *replayed, double fraction)
{
    size_t count = fit->parameter_count;
    for (size_t group = 0, row = 0; group < fit->group_count; group++) {
        const double *updates = &fit->updates[group * count];
        double norm = 0;
        for (size_t k = 0; k < count; k++) {
            norm += fraction * updates[k] * updates[k];
        }
        for (; row < fit->group_ends[group]; row++) {
            float *terms = get_row(fit, row);
            float residual = get_residual(fit, replayed, row);
            double misprediction = terms[count] - residual;
            for (size_t k = 0; k < count; k++) {
                misprediction -= fraction * updates[k] * terms[k];
            }
            for (size_t k = 0; k < count && norm > 0; k++) {
                terms[k] += (float)(misprediction * updates[k] / norm);
            }
            terms[count] = residual;
        }
    }
}

/* Applies the least-squares update, or the first of its halvings that lowers the error. */
static nnpar_status run_line_search(fitter *fit, int max_replays)
{
    NP_AUTO(tensor) *replayed = nullptr;
    NP_TRY(solve_updates(fit));
    for (int halving = 0; halving < max_replays; halving++) {
        double fraction = ldexp(1, -halving);
        apply_updates(fit, fraction);
        NP_TRY(replay_fit(fit, &replayed));
        double error = measure_error(fit, replayed);
        if (error < fit->error) {
            fit->error = error;
            update_rows(fit, replayed, fraction);
            break;
        }
        apply_updates(fit, -fraction);
    }
    return NNPAR_OK;
}

static bool can_improve(const fitter *fit, double previous_error, double min_gain)
{
    return fit->error * min_gain < previous_error && fit->error > fit->exact_error;
}

static nnpar_status run_iterations(fitter *fit)
{
    constexpr double min_update_gain = 1.1;
    NP_AUTO(tensor) *replayed = nullptr;
    NP_TRY(replay_fit(fit, &replayed));
    fit->error = measure_error(fit, replayed);
    if (!can_improve(fit, INFINITY, 1)) {
        return NNPAR_OK;
    }
    update_rows(fit, replayed, 0);
    double reference_error = fmax(fit->error, measure_error(fit, fit->check->recomputed));
    for (int iteration = 0; iteration < MAX_JACOBIANS; iteration++) {
        NP_TRY(compute_jacobian(fit, iteration));
        double previous_error = INFINITY;
        for (int i = 0;
             i < MAX_UPDATES_PER_JACOBIAN && can_improve(fit, previous_error, min_update_gain);
             i++) {
            previous_error = fit->error;
            NP_TRY(run_line_search(fit, i == 0 ? 4 : 2));
        }
        if (!can_improve(fit, reference_error,
                         iteration == 0 ? fit->options->min_first_gain : fit->options->min_gain)) {
            break;
        }
        reference_error = fit->error;
    }
    return NNPAR_OK;
}

static double get_site_magnitude(const np_layer_check *check, const np_cause_candidate *candidate)
{
    const nnpar_tensor *reference = check->comparer->replay_cache[candidate->site->index];
    if (candidate->site_kind != NP_AT_NODE || !reference || reference->dtype != NNPAR_FLOAT32) {
        return sqrt(check->isolated.total.target / (double)check->isolated.count);
    }
    np_moments moments = np_get_vector_table(check->comparer->ctx)
                             ->moments(reference->data, reference->data, reference->count);
    return sqrt(moments.reference / (double)reference->count);
}

nnpar_status np_run_gauss_newton(const np_layer_check *check, np_cause_candidate *candidate,
                                 const np_fit_options *options)
{
    nnpar_context *ctx = check->comparer->ctx;
    const np_fit_parameters *parameters = &candidate->hypothesis.fit_parameters;
    size_t group_count = options->channel_stride > 0 ? parameters->channel_count : 1;
    size_t count = np_count_fit_parameters(parameters) / group_count;
    NP_CLEANUP(np_arena_clear) np_arena arena = {};
    fitter fit = {check,
                  candidate,
                  options,
                  group_count,
                  count,
                  .equations = {count},
                  .magnitude = get_site_magnitude(check, candidate)};
    NP_TRY(create_rows(&fit, &arena));
    NP_ARENA_NEW(ctx, &arena, fit.perturbations, count);
    NP_ARENA_NEW(ctx, &arena, fit.updates, count * group_count);
    NP_ARENA_NEW(ctx, &arena, fit.terms, count + 1);
    NP_ARENA_NEW(ctx, &arena, fit.equations.rows, np_equations_get_size(count));
    return run_iterations(&fit);
}

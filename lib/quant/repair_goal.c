/* Defines the repair goal, and tests whether a step improves the metrics. */
#include "quant/repair.h"

#include "core/cleanup.h"
#include "quant/quantization.h"
#include "vendors/vendor.h"

#include <math.h>

constexpr double default_agreement = NP_DEFAULT_GOAL_AGREEMENT;
constexpr double default_db = 20;
constexpr double min_error = 1e-9;
constexpr double unusable_error_ratio = 2; /* the min error ratio of an unusable output */
constexpr double default_max_16bit = 0.1;
constexpr double max_noise_ratio = 0.99;
constexpr double max_noise_ratio_with_cost = 0.9;
constexpr double large_gain_noise_ratio = 0.5;
constexpr double min_score_change = 0.01;

nnpar_status np_resolve_goal(nnpar_context *ctx, const nnpar_backend *backend,
                             nnpar_repair_result *repair)
{
    nnpar_repair_options *options = &repair->options;
    nnpar_task_options tasks;
    NP_TRY(np_import_struct(ctx, &tasks, sizeof tasks, options->tasks));
    repair->min_agreement = tasks.min_agreement;
    if (!(options->goal_agreement >= 0 && options->goal_agreement <= 1 && options->goal_db >= 0 &&
          options->goal_db <= (double)NP_EXACT_DB)) {
        return NP_FAIL(ctx, NNPAR_INVALID_ARGUMENT,
                       "the goal must be an agreement of 0 to 100%% or an SQNR of 0 to %d dB, got "
                       "%g%% and %g dB",
                       NP_EXACT_DB, 100 * options->goal_agreement, options->goal_db);
    }
    if (!(options->max_16bit <= 1)) {
        return NP_FAIL(ctx, NNPAR_INVALID_ARGUMENT,
                       "`max_16bit` must be a fraction of at most 1, got %g", options->max_16bit);
    }
    if (options->deployable_models & ~(size_t)(NP_FLOAT_MODELS | NNPAR_REPAIR_MODEL_QDQ)) {
        return NP_FAIL(ctx, NNPAR_INVALID_ARGUMENT,
                       "`deployable_models` must hold nnpar_repair_model flags, got %zu",
                       options->deployable_models);
    }
    if (options->deployable_models == 0) {
        options->deployable_models = np_find_vendor_scheme(backend->ops.name)
                                         ? (size_t)NP_FLOAT_MODELS
                                         : NNPAR_REPAIR_MODEL_QDQ;
    }
    options->max_16bit = options->max_16bit == 0 ? default_max_16bit : fmax(options->max_16bit, 0);
    if (options->goal_agreement == 0 && options->goal_db == 0 && tasks.min_agreement == 0) {
        options->goal_agreement = default_agreement;
        options->goal_db = default_db;
    }
    return NNPAR_OK;
}

/* fmin() ignores the NaN of a metric that the output lacks. */
static double get_agreement(const np_output_quality *output)
{
    return fmin(output->agreement, output->matched_boxes);
}

static bool has_task_goal(const np_output_quality *output)
{
    return output->task.min_agreement > 0 && !isnan(output->task_agreement);
}

/* An output to which no part of the goal applies gets the default. */
static np_repair_goal get_output_goal(const nnpar_repair_options *options,
                                      const np_output_quality *output)
{
    bool has_agreement = !isnan(get_agreement(output));
    bool has_sqnr = !isnan(output->sqnr);
    np_repair_goal goal = {has_agreement ? options->goal_agreement : 0,
                           has_sqnr ? options->goal_db : 0};
    if (has_task_goal(output) || goal.agreement > 0 || goal.sqnr_db > 0) {
        return goal;
    }
    return has_agreement ? (np_repair_goal){default_agreement}
                         : (np_repair_goal){0, has_sqnr ? default_db : 0};
}

static double compute_error_ratio(const nnpar_repair_options *options,
                                  const np_output_quality *output)
{
    np_repair_goal goal = get_output_goal(options, output);
    double error_ratio = output->usable ? 0 : unusable_error_ratio;
    if (has_task_goal(output)) {
        error_ratio = fmax(error_ratio, (1 - output->task_agreement) /
                                            fmax(1 - output->task.min_agreement, min_error));
    }
    if (goal.agreement > 0) {
        error_ratio =
            fmax(error_ratio, (1 - get_agreement(output)) / fmax(1 - goal.agreement, min_error));
    }
    return goal.sqnr_db > 0 ? fmax(error_ratio, pow(10, (goal.sqnr_db - output->sqnr) / 10))
                            : error_ratio;
}

np_repair_goal np_get_applied_goal(const nnpar_repair_result *repair)
{
    const np_quality *quality = &repair->evaluation.quality;
    np_repair_goal applied = {};
    for (size_t i = 0; i < quality->output_count; i++) {
        np_repair_goal goal = get_output_goal(&repair->options, &quality->outputs[i]);
        applied = (np_repair_goal){fmax(applied.agreement, goal.agreement),
                                   fmax(applied.sqnr_db, goal.sqnr_db)};
    }
    return applied;
}

nnpar_repair_model nnpar_repair_get_evaluated_model(const nnpar_repair_result *repair)
{
    size_t models = repair ? repair->options.deployable_models : 0;
    if (!(models & NP_FLOAT_MODELS)) {
        return NNPAR_REPAIR_MODEL_QDQ;
    }
    bool is_only_qdq_missed =
        models & NNPAR_REPAIR_MODEL_QDQ && np_get_max_error_ratio(&repair->held_out) > 1 &&
        np_get_max_error_ratio(np_get_best_float_metrics(&repair->float_models)) <= 1;
    return is_only_qdq_missed                      ? NNPAR_REPAIR_MODEL_QDQ
           : repair->float_models.is_adjusted_best ? NNPAR_REPAIR_MODEL_ADJUSTED
                                                   : NNPAR_REPAIR_MODEL_EQUIVALENT;
}

const np_repair_metrics *np_get_evaluated_metrics(const nnpar_repair_result *repair)
{
    return nnpar_repair_get_evaluated_model(repair) == NNPAR_REPAIR_MODEL_QDQ
               ? &repair->held_out
               : np_get_best_float_metrics(&repair->float_models);
}

int nnpar_repair_meets_goal(const nnpar_repair_result *repair)
{
    return repair && np_get_max_error_ratio(np_get_evaluated_metrics(repair)) <= 1;
}

static np_repair_metrics compute_repair_metrics(const nnpar_repair_options *options,
                                                const np_quality *quality)
{
    np_repair_metrics metrics = {quality->agreement, quality->sqnr, quality->score, quality->noise};
    for (size_t i = 0; i < quality->output_count; i++) {
        if (quality->outputs[i].task.min_agreement > 0 && options->goal_agreement == 0) {
            metrics.agreement =
                fmin(i == 0 ? NAN : metrics.agreement, quality->outputs[i].task_agreement);
        }
        metrics.error_ratio =
            fmax(metrics.error_ratio, compute_error_ratio(options, &quality->outputs[i]));
    }
    return metrics;
}

/* A collapsed model's decisions are random, and few samples make few of them, so a large noise
 * reduction is an improvement whatever the score. */
bool np_is_improvement(const np_repair_metrics *before, const np_repair_metrics *after,
                       bool has_cost)
{
    double noise_ratio = has_cost ? max_noise_ratio_with_cost : max_noise_ratio;
    bool has_less_noise = after->noise < noise_ratio * before->noise;
    if (before->error_ratio <= 1) {
        return has_less_noise && after->error_ratio <= 1;
    }
    return after->noise < large_gain_noise_ratio * before->noise ||
           (has_less_noise && after->score > before->score - min_score_change) ||
           (after->noise < before->noise && after->score > before->score + min_score_change);
}

bool np_is_no_worse(const np_repair_metrics *before, const np_repair_metrics *after)
{
    constexpr double max_deviations = 2;
    double tolerance = exp(max_deviations * hypot(before->noise_deviation, after->noise_deviation));
    return np_is_improvement(before, after, false) ||
           (after->noise != before->noise && after->noise < tolerance * before->noise &&
            (after->error_ratio <= 1 || before->error_ratio > 1));
}

/* The noise of n independent elements has a relative variance of 2 / n. Those of one large output
 * are correlated, so only some of them count. */
static double estimate_noise_deviation(const np_evaluator *evaluator, const np_quality *quality)
{
    constexpr size_t max_independent_count = 1024;
    double total = 0;
    double variance = 0;
    for (size_t i = 0; i < quality->output_count; i++) {
        const np_output_quality *output = &quality->outputs[i];
        size_t count = NP_MIN(evaluator->samples[0].outputs[i]->count, max_independent_count);
        double noise = isnan(output->sqnr) ? 0 : pow(10, -output->sqnr / 10);
        total += noise;
        variance += 2 * noise * noise / fmax((double)(output->sample_count * count), 1);
    }
    return total > 0 ? sqrt(variance) / total : 0;
}

nnpar_status np_repair_measure(const nnpar_repair_result *repair, np_evaluator *evaluator,
                               const np_sample_range *range, np_repair_metrics *out)
{
    NP_CLEANUP(np_quality_clear) np_quality quality = {};
    *out = (np_repair_metrics){};
    NP_TRY(range ? np_evaluator_run_range(evaluator, range, &quality)
                 : np_evaluator_run(evaluator, SIZE_MAX, &quality));
    *out = compute_repair_metrics(&repair->options, &quality);
    out->noise_deviation = estimate_noise_deviation(evaluator, &quality);
    return NNPAR_OK;
}

nnpar_status np_measure_test_samples(const nnpar_repair_result *repair, np_evaluator *evaluator,
                                     np_repair_metrics *metrics)
{
    np_repair_metrics tests = {};
    NP_TRY(repair->test_samples.count > 0
               ? np_repair_measure(repair, evaluator, &repair->test_samples, &tests)
               : NNPAR_OK);
    np_repair_metrics classes = {};
    NP_TRY(repair->rare_class_samples.count > 0
               ? np_repair_measure(repair, evaluator, &repair->all_class_samples, &classes)
               : NNPAR_OK);
    metrics->test_error_ratio = tests.error_ratio;
    metrics->class_error_ratio = classes.error_ratio;
    return NNPAR_OK;
}

nnpar_status np_keep_step(nnpar_repair_result *repair, np_repair_step step)
{
    NP_TRY(np_report_progress(repair->evaluator->ctx, "repairing", step, NP_STEP_COUNT));
    NP_TRY(
        np_repair_measure(repair, repair->evaluator, &repair->held_out_samples, &repair->held_out));
    repair->steps[step] = (np_step_record){NP_STEP_KEPT, repair->held_out};
    return NNPAR_OK;
}

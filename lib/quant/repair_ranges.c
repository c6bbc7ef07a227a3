/* The repair steps that change ranges: the calibration method and equalization. */
#include "core/cleanup.h"
#include "quant/repair.h"
#include "vendors/vendor.h"

#include <math.h>

constexpr size_t SEARCH_SAMPLES = 12;
constexpr size_t CLASSIFIER_SEARCH_SAMPLES = 32;  /* each sample yields only one prediction */
constexpr double max_predicted_noise_ratio = 0.7; /* the headroom takes 1.2 dB of any gain */

typedef struct {
    np_evaluator *evaluator;
    nnpar_calibration method;
    double percentile;
    np_repair_metrics metrics;
} range_trial;

void np_free_evaluator(np_evaluator *evaluator)
{
    if (evaluator) {
        np_evaluator_clear(evaluator);
    }
    np_free(evaluator);
}

static void clear_trial(range_trial *trial)
{
    np_free_evaluator(trial->evaluator);
}

/* The caller frees `*out`, even on failure. */
static nnpar_status open_evaluator(nnpar_context *ctx, const nnpar_repair_result *repair,
                                   np_evaluator_options options, np_evaluator **out)
{
    options.evaluation = repair->calibration_samples;
    options.method = repair->calibration;
    options.percentile = repair->percentile;
    NP_NEW(ctx, *out, 1);
    return np_evaluator_open(ctx, &options, *out);
}

static nnpar_status open_derived_evaluator(const nnpar_repair_result *repair,
                                           const nnpar_graph *graph,
                                           const np_sample_range *calibration, np_evaluator **out)
{
    np_evaluator *reference = repair->reference;
    return open_evaluator(reference->ctx, repair,
                          (np_evaluator_options){graph, reference->simulation.backend, *calibration,
                                                 .max_samples = reference->sample_count,
                                                 .reference = reference},
                          out);
}

nnpar_status np_open_reference(nnpar_context *ctx, nnpar_repair_result *repair,
                               const nnpar_graph *graph, const nnpar_backend *backend)
{
    np_evaluator_options options = {graph,
                                    backend,
                                    repair->calibration_samples,
                                    .max_samples = SEARCH_SAMPLES,
                                    .max_classifier_samples = CLASSIFIER_SEARCH_SAMPLES,
                                    .tasks = repair->options.tasks};
    NP_TRY(open_evaluator(ctx, repair, options, &repair->reference));
    repair->evaluator = repair->reference;
    NP_TRY(np_repair_measure(repair, repair->evaluator, nullptr, &repair->search_metrics));
    if (isnan(repair->search_metrics.sqnr) && repair->options.goal_agreement == 0 &&
        repair->options.goal_db > 0) {
        return NP_FAIL(ctx, NNPAR_INVALID_ARGUMENT,
                       "the goal of %g dB applies to no output, because labels and detections have "
                       "no SQNR; expected an agreement, such as 99%%",
                       repair->options.goal_db);
    }
    return np_keep_step(repair, NP_STEP_NONE);
}

/* Copies which tensors and weights have 16 bits or stay on the host. Both graphs have the names. */
static void copy_precisions(const np_simulation *from, np_simulation *to)
{
    for (size_t i = 0; i < to->graph->value_count; i++) {
        const nnpar_value *value = to->graph->values[i];
        const nnpar_value *source = nnpar_graph_find_value(from->graph, value->name);
        if (!source || to->values[i].group_size == 0) {
            continue;
        }
        const np_quant_override *override = &np_get_group_representative(from, source)->override;
        to->values[i].override = (np_quant_override){override->exact, override->bits};
    }
    for (size_t n = 0; n < from->graph->node_count; n++) {
        if (!np_has_wide_weights(from, n)) {
            continue;
        }
        const nnpar_value *source = from->graph->nodes[n]->outputs[0];
        const nnpar_value *output = nnpar_graph_find_value(to->graph, source->name);
        output = output ? output
                        : nnpar_graph_find_value(to->graph, np_find_layer_end(from, source)->name);
        /* An added Clip has the layer's name. */
        if (output && np_node_is_op(output->producer, "Clip")) {
            output = output->producer->inputs[0];
        }
        if (output && output->producer) {
            to->nodes[output->producer->index].parameters[NP_WEIGHTS].override.bits = NP_WIDE_BITS;
        }
    }
}

nnpar_status np_measure_float_model(const nnpar_repair_result *repair, const nnpar_graph *graph,
                                    np_repair_metrics *quantized, np_repair_metrics *in_float,
                                    np_evaluator **out)
{
    NP_TRY(open_derived_evaluator(repair, graph, &repair->calibration_samples, out));
    if (in_float) {
        np_evaluator_set_overrides(*out, &(np_quant_override){.exact = true});
        NP_TRY(np_repair_measure(repair, *out, &repair->held_out_samples, in_float));
        np_evaluator_set_overrides(*out, &(np_quant_override){});
    }
    copy_precisions(&repair->evaluator->simulation, &(*out)->simulation);
    NP_TRY(np_repair_measure(repair, *out, &repair->held_out_samples, quantized));
    return np_measure_test_samples(repair, *out, quantized);
}

static nnpar_status calibrate(np_evaluator *evaluator, nnpar_calibration method, double percentile)
{
    return np_simulation_calibrate(&evaluator->simulation, evaluator->simulation.statistics, method,
                                   percentile);
}

/* `trial` has the metrics of its method, and is left with the best method. */
static nnpar_status find_best_method(const nnpar_repair_result *repair, range_trial *trial)
{
    static const nnpar_calibration methods[] = {
        NNPAR_CALIBRATION_MIN_MAX, NNPAR_CALIBRATION_PERCENTILE, NNPAR_CALIBRATION_MSE};
    const nnpar_backend *backend = trial->evaluator->simulation.backend;
    const np_vendor_scheme *scheme = np_find_vendor_scheme(backend->ops.name);
    size_t method_count = NP_COUNT(methods) - (scheme && scheme->lacks_mse_calibration);
    nnpar_calibration first = trial->method;
    for (size_t i = 0; i < method_count && np_needs_calibration(backend); i++) {
        np_repair_metrics metrics;
        if (methods[i] == first) {
            continue;
        }
        NP_TRY(calibrate(trial->evaluator, methods[i], NP_DEFAULT_CLIP_PERCENTILE));
        NP_TRY(np_repair_measure(repair, trial->evaluator, nullptr, &metrics));
        /* Clipping looks better on the samples that set the ranges than on others. */
        if (np_is_improvement(&trial->metrics, &metrics, methods[i] != NNPAR_CALIBRATION_MIN_MAX)) {
            *trial =
                (range_trial){trial->evaluator, methods[i], NP_DEFAULT_CLIP_PERCENTILE, metrics};
        }
    }
    return calibrate(trial->evaluator, trial->method, trial->percentile);
}

nnpar_status np_choose_calibration(nnpar_repair_result *repair)
{
    range_trial trial = {repair->evaluator, repair->calibration, repair->percentile,
                         repair->search_metrics};
    NP_TRY(find_best_method(repair, &trial));
    repair->calibration = trial.method;
    repair->percentile = trial.percentile;
    repair->search_metrics = trial.metrics;
    repair->steps[NP_STEP_CLIP].outcome = NP_STEP_NO_IMPROVEMENT;
    return trial.method != repair->options.calibration ? np_keep_step(repair, NP_STEP_CLIP)
                                                       : NNPAR_OK;
}

/* The mean error of rounded weights varies by chance, and the next step removes it. So a graph that
 * is expected to help, but is slightly worse, is compared again with corrected biases. */
static nnpar_status test_expected_gain(nnpar_repair_result *repair, const range_trial *trial,
                                       const np_repair_metrics *best, bool *is_kept)
{
    constexpr double max_uncorrected_noise_ratio = 2;
    *is_kept = np_is_no_worse(best, &trial->metrics);
    if (*is_kept || !(trial->metrics.noise < max_uncorrected_noise_ratio * best->noise)) {
        return NNPAR_OK;
    }
    np_repair_metrics before;
    np_repair_metrics after;
    NP_TRY(np_measure_with_corrected_biases(repair, repair->evaluator, &before));
    NP_TRY(np_measure_with_corrected_biases(repair, trial->evaluator, &after));
    *is_kept = np_is_improvement(&before, &after, true);
    return NNPAR_OK;
}

/* Compares without headroom, which can only lose on the samples that set the ranges. */
static nnpar_status try_graph(nnpar_repair_result *repair, const np_sample_range *calibration,
                              np_repair_step step, np_equalized_graph *equalized,
                              np_repair_metrics *best)
{
    NP_CLEANUP(clear_trial) range_trial trial = {nullptr, NNPAR_CALIBRATION_MIN_MAX};
    NP_TRY(open_derived_evaluator(repair, equalized->graph, calibration, &trial.evaluator));
    trial.evaluator->simulation.bounds = equalized->bounds;
    NP_TRY(calibrate(trial.evaluator, trial.method, trial.percentile));
    NP_TRY(np_repair_measure(repair, trial.evaluator, nullptr, &trial.metrics));
    /* The bounds replace a clipping method, unless they lose to it. */
    NP_TRY(repair->calibration != trial.method && !np_is_improvement(best, &trial.metrics, true)
               ? find_best_method(repair, &trial)
               : NNPAR_OK);
    bool is_expected_to_help =
        step == NP_STEP_EQUALIZE && equalized->predicted_noise_ratio < max_predicted_noise_ratio;
    bool is_kept = np_is_improvement(best, &trial.metrics, step == NP_STEP_EQUALIZE);
    NP_TRY(is_expected_to_help ? test_expected_gain(repair, &trial, best, &is_kept) : NNPAR_OK);
    if (!is_kept) {
        repair->steps[step].outcome = NP_STEP_NO_IMPROVEMENT;
        nnpar_graph_free(equalized->graph);
        *equalized = (np_equalized_graph){};
        return NNPAR_OK;
    }
    np_evaluator *previous = repair->evaluator;
    repair->evaluator = trial.evaluator;
    trial.evaluator = previous == repair->reference ? nullptr : previous;
    repair->calibration = trial.method;
    repair->percentile = trial.percentile;
    *best = trial.metrics;
    NP_TRY(np_set_repaired_ranges(repair));
    return np_keep_step(repair, step);
}

static nnpar_status create_equalized_graphs(nnpar_repair_result *repair,
                                            const np_sample_range *samples)
{
    NP_AUTO(graph) *fused = nullptr;
    NP_CLEANUP(clear_trial) range_trial source = {};
    NP_TRY(np_fuse_hard_swish(&repair->reference->simulation, &fused));
    NP_TRY(fused ? open_derived_evaluator(repair, fused, &repair->calibration_samples,
                                          &source.evaluator)
                 : NNPAR_OK);
    return np_equalize(fused ? source.evaluator : repair->reference, samples, &repair->arena,
                       &repair->equalization);
}

/* Rescaled tensors have no counterpart, so the verifier can't reset the rounding error at each
 * layer, and a sensitive model amplifies it beyond the tolerance. The exact tier has far less. */
nnpar_status np_verify_rescaled_graph(nnpar_context *ctx, np_verify_request request,
                                      np_verification *out)
{
    NP_TRY(np_verify_equivalence(ctx, &request, out));
    if (out->equivalence != NNPAR_NOT_EQUIVALENT) {
        return NNPAR_OK;
    }
    np_verification_clear(out);
    *out = (np_verification){};
    request.tier = NNPAR_TIER_EXACT;
    return np_verify_equivalence(ctx, &request, out);
}

/* A factor along an axis of dynamic length may suit only the calibration shapes. */
static nnpar_status verify_equalization(nnpar_repair_result *repair, bool *is_exact)
{
    NP_CLEANUP(np_verification_clear) np_verification verification = {};
    np_evaluator *reference = repair->reference;
    np_verify_request request = {reference->simulation.graph, repair->equalization.exact.graph,
                                 .feed = reference->samples[0].feed};
    NP_TRY(np_verify_rescaled_graph(reference->ctx, request, &verification));
    *is_exact = verification.equivalence != NNPAR_NOT_EQUIVALENT;
    return NNPAR_OK;
}

nnpar_status np_equalize_ranges(nnpar_repair_result *repair)
{
    np_equalization *equalization = &repair->equalization;
    np_repair_metrics best = repair->search_metrics;
    np_augmented_samples samples;
    np_augment_samples(&repair->calibration_samples, repair->reference->samples[0].feed, &samples);
    NP_TRY(create_equalized_graphs(repair, &samples.all));
    bool is_exact;
    NP_TRY(verify_equalization(repair, &is_exact));
    if (!is_exact) {
        np_log(repair->reference->ctx, "the repair omits equalization, because the equalized model "
                                       "differs from the original in float");
        repair->steps[NP_STEP_EQUALIZE].outcome = NP_STEP_NO_IMPROVEMENT;
        nnpar_graph_free(equalization->exact.graph);
        nnpar_graph_free(equalization->approximate.graph);
        *equalization = (np_equalization){};
        return NNPAR_OK;
    }
    NP_TRY(try_graph(repair, &samples.all, NP_STEP_EQUALIZE, &equalization->exact, &best));
    return equalization->approximate.graph ? try_graph(repair, &samples.all, NP_STEP_SATURATE,
                                                       &equalization->approximate, &best)
                                           : NNPAR_OK;
}

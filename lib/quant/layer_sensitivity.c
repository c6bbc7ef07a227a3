/* Estimates each layer's output noise from gradients, and measures that of the noisiest layers by
 * quantizing one at a time. Each run resumes from the float run at the layer's first step. */
#include "core/cleanup.h"
#include "quant/noise_estimate.h"
#include "quant/quantization.h"

#include <math.h>
#include <stdlib.h>

constexpr size_t MAX_MEASURED_LAYERS = 24;
constexpr size_t MAX_PROJECTIONS = 4;
constexpr size_t BUDGET_PASSES_PER_LAYER = 4;
constexpr size_t BUDGET_PASSES_PER_PROJECTION = 32;

typedef struct {
    np_evaluator *evaluator;
    nnpar_quantization *result;
    size_t sample;
    nnpar_tensor **forked_values;
    np_quantized_layer **ranked; /* by descending estimate */
    size_t measured_count;
    bool *is_pending; /* by layer, for this sample */
    size_t run_count;
    np_quality quality;
} sensitivity_state;

static bool is_step_in_layer(const np_simulation *simulation, const np_plan_step *step,
                             const np_quantized_layer *layer)
{
    for (size_t i = 0; i < step->write_count; i++) {
        if (step->writes[i] && np_find_layer_end(simulation, step->writes[i]) == layer->value) {
            return true;
        }
    }
    return false;
}

static nnpar_status run_remaining_steps(sensitivity_state *state, size_t first_step,
                                        const np_quantized_layer *layer)
{
    np_simulation *simulation = &state->evaluator->simulation;
    for (size_t i = first_step; i < simulation->plan.step_count; i++) {
        const np_plan_step *step = &simulation->plan.steps[i];
        bool quantized = is_step_in_layer(simulation, step, layer);
        /* Custom backend kernels require quantized inputs. */
        for (size_t r = 0; r < step->read_count && quantized && simulation->backend->ops.run; r++) {
            const nnpar_value *read = step->reads[r];
            NP_TRY(read ? np_simulation_round(simulation, read, &state->forked_values[read->index])
                        : NNPAR_OK);
        }
        NP_TRY(np_simulation_run_step(simulation, i,
                                      quantized ? NP_SIMULATE_DEVICE : NP_ROUND_NOTHING,
                                      state->forked_values));
        np_plan_release(&simulation->plan, i, state->forked_values);
    }
    return NNPAR_OK;
}

static nnpar_status measure_layer(sensitivity_state *state, size_t first_step,
                                  const nnpar_value *value)
{
    np_evaluator *evaluator = state->evaluator;
    nnpar_quantization *result = state->result;
    size_t index =
        value ? result->layer_indices[np_find_layer_end(&evaluator->simulation, value)->index]
              : NP_NONE;
    if (index == NP_NONE || !state->is_pending[index]) {
        return NNPAR_OK;
    }
    np_quantized_layer *layer = &result->layers[index];
    state->is_pending[index] = false;
    NP_TRY(np_report_progress(evaluator->ctx, "quantizing one layer at a time", state->run_count++,
                              result->sensitivity_samples * state->measured_count));
    for (size_t i = 0; i < result->graph->value_count; i++) {
        np_tensor_replace(&state->forked_values[i], evaluator->values[i]
                                                        ? nnpar_tensor_retain(evaluator->values[i])
                                                        : nullptr);
    }
    NP_TRY(layer->first_node ? NNPAR_OK
                             : np_simulation_round(&evaluator->simulation, value,
                                                   &state->forked_values[value->index]));
    NP_TRY(run_remaining_steps(state, first_step, layer));
    NP_TRY(np_quality_begin(evaluator->ctx, result->graph, evaluator->tasks, &state->quality));
    NP_TRY(np_evaluator_accumulate_quality(evaluator, &evaluator->samples[state->sample],
                                           state->forked_values, &state->quality));
    np_quality_finish(&state->quality);
    layer->output_noise += state->quality.noise / (double)result->sensitivity_samples;
    layer->breaks_outputs |= !state->quality.usable;
    return NNPAR_OK;
}

static nnpar_status measure_sample(sensitivity_state *state)
{
    np_evaluator *evaluator = state->evaluator;
    const np_plan *plan = &evaluator->simulation.plan;
    size_t final_run_count = state->run_count + state->measured_count;
    for (size_t i = 0; i < state->measured_count; i++) {
        state->is_pending[state->ranked[i] - state->result->layers] = true;
    }
    NP_TRY(np_simulation_start(&evaluator->simulation, evaluator->samples[state->sample].feed,
                               NP_ROUND_NOTHING, evaluator->values));
    for (size_t i = 0; i < state->result->graph->input_count; i++) {
        NP_TRY(measure_layer(state, 0, state->result->graph->inputs[i]));
    }
    for (size_t i = 0; i < plan->step_count && state->run_count < final_run_count; i++) {
        for (size_t w = 0; w < plan->steps[i].write_count; w++) {
            NP_TRY(measure_layer(state, i, plan->steps[i].writes[w]));
        }
        NP_TRY(
            np_simulation_run_step(&evaluator->simulation, i, NP_ROUND_NOTHING, evaluator->values));
        np_plan_release(plan, i, evaluator->values);
    }
    return NNPAR_OK;
}

/* Gradients don't see a backend's kernels or its rounding of operands. Then a layer's relative
 * noise is assumed to reach the outputs. */
static nnpar_status estimate_layer_noise(np_evaluator *evaluator, nnpar_quantization *result)
{
    NP_CLEANUP(np_arena_clear) np_arena arena = {};
    np_noise_estimate estimate;
    bool uses_gradients = !result->backend->ops.run && !np_is_dynamic_backend(result->backend);
    size_t projection_count =
        NP_MIN(result->pass_budget / BUDGET_PASSES_PER_PROJECTION, MAX_PROJECTIONS);
    NP_TRY(uses_gradients ? np_estimate_noise(evaluator, result->sensitivity_samples,
                                              projection_count, &arena, &estimate)
                          : NNPAR_OK);
    for (size_t i = 0; i < result->layer_count; i++) {
        np_quantized_layer *layer = &result->layers[i];
        layer->output_noise = pow(10, -layer->metrics.isolated_db / 10);
        if (uses_gradients && layer->nonfinite_count == 0) {
            layer->output_noise =
                estimate.tensors[layer->value->index] +
                (layer->weighted_node ? estimate.weights[layer->weighted_node->index] : 0);
        }
    }
    return NNPAR_OK;
}

static int compare_output_noise(const void *left, const void *right)
{
    const np_quantized_layer *a = *(np_quantized_layer *const *)left;
    const np_quantized_layer *b = *(np_quantized_layer *const *)right;
    if (a->output_noise != b->output_noise) {
        return a->output_noise > b->output_noise ? -1 : 1;
    }
    return (a > b) - (a < b);
}

static nnpar_status select_measured_layers(sensitivity_state *state)
{
    nnpar_quantization *result = state->result;
    NP_ARENA_NEW(state->evaluator->ctx, &result->arena, state->ranked, result->layer_count);
    NP_ARENA_NEW(state->evaluator->ctx, &result->arena, state->is_pending, result->layer_count);
    state->measured_count = NP_MIN(NP_MIN(result->layer_count, MAX_MEASURED_LAYERS),
                                   result->pass_budget / BUDGET_PASSES_PER_LAYER);
    NP_TRY(result->layer_count > state->measured_count
               ? estimate_layer_noise(state->evaluator, result)
               : NNPAR_OK);
    for (size_t i = 0; i < result->layer_count; i++) {
        state->ranked[i] = &result->layers[i];
    }
    qsort(state->ranked, result->layer_count, sizeof *state->ranked, compare_output_noise);
    for (size_t i = 0; i < state->measured_count; i++) {
        state->ranked[i]->output_noise = 0;
    }
    return NNPAR_OK;
}

/* The layers' noise adds up, but a collapsed output has less noise than that sum. Fixing a layer
 * then gains nothing while the others exceed it. */
static void estimate_gains(nnpar_quantization *result)
{
    constexpr double max_noise = 1e6;
    double total = 0;
    for (size_t i = 0; i < result->layer_count; i++) {
        total += fmin(result->layers[i].output_noise, max_noise);
    }
    double actual = fmin(total, result->evaluation.quality.noise);
    for (size_t i = 0; i < result->layer_count; i++) {
        np_quantized_layer *layer = &result->layers[i];
        double remaining = fmax(total - fmin(layer->output_noise, max_noise), 0);
        layer->metrics.alone_db = np_convert_noise_to_db(layer->output_noise);
        layer->metrics.gain_db =
            fmax(np_convert_noise_to_db(remaining) - np_convert_noise_to_db(actual), 0);
    }
}

nnpar_status np_measure_sensitivity(np_evaluator *evaluator, nnpar_quantization *result)
{
    sensitivity_state state = {evaluator, result};
    nnpar_status status = NNPAR_OK;
    NP_TRY(select_measured_layers(&state));
    NP_NEW(evaluator->ctx, state.forked_values, result->graph->value_count);
    for (; state.sample < result->sensitivity_samples && status == NNPAR_OK; state.sample++) {
        status = measure_sample(&state);
    }
    np_tensors_free(state.forked_values, result->graph->value_count);
    np_quality_clear(&state.quality);
    estimate_gains(result);
    return status;
}

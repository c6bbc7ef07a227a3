/* Projects the actual rounding error of each tensor and weight onto the output gradient. */
#include "quant/noise_estimate.h"

#include "core/cleanup.h"
#include "kernels/vector.h"
#include "quant/gradients.h"

#include <math.h>

/* Mapping more memory than this takes about as long as recomputing its tensors. */
constexpr size_t SEGMENT_SIZE = 128 << 20;

typedef struct {
    np_simulation *simulation;
    np_noise_estimate *estimate;
    double weight; /* of one projection */
} estimator;

/* Squares the projection of each channel separately. That keeps errors which positions share, such
 * as a bias, and has far less variance than one projection of the whole tensor. */
static double project_error(const nnpar_context *ctx, const nnpar_tensor *exact,
                            const nnpar_tensor *rounded, const nnpar_tensor *gradient)
{
    constexpr size_t chunk_size = 1024;
    const np_vector_table *vector = np_get_vector_table(ctx);
    const np_shape *shape = &exact->shape;
    size_t run_length = (size_t)np_shape_multiply_dims(shape, NP_MIN(2, shape->rank), shape->rank);
    float error[chunk_size];
    double noise = 0;
    for (size_t first = 0; first < exact->count; first += run_length) {
        double projection = 0;
        for (size_t at = first; at < first + run_length; at += chunk_size) {
            size_t count = NP_MIN(chunk_size, first + run_length - at);
            vector->combine(NP_SUBTRACT, (const float *)rounded->data + at, 1,
                            (const float *)exact->data + at, 1, error, count);
            vector->combine(NP_MULTIPLY, error, 1, (const float *)gradient->data + at, 1, error,
                            count);
            projection += vector->sum(error, count);
        }
        noise += projection * projection;
    }
    return isnan(noise) ? INFINITY : noise;
}

/* Runs the step on its exact input with the rounded weights and bias. */
static nnpar_status run_with_rounded_parameters(const estimator *state, np_gradient_pass *pass,
                                                size_t index, nnpar_tensor **out)
{
    const np_plan_step *step = &pass->plan.steps[index];
    const np_parameter *parameters = state->simulation->nodes[step->node->index].parameters;
    nnpar_tensor **output = &pass->values[step->writes[0]->index];
    nnpar_tensor *exact_output = NP_STEAL(*output);
    nnpar_tensor *saved[NP_PARAMETER_COUNT] = {};
    for (size_t p = 0; p < NP_PARAMETER_COUNT && parameters[p].rounded; p++) {
        saved[p] = pass->values[step->reads[p + 1]->index];
        pass->values[step->reads[p + 1]->index] = parameters[p].rounded;
    }
    nnpar_status status = np_plan_run_step(&pass->executor, &pass->plan, index, pass->values);
    for (size_t p = NP_PARAMETER_COUNT; p-- > 0;) {
        if (saved[p]) {
            pass->values[step->reads[p + 1]->index] = saved[p];
        }
    }
    *out = *output;
    *output = exact_output;
    return status;
}

static nnpar_status accumulate_noise(void *user, np_gradient_pass *pass, size_t step,
                                     const nnpar_value *value, const nnpar_tensor *gradient)
{
    const estimator *state = user;
    const nnpar_tensor *exact = pass->values[value->index];
    NP_AUTO(tensor) *rounded = nnpar_tensor_retain(exact);
    NP_TRY(np_simulation_round(state->simulation, value, &rounded));
    if (rounded != exact) {
        state->estimate->tensors[value->index] +=
            state->weight * project_error(pass->executor.ctx, exact, rounded, gradient);
    }
    if (step != NP_NONE &&
        state->simulation->nodes[value->producer->index].parameters[NP_WEIGHTS].rounded) {
        NP_AUTO(tensor) *output = nullptr;
        NP_TRY(run_with_rounded_parameters(state, pass, step, &output));
        state->estimate->weights[value->producer->index] +=
            state->weight * project_error(pass->executor.ctx, exact, output, gradient);
    }
    return NNPAR_OK;
}

nnpar_status np_estimate_noise(np_evaluator *evaluator, size_t sample_count, size_t min_projections,
                               np_arena *arena, np_noise_estimate *out)
{
    const nnpar_graph *graph = evaluator->simulation.graph;
    NP_ARENA_NEW(evaluator->ctx, arena, out->tensors, graph->value_count);
    NP_ARENA_NEW(evaluator->ctx, arena, out->weights, graph->node_count);
    sample_count = NP_MIN(sample_count, evaluator->sample_count);
    size_t projection_count = NP_MAX((min_projections + sample_count - 1) / sample_count, 1);
    estimator state = {&evaluator->simulation, out, 1 / (double)(sample_count * projection_count)};
    NP_CLEANUP(np_gradient_pass_clear) np_gradient_pass pass = {};
    NP_TRY(np_gradient_pass_open(evaluator, &pass));
    pass.segment_size = SEGMENT_SIZE;
    for (size_t i = 0; i < sample_count; i++) {
        NP_TRY(np_report_progress(evaluator->ctx, "measuring sensitivities", i, sample_count));
        NP_TRY(np_run_forward(&pass, evaluator->samples[i].feed));
        for (size_t k = 0; k < projection_count; k++) {
            NP_TRY(np_run_backward(&pass, accumulate_noise, &state));
        }
    }
    return NNPAR_OK;
}

/* Runs the forward and backward passes of a whole graph, with the rules of faults/backward.h. */
#include "quant/gradients.h"

#include "core/cleanup.h"
#include "core/random.h"
#include "core/sequence.h"
#include "faults/backward.h"
#include "kernels/vector.h"

#include <math.h>

static double compute_energy(const nnpar_context *ctx, const nnpar_tensor *tensor)
{
    bool is_float = tensor && tensor->dtype == NNPAR_FLOAT32 && !np_sequence_get_items(tensor);
    double energy =
        is_float ? np_get_vector_table(ctx)->sum_squares(tensor->data, 0, tensor->count) : 0;
    return isfinite(energy) ? energy : 0;
}

nnpar_status np_gradient_pass_open(const np_evaluator *evaluator, np_gradient_pass *pass)
{
    nnpar_context *ctx = evaluator->ctx;
    const nnpar_graph *graph = evaluator->simulation.graph;
    *pass = (np_gradient_pass){evaluator, {ctx}};
    NP_ALLOCATED(ctx, pass->executor.buffer_pool, np_buffer_pool_new(ctx));
    NP_NEW(ctx, pass->usage_flags, graph->value_count);
    NP_NEW(ctx, pass->values, graph->value_count);
    NP_NEW(ctx, pass->gradients, graph->value_count);
    NP_NEW(ctx, pass->starts_segment, graph->node_count);
    NP_NEW(ctx, pass->is_checkpoint, graph->value_count);
    NP_NEW(ctx, pass->output_energies, graph->output_count);
    for (size_t i = 0; i < graph->value_count; i++) {
        bool is_data = evaluator->simulation.analysis.values[i].origin == NP_FROM_DATA;
        pass->usage_flags[i] = (uint8_t)((is_data ? NP_MATERIALIZE : 0) |
                                         (graph->values[i]->is_output ? NP_COMPUTE : 0));
    }
    for (size_t i = 0; i < graph->output_count; i++) {
        for (size_t s = 0; s < evaluator->sample_count; s++) {
            pass->output_energies[i] += compute_energy(ctx, evaluator->samples[s].outputs[i]) /
                                        (double)evaluator->sample_count;
        }
    }
    return NNPAR_OK;
}

void np_gradient_pass_clear(np_gradient_pass *pass)
{
    size_t value_count = pass->evaluator ? pass->evaluator->simulation.graph->value_count : 0;
    np_tensors_free(pass->values, value_count);
    np_tensors_free(pass->gradients, value_count);
    np_plan_clear(&pass->plan);
    np_buffer_pool_close(pass->executor.buffer_pool);
    np_arena_clear(&pass->executor.arena);
    np_free(pass->usage_flags);
    np_free(pass->starts_segment);
    np_free(pass->is_checkpoint);
    np_free(pass->output_energies);
    *pass = (np_gradient_pass){};
}

/* Marks what project_outputs() may read, and returns the size of the step's float results. */
static size_t mark_checkpoints(np_gradient_pass *pass, const np_plan_step *step)
{
    size_t byte_count = 0;
    for (size_t i = 0; i < step->write_count; i++) {
        const nnpar_value *write = step->writes[i];
        const nnpar_tensor *data = np_get_float_data(pass, write);
        if (write) {
            pass->is_checkpoint[write->index] = !data || write->is_output;
        }
        if (write && !data && step->read_count > 0 && step->reads[0]) {
            pass->is_checkpoint[step->reads[0]->index] = true;
        }
        byte_count += data ? np_tensor_get_byte_size(data) : 0;
    }
    return byte_count;
}

/* Releases the results of the steps in [first, end) that no later step reads. */
static void release_segment(np_gradient_pass *pass, size_t first, size_t end)
{
    for (const np_plan_step *step = pass->plan.steps + first; step < pass->plan.steps + end;
         step++) {
        for (size_t i = 0; i < step->write_count; i++) {
            const nnpar_value *write = step->writes[i];
            if (write && pass->plan.last_use[write->index] < end &&
                !pass->is_checkpoint[write->index] && !pass->plan.provided[write->index]) {
                np_tensor_replace(&pass->values[write->index], nullptr);
            }
        }
    }
}

static nnpar_status recompute_segment(np_gradient_pass *pass, size_t first, size_t end)
{
    for (size_t index = first; index < end; index++) {
        const np_plan_step *step = &pass->plan.steps[index];
        bool is_released = false;
        for (size_t i = 0; i < step->write_count; i++) {
            is_released |= step->writes[i] && !pass->values[step->writes[i]->index];
        }
        if (is_released) {
            NP_TRY(np_report_progress(pass->executor.ctx, nullptr, 0, 0));
            NP_TRY(np_plan_run_step(&pass->executor, &pass->plan, index, pass->values));
        }
    }
    return NNPAR_OK;
}

nnpar_status np_run_forward(np_gradient_pass *pass, const nnpar_feed *feed)
{
    if (!pass->plan.provided || !np_is_plan_valid_for_feed(&pass->plan, feed)) {
        np_plan_clear(&pass->plan);
        NP_TRY(np_plan_build(&pass->executor, feed, pass->usage_flags, &pass->plan));
    }
    np_plan_start(&pass->plan, feed, pass->values);
    for (size_t i = 0, first = 0, byte_count = 0; i < pass->plan.step_count; i++) {
        pass->starts_segment[i] = pass->segment_size > 0 && byte_count >= pass->segment_size;
        if (pass->starts_segment[i]) {
            release_segment(pass, first, i);
            first = i;
            byte_count = 0;
        }
        NP_TRY(np_report_progress(pass->executor.ctx, nullptr, 0, 0));
        NP_TRY(np_plan_run_step(&pass->executor, &pass->plan, i, pass->values));
        byte_count += mark_checkpoints(pass, &pass->plan.steps[i]);
    }
    return NNPAR_OK;
}

const nnpar_tensor *np_get_float_data(const np_gradient_pass *pass, const nnpar_value *value)
{
    const nnpar_tensor *tensor = value ? pass->values[value->index] : nullptr;
    return tensor && tensor->dtype == NNPAR_FLOAT32 && tensor->count > 0 &&
                   !np_sequence_get_items(tensor) &&
                   pass->evaluator->simulation.analysis.values[value->index].origin == NP_FROM_DATA
               ? tensor
               : nullptr;
}

/* Adds `factor` * `addend` to the gradient of `value`. Gradients may share their data. */
static nnpar_status add_gradient(np_gradient_pass *pass, const nnpar_value *value,
                                 const nnpar_tensor *addend, float factor)
{
    const np_vector_table *vector = np_get_vector_table(pass->executor.ctx);
    nnpar_tensor **gradient = &pass->gradients[value->index];
    if (!*gradient && factor == 1) {
        *gradient = nnpar_tensor_retain(addend);
        return NNPAR_OK;
    }
    nnpar_tensor *sum;
    NP_TRY(np_tensor_new(pass->executor.ctx, pass->executor.buffer_pool, NNPAR_FLOAT32,
                         &addend->shape, &sum));
    vector->rescale(addend->data, 0, factor, 0, sum->data, sum->count);
    if (*gradient) {
        vector->accumulate((*gradient)->data, 1, sum->data, sum->count);
    }
    np_tensor_replace(gradient, sum);
    return NNPAR_OK;
}

/* Adds random signs whose mean square is `power`. */
static nnpar_status add_random_gradient(np_gradient_pass *pass, const nnpar_value *value,
                                        double power)
{
    NP_AUTO(tensor) *signs = nullptr;
    NP_TRY(np_tensor_new(pass->executor.ctx, pass->executor.buffer_pool, NNPAR_FLOAT32,
                         &pass->values[value->index]->shape, &signs));
    float magnitude = isfinite((float)sqrt(power)) ? (float)sqrt(power) : 0;
    uint64_t bits = 0;
    for (size_t i = 0; i < signs->count; i++, bits >>= 1) {
        bits = i % 64 == 0 ? np_draw_random_bits(&pass->seed) : bits;
        ((float *)signs->data)[i] = magnitude * (float)(2 * (int)(bits & 1) - 1);
    }
    return add_gradient(pass, value, signs, 1);
}

/* Labels and selections have no gradient, so the float tensor that they derive from is used. */
static nnpar_status project_outputs(np_gradient_pass *pass)
{
    const nnpar_graph *graph = pass->evaluator->simulation.graph;
    for (size_t i = 0; i < graph->output_count; i++) {
        const nnpar_value *value = graph->outputs[i].value;
        double energy = pass->output_energies[i];
        while (value && !np_get_float_data(pass, value)) {
            value = value->producer ? nnpar_node_input(value->producer, 0) : nullptr;
        }
        if (value && energy == 0) {
            energy = compute_energy(pass->executor.ctx, pass->values[value->index]);
        }
        NP_TRY(value && energy > 0 ? add_random_gradient(pass, value, 1 / energy) : NNPAR_OK);
    }
    return NNPAR_OK;
}

/* A normalization's rule omits its gain, and some operators have no rule. Both are assumed to
 * preserve the relative noise. */
static nnpar_status backpropagate_to_input(np_gradient_pass *pass, const np_plan_step *step,
                                           size_t output, size_t input)
{
    const nnpar_context *ctx = pass->executor.ctx;
    const nnpar_value *read = step->reads[input];
    const nnpar_tensor *y = pass->values[step->writes[output]->index];
    const nnpar_tensor *dy = pass->gradients[step->writes[output]->index];
    NP_AUTO(tensor) *dx = nullptr;
    if (step->op->flags & NP_READS_SHAPE) {
        return NNPAR_OK;
    }
    if (input < step->node->input_count && !(step->op->flags & NP_OPAQUE)) {
        np_call call;
        NP_TRY(
            np_call_begin_with_tensors(&pass->executor, step->node, step->op, pass->values, &call));
        nnpar_status status = np_call_prepare(&call);
        status = status == NNPAR_OK ? np_backpropagate_gradient(&call, output, y, dy, input, &dx)
                                    : status;
        NP_TRY(np_is_local_failure(status) ? NNPAR_OK : status);
    }
    bool is_normalization = step->op->backward_rule == NP_BACKWARD_IDENTITY &&
                            !(step->op->flags & (NP_DATA_MOVEMENT | NP_NORMALIZES_SCORES));
    if (dx && !is_normalization) {
        return add_gradient(pass, read, dx, 1);
    }
    double input_energy = compute_energy(ctx, pass->values[read->index]);
    double power_gain = input_energy > 0 ? compute_energy(ctx, y) / input_energy : 0;
    return dx ? add_gradient(pass, read, dx, (float)sqrt(power_gain))
              : add_random_gradient(pass, read,
                                    compute_energy(ctx, dy) / (double)dy->count * power_gain);
}

static nnpar_status backpropagate_step(np_gradient_pass *pass, size_t index,
                                       np_gradient_visitor *visitor, void *user)
{
    const np_plan_step *step = &pass->plan.steps[index];
    for (size_t output = 0; output < step->write_count; output++) {
        const nnpar_value *write = step->writes[output];
        if (!write || !pass->gradients[write->index]) {
            continue;
        }
        NP_TRY(visitor(user, pass, index, write, pass->gradients[write->index]));
        for (size_t input = 0; input < step->read_count; input++) {
            NP_TRY(np_get_float_data(pass, step->reads[input])
                       ? backpropagate_to_input(pass, step, output, input)
                       : NNPAR_OK);
        }
        np_tensor_replace(&pass->gradients[write->index], nullptr);
    }
    return NNPAR_OK;
}

static nnpar_status backpropagate_segment(np_gradient_pass *pass, size_t first, size_t end,
                                          np_gradient_visitor *visitor, void *user)
{
    NP_TRY(recompute_segment(pass, first, end));
    for (size_t i = end; i-- > first;) {
        NP_TRY(np_report_progress(pass->executor.ctx, nullptr, 0, 0));
        NP_TRY(backpropagate_step(pass, i, visitor, user));
    }
    if (first > 0) {
        release_segment(pass, first, end);
    }
    return NNPAR_OK;
}

nnpar_status np_run_backward(np_gradient_pass *pass, np_gradient_visitor *visitor, void *user)
{
    const nnpar_graph *graph = pass->evaluator->simulation.graph;
    NP_TRY(project_outputs(pass));
    for (size_t end = pass->plan.step_count, first = end; first-- > 0;) {
        if (first == 0 || pass->starts_segment[first]) {
            NP_TRY(backpropagate_segment(pass, first, end, visitor, user));
            end = first;
        }
    }
    for (size_t i = 0; i < graph->value_count; i++) {
        NP_TRY(pass->gradients[i]
                   ? visitor(user, pass, NP_NONE, graph->values[i], pass->gradients[i])
                   : NNPAR_OK);
        np_tensor_replace(&pass->gradients[i], nullptr);
    }
    return NNPAR_OK;
}

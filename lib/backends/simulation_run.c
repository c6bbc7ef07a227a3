/* Runs a simulation with quantized weights, backend kernels and quantized activations. */
#include "backends/simulation.h"
#include "core/cleanup.h"
#include "core/sequence.h"
#include "graph/feed.h"

bool np_is_plan_valid_for_feed(const np_plan *plan, const nnpar_feed *feed)
{
    bool matches = true;
    for (size_t i = 0; matches && i < feed->graph->input_count; i++) {
        size_t input = feed->graph->inputs[i]->index;
        matches = feed->tensors[input] ? np_are_shapes_equal(&feed->tensors[input]->shape,
                                                             &plan->analysis.values[input].shape)
                                       : !plan->provided[input];
    }
    return matches;
}

/* Whether it is a step's result that has no view and no other reference. */
static bool can_overwrite_tensor(const nnpar_tensor *tensor)
{
    return tensor->pool && !tensor->release && atomic_load(&tensor->references) == 1;
}

nnpar_status np_simulation_round(np_simulation *simulation, const nnpar_value *value,
                                 nnpar_tensor **slot)
{
    const np_simulated_value *representative = np_get_group_representative(simulation, value);
    const nnpar_backend *backend = simulation->backend;
    const nnpar_tensor *x = *slot;
    if (!x || !simulation->boundaries[value->index] || representative->override.exact ||
        x->dtype != NNPAR_FLOAT32 || np_sequence_get_items(x) ||
        (representative->qparams.count == 0 && !backend->ops.round_trip)) {
        return NNPAR_OK;
    }
    if (!backend->ops.round_trip && can_overwrite_tensor(x)) {
        np_fake_quantize(simulation->ctx, &representative->qparams, x, x->data);
        return NNPAR_OK;
    }
    nnpar_tensor *y;
    NP_TRY(np_tensor_new(simulation->ctx, simulation->executor.buffer_pool, NNPAR_FLOAT32,
                         &x->shape, &y));
    y->nominal = x->nominal;
    /* Done even with a custom `round_trip`, so that elements that it does not write are
     * initialized. */
    np_fake_quantize(simulation->ctx, &representative->qparams, x, y->data);
    nnpar_status status = NP_INVOKE_CALLBACK(simulation->ctx, backend, round_trip, value->name,
                                             value, &representative->qparams, x, y->data);
    np_tensor_replace(slot, y);
    return status;
}

nnpar_status np_simulation_start(np_simulation *simulation, const nnpar_feed *feed, unsigned parts,
                                 nnpar_tensor **values)
{
    if (!simulation->planned || !np_is_plan_valid_for_feed(&simulation->plan, feed)) {
        simulation->planned = false;
        np_plan_clear(&simulation->plan);
        NP_TRY(
            np_plan_build(&simulation->executor, feed, simulation->usage_flags, &simulation->plan));
        simulation->planned = true;
    }
    np_plan_start(&simulation->plan, feed, values);
    for (size_t i = 0; i < feed->graph->input_count && parts & NP_ROUND_TENSORS; i++) {
        const nnpar_value *input = feed->graph->inputs[i];
        NP_TRY(np_simulation_round(simulation, input, &values[input->index]));
    }
    return NNPAR_OK;
}

void np_release_kernel(const np_simulation *simulation, np_simulated_node *node)
{
    if (node->kernel && simulation->backend->ops.release) {
        simulation->backend->ops.release(simulation->backend->ops.user, node->kernel);
    }
    node->kernel = nullptr;
    node->prepared = false;
}

void np_release_kernels(np_simulation *simulation)
{
    for (size_t n = 0; simulation->nodes && n < simulation->graph->node_count; n++) {
        np_release_kernel(simulation, &simulation->nodes[n]);
    }
}

static const nnpar_grid *get_value_qparams(const np_simulation *simulation,
                                           const nnpar_value *value)
{
    static const nnpar_grid empty_qparams = {sizeof empty_qparams};
    return value && simulation->boundaries[value->index]
               ? &np_get_group_representative(simulation, value)->qparams
               : &empty_qparams;
}

static nnpar_status prepare_kernel(np_simulation *simulation, np_call *call)
{
    const nnpar_node *node = call->node;
    np_simulated_node *node_state = &simulation->nodes[node->index];
    const nnpar_tensor **constants;
    const nnpar_grid **input_qparams;
    NP_CALL_NEW(call, constants, node->input_count);
    NP_CALL_NEW(call, input_qparams, node->input_count);
    for (size_t i = 0; i < node->input_count; i++) {
        bool is_parameter =
            i > 0 && i <= NP_PARAMETER_COUNT && node_state->parameters[i - 1].original;
        bool is_constant =
            node->inputs[i] &&
            simulation->analysis.values[node->inputs[i]->index].origin == NP_FROM_CONSTANTS;
        constants[i] = is_constant ? call->x[i] : nullptr;
        input_qparams[i] = is_parameter ? &node_state->parameters[i - 1].qparams
                                        : get_value_qparams(simulation, node->inputs[i]);
    }
    nnpar_kernel_setup setup = {
        sizeof setup, node, constants, input_qparams,
        get_value_qparams(simulation,
                          np_find_layer_end(simulation, np_node_get_first_output(node)))};
    void *kernel = nullptr;
    NP_TRY(NP_INVOKE_CALLBACK(call->ctx, simulation->backend, prepare, np_node_get_label(node),
                              &setup, &kernel));
    node_state->kernel = kernel;
    node_state->prepared = true;
    return NNPAR_OK;
}

/* A wrong shape would cause out-of-bounds reads or obscure errors in downstream nodes. */
static nnpar_status store_kernel_output(const np_simulation *simulation, np_call *call,
                                        size_t index, nnpar_tensor **slot)
{
    const np_value_info *expected = &call->out[index];
    const nnpar_tensor *actual = call->y[index];
    bool matches = actual &&
                   np_get_compute_dtype(actual->dtype) == np_get_compute_dtype(expected->dtype) &&
                   (!np_shape_is_known(&expected->shape) ||
                    np_are_shapes_equal(&actual->shape, &expected->shape));
    if (!matches) {
        np_set_message(call->ctx, "output %zu must be %s %s, got %s%s%s", index,
                       nnpar_dtype_name(expected->dtype), NP_SHAPE_TEXT(&expected->shape),
                       actual ? nnpar_dtype_name(actual->dtype) : "NULL", actual ? " " : "",
                       actual ? NP_SHAPE_TEXT(&actual->shape) : "");
        return np_backend_check_result(call->ctx, simulation->backend, "run",
                                       np_node_get_label(call->node), 1);
    }
    np_tensor_replace(slot, nullptr);
    return np_tensor_widen(call->ctx, nullptr, actual, slot);
}

static nnpar_status run_kernel(np_simulation *simulation, const np_plan_step *step,
                               nnpar_tensor **values, bool *ran)
{
    const nnpar_node *node = step->node;
    const np_simulated_node *node_state = &simulation->nodes[node->index];
    np_call call;
    NP_TRY(np_call_begin_with_tensors(&simulation->executor, node, step->op, values, &call));
    NP_TRY(np_call_prepare(&call));
    NP_TRY(node_state->prepared ? NNPAR_OK : prepare_kernel(simulation, &call));
    *ran = node_state->kernel || !simulation->backend->ops.prepare;
    nnpar_status status =
        *ran ? NP_INVOKE_CALLBACK(call.ctx, simulation->backend, run, np_node_get_label(node),
                                  node_state->kernel, call.ctx, node, call.x, call.y)
             : NNPAR_OK;
    for (size_t i = 0; i < node->output_count; i++) {
        if (*ran && status == NNPAR_OK && node->outputs[i]) {
            status = store_kernel_output(simulation, &call, i, &values[node->outputs[i]->index]);
        }
        nnpar_tensor_free(call.y[i]);
    }
    return status;
}

/* Backend kernels ignore overrides, so the library computes layers that have an `exact` tensor. */
static bool has_usable_kernel(const np_simulation *simulation, const nnpar_node *node)
{
    const np_simulated_node *node_state = &simulation->nodes[node->index];
    bool has_exact_tensor =
        node_state->parameters[NP_WEIGHTS].override.exact ||
        node_state->parameters[NP_BIAS].override.exact ||
        np_get_group_representative(simulation,
                                    np_find_layer_end(simulation, np_node_get_first_output(node)))
            ->override.exact;
    for (size_t i = 0; i < node->input_count; i++) {
        has_exact_tensor |=
            node->inputs[i] &&
            np_get_group_representative(simulation, node->inputs[i])->override.exact;
    }
    return simulation->backend->ops.run && node_state->accepted && !has_exact_tensor;
}

static nnpar_status compute_step(np_simulation *simulation, size_t index, unsigned parts,
                                 nnpar_tensor **values)
{
    const np_plan_step *step = &simulation->plan.steps[index];
    bool ran = false;
    if (parts & NP_USE_KERNELS && has_usable_kernel(simulation, step->node)) {
        NP_TRY(run_kernel(simulation, step, values, &ran));
    }
    return ran ? NNPAR_OK
               : np_plan_run_step(&simulation->executor, &simulation->plan, index, values);
}

/* Returns a rounded copy of an operand in `*out`, or NULL. Integers take the operand's range. */
static nnpar_status round_operand(np_simulation *simulation, const np_plan_step *step, size_t index,
                                  nnpar_tensor **values, nnpar_tensor **out)
{
    const np_simulated_node *node_state = &simulation->nodes[step->node->index];
    if (!node_state->accepted || (index > 0 && node_state->parameters[NP_WEIGHTS].original) ||
        np_get_group_representative(simulation, np_node_get_first_output(step->node))
            ->override.exact) {
        return NNPAR_OK;
    }
    const nnpar_tensor *x = values[step->reads[index]->index];
    if (x->dtype != NNPAR_FLOAT32) {
        return NNPAR_OK;
    }
    NP_TRY(np_tensor_new(simulation->ctx, simulation->executor.buffer_pool, NNPAR_FLOAT32,
                         &x->shape, out));
    (*out)->nominal = x->nominal;
    np_number_format format = simulation->backend->scheme->activations;
    if (!np_is_integer_format(format)) {
        np_round_values(format, 0, 0, x->data, x->count, (*out)->data);
        return NNPAR_OK;
    }
    float min = 0;
    float max = 0;
    np_extend_range(x->data, x->count, &min, &max);
    np_quantize_values(np_choose_quantizer(format, min, max, true), format.truncates, 0, x->data,
                       x->count, (*out)->data);
    return NNPAR_OK;
}

/* Other consumers of the operands still read them unrounded. */
static nnpar_status compute_dynamic_step(np_simulation *simulation, size_t index, unsigned parts,
                                         nnpar_tensor **values)
{
    const np_plan_step *step = &simulation->plan.steps[index];
    NP_AUTO(tensor) *left = nullptr;
    NP_AUTO(tensor) *right = nullptr;
    NP_TRY(round_operand(simulation, step, 0, values, &left));
    NP_TRY(round_operand(simulation, step, 1, values, &right));
    if (!left) {
        return compute_step(simulation, index, parts, values);
    }
    nnpar_tensor **slots[] = {&values[step->reads[0]->index], &values[step->reads[1]->index]};
    nnpar_tensor *saved[] = {*slots[0], *slots[1]};
    *slots[0] = left;
    *slots[1] = right ? right : *slots[1];
    nnpar_status status = compute_step(simulation, index, parts, values);
    *slots[0] = saved[0];
    *slots[1] = saved[1];
    return status;
}

nnpar_status np_simulation_run_step(np_simulation *simulation, size_t index, unsigned parts,
                                    nnpar_tensor **values)
{
    const np_plan_step *step = &simulation->plan.steps[index];
    const np_parameter *parameters = simulation->nodes[step->node->index].parameters;
    nnpar_tensor *saved_parameters[NP_PARAMETER_COUNT] = {0};
    NP_TRY(np_report_progress(simulation->ctx, nullptr, 0, 0));
    for (size_t p = 0; p < NP_PARAMETER_COUNT && parts & NP_ROUND_PARAMETERS; p++) {
        if (parameters[p].rounded && !parameters[p].override.exact) {
            saved_parameters[p] = values[step->reads[p + 1]->index];
            values[step->reads[p + 1]->index] = parameters[p].rounded;
        }
    }
    nnpar_status status = parts & NP_ROUND_TENSORS && np_is_dynamic_backend(simulation->backend)
                              ? compute_dynamic_step(simulation, index, parts, values)
                              : compute_step(simulation, index, parts, values);
    for (size_t p = NP_PARAMETER_COUNT; p-- > 0;) {
        if (saved_parameters[p]) {
            values[step->reads[p + 1]->index] = saved_parameters[p];
        }
    }
    for (size_t i = 0; i < step->write_count && parts & NP_ROUND_TENSORS && status == NNPAR_OK;
         i++) {
        status = step->writes[i] ? np_simulation_round(simulation, step->writes[i],
                                                       &values[step->writes[i]->index])
                                 : NNPAR_OK;
    }
    return status;
}

nnpar_status np_simulation_run(np_simulation *simulation, const nnpar_feed *feed, unsigned parts,
                               nnpar_tensor **values)
{
    NP_TRY(np_simulation_start(simulation, feed, parts, values));
    for (size_t i = 0; i < simulation->plan.step_count; i++) {
        NP_TRY(np_simulation_run_step(simulation, i, parts, values));
        np_plan_release(&simulation->plan, i, values);
    }
    return NNPAR_OK;
}

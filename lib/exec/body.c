/* Runs the subgraphs of nodes. Each is planned once with unknown input shapes, because the shapes
 * may change between iterations. */
#include "exec/plan.h"

struct np_body_run {
    np_body_run *next;
    nnpar_feed *feed; /* has no tensors; only references the subgraph */
    uint8_t *usage_flags;
    np_plan plan;
    np_executor executor; /* separate, because the parent node's arena is in use */
    nnpar_tensor **values;
};

void np_body_runs_free(np_body_run *run)
{
    while (run) {
        np_body_run *next = run->next;
        np_plan_clear(&run->plan);
        np_arena_clear(&run->executor.arena);
        nnpar_feed_free(run->feed);
        np_free(run->values);
        np_free(run->usage_flags);
        np_free(run);
        run = next;
    }
}

static nnpar_status plan_body(np_body_run *run, const nnpar_graph *body)
{
    nnpar_context *ctx = run->executor.ctx;
    NP_TRY(nnpar_feed_new(ctx, body, &run->feed));
    NP_NEW(ctx, run->values, body->value_count);
    NP_NEW(ctx, run->usage_flags, body->value_count);
    for (size_t i = 0; i < body->output_count; i++) {
        run->usage_flags[body->outputs[i].value->index] = NP_COMPUTE | NP_KEEP;
    }
    run->plan.is_body = true;
    return np_plan_build(&run->executor, run->feed, run->usage_flags, &run->plan);
}

static nnpar_status get_or_create_body_run(np_call *call, const nnpar_graph *body,
                                           np_body_run **out)
{
    np_body_run **runs = call->subgraph_callbacks->state;
    np_body_run *run = *runs;
    while (run && run->feed->graph != body) {
        run = run->next;
    }
    if (!run) {
        NP_NEW(call->ctx, run, 1);
        run->executor = (np_executor){call->ctx, call->executor->tier};
        nnpar_status status = plan_body(run, body);
        if (status != NNPAR_OK) {
            np_body_runs_free(run);
            return status;
        }
        run->next = *runs;
        *runs = run;
    }
    run->executor.ctx = call->ctx;
    run->executor.preserves_ties |= call->executor->preserves_ties;
    run->executor.buffer_pool = call->executor->buffer_pool;
    *out = run;
    return NNPAR_OK;
}

static void bind_inputs(const np_call *call, np_body_run *run, const nnpar_tensor *const *inputs)
{
    const nnpar_graph *body = run->feed->graph;
    np_plan_start(&run->plan, run->feed, run->values);
    for (size_t i = 0; i < body->input_count; i++) {
        run->values[body->inputs[i]->index] = nnpar_tensor_retain(inputs[i]);
    }
    for (size_t i = 0; i < body->value_count; i++) {
        if (body->values[i]->role == NP_CAPTURED) {
            run->values[i] =
                nnpar_tensor_retain(call->x[np_get_capture_index(call->node, body->values[i])]);
        }
    }
}

nnpar_status np_run_body(np_call *call, const nnpar_graph *body, const nnpar_tensor *const *inputs,
                         nnpar_tensor **outputs)
{
    np_body_run *run;
    NP_TRY(get_or_create_body_run(call, body, &run));
    bind_inputs(call, run, inputs);
    nnpar_status status = NNPAR_OK;
    for (size_t i = 0; i < run->plan.step_count && status == NNPAR_OK; i++) {
        status = np_plan_run_step(&run->executor, &run->plan, i, run->values);
        np_plan_release(&run->plan, i, run->values);
    }
    for (size_t i = 0; i < body->output_count && status == NNPAR_OK; i++) {
        np_tensor_replace(&outputs[i],
                          nnpar_tensor_retain(run->values[body->outputs[i].value->index]));
    }
    for (size_t i = 0; i < body->value_count; i++) {
        np_tensor_replace(&run->values[i], nullptr);
    }
    return status;
}

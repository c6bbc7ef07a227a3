/* Executes the runnable part of a graph. */
#include "transform/verify/partial_run.h"

#include "core/cleanup.h"
#include "core/random.h"

nnpar_status np_partial_run_begin(nnpar_context *ctx, const nnpar_graph *graph, nnpar_tier tier,
                                  np_partial_run *run)
{
    run->executor = (np_executor){.ctx = ctx, .tier = tier};
    NP_TRY(nnpar_feed_new(ctx, graph, &run->feed));
    NP_ALLOCATED(ctx, run->executor.buffer_pool, np_buffer_pool_new(ctx));
    NP_NEW(ctx, run->runnable, graph->value_count);
    NP_NEW(ctx, run->usage_flags, graph->value_count);
    NP_NEW(ctx, run->values, graph->value_count);
    return NNPAR_OK;
}

void np_partial_run_clear(np_partial_run *run)
{
    np_tensors_free(run->values, run->feed ? run->feed->graph->value_count : 0);
    np_free(run->usage_flags);
    np_free(run->runnable);
    np_buffer_pool_close(run->executor.buffer_pool);
    np_arena_clear(&run->executor.arena);
    nnpar_feed_free(run->feed);
}

static void mark_runnable_outputs(np_partial_run *run, const np_analysis *analysis,
                                  const nnpar_node *node, char reason[NP_MESSAGE_SIZE])
{
    const np_node_info *info = &analysis->nodes[node->index];
    bool runnable = info->status != NNPAR_UNSUPPORTED;
    if (!runnable && !reason[0]) {
        np_format(reason, NP_MESSAGE_SIZE, "node %s (%s) can't be run: %s", np_node_get_label(node),
                  node->op_type, info->problem);
    }
    for (size_t i = 0; i < node->read_count; i++) {
        runnable = runnable && (!node->inputs[i] || run->runnable[node->inputs[i]->index]);
    }
    for (size_t i = 0; i < node->output_count; i++) {
        if (node->outputs[i]) {
            run->runnable[node->outputs[i]->index] |= runnable;
        }
    }
}

nnpar_status np_partial_run_find_runnable(np_partial_run *run, char reason[NP_MESSAGE_SIZE])
{
    const nnpar_graph *graph = run->feed->graph;
    for (size_t i = 0; i < graph->value_count; i++) {
        const nnpar_value *value = graph->values[i];
        run->runnable[i] = run->feed->tensors[i] || value->initializer;
        if (!run->runnable[i] && !value->producer && value->consumer_count > 0 && !reason[0]) {
            np_format(reason, NP_MESSAGE_SIZE,
                      "cannot synthesize input '%s': unknown rank or unsupported dtype",
                      value->name);
        }
    }
    NP_CLEANUP(np_analysis_clear) np_analysis analysis = {};
    np_analysis_request request = {.graph = graph, .feed = run->feed};
    NP_TRY(np_analyze_graph(run->executor.ctx, &request, &analysis));
    for (size_t n = 0; n < graph->node_count; n++) {
        mark_runnable_outputs(run, &analysis, graph->nodes[n], reason);
    }
    return NNPAR_OK;
}

static void hash_data_dependent_dims(np_partial_run *run, const np_shape *planned,
                                     const np_shape *actual)
{
    for (int axis = 0; axis < planned->rank && axis < actual->rank; axis++) {
        if (np_dim_is_data_dependent(planned->dims[axis])) {
            uint64_t state = run->data_shape_hash + (uint64_t)actual->dims[axis];
            run->data_shape_hash = np_draw_random_bits(&state) | 1U;
        }
    }
}

static nnpar_status run_steps(np_partial_run *run, const np_plan *plan, np_visitor *visit,
                              void *user)
{
    nnpar_context *ctx = run->executor.ctx;
    np_plan_start(plan, run->feed, run->values);
    for (size_t i = 0; i < plan->step_count; i++) {
        NP_TRY(np_report_progress(ctx, "verifying", i, plan->step_count));
        NP_TRY(np_plan_run_step(&run->executor, plan, i, run->values));
        for (size_t w = 0; w < plan->steps[i].write_count; w++) {
            const nnpar_value *value = plan->steps[i].writes[w];
            nnpar_tensor **slot = value ? &run->values[value->index] : nullptr;
            if (!slot || !*slot) {
                continue;
            }
            hash_data_dependent_dims(run, &plan->analysis.values[value->index].shape,
                                     &(*slot)->shape);
            if (visit && run->usage_flags[value->index] & NP_MATERIALIZE) {
                NP_TRY(visit(user, value, slot));
            }
        }
        np_plan_release(plan, i, run->values);
    }
    return np_report_progress(ctx, "verifying", plan->step_count, plan->step_count);
}

nnpar_status np_partial_run_execute(np_partial_run *run, np_visitor *visit, void *user)
{
    NP_CLEANUP(np_plan_clear) np_plan plan = {};
    run->data_shape_hash = 0;
    NP_TRY(np_plan_build(&run->executor, run->feed, run->usage_flags, &plan));
    return run_steps(run, &plan, visit, user);
}

/* Builds the execution plan of a graph for the shapes of a feed. */
#include "exec/plan.h"

static void mark_provided_values(np_plan *plan, const nnpar_feed *feed)
{
    for (size_t i = 0; i < feed->graph->value_count; i++) {
        const np_value_info *info = &plan->analysis.values[i];
        bool may_fold =
            info->origin == NP_FROM_CONSTANTS || !(plan->usage_flags[i] & NP_MATERIALIZE);
        np_role role = feed->graph->values[i]->role;
        bool is_bound = plan->is_body && (role == NP_INPUT || role == NP_CAPTURED);
        plan->provided[i] = is_bound || feed->tensors[i] || (np_get_known_value(info) && may_fold);
    }
}

/* Traverses the graph backward from the requested values, stopping at fed or constant values. */
static void mark_needed_nodes(np_plan *plan, bool *used)
{
    const nnpar_graph *graph = plan->analysis.graph;
    for (size_t i = 0; i < graph->value_count; i++) {
        used[i] = plan->usage_flags[i] & NP_COMPUTE;
    }
    for (size_t n = graph->node_count; n-- > 0;) {
        const nnpar_node *node = graph->nodes[n];
        for (size_t i = 0; i < node->output_count; i++) {
            plan->needed[n] |= node->outputs[i] && used[node->outputs[i]->index] &&
                               !plan->provided[node->outputs[i]->index];
        }
        for (size_t i = 0; i < node->read_count && plan->needed[n]; i++) {
            if (node->inputs[i]) {
                used[node->inputs[i]->index] = true;
            }
        }
    }
}

/* Detects nodes that are invalid for any input, such as one with an attribute of the wrong type. */
static bool has_invalid_node(nnpar_context *ctx, const np_analysis *analysis,
                             const bool *checked_nodes)
{
    for (size_t i = 0; i < analysis->graph->node_count; i++) {
        const nnpar_node *node = analysis->graph->nodes[i];
        const np_op *op;
        if (checked_nodes[i] && analysis->nodes[i].status == NNPAR_MALFORMED &&
            (np_op_resolve(ctx, node, &op) != NNPAR_OK ||
             np_check_bodies(ctx, node, op) != NNPAR_OK)) {
            return true;
        }
    }
    return false;
}

static nnpar_status check_needed_nodes(nnpar_context *ctx, np_plan *plan)
{
    bool *checked_nodes;
    NP_ARENA_NEW(ctx, &plan->arena, checked_nodes, plan->analysis.graph->node_count);
    for (size_t i = 0; i < plan->analysis.graph->node_count; i++) {
        bool allowed =
            plan->allows_unsupported && plan->analysis.nodes[i].status == NNPAR_UNSUPPORTED;
        checked_nodes[i] = plan->needed[i] && !allowed;
    }
    np_text text = {.ctx = ctx};
    np_text_printf(&text, "cannot run these nodes:");
    nnpar_status status = np_append_problems(&text, &plan->analysis, checked_nodes);
    if (status == NNPAR_OK) {
        np_free(text.data);
        return text.status;
    }
    const char *hint = "Check the shape of the input, or export the model again.";
    if (status == NNPAR_UNSUPPORTED) {
        hint = "Export the model without them, or cut it before them.";
    } else if (has_invalid_node(ctx, &plan->analysis, checked_nodes)) {
        hint = "The model is not valid ONNX; correct those nodes, or export it again.";
    }
    np_text_printf(&text, "\n%s", hint);
    return np_text_fail_lines(&text, status);
}

/* Checks that each used source value has a tensor, and frees unused folded constants. */
static nnpar_status resolve_source_values(nnpar_context *ctx, np_plan *plan, const bool *used)
{
    const nnpar_graph *graph = plan->analysis.graph;
    for (size_t i = 0; i < graph->value_count; i++) {
        const nnpar_value *value = graph->values[i];
        bool allowed = plan->allows_unsupported && value->role == NP_INITIALIZER;
        if (used[i] && !plan->provided[i] && !value->producer && !allowed) {
            return value->role == NP_INPUT
                       ? np_reject_missing_input(ctx, value)
                       : NP_FAIL(ctx, NNPAR_UNSUPPORTED,
                                 "tensor '%s' has an unsupported dtype; expected bool, a 4- to "
                                 "64-bit integer, float16, bfloat16, float32 or float64",
                                 value->name);
        }
        if (!used[i]) {
            np_tensor_replace(&plan->analysis.values[i].value, nullptr);
        }
    }
    return NNPAR_OK;
}

static void record_last_uses(np_plan *plan, size_t step, const nnpar_value *const *values,
                             size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (values[i] && !(plan->usage_flags[values[i]->index] & NP_KEEP)) {
            plan->last_use[values[i]->index] = step;
        }
    }
}

static void compact_steps(np_plan *plan)
{
    const nnpar_graph *graph = plan->analysis.graph;
    for (size_t i = 0; i < graph->value_count; i++) {
        plan->last_use[i] = NP_NONE;
    }
    for (size_t n = 0; n < graph->node_count; n++) {
        np_plan_step step = plan->steps[n];
        if (step.node) {
            record_last_uses(plan, plan->step_count, step.reads, step.read_count);
            record_last_uses(plan, plan->step_count, step.writes, step.write_count);
            plan->steps[plan->step_count++] = step;
        }
    }
}

/* Example: peak detection that compares a heatmap with its MaxPool. */
static bool has_float_equality_test(const np_analysis *analysis)
{
    for (size_t n = 0; n < analysis->graph->node_count; n++) {
        const nnpar_node *node = analysis->graph->nodes[n];
        bool compares = np_node_type_has_flag(node, NP_TESTS_EQUALITY);
        for (size_t i = 0; compares && i < node->input_count; i++) {
            const np_value_info *info =
                node->inputs[i] ? &analysis->values[node->inputs[i]->index] : nullptr;
            if (info && info->origin == NP_FROM_DATA && np_dtype_is(info->dtype, NP_FLOATING)) {
                return true;
            }
        }
    }
    return false;
}

nnpar_status np_plan_build(np_executor *executor, const nnpar_feed *feed,
                           const uint8_t *usage_flags, np_plan *plan)
{
    nnpar_context *ctx = executor->ctx;
    const nnpar_graph *graph = feed->graph;
    bool *used;
    plan->usage_flags = usage_flags;
    NP_ARENA_NEW(ctx, &plan->arena, used, graph->value_count);
    NP_ARENA_NEW(ctx, &plan->arena, plan->provided, graph->value_count);
    NP_ARENA_NEW(ctx, &plan->arena, plan->last_use, graph->value_count);
    NP_ARENA_NEW(ctx, &plan->arena, plan->needed, graph->node_count);
    NP_ARENA_NEW(ctx, &plan->arena, plan->steps, graph->node_count);
    NP_ARENA_NEW(ctx, &plan->arena, plan->body_runs, graph->node_count);
    np_analysis_request request = {graph, feed, executor->tier, true, .is_body = plan->is_body};
    NP_TRY(np_analyze_graph(ctx, &request, &plan->analysis));
    executor->preserves_ties |= has_float_equality_test(&plan->analysis);
    mark_provided_values(plan, feed);
    mark_needed_nodes(plan, used);
    NP_TRY(check_needed_nodes(ctx, plan));
    NP_TRY(resolve_source_values(ctx, plan, used));
    for (size_t n = 0; n < graph->node_count; n++) {
        const nnpar_node *node = graph->nodes[n];
        if (plan->needed[n]) {
            plan->steps[n] = (np_plan_step){
                node,          plan->analysis.nodes[n].op, nullptr, node->inputs, node->read_count,
                node->outputs, node->output_count};
        }
    }
    if (executor->tier == NNPAR_TIER_FAST && !plan->allows_unsupported) {
        NP_TRY(np_plan_fuse(executor, plan));
    }
    compact_steps(plan);
    return NNPAR_OK;
}

void np_plan_clear(np_plan *plan)
{
    for (size_t i = 0;
         plan->body_runs && plan->analysis.graph && i < plan->analysis.graph->node_count; i++) {
        np_body_runs_free(plan->body_runs[i]);
    }
    np_analysis_clear(&plan->analysis);
    np_arena_clear(&plan->arena);
    *plan = (np_plan){0};
}

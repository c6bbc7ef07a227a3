/* Infers shapes through subgraphs and function bodies. */
#include "analysis/shape_inference.h"

#include <string.h>

constexpr size_t MAX_LISTED_PROBLEMS = 8;

static nnpar_status bind_body_inputs(np_call *call, const nnpar_graph *body,
                                     const np_value_info *inputs, const np_value_info ***starts)
{
    NP_CALL_NEW(call, *starts, body->value_count);
    for (size_t i = 0; i < body->input_count; i++) {
        (*starts)[body->inputs[i]->index] = &inputs[i];
    }
    for (size_t i = 0; i < body->value_count; i++) {
        if (body->values[i]->role == NP_CAPTURED) {
            (*starts)[i] = call->in[np_get_capture_index(call->node, body->values[i])];
        }
    }
    return NNPAR_OK;
}

/* A body that is invalid for these shapes may never run, so its outputs are only marked unknown. */
static nnpar_status infer_body(np_call *call, const nnpar_graph *body, const np_value_info *inputs,
                               bool with_values, np_value_info *outputs)
{
    np_analysis_request request = {.graph = body, .tier = call->executor->tier, .is_body = true};
    NP_TRY(bind_body_inputs(call, body, inputs, &request.preset_infos));
    np_analysis analysis = {0};
    nnpar_status status = np_analyze_graph(call->ctx, &request, &analysis);
    for (size_t i = 0; status == NNPAR_OK && i < body->output_count; i++) {
        const np_value_info *info = &analysis.values[body->outputs[i].value->index];
        outputs[i] = with_values ? np_value_info_retain(info)
                                 : (np_value_info){info->dtype, info->origin, info->shape};
    }
    np_analysis_clear(&analysis);
    return status;
}

const np_subgraph_callbacks np_body_inference = {.infer = infer_body};

typedef struct {
    np_text text;
    const char *op_types[MAX_LISTED_PROBLEMS]; /* operator types */
    size_t count;
    nnpar_status first_status;
} problem_list;

static void record_problem(problem_list *problems, const nnpar_node *node, nnpar_status status)
{
    for (size_t i = 0; i < problems->count; i++) {
        if (strcmp(problems->op_types[i], node->op_type) == 0) {
            return;
        }
    }
    if (problems->count < MAX_LISTED_PROBLEMS) {
        np_text_printf(&problems->text, "%s%s at %s: %s",
                       problems->count == 0 ? "within it, " : "; ", node->op_type,
                       np_node_get_label(node), problems->text.ctx->message);
        problems->first_status = problems->count == 0 ? status : problems->first_status;
        problems->op_types[problems->count++] = node->op_type;
    }
}

static void check_graph(problem_list *problems, const nnpar_graph *graph);

static void check_node(problem_list *problems, const nnpar_node *node, const np_op *op)
{
    if (op == &np_function_call) {
        check_graph(problems, node->function);
    }
    for (size_t i = 0; i < node->attribute_count && op->type[0]; i++) {
        if (node->attributes[i].graph) {
            check_graph(problems, node->attributes[i].graph);
        }
    }
}

static void check_graph(problem_list *problems, const nnpar_graph *graph)
{
    for (size_t i = 0; i < graph->node_count; i++) {
        const np_op *op;
        nnpar_status status = np_op_resolve(problems->text.ctx, graph->nodes[i], &op);
        if (status == NNPAR_OK) {
            check_node(problems, graph->nodes[i], op);
        } else {
            record_problem(problems, graph->nodes[i], status);
        }
    }
}

nnpar_status np_check_bodies(nnpar_context *ctx, const nnpar_node *node, const np_op *op)
{
    problem_list problems = {.text.ctx = ctx};
    check_node(&problems, node, op);
    return problems.count > 0 ? np_text_fail(&problems.text, problems.first_status) : NNPAR_OK;
}

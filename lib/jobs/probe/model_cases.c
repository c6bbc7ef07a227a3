/* Runs the user's model, and makes a case of each distinct node and each pair that may be fused. */
#include "core/cleanup.h"
#include "jobs/probe/prober.h"

/* A pair is a case if one of its nodes is of such an operator. */
static const char fusing_operators[] =
    "Conv ConvTranspose Gemm MatMul BatchNormalization Pad Transpose Relu Clip";

typedef struct {
    np_prober *prober;
    np_analysis analysis;
    np_partial_run reference;
    bool *members;
    size_t skipped_count;
    const nnpar_node *first_skipped;
} model_splitter;

static void clear_splitter(model_splitter *splitter)
{
    np_free(splitter->members);
    np_partial_run_clear(&splitter->reference);
    np_analysis_clear(&splitter->analysis);
}

static nnpar_status open_splitter(model_splitter *splitter, const nnpar_feed *feed)
{
    nnpar_context *ctx = splitter->prober->ctx;
    NP_TRY(np_analyze_graph(ctx, &(np_analysis_request){feed->graph, feed}, &splitter->analysis));
    NP_NEW(ctx, splitter->members, feed->graph->node_count);
    return np_compute_all_values(ctx, feed, NNPAR_TIER_FAST, &splitter->reference);
}

static bool has_subgraph(const nnpar_node *node)
{
    bool has_graph_attribute = false;
    for (size_t i = 0; i < node->attribute_count; i++) {
        has_graph_attribute |= node->attributes[i].graph != nullptr;
    }
    return has_graph_attribute;
}

static bool is_selected(const model_splitter *splitter, const nnpar_node *node)
{
    return node && np_is_data_dependent_node(&splitter->analysis, node) &&
           np_is_operator_selected(splitter->prober, node->op_type);
}

/* `first` may be NULL. */
static nnpar_status add_nodes(model_splitter *splitter, const nnpar_node *first,
                              const nnpar_node *last, np_probe_case **out)
{
    *out = nullptr;
    first = first ? first : last;
    if (has_subgraph(first) || has_subgraph(last)) {
        return NNPAR_OK;
    }
    splitter->members[first->index] = splitter->members[last->index] = true;
    NP_TRY(np_add_region_case(splitter->prober, &splitter->analysis, splitter->reference.values,
                              splitter->members, out));
    splitter->members[first->index] = splitter->members[last->index] = false;
    if (*out) {
        (*out)->is_from_model = true;
    }
    return NNPAR_OK;
}

static nnpar_status add_node_cases(model_splitter *splitter, const nnpar_node *node)
{
    np_probe_case *added;
    NP_TRY(add_nodes(splitter, nullptr, node, &added));
    if (!added) {
        splitter->first_skipped = splitter->skipped_count++ ? splitter->first_skipped : node;
        return NNPAR_OK;
    }
    for (size_t i = 0; i < node->input_count; i++) {
        const nnpar_node *producer = node->inputs[i] ? node->inputs[i]->producer : nullptr;
        if (is_selected(splitter, producer) && np_get_sole_consumer(node->inputs[i]) &&
            (np_find_word(fusing_operators, producer->op_type) >= 0 ||
             np_find_word(fusing_operators, node->op_type) >= 0)) {
            NP_TRY(add_nodes(splitter, producer, node, &added));
        }
    }
    return NNPAR_OK;
}

nnpar_status np_add_model_cases(np_prober *prober, const nnpar_feed *feed)
{
    nnpar_context *ctx = prober->ctx;
    const nnpar_graph *graph = feed->graph;
    NP_CLEANUP(clear_splitter) model_splitter splitter = {prober};
    NP_TRY(open_splitter(&splitter, feed));
    for (size_t n = 0; n < graph->node_count; n++) {
        NP_TRY(is_selected(&splitter, graph->nodes[n]) ? add_node_cases(&splitter, graph->nodes[n])
                                                       : NNPAR_OK);
    }
    prober->result->skipped_node_count = splitter.skipped_count;
    if (splitter.skipped_count == 0) {
        return NNPAR_OK;
    }
    return np_warn(ctx, &prober->result->warnings,
                   "%zu of the model's nodes cannot be probed alone, such as %s (%s): they have a "
                   "subgraph or a custom operator, need the original data, or are ambiguous in "
                   "the specification; the compare command tests them in the model",
                   splitter.skipped_count, np_node_get_label(splitter.first_skipped),
                   splitter.first_skipped->op_type);
}

/* The part yields a finding if it is still rejected with random weights and fixed shapes. */
static nnpar_status add_rejected_part_case(np_prober *prober, const nnpar_feed *feed)
{
    const np_rejection *rejection = &prober->result->rejection;
    NP_CLEANUP(clear_splitter) model_splitter splitter = {prober};
    np_probe_case *added;
    NP_TRY(open_splitter(&splitter, feed));
    for (size_t i = 0; i < rejection->node_count; i++) {
        if (has_subgraph(rejection->nodes[i])) {
            return NNPAR_OK;
        }
        splitter.members[rejection->nodes[i]->index] = true;
    }
    NP_TRY(np_add_region_case(prober, &splitter.analysis, splitter.reference.values,
                              splitter.members, &added));
    if (!added) {
        return NNPAR_OK;
    }
    added->is_from_model = true;
    NP_TRY(np_run_case_alone(prober, added));
    return added->state == NP_CASE_REJECTED ? np_learn_rejection(prober, added) : NNPAR_OK;
}

nnpar_status np_run_whole_model(np_prober *prober, const nnpar_feed *feed)
{
    nnpar_probe_result *result = prober->result;
    NP_CLEANUP(np_engine_outputs_clear) np_engine_outputs outputs = {feed->graph};
    NP_TRY(np_report_probe_progress(prober, "running the whole model", 0, 1));
    nnpar_status status = np_engine_run(&prober->engine, feed, &outputs);
    if (status != NNPAR_CALLBACK_FAILED) {
        NP_TRY(status);
        return np_compare_engine_outputs(prober, feed, &outputs, false, &result->model_comparison);
    }
    NP_TRY(np_report_probe_progress(prober, "reducing the model's rejection", 0, 1));
    NP_TRY(np_diagnose_rejection(&prober->engine, feed, &result->rejection));
    NP_TRY(result->rejection.rejects_every_model ? np_require_working_engine(prober) : NNPAR_OK);
    return result->rejection.node_count > 0 ? add_rejected_part_case(prober, feed) : NNPAR_OK;
}

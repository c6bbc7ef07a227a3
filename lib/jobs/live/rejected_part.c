/* Bisects a rejected model: first for the shortest prefix that is rejected, then for its start. */
#include "core/cleanup.h"
#include "jobs/live/rejection.h"
#include "targets/traits.h"

nnpar_status np_compute_all_values(nnpar_context *ctx, const nnpar_feed *feed, nnpar_tier tier,
                                   np_partial_run *run)
{
    const nnpar_graph *graph = feed->graph;
    char reason[NP_MESSAGE_SIZE] = "";
    NP_TRY(np_partial_run_begin(ctx, graph, tier, run));
    for (size_t i = 0; i < graph->value_count; i++) {
        run->feed->tensors[i] = nnpar_tensor_retain(feed->tensors[i]);
    }
    NP_TRY(np_partial_run_find_runnable(run, reason));
    for (size_t i = 0; i < graph->value_count; i++) {
        run->usage_flags[i] = run->runnable[i] ? NP_COMPUTE | NP_KEEP : 0;
    }
    return np_partial_run_execute(run, nullptr, nullptr);
}

nnpar_status np_open_rejected_graph(np_rejected_graph *rejected, const nnpar_feed *feed)
{
    nnpar_context *ctx = rejected->engine->ctx;
    const nnpar_graph *graph = feed->graph;
    NP_TRY(np_analyze_graph(ctx, &(np_analysis_request){graph}, &rejected->analysis));
    NP_TRY(np_compute_all_values(ctx, feed, NNPAR_TIER_FAST, &rejected->reference));
    NP_NEW(ctx, rejected->data_nodes, graph->node_count);
    for (size_t n = 0; n < graph->node_count; n++) {
        if (np_is_data_dependent_node(&rejected->analysis, graph->nodes[n])) {
            rejected->data_nodes[rejected->data_node_count++] = graph->nodes[n];
        }
    }
    return NNPAR_OK;
}

void np_clear_rejected_graph(np_rejected_graph *rejected)
{
    nnpar_graph_free(rejected->part);
    nnpar_graph_free(rejected->accepted_prefix);
    np_free(rejected->data_nodes);
    np_partial_run_clear(&rejected->reference);
    np_analysis_clear(&rejected->analysis);
    *rejected = (np_rejected_graph){rejected->engine};
}

nnpar_status np_test_acceptance(np_rejected_graph *rejected, const nnpar_graph *graph,
                                bool *is_accepted)
{
    np_partial_run *reference = &rejected->reference;
    NP_AUTO(feed) *feed = nullptr;
    NP_CLEANUP(np_engine_outputs_clear) np_engine_outputs outputs = {graph};
    NP_TRY(nnpar_feed_new(rejected->engine->ctx, graph, &feed));
    for (size_t i = 0; i < graph->input_count; i++) {
        size_t index =
            nnpar_graph_find_value(reference->feed->graph, graph->inputs[i]->name)->index;
        const nnpar_tensor *fed = reference->feed->tensors[index];
        feed->tensors[graph->inputs[i]->index] =
            nnpar_tensor_retain(fed ? fed : reference->values[index]);
    }
    nnpar_status status = np_engine_run(rejected->engine, feed, &outputs);
    *is_accepted = status == NNPAR_OK;
    for (size_t i = 0; *is_accepted && i < graph->output_count; i++) {
        *is_accepted = outputs.tensors[graph->outputs[i].value->index] != nullptr;
    }
    return status == NNPAR_CALLBACK_FAILED ? NNPAR_OK : status;
}

/* The data nodes from `begin` up to `end`, or only those that the last one depends on. */
typedef struct {
    size_t begin;
    size_t end;
    bool has_single_end;
} node_range;

static size_t list_ends(const np_rejected_graph *rejected, node_range range, bool *is_needed,
                        const char **names)
{
    size_t last_index = rejected->data_nodes[range.end - 1]->index;
    size_t count = 0;
    for (size_t n = range.has_single_end ? range.end - 1 : range.begin; n < range.end; n++) {
        const nnpar_node *node = rejected->data_nodes[n];
        for (size_t i = 0; i < node->output_count; i++) {
            const nnpar_value *value = node->outputs[i];
            bool leaves_range = value && (value->is_output || (i == 0 && n + 1 == range.end));
            for (size_t k = 0; value && k < value->consumer_count; k++) {
                leaves_range |= value->consumers[k]->index > last_index;
            }
            if (leaves_range) {
                is_needed[value->index] = true;
                names[count++] = value->name;
            }
        }
    }
    return count;
}

/* Returns false if a start has no reference tensor. */
static bool list_starts(const np_rejected_graph *rejected, node_range range, bool *is_needed,
                        const char **names, size_t *count)
{
    const nnpar_graph *graph = rejected->analysis.graph;
    size_t first_index = rejected->data_nodes[range.begin]->index;
    for (size_t n = graph->node_count; n-- > 0;) {
        const nnpar_node *node = graph->nodes[n];
        bool is_outside = n < first_index && np_is_data_dependent_node(&rejected->analysis, node);
        for (size_t i = 0; i < node->output_count; i++) {
            const nnpar_value *value = node->outputs[i];
            if (!value || !is_needed[value->index]) {
                continue;
            }
            if (is_outside && !rejected->reference.values[value->index]) {
                return false;
            }
            names[*count] = value->name;
            *count += is_outside;
            for (size_t k = 0; !is_outside && k < node->read_count; k++) {
                is_needed[node->inputs[k] ? node->inputs[k]->index : value->index] = true;
            }
        }
    }
    for (size_t i = 0; *count > 0 && i < graph->input_count; i++) {
        if (is_needed[graph->inputs[i]->index]) {
            names[(*count)++] = graph->inputs[i]->name;
        }
    }
    return true;
}

/* `*out` is NULL if the graph can't be cut there. */
static nnpar_status cut_range(const np_rejected_graph *rejected, node_range range,
                              nnpar_graph **out)
{
    nnpar_context *ctx = rejected->engine->ctx;
    const nnpar_graph *graph = rejected->analysis.graph;
    NP_AUTO_FREE bool *is_needed = nullptr;
    NP_AUTO_FREE const char **starts = nullptr;
    NP_AUTO_FREE const char **ends = nullptr;
    NP_NEW(ctx, is_needed, graph->value_count);
    NP_NEW(ctx, starts, graph->value_count + 1);
    NP_NEW(ctx, ends, graph->value_count);
    nnpar_cut_options options = {sizeof options, starts, 0, ends,
                                 list_ends(rejected, range, is_needed, ends)};
    if (!list_starts(rejected, range, is_needed, starts, &options.start_count)) {
        return NNPAR_OK;
    }
    nnpar_status status = nnpar_pass_cut(ctx, graph, &options, out, nullptr);
    return np_is_local_failure(status) ? NNPAR_OK : status;
}

/* A range that can't be cut out counts as not rejected. */
static nnpar_status test_range(np_rejected_graph *rejected, node_range range, bool *is_rejected)
{
    NP_AUTO(graph) *part = nullptr;
    bool is_accepted = true;
    NP_TRY(cut_range(rejected, range, &part));
    NP_TRY(part ? np_test_acceptance(rejected, part, &is_accepted) : NNPAR_OK);
    *is_rejected = !is_accepted;
    bool is_prefix = range.begin == 0 && !range.has_single_end;
    if (part && (*is_rejected || is_prefix)) {
        nnpar_graph **slot = *is_rejected ? &rejected->part : &rejected->accepted_prefix;
        nnpar_graph_free(*slot);
        *slot = NP_STEAL(part);
    }
    return NNPAR_OK;
}

nnpar_status np_find_rejected_part(np_rejected_graph *rejected)
{
    node_range range = {0, rejected->data_node_count};
    bool is_rejected;
    rejected->part = np_graph_retain(rejected->analysis.graph);
    for (size_t accepted_end = 0; accepted_end + 1 < range.end;) {
        size_t middle = (accepted_end + range.end) / 2;
        NP_TRY(test_range(rejected, (node_range){0, middle}, &is_rejected));
        *(is_rejected ? &range.end : &accepted_end) = middle;
    }
    if (range.end < 2) {
        return NNPAR_OK;
    }
    /* Most rejections are of one node. */
    NP_TRY(test_range(rejected, (node_range){range.end - 1, range.end, true}, &is_rejected));
    if (is_rejected) {
        return NNPAR_OK;
    }
    NP_TRY(test_range(rejected, (node_range){0, range.end, true}, &range.has_single_end));
    for (size_t accepted_begin = range.end - 1; range.begin + 1 < accepted_begin;) {
        size_t middle = (range.begin + accepted_begin) / 2;
        NP_TRY(test_range(rejected, (node_range){middle, range.end, range.has_single_end},
                          &is_rejected));
        *(is_rejected ? &range.begin : &accepted_begin) = middle;
    }
    return NNPAR_OK;
}

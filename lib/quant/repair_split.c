/* The repair step that splits a concatenated output into separately quantized outputs. */
#include "quant/repair.h"
#include "transform/passes/split_outputs.h"

#include <math.h>

constexpr double min_range_ratio = 2; /* between the ranges of an output's parts */

/* If the merge shares quantization parameters with its inputs, it cannot be simulated in float
 * alone. */
static bool is_split_candidate(const np_simulation *simulation, const bool *is_merge_node)
{
    double smallest = INFINITY;
    double largest = 0;
    for (size_t n = 0; n < simulation->graph->node_count; n++) {
        const nnpar_node *node = simulation->graph->nodes[n];
        if (!is_merge_node[n]) {
            continue;
        }
        size_t representative = simulation->values[node->outputs[0]->index].representative;
        const nnpar_node *producer = simulation->graph->values[representative]->producer;
        if (!producer || !is_merge_node[producer->index]) {
            return false;
        }
        for (size_t i = 0; i < node->input_count; i++) {
            if (node->inputs[i] && simulation->boundaries[node->inputs[i]->index]) {
                np_interval range =
                    np_get_group_representative(simulation, node->inputs[i])->calibrated;
                smallest = fmin(smallest, fmax(range.highest, -range.lowest));
                largest = fmax(largest, fmax(range.highest, -range.lowest));
            }
        }
    }
    return largest > min_range_ratio * smallest;
}

static void set_merges_on_host(np_simulation *simulation, const bool *is_merge_node, bool on_host)
{
    for (size_t n = 0; n < simulation->graph->node_count; n++) {
        if (is_merge_node[n]) {
            np_get_group_representative(simulation, simulation->graph->nodes[n]->outputs[0])
                ->override.exact = on_host;
        }
    }
}

nnpar_status np_mark_host_nodes(nnpar_repair_result *repair, const nnpar_graph *graph, bool **out)
{
    bool *output_merges;
    NP_ARENA_NEW(repair->evaluator->ctx, &repair->arena, output_merges, graph->node_count);
    NP_ARENA_NEW(repair->evaluator->ctx, &repair->arena, *out, graph->node_count);
    for (size_t i = 0; i < graph->output_count; i++) {
        if (repair->split_outputs[i]) {
            np_mark_output_assembly_nodes(graph, graph->outputs[i].value, output_merges);
            for (size_t n = 0; n < graph->node_count; n++) {
                (*out)[n] |= output_merges[n];
            }
        }
    }
    return NNPAR_OK;
}

nnpar_status np_split_outputs(nnpar_repair_result *repair)
{
    np_simulation *simulation = &repair->evaluator->simulation;
    const nnpar_graph *graph = simulation->graph;
    bool *merges;
    bool has_candidate = false;
    NP_ARENA_NEW(simulation->ctx, &repair->arena, merges, graph->node_count);
    NP_ARENA_NEW(simulation->ctx, &repair->arena, repair->split_outputs, graph->output_count);
    for (size_t i = 0; i < graph->output_count; i++) {
        np_mark_output_assembly_nodes(graph, graph->outputs[i].value, merges);
        repair->split_outputs[i] = is_split_candidate(simulation, merges);
        has_candidate |= repair->split_outputs[i];
    }
    NP_TRY(has_candidate
               ? np_repair_measure(repair, repair->evaluator, nullptr, &repair->search_metrics)
               : NNPAR_OK);
    if (!has_candidate || repair->search_metrics.error_ratio <= 1) {
        return NNPAR_OK;
    }
    np_repair_metrics metrics;
    NP_TRY(np_mark_host_nodes(repair, graph, &merges));
    set_merges_on_host(simulation, merges, true);
    NP_TRY(np_set_repaired_ranges(repair));
    NP_TRY(np_repair_measure(repair, repair->evaluator, nullptr, &metrics));
    if (np_is_improvement(&repair->search_metrics, &metrics, true)) {
        return np_keep_step(repair, NP_STEP_SPLIT);
    }
    set_merges_on_host(simulation, merges, false);
    repair->steps[NP_STEP_SPLIT].outcome = NP_STEP_NO_IMPROVEMENT;
    return np_set_repaired_ranges(repair);
}

/* Partitions a graph between the target and the host CPU. */
#include "targets/partition.h"

#include "targets/traits.h"

#include <string.h>

typedef struct {
    size_t stage; /* the max number of host-to-target transfers on a path to the node */
    bool is_data_dependent;
} node_stage;

/* Returns the index of the producer of `input`, or NP_NONE for a graph input or a constant-folded
 * value. */
static size_t find_data_producer(const node_stage *stages, const nnpar_value *input)
{
    return input && input->producer && stages[input->producer->index].is_data_dependent
               ? input->producer->index
               : NP_NONE;
}

/* Requires the stages of all earlier nodes. */
static node_stage find_stage(const np_analysis *analysis, const bool *on_host,
                             const node_stage *stages, const nnpar_node *node)
{
    size_t stage = 0;
    for (size_t i = 0; i < node->read_count; i++) {
        size_t from = find_data_producer(stages, node->inputs[i]);
        if (from != NP_NONE) {
            stage = NP_MAX(stage, stages[from].stage + (on_host[from] && !on_host[node->index]));
        }
    }
    return (node_stage){stage, np_is_data_dependent_node(analysis, node)};
}

static size_t find_root(size_t *parents, size_t node)
{
    while (parents[node] != node) {
        parents[node] = parents[parents[node]];
        node = parents[node];
    }
    return node;
}

nnpar_status np_count_subgraphs(nnpar_context *ctx, np_arena *arena, const np_analysis *analysis,
                                const bool *on_host, size_t *count)
{
    const nnpar_graph *graph = analysis->graph;
    node_stage *stages;
    size_t *parents;
    NP_ARENA_NEW(ctx, arena, stages, graph->node_count);
    NP_ARENA_NEW(ctx, arena, parents, graph->node_count);
    /* With no host nodes, the model is one subgraph even if it is disconnected. */
    bool has_host_node = memchr(on_host, true, graph->node_count);
    *count = 0;
    for (size_t n = 0; n < graph->node_count && (has_host_node || *count == 0); n++) {
        const nnpar_node *node = graph->nodes[n];
        stages[n] = find_stage(analysis, on_host, stages, node);
        parents[n] = n;
        if (on_host[n] || !stages[n].is_data_dependent) {
            continue;
        }
        ++*count;
        for (size_t i = 0; i < node->read_count; i++) {
            size_t from = find_data_producer(stages, node->inputs[i]);
            if (from != NP_NONE && !on_host[from] && stages[from].stage == stages[n].stage &&
                find_root(parents, from) != n) {
                parents[find_root(parents, from)] = n;
                --*count;
            }
        }
    }
    return NNPAR_OK;
}

/* Estimates the multiplication count, with 1 for each unknown dimension. */
static double estimate_cost(const np_analysis *analysis, const nnpar_node *node)
{
    const np_shape *y = &analysis->values[np_node_get_first_output(node)->index].shape;
    const nnpar_value *weights = nnpar_node_input(node, 1);
    double cost = 1;
    for (int axis = 0; axis < y->rank; axis++) {
        cost *= (double)NP_MAX(y->dims[axis], 1);
    }
    if (!weights || !node->inputs[0]) {
        return cost;
    }
    const np_shape *x = &analysis->values[node->inputs[0]->index].shape;
    const np_shape *w = &analysis->values[weights->index].shape;
    int64_t terms = 1;
    if (np_node_type_has_flag(node, NP_CONVOLUTION) && w->rank > 1) {
        terms = np_shape_multiply_dims(w, 1, w->rank);
    } else if (np_node_type_has_flag(node, NP_MATRIX_PRODUCT) && x->rank > 0) {
        terms = x->dims[x->rank - 1];
    }
    return cost * (double)NP_MAX(terms, 1);
}

static bool is_read_by(const np_analysis *analysis, const np_partition *part,
                       const nnpar_value *value, bool inside)
{
    for (size_t i = 0; i < value->consumer_count; i++) {
        const nnpar_node *reader = value->consumers[i];
        if (part->has_node[reader->index] == inside &&
            np_is_data_dependent_node(analysis, reader)) {
            return true;
        }
    }
    return false;
}

static void add_boundary_value(const np_analysis *analysis, const nnpar_value *value,
                               bool has_starts, np_partition *part)
{
    if (value && value->producer && part->has_node[value->producer->index]) {
        if (value->is_output || is_read_by(analysis, part, value, false)) {
            part->ends[part->end_count++] = value;
        }
    } else if (value && has_starts && is_read_by(analysis, part, value, true)) {
        part->starts[part->start_count++] = value;
    }
}

static nnpar_status find_boundary_values(nnpar_context *ctx, np_arena *arena,
                                         const np_analysis *analysis, bool has_starts,
                                         np_partition *part)
{
    const nnpar_graph *graph = analysis->graph;
    NP_ARENA_NEW(ctx, arena, part->starts, graph->value_count);
    NP_ARENA_NEW(ctx, arena, part->ends, graph->value_count);
    for (size_t i = 0; i < graph->input_count; i++) {
        add_boundary_value(analysis, graph->inputs[i], has_starts, part);
    }
    for (size_t n = 0; n < graph->node_count; n++) {
        const nnpar_node *node = graph->nodes[n];
        for (size_t i = 0; np_is_data_dependent_node(analysis, node) && i < node->output_count;
             i++) {
            add_boundary_value(analysis, node->outputs[i], has_starts, part);
        }
    }
    return NNPAR_OK;
}

nnpar_status np_find_largest_partition(nnpar_context *ctx, np_arena *arena,
                                       const np_analysis *analysis, const bool *on_host,
                                       np_partition *out)
{
    const nnpar_graph *graph = analysis->graph;
    node_stage *stages;
    double *cost;
    double total = 0;
    size_t best = 0;
    bool is_all_on_target = true;
    *out = (np_partition){0};
    NP_ARENA_NEW(ctx, arena, stages, graph->node_count);
    NP_ARENA_NEW(ctx, arena, cost, graph->node_count + 1);
    NP_ARENA_NEW(ctx, arena, out->has_node, graph->node_count);
    for (size_t n = 0; n < graph->node_count; n++) {
        stages[n] = find_stage(analysis, on_host, stages, graph->nodes[n]);
        if (stages[n].is_data_dependent) {
            double node_cost = estimate_cost(analysis, graph->nodes[n]);
            total += node_cost;
            cost[stages[n].stage] += on_host[n] ? 0 : node_cost;
            best = cost[stages[n].stage] > cost[best] ? stages[n].stage : best;
            is_all_on_target = is_all_on_target && !on_host[n];
        }
    }
    for (size_t n = 0; n < graph->node_count; n++) {
        out->has_node[n] = stages[n].stage == best && stages[n].is_data_dependent && !on_host[n];
        out->node_count += out->has_node[n];
    }
    out->cost_fraction = total > 0 ? cost[best] / total : 1;
    return is_all_on_target ? NNPAR_OK : find_boundary_values(ctx, arena, analysis, best > 0, out);
}

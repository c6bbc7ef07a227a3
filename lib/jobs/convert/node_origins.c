/* Maps the nodes of a derived graph to the nodes of an ancestor graph. */
#include "jobs/convert/retarget.h"

/* A node that a pass inserted inherits the origin of its first consumer. */
static const nnpar_node *find_node_origin(const nnpar_node *node, const nnpar_node *const *origins)
{
    const nnpar_value *first_output = np_node_get_first_output(node);
    if (node->source || !first_output) {
        return node->source;
    }
    if (first_output->source && first_output->source->producer) {
        return first_output->source->producer;
    }
    return first_output->consumer_count > 0 ? origins[first_output->consumers[0]->index] : nullptr;
}

nnpar_status np_trace_nodes(nnpar_context *ctx, np_arena *arena, const nnpar_graph *graph,
                            const nnpar_graph *ancestor, const nnpar_node ***out)
{
    const nnpar_node **traced;
    NP_ARENA_NEW(ctx, arena, traced, graph->node_count);
    for (size_t n = 0; n < graph->node_count; n++) {
        traced[n] = graph->nodes[n];
    }
    for (const nnpar_graph *step = graph; step != ancestor; step = step->source) {
        const nnpar_node **origins;
        NP_ARENA_NEW(ctx, arena, origins, step->node_count);
        for (size_t n = step->node_count; n-- > 0;) {
            origins[n] = find_node_origin(step->nodes[n], origins);
        }
        for (size_t n = 0; n < graph->node_count; n++) {
            traced[n] = traced[n] ? origins[traced[n]->index] : nullptr;
        }
    }
    *out = traced;
    return NNPAR_OK;
}

/* Finalizes a graph: topological sort, consumer lists and the check for undefined values. */
#include "core/cleanup.h"
#include "graph/edit.h"

static nnpar_status resolve_undefined_values(nnpar_context *ctx, nnpar_graph *graph,
                                             bool may_capture)
{
    for (size_t i = 0; i < graph->value_count; i++) {
        nnpar_value *value = graph->values[i];
        if (value->role != NP_UNDEFINED_VALUE) {
            continue;
        }
        if (!may_capture) {
            np_set_message(ctx,
                           "tensor '%s' is undefined: expected an input, initializer or node "
                           "output of that name; if the graph was edited or cut, export it again",
                           value->name);
            return value->consumer_count > 0
                       ? np_add_node_context(ctx, value->consumers[0], NNPAR_MALFORMED)
                       : NNPAR_MALFORMED;
        }
        value->role = NP_CAPTURED;
    }
    return NNPAR_OK;
}

/* Counts each value's consumers, and also stores them if `consumers` is allocated. */
static void collect_consumers(nnpar_graph *graph)
{
    for (size_t i = 0; i < graph->value_count; i++) {
        graph->values[i]->consumer_count = 0;
    }
    for (size_t n = 0; n < graph->node_count; n++) {
        const nnpar_node *node = graph->nodes[n];
        for (size_t i = 0; i < node->read_count; i++) {
            nnpar_value *value = node->inputs[i] ? graph->values[node->inputs[i]->index] : nullptr;
            if (value && value->consumers) {
                value->consumers[value->consumer_count] = node;
            }
            if (value) {
                value->consumer_count++;
            }
        }
    }
}

typedef struct {
    size_t next_input;
    bool entered;
    bool finished;
} visit_state;

typedef struct {
    nnpar_graph *graph;
    visit_state *visits;
    nnpar_node **stack;
    nnpar_node **sorted;
    size_t sorted_count;
} topological_sort;

/* Appends `root` after its dependencies. Iterative, since deep graphs would overflow the stack. */
static nnpar_status visit_depth_first(nnpar_context *ctx, topological_sort *sort, nnpar_node *root)
{
    size_t depth = 0;
    sort->stack[depth++] = root;
    while (depth > 0) {
        nnpar_node *node = sort->stack[depth - 1];
        visit_state *state = &sort->visits[node->index];
        state->entered = true;
        if (state->next_input == node->read_count) {
            state->finished = true;
            sort->sorted[sort->sorted_count++] = node;
            depth--;
            continue;
        }
        const nnpar_value *input = node->inputs[state->next_input++];
        const nnpar_node *producer = input ? input->producer : nullptr;
        if (!producer || sort->visits[producer->index].finished) {
            continue;
        }
        if (sort->visits[producer->index].entered) {
            return np_add_node_context(
                ctx, node,
                NP_FAIL(
                    ctx, NNPAR_MALFORMED,
                    "the graph has a cycle through '%s'; nodes must form a directed acyclic graph",
                    input->name));
        }
        sort->stack[depth++] = sort->graph->nodes[producer->index];
    }
    return NNPAR_OK;
}

/* Nodes that are already in topological order keep their order. */
static nnpar_status sort_nodes(nnpar_context *ctx, nnpar_graph *graph)
{
    NP_CLEANUP(np_arena_clear) np_arena scratch = {};
    topological_sort sort = {.graph = graph};
    NP_ARENA_NEW(ctx, &scratch, sort.visits, graph->node_count);
    NP_ARENA_NEW(ctx, &scratch, sort.stack, graph->node_count);
    NP_ARENA_NEW(ctx, &scratch, sort.sorted, graph->node_count);
    for (size_t i = 0; i < graph->node_count; i++) {
        if (!sort.visits[i].finished) {
            NP_TRY(visit_depth_first(ctx, &sort, graph->nodes[i]));
        }
    }
    for (size_t i = 0; i < sort.sorted_count; i++) {
        graph->nodes[i] = sort.sorted[i];
        graph->nodes[i]->index = i;
    }
    return NNPAR_OK;
}

static nnpar_status list_inputs(nnpar_context *ctx, nnpar_graph *graph)
{
    NP_ARENA_NEW(ctx, &graph->arena, graph->inputs, graph->listed_input_count);
    for (size_t i = 0; i < graph->listed_input_count; i++) {
        if (graph->listed_inputs[i].value->role == NP_INPUT) {
            graph->inputs[graph->input_count++] = graph->listed_inputs[i].value;
        }
    }
    return NNPAR_OK;
}

nnpar_status np_graph_finish(nnpar_context *ctx, nnpar_graph *graph, bool may_capture)
{
    NP_TRY(sort_nodes(ctx, graph));
    collect_consumers(graph);
    for (size_t i = 0; i < graph->value_count; i++) {
        NP_ARENA_NEW(ctx, &graph->arena, graph->values[i]->consumers,
                     graph->values[i]->consumer_count);
    }
    collect_consumers(graph);
    for (size_t i = 0; i < graph->node_count; i++) {
        nnpar_node *node = graph->nodes[i];
        node->opset = nnpar_graph_opset(graph, np_is_channels_last(node) ? "" : node->domain);
    }
    NP_TRY(resolve_undefined_values(ctx, graph, may_capture));
    return list_inputs(ctx, graph);
}

/* Finds the nodes that no compared layer verifies. */
#include "compare/result/coverage.h"
#include "core/cleanup.h"

typedef struct {
    const nnpar_layer *layer; /* if it was dumped */
    bool is_data;
    bool is_needed; /* its elements reach an output */
    size_t visit;
} value_mark;

typedef struct {
    np_arena arena;
    value_mark *marks;
    const nnpar_value **queue;
    size_t visit;
    bool *unverified;
} coverage_state;

static void mark_data_nodes(const nnpar_graph *graph, coverage_state *state)
{
    for (size_t i = 0; i < graph->input_count; i++) {
        state->marks[graph->inputs[i]->index].is_data = true;
    }
    for (size_t n = 0; n < graph->node_count; n++) {
        const nnpar_node *node = graph->nodes[n];
        bool is_data = false;
        for (size_t i = 0; i < node->read_count; i++) {
            is_data |= node->inputs[i] && state->marks[node->inputs[i]->index].is_data;
        }
        is_data &= !np_node_has_flag(node, NP_READS_SHAPE);
        state->unverified[n] = is_data;
        for (size_t i = 0; i < node->output_count; i++) {
            if (node->outputs[i]) {
                state->marks[node->outputs[i]->index].is_data = is_data;
            }
        }
    }
}

/* A node that no output depends on needs no verification. */
static void exclude_dead_nodes(const nnpar_graph *graph, coverage_state *state)
{
    for (size_t n = graph->node_count; n-- > 0;) {
        const nnpar_node *node = graph->nodes[n];
        bool is_needed = false;
        for (size_t i = 0; i < node->output_count; i++) {
            const nnpar_value *output = node->outputs[i];
            is_needed |= output && (output->is_output || state->marks[output->index].is_needed);
        }
        state->unverified[n] &= is_needed;
        for (size_t i = 0; state->unverified[n] && i < node->read_count; i++) {
            if (node->inputs[i]) {
                state->marks[node->inputs[i]->index].is_needed = true;
            }
        }
    }
}

/* Marks the nodes between `end` and the upstream dumped tensors as verified. Returns their count.
 */
static size_t mark_region_verified(coverage_state *state, const nnpar_value *end,
                                   bool through_unchecked)
{
    size_t count = 0;
    state->visit++;
    state->queue[count++] = end;
    for (size_t next = 0; next < count; next++) {
        const nnpar_node *node = state->queue[next]->producer;
        state->unverified[node->index] = false;
        for (size_t i = 0; i < node->read_count; i++) {
            const nnpar_value *input = node->inputs[i];
            value_mark *mark = input && input->producer ? &state->marks[input->index] : nullptr;
            if (mark && mark->is_data && mark->visit != state->visit &&
                (!mark->layer ||
                 (through_unchecked && mark->layer->state == NNPAR_LAYER_UNCHECKED))) {
                mark->visit = state->visit;
                state->queue[count++] = input;
            }
        }
    }
    return count;
}

static nnpar_status compute_coverage(nnpar_context *ctx, const nnpar_comparison *comparison,
                                     coverage_state *state)
{
    const nnpar_graph *graph = comparison->graph;
    NP_NEW(ctx, state->unverified, graph->node_count);
    NP_ARENA_NEW(ctx, &state->arena, state->marks, graph->value_count);
    NP_ARENA_NEW(ctx, &state->arena, state->queue, graph->value_count);
    mark_data_nodes(graph, state);
    exclude_dead_nodes(graph, state);
    for (size_t i = 0; i < comparison->layer_count; i++) {
        const nnpar_layer *layer = &comparison->layers[i].layer;
        state->marks[layer->value->index].layer = layer;
    }
    for (size_t i = 0; i < comparison->layer_count; i++) {
        const nnpar_layer *layer = &comparison->layers[i].layer;
        bool is_tested = layer->state != NNPAR_LAYER_UNCHECKED && layer->value->producer;
        /* A larger `span` means that the layer's region includes a skipped tensor. */
        if (is_tested && mark_region_verified(state, layer->value, false) < layer->span) {
            mark_region_verified(state, layer->value, true);
        }
    }
    return NNPAR_OK;
}

static nnpar_status mark_unverified_nodes(nnpar_context *ctx, const nnpar_comparison *comparison,
                                          bool *unverified)
{
    for (size_t i = 0; i < comparison->sample_count; i++) {
        const nnpar_comparison *sample = comparison->samples[i].comparison;
        if (!np_is_sample_superseded(comparison, sample)) {
            NP_TRY(mark_unverified_nodes(ctx, sample, unverified));
        }
    }
    /* If there is a finding, the report covers only one stage. An inconclusive stage counts only if
     * it is the shown one, whose layers and samples `comparison` has. */
    for (size_t i = 0; comparison->finding_count == 0 && i < comparison->stage_count; i++) {
        if (np_is_target_verified(comparison->stages[i].comparison)) {
            NP_TRY(mark_unverified_nodes(ctx, comparison->stages[i].comparison, unverified));
        }
    }
    if (comparison->sample_count > 0) {
        return NNPAR_OK;
    }
    coverage_state state = {0};
    nnpar_status status =
        comparison->unverified ? NNPAR_OK : compute_coverage(ctx, comparison, &state);
    const bool *node_flags = comparison->unverified ? comparison->unverified : state.unverified;
    for (size_t n = 0; status == NNPAR_OK && n < comparison->graph->node_count; n++) {
        unverified[n] |= node_flags[n];
    }
    np_arena_clear(&state.arena);
    np_free(state.unverified);
    return status;
}

nnpar_status np_find_unverified_nodes(nnpar_context *ctx, const nnpar_comparison *comparison,
                                      bool **out)
{
    NP_AUTO_FREE bool *unverified = nullptr;
    *out = nullptr;
    NP_NEW(ctx, unverified, comparison->graph->node_count);
    NP_TRY(mark_unverified_nodes(ctx, comparison, unverified));
    *out = NP_STEAL(unverified);
    return NNPAR_OK;
}

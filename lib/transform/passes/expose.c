/* Adds intermediate tensors as graph outputs, so that any runtime can write a dump. */
#include "graph/name_lookup.h"
#include "transform/edit/declare_io.h"

#include <string.h>

typedef struct {
    np_rewriter rw;
    np_io_analysis io_analysis;
    bool *exposed; /* indexed by value */
} expose_state;

static void expose_value(expose_state *state, const nnpar_value *value)
{
    if (value && !value->is_output && !state->exposed[value->index]) {
        np_declaration declared = np_infer_io_declaration(&state->rw, &state->io_analysis, value);
        np_add_output(&state->rw, value->name, &declared);
        state->exposed[value->index] = true;
    }
}

static void expose_by_name(expose_state *state, const char *name)
{
    np_rewriter *rw = &state->rw;
    const nnpar_value *value;
    const nnpar_node *node;
    if (!np_rewriter_check(rw, np_find_node_or_value(rw->ctx, rw->source, name, &value, &node))) {
        return;
    }
    expose_value(state, value);
    for (size_t i = 0; !value && i < node->output_count; i++) {
        expose_value(state, node->outputs[i]);
    }
}

/* Excludes unused outputs, such as Dropout's mask, which runtimes may not compute. */
static bool is_layer(const expose_state *state, const nnpar_value *value)
{
    const np_value_info *info =
        &np_get_completed_analysis(&state->io_analysis)->values[value->index];
    return info->origin == NP_FROM_DATA && !info->value && value->consumer_count > 0 &&
           !value->is_output;
}

/* Whether a dump of `value` can be compared with the original graph: it has the same name, and the
 * same axis order except for the channel axis. */
static bool is_comparable(const nnpar_graph *graph, const nnpar_value *value)
{
    np_permutation order;
    const nnpar_value *source = np_trace_value(graph, value, nullptr, &order);
    np_permutation last = np_make_channels_last_permutation(NP_MAX(order.rank, 2));
    np_permutation first = np_invert_permutation(&last);
    return source && strcmp(source->name, value->name) == 0 &&
           (order.rank == 0 || np_is_same_permutation(&order, &last) ||
            np_is_same_permutation(&order, &first));
}

typedef struct {
    const char *reason;
    const nnpar_value *first;
    size_t count;
} omission;

static void record_omission(omission *omitted, const nnpar_value *value)
{
    if (omitted->count++ == 0) {
        omitted->first = value;
    }
}

static void note_omission(np_rewriter *rw, const omission *omitted)
{
    if (omitted->first) {
        np_add_note(rw, NNPAR_NOTE_LEFT, omitted->first->producer,
                    "not exposed: %zu tensor%s %s, starting at '%s'", omitted->count,
                    np_get_plural_suffix(omitted->count), omitted->reason, omitted->first->name);
    }
}

static void expose_all_layers(expose_state *state)
{
    np_rewriter *rw = &state->rw;
    const bool *depends_on_input = np_find_input_dependent_values(rw);
    omission untyped = {"whose type or rank can't be inferred"};
    omission unmatched = {"with no equivalent in the original model"};
    for (size_t n = 0; depends_on_input && n < rw->source->node_count; n++) {
        const nnpar_node *node = rw->source->nodes[n];
        for (size_t i = 0; i < node->output_count; i++) {
            const nnpar_value *value = node->outputs[i];
            if (!value || !depends_on_input[value->index] || !is_layer(state, value)) {
                continue;
            }
            const np_value_info *info =
                &np_get_completed_analysis(&state->io_analysis)->values[value->index];
            if (info->dtype == NNPAR_DTYPE_UNDEFINED || info->shape.rank == NP_UNKNOWN_RANK) {
                record_omission(&untyped, value);
            } else if (!is_comparable(rw->source, value)) {
                record_omission(&unmatched, value);
            } else {
                expose_value(state, value);
            }
        }
    }
    note_omission(rw, &untyped);
    note_omission(rw, &unmatched);
}

nnpar_status nnpar_pass_expose(nnpar_context *ctx, const nnpar_graph *graph,
                               const char *const *names, size_t count, nnpar_graph **out)
{
    NP_BEGIN(ctx, out, graph && (names || count == 0));
    expose_state state = {0};
    np_rewriter *rw = &state.rw;
    np_rewriter_begin(ctx, graph, rw);
    state.exposed = np_rewriter_alloc(rw, graph->value_count, sizeof *state.exposed);
    if (state.exposed && np_analyze_io(rw, &state.io_analysis)) {
        for (size_t i = 0; i < count && rw->status == NNPAR_OK; i++) {
            expose_by_name(&state, names[i]);
        }
        if (count == 0) {
            expose_all_layers(&state);
        }
        size_t added_count = rw->output_count - graph->output_count;
        np_add_note(rw, NNPAR_NOTE_CHANGE, nullptr, "exposed %zu intermediate tensor%s",
                    added_count, np_get_plural_suffix(added_count));
        np_record_io_layouts(rw);
        np_copy_all_nodes(rw);
    }
    np_io_analysis_clear(&state.io_analysis);
    return np_prefix_path(ctx, graph->model.path, np_rewriter_finish(rw, out));
}

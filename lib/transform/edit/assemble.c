/* Finishes a rewrite: resolves aliases, eliminates dead nodes and builds the graph. */
#include "graph/edit.h"
#include "transform/edit/removed_inputs.h"
#include "transform/edit/rewriter.h"
#include "transform/edit/tensor_mapping.h"

#include <string.h>

/* From this version on, an initializer need not be listed as an input. */
static constexpr int64_t ir_with_unlisted_constants = 4;

static np_pending_value *resolve_alias(np_rewriter *rw, const char *name)
{
    np_pending_value *value = np_rewriter_get_value(rw, name);
    while (value->alias_target) {
        value = value->alias_target;
    }
    return value;
}

static const char *get_final_name(np_rewriter *rw, const char *name)
{
    const np_pending_value *value = name ? resolve_alias(rw, name) : nullptr;
    if (!value) {
        return nullptr;
    }
    return value->final_name ? value->final_name : value->name;
}

static size_t count_captures(const np_pending_node *pending)
{
    return pending->is_copy ? pending->source->read_count - pending->source->input_count : 0;
}

static const char *get_input_or_capture_name(const np_pending_node *pending, size_t index)
{
    return index < pending->input_count
               ? pending->inputs[index]
               : pending->source
                     ->inputs[pending->source->input_count + index - pending->input_count]
                     ->name;
}

static void record_producers_and_pins(np_rewriter *rw)
{
    for (size_t i = 0; i < rw->input_count; i++) {
        np_rewriter_get_value(rw, rw->inputs[i].name)->is_input = true;
    }
    for (size_t i = 0; i < rw->output_count; i++) {
        np_rewriter_get_value(rw, rw->outputs[i].name)->is_pinned = true;
    }
    for (size_t n = 0; n < rw->node_count; n++) {
        np_pending_node *pending = rw->nodes[n];
        for (size_t i = 0; i < pending->output_count; i++) {
            if (pending->outputs[i]) {
                np_rewriter_get_value(rw, pending->outputs[i])->producer = pending;
            }
        }
        for (size_t i = 0; i < count_captures(pending); i++) {
            np_rewriter_get_value(rw, get_input_or_capture_name(pending, pending->input_count + i))
                ->is_pinned = true;
        }
    }
}

/* Renames the target of a pinned alias if its name is free to change; otherwise adds an Identity.
 */
static void materialize_alias(np_rewriter *rw, np_pending_value *alias)
{
    np_pending_value *original = resolve_alias(rw, alias->name);
    if (original->producer && !original->constant && !original->is_pinned && !original->is_input) {
        original->final_name = alias->name;
        original->is_pinned = true;
        return;
    }
    alias->alias_target = nullptr;
    alias->producer = NP_ADD_NODE(rw, "Identity", alias->name, original->name);
    alias->producer->outputs[0] = alias->name;
}

static void mark_live_values(np_rewriter *rw)
{
    size_t read_count = rw->output_count;
    for (size_t n = 0; n < rw->node_count; n++) {
        read_count += rw->nodes[n]->input_count + count_captures(rw->nodes[n]);
    }
    np_pending_value **stack = np_rewriter_alloc(rw, read_count, sizeof *stack);
    size_t depth = 0;
    for (size_t i = 0; stack && i < rw->output_count; i++) {
        np_pending_value *output = resolve_alias(rw, rw->outputs[i].name);
        if (!output->is_live) {
            output->is_live = true;
            stack[depth++] = output;
        }
    }
    while (depth > 0) {
        const np_pending_value *value = stack[--depth];
        np_pending_node *pending = value->is_input || value->constant ? nullptr : value->producer;
        if (!pending || pending->is_live) {
            continue;
        }
        pending->is_live = true;
        for (size_t i = 0; i < pending->input_count + count_captures(pending); i++) {
            np_pending_value *read = get_input_or_capture_name(pending, i)
                                         ? resolve_alias(rw, get_input_or_capture_name(pending, i))
                                         : nullptr;
            if (!read) {
                continue;
            }
            read->read_count++;
            if (!read->is_live) {
                read->is_live = true;
                stack[depth++] = read;
            }
        }
    }
}

static bool is_redefined(const np_pending_value *value)
{
    return value->is_input || value->constant || value->alias_target;
}

/* Renames the outputs of a live node that are now defined as an input, constant or alias. */
static void rename_redefined_outputs(np_rewriter *rw, np_pending_node *pending)
{
    for (size_t i = 0; i < pending->output_count && pending->is_live; i++) {
        const np_pending_value *value =
            pending->outputs[i] ? np_rewriter_get_value(rw, pending->outputs[i]) : nullptr;
        if (value && is_redefined(value)) {
            pending->outputs[i] = np_make_unique_name(rw, pending->outputs[i], "unused");
        }
    }
}

static void resolve_names_and_liveness(np_rewriter *rw)
{
    record_producers_and_pins(rw);
    for (size_t i = 0; i < rw->value_count; i++) {
        if (rw->values[i]->alias_target && rw->values[i]->is_pinned) {
            materialize_alias(rw, rw->values[i]);
        }
    }
    mark_live_values(rw);
    /* This scan is sequential, whereas each lookup of a name may miss the cache. */
    bool needs_renaming = false;
    for (size_t i = 0; i < rw->value_count; i++) {
        const np_pending_value *value = rw->values[i];
        needs_renaming |= value->producer && is_redefined(value);
    }
    for (size_t n = 0; n < rw->node_count && needs_renaming; n++) {
        rename_redefined_outputs(rw, rw->nodes[n]);
    }
}

static nnpar_status copy_extra_bytes(np_rewriter *rw, nnpar_graph *graph, np_bytes from,
                                     np_bytes *to)
{
    *to = (np_bytes){0};
    return from.size > 0 && !rw->is_anonymous
               ? np_graph_copy_bytes(rw->ctx, graph, from.data, from.size, to)
               : NNPAR_OK;
}

static nnpar_status build_constant(np_rewriter *rw, nnpar_graph *graph,
                                   const np_pending_value *value)
{
    nnpar_value *added;
    if (value->constant) {
        return np_graph_add_initializer(rw->ctx, graph, value->name, value->constant,
                                        value->constant->dtype, &added);
    }
    const nnpar_value *source = nnpar_graph_find_value(rw->source, value->name);
    if (value->producer || !source || source->role != NP_INITIALIZER) {
        return NNPAR_OK;
    }
    NP_TRY(np_graph_add_initializer(rw->ctx, graph, value->name, source->initializer,
                                    source->declared->dtype, &added));
    return copy_extra_bytes(rw, graph, source->initializer_extras, &added->initializer_extras);
}

static nnpar_status build_input(np_rewriter *rw, nnpar_graph *graph, np_pending_io io)
{
    NP_TRY(copy_extra_bytes(rw, graph, io.declared.original, &io.declared.original));
    return np_graph_add_input(rw->ctx, graph, io.name, &io.declared);
}

static nnpar_status build_constants_and_inputs(np_rewriter *rw, nnpar_graph *graph)
{
    for (size_t i = 0; i < rw->value_count; i++) {
        if (rw->values[i]->is_live && !rw->values[i]->is_input) {
            NP_TRY(build_constant(rw, graph, rw->values[i]));
        }
    }
    for (size_t i = 0; i < rw->input_count; i++) {
        if (!rw->drops_unused_inputs || np_rewriter_get_value(rw, rw->inputs[i].name)->is_live) {
            NP_TRY(build_input(rw, graph, rw->inputs[i]));
        }
    }
    /* An overridable initializer stays overridable if the pass did not change it. One that lost a
     * consumer may have been folded into a constant, which an override would not update. */
    bool optional = rw->source->model.ir_version >= ir_with_unlisted_constants;
    for (size_t i = 0; optional && i < rw->source->listed_input_count; i++) {
        const np_graph_io *io = &rw->source->listed_inputs[i];
        const nnpar_value *kept = nnpar_graph_find_value(graph, io->value->name);
        if (kept && kept->initializer && kept->initializer == io->value->initializer &&
            np_rewriter_get_value(rw, kept->name)->read_count >= io->value->consumer_count) {
            NP_TRY(build_input(rw, graph, (np_pending_io){kept->name, *io->declared}));
        }
    }
    return NNPAR_OK;
}

static nnpar_status build_node(np_rewriter *rw, nnpar_graph *graph, np_pending_node *pending)
{
    for (size_t i = 0; i < pending->input_count; i++) {
        pending->inputs[i] = get_final_name(rw, pending->inputs[i]);
    }
    for (size_t i = 0; i < pending->output_count; i++) {
        pending->outputs[i] = get_final_name(rw, pending->outputs[i]);
    }
    np_node_spec spec = {pending->op_type,     pending->name,        pending->domain,
                         pending->inputs,      pending->input_count, pending->outputs,
                         pending->output_count};
    nnpar_node *node;
    NP_TRY(np_graph_add_node(rw->ctx, graph, &spec, &node));
    node->source = pending->source;
    for (size_t i = 0; i < pending->attribute_count; i++) {
        NP_TRY(np_node_copy_attribute(rw->ctx, graph, node, pending->attributes[i].name,
                                      &pending->attributes[i]));
    }
    if (nnpar_graph_opset(graph, node->domain) == 0) {
        NP_TRY(np_graph_add_opset(rw->ctx, graph, node->domain, 1));
    }
    if (pending->is_copy && pending->source->function &&
        strcmp(pending->domain, pending->source->domain) == 0) {
        node->function = np_graph_retain(pending->source->function);
        node->overload = pending->source->overload;
    }
    return pending->is_copy ? copy_extra_bytes(rw, graph, pending->source->extras, &node->extras)
                            : NNPAR_OK;
}

static nnpar_status build_model(np_rewriter *rw, nnpar_graph *graph)
{
    const nnpar_graph *source = rw->source;
    /* The strings and functions are borrowed: the graph retains its source. */
    graph->model =
        rw->is_anonymous ? (np_model){.ir_version = source->model.ir_version} : source->model;
    if (source->model.ir_version != 0) {
        graph->model.ir_version = NP_MAX(source->model.ir_version, ir_with_unlisted_constants);
    }
    np_metadata_entry *metadata;
    NP_ARENA_NEW(rw->ctx, &graph->arena, metadata, rw->metadata_count);
    graph->model.metadata = metadata;
    graph->model.metadata_count = rw->is_anonymous ? 0 : rw->metadata_count;
    for (size_t i = 0; i < graph->model.metadata_count; i++) {
        NP_ALLOCATED(rw->ctx, metadata[i].key,
                     np_arena_copy_string(rw->ctx, &graph->arena, rw->metadata[i].key));
        NP_ALLOCATED(rw->ctx, metadata[i].value,
                     np_arena_copy_string(rw->ctx, &graph->arena, rw->metadata[i].value));
    }
    for (size_t i = 0; i < source->opset_count; i++) {
        /* build_node() imports a channels-last domain again when a node uses it. */
        if (np_get_channels_last_rank(source->opsets[i].domain) == 0) {
            NP_TRY(np_graph_add_opset(rw->ctx, graph, source->opsets[i].domain,
                                      source->opsets[i].version));
            NP_TRY(copy_extra_bytes(rw, graph, source->opsets[i].extras,
                                    &graph->opsets[graph->opset_count - 1].extras));
        }
    }
    return copy_extra_bytes(rw, graph, source->extras, &graph->extras);
}

static nnpar_status build_lineage(np_rewriter *rw, nnpar_graph *graph)
{
    for (size_t i = 0; i < graph->value_count; i++) {
        const np_pending_value *pending_value = np_rewriter_get_value(rw, graph->values[i]->name);
        graph->values[i]->source = pending_value->source;
        if (pending_value->order) {
            NP_ALLOCATED(rw->ctx, graph->values[i]->order,
                         np_arena_copy(rw->ctx, &graph->arena, pending_value->order,
                                       sizeof *pending_value->order));
        }
    }
    NP_ARENA_NEW(rw->ctx, &graph->arena, graph->notes, rw->note_count);
    for (size_t i = 0; i < rw->note_count; i++) {
        graph->notes[i] = rw->notes[i];
        NP_ALLOCATED(rw->ctx, graph->notes[i].text,
                     np_arena_copy_string(rw->ctx, &graph->arena, rw->notes[i].text));
    }
    graph->note_count = rw->note_count;
    return rw->status;
}

static nnpar_status build_graph(np_rewriter *rw, nnpar_graph **out)
{
    NP_TRY(np_graph_new(rw->ctx, rw->is_anonymous ? "graph" : rw->source->name, out));
    nnpar_graph *graph = *out;
    graph->source = np_graph_retain(rw->source);
    NP_TRY(build_model(rw, graph));
    NP_TRY(build_constants_and_inputs(rw, graph));
    for (size_t n = 0; n < rw->node_count; n++) {
        NP_TRY(rw->nodes[n]->is_live ? build_node(rw, graph, rw->nodes[n]) : NNPAR_OK);
    }
    for (size_t i = 0; i < rw->output_count; i++) {
        np_pending_io *io = &rw->outputs[i];
        NP_TRY(copy_extra_bytes(rw, graph, io->declared.original, &io->declared.original));
        NP_TRY(np_graph_add_output(rw->ctx, graph, io->name, &io->declared));
    }
    NP_TRY(np_graph_finish(rw->ctx, graph, false));
    NP_TRY(build_lineage(rw, graph));
    NP_TRY(np_index_holders(rw->ctx, graph));
    return np_note_removed_inputs(rw->ctx, graph);
}

nnpar_status np_rewriter_finish(np_rewriter *rw, nnpar_graph **out)
{
    *out = nullptr;
    if (rw->status == NNPAR_OK) {
        resolve_names_and_liveness(rw);
    }
    if (rw->status == NNPAR_OK && !np_rewriter_check(rw, build_graph(rw, out))) {
        nnpar_graph_free(*out);
        *out = nullptr;
    }
    np_tensors_free(rw->owned_tensors, rw->owned_tensor_count);
    np_free(rw->inputs);
    np_free(rw->outputs);
    np_free(rw->nodes);
    np_free(rw->values);
    np_free(rw->notes);
    np_free(rw->metadata);
    np_name_table_clear(&rw->value_names);
    np_name_table_clear(&rw->node_names);
    np_name_table_clear(&rw->name_counters);
    np_arena_clear(&rw->arena);
    return rw->status;
}

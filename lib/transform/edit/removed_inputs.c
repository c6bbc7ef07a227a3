/* Finds and reports the graph inputs that a pass removed. */
#include "transform/edit/removed_inputs.h"

static constexpr size_t max_listed_names = 4;

nnpar_status np_find_removed_inputs(nnpar_context *ctx, np_arena *arena, const nnpar_graph *before,
                                    const nnpar_graph *after, const nnpar_value ***out,
                                    size_t *count)
{
    bool *is_listed;
    NP_ARENA_NEW(ctx, arena, *out, before->listed_input_count);
    NP_ARENA_NEW(ctx, arena, is_listed, after->value_count);
    for (size_t i = 0; i < after->listed_input_count; i++) {
        is_listed[after->listed_inputs[i].value->index] = true;
    }
    *count = 0;
    for (size_t i = 0; i < before->listed_input_count; i++) {
        const nnpar_value *input = before->listed_inputs[i].value;
        const nnpar_value *kept = nnpar_graph_find_value(after, input->name);
        if (!kept || !is_listed[kept->index]) {
            (*out)[(*count)++] = input;
        }
    }
    return NNPAR_OK;
}

/* Appends the inputs that have `role`, truncating the list: old exporters list every weight. */
static void append_inputs(np_text *text, const nnpar_value *const *inputs, size_t input_count,
                          np_role role, const char *reason)
{
    size_t count = 0;
    for (size_t i = 0; i < input_count; i++) {
        if (inputs[i]->role == role && count++ < max_listed_names) {
            const char *separator = count > 1 ? ", " : text->data ? "; " : "";
            np_text_printf(text, "%s'%s'", separator, inputs[i]->name);
        }
    }
    if (count > max_listed_names) {
        np_text_printf(text, " and %zu more", count - max_listed_names);
    }
    if (count > 0) {
        np_text_printf(text, " %s%s", count == 1 ? "is no longer an input" : "are no longer inputs",
                       reason);
    }
}

nnpar_status np_note_removed_inputs(nnpar_context *ctx, nnpar_graph *graph)
{
    const nnpar_value **inputs;
    size_t count;
    NP_TRY(np_find_removed_inputs(ctx, &graph->arena, graph->source, graph, &inputs, &count));
    if (count == 0) {
        return NNPAR_OK;
    }
    nnpar_note *notes;
    NP_ARENA_NEW(ctx, &graph->arena, notes, graph->note_count + 1);
    np_text text = {.ctx = ctx};
    append_inputs(&text, inputs, count, NP_INPUT, "");
    append_inputs(&text, inputs, count, NP_INITIALIZER,
                  " (a default value is now constant or unused, and can't be overridden)");
    const char *message =
        text.status == NNPAR_OK ? np_arena_copy_string(ctx, &graph->arena, text.data) : nullptr;
    np_free(text.data);
    if (!message) {
        return np_get_allocation_status(ctx);
    }
    for (size_t i = 0; i < graph->note_count; i++) {
        notes[i] = graph->notes[i];
    }
    notes[graph->note_count++] = (nnpar_note){sizeof *notes, NNPAR_NOTE_PORT, nullptr, message};
    graph->notes = notes;
    return NNPAR_OK;
}

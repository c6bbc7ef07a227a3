/* Formats the notes of graph passes. */
#include "report/notes.h"

#include <string.h>

constexpr int MAX_LISTED = 12;
constexpr size_t max_repetition_count = 3;

static const struct {
    const char *key;
    const char *heading;
} kinds[] = {
    [NNPAR_NOTE_CHANGE] = {"change", "Changes"},
    [NNPAR_NOTE_LEFT] = {"left", "Unchanged"},
    [NNPAR_NOTE_AXES] = {"axes", "Axes"},
    [NNPAR_NOTE_TRANSPOSE] = {"transpose", "Why Transposes remain"},
    [NNPAR_NOTE_PORT] = {"port", "Inputs and outputs"},
};

static void append_note(np_text *text, const nnpar_note *note)
{
    np_text_printf(text, "  ");
    if (note->node) {
        np_text_append_name(text, np_node_get_label(note->node), 0);
        np_text_printf(text, " (");
        np_text_append_name(text, note->node->op_type, 0);
        np_text_printf(text, "): ");
    }
    np_text_append_name(text, note->text, 0);
    np_text_printf(text, "\n");
}

static size_t count_equal_texts(const nnpar_note *const *notes, size_t count, const char *text)
{
    size_t match_count = 0;
    for (size_t i = 0; i < count; i++) {
        match_count += strcmp(notes[i]->text, text) == 0;
    }
    return match_count;
}

void np_text_append_notes(np_text *text, const nnpar_note *const *notes, size_t count,
                          nnpar_note_kind kind, unsigned flags)
{
    const nnpar_note *listed[MAX_LISTED];
    size_t listed_count = 0;
    size_t match_count = 0;
    for (size_t i = 0; i < count; i++) {
        match_count += notes[i]->kind == kind;
    }
    if (match_count > 0) {
        np_text_printf(text, "%s:\n", kinds[kind].heading);
    }
    bool lists_all = flags & NNPAR_REPORT_FULL || match_count <= MAX_LISTED;
    for (size_t i = 0; i < count && listed_count < MAX_LISTED; i++) {
        /* Repetitions of one text must not hide the others. */
        if (notes[i]->kind == kind && lists_all) {
            append_note(text, notes[i]);
        } else if (notes[i]->kind == kind &&
                   count_equal_texts(listed, listed_count, notes[i]->text) < max_repetition_count) {
            append_note(text, notes[i]);
            listed[listed_count++] = notes[i];
        }
    }
    if (!lists_all) {
        np_text_printf(text, "  and %zu more (--all lists them)\n", match_count - listed_count);
    }
}

void np_json_write_notes(np_json *json, const nnpar_note *const *notes, size_t count)
{
    np_json_open(json, "notes", '[');
    for (size_t i = 0; i < count; i++) {
        const nnpar_node *node = notes[i]->node;
        np_json_open(json, nullptr, '{');
        np_json_write_string(json, "kind", kinds[notes[i]->kind].key);
        np_json_write_string(json, "node", node ? np_node_get_label(node) : nullptr);
        np_json_write_string(json, "op", node ? node->op_type : nullptr);
        np_json_write_string(json, "text", notes[i]->text);
        np_json_close(json, '}');
    }
    np_json_close(json, ']');
}

size_t np_count_transposes(const nnpar_graph *graph)
{
    size_t count = 0;
    for (size_t i = 0; i < graph->node_count; i++) {
        count += np_node_is_op(graph->nodes[i], "Transpose");
    }
    return count;
}

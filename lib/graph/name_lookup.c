#include "graph/name_lookup.h"

#include <string.h>

enum {
    MAX_COMPARED_LENGTH = 128
};

static int to_ascii_lower(char c)
{
    return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c;
}

/* Exporters' names differ most at their ends. */
static const char *get_name_suffix(const char *name)
{
    size_t length = strlen(name);
    return name + length - NP_MIN(length, MAX_COMPARED_LENGTH);
}

/* Returns the case-insensitive edit distance from `query` to `name`, or to a substring of it if
 * `match_substring`. */
static size_t compute_edit_distance(const char *query, const char *name, bool match_substring)
{
    size_t row[MAX_COMPARED_LENGTH + 1] = {0};
    size_t length = strlen(name);
    for (size_t j = 0; j <= length; j++) {
        row[j] = match_substring ? 0 : j;
    }
    for (; *query; query++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= length; j++) {
            size_t replaced = diagonal + (to_ascii_lower(*query) != to_ascii_lower(name[j - 1]));
            diagonal = row[j];
            row[j] = NP_MIN(replaced, NP_MIN(row[j], row[j - 1]) + 1);
        }
    }
    size_t min_distance = row[length];
    for (size_t j = 0; match_substring && j < length; j++) {
        min_distance = NP_MIN(min_distance, row[j]);
    }
    return min_distance;
}

void np_add_suggestion(np_suggestions *suggestions, const char *candidate)
{
    const char *query = get_name_suffix(suggestions->query);
    size_t substring_distance = compute_edit_distance(query, get_name_suffix(candidate), true);
    if (!query[0] || !candidate[0] || substring_distance > (strlen(query) + 1) / 3) {
        return;
    }
    size_t distance =
        4 * substring_distance + compute_edit_distance(query, get_name_suffix(candidate), false);
    size_t index = 0;
    for (; index < suggestions->count && suggestions->distances[index] <= distance; index++) {
        if (strcmp(suggestions->names[index], candidate) == 0) {
            return;
        }
    }
    if (index == NP_MAX_SUGGESTIONS) {
        return;
    }
    suggestions->count = NP_MIN(suggestions->count + 1, NP_MAX_SUGGESTIONS);
    for (size_t i = suggestions->count - 1; i > index; i--) {
        suggestions->names[i] = suggestions->names[i - 1];
        suggestions->distances[i] = suggestions->distances[i - 1];
    }
    suggestions->names[index] = candidate;
    suggestions->distances[index] = distance;
}

void np_text_append_suggestions(np_text *text, const np_suggestions *suggestions)
{
    for (size_t i = 0; i < suggestions->count; i++) {
        bool last = i + 1 == suggestions->count;
        const char *separator = last ? " or " : ", ";
        np_text_printf(text, "%s'%s'%s", i == 0 ? "; did you mean " : separator,
                       suggestions->names[i], last ? "?" : "");
    }
}

static bool has_name(const nnpar_graph *graph, const char *name)
{
    bool found = nnpar_graph_find_value(graph, name);
    for (size_t i = 0; !found && i < graph->node_count; i++) {
        found = strcmp(graph->nodes[i]->name, name) == 0;
    }
    return found;
}

/* Suggests nodes whose op_type equals the query. Used if no name is similar. */
static void suggest_by_type(const nnpar_graph *graph, np_suggestions *suggestions)
{
    for (size_t i = 0; i < graph->node_count && suggestions->count < NP_MAX_SUGGESTIONS; i++) {
        if (strcmp(graph->nodes[i]->op_type, suggestions->query) == 0) {
            suggestions->names[suggestions->count++] = np_node_get_label(graph->nodes[i]);
        }
    }
}

static nnpar_status reject_name(nnpar_context *ctx, const nnpar_graph *graph, const char *name)
{
    for (const nnpar_graph *ancestor = graph->source; ancestor; ancestor = ancestor->source) {
        if (has_name(ancestor, name)) {
            return NP_FAIL(ctx, NNPAR_INVALID_ARGUMENT,
                           "'%s' was removed by an earlier pass; expected a node or tensor of the "
                           "current graph",
                           name);
        }
    }
    np_suggestions suggestions = {.query = name};
    for (size_t i = 0; i < graph->node_count; i++) {
        np_add_suggestion(&suggestions, graph->nodes[i]->name);
    }
    for (size_t i = 0; i < graph->value_count; i++) {
        np_add_suggestion(&suggestions, graph->values[i]->name);
    }
    if (suggestions.count == 0) {
        suggest_by_type(graph, &suggestions);
    }
    np_text text = {.ctx = ctx};
    np_text_printf(&text, "the model has no node or tensor named '%s'", name);
    if (strchr(name, ',')) {
        np_text_printf(&text, "; pass each name separately, without commas");
    }
    np_text_append_suggestions(&text, &suggestions);
    return np_text_fail(&text, NNPAR_INVALID_ARGUMENT);
}

nnpar_status np_find_node_or_value(nnpar_context *ctx, const nnpar_graph *graph, const char *name,
                                   const nnpar_value **value, const nnpar_node **node)
{
    *value = nullptr;
    *node = nullptr;
    if (!name || !name[0]) {
        return NP_FAIL(ctx, NNPAR_INVALID_ARGUMENT, "node or tensor name must not be empty");
    }
    *value = nnpar_graph_find_value(graph, name);
    for (size_t i = 0; i < graph->node_count; i++) {
        if (strcmp(graph->nodes[i]->name, name) != 0) {
            continue;
        }
        if (*node && !*value) {
            return NP_FAIL(ctx, NNPAR_INVALID_ARGUMENT,
                           "several nodes are named '%s'; pass a tensor name instead", name);
        }
        *node = graph->nodes[i];
    }
    return *value || *node ? NNPAR_OK : reject_name(ctx, graph, name);
}

/* Builds a name map from API calls, or from a CSV-like file. */
#include "dumps/container/dump.h"

#include "core/cleanup.h"
#include "core/text.h"
#include "core/text_file.h"

#include <string.h>

constexpr size_t MAX_COLUMNS = 16;

/* In order of preference. A space matches any run of whitespace. */
static const char *const separators[] = {"\t", ";", ",", "|", "->", "=", " "};

static nnpar_status add_row(nnpar_context *ctx, nnpar_dump *dump, np_name_row row)
{
    const char **cells;
    NP_ARENA_NEW(ctx, &dump->arena, cells, row.cell_count);
    for (size_t i = 0; i < row.cell_count; i++) {
        NP_ALLOCATED(ctx, cells[i], np_arena_copy_string(ctx, &dump->arena, row.cells[i]));
    }
    row.cells = cells;
    NP_RESERVE(ctx, dump->names.rows, dump->names.count + 1);
    dump->names.rows[dump->names.count++] = row;
    return NNPAR_OK;
}

nnpar_status nnpar_dump_map_name(nnpar_context *ctx, nnpar_dump *dump, const char *dump_name,
                                 const char *model_name)
{
    NP_REQUIRE(ctx, dump && dump_name && model_name);
    /* Importers map either the item that they just added, or all items in order. */
    for (size_t i = 0; i < dump->count; i++) {
        if (strcmp(dump->items[dump->count - 1 - i].entry.name, dump_name) == 0 ||
            strcmp(dump->items[(dump->names.count + i) % dump->count].entry.name, dump_name) == 0) {
            return add_row(ctx, dump, (np_name_row){(const char *[]){dump_name, model_name}, 2});
        }
    }
    return NP_FAIL(ctx, NNPAR_INVALID_ARGUMENT,
                   "the dump has no tensor '%s'; `dump_name` must be the name of a dump entry",
                   dump_name);
}

/* Returns the length of a leading space, tab or no-break space, or 0. */
static size_t get_whitespace_length(const char *text)
{
    return *text == ' ' || *text == '\t' ? 1 : strncmp(text, "\xC2\xA0", 2) == 0 ? 2 : 0;
}

static char *trim_whitespace(char *text)
{
    while (get_whitespace_length(text)) {
        text += get_whitespace_length(text);
    }
    char *end = text;
    for (char *c = text; *c; c += NP_MAX(get_whitespace_length(c), 1)) {
        end = get_whitespace_length(c) ? end : c + 1;
    }
    *end = 0;
    return text;
}

static size_t get_separator_length(const char *text, const char *separator)
{
    if (*separator == ' ') {
        return get_whitespace_length(text);
    }
    return strncmp(text, separator, strlen(separator)) == 0 ? strlen(separator) : 0;
}

/* Copies the cell at `*cursor` to `cell`, unquoted. Returns false for an unterminated quote. */
static bool parse_cell(const char **cursor, const char *separator, char *cell)
{
    const char *c = *cursor;
    while (*c == ' ') {
        c++;
    }
    char quote = (char)(*c == '"' || *c == '\'' ? *c++ : 0);
    for (; *c && (quote || !get_separator_length(c, separator)); c++) {
        if (*c == quote && c[1] != quote) {
            quote = 0;
        } else {
            c += *c == quote;
            *cell++ = *c;
        }
    }
    *cell = 0;
    *cursor = c + get_separator_length(c, separator);
    return !quote;
}

/* Stores the cells of `line` in `cell_buffer`. Returns false for an unterminated quote. */
static bool split_line(const char *line, const char *separator, char *cell_buffer, np_name_row *row)
{
    bool is_terminated = true;
    size_t nonempty_count = 0;
    for (row->cell_count = 0; *line && row->cell_count < MAX_COLUMNS;) {
        is_terminated &= parse_cell(&line, separator, cell_buffer);
        char *next = cell_buffer + strlen(cell_buffer) + 1;
        const char *cell = trim_whitespace(cell_buffer);
        row->cells[row->cell_count] = cell;
        row->cell_count += *cell || (*separator != ' ' && *separator != '\t');
        nonempty_count = *cell ? row->cell_count : nonempty_count;
        cell_buffer = next;
    }
    row->cell_count = nonempty_count;
    return is_terminated;
}

typedef struct {
    char **lines;
    size_t count;
    char *cell_buffer; /* large enough for the cells of any line */
} text_table;

static nnpar_status split_lines(nnpar_context *ctx, char *text, text_table *file)
{
    NP_NEW(ctx, file->cell_buffer, strlen(text) + MAX_COLUMNS + 1);
    while (*text) {
        NP_RESERVE(ctx, file->lines, file->count + 1);
        char *line = trim_whitespace(np_split_line(&text));
        file->lines[file->count++] = *line == '#' ? line + strlen(line) : line;
    }
    return NNPAR_OK;
}

/* Returns the first separator that splits at least half as many lines as the best one. */
static const char *choose_separator(const text_table *file)
{
    size_t split_counts[NP_COUNT(separators)] = {0};
    size_t max_split_count = 0;
    for (size_t i = 0; i < NP_COUNT(separators); i++) {
        for (size_t line = 0; line < file->count; line++) {
            np_name_row row = {(const char *[MAX_COLUMNS]){0}};
            split_line(file->lines[line], separators[i], file->cell_buffer, &row);
            split_counts[i] += row.cell_count > 1;
        }
        max_split_count = NP_MAX(max_split_count, split_counts[i]);
    }
    size_t chosen = 0;
    while (2 * split_counts[chosen] < max_split_count) {
        chosen++;
    }
    return max_split_count > 0 ? separators[chosen] : nullptr;
}

static nnpar_status add_rows(nnpar_context *ctx, nnpar_dump *dump, const char *path,
                             const text_table *file)
{
    const char *separator = choose_separator(file);
    if (!separator) {
        return NP_FAIL(ctx, NNPAR_MALFORMED,
                       "no line contains two names; expected the dump name and the model name, "
                       "separated by a comma");
    }
    np_name_row row = {(const char *[MAX_COLUMNS]){0}};
    NP_ALLOCATED(ctx, row.path, np_arena_copy_string(ctx, &dump->arena, path));
    for (row.line = 1; row.line <= file->count; row.line++) {
        if (!split_line(file->lines[row.line - 1], separator, file->cell_buffer, &row)) {
            return NP_FAIL(
                ctx, NNPAR_MALFORMED,
                "line %zu: unterminated quote; expected a closing quote on the same line",
                row.line);
        }
        if (row.cell_count > 0) {
            NP_TRY(add_row(ctx, dump, row));
        }
    }
    return NNPAR_OK;
}

nnpar_status nnpar_dump_load_names(nnpar_context *ctx, nnpar_dump *dump, const char *path)
{
    NP_REQUIRE(ctx, dump && path);
    size_t previous_row_count = dump->names.count;
    NP_CLEANUP(np_arena_clear) np_arena arena = {};
    char *text = nullptr;
    text_table file = {0};
    nnpar_status status = np_load_text(ctx, &arena, np_file_open, path, &text);
    if (status == NNPAR_OK) {
        status = split_lines(ctx, text, &file);
    }
    if (status == NNPAR_OK) {
        status = add_rows(ctx, dump, path, &file);
    }
    if (status != NNPAR_OK) {
        dump->names.count = previous_row_count;
    }
    np_free(file.lines);
    np_free(file.cell_buffer);

    return np_prefix_path(ctx, path, status);
}

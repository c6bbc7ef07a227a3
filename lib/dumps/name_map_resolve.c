/* Resolves a name map against a dump and a model: identifies its columns and validates its rows. */
#include "dumps/container/name_escape.h"
#include "dumps/pairing.h"

#include <string.h>

typedef struct {
    nnpar_context *ctx;
    const nnpar_graph *graph;
    np_pairing *pairing;
    np_name_table items;
    np_name_table nodes;     /* node name to the index of its first output */
    const np_name_row *rows; /* of the current file */
    size_t row_count;
    size_t dump_column;
    size_t model_column;
    bool *is_from_api; /* by item */
} map_resolver;

static const char *get_cell(const np_name_row *row, size_t column)
{
    return column < row->cell_count ? row->cells[column] : "";
}

/* `name` may be a file path, so leading directories and the extension are optional. */
static size_t find_item(const map_resolver *map, const char *name)
{
    char stem[NP_MESSAGE_SIZE];
    for (const char *rest = name; *rest; rest += *rest != 0) {
        size_t item = np_name_table_find(&map->items, rest);
        np_format(stem, sizeof stem, "%s", rest);
        char *dot = strrchr(stem, '.');
        if (item == NP_NONE && dot && np_get_name_stem_length(dot) > 1) {
            *dot = 0;
            item = np_name_table_find(&map->items, stem);
        }
        if (item != NP_NONE) {
            return item;
        }
        rest += strcspn(rest, "/\\");
    }
    return NP_NONE;
}

static size_t find_value(const map_resolver *map, const char *name)
{
    const nnpar_value *value = nnpar_graph_find_value(map->graph, name);
    return value ? value->index : np_name_table_find(&map->nodes, name);
}

static size_t count_known_names(const map_resolver *map, size_t dump_column, size_t model_column)
{
    size_t known_count = 0;
    for (size_t i = 0; i < map->row_count; i++) {
        known_count += find_item(map, get_cell(&map->rows[i], dump_column)) != NP_NONE;
        known_count += find_value(map, get_cell(&map->rows[i], model_column)) != NP_NONE;
    }
    return known_count;
}

static bool has_model_header(const map_resolver *map, size_t column)
{
    const char *header = get_cell(&map->rows[0], column);
    return find_value(map, header) == NP_NONE &&
           (np_find_ignore_case(header, "onnx") || np_find_ignore_case(header, "model"));
}

/* Returns false if swapping the two columns gives the same score. */
static bool choose_columns(map_resolver *map)
{
    size_t column_count = 2;
    for (size_t i = 0; i < map->row_count; i++) {
        column_count = NP_MAX(column_count, map->rows[i].cell_count);
    }
    size_t best_score = 0;
    for (size_t a = 0; a < column_count; a++) {
        for (size_t b = 0; b < column_count; b++) {
            size_t score = a == b ? 0 : 2 * count_known_names(map, a, b) + has_model_header(map, b);
            if (score > best_score) {
                best_score = score;
                map->dump_column = a;
                map->model_column = b;
            }
        }
    }
    size_t a = map->model_column;
    size_t b = map->dump_column;
    return best_score > 2 * count_known_names(map, a, b) + has_model_header(map, b);
}

/* A name map file overrides pairs from the API or from a sidecar. */
static void remove_api_pairs(const map_resolver *map, size_t item, size_t value)
{
    np_pairing *pairing = map->pairing;
    const size_t conflicts[] = {item, pairing->item_of_value[value]};
    for (size_t i = 0; i < NP_COUNT(conflicts); i++) {
        if (conflicts[i] != NP_NONE && map->is_from_api[conflicts[i]]) {
            pairing->item_of_value[pairing->value_of_item[conflicts[i]]] = NP_NONE;
            pairing->value_of_item[conflicts[i]] = NP_NONE;
            map->is_from_api[conflicts[i]] = false;
        }
    }
}

static nnpar_status pair_row(const map_resolver *map, const np_name_row *row, size_t item,
                             size_t value)
{
    const char *dump_name = get_cell(row, map->dump_column);
    const char *model_name = get_cell(row, map->model_column);
    if (item == NP_AMBIGUOUS || value == NP_AMBIGUOUS) {
        return NP_FAIL(map->ctx, NNPAR_MALFORMED,
                       "several %s are named '%s'; a mapped name must be unique",
                       item == NP_AMBIGUOUS ? "dumped tensors" : "nodes",
                       item == NP_AMBIGUOUS ? dump_name : model_name);
    }
    if (value == NP_NONE) {
        return NP_FAIL(map->ctx, NNPAR_MALFORMED,
                       "the model has no tensor or node '%s', to which '%s' is mapped; "
                       "the --all option of info lists the names",
                       model_name, dump_name);
    }
    np_pairing *pairing = map->pairing;
    if (row->path) {
        remove_api_pairs(map, item, value);
    }
    bool is_item_paired = pairing->value_of_item[item] != NP_NONE;
    if (pairing->value_of_item[item] != value &&
        (is_item_paired || pairing->item_of_value[value] != NP_NONE)) {
        return NP_FAIL(map->ctx, NNPAR_MALFORMED,
                       "'%s' is mapped twice; the name map must be one-to-one, so remove one entry",
                       is_item_paired ? dump_name : model_name);
    }
    np_pair_item(pairing, item, value, NP_BY_MAP);
    map->is_from_api[item] = !row->path;
    return NNPAR_OK;
}

static nnpar_status add_warning(const map_resolver *map, const char *warning)
{
    const char *previous_warning = map->pairing->map_warning;
    NP_ALLOCATED(map->ctx, map->pairing->map_warning,
                 np_arena_format(map->ctx, &map->pairing->arena,
                                 "%s%s" NP_PRIVATE("%s")
                                 ": %s",
                                 previous_warning ? previous_warning : "",
                                 previous_warning ? "; " : "", map->rows[0].path, warning));
    return NNPAR_OK;
}

/* Leading rows without a known name are headers. A map may list tensors that were not dumped. */
static nnpar_status pair_rows(const map_resolver *map)
{
    const np_name_row *first_skipped = nullptr;
    size_t skipped_count = 0;
    size_t paired_count = 0;
    for (const np_name_row *row = map->rows; row < map->rows + map->row_count; row++) {
        size_t item = find_item(map, get_cell(row, map->dump_column));
        size_t value = find_value(map, get_cell(row, map->model_column));
        if (item == NP_NONE) {
            bool is_header = value == NP_NONE && paired_count + skipped_count == 0;
            first_skipped = !is_header && skipped_count++ == 0 ? row : first_skipped;
            continue;
        }
        nnpar_status status = pair_row(map, row, item, value);
        if (status != NNPAR_OK && row->path) {
            np_prefix_message(map->ctx, "line %zu", row->line);
        }
        NP_TRY(status);
        paired_count++;
    }
    if (paired_count == 0) {
        return NP_FAIL(map->ctx, NNPAR_MALFORMED,
                       "no line names a tensor of the dump, expected at least 1; the info command "
                       "lists the tensor names");
    }
    if (!first_skipped) {
        return NNPAR_OK;
    }
    char warning[NP_MESSAGE_SIZE];
    np_format(warning, sizeof warning, "skipped %zu line%s, first line %zu: the dump has no '%s'",
              skipped_count, np_get_plural_suffix(skipped_count), first_skipped->line,
              get_cell(first_skipped, map->dump_column));
    return add_warning(map, warning);
}

static nnpar_status put_unique_name(nnpar_context *ctx, np_name_table *names, const char *name,
                                    size_t index)
{
    return np_name_table_put(ctx, names, name,
                             np_name_table_find(names, name) == NP_NONE ? index : NP_AMBIGUOUS);
}

static nnpar_status resolve_name_map(map_resolver *map, const nnpar_dump *dump)
{
    NP_ARENA_NEW(map->ctx, &map->pairing->arena, map->is_from_api, dump->count);
    for (size_t i = 0; i < dump->count; i++) {
        NP_TRY(put_unique_name(map->ctx, &map->items, dump->items[i].entry.name, i));
    }
    for (size_t i = 0; i < map->graph->node_count; i++) {
        const nnpar_node *node = map->graph->nodes[i];
        if (node->name[0] && np_node_get_first_output(node)) {
            NP_TRY(put_unique_name(map->ctx, &map->nodes, node->name,
                                   np_node_get_first_output(node)->index));
        }
    }
    const np_name_row *end = dump->names.rows + dump->names.count;
    for (map->rows = dump->names.rows; map->rows < end; map->rows += map->row_count) {
        const char *path = map->rows[0].path;
        map->row_count = 1;
        while (map->rows + map->row_count < end && map->rows[map->row_count].path == path) {
            map->row_count++;
        }
        map->dump_column = 0;
        map->model_column = 1;
        if (path && !choose_columns(map)) {
            NP_TRY(add_warning(map, "column order is ambiguous, so the first column is used as the "
                                    "dump name; add a header row such as 'model,dump'"));
        }
        NP_TRY(np_prefix_path(map->ctx, path, pair_rows(map)));
    }
    return NNPAR_OK;
}

nnpar_status np_pair_by_map(nnpar_context *ctx, const nnpar_graph *graph, const nnpar_dump *dump,
                            np_pairing *pairing)
{
    map_resolver map = {ctx, graph, pairing};
    nnpar_status status = dump->names.count > 0 ? resolve_name_map(&map, dump) : NNPAR_OK;
    np_name_table_clear(&map.items);
    np_name_table_clear(&map.nodes);
    return status;
}

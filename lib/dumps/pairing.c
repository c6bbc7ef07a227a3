/* Pairs dump tensors with graph values by name, in passes from strict to loose. */
#include "dumps/pairing.h"

#include "dumps/container/name_escape.h"
#include "vendors/vendor.h"

typedef enum {
    PLAIN,
    UNDECORATED,
    WITH_OP_TYPE, /* "<tensor>_<operator>" */
    REWRITTEN,
    DECORATION_COUNT
} decoration;

typedef struct {
    nnpar_context *ctx;
    const nnpar_graph *graph;
    const nnpar_dump *dump;
    np_pairing *pairing;
    np_name_form form;
    bool by_node;
    decoration decoration;
    np_arena keys;
    np_name_table values;
    np_name_table items;
} pairing_pass;

static nnpar_status index_name(pairing_pass *pass, np_name_table *index, const char *name,
                               size_t position, const char **key)
{
    if (pass->decoration == UNDECORATED || pass->decoration == REWRITTEN) {
        bool rewritten = pass->decoration == REWRITTEN && index == &pass->items;
        NP_ALLOCATED(pass->ctx, name,
                     np_strip_name_affixes(pass->ctx, &pass->keys, name, rewritten));
    }
    NP_ALLOCATED(pass->ctx, *key, np_make_name_key(pass->ctx, &pass->keys, name, pass->form));
    return np_name_table_put(pass->ctx, index, *key,
                             np_name_table_find(index, *key) == NP_NONE ? position : NP_AMBIGUOUS);
}

static nnpar_status index_values(pairing_pass *pass)
{
    for (size_t i = 0; i < pass->graph->value_count; i++) {
        const nnpar_value *value = pass->graph->values[i];
        bool is_node_key = value->producer && value->producer->name[0] &&
                           np_node_get_first_output(value->producer) == value;
        if (pass->pairing->item_of_value[i] != NP_NONE || (pass->by_node && !is_node_key)) {
            continue;
        }
        const char *name = pass->by_node ? value->producer->name : value->name;
        if (pass->decoration == WITH_OP_TYPE && value->producer) {
            NP_ALLOCATED(
                pass->ctx, name,
                np_arena_format(pass->ctx, &pass->keys, "%s_%s", name, value->producer->op_type));
        }
        const char *key;
        NP_TRY(index_name(pass, &pass->values, name, i, &key));
    }
    return NNPAR_OK;
}

static nnpar_status run_pairing_pass(pairing_pass *pass)
{
    np_pairing *pairing = pass->pairing;
    const char **keys;
    NP_ARENA_NEW(pass->ctx, &pass->keys, keys, pass->dump->count);
    NP_TRY(index_values(pass));
    for (size_t i = 0; i < pass->dump->count; i++) {
        if (pairing->value_of_item[i] == NP_NONE && !pairing->ambiguous[i]) {
            NP_TRY(index_name(pass, &pass->items, pass->dump->items[i].entry.name, i, &keys[i]));
        }
    }
    for (size_t i = 0; i < pass->dump->count; i++) {
        size_t value = keys[i] && keys[i][0] ? np_name_table_find(&pass->values, keys[i]) : NP_NONE;
        if (value == NP_NONE) {
            continue;
        }
        pairing->ambiguous[i] =
            value == NP_AMBIGUOUS || np_name_table_find(&pass->items, keys[i]) == NP_AMBIGUOUS;
        if (!pairing->ambiguous[i]) {
            np_pair_item(pairing, i, value,
                         pass->decoration == REWRITTEN ? NP_BY_HINT : NP_BY_NAME);
        }
    }
    return NNPAR_OK;
}

static bool has_unpaired_item(const np_pairing *pairing, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (pairing->value_of_item[i] == NP_NONE) {
            return true;
        }
    }
    return false;
}

nnpar_status np_pair_by_name(nnpar_context *ctx, const nnpar_graph *graph, const nnpar_dump *dump,
                             np_pairing *pairing)
{
    NP_ARENA_NEW(ctx, &pairing->arena, pairing->item_of_value, graph->value_count);
    NP_ARENA_NEW(ctx, &pairing->arena, pairing->has_integer_alias, graph->value_count);
    NP_ARENA_NEW(ctx, &pairing->arena, pairing->value_of_item, dump->count);
    NP_ARENA_NEW(ctx, &pairing->arena, pairing->ambiguous, dump->count);
    NP_ARENA_NEW(ctx, &pairing->arena, pairing->is_duplicate, dump->count);
    NP_ARENA_NEW(ctx, &pairing->arena, pairing->method, dump->count);
    NP_ARENA_NEW(ctx, &pairing->arena, pairing->is_near_copy, dump->count);
    NP_ARENA_NEW(ctx, &pairing->arena, pairing->alternative_value, dump->count);
    NP_ARENA_NEW(ctx, &pairing->arena, pairing->superseded, dump->count);
    NP_ARENA_NEW(ctx, &pairing->arena, pairing->is_constant, dump->count);
    NP_ARENA_NEW(ctx, &pairing->arena, pairing->axis_order, dump->count);
    NP_ARENA_NEW(ctx, &pairing->arena, pairing->reads_channels_last, dump->count);
    for (size_t i = 0; i < graph->value_count; i++) {
        pairing->item_of_value[i] = NP_NONE;
    }
    for (size_t i = 0; i < dump->count; i++) {
        pairing->value_of_item[i] = NP_NONE;
        pairing->alternative_value[i] = NP_NONE;
    }
    NP_TRY(np_pair_by_map(ctx, graph, dump, pairing));
    int passes_per_decoration = 2 * NP_NAME_FORM_COUNT;
    for (int i = 0;
         i < passes_per_decoration * DECORATION_COUNT && has_unpaired_item(pairing, dump->count);
         i++) {
        pairing_pass pass = {ctx,
                             graph,
                             dump,
                             pairing,
                             (np_name_form)(i % NP_NAME_FORM_COUNT),
                             i % passes_per_decoration >= NP_NAME_FORM_COUNT,
                             (decoration)(i / passes_per_decoration)};
        nnpar_status status = run_pairing_pass(&pass);
        np_name_table_clear(&pass.values);
        np_name_table_clear(&pass.items);
        np_arena_clear(&pass.keys);
        NP_TRY(status);
    }
    return np_pair_quantizer_aliases(ctx, graph, dump, pairing);
}

/* Pairs aliases: the representations of a float tensor that a quantizer names with a suffix. Only
 * one of them is paired with the value. */
#include "dumps/container/name_escape.h"
#include "dumps/pairing.h"
#include "vendors/vendor.h"

#include <string.h>

typedef struct {
    nnpar_context *ctx;
    const nnpar_graph *graph;
    const nnpar_dump *dump;
    np_pairing *pairing;
    np_arena keys;
    np_name_table values; /* keyed in the form NP_NAME_WORDS, which file names preserve */
} alias_search;

static nnpar_status index_values(alias_search *search)
{
    for (size_t i = 0; i < search->graph->value_count; i++) {
        const char *key;
        NP_ALLOCATED(search->ctx, key,
                     np_make_name_key(search->ctx, &search->keys, search->graph->values[i]->name,
                                      NP_NAME_WORDS));
        bool is_new = np_name_table_find(&search->values, key) == NP_NONE;
        NP_TRY(np_name_table_put(search->ctx, &search->values, key, is_new ? i : NP_AMBIGUOUS));
    }
    return NNPAR_OK;
}

/* Sets `*value` to the value named `name` without `suffix`, or to NP_NONE. */
static nnpar_status find_aliased_value(alias_search *search, const char *name, const char *suffix,
                                       size_t *value)
{
    const char *stem;
    NP_ALLOCATED(search->ctx, stem,
                 np_arena_copy(search->ctx, &search->keys, name, strlen(name) - strlen(suffix)));
    const nnpar_value *exact = nnpar_graph_find_value(search->graph, stem);
    if (exact) {
        *value = exact->index;
        return NNPAR_OK;
    }
    NP_ALLOCATED(search->ctx, stem,
                 np_make_name_key(search->ctx, &search->keys, stem, NP_NAME_ESCAPED));
    NP_ALLOCATED(search->ctx, stem,
                 np_make_name_key(search->ctx, &search->keys, stem, NP_NAME_WORDS));
    size_t found = *stem ? np_name_table_find(&search->values, stem) : NP_NONE;
    *value = found == NP_AMBIGUOUS ? NP_NONE : found;
    return NNPAR_OK;
}

static void pair_alias(const alias_search *search, size_t item, size_t value,
                       np_alias_priority priority)
{
    np_pairing *pairing = search->pairing;
    size_t paired_item = pairing->item_of_value[value];
    /* For a graph output, the tensor without a suffix is what the application receives. */
    if (priority == NP_ALIAS_PREFERRED && paired_item != NP_NONE &&
        pairing->method[paired_item] != NP_BY_MAP && !search->graph->values[value]->is_output) {
        np_supersede_item(pairing, paired_item);
    }
    if (priority != NP_ALIAS_IGNORED && pairing->item_of_value[value] == NP_NONE) {
        np_pair_item(pairing, item, value, NP_BY_NAME);
    } else {
        pairing->superseded[item] = pairing->item_of_value[value] != NP_NONE;
    }
    nnpar_dtype dtype = search->dump->items[item].entry.dtype;
    pairing->has_integer_alias[value] |= dtype == NNPAR_INT8 || dtype == NNPAR_UINT8;
    pairing->has_integer_aliases |= pairing->has_integer_alias[value];
}

static nnpar_status pair_aliases_with_suffix(alias_search *search, const np_alias_suffix *alias)
{
    for (size_t item = 0; item < search->dump->count; item++) {
        const char *name = search->dump->items[item].entry.name;
        if (!np_ends_with(name, alias->suffix)) {
            continue;
        }
        size_t value = search->pairing->value_of_item[item];
        search->pairing->has_quantizer_names |=
            !alias->is_float &&
            (value == NP_NONE || !np_ends_with(search->graph->values[value]->name, alias->suffix));
        if (!np_is_item_available(search->pairing, item) || search->pairing->ambiguous[item]) {
            continue;
        }
        NP_TRY(search->values.count == 0 ? index_values(search) : NNPAR_OK);
        NP_TRY(find_aliased_value(search, name, alias->suffix, &value));
        if (value != NP_NONE) {
            pair_alias(search, item, value, alias->priority);
        }
    }
    return NNPAR_OK;
}

nnpar_status np_pair_quantizer_aliases(nnpar_context *ctx, const nnpar_graph *graph,
                                       const nnpar_dump *dump, np_pairing *pairing)
{
    alias_search search = {ctx, graph, dump, pairing};
    nnpar_status status = NNPAR_OK;
    for (const np_vendor *const *vendor = np_vendors; *vendor; vendor++) {
        for (const np_alias_suffix *alias = (*vendor)->alias_suffixes;
             status == NNPAR_OK && alias && alias->suffix; alias++) {
            status = pair_aliases_with_suffix(&search, alias);
        }
    }
    np_name_table_clear(&search.values);
    np_arena_clear(&search.keys);
    return status;
}

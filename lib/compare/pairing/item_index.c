/* Indexes items by RMS, and in an LSH forest (Bawa et al., 2005) of their sketches' sign bits.
 *
 * Two sketches at an angle a differ in a fraction a / pi of these bits. Among 10^5 items, one table
 * then lists a match at the tolerance of 8 bits, a = 0.15, with a probability of 1/2, and all 16
 * miss it with 2^-16. A nearer item is less likely to be missed than a farther one. */
#include "compare/pairing/item_index.h"

#include "core/lower_bound.h"
#include "core/random.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static constexpr size_t TABLE_COUNT = 16;
static constexpr size_t WORD_BITS = NP_SKETCH_SIZE / TABLE_COUNT;
static constexpr size_t NEIGHBOR_COUNT = 4; /* on each side of a key */
/* Two layouts in each table, and the RMS among the precise and the imprecise items. */
static_assert((2 * TABLE_COUNT + 2) * 2 * NEIGHBOR_COUNT <= NP_MAX_LISTED_ITEMS);

typedef struct {
    size_t group;
    uint64_t key;
    size_t item;
} table_entry;

struct np_item_index {
    np_arena arena;
    size_t item_count;
    double tolerance;        /* the largest of the precise items */
    table_entry *rms_table;  /* grouped by element count and precision */
    table_entry *bit_tables; /* grouped by element count; created lazily */
    size_t *last_query;      /* by item: the query that last listed it */
    size_t query_count;
};

typedef struct {
    size_t begin;
    size_t end;
} entry_range;

/* The RMS of two tensors differs by at most their distance, which bounds that of a precise item. */
static bool is_precise(const np_match_item *item)
{
    return !item->raw && item->tolerance < NP_LARGE_ERROR;
}

static size_t get_group(size_t element_count, bool is_imprecise)
{
    return 2 * element_count + is_imprecise;
}

/* The bits of non-negative doubles have the same order as their values. */
static uint64_t get_rms_key(double rms)
{
    uint64_t key;
    memcpy(&key, &rms, sizeof key);
    return key;
}

/* Rotates by random signs and a Walsh-Hadamard transform, so that the bits are independent even for
 * a small or sparse tensor. Each key starts at another word of those bits. */
static void compute_bit_keys(const np_sketch *sketch, uint64_t keys[TABLE_COUNT])
{
    float rotated[NP_SKETCH_SIZE];
    uint64_t seed = 0;
    for (size_t i = 0; i < NP_SKETCH_SIZE; i++) {
        rotated[i] = sketch->buckets[i] * (float)((int)(np_draw_random_bits(&seed) & 2) - 1);
    }
    for (size_t stride = 1; stride < NP_SKETCH_SIZE; stride *= 2) {
        float previous[NP_SKETCH_SIZE];
        memcpy(previous, rotated, sizeof rotated);
        for (size_t i = 0; i < NP_SKETCH_SIZE / 2; i++) {
            rotated[2 * i] = previous[i] + previous[i + NP_SKETCH_SIZE / 2];
            rotated[2 * i + 1] = previous[i] - previous[i + NP_SKETCH_SIZE / 2];
        }
    }
    uint64_t words[TABLE_COUNT] = {};
    for (size_t i = 0; i < NP_SKETCH_SIZE; i++) {
        words[i / WORD_BITS] = words[i / WORD_BITS] << 1 | (rotated[i] > 0);
    }
    for (size_t table = 0; table < TABLE_COUNT; table++) {
        keys[table] = 0;
        for (size_t i = 0; i < 64 / WORD_BITS; i++) {
            keys[table] = keys[table] << WORD_BITS | words[(table + i) % TABLE_COUNT];
        }
    }
}

static int compare_entries(const void *left, const void *right)
{
    const table_entry *a = left;
    const table_entry *b = right;
    if (a->group != b->group) {
        return a->group < b->group ? -1 : 1;
    }
    if (a->key != b->key) {
        return a->key < b->key ? -1 : 1;
    }
    return (a->item > b->item) - (a->item < b->item);
}

/* Returns the index of the first entry that is not before `group` and `key`. */
static size_t find_entry(const np_item_index *index, const table_entry *table, size_t group,
                         uint64_t key)
{
    table_entry entry = {group, key};
    return np_find_lower_bound(&entry, table, index->item_count, sizeof entry, compare_entries);
}

static nnpar_status build_bit_tables(const np_matcher *matcher, np_item_index *index)
{
    size_t count = index->item_count;
    NP_ARENA_NEW(matcher->ctx, &index->arena, index->bit_tables, TABLE_COUNT * count);
    NP_ARENA_NEW(matcher->ctx, &index->arena, index->last_query, matcher->item_count);
    for (size_t i = 0; i < count; i++) {
        size_t item = index->rms_table[i].item;
        const np_sketch *sketch = &matcher->items[item].sketch;
        uint64_t keys[TABLE_COUNT];
        compute_bit_keys(sketch, keys);
        for (size_t table = 0; table < TABLE_COUNT; table++) {
            index->bit_tables[table * count + i] = (table_entry){sketch->count, keys[table], item};
        }
    }
    for (size_t table = 0; table < TABLE_COUNT; table++) {
        qsort(index->bit_tables + table * count, count, sizeof(table_entry), compare_entries);
    }
    return NNPAR_OK;
}

nnpar_status np_build_item_index(np_matcher *matcher)
{
    np_item_index_free(matcher->item_index);
    NP_NEW(matcher->ctx, matcher->item_index, 1);
    np_item_index *index = matcher->item_index;
    NP_ARENA_NEW(matcher->ctx, &index->arena, index->rms_table, matcher->item_count);
    for (size_t i = 0; i < matcher->item_count; i++) {
        const np_match_item *item = &matcher->items[i];
        if (np_is_item_unpaired(matcher, i)) {
            index->tolerance = fmax(index->tolerance, is_precise(item) ? item->tolerance : 0);
            index->rms_table[index->item_count++] = (table_entry){
                get_group(item->sketch.count, !is_precise(item)), get_rms_key(item->sketch.rms), i};
        }
    }
    qsort(index->rms_table, index->item_count, sizeof(table_entry), compare_entries);
    return NNPAR_OK;
}

void np_item_index_free(np_item_index *index)
{
    if (index) {
        np_arena_clear(&index->arena);
    }
    np_free(index);
}

static void add_neighbors(np_item_index *index, const table_entry *table, size_t group,
                          uint64_t key, np_item_list *list)
{
    size_t center = find_entry(index, table, group, key);
    size_t end = NP_MIN(center + NEIGHBOR_COUNT, index->item_count);
    for (size_t i = center - NP_MIN(center, NEIGHBOR_COUNT); i < end; i++) {
        if (table[i].group == group && index->last_query[table[i].item] != index->query_count) {
            index->last_query[table[i].item] = index->query_count;
            list->items[list->count++] = table[i].item;
        }
    }
}

/* The RMS finds a nearly constant tensor, whose pattern rounding hides. */
static void list_nearest_items(np_item_index *index, const np_signature *signature,
                               np_item_list *list)
{
    const np_sketch *sketches = signature->sketches;
    index->query_count++;
    for (int is_imprecise = 0; is_imprecise < 2; is_imprecise++) {
        add_neighbors(index, index->rms_table, get_group(sketches->count, is_imprecise),
                      get_rms_key(sketches->rms), list);
    }
    for (int moved = 0; moved <= np_is_layout_sensitive(&signature->shape); moved++) {
        uint64_t keys[TABLE_COUNT];
        compute_bit_keys(&sketches[moved], keys);
        for (size_t table = 0; table < TABLE_COUNT; table++) {
            add_neighbors(index, index->bit_tables + table * index->item_count, sketches->count,
                          keys[table], list);
        }
    }
}

nnpar_status np_list_near_items(const np_matcher *matcher, const np_signature *signature,
                                np_item_list *list)
{
    np_item_index *index = matcher->item_index;
    const table_entry *table = index->rms_table;
    const np_sketch *sketch = signature->sketches;
    size_t group = get_group(sketch->count, false);
    double min_ratio = 1 - fmax(index->tolerance, matcher->noise_tolerance);
    entry_range ranges[] = {
        {find_entry(index, table, group, get_rms_key(sketch->rms * min_ratio)),
         find_entry(index, table, group, get_rms_key(sketch->rms / min_ratio) + 1)},
        {find_entry(index, table, group + 1, 0), find_entry(index, table, group + 2, 0)}};
    list->count = 0;
    if (ranges[0].end - ranges[0].begin + ranges[1].end - ranges[1].begin > NP_MAX_LISTED_ITEMS) {
        NP_TRY(index->bit_tables ? NNPAR_OK : build_bit_tables(matcher, index));
        list_nearest_items(index, signature, list);
        return NNPAR_OK;
    }
    for (size_t k = 0; k < NP_COUNT(ranges); k++) {
        for (size_t i = ranges[k].begin; i < ranges[k].end; i++) {
            list->items[list->count++] = table[i].item;
        }
    }
    return NNPAR_OK;
}

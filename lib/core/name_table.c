#include "core/name_table.h"
#include "core/hash.h"

#include "core/memory.h"

#include <string.h>

/* Lookups mostly follow the order of insertion, so dense entries are read sequentially. Only the
 * 4-byte buckets after them are accessed at random, and those of a large graph fit in the cache. */
typedef struct np_name_slot {
    const char *name;
    size_t index;
    uint32_t hash;
} entry;

/* FNV-1a, XOR-folded so that the low bits depend on every byte. */
static uint32_t hash_name(const char *name)
{
    uint64_t state = np_hash_bytes(NP_HASH_SEED, name, strlen(name));
    return (uint32_t)(state ^ state >> 32);
}

/* A bucket is 0, or has its entry's index plus 1 under this mask, and the hash's bits above it. */
static uint32_t get_mask(const np_name_table *names)
{
    return (uint32_t)(2 * names->capacity - 1);
}

static uint32_t *get_buckets(const np_name_table *names)
{
    return (uint32_t *)(names->slots + names->capacity);
}

static entry *find_entry(const np_name_table *names, const char *name, uint32_t hash)
{
    uint32_t mask = get_mask(names);
    for (uint32_t position = hash & mask; names->count > 0; position = (position + 1) & mask) {
        uint32_t bucket = get_buckets(names)[position];
        if (bucket == 0) {
            break;
        }
        entry *found = &names->slots[(bucket & mask) - 1];
        if ((bucket ^ hash) <= mask && strcmp(found->name, name) == 0) {
            return found;
        }
    }
    return nullptr;
}

size_t np_name_table_find(const np_name_table *names, const char *name)
{
    const entry *found = names->count > 0 ? find_entry(names, name, hash_name(name)) : nullptr;
    return found ? found->index : NP_NONE;
}

static void append_entry(np_name_table *names, entry added)
{
    uint32_t mask = get_mask(names);
    uint32_t position = added.hash & mask;
    while (get_buckets(names)[position] != 0) {
        position = (position + 1) & mask;
    }
    names->slots[names->count++] = added;
    get_buckets(names)[position] = (added.hash & ~mask) | (uint32_t)names->count;
}

static nnpar_status grow_table(nnpar_context *ctx, np_name_table *names)
{
    if (names->capacity > INT32_MAX) {
        return NP_FAIL(ctx, NNPAR_OVER_LIMIT, "a table has over %zu names", names->capacity);
    }
    np_name_table larger = {.capacity = NP_MAX(8, 2 * names->capacity)};
    NP_ALLOCATED(ctx, larger.slots,
                 np_alloc_raw(ctx, larger.capacity, sizeof(entry) + 2 * sizeof(uint32_t)));
    memset(get_buckets(&larger), 0, 2 * larger.capacity * sizeof(uint32_t));
    for (size_t i = 0; i < names->count; i++) {
        append_entry(&larger, names->slots[i]);
    }
    np_free(names->slots);
    *names = larger;
    return NNPAR_OK;
}

nnpar_status np_name_table_put(nnpar_context *ctx, np_name_table *names, const char *name,
                               size_t index)
{
    entry added = {name, index, hash_name(name)};
    entry *found = find_entry(names, name, added.hash);
    if (found) {
        *found = added;
        return NNPAR_OK;
    }
    NP_TRY(names->count == names->capacity ? grow_table(ctx, names) : NNPAR_OK);
    append_entry(names, added);
    return NNPAR_OK;
}

void np_name_table_clear(np_name_table *names)
{
    np_free(names->slots);
    *names = (np_name_table){0};
}

/* Two hypotheses describe the same fault if their descriptions agree on what the target does:
 * literally, or except for numbers that follow from the node, such as its pads. */
#include "compare/causes/fault_groups.h"
#include "core/cleanup.h"
#include "core/hash.h"
#include "faults/edits/node_edit.h"

#include <stdlib.h>
#include <string.h>

/* Attributes with more distinct values, and pairs of more hypotheses, are not enumerated. */
static constexpr size_t MAX_CLASSES = 16;

typedef struct {
    uint64_t key;
    size_t node; /* index in the graph */
    size_t number;
    size_t candidate;
} keyed_candidate;

typedef struct {
    nnpar_context *ctx;
    const np_cause_candidate *candidates;
    np_fault_group_list *groups;
} group_builder;

static uint64_t hash_number(uint64_t hash, uint64_t number)
{
    return np_hash_bytes(hash, &number, sizeof number);
}

static uint64_t hash_string(uint64_t hash, const char *string)
{
    return np_hash_bytes(hash, string, strlen(string) + 1);
}

typedef enum {
    LITERAL_KEY,
    KEY_WITHOUT_NUMBERS,
    KEY_OF_ANY_CONVOLUTION, /* a parser often shares the code of Conv and ConvTranspose */
    KEY_TYPE_COUNT
} key_type;

static uint64_t hash_description(const np_cause_candidate *candidate, key_type type)
{
    uint64_t hash =
        np_hash_fault_description(candidate->hypothesis.detail, type == KEY_WITHOUT_NUMBERS);
    const char *op_type = type == KEY_OF_ANY_CONVOLUTION ? "" : candidate->site->producer->op_type;
    return hash_number(hash_string(hash, op_type), candidate->hypothesis.kind);
}

static int compare_keys(const void *left, const void *right)
{
    const keyed_candidate *a = left;
    const keyed_candidate *b = right;
    if (a->key != b->key) {
        return a->key < b->key ? -1 : 1;
    }
    if (a->node != b->node) {
        return a->node < b->node ? -1 : 1;
    }
    return (a->number > b->number) - (a->number < b->number);
}

/* The hypotheses of one node that have the same key are distinguished by their order. That order is
 * comparable only between nodes that have equally many. */
static void make_keys_unique(keyed_candidate *keys, size_t count)
{
    qsort(keys, count, sizeof *keys, compare_keys);
    for (size_t begin = 0, end = 0; begin < count; begin = end) {
        while (end < count && keys[end].key == keys[begin].key &&
               keys[end].node == keys[begin].node) {
            end++;
        }
        for (size_t i = begin; i < end; i++) {
            keys[i].key = hash_number(hash_number(keys[i].key, end - begin), i - begin);
        }
    }
    qsort(keys, count, sizeof *keys, compare_keys);
}

static const nnpar_node *get_member_node(const group_builder *builder, np_group_member member)
{
    return builder->candidates[member.candidate].site->producer;
}

/* Appends an empty group. This invalidates pointers to the other groups, but not to their members.
 */
static nnpar_status append_group(const group_builder *builder, np_group_kind kind, size_t capacity,
                                 np_fault_group **group)
{
    np_fault_group_list *groups = builder->groups;
    NP_RESERVE(builder->ctx, groups->items, groups->count + 1);
    *group = &groups->items[groups->count++];
    **group = (np_fault_group){kind, .hash = NP_HASH_SEED};
    NP_ARENA_NEW(builder->ctx, &groups->arena, (*group)->members, capacity);
    return NNPAR_OK;
}

static void append_member(const group_builder *builder, np_fault_group *group,
                          np_group_member member)
{
    size_t number = builder->candidates[member.candidate].number;
    group->number = group->count == 0 ? number : group->number;
    group->hash = hash_number(group->hash, member.candidate);
    group->members[group->count++] = member;
}

static int compare_group_hashes(const void *left, const void *right)
{
    const np_fault_group *a = left;
    const np_fault_group *b = right;
    return a->hash != b->hash ? (a->hash > b->hash) - (a->hash < b->hash)
                              : (a->kind > b->kind) - (a->kind < b->kind);
}

static void remove_duplicate_groups(np_fault_group_list *groups, size_t min_member_count)
{
    size_t kept_count = 0;
    if (groups->count > 0) {
        qsort(groups->items, groups->count, sizeof *groups->items, compare_group_hashes);
    }
    for (size_t i = 0; i < groups->count; i++) {
        if (groups->items[i].count >= min_member_count &&
            (kept_count == 0 || groups->items[kept_count - 1].hash != groups->items[i].hash)) {
            groups->items[kept_count++] = groups->items[i];
        }
    }
    groups->count = kept_count;
}

/* Parameters per channel belong to one node, and so does a rewired operand. */
static bool is_repeatable(const np_cause_candidate *candidate)
{
    const np_fit_parameters *parameters = &candidate->hypothesis.fit_parameters;
    return candidate->site_kind == NP_AT_NODE && !candidate->repetition &&
           parameters->channel_count == 0 && !parameters->is_linear && !np_is_overflow(candidate) &&
           !candidate->hypothesis.extra_operand;
}

static nnpar_status add_whole_groups(const group_builder *builder, size_t begin, size_t end)
{
    NP_AUTO_FREE keyed_candidate *keys = nullptr;
    size_t count = 0;
    NP_NEW(builder->ctx, keys, KEY_TYPE_COUNT * (end - begin));
    for (size_t i = begin; i < end; i++) {
        const np_cause_candidate *candidate = &builder->candidates[i];
        const nnpar_node *node = candidate->site->producer;
        for (key_type type = LITERAL_KEY; type < KEY_TYPE_COUNT && is_repeatable(candidate);
             type++) {
            if (type != KEY_OF_ANY_CONVOLUTION || np_node_type_has_flag(node, NP_CONVOLUTION)) {
                keys[count++] = (keyed_candidate){hash_description(candidate, type), node->index,
                                                  candidate->number, i};
            }
        }
    }
    make_keys_unique(keys, count);
    for (size_t first = 0, last = 0; first < count; first = last) {
        while (last < count && keys[last].key == keys[first].key) {
            last++;
        }
        np_fault_group *group;
        NP_TRY(append_group(builder, NP_GROUP_ALL_NODES, last - first, &group));
        for (size_t i = first; i < last; i++) {
            append_member(builder, group, (np_group_member){keys[i].candidate});
        }
    }
    remove_duplicate_groups(builder->groups, 1);
    return NNPAR_OK;
}

/* Hashes the attribute `name`, or all attributes if it is NULL, regardless of their order. */
static uint64_t hash_attributes(const nnpar_node *node, const char *name)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < node->attribute_count; i++) {
        const nnpar_attribute *attribute = &node->attributes[i];
        uint64_t hash = hash_string(NP_HASH_SEED, attribute->name);
        for (size_t k = 0; k < attribute->count; k++) {
            hash = attribute->ints ? hash_number(hash, (uint64_t)attribute->ints[k]) : hash;
            hash = attribute->floats ? np_hash_bytes(hash, &attribute->floats[k], sizeof(float))
                                     : hash;
            hash = attribute->strings ? hash_string(hash, (const char *)attribute->strings[k].data)
                                      : hash;
        }
        sum += !name || strcmp(name, attribute->name) == 0 ? hash : 0;
    }
    return sum;
}

/* For each value of the attribute, adds the nodes that have it and those that don't. The latter are
 * for example the depthwise convolutions, whose `group` is not 1. */
static nnpar_status add_subsets(const group_builder *builder, np_fault_group whole,
                                const char *name)
{
    NP_AUTO_FREE uint64_t *hashes = nullptr;
    uint64_t classes[MAX_CLASSES];
    size_t class_count = 0;
    NP_NEW(builder->ctx, hashes, whole.count);
    for (size_t i = 0; i < whole.count; i++) {
        hashes[i] = hash_attributes(get_member_node(builder, whole.members[i]), name);
        size_t index = 0;
        while (index < class_count && classes[index] != hashes[i]) {
            index++;
        }
        if (index == class_count && class_count < MAX_CLASSES) {
            classes[class_count++] = hashes[i];
        }
    }
    for (size_t k = 0; class_count > 1 && k < (name ? 2 : 1) * class_count; k++) {
        np_fault_group *subset;
        NP_TRY(append_group(builder, NP_GROUP_SUBSET, whole.count, &subset));
        for (size_t i = 0; i < whole.count; i++) {
            if ((hashes[i] == classes[k % class_count]) == (k < class_count)) {
                append_member(builder, subset, whole.members[i]);
            }
        }
    }
    return NNPAR_OK;
}

static nnpar_status add_attribute_subsets(const group_builder *builder, np_fault_group whole)
{
    const np_op *op = np_find_op_in_any_domain(get_member_node(builder, whole.members[0])->op_type);
    np_attribute_spec spec = {.remaining = op ? op->attributes : nullptr};
    while (np_read_attribute_spec(&spec)) {
        NP_TRY(add_subsets(builder, whole, spec.name));
    }
    return add_subsets(builder, whole, nullptr);
}

/* Adds `primary`, with `fallback` at the nodes that it lacks. */
static nnpar_status add_union(const group_builder *builder, np_fault_group primary,
                              np_fault_group fallback)
{
    np_fault_group *group;
    NP_TRY(append_group(builder, NP_GROUP_TWO_FORMS, primary.count + fallback.count, &group));
    for (size_t i = 0, k = 0; i < primary.count || k < fallback.count;) {
        size_t a =
            i < primary.count ? get_member_node(builder, primary.members[i])->index : SIZE_MAX;
        size_t b =
            k < fallback.count ? get_member_node(builder, fallback.members[k])->index : SIZE_MAX;
        append_member(builder, group,
                      a <= b ? primary.members[i]
                             : (np_group_member){fallback.members[k].candidate, true});
        i += a <= b;
        k += b <= a;
    }
    return NNPAR_OK;
}

/* One fault can take two forms: a kernel with swapped axes is transposed only if it is square. */
static nnpar_status add_unions(const group_builder *builder, size_t index, size_t whole_count)
{
    np_fault_group primary = builder->groups->items[index];
    const np_cause_candidate *first = &builder->candidates[primary.members[0].candidate];
    size_t pair_count = 0;
    for (size_t i = 0; i < whole_count && pair_count < MAX_CLASSES; i++) {
        np_fault_group fallback = builder->groups->items[i];
        const np_cause_candidate *other = &builder->candidates[fallback.members[0].candidate];
        if (i != index && other->hypothesis.kind == first->hypothesis.kind &&
            strcmp(other->site->producer->op_type, first->site->producer->op_type) == 0) {
            NP_TRY(add_union(builder, primary, fallback));
            pair_count++;
        }
    }
    return NNPAR_OK;
}

nnpar_status np_list_fault_groups(const np_search *search, size_t begin, size_t end,
                                  np_fault_group_list *groups)
{
    group_builder builder = {search->check->comparer->ctx, search->candidates, groups};
    NP_TRY(add_whole_groups(&builder, begin, end));
    size_t whole_count = groups->count;
    for (size_t i = 0; i < whole_count; i++) {
        np_fault_group whole = groups->items[i];
        NP_TRY(whole.count > 2 ? add_attribute_subsets(&builder, whole) : NNPAR_OK);
        if (search->candidates[whole.members[0].candidate].hypothesis.likelihood == NP_COMMON) {
            NP_TRY(add_unions(&builder, i, whole_count));
        }
    }
    remove_duplicate_groups(groups, 2);
    return NNPAR_OK;
}

void np_fault_group_list_clear(np_fault_group_list *groups)
{
    np_free(groups->items);
    np_arena_clear(&groups->arena);
}

/* Limits the file growth from constant folding. Dependent large constants are folded as a group,
 * since folding only some slices of a weight would store it twice. */
#include "transform/passes/fold.h"

/* Constants up to this size, enough for any shape arithmetic, are always stored. */
static constexpr size_t max_small_bytes = 1024;
/* Larger ones may grow by max(min_budget_bytes, weight bytes / budget_divisor) in total. */
static constexpr int64_t min_budget_bytes = 32 * 1024L;
static constexpr int64_t budget_divisor = 100;

/* Returns 0 unless `value` is a known constant larger than max_small_bytes. */
static int64_t get_large_constant_size(const np_fold_state *folding, const nnpar_value *value)
{
    const np_value_info *info = value ? np_folding_get_info(folding, value) : nullptr;
    size_t bytes = info && info->value ? info->value->count * nnpar_dtype_size(info->dtype) : 0;
    return bytes > max_small_bytes ? (int64_t)bytes : 0;
}

static const nnpar_value *find_large_output(const np_fold_state *folding, const nnpar_node *node)
{
    for (size_t i = 0; i < node->output_count; i++) {
        if (get_large_constant_size(folding, node->outputs[i]) > 0) {
            return node->outputs[i];
        }
    }
    return nullptr;
}

static bool is_in_file(const nnpar_value *value)
{
    return value->role == NP_INITIALIZER ||
           (np_node_is_op(value->producer, "Constant") &&
            !nnpar_node_find_attribute(value->producer, "sparse_value"));
}

static np_constant_group *find_group(const np_fold_state *folding, const nnpar_value *value)
{
    np_constant_group *group = &folding->groups[value->index];
    while (group->parent) {
        group->parent = group->parent->parent ? group->parent->parent : group->parent;
        group = group->parent;
    }
    return group;
}

static void merge_groups(np_fold_state *folding, const nnpar_value *member,
                         const nnpar_value *const *values, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        np_constant_group *other = get_large_constant_size(folding, values[i]) > 0
                                       ? find_group(folding, values[i])
                                       : nullptr;
        if (other && other != find_group(folding, member)) {
            other->parent = find_group(folding, member);
        }
    }
}

static bool is_live_after_folding(const np_fold_state *folding, const nnpar_value *value)
{
    bool needed = value->is_output;
    for (size_t i = 0; i < value->consumer_count; i++) {
        needed |= !folding->foldable[value->consumers[i]->index];
    }
    return needed;
}

void np_measure_constant_growth(np_fold_state *folding)
{
    const nnpar_graph *graph = folding->rw.source;
    for (size_t n = 0; n < graph->node_count; n++) {
        const nnpar_node *node = graph->nodes[n];
        const nnpar_value *member =
            folding->foldable[n] ? find_large_output(folding, node) : nullptr;
        if (member) {
            merge_groups(folding, member, node->inputs, node->read_count);
            merge_groups(folding, member, node->outputs, node->output_count);
        }
    }
    int64_t weight_bytes = 0;
    for (size_t i = 0; i < graph->value_count; i++) {
        const nnpar_value *value = graph->values[i];
        int64_t before = is_in_file(value) ? get_large_constant_size(folding, value) : 0;
        int64_t after =
            is_live_after_folding(folding, value) ? get_large_constant_size(folding, value) : 0;
        find_group(folding, value)->growth += after - before;
        weight_bytes += before;
    }
    folding->budget = NP_MAX(weight_bytes / budget_divisor, min_budget_bytes);
}

bool np_reserve_folding_budget(np_fold_state *folding, const nnpar_node *node)
{
    const nnpar_value *member = find_large_output(folding, node);
    np_constant_group *group =
        member && !is_in_file(member) ? find_group(folding, member) : nullptr;
    if (!group || group->growth <= 0) {
        return true;
    }
    if (folding->used_budget + group->growth > folding->budget) {
        return false;
    }
    folding->used_budget += group->growth;
    group->growth = 0;
    return true;
}

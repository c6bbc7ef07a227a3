/* Tracks the permuted copies of each value, and creates copies in other axis orders. */
#include "core/sequence.h"
#include "kernels/data_movement.h"
#include "transform/layout/layout.h"

#include <string.h>

static np_value_layout *get_value_layout(const np_layout *layout, const nnpar_value *value)
{
    return &layout->value_layouts[value->index];
}

static np_value_layout *get_root_layout(const np_layout *layout, const nnpar_value *value)
{
    const nnpar_value *root = get_value_layout(layout, value)->root;
    return get_value_layout(layout, root ? root : value);
}

static np_permutation get_order_at_root(const np_layout *layout, const nnpar_value *value,
                                        const np_permutation *order)
{
    const np_value_layout *value_layout = get_value_layout(layout, value);
    if (!value_layout->root) {
        return *order;
    }
    return order->rank > 0 ? np_compose_permutations(&value_layout->from_root, order)
                           : value_layout->from_root;
}

static np_permutation get_copy_order(const np_layout *layout, const nnpar_value *value,
                                     const np_layout_copy *copy)
{
    const np_value_layout *value_layout = get_value_layout(layout, value);
    np_permutation order =
        copy && copy->order.rank > 0
            ? copy->order
            : np_make_identity_permutation(np_layout_get_shape(layout, value)->rank);
    np_permutation to_root = np_invert_permutation(&value_layout->from_root);
    return value_layout->root ? np_compose_permutations(&to_root, &order) : order;
}

np_permutation np_get_stored_order(const np_layout *layout, const nnpar_value *value)
{
    return get_copy_order(layout, value, get_root_layout(layout, value)->copies);
}

static const np_layout_copy *find_copy(const np_layout *layout, const nnpar_value *value,
                                       const np_permutation *order)
{
    np_permutation requested = get_order_at_root(layout, value, order);
    const np_layout_copy *copy = get_root_layout(layout, value)->copies;
    while (copy && !np_is_same_permutation(&copy->order, &requested)) {
        copy = copy->next;
    }
    return copy;
}

/* Restricts `order` to the trailing `rank` axes, for a broadcast operand. */
static np_permutation restrict_order(const np_permutation *order, int rank)
{
    np_permutation restricted = {0};
    for (int i = 0; i < order->rank; i++) {
        if (order->axes[i] >= order->rank - rank) {
            restricted.axes[restricted.rank++] = order->axes[i] - (order->rank - rank);
        }
    }
    return restricted;
}

/* Whether two orders differ only in the positions of size-1 axes. */
static bool has_same_memory_layout(const np_shape *shape, const np_permutation *a,
                                   const np_permutation *b)
{
    for (int i = 0, j = 0; i < a->rank && a->rank == shape->rank; i++) {
        if (shape->dims[a->axes[i]] == 1) {
            continue;
        }
        while (shape->dims[b->axes[j]] == 1) {
            j++;
        }
        if (a->axes[i] != b->axes[j++]) {
            return false;
        }
    }
    return a->rank == shape->rank;
}

bool np_is_available_in_order(const np_layout *layout, const nnpar_value *value,
                              const np_permutation *order)
{
    const np_shape *shape = np_layout_get_shape(layout, value);
    np_permutation restricted = restrict_order(order, shape->rank);
    np_permutation stored = np_get_stored_order(layout, value);
    return find_copy(layout, value, &restricted) ||
           has_same_memory_layout(shape, &stored, &restricted);
}

const nnpar_tensor *np_layout_get_constant(const np_layout *layout, const nnpar_value *value)
{
    const nnpar_tensor *known = np_get_known_value(&layout->analysis.values[value->index]);
    return get_value_layout(layout, value)->is_dequantized || np_sequence_get_items(known) ? nullptr
                                                                                           : known;
}

static const char *get_name_suffix(const np_permutation *order)
{
    np_permutation last = np_make_channels_last_permutation(order->rank);
    if (np_is_identity_permutation(order)) {
        return "unpermuted";
    }
    return np_is_same_permutation(order, &last) ? "nhwc" : "permuted";
}

const char *np_define_layout_copy(np_layout *layout, const nnpar_value *value,
                                  const np_permutation *order)
{
    np_value_layout *value_layout = get_value_layout(layout, value);
    np_layout_copy *copy = np_rewriter_alloc(&layout->rw, 1, sizeof *copy);
    if (!copy) {
        return "";
    }
    bool uses_source_name =
        !value_layout->is_name_used &&
        (!value_layout->is_pinned || np_is_same_permutation(order, &value_layout->pinned_order));
    value_layout->is_name_used |= uses_source_name;
    copy->order = get_order_at_root(layout, value, order);
    copy->name = uses_source_name
                     ? value->name
                     : np_make_unique_name(&layout->rw, value->name, get_name_suffix(order));
    np_layout_copy **end = &get_root_layout(layout, value)->copies;
    while (*end) {
        end = &(*end)->next;
    }
    *end = copy;
    np_map_value(&layout->rw, copy->name, value, order);
    return copy->name;
}

static void define_permuted_constant(np_layout *layout, const char *name,
                                     const nnpar_tensor *constant, const np_shape *shape,
                                     const np_permutation *order)
{
    np_shape permuted = np_shape_permute(shape, order->axes);
    nnpar_tensor *tensor = np_rewriter_create_tensor(&layout->rw, constant->dtype, &permuted);
    if (tensor) {
        tensor->nominal = constant->nominal;
        np_transpose_tensor(layout->rw.ctx, constant, shape, order->axes, tensor);
        np_define_constant(&layout->rw, name, tensor);
    }
}

static void note_transpose(np_layout *layout, const nnpar_value *value,
                           const np_pending_node *transpose)
{
    const nnpar_attribute *perm = transpose->attributes;
    np_add_note(&layout->rw, NNPAR_NOTE_TRANSPOSE, layout->node,
                "'%s' is transposed by %s, because %s", value->name,
                perm ? np_format_int_list(layout, perm->ints, perm->count) : "",
                layout->node ? layout->transpose_reason : "it is a graph output");
}

const char *np_ensure_layout_copy(np_layout *layout, const nnpar_value *value,
                                  const np_permutation *order)
{
    const np_layout_copy *found = find_copy(layout, value, order);
    const np_layout_copy *first = get_root_layout(layout, value)->copies;
    if (found || !first) {
        return found ? found->name : "";
    }
    const np_shape *shape = np_layout_get_shape(layout, value);
    np_permutation stored = get_copy_order(layout, value, first);
    np_permutation requested = order->rank > 0 ? *order : np_make_identity_permutation(stored.rank);
    stored = stored.rank > 0 ? stored : np_make_identity_permutation(requested.rank);
    const nnpar_tensor *constant = np_layout_get_constant(layout, value);
    const char *name = np_define_layout_copy(layout, value, &requested);
    if (constant) {
        define_permuted_constant(layout, name, constant, shape, &requested);
        return name;
    }
    np_shape permuted =
        shape->rank == requested.rank ? np_shape_permute(shape, requested.axes) : *shape;
    np_pending_node *pending;
    if (has_same_memory_layout(shape, &stored, &requested) && np_can_encode_shape(&permuted)) {
        pending = np_add_reshape(&layout->rw, value->name, first->name, &permuted);
    } else {
        np_permutation inverse = np_invert_permutation(&stored);
        np_permutation permutation = np_compose_permutations(&inverse, &requested);
        pending = np_add_transpose(&layout->rw, value->name, first->name, &permutation);
        note_transpose(layout, value, pending);
    }
    pending->outputs[0] = name;
    return name;
}

static const char *broadcast_constant(np_layout *layout, const nnpar_value *value,
                                      const np_permutation *order)
{
    const np_shape *operand_shape = np_layout_get_shape(layout, value);
    np_shape shape = {order->rank};
    for (int i = 0; i < shape.rank; i++) {
        int axis = i - (shape.rank - operand_shape->rank);
        shape.dims[i] = axis >= 0 ? operand_shape->dims[axis] : 1;
    }
    const char *name = np_make_unique_name(&layout->rw, value->name, get_name_suffix(order));
    define_permuted_constant(layout, name, np_layout_get_constant(layout, value), &shape, order);
    return name;
}

/* Like np_ensure_layout_copy(), for a value that is broadcast to the rank of `order`. */
static const char *ensure_broadcast_copy(np_layout *layout, const nnpar_value *value,
                                         const np_permutation *order)
{
    const np_shape *shape = np_layout_get_shape(layout, value);
    if (shape->rank < order->rank && np_shape_count_elements(shape) == 1) {
        return np_ensure_layout_copy(layout, value, &(np_permutation){0});
    }
    /* Broadcasting supplies missing leading axes; other missing axes must be inserted. */
    int64_t added[NNPAR_MAX_RANK];
    size_t count = 0;
    for (int i = 0, position = 0; i < order->rank; i++) {
        bool missing = order->axes[i] < order->rank - shape->rank;
        if (missing && position > 0) {
            added[count++] = position;
        }
        position += !missing || position > 0;
    }
    if (count > 0 && np_layout_get_constant(layout, value)) {
        return broadcast_constant(layout, value, order);
    }
    np_permutation restricted = restrict_order(order, shape->rank);
    const char *name = np_ensure_layout_copy(layout, value, &restricted);
    if (count == 0) {
        return name;
    }
    np_pending_node *unsqueeze = NP_ADD_NODE(&layout->rw, "Unsqueeze", value->name, name);
    np_set_ints_attribute_or_input(&layout->rw, unsqueeze, "axes", 1, 13, added, count);
    return unsqueeze->outputs[0];
}

void np_ensure_pinned_copy(np_layout *layout, const nnpar_value *value)
{
    np_value_layout *value_layout = get_value_layout(layout, value);
    const char *name = np_ensure_layout_copy(layout, value, &value_layout->pinned_order);
    if (strcmp(name, value->name) != 0) {
        value_layout->is_name_used = true;
        np_add_alias(&layout->rw, value->name, name);
        np_map_value(&layout->rw, value->name, value, &value_layout->pinned_order);
    }
}

np_pending_node *np_copy_permuted_node(np_layout *layout, const np_permutation *output_order)
{
    static const np_permutation unpermuted = {0};
    const nnpar_node *node = layout->node;
    const char **inputs = np_rewriter_alloc(&layout->rw, node->input_count, sizeof *inputs);
    for (size_t i = 0; inputs && i < node->input_count; i++) {
        if (node->inputs[i]) {
            inputs[i] = np_is_input_permuted(layout->rule, i)
                            ? ensure_broadcast_copy(layout, node->inputs[i], &layout->order)
                            : np_ensure_layout_copy(layout, node->inputs[i], &unpermuted);
        }
    }
    np_pending_node *pending = np_copy_node(&layout->rw, node);
    for (size_t i = 0; inputs && i < pending->input_count; i++) {
        pending->inputs[i] = inputs[i];
    }
    for (size_t i = 0; i < pending->output_count; i++) {
        const nnpar_value *output = node->outputs[i];
        bool is_permuted = output && output_order &&
                           np_layout_get_shape(layout, output)->rank == output_order->rank;
        pending->outputs[i] =
            output ? np_define_layout_copy(layout, output, is_permuted ? output_order : &unpermuted)
                   : nullptr;
    }
    return pending;
}

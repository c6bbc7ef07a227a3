/*
 * Propagates an axis order through Reshape and Transpose.
 *
 * A Reshape decomposes into groups: ranges of input axes that map to ranges of output axes. If each
 * group is contiguous and ascending in the stored order, no Transpose is needed.
 */
#include "transform/layout/layout.h"

/* The axes of a shape whose size is not 1. */
typedef struct {
    np_shape lengths;
    int axes[NNPAR_MAX_RANK];
} non_unit_axes;

static non_unit_axes find_non_unit_axes(const np_shape *shape)
{
    non_unit_axes found = {0};
    for (int axis = 0; axis < shape->rank; axis++) {
        if (shape->dims[axis] != 1) {
            found.axes[found.lengths.rank] = axis;
            found.lengths.dims[found.lengths.rank++] = shape->dims[axis];
        }
    }
    return found;
}

/* Whether two ranges of dimensions provably have the same product. */
static bool has_same_product(const int64_t *a, int a_count, const int64_t *b, int b_count)
{
    int64_t products[] = {1, 1};
    uint32_t matched = 0;
    for (int i = 0; i < a_count; i++) {
        int j = 0;
        while (j < b_count && (a[i] != b[j] || np_has_axis(matched, j))) {
            j++;
        }
        if (np_dim_is_known(a[i])) {
            products[0] = np_dim_multiply(products[0], a[i]);
        } else if (j < b_count && np_dim_get_symbol(a[i]) != 0) {
            matched |= 1U << j;
        } else {
            return false;
        }
    }
    for (int j = 0; j < b_count; j++) {
        products[1] = np_dim_multiply(products[1], np_has_axis(matched, j) ? 1 : b[j]);
    }
    return products[0] == products[1] && products[0] > 0;
}

/* Sets starts[i] to the first output axis of the group that begins at non-unit input axis i, or -1.
 */
static void find_groups(const np_shape *x, const np_shape *y, int *starts)
{
    starts[0] = 0;
    starts[x->rank] = y->rank;
    for (int i = 1, last = 0; i < x->rank; i++) {
        starts[i] = -1;
        for (int j = last + 1; j < y->rank && starts[i] < 0; j++) {
            if (has_same_product(x->dims, i, y->dims, j) ||
                has_same_product(x->dims + i, x->rank - i, y->dims + j, y->rank - j)) {
                starts[i] = last = j;
            }
        }
    }
}

/* Returns the index of `axis` among the non-unit axes, or their count if it has size 1. */
static int find_non_unit_index(const non_unit_axes *found, int axis)
{
    int index = 0;
    while (index < found->lengths.rank && found->axes[index] != axis) {
        index++;
    }
    return index;
}

/* Computes the order of the non-unit output axes. Returns false if a group is not contiguous. */
static bool compute_output_order(const np_layout *layout, np_permutation *partial)
{
    non_unit_axes x = find_non_unit_axes(&layout->call.in[0]->shape);
    non_unit_axes y = find_non_unit_axes(&layout->call.out[0].shape);
    int starts[NNPAR_MAX_RANK + 1];
    find_groups(&x.lengths, &y.lengths, starts);
    *partial = (np_permutation){0};
    for (int i = 0, previous = -1; i < layout->order.rank; i++) {
        int index = find_non_unit_index(&x, layout->order.axes[i]);
        if (index == x.lengths.rank) {
            continue;
        }
        if (starts[index] < 0 && previous != index - 1) {
            return false;
        }
        previous = index;
        int end = index + 1;
        while (starts[end] < 0) {
            end++;
        }
        for (int j = starts[index]; j >= 0 && j < starts[end]; j++) {
            partial->axes[partial->rank++] = y.axes[j];
        }
    }
    return partial->rank == y.lengths.rank;
}

/* A 0 in the shape operand copies the input dimension at that position, so it cannot be permuted.
 */
static bool has_explicit_dims(np_layout *layout)
{
    np_list dims;
    if (!np_node_is_op(layout->node, "Reshape") ||
        !np_rewriter_check(&layout->rw, np_read_list_operand(&layout->call, nullptr, 1, &dims))) {
        return false;
    }
    for (size_t i = 0; i < dims.count; i++) {
        if (dims.unknowns[i] ? np_dim_get_symbol(dims.unknowns[i]) == 0 &&
                                   np_dim_is_data_dependent(dims.unknowns[i])
                             : dims.ints[i] == 0) {
            return false;
        }
    }
    return true;
}

static bool reshape_in_stored_order(np_layout *layout)
{
    const np_shape *y = &layout->call.out[0].shape;
    np_permutation partial;
    if (y->rank == NP_UNKNOWN_RANK || !compute_output_order(layout, &partial)) {
        return false;
    }
    np_permutation order = np_complete_order(layout, &partial, y->rank);
    np_shape stored = np_shape_permute(y, order.axes);
    bool is_reshape = np_node_is_op(layout->node, "Reshape");
    if (np_can_encode_shape(&stored)) {
        np_pending_node *pending = np_copy_permuted_node(layout, &order);
        int64_t dims[NNPAR_MAX_RANK];
        for (int i = 0; i < stored.rank; i++) {
            dims[i] = NP_MAX(stored.dims[i], -1);
        }
        bool still_flattens = !is_reshape && np_is_identity_permutation(&order) &&
                              *(const int *)layout->call.params == 1 && layout->order.axes[0] == 0;
        if (!still_flattens) {
            pending->op_type = "Reshape";
            np_remove_attribute(pending, "axis");
            np_set_node_input(&layout->rw, pending, 1,
                              np_add_ints(&layout->rw, np_node_get_label(layout->node), dims,
                                          (size_t)stored.rank));
        }
        np_add_note(&layout->rw, NNPAR_NOTE_AXES, layout->node, "shape %s -> %s", NP_SHAPE_TEXT(y),
                    NP_SHAPE_TEXT(&stored));
        return true;
    }
    if (!has_explicit_dims(layout)) {
        return false;
    }
    np_pending_node *pending = np_copy_permuted_node(layout, &order);
    layout->order = order;
    np_permute_operand(layout, pending, "shape", 1, 1);
    return true;
}

/* Returns the stored order with each group made contiguous at the position of its first axis. */
static np_permutation make_groups_contiguous(const np_layout *layout)
{
    non_unit_axes x = find_non_unit_axes(&layout->call.in[0]->shape);
    non_unit_axes y = find_non_unit_axes(&layout->call.out[0].shape);
    int starts[NNPAR_MAX_RANK + 1] = {0};
    find_groups(&x.lengths, &y.lengths, starts);
    np_permutation order = {0};
    uint32_t placed = 0;
    for (int i = 0; i < layout->order.rank; i++) {
        int index = find_non_unit_index(&x, layout->order.axes[i]);
        if (index == x.lengths.rank) {
            order.axes[order.rank++] = layout->order.axes[i];
        } else if (!np_has_axis(placed, index)) {
            while (index > 0 && starts[index] < 0) {
                index--;
            }
            do {
                placed |= 1U << index;
                order.axes[order.rank++] = x.axes[index++];
            } while (index < x.lengths.rank && starts[index] < 0);
        }
    }
    return order;
}

/* A channel or pixel shuffle needs a Transpose in any layout. If that Transpose only makes the
 * groups contiguous, the result is in the target layout and needs no second one. */
static bool reshape_after_transpose(np_layout *layout)
{
    int rank = layout->call.out[0].shape.rank;
    if (!np_get_channels_last_domain(rank)) {
        return false;
    }
    np_permutation partial;
    np_permutation preferred = np_get_target_order(layout, rank);
    layout->order = make_groups_contiguous(layout);
    if (!compute_output_order(layout, &partial)) {
        return false;
    }
    np_permutation order = np_complete_order(layout, &partial, rank);
    return np_is_same_permutation(&order, &preferred) && reshape_in_stored_order(layout);
}

bool np_propagate_reshape(np_layout *layout)
{
    layout->transpose_reason = "it merges axes that are no longer adjacent";
    return reshape_in_stored_order(layout) || np_flatten_in_stored_order(layout) ||
           reshape_after_transpose(layout);
}

static bool is_layout_permutation(const np_permutation *order)
{
    np_permutation last = np_make_channels_last_permutation(order->rank);
    np_permutation first = np_make_channels_first_permutation(order->rank);
    return np_is_identity_permutation(order) || np_is_same_permutation(order, &last) ||
           np_is_same_permutation(order, &first);
}

bool np_propagate_transpose(np_layout *layout)
{
    const nnpar_value *x = layout->node->inputs[0];
    const np_value_layout *input = &layout->value_layouts[x->index];
    np_value_layout *output = &layout->value_layouts[layout->node->outputs[0]->index];
    np_permutation perm = {layout->order.rank};
    for (int i = 0; i < perm.rank; i++) {
        perm.axes[i] = ((const int *)layout->call.params)[i];
    }
    if (layout->analysis.values[x->index].origin == NP_FROM_CONSTANTS) {
        return np_reject_propagation(layout, "it is constant");
    }
    /* A Transpose that is unrelated to the image layout is kept. */
    if (np_is_identity_permutation(&layout->order) && !input->root &&
        !is_layout_permutation(&perm)) {
        np_add_note(&layout->rw, NNPAR_NOTE_TRANSPOSE, layout->node,
                    "it is in the original model, and is not an image layout conversion");
        return false;
    }
    output->root = input->root ? input->root : x;
    output->from_root = input->root ? np_compose_permutations(&input->from_root, &perm) : perm;
    np_add_note(&layout->rw, NNPAR_NOTE_AXES, layout->node, "it is folded into the axis order");
    return true;
}

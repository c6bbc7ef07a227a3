/* Propagates an axis order through operators that add or remove axes. */
#include "kernels/data_movement.h"
#include "transform/layout/layout.h"

static np_permutation remove_axes(const np_permutation *order, uint32_t removed)
{
    np_permutation kept = {0};
    for (int i = 0; i < order->rank; i++) {
        int axis = order->axes[i];
        if (!np_has_axis(removed, axis)) {
            kept.axes[kept.rank++] = axis - __builtin_popcount(removed & ((1U << axis) - 1));
        }
    }
    return kept;
}

static uint32_t make_axis_mask(const int64_t *axes, size_t count, int rank)
{
    uint32_t mask = 0;
    for (size_t i = 0; i < count; i++) {
        mask |= 1U << (axes[i] < 0 ? axes[i] + rank : axes[i]);
    }
    return mask;
}

static np_pending_node *copy_reduction_node(np_layout *layout, uint32_t axes)
{
    bool keepdims = np_get_int_attribute(&layout->call, "keepdims", 1) != 0;
    np_permutation order = remove_axes(&layout->order, keepdims ? 0 : axes);
    return np_copy_permuted_node(layout, &order);
}

bool np_propagate_reduce(np_layout *layout)
{
    np_list axes;
    if (!np_read_constant_list(
            layout, "axes", np_is_default_domain(layout->node->domain) ? 1 : NP_NO_INPUT, &axes)) {
        return false;
    }
    if (axes.count == 0) {
        copy_reduction_node(layout, np_get_int_attribute(&layout->call, "noop_with_empty_axes", 0)
                                        ? 0
                                        : UINT32_MAX);
        return true;
    }
    np_pending_node *pending =
        copy_reduction_node(layout, make_axis_mask(axes.ints, axes.count, layout->order.rank));
    np_remap_axes(layout, pending, 1, axes.ints, axes.count);
    return true;
}

bool np_propagate_arg_reduce(np_layout *layout)
{
    int64_t axis = np_get_int_attribute(&layout->call, "axis", 0);
    np_remap_axis_attribute(
        layout, copy_reduction_node(layout, make_axis_mask(&axis, 1, layout->order.rank)), axis);
    return true;
}

bool np_propagate_gather(np_layout *layout)
{
    int axis = *(const int *)layout->call.params;
    int index_rank = layout->call.in[1]->shape.rank;
    np_permutation order = {0};
    for (int i = 0; i < layout->order.rank; i++) {
        int source_axis = layout->order.axes[i];
        for (int j = 0; j < (source_axis == axis ? index_rank : 1); j++) {
            order.axes[order.rank++] =
                source_axis > axis ? source_axis + index_rank - 1 : source_axis + j;
        }
    }
    np_remap_axis_attribute(layout, np_copy_permuted_node(layout, &order), axis);
    return true;
}

/* Before opset 11, ONNX shape inference is wrong for a Squeeze with unsorted axes. */
static void write_sorted_axes(np_layout *layout, np_pending_node *pending, const np_list *before,
                              const np_permutation *order, uint32_t axes)
{
    int64_t stored[NNPAR_MAX_RANK];
    size_t count = 0;
    for (int i = 0; i < order->rank; i++) {
        if (np_has_axis(axes, order->axes[i])) {
            stored[count++] = i;
        }
    }
    np_write_axes(layout, pending, 1, before->ints, stored, count);
}

bool np_propagate_squeeze(np_layout *layout)
{
    const np_shape *shape = &layout->call.in[0]->shape;
    np_list axes;
    if (!np_read_constant_list(layout, "axes", 1, &axes)) {
        return false;
    }
    if (axes.is_present ? axes.count == 0 : !np_shape_is_known(shape)) {
        return np_reject_propagation(layout, "the axes operand is not constant");
    }
    uint32_t removed = axes.is_present ? make_axis_mask(axes.ints, axes.count, shape->rank)
                                       : np_get_unit_axes(shape);
    np_permutation order = remove_axes(&layout->order, removed);
    np_pending_node *pending = np_copy_permuted_node(layout, &order);
    if (axes.is_present) {
        write_sorted_axes(layout, pending, &axes, &layout->order, removed);
    }
    return true;
}

static bool has_subsequence(const np_permutation *order, const np_permutation *partial)
{
    int next = 0;
    for (int i = 0; i < order->rank && next < partial->rank; i++) {
        next += order->axes[i] == partial->axes[next];
    }
    return next == partial->rank;
}

np_permutation np_complete_order(const np_layout *layout, const np_permutation *partial, int rank)
{
    np_permutation preferred[] = {np_get_target_order(layout, rank),
                                  np_make_identity_permutation(rank)};
    for (int i = 0; i < 2; i++) {
        const np_permutation *candidate = &preferred[rank == NP_IMAGE_RANK ? i : 1 - i];
        if (has_subsequence(candidate, partial)) {
            return *candidate;
        }
    }
    uint32_t placed = 0;
    for (int i = 0; i < partial->rank; i++) {
        placed |= 1U << partial->axes[i];
    }
    np_permutation order = {rank};
    for (int i = 0, next = 0; i < rank; i++) {
        order.axes[i] = np_has_axis(placed, i) ? partial->axes[next++] : i;
    }
    return order;
}

bool np_propagate_unsqueeze(np_layout *layout)
{
    np_list axes;
    if (!np_read_constant_list(layout, "axes", 1, &axes)) {
        return false;
    }
    int rank = layout->order.rank + (int)axes.count;
    uint32_t added = make_axis_mask(axes.ints, axes.count, rank);
    np_permutation old_axes = {0};
    for (int axis = 0; axis < rank; axis++) {
        if (!np_has_axis(added, axis)) {
            old_axes.axes[old_axes.rank++] = axis;
        }
    }
    np_permutation partial = np_compose_permutations(&old_axes, &layout->order);
    np_permutation order = np_complete_order(layout, &partial, rank);
    write_sorted_axes(layout, np_copy_permuted_node(layout, &order), &axes, &order, added);
    return true;
}

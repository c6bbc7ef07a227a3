/* Axis permutations, and tracing of values back through graph passes. */
#include "graph/lineage.h"

#include <string.h>

np_permutation np_make_identity_permutation(int rank)
{
    np_permutation order = {NP_MAX(rank, 0)};
    for (int i = 0; i < rank; i++) {
        order.axes[i] = i;
    }
    return order;
}

np_permutation np_make_channels_last_permutation(int rank)
{
    np_permutation order = {rank};
    for (int i = 1; i < rank; i++) {
        order.axes[i] = i + 1 < rank ? i + 1 : 1;
    }
    return order;
}

np_permutation np_make_channels_first_permutation(int rank)
{
    np_permutation last = np_make_channels_last_permutation(rank);
    return np_invert_permutation(&last);
}

np_permutation np_make_swap_permutation(int rank, int a, int b)
{
    np_permutation order = np_make_identity_permutation(rank);
    order.axes[a] = b;
    order.axes[b] = a;
    return order;
}

np_permutation np_invert_permutation(const np_permutation *order)
{
    np_permutation inverse = {order->rank};
    for (int i = 0; i < order->rank; i++) {
        inverse.axes[order->axes[i]] = i;
    }
    return inverse;
}

np_permutation np_compose_permutations(const np_permutation *first, const np_permutation *second)
{
    np_permutation composed = {second->rank};
    for (int i = 0; i < second->rank; i++) {
        composed.axes[i] = first->axes[second->axes[i]];
    }
    return composed;
}

bool np_is_same_permutation(const np_permutation *a, const np_permutation *b)
{
    if (a->rank != b->rank) {
        return np_is_identity_permutation(a) && np_is_identity_permutation(b);
    }
    return memcmp(a->axes, b->axes, (size_t)a->rank * sizeof *a->axes) == 0;
}

bool np_is_identity_permutation(const np_permutation *order)
{
    for (int i = 0; i < order->rank; i++) {
        if (order->axes[i] != i) {
            return false;
        }
    }
    return true;
}

const nnpar_value *np_trace_value(const nnpar_graph *graph, const nnpar_value *value,
                                  const nnpar_graph *ancestor, np_permutation *order)
{
    *order = (np_permutation){0};
    for (; value && graph != ancestor && graph->source; graph = graph->source) {
        if (value->order) {
            *order = order->rank > 0 ? np_compose_permutations(value->order, order) : *value->order;
        }
        value = value->source;
    }
    order->rank = np_is_identity_permutation(order) ? 0 : order->rank;
    return !ancestor || graph == ancestor ? value : nullptr;
}

const nnpar_graph *nnpar_graph_source(const nnpar_graph *graph)
{
    return graph->source;
}

const nnpar_node *nnpar_node_source(const nnpar_node *node)
{
    return node->source;
}

const nnpar_value *nnpar_value_source(const nnpar_value *value)
{
    return value->source;
}

size_t nnpar_value_source_axis(const nnpar_value *value, size_t axis)
{
    bool is_permuted = value->order && axis < (size_t)value->order->rank;
    return is_permuted ? (size_t)value->order->axes[axis] : axis;
}

size_t nnpar_graph_note_count(const nnpar_graph *graph)
{
    return graph->note_count;
}

const nnpar_note *nnpar_graph_note(const nnpar_graph *graph, size_t index)
{
    return index < graph->note_count ? &graph->notes[index] : nullptr;
}

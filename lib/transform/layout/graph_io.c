/* Converts the layout of graph inputs and outputs that are not yet in the target layout. */
#include "transform/edit/io_transform.h"
#include "transform/layout/layout.h"

#include <string.h>

static constexpr int unknown_axis = 0;
static constexpr int nchw_channel_axis = 1;
static constexpr int nhwc_channel_axis = NP_IMAGE_RANK - 1;
static constexpr int max_color_channels = 4;

static const char layout_key[] = "nnparity.layout";
static const char *const layout_names[] = {"nchw", "nhwc"};

/* The inferred channel axis of each value. Axis 0, the batch axis, means unknown. */
typedef struct {
    const np_layout *layout;
    int *channels; /* indexed by value */
} channel_map;

static int *get_channel_axis_slot(const channel_map *map, const nnpar_value *value)
{
    const np_value_info *info = value ? &map->layout->analysis.values[value->index] : nullptr;
    bool is_image = info && info->shape.rank == NP_IMAGE_RANK && info->origin != NP_FROM_CONSTANTS;
    return is_image ? &map->channels[value->index] : nullptr;
}

static void set_axis_if_unknown(int *slot, int axis)
{
    if (slot && *slot == unknown_axis) {
        *slot = axis;
    }
}

static void unify_channel_axes(const channel_map *map, const nnpar_node *node,
                               const np_axis_rule *rule, int axis)
{
    for (int round = 0; round < 2; round++) {
        for (size_t i = 0; i < node->input_count + node->output_count; i++) {
            bool is_input = i < node->input_count;
            int *slot = get_channel_axis_slot(map, is_input ? node->inputs[i]
                                                            : node->outputs[i - node->input_count]);
            if (slot && (!is_input || np_is_input_permuted(rule, i))) {
                axis = axis == unknown_axis ? *slot : axis;
                set_axis_if_unknown(slot, axis);
            }
        }
    }
}

/* Exporters emit a Reshape for a Transpose that moves only size-1 axes. */
static np_permutation infer_node_permutation(const np_layout *layout, const nnpar_node *node)
{
    const np_shape *x = np_layout_get_shape(layout, node->inputs[0]);
    np_permutation candidates[] = {np_make_identity_permutation(NP_IMAGE_RANK),
                                   np_make_channels_last_permutation(NP_IMAGE_RANK),
                                   np_make_channels_first_permutation(NP_IMAGE_RANK)};
    if (np_node_is_op(node, "Transpose")) {
        const nnpar_attribute *perm = nnpar_node_find_attribute(node, "perm");
        for (int i = 0; i < NP_IMAGE_RANK; i++) {
            candidates[0].axes[i] =
                perm ? (int)(perm->ints[i] + NP_IMAGE_RANK) % NP_IMAGE_RANK : NP_IMAGE_RANK - 1 - i;
        }
        return candidates[0];
    }
    for (size_t i = 0; i < NP_COUNT(candidates); i++) {
        np_shape permuted = np_shape_permute(x, candidates[i].axes);
        if (np_are_shapes_equal(&permuted, np_layout_get_shape(layout, node->outputs[0]))) {
            return candidates[i];
        }
    }
    return (np_permutation){0};
}

static void unify_permuted_channel_axes(const channel_map *map, const nnpar_node *node)
{
    int *x = get_channel_axis_slot(map, node->inputs[0]);
    int *y = get_channel_axis_slot(map, node->outputs[0]);
    np_permutation order = x && y ? infer_node_permutation(map->layout, node) : (np_permutation){0};
    np_permutation positions = np_invert_permutation(&order);
    if (order.rank > 0) {
        set_axis_if_unknown(x, *y == unknown_axis ? unknown_axis : order.axes[*y]);
        set_axis_if_unknown(y, *x == unknown_axis ? unknown_axis : positions.axes[*x]);
    }
}

static void propagate_node_channel_axis(const channel_map *map, const nnpar_node *node)
{
    const np_op *op = map->layout->analysis.nodes[node->index].op;
    if (!op) {
        return;
    }
    const np_axis_rule *rule = np_get_node_axis_rule(node, op);
    if (np_is_channels_last(node) || rule->propagation == NP_PROPAGATE_IMAGE) {
        const nnpar_attribute *flag = nnpar_node_find_attribute(node, "channels_last");
        unify_channel_axes(map, node, rule,
                           np_is_channels_last(node) || (flag && flag->ints[0])
                               ? nhwc_channel_axis
                               : nchw_channel_axis);
    } else if (rule->propagation == NP_PROPAGATE_TRANSPOSE ||
               rule->propagation == NP_PROPAGATE_RESHAPE) {
        unify_permuted_channel_axes(map, node);
    } else if (rule->propagation != NP_PROPAGATE_NONE) {
        unify_channel_axes(map, node, rule, unknown_axis);
    }
}

static void propagate_channel_axes(const channel_map *map)
{
    const nnpar_graph *graph = map->layout->rw.source;
    for (size_t n = 0; n < graph->node_count; n++) {
        propagate_node_channel_axis(map, graph->nodes[n]);
    }
    for (size_t n = graph->node_count; n-- > 0;) {
        propagate_node_channel_axis(map, graph->nodes[n]);
    }
}

static void infer_channel_axes(const channel_map *map)
{
    const nnpar_graph *graph = map->layout->rw.source;
    propagate_channel_axes(map);
    for (size_t i = 0; i < graph->input_count; i++) {
        const int64_t *dims = np_layout_get_shape(map->layout, graph->inputs[i])->dims;
        int *slot = get_channel_axis_slot(map, graph->inputs[i]);
        bool is_nhwc_image =
            slot && dims[nhwc_channel_axis] > 0 && dims[nhwc_channel_axis] <= max_color_channels &&
            (dims[nchw_channel_axis] < 0 || dims[nchw_channel_axis] > max_color_channels);
        set_axis_if_unknown(slot, is_nhwc_image ? nhwc_channel_axis : nchw_channel_axis);
    }
    propagate_channel_axes(map);
}

static bool can_change_layout(const np_layout *layout, const nnpar_value *value,
                              const np_declaration *declared)
{
    int rank = np_layout_get_shape(layout, value)->rank;
    return (rank == NP_UNKNOWN_RANK ? declared->shape.rank : rank) == NP_IMAGE_RANK &&
           (value->role != NP_INITIALIZER || value->initializer);
}

static void permute_declaration(np_declaration *declared, const np_permutation *order)
{
    np_declaration before = *declared;
    for (int i = 0; i < declared->shape.rank && before.shape.rank == order->rank; i++) {
        declared->shape.dims[i] = before.shape.dims[order->axes[i]];
        declared->dim_names[i] = before.dim_names[order->axes[i]];
    }
}

static void convert_io_layout(np_layout *layout, const int *channels, np_pending_io *io,
                              const char *role)
{
    np_rewriter *rw = &layout->rw;
    const nnpar_value *value = nnpar_graph_find_value(rw->source, io->name);
    np_value_layout *value_layout = &layout->value_layouts[value->index];
    const char *key = np_rewriter_format(rw, "nnparity.transposed.%s", io->name);
    const char *recorded = np_find_metadata(rw->source, layout_key);
    bool to_last = layout->target == NNPAR_CHANNELS_LAST;
    bool is_reverting = recorded && !to_last;
    bool changed_before = np_find_metadata(rw->source, key);
    bool changes = is_reverting
                       ? changed_before
                       : changed_before || (channels[value->index] == nhwc_channel_axis) != to_last;
    if (!changes || !can_change_layout(layout, value, &io->declared) ||
        (recorded && strcmp(recorded, layout_names[layout->target]) == 0)) {
        return;
    }
    if (value_layout->is_pinned && value_layout->pinned_order.rank == 0) {
        np_add_note(rw, NNPAR_NOTE_LEFT, nullptr,
                    "the %s '%s' keeps its layout, since a subgraph reads it", role, io->name);
        return;
    }
    value_layout->is_pinned = true;
    value_layout->pinned_order = np_get_target_order(layout, NP_IMAGE_RANK);
    permute_declaration(&io->declared, &value_layout->pinned_order);
    np_record_input_layout(rw, value, &value_layout->pinned_order);
    const char *perm = to_last ? "0,2,3,1" : "0,3,1,2";
    np_set_metadata(rw, key, is_reverting ? nullptr : perm);
    np_add_note(rw, NNPAR_NOTE_PORT, nullptr, "the %s '%s' is now %s", role, io->name,
                to_last ? "NHWC" : "NCHW");
}

static void pin_captures(np_layout *layout)
{
    const nnpar_graph *graph = layout->rw.source;
    for (size_t n = 0; n < graph->node_count; n++) {
        for (size_t i = graph->nodes[n]->input_count; i < graph->nodes[n]->read_count; i++) {
            layout->value_layouts[graph->nodes[n]->inputs[i]->index].is_pinned = true;
        }
    }
}

void np_convert_io_layouts(np_layout *layout)
{
    np_rewriter *rw = &layout->rw;
    channel_map map = {layout, np_rewriter_alloc(rw, rw->source->value_count, sizeof(int))};
    if (!map.channels) {
        return;
    }
    infer_channel_axes(&map);
    pin_captures(layout);
    for (size_t i = 0; i < rw->input_count; i++) {
        convert_io_layout(layout, map.channels, &rw->inputs[i], "input");
    }
    for (size_t i = 0; i < rw->output_count; i++) {
        convert_io_layout(layout, map.channels, &rw->outputs[i], "output");
    }
    for (size_t i = 0; i < rw->source->output_count; i++) {
        layout->value_layouts[rw->source->outputs[i].value->index].is_pinned = true;
    }
    const char *recorded = np_find_metadata(rw->source, layout_key);
    bool is_reverting = recorded && layout->target == NNPAR_CHANNELS_FIRST &&
                        strcmp(recorded, layout_names[NNPAR_CHANNELS_LAST]) == 0;
    np_set_metadata(rw, layout_key, is_reverting ? nullptr : layout_names[layout->target]);
}

/* Remaps a node's axes and permutes its per-axis operands. */
#include "kernels/data_movement.h"
#include "transform/layout/layout.h"

static constexpr int max_operand_length = 2 * NNPAR_MAX_RANK;

const char *np_format_int_list(np_layout *layout, const int64_t *values, size_t count)
{
    const char *text = "";
    for (size_t i = 0; i < count; i++) {
        text = np_rewriter_format(&layout->rw, "%s%s%lld", text, i > 0 ? "," : "",
                                  (long long)values[i]);
    }
    return np_rewriter_format(&layout->rw, "[%s]", text);
}

static const char *format_float_list(np_layout *layout, const np_list *list,
                                     const int64_t *positions)
{
    const char *text = "";
    for (size_t i = 0; i < list->count; i++) {
        size_t index = positions ? (size_t)positions[i] : i;
        const char *entry = list->unknowns[index]
                                ? "?"
                                : np_rewriter_format(&layout->rw, "%.10g", list->floats[index]);
        text = np_rewriter_format(&layout->rw, "%s%s%s", text, i > 0 ? "," : "", entry);
    }
    return list->has_known_length ? text : "?";
}

bool np_read_constant_list(np_layout *layout, const char *attribute, int input, np_list *list)
{
    return np_rewriter_check(&layout->rw,
                             np_read_list_operand(&layout->call, attribute, input, list)) &&
           ((!list->unknown && list->count <= NNPAR_MAX_RANK) ||
            np_reject_propagation(layout, "the axes operand is not constant"));
}

int64_t np_map_axis(const np_layout *layout, int64_t axis)
{
    np_permutation positions = np_invert_permutation(&layout->order);
    return positions.axes[axis < 0 ? axis + positions.rank : axis];
}

void np_remap_axis_attribute(np_layout *layout, np_pending_node *pending, int64_t axis)
{
    int64_t stored = np_map_axis(layout, axis);
    np_set_int_attribute(&layout->rw, pending, "axis", stored);
    np_add_note(&layout->rw, NNPAR_NOTE_AXES, layout->node, "axis %lld -> %lld", (long long)axis,
                (long long)stored);
}

void np_write_axes(np_layout *layout, np_pending_node *pending, int input, const int64_t *before,
                   const int64_t *after, size_t count)
{
    np_add_note(&layout->rw, NNPAR_NOTE_AXES, layout->node, "axes %s -> %s",
                np_format_int_list(layout, before, count),
                np_format_int_list(layout, after, count));
    if (input == NP_NO_INPUT || np_find_attribute(&layout->call, "axes")) {
        np_set_ints_attribute(&layout->rw, pending, "axes", after, count);
        return;
    }
    /* Slice requires the same dtype for all its index inputs. */
    const np_value_info *dtype_source =
        layout->call.in[input] ? layout->call.in[input] : layout->call.in[1];
    nnpar_tensor *axes =
        np_rewriter_create_tensor(&layout->rw, dtype_source ? dtype_source->dtype : NNPAR_INT64,
                                  &(np_shape){1, {(int64_t)count}});
    for (size_t i = 0; axes && i < count; i++) {
        np_tensor_set_int(axes, i, after[i]);
    }
    np_set_node_input(&layout->rw, pending, (size_t)input,
                      np_add_constant(&layout->rw, np_node_get_label(layout->node), axes));
}

void np_remap_axes(np_layout *layout, np_pending_node *pending, int input, const int64_t *axes,
                   size_t count)
{
    int64_t stored[NNPAR_MAX_RANK];
    for (size_t i = 0; i < count; i++) {
        stored[i] = np_map_axis(layout, axes[i]);
    }
    np_write_axes(layout, pending, input, axes, stored, count);
}

static void permute_attribute(np_layout *layout, np_pending_node *pending,
                              const nnpar_attribute *attribute, const int64_t *positions)
{
    int64_t ints[max_operand_length];
    float floats[max_operand_length];
    for (size_t i = 0; i < attribute->count; i++) {
        ints[i] = attribute->ints ? attribute->ints[positions[i]] : 0;
        floats[i] = attribute->floats ? attribute->floats[positions[i]] : 0;
    }
    if (attribute->ints) {
        np_set_ints_attribute(&layout->rw, pending, attribute->name, ints, attribute->count);
    } else {
        np_set_floats_attribute(&layout->rw, pending, attribute->name, floats, attribute->count);
    }
}

static const char *permute_input(np_layout *layout, const nnpar_value *operand,
                                 const int64_t *positions, size_t count)
{
    np_rewriter *rw = &layout->rw;
    const nnpar_tensor *constant = np_layout_get_constant(layout, operand);
    if (!constant) {
        const char *list = np_ensure_layout_copy(layout, operand, &(np_permutation){0});
        return NP_ADD_NODE(rw, "Gather", operand->name, list,
                           np_add_ints(rw, operand->name, positions, count))
            ->outputs[0];
    }
    nnpar_tensor *gathered = np_rewriter_create_tensor(rw, constant->dtype, &constant->shape);
    if (gathered) {
        gathered->nominal = constant->nominal;
        np_gather_slices(rw->ctx, constant, 0, positions, count, gathered);
    }
    return np_add_constant(rw, operand->name, gathered);
}

void np_permute_operand(np_layout *layout, np_pending_node *pending, const char *attribute,
                        int input, int values_per_axis)
{
    size_t rank = (size_t)layout->order.rank;
    size_t count = (size_t)values_per_axis * rank;
    int64_t positions[max_operand_length] = {0};
    for (size_t i = 0; i < count; i++) {
        positions[i] = (int64_t)(i / rank * rank) + layout->order.axes[i % rank];
    }
    np_list list;
    if (!np_rewriter_check(&layout->rw,
                           np_read_list_operand(&layout->call, attribute, input, &list)) ||
        !list.is_present || (list.has_known_length && list.count != count)) {
        return;
    }
    np_add_note(&layout->rw, NNPAR_NOTE_AXES, layout->node, "%s [%s] -> [%s]", attribute,
                format_float_list(layout, &list, nullptr),
                format_float_list(layout, &list, positions));
    if (np_find_attribute(&layout->call, attribute)) {
        permute_attribute(layout, pending, np_find_attribute(&layout->call, attribute), positions);
    } else {
        np_set_node_input(&layout->rw, pending, (size_t)input,
                          permute_input(layout, layout->node->inputs[input], positions, count));
    }
}

/* Rewrites a 1-D convolution or pool as a 2-D one of height 1.
 *
 * The pointwise nodes between two rewritten nodes are copied in 2-D too. The reshapes between them
 * then become dead, and a 1-D network is reshaped only at its ends. */
#include "transform/rewrites/spatial.h"

#include <string.h>

/* Limits the recursion through pointwise nodes. A longer chain gets a pair of reshapes. */
static constexpr int max_chain_length = 64;
static const char no_2d_copy[] = "";

static const np_value_info *get_info(const np_rewrite_site *site, const nnpar_value *value)
{
    return &site->analysis->values[value->index];
}

/* Inserts an axis of size 1 before the last axis. */
static np_shape insert_height(np_shape shape)
{
    shape.dims[shape.rank] = shape.dims[shape.rank - 1];
    shape.dims[shape.rank++ - 1] = 1;
    return shape;
}

/* Emits an Unsqueeze or Squeeze of the height. A Reshape is more widely supported, but needs a
 * static shape. */
static const char *emit_rank_change(np_rewrite_site *site, const char *op_type, const char *x,
                                    const np_shape *shape, int64_t axis)
{
    if (np_shape_is_known(shape) && np_can_encode_shape(shape)) {
        return np_add_reshape(site->rw, site->stem, x, shape)->outputs[0];
    }
    np_pending_node *node = NP_ADD_NODE(site->rw, op_type, site->stem, x);
    np_set_ints_attribute_or_input(site->rw, node, "axes", 1, 13, &axis, 1);
    return node->outputs[0];
}

static const char *emit_2d_value(np_rewrite_site *site, const nnpar_value *value)
{
    const np_value_info *info = get_info(site, value);
    const nnpar_tensor *constant = np_get_known_value(info);
    if (info->shape.rank < 2) {
        return value->name;
    }
    np_shape shape = insert_height(info->shape);
    if (!constant || np_node_is_op(value->producer, "DequantizeLinear")) {
        return emit_rank_change(site, "Unsqueeze", value->name, &shape, info->shape.rank - 1);
    }
    nnpar_tensor *copy = np_rewriter_create_tensor(site->rw, constant->dtype, &shape);
    if (copy && copy->count > 0) {
        memcpy(copy->data, constant->data, np_tensor_get_byte_size(copy));
    }
    if (copy) {
        copy->nominal = constant->nominal;
    }
    return np_add_constant(site->rw, value->name, copy);
}

static bool is_pointwise(const np_rewrite_site *site, const nnpar_node *node)
{
    bool matches = node && node->output_count == 1 && site->analysis->nodes[node->index].op &&
                   !np_node_has_flag(node, NP_QDQ) && !nnpar_node_find_attribute(node, "axis") &&
                   (np_node_has_flag(node, NP_ELEMENTWISE) || np_node_is_op(node, "PRelu") ||
                    np_node_is_op(node, "Clip") || np_node_is_op(node, "BatchNormalization") ||
                    np_node_is_op(node, "InstanceNormalization"));
    for (size_t i = 0; matches && i < node->input_count; i++) {
        /* An Expand may be removed in the same pass, which changes the operand's shape. */
        matches = !node->inputs[i] || (get_info(site, node->inputs[i])->shape.rank >= 0 &&
                                       !np_node_is_op(node->inputs[i]->producer, "Expand"));
    }
    return matches && get_info(site, node->outputs[0])->shape.rank == 3;
}

static np_pending_node *copy_node_renamed(np_rewrite_site *site, const nnpar_node *node)
{
    np_pending_node *copy = np_copy_node(site->rw, node);
    copy->name = np_make_unique_name(site->rw, np_node_get_label(node), "2d");
    copy->outputs[0] = np_make_unique_name(site->rw, node->outputs[0]->name, "2d");
    return copy;
}

/* Returns the 2-D copy of `value` if it derives pointwise from a rewritten node, or else NULL. */
static const char *find_2d_copy(np_rewrite_site *site, const nnpar_value *value, int depth)
{
    const char **copy_name = &site->copies_2d[value->index];
    const nnpar_node *node = value->producer;
    if (!*copy_name && depth < max_chain_length && is_pointwise(site, node)) {
        bool has_2d_input = false;
        *copy_name = no_2d_copy;
        for (size_t i = 0; i < node->input_count; i++) {
            has_2d_input |= node->inputs[i] && find_2d_copy(site, node->inputs[i], depth + 1);
        }
        np_pending_node *copy = has_2d_input ? copy_node_renamed(site, node) : nullptr;
        for (size_t i = 0; copy && i < copy->input_count; i++) {
            const nnpar_value *input = node->inputs[i];
            const char *name = input ? find_2d_copy(site, input, max_chain_length) : nullptr;
            copy->inputs[i] = name || !input ? name : emit_2d_value(site, input);
        }
        *copy_name = copy ? copy->outputs[0] : no_2d_copy;
    }
    return *copy_name == no_2d_copy ? nullptr : *copy_name;
}

static void add_height_attributes(np_rewrite_site *site, np_pending_node *pending)
{
    static const char *const names[] = {"kernel_shape", "strides",        "dilations",
                                        "output_shape", "output_padding", "pads"};
    for (size_t i = 0; i < NP_COUNT(names); i++) {
        const nnpar_attribute *list = nnpar_node_find_attribute(site->node, names[i]);
        if (list && list->count > 0) {
            int64_t height = strstr(names[i], "pad") ? 0 : 1;
            int64_t last = list->ints[list->count - 1];
            bool is_pads = strcmp(names[i], "pads") == 0;
            const int64_t values[] = {height, is_pads ? list->ints[0] : last, height, last};
            np_set_ints_attribute(site->rw, pending, names[i], values, is_pads ? 4 : 2);
        }
    }
}

bool np_rewrite_conv_as_2d(np_rewrite_site *site)
{
    const nnpar_node *node = site->node;
    if (site->call.in[0]->shape.rank != 3 || node->output_count > 1) {
        return np_site_reject(site, "it must have one spatial axis and one output");
    }
    const char *x = find_2d_copy(site, node->inputs[0], 0);
    np_pending_node *node_2d = copy_node_renamed(site, node);
    np_set_node_input(site->rw, node_2d, 0, x ? x : emit_2d_value(site, node->inputs[0]));
    if (nnpar_node_input(node, 1)) {
        np_set_node_input(site->rw, node_2d, 1, emit_2d_value(site, node->inputs[1]));
    }
    add_height_attributes(site, node_2d);
    site->copies_2d[node->outputs[0]->index] = node_2d->outputs[0];
    return np_site_set_result(
        site, emit_rank_change(site, "Squeeze", node_2d->outputs[0], &site->call.out[0].shape, 2));
}

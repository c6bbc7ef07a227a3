/* Creates and edits the nodes of a pending graph. */
#include "transform/edit/rewriter.h"

#include <string.h>

/* After an error, returns the placeholder node. */
static np_pending_node *create_pending_node(np_rewriter *rw, size_t inputs, size_t outputs)
{
    np_pending_node *pending = np_rewriter_alloc(rw, 1, sizeof *pending);
    const char **names = np_rewriter_alloc(rw, inputs + outputs, sizeof *names);
    np_pending_node **grown =
        names ? np_grow_array(rw->ctx, rw->nodes, rw->node_count + 1, sizeof *grown) : nullptr;
    if (!pending || !grown) {
        np_rewriter_check(rw, np_get_allocation_status(rw->ctx));
        for (size_t i = 0; i < NP_PLACEHOLDER_INPUT_COUNT; i++) {
            rw->placeholder_names[i] = "";
        }
        rw->placeholder_node = (np_pending_node){
            nullptr, "", "", "", rw->placeholder_names, 0, rw->placeholder_names, 0};
        return &rw->placeholder_node;
    }
    rw->nodes = grown;
    rw->nodes[rw->node_count++] = pending;
    *pending = (np_pending_node){nullptr, "", "", "", names, inputs, names + inputs, outputs};
    return pending;
}

/* Copies `count` items into a new array of `capacity` items. Returns NULL after an error. */
static void *copy_array(np_rewriter *rw, const void *items, size_t count, size_t capacity,
                        size_t size)
{
    void *copy = np_rewriter_alloc(rw, capacity, size);
    return copy && count > 0 ? memcpy(copy, items, count * size) : copy;
}

np_pending_node *np_copy_node(np_rewriter *rw, const nnpar_node *node)
{
    np_pending_node *pending = create_pending_node(rw, node->input_count, node->output_count);
    for (size_t i = 0; i < pending->input_count; i++) {
        pending->inputs[i] = node->inputs[i] ? node->inputs[i]->name : nullptr;
    }
    for (size_t i = 0; i < pending->output_count; i++) {
        pending->outputs[i] = node->outputs[i] ? node->outputs[i]->name : nullptr;
    }
    pending->source = node;
    pending->is_copy = true;
    pending->op_type = node->op_type;
    pending->name = node->name;
    pending->domain = node->domain;
    size_t count = node->attribute_count;
    pending->attributes = copy_array(rw, node->attributes, count, count, sizeof *node->attributes);
    pending->attribute_count = pending->attributes ? count : 0;
    return pending;
}

np_pending_node *np_add_node(np_rewriter *rw, const char *op_type, const char *stem,
                             const char *const *inputs, size_t count)
{
    np_pending_node *pending = create_pending_node(rw, count, 1);
    for (size_t i = 0; i < NP_MIN(count, pending->input_count); i++) {
        pending->inputs[i] = inputs[i];
    }
    pending->op_type = op_type;
    pending->name = np_make_unique_name(rw, stem, op_type);
    pending->outputs[0] = np_make_unique_name(rw, pending->name, "output");
    return pending;
}

void np_set_node_input(np_rewriter *rw, np_pending_node *pending, size_t index, const char *name)
{
    const char **inputs =
        index < pending->input_count
            ? pending->inputs
            : copy_array(rw, pending->inputs, pending->input_count, index + 1, sizeof *inputs);
    if (inputs) {
        inputs[index] = name;
        pending->inputs = inputs;
        pending->input_count = NP_MAX(pending->input_count, index + 1);
    }
}

static size_t find_attribute_index(const np_pending_node *pending, const char *name)
{
    size_t index = 0;
    while (index < pending->attribute_count && strcmp(pending->attributes[index].name, name) != 0) {
        index++;
    }
    return index;
}

const nnpar_attribute *np_find_pending_attribute(const np_pending_node *pending, const char *name)
{
    size_t index = find_attribute_index(pending, name);
    return index < pending->attribute_count ? &pending->attributes[index] : nullptr;
}

void np_remove_attribute(np_pending_node *pending, const char *name)
{
    size_t index = find_attribute_index(pending, name);
    if (index < pending->attribute_count) {
        pending->attributes[index] = pending->attributes[--pending->attribute_count];
    }
}

static void set_attribute(np_rewriter *rw, np_pending_node *pending, nnpar_attribute attribute)
{
    size_t index = find_attribute_index(pending, attribute.name);
    size_t count = NP_MAX(pending->attribute_count, index + 1);
    nnpar_attribute *attributes =
        copy_array(rw, pending->attributes, pending->attribute_count, count, sizeof *attributes);
    if (attributes) {
        attributes[index] = attribute;
        pending->attributes = attributes;
        pending->attribute_count = count;
    }
}

void np_set_int_attribute(np_rewriter *rw, np_pending_node *pending, const char *name,
                          int64_t value)
{
    set_attribute(rw, pending,
                  (nnpar_attribute){name, NNPAR_ATTRIBUTE_INT, 1,
                                    .ints = copy_array(rw, &value, 1, 1, sizeof value)});
}

void np_set_float_attribute(np_rewriter *rw, np_pending_node *pending, const char *name,
                            float value)
{
    set_attribute(rw, pending,
                  (nnpar_attribute){name, NNPAR_ATTRIBUTE_FLOAT, 1,
                                    .floats = copy_array(rw, &value, 1, 1, sizeof value)});
}

void np_set_string_attribute(np_rewriter *rw, np_pending_node *pending, const char *name,
                             const char *value)
{
    np_bytes bytes = {(const uint8_t *)value, strlen(value)};
    set_attribute(rw, pending,
                  (nnpar_attribute){name, NNPAR_ATTRIBUTE_STRING, 1,
                                    .strings = copy_array(rw, &bytes, 1, 1, sizeof bytes)});
}

void np_set_ints_attribute(np_rewriter *rw, np_pending_node *pending, const char *name,
                           const int64_t *values, size_t count)
{
    set_attribute(rw, pending,
                  (nnpar_attribute){name, NNPAR_ATTRIBUTE_INTS, count,
                                    .ints = copy_array(rw, values, count, count, sizeof *values)});
}

void np_set_floats_attribute(np_rewriter *rw, np_pending_node *pending, const char *name,
                             const float *values, size_t count)
{
    set_attribute(
        rw, pending,
        (nnpar_attribute){name, NNPAR_ATTRIBUTE_FLOATS, count,
                          .floats = copy_array(rw, values, count, count, sizeof *values)});
}

void np_set_ints_attribute_or_input(np_rewriter *rw, np_pending_node *pending, const char *name,
                                    size_t input, int64_t since, const int64_t *values,
                                    size_t count)
{
    if (rw->opset < since) {
        np_set_ints_attribute(rw, pending, name, values, count);
    } else {
        np_remove_attribute(pending, name);
        const char *stem = pending->name[0] ? pending->name : pending->op_type;
        np_set_node_input(rw, pending, input, np_add_ints(rw, stem, values, count));
    }
}

np_pending_node *np_add_transpose(np_rewriter *rw, const char *stem, const char *x,
                                  const np_permutation *order)
{
    int64_t perm[NNPAR_MAX_RANK];
    for (int i = 0; i < order->rank; i++) {
        perm[i] = order->axes[i];
    }
    np_pending_node *pending = NP_ADD_NODE(rw, "Transpose", stem, x);
    np_set_ints_attribute(rw, pending, "perm", perm, (size_t)order->rank);
    return pending;
}

bool np_can_encode_shape(const np_shape *shape)
{
    int unknown_count = 0;
    for (int i = 0; i < shape->rank; i++) {
        unknown_count += shape->dims[i] == 0 ? 2 : !np_dim_is_known(shape->dims[i]);
    }
    return shape->rank != NP_UNKNOWN_RANK && unknown_count <= 1;
}

np_pending_node *np_add_reshape(np_rewriter *rw, const char *stem, const char *x,
                                const np_shape *shape)
{
    int64_t dims[NNPAR_MAX_RANK];
    for (int i = 0; i < shape->rank; i++) {
        dims[i] = NP_MAX(shape->dims[i], -1);
    }
    return NP_ADD_NODE(rw, "Reshape", stem, x, np_add_ints(rw, stem, dims, (size_t)shape->rank));
}

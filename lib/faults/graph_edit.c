/* Builds the nodes and constants of a graph edit. */
#include "faults/graph_edit.h"

#include <stdlib.h>
#include <string.h>

/* A control character, so that a generated name differs from the model's names. */
static constexpr char LOCAL_NAME_PREFIX = '\x1f';

bool np_is_edit_local_name(const char *name)
{
    return name[0] == LOCAL_NAME_PREFIX;
}

size_t np_get_edit_local_index(const char *name)
{
    return strtoul(name + 1, nullptr, 10);
}

bool np_edit_check(np_graph_edit *edit, nnpar_status status)
{
    edit->status = edit->status == NNPAR_OK ? status : edit->status;
    return edit->status == NNPAR_OK;
}

static void *check_allocation(np_graph_edit *edit, void *memory)
{
    np_edit_check(edit, memory ? NNPAR_OK : np_get_allocation_status(edit->call->ctx));
    return memory;
}

void *np_edit_allocate(np_graph_edit *edit, size_t count, size_t size)
{
    return edit->status == NNPAR_OK
               ? check_allocation(edit, np_arena_alloc(edit->call->ctx, &edit->arena, count, size))
               : nullptr;
}

/* Copies `count` items into a new array of `capacity` items. Returns NULL after an error. */
static void *copy_items(np_graph_edit *edit, const void *items, size_t count, size_t capacity,
                        size_t size)
{
    void *copy = np_edit_allocate(edit, capacity, size);
    return copy && count > 0 ? memcpy(copy, items, count * size) : copy;
}

static const char *copy_string(np_graph_edit *edit, const char *text)
{
    if (!text) {
        return nullptr;
    }
    const char *copy = copy_items(edit, text, strlen(text), strlen(text) + 1, 1);
    return copy ? copy : "";
}

static const char *generate_name(np_graph_edit *edit)
{
    char name[24];
    np_format(name, sizeof name, "%c%zu", LOCAL_NAME_PREFIX, edit->name_count++);
    return copy_string(edit, name);
}

void np_edit_begin(const np_call *call, const np_fault_hypothesis *hypothesis, np_graph_edit *edit)
{
    const nnpar_node *node = call->node;
    *edit = (np_graph_edit){call, hypothesis};
    edit->inputs = np_edit_allocate(edit, node->input_count + 1, sizeof *edit->inputs);
    edit->outputs = np_edit_allocate(edit, node->output_count + 1, sizeof *edit->outputs);
    for (size_t i = 0; edit->inputs && i < node->input_count; i++) {
        edit->inputs[i] = node->inputs[i] ? node->inputs[i]->name : nullptr;
    }
}

void np_edit_clear(np_graph_edit *edit)
{
    np_tensor_list_clear(&edit->tensors);
    np_free(edit->nodes);
    np_free(edit->constants);
    np_arena_clear(&edit->arena);
    *edit = (np_graph_edit){};
}

static bool retain_tensor(np_graph_edit *edit, const nnpar_tensor *tensor)
{
    return tensor && edit->status == NNPAR_OK &&
           np_edit_check(edit, np_tensor_list_add(edit->call->ctx, &edit->tensors, tensor));
}

nnpar_tensor *np_edit_create_tensor(np_graph_edit *edit, nnpar_dtype dtype, const np_shape *shape)
{
    nnpar_tensor *tensor = nullptr;
    if (edit->status == NNPAR_OK &&
        np_edit_check(edit, np_tensor_new(edit->call->ctx, nullptr, dtype, shape, &tensor))) {
        memset(tensor->data, 0, np_tensor_get_byte_size(tensor));
    }
    bool is_retained = retain_tensor(edit, tensor);
    nnpar_tensor_free(tensor);
    return is_retained ? tensor : nullptr;
}

const char *np_edit_add_constant(np_graph_edit *edit, const nnpar_tensor *tensor)
{
    const char *name = generate_name(edit);
    np_edit_constant *grown =
        retain_tensor(edit, tensor)
            ? check_allocation(edit, np_grow_array(edit->call->ctx, edit->constants,
                                                   edit->constant_count + 1, sizeof *grown))
            : nullptr;
    if (grown) {
        edit->constants = grown;
        grown[edit->constant_count++] = (np_edit_constant){name, (nnpar_tensor *)tensor};
    }
    return name;
}

const char *np_edit_add_values(np_graph_edit *edit, nnpar_dtype dtype, const np_shape *shape,
                               const double *values)
{
    nnpar_tensor *tensor = np_edit_create_tensor(edit, dtype, shape);
    for (size_t i = 0; tensor && i < tensor->count; i++) {
        np_tensor_set_double(tensor, i, values[i]);
    }
    return np_edit_add_constant(edit, tensor);
}

const char *np_edit_add_scalar(np_graph_edit *edit, nnpar_dtype dtype, double value)
{
    return np_edit_add_values(edit, dtype, &(np_shape){}, &value);
}

static const char *add_int64_constant(np_graph_edit *edit, const np_shape *shape,
                                      const int64_t *values)
{
    nnpar_tensor *tensor = np_edit_create_tensor(edit, NNPAR_INT64, shape);
    if (tensor && tensor->count > 0) {
        memcpy(tensor->data, values, np_tensor_get_byte_size(tensor));
    }
    return np_edit_add_constant(edit, tensor);
}

const char *np_edit_add_ints(np_graph_edit *edit, const int64_t *values, size_t count)
{
    return add_int64_constant(edit, &(np_shape){1, {(int64_t)count}}, values);
}

/* After an error, returns the placeholder node. */
static np_edit_node *append_node(np_graph_edit *edit, const char *op_type,
                                 const char *const *inputs, size_t input_count, size_t output_count)
{
    np_edit_node *node = np_edit_allocate(edit, 1, sizeof *node);
    const char **names = np_edit_allocate(edit, input_count + output_count, sizeof *names);
    np_edit_node **grown =
        node && names ? check_allocation(edit, np_grow_array(edit->call->ctx, edit->nodes,
                                                             edit->node_count + 1, sizeof *grown))
                      : nullptr;
    if (!grown) {
        edit->placeholder_name = "";
        edit->placeholder_node =
            (np_edit_node){"", &edit->placeholder_name, 0, &edit->placeholder_name, 0};
        return &edit->placeholder_node;
    }
    edit->nodes = grown;
    grown[edit->node_count++] = node;
    for (size_t i = 0; i < input_count + output_count; i++) {
        names[i] = i < input_count ? copy_string(edit, inputs[i]) : generate_name(edit);
    }
    *node = (np_edit_node){copy_string(edit, op_type), names, input_count, names + input_count,
                           output_count};
    return node;
}

np_edit_node *np_edit_add_node(np_graph_edit *edit, const char *op_type, const char *const *inputs,
                               size_t count)
{
    return append_node(edit, op_type, inputs, count, 1);
}

np_edit_node *np_edit_copy_node(np_graph_edit *edit)
{
    const nnpar_node *source = edit->call->node;
    np_edit_node *node =
        append_node(edit, source->op_type, edit->inputs, source->input_count, source->output_count);
    for (size_t i = 0; i < node->output_count; i++) {
        node->outputs[i] = source->outputs[i] ? node->outputs[i] : nullptr;
        edit->outputs[i] = node->outputs[i];
    }
    size_t count = source->attribute_count;
    node->attributes = copy_items(edit, source->attributes, count, count, sizeof *node->attributes);
    node->attribute_count = node->attributes ? count : 0;
    node->is_copy = true;
    return node;
}

void np_edit_set_input(np_graph_edit *edit, np_edit_node *node, size_t index, const char *name)
{
    size_t count = NP_MAX(node->input_count, index + 1);
    const char **inputs = copy_items(edit, node->inputs, node->input_count, count, sizeof *inputs);
    if (inputs) {
        inputs[index] = copy_string(edit, name);
        node->inputs = inputs;
        node->input_count = count;
    }
}

void np_edit_remove_attribute(np_edit_node *node, const char *name)
{
    for (size_t i = 0; i < node->attribute_count; i++) {
        if (strcmp(node->attributes[i].name, name) == 0) {
            node->attributes[i] = node->attributes[--node->attribute_count];
            return;
        }
    }
}

void np_edit_set_attribute(np_graph_edit *edit, np_edit_node *node,
                           const nnpar_attribute *attribute)
{
    nnpar_attribute copy = *attribute;
    size_t count = copy.count;
    copy.name = copy_string(edit, copy.name);
    copy.ints = copy.ints ? copy_items(edit, copy.ints, count, count, sizeof *copy.ints) : nullptr;
    copy.floats =
        copy.floats ? copy_items(edit, copy.floats, count, count, sizeof *copy.floats) : nullptr;
    np_bytes *strings =
        copy.strings ? copy_items(edit, copy.strings, count, count, sizeof *strings) : nullptr;
    for (size_t i = 0; strings && i < count; i++) {
        strings[i].data =
            copy_items(edit, strings[i].data, strings[i].size, strings[i].size + 1, 1);
    }
    copy.strings = strings;
    retain_tensor(edit, copy.tensor);
    np_edit_remove_attribute(node, copy.name);
    nnpar_attribute *attributes = copy_items(edit, node->attributes, node->attribute_count,
                                             node->attribute_count + 1, sizeof copy);
    if (attributes) {
        attributes[node->attribute_count++] = copy;
        node->attributes = attributes;
    }
}

void np_edit_set_int(np_graph_edit *edit, np_edit_node *node, const char *name, int64_t value)
{
    np_edit_set_attribute(edit, node,
                          &(nnpar_attribute){name, NNPAR_ATTRIBUTE_INT, 1, .ints = &value});
}

void np_edit_set_ints(np_graph_edit *edit, np_edit_node *node, const char *name,
                      const int64_t *values, size_t count)
{
    np_edit_set_attribute(edit, node,
                          &(nnpar_attribute){name, NNPAR_ATTRIBUTE_INTS, count, .ints = values});
}

void np_edit_set_float(np_graph_edit *edit, np_edit_node *node, const char *name, float value)
{
    np_edit_set_attribute(edit, node,
                          &(nnpar_attribute){name, NNPAR_ATTRIBUTE_FLOAT, 1, .floats = &value});
}

void np_edit_set_string(np_graph_edit *edit, np_edit_node *node, const char *name,
                        const char *value)
{
    np_bytes bytes = {(const uint8_t *)value, strlen(value)};
    np_edit_set_attribute(edit, node,
                          &(nnpar_attribute){name, NNPAR_ATTRIBUTE_STRING, 1, .strings = &bytes});
}

const char *np_edit_add_cast(np_graph_edit *edit, const char *x, nnpar_dtype dtype)
{
    np_edit_node *node = NP_EDIT_ADD_NODE(edit, "Cast", x);
    np_edit_set_int(edit, node, "to", dtype);
    return node->outputs[0];
}

const char *np_edit_add_reshape(np_graph_edit *edit, const char *x, const np_shape *shape)
{
    const char *dims = np_edit_add_ints(edit, shape->dims, (size_t)shape->rank);
    return NP_EDIT_APPLY(edit, "Reshape", x, dims);
}

const char *np_edit_add_transpose(np_graph_edit *edit, const char *x, const np_permutation *order)
{
    if (np_is_identity_permutation(order)) {
        return x;
    }
    int64_t perm[NNPAR_MAX_RANK];
    for (int i = 0; i < order->rank; i++) {
        perm[i] = order->axes[i];
    }
    np_edit_node *node = NP_EDIT_ADD_NODE(edit, "Transpose", x);
    np_edit_set_ints(edit, node, "perm", perm, (size_t)order->rank);
    return node->outputs[0];
}

const char *np_edit_add_gather(np_graph_edit *edit, const char *x, int axis, const int64_t *indices,
                               size_t count)
{
    const char *index_name = np_edit_add_ints(edit, indices, count);
    np_edit_node *node = NP_EDIT_ADD_NODE(edit, "Gather", x, index_name);
    np_edit_set_int(edit, node, "axis", axis);
    return node->outputs[0];
}

const char *np_edit_add_index_map(np_graph_edit *edit, const char *x, const np_shape *shape,
                                  const int64_t *indices)
{
    const char *flat = np_edit_add_reshape(edit, x, &(np_shape){1, {-1}});
    const char *index_name = add_int64_constant(edit, shape, indices);
    return NP_EDIT_APPLY(edit, "Gather", flat, index_name);
}

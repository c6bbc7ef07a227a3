/* Manages the names, constants, inputs, outputs and notes of a pending graph. */
#include "transform/edit/rewriter.h"

#include "core/text.h"

#include <stdarg.h>
#include <string.h>

bool np_rewriter_check(np_rewriter *rw, nnpar_status status)
{
    rw->status = rw->status == NNPAR_OK ? status : rw->status;
    return rw->status == NNPAR_OK;
}

static void *check_allocation(np_rewriter *rw, void *memory)
{
    np_rewriter_check(rw, memory ? NNPAR_OK : np_get_allocation_status(rw->ctx));
    return memory;
}

void *np_rewriter_alloc(np_rewriter *rw, size_t count, size_t size)
{
    return rw->status == NNPAR_OK
               ? check_allocation(rw, np_arena_alloc(rw->ctx, &rw->arena, count, size))
               : nullptr;
}

/* Appends to an array allocated by np_grow_array(). Does nothing after an error. */
#define APPEND(rw, items, count, item)                                                             \
    do {                                                                                           \
        void *grown = (rw)->status == NNPAR_OK                                                     \
                          ? check_allocation(                                                      \
                                rw, np_grow_array((rw)->ctx, items, (count) + 1, sizeof *(items))) \
                          : nullptr;                                                               \
        if (grown) {                                                                               \
            (items) = grown;                                                                       \
            (items)[(count)++] = (item);                                                           \
        }                                                                                          \
    } while (0)

[[gnu::format(printf, 2, 0)]] static const char *format_va_list(np_rewriter *rw, const char *format,
                                                                va_list arguments)
{
    va_list arguments_copy;
    va_copy(arguments_copy, arguments);
    size_t size = np_vformat(nullptr, 0, format, arguments_copy) + 1;
    va_end(arguments_copy);
    char *text = np_rewriter_alloc(rw, size, 1);
    if (text) {
        np_vformat(text, size, format, arguments);
    }
    return text ? text : "";
}

const char *np_rewriter_format(np_rewriter *rw, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const char *text = format_va_list(rw, format, arguments);
    va_end(arguments);
    return text;
}

void np_add_note(np_rewriter *rw, nnpar_note_kind kind, const nnpar_node *node, const char *format,
                 ...)
{
    va_list arguments;
    va_start(arguments, format);
    nnpar_note note = {sizeof note, kind, node, format_va_list(rw, format, arguments)};
    va_end(arguments);
    APPEND(rw, rw->notes, rw->note_count, note);
}

/* Transfers ownership of the reference to the rewriter. */
static nnpar_tensor *adopt_tensor(np_rewriter *rw, nnpar_tensor *tensor)
{
    APPEND(rw, rw->owned_tensors, rw->owned_tensor_count, tensor);
    if (rw->status != NNPAR_OK) {
        nnpar_tensor_free(tensor);
        return nullptr;
    }
    return tensor;
}

nnpar_tensor *np_rewriter_create_tensor(np_rewriter *rw, nnpar_dtype dtype, const np_shape *shape)
{
    nnpar_tensor *tensor = nullptr;
    if (rw->status == NNPAR_OK) {
        np_rewriter_check(rw, np_tensor_new(rw->ctx, nullptr, dtype, shape, &tensor));
    }
    return adopt_tensor(rw, tensor);
}

np_pending_value *np_rewriter_get_value(np_rewriter *rw, const char *name)
{
    size_t index = np_name_table_find(&rw->value_names, name);
    if (index < rw->value_count && rw->status == NNPAR_OK) {
        return rw->values[index];
    }
    np_pending_value *value = np_rewriter_alloc(rw, 1, sizeof *value);
    APPEND(rw, rw->values, rw->value_count, value);
    if (!value || rw->status != NNPAR_OK) {
        rw->placeholder_value = (np_pending_value){""};
        return &rw->placeholder_value;
    }
    value->name = name;
    np_rewriter_check(rw, np_name_table_put(rw->ctx, &rw->value_names, name, rw->value_count - 1));
    return value;
}

static bool is_name_used(const np_rewriter *rw, const char *name)
{
    return np_name_table_find(&rw->value_names, name) != NP_NONE ||
           np_name_table_find(&rw->node_names, name) != NP_NONE;
}

const char *np_make_unique_name(np_rewriter *rw, const char *stem, const char *suffix)
{
    const char *base_name = np_rewriter_format(rw, "%s_%s", stem, suffix);
    const char *name = base_name;
    size_t number = np_name_table_find(&rw->name_counters, base_name);
    number = number == NP_NONE ? 2 : number;
    while (rw->status == NNPAR_OK && is_name_used(rw, name)) {
        name = np_rewriter_format(rw, "%s_%zu", base_name, number++);
    }
    if (name != base_name && rw->status == NNPAR_OK) {
        np_rewriter_check(rw, np_name_table_put(rw->ctx, &rw->name_counters, base_name, number));
    }
    return np_rewriter_get_value(rw, name)->name;
}

void np_map_value(np_rewriter *rw, const char *name, const nnpar_value *source,
                  const np_permutation *order)
{
    np_permutation *order_copy = order && !np_is_identity_permutation(order)
                                     ? np_rewriter_alloc(rw, 1, sizeof *order_copy)
                                     : nullptr;
    if (order_copy) {
        *order_copy = *order;
    }
    np_pending_value *value = np_rewriter_get_value(rw, name);
    value->source = source;
    value->order = order_copy;
}

void np_add_alias(np_rewriter *rw, const char *name, const char *existing)
{
    np_pending_value *original = np_rewriter_get_value(rw, existing);
    np_pending_value *alias = np_rewriter_get_value(rw, name);
    original = original->alias_target ? original->alias_target : original;
    alias->alias_target = original != alias ? original : nullptr;
}

void np_define_constant(np_rewriter *rw, const char *name, const nnpar_tensor *tensor)
{
    nnpar_tensor *converted = nullptr;
    if (tensor && rw->status == NNPAR_OK) {
        np_rewriter_check(rw,
                          np_tensor_convert(rw->ctx, nullptr, tensor, tensor->nominal, &converted));
    }
    converted = adopt_tensor(rw, converted);
    np_rewriter_get_value(rw, name)->constant = converted;
}

const char *np_add_constant(np_rewriter *rw, const char *stem, const nnpar_tensor *tensor)
{
    const char *name = np_make_unique_name(rw, stem, "const");
    np_define_constant(rw, name, tensor);
    return name;
}

const char *np_add_scalar(np_rewriter *rw, const char *stem, nnpar_dtype dtype, double value)
{
    nnpar_tensor *tensor = np_rewriter_create_tensor(rw, dtype, &(np_shape){0});
    if (tensor) {
        np_tensor_set_double(tensor, 0, value);
    }
    return np_add_constant(rw, stem, tensor);
}

static const char *add_vector_constant(np_rewriter *rw, const char *stem, nnpar_dtype dtype,
                                       const void *values, size_t count)
{
    nnpar_tensor *tensor = np_rewriter_create_tensor(rw, dtype, &(np_shape){1, {(int64_t)count}});
    if (tensor && count > 0) {
        memcpy(tensor->data, values, np_tensor_get_byte_size(tensor));
    }
    return np_add_constant(rw, stem, tensor);
}

const char *np_add_ints(np_rewriter *rw, const char *stem, const int64_t *values, size_t count)
{
    return add_vector_constant(rw, stem, NNPAR_INT64, values, count);
}

const char *np_add_floats(np_rewriter *rw, const char *stem, const float *values, size_t count)
{
    return add_vector_constant(rw, stem, NNPAR_FLOAT32, values, count);
}

void np_add_input(np_rewriter *rw, const char *name, const np_declaration *declared)
{
    APPEND(rw, rw->inputs, rw->input_count, ((np_pending_io){name, *declared}));
}

void np_add_output(np_rewriter *rw, const char *name, const np_declaration *declared)
{
    APPEND(rw, rw->outputs, rw->output_count, ((np_pending_io){name, *declared}));
}

void np_set_metadata(np_rewriter *rw, const char *key, const char *value)
{
    size_t kept_count = 0;
    for (size_t i = 0; i < rw->metadata_count; i++) {
        if (strcmp(rw->metadata[i].key, key) != 0) {
            rw->metadata[kept_count++] = rw->metadata[i];
        }
    }
    rw->metadata_count = kept_count;
    if (value) {
        APPEND(rw, rw->metadata, rw->metadata_count, ((np_metadata_entry){key, value}));
    }
}

/* ONNX requires names to be unique across a graph and all its subgraphs. */
static void reserve_names(np_rewriter *rw, const nnpar_graph *graph)
{
    for (size_t i = 0; i < graph->value_count; i++) {
        np_pending_value *value = np_rewriter_get_value(rw, graph->values[i]->name);
        value->source = graph == rw->source ? graph->values[i] : value->source;
    }
    for (size_t n = 0; n < graph->node_count && rw->status == NNPAR_OK; n++) {
        const nnpar_node *node = graph->nodes[n];
        np_rewriter_check(rw, np_name_table_put(rw->ctx, &rw->node_names, node->name, n));
        for (size_t i = 0; i < node->attribute_count; i++) {
            if (node->attributes[i].graph) {
                reserve_names(rw, node->attributes[i].graph);
            }
        }
    }
}

void np_rewriter_begin(nnpar_context *ctx, const nnpar_graph *source, np_rewriter *rw)
{
    *rw = (np_rewriter){ctx, source, nnpar_graph_opset(source, "")};
    reserve_names(rw, source);
    for (size_t i = 0; i < source->listed_input_count; i++) {
        const np_graph_io *io = &source->listed_inputs[i];
        if (io->value->role == NP_INPUT) {
            np_add_input(rw, io->value->name, io->declared);
        }
    }
    for (size_t i = 0; i < source->output_count; i++) {
        np_add_output(rw, source->outputs[i].value->name, source->outputs[i].declared);
    }
    for (size_t i = 0; i < source->model.metadata_count; i++) {
        APPEND(rw, rw->metadata, rw->metadata_count, source->model.metadata[i]);
    }
}

/* Encodes small ONNX protobuf messages for importer tests. */
#include "proto_encoder.h"

#include "support.h"

enum {
    VARINT = 0,
    DELIMITED = 2,
    FIXED32 = 5
};

static void append_bytes(proto *message, const void *bytes, size_t size)
{
    assert_true(size <= sizeof message->bytes - message->size);
    memcpy(message->bytes + message->size, bytes, size);
    message->size += size;
}

static void append_varint(proto *message, uint64_t value)
{
    do {
        uint8_t byte = (uint8_t)((value & 0x7F) | (value > 0x7F ? 0x80 : 0));
        append_bytes(message, &byte, 1);
        value >>= 7;
    } while (value > 0);
}

void proto_append_int(proto *message, unsigned field, int64_t value)
{
    append_varint(message, field << 3 | VARINT);
    append_varint(message, (uint64_t)value);
}

static void proto_append_float(proto *message, unsigned field, float value)
{
    append_varint(message, field << 3 | FIXED32);
    append_bytes(message, &value, sizeof value);
}

void proto_append_bytes(proto *message, unsigned field, const void *bytes, size_t size)
{
    append_varint(message, field << 3 | DELIMITED);
    append_varint(message, size);
    append_bytes(message, bytes, size);
}

void proto_append_string(proto *message, unsigned field, const char *string)
{
    proto_append_bytes(message, field, string, strlen(string));
}

void proto_append_message(proto *message, unsigned field, proto inner)
{
    proto_append_bytes(message, field, inner.bytes, inner.size);
}

static proto make_string_message(unsigned field, const char *string)
{
    proto message = {0};
    proto_append_string(&message, field, string);
    return message;
}

static proto make_nested_message(unsigned field, proto inner)
{
    proto message = {0};
    proto_append_message(&message, field, inner);
    return message;
}

static proto add_int_field(proto message, unsigned field, int64_t value)
{
    proto_append_int(&message, field, value);
    return message;
}

static proto add_unknown_field(proto message, const char *text)
{
    proto_append_string(&message, PROTO_UNKNOWN_FIELD, text);
    return message;
}

proto proto_make_tensor(const char *name, int dtype, int64_t length)
{
    return add_int_field(add_int_field(make_string_message(8, name), 1, length), 2, dtype);
}

static proto make_model(proto graph)
{
    proto model = add_int_field((proto){0}, 1, 8);
    proto_append_string(&model, 2, "by hand");
    proto_append_message(&model, 7, graph);
    proto_append_message(&model, 8, add_int_field(make_string_message(1, ""), 2, 13));
    return model;
}

proto proto_make_initializer_model(proto tensor)
{
    proto graph = make_nested_message(5, tensor);
    proto_append_message(&graph, 12, make_string_message(1, "w"));
    return make_model(graph);
}

static proto make_float_pair_tensor(const char *name)
{
    proto tensor = proto_make_tensor(name, NNPAR_FLOAT32, 2);
    proto_append_bytes(&tensor, 9, (float[]){1.5F, -2}, 2 * sizeof(float));
    return add_unknown_field(tensor, "tensor");
}

static proto make_sample_subgraph(void)
{
    proto node = make_string_message(1, "x");
    proto_append_string(&node, 2, "inner");
    proto_append_string(&node, 4, "Relu");
    proto graph = make_nested_message(1, node);
    proto_append_string(&graph, 2, "body");
    proto_append_message(&graph, 12, make_string_message(1, "inner"));
    return graph;
}

static void add_attribute(proto *node, const char *name, int type, proto values)
{
    proto_append_string(&values, 1, name);
    proto_append_message(node, 5, add_int_field(values, 20, type));
}

static proto make_sample_node(void)
{
    proto node = make_string_message(1, "x");
    proto_append_string(&node, 1, "");
    proto_append_string(&node, 1, "w");
    proto_append_string(&node, 2, "y");
    proto_append_string(&node, 3, "odd");
    proto_append_string(&node, 4, "Odd");
    proto_append_string(&node, 7, "com.example");
    proto float_value = {0};
    proto_append_float(&float_value, 2, 0.25F);
    proto text = {0};
    proto_append_bytes(&text, 4, "a\0b", 3);
    proto float_list = {0};
    proto_append_float(&float_list, 7, 1);
    proto_append_float(&float_list, 7, -0.5F);
    proto string_list = make_string_message(9, "one");
    proto_append_string(&string_list, 9, "two");
    add_attribute(&node, "real", 1, add_unknown_field(float_value, "attribute"));
    add_attribute(&node, "whole", 2, add_int_field((proto){0}, 3, INT64_MIN));
    add_attribute(&node, "text", 3, text);
    add_attribute(&node, "table", 4, make_nested_message(5, make_float_pair_tensor("")));
    add_attribute(&node, "body", 5, make_nested_message(6, make_sample_subgraph()));
    add_attribute(&node, "reals", 6, float_list);
    add_attribute(&node, "wholes", 7, add_int_field(add_int_field((proto){0}, 8, 3), 8, -4));
    add_attribute(&node, "texts", 8, string_list);
    add_attribute(&node, "tables", 9, make_nested_message(10, make_float_pair_tensor("")));
    return add_unknown_field(node, "node");
}

static proto make_sample_input(void)
{
    proto shape = make_nested_message(1, make_string_message(2, "batch"));
    proto_append_message(&shape, 1, add_int_field((proto){0}, 1, 2));
    proto input = make_string_message(1, "x");
    proto_append_message(
        &input, 2,
        make_nested_message(1, add_int_field(make_nested_message(2, shape), 1, NNPAR_FLOAT32)));
    return add_unknown_field(input, "input");
}

proto proto_make_sample_model(void)
{
    proto graph = make_nested_message(1, make_sample_node());
    proto_append_string(&graph, 2, "sample");
    proto_append_message(&graph, 5, make_float_pair_tensor("w"));
    proto_append_message(&graph, 11, make_sample_input());
    proto_append_message(&graph, 11, make_string_message(1, "w"));
    proto_append_message(&graph, 12, make_string_message(1, "y"));
    proto model = make_model(add_unknown_field(graph, "graph"));
    proto_append_message(
        &model, 8,
        add_unknown_field(add_int_field(make_string_message(1, "com.example"), 2, 3), "opset"));
    return add_unknown_field(model, "model");
}

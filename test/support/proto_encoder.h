/* Small ONNX messages, encoded from the specification's field numbers so that importer tests do not
 * depend on the library's schema. */
#ifndef TEST_PROTO_ENCODER_H
#define TEST_PROTO_ENCODER_H

#include <stddef.h>
#include <stdint.h>

typedef struct proto {
    size_t size;
    uint8_t bytes[2048];
} proto;

/* A field number undefined in ONNX. The sample model sets it in each message type. */
constexpr unsigned PROTO_UNKNOWN_FIELD = 1000;

void proto_append_int(proto *message, unsigned field, int64_t value);
void proto_append_bytes(proto *message, unsigned field, const void *bytes, size_t size);
void proto_append_string(proto *message, unsigned field, const char *string);
void proto_append_message(proto *message, unsigned field, proto inner);

/* A rank-1 TensorProto without data. */
proto proto_make_tensor(const char *name, int dtype, int64_t length);

/* A model whose output is its only initializer, which must be named "w". */
proto proto_make_initializer_model(proto tensor);

/* One com.example.Odd node, "odd", with inputs x [batch, 2] and w = {1.5, -2}. It has an attribute
 * of every type; "body" is a subgraph with one node that reads x. */
proto proto_make_sample_model(void);

#endif

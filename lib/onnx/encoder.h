/* Encodes protobuf as a list of segments that borrow their bytes, so weights are never copied.
 * Initialize with {.ctx = ctx}. `status` retains the first error. */
#ifndef NP_ONNX_ENCODER_H
#define NP_ONNX_ENCODER_H

#include "core/atomic_file.h"
#include "onnx/protobuf.h"

constexpr int NP_MAX_SEGMENT_HEADER = 15; /* max bytes of a tag and a varint */

typedef struct np_wire_segment {
    uint8_t header[NP_MAX_SEGMENT_HEADER];
    uint8_t header_size;
    np_bytes body;
} np_wire_segment;

typedef struct np_encoder {
    nnpar_context *ctx;
    nnpar_status status;
    np_wire_segment *segments;
    size_t count;
    uint64_t size;
    np_arena arena; /* owns temporary bytes */
} np_encoder;

/* An open submessage. */
typedef struct np_submessage {
    uint32_t field;
    size_t segment;
    uint64_t start;
} np_submessage;

/* Records `status` unless an error is already set. Returns true if no error is set. */
bool np_encoder_record_status(np_encoder *out, nnpar_status status);

/* The encoder owns the results. On error they are NULL and "". */
void *np_encoder_alloc(np_encoder *out, size_t size);
const char *np_encoder_format(np_encoder *out, const char *format, ...) NP_PRINTF(2);

void np_put_int(np_encoder *out, uint32_t field, int64_t value);
void np_put_float(np_encoder *out, uint32_t field, float value);
void np_put_bytes(np_encoder *out, uint32_t field, np_bytes bytes);
/* NULL is written as "". */
void np_put_string(np_encoder *out, uint32_t field, const char *string);
/* Omits the field if `string` is NULL or empty. */
void np_put_name(np_encoder *out, uint32_t field, const char *string);
/* A StringStringEntryProto. */
void np_put_entry(np_encoder *out, uint32_t field, const char *key, const char *value);
/* Appends bytes that are already in wire format. */
void np_put_raw(np_encoder *out, np_bytes bytes);

np_submessage np_begin_message(np_encoder *out, uint32_t field);
void np_end_message(np_encoder *out, np_submessage submessage);

/* Serializes `message` into memory that the encoder owns. */
np_bytes np_pack_message(np_encoder *out, const ProtobufCMessage *message);

/* NULL after a failure. Release the result with np_wire_free(). */
void *np_unpack_message(np_encoder *out, const ProtobufCMessageDescriptor *descriptor,
                        np_bytes bytes);

/* `memory` must have a capacity of `out->size` bytes. */
void np_encoder_copy(const np_encoder *out, uint8_t *memory);
nnpar_status np_encoder_write(const np_encoder *out, np_atomic_file *file);

void np_encoder_clear(np_encoder *out);

#endif

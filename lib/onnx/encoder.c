/* Encodes protobuf messages without copying their payloads. */
#include "onnx/encoder.h"
#include "core/cleanup.h"

#include <string.h>

enum {
    VARINT = 0,
    LENGTH_DELIMITED = 2,
    FIXED32 = 5,
    BUFFER_SIZE = 1 << 16
};

bool np_encoder_record_status(np_encoder *out, nnpar_status status)
{
    if (out->status == NNPAR_OK) {
        out->status = status;
    }
    return out->status == NNPAR_OK;
}

static void *check_allocation(np_encoder *out, void *memory)
{
    np_encoder_record_status(out, memory ? NNPAR_OK : np_get_allocation_status(out->ctx));
    return memory;
}

void *np_encoder_alloc(np_encoder *out, size_t size)
{
    return out->status == NNPAR_OK
               ? check_allocation(out, np_arena_alloc(out->ctx, &out->arena, size, 1))
               : nullptr;
}

const char *np_encoder_format(np_encoder *out, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    size_t size = np_vformat(nullptr, 0, format, arguments) + 1;
    va_end(arguments);
    char *text = np_encoder_alloc(out, size);
    if (!text) {
        return "";
    }
    va_start(arguments, format);
    np_vformat(text, size, format, arguments);
    va_end(arguments);
    return text;
}

static void add_varint(np_wire_segment *segment, uint64_t number)
{
    for (; number >= 0x80; number >>= 7) {
        segment->header[segment->header_size++] = (uint8_t)(number | 0x80);
    }
    segment->header[segment->header_size++] = (uint8_t)number;
}

static np_wire_segment encode_field_header(uint32_t field, uint32_t wire_type, uint64_t number)
{
    np_wire_segment segment = {0};
    add_varint(&segment, field << 3 | wire_type);
    add_varint(&segment, number);
    return segment;
}

static void add_segment(np_encoder *out, np_wire_segment segment)
{
    if (out->status != NNPAR_OK) {
        return;
    }
    np_wire_segment *grown = check_allocation(
        out, np_grow_array(out->ctx, out->segments, out->count + 1, sizeof segment));
    if (grown) {
        out->segments = grown;
        out->segments[out->count++] = segment;
        out->size += segment.header_size + segment.body.size;
    }
}

void np_put_int(np_encoder *out, uint32_t field, int64_t value)
{
    add_segment(out, encode_field_header(field, VARINT, (uint64_t)value));
}

void np_put_float(np_encoder *out, uint32_t field, float value)
{
    np_wire_segment segment = {0};
    add_varint(&segment, field << 3 | FIXED32);
    memcpy(segment.header + segment.header_size, &value, sizeof value);
    segment.header_size += sizeof value;
    add_segment(out, segment);
}

void np_put_bytes(np_encoder *out, uint32_t field, np_bytes bytes)
{
    np_wire_segment segment = encode_field_header(field, LENGTH_DELIMITED, bytes.size);
    segment.body = bytes;
    add_segment(out, segment);
}

void np_put_string(np_encoder *out, uint32_t field, const char *string)
{
    np_put_bytes(out, field, (np_bytes){(const uint8_t *)string, string ? strlen(string) : 0});
}

void np_put_name(np_encoder *out, uint32_t field, const char *string)
{
    if (string && string[0]) {
        np_put_string(out, field, string);
    }
}

void np_put_entry(np_encoder *out, uint32_t field, const char *key, const char *value)
{
    np_submessage entry = np_begin_message(out, field);
    np_put_string(out, 1, key);
    np_put_string(out, 2, value);
    np_end_message(out, entry);
}

void np_put_raw(np_encoder *out, np_bytes bytes)
{
    if (bytes.size > 0) {
        add_segment(out, (np_wire_segment){.body = bytes});
    }
}

np_submessage np_begin_message(np_encoder *out, uint32_t field)
{
    np_submessage submessage = {field, out->count, out->size};
    add_segment(out, (np_wire_segment){0});
    return submessage;
}

void np_end_message(np_encoder *out, np_submessage submessage)
{
    if (out->status == NNPAR_OK) {
        out->segments[submessage.segment] =
            encode_field_header(submessage.field, LENGTH_DELIMITED, out->size - submessage.start);
        out->size += out->segments[submessage.segment].header_size;
    }
}

np_bytes np_pack_message(np_encoder *out, const ProtobufCMessage *message)
{
    uint8_t *bytes = np_encoder_alloc(out, protobuf_c_message_get_packed_size(message));
    return (np_bytes){bytes, bytes ? protobuf_c_message_pack(message, bytes) : 0};
}

void *np_unpack_message(np_encoder *out, const ProtobufCMessageDescriptor *descriptor,
                        np_bytes bytes)
{
    ProtobufCMessage *message = nullptr;
    if (out->status == NNPAR_OK) {
        out->status = np_wire_unpack(out->ctx, descriptor, bytes.data, bytes.size, &message);
    }
    return message;
}

static size_t copy_segment(const np_wire_segment *segment, bool with_body, uint8_t *memory)
{
    size_t body_size = with_body ? segment->body.size : 0;
    memcpy(memory, segment->header, segment->header_size);
    if (body_size > 0) {
        memcpy(memory + segment->header_size, segment->body.data, body_size);
    }
    return segment->header_size + body_size;
}

void np_encoder_copy(const np_encoder *out, uint8_t *memory)
{
    for (size_t i = 0; i < out->count; i++) {
        memory += copy_segment(&out->segments[i], true, memory);
    }
}

/* Buffers small segments, and writes large ones without copying. */
static nnpar_status write_buffered(const np_encoder *out, np_atomic_file *file, uint8_t *buffer)
{
    size_t used = 0;
    for (size_t i = 0; i < out->count; i++) {
        const np_wire_segment *segment = &out->segments[i];
        bool fits = used + segment->header_size + segment->body.size <= BUFFER_SIZE;
        used += copy_segment(segment, fits, buffer + used);
        if (!fits) {
            NP_TRY(np_atomic_file_write(out->ctx, file, buffer, used));
            NP_TRY(np_atomic_file_write(out->ctx, file, segment->body.data, segment->body.size));
            used = 0;
        }
    }
    return np_atomic_file_write(out->ctx, file, buffer, used);
}

nnpar_status np_encoder_write(const np_encoder *out, np_atomic_file *file)
{
    NP_AUTO_FREE uint8_t *buffer = nullptr;
    NP_NEW(out->ctx, buffer, BUFFER_SIZE + NP_MAX_SEGMENT_HEADER);
    return write_buffered(out, file, buffer);
}

void np_encoder_clear(np_encoder *out)
{
    np_free(out->segments);
    np_arena_clear(&out->arena);
    *out = (np_encoder){.ctx = out->ctx};
}

/* Mutates one field of a protobuf message without a schema. Any payload that parses as fields is
 * treated as a nested message. */
#include "harness.h"

#include "core/random.h"
#include "ops/op.h"

#include <math.h>
#include <string.h>

enum {
    VARINT = 0,
    FIXED64 = 1,
    DELIMITED = 2,
    FIXED32 = 5
};

constexpr int MAX_VARINT_SIZE = 10;
constexpr int MAX_FIELDS = 2048;
constexpr int MAX_DEPTH = 24;
constexpr int MAX_FIELD_NUMBER = 31;
constexpr int OP_TYPE_TAG = 4 << 3 | DELIMITED;
constexpr int MAX_OP_COUNT = 512;
constexpr int NO_PARENT = -1;

typedef struct {
    size_t start;
    size_t after_tag;
    size_t payload;
    size_t end;
    unsigned type;
    int parent;
    bool is_message;
} field;

typedef struct {
    uint8_t *data;
    size_t size;
    size_t capacity;
    uint64_t seed;
    field fields[MAX_FIELDS];
    int count;
} message;

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t capacity);

static size_t draw_below(message *m, size_t bound)
{
    return (size_t)(np_draw_uniform(&m->seed) * (double)bound);
}

static bool read_varint(const message *m, size_t *offset, size_t end, uint64_t *number)
{
    *number = 0;
    for (unsigned shift = 0; *offset < end && shift < 64; shift += 7) {
        uint8_t byte = m->data[(*offset)++];
        *number |= (uint64_t)(byte & 0x7F) << shift;
        if (byte < 0x80) {
            return true;
        }
    }
    return false;
}

static size_t write_varint(uint64_t number, uint8_t *bytes)
{
    size_t length = 0;
    for (; number >= 0x80; number >>= 7) {
        bytes[length++] = (uint8_t)(number | 0x80);
    }
    bytes[length] = (uint8_t)number;
    return length + 1;
}

static bool read_field(const message *m, size_t offset, size_t end, field *f)
{
    uint64_t tag;
    uint64_t number = 0;
    *f = (field){offset};
    if (!read_varint(m, &offset, end, &tag) || tag >> 3 == 0 || tag >> 3 > MAX_FIELD_NUMBER) {
        return false;
    }
    f->after_tag = offset;
    f->type = tag & 7;
    bool is_fixed = f->type == FIXED32 || f->type == FIXED64;
    if (!is_fixed && (f->type > DELIMITED || !read_varint(m, &offset, end, &number))) {
        return false;
    }
    uint64_t length = f->type == DELIMITED ? number : !is_fixed ? 0 : f->type == FIXED32 ? 4 : 8;
    f->payload = f->type == VARINT ? f->after_tag : offset;
    f->end = offset + length;
    return length <= end - offset;
}

static bool list_fields(message *m, size_t offset, size_t end, int parent, int depth)
{
    int before = m->count;
    while (offset < end) {
        int index = m->count;
        if (index == MAX_FIELDS || !read_field(m, offset, end, &m->fields[index])) {
            m->count = before;
            return false;
        }
        field *f = &m->fields[m->count++];
        f->parent = parent;
        f->is_message = f->type == DELIMITED && depth < MAX_DEPTH &&
                        list_fields(m, f->payload, f->end, index, depth + 1);
        offset = f->end;
    }
    return true;
}

/* Replaces bytes [start, end) inside field `enclosing` and updates the length prefixes. */
static void splice_bytes(message *m, size_t start, size_t end, const uint8_t *bytes, size_t size,
                         int enclosing)
{
    if (m->size + size + MAX_DEPTH > m->capacity + (end - start)) {
        return;
    }
    size_t growth = 0; /* wraps around when the message shrinks */
    uint8_t length[MAX_VARINT_SIZE];
    for (;; enclosing = m->fields[enclosing].parent) {
        memmove(m->data + start + size, m->data + end, m->size - end);
        memmove(m->data + start, bytes, size);
        growth += size - (end - start);
        m->size += size - (end - start);
        if (enclosing == NO_PARENT) {
            return;
        }
        const field *f = &m->fields[enclosing];
        start = f->after_tag;
        end = f->payload;
        bytes = length;
        size = write_varint(f->end - f->payload + growth, length);
    }
}

static uint64_t draw_boundary_integer(message *m)
{
    static const int powers[] = {6, 12, 16, 20, 26, 30, 31, 32, 40, 53, 62, 63, 63};
    if (draw_below(m, 2) == 0) {
        return (uint64_t)draw_below(m, draw_below(m, 2) == 0 ? 8 : 28) - 3;
    }
    uint64_t near_power =
        ((uint64_t)1 << powers[draw_below(m, NP_COUNT(powers))]) + draw_below(m, 3) - 1;
    return draw_below(m, 4) == 0 ? 0 - near_power : near_power;
}

static float draw_boundary_float(message *m)
{
    static const float magnitudes[] = {0, 1e-40F, 1e-9F, 0.3F,  0.5F,  1,        2,
                                       7, 1e4F,   3e9F,  1e19F, 3e38F, INFINITY, NAN};
    return magnitudes[draw_below(m, NP_COUNT(magnitudes))] * (draw_below(m, 3) == 0 ? -1.0F : 1.0F);
}

/* Treats the payload as a numeric array and mutates one element. */
static void mutate_element(message *m, const field *f)
{
    size_t size = f->end - f->payload;
    uint64_t integer = draw_boundary_integer(m);
    float float_value = draw_boundary_float(m);
    size_t width = size % 8 == 0 && draw_below(m, 3) > 0 ? 8 : 4;
    const void *element =
        width == 4 && draw_below(m, 4) > 0 ? (const void *)&float_value : &integer;
    memcpy(m->data + f->payload + draw_below(m, size / width) * width, element, width);
}

static const char *draw_op_type(message *m)
{
    const np_op *op = nullptr;
    while (!op) {
        op = np_get_op_by_index(draw_below(m, MAX_OP_COUNT));
    }
    return op->type;
}

static void mutate_value(message *m, int index)
{
    const field *f = &m->fields[index];
    size_t size = f->end - f->payload;
    uint8_t bytes[64] = {0};
    if (f->type == VARINT) {
        splice_bytes(m, f->payload, f->end, bytes, write_varint(draw_boundary_integer(m), bytes),
                     f->parent);
    } else if (m->data[f->start] == OP_TYPE_TAG && !f->is_message && draw_below(m, 2) == 0) {
        const char *type = draw_op_type(m);
        splice_bytes(m, f->payload, f->end, (const uint8_t *)type, strlen(type), index);
    } else if (f->type == DELIMITED && draw_below(m, 8) == 0) {
        splice_bytes(m, f->payload, f->end, bytes, 0,
                     index); /* an empty name omits an input or output */
    } else if (size > 0 && size % 4 == 0) {
        mutate_element(m, f);
    } else if (size <= sizeof bytes) {
        memcpy(bytes, m->data + f->payload, size);
        splice_bytes(m, f->payload, f->end, bytes, LLVMFuzzerMutate(bytes, size, sizeof bytes),
                     index);
    }
}

/* Replaces `f` with a copy of another field with the same tag, or inserts the copy before `f`. */
static void copy_similar_field(message *m, const field *f, bool replaces)
{
    const field *other = f;
    for (int i = 0; i < m->count && other == f; i++) {
        const field *drawn = &m->fields[draw_below(m, (size_t)m->count)];
        bool is_similar =
            m->data[drawn->start] == m->data[f->start] && drawn->is_message == f->is_message;
        other = is_similar ? drawn : f;
    }
    uint8_t bytes[1024];
    size_t size = other->end - other->start;
    if (size <= sizeof bytes) {
        memcpy(bytes, m->data + other->start, size);
        splice_bytes(m, f->start, replaces ? f->end : f->start, bytes, size, f->parent);
    }
}

size_t fuzz_mutate_proto(uint8_t *data, size_t size, size_t capacity, uint64_t seed)
{
    static message m;
    m.data = data;
    m.size = size;
    m.capacity = capacity;
    m.seed = seed;
    m.count = 0;
    if (!list_fields(&m, 0, size, NO_PARENT, 0) || m.count == 0) {
        return 0;
    }
    size_t action = draw_below(&m, 10);
    int index = (int)draw_below(&m, (size_t)m.count);
    const field *f = &m.fields[index];
    if (action == 0) {
        splice_bytes(&m, f->start, f->end, data, 0, f->parent);
    } else if (action <= 2) {
        copy_similar_field(&m, f, action == 1);
    } else {
        /* Prefer numeric fields: mutating a name usually just leaves a value undefined. */
        for (int i = 0; i < 8 && (f->is_message || (action > 3 && f->type == DELIMITED &&
                                                    (f->end - f->payload) % 4 != 0));
             i++) {
            index = (int)draw_below(&m, (size_t)m.count);
            f = &m.fields[index];
        }
        mutate_value(&m, index);
    }
    return m.size;
}

/*
 * Serializes the messages of a distributed comparison.
 *
 * A message consists of "NNPM", the format version, the library version, the model fingerprint, the
 * message kind, the fields, and a CRC-32 of all preceding bytes. Integers are unsigned LEB128.
 *
 * Each np_serialize_* function both writes and reads, which keeps the two directions consistent: it
 * takes the value to write, and returns the value written or read. The error status is sticky.
 * After an error, integers are 0, lists are empty and pointers may be NULL.
 */
#ifndef NP_JOBS_DISTRIBUTED_SERIALIZE_H
#define NP_JOBS_DISTRIBUTED_SERIALIZE_H

#include "graph/feed.h"

typedef enum np_message_kind {
    NP_MESSAGE_SUMMARY,
    NP_MESSAGE_REQUEST,
    NP_MESSAGE_RESPONSE
} np_message_kind;

typedef struct np_serializer {
    nnpar_context *ctx;
    const nnpar_graph *graph;
    np_arena *arena; /* owns the deserialized data; NULL while writing */
    np_message_kind kind;
    uint32_t checksum; /* set by np_begin_reading_message() and np_finish_writing_message() */
    np_bytes unread;
    np_text written;
    nnpar_status status;
} np_serializer;

/* Checksums that are independent of the file path and the process. */
uint32_t np_compute_graph_fingerprint(const nnpar_graph *graph);
uint32_t np_compute_feed_fingerprint(const nnpar_feed *feed);

/* Caches the fingerprint of a graph, because computing it reads all weights. */
typedef struct np_fingerprinted_graph {
    const nnpar_graph *graph;
    uint32_t fingerprint;
} np_fingerprinted_graph;

np_serializer np_begin_writing_message(nnpar_context *ctx, const np_fingerprinted_graph *model,
                                       np_message_kind kind);
/* The caller frees `*out` with np_free(). */
nnpar_status np_finish_writing_message(np_serializer *serializer, void **out, size_t *size);

/* Validates the header and the checksum. Fields are then allocated in `arena`. */
nnpar_status np_begin_reading_message(nnpar_context *ctx, const np_fingerprinted_graph *model,
                                      const void *message, size_t size, np_arena *arena,
                                      np_serializer *serializer);
/* Returns an error if a field was invalid or unread bytes remain. */
nnpar_status np_finish_reading_message(np_serializer *serializer);

/* Sets the error status unless `condition` is true. Returns whether the status is still OK. */
bool np_serializer_check(np_serializer *serializer, bool condition);

uint64_t np_serialize_varint(np_serializer *serializer, uint64_t number, uint64_t max_value);
double np_serialize_double(np_serializer *serializer, double value);

static inline bool np_serialize_bool(np_serializer *serializer, bool flag)
{
    return np_serialize_varint(serializer, flag, 1) != 0;
}

const char *np_serialize_string(np_serializer *serializer, const char *text);
const char *np_serialize_optional_string(np_serializer *serializer, const char *text);
const nnpar_value *np_serialize_value(np_serializer *serializer, const nnpar_value *value);
const nnpar_node *np_serialize_optional_node(np_serializer *serializer, const nnpar_node *node);

/* Serializes `*count` only. When reading, returns a zero-initialized array for the items. */
void *np_serialize_list(np_serializer *serializer, const void *items, size_t *count,
                        size_t item_size);

#endif

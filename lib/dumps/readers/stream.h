/* A sequential reader of an extent, which inflates compressed data. */
#ifndef NP_DUMPS_READERS_STREAM_H
#define NP_DUMPS_READERS_STREAM_H

#include "dumps/container/dump.h"

#include <zlib.h>

typedef struct np_stream {
    nnpar_context *ctx;
    const np_dump_file *file;
    np_extent extent;
    uint64_t consumed; /* of the stored bytes */
    uint64_t position;
    uint32_t checksum;
    bool inflating;
    z_stream inflater;
    uint8_t buffer[16384];
} np_stream;

/* Call np_stream_close() afterwards, also after a failure. */
void np_stream_open(nnpar_context *ctx, const np_dump_file *file, const np_extent *extent,
                    np_stream *stream);

/* Reads exactly `size` bytes. The read that reaches the end also verifies the checksum. */
nnpar_status np_stream_read(np_stream *stream, void *data, size_t size);

/* Reads and discards everything before `position`. */
nnpar_status np_stream_skip_to(np_stream *stream, uint64_t position);
void np_stream_close(np_stream *stream);

/* The state of a stream that has begun to inflate, without its checksum. */
typedef struct np_stream_snapshot {
    uint64_t consumed;
    uint64_t position;
    z_stream inflater;
} np_stream_snapshot;

/* Replaces `*snapshot`, which may be NULL. */
nnpar_status np_stream_save(np_stream *stream, np_stream_snapshot **snapshot);
nnpar_status np_stream_restore(np_stream *stream, np_stream_snapshot *snapshot);
void np_stream_snapshot_free(np_stream_snapshot *snapshot);

#endif

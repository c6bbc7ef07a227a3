/* Reads extents sequentially, with decompression and CRC-32 verification. */
#include "dumps/readers/stream.h"

#include "core/cancel.h"
#include "core/cleanup.h"
#include "core/thread_pool.h"

static void *allocate_for_zlib(void *ctx, uInt count, uInt size)
{
    return np_alloc_raw(ctx, count, size);
}

static void free_for_zlib(void *, void *memory)
{
    np_free(memory);
}

void np_stream_open(nnpar_context *ctx, const np_dump_file *file, const np_extent *extent,
                    np_stream *stream)
{
    *stream = (np_stream){
        ctx, file, *extent,
        .inflater = {.zalloc = allocate_for_zlib, .zfree = free_for_zlib, .opaque = ctx}};
}

void np_stream_close(np_stream *stream)
{
    if (stream->inflating) {
        inflateEnd(&stream->inflater);
    }
}

static nnpar_status reject_corrupt_data(const np_stream *stream, const char *expected)
{
    return NP_FAIL(stream->ctx, NNPAR_MALFORMED,
                   "data is truncated or corrupt: expected %s for the %llu bytes at offset %llu; "
                   "copy or write it again",
                   expected, (unsigned long long)stream->extent.size,
                   (unsigned long long)stream->extent.offset);
}

static nnpar_status refill_buffer(np_stream *stream)
{
    size_t size =
        (size_t)NP_MIN(sizeof stream->buffer, stream->extent.stored_size - stream->consumed);
    NP_TRY(np_dump_file_read(stream->ctx, stream->file, stream->extent.offset + stream->consumed,
                             stream->buffer, size));
    stream->consumed += size;
    stream->inflater.next_in = stream->buffer;
    stream->inflater.avail_in = (uInt)size;
    return NNPAR_OK;
}

static nnpar_status inflate_bytes(np_stream *stream, uint8_t *data, size_t size)
{
    z_stream *inflater = &stream->inflater;
    if (!stream->inflating && inflateInit2(inflater, -MAX_WBITS) != Z_OK) {
        return np_get_allocation_status(stream->ctx);
    }
    stream->inflating = true;
    for (size_t done = 0; done < size;) {
        if (inflater->avail_in == 0) {
            NP_TRY(refill_buffer(stream));
        }
        inflater->next_out = data + done;
        inflater->avail_out = (uInt)(size - done);
        int result = inflate(inflater, Z_NO_FLUSH);
        done = (size_t)(inflater->next_out - data);
        if (result == Z_MEM_ERROR) {
            return np_get_allocation_status(stream->ctx);
        }
        if (result != Z_OK && !(result == Z_STREAM_END && done == size)) {
            return reject_corrupt_data(stream, "a valid deflate stream");
        }
    }
    return NNPAR_OK;
}

constexpr size_t MAX_CHUNK_COUNT = 16;
constexpr size_t MIN_CHUNK_SIZE = 1 << 18;

typedef struct {
    const uint8_t *data;
    size_t size;
    size_t chunk_size;
    uLong checksums[MAX_CHUNK_COUNT];
} checksum_job;

static void compute_chunk_checksum(void *argument, size_t task, size_t)
{
    checksum_job *job = argument;
    job->checksums[task] = crc32_z(0, job->data + task * job->chunk_size,
                                   NP_MIN(job->chunk_size, job->size - task * job->chunk_size));
}

static void extend_checksum(np_stream *stream, const uint8_t *data, size_t size)
{
    if (size <= MIN_CHUNK_SIZE) {
        stream->checksum = (uint32_t)crc32_z(stream->checksum, data, size);
        return;
    }
    checksum_job job = {data, size, NP_MAX(size / MAX_CHUNK_COUNT + 1, MIN_CHUNK_SIZE)};
    size_t chunk_count = (size + job.chunk_size - 1) / job.chunk_size;
    np_run_parallel(stream->ctx, chunk_count, compute_chunk_checksum, &job);
    for (size_t i = 0; i < chunk_count; i++) {
        stream->checksum =
            (uint32_t)crc32_combine(stream->checksum, job.checksums[i],
                                    (z_off_t)NP_MIN(job.chunk_size, size - i * job.chunk_size));
    }
}

static nnpar_status read_block(np_stream *stream, void *data, size_t size)
{
    const np_extent *extent = &stream->extent;
    NP_TRY(extent->deflated ? inflate_bytes(stream, data, size)
                            : np_dump_file_read(stream->ctx, stream->file,
                                                extent->offset + stream->position, data, size));
    stream->position += size;
    if (extent->has_checksum) {
        extend_checksum(stream, data, size);
        NP_TRY(np_poll_cancel(stream->ctx)); /* an aborted kernel skips parts of the checksum */
        if (stream->position == extent->size && stream->checksum != extent->checksum) {
            return reject_corrupt_data(stream, "a matching CRC-32");
        }
    }
    return NNPAR_OK;
}

nnpar_status np_stream_read(np_stream *stream, void *data, size_t size)
{
    if (size > stream->extent.size - stream->position) {
        return reject_corrupt_data(stream, "a length that covers the array header and data");
    }
    for (size_t done = 0; done < size; done += NP_IO_BLOCK_SIZE) {
        NP_TRY(read_block(stream, (uint8_t *)data + done, NP_MIN(size - done, NP_IO_BLOCK_SIZE)));
    }
    return NNPAR_OK;
}

nnpar_status np_stream_skip_to(np_stream *stream, uint64_t position)
{
    if (stream->position >= position) {
        return NNPAR_OK;
    }
    size_t block_size = (size_t)NP_MIN(position - stream->position, NP_IO_BLOCK_SIZE);
    NP_AUTO_FREE void *block = nullptr;
    NP_ALLOCATED(stream->ctx, block, np_alloc_raw(stream->ctx, block_size, 1));
    while (stream->position < position) {
        NP_TRY(
            np_stream_read(stream, block, (size_t)NP_MIN(position - stream->position, block_size)));
    }
    return NNPAR_OK;
}

nnpar_status np_stream_save(np_stream *stream, np_stream_snapshot **snapshot)
{
    np_stream_snapshot_free(*snapshot);
    NP_NEW(stream->ctx, *snapshot, 1);
    if (inflateCopy(&(*snapshot)->inflater, &stream->inflater) != Z_OK) {
        np_free(*snapshot);
        *snapshot = nullptr;
        return np_get_allocation_status(stream->ctx);
    }
    (*snapshot)->consumed = stream->consumed - stream->inflater.avail_in;
    (*snapshot)->position = stream->position;
    return NNPAR_OK;
}

nnpar_status np_stream_restore(np_stream *stream, np_stream_snapshot *snapshot)
{
    np_stream_close(stream);
    stream->inflating = inflateCopy(&stream->inflater, &snapshot->inflater) == Z_OK;
    stream->inflater.avail_in = 0;
    stream->consumed = snapshot->consumed;
    stream->position = snapshot->position;
    return stream->inflating ? NNPAR_OK : np_get_allocation_status(stream->ctx);
}

void np_stream_snapshot_free(np_stream_snapshot *snapshot)
{
    if (snapshot) {
        inflateEnd(&snapshot->inflater);
    }
    np_free(snapshot);
}

/* Caches inflater states and decoded tensors of archive members. */
#include "dumps/readers/member_cache.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* An inflater state takes 40 KB. */
constexpr uint64_t CHECKPOINT_SPACING = 1 << 20;
/* The members of one file are not limited: each input of a model may have one. */
constexpr size_t MAX_MEMBERS_OF_OTHER_FILES = 16;

/* Has no padding, so it can be compared with memcmp(). */
typedef struct {
    uint64_t device;
    uint64_t inode;
    int64_t modified_seconds;
    int64_t modified_nanoseconds;
    uint64_t offset;
    uint64_t size;
    uint64_t checksum;
} member_key;

struct np_cached_member {
    member_key key;
    uint64_t last_use;
    bool is_verified;
    bool is_finished;               /* it may be evicted */
    np_stream_snapshot *last_start; /* of the last read, which is often repeated */
    np_stream_snapshot *last_end;
    np_stream_snapshot **checkpoints; /* allocated on the first backward seek */
    nnpar_tensor *tensor;
    np_text_rounding rounding;
};

typedef struct np_member_cache {
    np_cached_member *members;
    size_t count;
    size_t last_hit; /* members are read in order, so a search starts here */
    uint64_t use_count;
    np_archive_cache *archives;
} member_cache;

static size_t count_checkpoints(const np_cached_member *member)
{
    return (size_t)(member->key.size / CHECKPOINT_SPACING + 1);
}

static void clear_member(np_cached_member *member)
{
    for (size_t i = 0; member->checkpoints && i < count_checkpoints(member); i++) {
        np_stream_snapshot_free(member->checkpoints[i]);
    }
    np_free(member->checkpoints);
    np_stream_snapshot_free(member->last_start);
    np_stream_snapshot_free(member->last_end);
    nnpar_tensor_free(member->tensor);
}

static void free_cache(member_cache *cache)
{
    for (size_t i = 0; i < cache->count; i++) {
        clear_member(&cache->members[i]);
    }
    np_archive_cache_free(cache->archives);
    np_free(cache->members);
    np_free(cache);
}

static nnpar_status create_cache(nnpar_context *ctx)
{
    if (!ctx->member_cache) {
        NP_NEW(ctx, ctx->member_cache, 1);
        ctx->free_member_cache = free_cache;
    }
    return NNPAR_OK;
}

nnpar_status np_get_archive_cache_slot(nnpar_context *ctx, np_archive_cache ***slot)
{
    NP_TRY(create_cache(ctx));
    *slot = &ctx->member_cache->archives;
    return NNPAR_OK;
}

static bool is_in_file(const np_cached_member *member, const member_key *key)
{
    return member->key.device == key->device && member->key.inode == key->inode;
}

static int compare_last_uses(const void *left, const void *right)
{
    const np_cached_member *a = left;
    const np_cached_member *b = right;
    return (a->last_use > b->last_use) - (a->last_use < b->last_use);
}

/* Evicts the finished members, and the least recently used ones of other files than `key`'s. */
static void evict_members(member_cache *cache, const member_key *key)
{
    size_t other_count = 0;
    for (size_t i = 0; i < cache->count; i++) {
        other_count += !cache->members[i].is_finished && !is_in_file(&cache->members[i], key);
    }
    if (other_count > MAX_MEMBERS_OF_OTHER_FILES) {
        qsort(cache->members, cache->count, sizeof *cache->members, compare_last_uses);
    }
    size_t kept_count = 0;
    for (size_t i = 0; i < cache->count; i++) {
        if (cache->members[i].is_finished ||
            (!is_in_file(&cache->members[i], key) && other_count-- > MAX_MEMBERS_OF_OTHER_FILES)) {
            clear_member(&cache->members[i]);
        } else {
            cache->members[kept_count++] = cache->members[i];
        }
    }
    cache->count = kept_count;
}

nnpar_status np_get_cached_member(np_stream *stream, np_cached_member **out)
{
    nnpar_context *ctx = stream->ctx;
    struct stat file_status;
    if (fstat(stream->file->file.descriptor, &file_status) != 0) {
        return NP_FAIL_SYSTEM(ctx, "read file");
    }
    member_key key = {file_status.st_dev,         file_status.st_ino,
                      file_status.st_mtim.tv_sec, file_status.st_mtim.tv_nsec,
                      stream->extent.offset,      stream->extent.size,
                      stream->extent.checksum};
    NP_TRY(create_cache(ctx));
    member_cache *cache = ctx->member_cache;
    for (size_t i = 0; i < cache->count; i++) {
        size_t index = (cache->last_hit + i) % cache->count;
        if (memcmp(&cache->members[index].key, &key, sizeof key) == 0) {
            cache->last_hit = index;
            *out = &cache->members[index];
            (*out)->last_use = cache->use_count++;
            return NNPAR_OK;
        }
    }
    evict_members(cache, &key);
    NP_RESERVE(ctx, cache->members, cache->count + 1);
    cache->last_hit = cache->count++;
    *out = &cache->members[cache->last_hit];
    **out = (np_cached_member){key, cache->use_count++};
    return NNPAR_OK;
}

nnpar_tensor **np_get_cached_tensor(np_cached_member *member, bool is_last_part)
{
    member->is_finished = is_last_part;
    return &member->tensor;
}

np_text_rounding *np_get_cached_rounding(np_cached_member *member)
{
    return &member->rounding;
}

/* Restores `snapshot` if it is between the current position and `position`. */
static nnpar_status restore_if_nearer(np_stream *stream, np_stream_snapshot *snapshot,
                                      uint64_t position)
{
    bool is_nearer =
        snapshot && snapshot->position <= position && snapshot->position > stream->position;
    return is_nearer ? np_stream_restore(stream, snapshot) : NNPAR_OK;
}

static nnpar_status seek_inflater(np_stream *stream, np_cached_member *member, uint64_t position)
{
    bool is_backward = member->last_start && position < member->last_start->position;
    if (is_backward && position > CHECKPOINT_SPACING && !member->checkpoints) {
        NP_NEW(stream->ctx, member->checkpoints, count_checkpoints(member));
    }
    NP_TRY(restore_if_nearer(stream, member->last_end, position));
    NP_TRY(restore_if_nearer(stream, member->last_start, position));
    size_t last_index = member->checkpoints ? (size_t)(position / CHECKPOINT_SPACING) : 0;
    for (size_t i = last_index; i * CHECKPOINT_SPACING > stream->position; i--) {
        NP_TRY(restore_if_nearer(stream, member->checkpoints[i], position));
    }
    for (size_t i = (size_t)(stream->position / CHECKPOINT_SPACING + 1); i <= last_index; i++) {
        NP_TRY(np_stream_skip_to(stream, i * CHECKPOINT_SPACING));
        NP_TRY(np_stream_save(stream, &member->checkpoints[i]));
    }
    return np_stream_skip_to(stream, position);
}

static nnpar_status verify_checksum(const np_stream *stream)
{
    np_stream verifier;
    np_stream_open(stream->ctx, stream->file, &stream->extent, &verifier);
    nnpar_status status = np_stream_skip_to(&verifier, verifier.extent.size);
    np_stream_close(&verifier);
    return status;
}

nnpar_status np_read_cached_member(np_stream *stream, np_cached_member *member, uint64_t position,
                                   void *data, size_t size)
{
    NP_TRY(member->is_verified ? NNPAR_OK : verify_checksum(stream));
    member->is_verified = true;
    member->is_finished = position + size == stream->extent.size;
    if (!stream->extent.deflated) {
        return np_dump_file_read(stream->ctx, stream->file, stream->extent.offset + position, data,
                                 size);
    }
    stream->extent.has_checksum = false; /* the running checksum doesn't survive a seek */
    NP_TRY(seek_inflater(stream, member, position));
    NP_TRY(np_stream_save(stream, &member->last_start));
    NP_TRY(np_stream_read(stream, data, size));
    return np_stream_save(stream, &member->last_end);
}

/* An entry is KEY.npz with the outputs, or KEY.txt with the error message. */
#include "jobs/live/run_cache.h"

#include "core/atomic_file.h"
#include "core/cleanup.h"
#include "core/file.h"
#include "core/hash.h"

#include <limits.h>
#include <unistd.h>

static const char *format_entry_path(const np_run_cache *cache, uint64_t key, const char *extension,
                                     char path[PATH_MAX])
{
    np_format(path, PATH_MAX, "%s/%016llx.%s", cache->directory, (unsigned long long)key,
              extension);
    return path;
}

nnpar_status np_compute_run_key(nnpar_context *ctx, const np_run_cache *cache,
                                const nnpar_feed *feed, uint64_t *key)
{
    NP_AUTO_FREE void *bytes = nullptr;
    size_t size;
    NP_TRY(nnpar_graph_serialize(ctx, feed->graph, &size, &bytes));
    *key = np_hash_bytes(cache->seed, bytes, size);
    for (size_t i = 0; i < feed->graph->input_count; i++) {
        const nnpar_tensor *tensor = feed->tensors[feed->graph->inputs[i]->index];
        *key = tensor ? np_hash_bytes(*key, tensor->data, np_tensor_get_byte_size(tensor)) : *key;
    }
    return NNPAR_OK;
}

static nnpar_status load_failure(nnpar_context *ctx, const char *path)
{
    NP_AUTO_FREE uint8_t *bytes = nullptr;
    size_t size;
    char message[NP_MESSAGE_SIZE];
    NP_TRY(np_prefix_path(ctx, path, np_file_load(ctx, path, &bytes, &size)));
    np_format(message, sizeof message, "%.*s", (int)NP_MIN(size, sizeof message), bytes);
    nnpar_context_set_message(ctx, message);
    return NNPAR_CALLBACK_FAILED;
}

nnpar_status np_load_cached_run(nnpar_context *ctx, np_run_cache *cache, uint64_t key,
                                nnpar_dump **out)
{
    char path[PATH_MAX];
    *out = nullptr;
    bool has_outputs = access(format_entry_path(cache, key, "npz", path), F_OK) == 0;
    if (!has_outputs && access(format_entry_path(cache, key, "txt", path), F_OK) != 0) {
        return NNPAR_OK;
    }
    cache->hit_count++;
    /* The guard would take an entry, which lies in an output directory, for an input. */
    np_file_guard *guard = NP_STEAL(ctx->file_guard);
    nnpar_status status =
        has_outputs ? nnpar_dump_open(ctx, path, nullptr, out) : load_failure(ctx, path);
    ctx->file_guard = guard;
    return status;
}

static nnpar_status store_outputs(nnpar_context *ctx, const char *path, nnpar_dump *outputs)
{
    NP_AUTO(dump_writer) *writer = nullptr;
    NP_TRY(nnpar_dump_writer_new(ctx, path, &writer));
    for (size_t i = 0; i < nnpar_dump_count(outputs); i++) {
        NP_AUTO(tensor) *tensor = nullptr;
        NP_TRY(nnpar_dump_read(ctx, outputs, i, &tensor));
        NP_TRY(nnpar_dump_writer_add(ctx, writer, nnpar_dump_entry_at(outputs, i)->name, tensor));
    }
    return nnpar_dump_writer_commit(ctx, writer);
}

static nnpar_status store_failure(nnpar_context *ctx, const char *path)
{
    NP_CLEANUP(np_atomic_file_close) np_atomic_file file = {};
    NP_TRY(np_atomic_file_open(ctx, &file, path));
    NP_TRY(np_atomic_file_write(ctx, &file, ctx->message, strlen(ctx->message)));
    return np_atomic_file_commit(ctx, &file);
}

nnpar_status np_store_cached_run(nnpar_context *ctx, np_run_cache *cache, uint64_t key,
                                 nnpar_dump *outputs)
{
    char path[PATH_MAX];
    format_entry_path(cache, key, outputs ? "npz" : "txt", path);
    if (!outputs && strstr(ctx->message, "timed out after")) {
        return NNPAR_OK; /* the next attempt may have a longer timeout */
    }
    if (outputs) {
        cache->unverified_count = 0;
    } else if (cache->unverified_count < NP_MAX_UNVERIFIED_FAILURES) {
        cache->unverified_keys[cache->unverified_count++] = key;
    }
    np_file_guard *guard = NP_STEAL(ctx->file_guard);
    nnpar_status status = outputs ? store_outputs(ctx, path, outputs)
                                  : np_prefix_path(ctx, path, store_failure(ctx, path));
    ctx->file_guard = guard;
    return status;
}

void np_discard_unverified_failures(np_run_cache *cache)
{
    char path[PATH_MAX];
    while (cache && cache->unverified_count > 0) {
        unlink(format_entry_path(cache, cache->unverified_keys[--cache->unverified_count], "txt",
                                 path));
    }
}

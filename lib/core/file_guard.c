#include "core/file_guard.h"

#include "core/arena.h"
#include "core/name_table.h"
#include "core/text.h"

#include <stdlib.h>

constexpr size_t KEY_SIZE = NAME_MAX + 64;

typedef struct {
    np_name_table indices; /* by file key, and for outputs also by entry key */
    const char **paths;
    size_t count;
} path_set;

struct np_file_guard {
    np_arena arena;
    path_set inputs;
    path_set outputs;
    np_path_lock *locks; /* one for each output, once the first is written */
    size_t lock_count;
};

/* Identifies a file under any name. The modification time distinguishes a reused inode. */
static const char *format_file_key(const struct stat *file_info, char key[KEY_SIZE])
{
    struct timespec modified =
        S_ISDIR(file_info->st_mode) ? (struct timespec){} : file_info->st_mtim;
    np_format(key, KEY_SIZE, "%jx:%jx:%jx.%lx", (uintmax_t)file_info->st_dev,
              (uintmax_t)file_info->st_ino, (uintmax_t)modified.tv_sec, modified.tv_nsec);
    return key;
}

/* Identifies a directory entry, whether or not it exists. */
static const char *format_entry_key(const char *path, char key[KEY_SIZE])
{
    np_path_entry entry;
    np_resolve_entry(path, &entry);
    struct stat directory_info = {};
    bool has_directory = stat(entry.directory, &directory_info) == 0;
    np_format(key, KEY_SIZE, "%jx:%jx/%s", (uintmax_t)directory_info.st_dev,
              (uintmax_t)directory_info.st_ino, has_directory ? entry.name : path);
    return key;
}

static const char *find_path(const path_set *set, const char *key)
{
    size_t index = np_name_table_find(&set->indices, key);
    return index == NP_NONE ? nullptr : set->paths[index];
}

/* Makes `key` refer to the path that was added last. */
static nnpar_status add_key(nnpar_context *ctx, path_set *set, const char *key)
{
    const char *copy;
    NP_ALLOCATED(ctx, copy, np_arena_copy_string(ctx, &ctx->file_guard->arena, key));
    return np_name_table_put(ctx, &set->indices, copy, set->count - 1);
}

static nnpar_status add_path(nnpar_context *ctx, path_set *set, const char *path, const char *key)
{
    NP_RESERVE(ctx, set->paths, set->count + 1);
    NP_ALLOCATED(ctx, set->paths[set->count],
                 np_arena_copy_string(ctx, &ctx->file_guard->arena, path));
    set->count++;
    return add_key(ctx, set, key);
}

static nnpar_status fail_overwrite(nnpar_context *ctx, const char *output_path)
{
    return NP_FAIL(ctx, NNPAR_FILE_CONFLICT,
                   "the output %s would overwrite a file that this job reads; choose another name",
                   output_path);
}

/* Devices and pipes hold no data that a write could destroy. */
static bool is_special_file(const struct stat *file_info)
{
    return !S_ISREG(file_info->st_mode) && !S_ISDIR(file_info->st_mode);
}

nnpar_status np_guard_read(nnpar_context *ctx, const char *path, const struct stat *file_info)
{
    np_file_guard *guard = ctx->file_guard;
    if (!guard || is_special_file(file_info)) {
        return NNPAR_OK;
    }
    char key[KEY_SIZE];
    const char *output_path = find_path(&guard->outputs, format_file_key(file_info, key));
    char absolute_path[PATH_MAX];
    if (!find_path(&guard->inputs, key)) {
        NP_TRY(add_path(ctx, &guard->inputs, realpath(path, absolute_path) ? absolute_path : path,
                        key));
    }
    return output_path ? fail_overwrite(ctx, output_path) : NNPAR_OK;
}

static nnpar_status check_not_input(nnpar_context *ctx, const char *path)
{
    struct stat file_info;
    char key[KEY_SIZE];
    bool is_input = stat(path, &file_info) == 0 &&
                    find_path(&ctx->file_guard->inputs, format_file_key(&file_info, key));
    return is_input ? fail_overwrite(ctx, path) : NNPAR_OK;
}

static bool is_declared_output(const np_file_guard *guard, const char *path)
{
    char key[KEY_SIZE];
    return guard && guard->outputs.count > 0 &&
           find_path(&guard->outputs, format_entry_key(path, key));
}

static nnpar_status lock_declared_outputs(nnpar_context *ctx)
{
    np_file_guard *guard = ctx->file_guard;
    NP_RESERVE(ctx, guard->locks, guard->outputs.count);
    NP_TRY(np_lock_paths(ctx, guard->outputs.count - guard->lock_count,
                         guard->outputs.paths + guard->lock_count,
                         guard->locks + guard->lock_count));
    guard->lock_count = guard->outputs.count;
    return NNPAR_OK;
}

nnpar_status np_guard_write(nnpar_context *ctx, const char *path)
{
    if (!ctx->file_guard) {
        return NNPAR_OK;
    }
    NP_TRY(check_not_input(ctx, path));
    return is_declared_output(ctx->file_guard, path) ? lock_declared_outputs(ctx) : NNPAR_OK;
}

nnpar_status np_guard_directory_member(nnpar_context *ctx, const char *path)
{
    if (is_declared_output(ctx->file_guard, path)) {
        return NP_FAIL(
            ctx, NNPAR_FILE_CONFLICT,
            "a file of this directory would overwrite the output %s; choose another name", path);
    }
    return np_guard_write(ctx, path);
}

nnpar_status np_guard_lock(nnpar_context *ctx, const char *path, np_path_lock *lock)
{
    return is_declared_output(ctx->file_guard, path) ? lock_declared_outputs(ctx)
                                                     : np_lock_paths(ctx, 1, &path, lock);
}

static nnpar_status declare_output(nnpar_context *ctx, const char *path)
{
    struct stat file_info;
    bool exists = stat(path, &file_info) == 0;
    if (exists && is_special_file(&file_info)) {
        return NNPAR_OK;
    }
    NP_TRY(check_not_input(ctx, path));
    path_set *outputs = &ctx->file_guard->outputs;
    char key[KEY_SIZE];
    const char *other_path = find_path(outputs, format_entry_key(path, key));
    if (other_path) {
        return NP_FAIL(ctx, NNPAR_FILE_CONFLICT,
                       "the output %s would overwrite the output %s; choose another name", path,
                       other_path);
    }
    NP_TRY(add_path(ctx, outputs, path, key));
    return exists ? add_key(ctx, outputs, format_file_key(&file_info, key)) : NNPAR_OK;
}

nnpar_status nnpar_context_guard_files(nnpar_context *ctx)
{
    NP_REQUIRE(ctx, true);
    if (!ctx->file_guard) {
        NP_NEW(ctx, ctx->file_guard, 1);
    }
    return NNPAR_OK;
}

nnpar_status nnpar_context_declare_file(nnpar_context *ctx, const char *path, nnpar_file_role role)
{
    NP_REQUIRE(ctx, path && (role == NNPAR_FILE_INPUT || role == NNPAR_FILE_OUTPUT));
    if (!ctx->file_guard) {
        return NNPAR_OK;
    }
    if (role == NNPAR_FILE_OUTPUT) {
        return declare_output(ctx, path);
    }
    struct stat file_info;
    return stat(path, &file_info) == 0 ? np_guard_read(ctx, path, &file_info) : NNPAR_OK;
}

const char *nnpar_context_input_path(const nnpar_context *ctx, size_t index)
{
    const np_file_guard *guard = ctx ? ctx->file_guard : nullptr;
    return guard && index < guard->inputs.count ? guard->inputs.paths[index] : nullptr;
}

static void clear_path_set(path_set *set)
{
    np_name_table_clear(&set->indices);
    np_free(set->paths);
}

void np_file_guard_free(np_file_guard *guard)
{
    if (!guard) {
        return;
    }
    for (size_t i = 0; i < guard->lock_count; i++) {
        np_unlock_path(&guard->locks[i]);
    }
    np_free(guard->locks);
    clear_path_set(&guard->inputs);
    clear_path_set(&guard->outputs);
    np_arena_clear(&guard->arena);
    np_free(guard);
}

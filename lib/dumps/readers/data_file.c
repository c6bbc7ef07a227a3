#include "dumps/readers/data_file.h"

#include "core/cleanup.h"
#include "core/text.h"
#include "core/text_file.h"
#include "dumps/readers/archive.h"
#include "dumps/readers/compiled_model.h"

#include <nnparity/files.h>

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

bool np_has_suffix(const char *path, const char *suffix)
{
    return strlen(path) >= strlen(suffix) &&
           np_is_equal_ignore_case(path + strlen(path) - strlen(suffix), suffix);
}

nnpar_status np_get_path_info(nnpar_context *ctx, const char *path, np_path_info *info)
{
    *info = (np_path_info){};
    np_archive_path found;
    struct stat status;
    NP_TRY(np_find_archive_path(ctx, path, &found));
    if (found.is_directory) {
        *info = (np_path_info){true, true, found.prefix_length == 0};
    } else if (found.count > 0) {
        *info = (np_path_info){true, .size = found.members->extent.size,
                               .modification_time = found.members->modification_time};
    } else if (stat(path, &status) == 0) {
        *info = (np_path_info){true, S_ISDIR(status.st_mode), false, (uint64_t)status.st_size,
                               status.st_mtime};
    }
    return NNPAR_OK;
}

static nnpar_status open_file(nnpar_context *ctx, const char *path, bool is_probe, np_file *file)
{
    np_archive_path found;
    NP_TRY(np_find_archive_path(ctx, path, &found));
    if (found.is_directory) {
        return NP_FAIL(ctx, NNPAR_IO_ERROR,
                       "the path is a zip archive, or a directory in one; expected a file");
    }
    if (found.archive_path && found.count == 0) {
        errno = ENOENT;
        return NP_FAIL_SYSTEM(ctx, "open file");
    }
    NP_TRY(found.archive_path ? np_extract_archive_member(ctx, &found, file)
           : is_probe         ? np_file_probe(ctx, path, file)
                              : np_file_open(ctx, path, file));
    nnpar_status status = np_reject_compiled_model(ctx, path, file);
    if (status != NNPAR_OK) {
        np_file_close(file);
    }
    return status;
}

nnpar_status np_open_data_file(nnpar_context *ctx, const char *path, np_file *file)
{
    return open_file(ctx, path, false, file);
}

nnpar_status np_probe_data_file(nnpar_context *ctx, const char *path, np_file *file)
{
    return open_file(ctx, path, true, file);
}

nnpar_status nnpar_file_open(nnpar_context *ctx, const char *path, int *descriptor)
{
    NP_REQUIRE(ctx, path && descriptor);
    *descriptor = -1;
    np_file file;
    NP_TRY(np_prefix_path(ctx, path, np_open_data_file(ctx, path, &file)));
    *descriptor = file.descriptor;
    return NNPAR_OK;
}

nnpar_status np_load_data_text(nnpar_context *ctx, np_arena *arena, const char *path, char **text)
{
    return np_load_text(ctx, arena, np_open_data_file, path, text);
}

typedef struct {
    nnpar_context *ctx;
    np_arena *arena;
    const char ***names;
    size_t *count;
} name_list;

static nnpar_status add_name(const name_list *list, const char *name, size_t length)
{
    static const char *const ignored_names[] = {".",         "..",        "__MACOSX",
                                                ".DS_Store", "Thumbs.db", "desktop.ini"};
    for (size_t i = 0; i < NP_COUNT(ignored_names); i++) {
        if (strlen(ignored_names[i]) == length &&
            np_has_prefix_ignore_case(name, ignored_names[i])) {
            return NNPAR_OK;
        }
    }
    NP_RESERVE(list->ctx, *list->names, *list->count + 1);
    NP_ALLOCATED(list->ctx, (*list->names)[*list->count],
                 np_arena_copy(list->ctx, list->arena, name, length));
    ++*list->count;
    return NNPAR_OK;
}

static nnpar_status add_member_names(const name_list *list, const np_archive_path *directory)
{
    const char *previous = nullptr;
    for (size_t i = 0; i < directory->count; i++) {
        const char *name = directory->members[i].name + directory->prefix_length;
        size_t length = strcspn(name, "/");
        if (!previous || strncmp(previous, name, length + 1) != 0) {
            NP_TRY(add_name(list, name, length));
        }
        previous = name;
    }
    return NNPAR_OK;
}

static nnpar_status add_directory_names(const name_list *list, const char *path)
{
    DIR *stream = opendir(path);
    if (!stream) {
        return NP_FAIL_SYSTEM(list->ctx, "list directory");
    }
    nnpar_status status = NNPAR_OK;
    for (const struct dirent *entry; status == NNPAR_OK && (entry = readdir(stream));) {
        status = add_name(list, entry->d_name, strlen(entry->d_name));
    }
    closedir(stream);
    return status;
}

static int compare_names(const void *a, const void *b)
{
    return strverscmp(*(const char *const *)a, *(const char *const *)b);
}

nnpar_status np_list_names(nnpar_context *ctx, np_arena *arena, const char *path,
                           const char ***names, size_t *count)
{
    *count = 0;
    name_list list = {ctx, arena, names, count};
    np_archive_path found;
    NP_TRY(np_find_archive_path(ctx, path, &found));
    NP_TRY(found.is_directory ? add_member_names(&list, &found) : add_directory_names(&list, path));
    if (*count > 0) {
        qsort(*names, *count, sizeof **names, compare_names);
    }
    return NNPAR_OK;
}

/* Sets `*paths` to those of the entries whose names don't start with a dot. */
static nnpar_status list_visible_paths(nnpar_context *ctx, np_arena *arena, const char *path,
                                       const char ***paths, size_t *count)
{
    size_t name_count;
    NP_TRY(np_list_names(ctx, arena, path, paths, &name_count));
    *count = 0;
    for (size_t i = 0; i < name_count; i++) {
        const char *name = (*paths)[i];
        if (name[0] != '.') {
            NP_ALLOCATED(ctx, (*paths)[(*count)++],
                         np_arena_format(ctx, arena, "%s%s%s", path,
                                         np_ends_with(path, "/") ? "" : "/", name));
        }
    }
    return NNPAR_OK;
}

nnpar_status np_find_root_directory(nnpar_context *ctx, np_arena *arena, const char *path,
                                    const char **root)
{
    *root = path;
    np_path_info info;
    NP_TRY(np_get_path_info(ctx, path, &info));
    NP_AUTO_FREE const char **paths = nullptr;
    size_t count = 0;
    NP_TRY(info.is_archive ? list_visible_paths(ctx, arena, path, &paths, &count) : NNPAR_OK);
    if (count == 1) {
        NP_TRY(np_get_path_info(ctx, paths[0], &info));
        *root = info.is_directory ? paths[0] : path;
    }
    return NNPAR_OK;
}

static nnpar_status list_directory(nnpar_context *ctx, const char *path, size_t *count,
                                   const char ***out)
{
    np_path_info info;
    NP_TRY(np_get_path_info(ctx, path, &info));
    if (!info.is_directory) {
        return NNPAR_OK;
    }
    NP_CLEANUP(np_arena_clear) np_arena arena = {};
    NP_AUTO_FREE const char **paths = nullptr;
    size_t path_count;
    NP_TRY(np_find_root_directory(ctx, &arena, path, &path));
    NP_TRY(list_visible_paths(ctx, &arena, path, &paths, &path_count));
    size_t size = (path_count + 1) * sizeof *paths;
    for (size_t i = 0; i < path_count; i++) {
        size += strlen(paths[i]) + 1;
    }
    NP_ALLOCATED(ctx, *out, np_alloc(ctx, size, 1));
    char *next = (char *)(*out + path_count + 1);
    for (size_t i = 0; i < path_count; i++) {
        (*out)[i] = next;
        next = stpcpy(next, paths[i]) + 1;
    }
    *count = path_count;
    return NNPAR_OK;
}

nnpar_status nnpar_directory_list(nnpar_context *ctx, const char *path, size_t *count,
                                  const char ***paths)
{
    NP_BEGIN(ctx, paths, path && count);
    *count = 0;
    return np_prefix_path(ctx, path, list_directory(ctx, path, count, paths));
}

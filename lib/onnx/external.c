/* Resolves and validates external data paths. */
#include "onnx/external.h"

#include "core/file.h"
#include "core/text.h"

#include <stdlib.h>
#include <string.h>

static bool is_confined_relative_path(const char *location)
{
    for (const char *part = location; *part; part += *part == '/') {
        size_t length = strcspn(part, "/");
        if (length == 2 && part[0] == '.' && part[1] == '.') {
            return false;
        }
        part += length;
    }
    return location[0] != '/';
}

/* Whether `path` starts with the first `length` bytes of `directory`, followed by `suffix`. */
static bool has_path_prefix(const char *path, const char *directory, size_t length,
                            const char *suffix)
{
    return strncmp(path, directory, length) == 0 &&
           strncmp(path + length, suffix, strlen(suffix)) == 0;
}

/* Returns the length of the parent directory of the first `length` bytes of `path`. */
static size_t get_parent_length(const char *path, size_t length)
{
    const char *slash = memrchr(path, '/', length);
    return slash ? (size_t)(slash - path) : 0;
}

/* In the Hugging Face cache, files under CACHE/models--NAME/snapshots/ are symlinks into
 * CACHE/models--NAME/blobs/, whose entries may be symlinks into CACHE/blobs/. */
static bool is_blob_of_snapshot(const char *path, const char *directory)
{
    for (const char *at = strstr(directory, "/snapshots/"); at;
         at = strstr(at + 1, "/snapshots/")) {
        size_t repository = (size_t)(at - directory);
        size_t cache = get_parent_length(directory, repository);
        if (memmem(directory + cache, repository - cache, "--", 2) &&
            (has_path_prefix(path, directory, repository, "/blobs/") ||
             has_path_prefix(path, directory, cache, "/blobs/"))) {
            return true;
        }
    }
    return false;
}

static bool is_inside_model_directory(const np_file_origin *origin, const char *path)
{
    char real_path[PATH_MAX];
    if (!realpath(origin->directory, real_path)) {
        return false;
    }
    size_t length = strcmp(real_path, "/") == 0 ? 0 : strlen(real_path);
    if (has_path_prefix(path, real_path, length, "/") || is_blob_of_snapshot(path, real_path)) {
        return true;
    }
    /* If the model file is a symlink, its data may be next to the link target. */
    return origin->file && realpath(origin->file, real_path) &&
           has_path_prefix(path, real_path, get_parent_length(real_path, strlen(real_path)), "/");
}

nnpar_status np_resolve_external_path(nnpar_context *ctx, const np_file_origin *origin,
                                      const char *location, char path[PATH_MAX])
{
    if (!origin->directory) {
        return NP_FAIL(ctx, NNPAR_INVALID_ARGUMENT,
                       "data is in external file '%s', but the base directory is NULL; specify the "
                       "directory that contains that file",
                       location);
    }
    char joined_path[PATH_MAX];
    if (!is_confined_relative_path(location) ||
        np_format(joined_path, sizeof joined_path, "%s/%s", origin->directory, location) >=
            sizeof joined_path) {
        return NP_FAIL(ctx, NNPAR_MALFORMED,
                       "external data location '%s' must be inside the model's directory",
                       location);
    }
    if (!realpath(joined_path, path)) {
        np_set_system_message(ctx, "open file");
        return NP_FAIL(ctx, NNPAR_IO_ERROR,
                       "external data %s: %s; copy that file along with the model", joined_path,
                       ctx->message);
    }
    if (!is_inside_model_directory(origin, path)) {
        return NP_FAIL(ctx, NNPAR_MALFORMED,
                       "external data location '%s' must be inside the model's directory, but a "
                       "link leads to %s; if that file is correct, replace the link with a copy",
                       location, path);
    }
    return NNPAR_OK;
}

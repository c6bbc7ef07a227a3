/* The functions of redact.h that allocate. */
#include "core/redact.h"

#include <string.h>
#include <sys/stat.h>

nnpar_status np_remove_marks(nnpar_context *ctx, np_arena *arena, const char **text)
{
    if (*text && strstr(*text, NP_MARK)) {
        char *copy;
        NP_ALLOCATED(ctx, copy, np_arena_copy_string(ctx, arena, *text));
        np_redact_fields(copy, NP_REDACT_NOTHING);
        *text = copy;
    }
    return NNPAR_OK;
}

nnpar_status np_require_unmarked_name(nnpar_context *ctx, const char *noun, const char *name)
{
    const char *mark = name ? strstr(name, NP_MARK) : nullptr;
    return mark ? NP_FAIL(ctx, NNPAR_MALFORMED,
                          "the %s name that starts with '%.*s' is not UTF-8: it contains the "
                          "reserved bytes FD F9",
                          noun, (int)NP_MIN(mark - name, 100), name)
                : NNPAR_OK;
}

const char *np_get_public_file_name(const char *path)
{
    struct stat file_status;
    if (stat(path, &file_status) != 0 || !S_ISREG(file_status.st_mode)) {
        return nullptr;
    }
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

const char *np_mark_path(nnpar_context *ctx, np_arena *arena, const char *path, const char *noun,
                         size_t index)
{
    const char *file_name = np_get_public_file_name(path);
    return file_name
               ? np_arena_format(ctx, arena, NP_PRIVATE_OR("%s", "%s"), path, file_name)
               : np_arena_format(ctx, arena, NP_PRIVATE_OR("%s", "%s %zu"), path, noun, index);
}

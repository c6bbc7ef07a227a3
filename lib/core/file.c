#include "core/file.h"

#include "core/cancel.h"
#include "core/file_guard.h"
#include "core/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <locale.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const char lfs_signature[] = "version https://git-lfs";

void np_set_system_message(nnpar_context *ctx, const char *action)
{
    int code = errno;
    locale_t c_locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    np_set_message(ctx, "cannot %s: %s", action,
                   c_locale ? strerror_l(code, c_locale) : "system error");
    if (c_locale) {
        freelocale(c_locale);
    }
}

static nnpar_status open_regular_file(nnpar_context *ctx, const char *path, np_file *file,
                                      struct stat *file_info)
{
    /* Without O_NONBLOCK, opening a named pipe would wait for a writer. */
    file->descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file->descriptor < 0) {
        return NP_FAIL_SYSTEM(ctx, "open file");
    }
    if (fstat(file->descriptor, file_info) != 0 || !S_ISREG(file_info->st_mode)) {
        np_file_close(file);
        return NP_FAIL(ctx, NNPAR_IO_ERROR, "the path is %s; expected a regular file",
                       np_is_directory(path) ? "a directory, not a file" : "not a regular file");
    }
    file->size = (uint64_t)file_info->st_size;
    return NNPAR_OK;
}

nnpar_status np_file_probe(nnpar_context *ctx, const char *path, np_file *file)
{
    return open_regular_file(ctx, path, file, &(struct stat){});
}

nnpar_status np_file_open(nnpar_context *ctx, const char *path, np_file *file)
{
    struct stat file_info;
    NP_TRY(open_regular_file(ctx, path, file, &file_info));
    nnpar_status status = np_guard_read(ctx, path, &file_info);
    if (status != NNPAR_OK) {
        np_file_close(file);
    }
    return status;
}

void np_file_close(np_file *file)
{
    close(file->descriptor);
    file->descriptor = -1;
}

nnpar_status np_file_read(nnpar_context *ctx, const np_file *file, uint64_t offset, void *data,
                          size_t size)
{
    bool is_in_bounds = offset <= file->size && size <= file->size - offset;
    for (size_t total_count = 0; is_in_bounds && total_count < size;) {
        NP_TRY(np_poll_cancel(ctx));
        ssize_t read_count =
            pread(file->descriptor, (char *)data + total_count,
                  NP_MIN(size - total_count, NP_IO_BLOCK_SIZE), (off_t)(offset + total_count));
        if (read_count < 0 && errno != EINTR) {
            return NP_FAIL_SYSTEM(ctx, "read file");
        }
        is_in_bounds = read_count != 0;
        total_count += read_count > 0 ? (size_t)read_count : 0;
    }
    if (!is_in_bounds) {
        return NP_FAIL(ctx, NNPAR_MALFORMED,
                       "the file is truncated: it ends after %llu bytes, but %zu bytes are "
                       "required at offset %llu; copy or write it again",
                       (unsigned long long)file->size, size, (unsigned long long)offset);
    }
    return NNPAR_OK;
}

nnpar_status np_file_load(nnpar_context *ctx, const char *path, uint8_t **bytes, size_t *size)
{
    np_file file;
    NP_TRY(np_file_open(ctx, path, &file));
    *size = (size_t)NP_MIN(file.size, SIZE_MAX);
    *bytes = np_alloc_raw(ctx, *size, 1);
    nnpar_status status =
        *bytes ? np_file_read(ctx, &file, 0, *bytes, *size) : np_get_allocation_status(ctx);
    np_file_close(&file);
    if (status != NNPAR_OK) {
        np_free(*bytes);
        *bytes = nullptr;
    }
    return status;
}

bool np_is_directory(const char *path)
{
    struct stat file_info;
    return stat(path, &file_info) == 0 && S_ISDIR(file_info.st_mode);
}

nnpar_status np_reject_lfs_pointer(nnpar_context *ctx, const void *bytes, size_t size)
{
    size_t length = sizeof lfs_signature - 1;
    if (size >= length && memcmp(bytes, lfs_signature, length) == 0) {
        return NP_FAIL(ctx, NNPAR_MALFORMED,
                       "the file is a Git LFS pointer, expected the file content; run `git lfs "
                       "pull` to fetch the content");
    }
    return NNPAR_OK;
}

nnpar_status np_file_reject_lfs_pointer(nnpar_context *ctx, const np_file *file)
{
    char start[sizeof lfs_signature];
    size_t size = (size_t)NP_MIN(file->size, sizeof start);
    NP_TRY(np_file_read(ctx, file, 0, start, size));
    return np_reject_lfs_pointer(ctx, start, size);
}

#include "core/atomic_file.h"

#include "core/cancel.h"
#include "core/file.h"
#include "core/file_guard.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

constexpr int MAX_NAME_ATTEMPTS = 1000;

/* mkstemp() is not used, because it ignores the umask. */
static nnpar_status create_temporary_file(nnpar_context *ctx, np_atomic_file *output)
{
    for (int attempt = 0; attempt < MAX_NAME_ATTEMPTS; attempt++) {
        const char *name;
        NP_ALLOCATED(ctx, name,
                     np_arena_format(ctx, &output->names, "%s.%ld-%d.partial", output->path,
                                     (long)getpid(), attempt));
        output->descriptor = open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
        if (output->descriptor >= 0) {
            output->temporary = name;
            return NNPAR_OK;
        }
        if (errno != EEXIST) {
            break;
        }
    }
    return NP_FAIL_SYSTEM(ctx, "create file");
}

nnpar_status np_atomic_file_open(nnpar_context *ctx, np_atomic_file *output, const char *path)
{
    NP_TRY(np_guard_write(ctx, path));
    struct stat existing;
    bool exists = stat(path, &existing) == 0;
    if (exists && !S_ISREG(existing.st_mode)) {
        output->descriptor = open(path, O_WRONLY | O_CLOEXEC);
        output->open = output->descriptor >= 0;
        return output->open ? NNPAR_OK : NP_FAIL_SYSTEM(ctx, "write file");
    }
    char resolved[PATH_MAX]; /* a symbolic link is kept, and its target is replaced */
    const char *target = exists && realpath(path, resolved) ? resolved : path;
    NP_ALLOCATED(ctx, output->path, np_arena_copy_string(ctx, &output->names, target));
    NP_TRY(create_temporary_file(ctx, output));
    output->open = true;
    if (exists) {
        (void)fchmod(output->descriptor, existing.st_mode & 0777);
    }
    return NNPAR_OK;
}

nnpar_status np_atomic_file_write(nnpar_context *ctx, np_atomic_file *output, const void *data,
                                  size_t size)
{
    bool interrupted = false;
    for (size_t offset = 0; offset < size;) {
        /* A signal may have interrupted a write to a pipe, and the next write would block. */
        NP_TRY(offset > 0 || interrupted ? np_check_cancel(ctx) : np_poll_cancel(ctx));
        ssize_t written = write(output->descriptor, (const char *)data + offset,
                                NP_MIN(size - offset, NP_IO_BLOCK_SIZE));
        interrupted = written < 0;
        if (written < 0 && errno != EINTR) {
            return NP_FAIL_SYSTEM(ctx, "write file");
        }
        offset += written > 0 ? (size_t)written : 0;
    }
    output->size += size;
    return NNPAR_OK;
}

nnpar_status np_atomic_file_finish(nnpar_context *ctx, np_atomic_file *output)
{
    bool failed = output->open && close(output->descriptor) != 0;
    output->open = false;
    return failed ? NP_FAIL_SYSTEM(ctx, "write file") : NNPAR_OK;
}

nnpar_status np_atomic_file_commit(nnpar_context *ctx, np_atomic_file *output)
{
    NP_TRY(np_atomic_file_finish(ctx, output));
    if (output->temporary && rename(output->temporary, output->path) != 0) {
        return NP_FAIL_SYSTEM(ctx, "rename the temporary file");
    }
    output->temporary = nullptr;
    return NNPAR_OK;
}

void np_atomic_file_close(np_atomic_file *output)
{
    if (output->open) {
        close(output->descriptor);
    }
    if (output->temporary) {
        unlink(output->temporary);
    }
    np_arena_clear(&output->names);
    *output = (np_atomic_file){0};
}

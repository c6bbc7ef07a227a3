/* Writes a file atomically: under a temporary name, which is renamed on commit.
 * Error messages omit the path, which the caller adds with np_prefix_path(). */
#ifndef NP_CORE_ATOMIC_FILE_H
#define NP_CORE_ATOMIC_FILE_H

#include "core/arena.h"

typedef struct np_atomic_file {
    np_arena names;
    const char *path;
    const char *temporary; /* NULL for a device or a pipe, which is written directly */
    bool open;
    int descriptor;
    uint64_t size; /* bytes written */
} np_atomic_file;

/* `output` must be zeroed. Call np_atomic_file_close() on every path, also after a failure. */
nnpar_status np_atomic_file_open(nnpar_context *ctx, np_atomic_file *output, const char *path);
nnpar_status np_atomic_file_write(nnpar_context *ctx, np_atomic_file *output, const void *data,
                                  size_t size);

/* Closes the descriptor, so that any write error is reported. np_atomic_file_commit() also does so.
 */
nnpar_status np_atomic_file_finish(nnpar_context *ctx, np_atomic_file *output);
nnpar_status np_atomic_file_commit(nnpar_context *ctx, np_atomic_file *output);

/* Removes the temporary file, unless it was committed. */
void np_atomic_file_close(np_atomic_file *output);

#endif

/* Records the files that a context reads, and keeps it from overwriting them.
 * See nnpar_context_guard_files(). Without that call, nothing is recorded. */
#ifndef NP_CORE_FILE_GUARD_H
#define NP_CORE_FILE_GUARD_H

#include "core/path_lock.h"

#include <sys/stat.h>

/* Call for each file that is opened for reading. Fails if it is a declared output. */
nnpar_status np_guard_read(nnpar_context *ctx, const char *path, const struct stat *file_info);

/* Call before `path` is replaced. Fails if it was read. The first write to a declared output locks
 * all declared outputs until the context is freed, so that they come from one job. */
nnpar_status np_guard_write(nnpar_context *ctx, const char *path);

/* Call for each file that is about to be written into an output directory. Fails if it was read, or
 * if it is another output of the job. */
nnpar_status np_guard_directory_member(nnpar_context *ctx, const char *path);

/* Locks `path` for an update of several steps, unless it is locked as a declared output. */
nnpar_status np_guard_lock(nnpar_context *ctx, const char *path, np_path_lock *lock);

void np_file_guard_free(np_file_guard *guard);

#endif

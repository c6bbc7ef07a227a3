/* Advisory locks that serialize the writers of one path, across threads and processes. */
#ifndef NP_CORE_PATH_LOCK_H
#define NP_CORE_PATH_LOCK_H

#include "core/context.h"

#include <limits.h>

/* A directory entry, which need not exist. Symbolic links are resolved. */
typedef struct np_path_entry {
    char directory[PATH_MAX];
    char name[NAME_MAX + 1];
} np_path_entry;

void np_resolve_entry(const char *path, np_path_entry *entry);

/* A zeroed lock is not held. */
typedef struct np_path_lock {
    bool is_held;
    int descriptor;
} np_path_lock;

/* Blocks until all `count` paths are locked, or the call is cancelled. No lock is held while it
 * waits, so writers cannot deadlock. A directory that does not support locks is skipped. */
nnpar_status np_lock_paths(nnpar_context *ctx, size_t count, const char *const *paths,
                           np_path_lock *locks);
void np_unlock_path(np_path_lock *lock);

#endif

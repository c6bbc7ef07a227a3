/* A lock is one byte of the parent directory, chosen by the entry's name. That leaves no lock file
 * behind, and does not block the writers of other names. A directory can only be opened for
 * reading, so each writer takes a shared lock and backs off if another holds one too. */
#include "core/path_lock.h"

#include "core/text.h"
#include "core/warnings.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>
#include <zlib.h>

constexpr long MAX_BACKOFF_NANOSECONDS = 20'000'000;
constexpr size_t ATTEMPTS_BEFORE_WARNING = 200; /* about two seconds */

void np_resolve_entry(const char *path, np_path_entry *entry)
{
    char *directory = entry->directory;
    if (!realpath(path, directory)) {
        np_format(directory, sizeof entry->directory, "%s%s", path[0] == '/' ? "" : "./", path);
    }
    for (size_t length = strlen(directory); length > 2 && directory[length - 1] == '/'; length--) {
        directory[length - 1] = '\0';
    }
    char *name = strrchr(directory, '/') + 1;
    np_format(entry->name, sizeof entry->name, "%s", name);
    *name = '\0';
}

/* Returns false if another writer holds the lock. */
static bool try_lock(const char *path, np_path_lock *lock)
{
    np_path_entry entry;
    np_resolve_entry(path, &entry);
    lock->descriptor = open(entry.directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    lock->is_held = lock->descriptor >= 0;
    struct flock range = {
        .l_type = F_RDLCK,
        .l_start = (off_t)crc32_z(0, (const Bytef *)entry.name, strlen(entry.name)),
        .l_len = 1,
    };
    if (!lock->is_held || fcntl(lock->descriptor, F_OFD_SETLK, &range) != 0) {
        return true;
    }
    range.l_type = F_WRLCK;
    return fcntl(lock->descriptor, F_OFD_GETLK, &range) != 0 || range.l_type == F_UNLCK;
}

nnpar_status np_lock_paths(nnpar_context *ctx, size_t count, const char *const *paths,
                           np_path_lock *locks)
{
    for (size_t attempt_count = 1;; attempt_count++) {
        size_t locked_count = 0;
        while (locked_count < count && try_lock(paths[locked_count], &locks[locked_count])) {
            locked_count++;
        }
        if (locked_count == count) {
            return NNPAR_OK;
        }
        for (size_t i = 0; i <= locked_count; i++) {
            np_unlock_path(&locks[i]);
        }
        if (attempt_count == ATTEMPTS_BEFORE_WARNING) {
            np_log(ctx, "waiting for another job that is writing %s", paths[locked_count]);
        }
        NP_TRY(np_report_progress(ctx, nullptr, 0, 0));
        /* The clock supplies the jitter that separates two writers which collided. */
        struct timespec now;
        clock_gettime(CLOCK_MONOTONIC, &now);
        nanosleep(&(struct timespec){.tv_nsec = now.tv_nsec % MAX_BACKOFF_NANOSECONDS}, nullptr);
    }
}

void np_unlock_path(np_path_lock *lock)
{
    if (lock->is_held) {
        /* close() alone would leave the lock with a child that was forked meanwhile. */
        (void)fcntl(lock->descriptor, F_OFD_SETLK, &(struct flock){.l_type = F_UNLCK});
        close(lock->descriptor);
    }
    lock->is_held = false;
}

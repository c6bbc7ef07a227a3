/* A runner's temporary directory and process group. A watchdog process removes both if this
 * process dies without doing so, as by SIGKILL or a crash. */
#ifndef CLI_WORKSPACE_H
#define CLI_WORKSPACE_H

#include <limits.h>
#include <sys/types.h>

/* Allocated in memory that is shared with the watchdog. */
typedef struct {
    char directory[PATH_MAX / 2]; /* or "" */
    pid_t process_group;          /* or 0 */
    pid_t watchdog;
    int watchdog_pipe; /* the watchdog acts when this is closed */
} runner_workspace;

/* Returns nullptr, with errno set, on failure. */
runner_workspace *workspace_new(void);
void workspace_free(runner_workspace *workspace);

/* Replaces the directory with an empty one in `parent`. Sets errno on failure. */
bool recreate_directory(runner_workspace *workspace, const char *parent);

#endif

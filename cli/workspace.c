/* Manages a runner's temporary directory and its watchdog process. */
#include "workspace.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

constexpr int MAX_OPEN_DIRECTORIES = 16;
constexpr int MAX_REMOVAL_ATTEMPTS = 20;
constexpr int REMOVAL_INTERVAL_US = 10'000;

static int remove_entry(const char *path, const struct stat *, int, struct FTW *)
{
    remove(path);
    return 0;
}

static int grant_directory_access(const char *path, const struct stat *status, int type,
                                  struct FTW *)
{
    bool is_restricted =
        (type == FTW_D || type == FTW_DNR) && (status->st_mode & S_IRWXU) != S_IRWXU;
    if (is_restricted && chmod(path, S_IRWXU) == 0 && type == FTW_DNR) {
        nftw(path, grant_directory_access, MAX_OPEN_DIRECTORIES, FTW_PHYS | FTW_MOUNT);
    }
    return 0;
}

/* A process that was just killed may still create a file, so this retries. */
static void remove_directory(runner_workspace *workspace)
{
    for (int i = 0; workspace->directory[0] && i < MAX_REMOVAL_ATTEMPTS; i++) {
        nftw(workspace->directory, grant_directory_access, MAX_OPEN_DIRECTORIES,
             FTW_PHYS | FTW_MOUNT);
        nftw(workspace->directory, remove_entry, MAX_OPEN_DIRECTORIES,
             FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
        if (access(workspace->directory, F_OK) != 0) {
            break;
        }
        usleep(REMOVAL_INTERVAL_US);
    }
    workspace->directory[0] = '\0';
}

bool recreate_directory(runner_workspace *workspace, const char *parent)
{
    remove_directory(workspace);
    char path[sizeof workspace->directory];
    snprintf(path, sizeof path, "%s/nnparity-XXXXXX", parent);
    if (!mkdtemp(path)) {
        return false;
    }
    snprintf(workspace->directory, sizeof workspace->directory, "%s", path);
    return true;
}

[[noreturn]] static void run_watchdog(runner_workspace *workspace, int pipe_end)
{
    sigset_t all_signals;
    sigfillset(&all_signals);
    sigprocmask(SIG_SETMASK, &all_signals, nullptr);
    /* The watchdog must not keep the pipe's write end, or the parent's outputs and locks, open. */
    dup2(pipe_end, STDIN_FILENO);
    closefrom(STDIN_FILENO + 1);
    char byte;
    if (read(STDIN_FILENO, &byte, 1) == 0) {
        if (workspace->process_group > 0) {
            kill(-workspace->process_group, SIGKILL);
        }
        remove_directory(workspace);
    }
    _exit(0);
}

static bool start_watchdog(runner_workspace *workspace)
{
    int pipe_ends[2];
    if (pipe2(pipe_ends, O_CLOEXEC) != 0) {
        return false;
    }
    pid_t watchdog = fork();
    if (watchdog == 0) {
        run_watchdog(workspace, pipe_ends[0]);
    }
    close(pipe_ends[0]);
    if (watchdog < 0) {
        close(pipe_ends[1]);
        return false;
    }
    setpgid(watchdog, watchdog); /* so that it survives a SIGKILL to the command's group */
    workspace->watchdog = watchdog;
    workspace->watchdog_pipe = pipe_ends[1];
    return true;
}

runner_workspace *workspace_new(void)
{
    runner_workspace *workspace =
        mmap(nullptr, sizeof *workspace, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (workspace == MAP_FAILED) {
        return nullptr;
    }
    if (!start_watchdog(workspace)) {
        munmap(workspace, sizeof *workspace);
        return nullptr;
    }
    return workspace;
}

void workspace_free(runner_workspace *workspace)
{
    if (!workspace) {
        return;
    }
    remove_directory(workspace);
    kill(workspace->watchdog, SIGKILL);
    while (waitpid(workspace->watchdog, nullptr, 0) < 0 && errno == EINTR) {
    }
    close(workspace->watchdog_pipe);
    munmap(workspace, sizeof *workspace);
}

/* Runs a subprocess without a shell, in a new process group, with a timeout. */
#include "process.h"

#include "signals.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

constexpr size_t MAX_LOG_LINES = 12;
constexpr int POLL_INTERVAL_MS = 2;
constexpr size_t PIPE_CAPACITY = 1 << 16;

/* Returns the end of the argument in `from`, or NULL if a quote is unterminated. */
static const char *copy_argument(const char *from, char **to)
{
    char quote = '\0';
    for (; *from && (quote || !strchr(" \t\n", *from)); from++) {
        bool is_escape =
            *from == '\\' && from[1] && (!quote || (quote == '"' && strchr("\"\\", from[1])));
        if (is_escape) {
            *(*to)++ = *++from;
        } else if (*from == quote) {
            quote = '\0';
        } else if (!quote && strchr("'\"", *from)) {
            quote = *from;
        } else {
            *(*to)++ = *from;
        }
    }
    *(*to)++ = '\0';
    return quote ? nullptr : from;
}

const char *split_command(const char *command_line, char ***out)
{
    size_t capacity = strlen(command_line) + 2;
    char **argv = calloc(capacity, sizeof *argv + 1);
    *out = argv;
    if (!argv) {
        return "out of memory";
    }
    char *text = (char *)(argv + capacity);
    for (command_line += strspn(command_line, " \t\n"); *command_line;
         command_line += strspn(command_line, " \t\n")) {
        if (strchr("|<>&;", *command_line)) {
            return "the shell operators | < > & ; are not supported; put them in a script";
        }
        *argv++ = text;
        command_line = copy_argument(command_line, &text);
        if (!command_line) {
            return "unterminated quote; expected a matching closing quote";
        }
    }
    return **out ? nullptr : "the command is empty";
}

static int spawn_process(char *const *argv, int output, pid_t *child)
{
    posix_spawn_file_actions_t file_actions;
    posix_spawnattr_t attributes;
    sigset_t reset_signals;
    sigemptyset(&reset_signals);
    sigaddset(&reset_signals, SIGXFSZ);
    posix_spawn_file_actions_init(&file_actions);
    posix_spawn_file_actions_adddup2(&file_actions, output, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&file_actions, STDOUT_FILENO, STDERR_FILENO);
    posix_spawn_file_actions_addopen(&file_actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigdefault(&attributes, &reset_signals);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGDEF);
    int error = posix_spawnp(child, argv[0], &file_actions, &attributes, argv, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&file_actions);
    return error;
}

static double get_monotonic_seconds(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

/* Does not reap the child, so that its process group ID cannot be reused. */
static bool has_exited(pid_t child)
{
    siginfo_t info = {0};
    return waitid(P_PID, (id_t)child, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid != 0;
}

/* Waits up to POLL_INTERVAL_MS for output, and appends it. At the end of the output, the descriptor
 * in `source` becomes -1, which poll() ignores. */
static void read_output(struct pollfd *source, process_log *log)
{
    if (poll(source, 1, POLL_INTERVAL_MS) <= 0) {
        return;
    }
    char buffer[LOG_CAPACITY + PIPE_CAPACITY];
    ssize_t count = read(source->fd, buffer + LOG_CAPACITY, PIPE_CAPACITY);
    if (count <= 0) {
        source->fd = -1;
        return;
    }
    memcpy(buffer + LOG_CAPACITY - log->length, log->text, log->length);
    log->length = MIN(log->length + (size_t)count, LOG_CAPACITY);
    memcpy(log->text, buffer + LOG_CAPACITY + count - log->length, log->length);
}

bool run_process(char *const *argv, double timeout, pid_t *group, process_log *log, char *reason,
                 size_t reason_size)
{
    int pipe_ends[2] = {-1, -1};
    log->length = 0;
    log->exit_status = -1;
    signal(SIGCHLD, SIG_DFL); /* if SIGCHLD is ignored, the exit status is lost */
    int error = pipe2(pipe_ends, O_CLOEXEC) == 0 ? spawn_process(argv, pipe_ends[1], group) : errno;
    close(pipe_ends[1]);
    if (error != 0) {
        close(pipe_ends[0]);
        snprintf(reason, reason_size, "cannot be started: %s", strerror(error));
        return false;
    }
    pid_t child = *group;
    struct pollfd source = {pipe_ends[0], POLLIN};
    double deadline = get_monotonic_seconds() + timeout;
    while (!has_exited(child) && !was_interrupted() && get_monotonic_seconds() < deadline) {
        read_output(&source, log);
    }
    bool did_exit = has_exited(child);
    int status = 0;
    kill(-child, SIGKILL);
    kill(child, SIGKILL); /* it may have left its group */
    *group = 0;
    while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
    }
    if (source.fd >= 0) {
        read_output(&source, log); /* once, since a process outside the group may write forever */
    }
    close(pipe_ends[0]);
    if (!did_exit) {
        snprintf(reason, reason_size, "timed out after %g s; increase --timeout", timeout);
    } else if (WIFSIGNALED(status)) {
        snprintf(reason, reason_size, "crashed (%s)", strsignal(WTERMSIG(status)));
    } else {
        log->exit_status = WEXITSTATUS(status);
        snprintf(reason, reason_size, "exited with status %d", WEXITSTATUS(status));
    }
    return did_exit && status == 0;
}

/* Removes the terminal's color sequences, which SDKs print even to a pipe. */
static void remove_colors(process_log *log)
{
    size_t length = 0;
    log->text[log->length] = '\0';
    for (size_t i = 0; i < log->length; i++) {
        const char *next = log->text + i;
        size_t end = strncmp(next, "\033[", 2) == 0 ? 2 + strspn(next + 2, "0123456789;") : 0;
        if (end > 0 && next[end] == 'm') {
            i += end;
        } else {
            log->text[length++] = *next;
        }
    }
    log->length = length;
}

const char *get_last_lines(process_log *log)
{
    remove_colors(log);
    while (log->length > 0 && strchr(" \r\n", log->text[log->length - 1])) {
        log->length--;
    }
    log->text[log->length] = '\0';
    size_t first = log->length;
    for (size_t line_count = 0; first > 0; first--) {
        if (log->text[first - 1] == '\n' && ++line_count == MAX_LOG_LINES) {
            break;
        }
    }
    return log->text + first;
}

/* Runs a subprocess and captures its output. */
#ifndef CLI_PROCESS_H
#define CLI_PROCESS_H

#include "cli.h"

#include <sys/types.h>

/* Splits `command_line` with shell quoting and escapes, but no expansions. `*out` is
 * NULL-terminated, and one allocation that the caller frees. Returns an error message, or NULL. */
const char *split_command(const char *command_line, char ***out);

constexpr size_t LOG_CAPACITY = 1500;

/* The tail of a subprocess's stdout and stderr, and its exit status. */
typedef struct {
    int exit_status; /* -1 unless the process exited */
    size_t length;
    char text[LOG_CAPACITY + 1];
} process_log;

/* Runs a program, then kills its process group, whose ID is in `*group` while it runs. On failure,
 * `reason` receives text such as "exited with status 1". */
bool run_process(char *const *argv, double timeout, pid_t *group, process_log *log, char *reason,
                 size_t reason_size);

/* Omits trailing whitespace. */
const char *get_last_lines(process_log *log);

#endif

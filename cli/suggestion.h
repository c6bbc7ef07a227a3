/* Declares the builder of suggested follow-up commands. */
#ifndef CLI_SUGGESTION_H
#define CLI_SUGGESTION_H

#include "cli.h"

/* Zero-initialize it. Arguments are copied; a NULL argument indicates a failed allocation. */
typedef struct suggestion {
    char **arguments;
    nnpar_argument_kind *kinds;
    size_t count;
    bool is_out_of_memory;
} suggestion;

void add_argument(suggestion *suggested, nnpar_argument_kind kind, const char *argument);
void add_option(suggestion *suggested, const char *name, nnpar_argument_kind kind,
                const char *value);

/* Appends the job's parsed option at `index`. */
void copy_option(const cli_job *job, size_t index, suggestion *suggested);

/* `list` is from OPTIONS(). */
bool is_option_listed(const option *id, const option *const *list);

/* Starts with the job's model, and its options except output paths and `excluded_options`. */
suggestion copy_job_arguments(const cli_job *job, const option *const *excluded_options);

/* Prints "Next: nnparity `subcommand` ...", and releases `suggested`. */
nnpar_status print_suggestion(cli_job *job, const char *subcommand, suggestion *suggested);

/* Starts with `model_path` and the job's options for its runner and for its first
 * sample. */
suggestion copy_runner_arguments(const cli_job *job, const char *model_path);

/* Prints the probe command for the job's model and runner. */
nnpar_status suggest_probe(cli_job *job);

#endif

/* The runners that --runner takes by name: Python scripts that are embedded in this program. */
#ifndef CLI_NAMED_RUNNER_H
#define CLI_NAMED_RUNNER_H

#include "cli.h"

typedef struct named_runner named_runner;

/* `value` is NAME or NAME:DEVICE. `*argv` is one allocation, which the caller frees, with the
 * placeholders of a command and {script}. */
nnpar_status build_named_command(cli_job *job, const char *value, const named_runner **runner,
                                 char ***argv);

/* Writes the script that {script} stands for, and the module that it imports. */
nnpar_status write_runner_script(nnpar_context *ctx, const named_runner *runner,
                                 const char *directory);

#define RUNNER_SCRIPT_NAME "run_engine.py"

/* write_runner_script() writes it too. It prints the engine's version, or else how to install it.
 */
#define PACKAGES_SCRIPT_NAME "runner_packages.py"
constexpr int MISSING_MODULE_STATUS = 3;

#endif

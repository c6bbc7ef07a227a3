/* Builds the commands that reports suggest, quoted for a POSIX shell. */
#ifndef NP_CORE_COMMAND_H
#define NP_CORE_COMMAND_H

#include "core/text.h"

#include <nnparity/command.h>

/* Errors are sticky, so only np_command_finish() needs checking. */
typedef struct np_command {
    np_text text;
    const char *option; /* the last that was added; borrowed */
    bool is_option_pending;
    bool uses_newline_variable;
} np_command;

np_command np_command_begin(nnpar_context *ctx, const char *subcommand);
void np_command_add(np_command *command, nnpar_argument_kind kind, const char *argument);

/* Adds `option`, and then its value. */
void np_command_add_option(np_command *command, const char *option, nnpar_argument_kind kind,
                           const char *value);

/* Returns one line of printable text, which is freed with np_free(). */
nnpar_status np_command_finish(np_command *command, char **out);

#endif

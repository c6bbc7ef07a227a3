/* Declares a command's files to the library's file guard, and validates the output paths. */
#include "process.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static nnpar_status declare_input(cli_job *job, const char *path)
{
    return nnpar_context_declare_file(job->ctx, path, NNPAR_FILE_INPUT);
}

/* Declares the executable that execvp() would resolve `name` to. */
static nnpar_status declare_program(cli_job *job, const char *name)
{
    const char *directory = strchr(name, '/') ? nullptr : getenv("PATH");
    while (directory && *directory) {
        int length = (int)strcspn(directory, ":");
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%.*s%s%s", length, directory, length ? "/" : "", name);
        if (access(path, X_OK) == 0) {
            return declare_input(job, path);
        }
        directory += length + (directory[length] == ':');
    }
    return NNPAR_OK;
}

/* The reads of another process cannot be tracked, so each path in its command line is declared as
 * an input, including those in `--config=FILE` and in the script of `sh -c`. */
static nnpar_status declare_command_argument(cli_job *job, char *argument)
{
    const char *value = strchr(argument, '=');
    TRY(declare_input(job, argument));
    TRY(value ? declare_input(job, value + 1) : NNPAR_OK);
    for (const char *token; (token = strsep(&argument, " \t\n=,;:&|<>()'\"")) != nullptr;) {
        TRY(declare_input(job, token));
    }
    return NNPAR_OK;
}

/* Declares the script of `python -m package.module`, relative to the working directory. */
static nnpar_status declare_python_module(cli_job *job, const char *module)
{
    char stem[PATH_MAX / 2];
    snprintf(stem, sizeof stem, "%s", module);
    for (char *dot = strchr(stem, '.'); dot; dot = strchr(dot, '.')) {
        *dot = '/';
    }
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s.py", stem);
    TRY(declare_input(job, path));
    snprintf(path, sizeof path, "%s/__main__.py", stem);
    return declare_input(job, path);
}

static nnpar_status declare_runner_files(cli_job *job, const char *command_line)
{
    char **argv = nullptr;
    if (split_command(command_line, &argv)) {
        free(argv);
        return NNPAR_OK; /* open_runner() reports the syntax error */
    }
    nnpar_status status = argv[0] ? declare_program(job, argv[0]) : NNPAR_OK;
    for (char **argument = argv; *argument && status == NNPAR_OK; argument++) {
        bool is_module = argument > argv && strcmp(argument[-1], "-m") == 0;
        status = is_module ? declare_python_module(job, *argument) : NNPAR_OK;
        status = status == NNPAR_OK ? declare_command_argument(job, *argument) : status;
    }
    free(argv);
    return status;
}

nnpar_status check_file_path(cli_job *job, const char *path)
{
    const char *slash = strrchr(path, '/');
    char directory[PATH_MAX];
    snprintf(directory, sizeof directory, "%.*s.", slash ? (int)(slash + 1 - path) : 0, path);
    struct stat file_info;
    bool exists = stat(path, &file_info) == 0;
    if (exists && S_ISDIR(file_info.st_mode)) {
        return print_error(job, "%s is a directory; expected a file path", path);
    }
    if (!exists && access(directory, W_OK) != 0) {
        return print_error(job,
                           "cannot write %s: its directory is missing or read-only; expected a "
                           "path in an existing, writable directory",
                           path);
    }
    return NNPAR_OK;
}

static const char *format_data_path(const char *model_path, char data_path[PATH_MAX])
{
    snprintf(data_path, PATH_MAX, "%s.data", model_path);
    return data_path;
}

static nnpar_status declare_output(cli_job *job, const parsed_option *parsed)
{
    if (strcmp(parsed->value, "-") == 0) {
        return parsed->id == &json_option ? NNPAR_OK
                                          : print_error(job,
                                                        "%s expects a file path, got '-'; only "
                                                        "--json accepts - for standard output",
                                                        parsed->id->name);
    }
    TRY(nnpar_context_declare_file(job->ctx, parsed->value, NNPAR_FILE_OUTPUT));
    bool is_model = parsed->id->flags & OPTION_MODEL_OUTPUT;
    if (is_model) {
        char data_path[PATH_MAX];
        TRY(nnpar_context_declare_file(job->ctx, format_data_path(parsed->value, data_path),
                                       NNPAR_FILE_OUTPUT));
    }
    bool is_single_file = is_model || parsed->id == &html_option || parsed->id == &junit_option;
    return is_single_file ? check_file_path(job, parsed->value) : NNPAR_OK;
}

nnpar_status declare_files(cli_job *job)
{
    TRY(nnpar_context_guard_files(job->ctx));
    TRY(job->args.positional ? declare_input(job, job->args.positional) : NNPAR_OK);
    const parsed_option *end = job->args.options + job->args.count;
    for (const parsed_option *parsed = job->args.options; parsed < end; parsed++) {
        if (parsed->id->flags & OPTION_INPUT_PATH) {
            const char *value =
                parsed->id->flags & OPTION_NAME_PREFIX ? strchr(parsed->value, '=') : nullptr;
            TRY(declare_input(job, parsed->value));
            TRY(value ? declare_input(job, value + 1) : NNPAR_OK);
        } else if (parsed->id == &runner_option) {
            TRY(declare_runner_files(job, parsed->value));
        }
    }
    for (const parsed_option *parsed = job->args.options; parsed < end; parsed++) {
        if (parsed->id->flags & OPTION_OUTPUT_PATH) {
            TRY(declare_output(job, parsed));
        }
    }
    return NNPAR_OK;
}

nnpar_status guard_model_files(cli_job *job)
{
    for (size_t i = 0; i < job->args.count; i++) {
        const parsed_option *parsed = &job->args.options[i];
        char data_path[PATH_MAX];
        if (parsed->id->flags & OPTION_OUTPUT_PATH) {
            TRY(nnpar_graph_guard_path(job->ctx, job->graph, parsed->value));
        }
        if (parsed->id->flags & OPTION_MODEL_OUTPUT) {
            TRY(nnpar_graph_guard_path(job->ctx, job->graph,
                                       format_data_path(parsed->value, data_path)));
        }
    }
    return NNPAR_OK;
}

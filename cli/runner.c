/* Implements --runner: an external command that exchanges models and tensors as files. */
#include "named_runner.h"
#include "process.h"
#include "signals.h"
#include "workspace.h"

#include <errno.h>
#include <glob.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

const option runner_option = {
    "--runner",
    nullptr,
    "NAME|CMD",
    0,
    "a live engine, such as onnxruntime, or 'PROGRAM {model} {input} {output}'",
    "--runner expects one argument; put the entire command in quotes"};
const option timeout_option = {"--timeout", nullptr, "SECONDS", 0,
                               "timeout for each run of the engine (300)"};

enum {
    MODEL,
    INPUT,
    OUTPUT,
    SCRIPT, /* only in the command of a named runner */
    PLACEHOLDER_COUNT
};

constexpr double DEFAULT_TIMEOUT_SECONDS = 300;

static const struct {
    const char *token;
    const char *file;
} placeholders[PLACEHOLDER_COUNT] = {{"{model}", "model.onnx"},
                                     {"{input}", "input.npz"},
                                     {"{output}", "out/output.npz"},
                                     {"{script}", RUNNER_SCRIPT_NAME}};

typedef struct {
    cli_job *job;
    const named_runner *named; /* or NULL */
    char **argv;
    char label[1024]; /* identifies a named runner with its settings */
    char engine[256]; /* its packages and their versions; empty if unknown */
    double timeout;
    runner_workspace *workspace;
    process_log log; /* of the last run */
    size_t run_count;
    size_t success_count;
    bool has_first_run_failed;
} command_runner;

static const char *format_workspace_path(const command_runner *runner, const char *file,
                                         char path[PATH_MAX])
{
    snprintf(path, PATH_MAX, "%s/%s", runner->workspace->directory, file);
    return path;
}

/* Uses a new directory per run, so that stale outputs are never read. */
static nnpar_status create_run_directory(command_runner *runner)
{
    const char *base = getenv("TMPDIR");
    base = base && base[0] ? base : "/tmp";
    char path[PATH_MAX];
    if (!recreate_directory(runner->workspace, base) ||
        mkdir(format_workspace_path(runner, "out", path), 0700) != 0) {
        (void)print_error(runner->job,
                          "cannot create a directory in %s: %s; set TMPDIR to a writable directory",
                          base, strerror(errno));
        return NNPAR_IO_ERROR;
    }
    return NNPAR_OK;
}

static nnpar_status write_inputs(nnpar_context *ctx, const nnpar_graph *model,
                                 const nnpar_feed *feed, const char *path)
{
    nnpar_dump_writer *writer;
    nnpar_status status = nnpar_dump_writer_new(ctx, path, &writer);
    for (size_t i = 0; status == NNPAR_OK && i < nnpar_graph_input_count(model); i++) {
        const char *name = nnpar_value_name(nnpar_graph_input(model, i));
        const nnpar_tensor *tensor = nnpar_feed_get(feed, name);
        status = tensor ? nnpar_dump_writer_add(ctx, writer, name, tensor) : NNPAR_OK;
    }
    if (status == NNPAR_OK) {
        status = nnpar_dump_writer_commit(ctx, writer);
    }
    nnpar_dump_writer_free(writer);
    return status;
}

/* The caller frees the result. Returns NULL if allocation fails. */
static char *expand_placeholders(const command_runner *runner, const char *argument)
{
    char *expanded = nullptr;
    size_t length;
    FILE *stream = open_memstream(&expanded, &length);
    while (stream && *argument) {
        size_t i = 0;
        while (i < PLACEHOLDER_COUNT &&
               strncmp(argument, placeholders[i].token, strlen(placeholders[i].token)) != 0) {
            i++;
        }
        if (i < (runner->named ? PLACEHOLDER_COUNT : SCRIPT)) {
            fprintf(stream, "%s/%s", runner->workspace->directory, placeholders[i].file);
            argument += strlen(placeholders[i].token);
        } else {
            fputc(*argument++, stream);
        }
    }
    if (stream) {
        fclose(stream);
    }
    return expanded;
}

static nnpar_status report_runner_failure(command_runner *runner, const char *reason)
{
    char message[4096];
    const char *tail = get_last_lines(&runner->log);
    snprintf(message, sizeof message, "the runner (%.400s) %.1000s%s%s",
             runner->named ? runner->label : runner->argv[0], reason,
             tail[0] ? ". Its last output:\n" : "", tail);
    nnpar_context_set_message(runner->job->ctx, was_interrupted() ? "cancelled" : message);
    return was_interrupted() ? NNPAR_CANCELLED : NNPAR_CALLBACK_FAILED;
}

static nnpar_status execute_runner_command(command_runner *runner)
{
    size_t count = 0;
    while (runner->argv[count]) {
        count++;
    }
    char **argv = calloc(count + 1, sizeof *argv);
    bool is_expanded = argv != nullptr;
    for (size_t i = 0; is_expanded && i < count; i++) {
        argv[i] = expand_placeholders(runner, runner->argv[i]);
        is_expanded = argv[i] != nullptr;
    }
    char reason[256] = "cannot be started: out of memory";
    bool succeeded =
        is_expanded && run_process(argv, runner->timeout, &runner->workspace->process_group,
                                   &runner->log, reason, sizeof reason);
    for (size_t i = 0; argv && i < count; i++) {
        free(argv[i]);
    }
    free(argv);
    return succeeded ? NNPAR_OK : report_runner_failure(runner, reason);
}

/* Changes `path` from a directory to its only entry, if that is a converted model. */
static void select_converted_file(char path[PATH_MAX])
{
    char pattern[PATH_MAX + 32];
    glob_t matches;
    snprintf(pattern, sizeof pattern, "%s/*.{onnx,tflite,har}", path);
    if (glob(pattern, GLOB_BRACE, nullptr, &matches) == 0 && matches.gl_pathc == 1) {
        snprintf(path, PATH_MAX, "%s", matches.gl_pathv[0]);
    }
    globfree(&matches);
}

/* np.save() appends an extension, so other files in the directory of {output} are accepted too. */
static nnpar_status open_outputs(command_runner *runner, const nnpar_graph *model,
                                 const nnpar_feed *feed, nnpar_dump **outputs)
{
    char path[PATH_MAX];
    if (access(format_workspace_path(runner, placeholders[OUTPUT].file, path), F_OK) != 0) {
        if (rmdir(format_workspace_path(runner, "out", path)) == 0) {
            return report_runner_failure(runner, "wrote nothing to {output}");
        }
        select_converted_file(path);
    }
    cli_job run_job = *runner->job;
    run_job.graph = (nnpar_graph *)model;
    run_job.feed = (nnpar_feed *)feed;
    nnpar_status status = open_dump(&run_job, path, outputs);
    if (status == NNPAR_OK || status == NNPAR_CANCELLED) {
        return status;
    }
    nnpar_dump_free(*outputs);
    *outputs = nullptr;
    char reason[1000];
    snprintf(reason, sizeof reason, "wrote an unreadable output: %s",
             nnpar_context_message(runner->job->ctx));
    return report_runner_failure(runner, reason);
}

/* After a failed first run, the library runs smaller models. If one succeeds, the engine works. */
static void record_run(command_runner *runner, bool succeeded)
{
    runner->has_first_run_failed |= ++runner->run_count == 1 && !succeeded;
    runner->success_count += succeeded;
    runner->job->is_model_rejected =
        runner->has_first_run_failed && (runner->run_count == 1 || runner->success_count > 0);
    if (runner->has_first_run_failed && succeeded && runner->success_count == 1) {
        print_note("the engine rejects the model; running parts of it to find the cause");
    }
}

static nnpar_status run_model(void *user, nnpar_context *ctx, const nnpar_graph *model,
                              const nnpar_feed *feed, nnpar_dump **outputs)
{
    command_runner *runner = user;
    char path[PATH_MAX];
    TRY(create_run_directory(runner));
    TRY(nnpar_graph_save(ctx, model, format_workspace_path(runner, placeholders[MODEL].file, path),
                         nullptr));
    TRY(write_inputs(ctx, model, feed,
                     format_workspace_path(runner, placeholders[INPUT].file, path)));
    TRY(runner->named ? write_runner_script(ctx, runner->named, runner->workspace->directory)
                      : NNPAR_OK);
    nnpar_status status = execute_runner_command(runner);
    status = status == NNPAR_OK ? open_outputs(runner, model, feed, outputs) : status;
    record_run(runner, status == NNPAR_OK);
    return status;
}

static void destroy_runner(void *user)
{
    command_runner *runner = user;
    workspace_free(runner->workspace);
    free(runner->argv);
    free(runner);
}

static nnpar_status parse_named_runner(command_runner *runner, const char *value)
{
    TRY(build_named_command(runner->job, value, &runner->named, &runner->argv));
    const char *precision = get_option_value(runner->job, &precision_option);
    snprintf(runner->label, sizeof runner->label, "%s%s%s in %s", value, precision ? " at " : "",
             precision ? precision : "", runner->argv[0]);
    return NNPAR_OK;
}

static nnpar_status parse_command(command_runner *runner, const char *command_line)
{
    cli_job *job = runner->job;
    if (!strpbrk(command_line, " \t\n{")) {
        return parse_named_runner(runner, command_line);
    }
    if (get_option_value(job, &runner_python_option)) {
        return print_error(job, "--runner-python requires a runner's name, got the command '%s'",
                           command_line);
    }
    for (size_t i = 0; i < SCRIPT; i++) {
        if (!strstr(command_line, placeholders[i].token)) {
            return print_error(
                job,
                "--runner is missing %s; expected 'PROGRAM {model} {input} {output}', got '%s'",
                placeholders[i].token, command_line);
        }
    }
    const char *syntax_error = split_command(command_line, &runner->argv);
    return syntax_error
               ? print_error(job, "invalid --runner command '%s': %s", command_line, syntax_error)
               : NNPAR_OK;
}

/* Any other failure of the Python is reported by the first run. */
static nnpar_status identify_engine(command_runner *runner, const char *name)
{
    char path[PATH_MAX];
    char reason[256];
    TRY(create_run_directory(runner));
    TRY(write_runner_script(runner->job->ctx, runner->named, runner->workspace->directory));
    char *argv[] = {runner->argv[0],
                    (char *)format_workspace_path(runner, PACKAGES_SCRIPT_NAME, path), (char *)name,
                    nullptr};
    bool succeeded = run_process(argv, runner->timeout, &runner->workspace->process_group,
                                 &runner->log, reason, sizeof reason);
    const char *output = get_last_lines(&runner->log);
    const char *line = strrchr(output, '\n') ? strrchr(output, '\n') + 1 : output;
    if (runner->log.exit_status == MISSING_MODULE_STATUS) {
        return print_error(runner->job, "%s, or pass --runner-python a Python that has it", line);
    }
    snprintf(runner->engine, sizeof runner->engine, "%s", succeeded ? line : "");
    return was_interrupted() ? report_runner_failure(runner, reason) : NNPAR_OK;
}

static nnpar_status initialize_runner(command_runner *runner, const char *command_line)
{
    cli_job *job = runner->job;
    runner->timeout = DEFAULT_TIMEOUT_SECONDS;
    TRY(parse_seconds_option(job, &timeout_option, &runner->timeout));
    if (runner->timeout == 0) {
        return print_error(job, "--timeout must be greater than 0 seconds, got 0");
    }
    TRY(parse_command(runner, command_line));
    runner->workspace = workspace_new();
    if (!runner->workspace) {
        return print_error(job, "cannot start a process for --runner: %s", strerror(errno));
    }
    return runner->named ? identify_engine(runner, command_line) : NNPAR_OK;
}

nnpar_status open_runner(cli_job *job, nnpar_runner *out)
{
    const char *command_line = get_option_value(job, &runner_option);
    command_runner *runner = calloc(1, sizeof *runner);
    if (!runner) {
        return print_error(job, "out of memory");
    }
    runner->job = job;
    nnpar_status status = initialize_runner(runner, command_line);
    if (status != NNPAR_OK) {
        destroy_runner(runner);
        return status;
    }
    *out =
        (nnpar_runner){sizeof *out, runner,         runner->named ? runner->label : command_line,
                       run_model,   destroy_runner, runner->engine[0] ? runner->engine : nullptr};
    return NNPAR_OK;
}

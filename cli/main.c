/* Dispatches the subcommand, and manages the lifetime of its job. */
#include "cli.h"
#include "signals.h"
#include "suggestion.h"

#include <stdlib.h>
#include <string.h>

extern const command probe_command;
extern const command quantize_command;

static const command *const commands[] = {&compare_command, &quantize_command, &check_command,
                                          &convert_command, &reduce_command,   &probe_command,
                                          &run_command,     &info_command};

static void print_help(FILE *stream)
{
    fprintf(stream, "nnparity finds the layer at which a converted model diverges from the "
                    "ONNX original.\n\nUsage: nnparity COMMAND ...\n\n");
    for (size_t i = 0; i < COUNT(commands); i++) {
        fprintf(stream, "  %-9s %s\n", commands[i]->name, commands[i]->summary);
    }
    fprintf(stream,
            "\nExamples:\n  nnparity run model.onnx --save-input x.npy      # generate an "
            "input for the target\n"
            "  nnparity compare model.onnx --input x.npy --against dump/\n\n"
            "`nnparity COMMAND --help` lists a command's options, and `nnparity --version` "
            "the version.\n"
            "Exit status: 0 success, 1 divergence, 2 the command failed, 3 inconclusive.\n");
}

static const command *find_command(const char *name)
{
    for (size_t i = 0; i < COUNT(commands); i++) {
        if (strcmp(commands[i]->name, name) == 0) {
            return commands[i];
        }
    }
    return nullptr;
}

static nnpar_status execute_command(cli_job *job, const command *subcommand, int argc, char **argv)
{
    TRY(parse_arguments(job, subcommand, argc, argv));
    if (get_option_value(job, &help_option)) {
        print_command_help(subcommand);
        return NNPAR_OK;
    }
    uint64_t thread_count = 0;
    TRY(parse_integer_option(job, &threads_option, 1, 256, &thread_count));
    if (nnpar_context_new(nullptr, &job->ctx) != NNPAR_OK) {
        return print_error(job, "out of memory");
    }
    TRY(declare_files(job));
    nnpar_blas_set_threads(1);
    TRY(nnpar_context_set_threads(job->ctx, (size_t)thread_count));
    TRY(apply_limits(job));
    TRY(install_terminal_callbacks(job));
    job->subcommand = subcommand;
    job->state = calloc(1, subcommand->state_size);
    if (!job->state) {
        return print_error(job, "out of memory");
    }
    return subcommand->run(job);
}

static void clear_job(cli_job *job)
{
    if (job->state) {
        job->subcommand->clear(job->state);
    }
    free(job->state);
    nnpar_dump_free(job->dump);
    nnpar_feed_free(job->translated_feed);
    nnpar_graph_free(job->translated);
    nnpar_feed_free(job->feed);
    nnpar_graph_free(job->graph);
    nnpar_context_free(job->ctx);
    free(job->args.options);
}

static nnpar_status dispatch_command(cli_job *job, int argc, char **argv)
{
    const char *argument = argv[1];
    const command *subcommand = find_command(argument);
    if (subcommand) {
        return execute_command(job, subcommand, argc - 2, argv + 2);
    }
    if (strcmp(argument, "--version") == 0) {
        printf("nnparity %s\n", nnpar_version());
    } else if (strcmp(argument, "--help") != 0 && strcmp(argument, "-h") != 0 &&
               strcmp(argument, "help") != 0) {
        return print_error(job, "unknown command '%s'; see `nnparity --help`", argument);
    } else if (argc > 2 && find_command(argv[2])) {
        print_command_help(find_command(argv[2]));
    } else {
        print_help(stdout);
    }
    return NNPAR_OK;
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        print_help(stderr);
        return EXIT_ERROR;
    }
    cli_job job = {.exit_status = EXIT_OK};
    nnpar_status status = dispatch_command(&job, argc, argv);
    if (status == NNPAR_OK && (fflush(stdout) != 0 || ferror(stdout)) && !was_interrupted()) {
        status = print_error(&job, "cannot write the report to standard output; expected a "
                                   "writable stream with free space");
    }
    if (status != NNPAR_OK && !job.has_printed_error && !has_broken_pipe()) {
        (void)print_error(&job, "%s", nnpar_context_message(job.ctx));
    }
    if (status == NNPAR_CALLBACK_FAILED && job.is_model_rejected &&
        job.subcommand != &probe_command && !is_json_to_stdout(&job)) {
        (void)suggest_probe(&job);
        fflush(stdout);
    }
    clear_job(&job);
    reraise_signal();
    return status == NNPAR_OK ? (int)job.exit_status : EXIT_ERROR;
}

/* Implements `nnparity probe`. */
#include "cli.h"
#include "signals.h"
#include "suggestion.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const option directory_option = {
    "--output", "-o", "DIR", OPTION_OUTPUT_PATH,
    "the directory for the profile and the reproducers; an interrupted probe resumes from it"};
static const option learned_profile_option = {
    "--profile", nullptr, "FILE", OPTION_OUTPUT_PATH,
    "write the learned profile, for `check` and `convert --target`"};
static const option operators_option = {"--operators", nullptr, "OP...", OPTION_REPEATABLE,
                                        "probe only these operators"};
static const option max_runs_option = {"--max-runs", nullptr, "N", 0,
                                       "stop searching after N runs of the engine (1000)"};

typedef struct {
    nnpar_probe_result *result;
    const char **operators;
} probe_state;

static void clear_state(void *memory)
{
    probe_state *state = memory;
    nnpar_probe_result_free(state->result);
    free(state->operators);
}

static nnpar_status render_report(cli_job *job, unsigned flags, char **out)
{
    const probe_state *state = job->state;
    return nnpar_report_probe(job->ctx, state->result, flags, out);
}

static void log_warning(void *, const char *message)
{
    fprintf(stderr, "warning: %s\n", message);
}

static void log_progress(void *, const char *task, size_t done, size_t total)
{
    if (done < total) {
        fprintf(stderr, total > 1 ? "%s: %zu/%zu\n" : "%s\n", task, done, total);
    }
}

static int is_interrupted(void *)
{
    return was_interrupted();
}

static nnpar_status parse_probe_options(cli_job *job, nnpar_probe_options *options)
{
    probe_state *state = job->state;
    uint64_t max_run_count = 0;
    if (!get_option_value(job, &runner_option)) {
        return print_error(job, "probe requires an engine: add --runner NAME or --runner CMD");
    }
    if (options->output_directory && !options->output_directory[0]) {
        return print_error(job, "-o expects a directory, got an empty path");
    }
    if (!job->args.positional &&
        (get_option_value(job, &input_option) || get_option_value(job, &shape_option))) {
        return print_error(job, "--input and --shape require a model");
    }
    TRY(parse_integer_option(job, &max_runs_option, 1, 1'000'000, &max_run_count));
    TRY(get_option_values(job, &operators_option, &options->operator_count, &state->operators));
    options->operators = state->operators;
    options->max_run_count = (size_t)max_run_count;
    return NNPAR_OK;
}

static const char *format_output_path(const char *directory, const char *file, char path[PATH_MAX])
{
    snprintf(path, PATH_MAX, "%s%s%s", directory,
             directory[strlen(directory) - 1] == '/' ? "" : "/", file);
    return path;
}

static nnpar_status suggest_comparison(cli_job *job, const char *model_path)
{
    suggestion suggested = copy_runner_arguments(job, model_path);
    return print_suggestion(job, "compare", &suggested);
}

static nnpar_status suggest_conversion(cli_job *job, const char *profile_path)
{
    suggestion suggested = {};
    add_argument(&suggested, NNPAR_ARGUMENT_PATH, job->args.positional);
    add_option(&suggested, profile_option.name, NNPAR_ARGUMENT_PATH, profile_path);
    for (size_t i = 0; i < job->args.count; i++) {
        if (is_option_listed(job->args.options[i].id, OPTIONS(&shape_option, &limit_option))) {
            copy_option(job, i, &suggested);
        }
    }
    add_option(&suggested, "-o", NNPAR_ARGUMENT_NEW_PATH, "ready.onnx");
    return print_suggestion(job, "convert", &suggested);
}

static nnpar_status print_next_step(cli_job *job, const nnpar_probe_summary *summary)
{
    char path[PATH_MAX];
    const char *directory = get_option_value(job, &directory_option);
    const char *profile_path = get_option_value(job, &learned_profile_option);
    if (!profile_path && directory) {
        profile_path = format_output_path(directory, "learned.profile", path);
    }
    if (profile_path) {
        printf("Wrote %s, for `check --target` and `convert --target`.\n", profile_path);
    }
    if (directory && summary->accepted_model) {
        return suggest_comparison(job, format_output_path(directory, "accepted.onnx", path));
    }
    if (summary->accepted_model || (!profile_path && summary->finding_count > 0)) {
        printf("-o DIR writes a profile%s the reproducers%s.\n",
               summary->accepted_model ? "," : " and",
               summary->accepted_model ? " and the accepted model" : "");
        return job->args.positional ? suggest_probe(job) : NNPAR_OK;
    }
    if (job->args.positional && summary->finding_count > 0) {
        return suggest_conversion(job, profile_path);
    }
    return summary->is_model_miscomputed ? suggest_comparison(job, job->args.positional) : NNPAR_OK;
}

static nnpar_status run_probe(cli_job *job)
{
    probe_state *state = job->state;
    const char *profile_path = get_option_value(job, &learned_profile_option);
    nnpar_probe_options options = {sizeof options, get_option_value(job, &directory_option),
                                   get_option_value(job, &precision_option)};
    nnpar_runner runner;
    TRY(parse_probe_options(job, &options));
    TRY(profile_path ? check_file_path(job, profile_path) : NNPAR_OK);
    TRY(job->args.positional ? load_model_and_inputs(job) : NNPAR_OK);
    /* A probe may take hours, so a log file shows its progress too. */
    if (!isatty(STDERR_FILENO)) {
        nnpar_callbacks callbacks = {sizeof callbacks, nullptr, log_warning, log_progress,
                                     is_interrupted};
        TRY(nnpar_context_set_callbacks(job->ctx, &callbacks));
    }
    TRY(open_runner(job, &runner));
    TRY(nnpar_probe(job->ctx, job->feed, &runner, &options, &state->result));
    const nnpar_probe_summary *summary = nnpar_probe_result_get_summary(state->result);
    TRY(profile_path ? nnpar_report_save(job->ctx, summary->profile_text, profile_path) : NNPAR_OK);
    TRY(write_reports(job, render_report));
    if (summary->finding_count > 0 || summary->is_model_rejected || summary->is_model_miscomputed) {
        job->exit_status = EXIT_DIVERGED;
    } else if (!summary->is_conclusive) {
        job->exit_status = EXIT_INCONCLUSIVE;
    }
    return is_json_to_stdout(job) ? NNPAR_OK : print_next_step(job, summary);
}

const command probe_command = {
    .name = "probe",
    .synopsis = "[MODEL] --runner NAME|CMD [--profile FILE] [-o DIR]",
    .summary = "Learn what a toolchain rejects or gets wrong, by running small models through it",
    .examples = "  nnparity probe --runner mnn --runner-python sdk/bin/python -o mnn/\n"
                "  nnparity convert model.onnx --target mnn/learned.profile -o ready.onnx\n"
                "  nnparity probe model.onnx --runner 'python run.py {model} {input} {output}' "
                "-o found/\n\n"
                "Exit status: 0 nothing found; 1 a mismatch or a rejection; 2 the command failed; "
                "3 incomplete.\n",
    .options =
        OPTIONS(RUNNER_OPTIONS, &directory_option, &learned_profile_option, &precision_option,
                &operators_option, &max_runs_option, &all_option, DUMP_OPTIONS, INPUT_OPTIONS),
    .state_size = sizeof(probe_state),
    .clear = clear_state,
    .run = run_probe,
    .is_positional_optional = true,
};

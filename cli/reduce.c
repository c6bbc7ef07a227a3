/* Implements `nnparity reduce`. */
#include "cli.h"

#include <dirent.h>
#include <errno.h>
#include <string.h>

static const option against_option = {"--against", nullptr, "DUMP", OPTION_INPUT_PATH,
                                      "a converted model, or the target's tensors"};
static const option directory_option = {"--output", "-o", "DIR", OPTION_OUTPUT_PATH,
                                        "the output directory; must be new or empty"};
static const option keep_option = {
    "--keep-data", nullptr, nullptr, 0,
    "allow the original weights and activations, if the fault requires them"};
static const option budget_option = {"--budget", nullptr, "SECONDS", 0,
                                     "timeout of the reduction (120)"};

typedef struct {
    nnpar_reproducer *reproducer;
} reduce_state;

static void clear_state(void *memory)
{
    nnpar_reproducer_free(((reduce_state *)memory)->reproducer);
}

static nnpar_status render_report(cli_job *job, unsigned flags, char **out)
{
    const reduce_state *state = job->state;
    return nnpar_report_reproducer(job->ctx, state->reproducer, flags, out);
}

/* Called before the reduction, so that an invalid output directory fails early. */
static bool is_absent_or_empty(const char *path)
{
    DIR *directory = opendir(path);
    if (!directory) {
        return errno == ENOENT;
    }
    bool is_empty = true;
    for (const struct dirent *entry; is_empty && (entry = readdir(directory)) != nullptr;) {
        is_empty = strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0;
    }
    closedir(directory);
    return is_empty;
}

static nnpar_status check_options(cli_job *job, const char *directory)
{
    bool has_runner = get_option_value(job, &runner_option);
    if (has_runner == (get_option_value(job, &against_option) != nullptr)) {
        return print_error(
            job, "reduce requires a target: pass one of --against DUMP and --runner CMD, got %s",
            has_runner ? "both" : "neither");
    }
    if (!has_runner && get_option_value(job, &timeout_option)) {
        return print_error(job, "--timeout requires --runner; --budget limits the search");
    }
    if (!directory || !directory[0]) {
        return print_error(job, "reduce requires an output directory: add -o DIR");
    }
    return is_absent_or_empty(directory)
               ? NNPAR_OK
               : print_error(job, "%s already exists; expected a new or empty directory",
                             directory);
}

static nnpar_status find_reproducer(cli_job *job, const nnpar_reduce_options *options)
{
    reduce_state *state = job->state;
    const char *against = get_option_value(job, &against_option);
    nnpar_runner runner;
    if (!against && !get_option_value(job, &input_option)) {
        TRY(nnpar_feed_synthesize(job->ctx, job->feed, 0));
        fputs(
            "note: using a generated input, as the run command does; pass --input for real data\n",
            stderr);
    }
    TRY(against ? open_dump(job, against, &job->dump) : NNPAR_OK);
    /* A converted model has no entries, and the library generates its input. */
    TRY(against && nnpar_dump_count(job->dump) == 0 ? NNPAR_OK : require_inputs(job));
    TRY(against ? NNPAR_OK : open_runner(job, &runner));
    return nnpar_reduce(job->ctx, job->feed, job->dump, against ? nullptr : &runner, options,
                        &state->reproducer);
}

static nnpar_status run_reduce(cli_job *job)
{
    const reduce_state *state = job->state;
    const char *directory = get_option_value(job, &directory_option);
    nnpar_reduce_options options = {sizeof options, get_tier(job),
                                    .may_keep_data = get_option_value(job, &keep_option) != nullptr,
                                    .precision = get_option_value(job, &precision_option)};
    TRY(check_options(job, directory));
    TRY(parse_seconds_option(job, &budget_option, &options.seconds));
    TRY(parse_min_sqnr_option(job, &options.min_sqnr_db));
    TRY(load_model_and_inputs(job));
    TRY(find_reproducer(job, &options));
    TRY(nnpar_reproducer_save(job->ctx, state->reproducer, directory));
    TRY(write_reports(job, render_report));
    if (is_json_to_stdout(job)) {
        return NNPAR_OK;
    }
    if (nnpar_reproducer_confirmation(state->reproducer) == NNPAR_UNCONFIRMED &&
        !options.may_keep_data) {
        printf("%s--keep-data allows the original values, which the fault may need.\n",
               job->dump ? "--runner can confirm it. " : "");
    }
    printf("Wrote %s. Its README.md is the text for a bug report.\n", directory);
    return NNPAR_OK;
}

const command reduce_command = {
    .name = "reduce",
    .synopsis = "MODEL [--input X...] (--against DUMP | --runner CMD) -o DIR",
    .summary = "Reduce a fault to a small model, without your weights or names, for a bug report",
    .examples =
        "  nnparity reduce model.onnx --input x.npy --against dump/ -o bug/\n"
        "  nnparity reduce model.onnx --against model.tflite -o bug/\n"
        "  nnparity reduce model.onnx --runner 'python run.py {model} {input} {output}' -o bug/\n\n"
        "Without --input, one is generated for a converted model or a runner.\n"
        "Exit status: 0 written, confirmed or not; 2 no fault, or the command failed.\n",
    .options =
        OPTIONS(&against_option, RUNNER_OPTIONS, &directory_option, &keep_option, NUMERICS_OPTIONS,
                &budget_option, DUMP_OPTIONS, INPUT_OPTIONS, &exact_option),
    .state_size = sizeof(reduce_state),
    .clear = clear_state,
    .run = run_reduce,
};

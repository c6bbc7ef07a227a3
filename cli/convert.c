/* Implements `nnparity convert`. */
#include "suggestion.h"

#include <nnparity/formats.h>

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const option model_output_option = {"--output", "-o", "OUT.onnx",
                                           OPTION_OUTPUT_PATH | OPTION_MODEL_OUTPUT,
                                           "the output path of the converted model"};
static const option fold_option = {
    "--fold", nullptr, nullptr, 0,
    "fold constants and shape arithmetic; remove no-op and dead nodes"};
static const option opset_option = {
    "--opset", nullptr, "N", 0, "change the opset, to 11 or later; a target lowers it by itself"};
static const option start_option = {"--start", nullptr, "NAME...", OPTION_REPEATABLE,
                                    "keep only the nodes downstream of these nodes or tensors"};
static const option end_option = {"--end", nullptr, "NAME...", OPTION_REPEATABLE,
                                  "keep only the nodes upstream of these nodes or tensors"};
static const option remainder_option = {"--remainder", nullptr, "REST.onnx",
                                        OPTION_OUTPUT_PATH | OPTION_MODEL_OUTPUT,
                                        "also write the nodes after --end, for the host CPU"};
static const option expose_option = {"--expose", nullptr, "[NAME...]",
                                     OPTION_REPEATABLE | OPTION_OPTIONAL_VALUE,
                                     "add these tensors as outputs; all layers if none is named"};
static const option fix_option = {"--fix", nullptr, "REPORT.json", OPTION_INPUT_PATH,
                                  "work around the causes that `compare --json` has proven"};
const option cause_option = {"--cause", nullptr, "TENSOR=KIND...", OPTION_REPEATABLE,
                             "work around these causes, each at the node that produces TENSOR"};
static const option approximate_option = {
    "--approximate", nullptr, nullptr, 0,
    "allow rewrites that change the values; report the error"};
static const option unchecked_option = {"--unchecked", nullptr, nullptr, 0,
                                        "write the model even if it cannot be fully verified"};

typedef struct {
    const char **starts;
    const char **ends;
    const char **exposed;
    const nnpar_fix **fixes; /* from the report */
    nnpar_fix *causes;
    const nnpar_fix **cause_pointers;
    nnpar_profile *profile;
    nnpar_conversion *conversion;
} convert_state;

static void clear_state(void *memory)
{
    convert_state *state = memory;
    nnpar_conversion_free(state->conversion);
    nnpar_profile_free(state->profile);
    nnpar_memory_free(state->fixes);
    free(state->causes);
    free(state->cause_pointers);
    free(state->starts);
    free(state->ends);
    free(state->exposed);
}

static nnpar_status render_report(cli_job *job, unsigned flags, char **out)
{
    const convert_state *state = job->state;
    return nnpar_report_conversion(job->ctx, state->conversion, flags, out);
}

static bool has_fix_option(const cli_job *job)
{
    return get_option_value(job, &fix_option) || get_option_value(job, &cause_option) ||
           get_option_value(job, &runner_option);
}

static unsigned get_flag_if(bool condition, unsigned flag)
{
    return condition ? flag : 0;
}

static nnpar_status parse_runner_options(cli_job *job, nnpar_convert_options *options)
{
    bool has_runner = get_option_value(job, &runner_option);
    for (const option *const *id = OPTIONS(&timeout_option, NUMERICS_OPTIONS, DUMP_OPTIONS); *id;
         id++) {
        if (!has_runner && get_option_value(job, *id)) {
            return print_error(job, "%s requires --runner", (*id)->name);
        }
    }
    options->precision = get_option_value(job, &precision_option);
    return parse_min_sqnr_option(job, &options->min_sqnr_db);
}

static nnpar_status parse_convert_options(cli_job *job, nnpar_convert_options *options)
{
    convert_state *state = job->state;
    if (!get_option_value(job, &model_output_option)) {
        return print_error(job, "convert requires an output path: add -o OUT.onnx");
    }
    if (get_option_value(job, &remainder_option) && !get_option_value(job, &end_option)) {
        return print_error(job, "--remainder requires a cut point: add --end NAME");
    }
    if (get_option_value(job, &profile_option)) {
        TRY(nnpar_profile_load(job->ctx, get_option_value(job, &profile_option), &state->profile));
        options->profile = state->profile;
    } else if (get_option_value(job, &approximate_option) && !has_fix_option(job)) {
        return print_error(job, "--approximate requires --target, --fix, --cause or --runner");
    }
    if (get_option_value(job, &fix_option) && get_option_value(job, &cause_option)) {
        return print_error(job, "expected only one of --fix and --cause");
    }
    TRY(parse_runner_options(job, options));
    uint64_t opset = 0;
    TRY(parse_integer_option(job, &opset_option, 11, INT32_MAX, &opset));
    options->opset = (int64_t)opset;
    TRY(parse_layout_option(job, &options->layout));
    TRY(get_option_values(job, &start_option, &options->start_count, &state->starts));
    TRY(get_option_values(job, &end_option, &options->end_count, &state->ends));
    TRY(get_option_values(job, &expose_option, &options->exposed_count, &state->exposed));
    options->starts = state->starts;
    options->ends = state->ends;
    options->exposed = state->exposed;
    options->tier = get_tier(job);
    options->flags =
        get_flag_if(get_option_value(job, &fold_option), NNPAR_CONVERT_FOLD) |
        get_flag_if(get_option_value(job, &layout_option), NNPAR_CONVERT_LAYOUT) |
        get_flag_if(get_option_value(job, &remainder_option), NNPAR_CONVERT_REMAINDER) |
        get_flag_if(get_option_value(job, &approximate_option), NNPAR_CONVERT_APPROXIMATE) |
        get_flag_if(get_option_value(job, &expose_option) && options->exposed_count == 0,
                    NNPAR_CONVERT_EXPOSE_ALL);
    return NNPAR_OK;
}

/* A tensor's name may contain '=', and a cause's does not. */
static nnpar_status parse_cause(cli_job *job, const char *text, nnpar_fix *fix)
{
    const char *separator = strrchr(text, '=');
    if (!separator || !separator[1]) {
        return print_error(
            job, "--cause expects TENSOR=KIND, such as y=resize.coordinates, got '%s'", text);
    }
    char *name = strndup(text, (size_t)(separator - text));
    if (!name) {
        return print_error(job, "out of memory");
    }
    const nnpar_value *value = nnpar_graph_find_value(job->graph, name);
    free(name);
    if (!value || !nnpar_value_producer(value)) {
        return print_error(job,
                           "--cause expects a node's output before '=', got '%s'; a cause at an "
                           "input requires --fix",
                           text);
    }
    *fix = (nnpar_fix){sizeof *fix, nnpar_value_name(value), separator + 1};
    return NNPAR_OK;
}

static nnpar_status parse_causes(cli_job *job, nnpar_convert_options *options)
{
    convert_state *state = job->state;
    state->causes = calloc(job->args.count, sizeof *state->causes);
    state->cause_pointers = calloc(job->args.count, sizeof *state->cause_pointers);
    if (!state->causes || !state->cause_pointers) {
        return print_error(job, "out of memory");
    }
    for (size_t i = 0; i < job->args.count; i++) {
        if (job->args.options[i].id == &cause_option) {
            TRY(parse_cause(job, job->args.options[i].value, &state->causes[i]));
            state->cause_pointers[options->fix_count++] = &state->causes[i];
        }
    }
    options->fixes = state->cause_pointers;
    return NNPAR_OK;
}

static nnpar_status load_fixes(cli_job *job, nnpar_convert_options *options)
{
    convert_state *state = job->state;
    const char *path = get_option_value(job, &fix_option);
    if (path) {
        auto load = get_option_value(job, &runner_option) ? nnpar_formats_load_findings
                                                          : nnpar_formats_load_fixes;
        TRY(load(job->ctx, path, job->graph, &options->fix_count, &state->fixes));
        options->fixes = state->fixes;
    }
    return get_option_value(job, &cause_option) ? parse_causes(job, options) : NNPAR_OK;
}

/* A hard link to a file that is about to be replaced, for rollback. */
typedef struct {
    char path[PATH_MAX];
    char backup_path[PATH_MAX + 32];
    bool existed;
    bool has_backup;
} file_backup;

static void create_backup(const char *path, const char *suffix, file_backup *file)
{
    char full_path[PATH_MAX];
    snprintf(full_path, sizeof full_path, "%s%s", path, suffix);
    /* Follow a symbolic link only for the path that the user specified. */
    if (suffix[0] || !realpath(full_path, file->path)) {
        snprintf(file->path, sizeof file->path, "%s", full_path);
    }
    file->existed = access(file->path, F_OK) == 0;
    snprintf(file->backup_path, sizeof file->backup_path, "%s.%ld.old", file->path, (long)getpid());
    struct stat file_info;
    file->has_backup = stat(file->path, &file_info) == 0 && S_ISREG(file_info.st_mode) &&
                       link(file->path, file->backup_path) == 0;
}

/* Returns false if rollback is impossible, as on a file system without hard links. */
static bool restore_backup(const file_backup *file)
{
    if (!file->existed) {
        unlink(file->path);
        return true;
    }
    return file->has_backup && rename(file->backup_path, file->path) == 0;
}

/* A new remainder does not match an old model, so a failure rolls the remainder back. */
static nnpar_status save_model_and_remainder(cli_job *job, const char *path,
                                             const char *remainder_path)
{
    const convert_state *state = job->state;
    file_backup files[2];
    create_backup(remainder_path, "", &files[0]);
    create_backup(remainder_path, ".data", &files[1]);
    nnpar_status status = nnpar_graph_save(job->ctx, nnpar_conversion_remainder(state->conversion),
                                           remainder_path, nullptr);
    bool has_remainder = status == NNPAR_OK;
    if (has_remainder) {
        status =
            nnpar_graph_save(job->ctx, nnpar_conversion_graph(state->conversion), path, nullptr);
    }
    for (size_t i = 0; i < 2; i++) {
        if (has_remainder && status != NNPAR_OK && !restore_backup(&files[i])) {
            fprintf(stderr, "note: cannot restore the previous version of %s\n", files[i].path);
        } else if (files[i].has_backup) {
            unlink(files[i].backup_path);
        }
    }
    return status;
}

static nnpar_status save_models(cli_job *job)
{
    const convert_state *state = job->state;
    const char *paths[] = {get_option_value(job, &model_output_option),
                           get_option_value(job, &remainder_option)};
    TRY(paths[1] ? save_model_and_remainder(job, paths[0], paths[1])
                 : nnpar_graph_save(job->ctx, nnpar_conversion_graph(state->conversion), paths[0],
                                    nullptr));
    for (size_t i = 0; i < 2 && paths[i] && !is_json_to_stdout(job); i++) {
        printf("Wrote %s.\n", paths[i]);
    }
    return NNPAR_OK;
}

static nnpar_status suggest_check(cli_job *job)
{
    suggestion suggested = {};
    add_argument(&suggested, NNPAR_ARGUMENT_PATH, get_option_value(job, &model_output_option));
    add_option(&suggested, profile_option.name, NNPAR_ARGUMENT_PATH,
               get_option_value(job, &profile_option));
    for (size_t i = 0; i < job->args.count; i++) {
        if (job->args.options[i].id == &limit_option) {
            copy_option(job, i, &suggested);
        }
    }
    return print_suggestion(job, "check", &suggested);
}

/* The rewrite is verified against the model, but the target's toolchain has yet to convert it. */
static nnpar_status suggest_comparison(cli_job *job)
{
    const char *path = get_option_value(job, &model_output_option);
    if (!get_option_value(job, &runner_option)) {
        printf("To confirm the fix, take %s through the toolchain, and compare it with the new "
               "result.\n",
               path);
        return NNPAR_OK;
    }
    suggestion suggested = {};
    add_argument(&suggested, NNPAR_ARGUMENT_PATH, path);
    for (size_t i = 0; i < job->args.count; i++) {
        if (is_option_listed(job->args.options[i].id,
                             OPTIONS(RUNNER_OPTIONS, NUMERICS_OPTIONS, DUMP_OPTIONS, INPUT_OPTIONS,
                                     &limit_option))) {
            copy_option(job, i, &suggested);
        }
    }
    return print_suggestion(job, "compare", &suggested);
}

static nnpar_status report_remaining_errors(cli_job *job)
{
    const convert_state *state = job->state;
    size_t error_count = nnpar_conversion_errors_left(state->conversion);
    if (error_count == 0) {
        return has_fix_option(job) && !is_json_to_stdout(job) ? suggest_comparison(job) : NNPAR_OK;
    }
    fflush(stdout);
    job->exit_status = EXIT_DIVERGED;
    const char *ending = error_count == 1 ? " remains" : "s remain";
    if (get_option_value(job, &runner_option)) {
        (void)print_error(job, "the model was written, but %zu fault%s; the report names each",
                          error_count, ending);
        return NNPAR_OK;
    }
    (void)print_error(job,
                      "the model was written, but %zu rule violation%s for the target; the check "
                      "command reports the --shape, --start and --end values that avoid them",
                      error_count, ending);
    return is_json_to_stdout(job) ? NNPAR_OK : suggest_check(job);
}

static nnpar_status run_convert(cli_job *job)
{
    convert_state *state = job->state;
    nnpar_convert_options options = {sizeof options};
    TRY(parse_convert_options(job, &options));
    TRY(load_model_and_inputs(job));
    TRY(load_fixes(job, &options));
    nnpar_runner runner;
    if (get_option_value(job, &runner_option)) {
        TRY(open_runner(job, &runner));
        options.runner = &runner;
    }
    TRY(nnpar_convert(job->ctx, job->feed, &options, &state->conversion));
    TRY(write_reports(job, render_report));
    fflush(stdout);
    nnpar_equivalence equivalence = nnpar_conversion_equivalence(state->conversion);
    if (equivalence == NNPAR_NOT_EQUIVALENT &&
        !nnpar_conversion_is_approximate(state->conversion)) {
        (void)print_error(
            job, "nothing was written, because the result is not equivalent to the model; expected "
                 "the converted model's outputs to match the original's within tolerance");
        job->exit_status = EXIT_DIVERGED;
        return NNPAR_OK;
    }
    if (equivalence == NNPAR_EQUIVALENCE_UNCHECKED && !get_option_value(job, &unchecked_option)) {
        return print_error(job, "nothing was written, because the result could not be fully "
                                "verified; pass --unchecked to write it anyway");
    }
    TRY(save_models(job));
    return report_remaining_errors(job);
}

const command convert_command = {
    .name = "convert",
    .synopsis = "MODEL -o OUT.onnx [--target T] [--fix REPORT] [--shape S] [--fold] [--end N...]",
    .summary = "Rewrite, fold, cut or change the layout, and check the result by running it",
    .examples =
        "  nnparity convert model.onnx -o static.onnx --shape 1x3x368x640 --fold\n"
        "  nnparity convert model.onnx -o ready.onnx --target tidl\n"
        "  nnparity convert model.onnx -o older.onnx --opset 13\n"
        "  nnparity convert model.onnx -o fixed.onnx --fix report.json\n"
        "  nnparity convert model.onnx -o fixed.onnx --runner 'run {model} {input} {output}'\n"
        "  nnparity convert model.onnx -o nhwc.onnx --layout nhwc\n"
        "  nnparity convert model.onnx -o device.onnx --end /head/Conv --remainder host.onnx\n"
        "  nnparity convert model.onnx -o layers.onnx --expose\n\n"
        "Both models are run on generated inputs, and on --input if it is given.\n"
        "Exit status: 0 written, 1 the result is not equivalent, or is written with errors left\n"
        "for the target, 2 the command failed.\n",
    .options =
        OPTIONS(&model_output_option, &profile_option, &fix_option, &cause_option, RUNNER_OPTIONS,
                NUMERICS_OPTIONS, DUMP_OPTIONS, &approximate_option, &fold_option, &opset_option,
                &layout_option, &start_option, &end_option, &remainder_option, &expose_option,
                INPUT_OPTIONS, &unchecked_option, &junit_option, &all_option, &exact_option),
    .state_size = sizeof(convert_state),
    .clear = clear_state,
    .run = run_convert,
};

/* Implements `nnparity compare`. */
#include "calibration.h"
#include "repair.h"
#include "samples.h"
#include "suggestion.h"
#include "tasks.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

static const option against_option = {
    "--against", nullptr, "[LABEL=]DUMP...",
    OPTION_INPUT_PATH | OPTION_REPEATABLE | OPTION_NAME_PREFIX,
    "a converted model, or the target's tensors; several are stages, in order"};
static const option budget_option = {"--budget", nullptr, "SECONDS", 0,
                                     "timeout of the cause search (120); 0 disables it"};
static const option allow_missing_option = {
    "--allow-missing-outputs", nullptr, nullptr, 0,
    "accept a dump in which an output is absent or cannot be checked"};
static const option fault_model_option = {
    "--save-fault-model", nullptr, "F.onnx", OPTION_OUTPUT_PATH | OPTION_MODEL_OUTPUT,
    "write the model with the proven causes applied, to check them in any runtime"};

typedef struct {
    sample_set samples;
    task_arguments tasks;
    calibration_data calibration;
    nnpar_backend *backend;
    nnpar_statistics *statistics;
    nnpar_comparison *comparison;
    nnpar_graph *fault_model;
} compare_state;

static void clear_state(void *memory)
{
    compare_state *state = memory;
    nnpar_graph_free(state->fault_model);
    nnpar_comparison_free(state->comparison);
    nnpar_statistics_free(state->statistics);
    nnpar_backend_free(state->backend);
    clear_calibration(&state->calibration);
    clear_task_arguments(&state->tasks);
    clear_samples(&state->samples);
}

static nnpar_status render_report(cli_job *job, unsigned flags, char **out)
{
    const compare_state *state = job->state;
    return nnpar_report_comparison(job->ctx, state->comparison, flags, out);
}

/* A converted model has no entries, and needs no input. */
static bool has_dumped_stage(const sample_set *set)
{
    for (size_t i = 0; i < set->stage_count; i++) {
        const nnpar_dump *dump = set->stages[i].stage.dump;
        if (!dump || nnpar_dump_count(dump) > 0) {
            return true;
        }
    }
    return false;
}

static nnpar_status compare_dumps(cli_job *job, const nnpar_compare_options *options)
{
    compare_state *state = job->state;
    sample_set *set = &state->samples;
    nnpar_data_set data_set;
    TRY(open_stages(job, set, &against_option, &data_set));
    TRY(has_dumped_stage(set) ? require_feed_inputs(job, set->first_feed) : NNPAR_OK);
    return nnpar_compare_data_set(job->ctx, &data_set, options, &state->comparison);
}

static nnpar_status complete_live_inputs(cli_job *job, sample_set *set)
{
    if (!get_option_value(job, &input_option)) {
        TRY(nnpar_feed_synthesize(job->ctx, set->first_feed, 0));
        fputs(
            "note: using a generated input, as the run command does; pass --input for real data\n",
            stderr);
    }
    return require_feed_inputs(job, set->first_feed);
}

static nnpar_status compare_live_target(cli_job *job, const nnpar_data_stage *stage,
                                        const nnpar_compare_options *options)
{
    compare_state *state = job->state;
    nnpar_data_set data_set = create_live_data_set(job, &state->samples, &stage);
    return nnpar_compare_data_set(job->ctx, &data_set, options, &state->comparison);
}

static nnpar_status compare_runner(cli_job *job, const nnpar_compare_options *options)
{
    compare_state *state = job->state;
    sample_set *set = &state->samples;
    TRY(complete_live_inputs(job, set));
    nnpar_runner runner;
    TRY(open_runner(job, &runner));
    nnpar_data_stage stage = {sizeof stage, .runner = &runner};
    nnpar_status status = compare_live_target(job, &stage, options);
    runner.destroy(runner.user);
    return status;
}

static nnpar_status compare_backend(cli_job *job, const nnpar_compare_options *options)
{
    compare_state *state = job->state;
    sample_set *set = &state->samples;
    TRY(open_backend(job, &state->backend));
    const char *description = nnpar_backend_description(state->backend);
    fprintf(stderr, "note: the target is the backend %s%s%s\n", nnpar_backend_name(state->backend),
            description[0] ? ": " : "", description);
    TRY(open_calibration(job, set->first_feed, &state->calibration));
    TRY(complete_live_inputs(job, set));
    if (nnpar_backend_needs_calibration(state->backend) && !get_option_value(job, &calib_option) &&
        !get_option_value(job, &statistics_option)) {
        return print_error(job,
                           "the backend '%s' requires calibration: add --calib DIR with real "
                           "inputs, or --statistics",
                           nnpar_backend_name(state->backend));
    }
    TRY(collect_statistics(job, &state->calibration, &state->statistics));
    TRY(save_statistics(job, state->statistics));
    nnpar_device device = {sizeof device, state->backend, state->statistics};
    nnpar_data_stage stage = {sizeof stage, .device = &device};
    return compare_live_target(job, &stage, options);
}

static nnpar_status validate_target_options(cli_job *job)
{
    bool has_runner = get_option_value(job, &runner_option);
    int target_count =
        has_runner + has_backend_option(job) + (get_option_value(job, &against_option) != nullptr);
    if (target_count == 0) {
        return print_error(job,
                           "compare requires the target's tensors: add --against DUMP, --runner "
                           "CMD, --backend LIB.so or --target NAME");
    }
    if (target_count > 1) {
        return print_error(job, "expected only one of --against, --runner, --backend and --target");
    }
    if (!has_runner && get_option_value(job, &timeout_option)) {
        return print_error(job, "--timeout requires --runner; --budget limits the cause search");
    }
    for (const option *const *id = OPTIONS(&calib_option, STATISTICS_OPTIONS); *id; id++) {
        if (!has_backend_option(job) && get_option_value(job, *id)) {
            return print_error(job, "%s requires --backend or --target", (*id)->name);
        }
    }
    for (const option *const *id = OPTIONS(DUMP_OPTIONS); *id; id++) {
        if (has_backend_option(job) && get_option_value(job, *id)) {
            return print_error(job,
                               "%s applies only to dumps, not to a backend; expected --against or "
                               "--runner with this option",
                               (*id)->name);
        }
    }
    return NNPAR_OK;
}

static nnpar_status compare_target(cli_job *job, const nnpar_compare_options *options)
{
    if (has_backend_option(job)) {
        return compare_backend(job, options);
    }
    return get_option_value(job, &runner_option) ? compare_runner(job, options)
                                                 : compare_dumps(job, options);
}

constexpr size_t MAX_SUGGESTED_CAUSES = 8;

/* Returns the finding's faulty node `index`, or NULL. A repeated fault has several. */
static const nnpar_node *get_faulty_node(const nnpar_finding *finding, size_t index)
{
    if (finding->repeated_node_count > 0) {
        return index < finding->repeated_node_count ? finding->repeated_nodes[index] : nullptr;
    }
    return index == 0 ? finding->node : nullptr;
}

/* A cause at an input has parameters, which only the JSON report holds. */
static bool can_list_causes(const nnpar_comparison *comparison)
{
    size_t count = 0;
    for (size_t i = 0; i < nnpar_comparison_finding_count(comparison); i++) {
        const nnpar_finding *finding = nnpar_comparison_finding(comparison, i);
        if (finding->proven && !finding->node) {
            return false;
        }
        for (size_t k = 0; finding->proven && get_faulty_node(finding, k); k++) {
            count++;
        }
    }
    return count <= MAX_SUGGESTED_CAUSES;
}

static void add_causes(suggestion *suggested, const nnpar_comparison *comparison)
{
    add_argument(suggested, NNPAR_ARGUMENT_OPTION, cause_option.name);
    for (size_t i = 0; i < nnpar_comparison_finding_count(comparison); i++) {
        const nnpar_finding *finding = nnpar_comparison_finding(comparison, i);
        const nnpar_node *node;
        for (size_t k = 0; finding->proven && (node = get_faulty_node(finding, k)) != nullptr;
             k++) {
            const nnpar_value *output =
                node == finding->node ? finding->output : nnpar_node_output(node, 0);
            char *cause;
            bool is_formatted =
                asprintf(&cause, "%s=%s", nnpar_value_name(output), finding->cause) >= 0;
            add_argument(suggested, NNPAR_ARGUMENT_VALUE, is_formatted ? cause : nullptr);
            free(is_formatted ? cause : nullptr);
        }
    }
}

static nnpar_status suggest_report(cli_job *job)
{
    suggestion suggested = copy_job_arguments(job, OPTIONS(HTML_OPTIONS));
    add_option(&suggested, json_option.name, NNPAR_ARGUMENT_NEW_PATH, "report.json");
    puts("A rewrite avoids this fault. Save the report to get the command for it.");
    return print_suggestion(job, "compare", &suggested);
}

/* Returns "NAME=1x3x8x8", which the caller frees, or NULL if allocation fails. */
static char *format_shape(const char *name, const nnpar_tensor *tensor)
{
    size_t size = strlen(name) + (NNPAR_MAX_RANK * sizeof "x9223372036854775807");
    char *text = malloc(size);
    size_t length = text ? (size_t)snprintf(text, size, "%s", name) : 0;
    for (size_t axis = 0; text && axis < nnpar_tensor_rank(tensor); axis++) {
        length += (size_t)snprintf(text + length, size - length, "%c%lld", axis > 0 ? 'x' : '=',
                                   (long long)nnpar_tensor_dims(tensor)[axis]);
    }
    return text;
}

static nnpar_status suggest_conversion(cli_job *job, const nnpar_fix_plan *plan)
{
    const compare_state *state = job->state;
    suggestion suggested = {};
    add_argument(&suggested, NNPAR_ARGUMENT_PATH, job->args.positional);
    if (get_option_value(job, &json_option)) {
        add_option(&suggested, "--fix", NNPAR_ARGUMENT_PATH, get_option_value(job, &json_option));
    } else {
        add_causes(&suggested, state->comparison);
    }
    add_option(&suggested, "-o", NNPAR_ARGUMENT_NEW_PATH, "fixed.onnx");
    for (size_t i = 0; plan->needs_shapes && i < nnpar_graph_input_count(job->graph); i++) {
        const char *name = nnpar_value_name(nnpar_graph_input(job->graph, i));
        const nnpar_tensor *tensor = nnpar_feed_get(state->samples.first_feed, name);
        if (tensor && nnpar_tensor_rank(tensor) > 0) {
            char *shape = format_shape(name, tensor);
            add_option(&suggested, shape_option.name, NNPAR_ARGUMENT_VALUE, shape);
            free(shape);
        }
    }
    if (plan->needs_approximation) {
        add_argument(&suggested, NNPAR_ARGUMENT_OPTION, "--approximate");
    }
    for (size_t i = 0; i < job->args.count; i++) {
        const option *id = job->args.options[i].id;
        if (id == &limit_option || (id == &shape_option && !plan->needs_shapes)) {
            copy_option(job, i, &suggested);
        }
    }
    return print_suggestion(job, "convert", &suggested);
}

/* Returns the converted model, or the dump of sample `index`; NULL if that has no file of its own.
 */
static const char *find_dump_path(const cli_job *job, const sample_set *set, size_t index)
{
    const sample_stage *stage = &set->stages[0];
    const char *path = get_option_value(job, &against_option);
    bool has_dump = has_dumped_stage(set);
    if (set->stage_count != 1 || stage->iterations ||
        (has_dump && !get_option_value(job, &input_option))) {
        return nullptr;
    }
    if (!stage->stage.dump) {
        return nnpar_sample_list_path(stage->paths, index);
    }
    return access(path, F_OK) == 0 && (!has_dump || set->count <= 1) ? path : nullptr;
}

/* reduce takes one sample, from files, and one dump without a label. */
static nnpar_status suggest_reduction(cli_job *job, size_t sample_index)
{
    const sample_set *set = &((const compare_state *)job->state)->samples;
    const char *sample_path =
        has_sample_list(set) ? find_sample_path(job, set, sample_index) : nullptr;
    const char *dump_path = set->stage_count > 0 ? find_dump_path(job, set, sample_index) : nullptr;
    if ((has_sample_list(set) && !sample_path) || (set->stage_count > 0 && !dump_path)) {
        puts("For a bug report, run the reduce command on one --input and its dump.");
        return NNPAR_OK;
    }
    suggestion suggested = {};
    add_argument(&suggested, NNPAR_ARGUMENT_PATH, job->args.positional);
    for (size_t i = 0; i < job->args.count; i++) {
        const option *id = job->args.options[i].id;
        if (id == &against_option) {
            add_option(&suggested, id->name, NNPAR_ARGUMENT_PATH, dump_path);
        } else if (id == &input_option && sample_path) {
            add_option(&suggested, id->name, NNPAR_ARGUMENT_PATH, sample_path);
        } else if (id == &limit_option || is_option_listed(id, reduce_command.options)) {
            copy_option(job, i, &suggested);
        }
    }
    add_option(&suggested, "-o", NNPAR_ARGUMENT_NEW_PATH, "bug");
    puts("Reduce the fault to a small model for the vendor, without your weights.");
    return print_suggestion(job, "reduce", &suggested);
}

/* Returns the name of the built-in backend that is nearest to the target. */
static const char *select_repair_target(cli_job *job)
{
    const compare_state *state = job->state;
    const char *against = get_option_value(job, &against_option);
    const char *extension = against ? strrchr(against, '.') : nullptr;
    if (extension && strcasecmp(extension, ".har") == 0) {
        return "hailo";
    }
    const char *scheme = nnpar_comparison_get_summary(state->comparison)->scheme;
    nnpar_backend *backend = nullptr;
    bool is_backend = nnpar_backend_open(job->ctx, scheme, &backend) == NNPAR_OK &&
                      nnpar_backend_needs_calibration(backend);
    nnpar_backend_free(backend);
    return is_backend ? scheme : "int8";
}

/* A repair requires at least 2 samples: those of --calib, or else those that were compared. */
static nnpar_status suggest_quantization_repair(cli_job *job)
{
    const compare_state *state = job->state;
    const char *input_path = get_sole_input_path(job, &state->samples);
    bool has_calibration_data = state->calibration.source.count > 1;
    if (!has_calibration_data && !(input_path && state->samples.count > 1)) {
        puts("To repair the model, run the quantize command with --repair, and --calib with a "
             "directory of real samples.");
        return NNPAR_OK;
    }
    suggestion suggested = {};
    add_argument(&suggested, NNPAR_ARGUMENT_PATH, job->args.positional);
    if (!has_calibration_data) {
        add_option(&suggested, calib_option.name, NNPAR_ARGUMENT_PATH, input_path);
    }
    for (size_t i = 0; i < job->args.count; i++) {
        const option *id = job->args.options[i].id;
        bool is_data_option = id == &input_option || id == &calib_option;
        if (is_data_option
                ? has_calibration_data
                : is_option_listed(id, OPTIONS(INPUT_OPTIONS, BACKEND_OPTIONS, &limit_option))) {
            copy_option(job, i, &suggested);
        }
    }
    const char *target =
        state->backend ? nnpar_backend_name(state->backend) : select_repair_target(job);
    if (!state->backend) {
        add_option(&suggested, builtin_backend_option.name, NNPAR_ARGUMENT_VALUE, target);
    }
    add_repair_options(&suggested, target);
    return print_suggestion(job, "quantize", &suggested);
}

static nnpar_status suggest_next_command(cli_job *job)
{
    const compare_state *state = job->state;
    nnpar_fix_plan plan = {sizeof plan};
    TRY(nnpar_plan_fix(job->ctx, state->samples.first_feed, state->comparison, &plan));
    if (plan.is_possible) {
        return get_option_value(job, &json_option) || can_list_causes(state->comparison)
                   ? suggest_conversion(job, &plan)
                   : suggest_report(job);
    }
    if (plan.is_repairable) {
        return suggest_quantization_repair(job);
    }
    if (plan.is_reducible && get_option_value(job, &runner_option)) {
        puts("To search for a workaround on the engine, run convert with the same --runner.");
    }
    return plan.is_reducible ? suggest_reduction(job, plan.sample_index) : NNPAR_OK;
}

/* The reports name the causes that the fault model leaves out, so it is built first. */
static nnpar_status write_results(cli_job *job)
{
    compare_state *state = job->state;
    const char *path = get_option_value(job, &fault_model_option);
    TRY(path ? nnpar_build_fault_model(job->ctx, state->samples.first_feed, state->comparison,
                                       &state->fault_model)
             : NNPAR_OK);
    TRY(write_reports(job, render_report));
    if (state->fault_model) {
        TRY(nnpar_graph_save(job->ctx, state->fault_model, path, nullptr));
    }
    if (path) {
        fprintf(is_json_to_stdout(job) ? stderr : stdout, "%s %s.\n",
                state->fault_model ? "Wrote" : "Did not write", path);
    }
    return NNPAR_OK;
}

static enum exit_status get_exit_status(const nnpar_comparison *comparison)
{
    const nnpar_baseline_result *baseline = nnpar_comparison_get_summary(comparison)->baseline;
    nnpar_verdict verdict = nnpar_comparison_verdict(comparison);
    if (baseline ? !baseline->passes : verdict == NNPAR_VERDICT_DIVERGED) {
        return EXIT_DIVERGED;
    }
    return verdict == NNPAR_VERDICT_INCONCLUSIVE ? EXIT_INCONCLUSIVE : EXIT_OK;
}

static nnpar_status run_compare(cli_job *job)
{
    compare_state *state = job->state;
    nnpar_compare_options options = {
        sizeof options, get_tier(job), .precision = get_option_value(job, &precision_option),
        .allow_missing_outputs = get_option_value(job, &allow_missing_option) != nullptr};
    TRY(validate_target_options(job));
    TRY(parse_min_sqnr_option(job, &options.min_sqnr_db));
    TRY(parse_html_options(job, &options.keep_pictures));
    TRY(parse_seconds_option(job, &budget_option, &options.seconds));
    if (get_option_value(job, &budget_option) && options.seconds == 0) {
        options.seconds = -1;
    }
    detect_calibration_images(job);
    TRY(open_samples(job, &state->samples));
    TRY(load_task_arguments(job, state->samples.order, &state->tasks));
    options.tasks = &state->tasks.options;
    TRY(compare_target(job, &options));
    job->exit_status = get_exit_status(state->comparison);
    TRY(write_results(job));
    return is_json_to_stdout(job) ? NNPAR_OK : suggest_next_command(job);
}

const command compare_command = {
    .name = "compare",
    .synopsis = "MODEL --input X... (--against DUMP... | --runner CMD | --backend LIB.so)",
    .summary = "Find the layer at which a target's dump diverges from the model",
    .examples =
        "  nnparity compare model.onnx --against model.har\n"
        "  nnparity compare model.onnx --input x.npy --against layers.npz\n"
        "  nnparity compare model.onnx --input x.npy --against dump/ --html report.html --json "
        "report.json\n"
        "  nnparity compare model.onnx --input samples/ --against dumps/\n"
        "  nnparity compare model.onnx --input images/ --against masks/ --task mask:0.4\n"
        "  nnparity compare model.onnx --input val/ --against logits.npy --labels val.csv\n"
        "  nnparity compare model.onnx --input x.npy --against parsed=a.npz quantized=b.npz\n"
        "  nnparity compare model.onnx --runner 'python run.py {model} {input} {output}'\n"
        "  nnparity compare model.onnx --input x.npy --backend mine.so --calib samples/\n\n"
        "Pass exactly the input that the target received. Dumped tensors are paired by name or\n"
        "else by value, and may be NCHW or NHWC, float or quantized. Vendor dump directories are\n"
        "detected. A converted .har, .hn, .tflite or .onnx file is run here, and --input is then\n"
        "optional. --all adds the precision, minor deviations and each layer's errors.\n"
        "Exit status: 0 verified, 1 divergence, 2 the command failed, 3 inconclusive.\n"
        "With --baseline, 1 means a new finding or a regression.\n",
    .options = OPTIONS(&against_option, RUNNER_OPTIONS, BACKEND_OPTIONS, STATISTICS_OPTIONS,
                       NUMERICS_OPTIONS, TASK_OPTIONS, &allow_missing_option, &budget_option,
                       DUMP_OPTIONS, INPUT_OPTIONS, HTML_OPTIONS, &junit_option,
                       &fault_model_option, &all_option, &exact_option),
    .state_size = sizeof(compare_state),
    .clear = clear_state,
    .run = run_compare,
};

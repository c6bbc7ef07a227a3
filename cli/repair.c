/* Implements `nnparity quantize --repair`. */
#include "repair.h"

#include "calibration.h"
#include "tasks.h"

#include <nnparity/formats.h>

#include <stdlib.h>
#include <string.h>
#include <strings.h>

const option repair_option = {"--repair", nullptr, nullptr, 0,
                              "equalize, correct biases, round weights, then use 16 bits"};
const option goal_option = {"--goal", nullptr, "GOAL", OPTION_REPEATABLE,
                            "the goal of --repair: an agreement or an SQNR (default: 99% 20dB)"};
const option max_16bit_option = {
    "--max-16bit", nullptr, "P%", 0,
    "the most tensors, and weights, that --repair gives 16 bits (default: 10%)"};
const option adjusted_model_option = {
    "--save-adjusted-model", nullptr, "F.onnx", OPTION_OUTPUT_PATH | OPTION_MODEL_OUTPUT,
    "write the float model with corrected biases and rounded weights too"};
const option repaired_model_option = {"--output", "-o", "FLOAT.onnx",
                                      OPTION_OUTPUT_PATH | OPTION_MODEL_OUTPUT,
                                      "write the repaired float model, which is equivalent"};
const option repair_remainder_option = {"--remainder", nullptr, "HOST.onnx",
                                        OPTION_OUTPUT_PATH | OPTION_MODEL_OUTPUT,
                                        "write the model that joins outputs which --repair split"};
const option script_option = {
    "--script", nullptr, "FILE", OPTION_OUTPUT_PATH,
    "write the repair as Hailo's .alls lines, or TIDL's options in .json"};
const option layer_names_option = {
    "--hn", nullptr, "FILE", OPTION_INPUT_PATH,
    "a .hn or .har file, for the names of Hailo's layers in --script"};

static nnpar_status parse_max_16bit(cli_job *job, nnpar_repair_options *options)
{
    const char *text = get_option_value(job, &max_16bit_option);
    if (!text) {
        return NNPAR_OK;
    }
    double fraction = strcmp(text, "0") == 0 ? 0 : parse_percentage(text);
    if (!(fraction >= 0)) {
        return print_error(
            job, "--max-16bit expects 0 or a percentage up to 100%%, such as 10%%, got '%s'", text);
    }
    options->max_16bit = fraction > 0 ? fraction : -1;
    return NNPAR_OK;
}

static nnpar_status parse_goal(cli_job *job, nnpar_repair_options *options)
{
    TRY(parse_max_16bit(job, options));
    for (size_t i = 0; i < job->args.count; i++) {
        const parsed_option *parsed = &job->args.options[i];
        if (parsed->id != &goal_option) {
            continue;
        }
        char *unit;
        double number = strtod(parsed->value, &unit);
        double fraction = parse_percentage(parsed->value);
        if (fraction > 0) {
            options->goal_agreement = fraction;
        } else if (number > 0 && number <= 200 && strcasecmp(unit, "dB") == 0) {
            options->goal_db = number;
        } else {
            return print_error(job,
                               "--goal expects an agreement in (0, 100]%%, such as 99%%, or an "
                               "SQNR in (0, 200] dB, such as 25dB, got '%s'",
                               parsed->value);
        }
    }
    return NNPAR_OK;
}

static bool is_vendor_backend(const char *backend_name, const char *vendor)
{
    return strncmp(backend_name, vendor, strlen(vendor)) == 0;
}

void add_repair_options(suggestion *suggested, const char *backend_name)
{
    add_argument(suggested, NNPAR_ARGUMENT_OPTION, repair_option.name);
    add_option(suggested, "-o", NNPAR_ARGUMENT_NEW_PATH, "repaired.onnx");
    add_option(suggested, adjusted_model_option.name, NNPAR_ARGUMENT_NEW_PATH, "adjusted.onnx");
    if (is_vendor_backend(backend_name, "hailo")) {
        add_option(suggested, script_option.name, NNPAR_ARGUMENT_NEW_PATH, "repair.alls");
    } else if (is_vendor_backend(backend_name, "tidl")) {
        add_option(suggested, script_option.name, NNPAR_ARGUMENT_NEW_PATH, "tidl.json");
    }
}

nnpar_status suggest_repair(cli_job *job, const nnpar_backend *backend)
{
    suggestion suggested =
        copy_job_arguments(job, OPTIONS(HTML_OPTIONS, &baseline_option, &statistics_option));
    add_repair_options(&suggested, nnpar_backend_name(backend));
    return print_suggestion(job, "quantize", &suggested);
}

static nnpar_status select_script_kind(cli_job *job, const nnpar_backend *backend,
                                       nnpar_script_kind *kind)
{
    const char *name = nnpar_backend_name(backend);
    const char *extension = strrchr(get_option_value(job, &script_option), '.');
    bool is_tidl = is_vendor_backend(name, "tidl");
    bool is_hailo = is_vendor_backend(name, "hailo");
    bool is_alls = extension && strcasecmp(extension, ".alls") == 0;
    bool is_json = extension && strcasecmp(extension, ".json") == 0;
    *kind = is_hailo || is_alls ? NNPAR_SCRIPT_HAILO : NNPAR_SCRIPT_TIDL;
    if (is_tidl && is_alls) {
        return print_error(job, "--script expects a .json file for TIDL, got the extension .alls, "
                                "which is Hailo's format");
    }
    if (is_hailo && is_json) {
        return print_error(job, "--script expects an .alls file for Hailo, got the extension "
                                ".json, which is TIDL's format");
    }
    if (!is_tidl && !is_hailo && !is_alls && !is_json) {
        return print_error(
            job,
            "--script requires --target hailo or tidl, or else a file that ends in "
            ".alls for Hailo or .json for TIDL, got the target '%s' and the file '%s'",
            name, get_option_value(job, &script_option));
    }
    return NNPAR_OK;
}

/* Parses the file and discards the result, so that a malformed file fails early. */
static nnpar_status check_layer_names(cli_job *job, const char *path)
{
    const nnpar_layer_name **names;
    size_t count;
    TRY(nnpar_formats_load_layer_names(job->ctx, path, &count, &names));
    nnpar_memory_free(names);
    return NNPAR_OK;
}

nnpar_status check_repair_options(cli_job *job, const nnpar_backend *backend)
{
    static const option *const repair_only_options[] = {REPAIR_OPTIONS};
    for (size_t i = 0; i < COUNT(repair_only_options) && !get_option_value(job, &repair_option);
         i++) {
        if (get_option_value(job, repair_only_options[i])) {
            return print_error(job, "%s requires --repair", repair_only_options[i]->name);
        }
    }
    nnpar_script_kind kind = NNPAR_SCRIPT_TIDL;
    TRY(get_option_value(job, &script_option) ? select_script_kind(job, backend, &kind) : NNPAR_OK);
    const char *layer_names_path = get_option_value(job, &layer_names_option);
    if (layer_names_path && kind != NNPAR_SCRIPT_HAILO) {
        return print_error(job, "--hn requires a --script for Hailo, got %s",
                           get_option_value(job, &script_option) ? "a --script for TIDL"
                                                                 : "no --script");
    }
    TRY(layer_names_path ? check_layer_names(job, layer_names_path) : NNPAR_OK);
    return parse_goal(job, &(nnpar_repair_options){0});
}

static nnpar_status print_written_path(const cli_job *job, const char *path, nnpar_status status)
{
    if (status == NNPAR_OK && !is_json_to_stdout(job)) {
        printf("Wrote %s.\n", path);
    }
    return status;
}

static nnpar_status save_graph(cli_job *job, const nnpar_graph *graph, const char *path)
{
    return path ? print_written_path(job, path, nnpar_graph_save(job->ctx, graph, path, nullptr))
                : NNPAR_OK;
}

static nnpar_status save_script(cli_job *job, const nnpar_backend *backend,
                                const nnpar_repair_result *repair, const char *path)
{
    const char *layer_names_path = get_option_value(job, &layer_names_option);
    const nnpar_layer_name **names = nullptr;
    size_t count = 0;
    nnpar_script_kind kind;
    char *script;
    TRY(select_script_kind(job, backend, &kind));
    TRY(layer_names_path
            ? nnpar_formats_load_layer_names(job->ctx, layer_names_path, &count, &names)
            : NNPAR_OK);
    nnpar_status status = nnpar_repair_script(job->ctx, repair, kind, names, count, &script);
    nnpar_memory_free(names);
    TRY(status);
    status = print_written_path(job, path, nnpar_report_save(job->ctx, script, path));
    if (status == NNPAR_OK && strstr(script, "<the layer of ")) {
        fflush(stdout);
        fprintf(stderr,
                "note: lines of %s lack Hailo's layer names, and are commented out. Fill them in, "
                "or pass --hn the .har of the repaired model\n",
                path);
    }
    nnpar_memory_free(script);
    return status;
}

static nnpar_status save_qdq(cli_job *job, const nnpar_repair_result *repair, const char *path)
{
    nnpar_graph *graph;
    TRY(nnpar_repair_qdq(job->ctx, repair, &graph));
    nnpar_status status = save_graph(job, graph, path);
    nnpar_graph_free(graph);
    return status;
}

static nnpar_status save_repair(cli_job *job, const nnpar_backend *backend,
                                const nnpar_repair_result *repair, const char *qdq_path)
{
    const char *script_path = get_option_value(job, &script_option);
    const char *host_path = get_option_value(job, &repair_remainder_option);
    fflush(stdout);
    if (nnpar_repair_equivalence(repair) != NNPAR_EQUIVALENT) {
        return print_error(job, "nothing was written, because the repaired model could not be "
                                "verified as equivalent to the model");
    }
    /* First, because not every backend has a QDQ form. */
    TRY(qdq_path ? save_qdq(job, repair, qdq_path) : NNPAR_OK);
    TRY(save_graph(job, nnpar_repair_graph(repair), get_option_value(job, &repaired_model_option)));
    TRY(save_graph(job, nnpar_repair_adjusted_graph(repair),
                   get_option_value(job, &adjusted_model_option)));
    if (nnpar_repair_remainder(repair)) {
        TRY(save_graph(job, nnpar_repair_remainder(repair), host_path));
    } else if (host_path) {
        fprintf(stderr, "note: no output was split, so --remainder wrote nothing\n");
    }
    return script_path ? save_script(job, backend, repair, script_path) : NNPAR_OK;
}

static size_t get_deployable_models(const cli_job *job, const char *qdq_path)
{
    size_t float_models =
        (get_option_value(job, &repaired_model_option) ? NNPAR_REPAIR_MODEL_EQUIVALENT : 0U) |
        (get_option_value(job, &adjusted_model_option) ? NNPAR_REPAIR_MODEL_ADJUSTED : 0U);
    if (!float_models && get_option_value(job, &script_option)) {
        float_models = NNPAR_REPAIR_MODEL_EQUIVALENT | NNPAR_REPAIR_MODEL_ADJUSTED;
    }
    return float_models | (qdq_path ? NNPAR_REPAIR_MODEL_QDQ : 0U);
}

static void print_deployment_step(const cli_job *job, const nnpar_repair_result *repair)
{
    nnpar_repair_model model = nnpar_repair_get_evaluated_model(repair);
    const char *path =
        get_option_value(job, model == NNPAR_REPAIR_MODEL_ADJUSTED ? &adjusted_model_option
                                                                   : &repaired_model_option);
    const char *script_path = get_option_value(job, &script_option);
    if (model != NNPAR_REPAIR_MODEL_QDQ && path && !is_json_to_stdout(job)) {
        printf("Give your toolchain %s%s%s%s.\n", path, script_path ? " and " : "",
               script_path ? script_path : "",
               nnpar_repair_meets_goal(repair) ? "" : " if that accuracy is enough");
    }
}

typedef struct {
    const nnpar_quantization *quantization;
    nnpar_repair_result *repair;
} repair_reports;

static nnpar_status render_report(cli_job *job, unsigned flags, char **out)
{
    const repair_reports *results = job->state;
    return nnpar_report_repair(job->ctx, results->quantization, results->repair, flags, out);
}

nnpar_status repair_and_write_reports(cli_job *job, const nnpar_backend *backend,
                                      const nnpar_sample_source *samples,
                                      const nnpar_quantize_options *options,
                                      const nnpar_quantization *quantization, const char *qdq_path)
{
    nnpar_repair_options repair_options = {
        sizeof repair_options,   options->calibration,
        options->percentile,     .test_samples = options->test_samples,
        .tasks = options->tasks, .deployable_models = get_deployable_models(job, qdq_path)};
    repair_reports results = {quantization};
    TRY(parse_goal(job, &repair_options));
    TRY(nnpar_repair(job->ctx, job->graph, samples, backend, &repair_options, &results.repair));
    job->exit_status = nnpar_repair_meets_goal(results.repair) ? EXIT_OK : EXIT_DIVERGED;
    void *command_state = job->state;
    job->state = &results;
    nnpar_status status = write_reports(job, render_report);
    job->state = command_state;
    status = status == NNPAR_OK ? save_repair(job, backend, results.repair, qdq_path) : status;
    if (status == NNPAR_OK) {
        print_deployment_step(job, results.repair);
    }
    nnpar_repair_free(results.repair);
    return status;
}

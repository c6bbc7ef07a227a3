/* Implements `nnparity quantize`. */
#include "calibration.h"
#include "repair.h"
#include "samples.h"
#include "suggestion.h"
#include "tasks.h"

#include <stdlib.h>
#include <string.h>

static const option method_option = {"--calibration", nullptr, "minmax|percentile[=P]|mse", 0,
                                     "the calibration method; defaults to that of the backend"};

static const option qdq_option = {
    "--qdq", nullptr, "F.onnx", OPTION_OUTPUT_PATH | OPTION_MODEL_OUTPUT,
    "write the quantized model, with QuantizeLinear and DequantizeLinear"};

typedef struct {
    sample_set test_samples;
    calibration_data calibration;
    nnpar_backend *backend;
    nnpar_statistics *statistics; /* NULL unless they are loaded, saved or exported */
    task_arguments tasks;
    nnpar_quantize_options options;
    nnpar_quantization *quantization;
} quantize_state;

static void clear_state(void *memory)
{
    quantize_state *state = memory;
    nnpar_quantization_free(state->quantization);
    nnpar_statistics_free(state->statistics);
    nnpar_backend_free(state->backend);
    clear_task_arguments(&state->tasks);
    clear_calibration(&state->calibration);
    clear_samples(&state->test_samples);
}

static nnpar_status render_report(cli_job *job, unsigned flags, char **out)
{
    const quantize_state *state = job->state;
    return nnpar_report_quantization(job->ctx, state->quantization, flags, out);
}

static nnpar_status parse_calibration_method(cli_job *job, nnpar_quantize_options *options)
{
    static const char *const names[] = {"minmax", "percentile", "mse"};
    static const char percentile_prefix[] = "percentile=";
    const char *text = get_option_value(job, &method_option);
    for (size_t i = 0; text && i < COUNT(names); i++) {
        if (strcmp(text, names[i]) == 0) {
            options->calibration = (nnpar_calibration)(NNPAR_CALIBRATION_MIN_MAX + i);
            return NNPAR_OK;
        }
    }
    if (text && strncmp(text, percentile_prefix, strlen(percentile_prefix)) == 0) {
        char *end;
        options->calibration = NNPAR_CALIBRATION_PERCENTILE;
        options->percentile = strtod(text + strlen(percentile_prefix), &end);
        if (!*end && options->percentile > 50 && options->percentile <= 100) {
            return NNPAR_OK;
        }
    }
    return text ? print_error(
                      job,
                      "--calibration expects minmax, mse, percentile, or percentile=P with P "
                      "above 50 and up to 100, got '%s'",
                      text)
                : NNPAR_OK;
}

static nnpar_status load_data(cli_job *job)
{
    quantize_state *state = job->state;
    detect_calibration_images(job);
    TRY(open_samples(job, &state->test_samples));
    if (get_option_value(job, &input_option)) {
        TRY(require_feed_inputs(job, state->test_samples.first_feed));
        state->options.test_samples = create_sample_source(job, &state->test_samples);
    }
    TRY(open_calibration(job, state->test_samples.first_feed, &state->calibration));
    state->options.sample_names =
        state->options.test_samples ? state->test_samples.order : state->calibration.sample_list;
    TRY(load_task_arguments(job, state->options.sample_names, &state->tasks));
    state->options.tasks = &state->tasks.options;
    bool exports_qdq = get_option_value(job, &qdq_option) && !get_option_value(job, &repair_option);
    if (get_option_value(job, &statistics_option) ||
        get_option_value(job, &save_statistics_option) || exports_qdq) {
        TRY(collect_statistics(job, &state->calibration, &state->statistics));
        state->options.statistics = state->statistics;
    }
    return NNPAR_OK;
}

static nnpar_status check_data_options(cli_job *job)
{
    bool has_calibration_data = get_option_value(job, &calib_option);
    if (!has_calibration_data && !get_option_value(job, &input_option) &&
        get_option_value(job, &statistics_option)) {
        return print_error(
            job, "--statistics contains ranges, but no samples to evaluate the outputs on: "
                 "add --input");
    }
    if (!has_calibration_data && !get_option_value(job, &input_option)) {
        return print_error(job, "quantize requires representative input data: add --calib with a "
                                "directory of images or arrays");
    }
    if (get_option_value(job, &repair_option) &&
        (!has_calibration_data || get_option_value(job, &statistics_option))) {
        return print_error(
            job,
            "--repair changes the ranges, so it requires --calib, and cannot use --statistics");
    }
    if (get_option_value(job, &repair_option) && get_option_value(job, &baseline_option)) {
        return print_error(job, "--baseline tests the unrepaired model, so it cannot be used with "
                                "--repair; set --goal or --min-agreement instead");
    }
    return NNPAR_OK;
}

static nnpar_status save_qdq(cli_job *job, const char *path)
{
    const quantize_state *state = job->state;
    nnpar_device device = {sizeof device, state->backend, state->statistics,
                           state->options.calibration, state->options.percentile};
    nnpar_graph *graph;
    fflush(stdout);
    TRY(nnpar_pass_qdq(job->ctx, job->graph, &device, &graph));
    nnpar_status status = nnpar_graph_save(job->ctx, graph, path, nullptr);
    nnpar_graph_free(graph);
    if (status == NNPAR_OK && !is_json_to_stdout(job)) {
        printf("Wrote %s.\n", path);
    }
    return status;
}

static bool has_marginal_output(const nnpar_quantization *quantization)
{
    bool is_marginal = false;
    for (size_t i = 0; nnpar_quantization_output(quantization, i); i++) {
        is_marginal |= nnpar_quantization_output(quantization, i)->is_marginal != 0;
    }
    return is_marginal;
}

static nnpar_status run_quantize(cli_job *job)
{
    quantize_state *state = job->state;
    state->options.size = sizeof state->options;
    const char *qdq_path = get_option_value(job, &qdq_option);
    TRY(check_data_options(job));
    TRY(parse_html_options(job, &state->options.keep_pictures));
    TRY(parse_calibration_method(job, &state->options));
    TRY(open_backend(job, &state->backend));
    if (get_option_value(job, &method_option) && !nnpar_backend_needs_calibration(state->backend)) {
        return print_error(job,
                           "the backend '%s' has no ranges to calibrate; --calibration requires a "
                           "backend with calibrated ranges, such as int8",
                           nnpar_backend_name(state->backend));
    }
    TRY(check_repair_options(job, state->backend));
    TRY(load_data(job));
    state->options.precedes_repair = get_option_value(job, &repair_option) != nullptr;
    TRY(nnpar_quantize(job->ctx, job->graph, &state->calibration.source, state->backend,
                       &state->options, &state->quantization));
    TRY(save_statistics(job, state->statistics));
    if (get_option_value(job, &repair_option)) {
        return repair_and_write_reports(job, state->backend, &state->calibration.source,
                                        &state->options, state->quantization, qdq_path);
    }
    bool diverged = nnpar_quantization_verdict(state->quantization) == NNPAR_VERDICT_DIVERGED;
    const nnpar_baseline_result *baseline = nnpar_quantization_baseline(state->quantization);
    job->exit_status = (baseline ? !baseline->passes : diverged) ? EXIT_DIVERGED : EXIT_OK;
    TRY(write_reports(job, render_report));
    TRY(qdq_path ? save_qdq(job, qdq_path) : NNPAR_OK);
    bool can_repair =
        get_option_value(job, &calib_option) && nnpar_backend_needs_calibration(state->backend);
    bool needs_repair = diverged || (!baseline && has_marginal_output(state->quantization));
    return needs_repair && can_repair && !is_json_to_stdout(job)
               ? suggest_repair(job, state->backend)
               : NNPAR_OK;
}

const command quantize_command = {
    .name = "quantize",
    .synopsis = "MODEL --calib DIR|X.npy (--target T | --backend LIB.so)",
    .summary = "Measure the quantization error of a model, and find its causes",
    .examples =
        "  nnparity quantize model.onnx --calib images/ --std 255 --target tidl\n"
        "  nnparity quantize model.onnx --calib images/ --target tidl --repair -o fixed.onnx\n"
        "  nnparity quantize model.onnx --calib x.npy --target int8,per-channel --all\n"
        "  nnparity quantize model.onnx --calib images/ --input tests/ --backend ./mine.so\n\n"
        "The outputs are evaluated on --input, or without it on the calibration data.\n"
        "Exit status: 0 every output passes, 1 an output fails, 2 the command failed.\n"
        "With --repair, 0 means that the model to deploy meets the goal; with --baseline,\n"
        "that nothing got worse.\n",
    .options =
        OPTIONS(BACKEND_OPTIONS, &method_option, STATISTICS_OPTIONS, INPUT_OPTIONS, TASK_OPTIONS,
                &qdq_option, REPAIR_OPTIONS, HTML_OPTIONS, &junit_option, &all_option),
    .state_size = sizeof(quantize_state),
    .clear = clear_state,
    .run = run_quantize,
};

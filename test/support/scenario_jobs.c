/* Implements the scenario jobs through the public API. */
#include "graph/graph.h"
#include "scenario.h"

static const nnpar_compare_options heatmap_options = {sizeof heatmap_options, .keep_pictures = 1};

static nnpar_status make_feed(scenario_run *run, const nnpar_graph *graph, size_t sample)
{
    NP_TRY(nnpar_feed_new(run->ctx, graph, &run->feeds[sample]));
    return nnpar_feed_set(run->ctx, run->feeds[sample], nullptr, run->config->inputs[sample]);
}

static nnpar_status make_sample(scenario_run *run, size_t sample)
{
    const scenario_config *config = run->config;
    NP_TRY(make_feed(run, config->graph, sample));
    NP_TRY(nnpar_dump_new(run->ctx, "target", &run->dumps[sample]));
    for (size_t i = 0; i < config->layer_count; i++) {
        NP_TRY(nnpar_dump_add_tensor(run->ctx, run->dumps[sample], config->layer_names[i],
                                     config->layers[sample][i]));
    }
    return NNPAR_OK;
}

static nnpar_status run_graph(scenario_run *run, const nnpar_graph *graph, const nnpar_feed *feed)
{
    nnpar_session_free(run->session);
    NP_TRY(nnpar_session_new(run->ctx, graph, nullptr, &run->session));
    return nnpar_session_run(run->ctx, run->session, feed);
}

static nnpar_status digest_outputs(scenario_run *run, const nnpar_graph *graph, size_t sample)
{
    NP_TRY(make_feed(run, graph, sample));
    NP_TRY(run_graph(run, graph, run->feeds[sample]));
    for (size_t i = 0; i < graph->output_count; i++) {
        const nnpar_tensor *y = nnpar_session_result(run->session, graph->outputs[i].value->name);
        run->outcome.digest =
            update_digest(run->outcome.digest, y->data, np_tensor_get_byte_size(y));
    }
    return NNPAR_OK;
}

/* Runs the graph, then a copy from a serialization round trip. */
nnpar_status run_import_job(scenario_run *run)
{
    void *bytes;
    size_t size;
    NP_TRY(digest_outputs(run, run->config->graph, 0));
    NP_TRY(nnpar_graph_serialize(run->ctx, run->config->graph, &size, &bytes));
    nnpar_status status = nnpar_graph_parse(run->ctx, bytes, size, nullptr, &run->graph);
    nnpar_memory_free(bytes);
    return status == NNPAR_OK ? digest_outputs(run, run->graph, 1) : status;
}

nnpar_status run_compare_job(scenario_run *run)
{
    NP_TRY(make_sample(run, 0));
    return nnpar_compare(run->ctx, run->feeds[0], run->dumps[0], &heatmap_options,
                         &run->comparison);
}

/* The feed has no input, so one is generated. */
nnpar_status run_compare_converted_job(scenario_run *run)
{
    const nnpar_graph *graphs[] = {run->config->graph, run->config->converted_graph};
    const char *labels[] = {"parsed", "optimized"};
    nnpar_converted_model model = {sizeof model, "target", NP_COUNT(graphs), graphs, labels};
    NP_TRY(nnpar_feed_new(run->ctx, run->config->graph, &run->feeds[0]));
    NP_TRY(nnpar_dump_open_converted(run->ctx, &model, &run->dumps[0]));
    return nnpar_compare(run->ctx, run->feeds[0], run->dumps[0], nullptr, &run->comparison);
}

nnpar_status run_fault_model_job(scenario_run *run)
{
    NP_TRY(run_compare_job(run));
    return nnpar_build_fault_model(run->ctx, run->feeds[0], run->comparison, &run->graph);
}

nnpar_status run_compare_samples_job(scenario_run *run)
{
    nnpar_sample samples[SCENARIO_DUMP_COUNT];
    const nnpar_sample *pointers[SCENARIO_DUMP_COUNT];
    for (size_t i = 0; i < SCENARIO_DUMP_COUNT; i++) {
        NP_TRY(make_sample(run, i));
        samples[i] = (nnpar_sample){sizeof samples[i], run->feeds[i], run->dumps[i]};
        pointers[i] = &samples[i];
    }
    return nnpar_compare_samples(run->ctx, pointers, SCENARIO_DUMP_COUNT, &heatmap_options,
                                 &run->comparison);
}

static nnpar_status add_runner_output(scenario_run *run, const nnpar_value *value, nnpar_dump *dump)
{
    const nnpar_tensor *reference = nnpar_session_result(run->session, value->name);
    nnpar_tensor *output;
    NP_TRY(nnpar_tensor_new(run->ctx, reference->dtype, (size_t)reference->shape.rank,
                            reference->shape.dims, reference->data, &output));
    for (size_t i = 0; np_node_is_op(value->producer, "Conv") && i < output->count; i++) {
        ((float *)output->data)[i] *= 2;
    }
    nnpar_status status = nnpar_dump_add_tensor(run->ctx, dump, value->name, output);
    nnpar_tensor_free(output);
    return status;
}

/* A mock runner that doubles every graph output produced by a Conv. */
static nnpar_status run_engine(void *user, nnpar_context *ctx, const nnpar_graph *model,
                               const nnpar_feed *feed, nnpar_dump **outputs)
{
    NP_TRY(run_graph(user, model, feed));
    NP_TRY(nnpar_dump_new(ctx, nullptr, outputs));
    nnpar_status status = NNPAR_OK;
    for (size_t i = 0; i < model->output_count && status == NNPAR_OK; i++) {
        status = add_runner_output(user, model->outputs[i].value, *outputs);
    }
    if (status != NNPAR_OK) {
        nnpar_dump_free(*outputs);
        *outputs = nullptr;
    }
    return status;
}

nnpar_status run_compare_runner_job(scenario_run *run)
{
    nnpar_runner runner = {sizeof runner, run, "doubler", run_engine};
    NP_TRY(make_feed(run, run->config->graph, 0));
    return nnpar_compare_runner(run->ctx, (const nnpar_feed *[]){run->feeds[0]}, 1, &runner,
                                nullptr, &run->comparison);
}

nnpar_status run_reduce_job(scenario_run *run)
{
    NP_TRY(make_sample(run, 0));
    return nnpar_reduce(run->ctx, run->feeds[0], run->dumps[0], nullptr, nullptr, &run->reproducer);
}

nnpar_status run_reduce_runner_job(scenario_run *run)
{
    nnpar_runner runner = {sizeof runner, run, "doubler", run_engine};
    NP_TRY(make_feed(run, run->config->graph, 0));
    return nnpar_reduce(run->ctx, run->feeds[0], nullptr, &runner, nullptr, &run->reproducer);
}

/* With NNPAR_CONVERT_REMAINDER, splits the graph at tensor "end". */
nnpar_status run_convert_job(scenario_run *run)
{
    const scenario *definition = run->config->definition;
    const nnpar_fix *fix = &definition->fix;
    const char *end = "end";
    nnpar_convert_options options = {.size = sizeof options,
                                     .flags = definition->flags,
                                     .layout = NNPAR_CHANNELS_LAST,
                                     .ends = &end,
                                     .end_count =
                                         (definition->flags & NNPAR_CONVERT_REMAINDER) != 0,
                                     .fixes = &fix,
                                     .fix_count = fix->cause != nullptr,
                                     .profile = run->config->profile};
    NP_TRY(make_feed(run, run->config->graph, 0));
    return nnpar_convert(run->ctx, run->feeds[0], &options, &run->conversion);
}

nnpar_status run_convert_runner_job(scenario_run *run)
{
    nnpar_runner runner = {sizeof runner, run, "doubler", run_engine};
    nnpar_convert_options options = {sizeof options, .runner = &runner};
    NP_TRY(make_feed(run, run->config->graph, 0));
    return nnpar_convert(run->ctx, run->feeds[0], &options, &run->conversion);
}

nnpar_status run_check_job(scenario_run *run)
{
    nnpar_profile *profile;
    NP_TRY(nnpar_feed_new(run->ctx, run->config->graph, &run->feeds[0]));
    NP_TRY(nnpar_profile_load(run->ctx, run->config->definition->profile, &profile));
    nnpar_status status = nnpar_check(run->ctx, run->feeds[0], profile, nullptr, &run->assessment);
    nnpar_profile_free(profile);
    return status;
}

static int load_sample(void *user, nnpar_context *ctx, size_t index, nnpar_feed *feed)
{
    scenario_run *run = user;
    run->callback_status = nnpar_feed_set(ctx, feed, nullptr, run->config->inputs[index]);
    return run->callback_status != NNPAR_OK;
}

static nnpar_sample_source make_sample_source(scenario_run *run, size_t count)
{
    return (nnpar_sample_source){sizeof(nnpar_sample_source), run, count, load_sample};
}

static nnpar_status calibrate_device(scenario_run *run, nnpar_device *device)
{
    nnpar_sample_source samples = make_sample_source(run, 2);
    NP_TRY(nnpar_statistics_new(run->ctx, &run->statistics));
    *device = (nnpar_device){sizeof *device, run->config->backend, run->statistics};
    return nnpar_statistics_add_samples(run->ctx, run->statistics, run->config->graph, &samples);
}

nnpar_status run_calibrate_job(scenario_run *run)
{
    nnpar_device device;
    NP_TRY(calibrate_device(run, &device));
    device.calibration = NNPAR_CALIBRATION_MSE;
    NP_TRY(nnpar_pass_qdq(run->ctx, run->config->graph, &device, &run->graph));
    return digest_outputs(run, run->graph, 0);
}

nnpar_status run_compare_backend_job(scenario_run *run)
{
    nnpar_device device;
    NP_TRY(calibrate_device(run, &device));
    NP_TRY(make_feed(run, run->config->graph, 0));
    return nnpar_compare_backend(run->ctx, (const nnpar_feed *[]){run->feeds[0]}, 1, &device,
                                 &heatmap_options, &run->comparison);
}

nnpar_status run_quantize_job(scenario_run *run)
{
    nnpar_sample_source samples = make_sample_source(run, 2);
    nnpar_quantize_options options = {sizeof options, .keep_pictures = 1};
    return nnpar_quantize(run->ctx, run->config->graph, &samples, run->config->backend, &options,
                          &run->quantization);
}

nnpar_status run_repair_job(scenario_run *run)
{
    nnpar_sample_source samples = make_sample_source(run, SCENARIO_SAMPLE_COUNT);
    nnpar_repair_options options = {sizeof options, .max_16bit = 1};
    NP_TRY(nnpar_repair(run->ctx, run->config->graph, &samples, run->config->backend, &options,
                        &run->repair));
    for (nnpar_script_kind kind = NNPAR_SCRIPT_HAILO; kind <= NNPAR_SCRIPT_TIDL; kind++) {
        char *script;
        NP_TRY(nnpar_repair_script(run->ctx, run->repair, kind, nullptr, 0, &script));
        run->outcome.digest = update_digest(run->outcome.digest, script, strlen(script));
        nnpar_memory_free(script);
    }
    return nnpar_repair_qdq(run->ctx, run->repair, &run->graph);
}

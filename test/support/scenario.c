/* Prepares and executes scenarios, and computes a digest of their results. */
#include "scenario.h"

#include "graph/graph.h"
#include "graph_notation.h"

#include <stdio.h>

const scenario *scenario_find_by_name(const char *name)
{
    size_t index = 0;
    while (index < scenario_count && strcmp(scenarios[index].name, name) != 0) {
        index++;
    }
    assert_true(index < scenario_count);
    return &scenarios[index];
}

typedef struct {
    nnpar_context *ctx;
    scenario_config *config;
    size_t sample;
} dump_observer;

static int record_layer(void *user, const nnpar_value *value, const nnpar_tensor *tensor)
{
    const dump_observer *d = user;
    unsigned flags = d->config->definition->flags;
    if (tensor->dtype != NNPAR_FLOAT32 || (flags & DUMP_OUTPUTS_ONLY && !value->is_output)) {
        return 0;
    }
    size_t index = d->config->layer_count++;
    assert_true(index < SCENARIO_MAX_LAYERS);
    char *name = d->config->layer_names[index];
    size_t capacity = sizeof d->config->layer_names[index];
    if (flags & DUMP_UNNAMED) {
        snprintf(name, capacity, "blob%zu", index * 7 % SCENARIO_MAX_LAYERS);
    } else {
        snprintf(name, capacity, "%s", value->name);
    }
    nnpar_dtype dtype = flags & DUMP_FLOAT16 ? NNPAR_FLOAT16 : NNPAR_FLOAT32;
    return np_tensor_convert(d->ctx, nullptr, tensor, dtype,
                             &d->config->layers[d->sample][index]) != NNPAR_OK;
}

static void run_target(nnpar_context *ctx, scenario_config *config)
{
    nnpar_graph *target = parse_graph_text(ctx, config->definition->model, true);
    for (dump_observer d = {ctx, config}; d.sample < SCENARIO_DUMP_COUNT; d.sample++) {
        nnpar_session_options options = {sizeof options, .observe = record_layer, .user = &d};
        nnpar_session *session;
        nnpar_feed *feed;
        config->layer_count = 0;
        assert_succeeds(ctx, nnpar_feed_new(ctx, target, &feed));
        assert_succeeds(ctx, nnpar_feed_set(ctx, feed, nullptr, config->inputs[d.sample]));
        assert_succeeds(ctx, nnpar_session_new(ctx, target, &options, &session));
        assert_succeeds(ctx, nnpar_session_run(ctx, session, feed));
        nnpar_session_free(session);
        nnpar_feed_free(feed);
    }
    nnpar_graph_free(target);
}

void scenario_prepare(nnpar_context *ctx, const scenario *definition, scenario_config *config)
{
    *config = (scenario_config){definition};
    if (strchr(definition->model, ';')) {
        config->graph = parse_graph_text(ctx, definition->model, false);
    } else {
        assert_succeeds(ctx, nnpar_graph_load(ctx, definition->model, &config->graph));
    }
    np_shape shape = nnpar_graph_input(config->graph, 0)->declared->shape;
    shape.dims[0] = NP_MAX(shape.dims[0], 1);
    for (size_t i = 0; i < SCENARIO_SAMPLE_COUNT; i++) {
        config->inputs[i] =
            make_random_tensor(ctx, (size_t)shape.rank, shape.dims, 77777 * (i + 1));
    }
    if (definition->job == run_compare_converted_job) {
        config->converted_graph = parse_graph_text(ctx, definition->model, true);
    } else if (strchr(definition->model, '|')) {
        run_target(ctx, config);
    }
    if (definition->backend) {
        assert_succeeds(ctx, nnpar_backend_open(ctx, definition->backend, &config->backend));
    }
    if (definition->profile) {
        assert_succeeds(ctx, nnpar_profile_load(ctx, definition->profile, &config->profile));
    }
}

void scenario_clear(scenario_config *config)
{
    nnpar_graph_free(config->graph);
    nnpar_graph_free(config->converted_graph);
    nnpar_backend_free(config->backend);
    nnpar_profile_free(config->profile);
    for (size_t i = 0; i < SCENARIO_SAMPLE_COUNT; i++) {
        nnpar_tensor_free(config->inputs[i]);
    }
    for (size_t i = 0; i < SCENARIO_DUMP_COUNT; i++) {
        for (size_t layer = 0; layer < config->layer_count; layer++) {
            nnpar_tensor_free(config->layers[i][layer]);
        }
    }
}

void scenario_run_clear(scenario_run *run)
{
    for (size_t i = 0; i < SCENARIO_DUMP_COUNT; i++) {
        nnpar_feed_free(run->feeds[i]);
        nnpar_dump_free(run->dumps[i]);
    }
    nnpar_graph_free(run->graph);
    nnpar_session_free(run->session);
    nnpar_statistics_free(run->statistics);
    nnpar_comparison_free(run->comparison);
    nnpar_conversion_free(run->conversion);
    nnpar_assessment_free(run->assessment);
    nnpar_quantization_free(run->quantization);
    nnpar_repair_free(run->repair);
    nnpar_reproducer_free(run->reproducer);
}

static void digest_bytes(scenario_outcome *outcome, const void *bytes, size_t size)
{
    outcome->digest = update_digest(outcome->digest, bytes, size);
}

static nnpar_status digest_model(nnpar_context *ctx, const nnpar_graph *graph,
                                 scenario_outcome *outcome)
{
    void *bytes = nullptr;
    size_t size = 0;
    NP_TRY(graph ? nnpar_graph_serialize(ctx, graph, &size, &bytes) : NNPAR_OK);
    digest_bytes(outcome, bytes, size);
    nnpar_memory_free(bytes);
    return NNPAR_OK;
}

static nnpar_status digest_models(nnpar_context *ctx, const scenario_run *run,
                                  scenario_outcome *outcome)
{
    if (run->conversion) {
        NP_TRY(digest_model(ctx, nnpar_conversion_graph(run->conversion), outcome));
        NP_TRY(digest_model(ctx, nnpar_conversion_remainder(run->conversion), outcome));
    }
    if (run->repair) {
        NP_TRY(digest_model(ctx, nnpar_repair_graph(run->repair), outcome));
        NP_TRY(digest_model(ctx, nnpar_repair_adjusted_graph(run->repair), outcome));
        NP_TRY(digest_model(ctx, nnpar_repair_remainder(run->repair), outcome));
    }
    if (run->reproducer) {
        NP_TRY(digest_model(ctx, nnpar_reproducer_graph(run->reproducer), outcome));
    }
    return digest_model(ctx, run->graph, outcome);
}

/* Sets `*text` to NULL if the result type does not support `format`. */
static nnpar_status render_report(nnpar_context *ctx, const scenario_run *run, unsigned format,
                                  char **text)
{
    bool is_plain = !(format & (NNPAR_REPORT_HTML | NNPAR_REPORT_JUNIT));
    *text = nullptr;
    if (run->comparison) {
        return nnpar_report_comparison(ctx, run->comparison, format, text);
    }
    if (run->quantization) {
        return nnpar_report_quantization(ctx, run->quantization, format, text);
    }
    if (run->repair) {
        return nnpar_report_repair(ctx, nullptr, run->repair, format, text);
    }
    if (run->conversion && format != NNPAR_REPORT_HTML) {
        return nnpar_report_conversion(ctx, run->conversion, format, text);
    }
    if (run->assessment && format != NNPAR_REPORT_HTML) {
        return nnpar_report_assessment(ctx, run->assessment, format, text);
    }
    if (run->reproducer && is_plain) {
        return nnpar_report_reproducer(ctx, run->reproducer, format, text);
    }
    if (run->session && is_plain) {
        return nnpar_report_run(ctx, run->session, (double[]){1}, 1, format, text);
    }
    return NNPAR_OK;
}

nnpar_status scenario_digest_reports(nnpar_context *ctx, const scenario_run *run,
                                     scenario_outcome *outcome)
{
    static const unsigned formats[] = {NNPAR_REPORT_FULL, NNPAR_REPORT_JSON, NNPAR_REPORT_HTML,
                                       NNPAR_REPORT_JUNIT};
    const char *expected = run->config->definition->expected;
    outcome->as_expected = !expected;
    for (size_t i = 0; i < NP_COUNT(formats); i++) {
        char *text;
        NP_TRY(render_report(ctx, run, formats[i], &text));
        if (text) {
            digest_bytes(outcome, text, strlen(text));
            outcome->as_expected |= expected && i == 0 && strstr(text, expected);
        }
        nnpar_memory_free(text);
    }
    return digest_models(ctx, run, outcome);
}

nnpar_status scenario_execute(nnpar_context *ctx, const scenario_config *config,
                              scenario_outcome *outcome)
{
    scenario_run run = {ctx, config};
    nnpar_status status = config->definition->job(&run);
    if (status == NNPAR_CALLBACK_FAILED && run.callback_status != NNPAR_OK) {
        status = run.callback_status;
    }
    if (status == NNPAR_OK) {
        status = scenario_digest_reports(ctx, &run, &run.outcome);
    }
    *outcome = run.outcome;
    scenario_run_clear(&run);
    return status;
}

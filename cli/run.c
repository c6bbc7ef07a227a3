/* Implements `nnparity run`. */
#include "cli.h"

#include <nnparity/provenance.h>

#include <stdlib.h>
#include <time.h>

enum {
    INPUT_WRITER,
    OUTPUT_WRITER,
    DUMP_WRITER,
    WRITER_COUNT
};

constexpr uint64_t MAX_PASSES = 1'000'000;

static const option seed_option = {
    "--seed", nullptr, "N", 0, "the seed of the generated input that is used without --input (0)"};
static const option save_input_option = {
    "--save-input", nullptr, "FILE", OPTION_OUTPUT_PATH,
    "save the input: .npy for one, .npz or a directory for several"};
static const option output_option = {"--output", "-o", "OUT.npz", OPTION_OUTPUT_PATH,
                                     "save the outputs, keyed by name"};
static const option dump_option = {"--dump", nullptr, "DIR|ALL.npz", OPTION_OUTPUT_PATH,
                                   "save the output of every layer"};
static const option repeat_option = {"--repeat", nullptr, "K", 0,
                                     "run K times, and time each pass"};

typedef struct {
    nnpar_session *session;
    nnpar_dump_writer *writers[WRITER_COUNT];
    double *seconds;
    size_t completed_passes;
} run_state;

static void clear_state(void *memory)
{
    run_state *state = memory;
    for (size_t i = 0; i < WRITER_COUNT; i++) {
        nnpar_dump_writer_free(state->writers[i]);
    }
    nnpar_session_free(state->session);
    free(state->seconds);
}

static double get_monotonic_seconds(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static nnpar_status render_report(cli_job *job, unsigned flags, char **out)
{
    const run_state *state = job->state;
    return nnpar_report_run(job->ctx, state->session, state->seconds, state->completed_passes,
                            flags, out);
}

/* A translated model is dumped under the original layer names, each exactly once. */
static int is_layer(void *user, const nnpar_value *value)
{
    const cli_job *job = user;
    const nnpar_value *layer = job->translated ? nnpar_value_source(value) : value;
    const nnpar_node *producer = layer ? nnpar_value_producer(layer) : nullptr;
    if (producer && nnpar_node_find_attribute(producer, NNPAR_LAYER_HELPER)) {
        return false;
    }
    return !job->translated ||
           (producer && nnpar_graph_find_holder(job->translated, layer) == value);
}

static int dump_layer(void *user, const nnpar_value *value, const nnpar_tensor *tensor)
{
    const cli_job *job = user;
    const run_state *state = job->state;
    const nnpar_value *layer = job->translated ? nnpar_value_source(value) : value;
    if (state->completed_passes > 0) {
        return 0;
    }
    nnpar_tensor *arranged;
    nnpar_status status = nnpar_value_arrange_for_dump(job->ctx, value, tensor, &arranged);
    if (status == NNPAR_OK) {
        status = nnpar_dump_writer_add(job->ctx, state->writers[DUMP_WRITER],
                                       nnpar_value_name(layer), arranged);
    }
    nnpar_tensor_free(arranged);
    return status != NNPAR_OK;
}

/* Called before the run, so that an invalid path fails early. */
static nnpar_status open_writers(cli_job *job)
{
    run_state *state = job->state;
    static const option *const options[WRITER_COUNT] = {&save_input_option, &output_option,
                                                        &dump_option};
    for (size_t i = 0; i < WRITER_COUNT; i++) {
        const char *path = get_option_value(job, options[i]);
        if (path) {
            TRY(nnpar_dump_writer_new(job->ctx, path, &state->writers[i]));
        }
    }
    return NNPAR_OK;
}

static nnpar_status synthesize_inputs(cli_job *job)
{
    run_state *state = job->state;
    uint64_t seed = 0;
    TRY(parse_integer_option(job, &seed_option, 0, UINT64_MAX, &seed));
    if (get_option_value(job, &input_option)) {
        return NNPAR_OK;
    }
    TRY(nnpar_feed_synthesize(job->ctx, job->feed, seed));
    for (size_t i = 0; i < nnpar_graph_input_count(job->graph); i++) {
        const nnpar_tensor *synthetic =
            nnpar_feed_get(job->feed, nnpar_value_name(nnpar_graph_input(job->graph, i)));
        fprintf(stderr, "note: generated input %zu, of shape ", i + 1);
        print_dims(nnpar_tensor_rank(synthetic), nnpar_tensor_dims(synthetic));
        fprintf(stderr, ", from seed %llu%s\n", (unsigned long long)seed,
                state->writers[INPUT_WRITER] ? "" : "; --save-input saves it");
    }
    return NNPAR_OK;
}

static bool is_repeated_output(const nnpar_graph *graph, size_t index)
{
    for (size_t i = 0; i < index; i++) {
        if (nnpar_graph_output(graph, i) == nnpar_graph_output(graph, index)) {
            return true;
        }
    }
    return false;
}

static nnpar_status save_tensors(cli_job *job)
{
    run_state *state = job->state;
    const nnpar_graph *graph = job->graph;
    for (size_t i = 0; state->writers[INPUT_WRITER] && i < nnpar_graph_input_count(graph); i++) {
        const char *name = nnpar_value_name(nnpar_graph_input(graph, i));
        const nnpar_tensor *tensor = nnpar_feed_get(job->feed, name);
        if (tensor) {
            TRY(nnpar_dump_writer_add(job->ctx, state->writers[INPUT_WRITER], name, tensor));
        }
    }
    for (size_t i = 0; state->writers[OUTPUT_WRITER] && i < nnpar_graph_output_count(graph); i++) {
        const char *name = nnpar_value_name(nnpar_graph_output(graph, i));
        if (!is_repeated_output(graph, i)) {
            TRY(nnpar_dump_writer_add(job->ctx, state->writers[OUTPUT_WRITER], name,
                                      nnpar_session_result(state->session, name)));
        }
    }
    for (size_t i = 0; i < WRITER_COUNT; i++) {
        if (state->writers[i]) {
            TRY(nnpar_dump_writer_commit(job->ctx, state->writers[i]));
        }
    }
    return NNPAR_OK;
}

static nnpar_status run_model(cli_job *job)
{
    run_state *state = job->state;
    uint64_t pass_count = 1;
    TRY(parse_integer_option(job, &repeat_option, 1, MAX_PASSES, &pass_count));
    if (get_option_value(job, &input_option) && get_option_value(job, &seed_option)) {
        return print_error(job,
                           "--seed applies only to generated inputs, and conflicts with --input");
    }
    TRY(load_translated_model(job));
    TRY(open_writers(job));
    TRY(synthesize_inputs(job));
    TRY(require_inputs(job));
    nnpar_session_options options = {sizeof options, get_tier(job),
                                     .observe = state->writers[DUMP_WRITER] ? dump_layer : nullptr,
                                     .wants = is_layer, .user = job};
    if (job->translated) {
        TRY(nnpar_feed_carry(job->ctx, job->feed, job->translated_feed));
    }
    const nnpar_feed *feed = job->translated ? job->translated_feed : job->feed;
    TRY(nnpar_session_new(job->ctx, job->translated ? job->translated : job->graph, &options,
                          &state->session));
    state->seconds = calloc((size_t)pass_count, sizeof *state->seconds);
    if (!state->seconds) {
        return print_error(job, "out of memory");
    }
    for (; state->completed_passes < pass_count; state->completed_passes++) {
        double start = get_monotonic_seconds();
        TRY(nnpar_session_run(job->ctx, state->session, feed));
        state->seconds[state->completed_passes] = get_monotonic_seconds() - start;
    }
    TRY(save_tensors(job));
    return write_reports(job, render_report);
}

const command run_command = {
    .name = "run",
    .synopsis = "MODEL [--input X...] [-o OUT.npz] [--dump DIR|ALL.npz] [--layout nhwc]",
    .summary = "Run a model, and save its outputs or all its layers",
    .examples =
        "  nnparity run model.onnx --input x.npy -o outputs.npz\n"
        "  nnparity run model.onnx --input image=x.npy mask=m.npy --dump layers/\n"
        "  nnparity run model.onnx --input cat.jpg --mean 127.5 --std 127.5 --save-input x.npy\n"
        "  nnparity run model.onnx --input x.npy --layout nhwc --dump layers.npz\n"
        "  nnparity run model.onnx --save-input x.npy     # generate and save an input\n",
    .options = OPTIONS(INPUT_OPTIONS, &seed_option, &save_input_option, &output_option,
                       &dump_option, &layout_option, &repeat_option, &exact_option),
    .state_size = sizeof(run_state),
    .clear = clear_state,
    .run = run_model,
};

/* Fails each allocation of writing, reading and comparing dumps, and of reports. */
#include "allocation_job.h"
#include "graph/graph.h"
#include "proto_encoder.h"

#include <math.h>

static nnpar_status digest_report(job_state *state, nnpar_status status, char **text)
{
    if (status == NNPAR_OK) {
        digest_bytes(state, *text, strlen(*text));
    }
    nnpar_memory_free(*text);
    return status;
}

static nnpar_status load_feed(job_state *state)
{
    NP_TRY(create_feed(state));
    return digest_input(state, nnpar_feed_load(state->ctx, state->feed, nullptr,
                                               fixture_get_path(state->f, state->dump_name)));
}

static nnpar_status fill_feed(job_state *state)
{
    NP_TRY(create_feed(state));
    return digest_input(state, nnpar_feed_fill_from_dump(state->ctx, state->feed, state->dump));
}

static nnpar_status open_dump(job_state *state)
{
    FREE_AND_RESET(nnpar_dump_free, state->dump);
    const char *path =
        state->dump_name ? fixture_get_path(state->f, state->dump_name) : state->input_path;
    return nnpar_dump_open(state->ctx, path, nullptr, &state->dump);
}

static nnpar_status read_dump(job_state *state)
{
    NP_TRY(open_dump(state));
    for (size_t i = 0; i < nnpar_dump_count(state->dump); i++) {
        FREE_AND_RESET(nnpar_tensor_free, state->tensor);
        NP_TRY(nnpar_dump_read(state->ctx, state->dump, i, &state->tensor));
        digest_tensor(state, state->tensor);
    }
    return NNPAR_OK;
}

/* Simulates a target's tensor. If state->faulty, the Softmax and output 0 are zeroed. */
static nnpar_status simulate_target_tensor(job_state *state, const nnpar_value *value,
                                           const nnpar_tensor *tensor)
{
    bool zeros = state->faulty && (np_node_is_op(value->producer, "Softmax") ||
                                   value == state->graph->outputs[0].value);
    bool is_transposed = state->is_float16_nhwc && tensor->shape.rank == 4;
    np_shape shape =
        is_transposed ? np_shape_permute(&tensor->shape, (int[]){0, 2, 3, 1}) : tensor->shape;
    size_t channels = is_transposed ? (size_t)shape.dims[3] : 1;
    size_t plane = tensor->count / channels; /* the batch is 1 */
    FREE_AND_RESET(nnpar_tensor_free, state->tensor);
    NP_TRY(np_tensor_new(state->ctx, nullptr,
                         state->is_float16_nhwc ? NNPAR_FLOAT16 : tensor->dtype, &shape,
                         &state->tensor));
    for (size_t c = 0; c < channels; c++) {
        for (size_t offset = 0; offset < plane; offset += NP_CHUNK) {
            double values[NP_CHUNK] = {0};
            size_t count = NP_MIN(plane - offset, NP_CHUNK);
            np_load_doubles(tensor->dtype, tensor->data, (int64_t)(c * plane + offset), 1,
                            zeros ? 0 : count, values);
            np_store_doubles(state->tensor->dtype, state->tensor->data,
                             (int64_t)(offset * channels + c), (int64_t)channels, count, values);
        }
    }
    return NNPAR_OK;
}

static int write_layer(void *user, const nnpar_value *value, const nnpar_tensor *tensor)
{
    job_state *state = user;
    state->observer_status = simulate_target_tensor(state, value, tensor);
    if (state->observer_status == NNPAR_OK) {
        state->observer_status =
            nnpar_dump_writer_add(state->ctx, state->writer, value->name, state->tensor);
    }
    return state->observer_status != NNPAR_OK;
}

static int is_not_conv(void *, const nnpar_value *value)
{
    return !np_node_is_op(value->producer, "Conv");
}

static nnpar_status write_layers(job_state *state)
{
    nnpar_session_options options = {
        .size = sizeof options, .observe = write_layer, .wants = is_not_conv, .user = state};
    FREE_AND_RESET(nnpar_session_free, state->session);
    NP_TRY(nnpar_session_new(state->ctx, state->graph, &options, &state->session));
    nnpar_status status = nnpar_session_run(state->ctx, state->session, state->feed);
    return status == NNPAR_CALLBACK_FAILED ? state->observer_status : status;
}

static nnpar_status fill_writer(job_state *state, bool with_layers)
{
    NP_TRY(nnpar_dump_writer_new(state->ctx, fixture_get_path(state->f, state->dump_name),
                                 &state->writer));
    NP_TRY(nnpar_dump_writer_add(state->ctx, state->writer, "input",
                                 nnpar_feed_get(state->feed, "input")));
    NP_TRY(with_layers ? write_layers(state) : NNPAR_OK);
    return nnpar_dump_writer_commit(state->ctx, state->writer);
}

static nnpar_status write_dump(job_state *state, const char *name, bool with_layers)
{
    state->dump_name = name;
    nnpar_status status = fill_writer(state, with_layers);
    FREE_AND_RESET(nnpar_dump_writer_free, state->writer);
    assert_int_equal(fixture_count_files(state->f), status == NNPAR_OK); /* the write is atomic */
    return status;
}

static nnpar_status write_npy(job_state *state)
{
    return write_dump(state, "input.npy", false);
}

static nnpar_status write_npz(job_state *state)
{
    return write_dump(state, "dump.npz", true);
}

static nnpar_status write_directory(job_state *state)
{
    return write_dump(state, "dump", true);
}

static nnpar_status write_faulty_dump(job_state *state)
{
    state->faulty = true;
    return write_npz(state);
}

static nnpar_status write_float16_nhwc_dump(job_state *state)
{
    state->is_float16_nhwc = true;
    return write_faulty_dump(state);
}

static nnpar_status write_pb(job_state *state)
{
    proto tensor = proto_make_tensor("t", NNPAR_INT4, 2);
    proto_append_bytes(&tensor, 9, "\x7F", 1);
    state->dump_name = "t.pb";
    fixture_write_file(state->f, state->dump_name, tensor.bytes, tensor.size);
    return NNPAR_OK;
}

static const unsigned report_formats[] = {0, NNPAR_REPORT_FULL, NNPAR_REPORT_JSON};

/* Renders the latest result in each report format. */
static nnpar_status render_reports(job_state *state)
{
    nnpar_context *ctx = state->ctx;
    for (size_t i = 0; i < NP_COUNT(report_formats); i++) {
        unsigned format = report_formats[i];
        char *text;
        nnpar_status status;
        if (state->comparison) {
            status = nnpar_report_comparison(ctx, state->comparison, format, &text);
        } else if (state->dump) {
            status = nnpar_report_dump(ctx, state->dump, format, &text);
        } else if (state->session) {
            status = nnpar_report_run(ctx, state->session, (double[]){0.5, 0.25}, 2, format, &text);
        } else {
            status = nnpar_report_graph(ctx, state->shapes, format, &text);
        }
        NP_TRY(digest_report(state, status, &text));
    }
    return NNPAR_OK;
}

static nnpar_status save_report(job_state *state)
{
    nnpar_status status =
        nnpar_report_save(state->ctx, "text", fixture_get_path(state->f, "report.txt"));
    assert_int_equal(fixture_count_files(state->f), status == NNPAR_OK);
    return status;
}

static nnpar_status compare_with_budget(job_state *state, double seconds)
{
    FREE_AND_RESET(nnpar_comparison_free, state->comparison);

    nnpar_compare_options options = {sizeof options, .seconds = seconds};
    NP_TRY(nnpar_compare(state->ctx, state->feed, state->dump, &options, &state->comparison));
    assert_int_equal(nnpar_comparison_verdict(state->comparison),
                     state->faulty ? NNPAR_VERDICT_DIVERGED : NNPAR_VERDICT_MATCH);
    char *text;
    return digest_report(
        state, nnpar_report_comparison(state->ctx, state->comparison, NNPAR_REPORT_JSON, &text),
        &text);
}

/* The jobs that prove a cause cover the search, on a smaller model. */
static nnpar_status compare_dump(job_state *state)
{
    return compare_with_budget(state, -1);
}

static nnpar_status compare_with_heatmaps(job_state *state)
{
    static const unsigned formats[] = {NNPAR_REPORT_HTML, NNPAR_REPORT_HTML | NNPAR_REPORT_NO_DATA,
                                       NNPAR_REPORT_JUNIT};
    nnpar_compare_options options = {sizeof options, .seconds = -1, .keep_pictures = 1};
    FREE_AND_RESET(nnpar_comparison_free, state->comparison);
    NP_TRY(nnpar_compare(state->ctx, state->feed, state->dump, &options, &state->comparison));
    for (size_t i = 0; i < NP_COUNT(formats); i++) {
        char *text;
        NP_TRY(digest_report(
            state, nnpar_report_comparison(state->ctx, state->comparison, formats[i], &text),
            &text));
    }
    return NNPAR_OK;
}

/* The layers are small because every replay allocates. */
static nnpar_status build_small_graph(job_state *state)
{
    nnpar_builder *builder = begin_graph(state->ctx, DIMS(1, 2, 8, 8));
    const float values[] = {1, -2, 0.5F, 3};
    nnpar_tensor *weights = make_float_tensor(state->ctx, DIMS(2, 2, 1, 1), values);
    assert_succeeds(state->ctx, nnpar_builder_add_constant(state->ctx, builder, "w", weights));
    nnpar_tensor_free(weights);
    const char *last = "x";
    static const char *const names[] = {"a", "b", "c", "d", "e", "f", "g", "h"};
    for (size_t i = 0; state->input_path && i < NP_COUNT(names); last = names[i++]) {
        add_graph_node(state->ctx, builder, "Neg", last, names[i]);
    }
    add_graph_node(state->ctx, builder, "Conv", state->input_path ? "h w" : "x w", "mixed");
    add_graph_node(state->ctx, builder, "Abs", "mixed", "y");
    state->graph = finish_graph(state->ctx, builder, "y");
    return NNPAR_OK;
}

/* Writes a dump whose first output channel is twice the reference. */
static nnpar_status write_doubled_output(job_state *state)
{
    NP_TRY(nnpar_session_new(state->ctx, state->graph, nullptr, &state->session));
    NP_TRY(nnpar_session_run(state->ctx, state->session, state->feed));
    const nnpar_tensor *y = nnpar_session_result(state->session, "y");
    state->tensor = make_float_tensor(state->ctx, DIMS(1, 2, 8, 8), y->data);
    for (size_t i = 0; i < y->count / 2; i++) {
        ((float *)state->tensor->data)[i] *= 2;
    }
    state->faulty = true;
    state->dump_name = "dump.npz";
    NP_TRY(nnpar_dump_writer_new(state->ctx, fixture_get_path(state->f, state->dump_name),
                                 &state->writer));
    nnpar_status status = nnpar_dump_writer_add(state->ctx, state->writer, "y", state->tensor);
    status = status == NNPAR_OK ? nnpar_dump_writer_commit(state->ctx, state->writer) : status;
    FREE_AND_RESET(nnpar_dump_writer_free, state->writer);
    return status;
}

static nnpar_status feed_sine_values(job_state *state)
{
    NP_TRY(create_feed(state));
    nnpar_tensor *x = make_float_tensor(state->ctx, DIMS(1, 2, 8, 8), nullptr);
    for (size_t i = 0; i < x->count; i++) {
        ((float *)x->data)[i] = sinf((float)(i * i));
    }
    nnpar_status status = nnpar_feed_set(state->ctx, state->feed, nullptr, x);
    nnpar_tensor_free(x);
    return status;
}

static nnpar_status prove_cause(job_state *state)
{
    NP_TRY(compare_with_budget(state, 0));
    assert_string_equal(nnpar_comparison_finding(state->comparison, 0)->cause, "conv.weights");
    return NNPAR_OK;
}

static const job jobs[] = {
    {"feed from a file", HEADS, {load_graph, synthesize_feed, write_npz, load_feed}},
    {"feed from a dump", HEADS, {load_graph, synthesize_feed, write_npy, open_dump, fill_feed}},
    {"write .npy", HEADS, {load_graph, synthesize_feed, write_npy}},
    {"write .npz", HEADS, {load_graph, synthesize_feed, write_npz}},
    {"write a directory", HEADS, {load_graph, synthesize_feed, write_directory}},
    {"read .npy", HEADS, {load_graph, synthesize_feed, write_npy, read_dump}},
    {"read .npz", HEADS, {load_graph, synthesize_feed, write_npz, read_dump}},
    {"read a compressed .npz", COMPRESSED_DUMP, {read_dump}},
    {"read .pb", nullptr, {write_pb, read_dump}},
    {"read a directory", HEADS, {load_graph, synthesize_feed, write_directory, read_dump}},
    {"compare a match", HEADS, {load_graph, synthesize_feed, write_npz, open_dump, compare_dump}},
    {"compare a fault",
     HEADS,
     {load_graph, synthesize_feed, write_faulty_dump, open_dump, compare_dump}},
    {"compare NHWC float16",
     HEADS,
     {load_graph, synthesize_feed, write_float16_nhwc_dump, open_dump, compare_dump}},
    {"prove a cause",
     nullptr,
     {build_small_graph, feed_sine_values, write_doubled_output, open_dump, prove_cause}},
    {"rank causes",
     "a long region",
     {build_small_graph, feed_sine_values, write_doubled_output, open_dump, prove_cause}},
    {"report a graph", HEADS, {load_graph, infer_shapes, render_reports}},
    {"report an unsupported operator", nullptr, {parse_graph, infer_shapes, render_reports}},
    {"report a run", HEADS, {load_graph, feed_zeros, run_fast_tier, render_reports}},
    {"report a dump", HEADS, {load_graph, synthesize_feed, write_npy, open_dump, render_reports}},
    {"report a comparison",
     HEADS,
     {load_graph, synthesize_feed, write_faulty_dump, open_dump, compare_dump, render_reports}},
    {"report with heatmaps",
     HEADS,
     {load_graph, synthesize_feed, write_faulty_dump, open_dump, compare_with_heatmaps}},
    {"save a report", nullptr, {save_report}},
};

int main(void)
{
    return run_allocation_tests(jobs, NP_COUNT(jobs));
}

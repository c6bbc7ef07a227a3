/* Fails each allocation of loading, running and transforming graphs. */
#include "allocation_job.h"
#include "graph/graph.h"

#include <nnparity/formats.h>

/* Uses state->graph as a subgraph attribute. */
static nnpar_status build_node(job_state *state, const char *output)
{
    nnpar_context *ctx = state->ctx;
    const char *inputs[] = {"x", "w"};
    NP_TRY(nnpar_builder_add_node(ctx, state->builder, "Odd", nullptr, inputs, 2, &output, 1));
    NP_TRY(nnpar_builder_set_domain(ctx, state->builder, "com.example", 1));
    NP_TRY(nnpar_builder_set_int(ctx, state->builder, "whole", 1));
    NP_TRY(nnpar_builder_set_float(ctx, state->builder, "real", 1));
    NP_TRY(nnpar_builder_set_string(ctx, state->builder, "text", "one"));
    NP_TRY(nnpar_builder_set_ints(ctx, state->builder, "wholes", (int64_t[]){1, 2}, 2));
    NP_TRY(nnpar_builder_set_floats(ctx, state->builder, "reals", (float[]){1, 2}, 2));
    NP_TRY(nnpar_builder_set_strings(ctx, state->builder, "texts", inputs, 2));
    NP_TRY(nnpar_builder_set_tensor(ctx, state->builder, "table", state->tensor));
    return nnpar_builder_set_graph(ctx, state->builder, "body", state->graph);
}

static nnpar_status build_graph(job_state *state)
{
    nnpar_context *ctx = state->ctx;
    FREE_AND_RESET(nnpar_builder_free, state->builder);
    FREE_AND_RESET(nnpar_tensor_free, state->tensor);
    NP_TRY(nnpar_tensor_new(ctx, NNPAR_FLOAT32, DIMS(2), (float[]){1, 2}, &state->tensor));
    NP_TRY(nnpar_builder_new(ctx, "built", 17, &state->builder));
    NP_TRY(nnpar_builder_add_input(ctx, state->builder, "x", NNPAR_FLOAT32, DIMS(-1, 2),
                                   (const char *[]){"batch", nullptr}));
    NP_TRY(nnpar_builder_add_constant(ctx, state->builder, "w", state->tensor));
    for (char name[] = "a"; name[0] < 'g'; name[0]++) {
        NP_TRY(build_node(state, name));
        NP_TRY(nnpar_builder_add_output(ctx, state->builder, name));
    }
    nnpar_graph *built;
    NP_TRY(nnpar_builder_finish(ctx, state->builder, &built));
    nnpar_graph_free(state->graph);
    state->graph = built;
    digest_graph(state, state->graph);
    return NNPAR_OK;
}

static nnpar_status feed_image(job_state *state)
{
    NP_TRY(create_feed(state));
    FREE_AND_RESET(nnpar_tensor_free, state->tensor);
    nnpar_input_spec input = {sizeof input};
    NP_TRY(nnpar_feed_describe(state->ctx, state->feed, nullptr, &input));
    NP_TRY(nnpar_picture_load(state->ctx, CASES "text_scenes/sign_0.png", &input, nullptr,
                              &state->tensor));
    return digest_input(state, nnpar_feed_set(state->ctx, state->feed, nullptr, state->tensor));
}

static nnpar_status feed_raw_bytes(job_state *state)
{
    static const uint8_t bytes[64 * 64] = {1, 2, 3};
    const char *path = fixture_write_file(state->f, "x.bin", bytes, sizeof bytes);
    NP_TRY(create_feed(state));
    return digest_input(state, nnpar_feed_load(state->ctx, state->feed, nullptr, path));
}

static nnpar_status start_threads(job_state *state)
{
    return nnpar_context_set_threads(state->ctx, 2);
}

static nnpar_status run_exact_tier(job_state *state)
{
    return run_tier(state, NNPAR_TIER_EXACT);
}

/* Digests a pass's output graph and notes, then frees the graph. */
static nnpar_status digest_pass(job_state *state, nnpar_status status, nnpar_graph **result)
{
    assert_int_equal(status == NNPAR_OK, *result != nullptr);
    if (*result) {
        digest_graph(state, *result);
    }
    for (size_t i = 0; *result && i < nnpar_graph_note_count(*result); i++) {
        const char *text = nnpar_graph_note(*result, i)->text;
        digest_bytes(state, text, strlen(text));
    }
    nnpar_graph_free(*result);
    return status;
}

static nnpar_status set_shapes(job_state *state)
{
    nnpar_graph *result;
    NP_TRY(create_feed(state));
    NP_TRY(nnpar_feed_set_shape(state->ctx, state->feed, "input", DIMS(2, 1, 64, 64)));
    return digest_pass(state, nnpar_pass_set_shapes(state->ctx, state->feed, &result), &result);
}

static nnpar_status fold_constants(job_state *state)
{
    nnpar_graph *result;
    return digest_pass(state, nnpar_pass_fold(state->ctx, state->graph, &result), &result);
}

/* The other outputs bypass this cut. */
static nnpar_status cut_graph(job_state *state)
{
    nnpar_graph *part;
    nnpar_graph *remainder_graph;
    const char *start = state->graph->nodes[1]->name;
    const char *end = state->graph->outputs[0].value->name;
    nnpar_cut_options options = {sizeof options, &start, 1, &end, 1};
    nnpar_status status =
        nnpar_pass_cut(state->ctx, state->graph, &options, &part, &remainder_graph);
    (void)digest_pass(state, status, &remainder_graph);
    return digest_pass(state, status, &part);
}

static nnpar_status expose_tensors(job_state *state)
{
    nnpar_graph *result;
    return digest_pass(state, nnpar_pass_expose(state->ctx, state->graph, nullptr, 0, &result),
                       &result);
}

static nnpar_status convert_to_channels_last(job_state *state)
{
    nnpar_graph *result;
    return digest_pass(
        state, nnpar_pass_layout(state->ctx, state->graph, NNPAR_CHANNELS_LAST, &result), &result);
}

static const job jobs[] = {
    {"parse", nullptr, {parse_graph}},
    {"load with external data", CASES "squeeze_heads_external.onnx", {load_graph}},
    {"import a quantized .tflite", "test/data/fuzz/tflite/accepted-conv_int8", {load_graph}},
    {"import a .tflite with a body", "test/data/fuzz/tflite/accepted-lstm", {load_graph}},
    {"build", nullptr, {parse_graph, build_graph}},
    {"infer a dynamic batch", HEADS, {load_graph, infer_shapes}},
    {"infer shape arithmetic", CASES "tile_insseg.onnx", {load_graph, infer_shapes}},
    {"infer an unknown operator", nullptr, {parse_graph, infer_shapes}},
    {"synthesize", HEADS, {load_graph, synthesize_feed}},
    {"feed with warnings", HEADS, {load_graph, feed_zeros}},
    {"feed an image", HEADS, {load_graph, feed_image}},
    {"feed raw bytes", HEADS, {load_graph, feed_raw_bytes}},
    {"start threads", nullptr, {start_threads}},
    {"run", HEADS, {load_graph, feed_zeros, run_fast_tier}},
    {"run exactly", HEADS, {load_graph, synthesize_feed, run_exact_tier}},
    {"run on threads",
     CASES "upscale.onnx",
     {start_threads, load_graph, synthesize_feed, run_fast_tier}},
    {"run a shift-aggregate",
     CASES "resa_small_opset11.onnx",
     {load_graph, synthesize_feed, run_fast_tier}},
    {"load functions and bodies", CONTROL_FLOW, {load_graph}},
    {"run control flow", CONTROL_FLOW, {load_graph, synthesize_feed, run_fast_tier}},
    {"fix shapes", HEADS, {load_graph, set_shapes}},
    {"fold shape arithmetic", CASES "tile_insseg.onnx", {load_graph, fold_constants}},
    {"fold a branch", CONTROL_FLOW, {load_graph, fold_constants}},
    {"cut", HEADS, {load_graph, cut_graph}},
    {"expose", HEADS, {load_graph, expose_tensors}},
    {"move the channels last", HEADS, {load_graph, convert_to_channels_last}},
};

static void context_new_handles_every_allocation_failure(void **)
{
    nnpar_context *ctx = nullptr;
    for (size_t failing_request = 1; !ctx; failing_request++) {
        allocation_tracker tracker = {.failing_request = failing_request};
        nnpar_allocator allocator = make_tracking_allocator(&tracker);
        nnpar_status status = nnpar_context_new(&allocator, &ctx);
        assert_int_equal(status,
                         tracker.request_count < failing_request ? NNPAR_OK : NNPAR_OUT_OF_MEMORY);
        assert_int_equal(ctx != nullptr, status == NNPAR_OK);
        nnpar_context_free(ctx);
        assert_int_equal(tracker.live_bytes, 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(context_new_handles_every_allocation_failure)};
    return cmocka_run_group_tests(tests, nullptr, nullptr) +
           run_allocation_tests(jobs, NP_COUNT(jobs));
}

/* Tests export and the layout pass. test/cli checks the files against other runtimes. */
#include "exec/session.h"
#include "proto_encoder.h"
#include "support.h"

#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static const nnpar_save_options external = {sizeof external, 1};

static nnpar_graph *round_trip_graph(nnpar_context *ctx, nnpar_graph *graph)
{
    void *bytes;
    size_t size;
    assert_succeeds(ctx, nnpar_graph_serialize(ctx, graph, &size, &bytes));
    nnpar_graph_free(graph);
    assert_succeeds(ctx, nnpar_graph_parse(ctx, bytes, size, nullptr, &graph));
    nnpar_memory_free(bytes);
    return graph;
}

static nnpar_graph *load_graph(nnpar_context *ctx, const char *path)
{
    nnpar_graph *graph;
    assert_succeeds(ctx, nnpar_graph_load(ctx, path, &graph));
    return graph;
}

static void assert_same_bytes(np_bytes actual, np_bytes expected)
{
    assert_true(expected.size > 0);
    assert_int_equal(actual.size, expected.size);
    assert_memory_equal(actual.data, expected.data, actual.size);
}

static void round_trip_preserves_unknown_fields(void **state)
{
    nnpar_context *ctx = ((fixture *)*state)->ctx;
    proto file = proto_make_sample_model();
    nnpar_graph *a;
    assert_succeeds(ctx, nnpar_graph_parse(ctx, file.bytes, file.size, nullptr, &a));
    nnpar_graph *b = round_trip_graph(ctx, np_graph_retain(a));
    assert_same_bytes(b->model.extras, a->model.extras);
    assert_same_bytes(b->opsets[1].extras, a->opsets[1].extras);
    assert_same_bytes(b->extras, a->extras);
    assert_same_bytes(nnpar_graph_find_value(b, "w")->initializer_extras,
                      nnpar_graph_find_value(a, "w")->initializer_extras);
    assert_same_bytes(b->inputs[0]->declared->original, a->inputs[0]->declared->original);
    assert_same_bytes(b->nodes[0]->extras, a->nodes[0]->extras);
    assert_same_bytes(b->nodes[0]->attributes[0].extras, a->nodes[0]->attributes[0].extras);
    assert_same_bytes(b->nodes[0]->attributes[3].tensor_extras,
                      a->nodes[0]->attributes[3].tensor_extras);
    nnpar_graph_free(a);
    nnpar_graph_free(b);
}

static void a_built_graph_gets_a_version_and_typed_outputs(void **state)
{
    nnpar_context *ctx = ((fixture *)*state)->ctx;
    nnpar_builder *builder = begin_graph(ctx, DIMS(-1, 3));
    add_graph_node(ctx, builder, "IsNaN", "x", "y");
    nnpar_graph *graph = round_trip_graph(ctx, finish_graph(ctx, builder, "y"));
    const np_declaration *y = graph->outputs[0].declared;
    assert_int_equal(graph->model.ir_version, 8); /* ONNX 1.12 introduced opset 17 */
    assert_int_equal(y->dtype, NNPAR_BOOL);
    assert_int_equal(y->shape.rank, 2);
    assert_string_equal(y->dim_names[0], "batch");
    assert_int_equal(y->shape.dims[1], 3);
    nnpar_graph_free(graph);
}

static void saving_copies_no_weights(void **state)
{
    constexpr int64_t ELEMENT_COUNT = 1 << 20;
    fixture *f = *state;
    nnpar_builder *builder = begin_graph(f->ctx, DIMS(1));
    nnpar_tensor *weights = make_float_tensor(f->ctx, DIMS(ELEMENT_COUNT), nullptr);
    assert_succeeds(f->ctx, nnpar_builder_add_constant(f->ctx, builder, "w", weights));
    add_graph_node(f->ctx, builder, "Add", "x w", "y");
    nnpar_graph *graph = finish_graph(f->ctx, builder, "y");
    size_t before = reset_peak_bytes(&f->tracker);
    assert_succeeds(f->ctx,
                    nnpar_graph_save(f->ctx, graph, fixture_get_path(f, "a.onnx"), nullptr));
    assert_succeeds(f->ctx,
                    nnpar_graph_save(f->ctx, graph, fixture_get_path(f, "b.onnx"), &external));
    assert_true(f->tracker.peak_bytes - before < ELEMENT_COUNT * sizeof(float) / 8);
    assert_int_equal(fixture_count_files(f), 3);
    nnpar_tensor_free(weights);
    nnpar_graph_free(graph);
}

static void failed_data_write_preserves_existing_model(void **state)
{
    fixture *f = *state;
    nnpar_graph *graph = load_graph(f->ctx, CASES "resa_small_opset13.onnx");
    assert_int_equal(mkdir(fixture_get_path(f, "m.onnx.data"), 0700), 0);
    const char *path = fixture_write_file(f, "m.onnx", "old", 3);
    assert_fails(f->ctx, nnpar_graph_save(f->ctx, graph, path, &external), NNPAR_IO_ERROR,
                 "m.onnx.data");
    struct stat after;
    assert_int_equal(stat(path, &after), 0);
    assert_int_equal(after.st_size, 3);
    assert_int_equal(remove(fixture_get_path(f, "m.onnx.data")), 0);
    assert_int_equal(fixture_count_files(f), 1);
    nnpar_graph_free(graph);
}

static void weights_are_not_written_through_a_link(void **state)
{
    fixture *f = *state;
    nnpar_graph *graph = load_graph(f->ctx, CASES "resa_small_opset13.onnx");
    fixture_write_file(f, "link_target", "old", 3);
    assert_int_equal(symlink("link_target", fixture_get_path(f, "m.onnx.data")), 0);
    assert_fails(f->ctx, nnpar_graph_save(f->ctx, graph, fixture_get_path(f, "m.onnx"), &external),
                 NNPAR_IO_ERROR, "m.onnx.data is a link");
    struct stat after;
    assert_int_equal(stat(fixture_get_path(f, "link_target"), &after), 0);
    assert_int_equal(after.st_size, 3);
    assert_int_equal(fixture_count_files(f), 2);
    nnpar_graph_free(graph);
}

/* Fails each allocation of the pass and the export in turn. */
static void allocation_failure_leaves_no_partial_files(void **state)
{
    fixture *f = *state;
    nnpar_graph *graph = load_graph(f->ctx, CASES "squeeze_heads.onnx");
    const char *path = fixture_get_path(f, "m.onnx");
    f->ctx->unpooled_arenas = true;
    size_t failure_index = 0;
    do {
        fixture_clear_directory(f);
        f->tracker.failing_request = f->tracker.request_count + ++failure_index;
        nnpar_graph *nhwc_graph;
        nnpar_status status = nnpar_pass_layout(f->ctx, graph, NNPAR_CHANNELS_LAST, &nhwc_graph);
        if (status == NNPAR_OK) {
            status = nnpar_graph_save(f->ctx, nhwc_graph, path, &external);
        }
        nnpar_graph_free(nhwc_graph);
        assert_true(status == NNPAR_OK || status == NNPAR_OUT_OF_MEMORY);
        assert_int_equal(fixture_count_files(f), status == NNPAR_OK ? 2 : 0);
    } while (f->tracker.request_count >= f->tracker.failing_request);
    assert_true(failure_index > 100);
    nnpar_graph_free(graph);
}

/* The constants share one tensor, so only the serialized size exceeds 2 GiB. */
static void a_model_too_large_for_one_file_is_converted_and_checked(void **state)
{
    nnpar_context *ctx = ((fixture *)*state)->ctx;
    nnpar_builder *builder = begin_graph(ctx, DIMS(4));
    nnpar_tensor *weights = make_float_tensor(ctx, DIMS(1 << 20), nullptr);
    for (int i = 0; i < 520; i++) {
        char name[16];
        snprintf(name, sizeof name, "w%d", i);
        assert_succeeds(ctx, nnpar_builder_add_constant(ctx, builder, name, weights));
    }
    add_graph_node(ctx, builder, "Sin", "x", "y");
    nnpar_graph *graph = finish_graph(ctx, builder, "y");
    nnpar_feed *feed =
        make_single_input_feed(ctx, graph, "x", make_float_tensor(ctx, DIMS(4), nullptr));
    nnpar_conversion *conversion;
    assert_succeeds(ctx, nnpar_convert(ctx, feed, nullptr, &conversion));
    assert_int_equal(nnpar_conversion_equivalence(conversion), NNPAR_EQUIVALENT);
    size_t size;
    void *bytes;
    assert_fails(ctx, nnpar_graph_serialize(ctx, nnpar_conversion_graph(conversion), &size, &bytes),
                 NNPAR_UNSUPPORTED, "2 GiB");
    nnpar_conversion_free(conversion);
    nnpar_feed_free(feed);
    nnpar_graph_free(graph);
    nnpar_tensor_free(weights);
}

static size_t count_fused_shift_aggregates(nnpar_context *ctx, const nnpar_graph *graph)
{
    const nnpar_value *input = nnpar_graph_input(graph, 0);
    const np_shape *shape = &input->declared->shape;
    nnpar_feed *feed = make_single_input_feed(ctx, graph, input->name,
                                              make_float_tensor(ctx, 4, shape->dims, nullptr));
    nnpar_session *session;
    assert_succeeds(ctx, nnpar_session_new(ctx, graph, nullptr, &session));
    assert_succeeds(ctx, nnpar_session_run(ctx, session, feed));
    size_t count = 0;
    for (size_t i = 0; i < session->plan.step_count; i++) {
        const np_fusion *fusion = session->plan.steps[i].fusion;
        count += fusion && fusion->aggregate.conv;
        assert_null(session->plan.steps[i].node->function);
    }
    nnpar_session_free(session);
    nnpar_feed_free(feed);
    return count;
}

static void an_exported_nhwc_model_runs_natively_and_fused(void **state)
{
    static const char *const paths[] = {CASES "resa_small_opset11.onnx",
                                        CASES "resa_small_opset13.onnx"};
    nnpar_context *ctx = ((fixture *)*state)->ctx;
    for (size_t i = 0; i < NP_COUNT(paths); i++) {
        nnpar_graph *nchw_graph = load_graph(ctx, paths[i]);
        nnpar_graph *nhwc_graph;
        assert_succeeds(ctx, nnpar_pass_layout(ctx, nchw_graph, NNPAR_CHANNELS_LAST, &nhwc_graph));
        nhwc_graph = round_trip_graph(ctx, nhwc_graph);
        size_t expected = count_fused_shift_aggregates(ctx, nchw_graph);
        assert_true(expected > 0);
        assert_int_equal(count_fused_shift_aggregates(ctx, nhwc_graph), expected);
        nnpar_graph_free(nchw_graph);
        nnpar_graph_free(nhwc_graph);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(round_trip_preserves_unknown_fields),
        FIXTURE_TEST(a_built_graph_gets_a_version_and_typed_outputs),
        FIXTURE_TEST(saving_copies_no_weights),
        FIXTURE_TEST(failed_data_write_preserves_existing_model),
        FIXTURE_TEST(weights_are_not_written_through_a_link),
        FIXTURE_TEST(allocation_failure_leaves_no_partial_files),
        FIXTURE_TEST(a_model_too_large_for_one_file_is_converted_and_checked),
        FIXTURE_TEST(an_exported_nhwc_model_runs_natively_and_fused),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}

/* Tests graph construction, graph accessors and shape inference. */
#include "support.h"

static const char *get_node_name(const nnpar_graph *graph, size_t index)
{
    return nnpar_node_name(nnpar_graph_node(graph, index));
}

static void sorts_and_connects_nodes(void **state)
{
    nnpar_context *ctx = ((fixture *)*state)->ctx;
    nnpar_builder *builder = begin_graph(ctx, DIMS(2));
    add_graph_node(ctx, builder, "Mul", "sum sum", "y");
    add_graph_node(ctx, builder, "Add", "x one", "sum");
    add_scalar_constant(ctx, builder, "one", 1);
    nnpar_graph *graph = finish_graph(ctx, builder, "y");
    assert_int_equal(nnpar_graph_opset(graph, ""), 17);
    assert_int_equal(nnpar_graph_node_count(graph), 2);
    assert_int_equal(nnpar_graph_value_count(graph), 4);
    assert_string_equal(get_node_name(graph, 0), "sum");
    assert_string_equal(get_node_name(graph, 1), "y");
    const nnpar_node *add = nnpar_graph_node(graph, 0);
    const nnpar_value *sum = nnpar_graph_find_value(graph, "sum");
    assert_ptr_equal(nnpar_node_input(add, 0), nnpar_graph_input(graph, 0));
    assert_ptr_equal(nnpar_node_output(add, 0), sum);
    assert_ptr_equal(nnpar_value_producer(sum), add);
    assert_int_equal(nnpar_value_consumer_count(sum), 2);
    assert_ptr_equal(nnpar_value_consumer(sum, 1), nnpar_graph_node(graph, 1));
    assert_floats_equal(nnpar_value_initializer(nnpar_node_input(add, 1)), FLOATS(1));
    assert_null(nnpar_value_initializer(sum));
    assert_null(nnpar_value_producer(nnpar_graph_input(graph, 0)));
    nnpar_graph_free(graph);
}

static void accessors_return_null_out_of_range(void **state)
{
    nnpar_graph *graph = build_negation_chain(((fixture *)*state)->ctx, 1, 2);
    const nnpar_node *node = nnpar_graph_node(graph, 0);
    assert_null(nnpar_graph_input(graph, 1));
    assert_null(nnpar_graph_output(graph, 1));
    assert_null(nnpar_graph_node(graph, 1));
    assert_null(nnpar_graph_value(graph, 2));
    assert_null(nnpar_graph_find_value(graph, "absent"));
    assert_null(nnpar_node_input(node, 1));
    assert_null(nnpar_node_output(node, 1));
    assert_null(nnpar_node_attribute(node, 0));
    assert_null(nnpar_node_find_attribute(node, "absent"));
    assert_null(nnpar_value_consumer(nnpar_graph_input(graph, 0), 1));
    nnpar_graph_free(graph);
}

static void copies_attributes(void **state)
{
    nnpar_context *ctx = ((fixture *)*state)->ctx;
    nnpar_builder *builder = begin_graph(ctx, DIMS(2));
    add_graph_node(ctx, builder, "Odd", "x", "y");
    int64_t integers[] = {3, -4};
    char text[] = "text";
    assert_succeeds(ctx, nnpar_builder_set_domain(ctx, builder, "com.example", 2));
    assert_succeeds(ctx, nnpar_builder_set_ints(ctx, builder, "wholes", integers, 2));
    assert_succeeds(ctx, nnpar_builder_set_string(ctx, builder, text, text));
    assert_succeeds(ctx, nnpar_builder_set_float(ctx, builder, "real", 0.5F));
    integers[1] = 0;
    text[0] = 'n';
    nnpar_graph *graph = finish_graph(ctx, builder, "y");
    const nnpar_node *node = nnpar_graph_node(graph, 0);
    assert_int_equal(nnpar_graph_opset(graph, nnpar_node_domain(node)), 2);
    const nnpar_attribute *list = nnpar_node_attribute(node, 0);
    assert_string_equal(nnpar_attribute_name(list), "wholes");
    assert_int_equal(nnpar_attribute_count(list), 2);
    assert_int_equal(nnpar_attribute_ints(list)[1], -4);
    assert_null(nnpar_attribute_floats(list));
    assert_null(nnpar_attribute_string(list, 0, nullptr));
    assert_null(nnpar_attribute_tensor(list));
    assert_null(nnpar_attribute_graph(list));
    assert_string_equal(nnpar_attribute_string(nnpar_node_find_attribute(node, "text"), 0, nullptr),
                        "text");
    assert_true(*nnpar_attribute_floats(nnpar_node_find_attribute(node, "real")) == 0.5F);
    nnpar_graph_free(graph);
}

static void sorts_node_after_subgraph_captures(void **state)
{
    nnpar_context *ctx = ((fixture *)*state)->ctx;
    nnpar_builder *builder;
    nnpar_graph *body;
    assert_succeeds(ctx, nnpar_builder_new(ctx, "body", 17, &builder));
    add_graph_node(ctx, builder, "Relu", "outer", "inner");
    assert_succeeds(ctx, nnpar_builder_add_output(ctx, builder, "inner"));
    assert_succeeds(ctx, nnpar_builder_finish_subgraph(ctx, builder, &body));
    nnpar_builder_free(builder);
    builder = begin_graph(ctx, DIMS(1));
    add_graph_node(ctx, builder, "If", "x", "y");
    assert_succeeds(ctx, nnpar_builder_set_graph(ctx, builder, "then_branch", body));
    nnpar_graph_free(body);
    add_graph_node(ctx, builder, "Neg", "x", "outer");
    nnpar_graph *graph = finish_graph(ctx, builder, "y");
    assert_string_equal(get_node_name(graph, 0), "outer");
    const nnpar_node *branching = nnpar_graph_node(graph, 1);
    assert_int_equal(nnpar_node_input_count(branching), 1);
    assert_string_equal(get_node_name(nnpar_attribute_graph(nnpar_node_attribute(branching, 0)), 0),
                        "inner");
    nnpar_graph_free(graph);
}

static void rejects_malformed_graphs(void **state)
{
    /* The input of the node that produces y, and the expected message substring. */
    static const char *const rows[][2] = {
        {"nowhere", "tensor 'nowhere' is undefined"}, {"y", "cycle"}, {"later", "cycle"}};
    nnpar_context *ctx = ((fixture *)*state)->ctx;
    for (size_t i = 0; i < NP_COUNT(rows); i++) {
        nnpar_builder *builder = begin_graph(ctx, DIMS(2));
        add_graph_node(ctx, builder, "Neg", rows[i][0], "y");
        add_graph_node(ctx, builder, "Neg", "y", "later");
        nnpar_graph *graph;
        assert_fails(ctx, nnpar_builder_finish(ctx, builder, &graph), NNPAR_MALFORMED, rows[i][1]);
        assert_null(graph);
        nnpar_builder_free(builder);
    }
}

static void rejects_invalid_calls(void **state)
{
    nnpar_context *ctx = ((fixture *)*state)->ctx;
    const char *name = "x";
    nnpar_builder *builder = begin_graph(ctx, DIMS(2));
    assert_fails(ctx, nnpar_builder_set_int(ctx, builder, "axis", 1), NNPAR_INVALID_ARGUMENT,
                 "cannot set 'axis': builder has no node");
    nnpar_builder_free(builder);
    builder = begin_graph(ctx, DIMS(2));
    assert_fails(ctx, nnpar_builder_add_node(ctx, builder, "Neg", nullptr, &name, 1, &name, 1),
                 NNPAR_MALFORMED, "'x'");
    nnpar_graph *graph;
    assert_fails(ctx, nnpar_builder_finish(ctx, builder, &graph), NNPAR_INVALID_ARGUMENT,
                 "an earlier call on it failed");
    nnpar_builder_free(builder);
}

enum {
    BY_INPUT = -NNPAR_DIM_FROM_INPUT,
    BY_DATA = -NNPAR_DIM_FROM_DATA
};

static void assert_inferred_shape(const nnpar_shapes *shapes, const nnpar_graph *graph,
                                  const char *name, size_t rank, const int64_t *dims)
{
    const nnpar_value *value = nnpar_graph_find_value(graph, name);
    assert_non_null(value);
    assert_int_equal(nnpar_shapes_rank(shapes, value), rank);
    for (size_t axis = 0; axis < rank; axis++) {
        assert_int_equal(nnpar_shapes_dim(shapes, value, axis), NP_MAX(dims[axis], -1));
        assert_int_equal(nnpar_shapes_dim_kind(shapes, value, axis), NP_MAX(-dims[axis], 0));
    }
}

static nnpar_shapes *infer_shapes(nnpar_context *ctx, const nnpar_graph *graph,
                                  const nnpar_feed *feed)
{
    nnpar_shapes *shapes;
    assert_succeeds(ctx, nnpar_shapes_infer(ctx, graph, feed, &shapes));
    return shapes;
}

static void propagates_data_dependent_nms_dimension(void **state)
{
    nnpar_context *ctx = ((fixture *)*state)->ctx;
    nnpar_graph *graph;
    assert_succeeds(ctx, nnpar_graph_load(ctx, CASES "tile_insseg.onnx", &graph));
    nnpar_shapes *shapes = infer_shapes(ctx, graph, nullptr);
    assert_inferred_shape(shapes, graph, "/NonMaxSuppression_output_0", DIMS(BY_DATA, 3));
    assert_inferred_shape(shapes, graph, "dets", DIMS(1, BY_DATA, 5));
    assert_inferred_shape(shapes, graph, "masks", DIMS(1, BY_DATA, 736 / 8, 448 / 8));
    const nnpar_value *fixed = nnpar_graph_find_value(graph, "/Tile_output_0");
    assert_int_equal(nnpar_shapes_rank(shapes, fixed), 4);
    for (size_t axis = 0; axis < 4; axis++) {
        assert_int_equal(nnpar_shapes_dim_kind(shapes, fixed, axis), NNPAR_DIM_FIXED);
    }
    assert_int_equal(nnpar_shapes_dtype(shapes, nnpar_graph_find_value(graph, "labels")),
                     NNPAR_INT64);
    nnpar_shapes_free(shapes);
    nnpar_graph_free(graph);
}

static void propagates_symbolic_batch_until_shape_is_set(void **state)
{
    nnpar_context *ctx = ((fixture *)*state)->ctx;
    nnpar_graph *graph;
    assert_succeeds(ctx, nnpar_graph_load(ctx, CASES "squeeze_heads.onnx", &graph));
    nnpar_shapes *shapes = infer_shapes(ctx, graph, nullptr);
    assert_inferred_shape(shapes, graph, "a", DIMS(BY_INPUT, 16, 16));
    assert_inferred_shape(shapes, graph, "c", DIMS(BY_INPUT, 5));
    assert_string_equal(nnpar_shapes_dim_name(shapes, nnpar_graph_output(graph, 0), 0),
                        "batch_size");
    nnpar_shapes_free(shapes);
    nnpar_feed *feed;
    assert_succeeds(ctx, nnpar_feed_new(ctx, graph, &feed));
    assert_succeeds(ctx, nnpar_feed_set_shape(ctx, feed, nullptr, DIMS(3, 1, 64, 64)));
    shapes = infer_shapes(ctx, graph, feed);
    assert_inferred_shape(shapes, graph, "b", DIMS(3, 8, 16));
    nnpar_shapes_free(shapes);
    nnpar_feed_free(feed);
    nnpar_graph_free(graph);
}

static void distinguishes_three_dimension_kinds_in_one_tensor(void **state)
{
    nnpar_context *ctx = ((fixture *)*state)->ctx;
    nnpar_builder *builder = begin_graph(ctx, DIMS(-1, 3, 4));
    assert_succeeds(ctx,
                    nnpar_builder_add_input(ctx, builder, "times", NNPAR_INT64, DIMS(1), nullptr));
    add_int64_constant(ctx, builder, "known", DIMS(1, 2));
    add_graph_node(ctx, builder, "Concat", "known times", "repeats");
    assert_succeeds(ctx, nnpar_builder_set_int(ctx, builder, "axis", 0));
    add_graph_node(ctx, builder, "Tile", "x repeats", "tiled");
    add_graph_node(ctx, builder, "Shape", "tiled", "shape");
    add_graph_node(ctx, builder, "ConstantOfShape", "shape", "zeros");
    add_graph_node(ctx, builder, "Odd", "zeros", "unknown");
    nnpar_graph *graph = finish_graph(ctx, builder, "unknown");
    nnpar_shapes *shapes = infer_shapes(ctx, graph, nullptr);
    assert_inferred_shape(shapes, graph, "tiled", DIMS(BY_INPUT, 6, BY_DATA));
    assert_inferred_shape(shapes, graph, "zeros", DIMS(BY_INPUT, 6, BY_DATA));
    assert_int_equal(nnpar_shapes_rank(shapes, nnpar_graph_output(graph, 0)), -1);
    assert_int_equal(nnpar_shapes_dtype(shapes, nnpar_graph_output(graph, 0)),
                     NNPAR_DTYPE_UNDEFINED);
    nnpar_shapes_free(shapes);
    nnpar_graph_free(graph);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(sorts_and_connects_nodes),
        FIXTURE_TEST(accessors_return_null_out_of_range),
        FIXTURE_TEST(copies_attributes),
        FIXTURE_TEST(sorts_node_after_subgraph_captures),
        FIXTURE_TEST(rejects_malformed_graphs),
        FIXTURE_TEST(rejects_invalid_calls),
        FIXTURE_TEST(propagates_data_dependent_nms_dimension),
        FIXTURE_TEST(propagates_symbolic_batch_until_shape_is_set),
        FIXTURE_TEST(distinguishes_three_dimension_kinds_in_one_tensor),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}

/* Builds a graph from a toolchain's IR, converts it to channels-last layout, and traverses it. */
#include <nnparity/nnparity.h>

#include <inttypes.h>
#include <stdio.h>

/* The toolchain's IR. A layer's output has the layer's name. */
typedef struct {
    const char *name;
    const char *op;
    const char *inputs[2];
    int64_t axis; /* 0 if the operator has no axis attribute */
} ir_layer;

static const ir_layer network[] = {
    {"mixed", "Conv", {"image", "weights"}, 0},
    {"active", "Relu", {"mixed", NULL}, 0},
    {"joined", "Concat", {"active", "image"}, 1},
    {"scores", "Softmax", {"joined", NULL}, 1},
};
static const int64_t image_dims[] = {1, 3, 8, 16};
static const int64_t weight_dims[] = {2, 3, 1, 1};
static const float weights[] = {1, 0, -1, 0.25F, 0.5F, 0.25F};

static int add_layer(nnpar_context *ctx, nnpar_builder *builder, const ir_layer *layer)
{
    return nnpar_builder_add_node(ctx, builder, layer->op, layer->name, layer->inputs,
                                  layer->inputs[1] ? 2 : 1, &layer->name, 1) ||
           (layer->axis && nnpar_builder_set_int(ctx, builder, "axis", layer->axis));
}

static int build_graph(nnpar_context *ctx, nnpar_graph **out)
{
    nnpar_builder *builder = NULL;
    nnpar_tensor *tensor = NULL;
    int failed =
        nnpar_builder_new(ctx, "network", 17, &builder) ||
        nnpar_builder_add_input(ctx, builder, "image", NNPAR_FLOAT32, 4, image_dims, NULL) ||
        nnpar_tensor_wrap(ctx, NNPAR_FLOAT32, 4, weight_dims, weights, NULL, NULL, &tensor) ||
        nnpar_builder_add_constant(ctx, builder, "weights", tensor);
    for (size_t i = 0; !failed && i < sizeof network / sizeof network[0]; i++) {
        failed = add_layer(ctx, builder, &network[i]);
    }
    failed = failed || nnpar_builder_add_output(ctx, builder, "scores") ||
             nnpar_builder_finish(ctx, builder, out);
    nnpar_tensor_free(tensor);
    nnpar_builder_free(builder);
    return failed;
}

/* A toolchain would generate code here. nnpar_node_source() returns the original layer. */
static void emit_node(const nnpar_node *node, const nnpar_shapes *shapes)
{
    const nnpar_node *source = nnpar_node_source(node);
    const nnpar_attribute *axis = nnpar_node_find_attribute(node, "axis");
    const nnpar_value *output = nnpar_node_output(node, 0);
    printf("%s: %s ", source ? nnpar_node_name(source) : "(added)", nnpar_node_op_type(node));
    for (int i = 0; i < nnpar_shapes_rank(shapes, output); i++) {
        printf("%s%" PRId64, i ? "x" : "", nnpar_shapes_dim(shapes, output, (size_t)i));
    }
    if (axis) {
        printf(" on axis %" PRId64, nnpar_attribute_ints(axis)[0]);
    }
    putchar('\n');
}

int main(void)
{
    nnpar_context *ctx = NULL;
    nnpar_graph *graph = NULL;
    nnpar_graph *nhwc = NULL;
    nnpar_shapes *shapes = NULL;
    int failed = nnpar_context_new(NULL, &ctx) || build_graph(ctx, &graph) ||
                 nnpar_pass_layout(ctx, graph, NNPAR_CHANNELS_LAST, &nhwc) ||
                 nnpar_shapes_infer(ctx, nhwc, NULL, &shapes);
    if (failed) {
        fprintf(stderr, "%s\n", ctx ? nnpar_context_message(ctx) : "out of memory");
    }
    for (size_t i = 0; !failed && i < nnpar_graph_node_count(nhwc); i++) {
        emit_node(nnpar_graph_node(nhwc, i), shapes);
    }

    nnpar_shapes_free(shapes);
    nnpar_graph_free(nhwc);
    nnpar_graph_free(graph);
    nnpar_context_free(ctx);
    return failed;
}

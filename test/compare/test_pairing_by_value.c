/* Tests pairing dumped tensors with graph values by content. */
#include "support.h"

#include <math.h>

constexpr size_t LAYER_COUNT = 4;
constexpr int64_t ELEMENT_COUNT = 32;

static float get_input_element(size_t index)
{
    return sinf((float)(index * index));
}

/* Entries are in reverse layer order. */
static int describe_entry(void *, size_t index, nnpar_dump_entry *entry)
{
    static const char *const names[LAYER_COUNT] = {"p", "q", "r", "s"};
    *entry = (nnpar_dump_entry){entry->size, names[index], NNPAR_FLOAT32, 1, {ELEMENT_COUNT}};
    return 0;
}

/* Simulates a target whose second layer's output is unrelated to its input. */
static int read_layer(void *, size_t index, void *data, size_t bytes)
{
    for (size_t i = 0; i < bytes / sizeof(float); i++) {
        float first = tanhf(get_input_element(i));
        float second = get_input_element(i + ELEMENT_COUNT);
        float layers[LAYER_COUNT] = {cosf(expf(second)), expf(second), second, first};
        ((float *)data)[i] = layers[index];
    }
    return 0;
}

static nnpar_graph *build_chain_graph(nnpar_context *ctx)
{
    nnpar_builder *builder = begin_graph(ctx, DIMS(ELEMENT_COUNT));
    add_graph_node(ctx, builder, "Tanh", "x", "a");
    add_graph_node(ctx, builder, "Sin", "a", "b");
    add_graph_node(ctx, builder, "Exp", "b", "c");
    add_graph_node(ctx, builder, "Cos", "c", "y");
    return finish_graph(ctx, builder, "y");
}

static void pairing_by_value_handles_allocation_failures(void **state)
{
    fixture *f = *state;
    float input[ELEMENT_COUNT];
    for (size_t i = 0; i < ELEMENT_COUNT; i++) {
        input[i] = get_input_element(i);
    }
    nnpar_graph *graph = build_chain_graph(f->ctx);
    nnpar_feed *feed = make_single_input_feed(
        f->ctx, graph, "x", make_float_tensor(f->ctx, DIMS(ELEMENT_COUNT), input));
    nnpar_dump_source source = {sizeof source, nullptr, LAYER_COUNT, describe_entry, read_layer};
    nnpar_dump *dump;
    assert_succeeds(f->ctx, nnpar_dump_open_source(f->ctx, &source, &dump));
    f->ctx->unpooled_arenas = true;
    nnpar_comparison *comparison = nullptr;
    for (size_t failure_index = 1; !comparison; failure_index++) {
        f->tracker.failing_request = f->tracker.request_count + failure_index;
        nnpar_status status = nnpar_compare(f->ctx, feed, dump, nullptr, &comparison);
        assert_int_equal(status, comparison ? NNPAR_OK : NNPAR_OUT_OF_MEMORY);
    }
    f->tracker.failing_request = 0;
    assert_int_equal(nnpar_comparison_finding_count(comparison), 1);
    const nnpar_finding *finding = nnpar_comparison_finding(comparison, 0);
    assert_ptr_equal(finding->output, nnpar_graph_find_value(graph, "b"));
    assert_string_equal(finding->layer->dump_name, "r");
    nnpar_comparison_free(comparison);
    nnpar_dump_free(dump);
    nnpar_feed_free(feed);
    nnpar_graph_free(graph);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(pairing_by_value_handles_allocation_failures),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}

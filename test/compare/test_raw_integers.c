/* Tests comparison with raw integer dumps of unknown signedness. */
#include "core/random.h"
#include "dumps/container/dump.h"
#include "support.h"

#include <math.h>
#include <stdio.h>

constexpr size_t LAYER_COUNT = 4;
constexpr int ELEMENT_COUNT = 4096;

/* A chain of Neg nodes, quantized with a single scale. */
typedef struct {
    nnpar_dtype declared_dtype;
    int bits;
    int zero_point;      /* 0 for signed integers */
    size_t faulty_layer; /* 1-based number of the layer that reverses its elements */
    char name[16];
    float input[ELEMENT_COUNT];
} mock_target;

static int describe_entry(void *user, size_t index, nnpar_dump_entry *entry)
{
    mock_target *t = user;
    snprintf(t->name, sizeof t->name, "v%d", (int)index + 1);
    *entry = (nnpar_dump_entry){entry->size, t->name, t->declared_dtype, 1, {ELEMENT_COUNT}};
    return 0;
}

static double get_scale(const mock_target *t)
{
    return ldexp(2.1, -t->bits);
}

static int read_layer(void *user, size_t index, void *data, size_t bytes)
{
    const mock_target *t = user;
    assert_int_equal(bytes, ELEMENT_COUNT * t->bits / 8);
    for (size_t i = 0; i < ELEMENT_COUNT; i++) {
        double x =
            t->input[t->faulty_layer > 0 && index + 1 >= t->faulty_layer ? ELEMENT_COUNT - 1 - i
                                                                         : i];
        long q = lround((index % 2 ? x : -x) / get_scale(t)) + t->zero_point;
        if (t->bits == 8) {
            ((uint8_t *)data)[i] = (uint8_t)q;
        } else {
            ((uint16_t *)data)[i] = (uint16_t)q;
        }
    }
    return 0;
}

static nnpar_comparison *compare_with_target(nnpar_context *ctx, mock_target *t)
{
    uint64_t seed = 1;
    for (size_t i = 0; i < ELEMENT_COUNT; i++) {
        double minuend = np_draw_uniform(&seed);
        t->input[i] = (float)(minuend - np_draw_uniform(&seed));
    }
    nnpar_graph *graph = build_negation_chain(ctx, LAYER_COUNT, ELEMENT_COUNT);
    nnpar_feed *feed = make_single_input_feed(
        ctx, graph, "x", make_float_tensor(ctx, DIMS(ELEMENT_COUNT), t->input));
    nnpar_dump_source source = {sizeof source, t, LAYER_COUNT, describe_entry, read_layer};
    nnpar_dump *dump;
    nnpar_comparison *result;
    assert_succeeds(ctx, nnpar_dump_open_source(ctx, &source, &dump));
    for (size_t i = 0; i < LAYER_COUNT; i++) {
        dump->items[i].entry.sign_unknown = 1;
    }
    assert_succeeds(ctx, nnpar_compare(ctx, feed, dump, nullptr, &result));
    nnpar_dump_free(dump);
    nnpar_feed_free(feed);
    nnpar_graph_free(graph);
    return result;
}

static const mock_target encodings[] = {
    {NNPAR_UINT8, 8, 0},  {NNPAR_UINT8, 8, 126}, {NNPAR_INT8, 8, 0},
    {NNPAR_INT8, 8, 126}, {NNPAR_UINT16, 16, 0}, {NNPAR_INT16, 16, 32768},
};

static void assert_sign(const nnpar_layer *layer, const mock_target *t)
{
    assert_non_null(strstr(layer->note, "int"));
    assert_int_equal(strstr(layer->note, "uint") != nullptr, t->zero_point > 0);
}

static void detects_signedness(void **state)
{
    nnpar_context *ctx = ((fixture *)*state)->ctx;
    for (size_t i = 0; i < NP_COUNT(encodings); i++) {
        mock_target t = encodings[i];
        nnpar_comparison *result = compare_with_target(ctx, &t);
        assert_int_equal(nnpar_comparison_verdict(result), NNPAR_VERDICT_NOISE);
        const nnpar_layer *last = nnpar_comparison_layer(result, LAYER_COUNT - 1);
        assert_sign(last, &t);
        assert_true(last->accumulated->max_abs < get_scale(&t));
        nnpar_comparison_free(result);
    }
}

static void detects_signedness_at_faulty_layer(void **state)
{
    nnpar_context *ctx = ((fixture *)*state)->ctx;
    for (size_t i = 0; i < NP_COUNT(encodings); i++) {
        mock_target t = encodings[i];
        t.faulty_layer = 2;
        nnpar_comparison *result = compare_with_target(ctx, &t);
        assert_int_equal(nnpar_comparison_finding_count(result), 1);
        const nnpar_finding *finding = nnpar_comparison_finding(result, 0);
        assert_string_equal(nnpar_node_name(finding->node), "v2");
        assert_sign(finding->layer, &t);
        nnpar_comparison_free(result);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(detects_signedness),
        FIXTURE_TEST(detects_signedness_at_faulty_layer),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}

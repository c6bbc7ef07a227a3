/* Tests stage 2: the scheme that a dump's formats and residuals show. */

#include "compare/verdict/inference.h"
#include "graph_notation.h"

#include <math.h>
#include <stdio.h>

static void assert_scheme(void **state, np_format_votes votes, const char *expected)
{
    np_scheme scheme = np_choose_scheme(&votes);
    np_text text = {.ctx = ((fixture *)*state)->ctx};
    np_append_scheme_name(&text, &scheme);
    assert_string_equal(text.data, expected);
    np_free(text.data);
}

#define INTEGERS(count) .formats[NP_FORMAT_INTEGER] = (count)
#define HALVES(count) .formats[NP_FORMAT_FLOAT16] = (count)

static void test_votes_choose_the_scheme(void **state)
{
    static const char int8[] = "int8,per-channel,asymmetric";
    assert_scheme(state, (np_format_votes){.exact = 9}, "fp32");
    assert_scheme(state, (np_format_votes){INTEGERS(9), .eight_bit = 9}, int8);
    assert_scheme(state, (np_format_votes){INTEGERS(9)}, "int16,per-channel,asymmetric");
    assert_scheme(state, (np_format_votes){INTEGERS(9), .eight_bit = 3}, int8);
    assert_scheme(state, (np_format_votes){INTEGERS(9), .eight_bit = 9, .power_of_two = 8},
                  "int8,power-of-two");
    assert_scheme(state, (np_format_votes){.has_aliases = true},
                  "int8,per-channel,asymmetric,dynamic");
    assert_scheme(state, (np_format_votes){HALVES(9), .exact = 1}, "fp16");
    assert_scheme(state, (np_format_votes){.formats[NP_FORMAT_BFLOAT16] = 9}, "bf16");
}

static void test_one_rounded_tensor_among_floats_is_no_scheme(void **state)
{
    assert_scheme(state, (np_format_votes){INTEGERS(1), .eight_bit = 1, .exact = 9}, "fp32");
    assert_scheme(state, (np_format_votes){HALVES(1), .inexact = 9}, "fp32");
}

static void test_lattice_of_halves_is_float16(void **state)
{
    np_format_votes votes = {INTEGERS(5), HALVES(50), .eight_bit = 5, .ambiguous = 5};
    assert_scheme(state, votes, "fp16");
    votes.formats[NP_FORMAT_FLOAT16] = 1; /* integers that were saved as float16 */
    assert_scheme(state, votes, "int8,per-channel,asymmetric");
}

constexpr size_t LAYER_COUNT = 4;
constexpr size_t WIDTH = 32;
constexpr size_t ROW_COUNT = 64;

static const char graph_text[] =
    "x input 64,32; w0 noise 32,32 1 .5 .2; w1 noise 32,32; w2 noise 32,32; w3 noise 32,32;"
    "v0 MatMul x w0; v1 MatMul v0 w1; v2 MatMul v1 w2; v3 MatMul v2 w3; v3 output";

/* A target that computes the graph above, with symmetric quantizers. 0 bits means float32. */
typedef struct {
    int weight_bits[LAYER_COUNT];
    bool per_channel;
    int activation_bits;
    float gain_error; /* of layer 2 */
    float layers[LAYER_COUNT][ROW_COUNT * WIDTH];
    char name[8];
} mock_target;

static void quantize_values(float *values, size_t count, size_t stride, int bits)
{
    float max = 0;
    for (size_t i = 0; i < count; i++) {
        max = fmaxf(max, fabsf(values[i * stride]));
    }
    float scale = max / (ldexpf(1, bits - 1) - 1);
    for (size_t i = 0; i < count && bits > 0; i++) {
        values[i * stride] = scale * rintf(values[i * stride] / scale);
    }
}

static void run_target(const nnpar_graph *graph, const float *input, mock_target *target)
{
    for (size_t layer = 0; layer < LAYER_COUNT; input = target->layers[layer++]) {
        float weights[WIDTH * WIDTH];
        memcpy(weights, nnpar_value_initializer(graph->nodes[layer]->inputs[1])->data,
               sizeof weights);
        size_t group_count = target->per_channel ? WIDTH : 1;
        for (size_t group = 0; group < group_count; group++) {
            quantize_values(weights + group, WIDTH * WIDTH / group_count, group_count,
                            target->weight_bits[layer]);
        }
        for (size_t i = 0; i < ROW_COUNT * WIDTH; i++) {
            float sum = 0;
            for (size_t k = 0; k < WIDTH; k++) {
                sum += input[i / WIDTH * WIDTH + k] * weights[k * WIDTH + i % WIDTH];
            }
            target->layers[layer][i] = layer == 2 ? sum * (1 + target->gain_error) : sum;
        }
        quantize_values(target->layers[layer], ROW_COUNT * WIDTH, 1, target->activation_bits);
    }
}

static int describe_entry(void *user, size_t index, nnpar_dump_entry *entry)
{
    mock_target *target = user;
    snprintf(target->name, sizeof target->name, "v%c", (char)('0' + index));
    *entry = (nnpar_dump_entry){entry->size, target->name, NNPAR_FLOAT32, 2, {ROW_COUNT, WIDTH}};
    return 0;
}

static int read_layer(void *user, size_t index, void *data, size_t byte_count)
{
    memcpy(data, ((const mock_target *)user)->layers[index], byte_count);
    return 0;
}

/* `culprit` is NULL for a sound target. */
static void assert_inferred(void **state, mock_target *target, const char *scheme,
                            const char *culprit)
{
    nnpar_context *ctx = ((fixture *)*state)->ctx;
    nnpar_graph *graph = parse_graph_text(ctx, graph_text, false);
    nnpar_tensor *input = make_random_tensor(ctx, DIMS(ROW_COUNT, WIDTH), 1);
    run_target(graph, input->data, target);
    nnpar_feed *feed = make_single_input_feed(ctx, graph, "x", input);
    nnpar_dump_source source = {sizeof source, target, LAYER_COUNT, describe_entry, read_layer};
    nnpar_dump *dump;
    nnpar_comparison *result;
    assert_succeeds(ctx, nnpar_dump_open_source(ctx, &source, &dump));
    assert_succeeds(ctx, nnpar_compare(ctx, feed, dump, nullptr, &result));
    assert_string_equal(result->numerics.scheme, scheme);
    assert_int_equal(result->finding_count, culprit != nullptr);
    assert_int_equal(result->minor_finding_count, 0);
    if (culprit) {
        assert_string_equal(nnpar_node_name(result->findings[0].finding.node), culprit);
    }
    nnpar_comparison_free(result);
    nnpar_dump_free(dump);
    nnpar_feed_free(feed);
    nnpar_graph_free(graph);
}

static void test_residuals_show_the_weight_rule(void **state)
{
    assert_inferred(state, &(mock_target){}, "fp32", nullptr);
    assert_inferred(state, &(mock_target){{8, 8, 8, 8}}, "w8", nullptr);
    assert_inferred(state, &(mock_target){{8, 8, 8, 8}, true}, "w8,per-channel", nullptr);
    assert_inferred(state, &(mock_target){{4, 4, 4, 4}, true}, "w4,per-channel", nullptr);
    assert_inferred(state, &(mock_target){{8, 8, 8, 8}, true, 16}, "w8a16,per-channel,asymmetric",
                    nullptr);
}

static void test_one_layer_does_not_change_the_scheme(void **state)
{
    static const char int8[] = "int8,per-channel,asymmetric";
    assert_inferred(state, &(mock_target){{8, 4, 8, 8}, true, 8}, int8, nullptr);
    assert_inferred(state, &(mock_target){{8, 8, 8, 8}, true, 8, 0.1F}, int8, "v2");
    assert_inferred(state, &(mock_target){.gain_error = 0.01F}, "fp32", "v2");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(test_votes_choose_the_scheme),
        FIXTURE_TEST(test_one_rounded_tensor_among_floats_is_no_scheme),
        FIXTURE_TEST(test_lattice_of_halves_is_float16),
        FIXTURE_TEST(test_residuals_show_the_weight_rule),
        FIXTURE_TEST(test_one_layer_does_not_change_the_scheme),

    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}

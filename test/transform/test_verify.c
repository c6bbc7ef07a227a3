/* Checks that verification accepts rounding differences and rejects each kind of non-equivalent
 * graph. */
#include "support.h"
#include "transform/edit/rewriter.h"
#include "transform/verify/verify.h"

#include <stdio.h>

/* `program` is "Op in in>out; ...", from "x" to "y". */
static nnpar_graph *parse_program(nnpar_context *ctx, const char *program)
{
    static const struct {
        const char *name;
        float value;
    } scalars[] = {{"zero", 0},       {"tenth", 0.1F},   {"third", 0.3F}, {"half", 0.5F},
                   {"two", 2},        {"three", 3},      {"six", 6},      {"nearly_two", 2.002F},
                   {"million", 1e6F}, {"coarse", 0.002F}};
    nnpar_builder *builder = begin_graph(ctx, DIMS(-1, 4, 16, 16));
    for (size_t i = 0; i < NP_COUNT(scalars); i++) {
        add_scalar_constant(ctx, builder, scalars[i].name, scalars[i].value);
    }
    add_int64_constant(ctx, builder, "first", DIMS(0));
    add_int64_constant(ctx, builder, "one_image", DIMS(1, 1024));
    char op_type[32];
    char inputs[64];
    char output[16];
    int used;
    while (sscanf(program, " %31s %63[^>]>%15[^;];%n", op_type, inputs, output, &used) == 3) {
        add_graph_node(ctx, builder, op_type, inputs, output);
        if (strcmp(op_type, "Concat") == 0) {
            assert_succeeds(ctx, nnpar_builder_set_int(ctx, builder, "axis", 1));
        }
        program += used;
    }
    return finish_graph(ctx, builder, "y");
}

typedef struct {
    const char *original;
    const char *derived;
    const char *reason; /* expected substring, or NULL */
} graph_pair;

/* Returns the number of trials in which rounding flipped a discrete result. */
static size_t assert_verdict(nnpar_context *ctx, const graph_pair *graphs,
                             nnpar_equivalence expected)
{
    nnpar_graph *original = parse_program(ctx, graphs->original);
    nnpar_graph *derived = parse_program(ctx, graphs->derived);
    np_verification actual = {0};
    assert_succeeds(ctx, np_verify_equivalence(
                             ctx, &(np_verify_request){original, original, derived}, &actual));
    if (actual.equivalence != expected ||
        (graphs->reason && !strstr(actual.reason, graphs->reason))) {
        fail_msg("%s: verdict %d, because %s", graphs->derived, actual.equivalence, actual.reason);
    }
    size_t tipped = actual.outputs[0].tipped;
    np_verification_clear(&actual);
    nnpar_graph_free(derived);
    nnpar_graph_free(original);
    return tipped;
}

static void accepts_rounding_differences(void **state)
{
    graph_pair graphs = {"Mul x third>y;", "Mul x tenth>t; Mul t three>y;"};
    assert_int_equal(assert_verdict(((fixture *)*state)->ctx, &graphs, NNPAR_EQUIVALENT), 0);
}

static void accepts_discrete_results_flipped_by_rounding(void **state)
{
    static const graph_pair pairs[] = {
        {"Mul x million>m; Mul m third>s; Floor s>f; Sin f>y;",
         "Mul x million>m; Mul m tenth>t; Mul t three>s; Floor s>f; Sin f>y;"},
        {"Mul x third>s; Mul x third>r; Greater s r>g; NonZero g>y;",
         "Mul x tenth>t; Mul t three>s; Mul x third>r; Greater s r>g; NonZero g>y;"},
    };
    for (size_t i = 0; i < NP_COUNT(pairs); i++) {
        assert_true(assert_verdict(((fixture *)*state)->ctx, &pairs[i], NNPAR_EQUIVALENT) > 0);
    }
}

static void rejects_non_equivalent_graphs(void **state)
{
    static const graph_pair pairs[] = {
        {"Mul x two>s; Tanh s>y;", "Mul x nearly_two>s; Tanh s>y;", "'s' (Mul)"},
        /* These differ only for negative inputs, large inputs or a batch size above 1. */
        {"Relu x>y;", "Identity x>y;", "'y'"},
        {"Relu x>y;", "Clip x zero six>y;", "'y'"},
        {"Identity x>y;", "ReduceSum x first>y;", "another shape"},
        {"Flatten x>y;", "Reshape x one_image>y;", "fails on an input that the original accepts"},
        /* Small values concatenated with large ones. */
        {"Mul x million>b; Sigmoid x>s; Concat b s>y;", "Mul x million>b; Tanh x>s; Concat b s>y;",
         "'s' (Tanh)"},
        /* A minority of small values, wrong by less than the bound that the large ones imply. */
        {"Sin x>t; Mul t million>b; Sigmoid x>s; Concat b b b s>y;",
         "Sin x>t; Mul t million>b; Cos x>c; Mul c six>k; Mul k three>m; Concat b b b m>y;",
         "'y' (Concat)"},
        /* Faults at or before a discontinuous operator. */
        {"Mul x six>s; Floor s>y;", "Mul x six>s; Round s>y;", "'y' (Round)"},
        {"Greater x half>g; NonZero g>y;", "Greater x third>g; NonZero g>y;", "'g'"},
        {"QuantizeLinear x coarse>y;", "Add x coarse>t; QuantizeLinear t coarse>y;", "'y'"},
        /* The output is always empty or constant, which masks the fault. */
        {"Sin x>s; Greater s two>g; NonZero g>y;", "Cos x>s; Greater s two>g; NonZero g>y;", "'s'"},
        {"Exp x>s; Sign s>y;", "Cosh x>s; Sign s>y;", "'s'"},
        {"Sqrt x>y;", "Abs x>a; Sqrt a>y;", "'y'"},
        {"Sin x>s; Unheard s>y;", "Cos x>s; Unheard s>y;", "'s'"},
    };
    for (size_t i = 0; i < NP_COUNT(pairs); i++) {
        assert_verdict(((fixture *)*state)->ctx, &pairs[i], NNPAR_NOT_EQUIVALENT);
    }
}

static void unrunnable_graphs_are_unchecked(void **state)
{
    static const graph_pair pairs[] = {
        {"Sin x>s; Unheard s>y;", "Sin x>s; Unheard s>y;", "Unheard"},
        {"Sin x>y;", "Unheard x>y;", "Unheard"},
        {"Add x one_image>y;", "Add x one_image>y;", "rejects every generated input"},
    };
    for (size_t i = 0; i < NP_COUNT(pairs); i++) {
        assert_verdict(((fixture *)*state)->ctx, &pairs[i], NNPAR_EQUIVALENCE_UNCHECKED);
    }
}

static void synthesizes_input_after_unknown_operator(void **state)
{
    nnpar_context *ctx = ((fixture *)*state)->ctx;
    nnpar_graph *original = parse_program(ctx, "Unheard x>s; Cos s>y;");
    for (int is_faulty = 0; is_faulty < 2; is_faulty++) {
        np_rewriter rw;
        np_rewriter_begin(ctx, original, &rw);
        rw.input_count = 0;
        np_add_input(&rw, "s", original->inputs[0]->declared);
        np_copy_node(&rw, original->nodes[1])->op_type = is_faulty ? "Sin" : "Cos";
        nnpar_graph *part;
        np_verification actual = {0};
        assert_succeeds(ctx, np_rewriter_finish(&rw, &part));
        assert_succeeds(ctx,
                        np_verify_equivalence(ctx, &(np_verify_request){original, part}, &actual));
        assert_int_equal(actual.equivalence, is_faulty ? NNPAR_NOT_EQUIVALENT : NNPAR_EQUIVALENT);
        np_verification_clear(&actual);
        nnpar_graph_free(part);
    }
    nnpar_graph_free(original);
}

static void conversion_handles_allocation_failures(void **state)
{
    fixture *f = *state;
    nnpar_graph *graph = parse_program(f->ctx, "Sin x>s; Greater s two>g; NonZero g>y;");
    nnpar_feed *feed;
    assert_succeeds(f->ctx, nnpar_feed_new(f->ctx, graph, &feed));
    assert_succeeds(f->ctx, nnpar_feed_set_shape(f->ctx, feed, nullptr, DIMS(1, 4, 16, 16)));
    nnpar_convert_options options = {sizeof options, NNPAR_CONVERT_LAYOUT | NNPAR_CONVERT_FOLD,
                                     NNPAR_CHANNELS_LAST};
    nnpar_conversion *conversion = nullptr;
    for (size_t failure_index = 1; !conversion; failure_index += 1 + failure_index / 64) {
        f->tracker.failing_request = f->tracker.request_count + failure_index;
        nnpar_status status = nnpar_convert(f->ctx, feed, &options, &conversion);
        assert_int_equal(status, conversion ? NNPAR_OK : NNPAR_OUT_OF_MEMORY);
    }
    f->tracker.failing_request = 0;
    assert_int_equal(nnpar_conversion_equivalence(conversion), NNPAR_EQUIVALENT);
    assert_string_equal(nnpar_conversion_difference(conversion, 0)->name, "y");
    assert_null(nnpar_conversion_difference(conversion, 1));
    assert_non_null(nnpar_conversion_note(conversion, 0));
    nnpar_conversion_free(conversion);
    nnpar_feed_free(feed);
    nnpar_graph_free(graph);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(accepts_rounding_differences),
        FIXTURE_TEST(accepts_discrete_results_flipped_by_rounding),
        FIXTURE_TEST(rejects_non_equivalent_graphs),
        FIXTURE_TEST(unrunnable_graphs_are_unchecked),
        FIXTURE_TEST(synthesizes_input_after_unknown_operator),
        FIXTURE_TEST(conversion_handles_allocation_failures),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}

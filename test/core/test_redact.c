/* Typed fields, and that the public getters return text without marks. */
#include "core/redact.h"
#include "support.h"

#include <string.h>

static void assert_redacts_to(const char *marked, np_redaction level, const char *expected)
{
    char text[128];
    memcpy(text, marked, strlen(marked) + 1);
    assert_int_equal(np_redact_fields(text, level), strlen(expected));
    assert_string_equal(text, expected);
}

static void each_level_redacts_its_fields_and_those_before(void **)
{
    const char *marked = NP_PRIVATE_OR("a/b", "b") " " NP_VALUE("1")
                                                   " " NP_PARAMETER("2")
                                                   " 3";
    assert_redacts_to(marked, NP_REDACT_NOTHING, "a/b 1 2 3");
    assert_redacts_to(marked, NP_REDACT_PRIVATE, "b 1 2 3");
    assert_redacts_to(marked, NP_REDACT_VALUES, "b … 2 3");
    assert_redacts_to(marked, NP_REDACT_PARAMETERS, "b … … 3");
}

static void a_truncated_field_is_redacted_to_the_end(void **)
{
    assert_redacts_to("in " NP_MARK "1/home/us", NP_REDACT_PRIVATE, "in …");
    assert_redacts_to("in " NP_MARK, NP_REDACT_PRIVATE, "in " NP_MARK);
}

static void public_findings_have_plain_text(void **state)
{
    nnpar_context *ctx = ((fixture *)*state)->ctx;
    constexpr size_t count = 256;
    float input_values[count];
    float output_values[count];
    for (size_t i = 0; i < count; i++) {
        input_values[i] = (float)(i * i % 17);
        output_values[i] = 73.5F;
    }
    nnpar_graph *graph = build_negation_chain(ctx, 1, count);
    nnpar_feed *feed =
        make_single_input_feed(ctx, graph, "x", make_float_tensor(ctx, DIMS(count), input_values));
    nnpar_tensor *output = make_float_tensor(ctx, DIMS(count), output_values);
    nnpar_dump *dump;
    nnpar_comparison *comparison;
    assert_succeeds(ctx, nnpar_dump_new(ctx, "dump", &dump));
    assert_succeeds(ctx, nnpar_dump_add_tensor(
                             ctx, dump, nnpar_value_name(nnpar_graph_output(graph, 0)), output));
    assert_succeeds(ctx, nnpar_compare(ctx, feed, dump, nullptr, &comparison));
    const nnpar_finding *finding = nnpar_comparison_finding(comparison, 0);
    assert_non_null(strstr(finding->detail, "73.5"));
    assert_null(strstr(finding->detail, NP_MARK));
    assert_ptr_equal(finding->layer, nnpar_comparison_layer(comparison, 0));
    nnpar_comparison_free(comparison);
    nnpar_dump_free(dump);
    nnpar_tensor_free(output);
    nnpar_feed_free(feed);
    nnpar_graph_free(graph);
}

int main()
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_level_redacts_its_fields_and_those_before),
        cmocka_unit_test(a_truncated_field_is_redacted_to_the_end),
        FIXTURE_TEST(public_findings_have_plain_text),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}

/* Tests the verdict rule with hand-made records. */
#include "compare/summary/verdict_rule.h"
#include "support.h"

/* A hidden layer and an output, both verified. */
typedef struct {
    nnpar_value values[2];
    np_layer_record layers[2];
    np_output_record output;
    nnpar_comparison result;
    np_coverage_facts coverage;
} records;

static void init_records(records *r)
{
    *r = (records){.values = {{"hidden"}, {"y", 1, .is_output = true}}};
    for (size_t i = 0; i < 2; i++) {
        r->layers[i].layer = (nnpar_layer){.value = &r->values[i], .note = "", .span = 1};
    }
    r->output = (np_output_record){&r->values[1], "values", NP_OUTPUT_PASSES};
    r->result = (nnpar_comparison){.precision = NNPAR_FLOAT32,
                                   .layers = r->layers,
                                   .layer_count = 2,
                                   .outputs = &r->output,
                                   .output_count = 1};
}

static void set_unchecked(records *r, size_t index, np_undecidable_reason reason)
{
    r->layers[index].layer.state = NNPAR_LAYER_UNCHECKED;
    r->layers[index].reason = reason;
    r->output.state =
        np_get_output_state(&r->layers[1], r->output.state, np_has_verified_layer(&r->result));
}

static nnpar_verdict get_verdict(records *r, bool allows_missing_outputs)
{
    r->coverage.allows_missing_outputs = allows_missing_outputs;
    return np_decide_verdict(&r->result, &r->coverage).verdict;
}

static void assert_inconclusive(void **state, records *r, const char *substring, bool is_allowable)
{
    assert_int_equal(get_verdict(r, true),
                     is_allowable ? NNPAR_VERDICT_MATCH : NNPAR_VERDICT_INCONCLUSIVE);
    assert_int_equal(get_verdict(r, false), NNPAR_VERDICT_INCONCLUSIVE);
    np_text text = {.ctx = ((fixture *)*state)->ctx};
    np_describe_coverage_gap(&text, &r->result, &r->coverage,
                             np_decide_verdict(&r->result, &r->coverage));
    assert_non_null(strstr(text.data, substring));
    assert_int_equal(strstr(text.data, "--allow-missing-outputs") != nullptr, is_allowable);
    np_free(text.data);
    r->result.finding_count = 1;
    assert_int_equal(get_verdict(r, false), NNPAR_VERDICT_DIVERGED);
}

static void test_verified_outputs_pass_at_their_precision(void **)
{
    records r;
    init_records(&r);
    assert_int_equal(get_verdict(&r, false), NNPAR_VERDICT_MATCH);
    r.result.precision = NNPAR_INT8;
    r.result.minor_finding_count = 1;
    assert_int_equal(get_verdict(&r, false), NNPAR_VERDICT_NOISE);
}

static void test_failed_task_diverges_even_if_its_layer_is_unchecked(void **)
{
    records r;
    init_records(&r);
    r.output.state = NP_OUTPUT_FAILS;
    set_unchecked(&r, 1, NP_REASON_EXCESSIVE_NOISE);
    assert_int_equal(get_verdict(&r, true), NNPAR_VERDICT_DIVERGED);
}

static void test_unchecked_output_is_inconclusive(void **state)
{
    const struct {
        np_undecidable_reason reason;
        const char *remedy;
    } cases[] = {{NP_REASON_NONE, "before it"},
                 {NP_REASON_NOT_COMPUTED, "before it"},
                 {NP_REASON_RESCALED, "before it"},
                 {NP_REASON_TOO_FEW_VALUES, "Dequantize"},
                 {NP_REASON_NEAR_ZERO, "real sample"}};
    for (size_t i = 0; i < NP_COUNT(cases); i++) {
        records r;
        init_records(&r);
        set_unchecked(&r, 0, cases[i].reason);
        assert_int_equal(get_verdict(&r, false), NNPAR_VERDICT_MATCH);
        init_records(&r);
        set_unchecked(&r, 1, cases[i].reason);
        assert_inconclusive(state, &r, cases[i].remedy, true);
    }
}

static void test_possible_fault_is_inconclusive_at_any_layer(void **)
{
    const np_undecidable_reason reasons[] = {NP_REASON_UNCERTAIN_SCALE,
                                             NP_REASON_HIDDEN_SATURATION};
    for (size_t i = 0; i < NP_COUNT(reasons); i++) {
        records r;
        init_records(&r);
        set_unchecked(&r, 0, reasons[i]);
        assert_int_equal(get_verdict(&r, true), NNPAR_VERDICT_INCONCLUSIVE);
    }
}

static void test_task_decides_an_undecidable_output_only_beside_a_verified_layer(void **state)
{
    const np_undecidable_reason reasons[] = {NP_REASON_UNSTABLE_ORDER, NP_REASON_EXCESSIVE_NOISE};
    for (size_t i = 0; i < NP_COUNT(reasons); i++) {
        records r;
        init_records(&r);
        set_unchecked(&r, 1, reasons[i]);
        assert_int_equal(get_verdict(&r, false), NNPAR_VERDICT_MATCH);
        r.output.state = NP_OUTPUT_UNCHECKED;
        assert_inconclusive(state, &r, "'y' is unchecked", true);
        init_records(&r);
        r.layers[0].layer.span = 0; /* a dumped input verifies nothing */
        set_unchecked(&r, 1, reasons[i]);
        assert_inconclusive(state, &r, "'y' is unchecked", false);
    }
}

static void test_unknown_precision_and_contradiction_apply_to_any_layer(void **state)
{
    records r;
    init_records(&r);
    set_unchecked(&r, 0, NP_REASON_UNKNOWN_PRECISION);
    assert_inconclusive(state, &r, "--precision", false);
    init_records(&r);
    set_unchecked(&r, 0, NP_REASON_CONTRADICTED);
    assert_inconclusive(state, &r, "'hidden' differs", false);
}

static void test_coverage_gaps_are_inconclusive(void **state)
{
    records r;
    init_records(&r);
    r.output.state = NP_OUTPUT_MISSING;
    assert_inconclusive(state, &r, "lacks the output 'y'", true);
    init_records(&r);
    r.coverage.unsupported_reason = "n (Magic) can't be run";
    assert_inconclusive(state, &r, "Magic", true);
    init_records(&r);
    r.coverage.nonfinite_value = &r.values[0];
    assert_inconclusive(state, &r, "NaN or Inf leaves 'hidden'", false);
    init_records(&r);
    r.coverage.nan_output = &r.values[1];
    assert_inconclusive(state, &r, "'y' is all NaN", false);
    init_records(&r);
    r.coverage.unexercised_operators = "Conv or Resize";
    assert_inconclusive(state, &r, "cannot exercise Conv or Resize", false);
}

int main()
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_verified_outputs_pass_at_their_precision),
        cmocka_unit_test(test_failed_task_diverges_even_if_its_layer_is_unchecked),
        FIXTURE_TEST(test_unchecked_output_is_inconclusive),
        FIXTURE_TEST(test_possible_fault_is_inconclusive_at_any_layer),
        FIXTURE_TEST(test_task_decides_an_undecidable_output_only_beside_a_verified_layer),
        FIXTURE_TEST(test_unknown_precision_and_contradiction_apply_to_any_layer),
        FIXTURE_TEST(test_coverage_gaps_are_inconclusive)};
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}

/* The range of an operator's output, and the default for an operator without a rule. */
#include "support.h"

#include "analysis/range_rules.h"
#include "ops/op.h"

static np_value_range infer_range(const char *domain, const char *op_type, np_value_range input)
{
    nnpar_value x = {};
    const nnpar_value *inputs[] = {&x};
    nnpar_node node = {.op_type = op_type, .domain = domain, .inputs = inputs, .input_count = 1};
    return np_infer_output_range(&(np_range_query){&node, &input, NNPAR_FLOAT32});
}

static bool is_finite_after(const char *domain, const char *op_type, double min, double max)
{
    np_value_range range = infer_range(domain, op_type, np_make_finite_range(min, max));
    return np_range_is_finite(&range);
}

static void every_operator_has_a_rule(void **)
{
    size_t count = 0;
    for (const np_op *op; (op = np_get_op_by_index(count)); count++) {
        if (op->range_rule == NP_RANGE_UNSPECIFIED) {
            fail_msg("%s has no range rule", op->type);
        }
    }
    assert_true(count > 200);
}

static void an_operator_without_a_rule_is_unrestricted(void **)
{
    assert_false(is_finite_after("", "FutureOperator", 0, 1));
    assert_false(is_finite_after("com.example", "Gelu", 0, 1));
    assert_true(is_finite_after("com.microsoft", "Gelu", 0, 1));
}

static void log1p_and_expm1_follow_their_bounds(void **)
{
    assert_true(is_finite_after("", "Log1p", -0.5, 1e3));
    assert_false(is_finite_after("", "Log1p", -1, 1e3));
    assert_true(is_finite_after("", "Expm1", -1e3, 1));
    assert_false(is_finite_after("", "Expm1", 0, 100));
}

int main()
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_operator_has_a_rule),
        cmocka_unit_test(an_operator_without_a_rule_is_unrestricted),
        cmocka_unit_test(log1p_and_expm1_follow_their_bounds),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}

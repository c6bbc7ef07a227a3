/* Tests that a repair's equivalence check repeats a failure in the exact tier. */
#include "graph_notation.h"
#include "quant/repair.h"

/* Both graphs compute y = x. The second adds x before 2^20 x cancels, so float32 sums lose 20 bits
 * of it. */
#define CANCELLING_SUM(weight)                                                                  \
    "x input 1,1,16,16; c Concat x x x axis=1; shape ints 1,3,1,1;"                             \
    "v floats {1048576,-1048576,1|" weight ",1048576,-1048576}; w Reshape v shape; y Conv c w;" \
    "y output"

typedef struct {
    nnpar_equivalence fast_tier;
    nnpar_equivalence with_retry;
} verdict_pair;

static verdict_pair verify_graph_pair(nnpar_context *ctx, const char *text)
{
    nnpar_graph *original = parse_graph_text(ctx, text, false);
    nnpar_graph *reordered = parse_graph_text(ctx, text, true);
    np_verify_request request = {original, original, reordered};
    np_verification fast_tier = {};
    np_verification with_retry = {};
    assert_succeeds(ctx, np_verify_equivalence(ctx, &request, &fast_tier));
    assert_succeeds(ctx, np_verify_rescaled_graph(ctx, request, &with_retry));
    verdict_pair verdicts = {fast_tier.equivalence, with_retry.equivalence};
    np_verification_clear(&fast_tier);
    np_verification_clear(&with_retry);
    nnpar_graph_free(reordered);
    nnpar_graph_free(original);
    return verdicts;
}

static void amplified_rounding_passes_in_the_exact_tier(void **state)
{
    verdict_pair verdicts = verify_graph_pair(((fixture *)*state)->ctx, CANCELLING_SUM("1"));
    assert_int_equal(verdicts.fast_tier, NNPAR_NOT_EQUIVALENT);
    assert_int_equal(verdicts.with_retry, NNPAR_EQUIVALENT);
}

static void wrong_weight_fails_in_both_tiers(void **state)
{
    verdict_pair verdicts = verify_graph_pair(((fixture *)*state)->ctx, CANCELLING_SUM("1.01"));
    assert_int_equal(verdicts.fast_tier, NNPAR_NOT_EQUIVALENT);
    assert_int_equal(verdicts.with_retry, NNPAR_NOT_EQUIVALENT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(amplified_rounding_passes_in_the_exact_tier),
        FIXTURE_TEST(wrong_weight_fails_in_both_tiers),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}

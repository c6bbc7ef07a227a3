/* Merging keeps one warning of each kind, and every distinct one. */
#include "jobs/samples/comparison_set.h"
#include "support.h"

static void assert_merges_to(nnpar_context *ctx, np_warnings *warnings, size_t count,
                             const char *const *expected)
{
    np_warnings merged = {};
    assert_succeeds(ctx, np_merge_warnings(ctx, &merged, warnings));
    assert_int_equal(merged.count, count);
    for (size_t i = 0; i < count; i++) {
        assert_string_equal(merged.lines[i], expected[i]);
    }
    np_warnings_clear(&merged);
    np_warnings_clear(warnings);
}

static void leading_counts_are_ignored(void **state)
{
    nnpar_context *ctx = ((fixture *)*state)->ctx;
    np_warnings warnings = {};
    assert_succeeds(ctx, np_warn(ctx, &warnings, "%zu layers, such as '%s'", (size_t)2, "a"));
    assert_succeeds(ctx, np_warn(ctx, &warnings, "%zu layers, such as '%s'", (size_t)10, "a"));
    assert_succeeds(ctx, np_warn(ctx, &warnings, "%zu layers, such as '%s'", (size_t)2, "b"));
    assert_merges_to(ctx, &warnings, 2,
                     (const char *[]){"2 layers, such as 'a'", "2 layers, such as 'b'"});
}

static void paths_that_differ_in_leading_digits_are_distinct(void **state)
{
    nnpar_context *ctx = ((fixture *)*state)->ctx;
    np_warnings warnings = {};
    assert_succeeds(ctx, np_warn(ctx, &warnings,
                                 NP_PRIVATE("%s")
                                 ": skipped",
                                 "1.npz"));
    assert_succeeds(ctx, np_warn(ctx, &warnings,
                                 NP_PRIVATE("%s")
                                 ": skipped",
                                 "2.npz"));
    assert_succeeds(ctx, np_warn(ctx, &warnings,
                                 NP_PRIVATE("%s")
                                 ": skipped",
                                 "1.npz"));
    assert_merges_to(ctx, &warnings, 2, (const char *[]){"1.npz: skipped", "2.npz: skipped"});
}

static void details_are_ignored_and_their_fields_are_redacted(void **state)
{
    nnpar_context *ctx = ((fixture *)*state)->ctx;
    np_warnings warnings = {};
    assert_succeeds(ctx, np_warn(ctx, &warnings, "to " NP_DETAIL("%s") " in a", NP_VALUE("1")));
    assert_succeeds(ctx, np_warn(ctx, &warnings, "to " NP_DETAIL("%s") " in a", NP_VALUE("2")));
    assert_succeeds(ctx, np_warn(ctx, &warnings, "to " NP_DETAIL("%s") " in b", NP_VALUE("2")));
    np_redact_fields(warnings.marked_lines[2], NP_REDACT_VALUES);
    assert_string_equal(warnings.marked_lines[2], "to … in b");
    assert_merges_to(ctx, &warnings, 2, (const char *[]){"to 1 in a", "to 2 in b"});
}

int main()
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(leading_counts_are_ignored),
        FIXTURE_TEST(paths_that_differ_in_leading_digits_are_distinct),
        FIXTURE_TEST(details_are_ignored_and_their_fields_are_redacted),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}

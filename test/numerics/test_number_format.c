/* Checks the rounding rule of each number format, and the names of schemes. */
#include "backends/scheme_names.h"
#include "core/cleanup.h"
#include "numerics/format.h"
#include "support.h"

#include <math.h>

static void assert_rounds_to(np_number_format format, double min, double max, float x,
                             float expected)
{
    float actual;
    np_round_values(format, min, max, &x, 1, &actual);
    if (actual != expected) {
        fail_msg("%a rounds to %a, expected %a", x, actual, expected);
    }
}

static void rounds_floats_to_nearest_even(void **)
{
    static const struct {
        np_format_kind kind;
        float step; /* in [1, 2) */
    } cases[] = {
        {NP_FORMAT_FLOAT16, 0x1p-10F}, {NP_FORMAT_TF32, 0x1p-10F}, {NP_FORMAT_BFLOAT16, 0x1p-7F}};
    for (size_t i = 0; i < NP_COUNT(cases); i++) {
        np_number_format format = {cases[i].kind};
        float step = cases[i].step;
        assert_rounds_to(format, 0, 0, 1 + 0.75F * step, 1 + step);
        assert_rounds_to(format, 0, 0, 1 + 0.5F * step, 1);
        assert_rounds_to(format, 0, 0, 1 + 1.5F * step, 1 + 2 * step);
        assert_rounds_to(format, 0, 0, -8 * (1 + 0.75F * step), -8 * (1 + step));
        assert_true(np_get_rounding_unit(format) == step / 2);
    }
    assert_rounds_to((np_number_format){NP_FORMAT_FLOAT32}, 0, 0, 1 + 0x1p-23F, 1 + 0x1p-23F);
}

static void only_float16_has_a_narrow_exponent(void **)
{
    np_number_format float16 = {NP_FORMAT_FLOAT16};
    assert_rounds_to(float16, 0, 0, 65519, 65504);
    assert_rounds_to(float16, 0, 0, 65520, INFINITY);
    assert_rounds_to(float16, 0, 0, 0x1.Cp-24F, 0x1p-23F);
    float16.flushes_subnormals = true;
    assert_rounds_to(float16, 0, 0, 0x1p-15F, 0);
    assert_rounds_to(float16, 0, 0, 0x1p-14F, 0x1p-14F);
    for (int exponent = -40; exponent <= 40; exponent += 80) {
        float x = ldexpf(1.5F, exponent);
        assert_rounds_to((np_number_format){NP_FORMAT_TF32}, 0, 0, x, x);
        assert_rounds_to((np_number_format){NP_FORMAT_BFLOAT16}, 0, 0, x, x);
    }
}

static void truncates_floats_toward_zero(void **)
{
    np_number_format float16 = {NP_FORMAT_FLOAT16, .truncates = true};
    np_number_format bfloat16 = {NP_FORMAT_BFLOAT16, .truncates = true};
    assert_rounds_to(float16, 0, 0, 1 + 1.875F * 0x1p-10F, 1 + 0x1p-10F);
    assert_rounds_to(float16, 0, 0, -1 - 1.875F * 0x1p-10F, -1 - 0x1p-10F);
    assert_rounds_to(float16, 0, 0, 0x1.Cp-24F, 0x1p-24F);
    assert_rounds_to(bfloat16, 0, 0, 2 - 0x1p-20F, 2 - 0x1p-7F);
}

static void rounds_symmetric_integers(void **)
{
    np_number_format format = {NP_FORMAT_INTEGER, 8};
    const double max = 127 * 0.25;
    assert_rounds_to(format, -1, max, 0.2F, 0.25F);
    assert_rounds_to(format, -1, max, 0.625F, 0.5F);
    assert_rounds_to(format, -1, max, 100, 127 * 0.25F);
    assert_rounds_to(format, -1, max, -100, -128 * 0.25F);
    assert_true(np_choose_quantizer(format, 0, 255, true).scale == 1);
    assert_true(np_choose_quantizer(format, -1, 254, true).scale == 2);
    assert_rounds_to((np_number_format){NP_FORMAT_INTEGER, 4}, -14, 1, 4.9F, 4);
    assert_rounds_to((np_number_format){NP_FORMAT_INTEGER, 8, .power_of_two = true}, 0, 130, 3.1F,
                     4);
    assert_rounds_to((np_number_format){NP_FORMAT_INTEGER, 8, .uses_full_range = true}, 0, 128, 128,
                     127);
    format.truncates = true;
    assert_rounds_to(format, -1, max, 0.49F, 0.25F);
    assert_rounds_to(format, -1, max, -0.01F, -0.25F);
}

static void rounds_asymmetric_integers(void **)
{
    np_number_format format = {NP_FORMAT_INTEGER, 8, .asymmetric = true};
    np_linear_quantizer quantizer = np_choose_quantizer(format, -10.125, 117.375, false);
    assert_true(quantizer.scale == 0.5F);
    assert_int_equal(quantizer.zero_point, 20);
    assert_int_equal(quantizer.lowest, 0);
    assert_int_equal(quantizer.highest, 255);
    assert_rounds_to(format, -10.125, 117.375, 0, 0);
    assert_rounds_to(format, -10.125, 117.375, -50, -20 * 0.5F);
    assert_rounds_to(format, -10.125, 117.375, 200, 235 * 0.5F);
    /* The range always includes 0. */
    assert_true(np_choose_quantizer(format, 100, 255, false).scale == 1);
}

static void scheme_names_round_trip(void **state)
{
    nnpar_context *ctx = ((fixture *)*state)->ctx;
    static const char *const names[] = {
        "fp32",    "tf32",          "fp16,narrow-sums",
        "bf16",    "bf16,truncate", "int8,per-channel,asymmetric,power-of-two,truncate,dynamic",
        "int4",    "int16",         "w4a8,per-channel",
        "w8a16",   "w8,asymmetric", "wfp16",
        "w8afp16", "wbf16a8",       "fp16,dynamic"};
    for (size_t i = 0; i < NP_COUNT(names); i++) {
        np_scheme scheme;
        np_text text = {.ctx = ctx};
        NP_AUTO_FREE char *printed = nullptr;
        assert_succeeds(ctx, np_parse_scheme(ctx, names[i], &scheme, nullptr));
        np_append_scheme_name(&text, &scheme);
        assert_succeeds(ctx, np_text_finish(&text, &printed));
        assert_string_equal(printed, names[i]);
    }
}

static void options_apply_to_weights_or_activations(void **state)
{
    nnpar_context *ctx = ((fixture *)*state)->ctx;
    np_scheme scheme;
    assert_succeeds(ctx, np_parse_scheme(ctx, "w4a16,asymmetric,per-channel", &scheme, nullptr));
    assert_int_equal(scheme.weights.bits, 4);
    assert_int_equal(scheme.activations.bits, 16);
    assert_true(scheme.weights.per_channel && !scheme.activations.per_channel);
    assert_true(!scheme.weights.asymmetric && scheme.activations.asymmetric);
    assert_succeeds(ctx, np_parse_scheme(ctx, "w8,asymmetric", &scheme, nullptr));
    assert_true(scheme.weights.asymmetric && scheme.activations.kind == NP_FORMAT_FLOAT32);
}

static void rejects_invalid_scheme_names(void **state)
{
    nnpar_context *ctx = ((fixture *)*state)->ctx;
    static const char *const names[] = {
        "",     "8",     "int",   "int3",          "intfp16",          "w",         "w8a",
        "w8b8", "int80", "int8,", "fp32,truncate", "fp16,per-channel", "w8,dynamic"};
    for (size_t i = 0; i < NP_COUNT(names); i++) {
        np_scheme scheme;
        assert_fails(ctx, np_parse_scheme(ctx, names[i], &scheme, nullptr), NNPAR_INVALID_ARGUMENT,
                     "expected");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rounds_floats_to_nearest_even),
        cmocka_unit_test(only_float16_has_a_narrow_exponent),
        cmocka_unit_test(truncates_floats_toward_zero),
        cmocka_unit_test(rounds_symmetric_integers),
        cmocka_unit_test(rounds_asymmetric_integers),
        FIXTURE_TEST(scheme_names_round_trip),
        FIXTURE_TEST(options_apply_to_weights_or_activations),
        FIXTURE_TEST(rejects_invalid_scheme_names),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}

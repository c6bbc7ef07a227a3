/* Checks that the public kernels reject invalid parameters with a message and a null output. */
#include "random_inputs.h"

#include <math.h>

static nnpar_tensor *out;

/* `out` is initially non-null, to verify that the call resets it. */
#define ASSERT_REJECTED(call, status, substring) \
    do {                                         \
        out = draw_tensor(DRAW_SHAPE(1));        \
        DRAW_FAILS(call, status, substring);     \
        assert_null(out);                        \
    } while (0)

static void convolutions_reject_invalid_parameters(void **)
{
    static const struct {
        nnpar_conv_params params;
        nnpar_status status;
        const char *substring;
    } cases[] = {
        {{.group = -1}, NNPAR_MALFORMED, "group must be a positive divisor"},
        {{.group = 3}, NNPAR_MALFORMED, "group must be a positive divisor"},
        {{.window.strides = {1, -1}}, NNPAR_MALFORMED, "stride"},
        {{.window.dilations = {INT64_MAX}}, NNPAR_MALFORMED, "dilation"},
        {{.window.pads_begin = {-1}}, NNPAR_MALFORMED, "pad"},
        {{.window.pads_end = {0, INT64_MAX}}, NNPAR_MALFORMED, "pad"},
        {{.window.layout = NNPAR_CHANNELS_LAST}, NNPAR_MALFORMED, "5 channels"},
        {{.window.layout = (nnpar_layout)2}, NNPAR_INVALID_ARGUMENT, "layout"},
        {{.window.auto_pad = (nnpar_auto_pad)4}, NNPAR_INVALID_ARGUMENT, "auto_pad=4"},
    };
    nnpar_tensor *x = draw_tensor(DRAW_SHAPE(1, 2, 5, 5));
    nnpar_tensor *w = draw_tensor(DRAW_SHAPE(2, 2, 3, 3));
    for (size_t i = 0; i < NP_COUNT(cases); i++) {
        nnpar_conv_params params = cases[i].params;
        params.size = sizeof params;
        ASSERT_REJECTED(nnpar_conv(draw_ctx, NNPAR_TIER_FAST, &params, x, w, nullptr, &out),
                        cases[i].status, cases[i].substring);
        ASSERT_REJECTED(
            nnpar_conv_transpose(draw_ctx, NNPAR_TIER_FAST, &params, x, w, nullptr, &out),
            cases[i].status, cases[i].substring);
    }
    nnpar_conv_params params = {sizeof params, {.pads_begin = {7}}};
    ASSERT_REJECTED(nnpar_conv_transpose(draw_ctx, NNPAR_TIER_FAST, &params, x, w, nullptr, &out),
                    NNPAR_MALFORMED, "pads reduce the output length");
    params.window = (nnpar_window){.pads_end = {1 << 30, 1 << 30}};
    ASSERT_REJECTED(nnpar_conv(draw_ctx, NNPAR_TIER_FAST, &params, x, w, nullptr, &out),
                    NNPAR_OVER_LIMIT, "limit");
    ASSERT_REJECTED(nnpar_conv(draw_ctx, (nnpar_tier)2, nullptr, x, w, nullptr, &out),
                    NNPAR_INVALID_ARGUMENT, "tier");
}

static nnpar_status run_conv(const nnpar_tensor *x, np_shape weights, const nnpar_tensor *bias)
{
    return nnpar_conv(draw_ctx, NNPAR_TIER_FAST, nullptr, x, draw_tensor(weights), bias, &out);
}

static void conv_rejects_incompatible_tensors(void **)
{
    nnpar_tensor *x = draw_tensor(DRAW_SHAPE(1, 2, 5));
    np_shape valid_shape = DRAW_SHAPE(4, 2, 3);
    ASSERT_REJECTED(run_conv(nullptr, valid_shape, nullptr), NNPAR_INVALID_ARGUMENT, "float32");
    ASSERT_REJECTED(run_conv(draw_integer_tensor(NNPAR_INT32, x->shape), valid_shape, nullptr),
                    NNPAR_INVALID_ARGUMENT, "float32");
    ASSERT_REJECTED(run_conv(x, valid_shape, draw_tensor(DRAW_SHAPE(3))), NNPAR_MALFORMED, "bias");
    ASSERT_REJECTED(run_conv(x, DRAW_SHAPE(4, 2, 3, 3), nullptr), NNPAR_MALFORMED, "rank");
    ASSERT_REJECTED(run_conv(x, DRAW_SHAPE(4, 2, 6), nullptr), NNPAR_MALFORMED,
                    "exceeds the padded input length");
    ASSERT_REJECTED(run_conv(x, DRAW_SHAPE(4, 2, 0), nullptr), NNPAR_MALFORMED, "kernel size");
    np_shape rank6_shape = DRAW_SHAPE(1, 1, 1, 1, 1, 1);
    ASSERT_REJECTED(run_conv(draw_tensor(rank6_shape), rank6_shape, nullptr), NNPAR_UNSUPPORTED,
                    "spatial axes");
}

static nnpar_status run_shift_aggregate(size_t axis, int64_t outputs)
{
    nnpar_shift_aggregate_params params = {sizeof params, .spatial_axis = axis, .alpha = 1};
    nnpar_tensor *x = draw_tensor(DRAW_SHAPE(1, 2, 4, 4));
    nnpar_tensor *w = draw_tensor(DRAW_SHAPE(outputs, 2, 1, 9));
    return nnpar_shift_aggregate(draw_ctx, NNPAR_TIER_FAST, &params, x, w, nullptr, &out);
}

static void shift_aggregate_rejects_invalid_axis_or_channel_count(void **)
{
    ASSERT_REJECTED(run_shift_aggregate(2, 2), NNPAR_INVALID_ARGUMENT, "spatial_axis");
    ASSERT_REJECTED(run_shift_aggregate(1, 3), NNPAR_INVALID_ARGUMENT, "channel counts");
}

static void resize_rejects_invalid_parameters(void **)
{
    static const struct {
        nnpar_resize_params params;
        nnpar_status status;
        const char *substring;
    } cases[] = {
        {{.mode = (nnpar_resize_mode)3}, NNPAR_INVALID_ARGUMENT, "mode=3"},
        {{.coordinates = (nnpar_resize_coordinates)7}, NNPAR_INVALID_ARGUMENT, "coordinates=7"},
        {{.rounding = (nnpar_resize_rounding)5}, NNPAR_INVALID_ARGUMENT, "rounding=5"},
        {{.sizes = {0, -1}}, NNPAR_MALFORMED, "axis 1"},
        {{.scales = {-2}}, NNPAR_MALFORMED, "axis 0"},
        {{.scales = {NAN}}, NNPAR_MALFORMED, "axis 0"},
        {{.scales = {INFINITY}}, NNPAR_MALFORMED, "axis 0"},
        {{.scales = {3e38}}, NNPAR_OVER_LIMIT, "limit"},
        {{.sizes = {INT64_MAX, INT64_MAX}}, NNPAR_OVER_LIMIT, "limit"},
    };
    nnpar_tensor *x = draw_tensor(DRAW_SHAPE(2, 3));
    for (size_t i = 0; i < NP_COUNT(cases); i++) {
        nnpar_resize_params params = cases[i].params;
        params.size = sizeof params;
        ASSERT_REJECTED(nnpar_resize(draw_ctx, NNPAR_TIER_FAST, &params, x, &out), cases[i].status,
                        cases[i].substring);
    }
}

static void tile_and_squeeze_reject_invalid_repeats_and_axes(void **)
{
    nnpar_tensor *x = draw_tensor(DRAW_SHAPE(1, 3));
    ASSERT_REJECTED(nnpar_tile(draw_ctx, x, (int64_t[]){2}, 1, &out), NNPAR_INVALID_ARGUMENT,
                    "rank");
    ASSERT_REJECTED(nnpar_tile(draw_ctx, x, (int64_t[]){2, -1}, 2, &out), NNPAR_INVALID_ARGUMENT,
                    "repeats");
    ASSERT_REJECTED(nnpar_tile(draw_ctx, x, (int64_t[]){2, INT64_MAX}, 2, &out), NNPAR_OVER_LIMIT,
                    "limit");
    ASSERT_REJECTED(nnpar_squeeze(draw_ctx, x, (int64_t[]){1}, 1, &out), NNPAR_MALFORMED,
                    "must have length 1");
    ASSERT_REJECTED(nnpar_squeeze(draw_ctx, x, (int64_t[]){2}, 1, &out), NNPAR_MALFORMED, "axis");
    ASSERT_REJECTED(nnpar_squeeze(draw_ctx, x, (int64_t[]){0, -2}, 2, &out), NNPAR_MALFORMED,
                    "axis");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        DRAW_TEST(convolutions_reject_invalid_parameters),
        DRAW_TEST(conv_rejects_incompatible_tensors),
        DRAW_TEST(shift_aggregate_rejects_invalid_axis_or_channel_count),
        DRAW_TEST(resize_rejects_invalid_parameters),
        DRAW_TEST(tile_and_squeeze_reject_invalid_repeats_and_axes),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}

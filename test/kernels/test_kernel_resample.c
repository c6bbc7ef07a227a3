/* Tests Resize and pooling: the fast tier against the exact tier, and the exact tier against
 * hand-computed values. */
#include "random_inputs.h"

#include "kernels/pool.h"

#include <math.h>

static nnpar_tensor *run_resize(nnpar_resize_params params, nnpar_tier tier, const nnpar_tensor *x)
{
    params.size = sizeof params;
    nnpar_tensor *y;
    DRAW_OK(nnpar_resize(draw_ctx, tier, &params, x, &y));
    return track_tensor(y);
}

static void draw_output_sizes(const np_shape *x, nnpar_resize_params *params)
{
    for (int axis = 0; axis < x->rank; axis++) {
        if (draw_one_in(3)) {
            params->sizes[axis] = draw_int(1, 2 * x->dims[axis]);
        } else if (draw_one_in(2)) {
            params->scales[axis] = draw_float(1.01 / (double)x->dims[axis], 2.5);
        }
        params->roi_start[axis] = draw_float(-0.1, 0.4);
        params->roi_end[axis] = draw_float(0.6, 1.1);
    }
}

static void resize_matches_the_exact_tier_in_every_mode(void **)
{
    constexpr int MODE_COUNT = NNPAR_RESIZE_CUBIC + 1;
    constexpr int TRANSFORM_COUNT = NNPAR_COORDINATES_TF_CROP_AND_RESIZE + 1;
    constexpr int ROUNDING_COUNT = NNPAR_ROUND_OPSET_10 + 1;
    /* The four counts are pairwise coprime, so the rounds cover every combination. */
    for (DRAW_ROUNDS(2 * MODE_COUNT * TRANSFORM_COUNT * ROUNDING_COUNT * DRAW_CONTEXT_COUNT)) {
        nnpar_resize_params params = {.mode = (nnpar_resize_mode)(round % MODE_COUNT),
                                      .coordinates =
                                          (nnpar_resize_coordinates)(round % TRANSFORM_COUNT),
                                      .rounding = (nnpar_resize_rounding)(round % ROUNDING_COUNT),
                                      .cubic_coefficient = -0.5F,
                                      .extrapolation_value = 7};
        params.antialias = draw_one_in(2);
        params.exclude_outside = draw_one_in(3);
        params.has_cubic_coefficient = draw_one_in(2);
        nnpar_tensor *x = draw_tensor(draw_shape((int)draw_int(1, 4), false));
        draw_output_sizes(&x->shape, &params);
        assert_close_within(run_resize(params, NNPAR_TIER_FAST, x),
                            run_resize(params, NNPAR_TIER_EXACT, x),
                            params.mode == NNPAR_RESIZE_NEAREST ? 0 : 2e-6);
    }
}

static void a_large_resize_is_the_same_in_both_layouts(void **)
{
    for (DRAW_ROUNDS(DRAW_CONTEXT_COUNT)) {
        nnpar_tensor *x = draw_tensor(DRAW_SHAPE(1, 9, 35, 37));
        nnpar_resize_params first = {.mode = NNPAR_RESIZE_LINEAR, .sizes = {0, 0, 61, 75}};
        nnpar_resize_params last = {.mode = NNPAR_RESIZE_LINEAR, .sizes = {0, 61, 75, 0}};
        nnpar_tensor *expected = run_resize(first, NNPAR_TIER_EXACT, x);
        assert_close_rounded(run_resize(first, NNPAR_TIER_FAST, x), expected);
        assert_close_rounded(run_resize(last, NNPAR_TIER_FAST, transpose_to_channels_last(x)),
                             transpose_to_channels_last(expected));
    }
}

/* On the ramp 0, 1, 2, 3, a linear or nearest result is the coordinate that was read. */
static void check_ramp(nnpar_resize_params params, const double *values, size_t count)
{
    if (params.scales[0] == 0) {
        params.sizes[0] = (int64_t)count;
    }
    nnpar_tensor *ramp = make_tensor_from_list(DRAW_SHAPE(4), DRAW_LIST(0, 1, 2, 3));
    assert_close_rounded(run_resize(params, NNPAR_TIER_EXACT, ramp),
                         make_tensor_from_list(DRAW_SHAPE((int64_t)count), values, count));
}

static nnpar_resize_params make_linear_params(nnpar_resize_coordinates coordinates, double scale)
{
    return (nnpar_resize_params){
        .mode = NNPAR_RESIZE_LINEAR, .coordinates = coordinates, .scales = {scale}};
}

static nnpar_resize_params make_nearest_params(nnpar_resize_rounding rounding)
{
    return (nnpar_resize_params){.coordinates = NNPAR_COORDINATES_ASYMMETRIC, .rounding = rounding};
}

static void coordinates_follow_the_specification(void **)
{
    check_ramp(make_linear_params(NNPAR_COORDINATES_HALF_PIXEL, 2),
               DRAW_LIST(0, 0.25, 0.75, 1.25, 1.75, 2.25, 2.75, 3));
    check_ramp(make_linear_params(NNPAR_COORDINATES_HALF_PIXEL, 0), DRAW_LIST(1.5));
    check_ramp(make_linear_params(NNPAR_COORDINATES_HALF_PIXEL, 0.625), DRAW_LIST(0.3, 1.9));
    check_ramp(make_linear_params(NNPAR_COORDINATES_HALF_PIXEL_SYMMETRIC, 0.625),
               DRAW_LIST(0.7, 2.3));
    check_ramp(make_linear_params(NNPAR_COORDINATES_PYTORCH_HALF_PIXEL, 0), DRAW_LIST(0.5, 2.5));
    check_ramp(make_linear_params(NNPAR_COORDINATES_PYTORCH_HALF_PIXEL, 0), DRAW_LIST(0));
    check_ramp(make_linear_params(NNPAR_COORDINATES_ALIGN_CORNERS, 0),
               DRAW_LIST(0, 0.75, 1.5, 2.25, 3));
    check_ramp(make_linear_params(NNPAR_COORDINATES_ASYMMETRIC, 0), DRAW_LIST(0, 0.8, 1.6, 2.4, 3));
    check_ramp(make_linear_params(NNPAR_COORDINATES_TF_HALF_PIXEL_FOR_NN, 0), DRAW_LIST(1, 3));
    nnpar_resize_params crop = make_linear_params(NNPAR_COORDINATES_TF_CROP_AND_RESIZE, 0);
    crop.roi_start[0] = 0.25F;
    crop.roi_end[0] = 1.25F;
    crop.extrapolation_value = -9;
    check_ramp(crop, DRAW_LIST(0.75, 2.25, -9));
}

static void roundings_follow_the_specification(void **)
{
    check_ramp(make_nearest_params(NNPAR_ROUND_PREFER_FLOOR), DRAW_LIST(0, 0, 1, 1, 2, 2, 3, 3));
    check_ramp(make_nearest_params(NNPAR_ROUND_PREFER_FLOOR), DRAW_LIST(0, 1, 3));
    check_ramp(make_nearest_params(NNPAR_ROUND_PREFER_CEIL), DRAW_LIST(0, 1, 1, 2, 2, 3, 3, 3));
    check_ramp(make_nearest_params(NNPAR_ROUND_PREFER_CEIL), DRAW_LIST(0, 1, 3));
    check_ramp(make_nearest_params(NNPAR_ROUND_FLOOR), DRAW_LIST(0, 1, 2));
    check_ramp(make_nearest_params(NNPAR_ROUND_CEIL), DRAW_LIST(0, 2, 3));
    check_ramp(make_nearest_params(NNPAR_ROUND_OPSET_10), DRAW_LIST(0, 2, 3));
    check_ramp(make_nearest_params(NNPAR_ROUND_OPSET_10), DRAW_LIST(0, 0, 1, 2, 3));
}

static void filters_have_expected_weights(void **)
{
    /* Halving with antialiasing weighs four positions by 1, 3, 3, 1. */
    nnpar_resize_params params = {.mode = NNPAR_RESIZE_LINEAR, .antialias = 1};
    check_ramp(params, DRAW_LIST(5.0 / 8, 19.0 / 8));
    params.exclude_outside = 1;
    check_ramp(params, DRAW_LIST(5.0 / 7, 16.0 / 7));
    /* Midway, the cubic weights are -3, 19, 19, -3, or with a coefficient of -0.5, -1, 9, 9, -1. */
    params = (nnpar_resize_params){.mode = NNPAR_RESIZE_CUBIC, .cubic_coefficient = -0.5F};
    check_ramp(params, DRAW_LIST(13.0 / 32, 83.0 / 32));
    params.has_cubic_coefficient = 1;
    check_ramp(params, DRAW_LIST(7.0 / 16, 41.0 / 16));
}

static np_pool plan_pool(np_pool_kind kind, const nnpar_window *window, const int64_t *kernel,
                         bool ceil_mode, const nnpar_tensor *x)
{
    np_pool pool = {.kind = kind, .power = 2, .x = x};
    DRAW_OK(np_window_init(draw_ctx, window, &x->shape, kernel, &pool.window));
    DRAW_OK(np_window_infer_output(draw_ctx, window->auto_pad, ceil_mode, &pool.window));
    return pool;
}

static nnpar_tensor *run_pool(np_pool pool, nnpar_tier tier)
{
    pool.y = make_poisoned_tensor(NNPAR_FLOAT32, np_window_get_output_shape(&pool.window));
    DRAW_OK(np_pool_run(draw_ctx, tier, &pool));
    return pool.y;
}

static void pools_match_the_exact_tier(void **)
{
    for (DRAW_ROUNDS(480)) {
        int64_t kernel[NNPAR_MAX_SPATIAL];
        nnpar_window window;
        int64_t channels = round < 16 ? 200 : draw_int(1, 5);
        int spatial = round < 16 ? 2 : (int)draw_int(1, 3);
        nnpar_tensor *x = draw_tensor(draw_window(channels, spatial, kernel, &window));
        if (draw_one_in(4)) {
            inject_nonfinite_values(x);
        }
        np_pool pool = plan_pool((np_pool_kind)(round % 3), &window, kernel, draw_one_in(2), x);
        pool.count_padding = draw_one_in(2);
        double tolerance = pool.kind == NP_POOL_MAX ? 0 : 5e-7;
        nnpar_tensor *expected = run_pool(pool, NNPAR_TIER_EXACT);
        assert_close_within(run_pool(pool, NNPAR_TIER_FAST), expected, tolerance);
        pool.window.layout = NNPAR_CHANNELS_LAST;
        pool.x = transpose_to_channels_last(x);
        assert_close_within(run_pool(pool, NNPAR_TIER_FAST), transpose_to_channels_last(expected),
                            tolerance);
    }
}

static void pools_treat_padding_and_overhang_as_specified(void **)
{
    /* The windows are (pad, -3, -4) and (-4, -12, -5), then (-5, pad) and one position beyond. */
    nnpar_tensor *x = make_tensor_from_list(DRAW_SHAPE(1, 1, 4), DRAW_LIST(-3, -4, -12, -5));
    nnpar_window window = {.strides = {2}, .pads_begin = {1}, .pads_end = {1}};
    np_pool pool = plan_pool(NP_POOL_MAX, &window, (int64_t[]){3}, false, x);
    assert_close_to_list(run_pool(pool, NNPAR_TIER_EXACT), DRAW_SHAPE(1, 1, 2), -3, -4);
    pool = plan_pool(NP_POOL_NORM, &window, (int64_t[]){3}, true, x);
    np_shape three = DRAW_SHAPE(1, 1, 3);
    assert_close_to_list(run_pool(pool, NNPAR_TIER_EXACT), three, 5, sqrt(185), 5);
    pool.kind = NP_POOL_AVERAGE;
    assert_close_to_list(run_pool(pool, NNPAR_TIER_EXACT), three, -3.5, -7, -5);
    pool.count_padding = true;
    assert_close_to_list(run_pool(pool, NNPAR_TIER_EXACT), three, -7.0 / 3, -7, -2.5);
}

static void max_pool_reports_indices_in_either_order(void **)
{
    nnpar_tensor *x = make_tensor_from_list(DRAW_SHAPE(1, 2, 2, 3),
                                            DRAW_LIST(0, 0, 9, 0, 0, 0, 0, 0, 0, 8, 0, 0));
    np_pool pool = plan_pool(NP_POOL_MAX, &(nnpar_window){0}, (int64_t[]){2, 3}, false, x);
    nnpar_tensor *indices = make_poisoned_tensor(NNPAR_INT64, DRAW_SHAPE(2));
    pool.indices = indices->data;
    assert_close_to_list(run_pool(pool, NNPAR_TIER_FAST), DRAW_SHAPE(1, 2, 1, 1), 9, 8);
    assert_close_to_list(indices, DRAW_SHAPE(2), 2, 9);
    pool.column_major_indices = true;
    run_pool(pool, NNPAR_TIER_FAST);
    assert_close_to_list(indices, DRAW_SHAPE(2), 4, 7);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        DRAW_TEST(resize_matches_the_exact_tier_in_every_mode),
        DRAW_TEST(a_large_resize_is_the_same_in_both_layouts),
        DRAW_TEST(coordinates_follow_the_specification),
        DRAW_TEST(roundings_follow_the_specification),
        DRAW_TEST(filters_have_expected_weights),
        DRAW_TEST(pools_match_the_exact_tier),
        DRAW_TEST(pools_treat_padding_and_overhang_as_specified),
        DRAW_TEST(max_pool_reports_indices_in_either_order),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}

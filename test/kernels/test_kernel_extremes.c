/* Tests the fast tier with large pads, strides and dilations, on 1 to 7 threads. Scratch memory is
 * reallocated for each case, so that ASan detects overruns. */
#include "kernels/conv/conv.h"
#include "kernels/normalize.h"
#include "kernels/pool.h"
#include "kernels/vector.h"
#include "random_inputs.h"

#include <math.h>

constexpr int64_t MAX_THREADS = 7;
constexpr int64_t MAX_MULTIPLICATIONS = 1500000;

static void reset_threads_and_scratch(void)
{
    DRAW_OK(nnpar_context_set_threads(draw_ctx, (size_t)draw_int(1, MAX_THREADS)));
    np_free(draw_ctx->scratch);
    draw_ctx->scratch = nullptr;
}

static int64_t draw_long_tailed_int(int64_t min, int64_t typical_max, int64_t max)
{
    return draw_int(min, draw_one_in(5) ? max : typical_max);
}

/* If `for_winograd`, the kernel is 3x3 with stride 1. */
static np_shape draw_extreme_window(int64_t channels, bool for_winograd, int64_t *kernel,
                                    nnpar_window *window)
{
    np_shape x = {for_winograd ? 4 : (int)draw_int(3, 4) + draw_one_in(8),
                  {draw_int(1, 2), channels}};
    for (int i = 0; i < x.rank - 2; i++) {
        kernel[i] = for_winograd ? 3 : draw_long_tailed_int(1, 3, 9);
        x.dims[2 + i] =
            x.rank == 3 ? draw_long_tailed_int(1, 40, 1500) : draw_long_tailed_int(1, 12, 40);
        window->strides[i] = for_winograd ? 1 : draw_long_tailed_int(1, 2, 50);
        window->dilations[i] = draw_long_tailed_int(1, 2, draw_one_in(2) ? 12 : 1000000);
        int64_t missing = NP_MAX((kernel[i] - 1) * window->dilations[i] + 1 - x.dims[2 + i], 0);
        int64_t before = draw_one_in(2) ? missing / 2 : draw_int(0, missing);
        window->pads_begin[i] = before + draw_long_tailed_int(0, 2, 20);
        window->pads_end[i] = missing - before + draw_long_tailed_int(0, 2, 20);
    }
    return x;
}

static bool check_extreme_conv(void)
{
    bool for_winograd = draw_one_in(4);
    nnpar_conv_params params = {.group = for_winograd || draw_one_in(2) ? 1 : draw_int(2, 5)};
    int64_t inputs = draw_one_in(3) ? 1 : draw_long_tailed_int(1, 8, 70);
    np_shape weights = DRAW_SHAPE(params.group * draw_long_tailed_int(1, 8, 60), inputs);
    np_shape x =
        draw_extreme_window(params.group * inputs, for_winograd, weights.dims + 2, &params.window);
    weights.rank = x.rank;
    np_conv conv;
    DRAW_OK(np_conv_plan(draw_ctx, &params, false, &x, &weights, nullptr, &conv));
    np_shape shape = np_window_get_output_shape(&conv.window);
    int64_t depth = inputs * np_window_count_taps(&conv.window);
    if (np_shape_count_elements(&shape) * depth > MAX_MULTIPLICATIONS || depth > 1000 ||
        np_shape_count_elements(&x) > MAX_MULTIPLICATIONS) {
        return false;
    }
    nnpar_tensor *input = draw_tensor(x);
    if (draw_one_in(5)) {
        inject_nonfinite_values(input);
    }
    nnpar_tensor *expected = make_poisoned_tensor(NNPAR_FLOAT32, shape);
    nnpar_tensor *actual = make_poisoned_tensor(NNPAR_FLOAT32, shape);
    conv.x = input->data;
    conv.weights = draw_tensor(weights)->data;
    conv.bias = draw_tensor(DRAW_SHAPE(weights.dims[0]))->data;
    conv.epilogue.residual = draw_tensor(shape)->data;
    if (!for_winograd && draw_one_in(6)) {
        conv.roll[NP_WIDTH] = draw_int(0, conv.window.axes[NP_WIDTH].in - 1);
        conv.roll[NP_HEIGHT] = draw_int(0, conv.window.axes[NP_HEIGHT].in - 1);
    }
    conv.y = expected->data;
    DRAW_OK(np_conv_run_exact(draw_ctx, &conv));
    conv.y = actual->data;
    reset_threads_and_scratch();
    bool use_winograd = for_winograd && conv.window.axes[NP_HEIGHT].dilation <= shape.dims[2] &&
                        conv.window.axes[NP_WIDTH].dilation <= shape.dims[3];
    DRAW_OK(use_winograd ? np_conv_run_winograd(draw_ctx, &conv)
                         : np_conv_run(draw_ctx, NNPAR_TIER_FAST, &conv));
    assert_close_summed(actual, expected);
    return true;
}

static void extreme_convolutions_match_the_exact_tier(void **)
{
    int checked = 0;
    for (DRAW_ROUNDS(500)) {
        checked += check_extreme_conv();
    }
    assert_true(checked > 300);
}

static void extreme_pools_match_the_exact_tier(void **)
{
    for (DRAW_ROUNDS(200)) {
        nnpar_window window = {0};
        int64_t kernel[NNPAR_MAX_SPATIAL];
        nnpar_tensor *x = draw_tensor(draw_extreme_window(draw_int(1, 9), false, kernel, &window));
        if (draw_one_in(3)) {
            inject_nonfinite_values(x);
        }
        np_pool pool = {.kind = draw_one_in(2) ? NP_POOL_MAX : NP_POOL_AVERAGE, .x = x};
        pool.count_padding = draw_one_in(2);
        DRAW_OK(np_window_init(draw_ctx, &window, &x->shape, kernel, &pool.window));
        DRAW_OK(np_window_infer_output(draw_ctx, window.auto_pad, draw_one_in(2), &pool.window));
        nnpar_tensor *y[2];
        reset_threads_and_scratch();
        for (nnpar_tier tier = NNPAR_TIER_FAST; tier <= NNPAR_TIER_EXACT; tier++) {
            pool.y = y[tier] =
                make_poisoned_tensor(NNPAR_FLOAT32, np_window_get_output_shape(&pool.window));
            DRAW_OK(np_pool_run(draw_ctx, tier, &pool));
        }
        assert_close_summed(y[NNPAR_TIER_FAST], y[NNPAR_TIER_EXACT]);
    }
}

static void root_mean_squares_match_the_exact_tier(void **)
{
    for (DRAW_ROUNDS(80)) {
        nnpar_tensor *x = draw_tensor(DRAW_SHAPE(3, round / DRAW_CONTEXT_COUNT));
        if (draw_one_in(3) && x->count > 0) {
            inject_nonfinite_values(x);
        }
        nnpar_tensor *y[2];
        for (nnpar_tier tier = NNPAR_TIER_FAST; tier <= NNPAR_TIER_EXACT; tier++) {
            y[tier] = make_poisoned_tensor(NNPAR_FLOAT32, x->shape);
            np_standardization job = {x, y[tier], 1e-5, .keep_mean = true};
            DRAW_OK(np_standardize_lines(draw_ctx, tier, np_get_axis_lines(&x->shape, 1, 2), &job));
        }
        assert_close_rounded(y[NNPAR_TIER_FAST], y[NNPAR_TIER_EXACT]);
    }
}

static void fake_quantization_rounds_to_even_and_clamps(void **)
{
    const float scale = 0.25F;
    for (DRAW_ROUNDS(160)) {
        nnpar_tensor *x =
            make_poisoned_tensor(NNPAR_FLOAT32, DRAW_SHAPE(1 + round / DRAW_CONTEXT_COUNT));
        for (size_t i = 0; i < x->count; i++) {
            np_tensor_set_double(x, i, (double)draw_int(-40, 40) * scale / 4);
        }
        inject_nonfinite_values(x);
        nnpar_tensor *expected = make_poisoned_tensor(NNPAR_FLOAT32, x->shape);
        for (size_t i = 0; i < x->count; i++) {
            double value = np_tensor_get_double(x, i);
            double bounded = fmin(fmax(value, -8 * scale), 7 * scale);
            np_tensor_set_double(expected, i,
                                 isnan(value) ? NAN : bounded - remainder(bounded, scale));
        }
        np_get_vector_table(draw_ctx)->snap(x->data, scale, -8, 7, x->data, x->count);
        assert_close_exactly(x, expected);
    }
}

/* Uses a per-element relative tolerance; a per-tensor one would hide errors in small values. */
static void activations_are_accurate_at_every_magnitude(void **)
{
    const np_activation_kind kinds[] = {NP_TANH, NP_ERF, NP_SIGMOID, NP_SWISH};
    for (DRAW_ROUNDS(DRAW_CONTEXT_COUNT * NP_COUNT(kinds))) {
        np_activation activation = {kinds[round / DRAW_CONTEXT_COUNT], 1};
        float x[2 * 250 * 16];
        float y[NP_COUNT(x)];
        for (size_t i = 0; i < NP_COUNT(x); i++) {
            x[i] = ldexpf(draw_float(1, 2), (int)(i / 2 % 250) - 123) * (i % 2 ? -1.0F : 1.0F);
        }
        np_get_vector_table(draw_ctx)->activate(&activation, x, y, NP_COUNT(x));
        for (size_t i = 0; i < NP_COUNT(x); i++) {
            double expected = np_apply_activation_exact(&activation, x[i]);
            double flushed = x[i] < -87 ? 1e-35 : 0;
            assert_true(fabs(y[i] - expected) <= 6e-7 * fabs(expected) + flushed);
        }
    }
}

/* The sweep covers the clamped arguments of each approximation. GELU's error is relative to x. */
static void activations_saturate_exactly(void **)
{
    const np_activation_kind kinds[] = {NP_TANH, NP_ERF, NP_SIGMOID, NP_SWISH, NP_GELU};
    for (DRAW_ROUNDS(DRAW_CONTEXT_COUNT * NP_COUNT(kinds))) {
        np_activation activation = {kinds[round / DRAW_CONTEXT_COUNT], 1};
        float x[200 * 64 + 5];
        float y[NP_COUNT(x)];
        for (size_t i = 0; i < NP_COUNT(x); i++) {
            x[i] = ((float)i + draw_float(0, 1)) / 64 - 100;
        }
        np_get_vector_table(draw_ctx)->activate(&activation, x, y, NP_COUNT(x));
        for (size_t i = 0; i < NP_COUNT(x); i++) {
            double expected = np_apply_activation_exact(&activation, x[i]);
            double magnitude = fabs(activation.kind == NP_GELU ? x[i] : expected);
            assert_true(fabs(y[i] - expected) <= 6e-7 * magnitude + 1e-35);
            bool has_gain = activation.kind == NP_SWISH || activation.kind == NP_GELU;
            assert_true(fabsf(y[i]) <= (has_gain ? fabsf(x[i]) : 1));
            assert_true(x[i] < 20 || y[i] == (has_gain ? x[i] : 1));
            assert_true(x[i] > -90 || y[i] == roundf((float)expected));
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        DRAW_TEST(extreme_convolutions_match_the_exact_tier),
        DRAW_TEST(extreme_pools_match_the_exact_tier),
        DRAW_TEST(root_mean_squares_match_the_exact_tier),
        DRAW_TEST(fake_quantization_rounds_to_even_and_clamps),
        DRAW_TEST(activations_are_accurate_at_every_magnitude),
        DRAW_TEST(activations_saturate_exactly),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}

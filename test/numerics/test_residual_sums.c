/* The vectorized sums of a residual equal those of a scalar loop. */
#include "core/cleanup.h"
#include "core/random.h"
#include "numerics/residual.h"
#include "support.h"

#include <math.h>

constexpr int64_t channel_count = 3;
constexpr int64_t height = 16;
constexpr int64_t max_width = 19;

static void add_element(double e, double t, double scale, np_slice_sums *sums)
{
    sums->energy += (t - e) * (t - e);
    sums->offset += e != 0 ? t - e : 0;
    sums->gain += (t - e) * e;
    sums->sum += e;
    sums->reference += e * e;
    sums->active_count += e != 0;
    sums->rounding += fmin(scale * scale / 12, e * e + t * t);
}

static void assert_sums_equal(const np_slice_sums *actual, const np_slice_sums *expected)
{
    double errors[] = {
        actual->energy - expected->energy,       actual->offset - expected->offset,
        actual->gain - expected->gain,           actual->sum - expected->sum,
        actual->reference - expected->reference, actual->active_count - expected->active_count,
        actual->rounding - expected->rounding};
    for (size_t i = 0; i < NP_COUNT(errors); i++) {
        assert_true(fabs(errors[i]) < 1e-10);
    }
}

static void check_width(nnpar_context *ctx, int64_t width)
{
    static const double scales[channel_count] = {0.01, 0.5, 2};
    float e[channel_count * height * max_width];
    float t[channel_count * height * max_width];
    np_slice_sums sums[1 + channel_count + height + max_width] = {};
    double peak = 0;
    double max_reference = 0;
    uint64_t seed = 1;
    for (int64_t i = 0; i < channel_count * height * width; i++) {
        e[i] = i % 11 == 3 ? NAN : i % 5 == 0 ? 0 : (float)(2 * np_draw_uniform(&seed) - 1);
        t[i] = i % 13 == 4 ? INFINITY : e[i] + (float)(np_draw_uniform(&seed) - 0.5) / 8;
        if (!isfinite(t[i] - e[i])) {
            continue;
        }
        int64_t channel = i / width / height;
        int64_t slices[] = {0, 1 + channel, 1 + channel_count + i / width % height,
                            1 + channel_count + height + i % width};
        for (size_t k = 0; k < NP_COUNT(slices); k++) {
            add_element(e[i], t[i], scales[channel], &sums[slices[k]]);
        }
        peak = fmax(peak, fabs((double)t[i] - e[i]));
        max_reference = fmax(max_reference, fabsf(e[i]));
    }
    NP_AUTO(tensor) *expected = make_float_tensor(ctx, DIMS(1, channel_count, height, width), e);
    NP_AUTO(tensor) *actual = make_float_tensor(ctx, DIMS(1, channel_count, height, width), t);
    NP_CLEANUP(np_residual_clear) np_residual residual = {};
    assert_succeeds(ctx, np_measure_residual(ctx, expected, actual,
                                             (np_scales){scales, channel_count}, &residual));
    assert_int_equal(residual.axis_count, 3);
    for (size_t i = 0; i < residual.starts[3]; i++) {
        assert_sums_equal(&residual.slices[i], &sums[i]);
    }
    assert_true(residual.peak == peak && residual.max_reference == max_reference);
    assert_true(residual.max_scale == 2);
}

static void sums_match_for_every_row_length(void **state)
{
    nnpar_context *ctx = ((fixture *)*state)->ctx;
    for (int is_portable = 0; is_portable < 2; is_portable++) {
        ctx->portable_only = is_portable;
        for (int64_t width = 6; width <= max_width; width++) {
            check_width(ctx, width);
        }
    }
}

int main()
{
    const struct CMUnitTest tests[] = {FIXTURE_TEST(sums_match_for_every_row_length)};
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}

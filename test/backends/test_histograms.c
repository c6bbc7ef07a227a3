/* Tests the vectorized histograms and ranges against a search of the bin edges. */
#include "backends/statistics.h"
#include "random_inputs.h"

#include <math.h>

constexpr int64_t MAX_CHANNELS = 5;

/* A bin includes the edge that is nearer to zero. */
static size_t find_bin(double value)
{
    size_t bin = NP_BINS_PER_SIGN;
    for (size_t step = 4096; step > 0; step /= 2) {
        if (bin + step < NP_BIN_COUNT && np_get_bin_edge(bin + step) <= fabs(value)) {
            bin += step;
        }
    }
    return signbit(value) ? NP_BIN_COUNT - 1 - bin : bin;
}

static nnpar_tensor *draw_activations(np_shape shape)
{
    nnpar_tensor *x = draw_tensor(shape);
    float *values = x->data;
    for (size_t i = 0; i < x->count; i++) {
        values[i] *= draw_one_in(3) ? 0 : ldexpf(1, (int)draw_int(-45, 45));
    }
    if (draw_one_in(2)) {
        inject_nonfinite_values(x);
    }
    return x;
}

static void assert_statistics_match(const np_tensor_stats *actual, const nnpar_tensor *x,
                                    uint64_t sample_count)
{
    uint64_t bins[NP_BIN_COUNT] = {};
    uint64_t finite_count = 0;
    float lowest[MAX_CHANNELS + 1];
    float highest[MAX_CHANNELS + 1];
    for (size_t c = 0; c <= MAX_CHANNELS; c++) {
        lowest[c] = INFINITY;
        highest[c] = -INFINITY;
    }
    for (size_t i = 0; i < x->count; i++) {
        float value = ((const float *)x->data)[i];
        size_t channel = i / (size_t)x->shape.dims[2] % (size_t)x->shape.dims[1];
        if (isfinite(value)) {
            bins[find_bin(value)] += sample_count;
            finite_count += sample_count;
            lowest[channel] = fminf(lowest[channel], value);
            highest[channel] = fmaxf(highest[channel], value);
            lowest[MAX_CHANNELS] = fminf(lowest[MAX_CHANNELS], value);
            highest[MAX_CHANNELS] = fmaxf(highest[MAX_CHANNELS], value);
        }
    }
    assert_memory_equal(actual->bins, bins, sizeof bins);
    assert_int_equal(actual->count, finite_count);
    assert_int_equal(actual->nonfinite_count, sample_count * x->count - finite_count);
    assert_true(actual->lowest == lowest[MAX_CHANNELS] && actual->highest == highest[MAX_CHANNELS]);
    assert_int_equal(actual->channel_count, x->shape.dims[1]);
    for (size_t c = 0; c < actual->channel_count; c++) {
        assert_true(actual->channel_lowest[c] == lowest[c]);
        assert_true(actual->channel_highest[c] == highest[c]);
    }
}

static void statistics_match_scalar_reference(void **)
{
    for (DRAW_ROUNDS(60)) {
        int64_t channels = draw_int(1, MAX_CHANNELS);
        int64_t run_length = draw_int(1, round % 3 == 0 ? 3000 : 40);
        int64_t batch = round % 7 == 0 ? 70000 / channels / run_length + 1 : draw_int(1, 3);
        nnpar_tensor *x = draw_activations(DRAW_SHAPE(batch, channels, run_length));
        nnpar_tensor *doubles;
        nnpar_statistics *statistics;
        DRAW_OK(np_tensor_convert(draw_ctx, nullptr, x, NNPAR_FLOAT64, &doubles));
        DRAW_OK(nnpar_statistics_new(draw_ctx, &statistics));
        DRAW_OK(nnpar_statistics_add_tensor(draw_ctx, statistics, "x", x, 1));
        DRAW_OK(nnpar_statistics_add_tensor(draw_ctx, statistics, "x", track_tensor(doubles), 1));
        assert_statistics_match(np_find_tensor_stats(statistics, "x"), x, 2);
        nnpar_statistics_free(statistics);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {DRAW_TEST(statistics_match_scalar_reference)};
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}

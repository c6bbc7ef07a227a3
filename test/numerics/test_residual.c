/* Applies the residual test to a seeded 8-bit 1x1 Conv with per-tensor weights. Its inputs have a
 * mean per channel, so all positions of an output channel share the weights' rounding error. */
#include "core/cleanup.h"
#include "core/random.h"
#include "numerics/residual.h"
#include "numerics/thresholds.h"
#include "support.h"

#include <math.h>

constexpr size_t input_count = 16;
constexpr size_t output_count = 8;
constexpr size_t side = 12;
constexpr size_t position_count = side * side;
constexpr size_t weight_count = output_count * input_count;
constexpr size_t element_count = output_count * position_count;
constexpr uint64_t fault_seed_count = 20;

static const np_number_format int8 = {NP_FORMAT_INTEGER, 8};

typedef struct {
    nnpar_context *ctx;
    float x[input_count * position_count];
    float weights[weight_count];
    double weight_scale;
    double scale;
    double rms;
    float *y; /* the data of `actual` */
    nnpar_tensor *expected;
    nnpar_tensor *actual;
    np_noise noise;
} conv_layer;

static void clear_layer(conv_layer *layer)
{
    nnpar_tensor_free(layer->expected);
    nnpar_tensor_free(layer->actual);
    np_noise_clear(&layer->noise);
}

static float draw_normal(uint64_t *seed)
{
    double radius = sqrt(-2 * log1p(-np_draw_uniform(seed)));
    return (float)(radius * cos(2 * M_PI * np_draw_uniform(seed)));
}

static void convolve_input(const conv_layer *layer, const float *weights, float *y)
{
    memset(y, 0, element_count * sizeof *y);
    for (size_t w = 0; w < weight_count; w++) {
        const float *input = layer->x + w % input_count * position_count;
        float *output = y + w / input_count * position_count;
        for (size_t i = 0; i < position_count; i++) {
            output[i] += weights[w] * input[i];
        }
    }
}

static void measure_layer(const conv_layer *layer, np_residual *residual)
{
    assert_succeeds(layer->ctx, np_measure_residual(layer->ctx, layer->expected, layer->actual,
                                                    (np_scales){&layer->scale, 1}, residual));
}

static void sample_noise(conv_layer *layer, uint64_t *seed)
{
    NP_CLEANUP(np_residual_clear) np_residual sample = {};
    for (int replay = 0; replay < NP_REPLAY_COUNT; replay++) {
        float weights[weight_count];
        np_dither_values(int8, layer->weight_scale, 1, seed, layer->weights, weight_count, weights);
        convolve_input(layer, weights, layer->y);
        np_dither_values(int8, layer->scale, 1, seed, layer->y, element_count, layer->y);
        measure_layer(layer, &sample);
        assert_succeeds(layer->ctx, np_add_noise_sample(layer->ctx, &sample, &layer->noise));
    }
}

/* Leaves in `y` the target's sums, before they are rounded. */
static void create_layer(nnpar_context *ctx, uint64_t seed, conv_layer *layer)
{
    *layer = (conv_layer){ctx};
    float mean = 0;
    for (size_t i = 0; i < NP_COUNT(layer->x); i++) {
        mean = i % position_count == 0 ? draw_normal(&seed) : mean;
        layer->x[i] = fmaxf(mean + draw_normal(&seed), 0);
    }
    for (size_t i = 0; i < weight_count; i++) {
        layer->weights[i] = draw_normal(&seed) / 4;
        layer->weight_scale = fmax(layer->weight_scale, fabsf(layer->weights[i]) / 127);
    }
    layer->expected = make_float_tensor(ctx, DIMS(1, output_count, side, side), nullptr);
    layer->actual = make_float_tensor(ctx, DIMS(1, output_count, side, side), nullptr);
    layer->y = layer->actual->data;
    float *expected = layer->expected->data;
    float min = 0;
    float max = 0;
    convolve_input(layer, layer->weights, expected);
    np_extend_range(expected, element_count, &min, &max);
    layer->scale = (max - min) / 255;
    for (size_t i = 0; i < element_count; i++) {
        layer->rms = hypot(layer->rms, expected[i] / sqrt(element_count));
    }
    sample_noise(layer, &seed);
    float rounded[weight_count];
    for (size_t i = 0; i < weight_count; i++) {
        rounded[i] = (float)(rint(layer->weights[i] / layer->weight_scale) * layer->weight_scale);
    }
    convolve_input(layer, rounded, layer->y);
}

static np_deviation round_and_test(conv_layer *layer)
{
    NP_CLEANUP(np_residual_clear) np_residual residual = {};
    for (size_t i = 0; i < element_count; i++) {
        layer->y[i] = (float)(rint(layer->y[i] / layer->scale) * layer->scale);
    }
    measure_layer(layer, &residual);
    return np_test_residual(&residual, &layer->noise,
                            &(np_test_options){np_get_tolerance(int8), 1});
}

static void sound_layers_keep_the_false_alarm_rate(void **state)
{
    constexpr uint64_t seed_count = 1000;
    int counts[NP_MAJOR_DEVIATION + 1] = {};
    for (uint64_t seed = 0; seed < seed_count; seed++) {
        NP_CLEANUP(clear_layer) conv_layer layer = {};
        create_layer(((fixture *)*state)->ctx, seed, &layer);
        counts[round_and_test(&layer).severity]++;
    }
    assert_int_equal(counts[NP_MAJOR_DEVIATION], 0);
    assert_true(counts[NP_MINOR_DEVIATION] < 10 * NP_FALSE_ALARM_RATE * seed_count);
}

static void finds_gain(void **state)
{
    for (uint64_t seed = 0; seed < fault_seed_count; seed++) {
        NP_CLEANUP(clear_layer) conv_layer layer = {};
        create_layer(((fixture *)*state)->ctx, seed, &layer);
        for (size_t i = 0; i < element_count; i++) {
            layer.y[i] *= 1.02F;
        }
        np_deviation deviation = round_and_test(&layer);
        assert_int_not_equal(deviation.severity, NP_CONSISTENT);
        assert_int_equal(deviation.statistic, NP_STATISTIC_GAIN);
        assert_int_equal(deviation.axis, -1);
        assert_float_equal(deviation.effect, 0.02, 0.005);
    }
}

static void finds_offset(void **state)
{
    for (uint64_t seed = 0; seed < fault_seed_count; seed++) {
        NP_CLEANUP(clear_layer) conv_layer layer = {};
        create_layer(((fixture *)*state)->ctx, seed, &layer);
        for (size_t i = 0; i < element_count; i++) {
            layer.y[i] -= (float)(0.04 * layer.rms);
        }
        np_deviation deviation = round_and_test(&layer);
        assert_int_equal(deviation.severity, NP_MAJOR_DEVIATION);
        assert_int_equal(deviation.statistic, NP_STATISTIC_OFFSET);
        assert_int_equal(deviation.axis, -1);
        assert_float_equal(deviation.effect, -0.04, 0.01);
    }
}

static void finds_wrong_row(void **state)
{
    size_t located_count = 0;
    for (uint64_t seed = 0; seed < fault_seed_count; seed++) {
        NP_CLEANUP(clear_layer) conv_layer layer = {};
        create_layer(((fixture *)*state)->ctx, seed, &layer);
        size_t row = seed % side;
        for (size_t i = 0; i < element_count; i++) {
            layer.y[i] *= i / side % side == row ? 0.9F : 1;
        }
        np_deviation deviation = round_and_test(&layer);
        assert_int_equal(deviation.severity, NP_MAJOR_DEVIATION);
        /* The whole tensor is reported instead if it deviates as severely. */
        assert_true(deviation.axis == -1 || (deviation.axis == 2 && deviation.index == row));
        located_count += deviation.axis == 2;
    }
    assert_true(2 * located_count >= fault_seed_count);
}

static void finds_wrong_element(void **state)
{
    for (uint64_t seed = 0; seed < fault_seed_count; seed++) {
        NP_CLEANUP(clear_layer) conv_layer layer = {};
        create_layer(((fixture *)*state)->ctx, seed, &layer);
        layer.y[seed * 53] += (float)(20 * layer.scale);
        np_deviation deviation = round_and_test(&layer);
        assert_int_equal(deviation.severity, NP_MAJOR_DEVIATION);
        assert_true(deviation.exceeds_size);
    }
}

static double get_indexed_bound(const void *user, size_t index, double)
{
    return ((const double *)user)[index];
}

static void measures_each_element_against_its_own_bound(void **state)
{
    nnpar_context *ctx = ((fixture *)*state)->ctx;
    static const double bounds[] = {8, 0.125, 1, 1};
    NP_AUTO(tensor) *expected = make_float_tensor(ctx, DIMS(4), (float[]){100, 1, NAN, 5});
    NP_AUTO(tensor) *actual = make_float_tensor(ctx, DIMS(4), (float[]){104, 1.25F, NAN, 5});
    np_element_errors errors =
        np_measure_element_errors(expected, actual, get_indexed_bound, bounds);
    assert_int_equal(errors.mismatch_count, 2);
    assert_int_equal(errors.nonfinite_count, 0);
    assert_true(errors.peak == 4 && errors.energy == 16.0625 && errors.peak_ratio == 2);
    ((float *)actual->data)[3] = NAN;
    errors = np_measure_element_errors(expected, actual, get_indexed_bound, bounds);
    assert_int_equal(errors.nonfinite_count, 1);
    assert_true(isinf(errors.peak) && errors.peak_ratio == 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(sound_layers_keep_the_false_alarm_rate),
        FIXTURE_TEST(finds_gain),
        FIXTURE_TEST(finds_offset),
        FIXTURE_TEST(finds_wrong_row),
        FIXTURE_TEST(finds_wrong_element),
        FIXTURE_TEST(measures_each_element_against_its_own_bound),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}

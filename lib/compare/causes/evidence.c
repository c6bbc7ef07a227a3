/* Tests whether a dump has enough information for a reproduction to be a proof. */
#include "compare/causes/explain.h"
#include "core/random.h"

#include <math.h>
#include <string.h>

static constexpr int HASH_BITS = 1 << 16;

bool np_is_overflow(const np_cause_candidate *candidate)
{
    return candidate->hypothesis.kind == NP_CAUSE_PRECISION_OVERFLOW;
}

/* Any loss of signal reproduces a constant tensor. An overflow hypothesis is generated only if the
 * reference values overflow, so it needs only evidence of float16. */
bool np_is_dump_informative(const np_layer_check *check, const np_range *range,
                            const np_cause_candidate *candidate)
{
    if (range->min < range->max || (check->dumped->count == 1 && isfinite(range->min)) ||
        candidate->hypothesis.kind == NP_CAUSE_TENSOR_CONSTANT_FILL) { /* see inference/fills.c */
        return true;
    }
    bool has_float16_evidence =
        check->comparer->numerics.scheme.activations.kind == NP_FORMAT_FLOAT16 ||
        check->stored->nominal == NNPAR_FLOAT16 || range->inf_count > 0 ||
        fabs(range->max) == NP_FLOAT16_MAX;
    return has_float16_evidence && np_is_overflow(candidate);
}

/* Sets the bit for `number`, and returns whether it was clear. */
static bool set_bit(uint8_t *bits, uint64_t number)
{
    uint8_t *byte = &bits[number % HASH_BITS / 8];
    uint8_t bit = (uint8_t)(1U << number % 8);
    bool is_new = !(*byte & bit);
    *byte |= bit;
    return is_new;
}

static uint64_t hash_pair(float expected, float actual)
{
    const float pair[] = {expected, actual};
    uint64_t seed;
    memcpy(&seed, pair, sizeof seed);
    return (uint64_t)(np_draw_uniform(&seed) * (double)HASH_BITS);
}

/* The evidence for a fit is the number of elements that it corrects. Already correct ones, such as
 * a Relu's zeros, don't count, nor do duplicates unless the fit has a single parameter. */
bool np_is_fit_significant(const np_layer_check *check, const np_cause_candidate *candidate)
{
    const np_fit_parameters *parameters = &candidate->hypothesis.fit_parameters;
    const np_moments *total = &check->isolated.total;
    const float *expected = check->recomputed->data;
    const float *actual = check->dumped->data;
    size_t count = check->dumped->count;
    size_t channels = np_is_fit_separable(check, candidate) ? parameters->channel_count : 1;
    size_t stride = channels > 1 ? np_get_channel_stride(check, candidate) : count;
    double noise =
        fmax(4 * candidate->error * sqrt(total->target / (double)count), total->max_error / 100);
    double tolerance = np_get_tolerance(np_detect_float_format(check->dumped));
    uint8_t pairs[HASH_BITS / 8] = {0};
    uint8_t wrong_channels[HASH_BITS / 8] = {0};
    size_t corrected_count = 0;
    size_t parameter_count = 0;
    for (size_t index = 0; index < count; index++) {
        if (fabsf(actual[index] - expected[index]) >
            fmax(noise, tolerance * fabsf(expected[index]))) {
            corrected_count += np_count_fit_parameters(parameters) == 1 ||
                               set_bit(pairs, hash_pair(expected[index], actual[index]));
            parameter_count += set_bit(wrong_channels, index / stride % channels);
        }
    }
    parameter_count *= np_count_fit_parameters(parameters) / channels;
    size_t values_per_parameter = candidate->error < NP_MAX_EXACT_ERROR
                                      ? NP_MIN_VALUES_PER_EXACT_FIT_PARAMETER
                                      : NP_MIN_VALUES_PER_WEIGHT;
    return corrected_count >=
           NP_MIN(values_per_parameter * NP_MAX(parameter_count, 1), HASH_BITS / 2);
}

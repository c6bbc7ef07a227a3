/* Infers that a buffer's bytes were read as another element type. */
#include "compare/causes/inference/inferrer.h"

static constexpr size_t PREFIX_LENGTH = 256;

/* Tests the hypothesis if it reproduces most of the dump's first nonzero elements. */
static nnpar_status try_reinterpretation(np_inferrer *inferrer, const np_reinterpretation *settings)
{
    constexpr double tolerance = 0.02;
    size_t count = NP_MIN(inferrer->count, PREFIX_LENGTH);
    size_t read_count = count * nnpar_dtype_size(settings->written) / sizeof(float);
    float values[PREFIX_LENGTH];
    int balance = 0;
    NP_TRY(np_reinterpret_values(inferrer->list.ctx, settings, inferrer->expected, count, values));
    for (size_t i = 0; i < read_count; i++) {
        float actual = inferrer->actual[i];
        if (fabsf(actual) > 0 && actual != inferrer->expected[i]) {
            balance += fabsf(values[i] - actual) <= tolerance * fabsf(actual) ? 1 : -1;
        }
    }
    if (balance <= 0) {
        return NNPAR_OK;
    }
    np_add_reinterpretation(&inferrer->list, settings);
    return np_test_last_hypothesis(inferrer);
}

/* The first bytes of the dump, as `dtype`, are the codes of the first values. */
static nnpar_status try_integer_codes(np_inferrer *inferrer, nnpar_dtype dtype)
{
    constexpr size_t max_sample_size = 4096;
    np_regression sums = {};
    for (size_t i = 0; i < NP_MIN(inferrer->count / 2, max_sample_size); i++) {
        double code;
        np_load_doubles(dtype, inferrer->actual, (int64_t)i, 1, 1, &code);
        np_add_observation(&sums, inferrer->expected[i], code);
    }
    np_segment line = np_fit_line(&sums);
    np_reinterpretation settings = {dtype, NNPAR_FLOAT32, 1 / line.slope, rint(line.intercept)};
    return line.slope > 0 && np_get_line_error(&sums, line) < sums.count
               ? try_reinterpretation(inferrer, &settings)
               : NNPAR_OK;
}

nnpar_status np_infer_reinterpretation(np_inferrer *inferrer)
{
    static const nnpar_dtype integer_types[] = {NNPAR_INT8, NNPAR_UINT8, NNPAR_INT16, NNPAR_UINT16};
    static const np_reinterpretation float_pairs[] = {
        {NNPAR_FLOAT16, NNPAR_FLOAT32},  {NNPAR_BFLOAT16, NNPAR_FLOAT32},
        {NNPAR_FLOAT16, NNPAR_BFLOAT16}, {NNPAR_BFLOAT16, NNPAR_FLOAT16},
        {NNPAR_FLOAT32, NNPAR_FLOAT16},  {NNPAR_FLOAT32, NNPAR_INT32},
        {NNPAR_FLOAT32, NNPAR_UINT8},    {NNPAR_FLOAT32, NNPAR_INT8}};
    for (size_t i = 0; i < NP_COUNT(integer_types); i++) {
        NP_TRY(try_integer_codes(inferrer, integer_types[i]));
    }
    for (size_t i = 0; i < NP_COUNT(float_pairs); i++) {
        NP_TRY(try_reinterpretation(inferrer, &float_pairs[i]));
    }
    return NNPAR_OK;
}

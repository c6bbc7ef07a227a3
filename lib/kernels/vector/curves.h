/* Transcendental functions, without branches, so that loops over them vectorize. */
#ifndef NP_KERNELS_VECTOR_CURVES_H
#define NP_KERNELS_VECTOR_CURVES_H

#include "kernels/vector/variant.h"

static inline float clamp_value(float x, float low, float high)
{
    float raised = x < low ? low : x;
    return raised > high ? high : raised;
}

/* An exponential is a long chain of dependent instructions, so several are interleaved. */
constexpr size_t NP_EXP_VECTORS = 4;
constexpr size_t NP_EXP_BLOCK = NP_EXP_VECTORS * NP_LANES;
constexpr float NP_MAX_EXP_ARGUMENT = 87;

#define NP_FOR_EXP_VECTORS for (size_t v = 0; v < vector_count; v++)

/* Splits x into n * ln(2) + r, with |r| <= ln(2) / 2. Replaces x with r, and returns 2^n, which is
 * Inf if n is 128. n must be from -126 to 128. */
NP_INLINE np_floats reduce_exp_argument(np_floats *x)
{
    typedef uint32_t words __attribute__((vector_size(sizeof(np_floats))));
    /* Adding it leaves the nearest integer, plus the exponent's bias, in the low bits. */
    const float rounder = 0x1.8p23F + 127;
    np_floats shifted = *x * 1.44269504F + rounder;
    np_floats n = shifted - rounder;
    *x = *x - n * 0.693359375F + n * 2.12194440e-4F; /* ln(2) in two parts */
    return (np_floats)((words)shifted << 23);
}

/* Evaluates a polynomial, from its highest coefficient, on each vector of `x`. */
NP_INLINE void evaluate_polynomial(const float *coefficients, size_t count, const np_floats *x,
                                   np_floats *y, size_t vector_count)
{
    NP_FOR_EXP_VECTORS
    {
        y[v] = np_broadcast(coefficients[0]);
    }
    for (size_t i = 1; i < count; i++) {
        NP_FOR_EXP_VECTORS
        {
            y[v] = y[v] * x[v] + coefficients[i];
        }
    }
}

/* e^x = 2^n * e^r, with e^r from its Taylor series. In place, for |x| <= NP_MAX_EXP_ARGUMENT. */
NP_INLINE void compute_exponentials(np_floats *x, size_t vector_count)
{
    static const float coefficients[] = {1.0F / 5040, 1.0F / 720, 1.0F / 120, 1.0F / 24,
                                         1.0F / 6,    0.5F,       1,          1};
    np_floats powers[NP_EXP_VECTORS];
    np_floats series[NP_EXP_VECTORS];
    NP_FOR_EXP_VECTORS
    {
        powers[v] = reduce_exp_argument(&x[v]);
    }
    evaluate_polynomial(coefficients, NP_COUNT(coefficients), x, series, vector_count);
    NP_FOR_EXP_VECTORS
    {
        x[v] = series[v] * powers[v];
    }
}

/* Transforms `vector_count` vectors in place. */
typedef void np_block_function(float parameter, np_floats *x, size_t vector_count);

/* `y` may be `x`. */
NP_INLINE void map_blocks(np_block_function *function, float parameter, const float *x, float *y,
                          size_t count)
{
    np_floats block[NP_EXP_VECTORS];
    size_t i = 0;
    for (; i + NP_EXP_BLOCK <= count; i += NP_EXP_BLOCK) {
        for (size_t v = 0; v < NP_EXP_VECTORS; v++) {
            block[v] = np_load_vector(x + i + v * NP_LANES);
        }
        function(parameter, block, NP_EXP_VECTORS);
        for (size_t v = 0; v < NP_EXP_VECTORS; v++) {
            np_store_vector(y + i + v * NP_LANES, block[v]);
        }
    }
    for (; i + NP_LANES <= count; i += NP_LANES) {
        block[0] = np_load_vector(x + i);
        function(parameter, block, 1);
        np_store_vector(y + i, block[0]);
    }
    if (i < count) {
        block[0] = np_load_partial(x + i, (int64_t)(count - i));
        function(parameter, block, 1);
        np_store_partial(y + i, block[0], (int64_t)(count - i));
    }
}

/* A minimax fit x P(x^2) / Q(x^2) of a function that saturates at +-1, within 2e-8 before rounding.
 * From where the function rounds to 1 up to `limit`, the fit rises above 1. */
typedef struct {
    size_t term_count;
    float p[6];
    float q[6];
    float limit;
} saturating_fit;

static const saturating_fit erf_fit = {
    6,
    {2.05009093e-06F, 0.000284881255F, 0.00376556636F, 0.052748562F, 0.190405337F, 1.12837915F},
    {3.80916776e-05F, 0.00116252271F, 0.0149691141F, 0.114108635F, 0.502075078F, 1},
    4.5F};

static const saturating_fit tanh_fit = {
    5,
    {1.33543881e-08F, 2.060888e-05F, 0.00349557577F, 0.133810153F, 1},
    {7.77644469e-07F, 0.000328561462F, 0.0258769353F, 0.467143309F, 1},
    11};

/* In place. */
NP_INLINE void evaluate_saturating_fit(const saturating_fit *fit, np_floats *x, size_t vector_count)
{
    np_floats squares[NP_EXP_VECTORS] = {};
    np_floats p[NP_EXP_VECTORS];
    np_floats q[NP_EXP_VECTORS];
    NP_FOR_EXP_VECTORS
    {
        x[v] = np_clamp_lanes(x[v], -fit->limit, fit->limit);
        squares[v] = x[v] * x[v];
    }
    evaluate_polynomial(fit->p, fit->term_count, squares, p, vector_count);
    evaluate_polynomial(fit->q, fit->term_count, squares, q, vector_count);
    NP_FOR_EXP_VECTORS
    {
        x[v] = np_clamp_lanes(x[v] * p[v] / q[v], -1, 1);
    }
}

#endif

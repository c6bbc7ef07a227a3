/* Defines branch-free activation loops, which the compiler vectorizes. */
#include "kernels/vector/curves.h"

#define DEFINE_ACTIVATION(name, expression)                                              \
    static void name(float alpha, float beta, const float *in, float *out, size_t count) \
    {                                                                                    \
        (void)alpha;                                                                     \
        (void)beta;                                                                      \
        for (size_t i = 0; i < count; i++) {                                             \
            float x = in[i];                                                             \
            out[i] = (expression);                                                       \
        }                                                                                \
    }

DEFINE_ACTIVATION(apply_linear, x)
DEFINE_ACTIVATION(apply_relu, x < 0 ? 0 : x)
DEFINE_ACTIVATION(apply_clip, clamp_value(x, alpha, beta))
DEFINE_ACTIVATION(apply_leaky_relu, (x < 0 ? alpha : 1) * x)
DEFINE_ACTIVATION(apply_hard_sigmoid, clamp_value(beta + alpha * x, 0, 1))
DEFINE_ACTIVATION(apply_hard_swish, clamp_value(0.5F + (1.0F / 6) * x, 0, 1) * x)

NP_INLINE void apply_tanh(float, np_floats *x, size_t vector_count)
{
    evaluate_saturating_fit(&tanh_fit, x, vector_count);
}

NP_INLINE void apply_erf(float, np_floats *x, size_t vector_count)
{
    evaluate_saturating_fit(&erf_fit, x, vector_count);
}

NP_INLINE void apply_gelu(float, np_floats *x, size_t vector_count)
{
    np_floats gates[NP_EXP_VECTORS];
    NP_FOR_EXP_VECTORS
    {
        gates[v] = 0.707106781F * x[v];
    }
    evaluate_saturating_fit(&erf_fit, gates, vector_count);
    NP_FOR_EXP_VECTORS
    {
        x[v] *= 0.5F + 0.5F * gates[v];
    }
}

/* sigmoid(alpha * x), times x if `is_swish`. e^r is its Pade approximant (even + odd) / (even -
 * odd), within 6e-9, which shares the sigmoid's division. */
NP_INLINE void apply_logistic(float alpha, bool is_swish, np_floats *x, size_t vector_count)
{
    constexpr float overflowing_argument = 88.7F; /* its power of 2 is Inf, so the sigmoid is 0 */
    np_floats r[NP_EXP_VECTORS];
    np_floats powers[NP_EXP_VECTORS];
    NP_FOR_EXP_VECTORS
    {
        r[v] = np_clamp_lanes(-alpha * x[v], -NP_MAX_EXP_ARGUMENT, overflowing_argument);
        powers[v] = reduce_exp_argument(&r[v]);
    }
    NP_FOR_EXP_VECTORS
    {
        np_floats square = r[v] * r[v];
        np_floats even = 1 + square * 0.1F;
        np_floats odd = r[v] * (0.5F + square * (1.0F / 120));
        np_floats sigmoid = (even - odd) / (even - odd + powers[v] * (even + odd));
        x[v] = is_swish ? sigmoid * x[v] : sigmoid;
    }
}

NP_INLINE void apply_sigmoid(float, np_floats *x, size_t vector_count)
{
    apply_logistic(1, false, x, vector_count);
}

NP_INLINE void apply_swish(float alpha, np_floats *x, size_t vector_count)
{
    apply_logistic(alpha, true, x, vector_count);
}

#define DEFINE_BLOCK_ACTIVATION(name, function)                                     \
    static void name(float alpha, float, const float *in, float *out, size_t count) \
    {                                                                               \
        map_blocks(function, alpha, in, out, count);                                \
    }

DEFINE_BLOCK_ACTIVATION(map_sigmoid, apply_sigmoid)
DEFINE_BLOCK_ACTIVATION(map_swish, apply_swish)
DEFINE_BLOCK_ACTIVATION(map_tanh, apply_tanh)
DEFINE_BLOCK_ACTIVATION(map_erf, apply_erf)
DEFINE_BLOCK_ACTIVATION(map_gelu, apply_gelu)

void NP_VARIANT(activate)(const np_activation *activation, const float *x, float *y, size_t count)
{
    static void (*const loops[])(float, float, const float *, float *, size_t) = {
        [NP_LINEAR] = apply_linear,
        [NP_RELU] = apply_relu,
        [NP_CLIP] = apply_clip,
        [NP_LEAKY_RELU] = apply_leaky_relu,
        [NP_SIGMOID] = map_sigmoid,
        [NP_HARD_SIGMOID] = apply_hard_sigmoid,
        [NP_HARD_SWISH] = apply_hard_swish,
        [NP_SWISH] = map_swish,
        [NP_TANH] = map_tanh,
        [NP_ERF] = map_erf,
        [NP_GELU] = map_gelu,
    };
    loops[activation->kind](activation->alpha, activation->beta, x, y, count);
}

void NP_VARIANT(finish)(const np_epilogue *epilogue, float *y, size_t at, size_t count)
{
    y += at;
    if (epilogue->residual) {
        NP_VARIANT(accumulate)(epilogue->residual + at, 1, y, count);
    }
    if (epilogue->activation.kind != NP_LINEAR) {
        NP_VARIANT(activate)(&epilogue->activation, y, y, count);
    }
    if (epilogue->addend) {
        const float *addend = epilogue->addend + at;
        float scale = epilogue->scale;
        for (size_t i = 0; i < count; i++) {
            y[i] = addend[i] + scale * y[i];
        }
    }
}

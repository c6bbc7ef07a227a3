/* Implements activations and other unary elementwise operators. */
#include "kernels/elementwise.h"
#include "ops/operands.h"

#include <float.h>
#include <math.h>

/* An operator's function, and the attribute names of its two parameters. */
typedef struct {
    np_unary function;
    const char *names[2];
} unary_detail;

#define DEFINE_FLOAT(name, expression)                             \
    static double name(double x, [[maybe_unused]] const double *p) \
    {                                                              \
        return expression;                                         \
    }

#define DEFINE_INT(name, expression)                                \
    static int64_t name(int64_t x, [[maybe_unused]] bool is_signed) \
    {                                                               \
        return expression;                                          \
    }

/* Computes log(1 + exp(x)) without overflow. */
static double compute_softplus(double x)
{
    return x > 0 ? x + log1p(exp(-x)) : log1p(exp(x));
}

/* Computes x / 2 * (1 + tanh(u)) as x * sigmoid(2 u), which avoids cancellation. */
static double compute_tanh_gelu(double x)
{
    const double sqrt_two_over_pi = 0.7978845608028654;
    return x / (1 + exp(-2 * sqrt_two_over_pi * (x + 0.044715 * x * x * x)));
}

DEFINE_FLOAT(eval_abs, fabs(x))
DEFINE_FLOAT(eval_acos, acos(x))
DEFINE_FLOAT(eval_acosh, acosh(x))
DEFINE_FLOAT(eval_asin, asin(x))
DEFINE_FLOAT(eval_asinh, asinh(x))
DEFINE_FLOAT(eval_atan, atan(x))
DEFINE_FLOAT(eval_atanh, atanh(x))
DEFINE_FLOAT(eval_ceil, ceil(x))
DEFINE_FLOAT(eval_celu, x > 0 ? x : p[0] * expm1(x / p[0]))
DEFINE_FLOAT(eval_cos, cos(x))
DEFINE_FLOAT(eval_cosh, cosh(x))
DEFINE_FLOAT(eval_elu, x < 0 ? p[0] * expm1(x) : x)
DEFINE_FLOAT(eval_exp, exp(x))
DEFINE_FLOAT(eval_expm1, expm1(x))
DEFINE_FLOAT(eval_floor, floor(x))
DEFINE_FLOAT(eval_gelu_by_tanh, compute_tanh_gelu(x))
DEFINE_FLOAT(eval_is_inf, isinf(x) && p[x > 0] != 0)
DEFINE_FLOAT(eval_is_nan, isnan(x) != 0)
DEFINE_FLOAT(eval_log, log(x))
DEFINE_FLOAT(eval_log1p, log1p(x))
DEFINE_FLOAT(eval_mish, tanh(compute_softplus(x)) * x)
DEFINE_FLOAT(eval_neg, -x)
DEFINE_FLOAT(eval_not, x == 0)
DEFINE_FLOAT(eval_reciprocal, 1 / x)
DEFINE_FLOAT(eval_round, nearbyint(x))
DEFINE_FLOAT(eval_selu, p[1] * (x > 0 ? x : p[0] * expm1(x)))
DEFINE_FLOAT(eval_shrink, x < -p[1] ? x + p[0] : (x > p[1] ? x - p[0] : 0))
DEFINE_FLOAT(eval_sign, isnan(x) ? x : (x > 0) - (x < 0))
DEFINE_FLOAT(eval_sin, sin(x))
DEFINE_FLOAT(eval_sinh, sinh(x))
DEFINE_FLOAT(eval_softplus, compute_softplus(x))
DEFINE_FLOAT(eval_softsign, x / (1 + fabs(x)))
DEFINE_FLOAT(eval_sqrt, sqrt(x))
DEFINE_FLOAT(eval_tan, tan(x))
DEFINE_FLOAT(eval_thresholded_relu, x > p[0] ? x : 0)
DEFINE_INT(eval_int_complement, ~x)
DEFINE_INT(eval_int_abs, (is_signed && x < 0) ? (int64_t)(0 - (uint64_t)x) : x)
DEFINE_INT(eval_int_neg, (int64_t)(0 - (uint64_t)x))
DEFINE_INT(eval_int_relu, (is_signed && x < 0) ? 0 : x)

static nnpar_status decode_unary(np_call *call)
{
    const unary_detail *detail = call->op->detail;
    np_unary *function = call->params;
    *function = detail->function;
    for (size_t i = 0; i < NP_COUNT(detail->names); i++) {
        NP_TRY(
            np_read_float_operand(call, detail->names[i], NP_NO_INPUT, &function->parameters[i]));
    }
    function->activation.alpha = (float)function->parameters[0];
    function->activation.beta = (float)function->parameters[1];
    return NNPAR_OK;
}

static nnpar_status run_unary(np_call *call)
{
    np_map_unary(call->ctx, call->executor->tier, call->params, call->x[0], call->y[0]);
    return NNPAR_OK;
}

static nnpar_status infer_predicate(np_call *call)
{
    call->out[0].dtype = NNPAR_BOOL;
    return NNPAR_OK;
}

static nnpar_status decode_gelu(np_call *call)
{
    int uses_tanh;
    NP_TRY(np_read_enum_attribute(call, "approximate", "none tanh", &uses_tanh));
    *(np_unary *)call->params =
        (np_unary){uses_tanh ? eval_gelu_by_tanh : nullptr, .activation = {NP_GELU}};
    return NNPAR_OK;
}

static nnpar_status infer_bias_activation(np_call *call)
{
    NP_TRY(np_require_rank(call, 1, 1, 1));
    return np_require_broadcast_to(call, 1, &call->in[0]->shape);
}

static nnpar_status run_bias_activation(np_call *call)
{
    if (!call->x[1]) {
        return run_unary(call);
    }
    nnpar_tensor *y = call->y[0];
    np_map_binary(call->ctx, call->executor->tier, &np_addition, call->x[0], call->x[1], y);
    np_map_unary(call->ctx, call->executor->tier, call->params, y, y);
    return NNPAR_OK;
}

static nnpar_status infer_gated_activation(np_call *call)
{
    NP_TRY(np_require_shape(call, 1, call->in[0]->shape));
    return np_shape_broadcast(call->ctx, &call->out[0].shape, &call->in[1]->shape);
}

/* Computes activation(input 0) * input 1. */
static nnpar_status run_gated_activation(np_call *call)
{
    nnpar_tensor *y = call->y[0];
    NP_TRY(run_unary(call));
    np_map_binary(call->ctx, call->executor->tier, &np_multiplication, y, call->x[1], y);
    return NNPAR_OK;
}

static nnpar_status decode_clip(np_call *call)
{
    double min = -FLT_MAX;
    double max = FLT_MAX;
    NP_TRY(np_read_float_operand(call, "min", 1, &min));
    NP_TRY(np_read_float_operand(call, "max", 2, &max));
    *(np_unary *)call->params = (np_unary){.activation = {NP_CLIP, (float)min, (float)max}};
    return NNPAR_OK;
}

/* Bounds of dtypes other than float32 are applied without conversion to float. */
static nnpar_status run_clip(np_call *call)
{
    if (call->x[0]->dtype == NNPAR_FLOAT32 || np_find_attribute(call, "min") ||
        np_find_attribute(call, "max")) {
        return run_unary(call);
    }
    nnpar_tensor *y = call->y[0];
    np_convert_elements(y->dtype, call->x[0]->data, y->dtype, y->data, y->count);
    for (int i = 1; i <= 2; i++) {
        if (call->x[i] && call->x[i]->count == 1) {
            nnpar_tensor bound = {.dtype = y->dtype, .count = 1, .data = call->x[i]->data};
            np_map_binary(call->ctx, call->executor->tier, i == 1 ? &np_maximum : &np_minimum, y,
                          &bound, y);
        }
    }
    return NNPAR_OK;
}

#define UNARY(type, types, attributes, flags, ...)                                     \
    type, 1, 1, types, attributes, decode_unary, nullptr, run_unary, sizeof(np_unary), \
        NP_UNARY | NP_ELEMENTWISE | (flags), .detail = &(const unary_detail)           \
    {                                                                                  \
        __VA_ARGS__                                                                    \
    }

static const unary_detail is_inf = {{eval_is_inf, .parameters = {1, 1}},
                                    {"detect_negative", "detect_positive"}};
static const unary_detail is_nan = {{eval_is_nan}};
static const unary_detail gelu = {{.activation = {NP_GELU}}};
static const unary_detail fast_gelu = {{eval_gelu_by_tanh}};
static const unary_detail swish = {{.parameters = {1}, .activation = {NP_SWISH}}, {"alpha"}};
static const unary_detail quick_gelu = {{.parameters = {1.702F}, .activation = {NP_SWISH}},
                                        {"alpha"}};

static const np_op ops[] = {
    {UNARY("Abs", NP_NUMERIC, "", NP_HOMOGENEOUS, {eval_abs, eval_int_abs}),
     .range_rule = NP_RANGE_ABSOLUTE},
    {UNARY("Acos", NP_FLOATING, "", 0, {eval_acos}), .range_rule = NP_RANGE_RESTRICTED_DOMAIN},
    {UNARY("Acosh", NP_FLOATING, "", 0, {eval_acosh}), .range_rule = NP_RANGE_RESTRICTED_DOMAIN},
    {UNARY("Asin", NP_FLOATING, "", 0, {eval_asin}), .range_rule = NP_RANGE_RESTRICTED_DOMAIN},
    {UNARY("Asinh", NP_FLOATING, "", 0, {eval_asinh}), .range_rule = NP_RANGE_MIXING},
    {UNARY("Atan", NP_FLOATING, "", 0, {eval_atan}), .range_rule = NP_RANGE_MIXING},
    {UNARY("Atanh", NP_FLOATING, "", 0, {eval_atanh}), .range_rule = NP_RANGE_RESTRICTED_DOMAIN},
    {UNARY("BitwiseNot", NP_INTEGER, "", 0, {.apply_int = eval_int_complement}),
     .range_rule = NP_RANGE_MIXING},
    {UNARY("Ceil", NP_FLOATING, "", NP_DISCONTINUOUS, {eval_ceil}), .range_rule = NP_RANGE_MIXING},
    {UNARY("Celu", NP_FLOATING, "alpha:f", NP_FUSIBLE, {eval_celu, .parameters = {1}}, {"alpha"}),
     .range_rule = NP_RANGE_MIXING},
    {UNARY("Cos", NP_FLOATING, "", 0, {eval_cos}), .range_rule = NP_RANGE_PERIODIC},
    {UNARY("Cosh", NP_FLOATING, "", 0, {eval_cosh}), .range_rule = NP_RANGE_HYPERBOLIC},
    {UNARY("Elu", NP_FLOATING, "alpha:f", NP_FUSIBLE, {eval_elu, .parameters = {1}}, {"alpha"}),
     .range_rule = NP_RANGE_MIXING},
    {UNARY("Erf", NP_NUMERIC, "", 0, {.activation = {NP_ERF}}),
     .range_rule = NP_RANGE_SIGNED_UNIT_INTERVAL},
    {UNARY("Exp", NP_FLOATING, "", 0, {eval_exp}), .range_rule = NP_RANGE_EXPONENTIAL},
    {UNARY("Expm1", NP_FLOATING, "", 0, {eval_expm1}), .range_rule = NP_RANGE_EXPM1},
    {UNARY("Floor", NP_FLOATING, "", NP_DISCONTINUOUS, {eval_floor}),
     .range_rule = NP_RANGE_MIXING},
    {UNARY("HardSigmoid", NP_FLOATING, "alpha:f beta:f", NP_FUSIBLE | NP_GATE,
           {.parameters = {0.2, 0.5}, .activation = {NP_HARD_SIGMOID}}, {"alpha", "beta"}),
     .range_rule = NP_RANGE_UNIT_INTERVAL},
    {UNARY("HardSwish", NP_FLOATING, "", NP_FUSIBLE, {.activation = {NP_HARD_SWISH}}),
     .range_rule = NP_RANGE_MIXING},
    {UNARY("LeakyRelu", NP_FLOATING, "alpha:f", NP_FUSIBLE | NP_HOMOGENEOUS | NP_RECTIFIER,
           {.parameters = {0.01}, .activation = {NP_LEAKY_RELU}}, {"alpha"}),
     .range_rule = NP_RANGE_MIXING},
    {UNARY("Log", NP_FLOATING, "", 0, {eval_log}), .range_rule = NP_RANGE_LOGARITHM,
     .input_roles = {[NP_POSITIVE_INPUT] = 1 << 0}},
    {UNARY("Log1p", NP_FLOATING, "", 0, {eval_log1p}),
     .input_roles = {[NP_POSITIVE_INPUT] = 1 << 0}, .range_rule = NP_RANGE_LOG1P},
    {UNARY("Mish", NP_FLOATING, "", NP_FUSIBLE, {eval_mish}), .range_rule = NP_RANGE_MIXING},
    {UNARY("Neg", NP_NUMERIC, "", NP_HOMOGENEOUS, {eval_neg, eval_int_neg}),
     .range_rule = NP_RANGE_NEGATION},
    {UNARY("Not", NP_BOOLEAN, "", 0, {eval_not}), .range_rule = NP_RANGE_MIXING},
    {UNARY("Reciprocal", NP_FLOATING, "", 0, {eval_reciprocal}), .range_rule = NP_RANGE_RECIPROCAL,
     .input_roles = {[NP_POSITIVE_INPUT] = 1 << 0}},
    {UNARY("Relu", NP_NUMERIC, "", NP_FUSIBLE | NP_PRESERVES_STEP | NP_HOMOGENEOUS | NP_RECTIFIER,
           {.apply_int = eval_int_relu, .activation = {NP_RELU}}),
     .range_rule = NP_RANGE_RELU},
    {UNARY("Round", NP_FLOATING, "", NP_DISCONTINUOUS, {eval_round}),
     .range_rule = NP_RANGE_MIXING},
    {UNARY("Selu", NP_FLOATING, "alpha:f gamma:f", NP_FUSIBLE,
           {eval_selu, .parameters = {1.67326319F, 1.05070102F}}, {"alpha", "gamma"}),
     .range_rule = NP_RANGE_MIXING},
    {UNARY("Shrink", NP_NUMERIC, "bias:f lambd:f", NP_FUSIBLE | NP_DISCONTINUOUS,
           {eval_shrink, .parameters = {0, 0.5}}, {"bias", "lambd"}),
     .range_rule = NP_RANGE_MIXING},
    {UNARY("Sigmoid", NP_FLOATING, "", NP_FUSIBLE | NP_GATE, {.activation = {NP_SIGMOID}}),
     .range_rule = NP_RANGE_UNIT_INTERVAL},
    {UNARY("Sign", NP_NUMERIC, "", NP_DISCONTINUOUS, {eval_sign}),
     .range_rule = NP_RANGE_SIGNED_UNIT_INTERVAL},
    {UNARY("Sin", NP_FLOATING, "", 0, {eval_sin}), .range_rule = NP_RANGE_PERIODIC},
    {UNARY("Sinh", NP_FLOATING, "", 0, {eval_sinh}), .range_rule = NP_RANGE_HYPERBOLIC},
    {UNARY("Softplus", NP_FLOATING, "", NP_FUSIBLE, {eval_softplus}),
     .range_rule = NP_RANGE_SOFTPLUS},
    {UNARY("Softsign", NP_FLOATING, "", NP_FUSIBLE, {eval_softsign}),
     .range_rule = NP_RANGE_PERIODIC},
    {UNARY("Sqrt", NP_FLOATING, "", 0, {eval_sqrt}), .range_rule = NP_RANGE_ROOT,
     .input_roles = {[NP_POSITIVE_INPUT] = 1 << 0}},
    {UNARY("Swish", NP_FLOATING, "alpha:f", NP_FUSIBLE,
           {.parameters = {1}, .activation = {NP_SWISH}}, {"alpha"}),
     .range_rule = NP_RANGE_MIXING},
    {UNARY("Tan", NP_FLOATING, "", 0, {eval_tan}), .range_rule = NP_RANGE_MIXING},
    {UNARY("Tanh", NP_FLOATING, "", NP_FUSIBLE, {.activation = {NP_TANH}}),
     .range_rule = NP_RANGE_SIGNED_UNIT_INTERVAL},
    {UNARY("ThresholdedRelu", NP_FLOATING, "alpha:f", NP_FUSIBLE | NP_DISCONTINUOUS,
           {eval_thresholded_relu, .parameters = {1}}, {"alpha"}),
     .range_rule = NP_RANGE_MIXING},
    {"Clip", 1, 3, NP_NUMERIC, "min:f max:f", decode_clip, nullptr, run_clip, sizeof(np_unary),
     NP_UNARY | NP_FUSIBLE | NP_PRESERVES_STEP, NP_ALL_INPUTS,
     .layout = {NP_PROPAGATE_POINTWISE, 1}, .range_rule = NP_RANGE_CLIP,
     .input_roles = {[NP_STRUCTURAL_INPUT] = NP_INPUTS_FROM(1),
                     [NP_SCALAR_INPUT] = NP_INPUTS_FROM(1)}},
    {"Gelu", 1, 1, NP_FLOATING, "approximate:s", decode_gelu, nullptr, run_unary, sizeof(np_unary),
     NP_UNARY | NP_FUSIBLE, .range_rule = NP_RANGE_MIXING},
    {"GeGLU", 2, 2, NP_FLOATING, "approximate:s", decode_gelu, infer_gated_activation,
     run_gated_activation, sizeof(np_unary), NP_ELEMENTWISE, NP_ALL_INPUTS,
     .range_rule = NP_RANGE_MIXING},
    {"SwiGLU", 2, 2, NP_FLOATING, "alpha:f", decode_unary, infer_gated_activation,
     run_gated_activation, sizeof(np_unary), NP_ELEMENTWISE, NP_ALL_INPUTS, .detail = &swish,
     .range_rule = NP_RANGE_MIXING},
    {"IsInf", 1, 1, NP_FLOATING, "detect_negative:i detect_positive:i", decode_unary,
     infer_predicate, run_unary, sizeof(np_unary), NP_ELEMENTWISE, .detail = &is_inf,
     .range_rule = NP_RANGE_MIXING},
    {"IsNaN", 1, 1, NP_FLOATING, "", decode_unary, infer_predicate, run_unary, sizeof(np_unary),
     NP_ELEMENTWISE, .detail = &is_nan, .range_rule = NP_RANGE_MIXING},
    {"Gelu", 1, 1, NP_FLOATING, "", decode_unary, nullptr, run_unary, sizeof(np_unary),
     NP_UNARY | NP_FUSIBLE, .domain = "com.microsoft", .detail = &gelu,
     .range_rule = NP_RANGE_MIXING},
    {"QuickGelu", 1, 1, NP_FLOATING, "alpha:f", decode_unary, nullptr, run_unary, sizeof(np_unary),
     NP_UNARY | NP_FUSIBLE, .domain = "com.microsoft", .detail = &quick_gelu,
     .range_rule = NP_RANGE_MIXING},
    {"BiasGelu", 2, 2, NP_FLOATING, "", decode_unary, infer_bias_activation, run_bias_activation,
     sizeof(np_unary), NP_FUSIBLE, NP_ALL_INPUTS, .domain = "com.microsoft", .detail = &gelu,
     .layout = {NP_PROPAGATE_TRAILING, 1, -1}, .range_rule = NP_RANGE_MIXING},
    {"FastGelu", 1, 2, NP_FLOATING, "", decode_unary, infer_bias_activation, run_bias_activation,
     sizeof(np_unary), NP_FUSIBLE, NP_ALL_INPUTS, .domain = "com.microsoft", .detail = &fast_gelu,
     .layout = {NP_PROPAGATE_TRAILING, 1, -1}, .range_rule = NP_RANGE_MIXING},
};

NP_DEFINE_FAMILY(unary, ops);

/* Decomposes activations into simpler operators, with their parameters as constants. */
#include "kernels/elementwise.h"
#include "transform/rewrites/node_builders.h"

#include <float.h>
#include <math.h>
#include <string.h>

typedef const char *activation_emitter(np_rewrite_site *site, const char *x);

static double get_parameter(const np_rewrite_site *site, size_t index)
{
    return ((const np_unary *)site->call.params)->parameters[index];
}

static const char *emit_affine(np_rewrite_site *site, const char *x, double scale, double offset)
{
    return np_emit_scalar_op(site, "Add", np_emit_scale(site, x, scale), offset);
}

static const char *emit_relu(np_rewrite_site *site, const char *x)
{
    return np_emit_scalar_op(site, "Max", x, 0);
}

/* max(-x, 0) */
static const char *emit_negative_part(np_rewrite_site *site, const char *x)
{
    return NP_EMIT_NODE(site, "Relu", np_emit_scale(site, x, -1));
}

static const char *add_positive_part(np_rewrite_site *site, const char *x, const char *rest)
{
    return NP_EMIT_NODE(site, "Add", NP_EMIT_NODE(site, "Relu", x), rest);
}

static const char *emit_clip(np_rewrite_site *site, const char *x)
{
    static const char *const bounds[][2] = {{"min", "Max"}, {"max", "Min"}};
    for (size_t i = 0; i < 2; i++) {
        const nnpar_attribute *attribute = np_find_attribute(&site->call, bounds[i][0]);
        if (attribute) {
            x = np_emit_scalar_op(site, bounds[i][1], x, attribute->floats[0]);
        } else if (np_site_get_input(site, i + 1)) {
            x = NP_EMIT_NODE(site, bounds[i][1], x, np_site_get_input(site, i + 1));
        }
    }
    return x;
}

static const char *emit_clamped_affine(np_rewrite_site *site, const char *x, double slope,
                                       double offset)
{
    const char *lower_clamped = NP_EMIT_NODE(site, "Relu", emit_affine(site, x, slope, offset));
    const char *complement = NP_EMIT_NODE(site, "Relu", emit_affine(site, lower_clamped, -1, 1));
    return emit_affine(site, complement, -1, 1);
}

static const char *emit_hard_sigmoid(np_rewrite_site *site, const char *x)
{
    return emit_clamped_affine(site, x, np_get_float_attribute(&site->call, "alpha", 0.2F),
                               np_get_float_attribute(&site->call, "beta", 0.5F));
}

static const char *emit_hard_swish(np_rewrite_site *site, const char *x)
{
    return NP_EMIT_NODE(site, "Mul", x, emit_clamped_affine(site, x, 1.0 / 6, 0.5));
}

static const char *emit_leaky_relu(np_rewrite_site *site, const char *x)
{
    double slope = np_get_float_attribute(&site->call, "alpha", 0.01F);
    return add_positive_part(site, x, np_emit_scale(site, emit_negative_part(site, x), -slope));
}

static const char *emit_prelu(np_rewrite_site *site, const char *x)
{
    const char *negative = np_emit_scale(site, emit_negative_part(site, x), -1);
    return add_positive_part(site, x,
                             NP_EMIT_NODE(site, "Mul", negative, np_site_get_input(site, 1)));
}

static const char *emit_exponential_unit(np_rewrite_site *site, const char *x, double rate)
{
    const char *power =
        NP_EMIT_NODE(site, "Exp", np_emit_scale(site, emit_negative_part(site, x), -rate));
    return add_positive_part(
        site, x, np_emit_scale(site, emit_affine(site, power, 1, -1), get_parameter(site, 0)));
}

static const char *emit_elu(np_rewrite_site *site, const char *x)
{
    return emit_exponential_unit(site, x, 1);
}

static const char *emit_celu(np_rewrite_site *site, const char *x)
{
    return emit_exponential_unit(site, x, 1 / get_parameter(site, 0));
}

static const char *emit_selu(np_rewrite_site *site, const char *x)
{
    return np_emit_scale(site, emit_elu(site, x), get_parameter(site, 1));
}

static const char *emit_sigmoid(np_rewrite_site *site, const char *x)
{
    const char *power = NP_EMIT_NODE(site, "Exp", np_emit_scale(site, x, -1));
    return NP_EMIT_NODE(site, "Reciprocal", emit_affine(site, power, 1, 1));
}

static const char *emit_tanh(np_rewrite_site *site, const char *x)
{
    return emit_affine(site, NP_EMIT_NODE(site, "Sigmoid", np_emit_scale(site, x, 2)), 2, -1);
}

static const char *emit_swish(np_rewrite_site *site, const char *x)
{
    return NP_EMIT_NODE(
        site, "Mul", x,
        NP_EMIT_NODE(site, "Sigmoid", np_emit_scale(site, x, get_parameter(site, 0))));
}

static const char *emit_softplus(np_rewrite_site *site, const char *x)
{
    const char *power =
        NP_EMIT_NODE(site, "Exp", np_emit_scale(site, NP_EMIT_NODE(site, "Abs", x), -1));
    return add_positive_part(site, x, NP_EMIT_NODE(site, "Log", emit_affine(site, power, 1, 1)));
}

static const char *emit_softsign(np_rewrite_site *site, const char *x)
{
    return NP_EMIT_NODE(site, "Div", x, emit_affine(site, NP_EMIT_NODE(site, "Abs", x), 1, 1));
}

static const char *emit_mish(np_rewrite_site *site, const char *x)
{
    return NP_EMIT_NODE(site, "Mul", x,
                        NP_EMIT_NODE(site, "Tanh", NP_EMIT_NODE(site, "Softplus", x)));
}

static const char *emit_gelu(np_rewrite_site *site, const char *x)
{
    const char *curve;
    if (strcmp(np_get_string_attribute(&site->call, "approximate", "none"), "tanh") == 0) {
        const double slope = 0.7978845608028654; /* sqrt(2 / pi) */
        const char *factor =
            emit_affine(site, NP_EMIT_NODE(site, "Mul", x, x), 0.044715 * slope, slope);
        curve = NP_EMIT_NODE(site, "Tanh", NP_EMIT_NODE(site, "Mul", x, factor));
    } else {
        curve = NP_EMIT_NODE(site, "Erf", np_emit_scale(site, x, sqrt(0.5)));
    }
    return NP_EMIT_NODE(site, "Mul", x, emit_affine(site, curve, 0.5, 0.5));
}

static const struct {
    const char *type;
    activation_emitter *emit;
} emitters[] = {{"Relu", emit_relu},
                {"Clip", emit_clip},
                {"HardSigmoid", emit_hard_sigmoid},
                {"HardSwish", emit_hard_swish},
                {"LeakyRelu", emit_leaky_relu},
                {"PRelu", emit_prelu},
                {"Elu", emit_elu},
                {"Celu", emit_celu},
                {"Selu", emit_selu},
                {"Sigmoid", emit_sigmoid},
                {"Tanh", emit_tanh},
                {"Swish", emit_swish},
                {"Softplus", emit_softplus},
                {"Softsign", emit_softsign},
                {"Mish", emit_mish},
                {"Gelu", emit_gelu}};

bool np_rewrite_activation_decomposed(np_rewrite_site *site)
{
    if (!np_dtype_is(site->call.in[0]->dtype, NP_FLOATING) || site->rw->opset < 8) {
        return np_site_reject(
            site, "the decomposition requires a floating-point dtype and opset 8 or later");
    }
    if (np_node_is_op(site->node, "Celu") && get_parameter(site, 0) <= 0) {
        return np_site_reject(site, "attribute alpha must be positive");
    }
    np_site_waive_preconditions(site, !np_node_is_op(site->node, "PRelu"));
    for (size_t i = 0; i < NP_COUNT(emitters); i++) {
        if (strcmp(emitters[i].type, site->node->op_type) == 0) {
            return np_site_set_result(site, emitters[i].emit(site, np_site_get_input(site, 0)));
        }
    }
    return false;
}

/* Parsers match exactly these nodes and constants, which exporters write below opset 20. */
bool np_rewrite_gelu_as_erf(np_rewrite_site *site)
{
    const char *x = np_site_get_input(site, 0);
    if (strcmp(np_get_string_attribute(&site->call, "approximate", "none"), "none") != 0) {
        return np_site_reject(site, "it is the approximation by Tanh");
    }
    const char *curve = NP_EMIT_NODE(site, "Erf", np_emit_scalar_op(site, "Div", x, sqrt(2)));
    const char *product = NP_EMIT_NODE(site, "Mul", x, np_emit_scalar_op(site, "Add", curve, 1));
    return np_site_set_result(site, np_emit_scale(site, product, 0.5));
}

bool np_rewrite_hard_swish_as_product(np_rewrite_site *site)
{
    const char *x = np_site_get_input(site, 0);
    np_pending_node *gate = NP_ADD_NODE(site->rw, "HardSigmoid", site->stem, x);
    np_set_float_attribute(site->rw, gate, "alpha", 1.0F / 6);
    np_set_float_attribute(site->rw, gate, "beta", 0.5F);
    return np_site_set_result(site, NP_EMIT_NODE(site, "Mul", x, gate->outputs[0]));
}

/* Implements the fused float operators that ONNX Runtime's optimizer emits. */
#include "ops/decomposition.h"

#include <string.h>

/* Maps the entries of FusedConv's `activation_params` to attribute names. */
static const struct {
    const char *type;
    size_t count;
    const char *names[2];
    int64_t opset;
} conv_activations[] = {
    {"Clip", 2, {"min", "max"}, 6},
    {"HardSigmoid", 2, {"alpha", "beta"}},
    {"HardSwish"},
    {"LeakyRelu", 1, {"alpha"}},
    {"Relu"},
    {"Sigmoid"},
    {"Tanh"},
};

static const np_value_info *reject_activation(np_decomposition *decomposition, const char *type,
                                              const char *choices)
{
    return NP_DECOMPOSITION_FAIL(
        decomposition, NNPAR_UNSUPPORTED,
        "the activation '%s' is not supported in attribute 'activation'; expected one of: %s", type,
        choices);
}

static const np_value_info *apply_conv_activation(np_decomposition *decomposition, const char *type,
                                                  const np_value_info *y)
{
    size_t row = 0;
    while (row < NP_COUNT(conv_activations) && strcmp(conv_activations[row].type, type) != 0) {
        row++;
    }
    if (row == NP_COUNT(conv_activations)) {
        return reject_activation(decomposition, type,
                                 "Clip HardSigmoid HardSwish LeakyRelu Relu Sigmoid Tanh");
    }
    const nnpar_attribute *attribute = np_find_attribute(decomposition->call, "activation_params");
    size_t count = conv_activations[row].count;
    if (count > 0 && (!attribute || attribute->count != count)) {
        return NP_DECOMPOSITION_FAIL(decomposition, NNPAR_MALFORMED,
                                     "activation %s requires %zu 'activation_params', got %zu",
                                     type, count, attribute ? attribute->count : 0);
    }
    nnpar_attribute attributes[2];
    for (size_t i = 0; i < count; i++) {
        attributes[i] = (nnpar_attribute){conv_activations[row].names[i], NNPAR_ATTRIBUTE_FLOAT, 1,
                                          .floats = &attribute->floats[i]};
    }
    np_op_spec activation = {type, nullptr, attributes, count, conv_activations[row].opset};
    return NP_APPLY(decomposition, &activation, y);
}

static const np_value_info *decompose_fused_conv(np_decomposition *decomposition,
                                                 const np_op_spec *spec)
{
    const np_value_info **in = decomposition->in;
    const char *type = np_get_string_attribute(decomposition->call, "activation", "");
    const np_value_info *y = np_apply_binary_op(
        decomposition, "Add", NP_APPLY(decomposition, spec, in[0], in[1], in[2]), in[3]);
    return *type ? apply_conv_activation(decomposition, type, y) : y;
}

/* ScaledTanh was removed from the default domain, so it is not a registered operator. */
static const np_value_info *apply_scaled_tanh(np_decomposition *decomposition,
                                              const np_value_info *y)
{
    const nnpar_attribute *alpha = np_find_attribute(decomposition->call, "activation_alpha");
    const nnpar_attribute *beta = np_find_attribute(decomposition->call, "activation_beta");
    if (!alpha || !beta) {
        return NP_DECOMPOSITION_FAIL(decomposition, NNPAR_MALFORMED,
                                     "ScaledTanh requires activation_alpha and activation_beta, "
                                     "but attribute '%s' is missing",
                                     alpha ? "activation_beta" : "activation_alpha");
    }
    y = np_apply_binary_op(decomposition, "Mul", y,
                           np_decomposition_new_scalar(decomposition, y->dtype, beta->floats[0]));
    y = NP_APPLY(decomposition, &(np_op_spec){"Tanh"}, y);
    return np_apply_binary_op(
        decomposition, "Mul", y,
        np_decomposition_new_scalar(decomposition, y->dtype, alpha->floats[0]));
}

static const np_value_info *decompose_fused_gemm(np_decomposition *decomposition,
                                                 const np_op_spec *spec)
{
    static const char supported_types[] =
        "Elu HardSigmoid LeakyRelu Relu ScaledTanh Selu Sigmoid Softplus Softsign "
        "Tanh ThresholdedRelu";
    static const char *const names[] = {"activation_alpha", "activation_beta", "activation_gamma"};
    const char *type = np_get_string_attribute(decomposition->call, "activation", "");
    const np_value_info *y = np_apply_op(decomposition, spec, decomposition->in, 3);
    if (!*type) {
        return y;
    }
    if (strcmp(type, "ScaledTanh") == 0) {
        return apply_scaled_tanh(decomposition, y);
    }
    if (np_find_word(supported_types, type) < 0) {
        return reject_activation(decomposition, type, supported_types);
    }
    nnpar_attribute attributes[NP_COUNT(names)];
    np_op_spec activation = {type, nullptr, attributes};
    for (size_t i = 0; i < NP_COUNT(names); i++) {
        const nnpar_attribute *attribute = np_find_attribute(decomposition->call, names[i]);
        if (attribute) {
            attributes[activation.attribute_count] = *attribute;
            attributes[activation.attribute_count++].name = names[i] + strlen("activation_");
        }
    }
    return NP_APPLY(decomposition, &activation, y);
}

/* If `batch_flag` is set, axis 0 of the operand is the row axis. Vectors are not transposed. */
static const np_value_info *transpose_operand(np_decomposition *decomposition,
                                              const np_value_info *x, const char *batch_flag,
                                              const char *flag)
{
    if (np_get_int_attribute(decomposition->call, batch_flag, 0)) {
        x = np_apply_move_axis(decomposition, x, 0, -2);
    }
    bool transposed = np_get_int_attribute(decomposition->call, flag, 0) && x->shape.rank > 1;
    return transposed ? np_apply_move_axis(decomposition, x, -1, -2) : x;
}

static const np_value_info *decompose_fused_matmul(np_decomposition *decomposition,
                                                   const np_op_spec *spec)
{
    const np_value_info *a =
        transpose_operand(decomposition, decomposition->in[0], "transBatchA", "transA");
    const np_value_info *b =
        transpose_operand(decomposition, decomposition->in[1], "transBatchB", "transB");
    const np_value_info *y = NP_APPLY(decomposition, spec, a, b);
    float alpha = np_get_float_attribute(decomposition->call, "alpha", 1);
    return alpha == 1
               ? y
               : np_apply_binary_op(decomposition, "Mul", y,
                                    np_decomposition_new_scalar(decomposition, y->dtype, alpha));
}

static const np_op ops[] = {
    {NP_DECOMPOSITION("FusedConv", NP_MICROSOFT, 2, 4, NP_SINGLE,
                      NP_CONV_ATTRIBUTES " activation:s activation_params:F", NP_WEIGHTED_LAYER,
                      decompose_fused_conv, NP_CONV_SPEC),
     .layout = {NP_PROPAGATE_IMAGE, 0x9}, .input_roles = {[NP_KERNEL_INPUT] = 1 << 1},
     .range_rule = NP_RANGE_MIXING},
    {NP_DECOMPOSITION(
         "FusedGemm", NP_MICROSOFT, 2, 3, NP_FLOATING,
         "activation:s activation_alpha:f activation_beta:f activation_gamma:f alpha:f beta:f "
         "transA:i transB:i",
         NP_WEIGHTED_LAYER, decompose_fused_gemm, {"Gemm", "alpha beta transA transB"}),
     .range_rule = NP_RANGE_MIXING},
    {NP_DECOMPOSITION("FusedMatMul", NP_MICROSOFT, 2, 2, NP_FLOATING,
                      "alpha:f transA:i transB:i transBatchA:i transBatchB:i",
                      NP_WEIGHTED_LAYER | NP_BATCHED_MATMUL, decompose_fused_matmul, {"MatMul"}),
     .range_rule = NP_RANGE_MIXING},
};

NP_DEFINE_FAMILY(fused, ops);

/* Implements convolutions and matrix products of quantized operands, with exact int32 accumulation.
 */
#include "kernels/quantize.h"
#include "ops/decomposition.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    const np_value_info *values;
    const np_value_info *scale; /* `scale` and `zero_point` may be NULL */
    const np_value_info *zero_point;
} operand;

/* Reshapes `vector` to broadcast along the axis that is followed by `trailing` axes. */
static const np_value_info *reshape_for_broadcast(np_decomposition *decomposition,
                                                  const np_value_info *vector, int trailing)
{
    if (!vector || vector->shape.rank != 1) {
        return vector;
    }
    np_shape shape = vector->shape;
    while (shape.rank <= trailing) {
        shape.dims[shape.rank++] = 1;
    }
    return np_apply_reshape(decomposition, vector, shape.dims[0] == 1 ? &(np_shape){0} : &shape);
}

static const np_value_info *reshape_to_scalar(np_decomposition *decomposition,
                                              const np_value_info *x)
{
    return x ? np_apply_reshape(decomposition, x, &(np_shape){0}) : nullptr;
}

/* Returns values - zero_point as float32. */
static const np_value_info *subtract_zero_point(np_decomposition *decomposition,
                                                const np_value_info *values,
                                                const np_value_info *zero_point)
{
    if (values->dtype != NNPAR_INT8 && values->dtype != NNPAR_UINT8) {
        return NP_DECOMPOSITION_FAIL(
            decomposition, NNPAR_UNSUPPORTED,
            "an operand of type %s is not supported; expected int8 or uint8",
            nnpar_dtype_name(values->dtype));
    }
    if (zero_point && zero_point->dtype != values->dtype) {
        return NP_DECOMPOSITION_FAIL(decomposition, NNPAR_MALFORMED,
                                     "the zero point has dtype %s; expected the operand's dtype %s",
                                     nnpar_dtype_name(zero_point->dtype),
                                     nnpar_dtype_name(values->dtype));
    }
    const np_value_info *floats = np_apply_float_cast(decomposition, values);
    return zero_point ? np_apply_binary_op(decomposition, "Sub", floats,
                                           np_apply_float_cast(decomposition, zero_point))
                      : floats;
}

static const np_value_info *extract_bit_field(np_decomposition *decomposition,
                                              const np_value_info *x, int shift, int bits)
{
    if (bits == NP_OPERAND_BITS) {
        return x;
    }
    const np_value_info *bit_field =
        np_decomposition_new_value(decomposition, NNPAR_FLOAT32, &x->shape);
    if (np_decomposition_has_tensors(decomposition)) {
        np_extract_digits(x->value, shift, bits, bit_field->value);
    }
    return bit_field;
}

/* Applies a float operator that sums `term_count` products of zero-centered operands, without
 * rounding error. */
static const np_value_info *compute_exact_sums(np_decomposition *decomposition,
                                               const np_op_spec *spec, const np_value_info *a,
                                               const np_value_info *b, int64_t term_count)
{
    int a_bits;
    int b_bits;
    if (!np_select_digit_widths(term_count, &a_bits, &b_bits)) {
        return NP_DECOMPOSITION_FAIL(decomposition, NNPAR_UNSUPPORTED,
                                     "a reduction length of %lld is not supported: it exceeds the "
                                     "limit for exact float32 accumulation; expected at most 2^24",
                                     (long long)term_count);
    }
    const np_value_info *sums = nullptr;
    int b_shift = 0;
    do {
        const np_value_info *b_bit_field = extract_bit_field(decomposition, b, b_shift, b_bits);
        for (int a_shift = 0; a_shift < NP_OPERAND_BITS; a_shift += a_bits) {
            decomposition->call->executor->needs_exact_sums = true;
            const np_value_info *part =
                NP_APPLY(decomposition, spec, extract_bit_field(decomposition, a, a_shift, a_bits),
                         b_bit_field);
            decomposition->call->executor->needs_exact_sums = false;
            bool first = !sums;
            sums =
                first ? np_decomposition_new_value(decomposition, NNPAR_INT32, &part->shape) : sums;
            if (!np_decomposition_has_tensors(decomposition)) {
                return sums;
            }
            if (first) {
                memset(sums->value->data, 0, np_tensor_get_byte_size(sums->value));
            }
            np_add_shifted(part->value, a_shift + b_shift, sums->value);
        }
        b_shift += b_bits;
    } while (b_shift < NP_OPERAND_BITS);
    return sums;
}

/* The sum of two products of a uint8 and a weight of magnitude <= 64 fits in int16. */
static void detect_saturation_deviation(np_decomposition *decomposition, const np_value_info *x,
                                        const np_value_info *weights)
{
    if (!np_is_detecting_deviation(decomposition) || x->dtype != NNPAR_UINT8 ||
        weights->dtype != NNPAR_INT8) {
        return;
    }
    const nnpar_tensor *weight_values = np_get_known_value(weights);
    bool can_saturate = !weight_values;
    for (size_t i = 0; !can_saturate && i < weight_values->count; i++) {
        can_saturate = llabs(np_tensor_get_int(weight_values, i)) > 64;
    }
    if (can_saturate) {
        decomposition->deviation =
            "uint8 is multiplied by int8; on x86 CPUs without VNNI, ONNX Runtime may "
            "saturate pairs of such products to 16 bits, and nnparity sums them exactly";
    }
}

static const np_value_info *compute_conv_sums(np_decomposition *decomposition,
                                              const np_op_spec *spec, operand x, operand w)
{
    const np_shape *kernel = &w.values->shape;
    const np_value_info *image = subtract_zero_point(
        decomposition, x.values, reshape_to_scalar(decomposition, x.zero_point));
    const np_value_info *weights =
        subtract_zero_point(decomposition, w.values,
                            reshape_for_broadcast(decomposition, w.zero_point, kernel->rank - 1));
    const np_value_info *sums = compute_exact_sums(decomposition, spec, image, weights,
                                                   np_shape_multiply_dims(kernel, 1, kernel->rank));
    detect_saturation_deviation(decomposition, x.values, w.values);
    return sums;
}

/* A scale or zero point vector applies per row of `a` and per column of `b`. */
static const np_value_info *compute_matmul_sums(np_decomposition *decomposition,
                                                const np_op_spec *spec, operand a, operand b)
{
    const np_shape *shape = &a.values->shape;
    int a_transposed = np_get_int_attribute(decomposition->call, "transA", 0) != 0;
    int b_transposed = np_get_int_attribute(decomposition->call, "transB", 0) != 0;
    int summed = shape->rank - 1 - a_transposed;
    const np_value_info *left = subtract_zero_point(
        decomposition, a.values, reshape_for_broadcast(decomposition, a.zero_point, !a_transposed));
    const np_value_info *right = subtract_zero_point(
        decomposition, b.values, reshape_for_broadcast(decomposition, b.zero_point, b_transposed));
    detect_saturation_deviation(decomposition, a.values, b.values);
    return compute_exact_sums(decomposition, spec, left, right,
                              summed >= 0 ? shape->dims[summed] : 1);
}

static const np_value_info *compute_matmul_scale(np_decomposition *decomposition, operand a,
                                                 operand b)
{
    const np_value_info *rows = reshape_for_broadcast(decomposition, a.scale, 1);
    return NP_APPLY(decomposition, &(np_op_spec){"Mul"}, rows,
                    reshape_for_broadcast(decomposition, b.scale, 0));
}

static const np_value_info *scale_sums(np_decomposition *decomposition, const np_value_info *sums,
                                       const np_value_info *scale)
{
    return np_apply_binary_op(decomposition, "Mul", np_apply_float_cast(decomposition, sums),
                              scale);
}

/* The scales are combined into one multiplier first, so that ties round as in other runtimes. */
static const np_value_info *requantize_sums(np_decomposition *decomposition,
                                            const np_value_info *sums, const np_value_info *scale,
                                            const np_value_info **qparams)
{
    const np_value_info *factor = np_apply_binary_op(decomposition, "Div", scale,
                                                     reshape_to_scalar(decomposition, qparams[0]));
    const np_value_info *levels = scale_sums(decomposition, sums, factor);
    return NP_APPLY(decomposition, &(np_op_spec){"QuantizeLinear"}, levels,
                    np_decomposition_new_scalar(decomposition, NNPAR_FLOAT32, 1), qparams[1]);
}

static operand read_operand(const np_value_info **in)
{
    return (operand){in[0], in[1], in[2]};
}

static const np_value_info *decompose_conv_integer(np_decomposition *decomposition,
                                                   const np_op_spec *spec)
{
    const np_value_info **in = decomposition->in;
    return compute_conv_sums(decomposition, spec, (operand){in[0], nullptr, in[2]},
                             (operand){in[1], nullptr, in[3]});
}

static const np_value_info *decompose_qlinear_conv(np_decomposition *decomposition,
                                                   const np_op_spec *spec)
{
    const np_value_info **in = decomposition->in;
    operand x = {np_convert_to_channels_first(decomposition, in[0]), in[1], in[2]};
    int spatial = in[0]->shape.rank - 2;
    np_decomposition_record_status(decomposition, np_require_rank(decomposition->call, 4, 0, 1));
    np_decomposition_record_status(decomposition, np_require_rank(decomposition->call, 8, 1, 1));
    const np_value_info *sums = compute_conv_sums(decomposition, spec, x, read_operand(in + 3));
    sums = np_apply_binary_op(decomposition, "Add", sums,
                              reshape_for_broadcast(decomposition, in[8], spatial));
    const np_value_info *scale = reshape_for_broadcast(decomposition, in[4], spatial);
    scale =
        np_apply_binary_op(decomposition, "Mul", scale, reshape_to_scalar(decomposition, x.scale));
    return np_restore_channel_layout(decomposition,
                                     requantize_sums(decomposition, sums, scale, in + 6));
}

static const np_value_info *decompose_matmul_integer(np_decomposition *decomposition,
                                                     const np_op_spec *spec)
{
    const np_value_info **in = decomposition->in;
    return compute_matmul_sums(decomposition, spec, (operand){in[0], nullptr, in[2]},
                               (operand){in[1], nullptr, in[3]});
}

static const np_value_info *decompose_qlinear_matmul(np_decomposition *decomposition,
                                                     const np_op_spec *spec)
{
    operand a = read_operand(decomposition->in);
    operand b = read_operand(decomposition->in + 3);
    const np_value_info *sums = compute_matmul_sums(decomposition, spec, a, b);
    return requantize_sums(decomposition, sums, compute_matmul_scale(decomposition, a, b),
                           decomposition->in + 6);
}

/* The output is float if y_scale is absent. */
static const np_value_info *decompose_qgemm(np_decomposition *decomposition, const np_op_spec *spec)
{
    const np_value_info **in = decomposition->in;
    operand a = read_operand(in);
    operand b = read_operand(in + 3);
    if (in[8] && !in[7]) {
        return NP_DECOMPOSITION_FAIL(decomposition, NNPAR_MALFORMED,
                                     "input y_zero_point requires input y_scale, which is missing");
    }
    const np_value_info *alpha = np_decomposition_new_scalar(
        decomposition, NNPAR_FLOAT32, np_get_float_attribute(decomposition->call, "alpha", 1));
    a.scale = np_apply_binary_op(decomposition, "Mul", a.scale, alpha);
    const np_value_info *sums = np_apply_binary_op(
        decomposition, "Add", compute_matmul_sums(decomposition, spec, a, b), in[6]);
    const np_value_info *scale = compute_matmul_scale(decomposition, a, b);
    return in[7] ? requantize_sums(decomposition, sums, scale, in + 7)
                 : scale_sums(decomposition, sums, scale);
}

static const np_value_info *compute_float_product(np_decomposition *decomposition,
                                                  const np_op_spec *spec, operand a, operand b,
                                                  const np_value_info *bias)
{
    const np_value_info *sums = compute_matmul_sums(decomposition, spec, a, b);
    const np_value_info *y =
        scale_sums(decomposition, sums, compute_matmul_scale(decomposition, a, b));
    return np_apply_binary_op(decomposition, "Add", y, bias);
}

static const np_value_info *decompose_matmul_to_float(np_decomposition *decomposition,
                                                      const np_op_spec *spec)
{
    const np_value_info **in = decomposition->in;
    if (in[2]->dtype != NNPAR_FLOAT32) {
        return NP_DECOMPOSITION_FAIL(decomposition, NNPAR_UNSUPPORTED,
                                     "a scale of type %s is not supported; expected float32",
                                     nnpar_dtype_name(in[2]->dtype));
    }
    return compute_float_product(decomposition, spec, (operand){in[0], in[2], in[4]},
                                 (operand){in[1], in[3], in[5]}, in[6]);
}

static const np_value_info *decompose_dynamic_matmul(np_decomposition *decomposition,
                                                     const np_op_spec *spec)
{
    const np_value_info **in = decomposition->in;
    operand a = {np_decomposition_new_value(decomposition, NNPAR_UINT8, &in[0]->shape),
                 np_decomposition_new_value(decomposition, NNPAR_FLOAT32, &(np_shape){0}),
                 np_decomposition_new_value(decomposition, NNPAR_UINT8, &(np_shape){0})};
    if (np_decomposition_has_tensors(decomposition)) {
        np_quantize_dynamic(decomposition->call->ctx, in[0]->value, a.values->value, a.scale->value,
                            a.zero_point->value);
    }
    return compute_float_product(decomposition, spec, a, read_operand(in + 1), in[4]);
}

/* Unpacks a matrix of `shape` from bit-packed rows of `row_capacity` elements. */
static const np_value_info *unpack_matrix(np_decomposition *decomposition,
                                          const np_value_info *packed, int bits, np_shape shape,
                                          int64_t row_capacity)
{
    if (packed->dtype != NNPAR_UINT8) {
        return NP_DECOMPOSITION_FAIL(
            decomposition, NNPAR_UNSUPPORTED,
            "weights or zero points of type %s are not supported; expected uint8",
            nnpar_dtype_name(packed->dtype));
    }
    packed = np_apply_reshape(decomposition, packed,
                              &(np_shape){2, {shape.dims[0], (row_capacity * bits + 7) / 8}});
    const np_value_info *matrix = np_decomposition_new_value(decomposition, NNPAR_UINT8, &shape);
    if (np_decomposition_has_tensors(decomposition)) {
        np_unpack_rows(packed->value, bits, matrix->value);
    }
    return matrix;
}

static bool is_valid_length(int64_t length)
{
    return length > 0 && length <= INT32_MAX;
}

/* Only the weights are quantized. `accuracy_level` permits lower precision but does not require it.
 */
static const np_value_info *decompose_matmul_n_bits(np_decomposition *decomposition,
                                                    const np_op_spec *spec)
{
    const np_value_info **in = decomposition->in;
    int64_t n = np_get_int_attribute(decomposition->call, "N", 0);
    int64_t k = np_get_int_attribute(decomposition->call, "K", 0);
    int64_t block = np_get_int_attribute(decomposition->call, "block_size", 0);
    int64_t bits = np_get_int_attribute(decomposition->call, "bits", 4);
    if (!is_valid_length(n) || !is_valid_length(k) || !is_valid_length(block) || block % 8 != 0) {
        return NP_DECOMPOSITION_FAIL(
            decomposition, NNPAR_MALFORMED,
            "N=%lld, K=%lld and block_size=%lld must be positive int32 values, "
            "and block_size a multiple of 8",
            (long long)n, (long long)k, (long long)block);
    }
    if (in[4] || (bits != 2 && bits != 4 && bits != 8)) {
        return NP_DECOMPOSITION_FAIL(
            decomposition, NNPAR_UNSUPPORTED,
            "expected no input 'g_idx' and 'bits' of 2, 4 or 8, got bits=%lld%s", (long long)bits,
            in[4] ? " and 'g_idx'" : "");
    }
    int64_t blocks = (k + block - 1) / block;
    np_shape scale_shape = {2, {n, blocks}};
    const np_value_info *levels =
        unpack_matrix(decomposition, in[1], (int)bits, (np_shape){2, {n, k}}, blocks * block);
    const np_value_info *scales = np_apply_reshape(decomposition, in[2], &scale_shape);
    const np_value_info *zero_points =
        in[3] ? unpack_matrix(decomposition, in[3], (int)bits, scale_shape, blocks)
              : np_decomposition_new_value(decomposition, NNPAR_UINT8, &scale_shape);
    if (!in[3] && np_decomposition_has_tensors(decomposition)) {
        memset(zero_points->value->data, 1 << (bits - 1), zero_points->value->count);
    }
    np_op_spec dequantize = {"DequantizeLinear", "block_size"};
    const np_value_info *weights =
        NP_APPLY(decomposition, &dequantize, levels, scales, zero_points);
    const np_value_info *y =
        NP_APPLY(decomposition, spec, in[0], np_apply_move_axis(decomposition, weights, 0, 1));
    return np_apply_binary_op(decomposition, "Add", y, in[5]);
}

static const np_op ops[] = {
    {NP_DECOMPOSITION("ConvInteger", nullptr, 2, 4, NP_INTEGER, NP_CONV_ATTRIBUTES,
                      NP_QUANTIZED_OP | NP_WEIGHTED_LAYER, decompose_conv_integer, NP_CONV_SPEC),
     .layout = {NP_PROPAGATE_IMAGE, 1},
     .input_roles = {[NP_KERNEL_INPUT] = 1 << 1, [NP_QUANTIZED_INPUT] = NP_INPUTS_FROM(0)},
     .range_rule = NP_RANGE_MIXING},
    {NP_DECOMPOSITION("MatMulInteger", nullptr, 2, 4, NP_INTEGER, "",
                      NP_QUANTIZED_OP | NP_WEIGHTED_LAYER | NP_BATCHED_MATMUL,
                      decompose_matmul_integer, {"MatMul"}),
     .input_roles = {[NP_QUANTIZED_INPUT] = NP_INPUTS_FROM(0)}, .range_rule = NP_RANGE_MIXING},
    {NP_DECOMPOSITION("QLinearConv", nullptr, 8, 9, NP_INTEGER, NP_CONV_ATTRIBUTES,
                      NP_QUANTIZES | NP_QUANTIZED_OP | NP_WEIGHTED_LAYER, decompose_qlinear_conv,
                      NP_CONV_SPEC),
     .layout = {NP_PROPAGATE_IMAGE, 1},
     .input_roles = {[NP_KERNEL_INPUT] = 1 << 3,
                     [NP_QUANTIZED_INPUT] = NP_INPUTS_FROM(0),
                     [NP_POSITIVE_INPUT] = 1 << 1 | 1 << 4 | 1 << 6},
     .range_rule = NP_RANGE_MIXING},
    {NP_DECOMPOSITION("QLinearMatMul", nullptr, 8, 8, NP_INTEGER, "",
                      NP_QUANTIZES | NP_QUANTIZED_OP | NP_WEIGHTED_LAYER | NP_BATCHED_MATMUL,
                      decompose_qlinear_matmul, {"MatMul"}),
     .input_roles = {[NP_QUANTIZED_INPUT] = NP_INPUTS_FROM(0),
                     [NP_POSITIVE_INPUT] = 1 << 1 | 1 << 4 | 1 << 6},
     .range_rule = NP_RANGE_MIXING},
    {NP_DECOMPOSITION("DynamicQuantizeMatMul", NP_MICROSOFT, 3, 5, NP_SINGLE, "", 0,
                      decompose_dynamic_matmul, {"MatMul"}),
     .range_rule = NP_RANGE_MIXING},
    {NP_DECOMPOSITION("MatMulIntegerToFloat", NP_MICROSOFT, 4, 7, NP_INTEGER, "", 0,
                      decompose_matmul_to_float, {"MatMul"}),
     .range_rule = NP_RANGE_MIXING},
    {NP_DECOMPOSITION("MatMulNBits", NP_MICROSOFT, 3, 6, NP_SINGLE,
                      "K:i N:i accuracy_level:i bits:i block_size:i", 0, decompose_matmul_n_bits,
                      {"MatMul"}),
     .range_rule = NP_RANGE_MIXING},
    {NP_DECOMPOSITION("QGemm", NP_MICROSOFT, 6, 9, NP_INTEGER, "alpha:f transA:i transB:i",
                      NP_QUANTIZES, decompose_qgemm, {"Gemm", "transA transB"}),
     .range_rule = NP_RANGE_MIXING},
    {NP_DECOMPOSITION(
         "QLinearConv", NP_MICROSOFT, 8, 9, NP_INTEGER, NP_CONV_ATTRIBUTES " channels_last:i",
         NP_QUANTIZES | NP_QUANTIZED_OP | NP_WEIGHTED_LAYER, decompose_qlinear_conv, NP_CONV_SPEC),
     .input_roles = {[NP_KERNEL_INPUT] = 1 << 3,
                     [NP_QUANTIZED_INPUT] = NP_INPUTS_FROM(0),
                     [NP_POSITIVE_INPUT] = 1 << 1 | 1 << 4 | 1 << 6},
     .range_rule = NP_RANGE_MIXING},
};

NP_DEFINE_FAMILY(integer_product, ops);

/* Linear quantization: q = saturate(round(x / scale) + zero), with ties to even, in float32. */
#ifndef NP_KERNELS_QUANTIZE_H
#define NP_KERNELS_QUANTIZE_H

#include "kernels/axis_loop.h"

#include <math.h>

typedef struct np_quantized_range {
    double min;
    double max;
} np_quantized_range;

/* NaN maps to the minimum level. */
static inline double np_quantize_value(float x, float scale, double zero, np_quantized_range levels)
{
    double level = rintf(x / scale) + zero;
    return level > levels.min ? NP_MIN(level, levels.max) : levels.min;
}

static inline float np_dequantize_value(double level, float scale, double zero)
{
    return (float)(level - zero) * scale;
}

/* Per-tensor parameters if there is one scale; otherwise per-axis, or blocked if `block` is
 * nonzero. */
typedef struct np_qparams {
    const nnpar_tensor *scales;      /* float32 */
    const nnpar_tensor *zero_points; /* one zero point per scale, or NULL */
    np_lines lines;
    int64_t block;
} np_qparams;

void np_quantize_tensor(nnpar_context *ctx, const np_qparams *qparams, const nnpar_tensor *x,
                        nnpar_tensor *y);
void np_dequantize_tensor(nnpar_context *ctx, const np_qparams *qparams, const nnpar_tensor *x,
                          nnpar_tensor *y);

/* Quantizes x with parameters from its finite range. `scale_out` and `zero_out` may be NULL. */
void np_quantize_dynamic(nnpar_context *ctx, const nnpar_tensor *x, nnpar_tensor *y,
                         nnpar_tensor *scale_out, nnpar_tensor *zero_out);

/* Float32 sums of integers are exact up to 2^24, so integer operands in [-255, 255] are split into
 * digits whose products stay in that range. */
constexpr int NP_OPERAND_BITS = 8;

/* Selects the digit widths for sums of `terms` products. Returns false if even 1 bit overflows. */
bool np_select_digit_widths(int64_t terms, int *a_bits, int *b_bits);

/* Extracts `bits` bits of each magnitude from bit `shift`, with its sign. x and y are float32. */
void np_extract_digits(const nnpar_tensor *x, int shift, int bits, nnpar_tensor *y);

/* sums += x * 2^shift, from float32 to int32, which wraps. */
void np_add_shifted(const nnpar_tensor *x, int shift, nnpar_tensor *sums);

/* Unpacks each row of x, low bits first, into a row of the uint8 matrix y. `bits` divides 8. */
void np_unpack_rows(const nnpar_tensor *x, int bits, nnpar_tensor *y);

#endif

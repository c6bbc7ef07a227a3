/* Applies elementwise functions with broadcasting. The caller allocates `y`. Floats are computed in
 * double and integers in 64 bits, except in the fast tier's SIMD loops. */
#ifndef NP_KERNELS_ELEMENTWISE_H
#define NP_KERNELS_ELEMENTWISE_H

#include "core/tensor.h"
#include "kernels/vector.h"

typedef struct np_unary {
    double (*apply_float)(double x, const double *parameters);
    int64_t (*apply_int)(int64_t x, bool is_signed); /* if NULL, integers use the float function */
    double parameters[2];
    np_activation activation; /* used if the float function is NULL */
} np_unary;

typedef struct np_binary {
    double (*apply_float)(double a, double b);
    int64_t (*apply_int)(int64_t a, int64_t b);
    uint64_t (*apply_unsigned)(uint64_t a, uint64_t b); /* NULL if signedness does not matter */
    np_arithmetic vectorized;
} np_binary;

void np_map_unary(nnpar_context *ctx, nnpar_tier tier, const np_unary *function,
                  const nnpar_tensor *x, nnpar_tensor *y);

/* `y` may alias `a`. */
void np_map_binary(nnpar_context *ctx, nnpar_tier tier, const np_binary *function,
                   const nnpar_tensor *a, const nnpar_tensor *b, nnpar_tensor *y);

void np_select_where(nnpar_context *ctx, const nnpar_tensor *condition, const nnpar_tensor *if_true,
                     const nnpar_tensor *if_false, nnpar_tensor *y);

extern const np_binary np_addition;
extern const np_binary np_multiplication;
extern const np_binary np_maximum; /* propagates NaN, as does np_minimum */
extern const np_binary np_minimum;

#endif

/* Converts float16 and bfloat16. All rounding is to nearest, ties to even. */
#ifndef NP_CORE_FLOAT16_H
#define NP_CORE_FLOAT16_H

#include <stdint.h>

float np_decode_float16(uint16_t bits);
uint16_t np_encode_float16(double value);
float np_decode_bfloat16(uint16_t bits);
uint16_t np_encode_bfloat16(float value);

float np_round_to_float16(float value);

/* Rounds the mantissa to `kept_bits` of its 23 bits, with float32's exponent range. */
float np_round_mantissa(float value, int kept_bits);

#endif

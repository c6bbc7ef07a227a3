#include "core/float16.h"

#include <math.h>
#include <string.h>

enum {
    HALF_SIGN = 0x8000,
    HALF_INFINITY = 0x7C00,
    HALF_NAN = 0x7E00,
    HALF_MANTISSA_BITS = 10,
    FLOAT_MANTISSA_BITS = 23,
    BFLOAT_MANTISSA_BITS = 7
};

constexpr double half_overflow = 65520.0;
constexpr double half_min_normal = 0x1p-14;

static uint32_t get_float_bits(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static float make_float_from_bits(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

float np_decode_float16(uint16_t bits)
{
    uint32_t magnitude = bits & 0x7FFFU;
    float value;
    if (magnitude >= HALF_INFINITY) {
        value = magnitude == HALF_INFINITY ? INFINITY : NAN;
    } else if (magnitude < 1U << HALF_MANTISSA_BITS) {
        value = (float)magnitude * 0x1p-24F;
    } else {
        value = make_float_from_bits(magnitude << (FLOAT_MANTISSA_BITS - HALF_MANTISSA_BITS)) *
                0x1p112F;
    }
    return bits & HALF_SIGN ? -value : value;
}

uint16_t np_encode_float16(double value)
{
    int sign = signbit(value) ? HALF_SIGN : 0;
    double magnitude = fabs(value);
    if (!(magnitude < half_overflow)) {
        return (uint16_t)(sign | (isnan(value) ? HALF_NAN : HALF_INFINITY));
    }
    if (magnitude < half_min_normal) {
        return (uint16_t)(sign | (int)nearbyint(magnitude * 0x1p24));
    }
    int exponent;
    /* The leading 1 of the mantissa, and any carry from rounding, add into the exponent. */
    int mantissa = (int)nearbyint(frexp(magnitude, &exponent) * 0x1p11);
    return (uint16_t)(sign | (((exponent + 13) << HALF_MANTISSA_BITS) + mantissa));
}

float np_decode_bfloat16(uint16_t bits)
{
    return make_float_from_bits((uint32_t)bits << 16);
}

uint16_t np_encode_bfloat16(float value)
{
    return (uint16_t)(get_float_bits(
                          isnan(value) ? NAN : np_round_mantissa(value, BFLOAT_MANTISSA_BITS)) >>
                      16);
}

float np_round_mantissa(float value, int kept_bits)
{
    if (!isfinite(value)) {
        return value;
    }
    int dropped = FLOAT_MANTISSA_BITS - kept_bits;
    uint32_t bits = get_float_bits(value);
    bits += (1U << (dropped - 1)) - 1 + (bits >> dropped & 1U);
    return make_float_from_bits(bits >> dropped << dropped);
}

float np_round_to_float16(float value)
{
    float magnitude = fabsf(value);
    if (magnitude >= half_min_normal && magnitude < half_overflow) {
        return np_round_mantissa(value, HALF_MANTISSA_BITS);
    }
    return value == 0 ? value : np_decode_float16(np_encode_float16(value));
}

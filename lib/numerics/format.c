#include "numerics/format.h"

#include "numerics/float_vector.h"
#include "numerics/thresholds.h"

#include <float.h>
#include <math.h>

static const struct {
    nnpar_dtype dtype;
    int mantissa_bits;
} float_formats[] = {
    /* A different summation order changes the last three bits of a float32 result. */
    [NP_FORMAT_FLOAT32] = {NNPAR_FLOAT32, 20},
    [NP_FORMAT_TF32] = {NNPAR_FLOAT16, 10},
    [NP_FORMAT_FLOAT16] = {NNPAR_FLOAT16, 10},
    [NP_FORMAT_BFLOAT16] = {NNPAR_BFLOAT16, 7},
};

double np_get_rounding_unit(np_number_format format)
{
    return ldexp(1, np_is_integer_format(format) ? -format.bits
                                                 : -1 - float_formats[format.kind].mantissa_bits);
}

/* A 16-bit integer target has tables and multipliers that are no more precise than float16, and one
 * with 4-bit weights computes in 8 bits. */
double np_get_tolerance(np_number_format format)
{
    double unit = fmin(fmax(np_get_rounding_unit(format), 0x1p-11), 0x1p-8);
    return format.kind == NP_FORMAT_FLOAT32 ? NP_FLOAT32_TOLERANCE : NP_TOLERANCE_UNITS * unit;
}

bool np_are_formats_equal(np_number_format a, np_number_format b)
{
    return a.kind == b.kind && a.bits == b.bits && a.per_channel == b.per_channel &&
           a.asymmetric == b.asymmetric && a.power_of_two == b.power_of_two &&
           a.uses_full_range == b.uses_full_range && a.truncates == b.truncates &&
           a.flushes_subnormals == b.flushes_subnormals;
}

np_number_format np_get_coarser_format(np_number_format a, np_number_format b)
{
    return np_get_rounding_unit(b) > np_get_rounding_unit(a) ? b : a;
}

nnpar_dtype np_get_format_dtype(np_number_format format)
{
    if (np_is_integer_format(format)) {
        return format.bits > 8 ? NNPAR_INT16 : NNPAR_INT8;
    }
    return float_formats[format.kind].dtype;
}

/* Some engines convert to float32 with an error of one unit in the last place. */
static bool is_representable(np_number_format format, const nnpar_tensor *tensor)
{
    np_mask_vector has_evidence = {};
    for (size_t at = 0; at < tensor->count; at += NP_CHUNK) {
        size_t count = NP_MIN(tensor->count - at, NP_CHUNK);
        float converted[NP_CHUNK];
        float rounded[NP_CHUNK];
        const float *values = np_get_floats(tensor, at, count, converted);
        np_mask_vector differs = {};
        np_round_values(format, 0, 0, values, count, rounded);
        for (size_t i = 0; i < count; i += NP_LANE_COUNT) {
            np_float_vector lanes = np_load_lanes(values + i, count - i);
            np_float_vector magnitudes = np_get_magnitudes(lanes);
            np_float_vector integers = np_round_lanes(magnitudes);
            np_float_vector tolerance = FLT_EPSILON * magnitudes;
            differs |= np_get_magnitudes(np_load_lanes(rounded + i, count - i) - lanes) > tolerance;
            /* Zeros, masks and raw pixels are exact in every format. */
            has_evidence |=
                ~(integers <= 256) | (np_get_magnitudes(magnitudes - integers) > tolerance);
        }
        if (np_is_any_lane_set(differs)) {
            return false;
        }
    }
    return np_is_any_lane_set(has_evidence);
}

np_number_format np_detect_float_format(const nnpar_tensor *tensor)
{
    bool is_declared = tensor->nominal != np_get_compute_dtype(tensor->nominal);
    for (np_number_format format = {NP_FORMAT_BFLOAT16}; format.kind > NP_FORMAT_TF32;
         format.kind--) {
        if (is_declared ? tensor->nominal == np_get_format_dtype(format)
                        : is_representable(format, tensor)) {
            return format;
        }
    }
    return (np_number_format){};
}

np_linear_quantizer np_choose_quantizer(np_number_format format, double min, double max,
                                        bool may_be_unsigned)
{
    min = fmin(min, 0);
    max = fmax(max, 0);
    bool is_signed = !format.asymmetric && (min < 0 || !may_be_unsigned);
    np_linear_quantizer quantizer = {.lowest = is_signed ? -(1 << (format.bits - 1)) : 0,
                                     .highest = (1 << (format.bits - is_signed)) - 1};
    double range = format.asymmetric ? max - min : fmax(max, -min);
    double step_count = quantizer.highest + (format.uses_full_range && !format.asymmetric);
    double scale = range > 0 ? fmax(range / step_count, FLT_MIN) : 1;
    quantizer.scale = (float)(format.power_of_two ? exp2(ceil(log2(scale))) : scale);
    if (format.asymmetric) {
        quantizer.zero_point = (int32_t)fmin(round(-min / quantizer.scale), quantizer.highest);
    }
    return quantizer;
}

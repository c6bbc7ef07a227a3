/* Ranges and histogram bins. They work on the bits of floats, so that the loops vectorize. */
#include "kernels/vector/variant.h"

constexpr int32_t INFINITY_BITS = 0x7F800000;

static inline int32_t load_bits(const float *x)
{
    int32_t bits;
    memcpy(&bits, x, sizeof bits);
    return bits;
}

/* Maps the bits of floats to integers in the same order, and back. */
static inline int32_t convert_to_ordered(int32_t bits)
{
    return bits ^ ((bits >> 31) & INT32_MAX);
}

static inline float convert_from_ordered(int32_t key)
{
    int32_t bits = convert_to_ordered(key);
    float value;
    memcpy(&value, &bits, sizeof value);
    return value + 0.0F; /* not -0 */
}

bool NP_VARIANT(extend_finite_range)(const float *x, size_t count, float *lowest, float *highest)
{
    int32_t min = convert_to_ordered(load_bits(lowest));
    int32_t max = convert_to_ordered(load_bits(highest));
    int32_t finite_mask = -1;
    for (size_t i = 0; i < count; i++) {
        int32_t bits = load_bits(x + i);
        int32_t is_finite = -(int32_t)((bits & INT32_MAX) < INFINITY_BITS);
        int32_t key = convert_to_ordered(bits) & is_finite;
        min = NP_MIN(min, key | (INT32_MAX & ~is_finite));
        max = NP_MAX(max, key | (INT32_MIN & ~is_finite));
        finite_mask &= is_finite;
    }
    *lowest = convert_from_ordered(min);
    *highest = convert_from_ordered(max);
    return finite_mask != 0;
}

void NP_VARIANT(compute_bin_indices)(const np_bin_layout *layout, const float *restrict x,
                                     int32_t *restrict indices, size_t count)
{
    np_bin_layout bins = *layout;
    for (size_t i = 0; i < count; i++) {
        int32_t bits = load_bits(x + i);
        int32_t code = ((bits & INT32_MAX) >> bins.shift) - bins.min_code;
        int32_t magnitude = NP_MIN(NP_MAX(code, 0), bins.bins_per_sign - 1);
        bool is_finite = (bits & INT32_MAX) < INFINITY_BITS;
        indices[i] =
            bins.bins_per_sign + (is_finite ? magnitude ^ (bits >> 31) : bins.bins_per_sign);
    }
}

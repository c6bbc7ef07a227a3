/* Declares the loops of one instruction set. NP_VARIANT appends its suffix to a name. */
#ifndef NP_KERNELS_VECTOR_VARIANT_H
#define NP_KERNELS_VECTOR_VARIANT_H

#include "kernels/vector.h"

#include <string.h>

#ifdef NP_BUILD_AVX2
#define NP_VARIANT(name) np_##name##_avx2
#define NP_LANES 8
#else
#define NP_VARIANT(name) np_##name##_portable
#define NP_LANES 4
#endif

typedef float np_floats __attribute__((vector_size(NP_LANES * sizeof(float))));
typedef int32_t np_mask __attribute__((vector_size(NP_LANES * sizeof(float))));

static inline np_floats np_load_vector(const float *from)
{
    np_floats loaded;
    memcpy(&loaded, from, sizeof loaded);
    return loaded;
}

static inline void np_store_vector(float *to, np_floats stored)
{
    memcpy(to, &stored, sizeof stored);
}

static inline np_floats np_select_lanes(np_mask mask, np_floats if_true, np_floats if_false)
{
    return (np_floats)(((np_mask)if_true & mask) | ((np_mask)if_false & ~mask));
}

/* Specializes a loop for its constant arguments. With sanitizers, that would take minutes to
 * compile. */
#ifdef __SANITIZE_ADDRESS__
#define NP_INLINE static inline
#else
#define NP_INLINE [[gnu::always_inline]] static inline
#endif

typedef float np_quad __attribute__((vector_size(4 * sizeof(float)), aligned(4), may_alias));

/* Unlike base + index, this may be outside the array. */
static inline const void *np_get_address(const float *base, int64_t index)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    return (const void *)((uintptr_t)base + (uintptr_t)index * sizeof *base);
}

static inline void np_prefetch(const float *base, int64_t index)
{
    __builtin_prefetch(np_get_address(base, index), 0, 2);
}

static inline np_floats np_broadcast(float value)
{
    return value - (np_floats){0};
}

/* sum + a * b. In an unrolled loop, GCC would move the sums between registers and spill them. */
static inline np_floats np_add_product(np_floats sum, np_floats a, np_floats b)
{
#ifdef NP_BUILD_AVX2
    __asm__ volatile("vfmadd231ps %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b));
    return sum;
#else
    return sum + a * b;
#endif
}

/* These two return `b` where either is NaN. */
static inline np_floats np_get_max_lanes(np_floats a, np_floats b)
{
#ifdef NP_BUILD_AVX2
    return __builtin_ia32_maxps256(a, b);
#else
    return np_select_lanes(a > b, a, b);
#endif
}

static inline np_floats np_get_min_lanes(np_floats a, np_floats b)
{
#ifdef NP_BUILD_AVX2
    return __builtin_ia32_minps256(a, b);
#else
    return np_select_lanes(a < b, a, b);
#endif
}

/* Propagates NaN in `x`. */
static inline np_floats np_clamp_lanes(np_floats x, float low, float high)
{
    return np_get_min_lanes(np_broadcast(high), np_get_max_lanes(np_broadcast(low), x));
}

static inline np_mask np_find_nan_lanes(np_floats x)
{
    return x != x; /* NOLINT(misc-redundant-expression) */
}

static inline bool np_has_any_lane(np_mask mask)
{
    int32_t any = 0;
    for (int lane = 0; lane < NP_LANES; lane++) {
        any |= mask[lane];
    }
    return any != 0;
}

static inline float np_sum_lanes(np_floats x)
{
#if NP_LANES == 8
    np_quad quad =
        __builtin_shufflevector(x, x, 0, 1, 2, 3) + __builtin_shufflevector(x, x, 4, 5, 6, 7);
#else
    np_quad quad = x;
#endif
    quad += __builtin_shufflevector(quad, quad, 2, 3, 2, 3);
    return quad[0] + quad[1];
}

[[maybe_unused, gnu::noinline]] static np_floats np_load_single_lanes(const float *from,
                                                                      int64_t index, np_mask mask)
{
    np_floats loaded = {};
    for (int lane = 0; lane < NP_LANES; lane++) {
        loaded[lane] = mask[lane] ? from[index + lane] : 0;
    }
    return loaded;
}

/* Loads from[index + lane] in the adjacent lanes that `mask` selects, and accesses nothing for the
 * other lanes, which are zero. */
static inline np_floats np_load_masked(const float *from, int64_t index, np_mask mask)
{
#ifdef NP_BUILD_AVX2
    return __builtin_ia32_maskloadps256(np_get_address(from, index), mask);
#else
    return mask[0] & mask[NP_LANES - 1] ? np_load_vector(from + index)
                                        : np_load_single_lanes(from, index, mask);
#endif
}

static inline np_mask np_get_lane_indices(void)
{
#if NP_LANES == 8
    return (np_mask){0, 1, 2, 3, 4, 5, 6, 7};
#else
    return (np_mask){0, 1, 2, 3};
#endif
}

/* Loads `count` floats, at most NP_LANES, and zeroes the other lanes. */
static inline np_floats np_load_partial(const float *from, int64_t count)
{
    return np_load_masked(from, 0, np_get_lane_indices() < (int32_t)count);
}

/* Stores the first `count` lanes. AVX2's masked store is slower than this on AMD CPUs. */
static inline void np_store_partial(float *to, np_floats stored, int64_t count)
{
    float lanes[NP_LANES];
    np_store_vector(lanes, stored);
    if (count >= 4) {
        *(np_quad *)to = *(np_quad *)lanes;
        *(np_quad *)(to + count - 4) = *(np_quad *)(lanes + count - 4);
    } else {
        to[0] = lanes[0];
        to[count / 2] = lanes[count / 2];
        to[count - 1] = lanes[count - 1];
    }
}

#define NP_DECLARE_VARIANT(name) __typeof__(*((np_vector_table *)0)->name) NP_VARIANT(name)

NP_DECLARE_VARIANT(activate);
NP_DECLARE_VARIANT(finish);
NP_DECLARE_VARIANT(combine);
NP_DECLARE_VARIANT(rescale);
NP_DECLARE_VARIANT(snap);
NP_DECLARE_VARIANT(sum_residual);
NP_DECLARE_VARIANT(accumulate);
NP_DECLARE_VARIANT(fill);
NP_DECLARE_VARIANT(sum);
NP_DECLARE_VARIANT(moments);
NP_DECLARE_VARIANT(copy_rows);
NP_DECLARE_VARIANT(window_sum);
NP_DECLARE_VARIANT(window_max);
NP_DECLARE_VARIANT(filter_rows);
NP_DECLARE_VARIANT(transpose_block);
NP_DECLARE_VARIANT(softmax_row);
NP_DECLARE_VARIANT(compute_softmax_columns);
NP_DECLARE_VARIANT(sum_squares);
NP_DECLARE_VARIANT(multiply);
NP_DECLARE_VARIANT(pack_panels);
NP_DECLARE_VARIANT(transform_winograd_kernels);
NP_DECLARE_VARIANT(transform_winograd_input);
NP_DECLARE_VARIANT(transform_winograd_output);
NP_DECLARE_VARIANT(winograd_is_even);
NP_DECLARE_VARIANT(find_extremum);
NP_DECLARE_VARIANT(accumulate_doubles);
NP_DECLARE_VARIANT(blend_rows);
NP_DECLARE_VARIANT(rescale_affine);
NP_DECLARE_VARIANT(quantize_bytes);
NP_DECLARE_VARIANT(dequantize_bytes);
NP_DECLARE_VARIANT(extend_finite_range);
NP_DECLARE_VARIANT(compute_bin_indices);

#endif

/* Shapes, whose dimensions may be unknown before a run.
 *
 * A negative dimension is unknown. It encodes whether it depends on data or only on the input
 * shapes, and a symbol: dimensions with the same nonzero symbol are equal. */
#ifndef NP_CORE_SHAPE_H
#define NP_CORE_SHAPE_H

#include "core/context.h"

#include <nnparity/tensor.h>

enum {
    NP_UNKNOWN_RANK = -1,
    NP_DIM_FROM_INPUT = -1,
    NP_DIM_FROM_DATA = -2
};

/* No dimension or element count is above this, so their sums and strides can't overflow. */
#define NP_MAX_DIM (INT64_C(1) << 40)

typedef struct np_shape {
    int rank;
    int64_t dims[NNPAR_MAX_RANK];
} np_shape;

static inline bool np_dim_is_known(int64_t dim)
{
    return dim >= 0;
}

static inline bool np_dim_is_data_dependent(int64_t dim)
{
    return dim < 0 && dim % 2 == 0;
}

static inline size_t np_dim_get_symbol(int64_t dim)
{
    return dim < 0 ? (size_t)((-1 - dim) / 2) : 0;
}

static inline int64_t np_dim_set_symbol(int64_t unknown, size_t symbol)
{
    return (np_dim_is_data_dependent(unknown) ? NP_DIM_FROM_DATA : NP_DIM_FROM_INPUT) -
           2 * (int64_t)symbol;
}

/* A dimension that is computed from two others, of which at least one is unknown. */
static inline int64_t np_dim_derive(int64_t a, int64_t b)
{
    return np_dim_is_data_dependent(a) || np_dim_is_data_dependent(b) ? NP_DIM_FROM_DATA
                                                                      : NP_DIM_FROM_INPUT;
}

/* Whether two dimensions are known to differ. */
static inline bool np_dims_conflict(int64_t a, int64_t b)
{
    return a >= 0 && b >= 0 && a != b;
}

/* These saturate above NP_MAX_DIM, which np_shape_check() then rejects. */
int64_t np_dim_add(int64_t a, int64_t b);
int64_t np_dim_multiply(int64_t a, int64_t b);

/* The product of the dimensions from `begin` up to `end`. */
int64_t np_shape_multiply_dims(const np_shape *shape, int begin, int end);

static inline int64_t np_shape_count_elements(const np_shape *shape)
{
    return np_shape_multiply_dims(shape, 0, shape->rank);
}

bool np_shape_is_known(const np_shape *shape);
bool np_are_shapes_equal(const np_shape *a, const np_shape *b);

/* Checks the rank and the element count against the context's limits. */
nnpar_status np_shape_check(nnpar_context *ctx, const np_shape *shape);
nnpar_status np_rank_check(nnpar_context *ctx, size_t rank);

/* Validates dimensions from the caller or from a file. */
nnpar_status np_shape_from_dims(nnpar_context *ctx, size_t rank, const int64_t *dims,
                                np_shape *shape);

/* In elements, for a dense tensor. */
void np_shape_get_strides(const np_shape *shape, int64_t *strides);

np_shape np_shape_squeeze(const np_shape *shape);

/* Axis i of the result is axis order[i] of `shape`. */
np_shape np_shape_permute(const np_shape *shape, const int *order);

/* Broadcasts `shape` with `other` in place, by NumPy's rule. */
nnpar_status np_shape_broadcast(nnpar_context *ctx, np_shape *shape, const np_shape *other);

/* Normalizes a negative axis, and checks its range. */
nnpar_status np_resolve_axis(nnpar_context *ctx, int64_t axis, int rank, int *index);

/* Converts a list of distinct axes to a bit mask. */
nnpar_status np_resolve_axes(nnpar_context *ctx, const int64_t *axes, size_t count, int rank,
                             uint32_t *set);

static inline bool np_has_axis(uint32_t set, int axis)
{
    return (set >> axis & 1U) != 0;
}

typedef struct np_shape_label {
    char text[NNPAR_MAX_RANK * 22];
} np_shape_label;

/* "1x3x?x?", "scalar" or "unknown", for messages. */
np_shape_label np_format_shape(const np_shape *shape);
#define NP_SHAPE_TEXT(shape) (np_format_shape(shape).text)

#endif

#include "core/shape.h"

#include "core/text.h"

#include <string.h>

int64_t np_dim_add(int64_t a, int64_t b)
{
    if (a == 0 || b == 0) {
        return a + b;
    }
    if (a < 0 || b < 0) {
        return np_dim_derive(a, b);
    }
    return a > NP_MAX_DIM || b > NP_MAX_DIM ? NP_MAX_DIM + 1 : a + b;
}

int64_t np_dim_multiply(int64_t a, int64_t b)
{
    if (a == 0 || b == 0 || a == 1 || b == 1) {
        return a * b;
    }
    if (a < 0 || b < 0) {
        return np_dim_derive(a, b);
    }
    return a > NP_MAX_DIM / b ? NP_MAX_DIM + 1 : a * b;
}

int64_t np_shape_multiply_dims(const np_shape *shape, int begin, int end)
{
    int64_t product = 1;
    for (int i = begin; i < end; i++) {
        product = np_dim_multiply(product, shape->dims[i]);
    }
    return product;
}

bool np_shape_is_known(const np_shape *shape)
{
    for (int i = 0; i < shape->rank; i++) {
        if (!np_dim_is_known(shape->dims[i])) {
            return false;
        }
    }
    return shape->rank != NP_UNKNOWN_RANK;
}

bool np_are_shapes_equal(const np_shape *a, const np_shape *b)
{
    return a->rank == b->rank &&
           (a->rank <= 0 || memcmp(a->dims, b->dims, (size_t)a->rank * sizeof a->dims[0]) == 0);
}

nnpar_status np_rank_check(nnpar_context *ctx, size_t rank)
{
    if (rank > ctx->limits[NNPAR_LIMIT_RANK] || rank > NNPAR_MAX_RANK) {
        return NP_OVER_LIMIT(ctx, NNPAR_LIMIT_RANK, "a rank of %zu", rank);
    }
    return NNPAR_OK;
}

nnpar_status np_shape_check(nnpar_context *ctx, const np_shape *shape)
{
    NP_TRY(np_rank_check(ctx, (size_t)NP_MAX(shape->rank, 0)));
    int64_t extent =
        1; /* empty axes count as 1, since the strides of the others must not overflow */
    for (int i = 0; i < shape->rank; i++) {
        extent = np_dim_multiply(extent, NP_MAX(shape->dims[i], 1));
    }
    if ((uint64_t)extent > ctx->limits[NNPAR_LIMIT_ELEMENTS]) {
        return NP_OVER_LIMIT(ctx, NNPAR_LIMIT_ELEMENTS, "a tensor of shape %s",
                             NP_SHAPE_TEXT(shape));
    }
    return NNPAR_OK;
}

nnpar_status np_shape_from_dims(nnpar_context *ctx, size_t rank, const int64_t *dims,
                                np_shape *shape)
{
    NP_TRY(np_rank_check(ctx, rank));
    *shape = (np_shape){.rank = (int)rank};
    for (size_t i = 0; i < rank; i++) {
        if (dims[i] < 0) {
            return NP_FAIL(ctx, NNPAR_MALFORMED,
                           "dimension %zu is negative (%lld); expected a value >= 0", i,
                           (long long)dims[i]);
        }
        shape->dims[i] = dims[i];
    }
    return np_shape_check(ctx, shape);
}

void np_shape_get_strides(const np_shape *shape, int64_t *strides)
{
    int64_t stride = 1;
    for (int i = shape->rank - 1; i >= 0; i--) {
        strides[i] = stride;
        stride *= shape->dims[i];
    }
}

np_shape np_shape_squeeze(const np_shape *shape)
{
    np_shape kept = {0};
    for (int axis = 0; axis < shape->rank; axis++) {
        if (shape->dims[axis] != 1) {
            kept.dims[kept.rank++] = shape->dims[axis];
        }
    }
    return kept;
}

np_shape np_shape_permute(const np_shape *shape, const int *order)
{
    np_shape permuted = {.rank = shape->rank};
    for (int i = 0; i < shape->rank; i++) {
        permuted.dims[i] = shape->dims[order[i]];
    }
    return permuted;
}

static int64_t broadcast_dim(int64_t a, int64_t b)
{
    if (a == b || b == 1) {
        return a;
    }
    if (a == 1) {
        return b;
    }
    return a < 0 && b < 0 ? np_dim_derive(a, b) : NP_MAX(a, b);
}

nnpar_status np_shape_broadcast(nnpar_context *ctx, np_shape *shape, const np_shape *other)
{
    np_shape result = {.rank = NP_MAX(shape->rank, other->rank)};
    for (int back = 1; back <= result.rank; back++) {
        int64_t a = back <= shape->rank ? shape->dims[shape->rank - back] : 1;
        int64_t b = back <= other->rank ? other->dims[other->rank - back] : 1;
        if (a != 1 && b != 1 && np_dims_conflict(a, b)) {
            return NP_FAIL(ctx, NNPAR_MALFORMED,
                           "cannot broadcast shapes %s and %s: the dimensions at axis %d must be "
                           "equal or 1, got %lld and %lld",
                           NP_SHAPE_TEXT(shape), NP_SHAPE_TEXT(other), -back, (long long)a,
                           (long long)b);
        }
        result.dims[result.rank - back] = broadcast_dim(a, b);
    }
    *shape = result;
    return NNPAR_OK;
}

nnpar_status np_resolve_axis(nnpar_context *ctx, int64_t axis, int rank, int *index)
{
    if (axis < -rank || axis >= rank) {
        return NP_FAIL(ctx, NNPAR_MALFORMED,
                       "axis %lld is out of range for rank %d; expected %d <= axis < %d",
                       (long long)axis, rank, -rank, rank);
    }
    *index = (int)(axis < 0 ? axis + rank : axis);
    return NNPAR_OK;
}

nnpar_status np_resolve_axes(nnpar_context *ctx, const int64_t *axes, size_t count, int rank,
                             uint32_t *set)
{
    *set = 0;
    for (size_t i = 0; i < count; i++) {
        int axis;
        NP_TRY(np_resolve_axis(ctx, axes[i], rank, &axis));
        if (np_has_axis(*set, axis)) {
            return NP_FAIL(ctx, NNPAR_MALFORMED, "axis %d is listed twice; axes must be unique",
                           axis);
        }
        *set |= 1U << axis;
    }
    return NNPAR_OK;
}

np_shape_label np_format_shape(const np_shape *shape)
{
    np_shape_label label;
    np_format(label.text, sizeof label.text, "%s", shape->rank == 0 ? "scalar" : "unknown");
    size_t length = 0;
    for (int i = 0; i < shape->rank; i++) {
        char *end = label.text + length;
        size_t capacity = sizeof label.text - length;
        const char *separator = i > 0 ? "x" : "";
        length += np_dim_is_known(shape->dims[i])
                      ? np_format(end, capacity, "%s%lld", separator, (long long)shape->dims[i])
                      : np_format(end, capacity, "%s?", separator);
    }
    return label;
}

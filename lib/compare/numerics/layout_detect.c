/* Infers the layout of dumped tensors from their shapes and values. */
#include "compare/numerics/layout_detect.h"

#include "core/cleanup.h"
#include "kernels/data_movement.h"
#include "kernels/metrics.h"
#include "numerics/thresholds.h"

#include <math.h>

static constexpr int IMAGE_RANK = 4;

static bool has_spatial_axes(const np_shape *shape)
{
    return shape->rank >= 3 && shape->rank <= 5;
}

static np_shape move_channels_last(const np_shape *shape)
{
    np_shape moved = *shape;
    for (int axis = 1; axis < shape->rank; axis++) {
        moved.dims[axis] = shape->dims[axis + 1 < shape->rank ? axis + 1 : 1];
    }
    return moved;
}

static void get_channels_first_permutation(int rank, int *order)
{
    for (int axis = 0; axis < rank; axis++) {
        order[axis] = axis == 1 ? rank - 1 : NP_MAX(axis - 1, 0);
    }
}

bool np_is_layout_sensitive(const np_shape *shape)
{
    return has_spatial_axes(shape) && shape->dims[1] > 1 &&
           np_shape_multiply_dims(shape, 2, shape->rank) > 1;
}

static unsigned get_equal_layouts(np_shape dumped, np_shape as_in_model, np_shape moved,
                                  bool may_move)
{
    return (np_are_shapes_equal(&dumped, &as_in_model) ? NP_AS_IN_MODEL : 0U) |
           (may_move && np_are_shapes_equal(&dumped, &moved) ? NP_CHANNELS_MOVED_LAST : 0U);
}

unsigned np_get_compatible_layouts(const np_shape *dumped, const np_shape *expected)
{
    bool may_move = has_spatial_axes(expected);
    np_shape moved = move_channels_last(expected);
    unsigned layouts = get_equal_layouts(*dumped, *expected, moved, may_move);
    if (!layouts) {
        layouts = get_equal_layouts(np_shape_squeeze(dumped), np_shape_squeeze(expected),
                                    np_shape_squeeze(&moved), may_move);
    }
    bool flattened = dumped->rank == 1 || (dumped->rank == 2 && expected->rank > 2 &&
                                           dumped->dims[0] == expected->dims[0]);
    if (!layouts && flattened &&
        np_shape_count_elements(dumped) == np_shape_count_elements(expected)) {
        layouts = NP_AS_IN_MODEL | (may_move ? NP_CHANNELS_MOVED_LAST : 0U);
    }
    return layouts;
}

static int count_dims(const np_shape *shape, int64_t dim)
{
    int count = 0;
    for (int axis = 0; axis < shape->rank; axis++) {
        count += shape->dims[axis] == dim;
    }
    return count;
}

bool np_are_dims_permuted(const np_shape *a, const np_shape *b)
{
    np_shape dims = np_shape_squeeze(a);
    bool is_permuted = dims.rank == np_shape_squeeze(b).rank;
    for (int axis = 0; axis < dims.rank && is_permuted; axis++) {
        is_permuted = count_dims(a, dims.dims[axis]) == count_dims(b, dims.dims[axis]);
    }
    return is_permuted;
}

void np_add_layout_vote(np_layout_votes *votes, const np_shape *dumped, const np_shape *expected)
{
    unsigned layouts = np_shape_is_known(expected) && np_is_layout_sensitive(expected)
                           ? np_get_compatible_layouts(dumped, expected)
                           : 0;
    if (layouts == NP_AS_IN_MODEL) {
        votes->as_in_model[expected->rank]++;
    }
    if (layouts == NP_CHANNELS_MOVED_LAST) {
        votes->moved[expected->rank]++;
        votes->all_moved++;
    }
}

nnpar_status np_convert_to_model_layout(nnpar_context *ctx, np_buffer_pool *pool,
                                        const nnpar_tensor *dumped,
                                        const np_tensor_layout *orientation, nnpar_tensor **out)
{
    const np_shape *shape = &orientation->shape;
    if (!orientation->channels_last || !np_is_layout_sensitive(shape)) {
        return np_tensor_view(ctx, pool, dumped, shape, out);
    }
    int order[NNPAR_MAX_RANK];
    get_channels_first_permutation(shape->rank, order);
    np_shape stored = move_channels_last(shape);
    NP_TRY(np_tensor_new(ctx, pool, dumped->dtype, shape, out));
    (*out)->nominal = dumped->nominal;
    np_transpose_tensor(ctx, dumped, &stored, order, *out);
    return NNPAR_OK;
}

nnpar_status np_apply_axis_order(nnpar_context *ctx, np_buffer_pool *pool,
                                 const np_axis_order *order, nnpar_tensor **tensor)
{
    if (!order) {
        return NNPAR_OK;
    }
    NP_AUTO(tensor) *squeezed = nullptr;
    NP_AUTO(tensor) *permuted = nullptr;
    nnpar_tensor *reshaped;
    np_shape dims = np_shape_squeeze(&(*tensor)->shape);
    NP_TRY(np_tensor_view(ctx, pool, *tensor, &dims, &squeezed));
    NP_TRY(np_create_transposed_tensor(ctx, pool, squeezed, order->permutation.axes, &permuted));
    NP_TRY(np_tensor_view(ctx, pool, permuted, &order->shape, &reshaped));
    reshaped->nominal = (*tensor)->nominal;
    np_tensor_replace(tensor, reshaped);
    return NNPAR_OK;
}

static nnpar_status measure_layout_error(nnpar_context *ctx, np_buffer_pool *pool,
                                         const nnpar_tensor *dumped, const nnpar_tensor *expected,
                                         bool channels_last, double *error)
{
    NP_AUTO(tensor) *oriented = nullptr;
    NP_TRY(np_convert_to_model_layout(
        ctx, pool, dumped, &(np_tensor_layout){channels_last, expected->shape}, &oriented));
    NP_CLEANUP(np_difference_clear) np_difference difference = {};
    NP_TRY(np_measure_difference(ctx, expected, oriented, &difference));
    *error = difference.total.error;
    return NNPAR_OK;
}

/* If the dump has no channels-last tensor, one that matches only when permuted is a fault, such as
 * a wrong Transpose between equal dimensions. */
static bool is_always_channels_first(const np_layout_votes *votes, int rank)
{
    return votes->all_moved == 0 &&
           (votes->as_in_model[rank] > 0 || votes->as_in_model[IMAGE_RANK] > 0);
}

np_tensor_layout np_interpret_layout(const np_shape *dumped, bool channels_last)
{
    int order[NNPAR_MAX_RANK];
    get_channels_first_permutation(dumped->rank, order);
    return (np_tensor_layout){channels_last,
                              channels_last ? np_shape_permute(dumped, order) : *dumped};
}

np_tensor_layout np_get_default_layout(const np_layout_votes *votes, const np_shape *dumped)
{
    return np_interpret_layout(dumped,
                               votes->moved[dumped->rank] > votes->as_in_model[dumped->rank]);
}

nnpar_status np_choose_tensor_layout(nnpar_context *ctx, np_buffer_pool *pool,
                                     const np_layout_votes *votes, const nnpar_tensor *dumped,
                                     const nnpar_tensor *expected, np_tensor_layout *orientation)
{
    unsigned layouts = np_get_compatible_layouts(&dumped->shape, &expected->shape);
    if (!layouts) {
        *orientation = np_get_default_layout(votes, &dumped->shape);
        return NNPAR_OK;
    }
    int rank = expected->shape.rank;
    bool default_layout = votes->moved[rank] > votes->as_in_model[rank];

    bool both = layouts == (NP_AS_IN_MODEL | NP_CHANNELS_MOVED_LAST);
    *orientation = (np_tensor_layout){both ? default_layout : layouts == NP_CHANNELS_MOVED_LAST,
                                      expected->shape};
    orientation->is_outlier = layouts == NP_CHANNELS_MOVED_LAST &&
                              np_is_layout_sensitive(&expected->shape) && votes->all_moved == 1 &&
                              (votes->as_in_model[rank] > 0 || votes->as_in_model[IMAGE_RANK] > 0);
    if (!both || !np_is_layout_sensitive(&expected->shape) ||
        is_always_channels_first(votes, rank)) {
        return NNPAR_OK;
    }
    double default_error;
    double other_error;
    NP_TRY(measure_layout_error(ctx, pool, dumped, expected, default_layout, &default_error));
    NP_TRY(measure_layout_error(ctx, pool, dumped, expected, !default_layout, &other_error));
    orientation->overrides_default = NP_CONSISTENT_RATIO * sqrt(other_error) < sqrt(default_error);
    orientation->channels_last = default_layout != orientation->overrides_default;
    return NNPAR_OK;
}

/* Defines the data movement kernels, for any dtype. The caller allocates `y`. */
#ifndef NP_KERNELS_DATA_MOVEMENT_H
#define NP_KERNELS_DATA_MOVEMENT_H

#include "core/tensor.h"

/* A strided view: an element's offset is `first` + the sum of index[axis] * strides[axis]. */
typedef struct np_view {
    int64_t first;
    int64_t strides[NNPAR_MAX_RANK];
} np_view;

np_view np_make_dense_view(const np_shape *shape);

/* Copies a block of shape `extent` from a view of x to a view of y. */
void np_copy_view(nnpar_context *ctx, const np_shape *extent, const nnpar_tensor *x,
                  const np_view *from, nnpar_tensor *y, const np_view *to);

/* Reshapes x to `shape`, and writes its axis order[i] as axis i of y. */
void np_transpose_tensor(nnpar_context *ctx, const nnpar_tensor *x, const np_shape *shape,
                         const int *order, nnpar_tensor *y);

/* Like np_transpose_tensor(), but allocates the output. */
nnpar_status np_create_transposed_tensor(nnpar_context *ctx, np_buffer_pool *buffer_pool,
                                         const nnpar_tensor *x, const int *order,
                                         nnpar_tensor **out);

/* Broadcasts x to y's shape. */
void np_expand_tensor(nnpar_context *ctx, const nnpar_tensor *x, nnpar_tensor *y);

/* Repeats x along each axis until it fills y. */
void np_tile_tensor(nnpar_context *ctx, const nnpar_tensor *x, nnpar_tensor *y);

/* Gathers along `axis`. `positions` must be in range. */
void np_gather_slices(nnpar_context *ctx, const nnpar_tensor *x, int axis, const int64_t *positions,
                      size_t count, nnpar_tensor *y);

/* Removes the axes in the bit mask `axes`, which must have length 1. */
nnpar_status np_squeeze_shape_axes(nnpar_context *ctx, const np_shape *shape, uint32_t axes,
                                   np_shape *squeezed);

/* Returns the bit mask of the axes of length 1. */
uint32_t np_get_unit_axes(const np_shape *shape);

#endif

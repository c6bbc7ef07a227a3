/*
 * Static inference of the dtype and shape of every value.
 *
 * Shape arithmetic is propagated through the graph. Shapes stored in the file for intermediate
 * values are ignored, since they may be stale. Downstream of an unsupported operator, dtypes are
 * NNPAR_DTYPE_UNDEFINED and ranks are -1.
 *
 * The result is immutable, so threads may share it.
 */
#ifndef NNPARITY_SHAPES_H
#define NNPARITY_SHAPES_H

#include <nnparity/feed.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct nnpar_shapes nnpar_shapes;

typedef enum nnpar_dim_kind {
    NNPAR_DIM_FIXED = 0,
    NNPAR_DIM_FROM_INPUT = 1, /* known once the shapes of the inputs are */
    NNPAR_DIM_FROM_DATA = 2   /* known only at run time, like the box count after NMS */
} nnpar_dim_kind;

/* `feed` may be NULL. Otherwise its shapes replace the declared ones; its data is not read. */
NNPAR_API nnpar_status nnpar_shapes_infer(nnpar_context *ctx, const nnpar_graph *graph,
                                          const nnpar_feed *feed, nnpar_shapes **out);
NNPAR_API void nnpar_shapes_free(nnpar_shapes *shapes);

/* `value` must belong to the graph. For an out-of-range `axis`, the dimension is -1 and its kind is
 * NNPAR_DIM_FROM_DATA. */
NNPAR_API nnpar_dtype nnpar_shapes_dtype(const nnpar_shapes *shapes, const nnpar_value *value);
/* -1 if unknown. */
NNPAR_API int nnpar_shapes_rank(const nnpar_shapes *shapes, const nnpar_value *value);
/* -1 unless the dimension is fixed. */
NNPAR_API int64_t nnpar_shapes_dim(const nnpar_shapes *shapes, const nnpar_value *value,
                                   size_t axis);
NNPAR_API nnpar_dim_kind nnpar_shapes_dim_kind(const nnpar_shapes *shapes, const nnpar_value *value,
                                               size_t axis);
/* The name of the input dimension that this one equals, such as "batch", or NULL. */
NNPAR_API const char *nnpar_shapes_dim_name(const nnpar_shapes *shapes, const nnpar_value *value,
                                            size_t axis);

#ifdef __cplusplus
}
#endif

#endif

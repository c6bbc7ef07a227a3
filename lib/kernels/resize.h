/* Computes Resize separably, with a table of source indices and weights per axis. */
#ifndef NP_KERNELS_RESIZE_H
#define NP_KERNELS_RESIZE_H

#include "core/arena.h"
#include "core/tensor.h"

#include <nnparity/kernels.h>

/* Whether the coordinates depend on the output length only, and not on the scale. */
static inline bool np_is_resize_end_aligned(nnpar_resize_coordinates coordinates)
{
    return coordinates == NNPAR_COORDINATES_ALIGN_CORNERS ||
           coordinates == NNPAR_COORDINATES_TF_CROP_AND_RESIZE;
}

/* Checks the parameters. Dimensions may be unknown. */
nnpar_status np_infer_resize_shape(nnpar_context *ctx, const nnpar_resize_params *params,
                                   const np_shape *x, np_shape *y);

/* `arena` holds the tables. Only float32 has a fast tier. */
nnpar_status np_resize_run(nnpar_context *ctx, nnpar_tier tier, np_arena *arena,
                           const nnpar_resize_params *params, const nnpar_tensor *x,
                           nnpar_tensor *y);

/* Whether float32 rounding can flip a tie in the selection of a nearest input. */
bool np_resize_can_flip_tie(const nnpar_resize_params *params, int axis, int64_t in, int64_t out);

/* How a runtime computes a source coordinate in float32. */
typedef enum np_coordinate_formula {
    NP_DIVIDE_BY_SCALE,
    NP_MULTIPLY_BY_RECIPROCAL,
    NP_MULTIPLY_BY_LENGTH_RATIO /* in / out, if that is the scale's reciprocal */
} np_coordinate_formula;

static inline bool np_has_float32_formulas(nnpar_resize_coordinates coordinates)
{
    return !np_is_resize_end_aligned(coordinates) &&
           coordinates != NNPAR_COORDINATES_HALF_PIXEL_SYMMETRIC;
}

/* Returns the nearest input of an output position, by a formula that the coordinates must have. */
int64_t np_get_float32_nearest_index(const nnpar_resize_params *params, int axis, int64_t in,
                                     int64_t out, np_coordinate_formula formula, int64_t position);

/* Output position o is the sum over taps t of weights[o * taps + t] * x[sources[o * taps + t]]. */
typedef struct np_resampling {
    int64_t in;
    int64_t out;
    int64_t taps;
    int64_t *sources;
    double *weights;
    bool *outside; /* positions that get the extrapolation value */
    bool identity;
    bool any_outside;
} np_resampling;

nnpar_status np_plan_resampling(nnpar_context *ctx, np_arena *arena,
                                const nnpar_resize_params *params, int axis, int64_t in,
                                int64_t out, np_resampling *table);

#endif

/* Represents the preprocessing difference between the target's input and the model's input. */
#ifndef NP_FAULTS_INPUT_TRANSFORM_H
#define NP_FAULTS_INPUT_TRANSFORM_H

#include "faults/hypothesis.h"

enum {
    NP_MAX_COLOR_CHANNELS = 4,
    NP_MAX_INPUT_TRANSFORM_PARAMETERS = 2 + 2 * NP_MAX_COLOR_CHANNELS + NNPAR_MAX_RANK
};

/* Preserves the shape. It is either an element permutation, or an optional swap of R and B followed
 * by scales[c] * x + offsets[c] for each channel c. */
typedef struct np_input_transform {
    np_reordering reordering; /* `order.rank` is 0 if there is no permutation */
    int axis;                 /* channel axis; -1 for a per-tensor transform */
    size_t channel_count;
    bool swaps_red_blue;
    double scales[NP_MAX_COLOR_CHANNELS];
    double offsets[NP_MAX_COLOR_CHANNELS];
} np_input_transform;

/* Returns the color channel axis of an image shape, or -1. */
int np_find_color_axis(const np_shape *shape);

/* Encodes an input hypothesis, and returns the parameter count. Returns 0 for other hypotheses.
 *
 *   input.layout   reinterpret flag (0 or 1), then the axis permutation
 *   other causes   swap flag (0 or 1), then a scale and an offset, per tensor or per channel */
size_t np_encode_input_transform(const np_fault_hypothesis *hypothesis, double *parameters);

/* The inverse of np_encode_input_transform(). Validates the parameters against the input's `shape`.
 */
nnpar_status np_decode_input_transform(nnpar_context *ctx, const char *cause,
                                       const double *parameters, size_t count,
                                       const np_shape *shape, np_input_transform *out);

/* Converts the model's input `x` to the target's input. */
nnpar_status np_apply_input_transform(nnpar_context *ctx, const np_input_transform *transform,
                                      const nnpar_tensor *x, nnpar_tensor **out);

/* Maps a target channel index to the model channel index. The mapping is its own inverse. */
static inline size_t np_get_source_channel(const np_input_transform *transform, size_t channel)
{
    return transform->swaps_red_blue && channel % 2 == 0 ? 2 - channel : channel;
}

#endif

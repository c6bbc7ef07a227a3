/* Declares the operator parameter structs that graph passes and fusion also read. */
#ifndef NP_OPS_PARAMS_H
#define NP_OPS_PARAMS_H

#include "kernels/conv/conv.h"
#include "kernels/pool.h"
#include "ops/operands.h"

/* The parameter of Concat and Gather is an int, the axis. Conv uses nnpar_conv_params. */

#define NP_CONV_ATTRIBUTES "auto_pad:s dilations:I group:i kernel_shape:I pads:I strides:I"

#define NP_NEGATIVE_PAD_DEVIATION                                                            \
    "with SAME padding, the windows do not cover the whole input; ONNX Runtime may apply a " \
    "negative pad and skip the first elements, and nnparity pads nothing, as TensorFlow does"

/* An axis that is not sliced has start 0, step 1 and its original length. */
typedef struct np_slice_params {
    int64_t starts[NNPAR_MAX_RANK];
    int64_t steps[NNPAR_MAX_RANK];
    np_shape shape;
    bool backward_to_limit; /* a negative step is combined with an end of INT32_MAX or INT64_MAX */
} np_slice_params;

typedef struct {
    nnpar_window window;
    int64_t kernel[NNPAR_MAX_SPATIAL];
    bool ceil_mode;
    np_pool pool; /* completed by the infer callback */
} np_pool_params;

/* The range of axes that are normalized together. */
typedef struct {
    int begin;
    int end;
} np_softmax_params;

typedef struct {
    uint32_t axes;
    bool keep_dims;
    int64_t unknown; /* nonzero if the axes are unknown */
} np_reduce_params;

typedef struct {
    int64_t block;
    bool channels_outermost; /* CRD, as in PyTorch's PixelShuffle */
} np_block_params;

typedef enum {
    NP_PAD_CONSTANT,
    NP_PAD_REFLECT,
    NP_PAD_EDGE,
    NP_PAD_WRAP
} np_pad_mode;

typedef struct {
    np_pad_mode mode;
    int64_t begin[NNPAR_MAX_RANK];
    int64_t end[NNPAR_MAX_RANK];
    int64_t unknown[NNPAR_MAX_RANK];
    int64_t fill; /* storage for one element of any dtype */
} np_pad_params;

/* Maps `position` to a source index in [0, length). `mode` must not be NP_PAD_CONSTANT. */
int64_t np_get_pad_source_index(np_pad_mode mode, int64_t position, int64_t length);

/* Reads strides, dilations, pads and auto_pad for each spatial axis of the input. */
nnpar_status np_decode_window(np_call *call, nnpar_window *window);

/* Reads the window and `group`, and validates `kernel_shape` against the weights (input 1). */
nnpar_status np_decode_conv(np_call *call, nnpar_conv_params *params);

/* Reads an optional attribute with `entries_per_axis` entries per spatial axis. */
nnpar_status np_decode_spatial_list(np_call *call, const char *name, size_t entries_per_axis,
                                    np_list *list);

/* Fills `conv` from a prepared Conv or ConvTranspose call, except for the output pointer. */
nnpar_status np_plan_conv_call(const np_call *call, np_conv *conv);

#endif

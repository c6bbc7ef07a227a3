/* Declares the rewrites of resizes, convolutions, pools and pads, and their node builders.
 *
 * A builder returns the name of its result, which is the input's name for a no-op. */
#ifndef NP_TRANSFORM_REWRITES_SPATIAL_H
#define NP_TRANSFORM_REWRITES_SPATIAL_H

#include "kernels/resize.h"
#include "ops/params.h"
#include "transform/rewrites/node_builders.h"

np_rewrite_function np_rewrite_resize_attributes, np_rewrite_resize_steps, np_rewrite_resize_conv,
    np_rewrite_resize_slices, np_rewrite_resize_matmul, np_rewrite_resize_nearest;
np_rewrite_function np_rewrite_conv_explicit_pad, np_rewrite_conv_undilated,
    np_rewrite_conv_pointwise, np_rewrite_conv_separate_bias, np_rewrite_deconv_no_output_padding,
    np_rewrite_deconv_as_conv, np_rewrite_conv_split_kernel, np_rewrite_conv_split_3x3,
    np_rewrite_conv_odd_kernel, np_rewrite_conv_unit_stride, np_rewrite_conv_kernel_shape,
    np_rewrite_conv_as_2d, np_rewrite_reversal_as_conv, np_rewrite_slice_as_pool;
np_rewrite_function np_rewrite_pool_explicit_pad, np_rewrite_pool_cascade, np_rewrite_pool_as_conv,
    np_rewrite_pool_slices, np_rewrite_global_pool_split, np_rewrite_pad_as_concat;

#define NP_REASON_DYNAMIC_SHAPE "it requires static shapes; set them with --shape, or add --fold"

static constexpr int NP_MAX_SLICES = 256; /* per axis */
static constexpr int NP_MAX_CONSTANT_ELEMENTS = 1 << 26;

/* Rejects the node and returns NULL if more than NP_MAX_SLICES Slices are required. */
const char *np_emit_gather_as_slices(np_rewrite_site *site, const char *x, int axis, int64_t length,
                                     const int64_t *positions, int64_t count);

/* Replicates the first and last position. Returns NULL if too many Slices are required. */
const char *np_emit_edge_padding(np_rewrite_site *site, const char *x, int axis, int64_t length,
                                 int64_t before, int64_t after);

/* Pads `x` with zeros by the window's pads. */
const char *np_emit_zero_padding(np_rewrite_site *site, const char *x, const np_window *window);

/* Returns a zero tensor with the dtype of the node's first input. Rejects the node and returns NULL
 * if it is too large. */
nnpar_tensor *np_create_zero_constant(np_rewrite_site *site, const np_shape *shape);

/* Emits a convolution or pool of `x` with the attributes of `window`. */
np_pending_node *np_emit_window_op(np_rewrite_site *site, const char *op_type, const char *x,
                                   const np_window *window);
np_pending_node *np_emit_conv(np_rewrite_site *site, const char *op_type, const char *x,
                              const np_window *window, int64_t group, const char *weights,
                              const char *bias);

/* Emits a depthwise Conv whose filter is the outer product of `taps`, one list per spatial axis.
 * Returns NULL if the node is rejected. */
const char *np_emit_depthwise_filter(np_rewrite_site *site, const char *x, const np_window *window,
                                     const double *const *taps);

/* Keeps every `steps[i]`-th position of spatial axis i, by MaxPools with a kernel of 1. */
const char *np_emit_subsampling(np_rewrite_site *site, const char *x, int spatial,
                                const int64_t *steps);

/* Returns a window with `spatial` axes whose kernel, stride and dilation are 1. */
np_window np_make_unit_window(int spatial, int64_t channels);

/* Spatial axis i of the tensor, which is its axis i + 2. */
#define NP_SPATIAL_AXIS(window, i) (&(window)->axes[NNPAR_MAX_SPATIAL - (window)->spatial + (i)])

bool np_window_has_static_size(const np_window *window);
bool np_window_has_pads(const np_window *window);
bool np_window_is_dilated(const np_window *window);
np_window np_window_remove_pads(const np_window *window);

/* A Conv or ConvTranspose with resolved padding. */
typedef struct {
    np_rewrite_site *site;
    np_window window;
    int64_t group;
    bool transposed;
    int64_t
        output_padding[NNPAR_MAX_SPATIAL]; /* explicit, or derived from output_shape or auto_pad */
    const nnpar_tensor *kernel;            /* NULL unless the weights are constant */
    const char *weights;
    const char *bias;
} np_conv_site;

bool np_read_conv(np_rewrite_site *site, np_conv_site *c);

/* Rejects the node unless its weights are an editable constant. */
bool np_require_constant_kernel(const np_conv_site *c);

/* Emits the node with its current weights and bias, on `x` and with the attributes of `window`. */
const char *np_emit_site_conv(const np_conv_site *c, const char *x, const np_window *window);

/* Switches to a window with a larger kernel or a smaller dilation, and fills it with zeros.
 * `offsets` is NULL, or holds the number of zeros before the first tap of each axis. */
bool np_enlarge_kernel(np_conv_site *c, const np_window *larger, const int64_t *offsets);

/* Returns the end of a Slice that drops the last `dropped` positions of a possibly dynamic axis. */
int64_t np_get_slice_end(int64_t length, int64_t pads, int64_t dropped);

/* Decomposes a flat weight index into `taps`, and returns the index of the channel pair. */
int64_t np_split_weight_index(const np_window *window, int64_t index, int64_t *taps);

/* Crops the pads of a ConvTranspose window from `x`. */
const char *np_emit_pad_crop(np_rewrite_site *site, const char *x, const np_window *window);

/* A Resize, as one resampling table per axis. */
typedef struct np_resize_site {
    np_rewrite_site *site;
    const nnpar_resize_params *params;
    const np_shape *in;
    np_resampling tables[NNPAR_MAX_RANK];
} np_resize_site;

bool np_read_resize(np_rewrite_site *site, np_resize_site *resize);

double np_get_source_weight(const np_resampling *table, int64_t o, int64_t source);

/* Emits one of the two canonical forms that targets support: nearest with asymmetric and floor, or
 * linear with half_pixel. */
const char *np_emit_canonical_resize(np_rewrite_site *site, const char *x, nnpar_resize_mode mode,
                                     int rank, const float *scales);

int64_t np_get_next_resize_factor(int64_t factor);

constexpr int NP_RESIZE_COORDINATES_OPSET = 11; /* adds coordinate_transformation_mode */

/* Whether output position `o` has the same source weights in both tables. */
bool np_has_same_resampling_row(const np_resampling *a, const np_resampling *b, int64_t o);

/* Upsamples each axis by `factors`, in nearest resizes of 4x and 2x where possible. */
const char *np_emit_nearest_upsample(np_rewrite_site *site, const char *x, int rank,
                                     const int64_t *factors);

#endif

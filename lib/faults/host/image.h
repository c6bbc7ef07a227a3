/* Interprets a graph input as an image of 8-bit pixels. */
#ifndef NP_FAULTS_HOST_IMAGE_H
#define NP_FAULTS_HOST_IMAGE_H

#include "core/random.h"
#include "faults/edit_interpreter.h"
#include "faults/input_transform.h"

constexpr int NP_RGB_CHANNEL_COUNT = 3;
constexpr double NP_MAX_PIXEL = 255;

/* Computes (x - mean) / stddev. */
typedef struct np_normalization {
    const char *name;
    double mean[NP_RGB_CHANNEL_COUNT];
    double stddev[NP_RGB_CHANNEL_COUNT];
    np_likelihood likelihood;
} np_normalization;

/* Returns NULL after the last one. */
const np_normalization *np_get_known_normalization(size_t index);

/* An element of channel c is scales[c] * pixel + offsets[c]. */
typedef struct np_image {
    int channel_axis; /* -1 if the tensor is no image; it then has one scale and offset */
    int row_axis;     /* the column axis follows it */
    int64_t channel_count;
    int64_t height;
    int64_t width;
    double scales[NP_MAX_COLOR_CHANNELS];
    double offsets[NP_MAX_COLOR_CHANNELS];
} np_image;

/* Finds the axes, and infers the normalization from the values. Returns false for other tensors. */
bool np_infer_image(const nnpar_tensor *input, np_image *image);

/* Maps the tensor's range to 0..255, as an 8-bit quantizer does. */
np_image np_make_quantized_encoding(const nnpar_tensor *input);

static inline bool np_is_image_interleaved(const np_image *image)
{
    return image->channel_axis > image->row_axis;
}

/* The distance between two channels of a pixel, in elements. */
static inline size_t np_get_image_channel_stride(const np_image *image)
{
    return np_is_image_interleaved(image) ? 1 : (size_t)(image->height * image->width);
}

/* Returns a uniform number in [-1, 1). */
static inline double np_draw_signed(uint64_t *seed)
{
    return 2 * np_draw_uniform(seed) - 1;
}

/* Adds a float32 constant with one value per channel of an input of the edit's rank. */
const char *np_emit_channel_values(np_graph_edit *edit, int channel_axis, const double *values);

/* Converts the edit's input to float32 pixels, and back. */
const char *np_emit_to_pixels(np_graph_edit *edit, const np_image *image);
const char *np_emit_from_pixels(np_graph_edit *edit, const np_image *image, const char *pixels);

/* Returns the permutation from the image's layout to interleaved or planar channels. */
np_permutation np_get_layout_permutation(const np_image *image, int rank, bool is_interleaved);

/* Slices or pads one axis. */
const char *np_emit_axis_slice(np_graph_edit *edit, const char *x, int axis, int64_t begin,
                               int64_t end);
np_edit_node *np_emit_axis_pad(np_graph_edit *edit, const char *x, int rank, int axis,
                               int64_t before, int64_t after);

static inline const char *np_emit_float(np_graph_edit *edit, double value)
{
    return np_edit_add_scalar(edit, NNPAR_FLOAT32, value);
}

#endif

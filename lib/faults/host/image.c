#include "faults/host/image.h"

#include "kernels/metrics.h"

#include <math.h>

static constexpr int MIN_IMAGE_SIDE = 8;
static constexpr size_t MAX_SAMPLED_ELEMENTS = 1024;
/* In pixel steps. It covers the rounding of a normalized float16 value. */
static constexpr double pixel_tolerance = 0.1;

static const np_normalization known_normalizations[] = {
    {"x / 255", {0, 0, 0}, {255, 255, 255}, NP_COMMON},
    {"2 x - 1, which maps 0..1 to -1..1", {0.5, 0.5, 0.5}, {0.5, 0.5, 0.5}, NP_COMMON},
    {"ImageNet's mean and deviation for values in 0..1",
     {0.485, 0.456, 0.406},
     {0.229, 0.224, 0.225},
     NP_COMMON},
    {"ImageNet's mean and deviation for values in 0..255",
     {123.675, 116.28, 103.53},
     {58.395, 57.12, 57.375},
     NP_RARE},
    {"ImageNet's mean and deviation in BGR order, for values in 0..255",
     {103.53, 116.28, 123.675},
     {57.375, 57.12, 58.395},
     NP_RARE},
    {"x / 127.5 - 1", {127.5, 127.5, 127.5}, {127.5, 127.5, 127.5}, NP_RARE},
    {"(x - 128) / 128", {128, 128, 128}, {128, 128, 128}, NP_RARE},
    {"(x - 127) / 128", {127, 127, 127}, {128, 128, 128}, NP_RARE},
    {"x - 0.5", {0.5, 0.5, 0.5}, {1, 1, 1}, NP_RARE},
    {"x - 128", {128, 128, 128}, {1, 1, 1}, NP_RARE},
    {"x / 256", {0, 0, 0}, {256, 256, 256}, NP_RARE},
    {"Caffe's BGR mean (104, 117, 123)", {104, 117, 123}, {1, 1, 1}, NP_RARE},
};

const np_normalization *np_get_known_normalization(size_t index)
{
    return index < NP_COUNT(known_normalizations) ? &known_normalizations[index] : nullptr;
}

typedef struct {
    const nnpar_tensor *input;
    double min[NP_MAX_COLOR_CHANNELS];
    double max[NP_MAX_COLOR_CHANNELS];
    np_image *best;
    int best_rank;
} encoding_search;

static size_t get_channel(const np_image *image, size_t index)
{
    return index / np_get_image_channel_stride(image) % (size_t)image->channel_count;
}

static bool contains_values(const encoding_search *search, const np_image *image)
{
    bool contains = true;
    for (int64_t c = 0; c < image->channel_count; c++) {
        contains &= (search->min[c] - image->offsets[c]) / image->scales[c] > -1 &&
                    (search->max[c] - image->offsets[c]) / image->scales[c] < NP_MAX_PIXEL + 1;
    }
    return contains;
}

static bool has_integer_pixels(const nnpar_tensor *input, const np_image *image)
{
    size_t step = (input->count / MAX_SAMPLED_ELEMENTS) | 1;
    for (size_t i = 0; i < input->count; i += step) {
        size_t c = get_channel(image, i);
        double pixel = (np_tensor_get_double(input, i) - image->offsets[c]) / image->scales[c];
        if (!(fabs(pixel - rint(pixel)) < pixel_tolerance)) {
            return false;
        }
    }
    return true;
}

/* Prefers integer pixels, then a known normalization, then a clearly smaller scale. */
static void consider_encoding(encoding_search *search, const np_image *image, bool is_known)
{
    constexpr double min_scale_ratio = 1.5;
    if (!contains_values(search, image)) {
        return;
    }
    /* All values round to one pixel under a scale that is far too large. */
    bool has_levels = search->max[0] - search->min[0] > MIN_IMAGE_SIDE * image->scales[0];
    int rank =
        2 * (has_levels && has_integer_pixels(search->input, image)) + (is_known && has_levels);
    if (rank > search->best_rank ||
        (rank == search->best_rank &&
         min_scale_ratio * image->scales[0] < search->best->scales[0])) {
        *search->best = *image;
        search->best_rank = rank;
    }
}

/* `pixel_scale` is applied before the normalization. */
static void consider_normalization(encoding_search *search, const np_normalization *preset,
                                   double pixel_scale)
{
    np_image image = *search->best;
    for (int c = 0; c < NP_MAX_COLOR_CHANNELS; c++) {
        image.scales[c] = pixel_scale / preset->stddev[c % NP_RGB_CHANNEL_COUNT];
        image.offsets[c] =
            -preset->mean[c % NP_RGB_CHANNEL_COUNT] / preset->stddev[c % NP_RGB_CHANNEL_COUNT];
    }
    consider_encoding(search, &image, true);
}

static void infer_encoding(const nnpar_tensor *input, np_image *image)
{
    encoding_search search = {input, .best = image, .best_rank = -1};
    for (int c = 0; c < NP_MAX_COLOR_CHANNELS; c++) {
        search.min[c] = INFINITY;
        search.max[c] = -INFINITY;
    }
    for (size_t i = 0; i < input->count; i++) {
        size_t c = get_channel(image, i);
        search.min[c] = fmin(search.min[c], ((const float *)input->data)[i]);
        search.max[c] = fmax(search.max[c], ((const float *)input->data)[i]);
    }
    np_image full_range = *image;
    for (int64_t c = 0; c < image->channel_count; c++) {
        full_range.scales[c] = fmax(search.max[c] - search.min[c], 1e-6) / NP_MAX_PIXEL;
        full_range.offsets[c] = search.min[c];
    }
    consider_encoding(&search, &full_range, false);
    consider_normalization(&search, &(np_normalization){.stddev = {1, 1, 1}}, 1);
    for (size_t i = 0; i < NP_COUNT(known_normalizations); i++) {
        consider_normalization(&search, &known_normalizations[i], 1);
        consider_normalization(&search, &known_normalizations[i], 1 / NP_MAX_PIXEL);
    }
}

bool np_infer_image(const nnpar_tensor *input, np_image *image)
{
    const np_shape *shape = &input->shape;
    int axis = np_find_color_axis(shape);
    bool is_byte = input->dtype == NNPAR_UINT8 || input->dtype == NNPAR_INT8;
    if (axis < 0 || input->count == 0 || !(is_byte || input->dtype == NNPAR_FLOAT32)) {
        return false;
    }
    int row_axis = axis == shape->rank - 1 ? axis - 2 : axis + 1;
    *image = (np_image){axis, row_axis, shape->dims[axis], shape->dims[row_axis],
                        shape->dims[row_axis + 1]};
    if (NP_MIN(image->height, image->width) < MIN_IMAGE_SIDE) {
        return false;
    }
    for (int c = 0; c < NP_MAX_COLOR_CHANNELS; c++) {
        image->scales[c] = 1;
        image->offsets[c] = input->dtype == NNPAR_INT8 ? INT8_MIN : 0;
    }
    if (!is_byte) {
        infer_encoding(input, image);
    }
    return true;
}

np_image np_make_quantized_encoding(const nnpar_tensor *input)
{
    if (input->dtype != NNPAR_FLOAT32) {
        return (np_image){-1, .scales = {1}, {input->dtype == NNPAR_INT8 ? INT8_MIN : 0}};
    }
    np_range range = np_measure_range(input);
    double scale = fmax(fmax(range.max, 0) - fmin(range.min, 0), 1e-6) / NP_MAX_PIXEL;
    return (np_image){-1, .scales = {scale}, {scale * rint(fmin(range.min, 0) / scale)}};
}

const char *np_emit_channel_values(np_graph_edit *edit, int channel_axis, const double *values)
{
    const np_shape *input_shape = &edit->call->x[0]->shape;
    np_shape shape = {channel_axis < 0 ? 0 : input_shape->rank - channel_axis};
    for (int i = 0; i < shape.rank; i++) {
        shape.dims[i] = i == 0 ? input_shape->dims[channel_axis] : 1;
    }
    return np_edit_add_values(edit, NNPAR_FLOAT32, &shape, values);
}

const char *np_emit_to_pixels(np_graph_edit *edit, const np_image *image)
{
    const char *x = edit->inputs[0];
    x = edit->call->x[0]->nominal == NNPAR_FLOAT32 ? x : np_edit_add_cast(edit, x, NNPAR_FLOAT32);
    x = NP_EDIT_APPLY(edit, "Sub", x,
                      np_emit_channel_values(edit, image->channel_axis, image->offsets));
    return NP_EDIT_APPLY(edit, "Div", x,
                         np_emit_channel_values(edit, image->channel_axis, image->scales));
}

const char *np_emit_from_pixels(np_graph_edit *edit, const np_image *image, const char *pixels)
{
    nnpar_dtype dtype = edit->call->x[0]->nominal;
    const char *x = pixels;
    if (!np_dtype_is(dtype, NP_FLOATING)) {
        x = NP_EDIT_APPLY(edit, "Clip", x, np_emit_float(edit, 0),
                          np_emit_float(edit, NP_MAX_PIXEL));
        x = NP_EDIT_APPLY(edit, "Round", x);
    }
    x = NP_EDIT_APPLY(edit, "Mul", x,
                      np_emit_channel_values(edit, image->channel_axis, image->scales));
    x = NP_EDIT_APPLY(edit, "Add", x,
                      np_emit_channel_values(edit, image->channel_axis, image->offsets));
    return dtype == NNPAR_FLOAT32 ? x : np_edit_add_cast(edit, x, dtype);
}

np_permutation np_get_layout_permutation(const np_image *image, int rank, bool is_interleaved)
{
    np_permutation order = np_make_identity_permutation(rank);
    for (int i = 0; is_interleaved != np_is_image_interleaved(image) && i < 3; i++) {
        order.axes[rank - 3 + i] = rank - 3 + (i + (is_interleaved ? 1 : 2)) % 3;
    }
    return order;
}

const char *np_emit_axis_slice(np_graph_edit *edit, const char *x, int axis, int64_t begin,
                               int64_t end)
{
    const char *starts = np_edit_add_ints(edit, &begin, 1);
    const char *ends = np_edit_add_ints(edit, &end, 1);
    return NP_EDIT_APPLY(edit, "Slice", x, starts, ends,
                         np_edit_add_ints(edit, &(int64_t){axis}, 1));
}

np_edit_node *np_emit_axis_pad(np_graph_edit *edit, const char *x, int rank, int axis,
                               int64_t before, int64_t after)
{
    int64_t pads[2 * NNPAR_MAX_RANK] = {};
    pads[axis] = before;
    pads[rank + axis] = after;
    return NP_EDIT_ADD_NODE(edit, "Pad", x, np_edit_add_ints(edit, pads, 2 * (size_t)rank));
}

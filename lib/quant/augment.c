/* Flips images and permutes their colors. */
#include "quant/augment.h"

#include "core/cleanup.h"
#include "graph/feed.h"

constexpr size_t COLOR_COUNT = 3;
constexpr size_t MAX_AUGMENTED_SAMPLES = 64; /* more originals are diverse enough */

/* Returns the color axis of the feed's only input, or -1 if that is no image. */
static int find_color_axis(const nnpar_feed *feed)
{
    constexpr int64_t min_side = 16;
    const nnpar_graph *graph = feed->graph;
    const nnpar_tensor *x =
        graph->input_count == 1 ? feed->tensors[graph->inputs[0]->index] : nullptr;
    if (!x || x->shape.rank != 4 || x->shape.dims[2] < min_side) {
        return -1;
    }
    const int64_t *dims = x->shape.dims;
    if (dims[1] == COLOR_COUNT && dims[3] >= min_side) {
        return 1;
    }
    return dims[3] == COLOR_COUNT && dims[1] >= min_side ? 3 : -1;
}

/* `variant` selects one of the five permutations that change the colors. */
static void alter_image(const nnpar_tensor *x, int color_axis, size_t variant, nnpar_tensor *y)
{
    static const size_t permutations[][COLOR_COUNT] = {
        {2, 1, 0}, {1, 2, 0}, {2, 0, 1}, {0, 2, 1}, {1, 0, 2}};
    const size_t *colors = permutations[variant % NP_COUNT(permutations)];
    const int row_axis = color_axis == 1 ? 2 : 1;
    size_t element_size = nnpar_dtype_size(x->dtype);
    size_t color_stride = (size_t)np_shape_multiply_dims(&x->shape, color_axis + 1, 4);
    size_t row_stride = (size_t)np_shape_multiply_dims(&x->shape, row_axis + 1, 4);
    size_t height = (size_t)x->shape.dims[row_axis];
    size_t run_length = NP_MIN(color_stride, row_stride);
    for (size_t i = 0; i < x->count; i += run_length) {
        size_t color = i / color_stride % COLOR_COUNT;
        size_t row = i / row_stride % height;
        size_t source = i - color * color_stride - row * row_stride + colors[color] * color_stride +
                        (height - 1 - row) * row_stride;
        memcpy((char *)y->data + i * element_size, (const char *)x->data + source * element_size,
               run_length * element_size);
    }
}

static int load_sample(void *user, nnpar_context *ctx, size_t index, nnpar_feed *feed)
{
    const np_sample_range *originals = &((const np_augmented_samples *)user)->originals;
    size_t position = index % originals->count;
    int result = originals->source->load(originals->source->user, ctx,
                                         np_get_sample_index(originals, position), feed);
    int color_axis = result == 0 && index >= originals->count ? find_color_axis(feed) : -1;
    if (color_axis < 0) {
        return result;
    }
    nnpar_tensor **image = &feed->tensors[feed->graph->inputs[0]->index];
    nnpar_tensor *altered;
    if (np_tensor_new(ctx, nullptr, (*image)->dtype, &(*image)->shape, &altered) != NNPAR_OK) {
        return 1;
    }
    altered->nominal = (*image)->nominal;
    alter_image(*image, color_axis, position, altered);
    np_tensor_replace(image, altered);
    return 0;
}

void np_augment_samples(const np_sample_range *originals, const nnpar_feed *example,
                        np_augmented_samples *out)
{
    bool has_copies = originals->count <= MAX_AUGMENTED_SAMPLES && find_color_axis(example) >= 0;
    size_t count = originals->count * (has_copies ? 2 : 1);
    out->originals = *originals;
    out->source = (nnpar_sample_source){sizeof out->source, out, count, load_sample};
    out->all = (np_sample_range){&out->source, 0, count};
}

/* Detects a feed whose inputs have no spatial variation. */
#include "graph/constant_feed.h"

#include "core/sequence.h"

#include <string.h>

/* Element i belongs to channel (i / stride) % channel_count. */
static bool has_constant_channels(const nnpar_tensor *tensor, size_t channel_count, size_t stride)
{
    size_t size = nnpar_dtype_size(tensor->dtype);
    const char *bytes = tensor->data;
    for (size_t i = 0; i < tensor->count; i++) {
        size_t first = i / stride % channel_count * stride;
        if (memcmp(bytes + i * size, bytes + first * size, size) != 0) {
            return false;
        }
    }
    return true;
}

/* The channels are on axis 1, or on the last axis if that is shorter. */
static bool is_tensor_constant(const nnpar_tensor *tensor)
{
    const np_shape *shape = &tensor->shape;
    size_t position_count =
        shape->rank > 2 ? (size_t)np_shape_multiply_dims(shape, 2, shape->rank) : 1;
    if (position_count == 1) {
        return has_constant_channels(tensor, 1, 1);
    }
    size_t last_length = (size_t)shape->dims[shape->rank - 1];
    return has_constant_channels(tensor, (size_t)shape->dims[1], position_count) ||
           (last_length < (size_t)shape->dims[1] && has_constant_channels(tensor, last_length, 1));
}

bool np_is_feed_constant(const nnpar_feed *feed)
{
    bool has_data = false;
    for (size_t i = 0; i < feed->graph->input_count; i++) {
        const nnpar_tensor *tensor = feed->tensors[feed->graph->inputs[i]->index];
        if (tensor && np_sequence_get_items(tensor)) {
            return false;
        }
        if (tensor && tensor->count > 1 &&
            (tensor->shape.rank > 1 || np_dtype_is(tensor->dtype, NP_FLOATING))) {
            if (!is_tensor_constant(tensor)) {
                return false;
            }
            has_data = true;
        }
    }
    return has_data;
}

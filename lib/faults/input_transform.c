/* Decodes and applies input transforms. */
#include "faults/input_transform.h"

#include "kernels/data_movement.h"

#include <math.h>

static bool decode_permutation(const double *parameters, size_t count, const np_shape *shape,
                               np_input_transform *out)
{
    if (shape->rank < 1 || count != (size_t)shape->rank + 1) {
        return false;
    }
    uint32_t seen_axes = 0;
    out->reordering = (np_reordering){0, {shape->rank}, parameters[0] != 0};
    for (int i = 0; i < shape->rank; i++) {
        double axis = parameters[i + 1];
        if (!(axis >= 0 && axis < shape->rank) || axis != floor(axis)) {
            return false;
        }
        out->reordering.order.axes[i] = (int)axis;
        seen_axes |= 1U << (int)axis;
    }
    return seen_axes == (1U << shape->rank) - 1;
}

static bool decode_channel_transform(const double *parameters, size_t count, const np_shape *shape,
                                     np_input_transform *out)
{
    size_t pair_count = count / 2;
    if (count % 2 == 0 || pair_count == 0 || pair_count > NP_MAX_COLOR_CHANNELS) {
        return false;
    }
    out->swaps_red_blue = parameters[0] != 0;
    out->axis = np_find_color_axis(shape);
    out->channel_count = out->axis < 0 ? 1 : (size_t)shape->dims[out->axis];
    bool valid = (pair_count == 1 || pair_count >= out->channel_count) &&
                 (!out->swaps_red_blue || out->channel_count >= 3);
    for (size_t c = 0; c < out->channel_count; c++) {
        out->scales[c] = parameters[1 + 2 * (c % pair_count)];
        out->offsets[c] = parameters[2 + 2 * (c % pair_count)];
        valid = valid && isfinite(out->scales[c]) && isfinite(out->offsets[c]);
    }
    return valid;
}

nnpar_status np_decode_input_transform(nnpar_context *ctx, const char *cause,
                                       const double *parameters, size_t count,
                                       const np_shape *shape, np_input_transform *out)
{
    *out = (np_input_transform){.axis = -1};
    bool valid = np_find_cause_kind(cause) == NP_CAUSE_INPUT_LAYOUT
                     ? decode_permutation(parameters, count, shape, out)
                     : decode_channel_transform(parameters, count, shape, out);
    return valid
               ? NNPAR_OK
               : NP_FAIL(ctx, NNPAR_UNSUPPORTED,
                         "the %zu parameters of cause %s are invalid for input shape %s, expected "
                         "%s of that shape; set a static input shape, or compare this model again",
                         count, cause, NP_SHAPE_TEXT(shape),
                         np_find_cause_kind(cause) == NP_CAUSE_INPUT_LAYOUT
                             ? "an axis permutation"
                             : "a channel transform");
}

static void transform_channels(const np_input_transform *transform, const nnpar_tensor *x,
                               nnpar_tensor *y)
{
    size_t channel_stride =
        (size_t)np_shape_multiply_dims(&x->shape, transform->axis + 1, x->shape.rank);
    for (size_t i = 0; i < x->count; i++) {
        size_t c = i / channel_stride % transform->channel_count;
        double value = np_tensor_get_double(
            x, i - c * channel_stride + np_get_source_channel(transform, c) * channel_stride);
        np_tensor_set_double(y, i, transform->scales[c] * value + transform->offsets[c]);
    }
}

nnpar_status np_apply_input_transform(nnpar_context *ctx, const np_input_transform *transform,
                                      const nnpar_tensor *x, nnpar_tensor **out)
{
    const np_reordering *settings = &transform->reordering;
    NP_TRY(np_tensor_new(ctx, nullptr, x->dtype, &x->shape, out));
    (*out)->nominal = x->nominal;
    if (settings->order.rank == 0) {
        transform_channels(transform, x, *out);
    } else if (settings->reinterprets) {
        np_shape source_shape = np_shape_permute(&x->shape, settings->order.axes);
        np_transpose_tensor(ctx, x, &source_shape, np_invert_permutation(&settings->order).axes,
                            *out);
    } else {
        np_transpose_tensor(ctx, x, &x->shape, settings->order.axes, *out);
    }
    return NNPAR_OK;
}

/* Samples the input patches of a convolution or matrix product. */
#include "core/random.h"
#include "kernels/conv/conv.h"
#include "ops/params.h"
#include "quant/fit/fit.h"

/* Returns the input pixel that `tap` of the output `pixel` reads, or -1. */
static int64_t find_input_pixel(const np_conv *conv, int64_t pixel, int64_t tap)
{
    int64_t index = 0;
    int64_t stride = 1;
    for (int i = NNPAR_MAX_SPATIAL; i-- > 0;) {
        const np_window_axis *axis = &conv->window.axes[i];
        int64_t offset = tap % axis->kernel * axis->dilation - axis->pad_begin;
        int64_t position = pixel % axis->out * axis->stride + offset;
        if (conv->transposed) {
            position = pixel % axis->out - offset;
            position = position % axis->stride == 0 ? position / axis->stride : -1;
        }
        if (position < 0 || position >= axis->in) {
            return -1;
        }
        index += position * stride;
        stride *= axis->in;
        pixel /= axis->out;
        tap /= axis->kernel;
    }
    return index;
}

nnpar_status np_sample_patches(const np_call *call, size_t sample_count, size_t max_positions,
                               np_arena *arena, np_patch_sampler *sampler)
{
    const np_shape *shape = &call->x[0]->shape;
    bool is_conv = call->op->flags & NP_CONVOLUTION;
    np_conv conv = {};
    NP_TRY(is_conv ? np_plan_conv_call(call, &conv) : NNPAR_OK);
    /* Each row of a matrix product is an item of the batch, with one pixel. */
    size_t pixel_count = is_conv ? (size_t)np_window_count_output_pixels(&conv.window) : 1;
    size_t batch_size = (size_t)np_shape_multiply_dims(shape, 0, is_conv ? 1 : shape->rank - 1);
    size_t total = sample_count * batch_size * pixel_count;
    *sampler = (np_patch_sampler){NP_MIN(total, max_positions),
                                  is_conv ? (size_t)np_window_count_taps(&conv.window) : 1,
                                  is_conv ? (size_t)np_window_count_input_pixels(&conv.window) : 1};
    size_t count = sampler->position_count;
    NP_ARENA_NEW(call->ctx, arena, sampler->samples, count);
    NP_ARENA_NEW(call->ctx, arena, sampler->offsets, sampler->tap_count * count);
    uint64_t seed = call->node->index;
    for (size_t m = 0; m < count; m++) {
        /* One position from each of equal intervals is uniform, sorted and never repeated. */
        size_t first = (size_t)((uint64_t)m * total / count);
        size_t end = (size_t)((uint64_t)(m + 1) * total / count);
        size_t position = first + (size_t)(np_draw_random_bits(&seed) % (end - first));
        size_t item = position / pixel_count;
        sampler->samples[m] = item / batch_size;
        for (size_t tap = 0; tap < sampler->tap_count; tap++) {
            int64_t pixel =
                is_conv ? find_input_pixel(&conv, (int64_t)(position % pixel_count), (int64_t)tap)
                        : 0;
            sampler->offsets[tap * count + m] =
                pixel < 0 ? -1
                          : (int64_t)(item % batch_size * (call->x[0]->count / batch_size)) + pixel;
        }
    }
    return NNPAR_OK;
}

void np_gather_patches(const np_patch_sampler *sampler, const nnpar_tensor *const *inputs,
                       size_t channel, float *rows)
{
    size_t count = sampler->position_count;
    for (size_t m = 0; m < count; m++) {
        const float *x =
            (const float *)inputs[sampler->samples[m]]->data + channel * sampler->channel_stride;
        for (size_t i = m; i < sampler->tap_count * count; i += count) {
            rows[i] = sampler->offsets[i] < 0 ? 0 : x[sampler->offsets[i]];
        }
    }
}

/* Fault patterns of the input's buffer: its row stride and its element type. */
#include "core/cleanup.h"
#include "faults/host/host_faults.h"

#include <math.h>

typedef struct {
    np_image image;
    bool is_interleaved;
    int64_t stride;      /* in elements */
    bool is_host_padded; /* otherwise the host's buffer is dense, and the target expects `stride` */
    bool is_normalized;  /* the buffer holds the input's values rather than pixels */
} stride_settings;

static int64_t get_row_length(const np_image *image, bool is_interleaved)
{
    return image->width * (is_interleaved ? image->channel_count : 1);
}

static const char *emit_row_stride(np_graph_edit *edit)
{
    const stride_settings *settings = edit->hypothesis->settings;
    const np_image *image = &settings->image;
    const np_shape *shape = &edit->call->x[0]->shape;
    int64_t length = get_row_length(image, settings->is_interleaved);
    int64_t total = image->channel_count * image->height * image->width;
    int64_t row_count = total / length;
    int64_t padding = settings->stride - length;
    np_permutation order = np_get_layout_permutation(image, shape->rank, settings->is_interleaved);
    const char *x = settings->is_normalized ? edit->inputs[0] : np_emit_to_pixels(edit, image);
    x = np_edit_add_transpose(edit, x, &order);
    if (settings->is_host_padded) {
        x = np_edit_add_reshape(edit, x, &(np_shape){2, {-1, length}});
        x = np_emit_axis_pad(edit, x, 2, 1, 0, padding)->outputs[0];
        x = np_edit_add_reshape(edit, x, &(np_shape){2, {-1, row_count * settings->stride}});
        x = np_emit_axis_slice(edit, x, 1, 0, total);
    } else {
        x = np_edit_add_reshape(edit, x, &(np_shape){2, {-1, total}});
        x = np_emit_axis_pad(edit, x, 2, 1, 0, row_count * padding)->outputs[0];
        x = np_edit_add_reshape(edit, x, &(np_shape){2, {-1, settings->stride}});
        x = np_emit_axis_slice(edit, x, 1, 0, length);
    }
    np_shape buffer_shape = np_shape_permute(shape, order.axes);
    np_permutation inverse = np_invert_permutation(&order);
    x = np_edit_add_transpose(edit, np_edit_add_reshape(edit, x, &buffer_shape), &inverse);
    return settings->is_normalized ? x : np_emit_from_pixels(edit, image, x);
}

static void add_row_stride(stride_settings settings, np_fault_hypothesis_list *list)
{
    int64_t length = get_row_length(&settings.image, settings.is_interleaved);
    NP_ADD_HYPOTHESIS(list, NP_CAUSE_TENSOR_PERMUTATION, NP_RARE, np_run_emitted_nodes, &settings,
                      "the host writes the %s input with a row stride of %lld elements, and the "
                      "target reads it with a row stride of %lld",
                      settings.is_interleaved ? "interleaved (HWC)" : "planar (CHW)",
                      (long long)(settings.is_host_padded ? settings.stride : length),
                      (long long)(settings.is_host_padded ? length : settings.stride));
    np_set_emit_callback(list, emit_row_stride);
}

static int64_t align_up(int64_t length, int64_t alignment)
{
    return (length + alignment - 1) / alignment * alignment;
}

void np_generate_row_stride_hypotheses(const np_image *image, bool is_exhaustive,
                                       np_fault_hypothesis_list *list)
{
    constexpr int64_t max_alignment = 256;
    constexpr int64_t max_unaligned_padding = 8;
    /* What is aligned: a plane's row, or an interleaved row in pixels or in elements. */
    for (int scheme = 0; scheme < (image->channel_count > 1 ? 3 : 1); scheme++) {
        int64_t length = get_row_length(image, scheme > 0);
        int64_t unit = scheme == 1 ? image->channel_count : 1;
        int64_t previous = length;
        for (int64_t alignment = 2; alignment <= max_alignment; alignment *= 2) {
            int64_t stride = align_up(length, unit * alignment);
            if (stride > previous && stride <= 2 * length) {
                add_row_stride((stride_settings){*image, scheme > 0, stride, true}, list);
                add_row_stride((stride_settings){*image, scheme > 0, stride, false}, list);
            }
            previous = stride;
        }
        for (int64_t padding = 1; is_exhaustive && padding <= max_unaligned_padding; padding++) {
            add_row_stride((stride_settings){*image, scheme > 0, length + padding * unit, true},
                           list);
            add_row_stride((stride_settings){*image, scheme > 0, length + padding * unit, false},
                           list);
        }
    }
}

void np_generate_row_stride_variants(const np_fault_hypothesis *hypothesis, const nnpar_tensor *,
                                     np_fault_hypothesis_list *list)
{
    if (hypothesis->emit == emit_row_stride) {
        stride_settings settings = *(const stride_settings *)hypothesis->settings;
        settings.is_normalized = !settings.is_normalized;
        add_row_stride(settings, list);
    }
}

typedef struct {
    nnpar_dtype written;
    nnpar_dtype read;
    bool writes_pixels;
    bool is_interleaved;
    np_image image; /* `channel_count` is 0 if the layout and the normalization are irrelevant */
} reinterpret_settings;

/* Returns the buffer index of element `index`, and sets its channel. */
static size_t get_buffer_index(const reinterpret_settings *settings, size_t index, size_t *channel)
{
    const np_image *image = &settings->image;
    size_t count = (size_t)image->channel_count;
    if (count == 0) {
        *channel = 0;
        return index;
    }
    size_t area = (size_t)(image->height * image->width);
    size_t pixel = np_is_image_interleaved(image) ? index / count % area : index % area;
    *channel = index / np_get_image_channel_stride(image) % count;
    return index - index % (count * area) +
           (settings->is_interleaved ? pixel * count + *channel : *channel * area + pixel);
}

/* A buffer that is too short is assumed to be followed by zeros. */
static nnpar_status run_reinterpret(np_patched_call *patched)
{
    const reinterpret_settings *settings = patched->hypothesis->settings;
    const np_image *image = &settings->image;
    np_call *call = &patched->call;
    const nnpar_tensor *x = call->x[0];
    NP_AUTO_FREE int64_t *buffer = nullptr;
    NP_NEW(call->ctx, buffer, x->count);
    NP_TRY(np_call_new_tensor(call, x->nominal, &x->shape, &call->y[0]));
    size_t c;
    for (size_t i = 0; i < x->count; i++) {
        int64_t index = (int64_t)get_buffer_index(settings, i, &c);
        double value = np_tensor_get_double(x, i);
        value = settings->writes_pixels ? rint((value - image->offsets[c]) / image->scales[c]) + 0.0
                                        : value;
        np_store_doubles(settings->written, buffer, index, 1, 1, &value);
    }
    for (size_t i = 0; i < x->count; i++) {
        double value;
        np_load_doubles(settings->read, buffer, (int64_t)get_buffer_index(settings, i, &c), 1, 1,
                        &value);
        np_tensor_set_double(
            call->y[0], i,
            settings->read == NNPAR_UINT8 ? image->scales[c] * value + image->offsets[c] : value);
    }
    return NNPAR_OK;
}

static void add_reinterpret(reinterpret_settings settings, np_fault_hypothesis_list *list)
{
    NP_ADD_HYPOTHESIS(list, NP_CAUSE_TENSOR_REINTERPRET, NP_RARE, run_reinterpret, &settings,
                      "the host writes the input as %s, and the target reads those bytes as %s",
                      nnpar_dtype_name(settings.written), nnpar_dtype_name(settings.read));
    np_set_emit_callback(list, np_decline_emit);
}

void np_generate_reinterpret_hypotheses(const nnpar_tensor *input, const np_image *image,
                                        bool is_exhaustive, np_fault_hypothesis_list *list)
{
    bool is_float = input->dtype == NNPAR_FLOAT32;
    if (input->dtype == NNPAR_INT64 || input->dtype == NNPAR_INT32) {
        add_reinterpret((reinterpret_settings){NNPAR_INT64, NNPAR_INT32}, list);
    } else if (is_float) {
        add_reinterpret((reinterpret_settings){NNPAR_FLOAT32, NNPAR_FLOAT16}, list);
        add_reinterpret((reinterpret_settings){NNPAR_FLOAT16, NNPAR_FLOAT32}, list);
    }
    for (int is_interleaved = 0; image && is_interleaved <= (image->channel_count > 1);
         is_interleaved++) {
        reinterpret_settings settings = {NNPAR_FLOAT32, NNPAR_UINT8, true, is_interleaved, *image};
        add_reinterpret(settings, list);
        if (image->scales[0] != 1 || image->offsets[0] != 0) {
            settings.writes_pixels = false;
            add_reinterpret(settings, list);
        }
        if (is_float && is_exhaustive) {
            add_reinterpret(
                (reinterpret_settings){NNPAR_UINT8, NNPAR_FLOAT32, true, is_interleaved, *image},
                list);
        }
    }
}

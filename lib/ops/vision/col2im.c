/* Implements Col2Im and MaxUnpool, which scatter sliding-window values back into an image. */
#include "kernels/col2im.h"
#include "ops/params.h"

#include <string.h>

/* The window attributes refer to the output, so decode them with the output as input 0. */
static nnpar_status plan_output_window(np_call *call, const np_shape *block, np_window *window)
{
    const np_value_info *inputs[] = {&call->out[0]};
    np_call reversed = *call;
    reversed.in = inputs;
    nnpar_window attributes = {0};
    NP_TRY(np_decode_window(&reversed, &attributes));
    NP_TRY(np_shape_check(call->ctx, &call->out[0].shape));
    NP_TRY(np_window_init(call->ctx, &attributes, &call->out[0].shape, block->dims, window));
    return np_window_infer_output(call->ctx, NNPAR_PAD_EXPLICIT, false, window);
}

static nnpar_status read_shape(np_call *call, const char *name, int input, np_shape *shape)
{
    np_list list;
    NP_TRY(np_require_type(call, input, NP_INTEGER));
    NP_TRY(np_read_required_list(call, name, input, &list));
    NP_TRY(np_list_to_shape(call, &list, shape));
    return np_shape_check(call->ctx, shape);
}

static nnpar_status infer_col2im(np_call *call)
{
    np_shape image;
    np_shape block;
    np_shape *y = &call->out[0].shape;
    NP_TRY(np_require_rank(call, 0, 3, 3));
    NP_TRY(read_shape(call, "image_shape", 1, &image));
    NP_TRY(read_shape(call, "block_shape", 2, &block));
    if (image.rank == NP_UNKNOWN_RANK || block.rank == NP_UNKNOWN_RANK) {
        y->rank = NP_UNKNOWN_RANK;
        return NNPAR_OK;
    }
    int64_t taps = np_shape_count_elements(&block);
    if (image.rank != block.rank || image.rank == 0 || taps == 0) {
        return NP_MALFORMED(call,
                            "block_shape and image_shape must have the same nonzero entry count, "
                            "and block_shape must be positive, got %s and %s",
                            NP_SHAPE_TEXT(&block), NP_SHAPE_TEXT(&image));
    }
    NP_TRY(np_rank_check(call->ctx, (size_t)image.rank + 2));
    int64_t rows = y->dims[1];
    y->rank = image.rank + 2;
    y->dims[1] =
        np_dim_is_known(rows) && np_dim_is_known(taps) ? rows / taps : np_dim_derive(rows, taps);
    memcpy(&y->dims[2], image.dims, (size_t)image.rank * sizeof *image.dims);
    NP_TRY(plan_output_window(call, &block, call->params));
    np_shape windows = np_window_get_output_shape(call->params);
    return np_require_shape(call, 0,
                            (np_shape){3,
                                       {y->dims[0], np_dim_multiply(y->dims[1], taps),
                                        np_shape_multiply_dims(&windows, 2, windows.rank)}});
}

static nnpar_status run_col2im(np_call *call)
{
    return np_fold_columns(call->ctx, call->params, call->x[0], call->y[0]);
}

/* Indexed by tensor axis, because np_window is limited to three spatial axes. */
typedef struct {
    np_window_axis axes[NNPAR_MAX_RANK];
    np_shape default_shape;
} unpool_params;

/* Reads `per_axis` entries for each spatial axis. An absent list leaves `values` unchanged. */
static nnpar_status read_spatial_attribute(np_call *call, const char *name, size_t per_axis,
                                           int64_t min, int64_t *values)
{
    size_t expected = per_axis * (size_t)(call->in[0]->shape.rank - 2);
    np_list list;
    NP_TRY(np_read_list_operand(call, name, NP_NO_INPUT, &list));
    if (list.count != 0 && list.count != expected) {
        return NP_MALFORMED(call,
                            "attribute '%s' has %zu entries, but an input of shape %s requires %zu",
                            name, list.count, NP_SHAPE_TEXT(&call->in[0]->shape), expected);
    }
    for (size_t i = 0; i < list.count; i++) {
        if (list.ints[i] < min || list.ints[i] > INT32_MAX) {
            return NP_MALFORMED(call, "attribute '%s' contains %lld; expected %lld to %d", name,
                                (long long)list.ints[i], (long long)min, INT32_MAX);
        }
        values[i] = list.ints[i];
    }
    return NNPAR_OK;
}

/* Inverts the pooling output length formula. */
static nnpar_status compute_unpooled_length(const np_call *call, np_window_axis *axis)
{
    if (!np_dim_is_known(axis->in)) {
        axis->out = np_dim_derive(axis->in, axis->kernel);
        return NNPAR_OK;
    }
    int64_t strided = np_dim_multiply(axis->in, axis->stride);
    if (strided > NP_MAX_DIM) {
        return NP_FAIL(call->ctx, NNPAR_OVER_LIMIT,
                       "stride * input length must be at most %lld, got %lld * %lld",
                       (long long)NP_MAX_DIM, (long long)axis->stride, (long long)axis->in);
    }
    axis->out = strided - axis->stride + axis->kernel - axis->pad_begin - axis->pad_end;
    return axis->out > 0
               ? NNPAR_OK
               : NP_MALFORMED(call, "pads reduce the output length to %lld; expected at least 1",
                              (long long)axis->out);
}

static nnpar_status decode_max_unpool(np_call *call)
{
    unpool_params *params = call->params;
    const np_shape *x = &call->in[0]->shape;
    int64_t kernel[NNPAR_MAX_RANK] = {};
    int64_t strides[NNPAR_MAX_RANK] = {};
    int64_t pads[2 * NNPAR_MAX_RANK] = {};
    NP_TRY(np_require_rank(call, 0, 3, NNPAR_MAX_RANK));
    NP_TRY(read_spatial_attribute(call, "kernel_shape", 1, 1, kernel));
    NP_TRY(read_spatial_attribute(call, "strides", 1, 1, strides));
    NP_TRY(read_spatial_attribute(call, "pads", 2, 0, pads));
    if (kernel[0] == 0) {
        return NP_MALFORMED(
            call, "attribute 'kernel_shape' is missing; expected one integer per spatial axis");
    }
    params->default_shape = *x;
    for (int i = 0, spatial = x->rank - 2; i < spatial; i++) {
        np_window_axis *axis = &params->axes[i + 2];
        *axis = (np_window_axis){.in = x->dims[i + 2],
                                 .kernel = kernel[i],
                                 .stride = NP_MAX(strides[i], 1),
                                 .dilation = 1,
                                 .pad_begin = pads[i],
                                 .pad_end = pads[spatial + i]};
        NP_TRY(compute_unpooled_length(call, axis));
        params->default_shape.dims[i + 2] = axis->out;
    }
    return NNPAR_OK;
}

static const np_shape *get_default_shape(const np_call *call)
{
    return &((const unpool_params *)call->params)->default_shape;
}

static nnpar_status infer_max_unpool(np_call *call)
{
    const np_shape *x = &call->in[0]->shape;
    np_shape *y = &call->out[0].shape;
    NP_TRY(np_require_type(call, 1, NP_INTEGER));
    NP_TRY(np_require_shape(call, 1, *x));
    *y = *get_default_shape(call);
    if (!call->in[2]) {
        return NNPAR_OK;
    }
    NP_TRY(np_require_shape(call, 2, (np_shape){1, {x->rank}}));
    NP_TRY(read_shape(call, "output_shape", 2, y));
    if (y->rank > 0 &&
        (np_dims_conflict(x->dims[0], y->dims[0]) || np_dims_conflict(x->dims[1], y->dims[1]))) {
        return NP_MALFORMED(
            call, "output_shape %s must have the batch and channel dimensions of the input %s",
            NP_SHAPE_TEXT(y), NP_SHAPE_TEXT(x));
    }
    return NNPAR_OK;
}

/* Returns whether each index, as a flat index into `image`, is inside its pooling window. */
static bool are_indices_in_windows(const unpool_params *params, const nnpar_tensor *indices,
                                   const np_shape *image)
{
    for (size_t i = 0; i < indices->count; i++) {
        int64_t from = (int64_t)i;
        int64_t to = np_tensor_get_int(indices, i);
        for (int k = image->rank - 1; k >= 2; k--) {
            const np_window_axis *axis = &params->axes[k];
            int64_t length = NP_MAX(image->dims[k], 1);
            int64_t tap = to % length + axis->pad_begin - from % axis->in * axis->stride;
            if (tap < 0 || tap >= axis->kernel) {
                return false;
            }
            from /= axis->in;
            to /= length;
        }
        if (from != to) {
            return false;
        }
    }
    return true;
}

/* Converts a flat index in shape `from` to the flat index of the same coordinates in `to`. Returns
 * -1 if out of bounds. */
static int64_t remap_flat_index(int64_t index, const np_shape *from, const np_shape *to)
{
    int64_t output_index = 0;
    int64_t step = 1;
    for (int axis = from->rank - 1; axis >= 0; axis--) {
        if (index < 0 || from->dims[axis] == 0 || index % from->dims[axis] >= to->dims[axis]) {
            return -1;
        }
        output_index += index % from->dims[axis] * step;
        step *= to->dims[axis];
        index /= from->dims[axis];
    }
    return index == 0 ? output_index : -1;
}

/* MaxPool and ONNX Runtime use flat indices into `output_shape`. The specification's example uses
 * the default shape. That interpretation applies only if it alone maps every index into its window.
 */
static bool uses_default_shape_indices(const np_call *call, const nnpar_tensor *indices)
{
    return !are_indices_in_windows(call->params, indices, &call->out[0].shape) &&
           are_indices_in_windows(call->params, indices, get_default_shape(call));
}

static nnpar_status run_max_unpool(np_call *call)
{
    const nnpar_tensor *indices = call->x[1];
    nnpar_tensor *y = call->y[0];
    np_shape index_shape =
        uses_default_shape_indices(call, indices) ? *get_default_shape(call) : y->shape;
    memset(y->data, 0, np_tensor_get_byte_size(y));
    for (size_t i = 0; i < indices->count; i++) {
        int64_t index = np_tensor_get_int(indices, i);
        int64_t output_index = remap_flat_index(index, &index_shape, &y->shape);
        if (output_index < 0) {
            return NP_MALFORMED(call,
                                "index %lld of input I is out of bounds; expected the flat index "
                                "of an element of the output of shape %s",
                                (long long)index, NP_SHAPE_TEXT(&y->shape));
        }
        np_tensor_set_double(y, (size_t)output_index, np_tensor_get_double(call->x[0], i));
    }
    return NNPAR_OK;
}

static const char *describe_max_unpool_deviation(const np_call *call)
{
    const nnpar_tensor *indices = np_get_known_value(call->in[1]);
    bool known =
        indices && np_shape_is_known(&call->in[0]->shape) && np_shape_is_known(&call->out[0].shape);
    return known && uses_default_shape_indices(call, indices)
               ? "ONNX Runtime interprets the indices relative to output_shape; they are valid "
                 "only for the default shape, so nnparity uses that shape, as the specification's "
                 "example does"
               : nullptr;
}

static const np_op ops[] = {
    {"Col2Im", 3, 3, NP_FLOATING, "dilations:I pads:I strides:I", nullptr, infer_col2im, run_col2im,
     sizeof(np_window), .shape_operands = {[1] = "image_shape", [2] = "block_shape"},
     .input_roles = {[NP_STRUCTURAL_INPUT] = NP_INPUTS_FROM(1)}, .range_rule = NP_RANGE_MIXING},
    {"MaxUnpool", 2, 3, NP_FLOATING, "kernel_shape:I pads:I strides:I", decode_max_unpool,
     infer_max_unpool, run_max_unpool, sizeof(unpool_params),
     .describe_deviation = describe_max_unpool_deviation, .layout = {NP_PROPAGATE_IMAGE, 0x3},
     .shape_operands = {[2] = "output_shape"}, .range_rule = NP_RANGE_ZERO_FILL,
     .input_roles = {[NP_STRUCTURAL_INPUT] = NP_INPUTS_FROM(2)}},
};

NP_DEFINE_FAMILY(fold, ops);

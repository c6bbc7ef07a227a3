/* Implements GridSample, AffineGrid and DeformConv, which sample an image at computed coordinates.
 */
#include "kernels/grid_sample.h"
#include "kernels/elementwise.h"
#include "kernels/matmul.h"
#include "ops/params.h"

/* Opset 20 renamed the modes. Converted models can use either name. */
static nnpar_status decode_grid_sample(np_call *call)
{
    static const np_sample_mode modes[] = {NP_SAMPLE_LINEAR, NP_SAMPLE_LINEAR, NP_SAMPLE_NEAREST,
                                           NP_SAMPLE_CUBIC, NP_SAMPLE_CUBIC};
    int mode;
    int padding;
    NP_TRY(np_read_enum_attribute(call, "mode", "linear bilinear nearest cubic bicubic", &mode));
    NP_TRY(np_read_enum_attribute(call, "padding_mode", "zeros border reflection", &padding));
    *(np_sampler *)call->params = (np_sampler){modes[mode], (np_sample_padding)padding,
                                               np_get_int_attribute(call, "align_corners", 0) != 0};
    return NNPAR_OK;
}

static nnpar_status infer_grid_sample(np_call *call)
{
    np_shape *y = &call->out[0].shape;
    const np_shape *grid = &call->in[1]->shape;
    if (y->rank > 2 + NNPAR_MAX_SPATIAL) {
        return NP_UNSUPPORTED(call, "input X must have at most %d spatial axes, got %d",
                              NNPAR_MAX_SPATIAL, y->rank - 2);
    }
    NP_TRY(np_require_rank(call, 0, 3, NNPAR_MAX_RANK));
    NP_TRY(np_require_type(call, 1, NP_FLOATING));
    if (grid->rank != y->rank || np_dims_conflict(grid->dims[0], y->dims[0]) ||
        np_dims_conflict(grid->dims[y->rank - 1], y->rank - 2)) {
        return NP_MALFORMED(call,
                            "grid must have rank %d, the batch size of the input (shape %s) and a "
                            "last dimension of %d, got shape %s",
                            y->rank, NP_SHAPE_TEXT(y), y->rank - 2, NP_SHAPE_TEXT(grid));
    }
    for (int axis = 2; axis < y->rank; axis++) {
        y->dims[axis] = grid->dims[axis - 1];
    }
    return NNPAR_OK;
}

static nnpar_status run_grid_sample(np_call *call)
{
    np_run_grid_sample(call->ctx, call->params, call->x[0], call->x[1], call->y[0]);
    return NNPAR_OK;
}

static nnpar_status infer_affine_grid(np_call *call)
{
    np_list size;
    np_shape image;
    np_shape *y = &call->out[0].shape;
    NP_TRY(np_require_type(call, 1, NP_INTEGER));
    NP_TRY(np_read_required_list(call, "size", 1, &size));
    NP_TRY(np_list_to_shape(call, &size, &image));
    *y = image;
    if (!size.has_known_length) {
        return NNPAR_OK;
    }
    int spatial = image.rank - 2;
    if (spatial != 2 && spatial != 3) {
        return NP_MALFORMED(call, "input 'size' must have 4 or 5 entries, got %zu", size.count);
    }
    for (int axis = 1; axis < image.rank; axis++) {
        y->dims[axis] = axis <= spatial ? image.dims[axis + 1] : spatial;
    }
    return np_require_shape(call, 0, (np_shape){3, {image.dims[0], spatial, spatial + 1}});
}

static nnpar_status run_affine_grid(np_call *call)
{
    np_compute_affine_grid(np_get_int_attribute(call, "align_corners", 0) != 0, call->x[0],
                           call->y[0]);
    return NNPAR_OK;
}

enum {
    WEIGHTS = 1,
    OFFSETS,
    BIAS,
    MASK
};

typedef struct {
    nnpar_conv_params attributes;
    int64_t offset_groups;
    np_conv plan; /* set by the infer callback */
} deform_params;

static nnpar_status decode_deform_conv(np_call *call)
{
    deform_params *params = call->params;
    NP_TRY(np_decode_conv(call, &params->attributes));
    int64_t channels = call->in[0]->shape.dims[1];
    params->offset_groups = np_get_int_attribute(call, "offset_group", 1);
    if (params->offset_groups < 1 ||
        (np_dim_is_known(channels) && channels % params->offset_groups)) {
        return NP_MALFORMED(
            call, "offset_group=%lld must be a positive divisor of the input channel count %lld",
            (long long)params->offset_groups, (long long)channels);
    }
    return NNPAR_OK;
}

static nnpar_status infer_deform_conv(np_call *call)
{
    deform_params *params = call->params;
    const np_shape *weights = &call->in[WEIGHTS]->shape;
    NP_TRY(np_conv_plan(call->ctx, &params->attributes, false, &call->in[0]->shape, weights,
                        call->in[BIAS] ? &call->in[BIAS]->shape : nullptr, &params->plan));
    call->out[0].shape = np_window_get_output_shape(&params->plan.window);
    np_shape per_tap = call->out[0].shape;
    per_tap.dims[1] =
        np_dim_multiply(params->offset_groups, np_shape_multiply_dims(weights, 2, weights->rank));
    NP_TRY(np_require_shape(call, MASK, per_tap));
    per_tap.dims[1] = np_dim_multiply(per_tap.dims[1], params->plan.window.spatial);
    return np_require_shape(call, OFFSETS, per_tap);
}

static nnpar_status add_channel_bias(np_call *call, const nnpar_tensor *bias, nnpar_tensor *y)
{
    np_shape shape = {y->shape.rank - 1, {y->shape.dims[1], 1, 1, 1}};
    nnpar_tensor *view;
    NP_TRY(np_tensor_view(call->ctx, call->executor->buffer_pool, bias, &shape, &view));
    np_map_binary(call->ctx, call->executor->tier, &np_addition, y, view, y);
    nnpar_tensor_free(view);
    return NNPAR_OK;
}

static nnpar_status run_deform_conv(np_call *call)
{
    const deform_params *params = call->params;
    const np_window *window = &params->plan.window;
    nnpar_tensor *y = call->y[0];
    if (y->count == 0) {
        return NNPAR_OK;
    }
    const np_shape *weights = &call->x[WEIGHTS]->shape;
    int64_t groups = params->plan.group;
    int64_t depth = np_shape_multiply_dims(weights, 1, weights->rank);
    int64_t pixels = np_window_count_output_pixels(window);
    np_deformation job = {window, params->offset_groups, call->x[0], call->x[OFFSETS],
                          call->x[MASK]};
    NP_TRY(np_call_new_tensor(
        call, y->dtype, &(np_shape){4, {window->batch, groups, depth, pixels}}, &job.columns));
    np_compute_deformed_columns(call->ctx, &job);
    np_shape batch = {2, {window->batch, groups}};
    np_matmul product = {call->x[WEIGHTS],
                         job.columns,
                         y,
                         {2, {1, groups}},
                         batch,
                         batch,
                         window->out_channels / groups,
                         pixels,
                         depth,
                         .alpha = 1};
    np_matmul_run(call->ctx, call->executor->tier, &product);
    nnpar_tensor_free(job.columns);
    return call->x[BIAS] ? add_channel_bias(call, call->x[BIAS], y) : NNPAR_OK;
}

static const char *describe_affine_grid_deviation(const np_call *call)
{
    const np_shape *grid = &call->out[0].shape;
    for (int axis = 1; axis < grid->rank - 1; axis++) {
        if (grid->dims[axis] == 1 && np_get_int_attribute(call, "align_corners", 0)) {
            return "with align_corners, ONNX Runtime uses a different coordinate for an axis of "
                   "length 1; nnparity uses -1, as the ONNX reference implementation does";
        }
    }
    return nullptr;
}

#define GRID_SAMPLE                                                                               \
    "GridSample", 2, 2, NP_FLOATING, "align_corners:i mode:s padding_mode:s", decode_grid_sample, \
        infer_grid_sample, run_grid_sample, sizeof(np_sampler)

static const np_op ops[] = {
    {"AffineGrid", 2, 2, NP_FLOATING, "align_corners:i", nullptr, infer_affine_grid,
     run_affine_grid, .describe_deviation = describe_affine_grid_deviation,
     .shape_operands = {[1] = "size"}, .input_roles = {[NP_STRUCTURAL_INPUT] = NP_INPUTS_FROM(1)},
     .range_rule = NP_RANGE_MIXING},
    {"DeformConv", 3, 5, NP_FLOATING,
     "dilations:I group:i kernel_shape:I offset_group:i pads:I strides:I", decode_deform_conv,
     infer_deform_conv, run_deform_conv, sizeof(deform_params), NP_WEIGHTED_LAYER, NP_ALL_INPUTS,
     .layout = {NP_PROPAGATE_IMAGE, 1}, .input_roles = {[NP_KERNEL_INPUT] = 1 << 1},
     .range_rule = NP_RANGE_MIXING},
    {GRID_SAMPLE, .layout = {NP_PROPAGATE_IMAGE, 1}, .range_rule = NP_RANGE_MIXING},
    {GRID_SAMPLE, .domain = "com.microsoft", .range_rule = NP_RANGE_MIXING},
};

NP_DEFINE_FAMILY(sample, ops);

/* Implements windowed pooling. The global pooling operators are in reduce.c. */
#include "kernels/pool.h"
#include "ops/decomposition.h"

#include <math.h>

static nnpar_status decode_pool(np_call *call)
{
    np_pool_params *params = call->params;
    params->ceil_mode = np_get_int_attribute(call, "ceil_mode", 0) != 0;
    params->pool = (np_pool){
        .kind = *(const np_pool_kind *)call->op->detail,
        .count_padding = np_get_int_attribute(call, "count_include_pad", 0) != 0,
        .column_major_indices = np_get_int_attribute(call, "storage_order", 0) != 0,
        .power = (double)np_get_int_attribute(call, "p", 2),
    };
    np_list kernel;
    NP_TRY(np_decode_spatial_list(call, "kernel_shape", 1, &kernel));
    if (kernel.count == 0) {
        return NP_MALFORMED(
            call, "attribute 'kernel_shape' is missing; expected one integer per spatial axis");
    }
    for (size_t i = 0; i < kernel.count; i++) {
        NP_TRY(np_list_get_dim(call, &kernel, i, &params->kernel[i]));
    }
    return np_decode_window(call, &params->window);
}

static nnpar_status infer_pool(np_call *call)
{
    np_pool_params *params = call->params;
    np_window *window = &params->pool.window;
    NP_TRY(np_window_init(call->ctx, &params->window, &call->in[0]->shape, params->kernel, window));
    NP_TRY(np_shape_check(
        call->ctx, &(np_shape){3, {params->kernel[0], params->kernel[1], params->kernel[2]}}));
    NP_TRY(np_window_infer_output(call->ctx, params->window.auto_pad, params->ceil_mode, window));
    call->out[0].shape = np_window_get_output_shape(window);
    if (call->node->output_count > 1) {
        call->out[1] = (np_value_info){.dtype = NNPAR_INT64, .shape = call->out[0].shape};
    }
    return NNPAR_OK;
}

static nnpar_status run_pool(np_call *call)
{
    np_pool *pool = &((np_pool_params *)call->params)->pool;
    pool->x = call->x[0];
    pool->y = call->y[0];
    pool->indices = call->node->output_count > 1 && call->y[1] ? call->y[1]->data : nullptr;
    return np_pool_run(call->ctx, call->executor->tier, pool);
}

static bool has_padding_only_window(const np_window_axis *axis)
{
    for (int64_t start = -axis->pad_begin, o = 0; o < axis->out; o++, start += axis->stride) {
        np_span taps = np_clip_span((np_span){0, axis->kernel}, axis->dilation, start, axis->in);
        if (taps.begin == taps.end) {
            return true;
        }
    }
    return false;
}

static const char *describe_axis_deviation(const np_call *call, const np_window_axis *axis)
{
    const np_pool_params *params = call->params;
    nnpar_auto_pad auto_pad = params->window.auto_pad;
    bool is_same_padding = auto_pad == NNPAR_PAD_SAME_UPPER || auto_pad == NNPAR_PAD_SAME_LOWER;
    int64_t effective_kernel = np_get_dilated_kernel_size(axis);
    int64_t uncovered_length = axis->pad_begin + axis->in + axis->pad_end -
                               (axis->out - 1) * axis->stride - effective_kernel;
    if (is_same_padding && effective_kernel > axis->kernel) {
        return "ONNX Runtime ignores the dilation when it computes SAME padding; nnparity follows "
               "the specification, which includes it";
    }
    if (is_same_padding && uncovered_length >= 2) {
        return NP_NEGATIVE_PAD_DEVIATION;
    }
    if (auto_pad == NNPAR_PAD_VALID && params->ceil_mode && uncovered_length > 0 &&
        axis->out * axis->stride < axis->in) {
        return "with VALID padding and ceil_mode, ONNX Runtime adds a partial window; nnparity "
               "follows the specification, which takes whole windows only";
    }
    if (params->pool.kind == NP_POOL_MAX && has_padding_only_window(axis)) {
        return "a window contains only padding, for which the specification defines no maximum; "
               "ONNX Runtime returns the lowest finite value, and nnparity -Inf at index -1";
    }
    return nullptr;
}

static const char *describe_pool_deviation(const np_call *call)
{
    const np_pool *pool = &((const np_pool_params *)call->params)->pool;
    for (int i = 0; i < NNPAR_MAX_SPATIAL; i++) {
        const np_window_axis *axis = &pool->window.axes[i];
        const char *deviation =
            np_dim_is_known(axis->in) ? describe_axis_deviation(call, axis) : nullptr;
        if (deviation) {
            return deviation;
        }
    }
    return pool->kind == NP_POOL_MAX && np_input_contains(call, NAN) ? NP_NAN_DEVIATION : nullptr;
}

static nnpar_status decode_full_window_average(np_call *call)
{
    np_pool *pool = &((np_pool_params *)call->params)->pool;
    NP_TRY(decode_pool(call));
    pool->count_overhang = pool->count_padding;
    return NNPAR_OK;
}

const np_op np_full_window_average = {"AveragePool",
                                      1,
                                      1,
                                      NP_FLOATING,
                                      "",
                                      decode_full_window_average,
                                      infer_pool,
                                      run_pool,
                                      sizeof(np_pool_params),
                                      .detail = &(const np_pool_kind){NP_POOL_AVERAGE},
                                      .describe_deviation = describe_pool_deviation};

#define POOL(type, types, attributes, kind, extra)                                            \
    type, 1, 1, types,                                                                        \
        "auto_pad:s ceil_mode:i dilations:I kernel_shape:I pads:I strides:I " attributes,     \
        decode_pool, infer_pool, run_pool, sizeof(np_pool_params), .extra_outputs = (extra),  \
        .describe_deviation = describe_pool_deviation, .detail = &(const np_pool_kind){kind}, \
        .layout = {NP_PROPAGATE_IMAGE, 1, .native = true}

static const np_op ops[] = {
    {POOL("AveragePool", NP_FLOATING, "count_include_pad:i", NP_POOL_AVERAGE, 0),
     .flags = NP_WINDOW_POOL | NP_HOMOGENEOUS | NP_RESAMPLES_PER_CHANNEL,
     .range_rule = NP_RANGE_MEAN},
    {POOL("LpPool", NP_FLOATING, "p:i", NP_POOL_NORM, 0), .flags = NP_WINDOW_POOL,
     .range_rule = NP_RANGE_NORM},
    {POOL("MaxPool", NP_NUMERIC, "storage_order:i", NP_POOL_MAX, 1),
     .flags = NP_WINDOW_POOL | NP_PRESERVES_STEP | NP_HOMOGENEOUS | NP_RESAMPLES_PER_CHANNEL,
     .range_rule = NP_RANGE_COPY},
};

NP_DEFINE_FAMILY(pool, ops);

/* Implements Conv and ConvTranspose. */
#include "ops/params.h"

static nnpar_status check_kernel_shape(np_call *call)
{
    const np_shape *weights = &call->in[1]->shape;
    np_list kernel;
    NP_TRY(np_decode_spatial_list(call, "kernel_shape", 1, &kernel));
    for (int i = 0; i < (int)kernel.count && i + 2 < weights->rank; i++) {
        if (np_dim_is_known(weights->dims[i + 2]) && kernel.ints[i] != weights->dims[i + 2]) {
            return NP_MALFORMED(
                call, "kernel_shape[%d] must be %lld for weights of shape %s, got %lld", i,
                (long long)weights->dims[i + 2], NP_SHAPE_TEXT(weights), (long long)kernel.ints[i]);
        }
    }
    return NNPAR_OK;
}

nnpar_status np_decode_conv(np_call *call, nnpar_conv_params *params)
{
    params->group = np_get_int_attribute(call, "group", 1);
    if (params->group < 1) {
        return NP_MALFORMED(call, "attribute 'group' must be positive, got %lld",
                            (long long)params->group);
    }
    NP_TRY(np_decode_window(call, &params->window));
    return check_kernel_shape(call);
}

static nnpar_status decode_conv(np_call *call)
{
    return np_decode_conv(call, call->params);
}

static nnpar_status decode_conv_transpose(np_call *call)
{
    nnpar_conv_params *params = call->params;
    NP_TRY(decode_conv(call));
    np_list list;
    NP_TRY(np_decode_spatial_list(call, "output_padding", 1, &list));
    for (size_t i = 0; i < list.count; i++) {
        params->output_padding[i] = list.ints[i];
    }
    /* Some exporters include the batch and channel dimensions in output_shape. */
    size_t rank = (size_t)call->in[0]->shape.rank;
    NP_TRY(np_read_list_operand(call, "output_shape", NP_NO_INPUT, &list));
    if (list.count != rank) {
        NP_TRY(np_decode_spatial_list(call, "output_shape", 1, &list));
    }
    for (size_t i = 0; list.count > 0 && i < rank - 2; i++) {
        params->output_shape[i] = list.ints[list.count - (rank - 2) + i];
    }
    return NNPAR_OK;
}

nnpar_status np_plan_conv_call(const np_call *call, np_conv *conv)
{
    bool transposed = call->op->decode == decode_conv_transpose;
    const np_shape *bias = call->in[2] ? &call->in[2]->shape : nullptr;
    NP_TRY(np_conv_plan(call->ctx, call->params, transposed, &call->in[0]->shape,
                        &call->in[1]->shape, bias, conv));
    conv->x = call->x[0] ? call->x[0]->data : nullptr;
    conv->weights = call->x[1] ? call->x[1]->data : nullptr;
    conv->bias = call->x[2] ? call->x[2]->data : nullptr;
    conv->allows_winograd = !call->executor->needs_exact_sums && !call->executor->preserves_ties;
    return NNPAR_OK;
}

static nnpar_status infer_conv(np_call *call)
{
    np_conv conv;
    NP_TRY(np_plan_conv_call(call, &conv));
    call->out[0].shape = np_window_get_output_shape(&conv.window);
    return NNPAR_OK;
}

static nnpar_status run_conv(np_call *call)
{
    np_conv conv;
    NP_TRY(np_plan_conv_call(call, &conv));
    conv.y = call->y[0]->data;
    return np_conv_run(call->ctx, call->executor->tier, &conv);
}

static const char *describe_conv_deviation(const np_call *call)
{
    nnpar_auto_pad auto_pad = ((const nnpar_conv_params *)call->params)->window.auto_pad;
    np_conv conv;
    if ((auto_pad != NNPAR_PAD_SAME_UPPER && auto_pad != NNPAR_PAD_SAME_LOWER) ||
        np_plan_conv_call(call, &conv) != NNPAR_OK) {
        return nullptr;
    }
    for (int i = 0; i < NNPAR_MAX_SPATIAL; i++) {
        const np_window_axis *axis = &conv.window.axes[i];
        if (!np_dim_is_known(axis->in) || !np_dim_is_known(axis->kernel)) {
            continue;
        }
        int64_t covered_length = (axis->out - 1) * axis->stride + np_get_dilated_kernel_size(axis);
        if (axis->in - covered_length >= 3) {
            return NP_NEGATIVE_PAD_DEVIATION;
        }
    }
    return nullptr;
}

static const char *describe_conv_transpose_deviation(const np_call *call)
{
    const nnpar_conv_params *params = call->params;
    np_conv conv;
    if (np_plan_conv_call(call, &conv) != NNPAR_OK) {
        return nullptr;
    }
    for (int i = 0; i < conv.window.spatial; i++) {
        const np_window_axis *axis = &conv.window.axes[NNPAR_MAX_SPATIAL - conv.window.spatial + i];
        if (!np_dim_is_known(axis->in) || !np_dim_is_known(axis->kernel)) {
            continue;
        }
        int64_t covered_length = (axis->in - 1) * axis->stride + np_get_dilated_kernel_size(axis);
        if (!params->output_shape[i] && axis->out > covered_length + params->output_padding[i]) {
            return "with SAME padding and a kernel shorter than the stride, ONNX Runtime ends the "
                   "output at the last tap; nnparity follows the specification, where its length "
                   "is the input's times the stride";
        }
    }
    return nullptr;
}

static const np_op ops[] = {
    {"Conv", 2, 3, NP_SINGLE, NP_CONV_ATTRIBUTES, decode_conv, infer_conv, run_conv,
     sizeof(nnpar_conv_params), NP_CONVOLUTION | NP_WEIGHTED_LAYER, NP_ALL_INPUTS,
     .describe_deviation = describe_conv_deviation,
     .layout = {NP_PROPAGATE_IMAGE, 1, .native = true}, .range_rule = NP_RANGE_CONTRACTION,
     .input_roles = {[NP_KERNEL_INPUT] = 1 << 1, [NP_BIAS_INPUT] = 1 << 2}},
    {"ConvTranspose", 2, 3, NP_SINGLE, NP_CONV_ATTRIBUTES " output_padding:I output_shape:I",
     decode_conv_transpose, infer_conv, run_conv, sizeof(nnpar_conv_params),
     NP_CONVOLUTION | NP_WEIGHTED_LAYER, NP_ALL_INPUTS,
     .describe_deviation = describe_conv_transpose_deviation,
     .layout = {NP_PROPAGATE_IMAGE, 1, .native = true}, .range_rule = NP_RANGE_CONTRACTION,
     .input_roles = {[NP_KERNEL_INPUT] = 1 << 1, [NP_BIAS_INPUT] = 1 << 2}},
};

NP_DEFINE_FAMILY(conv, ops);

/*
 * A backend whose convolutions run on XNNPACK's int8 kernels.
 *
 *     cc -shared -fPIC xnnpack.c $(pkg-config --cflags nnparity) -lXNNPACK -lm -o xnnpack.so
 *     nnparity compare model.onnx --input x.npy --backend xnnpack.so --calib samples/
 *
 * Activations are asymmetric, and weights have a scale for each output channel. Nodes other than
 * Conv and Relu are not accepted, and run in float32.
 */
#include <nnparity/backend.h>

#include <xnnpack.h>

#include <math.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    float scale;
    int8_t zero_point;
} encoding;

/* Two-element arrays are {height, width}. */
typedef struct {
    xnn_operator_t op;
    encoding input;
    encoding output;
    size_t output_channels;
    uint32_t window[2];
    uint32_t strides[2];
    uint32_t dilations[2];
    uint32_t pads[4]; /* top, left, bottom, right */
} convolution;

static bool has_op_type(const nnpar_node *node, const char *op_type)
{
    return strcmp(nnpar_node_op_type(node), op_type) == 0 && !nnpar_node_domain(node)[0];
}

static bool is_constant_or_absent(const nnpar_value *value)
{
    return !value || nnpar_value_initializer(value);
}

static bool is_supported_convolution(const nnpar_node *node)
{
    if (!node || !has_op_type(node, "Conv")) {
        return false;
    }
    const nnpar_tensor *weights = nnpar_value_initializer(nnpar_node_input(node, 1));
    const nnpar_attribute *auto_pad = nnpar_node_find_attribute(node, "auto_pad");
    return weights && nnpar_tensor_rank(weights) == 4 &&
           nnpar_tensor_dtype(weights) == NNPAR_FLOAT32 &&
           is_constant_or_absent(nnpar_node_input(node, 2)) &&
           (!auto_pad || strcmp(nnpar_attribute_string(auto_pad, 0, NULL), "NOTSET") == 0);
}

static int accept_node(void *user, const nnpar_node *node, int *result)
{
    (void)user;
    *result = is_supported_convolution(
        has_op_type(node, "Relu") ? nnpar_value_producer(nnpar_node_input(node, 0)) : node);
    return 0;
}

/* The Relu's output range starts at zero, so saturation in the convolution implements it. */
static int can_fuse_nodes(void *user, const nnpar_node *producer, const nnpar_node *consumer,
                          int *result)
{
    (void)user;
    *result = has_op_type(producer, "Conv") && has_op_type(consumer, "Relu");
    return 0;
}

static int choose_activation_qparams(void *user, const nnpar_activation *activation,
                                     nnpar_grid *grid)
{
    (void)user;
    double lowest = fmin(activation->lowest, 0);
    double range = fmax(activation->highest, 0) - lowest;
    grid->count = 1;
    grid->lowest = INT8_MIN;
    grid->highest = INT8_MAX;
    grid->scales[0] = range > 0 ? (float)(range / UINT8_MAX) : 1;
    grid->zero_points[0] = INT8_MIN + (int32_t)lround(-lowest / grid->scales[0]);
    return 0;
}

/* The lower bound keeps the bias of an all-zero channel within 32 bits. */
static float compute_weight_scale(const float *values, size_t count)
{
    float max_abs = 1e-3F;
    for (size_t i = 0; i < count; i++) {
        max_abs = fmaxf(max_abs, fabsf(values[i]));
    }
    return max_abs / INT8_MAX;
}

static int quantize_weights(void *user, const nnpar_weights *weights, nnpar_grid *grid,
                            float *values)
{
    (void)user;
    const nnpar_grid *weight_qparams = weights->weight_grid; /* set if this is the bias */
    grid->count = weights->channel_count;
    grid->highest = weight_qparams ? 1 << 30 : INT8_MAX;
    grid->lowest = -grid->highest;
    for (size_t c = 0; c < grid->count; c++) {
        size_t length = nnpar_tensor_count(weights->tensor) / grid->count;
        grid->scales[c] = weight_qparams
                              ? weights->input_grid->scales[0] * weight_qparams->scales[c]
                              : compute_weight_scale(values + c * length, length);
        grid->zero_points[c] = 0;
    }
    return 0;
}

static void read_ints_attribute(const nnpar_node *node, const char *name, uint32_t default_value,
                                size_t count, uint32_t *out)
{
    const nnpar_attribute *attribute = nnpar_node_find_attribute(node, name);
    for (size_t i = 0; i < count; i++) {
        out[i] = attribute && i < nnpar_attribute_count(attribute)
                     ? (uint32_t)nnpar_attribute_ints(attribute)[i]
                     : default_value;
    }
}

static encoding get_encoding(const nnpar_grid *grid)
{
    return (encoding){grid->scales[0], (int8_t)grid->zero_points[0]};
}

/* Quantizes `x`, whose values are exactly representable, and transposes it from CHW to HWC. */
static void quantize_to_hwc(const float *x, size_t channel_count, size_t pixel_count,
                            encoding qparams, int8_t *quantized)
{
    for (size_t c = 0; c < channel_count; c++) {
        for (size_t p = 0; p < pixel_count; p++) {
            quantized[p * channel_count + c] =
                (int8_t)(lroundf(x[c * pixel_count + p] / qparams.scale) + qparams.zero_point);
        }
    }
}

static void dequantize_to_chw(const int8_t *quantized, size_t channel_count, size_t pixel_count,
                              encoding qparams, float *y)
{
    for (size_t c = 0; c < channel_count; c++) {
        for (size_t p = 0; p < pixel_count; p++) {
            y[c * pixel_count + p] =
                (float)(quantized[p * channel_count + c] - qparams.zero_point) * qparams.scale;
        }
    }
}

static bool create_xnn_operator(const nnpar_kernel_setup *setup, int8_t *filters, int32_t *bias,
                                convolution *conv)
{
    const float *weights = nnpar_tensor_data(setup->constants[1]);
    const float *scales = setup->input_grids[1]->scales;
    size_t depth = (size_t)nnpar_tensor_dims(setup->constants[1])[1];
    size_t area = (size_t)conv->window[0] * conv->window[1];
    for (size_t c = 0; c < conv->output_channels; c++) {
        quantize_to_hwc(weights + c * depth * area, depth, area, (encoding){scales[c], 0},
                        filters + c * depth * area);
    }
    for (size_t c = 0; nnpar_node_input(setup->node, 2) && c < conv->output_channels; c++) {
        const float *values = nnpar_tensor_data(setup->constants[2]);
        bias[c] = (int32_t)lroundf(values[c] / setup->input_grids[2]->scales[c]);
    }
    uint32_t groups;
    read_ints_attribute(setup->node, "group", 1, 1, &groups);
    return xnn_create_convolution2d_nhwc_qc8(
               conv->pads[0], conv->pads[3], conv->pads[2], conv->pads[1], conv->window[0],
               conv->window[1], conv->strides[0], conv->strides[1], conv->dilations[0],
               conv->dilations[1], groups, depth, conv->output_channels / groups, depth * groups,
               conv->output_channels, conv->input.zero_point, conv->input.scale, scales, filters,
               bias, conv->output.zero_point, conv->output.scale, INT8_MIN, INT8_MAX, 0,
               &conv->op) == xnn_status_success;
}

static int prepare_kernel(void *user, const nnpar_kernel_setup *setup, void **kernel)
{
    (void)user;
    if (!has_op_type(setup->node, "Conv")) {
        return 0;
    }
    const int64_t *dims = nnpar_tensor_dims(setup->constants[1]);
    convolution *conv = malloc(sizeof *conv);
    int8_t *filters = malloc(nnpar_tensor_count(setup->constants[1]));
    int32_t *bias = calloc((size_t)dims[0], sizeof *bias);
    bool created = conv && filters && bias;
    if (created) {
        *conv = (convolution){.input = get_encoding(setup->input_grids[0]),
                              .output = get_encoding(setup->output_grid),
                              .output_channels = (size_t)dims[0],
                              .window = {(uint32_t)dims[2], (uint32_t)dims[3]}};
        read_ints_attribute(setup->node, "strides", 1, 2, conv->strides);
        read_ints_attribute(setup->node, "dilations", 1, 2, conv->dilations);
        read_ints_attribute(setup->node, "pads", 0, 4, conv->pads);
        created = create_xnn_operator(setup, filters, bias, conv);
    }
    free(filters);
    free(bias);
    if (!created) {
        free(conv);
        return 1;
    }
    *kernel = conv;
    return 0;
}

static int64_t compute_output_length(const convolution *conv, size_t axis, int64_t input_length)
{
    int64_t dilated_window = (int64_t)(conv->window[axis] - 1) * conv->dilations[axis] + 1;
    return (input_length + conv->pads[axis] + conv->pads[axis + 2] - dilated_window) /
               conv->strides[axis] +
           1;
}

/* `input_dims` and `output_dims` are the dimensions of `x` and `y`. */
static bool run_convolution(const convolution *conv, const int64_t *input_dims, const float *x,
                            const int64_t *output_dims, float *y)
{
    size_t channel_count = (size_t)input_dims[1];
    size_t pixels_in = (size_t)(input_dims[2] * input_dims[3]);
    size_t pixels_out = (size_t)(output_dims[2] * output_dims[3]);
    int8_t *source = calloc(channel_count * pixels_in + XNN_EXTRA_BYTES, 1);
    int8_t *result = calloc(conv->output_channels, pixels_out);
    bool succeeded =
        source && result &&
        xnn_setup_convolution2d_nhwc_qc8(conv->op, 1, (size_t)input_dims[2], (size_t)input_dims[3],
                                         source, result, NULL) == xnn_status_success;
    for (size_t n = 0; succeeded && n < (size_t)input_dims[0]; n++) {
        quantize_to_hwc(x + n * channel_count * pixels_in, channel_count, pixels_in, conv->input,
                        source);
        succeeded = xnn_run_operator(conv->op, NULL) == xnn_status_success;
        dequantize_to_chw(result, conv->output_channels, pixels_out, conv->output,
                          y + n * conv->output_channels * pixels_out);
    }
    free(source);
    free(result);
    return succeeded;
}

static int run_kernel(void *user, void *kernel, nnpar_context *ctx, const nnpar_node *node,
                      const nnpar_tensor *const *inputs, nnpar_tensor **outputs)
{
    (void)user;
    (void)node;
    const convolution *conv = kernel;
    const int64_t *input_dims = nnpar_tensor_dims(inputs[0]);
    int64_t output_dims[] = {input_dims[0], (int64_t)conv->output_channels,
                             compute_output_length(conv, 0, input_dims[2]),
                             compute_output_length(conv, 1, input_dims[3])};
    void *y;
    if (nnpar_memory_new(
            ctx, (size_t)(output_dims[0] * output_dims[1] * output_dims[2] * output_dims[3]),
            sizeof(float), &y)) {
        return 1;
    }
    if (!run_convolution(conv, input_dims, nnpar_tensor_data(inputs[0]), output_dims, y)) {
        nnpar_memory_free(y);
        nnpar_context_set_message(ctx, "XNNPACK could not run the convolution");
        return 1;
    }
    return nnpar_tensor_wrap(ctx, NNPAR_FLOAT32, 4, output_dims, y, nnpar_memory_free, y,
                             &outputs[0]) != NNPAR_OK;
}

static void release_kernel(void *user, void *kernel)
{
    (void)user;
    xnn_delete_operator(((convolution *)kernel)->op);
    free(kernel);
}

nnpar_backend_entry_function nnpar_backend_entry;

const nnpar_backend_ops *nnpar_backend_entry(void)
{
    static const nnpar_backend_ops ops = {
        .size = sizeof ops,
        .name = "xnnpack",
        .description = "XNNPACK's int8 convolutions",
        .accepts = accept_node,
        .fuses = can_fuse_nodes,
        .choose_grid = choose_activation_qparams,
        .quantize_weights = quantize_weights,
        .prepare = prepare_kernel,
        .run = run_kernel,
        .release = release_kernel,
    };
    return xnn_initialize(NULL) == xnn_status_success ? &ops : NULL;
}

/*
 * A backend for a fixed-point device: every tensor is signed, and its scale is a power of two.
 *
 *     cc -shared -fPIC fixed_point.c $(pkg-config --cflags nnparity) -lm -o fixed_point.so
 *     nnparity quantize model.onnx --calib samples/ --backend fixed_point.so
 *
 * It defines only the quantization parameters. The library computes the layers.
 */
#include <nnparity/backend.h>

#include <math.h>
#include <string.h>

/* Selects the smallest power-of-two scale whose range covers `max_abs`. */
static void set_power_of_two_scale(double max_abs, int bits, nnpar_grid *grid)
{
    grid->count = 1;
    grid->highest = bits == 16 ? INT16_MAX : INT8_MAX;
    grid->lowest = -grid->highest - 1;
    grid->scales[0] = max_abs > 0 ? (float)exp2(ceil(log2(max_abs / grid->highest))) : 1;
    grid->zero_points[0] = 0;
}

static int choose_activation_qparams(void *user, const nnpar_activation *activation,
                                     nnpar_grid *grid)
{
    (void)user;
    set_power_of_two_scale(fmax(activation->highest, -activation->lowest), activation->bits, grid);
    return 0;
}

static int quantize_weights(void *user, const nnpar_weights *weights, nnpar_grid *grid,
                            float *values)
{
    (void)user;
    float max_abs = 0;
    for (size_t i = 0; i < nnpar_tensor_count(weights->tensor); i++) {
        max_abs = fmaxf(max_abs, fabsf(values[i]));
    }
    int is_bias = weights->weight_grid != NULL;
    set_power_of_two_scale(max_abs, is_bias ? 16 : weights->bits, grid);
    return 0;
}

/* The device applies Relu to a convolution's accumulator before requantizing it. */
static int can_fuse_nodes(void *user, const nnpar_node *producer, const nnpar_node *consumer,
                          int *result)
{
    (void)user;
    *result = strcmp(nnpar_node_op_type(producer), "Conv") == 0 &&
              strcmp(nnpar_node_op_type(consumer), "Relu") == 0;
    return 0;
}

#ifdef __cplusplus
extern "C" nnpar_backend_entry_function nnpar_backend_entry;
#else
nnpar_backend_entry_function nnpar_backend_entry;
#endif

const nnpar_backend_ops *nnpar_backend_entry(void)
{
    static nnpar_backend_ops ops;
    ops.size = sizeof ops;
    ops.name = "fixed_point";
    ops.description = "8 bits, with scales that are powers of two";
    ops.fuses = can_fuse_nodes;
    ops.choose_grid = choose_activation_qparams;
    ops.quantize_weights = quantize_weights;
    return &ops;
}

/*
 * Backends: a toolchain's quantization scheme and, optionally, its kernels.
 *
 * Create a backend from an nnpar_backend_ops, or open a built-in one. The library then simulates
 * the device. Tensors stay float32 between nodes, fake-quantized with the backend's parameters.
 *
 * For each model, the library calls
 *   1. `accepts` for each node;
 *   2. `fuses` and `shares_scale` for the tensors of accepted nodes;
 *   3. `choose_grid` for each tensor on a boundary between fused layers;
 *   4. `quantize_weights` for the weights, and then the bias, of convolutions and matrix products;
 *   5. `prepare` for each accepted node, before it first runs;
 *   6. `run` and `round_trip`, for each sample.
 * A search for causes or repairs repeats steps 3 to 6 with other ranges, bit widths or graphs.
 *
 * Every callback is optional, runs on the calling thread, and returns 0 on success. Any other value
 * fails the library call with NNPAR_CALLBACK_FAILED and a message that names the callback and the
 * node. Unless stated otherwise, arguments are borrowed for the duration of the callback.
 */
#ifndef NNPARITY_BACKEND_H
#define NNPARITY_BACKEND_H

#include <nnparity/compare.h>
#include <nnparity/graph.h>
#include <nnparity/statistics.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct nnpar_backend nnpar_backend;

/*
 * Quantization parameters: real value = (q - zero_point) * scale, for integer q in [`lowest`,
 * `highest`]. The library allocates the arrays with one entry per channel. `count` is initially 0,
 * which leaves the tensor unquantized; set it to 1 or to the channel count.
 */
typedef struct nnpar_grid {
    size_t size;
    size_t count;
    int32_t lowest;
    int32_t highest;
    float *scales;
    int32_t *zero_points;
    int axis; /* channel axis; set by the library */
} nnpar_grid;

/* A tensor between layers, or several that share a scale. */
typedef struct nnpar_activation {
    size_t size;
    const nnpar_value *value;
    int bits;      /* 0 for the default bit width; 16 if higher precision is requested */
    double lowest; /* the calibrated range */
    double highest;
    size_t channel_count; /* 0 if per-channel scales are not possible */
    const float *channel_lowest;
    const float *channel_highest;
} nnpar_activation;

typedef struct nnpar_weights {
    size_t size;
    const nnpar_node *node;
    const nnpar_tensor *tensor; /* float32, in ONNX layout */
    int bits;                   /* as for an activation */
    size_t channel_count;       /* output channel count, along nnpar_grid.axis */
    const nnpar_grid *input_grid;
    const nnpar_grid *weight_grid; /* NULL for the weights themselves; set for their bias */
} nnpar_weights;

/* The arrays have one entry per node input. An unquantized tensor's nnpar_grid has `count` 0. */
typedef struct nnpar_kernel_setup {
    size_t size;
    const nnpar_node *node;
    const nnpar_tensor *const *constants; /* fake-quantized; NULL if not constant */
    const nnpar_grid *const *input_grids;
    const nnpar_grid *output_grid; /* of the output of the enclosing fused layer */
} nnpar_kernel_setup;

typedef struct nnpar_backend_ops {
    size_t size;
    void *user;
    /* Called once: when the last object that uses the backend is freed, or when creation fails. */
    void (*destroy)(void *user);
    const char *name;
    const char *description;       /* one line, shown in reports */
    nnpar_calibration calibration; /* default method; the caller may override it */
    double percentile;

    /* A node that is not accepted runs in float32, as on the host CPU. `*result` is initially 1. */
    int (*accepts)(void *user, const nnpar_node *node, int *result);
    /* A tensor is not quantized if its producer fuses with all of its consumers. `*result` is
     * initially 0. */
    int (*fuses)(void *user, const nnpar_node *producer, const nnpar_node *consumer, int *result);
    /* Whether `input` and the outputs share quantization parameters. `*result` is initially 0. */
    int (*shares_scale)(void *user, const nnpar_node *node, size_t input, int *result);

    /* Chooses an activation's quantization parameters. If set, the backend needs calibration. */
    int (*choose_grid)(void *user, const nnpar_activation *activation, nnpar_grid *grid);
    /* `values` is a modifiable copy of the tensor's data. The library then fake-quantizes it if
     * `grid->count` is nonzero. */
    int (*quantize_weights)(void *user, const nnpar_weights *weights, nnpar_grid *grid,
                            float *values);
    /* Writes the quantized and dequantized `x` to `y`, which has the same element count. The
     * default rounds to nearest, ties to even. */
    int (*round_trip)(void *user, const nnpar_value *value, const nnpar_grid *grid,
                      const nnpar_tensor *x, float *y);

    /* Leave `*kernel` NULL to have the library compute the node. If this callback is NULL, `run`
     * is called for every accepted node, with a NULL kernel. */
    int (*prepare)(void *user, const nnpar_kernel_setup *setup, void **kernel);
    /* Like nnpar_operator.run. Inputs are fake-quantized; the library quantizes the outputs. */
    int (*run)(void *user, void *kernel, nnpar_context *ctx, const nnpar_node *node,
               const nnpar_tensor *const *inputs, nnpar_tensor **outputs);
    void (*release)(void *user, void *kernel);
} nnpar_backend_ops;

/* `ops` and its strings are copied. Threads may share a backend if its callbacks allow it. */
NNPAR_API nnpar_status nnpar_backend_new(nnpar_context *ctx, const nnpar_backend_ops *ops,
                                         nnpar_backend **out);

/*
 * Opens a built-in backend: "fp16", "bf16" or "tf32"; "tidl" or "hailo", which only approximate the
 * vendors' tools; "int8" or "int16", which are symmetric and per-tensor; weights and activations
 * such as "w8a16"; or weights alone such as "w8". Options follow after commas: "truncate",
 * "dynamic" and, for integers, "asymmetric" or "symmetric" activations, "per-channel" or
 * "per-tensor" weights, and "power-of-two" scales. See docs/backends.md.
 */
NNPAR_API nnpar_status nnpar_backend_open(nnpar_context *ctx, const char *name,
                                          nnpar_backend **out);

NNPAR_API void nnpar_backend_free(nnpar_backend *backend);
NNPAR_API const char *nnpar_backend_name(const nnpar_backend *backend);
/* Returns "" if the backend has no description. */
NNPAR_API const char *nnpar_backend_description(const nnpar_backend *backend);
NNPAR_API int nnpar_backend_needs_calibration(const nnpar_backend *backend);

/* A backend with its calibration. */
typedef struct nnpar_device {
    size_t size;
    const nnpar_backend *backend;
    const nnpar_statistics *statistics; /* of the same model; NULL if the backend needs none */
    nnpar_calibration calibration;
    double percentile;
} nnpar_device;

/* Like nnpar_compare(), with the backend as the target. Each feed is one sample of the same graph.
 * Each backend kernel is also run on exact inputs, and its error must be within one scale unit. */
NNPAR_API nnpar_status nnpar_compare_backend(nnpar_context *ctx, const nnpar_feed *const *feeds,
                                             size_t count, const nnpar_device *device,
                                             const nnpar_compare_options *options,
                                             nnpar_comparison **out);

/* Exports the model with the backend's quantization parameters and weights in QuantizeLinear and
 * DequantizeLinear nodes. Upgrades the opset if required, and rejects a node whose semantics might
 * change in the upgrade. */
NNPAR_API nnpar_status nnpar_pass_qdq(nnpar_context *ctx, const nnpar_graph *graph,
                                      const nnpar_device *device, nnpar_graph **out);

/* The function that a shared object exports as "nnpar_backend_entry" for `nnparity --backend`. The
 * vtable must stay valid while the object is loaded. Returns NULL on failure. */
typedef const nnpar_backend_ops *nnpar_backend_entry_function(void);

#ifdef __cplusplus
}
#endif

#endif

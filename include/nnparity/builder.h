/*
 * Builds a graph of ONNX operators in memory, for example from a toolchain's IR.
 *
 * Add inputs, constants, nodes and outputs in any order; names connect them. The _set_ calls
 * apply to the node that was added last. Strings and arrays are copied; tensors and graphs are
 * retained. After a failed call, the builder can only be freed.
 *
 * The caller owns the graph, which outlives the builder. A builder is not thread-safe.
 */
#ifndef NNPARITY_BUILDER_H
#define NNPARITY_BUILDER_H

#include <nnparity/graph.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct nnpar_builder nnpar_builder;

/* `opset` is the opset version of the default ONNX domain. */
NNPAR_API nnpar_status nnpar_builder_new(nnpar_context *ctx, const char *name, int64_t opset,
                                         nnpar_builder **out);
NNPAR_API void nnpar_builder_free(nnpar_builder *builder);

/* A negative dimension is dynamic. `dim_names`, and each of its entries, may be NULL; dynamic
 * dimensions that share a name are equal. */
NNPAR_API nnpar_status nnpar_builder_add_input(nnpar_context *ctx, nnpar_builder *builder,
                                               const char *name, nnpar_dtype dtype, size_t rank,
                                               const int64_t *dims, const char *const *dim_names);
NNPAR_API nnpar_status nnpar_builder_add_constant(nnpar_context *ctx, nnpar_builder *builder,
                                                  const char *name, const nnpar_tensor *tensor);
NNPAR_API nnpar_status nnpar_builder_add_output(nnpar_context *ctx, nnpar_builder *builder,
                                                const char *name);

/* `name` may be NULL. A NULL entry in `inputs` or `outputs` omits an optional one. */
NNPAR_API nnpar_status nnpar_builder_add_node(nnpar_context *ctx, nnpar_builder *builder,
                                              const char *op_type, const char *name,
                                              const char *const *inputs, size_t input_count,
                                              const char *const *outputs, size_t output_count);

/* Sets the node's domain, and imports that domain at `opset`. */
NNPAR_API nnpar_status nnpar_builder_set_domain(nnpar_context *ctx, nnpar_builder *builder,
                                                const char *domain, int64_t opset);
NNPAR_API nnpar_status nnpar_builder_set_int(nnpar_context *ctx, nnpar_builder *builder,
                                             const char *attribute, int64_t value);
NNPAR_API nnpar_status nnpar_builder_set_float(nnpar_context *ctx, nnpar_builder *builder,
                                               const char *attribute, float value);
NNPAR_API nnpar_status nnpar_builder_set_string(nnpar_context *ctx, nnpar_builder *builder,
                                                const char *attribute, const char *value);
NNPAR_API nnpar_status nnpar_builder_set_ints(nnpar_context *ctx, nnpar_builder *builder,
                                              const char *attribute, const int64_t *values,
                                              size_t count);
NNPAR_API nnpar_status nnpar_builder_set_floats(nnpar_context *ctx, nnpar_builder *builder,
                                                const char *attribute, const float *values,
                                                size_t count);
NNPAR_API nnpar_status nnpar_builder_set_strings(nnpar_context *ctx, nnpar_builder *builder,
                                                 const char *attribute, const char *const *values,
                                                 size_t count);
NNPAR_API nnpar_status nnpar_builder_set_tensor(nnpar_context *ctx, nnpar_builder *builder,
                                                const char *attribute, const nnpar_tensor *value);
/* `value` comes from nnpar_builder_finish_subgraph(). */
NNPAR_API nnpar_status nnpar_builder_set_graph(nnpar_context *ctx, nnpar_builder *builder,
                                               const char *attribute, const nnpar_graph *value);

/* Checks that every name is defined once and that there is no cycle, and transfers ownership of the
 * graph. Operators are validated later, when they are run. The builder must still be freed. */
NNPAR_API nnpar_status nnpar_builder_finish(nnpar_context *ctx, nnpar_builder *builder,
                                            nnpar_graph **out);

/* Like nnpar_builder_finish(), but undefined names refer to the enclosing graph. */
NNPAR_API nnpar_status nnpar_builder_finish_subgraph(nnpar_context *ctx, nnpar_builder *builder,
                                                     nnpar_graph **out);

#ifdef __cplusplus
}
#endif

#endif

/* Graph construction. Names are copied. After a failure, the caller must free the graph. */
#ifndef NP_GRAPH_EDIT_H
#define NP_GRAPH_EDIT_H

#include "graph/graph.h"

nnpar_status np_graph_new(nnpar_context *ctx, const char *name, nnpar_graph **out);

nnpar_status np_graph_add_opset(nnpar_context *ctx, nnpar_graph *graph, const char *domain,
                                int64_t version);

/* `declared` is copied, except for its `original`, which must be in the graph's arena. */
nnpar_status np_graph_add_input(nnpar_context *ctx, nnpar_graph *graph, const char *name,
                                const np_declaration *declared);
nnpar_status np_graph_add_output(nnpar_context *ctx, nnpar_graph *graph, const char *name,
                                 const np_declaration *declared);

/* Retains `tensor`, which is NULL if `dtype` is not a supported tensor dtype. */
nnpar_status np_graph_add_initializer(nnpar_context *ctx, nnpar_graph *graph, const char *name,
                                      const nnpar_tensor *tensor, nnpar_dtype dtype,
                                      nnpar_value **out);

/* A NULL or empty name omits an optional input or output. */
typedef struct np_node_spec {
    const char *op_type;
    const char *name;
    const char *domain;
    const char *const *inputs;
    size_t input_count;
    const char *const *outputs;
    size_t output_count;
} np_node_spec;

nnpar_status np_graph_add_node(nnpar_context *ctx, nnpar_graph *graph, const np_node_spec *spec,
                               nnpar_node **out);

/* Adds an attribute and copies `count` values into it: int64_t, float or np_bytes, depending on
 * `type`. For a tensor or graph attribute, `values` is that object or NULL, and is retained. */
nnpar_status np_node_add_attribute(nnpar_context *ctx, nnpar_graph *graph, nnpar_node *node,
                                   const char *name, nnpar_attribute_type type, const void *values,
                                   size_t count);

/* Copies `attribute`, which may belong to another graph, to `node` as `name`. */
nnpar_status np_node_copy_attribute(nnpar_context *ctx, nnpar_graph *graph, nnpar_node *node,
                                    const char *name, const nnpar_attribute *attribute);

nnpar_status np_graph_copy_bytes(nnpar_context *ctx, nnpar_graph *graph, const void *data,
                                 size_t size, np_bytes *out);

/* Sorts the nodes topologically, lists each value's consumers, and checks that all are defined. */
nnpar_status np_graph_finish(nnpar_context *ctx, nnpar_graph *graph, bool may_capture);

#endif

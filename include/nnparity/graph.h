/*
 * Loads and saves ONNX models, and inspects their nodes, attributes and values.
 *
 * A graph preserves all fields of its file, and loads even if it has unsupported operators. Nodes
 * are in topological order. Returned pointers are borrowed from the graph. An out-of-range index or
 * an unknown name returns NULL. Absent names are "".
 *
 * Threads may share a graph. Feeds, sessions and results retain their graph.
 */
#ifndef NNPARITY_GRAPH_H
#define NNPARITY_GRAPH_H

#include <nnparity/tensor.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct nnpar_graph nnpar_graph;
typedef struct nnpar_node nnpar_node;
typedef struct nnpar_value nnpar_value;
typedef struct nnpar_attribute nnpar_attribute;

/* Values match ONNX's AttributeType. Other types are preserved, but have no accessors. */
typedef enum nnpar_attribute_type {
    NNPAR_ATTRIBUTE_FLOAT = 1,
    NNPAR_ATTRIBUTE_INT = 2,
    NNPAR_ATTRIBUTE_STRING = 3,
    NNPAR_ATTRIBUTE_TENSOR = 4,
    NNPAR_ATTRIBUTE_GRAPH = 5,
    NNPAR_ATTRIBUTE_FLOATS = 6,
    NNPAR_ATTRIBUTE_INTS = 7,
    NNPAR_ATTRIBUTE_STRINGS = 8
} nnpar_attribute_type;

/* External data is read from the model's directory. */
NNPAR_API nnpar_status nnpar_graph_load(nnpar_context *ctx, const char *path, nnpar_graph **out);

/* `bytes` is not needed after the call. External data is read from `data_directory`; if that is
 * NULL, a model with external data is rejected. */
NNPAR_API nnpar_status nnpar_graph_parse(nnpar_context *ctx, const void *bytes, size_t size,
                                         const char *data_directory, nnpar_graph **out);

typedef struct nnpar_save_options {
    size_t size;
    /* A model larger than this many bytes stores its weights in "<path>.data". 0 means 2 GiB, the
     * maximum size of an ONNX file. */
    uint64_t external_above;
} nnpar_save_options;

/* Writes a graph as an ONNX model, atomically. `options` may be NULL.
 *
 * All fields of the source file are preserved. Outputs without a type get the inferred type.
 * Channels-last nodes (see passes.h) call model-local functions, so other runtimes can run them. */
NNPAR_API nnpar_status nnpar_graph_save(nnpar_context *ctx, const nnpar_graph *graph,
                                        const char *path, const nnpar_save_options *options);

/* Serializes to memory, with embedded weights. Release `*out` with nnpar_memory_free(). */
NNPAR_API nnpar_status nnpar_graph_serialize(nnpar_context *ctx, const nnpar_graph *graph,
                                             size_t *size, void **out);

NNPAR_API void nnpar_graph_free(nnpar_graph *graph);

NNPAR_API const char *nnpar_graph_name(const nnpar_graph *graph);
/* Returns the imported opset version of `domain` ("" for the default domain), or 0. */
NNPAR_API int64_t nnpar_graph_opset(const nnpar_graph *graph, const char *domain);

/* The inputs that must be fed. One that has an initializer is a constant, and isn't listed. */
NNPAR_API size_t nnpar_graph_input_count(const nnpar_graph *graph);
NNPAR_API const nnpar_value *nnpar_graph_input(const nnpar_graph *graph, size_t index);
NNPAR_API size_t nnpar_graph_output_count(const nnpar_graph *graph);
NNPAR_API const nnpar_value *nnpar_graph_output(const nnpar_graph *graph, size_t index);
NNPAR_API size_t nnpar_graph_node_count(const nnpar_graph *graph);
NNPAR_API const nnpar_node *nnpar_graph_node(const nnpar_graph *graph, size_t index);
NNPAR_API size_t nnpar_graph_value_count(const nnpar_graph *graph);
NNPAR_API const nnpar_value *nnpar_graph_value(const nnpar_graph *graph, size_t index);
NNPAR_API const nnpar_value *nnpar_graph_find_value(const nnpar_graph *graph, const char *name);

/* Node names may be empty or repeated. Value names are unique, so use them to identify layers. */
NNPAR_API const char *nnpar_node_name(const nnpar_node *node);
NNPAR_API const char *nnpar_node_op_type(const nnpar_node *node);
NNPAR_API const char *nnpar_node_domain(const nnpar_node *node);
/* An optional input or output that is omitted is NULL. */
NNPAR_API size_t nnpar_node_input_count(const nnpar_node *node);
NNPAR_API const nnpar_value *nnpar_node_input(const nnpar_node *node, size_t index);
NNPAR_API size_t nnpar_node_output_count(const nnpar_node *node);
NNPAR_API const nnpar_value *nnpar_node_output(const nnpar_node *node, size_t index);
NNPAR_API size_t nnpar_node_attribute_count(const nnpar_node *node);
NNPAR_API const nnpar_attribute *nnpar_node_attribute(const nnpar_node *node, size_t index);
NNPAR_API const nnpar_attribute *nnpar_node_find_attribute(const nnpar_node *node,
                                                           const char *name);

/* A scalar attribute is read as a list of length 1. An accessor of the wrong type returns NULL. */
NNPAR_API const char *nnpar_attribute_name(const nnpar_attribute *attribute);
NNPAR_API nnpar_attribute_type nnpar_attribute_kind(const nnpar_attribute *attribute);
NNPAR_API size_t nnpar_attribute_count(const nnpar_attribute *attribute);
NNPAR_API const int64_t *nnpar_attribute_ints(const nnpar_attribute *attribute);
NNPAR_API const float *nnpar_attribute_floats(const nnpar_attribute *attribute);
/* The string is NUL-terminated, but may contain NULs. `length`, unless NULL, receives its size. */
NNPAR_API const char *nnpar_attribute_string(const nnpar_attribute *attribute, size_t index,
                                             size_t *length);
NNPAR_API const nnpar_tensor *nnpar_attribute_tensor(const nnpar_attribute *attribute);
NNPAR_API const nnpar_graph *nnpar_attribute_graph(const nnpar_attribute *attribute);

/* For a value's type and shape, see shapes.h. */
NNPAR_API const char *nnpar_value_name(const nnpar_value *value);
/* NULL for an input or an initializer. */
NNPAR_API const nnpar_node *nnpar_value_producer(const nnpar_value *value);
/* A node that reads the value twice is listed twice. */
NNPAR_API size_t nnpar_value_consumer_count(const nnpar_value *value);
NNPAR_API const nnpar_node *nnpar_value_consumer(const nnpar_value *value, size_t index);
/* NULL unless the value has an initializer. */
NNPAR_API const nnpar_tensor *nnpar_value_initializer(const nnpar_value *value);

#ifdef __cplusplus
}
#endif

#endif

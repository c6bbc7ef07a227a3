/* Converts a GraphProto to a graph. */
#ifndef NP_ONNX_IMPORT_H
#define NP_ONNX_IMPORT_H

#include "onnx/protobuf.h"

/* The expanded size of one function call, including nested calls. */
typedef struct np_expansion {
    uint64_t nodes;
    uint64_t bytes; /* 0 until it is measured */
    bool is_open;   /* measurement in progress; detects recursion */
} np_expansion;

typedef struct np_functions {
    const ProtobufCBinaryData *bytes;
    np_expansion *sizes;
    uint64_t expanded; /* total bytes of the expanded calls */
    np_name_table index;
    np_arena arena;
} np_functions;

typedef struct np_importer {
    nnpar_context *ctx;
    const np_file_origin *origin;
    NpOnnx__Opset *const *opsets;
    size_t opset_count;
    size_t depth;
    uint64_t *node_count; /* running total over all graphs */
    np_functions *functions;
    NpOnnx__Function *function; /* the function being imported, or NULL */
    const nnpar_node *caller;   /* the node that calls `function` */
    const nnpar_node *defaults; /* default attributes of `function` */
} np_importer;

/* Moves the tensor data out of `message`. The caller frees `*out`, even on failure. */
nnpar_status np_import_graph(np_importer *importer, NpOnnx__Graph *message, nnpar_graph **out);

nnpar_status np_import_node(np_importer *importer, nnpar_graph *graph, NpOnnx__Node *message);

nnpar_status np_import_attribute(np_importer *importer, nnpar_graph *graph, nnpar_node *node,
                                 const NpOnnx__Attribute *message);

/* The names of dimensions are borrowed from the message. */
nnpar_status np_import_declaration(nnpar_context *ctx, const NpOnnx__ValueInfo *info,
                                   np_declaration *declared);

/* Creates the importer for a nested graph, and checks the nesting limit. */
nnpar_status np_create_nested_importer(const np_importer *importer, np_importer *inner);

/* `functions` must be zero-initialized, and cleared even on failure. */
nnpar_status np_index_functions(nnpar_context *ctx, const NpOnnx__Model *model,
                                np_functions *functions);
void np_functions_clear(np_functions *functions);

/* Export defines channels-last operators as functions such as "MaxPool" or "MaxPool_2". Returns the
 * length of the op_type prefix of such a `name`, otherwise 0. */
size_t np_get_native_op_type_length(const char *domain, const char *name);

nnpar_status np_unpack_function(nnpar_context *ctx, const ProtobufCBinaryData *bytes,
                                NpOnnx__Function **out);

/* `*index` is NP_NONE if such a node calls no function. */
nnpar_status np_find_function(const np_importer *importer, const char *domain, const char *name,
                              const char *overload, size_t *index);

/* Checks a function call against the resource limits before it is expanded. */
nnpar_status np_check_call_limits(const np_importer *importer, size_t index);

/* Checks one more reference to a graph attribute against the limits. `graph` may be NULL. */
nnpar_status np_check_shared_graph_limits(const np_importer *importer, const nnpar_graph *graph);

/* Sets `node->function` if the node calls a function. */
nnpar_status np_import_function(np_importer *importer, nnpar_node *node);

/* Whether `name` is a function input that the calling node omits. */
bool np_is_omitted_input(const np_importer *importer, const char *name);

#endif

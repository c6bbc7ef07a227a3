/*
 * A fault hypothesis as plain data: the ONNX nodes that replace its node.
 *
 * An input or output hypothesis replaces an Identity node on that tensor. A tensor is identified by
 * a name that a helper returned, or by the name of any tensor of the model.
 *
 * Added nodes have the signatures of opset 18, where axes, pads and bounds are inputs. They are
 * lowered to the model's opset when the edit is applied. A copy of the node has the model's opset.
 *
 * Errors are sticky: after the first one, helpers return placeholders. Strings and arrays are
 * copied, and tensors are retained.
 */
#ifndef NP_FAULTS_GRAPH_EDIT_H
#define NP_FAULTS_GRAPH_EDIT_H

#include "faults/hypothesis.h"

typedef struct np_edit_node {
    const char *op_type;
    const char **inputs; /* NULL if omitted */
    size_t input_count;
    const char **outputs; /* NULL if omitted */
    size_t output_count;
    nnpar_attribute *attributes;
    size_t attribute_count;
    bool is_copy; /* has the domain and opset of the replaced node; `op_type` may be changed */
} np_edit_node;

typedef struct np_edit_constant {
    const char *name;
    nnpar_tensor *tensor;
} np_edit_constant;

struct np_graph_edit {
    const np_call *call; /* prepared and unmodified; `x` holds the reference's input tensors */
    const np_fault_hypothesis *hypothesis;
    const char **inputs;  /* the names of the node's inputs */
    const char **outputs; /* the replacement of each output; np_edit_copy_node() sets them all */
    /* Output 0 under the hypothesis, for its shape. */
    const nnpar_tensor *replayed;
    int64_t opset;     /* of the model */
    int64_t min_opset; /* that the added nodes and attributes require */
    nnpar_status status;

    np_arena arena;
    np_edit_node **nodes; /* in topological order */
    size_t node_count;
    np_edit_constant *constants;
    size_t constant_count;
    np_tensor_list tensors;
    size_t name_count;
    np_edit_node placeholder_node;
    const char *placeholder_name;
};

/* Starts an empty edit of the node of `call`. Call np_edit_clear() even after an error. */
void np_edit_begin(const np_call *call, const np_fault_hypothesis *hypothesis, np_graph_edit *edit);
void np_edit_clear(np_graph_edit *edit);

/* Returns whether a helper generated `name`. Such a name is unique only within its edit. */
bool np_is_edit_local_name(const char *name);

/* Returns a number below the edit's `name_count` that identifies a generated name. */
size_t np_get_edit_local_index(const char *name);

/* Records `status` unless an earlier error exists. Returns true if no error is recorded. */
bool np_edit_check(np_graph_edit *edit, nnpar_status status);

/* These return zeroed memory that the edit owns, or NULL after an error. */
void *np_edit_allocate(np_graph_edit *edit, size_t count, size_t size);
nnpar_tensor *np_edit_create_tensor(np_graph_edit *edit, nnpar_dtype dtype, const np_shape *shape);

/* Each adds a constant and returns its name. np_edit_add_ints() creates a 1-D int64 tensor. */
const char *np_edit_add_constant(np_graph_edit *edit, const nnpar_tensor *tensor);
const char *np_edit_add_values(np_graph_edit *edit, nnpar_dtype dtype, const np_shape *shape,
                               const double *values);
const char *np_edit_add_scalar(np_graph_edit *edit, nnpar_dtype dtype, double value);
const char *np_edit_add_ints(np_graph_edit *edit, const int64_t *values, size_t count);

/* Adds the replaced node, with its attributes and inputs, and with new output names. */
np_edit_node *np_edit_copy_node(np_graph_edit *edit);

/* Adds a node of the default domain with one output. */
np_edit_node *np_edit_add_node(np_graph_edit *edit, const char *op_type, const char *const *inputs,
                               size_t count);

#define NP_EDIT_ADD_NODE(edit, op_type, ...)                       \
    np_edit_add_node(edit, op_type, (const char *[]){__VA_ARGS__}, \
                     NP_COUNT(((const char *[]){__VA_ARGS__})))

/* Adds a node without attributes, and returns the name of its output. */
#define NP_EDIT_APPLY(edit, op_type, ...) (NP_EDIT_ADD_NODE(edit, op_type, __VA_ARGS__)->outputs[0])

/* Sets input `index`, growing the list if necessary. A NULL `name` omits it. */
void np_edit_set_input(np_graph_edit *edit, np_edit_node *node, size_t index, const char *name);

/* Each replaces the attribute if the node has it. */
void np_edit_set_attribute(np_graph_edit *edit, np_edit_node *node,
                           const nnpar_attribute *attribute);
void np_edit_set_int(np_graph_edit *edit, np_edit_node *node, const char *name, int64_t value);
void np_edit_set_ints(np_graph_edit *edit, np_edit_node *node, const char *name,
                      const int64_t *values, size_t count);
void np_edit_set_float(np_graph_edit *edit, np_edit_node *node, const char *name, float value);
void np_edit_set_string(np_graph_edit *edit, np_edit_node *node, const char *name,
                        const char *value);
void np_edit_remove_attribute(np_edit_node *node, const char *name);

/* Each adds the nodes of one operation on `x`, and returns the name of the result. */
const char *np_edit_add_cast(np_graph_edit *edit, const char *x, nnpar_dtype dtype);
const char *np_edit_add_reshape(np_graph_edit *edit, const char *x, const np_shape *shape);
const char *np_edit_add_transpose(np_graph_edit *edit, const char *x, const np_permutation *order);
const char *np_edit_add_gather(np_graph_edit *edit, const char *x, int axis, const int64_t *indices,
                               size_t count);

/* Element i of the result, which has `shape`, is the element of `x` at flat index `indices[i]`. */
const char *np_edit_add_index_map(np_graph_edit *edit, const char *x, const np_shape *shape,
                                  const int64_t *indices);

#endif

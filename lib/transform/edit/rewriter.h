/*
 * Builds a new graph from a source graph; the base of every pass.
 *
 * Tensors are identified by name. A source name denotes the same tensor in the pending graph
 * unless the pass remaps it, and source initializers are available implicitly. Nodes may be
 * added in any order. Dead nodes are eliminated at the end.
 *
 * Errors are sticky: after the first one, calls return placeholders, so only the status of
 * np_rewriter_finish() must be checked. String arguments must stay valid until that call.
 */
#ifndef NP_TRANSFORM_EDIT_REWRITER_H
#define NP_TRANSFORM_EDIT_REWRITER_H

#include "core/name_table.h"
#include "graph/lineage.h"

static constexpr size_t NP_PLACEHOLDER_INPUT_COUNT = 8;

/* A mutable node of the pending graph. Its fields may be set directly. */
typedef struct np_pending_node {
    const nnpar_node *source; /* may be NULL */
    const char *op_type;
    const char *name;
    const char *domain;
    const char **inputs; /* NULL if omitted; np_set_node_input() grows the array */
    size_t input_count;
    const char **outputs;
    size_t output_count;
    nnpar_attribute *attributes;
    size_t attribute_count;
    bool is_copy; /* inherits the function, captures and unknown fields of `source` */
    bool is_live;
} np_pending_node;

typedef struct np_pending_io {
    const char *name;
    np_declaration declared;
} np_pending_io;

/* The symbol table entry of a tensor name. */
typedef struct np_pending_value {
    const char *name;
    const nnpar_value *source;
    const np_permutation *order;
    np_pending_node *producer;
    nnpar_tensor *constant;
    struct np_pending_value *alias_target;
    const char *final_name;
    size_t read_count; /* by live nodes */
    bool is_pinned;    /* a graph output or a subgraph references this name */
    bool is_input;
    bool is_live;
} np_pending_value;

typedef struct np_rewriter {
    nnpar_context *ctx;
    const nnpar_graph *source;
    int64_t opset; /* of the default domain */
    nnpar_status status;
    np_arena arena;
    /* Initialized from the source graph. A pass may edit the inputs and outputs, or set their count
     * to 0 and append new ones.
     */
    np_pending_io *inputs;
    size_t input_count;
    np_pending_io *outputs;
    size_t output_count;
    bool drops_unused_inputs;
    bool is_anonymous; /* omits the source's metadata, initializer extras and unknown fields */

    np_pending_node **nodes;
    size_t node_count;
    np_pending_value **values;
    size_t value_count;
    np_name_table value_names;
    np_name_table node_names;
    np_name_table name_counters; /* the next numeric suffix for each base name */
    nnpar_tensor **owned_tensors;
    size_t owned_tensor_count;
    nnpar_note *notes;
    size_t note_count;
    np_metadata_entry *metadata;
    size_t metadata_count;
    np_pending_node placeholder_node;
    np_pending_value placeholder_value;
    const char *placeholder_names[NP_PLACEHOLDER_INPUT_COUNT];
} np_rewriter;

void np_rewriter_begin(nnpar_context *ctx, const nnpar_graph *source, np_rewriter *rw);

/* Builds the graph unless an error was recorded. Always releases the rewriter. */
nnpar_status np_rewriter_finish(np_rewriter *rw, nnpar_graph **out);

/* Records `status` unless an earlier error exists. Returns true if no error is recorded. */
bool np_rewriter_check(np_rewriter *rw, nnpar_status status);

/* The results are owned by the rewriter. After an error they are NULL and "". */
void *np_rewriter_alloc(np_rewriter *rw, size_t count, size_t size);
const char *np_rewriter_format(np_rewriter *rw, const char *format, ...) NP_PRINTF(2);

/* Returns an uninitialized tensor owned by the rewriter, or NULL after an error. */
nnpar_tensor *np_rewriter_create_tensor(np_rewriter *rw, nnpar_dtype dtype, const np_shape *shape);

np_pending_value *np_rewriter_get_value(np_rewriter *rw, const char *name);

/* Returns "<stem>_<suffix>", with a number appended if the model already uses that name. */
const char *np_make_unique_name(np_rewriter *rw, const char *stem, const char *suffix);

/* Records that `name` equals `source` (NULL for none) permuted by `order` (NULL for identity). */
void np_map_value(np_rewriter *rw, const char *name, const nnpar_value *source,
                  const np_permutation *order);

/* Makes the undefined `name` an alias of `existing`. If a graph output or a subgraph references it,
 * the tensor is renamed or an Identity is added. */
void np_add_alias(np_rewriter *rw, const char *name, const char *existing);

/* Defines `name` as a constant of the tensor's nominal dtype. May replace a source initializer. */
void np_define_constant(np_rewriter *rw, const char *name, const nnpar_tensor *tensor);

/* Each adds a constant and returns its generated name. The last two create 1-D tensors. */
const char *np_add_constant(np_rewriter *rw, const char *stem, const nnpar_tensor *tensor);
const char *np_add_scalar(np_rewriter *rw, const char *stem, nnpar_dtype dtype, double value);
const char *np_add_ints(np_rewriter *rw, const char *stem, const int64_t *values, size_t count);
const char *np_add_floats(np_rewriter *rw, const char *stem, const float *values, size_t count);

void np_add_input(np_rewriter *rw, const char *name, const np_declaration *declared);
void np_add_output(np_rewriter *rw, const char *name, const np_declaration *declared);

/* A NULL value removes the key. */
void np_set_metadata(np_rewriter *rw, const char *key, const char *value);

void np_add_note(np_rewriter *rw, nnpar_note_kind kind, const nnpar_node *node, const char *format,
                 ...) NP_PRINTF(4);

/* Implemented in pending_graph.c. */

np_pending_node *np_copy_node(np_rewriter *rw, const nnpar_node *node);

/* Adds a single-output node of the default domain, with unique names derived from `stem`. */
np_pending_node *np_add_node(np_rewriter *rw, const char *op_type, const char *stem,
                             const char *const *inputs, size_t count);

#define NP_ADD_NODE(rw, op_type, stem, ...)                       \
    np_add_node(rw, op_type, stem, (const char *[]){__VA_ARGS__}, \
                NP_COUNT(((const char *[]){__VA_ARGS__})))

/* Sets input `index`, growing the input list if necessary. */
void np_set_node_input(np_rewriter *rw, np_pending_node *pending, size_t index, const char *name);

/* Each replaces the attribute if the node has it. */
void np_set_int_attribute(np_rewriter *rw, np_pending_node *pending, const char *name,
                          int64_t value);
void np_set_float_attribute(np_rewriter *rw, np_pending_node *pending, const char *name,
                            float value);
void np_set_string_attribute(np_rewriter *rw, np_pending_node *pending, const char *name,
                             const char *value);
void np_set_ints_attribute(np_rewriter *rw, np_pending_node *pending, const char *name,
                           const int64_t *values, size_t count);
void np_set_floats_attribute(np_rewriter *rw, np_pending_node *pending, const char *name,
                             const float *values, size_t count);
const nnpar_attribute *np_find_pending_attribute(const np_pending_node *pending, const char *name);
void np_remove_attribute(np_pending_node *pending, const char *name);

/* Sets the attribute `name` before opset `since`, and the input at index `input` from then on. */
void np_set_ints_attribute_or_input(np_rewriter *rw, np_pending_node *pending, const char *name,
                                    size_t input, int64_t since, const int64_t *values,
                                    size_t count);

np_pending_node *np_add_transpose(np_rewriter *rw, const char *stem, const char *x,
                                  const np_permutation *order);

/* Whether np_add_reshape() can encode `shape`: at most one unknown dimension, and none of size 0.
 */
bool np_can_encode_shape(const np_shape *shape);
np_pending_node *np_add_reshape(np_rewriter *rw, const char *stem, const char *x,
                                const np_shape *shape);

#endif

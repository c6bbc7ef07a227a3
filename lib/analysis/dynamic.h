/* Traces dynamic shapes to their source, and finds the cut that excludes them. */
#ifndef NP_ANALYSIS_DYNAMIC_H
#define NP_ANALYSIS_DYNAMIC_H

#include "analysis/shape_inference.h"

/* Returns the operand name, such as "repeats", if the input's data determines the output shape;
 * otherwise NULL. */
const char *np_get_shape_operand_name(const nnpar_node *node, size_t input);

/* Like np_get_shape_operand_name(), but only if the data is unknown until run time. */
const char *np_get_dynamic_operand_name(const np_analysis *analysis, const nnpar_node *node,
                                        size_t input);

typedef enum np_dynamic_kind {
    NP_DYNAMIC_INPUT_DIM,  /* `axis` of the input `value`; -1 if its rank is unknown */
    NP_DYNAMIC_INPUT_DATA, /* the data of the input `value` */
    NP_DYNAMIC_NODE_SHAPE, /* the shape of node output `value` is data-dependent */
    NP_DYNAMIC_NODE_DATA,  /* the elements of node output `value` are data-dependent */
    NP_DYNAMIC_UNINFERRED  /* inference failed for the producer of `value` */
} np_dynamic_kind;

typedef struct np_dynamic_source {
    np_dynamic_kind kind;
    const nnpar_value *value;
    int axis;
} np_dynamic_source;

/* Finds one reason why the data of `value` is unknown. A data dependency takes precedence over an
 * input dimension, because fixing the dimension would not remove it. */
np_dynamic_source np_trace_dynamic_source(const np_analysis *analysis, const nnpar_value *value);

/* Appends a phrase, such as "/NonZero, the size of whose output depends on the data". */
void np_append_dynamic_source(np_text *text, const np_dynamic_source *source);

/* Sets `excluded`, by node index, where a shape or shape operand is data-dependent. */
void np_mark_dynamic_nodes(const np_analysis *analysis, bool *excluded);

/* Extends `excluded` to all downstream nodes, and stores the outputs of the remaining graph in
 * `ends`, which needs a capacity of value_count. Returns their count. */
size_t np_find_cut_outputs(const np_analysis *analysis, bool *excluded, const nnpar_value **ends);

/* Returns the producer's name if it identifies only `end`, otherwise the tensor's name. */
const char *np_get_cut_output_name(const nnpar_graph *graph, const nnpar_value *end);

#endif

/* Reads the value_info of intermediate tensors. It may be stale, so it is used only where inference
 * fails. */
#ifndef NP_ONNX_VALUE_INFO_H
#define NP_ONNX_VALUE_INFO_H

#include "graph/graph.h"

/* Returns the intermediate value for the entry `name`, or NULL if a pass removed it, permuted it or
 * made it a graph input or output. */
const nnpar_value *np_find_value_info_target(const nnpar_graph *graph, const char *name);

/* Sets `by_value` for each value with an entry. Dimension names are allocated in `arena`. */
nnpar_status np_read_value_info(nnpar_context *ctx, const nnpar_graph *graph, np_arena *arena,
                                np_declaration *by_value);

#endif

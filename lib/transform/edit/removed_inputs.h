/* Finds the graph inputs that a pass removed, including initializers listed as inputs. */
#ifndef NP_TRANSFORM_EDIT_REMOVED_INPUTS_H
#define NP_TRANSFORM_EDIT_REMOVED_INPUTS_H

#include "graph/graph.h"

/* The listed inputs of `before` that `after` doesn't list. `*out` is allocated in `arena`. */
nnpar_status np_find_removed_inputs(nnpar_context *ctx, np_arena *arena, const nnpar_graph *before,
                                    const nnpar_graph *after, const nnpar_value ***out,
                                    size_t *count);

/* Adds one NNPAR_NOTE_PORT if `graph` lacks any input of its source. */
nnpar_status np_note_removed_inputs(nnpar_context *ctx, nnpar_graph *graph);

#endif

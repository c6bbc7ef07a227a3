/* Rewrites a model to satisfy the rules of a target profile. */
#ifndef NP_JOBS_CONVERT_RETARGET_H
#define NP_JOBS_CONVERT_RETARGET_H

#include "targets/rule_check.h"

/* Sets a dynamic batch size to 1, folds constants, limits the opset, and rewrites until the cost
 * stops decreasing. Adds an NNPAR_NOTE_LEFT for each remaining error and warning. */
nnpar_status np_retarget_graph(nnpar_context *ctx, const nnpar_graph *graph,
                               const nnpar_profile *profile, bool allows_approximate,
                               size_t *remaining_error_count, nnpar_graph **out);

/* Sets batch size 1 for each input whose only dynamic axis is 0. Returns true if any was set. */
bool np_assume_single_batch(nnpar_feed *feed);

/* Maps each node of `graph` to the node of `ancestor` that it derives from, or to NULL. */
nnpar_status np_trace_nodes(nnpar_context *ctx, np_arena *arena, const nnpar_graph *graph,
                            const nnpar_graph *ancestor, const nnpar_node ***out);

#endif

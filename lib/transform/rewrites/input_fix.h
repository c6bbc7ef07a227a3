/* Compensates an input preprocessing fault: changes the model to accept what the target is fed. */
#ifndef NP_TRANSFORM_REWRITES_INPUT_FIX_H
#define NP_TRANSFORM_REWRITES_INPUT_FIX_H

#include "graph/graph.h"

/* `cause` is an input.* kind, and `parameters` is the report's `cause.parameters` (see
 * faults/input_transform.h). Returns NNPAR_UNSUPPORTED if the transform is not invertible.
 * np_verify_equivalence() applies the transform to the result's input, even after further passes.
 */
nnpar_status np_compensate_input_transform(nnpar_context *ctx, const nnpar_graph *graph,
                                           const char *input, const char *cause,
                                           const double *parameters, size_t count,
                                           nnpar_graph **out);

#endif

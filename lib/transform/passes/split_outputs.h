/* Moves the concatenation of an output to the host CPU, so that each part is quantized separately.
 */
#ifndef NP_TRANSFORM_PASSES_SPLIT_OUTPUTS_H
#define NP_TRANSFORM_PASSES_SPLIT_OUTPUTS_H

#include "graph/graph.h"

/* Sets `is_assembly`, indexed by node, for nodes that only assemble `output`, or any output if that
 * is NULL: Concats and data movement on their results. */
void np_mark_output_assembly_nodes(const nnpar_graph *graph, const nnpar_value *output,
                                   bool *is_assembly);

/* Cuts the graph before the marked nodes. `remainder` computes the outputs from those of `part`. */
nnpar_status np_pass_split_outputs(nnpar_context *ctx, const nnpar_graph *graph,
                                   const bool *is_assembly, nnpar_graph **part,
                                   nnpar_graph **remainder);

#endif

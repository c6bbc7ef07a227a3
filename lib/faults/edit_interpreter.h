/* Runs the nodes that a hypothesis emits, so that its replay and its fault model have one source.
 */
#ifndef NP_FAULTS_EDIT_INTERPRETER_H
#define NP_FAULTS_EDIT_INTERPRETER_H

#include "faults/graph_edit.h"

/* Computes output 0. `emit` may read only the call's inputs, and may not copy the node. */
nnpar_status np_interpret_edit(np_patched_call *patched, np_emit_callback *emit);

/* The `run` callback that interprets the hypothesis's own `emit` callback. */
np_hypothesis_callback np_run_emitted_nodes;

/* The `emit` callback of a hypothesis that a fault model leaves out. */
np_emit_callback np_decline_emit;

#endif

/* Declares the subgraph helpers shared by If, Loop, Scan and SequenceMap. */
#ifndef NP_OPS_CONTROL_SUBGRAPHS_H
#define NP_OPS_CONTROL_SUBGRAPHS_H

#include "core/sequence.h"
#include "ops/operands.h"

/* Reads graph attribute `name` and validates its input and output counts. */
nnpar_status np_read_subgraph_attribute(const np_call *call, const char *name, size_t input_count,
                                        size_t output_count, const nnpar_graph **body);

/* Returns value info compatible with both `a` and `b`, without a tensor. Dimensions that differ
 * become `unknown`. */
np_value_info np_merge_value_infos(const np_value_info *a, const np_value_info *b, int64_t unknown);

/* Reads a single-element bool tensor. */
nnpar_status np_read_condition(const np_call *call, const nnpar_tensor *tensor, bool *condition);

/* Iteration state of a loop body. The body's inputs are per-iteration values and loop-carried
 * values. Its outputs are the loop-carried values, followed by the scan outputs. */
typedef struct np_loop_state {
    const nnpar_graph *body;
    nnpar_tensor **inputs;
    nnpar_tensor **outputs;
    size_t first_carried; /* index into `inputs` */
    size_t carried_count;
    np_tensor_list *scan_outputs;
    size_t scan_output_count;
    uint64_t iteration_count;
} np_loop_state;

/* The caller sets `body`, `first_carried` and `carried_count`, and must clear the state even on
 * failure. */
nnpar_status np_loop_state_init(np_call *call, np_loop_state *loop);
nnpar_status np_loop_run_iteration(np_call *call, np_loop_state *loop);
/* Stacks the per-iteration tensors of scan output `index` along a new axis. */
nnpar_status np_loop_stack_output(np_call *call, np_loop_state *loop, size_t index, int64_t axis,
                                  nnpar_tensor **out);
void np_loop_state_clear(np_loop_state *loop);

/* Returns the value info of a scan output, given that of one iteration. */
np_value_info np_infer_scan_output(const np_value_info *element, int64_t axis,
                                   int64_t iteration_count);

#endif

/* Executes the runnable part of a graph, with a callback for each computed tensor. */
#ifndef NP_TRANSFORM_VERIFY_PARTIAL_RUN_H
#define NP_TRANSFORM_VERIFY_PARTIAL_RUN_H

#include "exec/plan.h"

/* May replace the tensor in `slot`, which later nodes then read. */
typedef nnpar_status np_visitor(void *user, const nnpar_value *value, nnpar_tensor **slot);

/* The arrays are indexed by value. */
typedef struct np_partial_run {
    np_executor executor;
    nnpar_feed *feed;
    bool *runnable;
    uint8_t *usage_flags; /* sets of np_usage_flags */
    nnpar_tensor **values;
    uint64_t data_shape_hash; /* hash of the data-dependent shapes; 0 if none */
} np_partial_run;

/* Zero-initialize `run`, and clear it even on failure. */
nnpar_status np_partial_run_begin(nnpar_context *ctx, const nnpar_graph *graph, nnpar_tier tier,
                                  np_partial_run *run);
void np_partial_run_clear(np_partial_run *run);

/* Marks the runnable values: those not downstream of an unfed input or an unsupported operator.
 * Writes the first skip reason to `reason` if that is empty. */
nnpar_status np_partial_run_find_runnable(np_partial_run *run, char reason[NP_MESSAGE_SIZE]);

/* Calls `visit`, which may be NULL, for each computed value flagged NP_MATERIALIZE. */
nnpar_status np_partial_run_execute(np_partial_run *run, np_visitor *visit, void *user);

#endif

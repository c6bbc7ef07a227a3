/* Declares the stages that build a fault model. See fault_model.c. */
#ifndef NP_JOBS_FAULT_MODEL_FAULT_MODEL_H
#define NP_JOBS_FAULT_MODEL_FAULT_MODEL_H

#include "compare/result/comparison.h"
#include "faults/graph_edit.h"
#include "transform/verify/partial_run.h"

/* A hypothesis at a node or graph input, or in the decoding of a graph output. */
typedef struct np_applied_fault {
    const np_fault_hypothesis *hypothesis; /* NULL if there is none */
    np_graph_edit edit;
    nnpar_tensor *replayed; /* its output 0 */
    const char *name;       /* of that tensor in the fault model */
} np_applied_fault;

/* The faults of one value of the model. */
typedef struct np_value_faults {
    np_applied_fault *computation;
    np_applied_fault *decoding;
} np_value_faults;

/* A run of the model with faults applied. */
typedef struct np_fault_replay {
    nnpar_context *ctx;
    const nnpar_feed *feed;
    nnpar_tier tier;
    np_arena arena;
    np_value_faults *faults; /* indexed by value */
    np_partial_run run;      /* keeps the graph outputs, before they are decoded */
} np_fault_replay;

/* replay.c */

/* Begins a run of the values that can be computed from `feed`, which all are materialized. */
nnpar_status np_begin_materialized_run(nnpar_context *ctx, const nnpar_graph *graph,
                                       const nnpar_feed *feed, nnpar_tier tier,
                                       np_partial_run *run);

/* Adds the faults of `record`. Set `ctx`, `feed` and `tier` first. */
nnpar_status np_add_replayed_finding(np_fault_replay *replay, const np_finding_record *record);

/* Runs the model, and fills the edit and the tensor of each fault. */
nnpar_status np_replay_faults(np_fault_replay *replay);
void np_fault_replay_clear(np_fault_replay *replay);

/* apply.c: builds the model with the edits applied, and sets the name of each fault. */
nnpar_status np_apply_fault_edits(np_fault_replay *replay, nnpar_graph **out);

#endif

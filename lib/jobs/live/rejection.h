/* Reduces an engine's rejection of a model, and searches for a form that it accepts. */
#ifndef NP_JOBS_LIVE_REJECTION_H
#define NP_JOBS_LIVE_REJECTION_H

#include "jobs/live/engine.h"
#include "transform/rewrites/rewrite.h"
#include "transform/verify/partial_run.h"

/* Zero-initialized means that nothing was rejected. */
typedef struct np_rejection {
    np_arena arena;
    const char *error_message; /* of the runner, on the whole model */
    bool rejects_every_model;  /* the other fields are then unset */
    /* The smallest part that is rejected, in graph order. Empty if the opset is the cause. */
    const nnpar_node **nodes;
    size_t node_count;
    /* The changes after which the engine accepts the model. */
    nnpar_graph *accepted_graph; /* NULL if no change helps */
    int64_t accepted_opset;      /* or 0 */
    const char *shapes;          /* as NAME=DIMS for each dynamic input, or NULL */
    bool is_folded;
    const char *rewrites;         /* separated by spaces, or NULL */
    const char *const *end_names; /* the tensors at which the model is cut */
    size_t end_count;
} np_rejection;

/* The engine has just rejected the feed's graph, and the context holds its message. */
nnpar_status np_diagnose_rejection(np_engine *engine, const nnpar_feed *feed, np_rejection *out);
void np_clear_rejection(np_rejection *rejection);

/* Appends a line on the rejected part, and one on the accepted form. */
void np_text_append_rejection(np_text *text, const np_rejection *rejection);

/* Computes every value that can be computed. `run` must be zero-initialized, and cleared even on
 * failure. */
nnpar_status np_compute_all_values(nnpar_context *ctx, const nnpar_feed *feed, nnpar_tier tier,
                                   np_partial_run *run);

/* Whether `rewrite` may replace a node without changing the model's outputs or their shapes. */
bool np_can_try_rewrite(const np_rewrite *rewrite, const char *op_type);

/* rejected_part.c */

/* A graph that the engine rejects, with the reference tensors that feed its parts. */
typedef struct np_rejected_graph {
    np_engine *engine;
    np_analysis analysis;
    np_partial_run reference;
    const nnpar_node **data_nodes; /* those that depend on the inputs' values */
    size_t data_node_count;
    nnpar_graph *part;            /* the smallest that is rejected */
    nnpar_graph *accepted_prefix; /* ends before the part's last node; NULL if that is the first */
} np_rejected_graph;

/* `rejected` must be zeroed except for `engine`, and cleared even on failure. */
nnpar_status np_open_rejected_graph(np_rejected_graph *rejected, const nnpar_feed *feed);
void np_clear_rejected_graph(np_rejected_graph *rejected);
nnpar_status np_find_rejected_part(np_rejected_graph *rejected);

/* Runs a graph whose inputs are values of the rejected graph. */
nnpar_status np_test_acceptance(np_rejected_graph *rejected, const nnpar_graph *graph,
                                bool *is_accepted);

#endif

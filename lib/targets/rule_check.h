/* Checks one graph against a profile's rules. */
#ifndef NP_TARGETS_RULE_CHECK_H
#define NP_TARGETS_RULE_CHECK_H

#include "targets/profile.h"

typedef struct np_violation {
    const np_rule *rule;
    const nnpar_node *node;   /* NULL for an input or the model */
    const nnpar_value *value; /* NULL for the model */
    const char *message;
} np_violation;

typedef struct np_inspection_request {
    const nnpar_graph *graph;
    const nnpar_profile *profile;
    const nnpar_feed *chosen;  /* optional; shapes for the input rules */
    const nnpar_feed *assumed; /* optional; shapes for the node rules */
    const bool *denied;        /* optional; by node index */
} np_inspection_request;

typedef struct np_inspection {
    np_analysis analysis;
    np_violation *violations; /* ordered: inputs, nodes, model */
    size_t count;
    bool *on_host; /* by node */
    size_t subgraph_count;
    np_arena arena;
} np_inspection;

/* Makes `node` the subject of traits, whose words are allocated in `arena`. `out` references
 * `call`, and is valid until the next call that uses `executor`. */
nnpar_status np_prepare_subject(const np_analysis *analysis, np_arena *arena, np_executor *executor,
                                const nnpar_node *node, np_call *call, np_subject *out);

/* `out` must be zero-initialized, and cleared even on failure. */
nnpar_status np_inspect_graph(nnpar_context *ctx, const np_inspection_request *request,
                              np_inspection *out);
void np_inspection_clear(np_inspection *inspection);

#endif

/* Looks up nodes and tensors by name, and suggests similar names. */
#ifndef NP_GRAPH_NAME_LOOKUP_H
#define NP_GRAPH_NAME_LOOKUP_H

#include "graph/graph.h"

enum {
    NP_MAX_SUGGESTIONS = 3
};

/* Initialize with {.query = name}, and add each candidate. The strings are borrowed. */
typedef struct np_suggestions {
    const char *query;
    const char *names[NP_MAX_SUGGESTIONS]; /* by increasing distance */
    size_t distances[NP_MAX_SUGGESTIONS];
    size_t count;
} np_suggestions;

void np_add_suggestion(np_suggestions *suggestions, const char *candidate);

/* Appends "; did you mean 'a' or 'b'?", unless there are no suggestions. */
void np_text_append_suggestions(np_text *text, const np_suggestions *suggestions);

/* Sets the tensor and the node of that name, one of which may be NULL, or fails with suggestions.
 */
nnpar_status np_find_node_or_value(nnpar_context *ctx, const nnpar_graph *graph, const char *name,
                                   const nnpar_value **value, const nnpar_node **node);

#endif

/* Internal definition of nnpar_feed, the input tensors of a run. */
#ifndef NP_GRAPH_FEED_H
#define NP_GRAPH_FEED_H

#include "core/text_rounding.h"
#include "core/warnings.h"
#include "graph/graph.h"

#include <nnparity/feed.h>

struct nnpar_feed {
    nnpar_graph *graph;
    nnpar_tensor **tensors;           /* indexed by value, in the compute dtype */
    np_shape *input_shapes;           /* indexed by input; NP_UNKNOWN_RANK if none is selected */
    np_text_rounding *text_roundings; /* indexed by value; NULL unless an input is from text */
    np_warnings warnings;
    bool is_from_dump; /* every input is the target's own copy */
};

/* Finds the value called `name`, or the first input without a tensor if `name` is NULL. */
nnpar_status np_feed_find_value(nnpar_context *ctx, const nnpar_feed *feed, const char *name,
                                const nnpar_value **out);

/* Returns the shape selected for `input`, or else its declared shape. */
const np_shape *np_feed_get_input_shape(const nnpar_feed *feed, const nnpar_value *input);

/* Returns an error with the name, dtype and shape of a required input that has no tensor. */
nnpar_status np_reject_missing_input(nnpar_context *ctx, const nnpar_value *input);

/* Appends "'a' (float32 1x3x8x8), 'b' ..." for the graph's inputs. */
void np_text_append_inputs(np_text *text, const nnpar_graph *graph);

#endif

/* A text notation for small graphs. Semicolons separate statements, and spaces separate tokens:
 *
 *     x input 1,3,8,8            a float input; a negative length is dynamic
 *     w noise 4,3,3,3 [GAIN...]  seeded weights; GAIN number i scales row i
 *     s floats 1,1,2,2           also `ints`, and `float` or `int` for a scalar
 *     y Conv x w pads=1,1,1,1    a node; `_` omits an input, and `a,b` are two outputs
 *     y output
 *
 * An attribute is a string if it starts with a letter, a float if it contains '.', a list if it
 * contains ',', and otherwise an integer. `{reference|faulty}` describes two graphs in one text. */
#ifndef TEST_GRAPH_NOTATION_H
#define TEST_GRAPH_NOTATION_H

#include "support.h"

/* Builds the graph at opset 17. A syntax error fails the test. */
nnpar_graph *parse_graph_text(nnpar_context *ctx, const char *text, bool faulty);

/* Float32 in [-1, 1). */
nnpar_tensor *make_random_tensor(nnpar_context *ctx, size_t rank, const int64_t *dims,
                                 uint64_t seed);

#endif

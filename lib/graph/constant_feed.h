/* Detects a feed whose inputs have no spatial variation, such as all ones or a solid color. */
#ifndef NP_GRAPH_CONSTANT_FEED_H
#define NP_GRAPH_CONSTANT_FEED_H

#include "graph/feed.h"

/* Whether the feed has a data input, and each has a single value per channel. Scalars and integer
 * vectors are parameters, not data. */
bool np_is_feed_constant(const nnpar_feed *feed);

#endif

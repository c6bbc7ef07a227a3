/* Searches for faults of the host application and of the calibration. */
#ifndef NP_COMPARE_CAUSES_HOST_HOST_SEARCH_H
#define NP_COMPARE_CAUSES_HOST_HOST_SEARCH_H

#include "compare/causes/explain.h"

/* Appends hypotheses to the search, each already replayed and tested. Does nothing if a hypothesis
 * without fitted parameters is proven. */
nnpar_status np_search_host_faults(np_search *search);

/* Returns whether the current region reads `input`, and no agreeing layer excludes a fault there.
 */
bool np_is_input_suspect(const np_search *search, const nnpar_value *input);

/* sequence_padding.c: tests whether the host padded `input` to a static length. */
nnpar_status np_search_sequence_padding(np_search *search, const nnpar_value *input);

#endif

/* Finds the nodes that a comparison does not verify. */
#ifndef NP_COMPARE_RESULT_COVERAGE_H
#define NP_COMPARE_RESULT_COVERAGE_H

#include "compare/result/comparison.h"

/* Flags, by node index, the data-dependent nodes that are in no tested layer's region in at least
 * one sample or stage. Free `*out` with np_free(). */
nnpar_status np_find_unverified_nodes(nnpar_context *ctx, const nnpar_comparison *comparison,
                                      bool **out);

#endif

/* Verifies a derived graph against its original by running both on varied inputs.
 *
 * Values are paired by lineage, so inputs and outputs may be permuted or may be intermediate
 * values of the original. A pass that changes a value must record that with np_map_value(). */
#ifndef NP_TRANSFORM_VERIFY_VERIFY_H
#define NP_TRANSFORM_VERIFY_VERIFY_H

#include "core/warnings.h"
#include "graph/graph.h"

#include <nnparity/convert.h>

typedef struct np_verify_request {
    const nnpar_graph *original;
    const nnpar_graph *derived;
    /* Optional. Runs instead of `derived` and has the same names, e.g. `derived` reloaded from a
     * file. */
    const nnpar_graph *substitute;
    const nnpar_feed *feed; /* optional feed of `original`; provides shapes and an extra sample */
    nnpar_tier tier;
} np_verify_request;

typedef struct np_verification {
    nnpar_equivalence equivalence;
    const char *reason; /* set unless `equivalence` is NNPAR_EQUIVALENT */
    nnpar_output_difference *outputs;
    size_t output_count;
    size_t trial_count;
    bool used_feed;
    size_t size_count;       /* distinct input sizes that were run */
    size_t data_shape_count; /* distinct sets of data-dependent shapes */
    size_t inner_count;      /* intermediate tensors compared instead of unrunnable outputs */
    np_warnings warnings;
    np_arena arena;
} np_verification;

/* A mismatch is not an error status. Zero-initialize `out`, and clear it even on failure. */
nnpar_status np_verify_equivalence(nnpar_context *ctx, const np_verify_request *request,
                                   np_verification *out);
void np_verification_clear(np_verification *verification);

#endif

/* Rewrites a model to work around the proven causes of a comparison. */
#ifndef NP_JOBS_CONVERT_FIX_H
#define NP_JOBS_CONVERT_FIX_H

#include "compare/result/comparison.h"

#include <nnparity/runner.h>

/* Rewrites each faulty node and every other node that the same fault affects. A fix refers to a
 * value of `graph` or of one of its source graphs. An NNPAR_NOTE_LEFT records why a node has no
 * exact rewrite. Returns NNPAR_UNSUPPORTED if no faulty node can be rewritten. */
nnpar_status np_apply_fixes(nnpar_context *ctx, const nnpar_graph *graph,
                            const nnpar_fix *const *fixes, size_t count, bool allows_approximate,
                            nnpar_graph **out);

/* fix_plan.c: returns whether np_apply_fixes() knows a workaround for the finding. */
bool np_is_finding_fixable(const np_finding_record *record);

/* What np_fix_with_runner() searches with. The runner is borrowed. */
typedef struct np_runner_fix_request {
    const nnpar_feed *feed; /* of `graph` or of one of its source graphs; may lack tensors */
    const nnpar_fix *const *fixes;
    size_t fix_count;
    bool allows_approximate;
    nnpar_runner runner;
    nnpar_compare_options compare_options;
} np_runner_fix_request;

/* runner_fix.c: keeps only the rewrites that remove a fault on the engine. An NNPAR_NOTE_LEFT names
 * each remaining fault. Returns NNPAR_UNSUPPORTED if no rewrite removes any. */
nnpar_status np_fix_with_runner(nnpar_context *ctx, const nnpar_graph *graph,
                                const np_runner_fix_request *request, size_t *remaining_count,
                                nnpar_graph **out);

#endif

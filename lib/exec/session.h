/* Internal definition of nnpar_session. */
#ifndef NP_EXEC_SESSION_H
#define NP_EXEC_SESSION_H

#include "exec/plan.h"

#include <nnparity/session.h>

struct nnpar_session {
    nnpar_graph *graph;
    nnpar_session_options options; /* options.results is NULL */
    np_arena arena;
    const nnpar_value **results;
    size_t result_count;
    uint8_t *usage_flags;
    bool *observed; /* per value */
    bool *fed;      /* per value, at the time of planning */
    np_executor executor;
    np_plan plan;
    bool planned;
    bool succeeded;
    nnpar_tensor **values;
    np_warnings warnings; /* copied from the last feed */
};

#endif

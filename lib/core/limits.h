/* Classifies limit errors, for searches that skip oversized candidates. */
#ifndef NP_CORE_LIMITS_H
#define NP_CORE_LIMITS_H

#include "core/context.h"

/* Whether the last failure means that the current item is too large, and may be skipped. The memory
 * limit is excluded: it depends on other allocations, and a result must not. */
static inline bool np_is_too_large(const nnpar_context *ctx, nnpar_status status)
{
    return status == NNPAR_OVER_LIMIT && !ctx->exceeded_memory_limit;
}

#endif

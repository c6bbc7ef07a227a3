/*
 * Runs a graph, or any region of it.
 *
 * A run computes only the nodes between the feed and the requested results. The first run builds a
 * plan: it folds constants and shape arithmetic, and fuses layers whose intermediate tensors are
 * not requested. Later runs reuse the plan and the buffers while the feed's shapes are unchanged.
 *
 * A session retains its graph, and is not thread-safe. To run a graph on several threads, use one
 * context and one session per thread.
 */
#ifndef NNPARITY_SESSION_H
#define NNPARITY_SESSION_H

#include <nnparity/feed.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct nnpar_session nnpar_session;

typedef struct nnpar_session_options {
    size_t size;
    nnpar_tier tier;
    /* The names of the values to compute and keep. Defaults to the graph's outputs. */
    const char *const *results;
    size_t result_count;
    /* Optional. Called in order for each output of the executed nodes, except constant ones. The
     * tensor is borrowed. A nonzero return value ends the run with NNPAR_CALLBACK_FAILED, and
     * preserves the message of any call that failed in the observer. */
    int (*observe)(void *user, const nnpar_value *value, const nnpar_tensor *tensor);
    /* Optional filter, called during planning: only values for which it returns nonzero are
     * observed. The other values can be eliminated by fusion. */
    int (*wants)(void *user, const nnpar_value *value);
    void *user;
} nnpar_session_options;

/* `options` is copied, and may be NULL. */
NNPAR_API nnpar_status nnpar_session_new(nnpar_context *ctx, const nnpar_graph *graph,
                                         const nnpar_session_options *options, nnpar_session **out);
NNPAR_API void nnpar_session_free(nnpar_session *session);

/* Reports all unsupported operators in one NNPAR_UNSUPPORTED error, before computing anything. */
NNPAR_API nnpar_status nnpar_session_run(nnpar_context *ctx, nnpar_session *session,
                                         const nnpar_feed *feed);

/* Returns a result, valid until the next run. NULL if `name` is not a result or the run failed. */
NNPAR_API const nnpar_tensor *nnpar_session_result(const nnpar_session *session, const char *name);

#ifdef __cplusplus
}
#endif

#endif

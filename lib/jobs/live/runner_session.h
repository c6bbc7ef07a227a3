/* Declares the state of a comparison with a live engine on one sample. See runner.c. */
#ifndef NP_JOBS_LIVE_RUNNER_SESSION_H
#define NP_JOBS_LIVE_RUNNER_SESSION_H

#include "jobs/live/engine.h"

typedef struct np_runner_session {
    np_comparison_set *comparison_set;
    np_engine *engine;
    const nnpar_feed *feed;
    double time_fraction;          /* fraction of the timeout for the cause search */
    np_engine_outputs baseline[2]; /* two runs of the unmodified model */
    np_engine_outputs exposed[2];  /* the second only for a nondeterministic engine */
    nnpar_graph *exposed_graph;
    /* The current comparison and the dump that it refers to. */
    nnpar_comparison *comparison;
    nnpar_dump *dump;
    np_engine_record record;
} np_runner_session;

/* Replaces the session's comparison with one of `engine_outputs`. */
nnpar_status np_runner_session_update_comparison(np_runner_session *session,
                                                 const np_engine_outputs *engine_outputs,
                                                 bool searches_causes);

/* Tests whether `engine_outputs` diverge with the causes in `known` (may be NULL) applied. */
nnpar_status np_runner_session_detect_divergence(np_runner_session *session,
                                                 const np_engine_outputs *engine_outputs,
                                                 bool outputs_only, const nnpar_comparison *known,
                                                 bool *diverges);

#define NP_ADD_FINDING_NOTE(session, finding, ...)                         \
    np_append_finding_note((session)->comparison_set, finding,             \
                           np_arena_format((session)->comparison_set->ctx, \
                                           &(session)->comparison_set->arena, __VA_ARGS__))

/* bisect.c: adds outputs of truncated models until each finding has one candidate node. */
nnpar_status np_bisect_suspects(np_runner_session *session, np_engine_outputs *engine_outputs,
                                bool *added);

/* Truncation does not prevent fusion with earlier nodes, so this runs each faulty node alone. */
nnpar_status np_test_faulty_nodes_in_isolation(np_runner_session *session,
                                               const np_engine_outputs *engine_outputs);

/* unfuse.c: finds the tensor that masks a fault when it becomes a graph output. */
nnpar_status np_locate_fusion_fault(np_runner_session *session);

#endif

/* Stores an engine's results in a directory, so that a repeated job need not run it again. */
#ifndef NP_JOBS_LIVE_RUN_CACHE_H
#define NP_JOBS_LIVE_RUN_CACHE_H

#include "graph/feed.h"

constexpr size_t NP_MAX_UNVERIFIED_FAILURES = 64;

typedef struct np_run_cache {
    const char *directory;
    uint64_t seed; /* identifies the engine and its settings */
    size_t hit_count;
    /* The keys of the failures since the last run that succeeded. */
    uint64_t unverified_keys[NP_MAX_UNVERIFIED_FAILURES];
    size_t unverified_count;
} np_run_cache;

nnpar_status np_compute_run_key(nnpar_context *ctx, const np_run_cache *cache,
                                const nnpar_feed *feed, uint64_t *key);

/* `*out` is NULL if there is no entry. Returns NNPAR_CALLBACK_FAILED, with the runner's message, if
 * the entry is a failure. */
nnpar_status np_load_cached_run(nnpar_context *ctx, np_run_cache *cache, uint64_t key,
                                nnpar_dump **out);

/* `outputs` is NULL for a failure, whose message the context holds, and keeps. */
nnpar_status np_store_cached_run(nnpar_context *ctx, np_run_cache *cache, uint64_t key,
                                 nnpar_dump *outputs);

/* For an engine that turns out to be broken: its last failures say nothing about the models. */
void np_discard_unverified_failures(np_run_cache *cache);

#endif

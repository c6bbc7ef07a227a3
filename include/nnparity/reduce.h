/*
 * Reduces a fault to a minimal reproducer for a vendor. See docs/start.md.
 *
 * Reduce, check how the reproducer was confirmed, and save it to a directory. The reproducer does
 * not reference the feed or the dump, and threads may read it concurrently.
 */
#ifndef NNPARITY_REDUCE_H
#define NNPARITY_REDUCE_H

#include <nnparity/runner.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct nnpar_reproducer nnpar_reproducer;

typedef enum nnpar_confirmation {
    NNPAR_UNCONFIRMED = 0,
    NNPAR_CONFIRMED_BY_REPLAY = 1, /* the proven fault changes its output; not run on a target */
    NNPAR_CONFIRMED_BY_RUNNER = 2
} nnpar_confirmation;

typedef struct nnpar_reduce_options {
    size_t size;
    nnpar_tier tier;
    double seconds; /* timeout for minimizing a confirmed model; default 120 */
    /* Allows the original weights and activations, if the fault can't be confirmed without them. */
    int may_keep_data;
    const char *precision; /* this and the next as in nnpar_compare_options */
    double min_sqnr_db;
} nnpar_reduce_options;

/* Compares like nnpar_compare() or nnpar_compare_runner(), and reduces the first finding. Exactly
 * one of `dump` and `runner` must be NULL. Inputs that `feed` lacks are generated for a converted
 * model. `options` may be NULL. Returns NNPAR_INVALID_ARGUMENT if the comparison has no finding. */
NNPAR_API nnpar_status nnpar_reduce(nnpar_context *ctx, const nnpar_feed *feed, nnpar_dump *dump,
                                    const nnpar_runner *runner, const nnpar_reduce_options *options,
                                    nnpar_reproducer **out);
NNPAR_API void nnpar_reproducer_free(nnpar_reproducer *reproducer);

NNPAR_API nnpar_confirmation nnpar_reproducer_confirmation(const nnpar_reproducer *reproducer);
NNPAR_API int nnpar_reproducer_keeps_data(const nnpar_reproducer *reproducer);

/* The graph is borrowed from the reproducer. */
NNPAR_API const nnpar_graph *nnpar_reproducer_graph(const nnpar_reproducer *reproducer);

/* Writes the directory atomically. If it exists, it must be empty. */
NNPAR_API nnpar_status nnpar_reproducer_save(nnpar_context *ctx, const nnpar_reproducer *reproducer,
                                             const char *directory);

/* Takes the flags of report.h. The report is for the model's owner: unlike the saved directory, it
 * names the original node. */
NNPAR_API nnpar_status nnpar_report_reproducer(nnpar_context *ctx,
                                               const nnpar_reproducer *reproducer, unsigned flags,
                                               char **out);

#ifdef __cplusplus
}
#endif

#endif

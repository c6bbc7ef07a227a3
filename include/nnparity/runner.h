/*
 * Compares a model with an inference engine that the caller runs. See docs/runner.md.
 *
 * Fill in an nnpar_runner, and pass it to one call. Its callbacks run on the calling thread, one
 * run at a time. The model and feed passed to them are borrowed for that run.
 */
#ifndef NNPARITY_RUNNER_H
#define NNPARITY_RUNNER_H

#include <nnparity/compare.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct nnpar_runner {
    size_t size;
    void *user;
    const char *name; /* for reports; optional */
    /* Runs `model` on the inputs in `feed`. Export it with nnpar_graph_serialize() or
     * nnpar_graph_save(). It is the original model, possibly with more outputs, or a part of it.
     *
     * `outputs` receives the tensors, named after the model's outputs or else in their order. The
     * library reads and frees that dump before the next run.
     *
     * If the engine rejects the model, crashes or hangs, set the context's message and return
     * NNPAR_CALLBACK_FAILED: another model may then be tried. Any other error aborts the call. */
    nnpar_status (*run)(void *user, nnpar_context *ctx, const nnpar_graph *model,
                        const nnpar_feed *feed, nnpar_dump **outputs);
    /* Optional. Called once, when the call that received the runner returns, even on failure. */
    void (*destroy)(void *user);
    /* Optional: the engine's name and version, for a bug report. Unlike `name`, it is public. */
    const char *engine;
} nnpar_runner;

/* Like nnpar_compare(), but obtains the required tensors from the engine. Each feed is one sample
 * of the same graph, as in samples.h. Fails if the engine cannot run the unmodified model. */
NNPAR_API nnpar_status nnpar_compare_runner(nnpar_context *ctx, const nnpar_feed *const *feeds,
                                            size_t count, const nnpar_runner *runner,
                                            const nnpar_compare_options *options,
                                            nnpar_comparison **out);

#ifdef __cplusplus
}
#endif

#endif

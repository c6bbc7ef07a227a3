/* Validates the caller's nnpar_task_options, and resolves each output's task with them. */
#ifndef NP_TASKS_OPTIONS_H
#define NP_TASKS_OPTIONS_H

#include "tasks/quality.h"

typedef struct np_task_request {
    const char *text;
    size_t name_length; /* of the output's name, which `text` starts with; 0 for any output */
    np_task_kind kind;
    bool is_mask;
    double threshold; /* NaN for the default */
} np_task_request;

nnpar_status np_parse_task(nnpar_context *ctx, const char *text, np_task_request *out);

bool np_is_in_unit_range(const nnpar_tensor *tensor);

/* Copies `options`, which may be NULL, and its structs into `arena`, in this library's version.
 * Strings and dumps are borrowed. Fails if a task is invalid, or an output is not in `graph`. */
nnpar_status np_import_task_options(nnpar_context *ctx, np_arena *arena, const nnpar_graph *graph,
                                    const nnpar_task_options *options, nnpar_task_options *out);

/* Sets the task of output `output_index`: the one that `options` give it, or else the inferred one.
 * `tensors` are the float model's outputs for one sample, and may hold NULL for other outputs.
 * `options` may be NULL, and may name outputs that the graph lacks. */
nnpar_status np_resolve_task(nnpar_context *ctx, const nnpar_graph *graph,
                             const nnpar_task_options *options, nnpar_tensor *const *tensors,
                             size_t output_index, np_output_task *out);

/* Fails if a task of `options` fits no output, or if `min_agreement` applies to none. `tasks` and
 * `tensors` are by output. An output without a tensor may fit anything. */
nnpar_status np_check_resolved_tasks(nnpar_context *ctx, const nnpar_graph *graph,
                                     const nnpar_task_options *options,
                                     nnpar_tensor *const *tensors, const np_output_task *tasks);

/* Returns NP_NONE if the graph has no output whose name is the first `length` bytes of `name`. */
size_t np_find_output(const nnpar_graph *graph, const char *name, size_t length);

#endif

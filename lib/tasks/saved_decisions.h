/* Recognizes what an application saves in place of an output: class indices, a label map or a
 * thresholded mask. */
#ifndef NP_TASKS_SAVED_DECISIONS_H
#define NP_TASKS_SAVED_DECISIONS_H

#include "tasks/quality.h"

/* A quick test that needs no reference: whether every element is a non-negative integer. */
bool np_may_hold_decisions(const nnpar_tensor *saved);

/* Gives an inferred task without decisions those that `decisions` have: a mask if they have the
 * element count of `expected`, and else classes. */
void np_adapt_task_to_decisions(const nnpar_value *output, const nnpar_tensor *expected,
                                bool is_mask, np_output_task *task);

/* Sets `*out` to an int32 class for each decision of `expected`, and adapts `task`. `*out` is NULL
 * if `saved` holds something else, such as raw scores. A constant tensor of floats is a mask only
 * with `accepts_constant`, since a dead output looks the same. */
nnpar_status np_read_decisions(nnpar_context *ctx, const nnpar_value *output,
                               const nnpar_tensor *expected, const nnpar_tensor *saved,
                               bool accepts_constant, np_output_task *task, nnpar_tensor **out);

#endif

/*
 * Backpropagates a random projection of a model's outputs to every tensor.
 *
 * Each output is divided by its norm, so the expected square of (gradient . error) is the relative
 * output noise that a small error in that tensor causes. One backward pass serves all tensors.
 */
#ifndef NP_QUANT_GRADIENTS_H
#define NP_QUANT_GRADIENTS_H

#include "quant/evaluator.h"

typedef struct np_gradient_pass {
    const np_evaluator *evaluator;
    np_executor executor;
    np_plan plan; /* without fusion, for the last feed */
    uint8_t *usage_flags;
    nnpar_tensor **values; /* by value: every tensor of the last forward pass */
    nnpar_tensor **gradients;
    double *output_energies; /* by output: the mean over the evaluator's samples */
    uint64_t seed;
    /* If the caller sets it, the plan is cut into segments whose tensors have about this many
     * bytes. Only tensors that cross segments are kept, and the backward pass recomputes the
     * others, so a visitor may read only those of its step. */
    size_t segment_size;
    bool *starts_segment; /* by step */
    bool *is_checkpoint;  /* by value: never released */
} np_gradient_pass;

/* `step` is the index of the plan step that writes `value`, or NP_NONE for a graph input. */
typedef nnpar_status np_gradient_visitor(void *user, np_gradient_pass *pass, size_t step,
                                         const nnpar_value *value, const nnpar_tensor *gradient);

/* `pass` must be zero-initialized, and cleared even on failure. */
nnpar_status np_gradient_pass_open(const np_evaluator *evaluator, np_gradient_pass *pass);
void np_gradient_pass_clear(np_gradient_pass *pass);

/* Runs the evaluator's graph in float. */
nnpar_status np_run_forward(np_gradient_pass *pass, const nnpar_feed *feed);

/* Draws a new projection, and visits each float tensor that an output depends on. */
nnpar_status np_run_backward(np_gradient_pass *pass, np_gradient_visitor *visitor, void *user);

/* Returns the tensor of `value` (may be NULL) if it is float data of the last forward pass. */
const nnpar_tensor *np_get_float_data(const np_gradient_pass *pass, const nnpar_value *value);

#endif

/* Declares the per-operator gradient rules of np_backpropagate_gradient(). */
#ifndef NP_FAULTS_BACKWARD_RULES_H
#define NP_FAULTS_BACKWARD_RULES_H

#include "faults/backward.h"
#include "faults/hypothesis.h"

typedef struct np_gradient_args {
    size_t input;
    size_t output;
    const nnpar_tensor *x;
    const nnpar_tensor *y;
    const nnpar_tensor *dy;
    nnpar_tensor *dx; /* borrowed, in any shape with the element count of `x`; may be NULL */
} np_gradient_args;

typedef nnpar_status np_gradient_rule(np_patched_call *patched, np_gradient_args *gradient);

np_gradient_rule np_backpropagate_conv, np_backpropagate_pool, np_backpropagate_resize,
    np_backpropagate_softmax, np_backpropagate_reduction;

#endif

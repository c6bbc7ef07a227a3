/* Backpropagates an error through a node, as a vector-Jacobian product. */
#ifndef NP_FAULTS_BACKWARD_H
#define NP_FAULTS_BACKWARD_H

#include "ops/op.h"

/* `call` is prepared with its input tensors, and `y` is its output at index `output`. `*dx` is a
 * float32 tensor with the shape of `input`, or NULL if no rule applies. It is used only to rank
 * candidate nodes, so it may be approximate. */
nnpar_status np_backpropagate_gradient(np_call *call, size_t output, const nnpar_tensor *y,
                                       const nnpar_tensor *dy, size_t input, nnpar_tensor **dx);

#endif

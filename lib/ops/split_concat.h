/* Slices and concatenates tensors along an axis. */
#ifndef NP_OPS_SPLIT_CONCAT_H
#define NP_OPS_SPLIT_CONCAT_H

#include "core/sequence.h"
#include "kernels/window.h"
#include "ops/op.h"

/* Copies the range `span` of `axis`. If `keeps_axis` is false, `span` must have length 1 and the
 * axis is removed. */
nnpar_status np_slice_along_axis(np_call *call, const nnpar_tensor *x, int axis, np_span span,
                                 bool keeps_axis, nnpar_tensor **out);

/* Concatenates one or more tensors along `axis`, which may be negative. Stacks them if `new_axis`
 * is set. */
nnpar_status np_concat_tensors(np_call *call, const np_tensor_list *parts, int64_t axis,
                               bool new_axis, nnpar_tensor **out);

#endif

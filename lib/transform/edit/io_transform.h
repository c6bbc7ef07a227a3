/* Records and applies transforms of graph inputs and outputs: size-1 axes added to or removed from
 * an output, and input preprocessing. They are stored in the model's metadata, so the application
 * and verification apply the same transforms. */
#ifndef NP_TRANSFORM_EDIT_IO_TRANSFORM_H
#define NP_TRANSFORM_EDIT_IO_TRANSFORM_H

#include "transform/edit/rewriter.h"

/* Records that `output` has (or lacks) the size-1 `axes` that its source lacks (or has). */
void np_record_output_axes(np_rewriter *rw, const char *output, bool has_axes, uint32_t axes);

/* `parameters` are defined in faults/input_transform.h. */
void np_record_io_transform(np_rewriter *rw, const char *input, const char *cause,
                            const double *parameters, size_t count);

/* Records a new layout of `value`, if it is an input whose transform the model compensates. */
void np_record_input_layout(np_rewriter *rw, const nnpar_value *value, const np_permutation *order);

/* Computes the expected tensor for `value` of `graph` from `tensor`, which belongs to its source
 * value in `ancestor`. */
nnpar_status np_apply_io_transforms(nnpar_context *ctx, const nnpar_graph *graph,
                                    const nnpar_value *value, const nnpar_graph *ancestor,
                                    const nnpar_tensor *tensor, nnpar_tensor **out);

/* Inserts size-1 axes; `axes` is a bit mask of positions in the result. */
np_shape np_unsqueeze_shape(const np_shape *shape, uint32_t axes);

#endif

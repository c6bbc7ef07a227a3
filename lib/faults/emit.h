/* Converts a hypothesis to a graph edit, and declares the helpers that emit callbacks share. */
#ifndef NP_FAULTS_EMIT_H
#define NP_FAULTS_EMIT_H

#include "faults/graph_edit.h"
#include "ops/params.h"

/* In the order of np_pad_mode. */
#define NP_PAD_MODE_NAMES "constant reflect edge wrap"

/* A recurrent node may omit its leading outputs. */
static inline size_t np_get_first_output_index(const nnpar_node *node)
{
    size_t index = 0;
    while (index + 1 < node->output_count && !node->outputs[index]) {
        index++;
    }
    return index;
}

/* Fills `edit`, in the model's `opset`, for a prepared call whose output 0 under `hypothesis` is
 * `replayed`. Returns NNPAR_UNSUPPORTED if ONNX can't express it. Clear `edit` even on failure.
 *
 * Without an emit callback, the hypothesis may change the operator's type or parameter struct,
 * permute its inputs, replace its constant inputs, or move the elements of input 0. */
nnpar_status np_emit_hypothesis(const np_call *call, const np_fault_hypothesis *hypothesis,
                                const nnpar_tensor *replayed, int64_t opset, np_graph_edit *edit);

/* Prepares another call with the node and inputs of `call`, which stays valid. */
nnpar_status np_clone_call(const np_call *call, np_call *clone);

/* emit_opset.c: converts the added nodes to `edit->opset`, and raises `edit->min_opset`. */
void np_lower_edit(np_graph_edit *edit);

/* emit_operators.c. Each returns the name of its result. Constants have the dtype of input 0. */

const char *np_emit_scalar(np_graph_edit *edit, double value);

/* Adds the node with input 0 replaced by `x`, and with the parameter struct `params`. Returns NULL
 * if the operator's struct can't be converted to attributes. */
const char *np_emit_with_params(np_graph_edit *edit, const char *x, const void *params);

/* Pads `x`, which has `shape`. `params->fill` is ignored. */
const char *np_emit_pad(np_graph_edit *edit, const char *x, const np_shape *shape,
                        const np_pad_params *params, double fill);

/* Moves the padding of `window` to a Pad of `x`, which has the shape of input 0. */
const char *np_emit_window_pad(np_graph_edit *edit, const char *x, nnpar_window *window,
                               np_pad_mode mode, double fill);

const char *np_emit_reduction(np_graph_edit *edit, const char *op_type, const char *x,
                              uint32_t axis_mask, bool keeps_dims);

/* Computes scales[c] * x + offsets[c] along `axis` of `x`, which has the rank of output 0. `scales`
 * may be NULL. */
const char *np_emit_channel_affine(np_graph_edit *edit, const char *x, int axis, size_t count,
                                   const double *scales, const double *offsets);

/* Resizes from `shape` to `output_shape` with Gather, Mul and Add, which all runtimes agree on. */
const char *np_emit_resampling(np_graph_edit *edit, const char *x,
                               const nnpar_resize_params *params, const np_shape *shape,
                               const np_shape *output_shape);

#endif

/*
 * Internal state of the layout conversion pass.
 *
 * One forward traversal tracks, for each source value, the axis orders in which the new graph
 * stores it. A node that supports its input's stored order has its axes remapped and propagates
 * that order. Any other node requests the order it needs, which inserts a Transpose. The model's
 * Transposes only update the tracked order, so inverse pairs cancel.
 */
#ifndef NP_TRANSFORM_LAYOUT_LAYOUT_H
#define NP_TRANSFORM_LAYOUT_LAYOUT_H

#include "analysis/shape_inference.h"
#include "ops/axis_rules.h"
#include "ops/operands.h"
#include "transform/edit/rewriter.h"

static constexpr int NP_IMAGE_RANK = 4;

typedef struct np_layout_copy {
    np_permutation order;
    const char *name;
    struct np_layout_copy *next;
} np_layout_copy;

/* A matrix whose columns are an image flattened in a different axis order than in the source. */
typedef struct np_permuted_flatten {
    const char *name;
    np_shape image;
    np_permutation order;
} np_permuted_flatten;

typedef struct np_value_layout {
    np_layout_copy *copies; /* the first is the producer's output */
    /* The output of an absorbed Transpose has no copies; it shares those of `root`. */
    const nnpar_value *root;
    np_permutation from_root;
    const np_permuted_flatten *permuted_flatten;
    bool is_pinned; /* the name is reserved for `pinned_order` by graph I/O or a subgraph */
    np_permutation pinned_order;
    bool is_name_used;
    bool is_dequantized; /* depends on a DequantizeLinear, which must not be folded */
} np_value_layout;

typedef struct np_layout {
    np_rewriter rw;
    nnpar_layout target;
    np_analysis analysis;
    np_executor executor;
    np_value_layout *value_layouts;

    /* The current node. */
    const nnpar_node *node;
    const np_axis_rule *rule;
    np_call call;
    np_permutation order;         /* axis order of the inputs that `rule` permutes */
    const char *transpose_reason; /* reported if a Transpose is inserted */
} np_layout;

static inline const np_shape *np_layout_get_shape(const np_layout *layout, const nnpar_value *value)
{
    return &layout->analysis.values[value->index].shape;
}

/* Returns the permutation from the other image layout to the target layout. */
static inline np_permutation np_get_target_order(const np_layout *layout, int rank)
{
    return layout->target == NNPAR_CHANNELS_LAST ? np_make_channels_last_permutation(rank)
                                                 : np_make_channels_first_permutation(rank);
}

/* copies.c */

np_permutation np_get_stored_order(const np_layout *layout, const nnpar_value *value);
bool np_is_available_in_order(const np_layout *layout, const nnpar_value *value,
                              const np_permutation *order);
/* Returns NULL unless `value` is a constant that may be stored in the graph. */
const nnpar_tensor *np_layout_get_constant(const np_layout *layout, const nnpar_value *value);
/* Registers a copy of `value` that the caller computes in `order`, and returns its name. */
const char *np_define_layout_copy(np_layout *layout, const nnpar_value *value,
                                  const np_permutation *order);
/* Returns the name of the copy of `value` in `order`, creating it if necessary. */
const char *np_ensure_layout_copy(np_layout *layout, const nnpar_value *value,
                                  const np_permutation *order);
/* Ensures that a pinned value is defined under its original name. */
void np_ensure_pinned_copy(np_layout *layout, const nnpar_value *value);
/* Copies the current node, with inputs in `layout->order` and outputs in `output_order`. */
np_pending_node *np_copy_permuted_node(np_layout *layout, const np_permutation *output_order);

/* operands.c: functions that edit a node also add a note. */

/* Returns the position in `layout->order` of a source axis, which may be negative. */
int64_t np_map_axis(const np_layout *layout, int64_t axis);
void np_remap_axis_attribute(np_layout *layout, np_pending_node *pending, int64_t axis);
/* Remaps `axes` and writes them to the attribute "axes" if the node has it or `input` is
 * NP_NO_INPUT, otherwise to that input. */
void np_remap_axes(np_layout *layout, np_pending_node *pending, int input, const int64_t *axes,
                   size_t count);
void np_write_axes(np_layout *layout, np_pending_node *pending, int input, const int64_t *before,
                   const int64_t *after, size_t count);
/* Permutes an operand with `values_per_axis` elements per axis, if it is present. */
void np_permute_operand(np_layout *layout, np_pending_node *pending, const char *attribute,
                        int input, int values_per_axis);
/* Reads a constant operand. If it is dynamic, sets the reason and returns false. */
bool np_read_constant_list(np_layout *layout, const char *attribute, int input, np_list *list);
const char *np_format_int_list(np_layout *layout, const int64_t *values, size_t count);

/* Converts the current node, or sets `transpose_reason` and returns false without adding nodes. */
typedef bool np_propagator(np_layout *layout);

static inline bool np_reject_propagation(np_layout *layout, const char *transpose_reason)
{
    layout->transpose_reason = transpose_reason;
    return false;
}

/* axes.c */
np_propagator np_propagate_pointwise, np_propagate_axis, np_propagate_axis_input,
    np_propagate_statistics, np_propagate_softmax, np_propagate_qparams, np_propagate_trailing_axes,
    np_propagate_slice, np_propagate_pad, np_propagate_repeats, np_propagate_resize,
    np_propagate_shape, np_propagate_size, np_propagate_image;

/* rank_changes.c */
np_propagator np_propagate_reduce, np_propagate_arg_reduce, np_propagate_gather,
    np_propagate_squeeze, np_propagate_unsqueeze;
/* Extends `partial` to `rank` by inserting the missing size-1 axes, preferring a standard layout.
 */
np_permutation np_complete_order(const np_layout *layout, const np_permutation *partial, int rank);

/* reshape.c */
np_propagator np_propagate_reshape, np_propagate_transpose;

/* matmul.c */
np_propagator np_propagate_matmul;
/* Flattens the image in its stored order if all consumers are matrix products, whose weights are
 * then permuted. */
np_propagator np_flatten_in_stored_order;

/* graph_io.c: pins the inputs and outputs, and records their layout changes in the metadata. */
void np_convert_io_layouts(np_layout *layout);

#endif

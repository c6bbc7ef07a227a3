/* Detects the layout of a dumped tensor. */
#ifndef NP_COMPARE_NUMERICS_LAYOUT_DETECT_H
#define NP_COMPARE_NUMERICS_LAYOUT_DETECT_H

#include "core/tensor.h"
#include "dumps/pairing.h"

enum {
    NP_AS_IN_MODEL = 1,
    NP_CHANNELS_MOVED_LAST = 2
};

/* With one channel or one pixel, both layouts have the same memory order. */
bool np_is_layout_sensitive(const np_shape *shape);

/* Returns the bit set of layouts in which `dumped` is compatible with `expected`, allowing for
 * squeezed or added unit axes and for flattening. */
unsigned np_get_compatible_layouts(const np_shape *dumped, const np_shape *expected);

/* Returns whether the shapes have the same non-unit dimensions, in any order. */
bool np_are_dims_permuted(const np_shape *a, const np_shape *b);

/* Layout counts of the tensors with unambiguous shapes, by rank. */
typedef struct np_layout_votes {
    size_t as_in_model[NNPAR_MAX_RANK + 1];
    size_t moved[NNPAR_MAX_RANK + 1];
    size_t all_moved;
} np_layout_votes;

void np_add_layout_vote(np_layout_votes *votes, const np_shape *dumped, const np_shape *expected);

typedef struct np_tensor_layout {
    bool channels_last;
    np_shape shape;         /* in the model's order */
    bool overrides_default; /* the shape allows both layouts, and the values match the non-default
                               one */
    bool is_outlier;        /* the only channels-last tensor in a channels-first dump */
} np_tensor_layout;

/* Interprets the dumped dimensions in the given layout. */
np_tensor_layout np_interpret_layout(const np_shape *dumped, bool channels_last);

/* Interprets the dumped dimensions in the dump's default layout, when no shape is expected. */
np_tensor_layout np_get_default_layout(const np_layout_votes *votes, const np_shape *dumped);

/* Chooses by shape, then by the default layout, then by the smaller error against `expected`. If no
 * layout is compatible, uses the dumped dimensions in the default layout. */
nnpar_status np_choose_tensor_layout(nnpar_context *ctx, np_buffer_pool *pool,
                                     const np_layout_votes *votes, const nnpar_tensor *dumped,
                                     const nnpar_tensor *expected, np_tensor_layout *orientation);

/* Converts `dumped` to the model's layout. */
nnpar_status np_convert_to_model_layout(nnpar_context *ctx, np_buffer_pool *pool,
                                        const nnpar_tensor *dumped,
                                        const np_tensor_layout *orientation, nnpar_tensor **out);

/* Replaces `*tensor` with its elements in the model's order and shape. `order` may be NULL. */
nnpar_status np_apply_axis_order(nnpar_context *ctx, np_buffer_pool *pool,
                                 const np_axis_order *order, nnpar_tensor **tensor);

#endif

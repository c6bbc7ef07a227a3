/* The table of one instruction set's loops. */
#include "kernels/vector/variant.h"

const np_vector_table NP_VARIANT(table) = {
    .activate = NP_VARIANT(activate),
    .finish = NP_VARIANT(finish),
    .combine = NP_VARIANT(combine),
    .rescale = NP_VARIANT(rescale),
    .snap = NP_VARIANT(snap),
    .accumulate = NP_VARIANT(accumulate),
    .fill = NP_VARIANT(fill),
    .sum = NP_VARIANT(sum),
    .moments = NP_VARIANT(moments),
    .copy_rows = NP_VARIANT(copy_rows),
    .window_sum = NP_VARIANT(window_sum),
    .window_max = NP_VARIANT(window_max),
    .transpose_block = NP_VARIANT(transpose_block),
    .softmax_row = NP_VARIANT(softmax_row),
    .compute_softmax_columns = NP_VARIANT(compute_softmax_columns),
    .sum_squares = NP_VARIANT(sum_squares),
    .multiplies_faster = NP_LANES == 8,
    .multiply = NP_VARIANT(multiply),
    .pack_panels = NP_VARIANT(pack_panels),
    .transform_winograd_kernels = NP_VARIANT(transform_winograd_kernels),
    .transform_winograd_input = NP_VARIANT(transform_winograd_input),
    .transform_winograd_output = NP_VARIANT(transform_winograd_output),
    .winograd_is_even = NP_VARIANT(winograd_is_even),
};

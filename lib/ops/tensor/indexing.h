/* Resolves the indices (input 1) of gather and scatter operators into offsets in the data (input
 * 0). */
#ifndef NP_OPS_TENSOR_INDEXING_H
#define NP_OPS_TENSOR_INDEXING_H

#include "ops/operands.h"

/* Selects `count` slices from data that is viewed as a list of slices of `size` elements. */
typedef struct np_slice_selection {
    int64_t *positions;
    size_t count;
    int64_t size;
} np_slice_selection;

/* Each index selects one element: it replaces that element's coordinate on `axis`. */
nnpar_status np_check_element_indices(const np_call *call, int axis);
nnpar_status np_select_elements(np_call *call, int axis, np_slice_selection *selection);

/* Each index tuple selects a slice within its batch entry (the first `batch_rank` axes). The rank
 * of `shape` is unknown if the tuple length is unknown. */
nnpar_status np_infer_selected_shape(const np_call *call, int64_t batch_rank, np_shape *shape);
nnpar_status np_select_slices(np_call *call, int batch_rank, np_slice_selection *selection);

#endif

/* Selects the tensors whose excerpts an HTML report shows. */
#ifndef NP_COMPARE_SNAPSHOTS_H
#define NP_COMPARE_SNAPSHOTS_H

#include "compare/replay/layer.h"

/* Offers the layer to the comparison's snapshots, if it keeps any. `reference` may be NULL unless
 * it is an output. */
nnpar_status np_add_snapshots(const np_layer_check *check, const nnpar_tensor *reference);

#endif

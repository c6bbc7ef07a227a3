/* Reads a dumped tensor in the model's layout, and measures its errors. */
#ifndef NP_COMPARE_LAYER_READER_H
#define NP_COMPARE_LAYER_READER_H

#include "compare/replay/layer.h"

/* The first read of a layer. If a raw file has several readings, its item gets one that matches. */
nnpar_status np_read_matching_tensor(np_layer_check *check, const nnpar_tensor *reference);

/* With `must_replay`, the layer is first recomputed from the dump. */
nnpar_status np_read_and_measure(np_layer_check *check, const nnpar_tensor *reference,
                                 bool must_replay);

#endif

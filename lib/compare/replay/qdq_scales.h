/* Describes the model's explicit quantization in the current region. */
#ifndef NP_COMPARE_REPLAY_QDQ_SCALES_H
#define NP_COMPARE_REPLAY_QDQ_SCALES_H

#include "compare/replay/comparer.h"

/* Gets the scale of `value` if a node of the region quantizes it, or else 0. */
nnpar_status np_find_qdq_scale(np_comparer *comparer, const nnpar_value *value, double *out);

#endif

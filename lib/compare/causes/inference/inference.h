/* Infers fault hypotheses from the recomputed and dumped values. */
#ifndef NP_COMPARE_CAUSES_INFERENCE_INFERENCE_H
#define NP_COMPARE_CAUSES_INFERENCE_INFERENCE_H

#include "compare/causes/explain.h"

/* Each appends its hypotheses to the search, already replayed and tested, and does nothing if a
 * hypothesis without fitted parameters is proven. */

/* Reads hypotheses off the layer's own tensors, in linear time. */
nnpar_status np_infer_causes(np_search *search);

/* Fits the flexible families, and those at nodes further upstream, which takes many replays. */
nnpar_status np_fit_inferred_causes(np_search *search);

/* Replays up to `replay_count` index maps, tilings and omitted last channels, however low the
 * gradient ranks them. */
nnpar_status np_enumerate_inferred_causes(np_search *search, size_t replay_count);

/* undetermined.c: sets `search->caveat` if the input leaves a part of `proof` unknown, and
 * `*is_refuted` if that part is likely to matter on another input. */
nnpar_status np_find_undetermined_parts(np_search *search, const np_cause_candidate *proof,
                                        bool *is_refuted);

#endif

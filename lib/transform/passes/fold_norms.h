/* Folds normalizations into weights, as toolchains do before quantization. */
#ifndef NP_TRANSFORM_PASSES_FOLD_NORMS_H
#define NP_TRANSFORM_PASSES_FOLD_NORMS_H

#include "analysis/shape_inference.h"
#include "transform/edit/rewriter.h"

/* The per-channel transform of a layer's output: x * factors + offsets. */
typedef struct np_channel_map {
    size_t count;
    double *factors;
    double *offsets;
} np_channel_map;

/* Sets `map` to the identity, in memory that `rw` owns. Returns false after an error. */
bool np_init_channel_map(np_rewriter *rw, size_t count, np_channel_map *map);

/* Applies a BatchNormalization after `map`. Returns false if its operands can't be folded. */
bool np_compose_batch_norm(const np_analysis *analysis, const nnpar_node *node,
                           np_channel_map *map);

/* Folds BatchNormalization and per-channel constant Mul and Add into the preceding Conv,
 * ConvTranspose or Gemm. The layer keeps its node name and uses the output name of the last folded
 * node. */
nnpar_status np_pass_fold_norms(nnpar_context *ctx, const nnpar_graph *graph, nnpar_graph **out);

#endif

/* The table of rewrites for data movement, reductions, matrix products and activations. */
#include "transform/rewrites/node_builders.h"

#define SOFTMAXES "Softmax LogSoftmax Hardmax"
#define REDUCTIONS                                                                              \
    "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd " \
    "ReduceSum ReduceSumSquare"

const np_rewrite np_shape_rewrites[] = {
    {"roll-as-slices", "Gather", "is now a roll by Slice and Concat", np_rewrite_roll_as_slices},
    {"gather-as-slices", "Gather", "is now Slice and Concat", np_rewrite_gather_as_slices},
    {"tile-as-concat", "Tile", "is now a Concat of copies", np_rewrite_tile_as_concat},
    {"expand-as-concat", "Expand", "is now a Concat of copies", np_rewrite_expand_as_concat},
    {"squeeze-as-reshape", "Squeeze Unsqueeze", "is now a Reshape", np_rewrite_squeeze_as_reshape},
    {"squeeze-to-host", "Squeeze Unsqueeze",
     "is now removed, and downstream tensors keep their axes", np_rewrite_squeeze_to_host},
    {"softmax-last-axis", SOFTMAXES, "is now on the last axis, set explicitly",
     np_rewrite_softmax_last_axis},
    {"softmax-channel-axis", SOFTMAXES, "is now on axis 1, set explicitly",
     np_rewrite_softmax_channel_axis},
    {"softmax-decomposed", "Softmax LogSoftmax", "is now Exp, reductions and arithmetic",
     np_rewrite_softmax_decomposed},
    {"reduce-as-pool", "ReduceMax ReduceMean ReduceMin ReduceSum GlobalAveragePool GlobalMaxPool",
     "is now a pool", np_rewrite_reduce_as_pool, NP_BOUNDED_DATA},
    {"reduce-as-matmul", "ReduceMean ReduceSum GlobalAveragePool", "is now a MatMul for each axis",
     np_rewrite_reduce_as_matmul, NP_BOUNDED_DATA},
    {"reduce-moved-axis", REDUCTIONS,
     "is now on the channel axis, or on the height axis if it reduced the channels",
     np_rewrite_reduce_moved_axis, NP_FINITE_DATA | NP_BOUNDED_DATA},
    {"reduce-height-axis", REDUCTIONS, "is now on the height axis, with keepdims=1",
     np_rewrite_reduce_height_axis, NP_FINITE_DATA | NP_BOUNDED_DATA},
    {"gemm-as-conv", "Gemm MatMul", "is now a Conv", np_rewrite_gemm_as_conv,
     NP_BOUNDED_DATA | NP_FINITE_WEIGHTS | NP_BOUNDED_WEIGHTS},
    {"gemm-plain-weights", "Gemm", "is now a Gemm that neither transposes nor scales",
     np_rewrite_gemm_plain_weights, NP_BOUNDED_DATA | NP_FINITE_WEIGHTS | NP_BOUNDED_WEIGHTS},
    {"slice-per-axis", "Slice", "is now one Slice for each axis", np_rewrite_slice_per_axis},
    {"activation-decomposed",
     "Celu Clip Elu Gelu HardSigmoid HardSwish LeakyRelu Mish PRelu Relu Selu Sigmoid Softplus "
     "Softsign Swish Tanh",
     "is now decomposed into simpler operators", np_rewrite_activation_decomposed,
     NP_FINITE_WEIGHTS},
    {"depth-to-space-other-mode", "DepthToSpace", "is now a channel shuffle and the other mode",
     np_rewrite_depth_to_space_other_mode},
    {"blocks-as-reshape", "DepthToSpace SpaceToDepth", "is now Reshape, Transpose and Reshape",
     np_rewrite_blocks_as_reshape},
    {"batch-norm-folded", "BatchNormalization", "is now folded into the preceding layer's weights",
     np_rewrite_batch_norm_folded},
    {"batch-norm-as-arithmetic", "BatchNormalization", "is now a Mul and an Add",
     np_rewrite_batch_norm_as_arithmetic},
    {"flatten-explicit-order", "Flatten Reshape", "is now flattened channel by channel",
     np_rewrite_flatten_explicit_order},
    {0}};

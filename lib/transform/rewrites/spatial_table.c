/* The table of rewrites for resizes, convolutions, pools and pads. */
#include "transform/rewrites/spatial.h"

#define RESIZES "Resize Upsample"
#define CONVS "Conv ConvTranspose"
#define POOLS "MaxPool AveragePool"

const np_rewrite np_image_rewrites[] = {
    {"resize-respell", RESIZES, "now has attributes that targets accept",
     np_rewrite_resize_attributes},
    {"resize-steps", RESIZES, "is now a chain of resizes with smaller scales",
     np_rewrite_resize_steps, NP_FINITE_DATA | NP_BOUNDED_DATA},
    {"resize-conv", RESIZES, "is now plain nearest resizes, Slices and depthwise filters",
     np_rewrite_resize_conv, NP_FINITE_DATA | NP_BOUNDED_DATA},
    {"resize-slices", RESIZES, "is now Slices and Concats", np_rewrite_resize_slices},
    {"resize-matmul", RESIZES, "is now a MatMul for each axis", np_rewrite_resize_matmul,
     NP_FINITE_DATA | NP_BOUNDED_DATA},
    {"resize-nearest-approximation", RESIZES, "is now a plain nearest resize",
     np_rewrite_resize_nearest, .approximate = true},
    {"conv-explicit-pad", CONVS, "now pads or crops in a separate node",
     np_rewrite_conv_explicit_pad, NP_FINITE_DATA},
    {"conv-undilated", CONVS, "now has zeros in its kernel instead of a dilation",
     np_rewrite_conv_undilated, NP_FINITE_DATA},
    {"conv-pointwise", "Conv", "is now a sum of pointwise Convs", np_rewrite_conv_pointwise},
    {"conv-separate-bias", CONVS " Gemm", "now adds its bias in a separate node",
     np_rewrite_conv_separate_bias, NP_FINITE_WEIGHTS | NP_BOUNDED_WEIGHTS},
    {"deconv-no-output-padding", "ConvTranspose",
     "now has a larger kernel instead of output_padding", np_rewrite_deconv_no_output_padding,
     NP_FINITE_DATA},
    {"deconv-as-conv", "ConvTranspose", "is now a Conv whose channels are interleaved",
     np_rewrite_deconv_as_conv, NP_FINITE_DATA | NP_FINITE_WEIGHTS},
    {"pool-explicit-pad", POOLS, "now pads in separate nodes", np_rewrite_pool_explicit_pad},
    {"pool-cascade", POOLS, "is now a chain of small pools", np_rewrite_pool_cascade},
    {"pool-as-conv", "AveragePool", "is now a depthwise Conv", np_rewrite_pool_as_conv,
     NP_BOUNDED_DATA},
    {"pool-slices", POOLS, "is now the maximum or mean of Slices", np_rewrite_pool_slices,
     NP_BOUNDED_DATA},
    {"global-pool-split", "GlobalAveragePool GlobalMaxPool", "now pools in steps",
     np_rewrite_global_pool_split},
    {"pad-as-concat", "Pad", "is now Slices and Concats", np_rewrite_pad_as_concat},
    {0},
};

/* The templates of the generated cases: the operators and attributes of edge models, and the
 * sequences that compilers fuse. */
#include "jobs/probe/templates.h"

#define BATCH "{n:1|1|1|1|1|1|1|2}"
#define CHANNELS "{c:4|3|8|1|16|5|4|72}"
#define PLANE "{s:8,10|9,13|16,20|7,7|8,10|9,13|6,70|40,12}"
#define IMAGE_DIMS BATCH "," CHANNELS "," PLANE
#define IMAGE " x:" IMAGE_DIMS

/* An input of rank 4, 3, 2 or 5, with an axis attribute that suits it. */
#define TENSOR_AND_AXIS                                                      \
    " {r:x:1,4,8,10 {a:axis=1|axis=-1|axis=2|axis=3||axis=-2|axis=-3}"       \
    "|x:2,3,9,13 {a:axis=1|axis=-1|axis=2|axis=3||axis=0|axis=-3}"           \
    "|x:1,72,5,70 {a:axis=1|axis=-1|axis=2|axis=3||axis=-2|axis=-3}"         \
    "|x:1,6,10 {b:axis=1|axis=2|axis=-1|}|x:3,10 {b:axis=1|axis=0|axis=-1|}" \
    "|x:1,3,4,5,6 {b:axis=1|axis=2|axis=4|}}"

#define STRIDES \
    " {t:|strides=2,2|strides=1,1|strides=2,2|strides=1,2|strides=2,1|strides=3,3|strides=4,4}"
#define DILATIONS " {d:|||dilations=1,1|dilations=2,2|dilations=2,2|dilations=3,3|dilations=1,2}"
#define AUTO_PADS "auto_pad=SAME_UPPER|auto_pad=SAME_LOWER|auto_pad=VALID"

/* The letter g links the input's channels, the weights' shape, the bias and the group count. */
#define CONV_CHANNELS "{g:4|3|8|8|16|1|72|4|12|5|8|32}"
#define CONV_FILTERS "{g:6|8|8|4|16|4|8|8|6|7|16|72}"
#define CONV_GROUPS " {g:|group=1|group=8|group=2|group=16|||group=4|group=3||group=4|}"
#define CONV_WEIGHTS " w:" CONV_FILTERS ",{g:4|3|1|4|1|1|72|1|4|5|2|32},"
#define CONV_KERNEL "{k:3,3|1,1|5,5|3,3|7,7|2,2|1,3|3,1|1,9|9,1|4,4|3,5|9,9|1,5|11,11|3,3}"
#define CONV_SAME_PADS                                                                        \
    "pads={k:1,1,1,1|0,0,0,0|2,2,2,2|1,1,1,1|3,3,3,3|0,0,1,1|0,1,0,1|1,0,1,0|0,4,0,4|4,0,4,0" \
    "|1,1,2,2|1,2,1,2|4,4,4,4|0,2,0,2|5,5,5,5|1,1,1,1}"
/* ONNX Runtime itself rejects a dilation with auto_pad. */
#define CONV_PADS                                          \
    "{p:" CONV_SAME_PADS "||" CONV_SAME_PADS               \
    "|pads=1,1,1,1|pads=0,0,1,1|pads=2,1,0,1|pads=1,2,1,2" \
    "|pads=0,0,0,0}" DILATIONS
#define CONV                                                                                    \
    "Conv x:" BATCH "," CONV_CHANNELS                                                           \
    ",{s:10,12|13,15|16,20|12,12|9,70|40,14}" CONV_WEIGHTS CONV_KERNEL " {b:w:" CONV_FILTERS    \
    "|} {h:kernel_shape=" CONV_KERNEL "|kernel_shape=" CONV_KERNEL "|kernel_shape=" CONV_KERNEL \
    "|kernel_shape=" CONV_KERNEL "|kernel_shape=" CONV_KERNEL "|}" CONV_GROUPS STRIDES          \
    " {q:" CONV_PADS "|" CONV_PADS "|" CONV_PADS "|{a:" AUTO_PADS "}}"

#define DECONV_KERNEL "{k:2,2|3,3|4,4|3,3|5,5|1,1|2,3|8,8}"
#define DECONV                                                                                 \
    "ConvTranspose x:" BATCH                                                                   \
    ",{g:4|3|8|8|16},{s:6,8|5,7|9,12} w:{g:4,6|3,4|8,1|8,3|16,8}," DECONV_KERNEL               \
    " {b:w:{g:6|4|8|6|8}|} kernel_shape=" DECONV_KERNEL                                        \
    " {g:|group=1|group=8|group=2|} {t:strides=2,2 {o:|output_padding=1,1|output_padding=0,1}" \
    "|strides=1,1|strides=2,2 {o:|output_padding=1,1|output_padding=0,0}"                      \
    "|strides=3,3 {o:|output_padding=1,1|output_padding=2,2}|strides=1,2|strides=4,4}"         \
    " {d:|||dilations=1,1|dilations=2,2}"                                                      \
    " {p:|pads=1,1,1,1|pads=0,0,0,0|pads=1,1,1,1|pads=0,0,1,1|pads=2,2,2,2|pads=1,0,1,0"       \
    "}"

/* A pool's pads must be smaller than its kernel. With auto_pad, a stride above the kernel's size
 * would make them negative. */
#define POOL_WINDOW                                                                  \
    "kernel_shape={k:3,3|2,2|3,3|5,5|2,3|4,4|7,7|1,3|9,9|2,2}" STRIDES               \
    " {p:|pads={k:1,1,1,1|1,1,1,1|1,1,1,1|2,2,2,2|1,1,1,1|1,1,1,1|3,3,3,3|0,1,0,1"   \
    "|4,4,4,4|0,0,1,1}|pads=0,0,0,0|pads={k:1,1,1,1|1,1,1,1|1,1,1,1|1,1,1,1|0,1,0,1" \
    "|2,2,2,2|2,2,2,2|0,1,0,1|2,2,2,2|1,1,1,1}|pads={k:0,0,1,1|0,0,1,1|1,0,0,1"      \
    "|1,1,2,2|0,1,1,1|1,1,2,2|2,2,3,3|0,0,0,1|3,3,4,4|1,1,0,0}"                      \
    "|pads={k:1,1,1,1|0,0,1,1|2,2,2,2|2,2,2,2|1,1,1,1|1,1,1,1|3,3,3,3|0,1,0,1|4,4,4,4|1,1,1,1}}"
#define POOL                                                                   \
    IMAGE " {q:" POOL_WINDOW "|" POOL_WINDOW "|" POOL_WINDOW                   \
          "|kernel_shape={j:3,3|2,2|5,5|4,4|2,3} {u:strides=2,2||strides=1,2}" \
          " {a:auto_pad=SAME_UPPER|auto_pad=SAME_LOWER|" AUTO_PADS "}}"        \
          " {e:|ceil_mode=1|ceil_mode=0|ceil_mode=1|}"

#define COORDINATES                                                                           \
    " {o:coordinate_transformation_mode=asymmetric|coordinate_transformation_mode=half_pixel" \
    "|coordinate_transformation_mode=align_corners"                                           \
    "|coordinate_transformation_mode=pytorch_half_pixel}"
#define ROUNDING                                                               \
    " {u:nearest_mode=floor|nearest_mode=round_prefer_floor|nearest_mode=ceil" \
    "|nearest_mode=round_prefer_ceil}"
/* The letter c links the input with the `sizes` operand. */
#define RESIZE_TO(scales, sizes) \
    "Resize x:{c:1,4|1,3|1,8|2,3},{s:8,10|6,6|5,7} {z:" scales "|" scales "|" sizes "}"
#define SCALES "f:1,1,{f:2,2|4,4|1.5,1.5|0.5,0.5|3,3|8,8|1,2|2,3|2.5,2.5|0.75,0.75|16,16}"
#define SIZES "i:{c:1,4|1,3|1,8|2,3},{e:16,20|12,12|13,17|4,5|32,40|3,3}"
#define RESIZE RESIZE_TO("_ " SCALES, "_ _ " SIZES)

#define PAD_AMOUNTS                                                                         \
    " i:{p:0,0,1,1,0,0,1,1|0,0,0,0,0,0,1,1|0,0,2,1,0,0,0,3|0,0,3,3,0,0,3,3|0,0,0,2,0,0,0,2" \
    "|0,0,2,0,0,0,2,0|0,1,0,0,0,2,0,0|0,0,5,5,0,0,5,5}"

#define REDUCTION_AXES(since)                                                    \
    " {r:x:1,4,8,10 axes@" since "={a:2,3|1,|3,|2,|-1,|1,2,3|1,2|-2,-1}"         \
    "|x:2,72,7,9 axes@" since "={a:2,3|1,|3,|2,|-1,|0,|1,3|-3,}"                 \
    "|x:1,6,10 axes@" since "={b:2,|1,|-1,}|x:3,10 axes@" since "={b:1,|0,|-1,}" \
    "|x:1,4,40,70 axes@" since "={b:2,3|3,|2,}} {k:keepdims=1|keepdims=0|}"

#define OPERAND_DIMS "{e:1,4,8,10|1,4,1,1||4,1,1|1,1,8,10|10|1|1,4,8,1|1,1,1,10|2,4,8,10}"
#define BINARY(op, sign)                                                                \
    {op " {v:x:1,4,8,10 " sign "x:{f:1,4,8,10|1,4,1,1|1,1,8,10|1,4,8,1|1,1,1,10}"       \
        "|x:1,4,8,10 " sign "w:" OPERAND_DIMS "|w:" OPERAND_DIMS " " sign "x:1,4,8,10"  \
        "|x:1,4,1,1 " sign "x:1,4,8,10|x:{r:1,6,10|3,10|1,3,4,5,10} " sign "{u:x|w}:10" \
        "|x:2,72,7,9 " sign "x:2,72,7,9|x:1,4,8,1 " sign "x:1,1,1,10}",                 \
     24, 13}

#define UNARY(op, opset) {op " x:{r:1,4,8,10|2,72,7,9|1,6,10|3,10}", 0, opset}

/* The layers that a compiler may fuse others into. */
#define PLAIN_CONV(input)                                                        \
    "Conv " input " w:{g:8,8,3,3|8,1,3,3|8,8,1,1|8,4,3,3} {b:w:8|}"              \
    " kernel_shape={g:3,3|3,3|1,1|3,3} pads={g:1,1,1,1|1,1,1,1|0,0,0,0|1,1,1,1}" \
    " {g:|group=8||group=2} {t:||strides=2,2}"
#define FIRST_CONV PLAIN_CONV("x:1,8,9,12")
#define PLAIN_DECONV                                                 \
    "ConvTranspose x:1,8,5,6 w:8,8,{k:2,2|4,4} {b:w:8|} strides=2,2" \
    " {k:kernel_shape=2,2|kernel_shape=4,4 pads=1,1,1,1}"
#define BATCH_NORM(input) "BatchNormalization " input " w:8 w:8 w:8 pw:8"
#define ACTIVATION(input)                                                                     \
    "{a:Relu " input "|Clip " input " fs:0 fs:6|LeakyRelu " input " alpha=0.1|Sigmoid " input \
    "|Clip " input " fs:-1 fs:1|Tanh " input "|PRelu " input " w:8,1,1|HardSigmoid " input "}"
#define ARITHMETIC(input) "{o:Add|Mul|Sub|Div} " input " pw:{e:1,8,1,1||8,1,1}"

const np_case_template np_case_templates[] = {
    {CONV, 200, 13},
    {"Conv x:1,4,20 w:{g:6,4|4,1},{k:3|1|5} {b:w:{g:6|4}|} kernel_shape={k:3|1|5}, {g:|group=4}"
     " {t:|strides=2,} {d:|dilations=2,} {p:|pads=1,1|pads=2,0}",
     10, 13},
    {"Conv x:1,3,5,6,8 w:4,3,{k:3,3,3|1,3,3} w:4 kernel_shape={k:3,3,3|1,3,3}"
     " {p:|pads=1,1,1,1,1,1}",
     0, 13},
    {DECONV, 90, 13},
    {"ConvTranspose x:1,4,{s:6,8|5,7} w:4,6,{k:2,2|3,3|4,4} w:6 kernel_shape={k:2,2|3,3|4,4}"
     " strides={t:2,2|1,1} auto_pad={a:SAME_UPPER|SAME_LOWER}",
     8, 13},
    {"MaxPool" POOL " {d:||||dilations=1,1|dilations=2,2}", 100, 13},
    {"AveragePool" POOL " {i:|count_include_pad=1|count_include_pad=0|count_include_pad=1}", 130,
     13},
    {"{o:MaxPool|AveragePool} x:1,4,20 kernel_shape={k:2|3}, {t:strides=2,|} {p:|pads=1,1}", 8, 13},
    {"GlobalAveragePool x:" BATCH "," CHANNELS ",{s:8,10|7,7|16,20|30,40|60,80|1,9}", 6, 13},
    {"GlobalMaxPool x:" BATCH "," CHANNELS ",{s:8,10|7,7|16,20|30,40|60,80|1,9}", 0, 13},
    {RESIZE " mode=nearest" COORDINATES ROUNDING, 150, 13},
    {RESIZE " mode=linear" COORDINATES, 70, 13},
    {RESIZE " mode=cubic" COORDINATES " {a:|cubic_coeff_a=-0.5} {x:||exclude_outside=1}", 20, 13},
    {RESIZE_TO("f: " SCALES,
               "f: f: " SIZES) " mode={m:nearest nearest_mode=floor|linear}" COORDINATES,
     8, 11},
    {"Pad x:" BATCH ",{c:4|3|16},{s:8,10|9,13}" PAD_AMOUNTS
     " {m:mode=constant|mode=reflect|mode=edge|fs:1.5|fs:0 mode=constant|fs:-2 mode=constant}",
     40, 13},
    {"Pad x:1,6,10 i:{p:0,0,1,0,0,1|0,0,2,0,0,0|0,1,0,0,1,0} mode={m:constant|reflect|edge}", 0,
     13},
    {"Softmax" TENSOR_AND_AXIS, 30, 13},
    {"Softmax" TENSOR_AND_AXIS, 10, 11},
    {"LogSoftmax" TENSOR_AND_AXIS, 6, 13},
    {"ArgMax" TENSOR_AND_AXIS " {k:keepdims=1|keepdims=0}", 10, 13},
    {"Flatten" TENSOR_AND_AXIS, 4, 13},
    {"ReduceMean" REDUCTION_AXES("18"), 40, 13},
    {"ReduceSum" REDUCTION_AXES("13"), 24, 13},
    {"ReduceMax" REDUCTION_AXES("18"), 24, 13},
    {"ReduceMin" REDUCTION_AXES("18"), 4, 13},
    {"ReduceL2" REDUCTION_AXES("18"), 4, 13},
    {"{o:ReduceMean|ReduceMax} x:1,4,8,10 axes@18={a:2,3|1,|-1,} keepdims={k:1|0}", 6, 20},
    {"Gemm {a:x:{m:1|3},{k:12|70|300}|x:{m:1|3},{k:12|70|300}|x:{m:1|3},{k:12|70|300}"
     "|x:{k:12|70|300},{m:1|3} transA=1} {b:w:{o:5|40},{k:12|70|300} transB=1"
     "|w:{k:12|70|300},{o:5|40}|w:{k:12|70|300},{o:5|40} transB=0} {c:w:{o:5|40}||w:1,{o:5|40}}"
     " {l:|alpha=1.0|alpha=0.5} {e:|beta=1.0|beta=2.0}",
     40, 13},
    {"MatMul {r:x:3,{k:12|70} {v:w|x}:{k:12|70},5|x:1,6,{k:12|70} {v:w|x}:{k:12|70},5"
     "|x:2,6,{k:12|70} {v:w|x}:2,{k:12|70},5|x:1,3,6,{k:12|70} {v:w|x}:1,3,{k:12|70},5"
     "|x:1,3,6,{k:12|70} {v:w|x}:{k:12|70},5|w:5,{k:12|70} x:1,3,{k:12|70},6}",
     30, 13},
    {"BatchNormalization x:{r:1,8,9,12|2,8,7,7|1,8,10|3,8} w:8 w:8 w:8 pw:8"
     " {e:|epsilon=0.001|epsilon=0.1}",
     4, 13},
    {"InstanceNormalization x:{r:1,8,9,12|2,8,7,7|1,8,10} w:8 w:8 {e:|epsilon=0.1}", 0, 13},
    {"LayerNormalization {r:x:1,6,10 w:10 {b:w:10|}|x:1,4,8,10 w:10 {b:w:10|}|x:3,70 w:70 w:70"
     "|x:1,4,8,10 w:8,10 w:8,10 axis=2|x:1,4,8,10 w:4,8,10 w:4,8,10 axis=1} {e:|epsilon=0.1}",
     0, 17},
    {"LRN x:1,8,9,12 size={k:3|5} {a:alpha=0.01|} {b:|beta=0.5 bias=2.0}", 0, 13},
    {"Concat {r:x:1,4,8,10 x:1,{c:4|3|72},8,10 {m:|x:1,2,8,10|w:1,2,8,10"
     "|x:1,2,8,10 x:1,4,8,10 x:1,1,8,10} axis={a:1|-3}"
     "|x:1,4,8,10 x:1,4,{e:8|5},10 {l:|x:1,4,2,10} axis={a:2|-2}"
     "|x:1,4,8,10 x:1,4,8,{e:10|5} {l:|x:1,4,8,2} axis={a:3|-1}|x:1,4,8,10 x:2,4,8,10 axis=0"
     "|x:1,6,10 x:1,6,10 {l:|x:1,6,10} axis={b:1|2|-1}|x:3,10 x:3,10 axis={b:1|0|-1}"
     "|x:1,3,4,5,6 x:1,3,4,5,6 axis={b:1|2|4}}",
     36, 13},
    {"Split x:{n:1|2},6,12,18 axis={a:1|2|3|-1} {o:outputs=2|outputs=3"
     "|split@13={a:2,4|5,7|4,14|10,8} outputs=2}",
     12, 13},
    {"Slice x:{n:1|1|2},8,10,12 {m:i:{b:0|1|-5|3} i:{e:6|9223372036854775807|-1} i:{a:1|2|3|-1}"
     " {t:i:1||i:2|i:3}|i:{b:0|1|-5|3} i:{e:6|9223372036854775807|-1} i:{a:1|2|3|-1}"
     " {t:i:1||i:2|i:3}|i:{b:0,0|1,0|0,1|2,3} i:7,9 i:{a:2,3|1,2|1,3|2,3} {t:i:1,1||i:2,2|i:1,2}"
     "|i:-1 i:{e:-100|0|2} i:{a:1|2|3|-1} i:{u:-1|-2}}",
     50, 13},
    {"Slice x:{r:1,6,10|3,10|1,3,4,5,6} i:1 i:3 i:{a:1|-1} {t:|i:1}", 4, 13},
    {"Gather x:{r:1,6,6,6|1,6,8,10|2,6,8,10} {i:i:1,2,3,4,5,0|is:2|i:4,0,3|i:1,2,3|is:-1|i:-1,0"
     "|i:5,4,3,2,1,0|i:2|i:3,4,5,0,1,2} axis={a:2|1|3|-1}",
     36, 13},
    {"Gather x:{r:6,10|1,6,10} {i:i:4,0,3|is:2} {r:axis={a:0|1}|axis={a:1|2}}", 4, 13},
    {"Transpose {r:x:{c:1,4,8,10|2,3,9,13|1,72,7,9} perm={p:0,2,3,1|0,3,1,2|0,1,3,2|0,2,1,3"
     "|0,3,2,1|1,0,2,3|2,3,0,1|3,2,1,0}|x:{c:1,4,8,10|2,3,9,13|1,72,7,9} perm={p:0,2,3,1|0,3,1,2"
     "|0,1,3,2|0,2,1,3|0,3,2,1|1,0,2,3|2,3,0,1|3,2,1,0}|x:2,6,10 perm={q:0,2,1|1,0,2|2,0,1}"
     "|x:3,10 perm=1,0|x:1,3,4,5,6 perm={q:0,2,1,3,4|0,1,3,4,2|0,4,1,2,3}"
     "|x:1,2,3,4,5,6 perm=0,1,4,2,5,3}",
     36, 13},
    {"Reshape x:1,4,8,10 i:{e:1,320|1,-1|1,4,80|0,0,-1|1,2,2,8,10|1,8,4,10|1,32,10|4,80|1,4,80,1"
     "|-1,10|1,2,2,4,2,10|1,320,1,1}",
     0, 13},
    {"Reshape x:{r:1,320|1,4,80|2,160|1,2,2,8,10} i:1,4,8,10", 0, 13},
    {"Reshape x:1,4,8,10 i:{e:1,320|1,4,80} allowzero={z:1|0}", 0, 17},
    {"Squeeze {a:x:1,1,8,10 axes@13=1,|x:1,4,1,1 axes@13=2,3|x:1,4,8,10 axes@13=0,"
     "|x:1,4,1,10 axes@13=2,|x:1,4,8,1 axes@13=-1,|x:1,4,1,10|x:1,6,1 axes@13=2,}",
     0, 13},
    {"Unsqueeze x:{r:1,6,10|3,10|1,4,8,10} axes@13={a:1,|0,|2,|-1,|2,3}", 6, 13},
    {"Tile x:1,4,{s:5,6|1,1} i:{e:1,1,2,2|1,2,1,1|1,1,3,1|1,1,1,3|2,1,1,1|1,2,2,2}", 8, 13},
    {"Tile x:{r:1,6,4|3,4} i:{r:1,{e:2,1|1,3|2,2}|{e:2,1|1,3|2,2}}", 6, 13},
    {"Expand x:{r:1,4,1,1|1,1,8,10|1,4,8,1|1,1,1,10|8,10} i:{n:1|2},4,8,10", 0, 13},
    /* A permutation may be invisible if the output has 1 or `blocksize` channels. */
    {"DepthToSpace x:{n:1|1|2},{k:{c:12|16|20}|{c:18|36|45}|{c:32|48|80}},{s:5,6|8,10}"
     " blocksize={k:2|3|4} {m:mode=DCR|mode=CRD|}",
     24, 13},
    {"SpaceToDepth x:{n:1|2},{c:3|1|8},12,24 blocksize={k:2|3|4}", 4, 13},
    {"TopK x:{r:1,70|1,6,10|1,4,8,10} i:{k:3|1} {a:|axis=1} {l:|largest=0} outputs=2", 4, 13},
    BINARY("Add", ""),
    BINARY("Mul", ""),
    BINARY("Sub", ""),
    BINARY("Div", "p"),
    {"{o:Max|Min} x:1,4,8,10 {v:x:1,4,8,10|fs:0.5|w:1,4,1,1}", 12, 13},
    {"Sum x:1,4,8,10 x:1,4,8,10 {m:|x:1,4,8,10}", 0, 13},
    {"Pow px:{r:1,4,8,10|1,6,10} fs:{e:2|0.5|3|-1}", 0, 13},
    {"Clip x:{r:1,4,8,10|1,6,10|3,10} {b:fs:0 fs:6|fs:-1 fs:1|fs:0 fs:1|fs:0|_ fs:2|fs:-2.5"
     "|fs:0.5 fs:4}",
     4, 13},
    {"LeakyRelu x:{r:1,4,8,10|2,72,7,9|3,10} {a:alpha=0.1||alpha=0.2|alpha=0.5|alpha=1.5}", 4, 13},
    {"PRelu x:{n:1|2},4,8,10 w:{e:4,1,1|1|1,4,1,1|4,8,10|10}", 0, 13},
    {"HardSigmoid x:{r:1,4,8,10|1,8,1,1|3,10} {a:alpha=0.166667 beta=0.5||alpha=0.2 beta=0.5"
     "|alpha=0.25 beta=0.4}",
     4, 13},
    {"Elu x:{r:1,4,8,10|3,10} {a:|alpha=0.5|alpha=2.0}", 0, 13},
    {"Gelu x:{r:1,4,8,10|1,6,10} {a:|approximate=tanh}", 0, 20},
    {"{o:Sqrt|Log|Reciprocal} px:{r:1,4,8,10|1,6,10}", 12, 13},
    UNARY("Relu", 13),
    UNARY("Sigmoid", 13),
    UNARY("Tanh", 13),
    UNARY("Exp", 13),
    UNARY("Erf", 13),
    UNARY("Softplus", 13),
    UNARY("HardSwish", 17),
    UNARY("Mish", 20),
    {"{o:Abs|Neg|Floor|Selu|Softsign|Sin|Cos|Identity} x:1,4,8,10", 0, 13},
    {"{o:Relu x:1,4,8,10|Add x:1,4,8,10 x:1,4,8,10}", 0, 11},
    {"{o:Relu x:1,4,8,10|Add x:1,4,8,10 x:1,4,8,10}", 0, 17},
    {"{o:Relu x:1,4,8,10|Add x:1,4,8,10 x:1,4,8,10}", 0, 20},

    {FIRST_CONV "; " ACTIVATION("$0"), 44, 13},
    {FIRST_CONV "; HardSwish $0", 0, 17},
    {FIRST_CONV "; " BATCH_NORM("$0") " {e:|epsilon=0.1}", 8, 13},
    {FIRST_CONV "; " ARITHMETIC("$0"), 14, 13},
    {FIRST_CONV "; Sigmoid $0; Mul $0 $1", 0, 13},
    {FIRST_CONV "; {o:MaxPool|AveragePool} $0 kernel_shape=2,2 strides=2,2", 0, 13},
    {FIRST_CONV "; Add {r:$0 x|x $0}{a:|; Relu $1}", 6, 13},
    {FIRST_CONV "; " BATCH_NORM("$0") "; {a:Relu $1|Clip $1 fs:0 fs:6}", 0, 13},
    {PLAIN_DECONV "; {f:" BATCH_NORM("$0") "|" ACTIVATION("$0") "|Add $0 w:1,8,1,1}", 14, 13},
    {"Pad x:1,8,9,12 i:{p:0,0,1,1,0,0,1,1|0,0,0,0,0,0,1,1} {m:|mode=reflect|mode=edge|fs:1.5};"
     " {f:" PLAIN_CONV("$0") "|MaxPool $0 kernel_shape=3,3 {t:||strides=2,2}"
                             "|AveragePool $0 kernel_shape=3,3 {t:||strides=2,2}|Conv $0 w:4,8,3,3 "
                             "kernel_shape=3,3}",
     36, 13},
    {"{f:" BATCH_NORM("x:1,8,9,12") "|" ARITHMETIC(
         "x:1,8,9,12") "|Relu x:1,8,9,12"
                       "|Resize x:1,8,4,6 _ f:1,1,2,2 mode=nearest "
                       "coordinate_transformation_mode=asymmetric"
                       " nearest_mode=floor}; " PLAIN_CONV("$0"),
     12, 13},
    {"{f:" BATCH_NORM("x:1,8,9,12") "|Add x:1,8,9,12 x:1,8,9,12|Mul x:1,8,9,12 w:1,8,1,1"
                                    "|Concat x:1,4,9,12 x:1,4,9,12 axis=1|MaxPool x:1,8,9,12 "
                                    "kernel_shape=2,2 strides=2,2};"
                                    " {a:Relu $0|Clip $0 fs:0 fs:6|LeakyRelu $0 alpha=0.1}",
     30, 13},
    {"{o:Mul|Add|Sub} x:1,8,9,12 w:{e:1,8,1,1|}; {f:Add|Mul} $0 w:{e:1,8,1,1|}", 8, 13},
    {"Gemm x:{m:1|3},12 w:8,12 w:8 transB=1; {a:Relu $0|Sigmoid $0|" BATCH_NORM(
         "$0") "|Softmax $0 axis=1}",
     0, 13},
    {"MatMul x:{r:3,12|1,6,12} w:12,8; {a:Add $0 w:8|Mul $0 fs:0.25|Relu $0|Softmax $0 axis=-1}", 6,
     13},
    {"{f:Flatten x:1,4,3,5|Reshape x:1,4,3,5 i:1,-1}; {o:Gemm $0 w:8,60 w:8 transB=1"
     "|MatMul $0 w:60,8}",
     6, 13},
    {"Transpose x:1,4,8,10 perm={p:0,2,3,1|0,1,3,2}; {f:Reshape $0 i:1,-1,4|Softmax $0 axis=3"
     "|Transpose $0 perm=0,3,1,2|MatMul $0 w:{p:4|8},5|ReduceMean $0 axes@18=1,}",
     10, 13},
    {"Reshape x:1,8,5,6 i:1,2,4,5,6; Transpose $0 perm=0,2,1,3,4; Reshape $1 i:1,8,5,6", 0, 13},
    {"{o:Sigmoid|HardSigmoid} x:1,4,8,10; Mul x $0", 0, 13},
    {"Add x:1,4,8,10 fs:3; Clip $0 fs:0 fs:6; Mul x $1; Div $2 fs:6", 0, 13},
    {"Div x:1,6,10 fs:1.4142135; Erf $0; Add $1 fs:1; Mul x $2; Mul $3 fs:0.5", 0, 13},
    {0},
};

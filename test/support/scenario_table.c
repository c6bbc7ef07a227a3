/* Defines the scenarios. Models are tiny because fault injection repeats a job once per allocation.
 */
#include "scenario.h"

#define IMAGE "x input 1,3,6,6;"
#define CONV "w noise 3,3,3,3; b noise 3; c Conv x w b pads=1,1,1,1;"

#define WRONG_RESIZE                                                   \
    IMAGE "s floats 1,1,2,2; t Tanh x; r Resize t _ s mode=linear "    \
          "coordinate_transformation_mode={half_pixel|align_corners};" \
          "y Sin r; y output"

#define WRONG_POOL                                                                      \
    IMAGE CONV "p AveragePool c kernel_shape=3,3 pads=1,1,1,1 count_include_pad={0|1};" \
               "y Relu p; y output"

#define LONG_CHAIN                                                                          \
    "x input 1,2,6,6; w noise 2,2,3,3; a Conv x w pads=1,1,1,1; b LeakyRelu a "             \
    "alpha={0.1|0.2}; c Neg b; d Add c x; e MaxPool d kernel_shape=2,2; f Neg e; g Tanh f;" \
    "h Neg g; i Add h e; y Neg i; y output"

#define ROUNDED                                                                                    \
    "x input 1,2,12,12; s float 0.0078125; {y Tanh x|t Tanh x; d Div t s; r Round d; y Mul r s}; " \
    "y output"

#define DOUBLED "x input 1,2,6,6; w noise 2,2,1,1; t Tanh x; y Conv t w; y output"

/* Shape arithmetic, a foldable BatchNormalization, and axes that the layout pass must remap. */
#define HEAD                                                                                 \
    "x input -1,3,6,6;" CONV "g floats 1,2,3; n BatchNormalization c g b b g; end Relu n;"   \
    "j Concat end x axis=1; m ReduceMean j axes=2,3; k Mul j m; d Shape k; z ints 0;"        \
    "e Gather d z; rest ints -1; f Concat e rest axis=0; r Reshape k f; y Softmax r axis=1;" \
    "y output"

#define UNSUPPORTED_OPERATORS                                                                   \
    "x input -1,2,4,4; s floats 1,1,3,3; r Resize x _ s mode=linear; w noise 2,2,3,3;"          \
    "c Conv r w auto_pad=SAME_UPPER strides=2,2; p MaxPool c kernel_shape=5,5; t ints 1,2,1,1;" \
    "u Tile p t; h HardSwish u; m Softmax h axis=1; y ReduceMean m axes=1,; y output"

#define MANY_OPERATORS                                                                           \
    "x input 1,4,4,4; w noise 4,2,2,2; u ConvTranspose x w strides=2,2; p ints 0,0,1,1,0,0,1,1;" \
    "a Pad u p mode=reflect; g noise 2; n InstanceNormalization a g g; d SpaceToDepth n "        \
    "blocksize=2; k ints 2; v,i TopK d k; s ints 8,5,2; q Reshape v s; l LayerNormalization q "  \
    "g; lw noise 1,8,2; lr noise 1,8,2; h LSTM l lw lr hidden_size=2; e Einsum h h "             \
    "equation=abcd,abed->ace; one int 1; c CumSum e one; y,z Split c; y output; z output"

/* One Concat input has 1000 times the range of the other, but only the narrow one affects y. */
#define WIDE_CONCAT                                                                            \
    "x input 1,2,6,6; wa noise 2,2,1,1 1000 1000; wb noise 2,2,1,1; a Conv x wa; b Conv x wb;" \
    "j Concat a b axis=1; w noise 4,3,1,1 0.0001 0.0001; y ConvTranspose j w; y output"

#define WIDE_CHANNEL                                                                   \
    "x input 1,2,6,6; wa noise 2,2,1,1 1000; a Conv x wa; r Relu a; g floats 0.001,1;" \
    "s ints 1,2,1,1; h Reshape g s; m Mul r h; w noise 3,2,1,1; y Conv m w; y output"

#define BOXES                                                                                   \
    "x input 1,32,4; wb noise 4,4; o MatMul x wb; u Sigmoid o; reach float 640; b Mul u reach;" \
    "ws noise 4,3; l MatMul x ws; s Sigmoid l; y Concat b s axis=2; y output"

#define FIX(output, cause) .fix = {sizeof(nnpar_fix), output, cause}

static const double channel_swap[] = {1, 1, 0}; /* channel swap only; scale 1, offset 0 */

const scenario scenarios[] = {
    {"run many operators", run_import_job, MANY_OPERATORS},
    {"run control flow", run_import_job, CONTROL_FLOW},

    {"compare a match", run_compare_job, IMAGE CONV "y {Relu|Relu} c; y output", "agree"},
    {"compare float16 tensors", run_compare_job, IMAGE CONV "y {Relu|Relu} c; y output", "float16",
     DUMP_FLOAT16},
    {"prove a resize", run_compare_job, WRONG_RESIZE, "resize.coordinates"},
    {"prove a pool", run_compare_job, WRONG_POOL, "pool.padding"},
    {"fit weights", run_compare_job, "x input 1,2,8,8; w noise 2,2,1,1 {1|3}; y Conv x w; y output",
     "conv.weights"},
    {"prove a channel order", run_compare_job,
     IMAGE "o ints {0,1,2|2,1,0}; t Gather x o axis=1; y Tanh t; y output", "input.channel_order",
     DUMP_OUTPUTS_ONLY},
    {"prove a padding", run_compare_job,
     "x input 1,2,6,6; w noise 2,2,3,3; y Conv x w pads={0,0,1,1|1,1,0,0}; y output",
     "conv.padding"},
    {"prove an axis", run_compare_job, IMAGE "y Softmax x axis={1|3}; y output", "softmax.axis"},
    {"prove an order", run_compare_job, IMAGE "t Exp x; y Concat {x t|t x} axis=1; y output",
     "concat.order"},
    {"pair unnamed outputs", run_compare_job,
     IMAGE "y Exp x; z {Tanh|Sigmoid} x; y output; z output", "DIVERGED",
     DUMP_OUTPUTS_ONLY | DUMP_UNNAMED},
    {"compare rounded layers", run_compare_job, ROUNDED, "NOISE", DUMP_OUTPUTS_ONLY},
    {"leave a fault unexplained", run_compare_job,
     IMAGE "t {Softmax|Tanh} x; y {Sin|Cosh} t; y output", "unexplained", DUMP_OUTPUTS_ONLY},
    {"search from the outputs", run_compare_job, WRONG_POOL, "pool.padding", DUMP_OUTPUTS_ONLY},
    {"rank a long region", run_compare_job, LONG_CHAIN, "activation.parameter", DUMP_OUTPUTS_ONLY},
    {"pair unnamed tensors", run_compare_job, WRONG_POOL, "pool.padding", DUMP_UNNAMED},
    {"compare two samples", run_compare_samples_job, WRONG_POOL, "pool.padding"},
    {"compare with an engine", run_compare_runner_job, DOUBLED, "conv.weights"},
    {"compare with a backend", run_compare_backend_job, IMAGE CONV "y Relu c; y output", "noise",
     .backend = "int8"},

    {"probe a converted layer", run_compare_converted_job,
     "x input 1,2,4,4; a float 0; b float {6|8}; y Clip x a b; y output", "random operands"},
    {"build a fault model", run_fault_model_job, WRONG_POOL, "applies 1 proven cause"},
    {"reduce by replay", run_reduce_job, WRONG_POOL, "AveragePool"},
    {"reduce with an engine", run_reduce_runner_job, DOUBLED, "the engine ran this model"},

    {"fold and move the channels", run_convert_job, HEAD, "Equivalent.",
     NNPAR_CONVERT_FOLD | NNPAR_CONVERT_LAYOUT},
    {"cut and expose", run_convert_job, HEAD, "Equivalent.",
     NNPAR_CONVERT_REMAINDER | NNPAR_CONVERT_EXPOSE_ALL},
    {"fold control flow", run_convert_job, CONTROL_FLOW, "Equivalent.", NNPAR_CONVERT_FOLD},
    {"rewrite a resize", run_convert_job, WRONG_RESIZE, "(resize-", FIX("r", "resize.coordinates")},
    {"rewrite with an engine", run_convert_runner_job,
     "x input 1,2,6,6; w noise 2,2,1,1; b noise 2; y Conv x w b; y output", "(conv-separate-bias"},
    {"rewrite a pool", run_convert_job, WRONG_POOL, "(pool-", FIX("p", "pool.padding")},
    {"rewrite a padding", run_convert_job, WRONG_POOL, "(conv-", FIX("c", "conv.padding")},
    {"move the channels of many operators", run_convert_job, MANY_OPERATORS, "Equivalent.",
     NNPAR_CONVERT_LAYOUT},
    {"absorb a channel order", run_convert_job, WRONG_POOL, "Equivalent.",
     .fix = {sizeof(nnpar_fix), "x", "input.channel_order", channel_swap, NP_COUNT(channel_swap)}},
    {"convert for a target", run_convert_job, UNSUPPORTED_OPERATORS, "(resize-", .profile = "tidl"},
    {"check for TIDL", run_check_job, UNSUPPORTED_OPERATORS, "Resize", .profile = "tidl"},
    {"check for Hailo", run_check_job, HEAD, "folding-operand", .profile = "hailo8"},

    {"calibrate and export", run_calibrate_job, WRONG_POOL, .backend = "int8,per-channel"},
    {"quantize a wide Concat", run_quantize_job, WIDE_CONCAT, "quant.shared_scale",
     .backend = "tidl"},
    {"quantize a wide channel", run_quantize_job, WIDE_CHANNEL, "DIVERGED", .backend = "int8"},
    {"quantize to float16", run_quantize_job,
     "x input 1,2,4,4; g float 400; a Mul x g; b Mul a g; y Div b g; y output",
     "precision.overflow", .backend = "fp16"},
    {"quantize boxes", run_quantize_job, BOXES, "quant.shared_scale", .backend = "int8"},
    {"repair a wide Concat", run_repair_job, WIDE_CONCAT, "is met", .backend = "tidl"},
    {"repair a large offset", run_repair_job,
     "x input 1,2,6,6; k float 3000; a Add x k; s Sin a; w noise 3,2,1,1; y Conv s w; y output",
     "16 bits for 1 of", .backend = "hailo"},
    {"repair a SiLU", run_repair_job,
     "x input 1,2,6,6; wa noise 2,2,1,1; a Conv x wa; g floats 100,1; k floats 0.01,1;"
     "s ints 1,2,1,1; h Reshape g s; m Mul a h; e Sigmoid m; p Mul m e; i Reshape k s; q Mul p i;"
     "w noise 3,2,1,1; y Conv q w; y output",
     "added 1 layer", .backend = "tidl"},
    {"repair boxes", run_repair_job, BOXES, "split", .backend = "int8"},
};

const size_t scenario_count = NP_COUNT(scenarios);

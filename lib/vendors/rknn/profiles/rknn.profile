# "The reference" is Rockchip's "RKNN2 Supported Operators and Constraints Reference" 2.5.0.
# "Seen" means that rknn-toolkit2 2.5.0 compiled a one-node model for the RK3588; no board ran it.
# The toolkit splits kernels and strides above the reference's limits by itself, so they have no rule.
# A node that the NPU lacks runs on the CPU, if the runtime implements it there.
format = 1
extends = static-shapes
name = rknn
about = Rockchip RKNN-Toolkit2 2.5.0, for the RK3588
max-subgraphs = 1
max-opset = 19

[opset]
evidence = seen: load_onnx rejects an opset above 19

[subgraph-limit]
message = the model splits into {subgraphs} subgraphs, and a .rknn file holds one
evidence = documented: the runtime has no fallback for an operator that it lacks

[unsupported-operator]
severity = error
kind = unsupported
operators = Acos Acosh Asin Asinh Atan Atanh Ceil Celu Cosh Selu Shrink Sign Sinh Softsign Tan Trilu
operators += GlobalLpPool LpPool ReduceL1 ReduceLogSum ReduceLogSumExp ReduceProd ReduceSumSquare
operators += IsNaN IsInf Mean GatherND ScatterElements
message = the toolkit leaves {op} to the CPU, where the runtime has it only as a custom operator
rewrites = nan-guard-removed activation-decomposed reduce-decomposed
evidence = seen, and documented: the reference's list of CPU operators

[unknown-operator]
severity = warning
kind = unproven
except = Abs Add And ArgMax ArgMin AveragePool BatchNormalization Cast Clip Concat ConstantOfShape Conv
except += ConvTranspose Cos CumSum DepthToSpace DequantizeLinear Div Dropout Einsum Elu Equal Erf Exp Expand
except += Flatten Floor Gather GatherElements Gemm GlobalAveragePool GlobalMaxPool Greater GreaterOrEqual
except += GridSample GRU Hardmax HardSigmoid HardSwish Identity InstanceNormalization LayerNormalization
except += LeakyRelu Less LessOrEqual Log LogSoftmax LpNormalization LRN LSTM MatMul Max MaxPool MaxRoiPool
except += MaxUnpool MeanVarianceNormalization Min Mish Mod Mul Neg Not OneHot Pad Pow PRelu QuantizeLinear
except += Reciprocal ReduceL2 ReduceMax ReduceMean ReduceMin ReduceSum Relu Reshape Resize ReverseSequence
except += RoiAlign Round ScatterND Shape Sigmoid Sin Size Slice Softmax Softplus SpaceToDepth Split Sqrt
except += Squeeze Sub Sum Tanh ThresholdedRelu Tile TopK Transpose Unsqueeze Upsample Where
except += Acos Acosh Asin Asinh Atan Atanh Ceil Celu Cosh Selu Shrink Sign Sinh Softsign Tan Trilu
except += GlobalLpPool LpPool ReduceL1 ReduceLogSum ReduceLogSumExp ReduceProd ReduceSumSquare
except += IsNaN IsInf Mean GatherND ScatterElements
message = no list of supported operators has {op}
rewrites = gelu-as-erf activation-decomposed norm-decomposed
evidence = documented: the reference, and the toolkit's table of 2.3.2; the toolkit rewrites some others

[resize-cubic]
severity = error
kind = unsupported
operators = Resize
when = mode == cubic
message = only nearest and linear are supported
rewrites = resize-conv resize-matmul resize-nearest-approximation
evidence = documented: the reference; seen: the compiler crashes

[pad-wrap]
severity = warning
kind = unproven
operators = Pad
when = mode == wrap
message = the toolkit leaves padding in wrap mode to the CPU, and logs an unknown target for it
rewrites = pad-as-concat
evidence = seen

[grid-sample]
severity = warning
kind = unproven
operators = GridSample
message = GridSample exists only on the GPU of some chips, in float16, with linear mode and zero padding
evidence = documented: the reference's list of GPU operators

[roi-align]
severity = error
kind = unsupported
operators = RoiAlign
when = @mode == max
when = batch > 1
message = only mode avg and batch 1 are supported
evidence = documented: the reference

[reduce-mean]
severity = warning
kind = wrong-values
operators = ReduceMean
when = rank == 4 and axes == 2 3
message = a mean over axes {axes} is reported to convert, and to give zeros on the chip
rewrites = reduce-as-global-pool reduce-as-matmul reduce-as-pool
evidence = reported: one user's wake-word model with toolkit 2.3.2; 2.5.0 places the node on the NPU

[single-row-depthwise]
severity = warning
kind = unproven
operators = Conv
when = rank == 4 and depthwise == yes and height == 1 and pads > 0 and before != (input)
message = a depthwise Conv of {shape}, which has one row, is reported to fail on the chip with "failed to submit"
advice = pad the tensor to several rows before the Conv, and slice the result
evidence = reported: one user's wake-word model with toolkit 2.3.2

[broadcast-add-relu]
severity = warning
kind = wrong-values
operators = Add
when = broadcast == channel other and after == Relu and input0 == variable and input1 == variable
message = the toolkit fuses the node with its Relu, which is reported to give zeros if {shape} broadcasts with {shape1}
rewrites = expand-before-broadcast
evidence = reported: one user's wake-word model with toolkit 2.3.2

# Hailo's table of operators is not public, so most rules are based on user reports, and are warnings.
# "hailo8-toolkit" is one user's probes of DFC 3.33.1: github.com/Kostovite/hailo8-toolkit.
format = 1
extends = static-shapes
name = hailo8
about = Hailo-8, Dataflow Compiler 3.33
max-subgraphs = 1
max-opset = 21

[dynamic-input]
when = dynamic != none input
when = dynamic-axes > 0
when = dynamic == input and rank < 2
evidence = documented: the Model Zoo's parsing guide asks for net_input_shapes

[dynamic-batch]
severity = note
kind = dynamic
operators = (input)
when = dynamic-axes == 0 and rank >= 2
message = its shape, {shape}, has a dynamic batch, which the compiler sets by itself
evidence = seen: DFC 3.33 compiled such a model with no shapes given

[opset]
severity = warning
evidence = documented for DFC 5, which takes opsets 15 to 21

[subgraph-limit]
message = the model splits into {subgraphs} subgraphs, and the parser accepts only one: nothing falls back to the host
evidence = documented: an unsupported node stops the parse

[post-processing]
severity = error
kind = unsupported
operators = NonMaxSuppression TopK NonZero Unique Compress
message = {op} must run on the host
evidence = documented: the Model Zoo's parsing guide ends detectors at their last convolutions

[box-distribution]
severity = error
kind = unsupported
operators = Reshape Transpose
when = block == box-distribution
message = the node begins the decoding of box distributions (a Softmax over bins, and their weighted sum), which must run on the host
evidence = documented: Hailo's guide to parsing YOLOv8 ends the model before it

[refused-operator]
severity = warning
kind = unsupported
operators = GatherElements Mod Where GridSample Einsum CumSum LRN RoiAlign Round Ceil Sign
operators += Sin Cos Tan Asin Acos Atan Gelu SpaceToDepth Erf
when = pattern != gelu
message = the parser is reported to reject {op}
rewrites = nan-guard-removed gelu-as-erf activation-decomposed
evidence = reported: hailo8-toolkit and other users

[control-flow]
severity = warning
kind = unsupported
operators = If Loop Scan
message = no source shows that the parser accepts {op}, and its body is unchecked
evidence = inferred: the .hn format has no such layer

[unknown-operator]
severity = warning
kind = unproven
except = Conv ConvTranspose Gemm MatMul MaxPool AveragePool GlobalAveragePool GlobalMaxPool Resize Upsample
except += Relu LeakyRelu PRelu Sigmoid HardSigmoid HardSwish Tanh Elu Softplus Mish Clip Exp Log Sqrt Abs Neg
except += Add Sub Mul Div Pow Max Min Floor BatchNormalization InstanceNormalization GroupNormalization
except += LayerNormalization Softmax ArgMax ReduceMax ReduceMin ReduceSum ReduceMean Concat Slice Split Pad
except += Reshape Flatten Transpose Squeeze Unsqueeze Tile Expand Gather DepthToSpace Identity Dropout LSTM RNN
except += TopK GatherElements Mod Where GridSample Einsum CumSum LRN RoiAlign Round Ceil Sign Sin Cos Tan Asin
except += Acos Atan Gelu SpaceToDepth Erf NonMaxSuppression NonZero Unique Compress If Loop Scan
except += Shape Cast ConstantOfShape
when = block != l2-norm
message = this profile has no rule for {op}
rewrites = nan-guard-removed reduce-decomposed reciprocal-as-div
evidence = none: look it up in the Dataflow Compiler's user guide

[run-time-shape]
severity = warning
kind = unsupported
operators = Shape Cast ConstantOfShape
message = {op} is reported to parse only where it folds to a constant
evidence = reported: hailo8-toolkit

[cube]
severity = warning
kind = unsupported
operators = Pow
when = value1 == 3
message = the parser is reported to reject a third power
evidence = reported: hailo8-toolkit

[expand]
severity = warning
kind = unsupported
operators = Expand
when = block != l2-norm
message = Expand is reported to fail with UnexpectedNodeError
rewrites = expand-removed expand-as-concat
evidence = reported: hailo8-toolkit and two other users

[tile]
severity = warning
kind = unproven
operators = Tile
message = Tile is known to work only along the width, in DFC 3.33.1
rewrites = tile-as-concat
evidence = reported: hailo8-toolkit

[gather-run-time]
severity = warning
kind = unsupported
operators = Gather
when = indices == variable
message = indices that are known only at run time are reported to give UnsupportedGatherLayerError
evidence = reported: hailo8-toolkit and other users

[gather-axis]
severity = warning
kind = unsupported
operators = Gather
when = indices != variable and axes != 1 and consecutive == no
message = Gather on axis {axes} (indices: {indices}); Gather is reported to work only on the channels
rewrites = gather-as-slices roll-as-slices
evidence = reported: hailo8-toolkit, and a user's RESA model that parsed and gave wrong lanes

[slice-reversed]
severity = warning
kind = unsupported
operators = Slice
when = step < 0
message = a reversal is reported not to parse
rewrites = reversal-as-conv
evidence = reported: hailo8-toolkit

[reshape-pattern]
severity = warning
kind = unsupported
operators = Reshape Flatten
when = reshape == other and regroups == no and block == none
message = {shape} to {output-shape} is none of the patterns that the parser is known to accept; others give UnsupportedShuffleLayerError, or parse and are wrong
evidence = reported: hailo8-toolkit and other users

[transpose-pattern]
severity = warning
kind = unproven
operators = Transpose
when = perm != 0x1x3x2 and pattern != shuffle and block == none
message = the order {perm} is known to parse only inside a pattern, such as attention
evidence = reported: hailo8-toolkit and other users

[concat-axis]
severity = warning
kind = unproven
operators = Concat
when = axes == 0
message = no source shows a Concat on the batch axis
evidence = reported: hailo8-toolkit

[resize-cubic]
severity = warning
kind = unsupported
operators = Resize
when = mode == cubic
message = a cubic Resize is reported not to parse
rewrites = resize-conv resize-matmul resize-slices resize-nearest-approximation
evidence = reported: hailo8-toolkit

[resize-coordinates]
severity = warning
kind = wrong-values
operators = Resize Upsample
when = mode == linear and coordinates == asymmetric and opset < 11
message = coordinate mode asymmetric is reported to be read as half_pixel with no warning
rewrites = resize-respell resize-conv resize-matmul resize-slices resize-nearest-approximation
evidence = reported: users' notes on opset-10 models

[resize-attributes]
severity = warning
kind = unproven
operators = Resize
when = mode == nearest and replicates == no
when = mode == linear and coordinates != half_pixel pytorch_half_pixel align_corners and opset >= 11
when = @antialias == 1
message = nothing shows that this Resize ({mode}, {coordinates}, by {scale}) keeps its sampling positions
rewrites = resize-respell resize-conv resize-matmul resize-slices
evidence = reported: only that nearest and bilinear parse

[resize-split]
severity = warning
kind = resize-split
operators = Resize Upsample
when = scale > 4 and replicates == no
message = a {mode} resize by {scale} may be split into smaller ones, which changes the values
rewrites = resize-steps resize-conv resize-nearest-approximation
evidence = inferred from a user's report of a large resize that was split; the threshold is TIDL's

[resize-split-exact]
severity = note
kind = resize-split
operators = Resize Upsample
when = scale > 4 and replicates == yes
message = a {mode} resize by {scale} may be split into smaller ones, which keeps the values
rewrites = resize-steps
evidence = inferred from a user's report of a large resize that was split; the threshold is TIDL's

[softmax-axis]
severity = warning
kind = unproven
operators = Softmax
when = rank == 4 and axes != 1 and axes != 3
message = Softmax over axes {axes} of {shape}; only the channels and the width are reported to work
rewrites = softmax-last-axis softmax-channel-axis softmax-decomposed
evidence = reported: hailo8-toolkit

[reduce-axis]
severity = warning
kind = unsupported
operators = ReduceMax ReduceMin
when = axes != 1
when = @keepdims == 0
message = {op} is reported to work only on the channel axis, with keepdims=1
rewrites = reduce-as-pool reduce-moved-axis
evidence = reported: hailo8-toolkit and other users

[matmul-free-form]
severity = warning
kind = unproven
operators = MatMul
when = input1 == variable and block != attention
when = input0 == constant
message = only constant weights over the channels, and standard attention, are reported to work
evidence = reported: hailo8-toolkit

[layer-norm-axis]
severity = warning
kind = unproven
operators = LayerNormalization
when = rank < 3
when = rank > 3 and before != Transpose Add Concat
message = LayerNormalization is reported to fail over the width, and to crash on some graphs of rank 2
evidence = reported: hailo8-toolkit and other users

[global-pool-size]
severity = warning
kind = size
operators = GlobalAveragePool
when = pixels > 8000
message = the node sums {pixels} pixels, and from about 8000 the accumulator can overflow
advice = or add the line global_avgpool_reduction to the model script
rewrites = global-pool-split
evidence = documented: the Model Zoo's guides for DFC 5

[large-global-pool]
severity = warning
kind = size
operators = GlobalAveragePool ReduceMean
when = op == GlobalAveragePool and pixels >= 1200 and pixels <= 8000
when = op == ReduceMean and rank == 4 and axes == 2x3 and pixels >= 1200
message = the node averages {pixels} pixels, and such pools are reported to fail in optimization
advice = or add the line global_avgpool_reduction to the model script
rewrites = global-pool-split reduce-as-global-pool
evidence = reported: users' failures at 30x40 and 60x80

[conv-1d]
severity = warning
kind = unproven
operators = Conv ConvTranspose MaxPool AveragePool
when = rank == 3
message = {op} has one spatial axis; users make it 2-D to get it through the parser
rewrites = conv-as-2d
evidence = reported: users' conversion scripts

[conv-kernel-shape]
severity = warning
kind = unsupported
operators = Conv ConvTranspose
when = @kernel_shape == absent
message = the node lacks kernel_shape, which the parser is reported to need
rewrites = conv-kernel-shape
evidence = reported: users' conversion scripts

[deconv-length]
severity = warning
kind = wrong-values
operators = ConvTranspose
when = scales-by-stride == no
message = {shape} becomes {output-shape}, but the parser makes each length the input's times the stride
rewrites = deconv-as-conv
evidence = seen: a parsed Conv-TasNet has 15992 samples where its ONNX model has 16000

[pad-mode]
severity = warning
kind = wrong-values
operators = Pad
when = mode != constant
message = padding in {mode} mode is reported to become zeros
rewrites = pad-as-concat
evidence = reported: hailo8-toolkit

[deconv-output-padding]
severity = warning
kind = wrong-values
operators = ConvTranspose
when = @output_padding > 0
message = ConvTranspose with output_padding is reported to parse, and to compute something else
rewrites = deconv-no-output-padding deconv-as-conv
evidence = reported: hailo8-toolkit, for kernel 3 and stride 2

[deconv-2x2]
severity = warning
kind = wrong-values
operators = ConvTranspose
when = kernel == 2 and stride == 2
message = kernel 2 at stride 2 is reported to be right in the emulator, and wrong on the chip
rewrites = deconv-as-conv
evidence = reported: hailo8-toolkit

[dilation-3]
severity = warning
kind = wrong-values
operators = Conv
when = dilation has 3
message = dilation 3 is reported to be wrong on the chip at some widths
evidence = reported: hailo8-toolkit

[misread-operator]
severity = warning
kind = wrong-values
operators = Floor Pow Max GroupNormalization
when = op == Floor
when = op == Pow and value1 == -0.5
when = op == Max and input0 == variable and input1 == variable
when = @num_groups == 1
message = this form of {op} is reported to parse, and to compute something else
evidence = reported: hailo8-toolkit

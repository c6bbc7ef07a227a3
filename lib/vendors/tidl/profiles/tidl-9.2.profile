# "The table" is docs/supported_ops_rts_versions.md of TexasInstruments/edgeai-tidl-tools.
# "The importer" is TI's public source of the checks, from a release after 11_00.
# An unsupported node runs on the Arm core, and splits the graph.
format = 1
extends = static-shapes
name = tidl-9.2
about = TI TIDL 09_02
max-subgraphs = 16
max-opset = 18

[subgraph-limit]
evidence = documented: max_num_subgraphs is at most 16

[many-subgraphs]
severity = warning
kind = partition
operators = (model)
when = subgraphs >= 6 and excess-subgraphs <= 0
message = the model splits into {subgraphs} subgraphs, each with a round trip to the Arm core
evidence = reported: a compilation that hung with six

[opset]
evidence = documented: the version of ONNX Runtime that edgeai-tidl-tools ships

[ir-version]
severity = warning
kind = unsupported
operators = (model)
when = ir-version > 8
message = IR version {ir-version} is newer than the tools' ONNX Runtime loads
evidence = inferred from the version of ONNX Runtime that edgeai-tidl-tools ships

[unsupported-operator]
severity = error
kind = unsupported
except = Conv ConvTranspose MaxPool AveragePool GlobalAveragePool Resize Upsample Concat Slice Split Softmax
except += Transpose Reshape Flatten Gather MatMul Gemm Add Mul Pad Clip ArgMax DepthToSpace BatchNormalization
except += Relu PRelu LeakyRelu Sigmoid HardSigmoid Tanh Elu Identity Dropout ScatterND Cast
when = pattern != gelu layer-norm
message = {op} is not among the supported operators
rewrites = tile-as-concat expand-removed expand-as-concat squeeze-to-host squeeze-as-reshape
rewrites += reduce-as-global-pool reduce-as-pool reduce-as-matmul nan-guard-removed gelu-as-erf
rewrites += hard-swish-as-product activation-decomposed norm-decomposed sub-as-add blocks-as-reshape
rewrites += reduce-decomposed reciprocal-as-div
evidence = documented: the operator table of edgeai-tidl-tools

[conv-stride]
severity = error
kind = unsupported
operators = Conv
when = stride has 2 and kernel > 7
when = stride has 4 and kernel != 11 and patches == no
message = kernel {kernel} is not supported at stride {stride}
rewrites = conv-split-kernel conv-unit-stride
evidence = documented: the operator table of edgeai-tidl-tools

[conv-shape]
severity = error
kind = unsupported
operators = Conv
when = kernel has 2 4 6 8 10 12 14 16 and patches == no
when = dilation > 1 and stride > 1
message = kernel {kernel}, stride {stride}, dilation {dilation}: kernels must be odd, and dilation needs stride 1
rewrites = conv-odd-kernel conv-undilated conv-unit-stride
evidence = documented: the operator table of edgeai-tidl-tools

[conv-kernel]
severity = warning
kind = unsupported
operators = Conv
when = rank == 4 and kernel != 1x1 2x2 3x3 5x5 7x7 11x11 1x3 3x1 1x5 5x1 1x7 7x1 and patches == no
when = rank == 4 and kernel == 11x11 and stride != 4 and patches == no
when = rank == 4 and stride == 2 and kernel == 1x3 3x1 1x5 5x1 1x7 7x1
when = rank == 4 and stride > 2 and stride != 4 and kernel == 1x1 2x2 5x5 7x7 1x3 3x1 1x5 5x1 1x7 7x1 and patches == no
when = rank == 4 and stride > 4 and kernel == 3x3
when = rank == 4 and stride > 1 and dilation > 1 and kernel != 1x1
message = kernel {kernel} at stride {stride} and dilation {dilation} is not among the validated forms
rewrites = conv-odd-kernel conv-split-kernel conv-split-3x3 conv-unit-stride
evidence = documented: the validated sizes of 09_02, to which the importer limits Conv

[conv-1d]
severity = warning
kind = unsupported
operators = Conv ConvTranspose MaxPool AveragePool
when = rank == 3
message = {op} has one spatial axis, and every listed kernel has two
rewrites = conv-as-2d
evidence = inferred from the operator table of edgeai-tidl-tools

[conv-kernel-shape]
severity = warning
kind = unsupported
operators = Conv ConvTranspose
when = @kernel_shape == absent
message = the node lacks kernel_shape, which must match the weights
rewrites = conv-kernel-shape
evidence = inferred from the operator table of edgeai-tidl-tools

[conv-7x7-stride-2]
severity = warning
kind = unproven
operators = Conv
when = stride has 2 and kernel has 7
message = at stride 2 the table requires a kernel under 7; later tables allow 7
evidence = documented, but ambiguous: the operator table of edgeai-tidl-tools

[depthwise]
severity = warning
kind = unproven
operators = Conv
when = depthwise == yes and kernel != 3x3 5x5 7x7
when = depthwise == yes and stride > 1 and kernel != 3
when = depthwise == yes and stride > 2
message = a depthwise kernel of {kernel} at stride {stride} is not among those listed
rewrites = conv-odd-kernel conv-split-kernel conv-split-3x3 conv-unit-stride
evidence = documented as validated sizes: the operator table of edgeai-tidl-tools

[deconv]
severity = error
kind = unsupported
operators = ConvTranspose
when = stride != 2
when = rank == 4 and kernel != 2x2 4x4 8x8
message = kernel {kernel} at stride {stride} is not a supported ConvTranspose
rewrites = deconv-no-output-padding deconv-as-conv
evidence = documented: the operator table of edgeai-tidl-tools

[deconv-output-padding]
severity = warning
kind = wrong-values
operators = ConvTranspose
when = @output_padding > 0
message = the table does not cover output_padding, which another toolchain is reported to parse and get wrong
rewrites = deconv-no-output-padding deconv-as-conv
evidence = inferred: the report is of Hailo's parser

[pool-size]
severity = warning
kind = unproven
operators = MaxPool AveragePool
when = kernel > 3
when = stride > 2
message = kernel {kernel} at stride {stride} is beyond the validated 3x3 at stride 2
rewrites = pool-cascade pool-as-conv pool-slices
evidence = documented as validated sizes: the operator table of edgeai-tidl-tools

[resize-factor]
severity = error
kind = unsupported
operators = Resize Upsample
when = equal-powers == no
when = rank != 4
message = the node scales by {scale}; the height and width must grow by the same power of two
rewrites = resize-conv resize-slices resize-matmul
evidence = documented: the operator table of edgeai-tidl-tools

[resize-mode]
severity = error
kind = unsupported
operators = Resize
when = mode == cubic
when = @antialias == 1
when = @exclude_outside == 1
when = @keep_aspect_ratio_policy != stretch
message = only nearest and linear are supported, without antialias, exclude_outside or an aspect policy
rewrites = resize-respell resize-conv resize-matmul resize-slices resize-nearest-approximation
evidence = documented: the tables from 10_00 on

[resize-coordinates]
severity = warning
kind = wrong-values
operators = Resize Upsample
when = mode == linear and coordinates != half_pixel pytorch_half_pixel
when = mode == nearest and replicates == no
message = {mode} with {coordinates} may compile with no error, and sample other positions
rewrites = resize-respell resize-conv resize-slices resize-matmul resize-nearest-approximation
evidence = inferred: 11_00 refuses these, and earlier tables don't mention the attributes

[resize-sizes]
severity = warning
kind = unproven
operators = Resize
when = input3 == constant
message = the node uses the sizes input, which TI's own optimizer turns into scales
rewrites = resize-respell
evidence = documented: convert_resize_params_size_to_scale in tidl_onnx_model_optimizer

[resize-split]
severity = error
kind = resize-split
operators = Resize Upsample
when = scale > 4 and replicates == no
message = a {mode} resize by {scale} becomes a chain of 4x and 2x, which changes the values
rewrites = resize-steps resize-conv resize-matmul resize-slices resize-nearest-approximation
evidence = documented: the table of 09_02

[resize-split-exact]
severity = note
kind = resize-split
operators = Resize Upsample
when = scale > 4 and replicates == yes
message = a {mode} resize by {scale} becomes a chain of 4x and 2x, which keeps the values
rewrites = resize-steps
evidence = documented: the table of 09_02

[concat-axis]
severity = error
kind = unsupported
operators = Concat
when = back-axes < -3
message = the node concatenates on axis {axes}; only the last three axes are supported
evidence = documented: the operator table of edgeai-tidl-tools

[slice]
severity = error
kind = unsupported
operators = Slice Split
when = axis-count > 1
when = rank != 5 and back-axes < -3
message = the node slices axes {axes}; only one axis is supported, and not the batch
rewrites = slice-per-axis
evidence = documented: the operator table; timm's DeiT, which TI supports, splits the first of 5 axes

[softmax-axis]
severity = error
kind = unsupported
operators = Softmax
when = back-axes != -1
message = Softmax over axes {axes} of {shape} is not supported
rewrites = softmax-last-axis softmax-decomposed
evidence = documented: the operator table of edgeai-tidl-tools

[gather]
severity = error
kind = unsupported
operators = Gather
when = leading > 1 and consecutive == no
when = rank1 > 1
when = rank < 2
when = input0 == constant
message = Gather on axis {axes} of {shape} (indices: {indices}); only whole lines or a constant range of a variable tensor are supported
rewrites = gather-as-slices roll-as-slices reversal-as-conv
evidence = documented: the operator table; the importer also takes a scalar index, and makes a range a Slice

[argmax]
severity = error
kind = unsupported
operators = ArgMax
when = axes != 1
message = ArgMax is supported only on axis 1
rewrites = reduce-height-axis
evidence = documented: the operator table of edgeai-tidl-tools

[depth-to-space]
severity = error
kind = unsupported
operators = DepthToSpace
when = @blocksize != 2 4 8
message = only blocks of 2, 4 and 8 are supported
evidence = documented: the operator table of edgeai-tidl-tools

[depth-to-space-device]
severity = note
kind = unproven
operators = DepthToSpace
message = DepthToSpace is not supported on AM62A and AM67A; for those, make this rule an error
evidence = documented: the operator table of edgeai-tidl-tools

[prelu-slope]
severity = error
kind = unsupported
operators = PRelu
when = input1 == variable
message = the slope must be constant
evidence = documented: the operator table of edgeai-tidl-tools

[scatter]
severity = error
kind = unsupported
operators = ScatterND ScatterElements
when = input0 == variable
when = long-axes > 4
when = op == ScatterElements and back-axes != -1
when = op == ScatterElements and @reduction != none
when = @reduction != none add max min
message = {op} needs a constant of zeros as its data and at most 4 axes above 1, and scatters along the width
evidence = documented: the operator table of edgeai-tidl-tools

[cast]
severity = error
kind = unsupported
operators = Cast
when = at-port == no
message = Cast is supported only at the model's inputs and outputs
evidence = documented: the tables from 10_00 on; TI's own preprocessing tool inserts such Casts

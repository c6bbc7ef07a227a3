# Changes in the table of 10_01. 10_00 lacks Max, TopK and the operators from Sqrt on.
format = 1
extends = tidl-9.2
name = tidl-10
about = TI TIDL 10_01

[unsupported-operator]
except += Squeeze Sub Div Max ReduceMax ReduceMin LayerNormalization GridSample TopK
except += Sqrt Pow Exp Log Abs Floor Sin Asin Asinh Mish HardSwish Sum ScatterElements

[conv-shape]
when = rank > 4
when = input1 == variable
when = equal-strides == no
when = spare-width < 0
message = a Conv needs at most 4 axes, constant weights, equal strides, and no pad above the width; got {shape}, stride {stride}, pads {pads}
rewrites = conv-unit-stride conv-explicit-pad

[conv-7x7-stride-2]
severity = off

[depthwise]
when = depthwise == yes and kernel != 1x1 3x3 5x5 7x7
when = depthwise == yes and kernel == 1 and stride != 2
when = depthwise == yes and stride > 2

[deconv]
when = stride != 2
when = rank == 4 and kernel != 2x2 3x3 4x4

[resize-factor]
severity = warning
evidence = documented for 09_02 and 11_00; the table of 10_01 is silent

[resize-split]
severity = warning
evidence = documented for 09_02; later tables are silent

[pool-form]
severity = error
kind = unsupported
operators = MaxPool AveragePool
when = rank > 4
message = only plain pooling of at most 4 axes is supported; got {shape}, dilation {dilation}
rewrites = pool-as-conv pool-slices
evidence = documented: the operator table of edgeai-tidl-tools

[global-pool-size]
severity = warning
kind = size
operators = GlobalAveragePool
when = pixels > 1024
message = the node averages {pixels} pixels; planes above 1024 should be rewritten
rewrites = global-pool-split reduce-as-matmul
evidence = documented as advice: the operator table of edgeai-tidl-tools

[long-axes]
severity = error
kind = unsupported
when = long-axes > 6
when = op == MatMul and long-axes > 4
message = {shape} has more axes above 1 than {op} supports
evidence = documented: the operator table of edgeai-tidl-tools

[slice-form]
severity = error
kind = unsupported
operators = Slice Split
when = rank > 5
when = rank == 5 and axes != 0
when = rank == 4 and batch > 1
when = step != 1 2
message = only up to 4 axes, batch 1 and step 1 are supported; got {shape}
rewrites = reversal-as-conv slice-as-pool
evidence = documented: the operator table of edgeai-tidl-tools

[slice-step]
severity = error
kind = unsupported
operators = Slice
when = step has 2 and block != patch-merging
message = a step of 2 is supported only in patch merging
rewrites = slice-as-pool
evidence = documented: the operator table of edgeai-tidl-tools

[transpose-batch]
severity = error
kind = unsupported
operators = Transpose
when = rank == 4 and axes has 0 and batch > 1
message = the order {perm} moves the batch axis
evidence = documented: the operator table of edgeai-tidl-tools

[reshape-allowzero]
severity = error
kind = unsupported
operators = Reshape
when = @allowzero == 1
message = allowzero is not supported
rewrites = reshape-no-allowzero
evidence = documented: the operator table of edgeai-tidl-tools

[matmul-vector]
severity = error
kind = unsupported
operators = MatMul
when = rank1 < 2
message = the second operand needs two axes or more
evidence = documented: the operator table of edgeai-tidl-tools

[gemm]
severity = error
kind = unsupported
operators = Gemm
when = @transA == 1
when = @alpha != 1
when = @beta != 1
message = only transA=0, alpha=1 and beta=1 are supported
rewrites = gemm-as-conv
evidence = documented: the operator table of edgeai-tidl-tools

[two-variables]
severity = error
kind = unsupported
operators = Sub Div
when = input0 == variable and input1 == variable and pattern != layer-norm
message = {op} needs one constant operand
rewrites = sub-as-add
evidence = documented: the operator table of edgeai-tidl-tools

[operand-count]
severity = error
kind = unsupported
operators = Sum Max Min
when = input-count > 2
message = {op} has {input-count} inputs, and only 2 are supported
evidence = documented: the operator table of edgeai-tidl-tools

[constant-operand]
severity = error
kind = unsupported
operators = Sub Div
when = constant-axes > 1
message = the constant operand of {op} must be a scalar or a vector; got {shape} and {shape1}
rewrites = sub-as-add
evidence = documented: the operator table of edgeai-tidl-tools

[pad]
severity = error
kind = unsupported
operators = Pad
when = mode != constant
when = back-axes < -2
message = the node pads axes {axes} in {mode} mode; only a constant on the height and width is supported
rewrites = pad-as-concat
evidence = documented: the operator table of edgeai-tidl-tools

[clip]
severity = error
kind = unsupported
operators = Clip
when = value1 > 0
when = value2 <= 0
when = @min > 0
when = @max <= 0
message = Clip needs min <= 0 < max
rewrites = activation-decomposed
evidence = documented: the operator table of edgeai-tidl-tools

[argmax]
when = back-axes != -3
when = @keepdims == 0
message = ArgMax is supported only on axis -3, with keepdims=1

[reduce-axis]
severity = error
kind = unsupported
operators = ReduceMax ReduceMin
when = back-axes != -2
when = @keepdims == 0
message = {op} is supported only on the height, with keepdims=1
rewrites = reduce-as-pool reduce-height-axis
evidence = documented: the operator table of edgeai-tidl-tools

[top-k]
severity = error
kind = unsupported
operators = TopK
when = back-axes != -2
when = @sorted == 0
when = input1 == variable
message = TopK is supported only sorted, with a constant K, on the height
evidence = documented: the operator table of edgeai-tidl-tools

[grid-sample]
severity = error
kind = unsupported
operators = GridSample
when = mode != nearest
when = @padding_mode != zeros
when = input1 == variable
message = GridSample needs nearest mode, zero padding and a constant grid
evidence = documented: the operator table of edgeai-tidl-tools

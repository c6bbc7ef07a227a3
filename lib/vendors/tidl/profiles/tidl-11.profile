# Changes in the table of 11_00.
format = 1
extends = tidl-10
name = tidl-11
about = TI TIDL 11_00
max-opset = 19

[ir-version]
when = ir-version > 9

[unsupported-operator]
except += Unsqueeze SpaceToDepth InstanceNormalization Neg Cos Cosh Sinh Tan Acos Atan DeformConv
except += QuantizeLinear DequantizeLinear

[depthwise]
when = depthwise == yes and kernel != 3x3 5x5 7x7
when = depthwise == yes and stride > 2

[deconv]
when = stride != 2
when = rank == 4 and kernel != 2x2 4x4
when = @group > 1

[pool-form]
when = rank > 4
when = dilation > 1
when = @storage_order == 1

[resize-factor]
severity = error
evidence = documented: the operator table of edgeai-tidl-tools

[resize-coordinates]
severity = error
kind = unsupported
when = mode == linear and coordinates != half_pixel pytorch_half_pixel
when = mode == nearest and coordinates != half_pixel pytorch_half_pixel asymmetric
when = mode == nearest and coordinates == asymmetric and rounding != floor
when = mode == nearest and coordinates == half_pixel pytorch_half_pixel and rounding != round_prefer_ceil
message = {mode} with {coordinates} (nearest_mode {rounding}) is not supported
evidence = documented: the operator table of edgeai-tidl-tools

[softmax-axis]
when = back-axes != -1 -2
when = axis-count > 1

[two-variables]
operators = Sub

[constant-operand]
operators = Sub

[depth-to-space]
severity = off

[depth-to-space-device]
severity = off

[argmax]
when = back-axes != -3
when = @keepdims == 0
when = @select_last_index == 1

[layer-norm-axis]
severity = error
kind = unsupported
operators = LayerNormalization
when = back-axes != -1
message = LayerNormalization is supported only over the last axis
evidence = documented: the operator table of edgeai-tidl-tools

[grid-sample]
when = mode != nearest linear
when = @padding_mode != zeros
when = rank != 4
message = GridSample needs two spatial axes, nearest or linear mode, and zero padding

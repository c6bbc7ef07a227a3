# Changes in the table of 11_01, and in the importer.
format = 1
extends = tidl-11
name = tidl-11.1
about = TI TIDL 11_01

[conv-kernel]
severity = error
evidence = documented: TI's importer rejects all but the validated forms

[conv-shape]
when = rank > 4
when = input1 == variable
when = equal-strides == no
message = a Conv needs at most 4 axes, constant weights and equal strides; got {shape}, stride {stride}

[conv-pad-device]
severity = note
kind = unproven
operators = Conv
when = spare-width < 0
message = pads {pads} exceed the width, which AM62A and AM67A do not support; for those, make this rule an error
rewrites = conv-explicit-pad
evidence = documented: the operator table of edgeai-tidl-tools

[depthwise]
severity = error
kind = unsupported
when = rank == 4 and depthwise == yes and kernel != 1x1 1x3 3x3 5x5 7x7
when = rank == 4 and depthwise == yes and kernel == 1x1 1x3 and stride > 1
when = rank == 4 and depthwise == yes and stride > 2
evidence = documented: the operator table, and TI's importer

[deconv]
when = stride != 2
when = rank == 4 and kernel != 2x2 3x3 4x4
when = dilation > 1

[two-variables]
severity = off

[constant-operand]
severity = off

[pad]
when += value2 != 0
when += @value != 0
message = the node pads axes {axes} in {mode} mode; only zeros on the height and width are supported

[top-k]
when = back-axes != -1 -2
when = @sorted == 0
when = input1 == variable
message = TopK is supported only sorted, with a constant K, on the height or the width

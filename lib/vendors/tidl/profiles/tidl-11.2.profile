# Changes in docs/operators.md of 11_02_04. Every later 11_02 release accepts as much.
format = 1
extends = tidl-11.1
name = tidl-11.2
about = TI TIDL 11_02

[unsupported-operator]
except += ReduceMean ReduceSum Expand Min ArgMin

[global-pool-size]
severity = error
message = the node averages {pixels} pixels, and at most 1024 are supported
evidence = documented: the operator table of edgeai-tidl-tools

[argmax]
operators = ArgMax ArgMin
message = {op} is supported only on axis -3, with keepdims=1

[transpose-width]
severity = error
kind = unsupported
operators = Transpose
when = rank == 5 and last-axis-position == 0
when = rank == 6 and last-axis-position <= 1
message = the order {perm} moves the last of {rank} axes too far to the front
evidence = documented: the operator table of edgeai-tidl-tools

[power]
severity = error
kind = unsupported
operators = Pow
when = input1 == variable
when = constant-axes > 0
message = the exponent must be a constant scalar
evidence = documented: the operator table of edgeai-tidl-tools

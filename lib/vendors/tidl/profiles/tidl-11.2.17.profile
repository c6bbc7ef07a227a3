# Changes in docs/operators.md of 11_02_17, which ships ONNX Runtime 1.23.
format = 1
extends = tidl-11.2
name = tidl-11.2.17
about = TI TIDL 11_02_17 to 11_02_21
max-opset = 21

[ir-version]
when = ir-version > 11

[unsupported-operator]
except += Mod Tile Where IsInf IsNaN Less LessOrEqual Greater GreaterOrEqual Equal And Or Xor Not
except += LSTM GRU RNN GatherND GatherElements CastLike Shape Size NonZero Swish Ceil Round GroupNormalization

[cast]
severity = off

[constant-data]
severity = error
kind = unsupported
operators = Tile Where GatherND GatherElements
when = input0 == constant
message = the first input of {op} must not be constant
evidence = documented: the operator table of edgeai-tidl-tools

[recurrent]
severity = error
kind = unsupported
operators = LSTM GRU RNN
when = input1 == variable
when = input2 == variable
when = @layout == 1
when = @input_forget == 1
when = @clip > 0
message = {op} needs constant weights and the default layout, without clip or input_forget
evidence = documented: the operator table of edgeai-tidl-tools

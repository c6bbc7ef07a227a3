"""Run a model in OpenVINO. It may be an ONNX file, or the .xml that ovc converted it to.

nnparity compare model.onnx --runner 'python run_openvino.py {model} {input} {output} CPU'
python run_openvino.py model.xml inputs.npz dump.npz --layers
"""

import argparse

import numpy as np
import openvino

parser = argparse.ArgumentParser()
for file in ("model", "inputs", "outputs"):
    parser.add_argument(file)
parser.add_argument("device", nargs="?", default="CPU")
parser.add_argument("--layers", action="store_true", help="save every layer, for --against")
args = parser.parse_args()

core = openvino.Core()
model = core.read_model(args.model)
if args.layers:
    skipped_types = ("Constant", "Parameter", "Result")
    nodes = [node for node in model.get_ordered_ops() if node.get_type_name() not in skipped_types]
    model.add_outputs([port for node in nodes for port in node.outputs() if port.names])
# Some CPUs would otherwise compute in bfloat16.
compiled = core.compile_model(model, args.device, {"INFERENCE_PRECISION_HINT": "f32"})
results = compiled(dict(np.load(args.inputs)))
if args.layers:
    np.savez(args.outputs, **{port.any_name: array for port, array in results.items()})
else:
    np.savez(args.outputs, *(results[port] for port in compiled.outputs))

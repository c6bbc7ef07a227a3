"""Run a model in OpenVINO. It may be an ONNX file, or the .xml that ovc converted it to."""

import numpy as np
import openvino

from runner_arguments import create_parser, load_inputs, save_named_outputs

PRECISION_HINTS = {"fp32": "f32", "fp16": "f16", "bf16": "bf16"}

parser = create_parser(__doc__, list(PRECISION_HINTS), "CPU")
parser.add_argument("--layers", action="store_true", help="save every layer, for --against")
arguments = parser.parse_args()

core = openvino.Core()
model = core.read_model(str(arguments.model))
if arguments.layers:
    skipped_types = ("Constant", "Parameter", "Result")
    nodes = [node for node in model.get_ordered_ops() if node.get_type_name() not in skipped_types]
    model.add_outputs([port for node in nodes for port in node.outputs() if port.names])
# Without the hint, some CPUs would compute in bfloat16.
settings = {"INFERENCE_PRECISION_HINT": PRECISION_HINTS[arguments.precision]}
compiled = core.compile_model(model, arguments.device, settings)
results = compiled(load_inputs(arguments))
if arguments.layers:
    save_named_outputs(arguments, {port.any_name: array for port, array in results.items()})
else:
    np.savez(arguments.outputs, *(results[port] for port in compiled.outputs))

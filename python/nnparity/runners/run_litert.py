"""Convert a model with onnx2tf, and run it in LiteRT."""

import shutil
import tempfile
from typing import Any

import onnx
import onnx2tf
from ai_edge_litert.interpreter import Interpreter

from runner_arguments import create_parser, load_inputs, save_named_outputs

arguments = create_parser(__doc__, ["fp32"]).parse_args()
inputs = load_inputs(arguments)
with tempfile.TemporaryDirectory() as directory:
    # onnx2tf overwrites its input.
    source = shutil.copy(arguments.model, f"{directory}/model.onnx")
    onnx2tf.convert(
        source,
        output_folder_path=directory,
        keep_shape_absolutely_input_names=list(inputs),
        verbosity="error",
    )
    interpreter = Interpreter(f"{directory}/model_float32.tflite")
interpreter.allocate_tensors()


def order_details(details: list[dict[str, Any]], names: list[str]) -> list[dict[str, Any]]:
    """The file's order is relied on only if the converter has changed the names."""
    by_name = {entry["name"]: entry for entry in details}
    return [by_name[name] for name in names] if by_name.keys() == set(names) else details


input_details = order_details(interpreter.get_input_details(), list(inputs))
for entry, array in zip(input_details, inputs.values()):
    interpreter.set_tensor(entry["index"], array.astype(entry["dtype"]))
interpreter.invoke()
output_names = [output.name for output in onnx.load(str(arguments.model)).graph.output]
output_details = order_details(interpreter.get_output_details(), output_names)
# Images stay channels-last, which nnparity detects.
arrays = [interpreter.get_tensor(entry["index"]) for entry in output_details]
save_named_outputs(arguments, dict(zip(output_names, arrays)))

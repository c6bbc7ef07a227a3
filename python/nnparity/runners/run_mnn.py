"""Convert a model for MNN, and run it on the CPU. The precision is that of the weights."""

import tempfile

# The mnnconvert command wraps this module, and also installs a client that reports usage.
import _tools
import MNN
import numpy as np

from runner_arguments import create_parser, load_inputs, save_named_outputs

CONVERTER_OPTIONS = {
    "fp32": [],
    "fp16": ["--fp16"],
    "wfp16": ["--fp16"],
    "w8": ["--weightQuantBits", "8"],
}

arguments = create_parser(__doc__, list(CONVERTER_OPTIONS)).parse_args()
inputs = load_inputs(arguments)
with tempfile.TemporaryDirectory() as directory:
    converted = f"{directory}/model.mnn"
    command = ["mnnconvert", "-f", "ONNX", "--modelFile", str(arguments.model)]
    _tools.mnnconvert([*command, "--MNNModel", converted, *CONVERTER_OPTIONS[arguments.precision]])
    module = MNN.nn.load_module_from_file(converted, list(inputs), [])
output_names = module.get_info()["outputNames"]


def create_variable(array: np.ndarray) -> object:
    """MNN has no 64-bit types."""
    is_float = array.dtype.kind == "f"
    array = np.array(array, np.float32 if is_float else np.int32, order="C")
    dtype = MNN.expr.float if is_float else MNN.expr.int
    return MNN.expr.const(array, list(array.shape), MNN.expr.NCHW, dtype)


# Results are computed when they are read, so the inputs must stay alive.
fed_variables = [create_variable(array) for array in inputs.values()]
results = module.forward(fed_variables)
if len(results) != len(output_names):
    raise SystemExit("MNN cannot run the converted model")
arrays = [np.array(MNN.expr.convert(result, MNN.expr.NCHW).read()) for result in results]
save_named_outputs(arguments, dict(zip(output_names, arrays)))

"""Convert a model with Hailo's Dataflow Compiler, and answer with the archive.

NOT RUN AGAINST THE HAILO SDK: it is written from public examples for version 3. The device is an
architecture. With fp32 the model is only parsed; otherwise it is also quantized, with the input as
the calibration data. nnparity runs the archive, so this tests the compiler and not the chip.
"""

import os
import tempfile
from typing import Any

import numpy as np
from hailo_sdk_client import ClientRunner

from runner_arguments import create_parser, load_inputs


def arrange_input(array: Any, layer: Any) -> Any:
    """An input layer is NHWC, with an axis of length 1 for each that the model lacks."""
    shape = layer["output_shapes"][0]
    is_channels_first = array.ndim > 2 and array.shape[1] == shape[-1]
    return (np.moveaxis(array, 1, -1) if is_channels_first else array).reshape(-1, *shape[1:])


arguments = create_parser(__doc__, ["fp32", "int8", "hailo"], "hailo8").parse_args()
inputs = load_inputs(arguments)
with tempfile.TemporaryDirectory() as directory:
    os.chdir(directory)  # the SDK writes its logs there
    runner = ClientRunner(hw_arch=arguments.device)
    runner.translate_onnx_model(str(arguments.model), "model")
    if arguments.precision != "fp32":
        calibration = {
            name: arrange_input(inputs[layer["original_names"][0]], layer)
            for name, layer in runner.get_hn_dict()["layers"].items()
            if layer["type"] == "input_layer"
        }
        runner.optimize(calibration)
    runner.save_har(str(arguments.outputs.with_suffix(".har")))

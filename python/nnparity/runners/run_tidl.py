"""Compile a model with TI's edgeai-tidl-tools, and run it in the host emulation.

NOT RUN AGAINST TIDL: it is written from TI's public examples, and needs their environment, with
TIDL_TOOLS_PATH set. The input is also the calibration data. Nodes that TIDL does not take run on
the CPU, so they are not rejected.
"""

import os
import tempfile

import numpy as np
import onnx
import onnxruntime

from runner_arguments import create_parser, load_inputs

TENSOR_BITS = {"fp32": 32, "int8": 8, "tidl": 8, "int16": 16}

arguments = create_parser(__doc__, list(TENSOR_BITS)).parse_args()
inputs = load_inputs(arguments)
if "TIDLCompilationProvider" not in onnxruntime.get_available_providers():
    raise SystemExit("this onnxruntime lacks TIDLCompilationProvider; expected TI's build")
with tempfile.TemporaryDirectory() as directory:
    model = f"{directory}/model.onnx"
    onnx.shape_inference.infer_shapes_path(str(arguments.model), model)
    options = {
        "tidl_tools_path": os.environ["TIDL_TOOLS_PATH"],
        "artifacts_folder": tempfile.mkdtemp(dir=directory),
        "tensor_bits": TENSOR_BITS[arguments.precision],
        "advanced_options:calibration_frames": 1,
    }
    settings = onnxruntime.SessionOptions()
    settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    # The first provider compiles once it has seen the calibration frames.
    for provider in ("TIDLCompilationProvider", "TIDLExecutionProvider"):
        session = onnxruntime.InferenceSession(
            model, settings, [provider, "CPUExecutionProvider"], [options, {}]
        )
        results = session.run(None, inputs)
        del session
np.savez(arguments.outputs, *results)

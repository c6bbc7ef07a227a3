"""Convert a model with rknn-toolkit2, and run it in the toolkit's simulator.

The device is a platform. With int8, the input is also the calibration data.
"""

import os
import tempfile
from pathlib import Path

import numpy as np
from rknn.api import RKNN

from runner_arguments import create_parser, load_inputs


def check_status(status: int, step: str) -> None:
    if status != 0:
        raise SystemExit(f"rknn.{step} failed with status {status}")


arguments = create_parser(__doc__, ["fp16", "int8"], "rk3588").parse_args()
inputs = load_inputs(arguments)
with tempfile.TemporaryDirectory() as directory:
    os.chdir(directory)  # the toolkit writes its temporary files there
    paths = [f"input{index}.npy" for index in range(len(inputs))]
    for path, array in zip(paths, inputs.values()):
        np.save(path, array)
    Path("dataset.txt").write_text(" ".join(paths) + "\n")
    rknn = RKNN()
    check_status(rknn.config(target_platform=arguments.device), "config")
    check_status(rknn.load_onnx(str(arguments.model)), "load_onnx")
    is_quantized = arguments.precision == "int8"
    check_status(rknn.build(do_quantization=is_quantized, dataset="dataset.txt"), "build")
    check_status(rknn.init_runtime(), "init_runtime")
    results = rknn.inference(list(inputs.values()), data_format=["nchw"] * len(inputs))
    rknn.release()
np.savez(arguments.outputs, *results)

"""Compile a model with Apache TVM's Relax, and run it on the CPU."""

import numpy as np
import onnx
import tvm
from tvm import relax
from tvm.relax.frontend.onnx import from_onnx

from runner_arguments import create_parser, load_inputs

arguments = create_parser(__doc__, ["fp32"]).parse_args()
inputs = load_inputs(arguments)
shapes = {name: list(array.shape) for name, array in inputs.items()}
module = from_onnx(onnx.load(str(arguments.model)), shapes)
module = relax.transform.DecomposeOpsForInference()(module)
machine = relax.VirtualMachine(tvm.compile(module, target="llvm"), tvm.cpu())
results = machine["main"](*(tvm.runtime.tensor(array) for array in inputs.values()))
results = [results] if hasattr(results, "numpy") else results
np.savez(arguments.outputs, *(result.numpy() for result in results))

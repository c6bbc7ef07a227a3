"""Run a model in ONNX Runtime, with its default optimizations. The device is a provider."""

import numpy as np
import onnxruntime

from runner_arguments import create_parser, load_inputs

arguments = create_parser(__doc__, ["fp32"], "CPUExecutionProvider").parse_args()
session = onnxruntime.InferenceSession(str(arguments.model), providers=[arguments.device])
# It would fall back to the CPU, which would be reported as the device.
if arguments.device not in session.get_providers():
    raise SystemExit(f"ONNX Runtime could not start the provider {arguments.device}")
session.disable_fallback()
np.savez(arguments.outputs, *session.run(None, load_inputs(arguments)))

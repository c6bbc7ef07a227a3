"""Run a model in ONNX Runtime, with its default optimizations.

nnparity compare model.onnx --runner 'python run_onnxruntime.py {model} {input} {output}'
"""

import sys

import numpy as np
import onnxruntime

model, inputs, outputs = sys.argv[1:]
session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
np.savez(outputs, *session.run(None, dict(np.load(inputs))))

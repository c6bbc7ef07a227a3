"""Run a model in OpenCV's dnn module, version 4.6 or later.

nnparity compare model.onnx --runner 'python run_opencv.py {model} {input} {output}'
python run_opencv.py model.onnx inputs.npz dump.npz --layers
"""

import argparse

import cv2
import numpy as np

parser = argparse.ArgumentParser()
for file in ("model", "inputs", "outputs"):
    parser.add_argument(file)
parser.add_argument("--layers", action="store_true", help="save every layer, for --against")
args = parser.parse_args()

net = cv2.dnn.readNetFromONNX(args.model)
for name, array in np.load(args.inputs).items():
    net.setInput(array, name)
# OpenCV reorders the outputs, so they are saved by name.
names = net.getLayerNames() if args.layers else net.getUnconnectedOutLayersNames()
results = zip(names, net.forward(names), strict=True)
# Version 5 returns None for an output that was eliminated by fusion.
np.savez(args.outputs, **{name: array for name, array in results if array is not None})

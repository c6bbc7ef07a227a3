"""Run a model in OpenCV's dnn module, version 4.6 or later."""

import cv2
import numpy as np

from runner_arguments import create_parser, load_inputs, save_named_outputs


class Blob(np.ndarray):
    """OpenCV would take a plain array of rank 3 for an image, whose last axis is the channels."""

    wrap_channels = False


# cv2.Mat is such a class, but Debian's package lacks it.
cv2._registerMatType(Blob)

parser = create_parser(__doc__, ["fp32"])
parser.add_argument("--layers", action="store_true", help="save every layer, for --against")
arguments = parser.parse_args()

net = cv2.dnn.readNetFromONNX(str(arguments.model))
for name, array in load_inputs(arguments).items():
    net.setInput(array.view(Blob), name)
# OpenCV reorders the outputs, so they are saved by name.
names = net.getLayerNames() if arguments.layers else net.getUnconnectedOutLayersNames()
results = zip(names, net.forward(names))
# Version 5 returns None for an output that was eliminated by fusion.
save_named_outputs(arguments, {name: array for name, array in results if array is not None})

"""A small lane detection network with exporter-style names, and fault injection for it."""

import numpy as np
import onnx
from onnx import helper

from support import make_model, make_node, make_noise, run_ort

STEM, STEM_RELU = "/stem/Conv_output_0", "/stem/Relu_output_0"
POOL = "/pool/AveragePool_output_0"
BODY, BODY_RELU = "/body/Conv_output_0", "/body/Relu_output_0"
UP, OUT = "up/Resize:0", "lanes"
LAYERS = [STEM, STEM_RELU, POOL, BODY, BODY_RELU, UP, OUT]

FEED = {"image": make_noise(1, 3, 12, 20)}
MODEL = make_model(
    [
        make_node("Conv", "image w1 b1", STEM, name="/stem/Conv", pads=[1] * 4),
        make_node("Relu", STEM, STEM_RELU, name="/stem/Relu"),
        make_node(
            "AveragePool", STEM_RELU, POOL, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4
        ),
        make_node("Conv", [POOL, "w2"], BODY, name="/body/Conv", pads=[1] * 4),
        make_node("LeakyRelu", BODY, BODY_RELU, name="/body/Relu", alpha=0.1),
        make_node("Resize", [BODY_RELU, "", "scales"], UP, name="up/Resize", mode="linear"),
        make_node("Add", [UP, STEM_RELU], OUT),
    ],
    FEED,
    {
        "w1": make_noise(8, 3, 3, 3) / 5,
        "b1": make_noise(8),
        "w2": make_noise(8, 8, 3, 3) / 8,
        "scales": np.float32([1, 1, 2, 2]),
    },
)

# For each layer: the attribute values that a faulty toolchain substitutes.
FAULTY_ATTRIBUTES = {
    STEM: {"pads": [0, 0, 2, 2]},
    POOL: {"count_include_pad": 1},
    BODY: {"pads": [2, 1, 0, 1]},
    BODY_RELU: {"alpha": 0.01},
    UP: {"coordinate_transformation_mode": "align_corners"},
}


def make_target_dump(*faulty, feed=FEED):
    """Returns all tensors from ONNX Runtime, with a fault injected in each `faulty` layer."""
    model = onnx.load_from_string(MODEL.SerializeToString())
    for edited in (n for n in model.graph.node if n.output[0] in faulty):
        attributes = {a.name: helper.get_attribute_value(a) for a in edited.attribute}
        attributes |= FAULTY_ATTRIBUTES[edited.output[0]]
        del edited.attribute[:]
        edited.attribute.extend(helper.make_attribute(*pair) for pair in attributes.items())
    return run_ort(model, feed, all_tensors=True)

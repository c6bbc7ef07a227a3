"""Translates an ONNX model with the operators of the RESA case models into a Hailo network.

It imitates the layers of real archives, and is not Hailo's parser. A shift becomes two slices and a
concat, and a BatchNormalization or an activation is fused into the preceding layer.
"""

from collections import Counter

import numpy as np
from onnx import helper, numpy_helper

from hailo_archive import Network
from support import run_ort

PIXEL_MODES = {
    b"half_pixel": "half_pixels",
    b"align_corners": "align_corners",
    b"asymmetric": "disabled",
}


def get_hailo_shape(dims):
    return (dims[2], dims[3], dims[1]) if len(dims) == 4 else (1, 1, dims[1])


def get_window_params(attributes):
    return {
        "strides": [1, *attributes.get("strides", [1, 1]), 1],
        "padding": "SAME" if any(attributes.get("pads", [])) else "VALID",
    }


class Parser:
    def __init__(self, model):
        graph = model.graph
        dims = [dim.dim_value or 1 for dim in graph.input[0].type.tensor_type.shape.dim]
        feed = {graph.input[0].name: np.zeros(dims, np.float32)}
        # The values of the constants, and the shapes of the other tensors.
        self.values = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
        self.values |= run_ort(model, feed, all_tensors=True)
        self.consumer_counts = Counter(name for node in graph.node for name in node.input)
        self.consumer_counts.update(output.name for output in graph.output)
        self.network = Network()
        name = graph.input[0].name
        self.layers = {name: self.network.add_input(get_hailo_shape(dims), name)}

    def add_layer(self, node, layer_type, inputs=None, shape=None, **options):
        inputs = inputs or [self.layers[name] for name in node.input if name in self.layers]
        shape = shape or get_hailo_shape(self.values[node.output[0]].shape)
        return self.network.add_layer(layer_type, inputs, shape, sources=[node.name], **options)

    def fuse_node(self, node, **params):
        assert self.consumer_counts[node.input[0]] == 1, f"{node.name} cannot be fused"
        name = self.layers[node.input[0]]
        self.network.layers[name]["original_names"].append(node.name)
        self.network.layers[name]["params"] |= params
        return name

    def add_weighted_layer(self, node, layer_type, kernel, **params):
        has_bias = len(node.input) > 2
        bias = self.values[node.input[2]] if has_bias else np.zeros(kernel.shape[-1], np.float32)
        arrays = {"kernel": kernel, "bias": bias}
        return self.add_layer(node, layer_type, arrays=arrays, kernel_shape=kernel.shape, **params)

    def parse_conv(self, node, attributes):
        kernel = self.values[node.input[1]].transpose(2, 3, 1, 0)
        params = get_window_params(attributes) | {
            "dilations": [1, *attributes.get("dilations", [1, 1]), 1]
        }
        return self.add_weighted_layer(node, "conv", kernel, **params)

    def parse_convtranspose(self, node, attributes):
        kernel = self.values[node.input[1]].transpose(2, 3, 0, 1)
        params = get_window_params(attributes) | {"padding": "DECONV"}
        return self.add_weighted_layer(node, "deconv", kernel, **params)

    def parse_gemm(self, node, _):
        height, width, channels = self.network.get_shape(self.layers[node.input[0]])
        rows = self.values[node.input[1]].reshape(-1, channels, height, width)
        kernel = rows.transpose(2, 3, 1, 0).reshape(-1, len(rows))
        return self.add_weighted_layer(node, "dense", kernel)

    def parse_batchnormalization(self, node, attributes):
        gamma, beta, mean, variance = (self.values[name] for name in node.input[1:])
        factor = gamma / np.sqrt(variance + np.float32(attributes["epsilon"]))
        name = self.fuse_node(node, batch_norm=True)
        kernel, bias = (self.network.get_array(name, key) for key in ("kernel", "bias"))
        arrays = {"kernel": kernel * factor, "bias": (bias - mean) * factor + beta}
        self.network.set_arrays(name, arrays)
        return name

    def parse_relu(self, node, _):
        return self.fuse_node(node, activation=node.op_type.lower())

    parse_sigmoid = parse_relu

    def parse_reshape(self, node, _):
        return self.fuse_node(node)

    def parse_maxpool(self, node, attributes):
        layer_type = "maxpool" if node.op_type == "MaxPool" else "avgpool"
        kernel_shape = [1, *attributes["kernel_shape"], 1]
        return self.add_layer(
            node, layer_type, kernel_shape=kernel_shape, **get_window_params(attributes)
        )

    parse_averagepool = parse_maxpool

    def parse_add(self, node, _):
        return self.add_layer(node, "ew_add")

    def parse_mul(self, node, _):
        channel_count = self.values[node.output[0]].shape[1]
        kernel = np.full((1, 1, channel_count, 1), self.values[node.input[1]], np.float32)
        arrays = {"kernel": kernel, "bias": np.zeros(channel_count, np.float32)}
        return self.add_layer(node, "normalization", arrays=arrays)

    def parse_gather(self, node, attributes):
        indices, axis = self.values[node.input[1]], attributes["axis"] - 2
        shift, source = int(indices[0]), self.layers[node.input[0]]
        assert np.array_equal(indices, np.roll(np.arange(len(indices)), -shift))
        parts = []
        for start, stop in (shift, len(indices)), (0, shift):
            shape = list(self.network.get_shape(source))
            ranges = [[0, length, 1] for length in shape]
            shape[axis], ranges[axis] = stop - start, [start, stop, 1]
            keys = "height_slice", "width_slice", "features_slice"
            params = dict(zip(keys, ranges, strict=True))
            parts.append(self.add_layer(node, "slice", [source], tuple(shape), **params))
        return self.add_layer(node, "concat", parts, concat_axis=("spatial_h", "spatial_w")[axis])

    def parse_resize(self, node, attributes):
        scales = self.values[node.input[2]]
        return self.add_layer(
            node,
            "resize",
            method="bilinear" if attributes["mode"] == b"linear" else "nearest_neighbor",
            resize_bilinear_pixels_mode=PIXEL_MODES[attributes["coordinate_transformation_mode"]],
            resize_h_ratio_list=[float(scales[2])],
            resize_w_ratio_list=[float(scales[3])],
        )

    def parse_softmax(self, node, _):
        """Before opset 13, a Softmax over the channels is exported between two Transposes."""
        source = self.layers[node.input[0]]
        return self.add_layer(node, "softmax", shape=self.network.get_shape(source), groups=1)

    parse_transpose = parse_reshape


def parse_model(model):
    parser = Parser(model)
    for node in model.graph.node:
        if any(name in parser.layers for name in node.input):
            attributes = {a.name: helper.get_attribute_value(a) for a in node.attribute}
            parse_node = getattr(parser, f"parse_{node.op_type.lower()}")
            parser.layers[node.output[0]] = parse_node(node, attributes)
    for output in model.graph.output:
        parser.network.add_output(parser.layers[output.name], output.name)
    return parser.network

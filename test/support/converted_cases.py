"""Faults to inject into a parsed Hailo network, and helpers to build and compare files."""

import numpy as np
import onnx
from onnxruntime import quantization

from hailo_archive import Archive, quantize_network
from hailo_import import run_layers
from support import run_json_report, save_inputs, save_model


def compare_file(model, path, *options, feed=None):
    inputs = save_inputs(feed) if feed else []
    return run_json_report("compare", save_model(model), *inputs, "--against", path, *options)


def list_findings(report):
    """Returns each finding's node, and its kind if it is proven."""
    return [
        (finding["culprit"]["node"], finding["cause"]["proven"] and finding["cause"]["kind"])
        for finding in report["findings"]
    ]


def quantize_model(model, feed, **options):
    class Reader(quantization.CalibrationDataReader):
        samples = iter([feed])

        def get_next(self):
            return next(self.samples, None)

    onnx.save(model, "float.onnx")
    quantization.quantize_static("float.onnx", "quantized.onnx", Reader(), **options)
    return "quantized.onnx"


def make_quantized_archive(parsed, x, optimized=None, **members):
    """Calibrates on `x`, which is the file's input in NCHW."""
    optimized = optimized or parsed.copy()
    feed = {"net/input_layer1": x.transpose(0, 2, 3, 1)}
    layers = run_layers(Archive(optimized).write("calibration.har"), feed)
    return Archive(parsed, optimized, quantize_network(optimized, layers), **members)


def flip_kernel(network, name):
    network.set_arrays(name, {"kernel": network.get_array(name, "kernel")[::-1, ::-1].copy()})


def drop_bias(network, name):
    network.set_arrays(name, {"bias": np.zeros_like(network.get_array(name, "bias"))})


def drop_activation(network, name):
    network.layers[name]["params"]["activation"] = "linear"


def use_average_pool(network, name):
    network.layers[name]["type"] = "avgpool"


def pad_only_the_end(network, name):
    """Replaces the symmetric padding of a convolution by an external_pad layer."""
    layer = network.layers[name]
    height, width = (length - 1 for length in layer["params"]["kernel_shape"][:2])
    (source,) = layer["input"]
    rows, columns, channels = network.get_shape(source)
    padded = [-1, rows + height, columns + width, channels]
    pad = f"{name}_pad"
    consumers = network.layers[source]["output"]
    consumers[consumers.index(name)] = pad
    network.layers[pad] = {
        "type": "external_pad",
        "input": [source],
        "output": [name],
        "input_shapes": layer["input_shapes"],
        "output_shapes": [padded],
        "original_names": layer["original_names"],
        "params": {"external_pad_params": [0, height, 0, width]},
    }
    layer |= {"input": [pad], "input_shapes": [padded]}
    layer["params"]["padding"] = "VALID"


def flatten_channels_first(network, name):
    """Leaves the rows of a dense kernel in ONNX's order, although the input is NHWC."""
    height, width, channels = network.get_shape(network.layers[name]["input"][0])
    kernel = network.get_array(name, "kernel")
    rows = kernel.reshape(height, width, channels, -1).transpose(2, 0, 1, 3)
    network.set_arrays(name, {"kernel": rows.reshape(kernel.shape)})


# For each fault: the layer type, the operators that may be blamed, and the kind.
FAULTS = {
    flip_kernel: ("conv", "Conv", "conv.kernel_order"),
    drop_bias: ("conv", "Conv", "conv.bias"),
    drop_activation: ("conv", "Relu", "activation.missing"),
    use_average_pool: ("maxpool", "MaxPool", "node.operator"),
    pad_only_the_end: ("conv", "Conv", "conv.padding"),
    flatten_channels_first: ("dense", "Flatten Reshape Gemm", "reshape.layout"),
}

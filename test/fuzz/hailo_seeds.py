"""Seeds for the Hailo importer: a network for each layer type, and archives."""

import json

import numpy as np

from hailo_archive import Archive, Network, encode_arrays, quantize_network

SHAPE = (4, 4, 2)
CHANNELS = np.float32([0.5, 2])
WINDOW = {"kernel_shape": [1, 3, 3, 1], "strides": [1, 2, 2, 1], "padding": "SAME"}
CONV = {"kernel": np.ones((3, 3, 2, 2), np.float32), "bias": CHANNELS, "padding_const_value": 1}
BATCH_NORM = dict.fromkeys(["gamma", "beta", "moving_mean", "moving_variance"], CHANNELS)

# The type, the input count, the output's shape, the arrays and the parameters.
LAYERS = [
    ("conv", 2, SHAPE, CONV, {"padding": "SAME", "groups": 2, "elementwise_add": True}),
    ("dw", 1, (2, 2, 2), {"kernel": np.ones((3, 3, 2, 1))}, {"dilations": [1, 1, 1, 1]}),
    ("deconv", 1, (8, 8, 2), CONV, {"strides": [1, 2, 2, 1], "groups": 1}),
    ("dense", 1, (2,), {"kernel": np.ones((32, 2))}, {"activation": "silu"}),
    ("maxpool", 1, (2, 2, 2), {"padding_const_value": 0}, WINDOW),
    ("avgpool", 1, (2, 2, 2), {}, WINDOW | {"padding": "SAME_TENSORFLOW"}),
    ("normalization", 1, SHAPE, {"kernel": CHANNELS, "bias": CHANNELS}, {}),
    ("batch_norm", 1, SHAPE, BATCH_NORM | {"epsilon": 1}, {"activation": "relu6"}),
    ("layer_normalization", 1, SHAPE, {"epsilon": 1}, {"reduce_axes": [1, 3], "groups": 2}),
    ("const_input", 0, SHAPE, {"const_data": np.ones((2, 4, 1))}, {"input_tiles": [[2, 1, 2]]}),
    ("ew_mult", 2, (8, 4, 2), {}, {"input_repeats": [[2, 1, 1], [2, 1, 1]]}),
    ("reduce_sum", 1, (4, 1, 2), {}, {"reduce_axes": [2], "groups": 2}),
    ("softmax", 1, SHAPE, {}, {"groups": 2}),
    ("argmax", 1, (4, 4, 1), {}, {}),
    ("matmul", 2, (4, 4, 32), {}, {"groups": 2, "transpose_matmul_input": True}),
    ("concat", 2, (4, 8, 2), {}, {"concat_axis": "spatial_w"}),
    ("slice", 1, (2, 4, 2), {}, {"height_slice": [0, 4, 2]}),
    ("row_splitter", 1, [(2, 4, 2), (2, 4, 2)], {}, {}),
    ("external_pad", 1, (5, 6, 2), {}, {"external_pad_params": [1, 0, 1, 1]}),
    ("resize", 1, (12, 4, 2), {}, {"method": "bilinear", "resize_h_ratio_list": [2, 1.5]}),
    ("format_conversion", 1, (1, 16, 2), {}, {"conversion_type": "spatial_reshape"}),
    ("depth_to_space", 1, (8, 4, 1), {}, {"block_sizes": [2, 1], "depth_to_space_type": "crd"}),
    ("space_to_depth", 1, (2, 2, 8), {}, {"block_sizes": [2, 2], "space_to_depth_type": "focus"}),
    ("feature_shuffle", 1, SHAPE, {}, {"groups": 2}),
    ("postprocess", 1, [(2, 2, 2), (3,)], {}, {}),
]


def make_network(layer_type, input_count, shape, arrays, params):
    network = Network("n")
    inputs = [network.add_input(SHAPE)] * input_count
    network.add_output(network.add_layer(layer_type, inputs, shape, arrays=arrays, **params))
    return network


def list_files(network, parameter_suffix):
    graph = json.dumps({"layers": network.layers}, separators=(",", ":")).encode()
    return [("n.hn", graph), (f"n{parameter_suffix}", encode_arrays(network.arrays))]


def generate_file_lists():
    """Yields the names and contents of an .hn and its .npz."""
    for layer in LAYERS:
        yield list_files(make_network(*layer), ".npz")
    network = make_network("conv", 1, SHAPE, CONV, {"padding": "SAME", "activation": "relu"})
    outputs = {f"{name}{suffix}": CHANNELS for name in network.layers for suffix in ("", ":0")}
    yield list_files(quantize_network(network, outputs), ".q.npz")


def generate_archives():
    network = make_network("shortcut", 1, SHAPE, {}, {})
    network.layers["n/shortcut1"]["original_names"] = ["a", "model_script_layer_normalization1"]
    report = {"parsing_report": {"output_format": {"a": ["batch", "channels"]}}}
    script = "normalization1 = normalization([1, 2], [3, 4], input_layer1)"
    yield Archive(network, script=script, report=report)
    yield Archive(network, network)

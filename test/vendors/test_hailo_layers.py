"""Each Hailo layer type, and each of its readings, against NumPy or ONNX Runtime."""

import math

import numpy as np
import onnx
import pytest

from hailo_archive import Archive, Network
from hailo_import import get_attributes, get_layer_attributes, import_reading, run_layers
from nnparity import _abi
from support import assert_close, make_noise, make_single_node_model, run_cli, run_ort

X = make_noise(2, 6, 8, 4)
OTHER = make_noise(2, 6, 8, 4, seed=1)
KERNEL, BIAS = make_noise(3, 3, 4, 6), make_noise(6)
CONV = {"kernel": KERNEL, "bias": BIAS}


def write_layer(layer_type, inputs, shape, arrays=None, **params):
    network = Network()
    producers = [network.add_input(x.shape[1:]) for x in inputs]
    name = network.add_layer(layer_type, producers, shape, arrays=arrays, **params)
    for _ in shape if isinstance(shape, list) else [shape]:
        network.add_output(name)
    return Archive(network).write(), name, dict(zip(producers, inputs, strict=True))


def assert_readings(layer_type, inputs, readings, arrays=None, *, is_confirmed=False, **params):
    """`readings` has the expected output of each reading."""
    path, name, feed = write_layer(layer_type, inputs, readings[0].shape[1:], arrays, **params)
    for index, expected in enumerate(readings):
        model = import_reading(path, {layer_type: index})
        attributes = get_layer_attributes(model, name)
        assert (_abi.LAYER_ASSUMPTIONS not in attributes) == is_confirmed
        assert attributes.get(_abi.LAYER_READING_COUNT, 1) == len(readings)
        assert_close(run_layers(model, feed)[name], np.float32(expected), relative=1e-5)


def assert_confirmed(layer_type, inputs, expected, arrays=None, **params):
    assert_readings(layer_type, inputs, [expected], arrays, is_confirmed=True, **params)


def run_operator(op_type, x, *constants, **attributes):
    """Runs an ONNX operator on an NHWC array."""
    feed = {"x": np.ascontiguousarray(x.transpose(0, 3, 1, 2))}
    weights = {f"c{index}": constant for index, constant in enumerate(constants)}
    model = make_single_node_model(op_type, feed, weights, **attributes)
    return run_ort(model, feed)["y"].transpose(0, 2, 3, 1)


def convolve(x, kernel=KERNEL, bias=BIAS, **attributes):
    return run_operator("Conv", x, kernel.transpose(3, 2, 0, 1), bias, **attributes)


@pytest.mark.parametrize(
    ("padding", "stride", "dilation", "pads", "is_confirmed"),
    [
        ("VALID", 2, 1, [0, 0, 0, 0], True),
        ("SAME", 2, 1, [1, 1, 1, 1], True),
        ("SAME_TENSORFLOW", 1, 1, [1, 1, 1, 1], True),
        ("SAME_TENSORFLOW", 2, 1, [0, 0, 1, 1], False),
        ("SAME", 1, 2, [2, 2, 2, 2], False),
    ],
)
def test_conv_padding(padding, stride, dilation, pads, is_confirmed):
    expected = convolve(X, pads=pads, strides=[stride] * 2, dilations=[dilation] * 2)
    params = {"strides": [1, stride, stride, 1], "dilations": [1, dilation, dilation, 1]}
    assert_readings(
        "conv", [X], [expected], CONV, is_confirmed=is_confirmed, padding=padding, **params
    )


def test_even_kernel_under_same_padding():
    kernel = KERNEL[:2]
    readings = [convolve(X, kernel, pads=pads) for pads in ([0, 1, 1, 1], [1, 1, 0, 1])]
    assert_readings("conv", [X], readings, CONV | {"kernel": kernel}, padding="SAME")


@pytest.mark.parametrize("value", [np.float32(3), make_noise(4)])
def test_conv_pads_with_the_stored_value(value):
    padded = np.full((2, 8, 10, 4), value)
    padded[:, 1:-1, 1:-1] = X
    arrays = CONV | {"padding_const_value": value}
    assert_confirmed("conv", [X], convolve(padded), arrays, padding="SAME")


def test_conv_keeps_its_weights_and_attributes():
    path, _, _ = write_layer("conv", [X], (3, 4, 6), CONV, padding="SAME", strides=[1, 2, 2, 1])
    graph = import_reading(path, {}).graph
    (conv,) = (node for node in graph.node if node.op_type == "Conv")
    constants = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    np.testing.assert_array_equal(constants[conv.input[1]], KERNEL.transpose(3, 2, 0, 1))
    np.testing.assert_array_equal(constants[conv.input[2]], BIAS)
    assert (get_attributes(conv)["pads"], get_attributes(conv)["strides"]) == ([1] * 4, [2, 2])


def test_elementwise_add_precedes_the_activation():
    addend = make_noise(2, 4, 6, 6)
    expected = np.maximum(convolve(X) + addend, 0)
    assert_confirmed("conv", [X, addend], expected, CONV, elementwise_add=True, activation="relu")


def test_grouped_conv():
    first_rows = convolve(X, KERNEL[:, :, :2], group=2)
    assert_readings("conv", [X], [first_rows], CONV | {"kernel": KERNEL[:, :, :2]}, groups=2)
    diagonal = np.concatenate([KERNEL[:, :, :2, :3], KERNEL[:, :, 2:, 3:]], 3)
    assert_readings("conv", [X], [convolve(X, diagonal, group=2), first_rows], CONV, groups=2)


def test_depthwise_conv():
    kernel, bias = make_noise(3, 1, 4, 1), BIAS[:4]
    expected = convolve(X, kernel.transpose(0, 1, 3, 2), bias, group=4)
    assert_confirmed("dw", [X], expected, {"kernel": kernel, "bias": bias})


@pytest.mark.parametrize(("size", "fronts"), [(2, [0]), (3, [1, 0]), (5, [2, 1, 0, 3])])
@pytest.mark.parametrize("group_count", [1, 2])
def test_deconv(size, fronts, group_count):
    weights = make_noise(4, 6 // group_count, size, size)
    full = run_operator("ConvTranspose", X, weights, BIAS, strides=[2, 2], group=group_count)
    kernel = np.concatenate(np.split(weights, group_count), 1).transpose(2, 3, 0, 1)
    readings = [full[:, front : front + 12, front : front + 16] for front in fronts]
    params = {"strides": [1, 2, 2, 1], "padding": "DECONV", "groups": group_count}
    assert_readings("deconv", [X], readings, CONV | {"kernel": kernel}, **params)


@pytest.mark.parametrize("shape", [(1, 1, 6), (6,)])
def test_dense_flattens_channels_last(shape):
    kernel = make_noise(192, 6)
    expected = (X.reshape(2, -1) @ kernel + BIAS).reshape(2, *shape)
    assert_confirmed("dense", [X], expected, {"kernel": kernel, "bias": np.float64(BIAS)})


def test_pools():
    window = {"kernel_shape": [1, 3, 3, 1], "strides": [1, 2, 2, 1], "padding": "SAME"}
    attributes = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1] * 4}
    maximum = run_operator("MaxPool", X - 2, **attributes)
    assert_readings("maxpool", [X - 2], [maximum], {"padding_const_value": -(2**31)}, **window)
    with_zeros = run_operator("MaxPool", np.pad(X - 2, [(0, 0), (1, 1), (1, 1), (0, 0)]),
                              kernel_shape=[3, 3], strides=[2, 2])  # fmt: skip
    assert_readings("maxpool", [X - 2], [with_zeros, maximum], {"padding_const_value": 0}, **window)
    means = [run_operator("AveragePool", X, count_include_pad=n, **attributes) for n in (1, 0)]
    assert_readings("avgpool", [X], means, **window)
    assert_readings("avgpool", [X], means[1:], count_include_pad=False, **window)
    assert_confirmed("avgpool", [X], X.mean((1, 2), keepdims=True), kernel_shape=[1, 6, 8, 1])
    assert_readings("global_avg_pool", [X], [X.mean((1, 2), keepdims=True)])


def test_normalizations():
    gamma, beta, mean, variance = np.abs(make_noise(4, 4))
    arrays = {"kernel": gamma.reshape(1, 1, 4, 1), "bias": beta}
    assert_confirmed("normalization", [X], X * gamma + beta, arrays)
    assert_readings("batch_norm", [X], [X * gamma + beta], arrays)
    assert_readings("normalization", [X], [X * gamma + beta], arrays, batch_norm=True)
    terms = {"gamma": gamma, "beta": beta, "moving_mean": mean, "moving_variance": variance}
    terms["epsilon"] = 0.25
    normalized = (X - mean) / np.sqrt(variance + 0.25) * gamma + beta
    assert_readings("batch_norm", [X], [normalized], terms)
    identity = {"kernel": np.eye(4, dtype=np.float32)[None, None]}
    assert_readings("conv", [X], [normalized, X], identity | terms, batch_norm=True)


@pytest.mark.parametrize(("axes", "is_rms"), [((1, 2, 3), False), ((3,), False), ((2,), True)])
def test_layer_normalization(axes, is_rms):
    centered = X if is_rms else X - X.mean(axes, keepdims=True)
    expected = centered / np.sqrt((centered**2).mean(axes, keepdims=True) + 0.5)
    params = {"reduce_axes": axes, "rms_norm": is_rms}
    assert_readings("layer_normalization", [X], [expected], {"epsilon": 0.5}, **params)


def test_elementwise_layers():
    assert_confirmed("ew_add", [X, OTHER], X + OTHER)
    assert_confirmed("ew_mult", [X, OTHER], X * OTHER)
    assert_readings("ew_sub", [X, OTHER], [X - OTHER])
    assert_readings("ew_div", [X, OTHER], [X / OTHER])
    assert_readings("feature_multiplier", [X], [X * X], feature_multiplier_type="square")
    row, half = OTHER[:, :1], OTHER[..., :2]
    assert_confirmed("ew_add", [X, row], X + row, input_repeats=[[1, 1, 1], [6, 1, 1]])
    readings = [X * half.repeat(2, 3), X * np.tile(half, 2)]
    assert_readings("ew_mult", [X, half], readings, input_repeats=[[1, 1, 1], [1, 1, 2]])


def test_const_input():
    network = Network()
    data = make_noise(3, 8, 4)
    constant = network.add_layer(
        "const_input", [], (6, 8, 4), arrays={"const_data": data}, input_tiles=[[2, 1, 1]]
    )
    x = network.add_input((6, 8, 4))
    y = network.add_output(network.add_layer("ew_add", [x, constant], (6, 8, 4)))
    assert_close(run_layers(Archive(network).write(), {x: X})[y], X + np.tile(data, (2, 1, 1)))


def test_reductions():
    groups = X.reshape(2, 6, 8, 2, 2)
    assert_confirmed("reduce_sum", [X], X.sum((1, 2), keepdims=True), reduce_axes=[1, 2])
    assert_confirmed("reduce_sum", [X], groups.sum(4), reduce_axes=[3], groups=2)
    assert_confirmed("reduce_max", [X], groups.max(4), groups=2)
    assert_readings("argmax", [X], [X.argmax(3)[..., None]])
    softmax = np.exp(groups) / np.exp(groups).sum(4, keepdims=True)
    assert_readings("softmax", [X], [softmax.reshape(X.shape)], groups=2)
    row = X[:, 0, 0]
    assert_confirmed("softmax", [row], np.exp(row) / np.exp(row).sum(1, keepdims=True))


def test_matmul():
    queries, keys = make_noise(2, 1, 5, 6), make_noise(2, 1, 4, 6)
    heads = keys.reshape(2, 4, 2, 3)
    scores = np.einsum("nigk,njgk->nigj", queries.reshape(2, 5, 2, 3), heads)
    operand = scores.reshape(2, 1, 5, 8)
    assert_readings("matmul", [queries, keys], [operand], groups=2, transpose_matmul_input=True)
    values = np.einsum("nigj,njgk->nigk", scores, heads).reshape(2, 1, 5, 6)
    assert_readings("matmul", [operand, keys], [values], groups=2, transpose_matmul_input=False)


def test_copies():
    assert_confirmed("shortcut", [X], X)
    for axis, name in (1, "spatial_h"), (2, "spatial_w"), (3, "features"):
        assert_confirmed("concat", [X, OTHER], np.concatenate([X, OTHER], axis), concat_axis=name)
    assert_confirmed("concat", [X, OTHER], np.concatenate([X, OTHER], 2), spatial_w_concat=True)
    ranges = {"height_slice": [1, 6, 2], "width_slice": [3, 8, 1], "features_slice": [0, 3, 1]}
    assert_confirmed("slice", [X], X[:, 1::2, 3:, :3], **ranges)
    padded = np.pad(X, [(0, 0), (1, 2), (3, 4), (0, 0)])
    assert_confirmed("external_pad", [X], padded, external_pad_params=[1, 2, 3, 4])
    reshaped = X.reshape(2, 1, 48, 4)
    assert_readings("format_conversion", [X], [reshaped], conversion_type="spatial_reshape")


@pytest.mark.parametrize(
    ("layer_type", "reading", "parts"),
    [
        ("feature_splitter", 0, [X[..., :1], X[..., 1:]]),
        ("width_splitter", 0, [X[:, :, :5], X[:, :, 5:]]),
        ("row_splitter", 0, [X[:, :3], X[:, 3:]]),
        ("row_splitter", 1, [X[:, ::2], X[:, 1::2]]),
    ],
)
def test_splitter(layer_type, reading, parts):
    path, name, feed = write_layer(layer_type, [X], [part.shape[1:] for part in parts])
    layers = run_layers(import_reading(path, {name: reading}), feed)
    for index, part in enumerate(parts):
        np.testing.assert_array_equal(layers[f"net/output_layer{index + 1}"], part)


def resize(x, height, width, mode):
    constants = np.float32([]), np.float32([]), np.int64([2, 4, height, width])
    return run_operator("Resize", x, *constants, mode="linear", coordinate_transformation_mode=mode)


@pytest.mark.parametrize(
    ("pixel_mode", "onnx_mode"),
    [("half_pixels", "half_pixel"), ("align_corners", "align_corners"), ("disabled", "asymmetric")],
)
def test_bilinear_resize(pixel_mode, onnx_mode):
    params = {"method": "bilinear", "resize_bilinear_pixels_mode": pixel_mode}
    ratios = {"resize_h_ratio_list": [2], "resize_w_ratio_list": [1.5]}
    assert_confirmed("resize", [X], resize(X, 12, 12, onnx_mode), **params, **ratios)
    readings = [resize(x, 19, 8, onnx_mode) for x in (resize(X, 12, 8, onnx_mode), X)]
    assert_readings("resize", [X], readings, **params, resize_h_ratio_list=[2, 1.5833])


def test_nearest_resize():
    ratios = {"resize_h_ratio_list": [3], "resize_w_ratio_list": [1], "resize_f_ratio_list": [2]}
    assert_confirmed(
        "resize", [X], X.repeat(3, 1).repeat(2, 3), method="nearest_neighbor", **ratios
    )
    expected = X[:, np.arange(9) * 2 // 3]
    assert_readings("resize", [X], [expected], method="nearest_neighbor", resize_h_ratio_list=[1.5])


@pytest.mark.parametrize("block", [(2, 2), (3, 2)])
def test_block_rearrangements(block):
    rows, columns = block
    phases = [[X[:, i::rows, j::columns] for j in range(columns)] for i in range(rows)]
    by_row = [phase for row in phases for phase in row]
    dcr = np.concatenate(by_row, 3)
    crd = np.stack(by_row, 4).reshape(dcr.shape)
    focus = np.concatenate([row[j] for j in range(columns) for row in phases], 3)
    kinds = {
        "classic_dcr": [dcr],
        "classic_crd": [crd],
        "focus": [focus, dcr],
        "serial": [dcr, crd],
    }
    for kind, readings in kinds.items():
        assert_readings(
            "space_to_depth", [X], readings, block_sizes=block, space_to_depth_type=kind
        )
    for kind, x in ("dcr", dcr), ("crd", crd):
        assert_readings("depth_to_space", [x], [X], block_sizes=block, depth_to_space_type=kind)


def test_feature_shuffle():
    x = make_noise(1, 2, 2, 6)
    readings = [x[..., [0, 3, 1, 4, 2, 5]], x[..., [0, 2, 4, 1, 3, 5]]]
    assert_readings("feature_shuffle", [x], readings, groups=2)


Z = X * 4
GELU_ARGUMENT = math.sqrt(2 / math.pi) * (Z + 0.044715 * Z**3)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("relu", np.maximum(Z, 0)),
        ("relu6", Z.clip(0, 6)),
        ("sigmoid", 1 / (1 + np.exp(-Z))),
        ("silu", Z / (1 + np.exp(-Z))),
        ("inv_pos", 1 / Z),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_confirmed_activation(name, expected):
    assert_confirmed("activation", [Z], expected, activation=name)


def test_activations_with_scalars():
    bounds = {"clip_min": -1.0, "clip_max": 2.0}
    assert_confirmed("activation", [Z], Z.clip(-1, 2), bounds, activation="clip")
    leaky = np.maximum(Z, Z * 0.1)
    assert_readings("activation", [Z], [leaky], {"leaky_alpha": 0.1}, activation="leaky")
    line = {"hardsigmoid_alpha": 0.25, "hardsigmoid_beta": 0.4}
    assert_readings("activation", [Z], [(Z / 4 + 0.4).clip(0, 1)], line, activation="hardsigmoid")


def test_unconfirmed_activations():
    exact_gelu = Z * (1 + np.vectorize(math.erf)(Z / math.sqrt(2))) / 2
    readings = {
        "hardswish": [Z * (Z / 6 + 0.5).clip(0, 1)],
        "elu": [np.where(Z > 0, Z, np.expm1(Z))],
        "exp": [np.exp(Z)],
        "gelu": [exact_gelu, Z * (1 + np.tanh(GELU_ARGUMENT)) / 2],
        "mish": [Z * np.tanh(np.logaddexp(Z, 0))],
        "softplus": [np.logaddexp(Z, 0)],
        "tanh": [np.tanh(Z)],
    }
    for name, expected in readings.items():
        assert_readings("activation", [Z], expected, activation=name)
    for name, function in ("log", np.log), ("sqrt", np.sqrt):
        assert_readings("activation", [np.abs(Z)], [function(np.abs(Z))], activation=name)


def test_unknown_parameter_or_array_makes_a_layer_unconfirmed():
    assert_readings("shortcut", [X], [X], new_option=True)
    assert_readings("shortcut", [X], [X], {"new_array": BIAS})
    assert_confirmed("shortcut", [X], X, new_option=False)


@pytest.mark.parametrize(
    ("layer_type", "params", "reason"),
    [
        ("postprocess", {}, "the layer type is unknown"),
        ("conv", {"activation": "delta"}, "the activation 'delta' is unknown"),
        ("conv", {"activation": "leaky"}, "'leaky_alpha' has 0 values"),
        ("conv", {"spatial_flatten_output": True}, "'spatial_flatten_output' is set"),
        ("conv", {"layer_disparity": 2}, "'layer_disparity' is set"),
        ("conv", {"padding": "SAME"}, "axis 1 the length 6, expected the 4"),
        ("conv", {"strides": [1, 0, 1, 1]}, "'strides' is invalid"),
        ("conv", {"groups": 5}, "'groups' is 5"),
        ("conv", {"kernel_shape": [1, 1, 4, 6]}, "expected 1x1x4x6"),
        ("ew_add", {}, "it has 1 inputs, expected 2"),
        ("format_conversion", {"conversion_type": "yuv"}, "'conversion_type' is 'yuv'"),
    ],
)
def test_untranslatable_layer_is_skipped_and_named(layer_type, params, reason):
    path, name, _ = write_layer(layer_type, [X], (4, 6, 6), CONV, **params)
    warning = run_cli("info", path).stderr
    assert f"skipped layer '{name}' ({layer_type})" in warning
    assert reason in warning
    (node,) = (n for n in import_reading(path, {}).graph.node if n.domain == _abi.SKIPPED_DOMAIN)
    assert (node.op_type, node.output) == (layer_type, [name])
    assert get_attributes(node)[_abi.SKIPPED_OUTPUTS] == [1, 4, -1, 4, 6, 6]

"""Small TFLite models, each with an input and with expected outputs from NumPy or ONNX Runtime.

Operator codes, option types and slots are those of TFLite's schema.
"""

import math
from dataclasses import dataclass
from itertools import count, product

import numpy as np

from support import make_noise, make_single_node_model, run_ort
from tflite_writer import (
    Operator,
    Tensor,
    describe_model,
    make_composite,
    make_constant,
    serialize_model,
)

SAME, VALID = np.int8(0), np.int8(1)
RELU, RELU6, TANH = np.int8(1), np.int8(3), np.int8(4)
CONV_2D, DEQUANTIZE, FULLY_CONNECTED, QUANTIZE, DENSIFY = 3, 6, 9, 114, 124
X = make_noise(2, 6, 7, 4)
Y = make_noise(2, 6, 7, 4, seed=1)
POSITIVE = np.abs(X) + 0.5
INTEGERS = np.int32(X * 5)


@dataclass
class Case:
    content: bytes
    feed: dict
    expected: dict


@dataclass
class Input:
    """Marks an operand as a graph input. Any other operand is a constant."""

    value: np.ndarray
    scale: float | None = None
    zero_point: int = 0


def make_case(code, operands, expected, options=(0, None), **output_quantization):
    """A model of one operator. A list of ints is an int32 constant. `expected` may be a list."""
    inputs, feed, numbers = [], {}, count()
    for operand in operands:
        name = f"x{next(numbers)}"
        if isinstance(operand, Input):
            value = feed[name] = np.asarray(operand.value)
            quantization = {"scales": operand.scale, "zero_points": operand.zero_point}
            inputs.append(Tensor(name, value.shape, value.dtype.name, **quantization))
        elif operand is None or isinstance(operand, Tensor):
            inputs.append(operand)
        else:
            is_literal = isinstance(operand, int | list)
            inputs.append(make_constant(name, np.int32(operand) if is_literal else operand))
    results = expected if isinstance(expected, list) else [expected]
    expected = {f"y{index}": np.asarray(result) for index, result in enumerate(results)}
    outputs = [Tensor(n, y.shape, y.dtype.name, **output_quantization) for n, y in expected.items()]
    content = serialize_model(describe_model([Operator(code, inputs, outputs, options)]))
    return Case(content, feed, expected)


def run_image_op(op, x, weights=None, **attributes):
    """Runs an ONNX operator on channels-last data with ONNX Runtime."""
    feed = {"x": np.moveaxis(x, -1, 1).astype(np.float32)}
    model = make_single_node_model(op, feed, weights, **attributes)
    return np.moveaxis(run_ort(model, feed)["y"], 1, -1)


def convolve(x, weights, bias, **attributes):
    """`weights` are OHWI."""
    constants = {"w": np.float32(weights.transpose(0, 3, 1, 2)), "b": np.float32(bias)}
    return run_image_op("Conv", x, constants, **attributes)


def quantize(x, scale, zero_point=0, dtype=np.int8):
    limits = np.iinfo(dtype)
    return np.clip(np.round(x / scale) + zero_point, limits.min, limits.max).astype(dtype)


def dequantize(q, scale, zero_point=0):
    return (q.astype(np.float64) - zero_point) * scale


def compute_softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


def generate_elementwise_cases():
    unary = {
        "abs": (101, np.abs), "ceil": (104, np.ceil), "cos": (108, np.cos), "exp": (47, np.exp),
        "floor": (8, np.floor), "neg": (59, np.negative), "round": (116, np.round),
        "sign": (158, np.sign), "sin": (66, np.sin), "square": (92, np.square),
        "tanh": (28, np.tanh), "zeros_like": (93, np.zeros_like),
        "elu": (111, lambda x: np.where(x > 0, x, np.expm1(x))),
        "hard_swish": (117, lambda x: x * np.clip(x + 3, 0, 6) / 6),
        "logistic": (14, lambda x: 1 / (1 + np.exp(-x))),
        "log_softmax": (50, lambda x: np.log(compute_softmax(x))),
        "relu": (19, lambda x: np.maximum(x, 0)), "relu6": (21, lambda x: np.clip(x, 0, 6)),
        "relu_n1_to_1": (20, lambda x: np.clip(x, -1, 1)),
        "relu_0_to_1": (152, lambda x: np.clip(x, 0, 1)),
        "l2_normalization": (11, lambda x: x / np.linalg.norm(x, axis=-1, keepdims=True)),
        "gelu": (150, lambda x: np.float32(x * (1 + np.vectorize(math.erf)(x / 2**0.5)) / 2)),
    }  # fmt: skip
    for name, (code, function) in unary.items():
        yield name, make_case(code, [Input(3 * X)], function(3 * X))
    for name, code, function in ("log", 73, np.log), ("sqrt", 75, np.sqrt):
        yield name, make_case(code, [Input(POSITIVE)], function(POSITIVE))
    yield "rsqrt", make_case(76, [Input(POSITIVE)], POSITIVE**-0.5)
    yield "pow", make_case(78, [Input(POSITIVE), Y], POSITIVE**Y)
    binary = {
        "add": (0, np.add), "sub": (41, np.subtract), "mul": (18, np.multiply),
        "maximum": (55, np.maximum), "minimum": (57, np.minimum), "less": (58, np.less),
        "greater": (61, np.greater), "greater_equal": (62, np.greater_equal),
        "less_equal": (63, np.less_equal), "equal": (71, np.equal),
        "not_equal": (72, np.not_equal), "floor_div": (90, np.floor_divide),
        "floor_mod": (95, np.mod), "squared_difference": (99, lambda a, b: (a - b) ** 2),
    }  # fmt: skip
    for (name, (code, function)), dtype in product(binary.items(), ["float32", "int32"]):
        a, b = INTEGERS.astype(dtype), np.array([3, -2, 1, -4], dtype)
        yield f"{name}_{dtype}", make_case(code, [Input(a), b], function(a, b))
    yield "div_relu6", make_case(42, [Input(X), Y], np.clip(X / Y, 0, 6), (29, {0: RELU6}))
    yield (
        "add_int32_relu6",
        make_case(0, [Input(INTEGERS), [1]], np.clip(INTEGERS + 1, 0, 6), (11, {0: RELU6})),
    )
    yield "add_n", make_case(106, [Input(X), Input(Y), Input(X)], 2 * X + Y)
    yield "leaky_relu", make_case(98, [Input(X)], np.maximum(X, X / 4), (75, {0: 0.25}))
    yield "prelu", make_case(54, [Input(X), Y[0, :1, :1]], np.where(X > 0, X, X * Y[0, 0, 0]))
    gelu = X * (1 + np.tanh((2 / np.pi) ** 0.5 * (X + 0.044715 * X**3))) / 2
    yield "gelu_tanh", make_case(150, [Input(X)], gelu, (116, {0: True}))
    yield "softmax", make_case(25, [Input(X)], compute_softmax(X / 2), (9, {0: 0.5}))
    yield "logical_and", make_case(86, [Input(X > 0), Y > 0], (X > 0) & (Y > 0))
    yield "logical_or", make_case(84, [Input(X > 0), Y > 0], (X > 0) | (Y > 0))
    yield "logical_not", make_case(87, [Input(X > 0)], X <= 0)
    yield "bitwise_xor", make_case(160, [Input(INTEGERS), [5]], INTEGERS ^ 5)
    yield "select", make_case(64, [np.array([True, False]), Input(X), Y], np.stack([X[0], Y[1]]))
    yield "select_v2", make_case(123, [Y[0] > 0, Input(X), Y], np.where(Y[0] > 0, X, Y))
    yield "cast", make_case(53, [Input(3 * X)], np.int32(3 * X))


def generate_reduction_cases():
    reductions = {"mean": 40, "sum": 74, "prod": 81, "max": 82, "min": 89, "any": 91, "all": 140}
    for (name, code), keeps_dims in product(reductions.items(), [False, True]):
        x = {"any": X > 1.5, "all": X < 1.5}.get(name, X)
        expected = getattr(x, name)((1, 3), keepdims=keeps_dims)
        yield (
            f"{name}_{keeps_dims}",
            make_case(code, [Input(x), [1, -1, 3]], expected, (27, {0: keeps_dims})),
        )
    yield "arg_max", make_case(56, [Input(X), 2], np.int32(X.argmax(2)), (40, {0: np.int8(2)}))
    yield "arg_min", make_case(79, [Input(X), [-1]], X.argmin(-1), (57, {0: np.int8(4)}))
    sums = np.flip(np.flip(X, 1).cumsum(1), 1) - X
    yield "cumsum", make_case(128, [Input(X), 1], sums, (102, {0: True, 1: True}))
    order = np.argsort(-X)[..., :2]
    yield "top_k", make_case(48, [Input(X), 2], [np.take_along_axis(X, order, -1), np.int32(order)])


def generate_shape_cases():
    x = Input(X)
    yield "reshape", make_case(22, [x, [4, -1]], X.reshape(4, -1))
    yield "reshape_option", make_case(22, [x], X.reshape(-1, 7), (17, {0: np.int32([-1, 7])}))
    yield "squeeze", make_case(43, [Input(X[:1, :1])], X[:1, 0], (30, {0: np.int32([-3])}))
    yield "expand_dims", make_case(70, [x, -2], X[..., None, :])
    yield "transpose", make_case(39, [x, [3, 0, 2, 1]], X.transpose(3, 0, 2, 1))
    yield "concatenation", make_case(2, [x, Y], np.concatenate([X, Y], -2), (10, {0: -2}))
    yield "pack", make_case(83, [x, Y], np.stack([X, Y], -2), (59, {0: 2, 1: -2}))
    yield "unpack", make_case(88, [x], list(np.moveaxis(X, 3, 0)), (64, {0: 4, 1: -1}))
    yield "split", make_case(49, [1, x], np.split(X, 3, 1), (35, {0: 3}))
    yield "split_v", make_case(102, [x, [2, -1, 1], -2], np.split(X, [2, 6], 2), (79, {0: 3}))
    yield "tile", make_case(69, [x, [1, 2, 1, 3]], np.tile(X, [1, 2, 1, 3]))
    yield "broadcast_to", make_case(130, [Input(X[:1]), list(X.shape)], X[[0, 0]])
    yield (
        "broadcast_args",
        make_case(145, [Input(np.int32([3, 1])), [2, 1, 4]], np.int32([2, 3, 4])),
    )
    yield "shape", make_case(77, [x], np.int32(X.shape), (55, {0: np.int8(2)}))
    yield "fill", make_case(94, [[2, 3], Input(np.float32(7))], np.full((2, 3), 7, np.float32))
    yield "range", make_case(96, [Input(np.int32(1)), 9, 3], np.int32([1, 4, 7]))
    blocks = X.reshape(2, 6, 7, 2, 2, 1).transpose(0, 1, 3, 2, 4, 5).reshape(2, 12, 14, 1)
    yield "depth_to_space", make_case(5, [x], blocks, (94, {0: 2}))
    yield "space_to_depth", make_case(26, [Input(blocks)], X, (19, {0: 2}))
    margins = [[1, 1], [0, 2]]
    padded = np.pad(X, [[0, 0], *margins, [0, 0]])
    batches = np.concatenate([padded[:, i::2, j::3] for i in range(2) for j in range(3)])
    yield "space_to_batch", make_case(38, [x, [2, 3], margins], batches)
    yield "batch_to_space", make_case(37, [Input(batches), [2, 3], margins], X)
    rows = np.concatenate([padded[:, i::2, 0] for i in range(2)])
    yield "space_to_batch_3d", make_case(38, [Input(X[:, :, 0]), [2], margins[:1]], rows)
    yield "batch_to_space_3d", make_case(37, [Input(rows), [2], margins[:1]], X[:, :, 0])


def generate_index_cases():
    x = Input(X)
    for name, convert in ("constant", np.int32), ("computed", lambda v: Input(np.int32(v))):
        operands = [x, convert([0, 1, 2, 0]), convert([-1, 3, -1, 2])]
        yield f"slice_{name}", make_case(65, operands, X[:, 1:4, 2:, :2])
        operands = [x, convert([1, 5, -1, 3]), convert([0, 1, 0, 0]), [1, -2, 1, -1]]
        options = (32, {0: 0b0001, 1: 0b1001, 4: 0b0100})
        yield f"strided_slice_{name}", make_case(45, operands, X[:, 5:1:-2, -1, 3::-1], options)
        pads = [[0, 0], [1, 2], [3, 0], [0, 1]]
        yield f"pad_{name}", make_case(34, [x, convert(pads)], np.pad(X, pads))
    operands = [x, [1, 0, 0, 2, 1], [2, 0, 0, 3, 3], [1] * 5]
    options = (32, {2: 0b00100, 3: 0b00010, 4: 0b01001})
    yield "strided_slice_ellipsis", make_case(45, operands, X[1, None, ..., 2, 1:3], options)
    yield "reverse", make_case(105, [x, [2]], X[:, :, ::-1])
    yield "pad_v2", make_case(60, [x, pads, np.float32([-9])], np.pad(X, pads, constant_values=-9))
    for number, mode in enumerate(["reflect", "symmetric"]):
        yield (
            f"pad_{mode}",
            make_case(100, [x, pads], np.pad(X, pads, mode), (77, {0: np.int8(number)})),
        )
    indices = np.int32([[5, 0, 2], [1, 1, 4]])
    yield "gather", make_case(36, [x, indices], X[:, :, indices], (23, {0: -2}))
    expected = np.stack([X[0, indices[0]], X[1, indices[1]]])
    yield "gather_batch", make_case(36, [x, Input(indices)], expected, (23, {0: 1, 1: 1}))
    yield "gather_nd", make_case(107, [x, [[1, 2], [0, 5]]], X[[1, 0], [2, 5]])
    yield "embedding_lookup", make_case(7, [Input(indices[0]), X[0]], X[0, indices[0]])
    operands = [[[2], [0], [2]], Input(np.float32([1, 2, 4])), [4]]
    yield "scatter_nd", make_case(122, operands, np.float32([2, 0, 5, 0]))
    operands = [Input(np.int32([1, -1, 0])), 2, np.float32(5), np.float32(-1)]
    yield "one_hot", make_case(85, operands, np.float32([[-1, -1, 5], [5, -1, -1]]), (61, {0: 0}))
    yield "where", make_case(109, [Input(X > 1)], np.argwhere(X > 1))


def compute_transposed_conv(x, weights, strides, output_size, leading_pads):
    """Scatters each input pixel, as the definition says."""
    kernel_height, kernel_width = weights.shape[1:3]
    canvas = np.zeros((len(x), 32, 32, len(weights)), np.float32)
    for i, j in np.ndindex(x.shape[1:3]):
        top, left = i * strides[0], j * strides[1]
        patch = np.einsum("ni,ohwi->nhwo", x[:, i, j], weights)
        canvas[:, top : top + kernel_height, left : left + kernel_width] += patch
    return canvas[:, leading_pads[0] :, leading_pads[1] :][:, : output_size[0], : output_size[1]]


def generate_image_cases():
    x, weights, bias = Input(X), make_noise(6, 3, 2, 4), make_noise(6)
    expected = np.clip(convolve(X, weights, bias, strides=[2, 1], pads=[0, 0, 1, 1]), 0, 6)
    yield (
        "conv_same",
        make_case(CONV_2D, [x, weights, bias], expected, (1, {0: SAME, 1: 1, 2: 2, 3: RELU6})),
    )
    expected = convolve(X, weights[..., :2], bias, dilations=[1, 3], group=2)
    options = (1, {0: VALID, 1: 1, 2: 1, 4: 3})
    yield "conv_grouped", make_case(CONV_2D, [x, weights[..., :2], bias], expected, options)
    yield (
        "conv_computed_weights",
        make_case(CONV_2D, [x, Input(weights[..., :2]), bias], expected, options),
    )
    kernels = make_noise(1, 3, 2, 8)
    expected = convolve(
        X, kernels.T.swapaxes(1, 2), make_noise(8), group=4, dilations=[2, 1], pads=[2, 0, 2, 1]
    )
    yield (
        "depthwise",
        make_case(4, [x, kernels, make_noise(8)], expected, (2, {1: 1, 2: 1, 3: 2, 6: 2})),
    )
    volume, kernels = make_noise(1, 5, 6, 7, 2), make_noise(2, 3, 2, 2, 6)
    constants = {"w": kernels.transpose(4, 3, 0, 1, 2), "b": bias}
    expected = run_image_op("Conv", volume, constants, strides=[1, 3, 2], dilations=[2, 1, 3])
    options = (106, {0: VALID, 1: 1, 2: 2, 3: 3, 5: 2, 6: 3})
    yield "conv_3d", make_case(132, [Input(volume), kernels, bias], expected, options)
    for name, padding, size, pads in (
        ("same", SAME, [11, 21], [1, 0]),
        ("valid", VALID, [14, 20], [0, 0]),
    ):
        expected = compute_transposed_conv(X, weights, [2, 3], size, pads) + bias
        options = (49, {0: padding, 1: 3, 2: 2})
        yield (
            f"transpose_conv_{name}",
            make_case(67, [[2, *size, 6], weights, x, bias], expected, options),
        )
    for code, op in (1, "AveragePool"), (17, "MaxPool"):
        expected = run_image_op(op, X, kernel_shape=[3, 4], strides=[2, 1], pads=[0, 1, 1, 2])
        options = (5, {0: SAME, 1: 1, 2: 2, 3: 4, 4: 3, 5: RELU})
        yield op, make_case(code, [x], np.maximum(expected, 0), options)
    squares = np.pad(X**2, [[0, 0]] * 3 + [[1, 1]])
    expected = X / (2 + 0.5 * (squares[..., :-2] + squares[..., 1:-1] + squares[..., 2:])) ** 0.75
    yield "lrn", make_case(13, [x], expected, (13, {0: 1, 1: 2.0, 2: 0.5, 3: 0.75}))


def resize_axis(x, axis, size, mode, is_nearest):
    length, indices = x.shape[axis], np.arange(size)
    positions = {
        "asymmetric": indices * length / size,
        "align_corners": indices * (length - 1) / (size - 1),
        "half_pixel": (indices + 0.5) * length / size - 0.5,
    }[mode]
    if is_nearest:
        positions = np.floor(positions + (0 if mode == "asymmetric" else 0.5))
    return np.apply_along_axis(lambda row: np.interp(positions, range(length), row), axis, x)


def generate_resize_cases():
    for mode, is_nearest in product(["asymmetric", "align_corners", "half_pixel"], [False, True]):
        expected = resize_axis(resize_axis(X, 1, 11, mode, is_nearest), 2, 4, mode, is_nearest)
        code, options_type, slot = (97, 74, 0) if is_nearest else (23, 15, 2)
        options = (options_type, {slot: mode == "align_corners", slot + 1: mode == "half_pixel"})
        name = f"resize_{'nearest' if is_nearest else 'bilinear'}_{mode}"
        yield name, make_case(code, [Input(X), [11, 4]], np.float32(expected), options)


def resize_axis_in_fixed_point(x, axis, size, mode):
    """LiteRT rounds the ratio of the lengths to a multiple of 1/1024."""
    margin, length = mode == "align_corners", x.shape[axis]
    step = math.floor(1024 * (length - margin) / (size - margin) + 0.5)
    positions = (np.arange(size) * step + (step // 2 - 512) * (mode == "half_pixel")) / 1024
    return np.apply_along_axis(lambda row: np.interp(positions, range(length), row), axis, x)


def generate_integer_resize_cases():
    for mode in "asymmetric", "align_corners", "half_pixel":
        x = quantize(X[:1, ..., :2], 2e-4, 0, np.int16)
        y = resize_axis_in_fixed_point(resize_axis_in_fixed_point(x * 1.0, 1, 23, mode), 2, 5, mode)
        options = (15, {2: mode == "align_corners", 3: mode == "half_pixel"})
        case = make_case(23, [Input(x, 2e-4), [23, 5]], np.int16(np.rint(y)), options, scales=2e-4)
        yield f"resize_int16_{mode}", case


def make_lstm_case(is_time_major):
    x = make_noise(2, 5, 3)
    weights, recurrent, biases = make_noise(4, 4, 3), make_noise(4, 4, 4), make_noise(4, 4)
    hidden, cell, steps, clip = np.zeros((2, 4)), np.zeros((2, 4)), [], 0.5
    for step in x.swapaxes(0, 1):
        sums = step @ weights.swapaxes(1, 2) + hidden @ recurrent.swapaxes(1, 2) + biases[:, None]
        input_gate, forget_gate, _, output_gate = 1 / (1 + np.exp(-sums))
        cell = np.clip(forget_gate * cell + input_gate * np.tanh(sums[2]), -clip, clip)
        hidden = output_gate * np.tanh(cell)
        steps.append(hidden)
    states = [Tensor(name, (2, 4), fields={5: True}) for name in ("hidden", "cell")]
    x = x.swapaxes(0, 1) if is_time_major else x
    operands = [Input(x), *weights, *recurrent, *[None] * 3, *biases, None, None, *states]
    expected = np.float32(np.stack(steps, 0 if is_time_major else 1))
    return make_case(44, operands, expected, (71, {0: TANH, 1: clip, 3: is_time_major}))


def make_spectrum_case(code, function):
    x, y = Tensor("x", X.shape), Tensor("y", (2, 6, 8, 5))
    spectrum = Tensor("spectrum", (2, 6, 8, 5), "complex64")
    flat = Tensor("flat", (12, 40), "complex64")
    operators = [
        Operator(131, [x, make_constant("lengths", np.int32([8, 8]))], [spectrum]),
        Operator(22, [spectrum, make_constant("shape", np.int32([12, 40]))], [flat]),
        Operator(code, [flat], [y]),
    ]
    expected = np.float32(function(np.fft.rfft2(X, (8, 8)))).reshape(12, 40)
    return Case(serialize_model(describe_model(operators)), {"x": X}, {"y": expected})


def generate_matrix_cases():
    weights, bias = make_noise(5, 4), make_noise(5)
    expected = np.maximum(X @ weights.T + bias, 0)
    operands = [Input(X), weights, bias]
    yield "dense", make_case(FULLY_CONNECTED, operands, expected.reshape(-1, 5), (8, {0: RELU}))
    yield (
        "dense_keeps_rank",
        make_case(FULLY_CONNECTED, operands, expected, (8, {0: RELU, 2: True})),
    )
    yield (
        "dense_no_bias",
        make_case(FULLY_CONNECTED, [Input(X[0, 0]), weights, None], X[0, 0] @ weights.T),
    )
    yield (
        "matmul_adjoint_x",
        make_case(126, [Input(X), Y[0]], X.swapaxes(2, 3) @ Y[0], (101, {0: True})),
    )
    yield (
        "matmul_adjoint_y",
        make_case(126, [Input(X), Input(Y)], X @ Y.swapaxes(2, 3), (101, {1: True})),
    )
    yield "lstm", make_lstm_case(False)
    yield "lstm_time_major", make_lstm_case(True)
    for name, code, function in (
        ("abs", 135, np.abs),
        ("real", 134, np.real),
        ("imag", 133, np.imag),
    ):
        yield f"rfft_{name}", make_spectrum_case(code, function)


def make_quantized_weights(shape, axis=0):
    """Returns the tensor, with one scale for each index of `axis`, and its real values."""
    integers = quantize(make_noise(*shape), 0.03)
    scales = np.float32(np.linspace(0.01, 0.02, shape[axis]))
    real = np.moveaxis(np.moveaxis(integers, axis, -1) * np.float64(scales), -1, axis)
    return make_constant("weights", integers, scales=scales, axis=axis), real


def generate_quantized_cases():
    weights, real_weights = make_quantized_weights((6, 3, 3, 4))
    for dtype, bias_dtype, scale, zero_point in (
        (np.int8, np.int32, 0.03, -5),
        (np.int16, np.int64, 2e-4, 0),
    ):
        x = quantize(X, scale, zero_point, dtype)
        bias_scales = np.float32(scale * weights.scales)
        bias = make_constant(
            "bias", np.round(make_noise(6) / bias_scales).astype(bias_dtype), scales=bias_scales
        )
        y = convolve(
            dequantize(x, scale, zero_point), real_weights, bias.data * bias_scales, pads=[1] * 4
        )
        expected = quantize(np.clip(y, 0, 6), 2 * scale, zero_point, dtype)
        operands = [Input(x, scale, zero_point), weights, bias]
        quantization = {"scales": 2 * scale, "zero_points": zero_point}
        yield (
            f"conv_{x.dtype}",
            make_case(CONV_2D, operands, expected, (1, {1: 1, 2: 1, 3: RELU6}), **quantization),
        )
    q = quantize(X, 0.03, -5)
    x, real = Input(q, 0.03, -5), dequantize(q, 0.03, -5)
    same, other = {"scales": 0.03, "zero_points": -5}, {"scales": 0.0537, "zero_points": 9}
    weights, real_weights = make_quantized_weights((1, 3, 3, 4), axis=3)
    bias = make_constant("bias", np.int32([900, -900, 0, 50]), scales=0.03 * weights.scales)
    y = convolve(real, real_weights.T.swapaxes(1, 2), bias.data * bias.scales, group=4)
    options = (2, {0: VALID, 1: 1, 2: 1, 3: 1})
    yield (
        "depthwise_int8",
        make_case(4, [x, weights, bias], quantize(y, 0.0537, 9), options, **other),
    )
    yield (
        "add_int8",
        make_case(
            0, [x, Input(q[::-1], 0.01)], quantize(real + 0.01 * q[::-1], 0.0537, 9), **other
        ),
    )
    yield "quantize", make_case(QUANTIZE, [Input(X)], q, **same)
    yield "requantize", make_case(QUANTIZE, [x], quantize(real, 0.0537, 9, np.uint8), **other)
    yield "dequantize", make_case(DEQUANTIZE, [x], np.float32(real))
    pads = [[0, 0], [1, 0], [0, 1], [0, 0]]
    yield "pad_int8", make_case(34, [x, pads], np.pad(q, pads, constant_values=-5), **same)
    yield "reshape_ignores_scales", make_case(22, [x, [-1]], q.ravel(), **other)
    unsigned = quantize(X[0, 0], 0.03, 120, np.uint8)
    weights = make_constant(
        "weights", quantize(Y[0, 0], 0.02, 140, np.uint8), scales=0.02, zero_points=140
    )
    y = dequantize(unsigned, 0.03, 120) @ dequantize(weights.data, 0.02, 140).T
    operands, expected = (
        [Input(unsigned, 0.03, 120), weights, None],
        quantize(y, 0.0537, 9, np.uint8),
    )
    yield "dense_uint8", make_case(FULLY_CONNECTED, operands, expected, **other)


def round_dynamically(x, axes, is_asymmetric):
    x = x.astype(np.float64)
    if not is_asymmetric:
        scale = np.abs(x).max(axes, keepdims=True) / 127
        return np.round(x / scale) * scale
    minimum = np.minimum(x.min(axes, keepdims=True), 0)
    scale = (np.maximum(x.max(axes, keepdims=True), 0) - minimum) / 255
    zero_point = np.round(-128 - minimum / scale)
    return (np.clip(np.round(x / scale) + zero_point, -128, 127) - zero_point) * scale


def generate_dynamic_range_cases():
    x, bias = Input(X), make_noise(6)
    per_axis, real_weights = make_quantized_weights((6, 3, 3, 4))
    per_tensor = make_constant("weights", per_axis.data, scales=0.01)
    for name, weights, real in (
        ("per_axis", per_axis, real_weights),
        ("per_tensor", per_tensor, 0.01 * per_axis.data),
    ):
        expected = convolve(round_dynamically(X, (1, 2, 3), weights is per_axis), real, bias)
        yield (
            f"dynamic_conv_{name}",
            make_case(CONV_2D, [x, weights, bias], expected, (1, {0: VALID, 1: 1, 2: 1})),
        )
    rounded = round_dynamically(X, (1, 2, 3), True)
    expected = compute_transposed_conv(rounded, real_weights, [2, 2], [13, 15], [0, 0])
    operands = [[2, 13, 15, 6], per_axis, x]
    yield "dynamic_transpose_conv", make_case(67, operands, expected, (49, {0: VALID, 1: 2, 2: 2}))
    weights = make_constant("weights", quantize(make_noise(6, 4), 0.03), scales=0.01)
    for is_asymmetric in False, True:
        y = np.float32(round_dynamically(X, -1, is_asymmetric) @ weights.data.T * 0.01)
        options = (8, {2: True, 3: is_asymmetric})
        yield (
            f"dynamic_dense_{is_asymmetric}",
            make_case(FULLY_CONNECTED, [x, weights, bias], y + bias, options),
        )
        options = (101, {1: True, 2: is_asymmetric})
        # With two batch axes, LiteRT 2.5 reads the scales of the wrong rows.
        yield (
            f"dynamic_matmul_{is_asymmetric}",
            make_case(126, [Input(X[0]), weights], y[0], options),
        )
    zeros = Input(np.zeros((1, 4), np.float32))
    yield (
        "dynamic_dense_of_zeros",
        make_case(FULLY_CONNECTED, [zeros, weights, bias], bias[None], (8, {3: True})),
    )
    table, real = make_quantized_weights((6, 4))
    yield (
        "dynamic_embedding",
        make_case(7, [Input(np.int32([5, 1])), table], np.float32(real[[5, 1]])),
    )


def make_decoded_weights_case(code, stored, real_weights):
    """A 1x1 convolution whose weights are the output of DEQUANTIZE or DENSIFY."""
    weights, bias = Tensor("weights", real_weights.shape), make_noise(len(real_weights))
    inputs = [Tensor("x", X.shape), weights, make_constant("bias", bias)]
    outputs = [Tensor("y", (2, 6, 7, len(bias)))]
    operators = [
        Operator(code, [stored], [weights]),
        Operator(CONV_2D, inputs, outputs, (1, {1: 1, 2: 1})),
    ]
    return Case(
        serialize_model(describe_model(operators)), {"x": X}, {"y": convolve(X, real_weights, bias)}
    )


def make_sparse_weights(indices=(1, 0, 1)):
    """Shape 3x1x1x4 in blocks of 2 along the last axis. Row 1 is empty."""
    levels = [{1: 3}, {1: 1}, {1: 1}]
    levels += [
        {
            0: np.int8(1),
            2: np.int8(1),
            3: {0: np.int32([0, 1, 1, 3])},
            4: np.int8(3),
            5: {0: np.uint8(indices)},
        },
        {1: 2},
    ]
    sparsity = {0: np.arange(5, dtype=np.int32), 1: np.int32([3]), 2: levels}
    return Tensor("stored", (3, 1, 1, 4), data=np.float32([1, 2, 3, 4, 5, 6]), fields={6: sparsity})


def make_composite_case():
    """Calls one decomposition twice."""
    x, middle, y, argument, doubled, result = (Tensor(name, X.shape) for name in "xmyaxr")
    body = [Operator(0, [argument, argument], [doubled]), Operator(66, [doubled], [result])]
    model = describe_model(
        [make_composite([x], [middle], 1), make_composite([middle], [y], 1)], body
    )
    return Case(serialize_model(model), {"x": X}, {"y": np.sin(2 * np.sin(2 * X))})


def generate_storage_cases():
    halves = np.float16(make_noise(3, 1, 1, 4))
    yield "float16", make_decoded_weights_case(DEQUANTIZE, make_constant("stored", halves), halves)
    stored, real = make_quantized_weights((3, 1, 1, 4))
    stored.name = "stored"
    yield "weight_only_int8", make_decoded_weights_case(DEQUANTIZE, stored, real)
    nibbles = np.arange(-8, 8).reshape(4, 1, 1, 4)
    packed = np.uint8(nibbles.ravel()[::2] & 15 | (nibbles.ravel()[1::2] & 15) << 4)
    stored = Tensor("stored", nibbles.shape, "int4", packed, scales=0.25)
    yield "weight_only_int4", make_decoded_weights_case(DEQUANTIZE, stored, nibbles / 4)
    dense = np.float32([[0, 0, 1, 2], [0, 0, 0, 0], [3, 4, 5, 6]]).reshape(3, 1, 1, 4)
    yield "sparse", make_decoded_weights_case(DENSIFY, make_sparse_weights(), dense)
    yield "composite", make_composite_case()


def generate_cases():
    yield from generate_elementwise_cases()
    yield from generate_reduction_cases()
    yield from generate_shape_cases()
    yield from generate_index_cases()
    yield from generate_image_cases()
    yield from generate_resize_cases()
    yield from generate_integer_resize_cases()
    yield from generate_matrix_cases()
    yield from generate_quantized_cases()
    yield from generate_dynamic_range_cases()
    yield from generate_storage_cases()


CASES = dict(generate_cases())

"""Tests each Resize, Conv, pooling and Pad rewrite on seeded random nodes.

ONNX Runtime runs both the original and the result. Where it has a known deviation from the
specification on the original, the exact tier provides the expected value.
"""

import random

import numpy as np
import onnx
import pytest

from support import (
    assert_close,
    make_model,
    make_node,
    make_noise,
    run_command,
    run_nnparity,
    run_ort,
    save_model,
)
from test_shape_rewrites import TOOL

COORDINATES = ["half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners"]
ROUNDINGS = ["floor", "ceil", "round_prefer_floor", "round_prefer_ceil"]


def draw_image(rng, spatial_rank, channels=None, min_size=5):
    sizes = [rng.randint(min_size, 11 if spatial_rank < 3 else 7) for _ in range(spatial_rank)]
    return make_noise(rng.randint(1, 2), channels or rng.randint(1, 3), *sizes)


def build_case(rng, op, x, operands, opset, attributes):
    """None omits an operand. The batch dimension is dynamic with probability 0.5."""
    names = ["x"] + [name if value is not None else "" for name, value in operands.items()]
    weights = {name: value for name, value in operands.items() if value is not None}
    model = make_model([make_node(op, names, "y", **attributes)], {"x": x}, weights, opset=opset)
    if "sizes" not in operands and rng.random() < 0.5:
        for value_info in (model.graph.input[0], model.graph.output[0]):
            for dim in value_info.type.tensor_type.shape.dim[:1]:
                dim.dim_param = "batch"
    return model, x


def draw_resize(
    rng, modes=("nearest", "linear", "cubic"), factors=(0.5, 0.75, 1.5, 2, 3, 4, 8, 16)
):
    mode, opset = rng.choice(modes), rng.choice([9, 10, 11, 13, 18, 19])
    x = draw_image(rng, 2, min_size=2)
    scales = np.float32(
        [1, 1, *rng.choice([[rng.choice(factors)] * 2, rng.choices([1, *factors], k=2)])]
    )
    if mode == "nearest":
        x = (x * 20).astype(rng.choice([np.float32, np.float32, np.int32]))
    if opset < 11 and mode != "cubic" and scales.min() >= 1:
        return build_case(
            rng, "Resize" if opset > 9 else "Upsample", x, {"s": scales}, opset, {"mode": mode}
        )
    opset = max(opset, 11)
    attributes = {
        "mode": mode,
        "coordinate_transformation_mode": rng.choice(COORDINATES),
        "nearest_mode": rng.choice(ROUNDINGS),
    }
    if opset >= 18 and mode != "nearest":
        attributes["antialias"] = rng.randint(0, 1)
    if mode == "cubic":
        attributes |= {
            "exclude_outside": rng.choice([0, 0, 1]),
            "cubic_coeff_a": rng.choice([-0.5, -0.75]),
        }
    empty = np.float32([]) if opset < 13 else None
    operands = {"roi": empty, "s": scales}
    if rng.random() < 0.4:
        operands |= {"s": empty, "sizes": (scales * x.shape).astype(np.int64)}
        if rng.random() < 0.25:
            attributes |= {
                "coordinate_transformation_mode": "tf_crop_and_resize",
                "antialias": None,
            }
            attributes["extrapolation_value"] = 3.0
            operands["roi"] = np.float32([0, 0, -0.21, 0.13, 1, 1, 0.87, 1.19])
    return build_case(rng, "Resize", x, operands, opset, attributes)


def draw_window(rng, spatial_rank, max_kernel=4, dilation_probability=0.4, strides=(1, 2, 3)):
    kernel = [rng.randint(1, max_kernel) for _ in range(spatial_rank)]
    attributes = {"kernel_shape": kernel, "strides": rng.choices(strides, k=spatial_rank)}
    if rng.random() < 0.4:
        attributes["strides"] = attributes["strides"][:1] * spatial_rank
    if rng.random() < dilation_probability:
        attributes["dilations"] = [rng.randint(1, 2) if k < 4 else 1 for k in kernel]
    elif rng.random() < 0.3:
        return attributes | {"auto_pad": rng.choice(["SAME_UPPER", "SAME_LOWER", "VALID"])}
    return attributes | {"pads": [rng.randrange(k) for k in kernel * 2]}


def draw_conv(rng, ops=("Conv", "ConvTranspose"), dilation_probability=0.4):
    op, spatial_rank, group = rng.choice(ops), rng.choice([1, 2, 2, 3]), rng.randint(1, 2)
    input_channels, output_channels = rng.randint(1, 2), rng.randint(1, 3)
    attributes = draw_window(rng, spatial_rank, dilation_probability=dilation_probability) | {
        "group": group
    }
    x = draw_image(rng, spatial_rank, input_channels * group)
    channels = (
        (output_channels * group, input_channels)
        if op == "Conv"
        else (input_channels * group, output_channels)
    )
    operands = {"w": make_noise(*channels, *attributes["kernel_shape"])}
    if rng.random() < 0.7:
        operands["b"] = make_noise(output_channels * group)
    if op == "ConvTranspose" and "pads" in attributes:
        attributes["output_padding"] = [rng.randrange(s) for s in attributes["strides"]]
    elif op == "ConvTranspose":  # ONNX Runtime has no SAME for a kernel below the stride.
        attributes["strides"] = list(map(min, attributes["strides"], attributes["kernel_shape"]))
    return build_case(rng, op, x, operands, rng.choice([9, 11, 17]), attributes)


def draw_biased_node(rng):
    if rng.random() < 0.6:
        return draw_conv(rng)
    operands = {"w": make_noise(4, 5), "b": make_noise(*rng.choice([(4,), (1, 4), (1,)]))}
    return build_case(
        rng, "Gemm", make_noise(3, 5), operands, 13, {"transB": 1, "alpha": 0.5, "beta": 2.0}
    )


def draw_pool(rng, ops=("MaxPool", "AveragePool"), **limits):
    op, spatial_rank, opset = rng.choice(ops), rng.choice([1, 2, 2, 3]), rng.choice([9, 12, 19, 19])
    attributes = draw_window(rng, spatial_rank, **limits)
    if "dilations" in attributes:
        opset = 19
    if "pads" in attributes and opset > 9:
        attributes["ceil_mode"] = rng.randint(0, 1)
    if op == "AveragePool":
        attributes["count_include_pad"] = rng.randint(0, 1)
    # Negative values detect a MaxPool that is padded with zeros.
    x = make_noise(2, 2, *[rng.randint(9, 12) for _ in range(spatial_rank)]) - 3
    return build_case(rng, op, x, {}, opset, attributes)


def draw_large_pool(rng):
    if rng.random() < 0.5:
        return draw_pool(
            rng, ["MaxPool"], max_kernel=9, dilation_probability=0, strides=(1, 1, 2, 4)
        )
    size = rng.choice([4, 6, 8, 9])
    attributes = {
        "kernel_shape": [size] * 2,
        "strides": [size] * 2,
        "pads": [rng.randint(0, 2)] * 4,
    }
    return build_case(
        rng, rng.choice(["MaxPool", "AveragePool"]), make_noise(1, 2, 19, 26), {}, 19, attributes
    )


def draw_global_pool(rng):
    x = make_noise(2, 2, *[rng.randint(1, 90) for _ in range(rng.randint(1, 2))]) - 5
    return build_case(
        rng, rng.choice(["GlobalAveragePool", "GlobalMaxPool"]), x, {}, rng.choice([9, 17]), {}
    )


def draw_pad(rng):
    mode = rng.choice(["constant", "edge", "reflect", "wrap"])
    x = (draw_image(rng, 2, 4) * 20).astype(rng.choice([np.float32, np.int32]))
    pads = [rng.randint(-1 if mode == "constant" else 0, 3) * (i % 4 > 0) for i in range(8)]
    if mode != "wrap" and x.dtype == np.float32 and rng.random() < 0.4:
        return build_case(rng, "Pad", x, {}, 10, {"mode": mode, "pads": pads, "value": 1.5})
    return build_case(
        rng, "Pad", x, {"p": np.array(pads), "v": np.array(7, x.dtype)}, 19, {"mode": mode}
    )


def get_attribute(n, name, default=None):
    found = [onnx.helper.get_attribute_value(a) for a in n.attribute if a.name == name]
    return found[0] if found else default


def is_plain_resize(n):
    modes = [
        get_attribute(n, a) for a in ("mode", "coordinate_transformation_mode", "nearest_mode")
    ]
    is_legacy = modes[1:] == [None, None] and len(n.input) == 2
    plain = modes in ([b"nearest", b"asymmetric", b"floor"], [b"linear", b"half_pixel", None])
    return n.op_type not in ("Resize", "Upsample") or is_legacy or (plain and len(n.input) == 3)


def is_nearest(n):
    return is_plain_resize(n) and get_attribute(n, "mode", b"nearest") == b"nearest"


def is_unpadded(n):
    has_implicit_padding = any(
        get_attribute(n, a) for a in ("auto_pad", "ceil_mode", "output_padding")
    )
    return n.op_type == "Pad" or not (has_implicit_padding or any(get_attribute(n, "pads", [])))


def make_kernel_predicate(size):
    return lambda n: max(get_attribute(n, "kernel_shape", [1])) <= size


def make_exclusion_predicate(*types):
    return lambda n: n.op_type not in types


NO_RESIZE = make_exclusion_predicate("Resize", "Upsample")
# The node generator, the predicate for every new node, and the min fraction that is rewritten.
REWRITES = {
    "resize-respell": (
        lambda rng: draw_resize(rng, ["nearest", "linear"], [2, 3, 4]),
        is_plain_resize,
        0.1,
    ),
    "resize-steps": (lambda rng: draw_resize(rng, factors=[6, 8, 16]), is_nearest, 0.3),
    "resize-conv": (draw_resize, is_nearest, 0.3),
    "resize-slices": (lambda rng: draw_resize(rng, ["nearest"]), NO_RESIZE, 0.7),
    "resize-matmul": (lambda rng: draw_resize(rng, ["linear", "cubic"]), NO_RESIZE, 1),
    "conv-explicit-pad": (draw_conv, is_unpadded, 0.7),
    "conv-undilated": (
        lambda rng: draw_conv(rng, dilation_probability=1),
        lambda n: not get_attribute(n, "dilations"),
        0.3,
    ),
    "conv-pointwise": (lambda rng: draw_conv(rng, ["Conv"]), make_kernel_predicate(1), 0.7),
    "conv-separate-bias": (draw_biased_node, lambda n: len(n.input) == 2, 0.6),
    "deconv-no-output-padding": (
        lambda rng: draw_conv(rng, ["ConvTranspose"]),
        lambda n: not get_attribute(n, "output_padding"),
        0.4,
    ),
    "deconv-as-conv": (
        lambda rng: draw_conv(rng, ["ConvTranspose"]),
        make_exclusion_predicate("ConvTranspose"),
        1,
    ),
    "pool-explicit-pad": (lambda rng: draw_pool(rng, dilation_probability=0), is_unpadded, 0.7),
    "pool-cascade": (draw_large_pool, make_kernel_predicate(3), 0.7),
    "pool-as-conv": (
        lambda rng: draw_pool(rng, ["AveragePool"]),
        make_exclusion_predicate("AveragePool"),
        0.9,
    ),
    "pool-slices": (draw_pool, make_exclusion_predicate("MaxPool", "AveragePool"), 0.9),
    "global-pool-split": (draw_global_pool, make_kernel_predicate(2), 0.9),
    "pad-as-concat": (draw_pad, make_exclusion_predicate("Pad"), 1),
}
CASE_COUNT = 24


def apply_rewrite(name, model):
    """Return the rewritten model (None if the rewrite was skipped) and the notes."""
    notes = run_command(TOOL, save_model(model), name, "rewritten.onnx").stdout
    if "not rewritten" in notes:
        return None, notes
    assert f"({name}" in notes
    result = onnx.load("rewritten.onnx")
    onnx.checker.check_model(result)
    return result, notes


@pytest.mark.parametrize("name", REWRITES)
def test_rewrite_preserves_values(name):
    draw_case, predicate, min_fraction = REWRITES[name]
    rewritten_count = 0
    for seed in range(CASE_COUNT):
        model, x = draw_case(random.Random(f"{name} {seed}"))
        result, notes = apply_rewrite(name, model)
        if result:
            rewritten_count += 1
            has_deviation = "runtimes disagree" in notes
            expected = (
                run_nnparity(model, {"x": x}, "--exact")
                if has_deviation
                else run_ort(model, {"x": x})
            )
            assert_close(run_ort(result, {"x": x})["y"], expected["y"], f"seed {seed}")
            assert all(map(predicate, result.graph.node)), f"seed {seed}"
    assert rewritten_count >= min_fraction * CASE_COUNT


def make_upsampler(factor, x, **attributes):
    nodes = [make_node("Resize", ["x", "", "s"], "y", **attributes)]
    return make_model(nodes, {"x": x}, {"s": np.float32([1, 1, factor, factor])})


@pytest.mark.parametrize("coordinates", ["half_pixel", "asymmetric"])
@pytest.mark.parametrize("factor", [2, 4, 8, 16, 32])
def test_linear_resize_stays_within_the_targets_limits(factor, coordinates):
    x = make_noise(1, 2, 5, 4)
    model = make_upsampler(factor, x, mode="linear", coordinate_transformation_mode=coordinates)
    result, _ = apply_rewrite("resize-conv", model)
    assert_close(run_ort(result, {"x": x})["y"], run_ort(model, {"x": x})["y"])
    constants = {w.name: onnx.numpy_helper.to_array(w) for w in result.graph.initializer}
    for n in result.graph.node:
        assert get_attribute(n, "kernel_shape", [3, 3]) in ([3, 3], [5, 5], [7, 7])
        if n.op_type == "Resize":
            assert list(constants[n.input[2]]) in ([1, 1, 2, 2], [1, 1, 4, 4])


@pytest.mark.parametrize("name", ["resize-conv", "resize-matmul"])
def test_float16_dtype_is_preserved(name):
    x = make_noise(1, 2, 5, 4).astype(np.float16)
    result, _ = apply_rewrite(name, make_upsampler(4, x, mode="linear"))
    expected = run_ort(
        make_upsampler(4, x.astype(np.float32), mode="linear"), {"x": x.astype(np.float32)}
    )
    assert_close(run_ort(result, {"x": x})["y"], expected["y"].astype(np.float16), relative=2e-3)


def test_dynamic_image_is_padded_and_cropped():
    x = make_noise(1, 2, 6, 7)
    for op, name in [
        ("Conv", "conv-explicit-pad"),
        ("ConvTranspose", "conv-explicit-pad"),
        ("Conv", "conv-pointwise"),
    ]:
        nodes = [make_node(op, "x w", "y", pads=[1, 0, 0, 2], strides=[2, 2])]
        model = make_model(nodes, {"x": [1, 2, "h", "w"]}, {"w": make_noise(2, 2, 3, 3)})
        result, _ = apply_rewrite(name, model)
        assert_close(run_ort(result, {"x": x})["y"], run_ort(model, {"x": x})["y"])


def test_skipped_rewrite_reports_reason():
    x = make_noise(1, 2, 6, 6)
    corners = make_upsampler(2, x, mode="linear", coordinate_transformation_mode="align_corners")
    indexed = make_model([make_node("MaxPool", "x", "y i", kernel_shape=[5, 5])], {"x": x})
    for name, model, reason in [
        ("resize-conv", corners, "not periodic"),
        ("resize-respell", corners, "is equivalent"),
        ("resize-slices", corners, "interpolates"),
        ("resize-matmul", make_upsampler(2, [1, 2, "h", "w"]), "--shape"),
        ("resize-matmul", make_upsampler(2, x.astype(np.uint8), mode="linear"), "integers"),
        ("pool-cascade", indexed, "Indices output"),
    ]:
        result, notes = apply_rewrite(name, model)
        assert result is None
        assert reason in notes

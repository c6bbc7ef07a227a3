"""Generates random valid single nodes for test_differential.py."""

import random
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from onnx import NodeProto, defs

from support import make_node

AUTO_PADS = ["SAME_UPPER", "SAME_LOWER", "VALID"]


@dataclass
class RandomNode:
    """Collects the inputs and attributes of one node. `name` is its output name."""

    rng: random.Random
    op: str
    opset: int
    name: str
    inputs: list[str] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)
    feed: dict[str, np.ndarray] = field(default_factory=dict)
    weights: dict[str, np.ndarray] = field(default_factory=dict)
    attributes: dict[str, Any] = field(default_factory=dict)

    def draw_bool(self, probability):
        return self.rng.random() < probability

    def draw_ints(self, count, minimum, maximum):
        return [self.rng.randint(minimum, maximum) for _ in range(count)]

    def draw_shape(self, rank, maximum=7):
        return [0 if self.draw_bool(0.02) else self.rng.randint(1, maximum) for _ in range(rank)]

    def draw_axes(self, rank, count):
        negative = 0.3 if self.opset >= 11 else 0
        return [
            axis - rank * self.draw_bool(negative) for axis in self.rng.sample(range(rank), count)
        ]

    def has_attribute(self, attribute):
        return attribute in defs.get_schema(self.op, self.opset).attributes

    def set_optional(self, attribute, value, probability=0.5):
        """Sets an attribute with `probability` if the opset defines it. Returns None if unset."""
        if self.has_attribute(attribute) and self.draw_bool(probability):
            self.attributes[attribute] = value
        return self.attributes.get(attribute)

    def draw_values(self, shape, dtype):
        source = np.random.default_rng(self.rng.getrandbits(32))
        if np.dtype(dtype).kind == "f":
            values = source.standard_normal(shape)
        else:
            values = source.integers(-3 if np.dtype(dtype).kind == "i" else 0, 4, shape)
        return np.asarray(np.abs(values) + 1 if self.op == "ReduceLogSum" else values).astype(dtype)

    def add_input(self, shape, other_types=""):
        """Adds the first input: usually float32, otherwise one of the allowed `other_types`."""
        allowed = defs.get_schema(self.op, self.opset).type_constraints[0].allowed_type_strs
        others = [name for name in other_types.split() if f"tensor({name})" in allowed]
        dtype = np.dtype(self.rng.choice(others) if others and self.draw_bool(0.3) else "float32")
        self.inputs.append(f"{self.name}_x")
        self.feed[self.inputs[0]] = self.draw_values(shape, dtype)
        return dtype

    def add_constant(self, values, dtype=np.int64):
        """Adds a constant input. None omits an optional input."""
        self.inputs.append("" if values is None else f"{self.name}_{len(self.inputs)}")
        if values is not None:
            self.weights[self.inputs[-1]] = np.array(values, dtype)

    def set_parameter(self, attribute, values, dtype=np.int64):
        """Sets the attribute if the opset defines it, and adds a constant input otherwise."""
        if not self.has_attribute(attribute):
            self.add_constant(values, dtype)
        elif values is not None:
            self.attributes[attribute] = values

    def node(self) -> NodeProto:
        inputs = list(self.inputs)
        while not inputs[-1]:
            inputs.pop()
        return make_node(self.op, inputs, self.outputs, **self.attributes)

    def __str__(self):
        x = self.feed[self.inputs[0]]
        operands = [w.tolist() if w.ndim < 2 else w.shape for w in self.weights.values()]
        return f"{self.op}-{self.opset} {x.dtype}{list(x.shape)} {operands} {self.attributes}"


def draw_window(d):
    """Sets the window attributes. Returns the kernel, dilated extents and input lengths."""
    rank = d.rng.choice([1, 2, 2, 3])
    kernel = d.draw_ints(rank, 1, 4)
    d.set_optional("strides", d.draw_ints(rank, 1, 5 if d.draw_bool(0.2) else 3), 0.7)
    dilations = d.set_optional("dilations", d.draw_ints(rank, 1, 3), 0.3) or [1] * rank
    pads = [0] * 2 * rank
    if not d.set_optional("auto_pad", d.rng.choice(AUTO_PADS), 0.25):
        maximum = [k if "Conv" in d.op else k - 1 for k in kernel * 2]
        pads = d.set_optional("pads", [d.rng.randint(0, m) for m in maximum], 0.7) or pads
    extents = [(k - 1) * step + 1 for k, step in zip(kernel, dilations, strict=True)]
    minimum = [max(1, extent - pads[i] - pads[rank + i]) for i, extent in enumerate(extents)]
    return kernel, extents, [length + d.rng.randint(0, 5) for length in minimum]


def draw_transposed_lengths(d, extents):
    rank = len(extents)
    strides = d.attributes.get("strides", [1] * rank)
    extra = (
        d.set_optional("output_padding", [d.rng.randrange(s) for s in strides], 0.4) or [0] * rank
    )
    pads = d.attributes.get("pads", [0] * 2 * rank)
    lengths = [d.rng.randint(1, 4) for _ in range(rank)]
    full = []
    for i in range(rank):
        while (lengths[i] - 1) * strides[i] + extents[i] <= pads[i] + pads[rank + i]:
            lengths[i] += 1
        full.append((lengths[i] - 1) * strides[i] + extents[i] + extra[i])
    if "pads" not in d.attributes and d.attributes.get("auto_pad") != "VALID":
        d.set_optional("output_shape", [max(1, n - d.rng.randint(-1, 3)) for n in full], 0.3)
    return lengths


def draw_conv(d):
    kernel, extents, lengths = draw_window(d)
    group = d.set_optional("group", d.rng.randint(1, 4)) or 1
    input_channels, output_channels = d.draw_ints(2, 1, 3)
    d.set_optional("kernel_shape", kernel)
    channels = [group * output_channels, input_channels]
    if d.op == "ConvTranspose":
        lengths, channels = (
            draw_transposed_lengths(d, extents),
            [group * input_channels, output_channels],
        )
    dtype = d.add_input([*d.draw_shape(1, 2), group * input_channels, *lengths], "float16")
    d.add_constant(d.draw_values([*channels, *kernel], dtype), dtype)
    d.add_constant(
        d.draw_values([group * output_channels], dtype) if d.draw_bool(0.5) else None, dtype
    )


def draw_pool(d):
    d.attributes["kernel_shape"], _, lengths = draw_window(d)
    others = "float16 double int8 uint8" if d.op == "MaxPool" else "float16"
    d.add_input([*d.draw_shape(1, 2), d.rng.randint(1, 3), *lengths], others)
    d.set_optional("ceil_mode", 1, 0.4)
    d.set_optional("count_include_pad", 1)
    d.set_optional("p", d.rng.randint(1, 3))
    if d.has_attribute("storage_order") and d.draw_bool(0.3):
        d.outputs.append(f"{d.name}_indices")
        d.set_optional("storage_order", 1)


def draw_global_pool(d):
    d.add_input(d.draw_shape(1, 2) + d.draw_ints(d.rng.randint(2, 4), 1, 5), "float16")


def draw_resize_modes(d):
    mode = d.set_optional(
        "mode", d.rng.choice(["nearest", "linear", "cubic"][: 2 + (d.opset >= 11)]), 0.9
    )
    transforms = ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]
    transforms += ["half_pixel_symmetric"] * (d.opset >= 19)
    transforms += ["tf_half_pixel_for_nn"] * (d.opset < 13)
    transform = "tf_crop_and_resize" if d.draw_bool(0.08) else d.rng.choice(transforms)
    transform = d.set_optional("coordinate_transformation_mode", transform, 0.9)
    roundings = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
    d.set_optional("nearest_mode", d.rng.choice(roundings), 0.7)
    if mode == "cubic":
        d.set_optional("cubic_coeff_a", -0.5)
        d.set_optional("exclude_outside", 1)
    if mode in ("linear", "cubic"):
        d.set_optional("antialias", 1, 0.25)
    return mode, transform


def draw_resize(d):
    mode, transform = draw_resize_modes(d)
    layouts = [(4, [2, 3]), (4, [2, 3]), (2, [0, 1])]
    if mode != "cubic":
        layouts += [(4, [1, 2]), (5, [2, 3, 4]), (3, [0, 1, 2])]
    rank, resized = d.rng.choice(layouts)
    shape = [d.rng.randint(1, 10 if axis in resized else 2) for axis in range(rank)]
    d.add_input(shape, "uint8 int8 int32" if mode == "nearest" or d.draw_bool(0.2) else "")
    axes = d.set_optional("axes", d.rng.sample(resized, len(resized)), 0.3) or range(rank)
    choices = [1, 1.5, 2, 2, 2.5, 3, 1.3] + [0.5, 0.6, 0.7, 0.75] * (d.op == "Resize")
    scales = [d.rng.choice(choices) if axis in resized else 1 for axis in axes]
    scales = [float(s if s * shape[a] >= 1 else 1) for a, s in zip(axes, scales, strict=True)]
    if d.opset < 11:
        d.set_parameter("scales", scales, np.float32)
        return
    absent = [] if d.opset < 13 else None
    roi = absent
    if transform == "tf_crop_and_resize":
        roi = [d.rng.uniform(-0.2, 0.4) if axis in resized else 0 for axis in axes]
        roi += [d.rng.uniform(0.6, 1.2) if axis in resized else 1 for axis in axes]
        d.set_optional("extrapolation_value", 3.0)
    d.add_constant(roi, np.float32)
    if d.draw_bool(0.5):
        d.add_constant(scales, np.float32)
        return
    d.add_constant(absent, np.float32)
    sizes = [d.rng.randint(1, 12) if axis in resized else shape[axis] for axis in axes]
    d.add_constant(sizes)
    if len(axes) == len(resized):
        policies = ["not_smaller"] + ["not_larger"] * (min(sizes) * min(shape[a] for a in axes) > 5)
        d.set_optional("keep_aspect_ratio_policy", d.rng.choice(policies), 0.4)


def draw_pad(d):
    rank = d.rng.randint(1, 4)
    modes = ["constant", "reflect", "edge"] + ["wrap"] * (d.opset >= 19)
    mode = d.set_optional("mode", d.rng.choice(modes), 0.8) or "constant"
    shape = d.draw_shape(rank) if mode == "constant" else d.draw_ints(rank, 1, 6)
    dtype = d.add_input(shape, "double int32 int64 uint8 int8 bool")
    axes = d.draw_axes(rank, d.rng.randint(1, rank)) if d.opset >= 18 and d.draw_bool(0.4) else None
    lengths = [shape[axis] for axis in axes or range(rank)]
    crops = [d.rng.randint(0, max(n - 1, 0) // 2) * d.draw_bool(0.2) for n in lengths * 2]
    maximum = [n - 1 if mode == "reflect" and d.draw_bool(0.95) else 4 for n in lengths * 2]
    d.set_parameter(
        "pads", [-c or d.rng.randint(0, m) for c, m in zip(crops, maximum, strict=True)]
    )
    d.set_parameter("value", 3.0 if d.draw_bool(0.5) else None, dtype)
    d.add_constant(axes)


def draw_slice(d):
    rank = d.rng.randint(1, 4)
    d.add_input(d.draw_shape(rank), "double float16 int32 int64 uint8 bool")
    count = d.rng.randint(1, rank)
    dtype = np.int32 if d.draw_bool(0.2) else np.int64
    limits = [np.iinfo(dtype).max, np.iinfo(dtype).min]
    steps = [d.rng.choice([1, 1, 2, 3, -1, -2, 9]) for _ in range(count)]
    steps = steps if d.opset >= 10 and d.draw_bool(0.7) else None
    bounds = []
    for step in steps or [1] * count:
        pair = [
            d.rng.choice(limits) if d.draw_bool(0.15) else d.rng.randint(-8, 8) for _ in range(2)
        ]
        if d.draw_bool(0.6):  # two random bounds usually select an empty range
            pair = [d.rng.choice([0, 1, -9]), d.rng.choice([-1, 5, limits[0]])]
            pair = pair if step > 0 else [pair[1], d.rng.choice([0, -9, limits[1]])]
        bounds.append(pair)
    d.set_parameter("starts", [pair[0] for pair in bounds], dtype)
    d.set_parameter("ends", [pair[1] for pair in bounds], dtype)
    d.set_parameter("axes", d.draw_axes(rank, count) if d.draw_bool(0.7) else None, dtype)
    d.add_constant(steps, dtype)


def draw_softmax(d):
    rank = d.rng.randint(1, 4)
    d.add_input(d.draw_shape(rank), "" if d.op == "Hardmax" else "double float16")
    d.set_optional("axis", d.draw_axes(rank, 1)[0], 1 if rank == 1 else 0.7)


def draw_reduce(d):
    rank = d.rng.randint(0, 4)
    shape = d.draw_shape(rank, 3 if d.op == "ReduceProd" else 6)
    others = "double float16" + " int32 int64" * ("Log" not in d.op)
    d.add_input(shape, others + " int8 uint8 bool" * (d.op in ("ReduceMax", "ReduceMin")))
    axes = d.draw_axes(rank, d.rng.randint(0, rank))
    d.set_parameter("axes", axes or (None if d.has_attribute("axes") or d.draw_bool(0.5) else []))
    d.set_optional("keepdims", d.rng.randint(0, 1), 0.7)
    d.set_optional("noop_with_empty_axes", 1, 0.3)


REDUCTIONS = "L1 L2 LogSum LogSumExp Max Mean Min Prod Sum SumSquare"
FAMILIES = {
    "conv": {"Conv": draw_conv, "ConvTranspose": draw_conv},
    "pool": dict.fromkeys(["MaxPool", "AveragePool", "LpPool"], draw_pool),
    "global_pool": dict.fromkeys(["GlobalMaxPool", "GlobalAveragePool"], draw_global_pool),
    "resize": {"Resize": draw_resize},
    "pad": {"Pad": draw_pad},
    "slice": {"Slice": draw_slice},
    "softmax": dict.fromkeys(["Softmax", "LogSoftmax", "Hardmax"], draw_softmax),
    "reduce": {f"Reduce{kind}": draw_reduce for kind in REDUCTIONS.split()},
}


def generate_node(rng, family, opset, name):
    op, fill = rng.choice(list(FAMILIES[family].items()))
    result = RandomNode(rng, "Upsample" if op == "Resize" and opset < 10 else op, opset, name)
    result.outputs.append(name)
    fill(result)
    return result

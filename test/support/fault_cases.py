"""Table of fault cases: the correct nodes of the model and the faulty nodes of the target.

The nodes compute "t" from "a". test_causes.py adds the surrounding layers.
"""

from dataclasses import dataclass, field

import numpy as np

from support import make_node, make_noise

IMAGE = (1, 4, 18, 18)


@dataclass
class Layers:
    nodes: list
    weights: dict = field(default_factory=dict)

    def __add__(self, other):
        return Layers(self.nodes + other.nodes, self.weights | other.weights)


@dataclass
class FaultCase:
    kind: str
    correct: Layers
    faulty: Layers
    detail_text: str = ""  # expected in the cause detail of a float32 dump
    shape: tuple = IMAGE
    opset: int = 19
    shallow: bool = False  # not provable through subsequent layers that mix its values


def make_layer(kind, *operands, to="t", **attributes):
    """Operands are tensor names or constants. The default input is "a"."""
    operands = operands if any(isinstance(o, str) and o for o in operands) else ("a", *operands)
    names = [o if isinstance(o, str) else f"{to}_{i}" for i, o in enumerate(operands)]
    weights = {n: o for n, o in zip(names, operands, strict=True) if not isinstance(o, str)}
    return Layers([make_node(kind, names, to, **attributes)], weights)


def make_int64(*values):
    return np.int64(values)


def make_float32(*values):
    return np.float32(values)


def make_channel_constant(*values):
    return make_float32(*values).reshape(-1, 1, 1)


def make_resize(factor, mode="linear", rule="half_pixel", source="a", **attributes):
    scales = make_float32(1, 1, factor, factor)
    return make_layer(
        "Resize", source, "", scales, mode=mode, coordinate_transformation_mode=rule, **attributes
    )


def make_sized_resize(size, **attributes):
    return make_layer("Resize", "", "", make_int64(1, 4, size, size), **attributes)


def make_pad(width, mode="constant", value=0.0, to="p"):
    return make_layer(
        "Pad", make_int64(*[0, 0, width, width] * 2), np.float32(value), mode=mode, to=to
    )


W, B = make_noise(6, 4, 3, 3) / 6, make_noise(6) / 2
GROUPED, LINE, CUBE = (
    make_noise(6, 2, 3, 3) / 4,
    make_noise(6, 4, 5) / 4,
    make_noise(3, 4, 3, 3, 3) / 10,
)
SPREAD, SQUARE = make_noise(4, 3, 4, 4) / 4, make_noise(18, 18) / 4
FOLD = make_float32(1.3, 0.6, 1, 1.15, 0.8, 1.7)
LINE_SHAPE, CUBE_SHAPE = (1, 4, 200), (1, 4, 6, 7, 8)


def make_conv(w=W, b=B, source="a", **attributes):
    return make_layer("Conv", source, w, b, **({"pads": [1] * 4} | attributes))


def make_deconv(w=SPREAD, **attributes):
    return make_layer("ConvTranspose", w, **({"strides": [2, 2], "pads": [1] * 4} | attributes))


def make_pool(kind, source="a", **attributes):
    return make_layer(kind, source, **({"kernel_shape": [3, 3], "pads": [1] * 4} | attributes))


def make_roll(shift, axis=3):
    return make_layer("Gather", (np.arange(18) + shift) % 18, axis=axis)


def make_sliced_roll(shift, axis=3):
    tail = make_layer("Slice", make_int64(shift), make_int64(18), make_int64(axis), to="tail")
    head = make_layer("Slice", make_int64(0), make_int64(shift), make_int64(axis), to="head")
    return tail + head + make_layer("Concat", "tail", "head", axis=axis)


BRANCHES = make_layer("Sin", to="p") + make_layer("Cos", to="q") + make_layer("Neg", to="r")


def join_branches(kind, order, **attributes):
    """Omits unused branches, so that both graphs have the same outputs."""
    used = [n for n in BRANCHES.nodes if n.output[0] in order]
    return Layers(used) + make_layer(kind, *order, **attributes)


def make_linear(weights=SQUARE, bias=SQUARE[0]):
    return make_layer("MatMul", weights, to="t") + make_layer("Add", bias, "t", to="biased")


def make_batch_norm(scale):
    return make_layer("BatchNormalization", scale, B[:4], B[2:], FOLD[:4])


def make_clip(low, high):
    return make_layer("Clip", np.float32(low), np.float32(high))


NO_PADS = [0] * 4
HALVING = {"strides": [2, 2], "pads": NO_PADS}
M = FaultCase
# fmt: off
FAULT_CASES = {
    "corners": M("resize.coordinates", make_resize(2), make_resize(2, rule="align_corners"),
                 "align_corners"),
    "cubic-asymmetric": M("resize.coordinates", make_resize(1.5, "cubic"),
                          make_resize(1.5, "cubic", "asymmetric")),
    "rounding": M("resize.coordinates", make_resize(1.5, "nearest"),
                  make_resize(1.5, "nearest", nearest_mode="ceil")),
    "lengths": M("resize.coordinates", make_resize(1.7), make_sized_resize(30, mode="linear"),
                 "ratio"),
    "nearest": M("resize.mode", make_resize(3), make_resize(3, "nearest")),
    "cubic": M("resize.mode", make_resize(2, "cubic"), make_resize(2, "cubic", cubic_coeff_a=-0.5),
               "-0.5"),
    "antialias": M("resize.mode", make_resize(0.5, antialias=1), make_resize(0.5), "antialias"),
    "two-steps": M("resize.split", make_resize(6),
                   make_resize(2, to="p") + make_resize(3, source="p")),
    "conv-side": M("conv.padding", make_conv(pads=[0, 0, 1, 1], strides=[2, 2]),
                   make_conv(pads=[1, 1, 0, 0], strides=[2, 2]), "[1, 1, 0, 0]"),
    "conv-1d-side": M("conv.padding", make_conv(LINE, pads=[4, 0]), make_conv(LINE, pads=[2, 2]),
                      shape=LINE_SHAPE),
    "conv-3d-side": M("conv.padding", make_conv(CUBE, B[:3], pads=[1] * 6),
                      make_conv(CUBE, B[:3], pads=[2, 1, 1, 0, 1, 1]), shape=CUBE_SHAPE),
    "conv-reflect": M("conv.padding", make_conv(),
                      make_pad(1, "reflect") + make_conv(source="p", pads=NO_PADS)),
    "conv-fill": M("conv.padding", make_conv(),
                   make_pad(1, value=-0.7) + make_conv(source="p", pads=NO_PADS),
                   "-0.7"),
    "conv-unpadded": M("conv.padding", make_conv(), make_conv(pads=NO_PADS)),
    "crop-side": M("conv.padding", make_deconv(), make_deconv(pads=[0, 0, 2, 2]), "crops"),
    "crop-extra": M("conv.padding", make_deconv(output_padding=[1, 1]), make_deconv()),
    "flip": M("conv.kernel_order", make_conv(GROUPED, group=2),
              make_conv(GROUPED[..., ::-1, ::-1], group=2)),
    "flip-1d": M("conv.kernel_order", make_conv(LINE, pads=[2, 2]),
                 make_conv(LINE[..., ::-1], pads=[2, 2]),
                 shape=LINE_SHAPE),
    "flip-transposed": M("conv.kernel_order", make_deconv(), make_deconv(SPREAD[..., ::-1, ::-1])),
    "kernel-transposed": M("conv.kernel_order", make_conv(), make_conv(W.swapaxes(2, 3))),
    "dilation": M("conv.dilation", make_conv(dilations=[3, 3], pads=[3] * 4), make_conv()),
    "dilation-shape": M("conv.dilation", make_conv(dilations=[2, 2], pads=NO_PADS),
                        make_conv(pads=NO_PADS)),
    "dilation-transposed": M("conv.dilation", make_deconv(dilations=[3, 3], pads=[4] * 4),
                             make_deconv()),
    "no-bias": M("conv.bias", make_conv(), make_conv(b=0 * B), "drops"),
    "other-bias": M("conv.bias", make_conv(), make_conv(b=B + FOLD / 3), "fitted"),
    "bias-in-front": M("conv.bias", make_linear(), make_linear(bias=0 * SQUARE[0]), "drops"),
    "other-last-bias": M("conv.bias", make_linear(), make_linear(bias=SQUARE[1])),
    "fold": M("conv.weights", make_conv(), make_conv(W * FOLD.reshape(-1, 1, 1, 1)), "0.6 to 1.7"),
    "fold-with-bias": M("conv.weights", make_conv(GROUPED, group=2),
                        make_conv(GROUPED * FOLD.reshape(-1, 1, 1, 1), B * FOLD + 0.2, group=2)),
    "fold-product": M("conv.weights", make_linear(), make_linear(SQUARE * (1 + SQUARE[2]))),
    "batch-norm": M("conv.weights", make_batch_norm(FOLD[:4]), make_batch_norm(FOLD[2:])),
    "weights": M("conv.weights", make_conv(GROUPED, group=2),
                 make_conv(GROUPED + make_noise(6, 2, 3, 3, seed=1) / 20, group=2), "other weights",
                 shallow=True),
    "weights-transposed": M("conv.weights", make_deconv(SPREAD[..., :2, :2], group=2),
                            make_deconv(SPREAD[..., 2:, 2:], group=2), "other weights",
                            shallow=True),
    "weights-product": M("conv.weights", make_linear(),
                         make_linear(SQUARE + make_noise(18, 18, seed=1) / 20),
                         "other weights", (1, 4, 60, 18), shallow=True),
    "divisor": M("pool.padding", make_pool("AveragePool"),
                 make_pool("AveragePool", count_include_pad=1)),
    "zero-fill": M("pool.padding", make_pool("MaxPool", kernel_shape=[2, 2]),
                   make_pad(1) + make_pool("MaxPool", "p", kernel_shape=[2, 2], pads=NO_PADS),
                   shallow=True),
    "pool-fill": M("pool.padding", make_pool("MaxPool"),
                   make_pad(1, value=1.4) + make_pool("MaxPool", "p", pads=NO_PADS), "1.4"),
    "pool-side": M("pool.padding", make_pool("MaxPool", pads=[0, 0, 1, 1], strides=[2, 2]),
                   make_pool("MaxPool", pads=[1, 1, 0, 0], strides=[2, 2])),
    "ceil-mode": M("pool.window", make_pool("MaxPool", ceil_mode=1, **HALVING),
                   make_pool("MaxPool", **HALVING)),
    "pool-dilation": M("pool.window", make_pool("MaxPool", dilations=[2, 2], pads=NO_PADS),
                       make_pool("MaxPool", pads=NO_PADS)),
    "pad-edge": M("pad.mode", make_pad(2, "reflect", to="t"), make_pad(2, "edge", to="t"), "edge"),
    "pad-value": M("pad.mode", make_pad(1, value=-1, to="t"), make_pad(1, value=0.37, to="t"),
                   "0.37"),
    "softmax": M("softmax.axis", make_layer("Softmax", axis=1), make_layer("Softmax", axis=2),
                 "axis 2"),
    "softmax-rule": M("softmax.axis", make_layer("Softmax", axis=2),
                      make_layer("Flatten", axis=2, to="p") + make_layer("Softmax", "p", to="q")
                      + make_layer("Reshape", "q", make_int64(*IMAGE)), "before opset 13"),
    "reduce": M("reduce.axis", make_layer("ReduceMean", make_int64(2)),
                make_layer("ReduceMean", make_int64(3)),
                shape=(1, 4, 18, 20)),
    "reduce-square": M("reduce.axis", make_layer("ReduceMean", make_int64(2)),
                       make_layer("ReduceMean", make_int64(3))),
    "layer-norm": M("reduce.axis", make_layer("LayerNormalization", SQUARE[0]),
                    make_layer("LayerNormalization", np.tile(SQUARE[0], (18, 1)), axis=2)),
    "concat": M("concat.order", join_branches("Concat", "ap", axis=1),
                join_branches("Concat", "pa", axis=1)),
    "concat-four": M("concat.order", join_branches("Concat", "apqr", axis=1),
                     join_branches("Concat", "qarp", axis=1), "[2, 0, 3, 1]"),
    "subtract": M("elementwise.order", join_branches("Sub", "aq"), join_branches("Sub", "qa")),
    "roll-reversed": M("gather.shift", make_roll(5), make_roll(-5), "reverses"),
    "roll-dropped": M("gather.shift", make_roll(5), make_roll(0), "drops"),
    "roll-clamped": M("gather.shift", make_roll(5),
                      make_layer("Gather", np.minimum(np.arange(18) + 5, 17), axis=3)),
    "roll-axis": M("gather.shift", make_roll(5), make_roll(5, 2), "axis 2"),
    "flatten": M("reshape.layout", make_layer("Reshape", make_int64(1, 4, 12, 27)),
                 make_layer("Transpose", perm=[0, 2, 3, 1], to="p")
                 + make_layer("Reshape", "p", make_int64(1, 4, 12, 27))),
    "perm": M("transpose.perm", make_layer("Transpose", perm=[0, 2, 3, 1]),
              make_layer("Transpose", perm=[0, 3, 2, 1]), "[0, 3, 2, 1]"),
    "product": M("gemm.transpose", make_linear(), make_linear(SQUARE.T)),
    "blocks": M("depth_to_space.mode", make_layer("DepthToSpace", blocksize=2, mode="CRD"),
                make_layer("DepthToSpace", blocksize=2), "DCR", (1, 8, 12, 12)),
    "repeats": M("tile.order", make_layer("Tile", make_int64(1, 3, 1, 1)),
                 make_layer("Gather", np.arange(12) // 3, axis=1)),
    "no-tanh": M("activation.missing", make_layer("Tanh"), make_layer("Identity")),
    "no-softmax": M("activation.missing", make_layer("Softmax", axis=1), make_layer("Identity")),
    "slope": M("activation.parameter", make_layer("LeakyRelu", alpha=0.1),
               make_layer("LeakyRelu", alpha=0.37),
               "0.37", shallow=True),
    "bounds": M("activation.parameter", make_clip(-1, 2), make_clip(-0.6, 1.3), "1.3"),
    "relu-bound": M("activation.parameter", make_layer("Relu"), make_clip(0, 1.7), "1.7"),
    "hard-sigmoid": M("activation.parameter", make_layer("HardSigmoid"),
                      make_layer("HardSigmoid", alpha=0.31, beta=0.44), "0.31"),
    "curve": M("activation.function", make_layer("HardSwish"),
               make_layer("HardSigmoid", alpha=1 / 6)),
    "tanh-for-sigmoid": M("activation.function", make_layer("Sigmoid"), make_layer("Tanh"), "Tanh"),
}

SLICED_ROLLS = {
    "reversed": make_sliced_roll(13), "dropped": make_layer("Identity"),
    "other-axis": make_sliced_roll(5, 2),
    "clamped": make_layer("Gather", np.minimum(np.arange(18) + 5, 17), axis=3),
}
# fmt: on
for name, other in SLICED_ROLLS.items():
    FAULT_CASES[f"sliced-roll-{name}"] = M("gather.shift", make_sliced_roll(5), other)

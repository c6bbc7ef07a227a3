"""Generates random graphs of operators with axis parameters, evaluated in ONNX Runtime."""

import math
import random

import numpy as np
import onnx
from onnx import helper
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument, RuntimeException

from fault_cases import make_int64
from support import make_model, make_node, run_ort

LENGTHS = (1, 2, 3, 3, 3, 4)  # with equal lengths, shape checks cannot detect a wrong axis
MAX_ELEMENTS, MAX_RANK = 4000, 6
STEPS = []


def register_step(min_rank=1, opset=0, weight=1):
    def register_function(function):
        STEPS.extend([(function, min_rank, opset)] * weight)
        return function

    return register_function


class RandomGraphBuilder(random.Random):
    def __init__(self, seed):
        super().__init__(seed)
        self.opset = self.choice([9, 10, 11, 12, 13, 15, 17, 18, 19, 21])
        self.numpy_rng = np.random.default_rng(seed)
        self.nodes, self.weights, self.tensors, self.feed = [], {}, {}, {}
        self.dynamic = self.choice([(), (), (0,), (0,), (0, 2, 3)])

    def make_noise(self, *shape):
        return self.numpy_rng.standard_normal(shape).astype(np.float32)

    def add_constant(self, array):
        name = f"k{len(self.weights)}"
        self.weights[name] = np.asarray(array)
        return name

    def add_input(self, shape):
        name = f"x{len(self.feed)}"
        self.feed[name] = self.tensors[name] = self.make_noise(*shape)
        return name

    def add_node(self, op, *inputs, outputs=1, **attributes):
        """Inputs are tensor names, or arrays for constants. Returns the first output's name."""
        inputs = [x if isinstance(x, str) else self.add_constant(x) for x in inputs]
        names = [f"{op}{len(self.nodes)}_{i}" for i in range(outputs)]
        self.nodes.append(make_node(op, inputs, names, **attributes))
        feed = {x: self.tensors[x] for x in self.tensors if x in inputs or op == "If"}
        weights = {x: self.weights[x] for x in inputs if x in self.weights}
        self.tensors |= run_ort(make_model(self.nodes[-1:], feed, weights, opset=self.opset), feed)
        return names[0]

    def add_node_with_list(self, op, x, since, name, values, **attributes):
        """Passes `values` as attribute `name` before opset `since`, and as an input from it on."""
        if self.opset < since:
            return self.add_node(op, x, **{name: values}, **attributes)
        return self.add_node(op, x, make_int64(*values), **attributes)

    def encode_axis(self, axis, rank):
        return axis - rank if self.opset >= 11 and self.choose_bit() else axis

    def choose_axis(self, shape):
        return self.encode_axis(self.randrange(len(shape)), len(shape))

    def choose_axes(self, rank, max_count=MAX_RANK):
        chosen = self.sample(range(rank), self.randint(1, min(rank, max_count)))
        return [self.encode_axis(axis, rank) for axis in chosen]

    def choose_bit(self):
        return self.randrange(2)

    def list_usable_tensors(self):
        return [
            name
            for name, t in self.tensors.items()
            if t.dtype == np.float32 and 0 < t.size <= MAX_ELEMENTS and t.ndim <= MAX_RANK
        ]

    def choose_tensor(self, shape):
        """Returns an existing tensor, a new constant or a new input with this shape."""
        candidates = [
            name for name in self.list_usable_tensors() if self.tensors[name].shape == tuple(shape)
        ]
        if candidates and self.random() < 0.7:
            return self.choice(candidates)
        return (
            self.add_input(shape)
            if self.choose_bit()
            else self.add_constant(self.make_noise(*shape))
        )

    def add_random_step(self):
        names = self.list_usable_tensors()
        x = self.choice(names[-2:] if self.random() < 0.75 else names)
        shape = self.tensors[x].shape
        applicable = [f for f, rank, opset in STEPS if len(shape) >= rank and self.opset >= opset]
        self.choice(applicable)(self, x, shape)

    def build_model(self):
        declared = {name: list(x.shape) for name, x in self.feed.items()}
        for axis in self.dynamic:
            if axis < len(declared["x0"]):
                declared["x0"][axis] = f"n{axis}"
        consumed = {name for n in self.nodes for name in n.input}
        produced = [name for n in self.nodes for name in n.output]
        outputs = [name for name in produced if name not in consumed or self.random() < 0.1]
        model = make_model(self.nodes, declared, self.weights, outputs=outputs, opset=self.opset)
        for output in model.graph.output:
            if not output.type.tensor_type.HasField("shape"):
                tensor = self.tensors[output.name]
                dtype = helper.np_dtype_to_tensor_dtype(tensor.dtype)
                output.type.CopyFrom(helper.make_tensor_type_proto(dtype, [None] * tensor.ndim))
        return model


def generate_graph(seed):
    """Returns a model and a feed. Some inputs are channels-last, as in tf2onnx exports."""
    s = RandomGraphBuilder(seed)
    rank = s.choice([3, 4, 4, 4, 4, 5])
    x = s.add_input([s.choice(LENGTHS) for _ in range(rank)])
    if seed % 3 == 0:
        x = s.add_node("Transpose", x, perm=[0, rank - 1, *range(1, rank - 1)])
    add_convolution(s, x, s.tensors[x].shape)
    for _ in range(s.randint(4, 9)):
        s.add_random_step()
    return s.build_model(), s.feed


def run_larger_batch(model, feed):
    """Returns a feed with a larger batch and its tensors, or None if the model rejects it."""
    if not model.graph.input[0].type.tensor_type.shape.dim[0].dim_param:
        return None
    feed = feed | {"x0": np.concatenate([feed["x0"], feed["x0"][:1] * 0.7 + 0.3])}
    try:
        return feed, run_ort(model, feed, all_tensors=True)
    except (Fail, InvalidArgument, RuntimeException):
        return None


@register_step(3, weight=4)
def add_convolution(s, x, shape):
    if len(shape) > 5:
        return
    op, outputs = s.choice(["Conv", "Conv", "ConvTranspose"]), s.choice(LENGTHS)
    kernel = [s.choice([1, 3]) for _ in shape[2:]]
    channels = (outputs, shape[1]) if op == "Conv" else (shape[1], outputs)
    weights = s.make_noise(*channels, *kernel) / np.float32(math.sqrt(shape[1] * math.prod(kernel)))
    bias = [s.make_noise(outputs)] * s.choose_bit()
    strides = {"strides": [s.randint(1, 2) for _ in kernel]} if s.choose_bit() else {}
    s.add_node(op, x, weights, *bias, pads=[k // 2 for k in kernel] * 2, **strides)


@register_step(3, weight=2)
def add_pool_or_normalization(s, x, shape):
    if len(shape) > 5:
        return
    window = {"kernel_shape": [min(2, length) for length in shape[2:]]}
    scale, bias = s.make_noise(shape[1]), s.make_noise(shape[1])
    kind = s.randrange(7)
    if kind == 0:
        s.add_node(s.choice(["MaxPool", "AveragePool", "LpPool"]), x, **window)
    elif kind == 1:
        s.add_node(s.choice(["GlobalAveragePool", "GlobalMaxPool"]), x)
    elif kind == 2:
        s.add_node("BatchNormalization", x, scale, bias, bias, np.abs(scale) + 1)
    elif kind == 3 and math.prod(shape[2:]) > 3:
        s.add_node("InstanceNormalization", x, scale, bias, epsilon=0.1)
    elif kind == 4 and len(shape) == 4:
        wide = s.add_node("Concat", x, s.add_node("Neg", x), x, s.choose_tensor(shape), axis=1)
        s.add_node("SpaceToDepth", s.add_node("DepthToSpace", wide, blocksize=2), blocksize=2)
    else:
        window["strides"] = window["kernel_shape"]
        pooled = s.add_node("MaxPool", x, outputs=2, **window)
        if all(length % 2 == 0 or length == 1 for length in shape[2:]):
            s.add_node("MaxUnpool", pooled, s.nodes[-1].output[1], **window)


@register_step(0, weight=4)
def add_broadcast_op(s, x, shape):
    lower = [n if s.random() < 0.7 else 1 for n in shape[s.randint(0, len(shape)) :]]
    other = s.choose_tensor([2, *shape] if s.random() < 0.1 else lower)
    kind = s.randrange(4)
    if kind == 0:
        s.add_node(
            "Where", s.add_node("Greater", other, np.float32(0.1)), x, s.choose_tensor(lower)
        )
    elif kind == 1:
        s.add_node("PRelu", x, s.choose_tensor(lower))
    else:
        s.add_node(s.choice(["Add", "Sub", "Mul", "Max"]), *s.sample([x, other], 2))


@register_step()
def add_concat(s, x, shape):
    s.add_node(
        "Concat",
        *s.sample([x, s.choose_tensor(shape), s.choose_tensor(shape)], 3),
        axis=s.choose_axis(shape),
    )


@register_step()
def add_split(s, x, shape):
    axis = s.choose_axis(shape)
    if shape[axis] > 1:
        s.add_node_with_list("Split", x, 13, "split", [1, shape[axis] - 1], axis=axis, outputs=2)


@register_step()
def add_softmax(s, x, shape):
    axis = {"axis": s.choose_axis(shape)} if len(shape) < 2 or s.random() < 0.8 else {}
    s.add_node(s.choice(["Softmax", "LogSoftmax", "Hardmax", "LpNormalization"]), x, **axis)


@register_step(opset=11)
def add_single_axis_op(s, x, shape):
    axis = s.choose_axis(shape)
    indices = s.numpy_rng.random(shape).argsort(axis)
    kind = s.randrange(4)
    if kind == 0:
        s.add_node("CumSum", x, np.int32(axis), reverse=s.choose_bit())
    elif kind == 1:
        s.add_node("GatherElements", x, indices, axis=axis)
    elif kind == 2:
        s.add_node("ScatterElements", x, indices, s.choose_tensor(shape), axis=axis)
    elif s.opset >= 17:
        s.add_node("LayerNormalization", x, s.make_noise(*shape[axis:]), axis=axis, epsilon=0.1)


@register_step()
def add_gather(s, x, shape):
    axis = s.choose_axis(shape)
    indices = s.numpy_rng.integers(0, shape[axis], s.choice([(), (1,), (3,), (2, 3)]))
    s.add_node("Gather", x, indices, axis=axis)


@register_step()
def add_argmax_or_topk(s, x, shape):
    axis = s.choose_axis(shape)
    x = s.add_node("Add", x, s.make_noise(*shape))  # avoids ties
    if s.choose_bit():
        found = s.add_node(s.choice(["ArgMax", "ArgMin"]), x, axis=axis, keepdims=s.choose_bit())
        s.add_node("Cast", found, to=onnx.TensorProto.FLOAT)
    elif s.opset < 10:
        s.add_node("TopK", x, k=s.randint(1, shape[axis]), axis=axis, outputs=2)
    else:
        s.add_node("TopK", x, make_int64(s.randint(1, shape[axis])), axis=axis, outputs=2)


@register_step(weight=2)
def add_reduction(s, x, shape):
    op = s.choice(["ReduceSum", "ReduceMean", "ReduceMax", "ReduceL2"])
    if s.random() < 0.1:
        s.add_node(op, x, keepdims=s.choose_bit())
    else:
        since = 13 if op == "ReduceSum" else 18
        s.add_node_with_list(
            op, x, since, "axes", s.choose_axes(len(shape), 2), keepdims=s.choose_bit()
        )


@register_step()
def add_slice(s, x, shape):
    has_axes = s.random() < 0.7
    axes = s.choose_axes(len(shape)) if has_axes else range(len(shape))
    starts = [s.randrange(shape[axis]) for axis in axes]
    if s.opset < 10:
        s.add_node(
            "Slice", x, starts=starts, ends=[99] * len(axes), **{"axes": axes} if has_axes else {}
        )
        return
    steps = [s.choice([1, 2, -1]) for _ in axes]
    index_type = s.choice([np.int32, np.int64])
    ends = index_type([99 * stride for stride in steps])
    s.add_node(
        "Slice",
        x,
        index_type(starts),
        ends,
        index_type(axes) if has_axes else "",
        index_type(steps),
    )


@register_step()
def add_pad(s, x, shape):
    mode = s.choice(["constant", "edge"])
    if s.opset >= 18 and s.choose_bit():
        axes = s.choose_axes(len(shape))
        s.add_node(
            "Pad",
            x,
            make_int64(*(s.choose_bit() for _ in axes * 2)),
            "",
            make_int64(*axes),
            mode=mode,
        )
    else:
        s.add_node_with_list("Pad", x, 11, "pads", [s.choose_bit() for _ in shape * 2], mode=mode)


@register_step()
def add_tile_or_expand(s, x, shape):
    if s.choose_bit():
        s.add_node("Tile", x, make_int64(*(s.choice([1, 1, 2]) for _ in shape)))
    else:
        target_shape = [s.choice([1, 3 if n == 1 else n]) for n in shape]
        s.add_node(
            "Expand",
            x,
            make_int64(*s.choice([target_shape, target_shape[-2:], [2, *target_shape]])),
        )


@register_step(3, weight=2)
def add_resize(s, x, shape):
    modes = ["nearest", "linear", "cubic"][: 1 if len(shape) != 4 else 2 if s.opset < 11 else 3]
    mode = s.choice(modes)
    scales = np.float32([1, 1, *(s.choice([1, 2, 3]) for _ in shape[2:])])
    if s.opset < 11:
        s.add_node("Upsample" if s.opset < 10 else "Resize", x, scales, mode=mode)
    elif s.opset >= 18 and s.choose_bit():
        s.add_node("Resize", x, "", scales[2:], mode=mode, axes=list(range(2, len(shape))))
    elif s.choose_bit():
        s.add_node("Resize", x, np.float32([]), scales, mode=mode)
    else:
        sizes = s.add_node("Mul", s.add_node("Shape", x), scales.astype(np.int64))
        none = np.float32([]) if s.opset < 13 else ""
        s.add_node("Resize", x, none, none, sizes, mode=mode)


@register_step(opset=10, weight=2)
def add_qdq_pair(s, x, shape):
    kind = s.randrange(1 + (s.opset >= 13) + (s.opset >= 21))
    axis = s.choose_axis(shape)
    blocks = list(shape)
    blocks[axis] = (shape[axis] + 1) // 2
    qparams_shape, attributes = [
        ((), {}),
        ((shape[axis],), {"axis": axis}),
        (blocks, {"axis": axis}),
    ][kind]
    attributes |= {"block_size": 2} if kind == 2 else {}
    scale = s.add_constant(np.float32(s.numpy_rng.uniform(0.05, 0.2, qparams_shape)))
    zero = s.add_constant(np.uint8(s.numpy_rng.integers(100, 150, qparams_shape)))
    source = x if s.random() < 0.7 else s.add_constant(s.make_noise(*shape))
    quantized = s.add_node("QuantizeLinear", source, scale, zero, **attributes)
    s.add_node("Add", x, s.add_node("DequantizeLinear", quantized, scale, zero, **attributes))


@register_step(weight=2)
def add_squeeze(s, x, shape):
    units = [s.encode_axis(axis, len(shape)) for axis, n in enumerate(shape) if n == 1]
    if units and s.random() < 0.2:
        s.add_node("Squeeze", x)
    elif units:
        axes = s.sample(units, s.randint(1, len(units)))
        s.add_node_with_list("Squeeze", x, 13, "axes", sorted(axes) if s.opset < 11 else axes)


@register_step(0)
def add_unsqueeze(s, x, shape):
    count = s.randint(1, 2)
    rank = len(shape) + count
    s.add_node_with_list(
        "Unsqueeze", x, 13, "axes", [s.encode_axis(a, rank) for a in s.sample(range(rank), count)]
    )


@register_step()
def add_shape_ops(s, x, shape):
    span = {"start": s.choose_axis(shape)} if s.opset >= 15 and s.choose_bit() else {}
    dims = s.add_node("Shape", x, **span)
    if not span:
        s.add_node("Reshape", s.add_node("Flatten", x, axis=s.randrange(len(shape))), dims)
    s.add_node("Size", x)


@register_step(2, weight=3)
def add_reshape(s, x, shape):
    axis = s.randrange(len(shape) - 1)
    joined = [*shape[:axis], shape[axis] * shape[axis + 1], *shape[axis + 2 :]]
    split_dims = [
        *shape[:axis],
        *((2, shape[axis] // 2) if shape[axis] % 2 == 0 else (1, shape[axis])),
    ]
    dims = s.choice([joined, [*split_dims, *shape[axis + 1 :]], s.sample(shape, len(shape))])
    if dims[0] == shape[0] and s.choose_bit():
        dims[0] = 0
    if s.choose_bit():
        dims[s.randrange(len(dims))] = -1
    s.add_node("Reshape", x, make_int64(*dims))


@register_step(3)
def add_channel_shuffle(s, x, shape):
    wide = s.add_node("Concat", x, s.choose_tensor(shape), axis=1)
    groups = s.add_node("Reshape", wide, make_int64(-1, 2, *shape[1:]))
    swapped = s.add_node("Transpose", groups, perm=[0, 2, 1, *range(3, len(shape) + 1)])
    s.add_node("Reshape", swapped, s.add_node("Shape", wide))


@register_step(2, weight=2)
def add_matmul(s, x, shape):
    features, kind = math.prod(shape[1:]), s.randrange(4)
    if kind == 0:
        s.add_node(
            "MatMul", x, s.choose_tensor([*shape[s.randrange(len(shape)) : -2], shape[-1], 3])
        )
        return
    flat = (
        s.add_node("Flatten", x)
        if s.choose_bit()
        else s.add_node("Reshape", x, make_int64(-1, features))
    )
    weights = s.make_noise(features, 3) / np.float32(math.sqrt(features))
    if kind == 1:
        s.add_node("MatMul", flat, weights)
    else:
        s.add_node(
            "Gemm",
            flat,
            weights.T if kind == 2 else weights,
            s.make_noise(3),
            transB=int(kind == 2),
        )


@register_step(2, weight=3)
def add_transpose(s, x, shape):
    rank = len(shape)
    last, first = [0, *range(2, rank), 1], [0, rank - 1, *range(1, rank - 1)]
    perm = s.choice([last, last, first, s.sample(range(rank), rank), None])
    s.add_node("Transpose", x, **{"perm": perm} if perm else {})


@register_step()
def add_if(s, x, shape):
    def make_branch(op, name):
        result = helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [None] * len(shape))
        return helper.make_graph([make_node(op, [x], [name], axis=axis)], name, [], [result])

    axis, stem = s.choose_axis(shape), f"inner{len(s.nodes)}"
    chosen = s.add_node("Greater", s.add_input([1]), np.float32(0))
    branches = make_branch("Softmax", f"{stem}a"), make_branch("LogSoftmax", f"{stem}b")
    s.add_node("If", chosen, then_branch=branches[0], else_branch=branches[1])

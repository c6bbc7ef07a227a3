"""Tests the rewrites of kernels, broadcasts and exporter patterns against ONNX Runtime."""

import numpy as np
import onnx
import pytest

from support import (
    BUILD,
    assert_all_close,
    make_model,
    make_node,
    make_noise,
    make_single_node_model,
    run_command,
    run_ort,
    save_model,
)

IMAGE = {"x": make_noise(1, 4, 7, 6)}


def apply_rewrite(model, name, feed):
    """Returns the rewritten graph, once it is valid and ONNX Runtime confirms it."""
    run_command(BUILD / "tools" / "apply_rewrite", save_model(model), name, "new.onnx")
    rewritten = onnx.load("new.onnx")
    onnx.checker.check_model(rewritten, full_check=True)
    assert_all_close(run_ort(rewritten, feed), run_ort(model, feed))
    return rewritten.graph


def list_op_types(graph):
    return [node.op_type for node in graph.node]


def list_attributes(graph, op, name):
    nodes = [node for node in graph.node if node.op_type == op]
    return [list(a.ints) for node in nodes for a in node.attribute if a.name == name]


def draw_conv(seed, kernel_sizes):
    rng = np.random.default_rng(seed)
    kernel = [int(k) for k in rng.choice(kernel_sizes, 2)]
    kernel[seed % 2] = max(kernel_sizes) - seed % 3
    group = int(rng.choice([1, 2, 4]))
    dilations = rng.integers(1, 3, 2).tolist()
    padding = [
        {"pads": rng.integers(0, 4, 4).tolist(), "dilations": dilations},
        {"pads": [(k - 1) * d // 2 for k, d in zip(kernel, dilations, strict=True)] * 2}
        | {"dilations": dilations},
        {"auto_pad": "SAME_LOWER"},
    ][rng.integers(3)]
    feed = {"x": make_noise(1, 4, 33, 34, seed=seed)}
    weights = {"w": make_noise(4, 4 // group, *kernel), "b": make_noise(4)}
    strides = [int(rng.integers(1, 5)), 2 + seed % 3]
    return feed, make_single_node_model(
        "Conv", feed, weights, group=group, strides=strides, **padding
    )


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize(("name", "max_size"), [("conv-split-kernel", 7), ("conv-split-3x3", 3)])
def test_kernel_is_split(name, max_size, seed):
    feed, model = draw_conv(seed, [1, 2, 4, 7, 9, 13])
    kernels = list_attributes(apply_rewrite(model, name, feed), "Conv", "kernel_shape")
    assert len(kernels) > 1
    assert np.max(kernels) <= max_size


@pytest.mark.parametrize("seed", range(8))
def test_kernel_becomes_odd_and_square(seed):
    feed, model = draw_conv(seed, [1, 2, 4, 6])
    graph = apply_rewrite(model, "conv-odd-kernel", feed)
    assert list_attributes(graph, "Conv", "kernel_shape") in ([[5, 5]], [[7, 7]])


@pytest.mark.parametrize("seed", range(6))
def test_stride_moves_to_a_pool(seed):
    feed, model = draw_conv(seed, [1, 3, 5])
    graph = apply_rewrite(model, "conv-unit-stride", feed)
    assert list_attributes(graph, "Conv", "strides") == [[1, 1]]


def test_padded_row_kernel_needs_no_slice():
    weights = {"w": make_noise(4, 4, 1, 9)}
    model = make_single_node_model("Conv", IMAGE, weights, pads=[0, 4, 0, 4])
    graph = apply_rewrite(model, "conv-split-kernel", IMAGE)
    assert list_op_types(graph) == ["Conv", "Conv", "Add"]


def test_kernel_shape_is_added():
    model = make_single_node_model("ConvTranspose", IMAGE, {"w": make_noise(4, 2, 3, 2)})
    graph = apply_rewrite(model, "conv-kernel-shape", IMAGE)
    assert list_attributes(graph, "ConvTranspose", "kernel_shape") == [[3, 2]]


@pytest.mark.parametrize("shape", [[1, 4, 20], ["batch", 4, "length"]])
@pytest.mark.parametrize("opset", [11, 17])
def test_1d_network_is_reshaped_only_at_its_ends(shape, opset):
    nodes = [
        make_node("Conv", "x w b", "a", pads=[2, 0], strides=[2]),
        make_node("BatchNormalization", "a b b b v", "n"),
        make_node("PRelu", "n slope", "p"),
        make_node("Conv", "p w", "c", auto_pad="SAME_UPPER"),
        make_node("Add", "c p", "s"),
        make_node("MaxPool", "s", "m", kernel_shape=[2], strides=[2], ceil_mode=1),
        make_node("ConvTranspose", "m w", "y", strides=[2], output_padding=[1], dilations=[2]),
    ]
    weights = {"w": make_noise(4, 4, 3), "b": make_noise(4), "slope": make_noise(4, 1)}
    weights["v"] = np.float32([1, 2, 3, 4])
    model = make_model(nodes, {"x": shape}, weights, opset=opset)
    graph = apply_rewrite(model, "conv-as-2d", {"x": make_noise(1, 4, 20)})
    assert list_op_types(graph)[1:-1] == [node.op_type for node in nodes]


def make_slice(*lists):
    weights = {name: np.int64(values) for name, values in zip("beas", lists, strict=True)}
    return make_single_node_model("Slice", IMAGE, weights)


@pytest.mark.parametrize(
    "model",
    [
        make_slice([-1], [-100], [1], [-1]),
        make_slice([2], [0], [-3], [-1]),
        make_single_node_model("Gather", IMAGE, {"i": np.int64([2, -1, 0, 0, 1])}, axis=1),
    ],
)
def test_channel_selection_becomes_a_conv(model):
    assert list_op_types(apply_rewrite(model, "reversal-as-conv", IMAGE)) == ["Conv"]


def test_long_axis_is_not_reversed_by_a_conv():
    feed = {"x": make_noise(1, 300, 4)}
    model = make_single_node_model("Gather", feed, {"i": np.arange(300)[::-1]}, axis=1)
    assert list_op_types(apply_rewrite(model, "reversal-as-conv", feed)) == ["Gather"]


@pytest.mark.parametrize(
    ("shape", "requested", "is_removed"),
    [
        ([2, "k", 4], ["k", 8], True),
        (["k", 2, "n"], ["k", 2, "n", 1], True),
        (["n", "k"], ["k", "n"], False),
    ],
)
def test_reshape_without_allowzero_still_takes_an_empty_tensor(shape, requested, is_removed):
    nodes = [make_node("Shape", "z", "s"), make_node("Reshape", "x s", "y", allowzero=1)]
    model = make_model(nodes, {"x": shape, "z": requested})
    feed = {
        name: np.zeros([{"k": 0, "n": 3}.get(dim, dim) for dim in dims], np.float32)
        for name, dims in (("x", shape), ("z", requested))
    }
    graph = apply_rewrite(model, "reshape-no-allowzero", feed)
    assert (not graph.node[-1].attribute) == is_removed


def test_spatial_reversal_is_kept():
    graph = apply_rewrite(make_slice([-1], [-100], [3], [-1]), "reversal-as-conv", IMAGE)
    assert list_op_types(graph) == ["Slice"]


@pytest.mark.parametrize(
    "lists", [([0, 1], [99, 99], [2, 3], [2, 2]), ([1, 1], [3, 6], [1, 2], [1, 4])]
)
def test_strided_slice_becomes_a_pool(lists):
    graph = apply_rewrite(make_slice(*lists), "slice-as-pool", IMAGE)
    assert "MaxPool" in list_op_types(graph)
    assert all(len(node.input) <= 4 for node in graph.node)


@pytest.mark.parametrize(
    ("last_node", "expand_count"),
    [
        (make_node("Div", "x e", "y"), 0),
        (make_node("Add", "m e", "y"), 1),
        (make_node("Mul", "e e", "y"), 1),
        (make_node("Concat", "x e", "y", axis=1), 1),
    ],
)
def test_expand_is_removed_only_where_the_shape_survives(last_node, expand_count):
    nodes = [make_node("ReduceMax", "x", "m", axes=[1]), make_node("Expand", "m s", "e"), last_node]
    model = make_model(nodes, IMAGE, {"s": np.int64([1, 4, 7, 6])})
    graph = apply_rewrite(model, "expand-removed", IMAGE)
    assert list_op_types(graph).count("Expand") == expand_count


def test_broadcast_operands_are_expanded():
    feed = {"a": make_noise(1, 4, 1, 6), "b": make_noise(7, 1)}
    graph = apply_rewrite(make_single_node_model("Add", feed), "expand-before-broadcast", feed)
    assert list_op_types(graph) == ["Expand", "Expand", "Add"]


CAUSAL_MASK = np.triu(np.full((7, 6), -np.inf, np.float32), 1)


@pytest.mark.parametrize(
    ("mask_node", "mask", "is_removed"),
    [
        (make_node("Add", "x mask", "s"), make_noise(7, 6), True),
        (make_node("Add", "x mask", "s"), CAUSAL_MASK, True),
        (make_node("Add", "x mask", "s"), np.triu(np.full((7, 6), -np.inf, np.float32)), False),
        (make_node("Where", "keeps x mask", "s"), np.float32(-np.inf), False),
        (make_node("Add", "x input_mask", "s"), np.float32(0), False),
    ],
)
def test_nan_guard_is_removed_unless_a_row_can_be_masked(mask_node, mask, is_removed):
    nodes = [
        make_node("MatMul", "q w", "x"),
        mask_node,
        make_node("Softmax", "s", "p"),
        make_node("IsNaN", "p", "n"),
        make_node("Where", "n zero p", "y"),
    ]
    feed = {"q": IMAGE["x"], "keeps": np.arange(7).reshape(7, 1) > 2}
    feed["input_mask"] = np.where(feed["keeps"], 0, -np.inf).astype(np.float32)
    model = make_model(nodes, feed, {"w": make_noise(6, 6), "mask": mask, "zero": np.float32(0)})
    graph = apply_rewrite(model, "nan-guard-removed", feed)
    assert ("IsNaN" not in list_op_types(graph)) == is_removed


@pytest.mark.parametrize(
    ("name", "model", "expected_types"),
    [
        ("gelu-as-erf", make_single_node_model("Gelu", IMAGE, opset=20), "Div Erf Add Mul Mul"),
        ("sub-as-add", make_single_node_model("Sub", IMAGE, {"c": make_noise(7, 6)}), "Mul Add"),
        (
            "reduce-as-global-pool",
            make_single_node_model("ReduceMean", IMAGE, axes=[-1, -2], keepdims=0),
            "GlobalAveragePool Reshape",
        ),
    ],
)
def test_rewrite_gives_the_documented_nodes(name, model, expected_types):
    assert list_op_types(apply_rewrite(model, name, IMAGE)) == expected_types.split()

"""Tests `convert --shape` and `--fold_and_verify` against ONNX Runtime."""

import re
import shlex
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from fault_cases import make_int64
from support import (
    CASES,
    assert_all_close,
    get_error_message,
    make_model,
    make_node,
    make_noise,
    run_cli,
    run_ort,
    save_model,
)

INSSEG = CASES / "tile_insseg.onnx"


def run_convert(model, *options):
    """Return the validated model, and stdout and stderr joined into one line."""
    result = run_cli("convert", save_model(model), "-o", "out.onnx", *options)
    onnx.checker.check_model("out.onnx", full_check=True)
    return onnx.load("out.onnx"), " ".join((result.stdout + result.stderr).split())


def fold_and_verify(model, *feeds, options=()):
    folded, output_text = run_convert(model, "--fold", *options)
    for feed in feeds:
        assert_all_close(run_ort(folded, feed), run_ort(model, feed))
    return folded, output_text


def list_op_types(model):
    return [n.op_type for n in model.graph.node]


def get_dims(value):
    return [d.dim_param or d.dim_value for d in value.type.tensor_type.shape.dim]


def make_shape_operand_model(op, entries, x, *, opset=17, **attributes):
    """Apply `op` to x and a shape list whose entries are integers or "TENSOR:AXIS" dimensions."""
    nodes, weights, parts = [], {}, []
    for i, entry in enumerate(entries):
        parts.append(f"part{i}")
        if isinstance(entry, str):
            tensor, axis = entry.split(":")
            weights[f"axis{i}"] = make_int64(int(axis))
            nodes += [
                make_node("Shape", tensor, f"shape{i}"),
                make_node("Gather", f"shape{i} axis{i}", parts[-1]),
            ]
        else:
            weights[parts[-1]] = make_int64(entry)
    operands = ["x", "", "", "list"] if op == "Resize" else ["x", "list"]
    nodes += [
        make_node("Concat", parts, "list", axis=0),
        make_node(op, operands, "y", **attributes),
    ]
    model = make_model(nodes, {"x": x}, weights, opset=opset)
    declare_output(model, [None] * len(entries))
    return model


def declare_output(model, shape):
    model.graph.output[0].CopyFrom(helper.make_tensor_value_info("y", 1, shape))


def test_tile_after_nms_stays_dynamic():
    folded, output_text = fold_and_verify(INSSEG)
    constants = {tensor.name for tensor in folded.graph.initializer}
    tile = next(n for n in folded.graph.node if n.name == "/Tile_1")
    assert tile.input[1] not in constants
    assert re.search(r"/Tile_1.*repeats.*/NonMaxSuppression", output_text)
    assert not {"ConstantOfShape", "Expand", "Constant"} & set(list_op_types(folded))
    del folded.graph.value_info[:]  # the original declares no intermediate shapes
    assert folded.ByteSize() <= INSSEG.stat().st_size
    counts = set()
    for seed, scale in enumerate([0.1, 1, 3, 10, 30, 100]):
        feed = {"input": scale * make_noise(1, 3, 736, 448, seed=seed)}
        expected = run_ort(INSSEG, feed)
        assert_all_close(run_ort(folded, feed), expected)
        counts.add(expected["dets"].shape[1])
    assert len(counts) >= 3


@pytest.fixture(scope="module")
def end_options(tmp_path_factory):
    """The cut that folding suggests."""
    result = run_cli(
        "convert", INSSEG, "-o", tmp_path_factory.mktemp("fold") / "folded.onnx", "--fold"
    )
    return shlex.split(re.search(r"cut with (--end .*)", result.stdout + result.stderr)[1])


@pytest.mark.parametrize("extra_options", [[], ["--fold"]])
def test_suggested_cut_leaves_a_static_model(end_options, extra_options):
    cut_model, output_text = run_convert(
        INSSEG, *end_options, *extra_options, "--remainder", "rest.onnx"
    )
    assert "NonMaxSuppression" not in list_op_types(cut_model)
    assert "bypass" not in output_text
    assert all(
        isinstance(d, int) and d > 0 for value in cut_model.graph.output for d in get_dims(value)
    )
    feed = {"input": make_noise(1, 3, 736, 448)}
    assert_all_close(run_ort("rest.onnx", run_ort(cut_model, feed)), run_ort(INSSEG, feed))


@pytest.mark.parametrize(
    ("op", "entries", "x", "attributes", "remaining_ops"),
    [
        ("Reshape", ["x:0", 24], ["n", 4, 6], {}, ["Reshape"]),
        ("Reshape", ["x:0", -1], ["n", 4, 6], {}, ["Reshape"]),
        ("Reshape", [24, "x:0"], ["n", 4, 6], {}, ["Reshape"]),
        ("Reshape", ["x:0", "x:1", 2, 3], ["n", "m", 6], {"allowzero": 1}, ["Reshape"]),
        ("Reshape", ["x:0", "x:1", 6], ["n", "m", 6], {}, ["Identity"]),
        ("Reshape", ["x:1", "x:0", 6], ["n", "m", 6], {}, None),
        ("Reshape", ["x:1", "x:0", 6], ["?", "?", 6], {}, None),
        ("Reshape", ["x:1", "x:0", 6], ["side", "side", 6], {}, None),
        ("Expand", [2, "x:0", 4, 6], ["n", 4, 6], {}, ["Expand"]),
        ("Expand", ["x:0", "x:0", 4, 6], ["n", 4, 6], {}, None),
        ("Resize", ["x:0", 12, 12], ["n", 4, 6], {"mode": "linear"}, ["Resize"]),
        ("Resize", ["x:0", 7, 12], ["n", 4, 6], {"mode": "linear"}, None),
        ("Tile", ["x:0", 1, 1], ["n", 4, 6], {}, None),
    ],
)
def test_partly_known_shapes(op, entries, x, attributes, remaining_ops):
    feeds = [{"x": make_noise(n, 4, 6)} for n in (1, 3, 4)]
    folded, output_text = fold_and_verify(
        make_shape_operand_model(op, entries, x, **attributes), *feeds
    )
    if remaining_ops:
        assert list_op_types(folded) == remaining_ops
    else:
        assert "Shape" in list_op_types(folded)
        assert "of the input 'x'" in output_text
        assert "--shape x=" in output_text


def test_note_names_the_axis_that_is_used():
    _, output_text = fold_and_verify(make_shape_operand_model("Tile", [1, 1, "x:1"], ["n", "m", 6]))
    assert "axis 1 of the input 'x'" in output_text


def test_static_shape_enables_folding():
    model = make_shape_operand_model("Tile", ["x:0", 1, 1], ["n", 4, 6])
    folded, _ = fold_and_verify(model, {"x": make_noise(3, 4, 6)}, options=["--shape", "x=3x4x6"])
    assert list_op_types(folded) == ["Tile"]
    assert get_dims(folded.graph.output[0]) == [9, 4, 6]


@pytest.mark.parametrize(("name", "expected_dim"), [("batch", 5), ("?", "?")])
def test_shared_symbolic_dimension_is_propagated(name, expected_dim):
    inputs = {"a": [name, 3], "b": [name, "width"]}
    model = make_model([make_node("Relu", "a", "y"), make_node("Relu", "b", "z")], inputs)
    model.graph.input[0].doc_string = "kept"
    fixed, _ = run_convert(model, "--shape", "a=5x3")
    for values in (fixed.graph.input, fixed.graph.output):
        assert [get_dims(value) for value in values] == [[5, 3], [expected_dim, "width"]]
    assert fixed.graph.input[0].doc_string == "kept"


def test_incompatible_shape_is_rejected():
    model = make_model(
        [make_node("Reshape", "x to", "y")], {"x": ["n", 6]}, {"to": make_int64(1, 2, 3)}
    )
    output_text = get_error_message(
        "convert", save_model(model), "-o", "out.onnx", "--shape", "x=2x6"
    )
    assert "y_node" in output_text
    assert not Path("out.onnx").exists()


def test_no_op_nodes_are_removed():
    nodes = [
        make_node("Identity", "x", "a"),
        make_node("Dropout", "a", "b mask"),
        make_node("Cast", "b", "c", to=1),
        make_node("Transpose", "c", "d", perm=[0, 1]),
        make_node("Pad", "d pads", "e"),
        make_node("Slice", "e first last", "f"),
        make_node("Mul", "one f", "g"),
        make_node("Concat", "g", "h", axis=0),
        make_node("Relu", "h", "i"),
        make_node("Sub", "i zero", "y"),
        make_node("Exp", "x", "dead"),
    ]
    weights = {"pads": make_int64(0, 0, 0, 0), "first": make_int64(0), "last": make_int64(2**62)}
    weights |= {"one": np.float32(1), "zero": np.zeros(3, np.float32)}
    model = make_model(nodes, {"x": ["n", 3]}, weights, outputs=["y"])
    folded, _ = fold_and_verify(model, {"x": make_noise(2, 3)})
    assert list_op_types(folded) == ["Relu"]
    assert not folded.graph.initializer


@pytest.mark.parametrize(
    ("node", "weights"),
    [
        (
            make_node("Slice", "x a b c a", "y"),
            {"a": make_int64(-1), "b": make_int64(-9), "c": make_int64(0)},
        ),
        (make_node("Transpose", "x", "y"), {}),
        (make_node("Pad", "x a", "y"), {"a": make_int64(1, 0, -1, 0)}),
        (make_node("Sub", "a x", "y"), {"a": np.float32(0)}),
        (make_node("Div", "a x", "y"), {"a": np.float32(1)}),
        (make_node("Add", "x a", "y"), {"a": np.zeros((2, 3, 3), np.float32)}),
    ],
)
def test_nodes_that_resemble_no_ops_are_kept(node, weights):
    x = {"x": make_noise(3, 3)}
    assert list_op_types(fold_and_verify(make_model([node], x, weights), x)[0]) == [node.op_type]


def test_large_broadcasts_and_shared_weights_do_not_inflate_the_file():
    nodes = [
        make_node("Expand", "row size", "wide"),
        make_node("Neg", "wide", "negative"),
        make_node("Add", "x negative", "a"),
        make_node("MatMul", "a tied", "b"),
        make_node("Transpose", "tied", "tied_t"),
        make_node("MatMul", "b tied_t", "c"),
        make_node("Transpose", "own", "own_t"),
        make_node("MatMul", "c own_t", "y"),
    ]
    weights = {"row": make_noise(200), "size": make_int64(300, 200), "tied": make_noise(200, 100)}
    model = make_model(nodes, {"x": [300, 200]}, weights | {"own": make_noise(100, 200)})
    folded, output_text = fold_and_verify(model, {"x": make_noise(300, 200)})
    assert [n.name for n in folded.graph.node] == [n.name for n in nodes if n.name != "own_t_node"]
    assert folded.ByteSize() <= model.ByteSize()
    assert "file size budget" in output_text


@pytest.mark.parametrize("shared", [False, True])
def test_weight_is_never_stored_twice(shared):
    """Exporters reorder the gates of an LSTM like this."""
    nodes = [
        make_node("Slice", "w start most", "a"),
        make_node("Slice", "w most end", "b"),
        make_node("Concat", "b a", "gates", axis=0),
        make_node("MatMul", "x gates", "y"),
    ]
    nodes += [make_node("MatMul", "x w", "z")] * shared
    x = {"x": make_noise(2, 400)}
    weights = {
        "w": make_noise(400, 200),
        "start": make_int64(0),
        "most": make_int64(300),
        "end": make_int64(400),
    }
    model = make_model(nodes, x, weights)
    folded, _ = fold_and_verify(model, x)
    assert list_op_types(folded) == (list_op_types(model) if shared else ["MatMul"])
    assert folded.ByteSize() <= model.ByteSize()


def test_quantized_weights_stay_quantized():
    nodes = [
        make_node("QuantizeLinear", "w scale zero", "q"),
        make_node("DequantizeLinear", "q scale zero", "d"),
        make_node("Transpose", "d", "t"),
        make_node("MatMul", "x t", "y"),
    ]
    x = {"x": make_noise(2, 4)}
    weights = {"w": make_noise(3, 4), "scale": np.float32(0.05), "zero": np.int8(0)}
    assert list_op_types(fold_and_verify(make_model(nodes, x, weights), x)[0]) == [
        n.op_type for n in nodes
    ]


def test_half_precision_constants_keep_their_type():
    x = {"x": make_noise(4).astype(np.float16)}
    nodes = [make_node("Neg", "w", "n"), make_node("Add", "x n", "y")]
    folded, _ = fold_and_verify(
        make_model(nodes, x, {"w": make_noise(4, seed=1).astype(np.float16)}), x
    )
    assert [tensor.data_type for tensor in folded.graph.initializer] == [onnx.TensorProto.FLOAT16]


def make_branch(nodes, **weights):
    result = helper.make_tensor_value_info(nodes[-1].output[0], 1, [None, 3])
    tensors = [numpy_helper.from_array(array, name) for name, array in weights.items()]
    return helper.make_graph(nodes, "branch", [], [result], tensors)


@pytest.mark.parametrize(
    ("shape", "remaining_ops"), [(None, None), ("1x3", ["Mul", "Mul"]), ("2x3", ["Neg", "Neg"])]
)
def test_known_condition_leaves_one_branch(shape, remaining_ops):
    def make_if(x, y):
        """Both branches use the same local tensor names."""
        scaled = make_branch(
            [make_node("Neg", "w", "n"), make_node("Mul", f"{x} n", "r")], w=make_noise(3)
        )
        return make_node(
            "If",
            "single",
            y,
            then_branch=scaled,
            else_branch=make_branch([make_node("Neg", x, "r")]),
        )

    nodes = [make_node("Size", "x", "size"), make_node("Equal", "size three", "single")]
    nodes += [make_if("x", "a"), make_if("a", "y")]
    model = make_model(nodes, {"x": ["n", 3]}, {"three": np.int64(3)}, outputs=["y"])
    feeds = [{"x": make_noise(n, 3)} for n in ([int(shape[0])] if shape else [1, 2])]
    folded, _ = fold_and_verify(model, *feeds, options=["--shape", f"x={shape}"] if shape else [])
    assert list_op_types(folded) == (remaining_ops or list_op_types(model))


def test_subgraphs_keep_captured_tensors():
    fold_and_verify(CASES.parent / "control_flow.onnx", {"x": make_noise(4, 3)})


def test_length_that_is_computed_from_the_data_is_named():
    nodes = [
        make_node("Relu", "x", "r"),
        make_node("ArgMax", "r", "peak", axis=0),
        make_node("Add", "peak one", "end"),
        make_node("Slice", "r zero end", "y"),
    ]
    model = make_model(nodes, {"x": [100]}, {"one": make_int64(1), "zero": make_int64(0)})
    _, output_text = fold_and_verify(model, {"x": make_noise(100)}, {"x": make_noise(100, seed=1)})
    assert re.search(r"'ends'.* peak_node \(ArgMax\).*--end r_node end_node", output_text)

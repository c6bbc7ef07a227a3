"""Tests `convert --start`, `--end` and `--expose` against ONNX Runtime."""

from pathlib import Path

import numpy as np
import onnx
import pytest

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
from test_fold import get_dims, list_op_types, run_convert

X = {"x": make_noise(2, 4)}


def make_branched_model():
    """`skip` is a skip connection around `middle`, and `side` is an early output."""
    nodes = [
        make_node("Tanh", "x", "skip"),
        make_node("Neg", "skip", "side"),
        make_node("MatMul", "skip w", "middle"),
        make_node("Split", "middle", "left right", axis=1, name="split"),
        make_node("Concat", "right left", "swapped", axis=1),
        make_node("Add", "swapped skip", "y"),
    ]
    return make_model(nodes, {"x": ["batch", 4]}, {"w": make_noise(4, 4)})


def list_names(values):
    return [value.name for value in values]


def run_with_tensors(model, tensors):
    return run_ort(model, {name: tensors[name] for name in list_names(model.graph.input)})


@pytest.mark.parametrize(
    ("options", "inputs", "outputs"),
    [
        ("--end middle", "x", "middle"),
        ("--end split", "x", "left right"),
        ("--end right split side", "x", "right left side"),
        ("--start middle_node --end swapped_node", "skip", "swapped"),
        ("--start middle --end left", "middle", "left"),
        ("--start y_node", "swapped skip", "side y"),
        ("--start skip", "skip", "side y"),
        ("--start middle", "middle x", "y"),
        ("--start left --end swapped", "left x", "swapped"),
    ],
)
def test_cut_model_matches_original(options, inputs, outputs):
    cut_model, output_text = run_convert(make_branched_model(), *options.split())
    assert list_names(cut_model.graph.input) == inputs.split()
    assert list_names(cut_model.graph.output) == outputs.split()
    assert all(
        get_dims(value)[0] == "batch" for value in [*cut_model.graph.input, *cut_model.graph.output]
    )
    assert ("bypass" in output_text) == inputs.endswith(" x")
    tensors = X | run_ort(make_branched_model(), X, all_tensors=True)
    assert_all_close(
        run_with_tensors(cut_model, tensors), {name: tensors[name] for name in outputs.split()}
    )


@pytest.mark.parametrize(
    ("options", "inputs", "bypassing"),
    [
        ("--end skip", "skip", None),
        ("--end swapped skip side", "swapped skip side", None),
        ("--end swapped", "swapped x", "'skip'"),
        ("--end left", "left x", "'right'"),
        ("--start skip --end swapped", "swapped skip", "'side'"),
    ],
)
def test_cut_model_and_remainder_match_original(options, inputs, bypassing):
    cut_model, output_text = run_convert(
        make_branched_model(), *options.split(), "--remainder", "rest.onnx"
    )
    remainder = onnx.load("rest.onnx")
    onnx.checker.check_model(remainder, full_check=True)
    assert list_names(remainder.graph.input) == inputs.split()
    assert (
        bypassing in output_text.partition("bypasses")[2]
        if bypassing
        else "bypass" not in output_text
    )
    known_tensors = X | {"skip": np.tanh(X["x"])}
    assert_all_close(
        run_with_tensors(remainder, known_tensors | run_with_tensors(cut_model, known_tensors)),
        run_ort(make_branched_model(), X),
    )


def test_static_shape_upstream_of_start_needs_no_input():
    nodes = [
        make_node("Shape", "x", "s"),
        make_node("Flatten", "x", "f", axis=0),
        make_node("Reshape", "f s", "y"),
    ]
    cut_model, _ = run_convert(make_model(nodes, X), "--start", "y_node")
    assert (list_names(cut_model.graph.input), list_op_types(cut_model)) == (["f"], ["Reshape"])
    assert_all_close(run_ort(cut_model, {"f": X["x"].reshape(1, 8)}), {"y": X["x"]})


@pytest.mark.parametrize(
    ("options", "expected_text"),
    [
        ("--end swaped", "did you mean 'swapped'"),
        ("--start MIDDLE_NODE", "did you mean 'middle_node'"),
        ("--end qqqqqq", "no node or tensor named 'qqqqqq'"),
        ("--start swapped --end middle", "no end depends on the start 'swapped'"),
        ("--end left,right", "without commas"),
        ("--end Tanh", "did you mean 'skip_node'"),
        ("--end middle --expose swapped", "'swapped' was removed by an earlier pass"),
        ("--start w", "constant"),
        ("--end x", "is not computed by the cut model"),
        ("--end side y --remainder rest.onnx", "remainder is empty"),
    ],
)
def test_invalid_cut_is_rejected(options, expected_text):
    assert expected_text in get_error_message(
        "convert", save_model(make_branched_model()), "-o", "out.onnx", *options.split()
    )
    assert [path.name for path in Path().iterdir()] == ["model.onnx"]


def make_data_dependent_model():
    """Return a model with a data-dependent dimension and an unused Dropout mask."""
    nodes = [
        make_node("Relu", "input", "r"),
        make_node("Dropout", "r", "d mask"),
        make_node("NonZero", "d", "where"),
        make_node("Neg", "where", "y"),
    ]
    return make_model(nodes, {"input": ["batch", 1, 64, 64]}, outputs=["y"])


@pytest.mark.parametrize(
    "make_source", [lambda: onnx.load(CASES / "squeeze_heads.onnx"), make_data_dependent_model]
)
def test_exposed_tensors_have_correct_declared_shapes(make_source):
    model, feed = make_source(), {"input": make_noise(2, 1, 64, 64)}
    exposed, _ = run_convert(model, "--expose")
    assert "mask" not in list_names(exposed.graph.output)
    assert list_names(exposed.graph.output)[: len(model.graph.output)] == list_names(
        model.graph.output
    )
    actual, expected = run_ort(exposed, feed), run_ort(model, feed, all_tensors=True)
    assert_all_close(actual, {name: expected[name] for name in actual})
    assert {n.output[0] for n in model.graph.node if n.op_type in ("Conv", "Relu")} <= set(actual)
    assert not {n.output[0] for n in model.graph.node if n.op_type == "Constant"} & set(actual)
    for value in exposed.graph.output:
        pairs = zip(get_dims(value), actual[value.name].shape, strict=True)
        assert all(d == length for d, length in pairs if isinstance(d, int) and d), value.name


def make_unknown_op_model(shape):
    """Only the unknown operator's own output has a value_info, and only if `shape` is given."""
    nodes = [
        make_node("Foo", "x", "u", domain="acme"),
        make_node("MatMul", "u w", "m"),
        make_node("Shape", "m", "size"),
        make_node("Reshape", "m size", "y"),
    ]
    model = make_model(nodes, {"x": ["batch", 4]}, {"w": make_noise(4, 3)})
    del model.graph.value_info[:]
    make_value_info = onnx.helper.make_tensor_value_info
    model.graph.output[0].CopyFrom(make_value_info("y", onnx.TensorProto.FLOAT, ["batch", 3]))
    if shape:
        model.graph.value_info.append(make_value_info("u", onnx.TensorProto.FLOAT, shape))
    return model


@pytest.mark.parametrize(
    ("options", "name", "length"),
    [("--start u", "u", 4), ("--end m", "m", 3), ("--expose m", "m", 3), ("--expose", "u", 4)],
)
def test_types_after_unknown_operator_come_from_value_info(options, name, length):
    cut_model, _ = run_convert(make_unknown_op_model(["batch", 4]), *options.split(), "--unchecked")
    (value,) = (p for p in [*cut_model.graph.input, *cut_model.graph.output] if p.name == name)
    assert (value.type.tensor_type.elem_type, get_dims(value)) == (
        onnx.TensorProto.FLOAT,
        ["batch", length],
    )


def test_declared_shapes_are_not_constant_folded():
    cut_model, _ = run_convert(make_unknown_op_model([2, 4]), "--start", "u", "--unchecked")
    assert "Shape" in list_op_types(cut_model)
    assert_all_close(run_ort(cut_model, {"u": X["x"]}), {"y": X["x"] @ make_noise(4, 3)})


def test_tensor_without_type_is_rejected():
    model = save_model(make_unknown_op_model(None))
    assert "value_info" in get_error_message("convert", model, "-o", "out.onnx", "--start", "u")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize("existing_files", [{}, {"half.onnx": b"earlier"}])
@pytest.mark.parametrize("paths", [("half.onnx", "/dev/full"), ("/dev/full", "half.onnx")])
def test_model_and_remainder_are_written_atomically(paths, existing_files):
    def read_other_files():
        return {p.name: p.read_bytes() for p in Path().iterdir() if p.name != "model.onnx"}

    for name, content in existing_files.items():
        Path(name).write_bytes(content)
    command = ["convert", save_model(make_branched_model()), "--end", "middle", "-o"]
    assert "Wrote" not in run_cli(*command, paths[0], "--remainder", paths[1], status=2).stdout
    assert read_other_files() == existing_files
    run_cli(*command, "main.onnx", "--remainder", "half.onnx")
    assert set(read_other_files()) == {"main.onnx", "half.onnx"}


def make_classifier():
    """All dimensions are equal, so a wrong layout changes only the values."""
    nodes = [
        make_node("Conv", "x w", "c"),
        make_node("Softmax", "c", "s", axis=1),
        make_node("Flatten", "s", "f"),
        make_node("Gemm", "f g", "y"),
    ]
    return make_model(
        nodes, {"x": [1, 3, 3, 3]}, {"w": make_noise(3, 3, 1, 1), "g": make_noise(27, 2)}
    )


def get_nhwc_names(model):
    return {p.key.split(".", 2)[2] for p in model.metadata_props if p.value == "0,2,3,1"}


@pytest.mark.parametrize(
    ("steps", "nhwc_names"),
    [
        (["--layout nhwc --expose"], "x c s"),
        (["--layout nhwc", "--expose c"], "x c"),
        (["--layout nhwc", "--end s"], "x s"),
        (["--layout nhwc", "--start c"], "c"),
    ],
)
def test_new_io_of_translated_model_is_recorded_and_reversible(steps, nhwc_names):
    model, feed = make_classifier(), {"x": make_noise(1, 3, 3, 3)}
    expected = feed | run_ort(model, feed, all_tensors=True)
    for options in steps:
        model, _ = run_convert(model, *options.split())
    assert get_nhwc_names(model) == set(nhwc_names.split())
    nhwc_tensors = expected | {
        name: expected[name].transpose(0, 2, 3, 1) for name in nhwc_names.split()
    }
    for result, tensors in (
        (model, nhwc_tensors),
        (run_convert(model, "--layout", "nchw")[0], expected),
    ):
        actual = run_with_tensors(result, tensors)
        assert_all_close(actual, {name: tensors[name] for name in actual})

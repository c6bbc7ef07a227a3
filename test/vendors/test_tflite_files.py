"""Tests how .tflite files are opened: names, provenance, skipped layers, damage and limits."""

import ctypes
from pathlib import Path

import numpy as np
import pytest
from onnx import helper, numpy_helper

import nnparity
from nnparity import _abi
from nnparity._job import Job
from support import assert_close, get_error_message, load_tensors, run_cli, save_inputs
from tflite_cases import CASES, DENSIFY, X, make_decoded_weights_case, make_sparse_weights
from tflite_writer import (
    Operator,
    Tensor,
    describe_model,
    make_composite,
    make_constant,
    serialize_model,
)

ADD, RELU, TANH, TRANSPOSE, WHILE = 0, 19, 28, 39, 119


def save_content(content, path="model.tflite"):
    Path(path).write_bytes(content)
    return path


def save_operators(*operators):
    return save_content(serialize_model(describe_model(operators)))


def make_tensors(*names):
    return [Tensor(name, (2, 3)) for name in names]


def get_attributes(node):
    return {item.name: helper.get_attribute_value(item) for item in node.attribute}


def open_model(path, stage_index):
    description = _abi.ModelDescription()
    with Job({}) as job:
        job.create_object(
            "graph", "formats_open_model", path, stage_index, ctypes.byref(description)
        )
    return (
        description.format,
        description.stage_label,
        description.stage_index,
        description.stage_count,
    )


def test_format_is_detected_by_content():
    nnparity.Model(save_content(CASES["relu"].content, "a.onnx")).save("b.tflite")
    assert open_model(b"a.onnx", -1) == (b"tflite", b"", 0, 1)
    assert open_model(b"b.tflite", 0) == (b"onnx", b"", 0, 1)
    with pytest.raises(nnparity.InvalidArgumentError, match="`stage_index` is 1"):
        open_model(b"a.onnx", 1)


def test_cli_describes_and_runs_and_dumps_only_the_files_tensors():
    case = CASES["conv_same"]
    path = save_content(case.content)
    assert "2x3x7x6" in run_cli("info", path).stdout
    run_cli("run", path, *save_inputs(case.feed), "--dump", "layers.npz")
    layers = load_tensors("layers.npz")
    assert list(layers) == list(nnparity.run(path, case.feed, layers=True).layers) == ["y0"]
    assert_close(layers["y0"], case.expected["y0"])
    assert "model.tflite" in get_error_message("run", path, "--json", path)
    assert Path(path).read_bytes() == case.content


def test_quantized_layer_keeps_its_provenance_and_weights():
    graph = nnparity.Model(save_content(CASES["conv_int8"].content)).to_onnx().graph
    attributes = [get_attributes(node) for node in graph.node]
    assert {(item["__layer"], item["__layer_type"]) for item in attributes} == {(b"y0", b"CONV_2D")}
    (final,) = (node for node in graph.node if "__layer_helper" not in get_attributes(node))
    constants = {item.name: numpy_helper.to_array(item) for item in graph.initializer}
    assert (final.op_type, final.output) == ("QuantizeLinear", ["y0"])
    assert [constants[name] for name in final.input[1:]] == [np.float32(0.06), -5]
    (conv,) = (node for node in graph.node if node.op_type == "Conv")
    (dequantize,) = (node for node in graph.node if node.output == [conv.input[1]])
    weights = constants[dequantize.input[0]]
    assert (weights.dtype, weights.shape) == (np.int8, (6, 4, 3, 3))


def test_bias_is_added_unscaled_whatever_its_stored_scale():
    x, y = (Tensor(name, (1, 1), "int8", scales=0.5) for name in "xy")
    weights = make_constant("w", np.int8([[2]]), scales=1)
    bias = make_constant("b", np.int32([10]), scales=7)
    path = save_operators(Operator(9, [x, weights, bias], [y]))
    assert nnparity.run(path, np.int8([[3]]))["y"] == [[16]]


def test_empty_and_repeated_names_are_made_unique():
    tensors = make_tensors("a", "", "a", "a#2")
    path = save_operators(*(Operator(TANH, [tensors[i]], [tensors[i + 1]]) for i in range(3)))
    assert list(nnparity.run(path, layers=True).layers) == ["tensor#1", "a#2", "a#2#3"]


def test_signature_name_of_an_output_is_kept():
    x, y = make_tensors("x", "PartitionedCall:0")
    model = describe_model([Operator(RELU, [x], [y])]) | {7: [{1: [{0: "scores", 1: 1}]}]}
    (node,) = nnparity.Model(save_content(serialize_model(model))).to_onnx().graph.node
    assert get_attributes(node)["__output_alias"] == b"scores"


def test_dynamic_dimension_takes_any_length():
    path = save_operators(
        Operator(RELU, [Tensor("x", (-1, 6, 7, 4))], [Tensor("y", (-1, 6, 7, 4))])
    )
    assert_close(nnparity.run(path, X)["y"], np.maximum(X, 0))


def test_buffer_after_the_flatbuffer_is_read():
    x, y = make_tensors("x", "y")
    model = describe_model([Operator(ADD, [x, make_constant("w", np.zeros(3, np.float32))], [y])])
    model[4][1] = {1: np.int64(1024), 2: np.int64(12)}
    content = serialize_model(model).ljust(1024, b"\0") + np.float32([1, 2, 3]).tobytes()
    assert nnparity.run(save_content(content), np.ones((2, 3), np.float32))["y"][1].tolist() == [
        2,
        3,
        4,
    ]
    assert "tensor 'w' has 12 bytes at offset 1024" in get_error_message(
        "info", save_content(content[:-1])
    )


@pytest.mark.parametrize(
    ("code", "op_type", "reason"),
    [
        ("MyOp", "MyOp", "it is a custom operator"),
        (WHILE, "WHILE", "the operator is not supported"),
        (9999, "BUILTIN_9999", "the operator is not supported"),
        (TRANSPOSE, "TRANSPOSE", "input 1 is not an int32 or int64 constant"),
    ],
)
def test_skipped_layer_is_named_and_keeps_its_declared_shape(code, op_type, reason):
    x, order, middle = Tensor("x", (5, 3)), Tensor("order", (2,), "int32"), Tensor("middle", (3, 5))
    path = save_operators(
        Operator(code, [x, order], [middle]), Operator(RELU, [middle], [Tensor("y", ())])
    )
    result = run_cli("info", path)
    assert f"skipped layer 'middle' ({op_type}): {reason}" in result.stderr
    assert "3x5" in result.stdout
    assert f"nnparity.skipped.{op_type} at middle" in get_error_message("run", path)


def test_custom_operator_runs_a_skipped_layer():
    path = save_operators(Operator("Twice", [Tensor("x", X.shape)], [Tensor("y", X.shape)]))
    with pytest.warns(Warning, match="skipped layer 'y'"):
        outputs = nnparity.run(path, X, operators={"nnparity.skipped::Twice": lambda _, x: 2 * x})
    assert_close(outputs["y"], 2 * X)


def test_comparison_steps_over_a_skipped_layer():
    x, middle, y = (Tensor(name, X.shape) for name in ("x", "middle", "y"))
    path = save_operators(Operator("MyOp", [x], [middle]), Operator(TANH, [middle], [y]))
    for output, status in (np.tanh(2 * X), 3), (X, 1):
        np.savez("dump.npz", middle=2 * X, y=output)
        run_cli("compare", path, *save_inputs({"x": X}), "--against", "dump.npz", status=status)


@pytest.mark.parametrize(
    ("code", "compiler"), [("ethos-u", "Vela"), ("edgetpu-custom-op", "the Edge TPU compiler")]
)
def test_compiled_file_asks_for_the_compilers_input(code, compiler):
    x, y = make_tensors("x", "y")
    message = get_error_message("info", save_operators(Operator(code, [x], [y])))
    assert f"use the .tflite file that {compiler} was given" in message


def test_every_truncation_is_an_error_or_changes_nothing():
    """Only the padding at the end may be lost."""
    content = CASES["depthwise_int8"].content
    expected = bytes(nnparity.Model(save_content(content)))
    for size in range(8, len(content)):
        path = save_content(content[:size])
        try:
            actual = bytes(nnparity.Model(path))
        except nnparity.MalformedError as error:
            actual = str(error)
        assert actual == expected if isinstance(actual, bytes) else "damaged or truncated" in actual


@pytest.mark.parametrize(
    ("operand", "message"),
    [
        (Tensor("w", (2, 3), data=np.float32([1])), "constant 'w' has 4 bytes"),
        (Tensor("w", (2**31 - 1,) * 4, data=np.float32([1])), "constant 'w' has 4 bytes"),
        (Tensor("w", (1,) * 17), "the limit"),
        (Tensor("w", (3,), "string"), "the type of input 'w' is not supported"),
        (Tensor("w", (3,), fields={10: 1}), "stored in an external file"),
        (Tensor("w", (3,), fields={2: 99}), "an index exceeds the length of a vector"),
        (make_constant("w", np.int8([1, 2, 3]), scales=[1, 2]), "has 2 scales"),
        (make_constant("w", np.int8([1]), scales=np.nan), "negative or not finite"),
        (make_constant("w", np.int8([1]), scales=1, zero_points=128), "zero point 128"),
        (None, "layer 'y' (ADD) lacks input 1"),
    ],
)
def test_invalid_operand_is_reported(operand, message):
    x, y = make_tensors("x", "y")
    assert message in get_error_message("info", save_operators(Operator(ADD, [x, operand], [y])))


def test_invalid_graph_is_reported():
    x, a, y = make_tensors("x", "a", "y")
    first, second = Operator(RELU, [x], [a]), Operator(RELU, [a], [y])
    for operators, message in [
        ([second, first], "tensor 'a' is undefined"),
        ([first, first, second], "tensor 'a' is defined twice"),
        ([Operator(RELU, [x], [y], fields={1: np.int32([7])})], "tensor index 7 is out of range"),
        ([Operator(144, [x], [])], "ASSIGN_VARIABLE has no output"),
        ([make_composite([x], [y], 0)], "nesting depth"),
    ]:
        assert message in get_error_message("info", save_operators(*operators))
    content = serialize_model(describe_model([first]) | {0: 4})
    assert "schema version is 4, expected 3" in get_error_message("info", save_content(content))


def test_sparse_index_outside_the_shape_is_reported():
    case = make_decoded_weights_case(DENSIFY, make_sparse_weights((1, 0, 2)), np.ones((3, 1, 1, 4)))
    assert "sparse tensor 'stored' is damaged" in get_error_message(
        "info", save_content(case.content)
    )


def test_small_file_cannot_expand_without_bound():
    x, a, y = make_tensors("x", "a", "y")
    subgraphs = [
        [make_composite([x], [a], i + 1), make_composite([a], [y], i + 1)] for i in range(30)
    ]
    content = serialize_model(describe_model(*subgraphs, [Operator(RELU, [x], [y])]))
    assert "too many offsets refer to the same data" in get_error_message(
        "info", save_content(content)
    )
    state = Tensor("state", (2**16, 2**15), fields={5: True})
    message = get_error_message("info", save_operators(Operator(ADD, [x, state], [y])))
    assert "the size of the expanded constants" in message

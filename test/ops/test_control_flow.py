"""Tests If, Loop, Scan, sequences and model-local functions against ONNX Runtime."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from support import (
    assert_all_close,
    assert_matches_ort,
    get_error_message,
    make_model,
    make_node,
    make_noise,
    run_compare,
    run_json_report,
    run_nnparity,
    run_ort,
    save_inputs,
    save_model,
)

X = {"x": make_noise(4, 3)}
TYPES = {"i": TensorProto.INT64, "go": TensorProto.BOOL, "again": TensorProto.BOOL}


def make_body(nodes, inputs, outputs, **weights):
    def make_value_infos(names):
        return [
            helper.make_tensor_value_info(
                n, TYPES.get(n, TensorProto.FLOAT), [] if n in TYPES else None
            )
            for n in names.split()
        ]

    constants = [numpy_helper.from_array(np.asarray(w), name) for name, w in weights.items()]
    return helper.make_graph(
        nodes, "body", make_value_infos(inputs), make_value_infos(outputs), constants
    )


def make_if(condition, output, then_node, else_node):
    return make_node(
        "If",
        condition,
        output,
        then_branch=make_body([then_node], "", then_node.output[0]),
        else_branch=make_body([else_node], "", else_node.output[0]),
    )


def get_output_info(model, name):
    nodes = run_json_report("info", save_model(model))["nodes"]
    return next(output for n in nodes for output in n["outputs"] if output["name"] == name)


@pytest.mark.parametrize("condition", [False, True])
def test_if_runs_the_chosen_branch_on_captured_values(condition):
    feed = X | {"c": np.array(condition)}
    if_node = make_if("c", "y", make_node("Concat", "r x", "a", axis=0), make_node("Neg", "r", "b"))
    model = make_model([make_node("Relu", "x", "r"), if_node], feed)
    assert_matches_ort(model, feed)
    assert get_output_info(model, "y")["dim_kinds"] == ["data", "fixed"]


def test_shape_condition_infers_shape_and_skips_other_branch():
    nodes = [
        make_node("Shape", "x", "s", start=1),
        make_node("Equal", "s one", "c"),
        make_if("c", "y", make_node("Squeeze", "x one", "a"), make_node("Identity", "x", "b")),
    ]
    model = make_model(nodes, X, {"one": np.int64([1])})
    assert_all_close(run_nnparity(model, X), {"y": X["x"]})
    assert get_output_info(model, "y")["shape"] == [4, 3]


@pytest.mark.parametrize(("trip_count", "stop"), [(5, 100), (100, 2), (1, 100)])
def test_loop_with_growing_state_and_scan_output(trip_count, stop):
    body_nodes = [
        make_node("Concat", "grown x", "longer", axis=0),
        make_node("Less", "i stop", "again"),
        make_node("Cast", "i", "f", to=TensorProto.FLOAT),
        make_node("Mul", "x f", "seen"),
    ]
    graph = make_body(body_nodes, "i go grown", "again longer seen", stop=np.int64(stop))
    model = make_model(
        [make_node("Loop", "n yes x", "last all", body=graph)],
        X,
        {"n": np.int64(trip_count), "yes": True},
    )
    assert_matches_ort(model, X)
    assert get_output_info(model, "last")["shape"] is None


def test_zero_trip_loop_returns_initial_state():
    graph = make_body(
        [make_node("Neg", "v", "w"), make_node("Identity", "go", "again")], "i go v", "again w"
    )
    model = make_model([make_node("Loop", ["n", "", "x"], "y", body=graph)], X, {"n": np.int64(0)})
    assert_all_close(run_nnparity(model, X), {"y": X["x"]})
    assert get_output_info(model, "y")["shape"] == [4, 3]


@pytest.mark.parametrize(
    ("input_direction", "output_direction", "axis"), [(0, 0, 0), (1, 0, 1), (0, 1, -1)]
)
def test_scan_follows_its_axes_and_directions(input_direction, output_direction, axis):
    body_nodes = [make_node("Add", "sum row", "next"), make_node("Mul", "next row", "seen")]
    scan = make_node(
        "Scan",
        "start x",
        "total all",
        body=make_body(body_nodes, "sum row", "next seen"),
        num_scan_inputs=1,
        scan_input_axes=[1],
        scan_input_directions=[input_direction],
        scan_output_directions=[output_direction],
        scan_output_axes=[axis],
    )
    model = make_model([scan], X, {"start": make_noise(4)})
    assert_matches_ort(model, X)
    assert get_output_info(model, "all")["shape"] == list(run_ort(model, X)["all"].shape)


@pytest.mark.parametrize("split", [None, np.int64(3), np.int64([1, 0, 3])])
def test_sequences_are_split_edited_and_joined(split):
    nodes = [
        make_node("SplitToSequence", "x" if split is None else "x split", "parts"),
        make_node("SequenceAt", "parts back", "last"),
        make_node("SequenceInsert", "parts last zero", "more"),
        make_node("SequenceErase", "more", "fewer"),
        make_node("SequenceLength", "more", "count"),
        make_node("ConcatFromSequence", "fewer", "y", axis=0),
        make_node("SequenceConstruct", "x x", "pair"),
        make_node("ConcatFromSequence", "pair", "stacked", axis=-1, new_axis=1),
    ]
    weights = {"back": np.int64(-1), "zero": np.int64(0)} | (
        {} if split is None else {"split": split}
    )
    assert_matches_ort(make_model(nodes, X, weights), X)


def test_sequence_is_rejected_as_tensor_input():
    nodes = [make_node("SequenceConstruct", "x", "s"), make_node("Shape", "s", "y")]
    model = make_model(nodes, X)
    assert "'s' is a sequence" in get_error_message("run", save_model(model), *save_inputs(X))


def test_sequence_map_iterates_sequences_and_passes_tensors_unsplit():
    body_nodes = [
        make_node("Mul", "a b", "p"),
        make_node("Add", "p c", "q"),
        make_node("Sub", "a x", "r"),
    ]
    nodes = [
        make_node("SplitToSequence", "x", "rows"),
        make_node(
            "SequenceMap", "rows rows x", "qs rs", body=make_body(body_nodes, "a b c", "q r")
        ),
        make_node("ConcatFromSequence", "qs", "y", axis=0),
        make_node("ConcatFromSequence", "rs", "z", axis=1),
    ]
    rows = np.split(X["x"], 4)
    expected = {
        "y": np.concatenate([row * row + X["x"] for row in rows], 0),
        "z": np.concatenate([row - X["x"] for row in rows], 1),
    }
    assert_all_close(run_nnparity(make_model(nodes, X), X), expected)


EMPTY_OPTIONAL = make_node(
    "Optional", "", "none", type=helper.make_tensor_type_proto(TensorProto.FLOAT, None)
)


def test_optionals_hold_a_tensor_a_sequence_or_nothing():
    nodes = [
        EMPTY_OPTIONAL,
        make_node("Identity", "none", "still_none"),
        make_node("Optional", "x", "some"),
        make_node("SequenceEmpty", "", "empty"),
        make_node("Optional", "empty", "list"),
        *(make_node("OptionalHasElement", n, f"has_{n}") for n in ("still_none", "some", "list")),
        make_node("OptionalGetElement", "some", "element"),
        make_node("Neg", "element", "y"),
    ]
    assert_matches_ort(make_model(nodes, X, opset=18), X)


def test_get_element_of_empty_optional_is_an_error():
    model = make_model([EMPTY_OPTIONAL, make_node("OptionalGetElement", "none", "y")], X)
    assert "has no element" in get_error_message("run", save_model(model), *save_inputs(X))


def make_model_with_functions(calls, *functions):
    model = make_model(calls, X, {"low": np.float32(-0.1)})
    model.functions.extend(functions)
    model.ir_version = 10
    for output in model.graph.output:
        output.type.tensor_type.elem_type = TensorProto.FLOAT
    return model


def make_function(name, inputs, nodes, **options):
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("local", 1)]
    return helper.make_function("local", name, inputs.split(), ["out"], nodes, opsets, **options)


def test_functions_take_attributes_defaults_and_optional_inputs():
    leaky_relu = make_node("LeakyRelu", "a", "leaked")
    leaky_relu.attribute.append(onnx.AttributeProto(name="alpha", ref_attr_name="slope", type=1))
    default = helper.make_attribute("slope", 0.5)
    inner = make_function(
        "Leak",
        "a b",
        [leaky_relu, make_node("Clip", "leaked b", "out")],
        attribute_protos=[default],
    )
    outer = make_function(
        "Twice", "a", [make_node("Leak", "a", "t", domain="local"), make_node("Add", "t t", "out")]
    )
    calls = [
        make_node("Leak", "x low", "given", domain="local", slope=0.25),
        make_node("Twice", "x", "nested", domain="local"),
    ]
    x = X["x"]
    expected = {
        "given": np.maximum(np.where(x < 0, x / 4, x), np.float32(-0.1)),
        "nested": 2 * np.where(x < 0, x / 2, x),
    }
    model = make_model_with_functions(calls, inner, outer)
    assert_all_close(run_nnparity(model, X), expected)
    assert get_output_info(model, "nested")["shape"] == [4, 3]
    assert run_compare(model, X, expected | {"given": x})["culprit"]["op"] == "Leak"


def test_recursive_function_is_rejected():
    recursive_function = make_function(
        "Again", "a", [make_node("Again", "a", "out", domain="local")]
    )
    model = make_model([make_node("Again", "x", "y", domain="local")], X)
    model.functions.append(recursive_function)
    assert "calls itself" in get_error_message("info", save_model(model))


def test_unknown_operators_in_both_branches_are_listed_at_once():
    if_node = make_if(
        "c",
        "y",
        make_node("Frob", "x", "a", domain="z"),
        make_node("Twiddle", "x", "b", domain="z"),
    )
    message = get_error_message("run", save_model(make_model([if_node], X | {"c": np.array(True)})))
    assert "Frob at a_node" in message
    assert "Twiddle at b_node" in message

"""Tests the reduction of an engine's rejection of the user's model."""

import numpy as np
import onnx
import pytest

import nnparity
from mock_runners import RecordingRunner, create_rejecting_runner, run_mock_engine
from support import assert_close, make_model, make_node, make_noise, run_ort

X = {"x": make_noise(1, 8, 6, 10)}


def make_chain(middle_nodes, weights=None, *, inputs=X, opset=17):
    """`middle_nodes` read a7 and write b0, with 8 other nodes on each side."""
    nodes = [make_node("Tanh", f"a{i - 1}" if i else "x", f"a{i}") for i in range(8)]
    nodes += [*middle_nodes, *(make_node("Neg", f"b{i}", f"b{i + 1}") for i in range(8))]
    return make_model(nodes, inputs, weights, opset=opset)


def get_rejection_message(model, runner):
    with pytest.raises(nnparity.CallbackError) as error:
        nnparity.compare(model, X, runner=runner)
    return str(error.value)


def has_operator(model, op):
    return any(node.op_type == op for node in model.graph.node)


def test_compare_names_rejected_node_and_rewrite():
    model = make_chain([make_node("DepthToSpace", "a7", "b0", blocksize=2, mode="CRD")])
    message = get_rejection_message(model, run_mock_engine)
    assert "has 1 node: b0_node (DepthToSpace)" in message
    assert "rewrites: depth-to-space-other-mode" in message


def test_node_without_rewrite_is_cut_off():
    runner = create_rejecting_runner(lambda model: has_operator(model, "Sin"))
    message = get_rejection_message(make_chain([make_node("Sin", "a7", "b0")]), runner)
    assert "a cut (convert --end): a7\n" in message
    assert runner.run_count < 12


def test_rejected_sequence_is_smallest_part():
    runner = create_rejecting_runner(lambda m: has_operator(m, "Sin") and has_operator(m, "Cos"))
    nodes = [make_node("Sin", "a7", "s"), make_node("Abs", "s", "t"), make_node("Cos", "t", "b0")]
    message = get_rejection_message(make_chain(nodes), runner)
    assert "has 3 nodes: s_node (Sin), t_node (Abs), b0_node (Cos)." in message


def test_dynamic_shape_is_fixed():
    def is_dynamic(model):
        return any(dim.dim_param for dim in model.graph.input[0].type.tensor_type.shape.dim)

    model = make_chain([make_node("Relu", "a7", "b0")], inputs={"x": [1, 8, "h", "w"]})
    message = get_rejection_message(model, create_rejecting_runner(is_dynamic))
    assert "fixed shapes (convert --shape): x=1x8x6x10" in message


def test_opset_is_lowered():
    runner = create_rejecting_runner(lambda model: model.opset_import[0].version > 15)
    model = make_chain([make_node("Gelu", "a7", "b0")], opset=20)
    assert "opset 15 (convert --opset)" in get_rejection_message(model, runner)


def test_broken_runner_is_not_bisected():
    runner = create_rejecting_runner(lambda model: True)
    message = get_rejection_message(make_chain([make_node("Relu", "a7", "b0")]), runner)
    assert "smallest part" not in message
    assert runner.run_count == 3


def test_probe_saves_model_with_every_rejection_rewritten():
    nodes = [
        make_node("Gather", "a7 rows", "rolled", axis=2),
        make_node("Softmax", "rolled", "b0", axis=1),
    ]
    model = make_chain(nodes, {"rows": np.roll(np.arange(6), 1)})
    rejection = nnparity.probe(
        model, runner=run_mock_engine, output_directory="out"
    ).model_rejection
    assert len(rejection.rewrites) == 2
    accepted = onnx.load(rejection.accepted_model).SerializeToString()
    assert_close(*run_mock_engine(accepted, X), run_ort(model, X)["b8"])


def test_runner_may_answer_with_converted_model():
    def convert_with_fault(model_bytes, _):
        model = onnx.load_from_string(model_bytes)
        for node in model.graph.node:
            node.op_type = "Cos" if node.op_type == "Sin" else node.op_type
        return model

    model = make_chain([make_node("Sin", "a7", "b0")])
    assert nnparity.compare(model, X, runner=convert_with_fault).culprit.node == "b0_node"
    report = nnparity.probe(runner=convert_with_fault, only=["Sin", "Abs"])
    assert [finding.op for finding in report.findings] == ["Sin"]
    assert nnparity.compare(model, X, runner=RecordingRunner()).verdict == "match"

"""Tests input fixes, removed inputs and rewrite preconditions through the Python package."""

import numpy as np
import onnx

import nnparity
from support import assert_all_close, make_model, make_node, make_noise, run_ort

X = make_noise(1, 3, 12, 12)
BGR = {"x": X[:, ::-1].copy()}


def test_input_fix_is_confirmed_and_applied_once():
    model = make_model([make_node("Conv", "x w", "y")], {"x": X}, {"w": make_noise(8, 3, 3, 3)})
    report = nnparity.compare(model, X, against=run_ort(model, BGR))
    fixed = nnparity.convert(model, fix=report).model
    confirmation = nnparity.compare(fixed, X, against=run_ort(fixed.to_onnx(), BGR))
    assert confirmation.ok
    assert "The fix of the input 'x' works" in str(confirmation)
    as_given = nnparity.compare(fixed, X, against=run_ort(fixed.to_onnx(), {"x": X}))
    assert as_given.ok
    assert "without the transform" in as_given.warnings[0]
    twice = nnparity.convert(fixed, fix=report).model
    assert_all_close(run_ort(twice.to_onnx(), BGR), run_ort(model, {"x": X}))


def test_removed_input_is_reported():
    nodes = [make_node("Neg", "gain", "negated"), make_node("Mul", "x negated", "y")]
    model = make_model(nodes, {"x": X}, {"gain": np.float32([2])})
    model.graph.input.append(onnx.helper.make_tensor_value_info("gain", 1, [1]))
    result = nnparity.convert(model, fold=True)
    assert result.removed_inputs == ["gain"]
    assert "'gain' is no longer an input" in str(result)


def test_rewrite_is_skipped_after_a_logarithm():
    nodes = [
        make_node("Log", "x", "t"),
        make_node("Resize", ["t", "", "scales"], "y", mode="cubic"),
    ]
    model = make_model(nodes, {"x": X}, {"scales": np.float32([1, 1, 2.5, 2.5])})
    assert "its input can be Inf or NaN" in str(nnparity.convert(model, target="hailo"))

"""Tests the verdict of `convert --approximate`."""

from pathlib import Path

import numpy as np
import pytest

from support import make_model, make_node, run_cli, run_json_report, save_model

PROFILE = """format = 1
name = nearest-only
[linear]
severity = error
kind = unsupported
operators = Resize
when = mode == linear
message = it is linear
rewrites = resize-nearest-approximation
evidence = synthetic
"""


@pytest.mark.parametrize(
    ("mode", "verdict"), [("linear", "approximate"), ("nearest", "equivalent")]
)
def test_only_changed_outputs_are_approximate(mode, verdict):
    Path("mine.profile").write_text(PROFILE)
    nodes = [make_node("Resize", ["x", "", "s"], "y", mode=mode), make_node("Relu", "x", "z")]
    path = save_model(make_model(nodes, {"x": [1, 2, 6, 6]}, {"s": np.float32([1, 1, 2, 2])}))
    command = ["convert", path, "-o", "out.onnx", "--target", "mine.profile", "--approximate"]
    report = run_json_report(*command)
    assert report["verdict"] == verdict
    assert [output["verdict"] for output in report["outputs"]] == [verdict, "equivalent"]
    assert f"\n{verdict.capitalize()}" in run_cli(*command).stdout

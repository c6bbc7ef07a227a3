"""Tests `nnparity info` on models and dumps."""

import numpy as np
import onnx
import pytest

from lane_network import LAYERS, MODEL, make_target_dump
from support import CASES, make_model, make_node, run_cli, run_json_report, save_model, save_tensors


def test_nodes_are_listed_with_the_shapes_of_a_real_run():
    nodes, tensors = run_json_report("info", save_model(MODEL))["nodes"], make_target_dump()
    for actual, expected in zip(nodes, MODEL.graph.node, strict=True):
        (output,) = actual["outputs"]
        assert (actual["node"], actual["op"], output["name"]) == (
            expected.name,
            expected.op_type,
            expected.output[0],
        )
        assert output["shape"] == list(tensors[output["name"]].shape)


def test_text_is_summary_without_all_option():
    short, full = (run_cli("info", save_model(MODEL), *more).stdout for more in ([], ["--all"]))
    for phrase in ("opset 17", "7 nodes", "image", "1x3x12x20", "1x8x12x20", "2 Conv"):
        assert phrase in short
    assert LAYERS[0] not in short
    assert all(name in full for name in LAYERS)


def test_fixed_input_and_data_dimensions_are_distinguished():
    batched = run_json_report("info", CASES / "squeeze_heads.onnx")["outputs"][0]
    detections = run_json_report("info", CASES / "tile_insseg.onnx")["outputs"][0]
    assert (batched["shape"], batched["dim_names"][0]) == ([None, 16, 16], "batch_size")
    assert batched["dim_kinds"] == ["input", "fixed", "fixed"]
    assert detections["dim_kinds"] == ["fixed", "data", "fixed"]


def test_shape_option_resolves_dependent_dimensions():
    report = run_json_report("info", CASES / "squeeze_heads.onnx", "--shape", "5x1x64x64")
    assert [output["shape"] for output in report["outputs"]] == [[5, 16, 16], [5, 8, 16], [5, 5]]


def test_all_resa_shift_aggregates_are_detected():
    path = CASES / "resa_small_opset11.onnx"
    rolls = [n for n in onnx.load(path).graph.node if n.name.startswith("/resa/Gather")]
    assert run_json_report("info", path)["shift_aggregates"] == len(rolls) > 0


def test_unsupported_model_is_described():
    model = make_model(
        [make_node("Relu", "x", "a"), make_node("Frobnicate", "a", "y")], {"x": [2, 3]}
    )
    supported, unknown = run_json_report("info", save_model(model))["nodes"]
    assert supported["problem"] is None
    assert "not supported" in unknown["problem"]


@pytest.mark.parametrize("path", ["dump.npz", "dump"])
def test_a_dump_is_listed_with_its_ranges(path):
    tensors = {"scores": np.float32([[1, np.nan, 4], [-2, np.inf, 5]]), "ids": np.int64([3, 9])}
    listed = {t["name"]: t for t in run_json_report("info", save_tensors(tensors, path))["tensors"]}
    keys = ("dtype", "shape", "min", "max", "mean", "nan", "inf")
    assert {name: [metrics[key] for key in keys] for name, metrics in listed.items()} == {
        "scores": ["float32", [2, 3], -2, 5, 2, 1, 1],
        "ids": ["int64", [2], 3, 9, 6, 0, 0],
    }

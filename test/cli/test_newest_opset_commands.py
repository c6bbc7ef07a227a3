"""Tests the commands on models of the newest opset, which ONNX Runtime cannot load."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from onnx.reference import ReferenceEvaluator

from support import (
    assert_all_close,
    assert_close,
    get_relative_error,
    load_tensors,
    make_model,
    make_node,
    make_noise,
    run_cli,
    run_compare,
    run_json_report,
    save_inputs,
    save_model,
)

FEED = {"x": make_noise(1, 3, 6, 8)}


def make_default_model(nodes, weights=None):
    """Uses the defaults of `helper.make_model`. The nodes read "c", of shape 1x4x6x8."""
    weights = {"w": make_noise(4, 3, 3, 3) / 5} | (weights or {})
    nodes = [make_node("Conv", "x w", "c", pads=[1] * 4), *nodes]
    graph = make_model(nodes, FEED, weights, opset=onnx.defs.onnx_opset_version()).graph
    return helper.make_model(graph)


def run_reference(model, feed=FEED):
    """Returns the outputs of every node."""
    tensors = ReferenceEvaluator(model).run(None, feed, intermediate=True)
    return {name: tensors[name] for n in model.graph.node for name in n.output}


def load_checked(path):
    model = onnx.load(path)
    onnx.checker.check_model(model, full_check=True)
    assert helper.make_opsetid("", onnx.defs.onnx_opset_version()) in model.opset_import
    assert model.ir_version == onnx.IR_VERSION
    return model


def get_proven_causes(result):
    return [
        (f["cause"]["kind"], f["culprit"]["output"])
        for f in result["findings"]
        if f["cause"]["proven"]
    ]


def make_upscaler(coordinates):
    nodes = [
        make_node(
            "Resize",
            ["c", "", "scales"],
            "r",
            mode="linear",
            coordinate_transformation_mode=coordinates,
        ),
        make_node("Sin", "r", "s"),
        make_node("SwiGLU", "r s", "y"),
    ]
    return make_default_model(nodes, {"scales": np.float32([1, 1, 2, 2])})


def test_a_wrong_resize_is_proven_fixed_and_reduced():
    model = make_upscaler("half_pixel")
    expected = run_reference(model)
    assert run_compare(model, FEED, expected)["verdict"] == "match"
    result = run_compare(model, FEED, run_reference(make_upscaler("align_corners")))
    assert get_proven_causes(result) == [("resize.coordinates", "r")]

    arguments = ["model.onnx", *save_inputs(FEED), "--against", "dump.npz"]
    run_cli("compare", *arguments, "--json", "report.json", status=1)
    run_cli("convert", "model.onnx", "--fix", "report.json", "-o", "fixed.onnx")
    fixed = load_checked("fixed.onnx")
    assert "Resize" not in [n.op_type for n in fixed.graph.node]
    assert_close(run_reference(fixed)["y"], expected["y"])

    run_cli("reduce", *arguments, "-o", "bug")
    reduced = load_checked("bug/model.onnx")
    assert [n.op_type for n in reduced.graph.node] == ["Resize"]
    outputs = run_reference(reduced, load_tensors("bug/input.npz"))
    ((name, actual),) = load_tensors("bug/expected.npz").items()
    assert_close(actual, outputs[name])


def test_check_analyzes_every_node():
    result = run_json_report("check", save_model(make_upscaler("half_pixel")), "--target", "hailo8")
    rules = {f["op"]: f["rule"] for f in result["findings"] if f["op"]}
    assert rules == {
        "Conv": "conv-kernel-shape",
        "Sin": "refused-operator",
        "SwiGLU": "unknown-operator",
    }
    assert result["warnings"] == []


GEMM_WEIGHTS = {"m": make_noise(8, 5) / 3, "b": make_noise(5)}
# The nodes, their weights, and whether they need no Transpose in channels-last layout.
GRAPHS = {
    "elementwise": (
        [make_node("Abs", "c", "a"), make_node("Log1p", "a", "l"), make_node("Expm1", "l", "y")],
        {},
        True,
    ),
    "gated": (
        [
            make_node("Sin", "c", "s"),
            make_node("SwiGLU", "c s", "g"),
            make_node("GeGLU", "g k", "y"),
        ],
        {"k": make_noise(1, 4, 6, 8)},
        True,
    ),
    "log_cum_sum_exp": ([make_node("LogCumSumExp", "c", "y", axis=1)], {}, True),
    "space_to_depth": ([make_node("SpaceToDepth", "c", "y", blocksize=2, mode="CRD")], {}, True),
    "epsilon": ([make_node("MeanVarianceNormalization", "c", "y", epsilon=0.5)], {}, True),
    "scatter_mean": (
        [make_node("ScatterElements", "c i c", "y", axis=1, reduction="mean")],
        {"i": np.ones((1, 4, 6, 8), np.int64)},
        True,
    ),
    "gemm": ([make_node("Gemm", "c m b", "y")], GEMM_WEIGHTS, False),
    **{
        # In channels-last layout, "t" keeps its last axis and the other axes are permuted.
        f"gemm_{name}": (
            [
                make_node("Transpose", "c", "t", perm=[0, 3, 2, 1]),
                make_node("Gemm", "t m b", "g", **attributes),
                make_node("Transpose", "g", "y", perm=[0, 3, 2, 1]),
            ],
            {"m": make_noise(k, 5) / 3, "b": make_noise(*bias_shape)},
            False,
        )
        for name, attributes, k, bias_shape in [
            ("permuted", {}, 4, (5,)),
            ("trans_a", {"transA": 1}, 6, (5,)),
            ("row_bias", {}, 4, (6, 5)),
        ]
    },
}


@pytest.mark.parametrize("name", GRAPHS)
def test_layout_translation_keeps_the_values(name):
    nodes, weights, needs_no_transpose = GRAPHS[name]
    model = make_default_model(nodes, weights)
    run_cli("convert", save_model(model), "--layout", "nhwc", "-o", "nhwc.onnx")
    translated = load_checked("nhwc.onnx")
    actual = run_reference(translated, {"x": FEED["x"].transpose(0, 2, 3, 1)})["y"]
    assert_close(actual, run_reference(model)["y"].transpose(0, 2, 3, 1))
    assert not needs_no_transpose or "Transpose" not in [n.op_type for n in translated.graph.node]


def test_layout_translation_moves_the_axis_of_pack_and_unpack():
    nodes = [
        make_node("Greater", "c zero", "g"),
        make_node("Cast", "g", "codes", to=TensorProto.UINT8),
        make_node("Pack", "codes", "words", bits=3),
        make_node("Unpack", "words count", "y", bits=2),
    ]
    model = make_default_model(nodes, {"zero": np.float32(0), "count": np.array(12)})
    run_cli("convert", save_model(model), "--layout", "nhwc", "-o", "nhwc.onnx")
    translated = load_checked("nhwc.onnx")
    actual = run_reference(translated, {"x": FEED["x"].transpose(0, 2, 3, 1)})["y"]
    assert_close(actual, run_reference(model)["y"].transpose(0, 2, 3, 1))
    assert "Transpose" not in [n.op_type for n in translated.graph.node]


@pytest.mark.parametrize("target", ["int8", "int16"])
@pytest.mark.parametrize("name", GRAPHS)
def test_a_qdq_model_approximates_its_source(name, target):
    model = make_default_model(*GRAPHS[name][:2])
    np.save("calibration.npy", FEED["x"])
    options = ["--calib", "calibration.npy", "--target", target, "--qdq", "qdq.onnx"]
    run_cli("quantize", save_model(model), *options)
    actual = run_reference(load_checked("qdq.onnx"))["y"]
    limit = {"int8": 0.05, "int16": 0.05 / 256}[target]
    assert 0 < get_relative_error(actual, run_reference(model)["y"]) < limit


SPACE_TO_DEPTH = {
    m: [make_node("SpaceToDepth", "c", "y", blocksize=2, mode=m)] for m in ("DCR", "CRD")
}
GEMM = [make_node("Gemm", "c m b", "y")]
# The model's nodes, the target's nodes and changed weights, and the cause.
FAULTS = {
    "crd": (SPACE_TO_DEPTH["CRD"], SPACE_TO_DEPTH["DCR"], {}, "depth_to_space.mode"),
    "dcr": (SPACE_TO_DEPTH["DCR"], SPACE_TO_DEPTH["CRD"], {}, "depth_to_space.mode"),
    "gemm_bias": (GEMM, GEMM, {"b": make_noise(5, seed=1)}, "conv.bias"),
    "gemm_scales": (
        GEMM,
        GEMM,
        {"m": GEMM_WEIGHTS["m"] * np.float32([1, 2, 1, 3, 1])},
        "conv.weights",
    ),
    **{
        op_type: (
            [make_node("Sin", "c", "s"), make_node(op_type, "c s", "y")],
            [make_node("Sin", "c", "s"), make_node(op_type, "s c", "y")],
            {},
            "elementwise.order",
        )
        for op_type in ("SwiGLU", "GeGLU")
    },
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_in_a_new_operator_form_is_proven(name):
    nodes, target_nodes, target_weights, cause = FAULTS[name]
    weights = GEMM_WEIGHTS if target_weights else {}
    dump = run_reference(make_default_model(target_nodes, weights | target_weights))
    result = run_compare(make_default_model(nodes, weights), FEED, dump)
    assert get_proven_causes(result) == [(cause, "y")]


def test_folding_keeps_packed_weights():
    blocks = np.zeros((6, 34), np.uint8)
    blocks[:, 1], blocks[:, 2:] = 0x20, np.arange(32)
    nodes = [
        make_node("DequantizePacked", "blocks", "m", format="gguf:q8_0", shape=[1, 192]),
        make_node("Flatten", "c", "f"),
        make_node("Gemm", "f m", "y", transB=1),
    ]
    model = make_default_model(nodes, {"blocks": blocks.ravel()})
    run_cli("convert", save_model(model), "--fold", "-o", "folded.onnx")
    folded = load_checked("folded.onnx")
    assert "DequantizePacked" in [n.op_type for n in folded.graph.node]
    assert_close(run_reference(folded)["y"], run_reference(model)["y"])


def test_a_reproducer_of_pack_has_valid_codes():
    feed = {"x": np.uint8([[0, 1, 2, 0, 1], [2, 2, 1, 0, 0]])}
    model = make_model([make_node("Pack", "x", "y", radix=3, group_size=5)], feed, opset=29)
    np.savez("dump.npz", y=np.zeros((2, 1), np.uint8))
    run_cli("reduce", save_model(model), *save_inputs(feed), "--against=dump.npz", "-o", "bug")
    outputs = run_reference(load_checked("bug/model.onnx"), load_tensors("bug/input.npz"))
    assert_all_close(load_tensors("bug/expected.npz"), outputs)

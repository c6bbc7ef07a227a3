"""Tests info(), run(), check(), convert(), reduce() and quantize()."""

import gc
import json
import pickle
import re
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest

import nnparity
import support
from small_net import (
    X,
    assert_resize_fault_proven,
    make_correct_dump,
    make_faulty_dump,
    make_network,
    make_samples,
)
from support import (
    CASES,
    assert_all_close,
    assert_close,
    get_relative_error,
    make_single_node_model,
    run_ort,
)

DYNAMIC = ("batch", 3, "height", "width")
WIDE_RANGE_MODEL = CASES / "unpool_seg_wide_range.onnx"
SCENES = CASES / "unpool_scenes"


def test_info():
    path = support.save_model(make_network(shape=DYNAMIC))
    assert nnparity.info(path).to_dict() == support.run_json_report("info", path)
    assert nnparity.info(path, shape=(2, 3, 4, 5)).outputs[0].shape == [2, 2, 8, 10]
    nhwc_result = nnparity.info(path, shape={"x": (2, 3, 4, 5)}, layout="NHWC")
    assert nhwc_result.to_dict() == support.run_json_report(
        "info", path, "--shape", "2x3x4x5", "--layout", "nhwc"
    )
    for dump in ({"x": X}, support.save_tensors({"x": X}, "dump.npz")):
        assert nnparity.info(dump).tensors[0].max == pytest.approx(X.max())


def test_run():
    result = pickle.loads(pickle.dumps(nnparity.run(make_network(), X, layers=True, repeat=3)))
    assert_all_close(dict(result), run_ort(make_network(), {"x": X}))
    assert_all_close(result.layers, make_correct_dump())
    assert len(result.seconds) == 3
    result.save("y.npz")
    np.testing.assert_array_equal(np.load("y.npz")["y"], result["y"])


def test_run_generates_inputs_from_seed():
    first, again, other = (
        nnparity.run(make_network(), seed=seed).inputs["x"] for seed in (1, 1, 2)
    )
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize("x", [X, X.transpose(0, 2, 3, 1)])
def test_run_channels_last(x):
    result = nnparity.run(make_network(), x, layout="nhwc", layers=True)
    expected = {name: y.transpose(0, 2, 3, 1) for name, y in make_correct_dump().items()}
    assert_all_close(result.layers, expected)
    assert_close(result["y"], expected["y"])


def test_check():
    path = CASES / "tile_insseg.onnx"
    result = nnparity.check(path, "tidl-10", deny="Conv")
    expected = support.run_cli(
        "check", path, "--target", "tidl-10", "--deny", "Conv", "--json", "-", status=None
    )
    assert (result.json, result.ok) == (expected.stdout, expected.returncode == 0)
    assert "tidl-10" in nnparity.targets()
    Path("mine.profile").write_text(nnparity.profile_text("tidl-10"))
    rules = [
        finding.rule for finding in nnparity.check(path, "mine.profile", deny=["Conv"]).findings
    ]
    assert rules == [finding.rule for finding in result.findings] != []


def test_convert_cuts_and_the_models_outlive_the_report():
    result = nnparity.convert(
        make_network(shape=DYNAMIC), shape=X.shape, fold=True, end="relu", remainder=True
    )
    assert (result.verdict, result.ok) == ("equivalent", True)
    head, tail = result.model, pickle.loads(pickle.dumps(result)).remainder
    del result
    gc.collect()
    head.save("head.onnx")
    middle = run_ort("head.onnx", {"x": X})
    assert_close(middle["relu"], make_correct_dump()["relu"])
    assert_close(run_ort(tail.to_onnx(), middle)["y"], make_correct_dump()["y"])


def test_convert_expose_start_and_layout_options():
    assert nnparity.convert(make_network(), expose=["relu"]).model.outputs == ["y", "relu"]
    assert set(nnparity.convert(make_network(), expose=True).model.outputs) == set(
        make_correct_dump()
    )
    assert nnparity.convert(make_network(), start="up").model.inputs == ["up"]
    nhwc_result = nnparity.convert(make_network(), X, layout="nhwc").model.to_onnx()
    y = run_ort(nhwc_result, {"x": X.transpose(0, 2, 3, 1)})["y"]
    assert_close(y.transpose(0, 3, 1, 2), make_correct_dump()["y"])


def test_convert_for_a_target():
    path = CASES / "resa_small_opset13.onnx"
    support.run_cli("convert", path, "--target", "tidl", "-o", "expected.onnx", status=None)
    assert bytes(nnparity.convert(path, target="tidl").model) == Path("expected.onnx").read_bytes()


def test_convert_fixes_what_a_report_has_proven():
    report = nnparity.compare(make_network(), X, make_faulty_dump())
    report.save("report.json")
    for fix in (report, "report.json"):
        fixed = nnparity.convert(make_network(), fix=fix).model
        assert "Resize" not in [node.op_type for node in fixed.nodes]
        assert_close(run_ort(fixed.to_onnx(), {"x": X})["y"], make_correct_dump()["y"])
    with pytest.raises(nnparity.InvalidArgumentError, match=r"^fix=: .*another model"):
        nnparity.convert(make_single_node_model("Neg", {"x": X}), fix=report)


def test_unchecked_model_is_not_returned():
    model = make_single_node_model("Mystery", {"x": X}, domain="mine")
    result = nnparity.convert(model, fold=True)
    assert (result.verdict, result.ok) == ("unchecked", False)
    with pytest.raises(nnparity.NotEquivalentError, match="unchecked=True"):
        result.model.save("out.onnx")
    assert nnparity.convert(model, fold=True, unchecked=True).model.outputs == ["y"]


def test_model_is_never_saved_over_its_source():
    path = support.save_model(make_network())
    with pytest.raises(nnparity.InvalidArgumentError, match=path):
        nnparity.convert(path, end="relu", fold=True).model.save(path)
    assert onnx.load(path) == make_network()


def test_reduce():
    result = nnparity.reduce(make_network(), X, make_faulty_dump(), folder="bug")
    assert_resize_fault_proven(result)
    assert (result.confirmed, result.confirmed_by) == (True, "replay")
    assert [node.op_type for node in result.model.nodes] == ["Resize"]
    actual = run_ort("bug/model.onnx", dict(np.load("bug/input.npz")))
    assert_all_close(actual, dict(np.load("bug/expected.npz")))
    with pytest.raises(nnparity.FileError, match="expected a new or empty directory"):
        nnparity.reduce(make_network(), X, make_faulty_dump(), folder="bug")


def test_quantize_explains_and_repairs():
    Path("scenes").mkdir()
    for path in sorted(SCENES.iterdir())[:6]:
        shutil.copy(path, "scenes")
    result = nnparity.quantize(
        WIDE_RANGE_MODEL, "scenes", std=255, backend="tidl", repair=True, qdq=True, script="tidl"
    )
    result = pickle.loads(pickle.dumps(result))
    assert (result.verdict, result.cause.kind) == ("diverged", "quant.shared_scale")
    assert (result.ok, result.remainder) == (True, None)
    feed = nnparity.run(WIDE_RANGE_MODEL, next(SCENES.iterdir()), std=255).inputs
    expected = run_ort(WIDE_RANGE_MODEL, feed)["logits"]
    assert_close(run_ort(result.model.to_onnx(), feed)["logits"], expected)
    assert 0 < get_relative_error(run_ort(result.qdq.to_onnx(), feed)["logits"], expected) < 0.1
    assert json.loads(result.script)["tensor_bits"] == 8


def test_quantize_sqnr_matches_qdq_model():
    result = nnparity.quantize(
        make_network(), make_samples(8), backend="int8", inputs=X, qdq=True, percentile=99
    )
    error = get_relative_error(
        run_ort(result.qdq.to_onnx(), {"x": X})["y"], make_correct_dump()["y"]
    )
    assert result.outputs[0].sqnr_db == pytest.approx(-20 * np.log10(error), abs=0.2)
    with pytest.raises(nnparity.InvalidArgumentError, match="repair=True"):
        _ = result.model


def test_qdq_export_failure_preserves_report():
    with pytest.warns(nnparity.ParityWarning, match="there is no qdq"):
        result = nnparity.quantize(make_network(), X, backend="fp16", qdq=True)
    assert result.verdict == "noise"
    with pytest.raises(nnparity.UnsupportedError):
        _ = result.qdq


def test_hailo_script_names_the_layers_of_the_hn_file():
    layers = {"net/conv7": {"type": "conv", "original_names": ["conv_node", "relu_node"]}}
    Path("net.hn").write_text(json.dumps({"name": "net", "layers": layers}))
    wide = {"backend": "hailo", "repair": True, "goal_db": 60, "max_16bit": 1, "script": "hailo"}
    with pytest.warns(nnparity.ParityWarning, match="lack Hailo's layer names"):
        script = nnparity.quantize(make_network(), make_samples(3), hn="net.hn", **wide).script
    assert re.search(r"^quantization_param\(.*conv7", script, re.M)


def test_quantize_accepts_statistics_instead_of_samples():
    statistics = nnparity.calibrate(make_network(), make_samples(8))
    statistics.save("saved.npz")
    expected = nnparity.quantize(make_network(), make_samples(8), backend="int8", inputs=X).outputs
    for source in (statistics, "saved.npz", [statistics]):
        assert (
            nnparity.quantize(make_network(), backend="int8", inputs=X, statistics=source).outputs
            == expected
        )


@pytest.mark.parametrize(
    ("arguments", "expected_text"),
    [
        ({"calib": None}, "requires representative input data"),
        ({"calib": None, "inputs": X}, "requires calibration"),
        ({"goal_db": 30}, "only for repair"),
        ({"repair": True, "goal_agreement": 99}, "goal_agreement= must be in"),
        ({"repair": True, "backend": "tidl", "script": "hailo"}, "conflicts with"),
        ({"repair": True, "hn": "model.hn"}, "hn= is only for"),
        ({"backend": "fp16", "calibration": "mse"}, "only for a backend with ranges"),
        ({"calibration": "best"}, "minmax"),
        ({"backend": "int7"}, "int7"),
    ],
)
def test_quantize_rejects_invalid_arguments(arguments, expected_text):
    with pytest.raises(nnparity.InvalidArgumentError, match=expected_text):
        nnparity.quantize(
            make_network(), **{"calib": make_samples(2), "backend": "int8"} | arguments
        )


def test_calibration_takes_samples_in_any_form():
    inputs = make_samples(4)
    layers = np.concatenate([make_correct_dump(x)["conv"] for x in inputs])
    np.save("stack.npy", np.concatenate(inputs))
    np.savez("stack.npz", x=np.stack(inputs))
    support.save_tensors(dict(zip("abcd", inputs, strict=True)), "samples")
    model = nnparity.Model(make_network(shape=("batch", 3, 8, 8)))
    halves = [nnparity.calibrate(model, half) for half in (inputs[:2], inputs[2:])]
    forms = [inputs, iter(inputs), np.concatenate(inputs), "stack.npy", "stack.npz", "samples"]
    for statistics in [
        *(nnparity.calibrate(model, form) for form in forms),
        pickle.loads(pickle.dumps(halves[0])).merge(halves[1]),
    ]:
        tensor_statistics = statistics.describe("conv")
        assert tensor_statistics.sample_count == 4
        assert tensor_statistics.highest == pytest.approx(layers.max(), rel=1e-5)
        np.testing.assert_allclose(
            tensor_statistics.channel_lowest, layers.min((0, 2, 3)), rtol=1e-5
        )
    assert halves[0].describe("conv").sample_count == 2
    assert len(nnparity.calibrate(model, inputs, axis=-1).describe("up").channel_lowest) == 16
    Path("samples/labels.txt").write_text("cat")
    with pytest.warns(nnparity.ParityWarning, match="skipped 1 of its 5"):
        assert set(nnparity.calibrate(model, "samples").names) == {"x", *make_correct_dump()}

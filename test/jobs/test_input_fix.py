"""Tests `compare` on a model that compensates for an input fault."""

import json
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

from support import (
    assert_all_close,
    get_error_message,
    make_model,
    make_node,
    make_noise,
    run_cli,
    run_compare,
    run_ort,
    save_model,
)

X = np.abs(make_noise(1, 3, 12, 12)) / 3
FEED = {"x": X}
MEAN = np.float32([0.485, 0.456, 0.406]).reshape(3, 1, 1)
STD = np.float32([0.229, 0.224, 0.225]).reshape(3, 1, 1)
TRANSFORMS = {
    "bgr": lambda x: x[:, ::-1],
    "scale": lambda x: x * 255,
    "imagenet": lambda x: (x - MEAN) / STD,
    "fitted": lambda x: x[:, ::-1] * np.float32(1.7) - MEAN,
    "layout": lambda x: x.transpose(0, 2, 3, 1).reshape(x.shape),
    "height_width": lambda x: x.transpose(0, 1, 3, 2),
}
parametrize_transforms = pytest.mark.parametrize("name", TRANSFORMS)


def make_network():
    nodes = [
        make_node("Conv", "x w1", "c"),
        make_node("Relu", "c", "r"),
        make_node("Conv", "r w2", "y", pads=[0, 0, 2, 2]),
    ]
    return make_model(nodes, FEED, {"w1": make_noise(8, 3, 3, 3), "w2": make_noise(4, 8, 3, 3)})


def transform_input(name, x=X):
    return {"x": np.ascontiguousarray(TRANSFORMS[name](x))}


def fix_model(source, target_feed, result):
    report = run_compare(source, FEED, run_ort(source, target_feed, all_tensors=True))
    assert report["cause"]["kind"].startswith("input.")
    Path("report.json").write_text(json.dumps(report))
    run_cli("convert", source, "--fix", "report.json", "-o", result)
    return report


def make_fixed_model(name):
    fix_model(save_model(make_network()), transform_input(name), "fixed.onnx")
    return "fixed.onnx"


def assert_computes_original(path, target_feed):
    assert_all_close(run_ort(path, target_feed), run_ort(make_network(), FEED), relative=1e-3)


@parametrize_transforms
@pytest.mark.parametrize("dumped_input", ["none", "original", "transformed"])
def test_fix_is_confirmed(name, dumped_input):
    fixed = make_fixed_model(name)
    inputs = {"none": {}, "original": FEED, "transformed": transform_input(name)}[dumped_input]
    report = run_compare(
        fixed, FEED, inputs | run_ort(fixed, transform_input(name), all_tensors=True)
    )
    assert report["verdict"] == "match"
    assert [(fix["input"], fix["verified"]) for fix in report["input_fixes"]] == [("x", True)]
    text = run_cli("compare", fixed, "-i", "input0.npy", "--against", "dump.npz").stdout
    assert "The fix of the input 'x' works" in text


@parametrize_transforms
@pytest.mark.parametrize("inputs", [{}, FEED], ids=["layers", "layers_and_input"])
def test_target_without_the_transform_matches_with_a_warning(name, inputs):
    fixed = make_fixed_model(name)
    report = run_compare(fixed, FEED, inputs | run_ort(fixed, FEED, all_tensors=True))
    assert (report["verdict"], report["findings"]) == ("match", [])
    assert not report["input_fixes"][0]["verified"]
    done = run_cli("compare", fixed, "-i", "input0.npy", "--against", "dump.npz")
    assert "without the transform that this model" in " ".join(done.stderr.split())
    assert "--fix" not in done.stdout
    assert "The fix of the input" not in done.stdout


@parametrize_transforms
def test_same_report_is_applied_once(name):
    fixed = make_fixed_model(name)
    text = run_cli("convert", fixed, "--fix", "report.json", "-o", "twice.onnx").stdout
    assert "already compensates" in text
    assert_computes_original("twice.onnx", transform_input(name))


def test_report_without_input_fixes_is_applied_once():
    fixed = make_fixed_model("bgr")
    report = json.loads(Path("report.json").read_text())
    del report["input_fixes"]
    Path("report.json").write_text(json.dumps(report))
    run_cli("convert", fixed, "--fix", "report.json", "-o", "twice.onnx")
    assert_computes_original("twice.onnx", transform_input("bgr"))


@pytest.mark.parametrize("name", ["scale", "imagenet"])
def test_fix_that_undoes_the_newest_record_is_rejected(name):
    fix_model(make_fixed_model("bgr"), transform_input(name, X[:, ::-1]), "twice.onnx")
    report = run_compare(
        "twice.onnx", FEED, run_ort("twice.onnx", transform_input("bgr"), all_tensors=True)
    )
    assert "omits a transform" in report["findings"][0]["remark"]
    done = run_cli("compare", "twice.onnx", "-i", "input0.npy", "--against", "dump.npz", status=1)
    assert "--fix" not in done.stdout
    Path("report.json").write_text(json.dumps(report))
    message = get_error_message("convert", "twice.onnx", "--fix", "report.json", "-o", "out.onnx")
    assert "would undo a fix" in " ".join(message.split())


def test_report_of_a_model_with_another_fix_is_rejected():
    fixed = make_fixed_model("bgr")
    fix_model("model.onnx", transform_input("scale"), "scaled.onnx")
    message = get_error_message("convert", fixed, "--fix", "report.json", "-o", "out.onnx")
    assert "compare this model again" in message


def test_further_input_fault_is_found_and_fixed():
    target_feed = transform_input("scale", transform_input("bgr")["x"])
    report = fix_model(make_fixed_model("bgr"), target_feed, "refixed.onnx")
    assert report["cause"]["kind"] == "input.normalization"
    assert_computes_original("refixed.onnx", target_feed)
    dump = run_ort("refixed.onnx", target_feed, all_tensors=True)
    assert run_compare("refixed.onnx", FEED, dump)["verdict"] == "match"


@pytest.mark.parametrize("all_tensors", [True, False])
@pytest.mark.parametrize("feed", [transform_input("bgr"), FEED], ids=["transformed", "as_given"])
def test_further_layer_fault_is_found_and_reduced(feed, all_tensors):
    fixed = make_fixed_model("bgr")
    target = onnx.load(fixed)
    [pads] = target.graph.node[-1].attribute
    pads.ints[:] = [2, 2, 0, 0]
    report = run_compare(fixed, FEED, run_ort(target, feed, all_tensors=all_tensors))
    assert [finding["cause"]["kind"] for finding in report["findings"]] == ["conv.padding"]
    run_cli("reduce", fixed, "-i", "input0.npy", "--against", "dump.npz", "-o", "bug")


@pytest.mark.parametrize("name", ["bgr", "layout"])
@pytest.mark.parametrize(
    "modes",
    [
        "--fold",
        "--expose",
        "--end r",
        "--target hailo",
        "--layout nhwc",
        "--layout nhwc,--layout nchw",
    ],
)
def test_record_survives_other_modes(name, modes):
    path = make_fixed_model(name)
    for index, mode in enumerate(modes.split(",")):
        run_cli("convert", path, *mode.split(), "-o", f"step{index}.onnx", status=None)
        path = f"step{index}.onnx"
    order = (0, 2, 3, 1) if modes.endswith("nhwc") else (0, 1, 2, 3)
    dump = run_ort(path, {"x": transform_input(name)["x"].transpose(order).copy()})
    assert run_compare(path, {"x": X.transpose(order).copy()}, dump)["verdict"] == "match"


def test_runner_that_applies_the_transform_confirms_the_fix():
    fixed = make_fixed_model("bgr")
    Path("runner.py").write_text(
        "import sys, numpy, onnxruntime\n"
        "session = onnxruntime.InferenceSession(sys.argv[1])\n"
        "x = numpy.load(sys.argv[2])['x'][:, ::-1].copy()\n"
        "numpy.savez(sys.argv[3], y=session.run(['y'], {'x': x})[0])\n"
    )
    runner = f"{sys.executable} runner.py {{model}} {{input}} {{output}}"
    text = run_cli("compare", fixed, "-i", "input0.npy", "--runner", runner).stdout
    assert "The fix of the input 'x' works" in text


def test_backend_gets_the_input_as_given():
    fixed = make_fixed_model("bgr")
    text = run_cli("compare", fixed, "-i", "input0.npy", "--target", "fp16").stdout
    assert "The fix of the input" not in text


@pytest.mark.parametrize(
    "record", ["input.layout 0 9 9 9 9", "input.normalization x", "input.; " * 99]
)
def test_malformed_record_is_an_error(record):
    model = make_network()
    onnx.helper.set_model_props(model, {"nnparity.port.x": record})
    np.save("x.npy", X)
    np.savez("dump.npz", **run_ort(model, FEED))
    message = get_error_message(
        "compare", save_model(model), "-i", "x.npy", "--against", "dump.npz"
    )
    assert "the metadata 'nnparity.port.x'" in message


def compare_without_input(model, dump):
    np.savez("dump.npz", **dump)
    done = run_cli("compare", model, "--against", "dump.npz", "--json", "report.json", status=None)
    return json.loads(Path("report.json").read_text()), done.stderr


@pytest.mark.parametrize("is_transformed", [True, False])
def test_input_from_the_dump_matches_without_a_warning(is_transformed):
    fixed = make_fixed_model("scale")
    feed = transform_input("scale")
    dump = (feed if is_transformed else FEED) | run_ort(fixed, feed, all_tensors=True)
    report, log = compare_without_input(fixed, dump)
    assert (report["verdict"], log) == ("match", "")


def test_further_fault_behind_an_input_from_the_dump_adds_to_the_fix():
    fixed = make_fixed_model("scale")
    feed = transform_input("scale")
    target_feed = transform_input("bgr", feed["x"])
    compare_without_input(fixed, feed | run_ort(fixed, target_feed, all_tensors=True))
    run_cli("convert", fixed, "--fix", "report.json", "-o", "refixed.onnx")
    assert_computes_original("refixed.onnx", target_feed)

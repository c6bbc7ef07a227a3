"""Tests installed engines: `make test-ncnn`, `test-opencv`, `test-opencv5` and `test-openvino`.

The expected verdict comes from comparing the engine with ONNX Runtime.
"""

import numpy as np
import onnx
import pytest

import drill
from engines import (
    ENGINES,
    INJECTED_FAULTS,
    X,
    get_runner_command,
    make_network,
    run_engine,
    run_with_fp16_weights,
)
from support import (
    CASES,
    get_relative_error,
    load_tensors,
    make_model,
    make_node,
    make_noise,
    parse_json,
    run_cli,
    run_command,
    run_compare,
    run_json_report,
    run_ort,
    save_inputs,
    save_model,
    save_tensors,
)

RESA = ["resa_small_opset11", "resa_small_opset13"]
PLAIN = ["squeeze_heads", "unpool_seg", "upscale"]
# The case models that each engine loads and computes correctly.
CORRECT_MODELS = {
    "ncnn": PLAIN,
    "opencv": ["unpool_seg"],
    "opencv5": [*PLAIN, "tile_insseg"],
    "openvino": [*PLAIN, "tile_insseg", *RESA],
}


def make_engine_param(engine, *values):
    return pytest.param(engine, *values, marks=getattr(pytest.mark, engine))


@pytest.fixture(autouse=True)
def require_opencv(request):
    if request.node.get_closest_marker("opencv"):
        probe = [ENGINES["opencv"][0], "-c", "import cv2; print(cv2.__version__)"]
        if not probe[0].exists() or not run_command(*probe, status=None).stdout.startswith("4.6."):
            pytest.skip("needs OpenCV 4.6: apt-get install python3-opencv")


def load_case(name):
    path = CASES / f"{name}.onnx"
    return path, drill.TrialGenerator(path, np.random.default_rng(0)).feed


def run_with_runner(command, engine, model, feed, *options):
    input_options = save_inputs(feed)
    arguments = [
        command,
        save_model(model),
        *input_options,
        "--runner",
        get_runner_command(engine),
        *options,
    ]
    return (
        run_json_report(*arguments)
        if command == "compare"
        else parse_json(run_cli(*arguments, "--json", "-").stdout)
    )


def dump_all_layers(engine, model, feed):
    """OpenCV 5 returns only graph outputs, so for it every tensor is exposed as an output."""
    if engine != "opencv5":
        return run_engine(engine, model, feed, "--layers")
    run_cli("convert", save_model(model, "whole.onnx"), "--expose", "-o", "exposed.onnx")
    return run_engine(engine, "exposed.onnx", feed)


def get_first_output_error(engine, model, feed):
    """Returns the relative error of the engine's first output against ONNX Runtime."""
    name, expected = next(iter(run_ort(model, feed).items()))
    outputs = run_engine(engine, model, feed)
    actual = outputs.get(name, next(iter(outputs.values())))
    return get_relative_error(actual.reshape(expected.shape), expected)


@pytest.mark.parametrize(
    ("engine", "name"), [make_engine_param(e, n) for e in CORRECT_MODELS for n in CORRECT_MODELS[e]]
)
def test_correct_conversion_matches(engine, name):
    model, feed = load_case(name)
    assert run_with_runner("compare", engine, model, feed)["verdict"] == "match"
    report = run_compare(model, feed, dump_all_layers(engine, model, feed))
    assert report["verdict"] == "match"
    assert len(report["layers"]) > 10


@pytest.mark.parametrize(
    ("engine", "fault"), [make_engine_param(e, f) for e in ENGINES for f in INJECTED_FAULTS]
)
def test_injected_fault_is_proven(engine, fault):
    kind, culprit, faulty_model = INJECTED_FAULTS[fault]
    (finding,) = run_compare(make_network(), X, dump_all_layers(engine, faulty_model, X))[
        "findings"
    ]
    assert (finding["culprit"]["output"], finding["cause"]["kind"]) == (culprit, kind)
    assert finding["cause"]["proven"]


@pytest.mark.opencv5
@pytest.mark.parametrize("name", RESA)
def test_opencv5_fault_in_resa_1x9_conv_is_located_and_reduced(name):
    model, feed = load_case(name)
    graph = onnx.load(model).graph
    kernels = [(n, a.ints) for n in graph.node for a in n.attribute if a.name == "kernel_shape"]
    first = next(n for n, shape in kernels if shape == [1, 9])
    assert run_with_runner("compare", "opencv5", model, feed)["culprit"]["node"] == first.name

    report = run_with_runner("reduce", "opencv5", model, feed, "-o", "bug")
    assert (report["confirmed_by"], report["nodes"]) == ("runner", ["Conv"])
    (node,) = onnx.load("bug/model.onnx").graph.node
    assert node.op_type == "Conv"
    (expected,) = run_ort("bug/model.onnx", load_tensors("bug/input.npz")).values()
    (observed,) = load_tensors("bug/observed.npz").values()
    assert not get_relative_error(observed, expected) < 1e-3  # may contain NaN


@pytest.mark.ncnn
@pytest.mark.parametrize("name", RESA)
def test_pnnx_truncated_gather_indices_are_located(name):
    model, feed = load_case(name)
    assert not get_first_output_error("ncnn", model, feed) < 1e-2
    assert run_with_runner("compare", "ncnn", model, feed)["culprit"]["node"] == "/resa/Gather"
    # ncnn's blobs are unnamed, so they identify only the step that contains the Gather.
    report = run_compare(model, feed, dump_all_layers("ncnn", model, feed))
    assert report["culprit"]["node"] in ("/resa/Gather", "/resa/Add")
    assert not any(finding["cause"]["proven"] for finding in report["findings"])


ASYMMETRIC = {"mode": "linear", "coordinate_transformation_mode": "asymmetric"}
PNNX_FAULTS = {
    "resize.coordinates": (
        make_node("Resize", ["image", "", "w"], "y", **ASYMMETRIC),
        np.float32([1, 1, 2, 2]),
    ),
    # A per-channel slope, stored per element.
    "activation.parameter": (
        make_node("PRelu", "image w", "y"),
        np.broadcast_to(make_noise(1, 3, 1, 1), X["image"].shape),
    ),
}


@pytest.mark.ncnn
@pytest.mark.parametrize("kind", PNNX_FAULTS)
def test_pnnx_resize_and_prelu_faults_are_proven(kind):
    node, weight = PNNX_FAULTS[kind]
    model = make_model([node], X, {"w": weight}, opset=13)
    assert get_first_output_error("ncnn", model, X) > 1e-2
    cause = run_with_runner("compare", "ncnn", model, X)["cause"]
    assert (cause["kind"], cause["proven"]) == (kind, True)


@pytest.mark.parametrize("options", [[], ["--layers"]])
@pytest.mark.parametrize(
    ("engine", "name"), [make_engine_param(e, n) for e in ("ncnn", "openvino") for n in PLAIN]
)
def test_fp16_weights_are_noise(engine, name, options):
    model, feed = load_case(name)
    dump = save_tensors(run_with_fp16_weights(engine, model, feed, *options), "dump.npz")
    assert run_compare(model, feed, dump)["verdict"] == "noise"


@pytest.mark.openvino
def test_openvino_telemetry_is_not_installed():
    probe = [ENGINES["openvino"][0], "-c", "import openvino_telemetry"]
    assert "ModuleNotFoundError" in run_command(*probe, status=1).stderr

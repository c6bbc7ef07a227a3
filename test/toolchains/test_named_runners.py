"""Tests the runners by name. `make test-runners` installs those other than ONNX Runtime."""

import sys
from pathlib import Path

import pytest

import nnparity
from engines import ENVIRONMENTS, X, make_network
from support import (
    get_error_message,
    make_model,
    make_node,
    make_noise,
    run_json_report,
    save_inputs,
    save_model,
)

# The directory of each engine's environment, and its precisions.
ENGINES = {
    "iree": ("iree", ["fp32"]),
    "litert": ("onnx2tf", ["fp32"]),
    "mnn": ("mnn", ["fp32", "fp16", "w8"]),
    "ncnn": ("ncnn", ["fp32", "fp16"]),
    "opencv": (None, ["fp32"]),
    "openvino": ("openvino", ["fp32", "bf16"]),
    "rknn": ("rknn", ["fp16", "int8"]),
    "tvm": ("tvm", ["fp32"]),
}
# Names that sort in another order than the model's, and a rank that OpenCV treats specially.
INPUTS = {"z": make_noise(1, 4, 8, 10), "a": make_noise(1, 6, 10)}


def save_two_branch_model():
    nodes = [
        make_node("Conv", "z w", "features", kernel_shape=[3, 3]),
        make_node("Relu", "a", "activations"),
    ]
    return save_model(make_model(nodes, INPUTS, {"w": make_noise(5, 4, 3, 3) / 6}, opset=13))


@pytest.mark.runners
@pytest.mark.parametrize(
    ("name", "precision"),
    [(name, precision) for name, (_, precisions) in ENGINES.items() for precision in precisions],
)
def test_engine_computes_model_with_two_inputs(name, precision):
    directory = ENGINES[name][0]
    python = ENVIRONMENTS / directory / "bin/python" if directory else Path("/usr/bin/python3")
    options = ["--runner", name, "--runner-python", python, "--precision", precision]
    report = run_json_report("compare", save_two_branch_model(), *save_inputs(INPUTS), *options)
    assert report["verdict"] in (["match"] if precision == "fp32" else ["match", "noise"])
    assert len(report["outputs"]) == 2


def test_every_runner_has_test_or_is_marked_as_not_run():
    for name in set(nnparity.list_runners()) - {"onnxruntime", *ENGINES}:
        script = Path(nnparity.__file__).with_name("runners") / f"run_{name}.py"
        assert "NOT RUN" in script.read_text()


def test_command_and_package_have_same_runners():
    message = get_error_message("compare", save_model(make_network()), "--runner", "none")
    assert f"expected {', '.join(nnparity.list_runners())}, or" in message


def test_onnxruntime_by_name():
    options = ["--runner", "onnxruntime", "--runner-python", sys.executable]
    report = run_json_report("compare", save_two_branch_model(), *save_inputs(INPUTS), *options)
    assert report["verdict"] == "match"
    assert nnparity.compare(make_network(), X, runner="onnxruntime").verdict == "match"


def test_missing_device_or_precision_is_error():
    with pytest.raises(nnparity.ModelRefusedError, match="invalid choice: 'int8'"):
        nnparity.create_runner("onnxruntime", precision="int8")(b"", X)
    with pytest.raises(nnparity.ModelRefusedError, match="could not start the provider"):
        nnparity.create_runner("onnxruntime:NoProvider")(make_network().SerializeToString(), X)

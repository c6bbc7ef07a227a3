"""Each job ends with a step that works, and its messages need no further explanation."""

import re
import sys
import venv
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import nnparity
from converted_cases import quantize_model
from support import (
    get_error_message,
    get_relative_error,
    load_tensors,
    make_model,
    make_node,
    make_noise,
    make_single_node_model,
    run_cli,
    run_next_command,
    run_ort,
    save_model,
    save_tensors,
)

X = make_noise(1, 3, 8, 8)
WEIGHTS = {"w": make_noise(3, 3, 1, 1), "b": make_noise(3)}


def make_network(is_faulty=False, shape=X.shape):
    """The fault transposes a sum, which no rewrite avoids."""
    nodes = [make_node("Conv", "x w b", "c"), make_node("Add", "c x", "s" if is_faulty else "a")]
    nodes += [make_node("Transpose", "s", "a", perm=[0, 1, 3, 2])] * is_faulty
    return make_model([*nodes, make_node("Conv", "a w", "y")], {"x": shape}, WEIGHTS)


def save_faulty_pair():
    """Returns the arguments for a model and a faulty converted file."""
    converted = save_model(make_network(is_faulty=True), "converted.onnx")
    return [save_model(make_network()), "--against", converted]


def save_samples(samples):
    Path("inputs").mkdir()
    for index, sample in enumerate(samples):
        np.save(f"inputs/frame_{index}.npy", sample)
    return ["--input", "inputs"]


def test_converted_file_is_reduced_without_an_input():
    output = run_cli("compare", *save_faulty_pair(), status=1).stdout
    run_next_command(output, status=0)
    assert "Confirmed by replay" in Path("bug/README.md").read_text()
    assert nnparity.reduce("model.onnx", against="converted.onnx").confirmed


def test_dump_is_not_reduced_without_an_input():
    dump = save_tensors(run_ort(make_network(is_faulty=True), {"x": X}), "dump.npz")
    model = save_model(make_network())
    assert "missing input" in get_error_message("reduce", model, "--against", dump, "-o", "bug")


@pytest.mark.parametrize("is_converted", [True, False])
def test_reduction_takes_the_sample_that_shows_the_fault(is_converted):
    samples = [make_noise(*X.shape, seed=seed) for seed in range(3)]
    arguments = save_faulty_pair()
    if not is_converted:
        Path("dumps").mkdir()
        for index, sample in enumerate(samples):
            model = make_network(is_faulty=index == 1)
            layers = run_ort(model, {"x": sample}, all_tensors=True)
            layers.pop("s", None)
            save_tensors(layers, f"dumps/frame_{index}.npz")
        arguments[-1] = "dumps"
    output = run_cli("compare", *arguments, *save_samples(samples), status=1).stdout
    assert f"inputs/frame_{0 if is_converted else 1}.npy" in output.splitlines()[-1]
    run_next_command(output, status=0)


def test_quantization_cause_suggests_a_repair():
    model = make_network()
    converted = quantize_model(model, {"x": X / 20})
    inputs = save_samples([make_noise(*X.shape, seed=seed) for seed in range(3)])
    arguments = ["compare", save_model(model), "--against", converted]
    output = run_cli(*arguments, *inputs, status=1).stdout
    assert "(quant.clipping)" in output
    run_next_command(output, status=0)
    assert Path("adjusted.onnx").exists()
    output = run_cli(*arguments, "--input", "inputs/frame_0.npy", status=1).stdout
    assert "--repair, and --calib" in output.splitlines()[-1]


def test_generated_input_does_not_test_the_calibration():
    model = make_network()
    converted = quantize_model(model, {"x": X})
    process = run_cli("compare", save_model(model), "--against", converted)
    bounds = re.search(r"the file quantizes 'x' to \[(\S+), (\S+)\]\. Pass a real", process.stdout)
    step = np.ptp(X) / 255
    np.testing.assert_allclose(list(map(float, bounds.groups())), [X.min(), X.max()], atol=step)
    assert "warning" not in process.stderr
    assert nnparity.compare(model, against=converted).converted.calibrated_input.name == "x"
    assert "does not test" not in str(nnparity.compare(model, X, against=converted))


def test_tensors_that_a_converter_adds_cause_no_warning():
    nodes = [make_node("Sin", "x", "sine"), make_node("Cos", "sine", "y")]
    converted = save_model(make_model(nodes, {"x": X}), "converted.onnx")
    report = nnparity.compare(make_single_node_model("Relu", {"x": X}), X, converted, budget=0)
    assert report.unpaired == ["sine"]
    assert not any("paired with nothing" in warning for warning in report.warnings)


@pytest.mark.parametrize(
    ("height", "advice"),
    [(8, "converted from another model or for another shape"), ("h", "pass an input of the shape")],
)
def test_advice_on_another_input_shape_can_be_followed(height, advice):
    model = save_model(make_network(shape=[1, 3, height, 8]))
    converted = save_model(make_network(shape=[1, 3, 6, 8]), "converted.onnx")
    np.save("x.npy", X)
    assert advice in get_error_message("compare", model, "--input=x.npy", "--against", converted)


def test_missing_engine_is_one_line():
    venv.create("empty")
    model = save_model(make_network())
    np.save("x.npy", X)
    for name in nnparity.list_runners():
        options = ["--input=x.npy", "--runner", name, "--runner-python", "empty/bin/python"]
        (line,) = get_error_message("compare", model, *options).splitlines()
        assert re.search(r"lacks; (run `pip )?install .+ --runner-python", line)
    with pytest.raises(nnparity.UnsupportedError, match="`pip install openvino`"):
        nnparity.create_runner("openvino", python="empty/bin/python")


def create_faulty_python():
    """Returns the path of a Python in which ONNX Runtime gets other Resize coordinates."""
    path = Path("faulty-python").absolute()
    path.write_text(
        f"""#!{sys.executable}
import os, pathlib, sys
if sys.argv[2].endswith(".onnx"):
    model = pathlib.Path(sys.argv[2])
    model.write_bytes(model.read_bytes().replace(b"half_pixel", b"asymmetric"))
os.execv(sys.executable, [sys.executable, *sys.argv[1:]])
"""
    )
    path.chmod(0o755)
    return path


def test_reproducer_names_the_engine_and_a_fix_is_compared_again():
    attributes = {"mode": "linear", "coordinate_transformation_mode": "half_pixel"}
    resize = make_node("Resize", ["x", "", "scales"], "y", **attributes)
    model = make_model([resize], {"x": [1, 1, 2, 2]}, {"scales": np.float32([1, 1, 2, 2])})
    python = create_faulty_python()
    runner = ["--runner", "onnxruntime", "--runner-python", python]
    run_cli("reduce", save_model(model), *runner, "--budget=0.001", "-o", "bug")
    function = nnparity.create_runner("onnxruntime", python=python)
    nnparity.reduce(model, runner=function, folder="python_bug", budget=0.001)
    for directory in ("bug", "python_bug"):
        text = Path(directory, "README.md").read_text()
        assert f"Engine: onnxruntime {onnxruntime.__version__}." in text
        assert "faulty-python" not in text
        (expected,) = load_tensors(f"{directory}/expected.npz").values()
        (observed,) = load_tensors(f"{directory}/observed.npz").values()
        assert f"the relative error is {get_relative_error(expected, observed):.1e}" in text
    run_cli("compare", "model.onnx", *runner, "--json=report.json", status=1)
    fix = ["convert", "model.onnx", "--fix", "report.json", "-o", "fixed.onnx"]
    assert "take fixed.onnx through the toolchain" in run_cli(*fix).stdout
    run_next_command(run_cli(*fix, *runner).stdout, status=0)


@pytest.mark.parametrize(
    ("nodes", "task"),
    [
        ([make_node("Conv", "x w b", "y")], "segmentation"),
        ([make_node("Conv", "x w b", "c"), make_node("Add", "c x", "y")], "values"),
        ([make_node("Conv", "x w b", "c"), make_node("Tanh", "c", "y")], "values"),
        (
            [
                make_node("Conv", "x w b", "c"),
                make_node("Reshape", "c rows", "r"),
                make_node("Softmax", "r", "y"),
            ],
            "dense classification",
        ),
    ],
)
def test_inferred_task_is_named(nodes, task):
    weights = WEIGHTS | ({"rows": np.int64([1, -1, 2])} if len(nodes) == 3 else {})
    model = make_model(nodes, {"x": X}, weights)
    report = nnparity.compare(model, X, run_ort(model, {"x": X}))
    assert report.outputs[0].task == task
    assert str(report).startswith("MATCH: 1 output agrees")
    assert f"Output 'y': task {task}" in str(report)


def test_finite_output_is_described_where_the_model_has_nan():
    x = np.abs(X)
    x[0, 0, 0, 0] = x[0, 2, 5, 3] = -1
    model = make_single_node_model("Sqrt", {"x": x})
    report = nnparity.compare(model, x, {"y": np.sqrt(np.abs(x))}, budget=0)
    assert "it is finite where the model has NaN or Inf; 2 of its 192" in str(report)

"""Results state the outcome first, use one metric in a list, and end in a command that works."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import nnparity
from support import (
    CLI,
    get_error_message,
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

X = make_noise(1, 3, 4, 4)
# Rejects Sin, and has the wrong Resize coordinates.
ENGINE_SCRIPT = """
grep -q Sin "$2" && exit 1
LC_ALL=C sed -i s/half_pixel/asymmetric/g "$2"
exec "$1" run "$2" --input "$3" -o "$4"
"""


def get_runner_options():
    Path("engine.sh").write_text(ENGINE_SCRIPT)
    return ["--runner", shlex.join(["sh", "engine.sh", str(CLI)]) + " {model} {input} {output}"]


def test_rejection_leads_to_an_accepted_model():
    nodes = [make_node("Relu", "x", "a"), make_node("Sin", "a", "y")]
    Path("inputs").mkdir()
    for index in range(2):
        np.save(f"inputs/{index}.npy", X + index)
    arguments = [save_model(make_model(nodes, {"x": X})), "--input=inputs", *get_runner_options()]
    process = run_cli("compare", *arguments, status=2)
    assert process.stderr.count("running parts of it") == 1
    command = shlex.split(process.stdout)
    assert command[:3] == ["Next:", "nnparity", "probe"]
    output = run_cli(*command[2:], status=1).stdout
    assert "compare probe/accepted.onnx" in output
    run_next_command(output, status=0)


def test_broken_engine_gets_no_command():
    model = save_model(make_single_node_model("Relu", {"x": X}))
    process = run_cli("compare", model, "--runner", "false {model} {input} {output}", status=2)
    assert not process.stdout
    assert "rejects the model" not in process.stderr


def make_resizes(rule):
    attributes = {"mode": "linear", "coordinate_transformation_mode": rule}
    nodes = [
        make_node("Resize", ["x", "", "scales"], ["a=b"], **attributes),
        make_node("Resize", ["a=b", "", "scales"], "y", **attributes),
    ]
    return make_model(nodes, {"x": X}, {"scales": np.float32([1, 1, 2, 2])})


def test_fix_command_needs_no_report():
    model = make_resizes("half_pixel")
    converted = save_model(make_resizes("align_corners"), "converted.onnx")
    output = run_cli("compare", save_model(model), "--against", converted, status=1).stdout
    run_next_command(output, status=0)
    assert "Resize" not in [node.op_type for node in onnx.load("fixed.onnx").graph.node]
    expected = run_ort(model, {"x": X})["y"]
    np.testing.assert_allclose(run_ort("fixed.onnx", {"x": X})["y"], expected, atol=1e-5)


def test_fix_with_a_runner_needs_no_report():
    model = save_model(make_resizes("half_pixel"))
    output = run_cli("convert", model, *get_runner_options(), "-o", "fixed.onnx").stdout
    assert output.startswith("FIXED: ")
    run_next_command(output, status=0)


@pytest.mark.parametrize(
    ("cause", "expected"),
    [
        ("y", "expects TENSOR=KIND"),
        ("absent=resize.coordinates", "a node's output"),
        ("x=input.scale", "requires --fix"),
        ("y=no.such_cause", "unknown cause no.such_cause"),
        ("y=softmax.axis", "softmax.axis"),
    ],
)
def test_invalid_cause_is_rejected(cause, expected):
    model = save_model(make_resizes("half_pixel"))
    assert expected in get_error_message("convert", model, "--cause", cause, "-o", "out.onnx")


def test_reproducer_names_the_conversion():
    converted = make_resizes("align_corners")
    converted.producer_name, converted.producer_version = "converter", "2.1"
    arguments = ["--against", save_model(converted, "private.onnx"), "-o", "bug"]
    run_cli("reduce", save_model(make_resizes("half_pixel")), *arguments)
    text = Path("bug/README.md").read_text()
    assert "Conversion: ONNX to ONNX, by converter 2.1." in text
    assert "Convert `model.onnx`" in text
    assert "private" not in text


def test_engine_without_package_metadata_has_a_version():
    Path("hailo_sdk_client.py").write_text("__version__ = '3.33'")
    script = Path(nnparity.__file__).with_name("runners") / "runner_packages.py"
    process = subprocess.run(
        [sys.executable, script, "hailo"], env={"PYTHONPATH": "."}, capture_output=True, check=True
    )
    assert process.stdout == b"hailo (hailo_sdk_client 3.33)\n"


def test_worst_samples_have_one_metric():
    samples = np.zeros((3, 2, 8, 8), np.float32)
    samples[:, 0], samples[:, 1] = 1, make_noise(3, 8, 8) / 10
    samples[0, 1, 0, 0] = 1.0001  # a tie after rounding
    np.save("samples.npy", samples)
    model = save_model(make_single_node_model("Relu", {"x": samples[:1]}))
    options = ["--calib=samples.npy", "--target=int8", "--task=segmentation"]
    output = run_cli("quantize", model, *options).stdout
    assert re.search(r"Worst samples: sample 0 \([\d.]+%\)\.\n", output)


def test_noise_has_one_spelling():
    model = make_single_node_model("Tanh", {"x": X})
    dump = save_tensors({"y": run_ort(model, {"x": X})["y"].astype(np.float16)}, "dump.npz")
    np.save("x.npy", X)
    arguments = [save_model(model), "--input=x.npy"]
    assert run_cli("compare", *arguments, "--against", dump).stdout.startswith("NOISE: ")
    assert run_cli("quantize", *arguments, "--target=fp16").stdout.startswith("NOISE: ")

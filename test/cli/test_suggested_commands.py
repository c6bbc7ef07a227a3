"""Each suggested command runs in a POSIX shell as it is printed."""

import os
import re
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest

from support import (
    CASES,
    CLI,
    make_model,
    make_node,
    make_noise,
    run_cli,
    run_command,
    run_ort,
    save_model,
)

NAMES = [
    "-x",
    "a=b,c d",
    'it\'s "$(touch injected)" `*` \\',
    "two\nlines\n",
    "größe\t\x1b[0m\u202e",
]
X = make_noise(1, 3, 8, 8)


def find_commands(output):
    return re.findall(r"^(?:Next: | +)((?:nl=\S+ \S+ )?nnparity .*)$", output, re.M)


def run_in_shell(command, status=0):
    environment = {**os.environ, "PATH": f"{CLI.parent}:{os.environ['PATH']}"}
    completed = run_command("sh", "-c", command, status=status, env=environment)
    assert not Path("injected").exists()
    return completed.stdout


def read_files():
    return {path: path.read_bytes() for path in Path().iterdir() if path.is_file()}


def make_resize(mode, input_name="x", shape=X.shape):
    attributes = {"mode": "linear", "coordinate_transformation_mode": mode}
    resize = make_node("Resize", [input_name, "", "scales"], "y", **attributes)
    return make_model([resize], {input_name: shape}, {"scales": np.float32([1, 1, 2, 2])})


@pytest.mark.parametrize("name", [*NAMES, os.fsdecode(b"\xff"), "n" * 246])
def test_check_with_any_file_name(name):
    nodes = [make_node("Relu", "x", "a"), make_node("NonZero", "a", "y")]
    model = save_model(make_model(nodes, {"x": X}), f"{name}.onnx")
    Path(f"{name}.profile").write_text(run_cli("check", "--print-profile", "tidl").stdout)
    target = f"--target={name}.profile"
    for _ in range(2):
        files = read_files()
        run_in_shell(find_commands(run_cli("check", f"./{model}", target, status=1).stdout)[-1])
        (written,) = read_files().keys() - files.keys()
        assert files.items() <= read_files().items()
        assert [n.op_type for n in onnx.load(written).graph.node] == ["Relu"]


@pytest.mark.parametrize("name", NAMES)
def test_check_with_any_node_and_input_name(name):
    nodes = [
        make_node("Relu", [name], ["a"], name=f"{name}1{name}"),
        make_node("Sigmoid", [name], ["b"], name=f"{name}2{name}"),
        make_node("Add", "a b", "c", name="denied"),
    ]
    model = save_model(make_model(nodes, {name: [1, 3, "height", 8]}))
    options = ["--target", "tidl", f"--shape={name}=1x3x8x8", "--deny", "denied"]
    run_in_shell(find_commands(run_cli("check", model, *options, status=None).stdout)[-1])
    graph = onnx.load("model.tidl-11.2.onnx").graph
    assert [output.name for output in graph.output] == ["a", "b"]
    assert graph.input[0].type.tensor_type.shape.dim[2].dim_value == 8


@pytest.mark.parametrize("name", [*NAMES, "fixed"])
def test_compare_suggests_working_fix_command(name):
    model = save_model(make_resize("half_pixel"), f"{name}.onnx")
    np.save(f"{name}.npy", X)
    np.savez(f"{name}.npz", **run_ort(make_resize("align_corners"), {"x": X}))
    Path("report.json").write_text("the user's own")
    files = read_files()
    options = [f"--input={name}.npy", f"--against={name}.npz"]
    (convert,) = find_commands(run_cli("compare", f"./{model}", *options, status=1).stdout)
    assert "Wrote fixed" in run_in_shell(convert)
    assert files.items() <= read_files().items()


@pytest.mark.parametrize("shape", [["n", 3, 8, 8], [1, 3, "height", "width"]])
def test_the_fix_of_a_dynamic_model_runs(shape):
    save_model(make_resize("half_pixel", shape=shape))
    np.save("x.npy", X)
    np.savez("d.npz", **run_ort(make_resize("align_corners"), {"x": X}))
    options = ["--input", "x.npy", "--against", "d.npz", "--json", "r.json"]
    run_in_shell(find_commands(run_cli("compare", "model.onnx", *options, status=1).stdout)[-1])
    assert "Resize" not in [n.op_type for n in onnx.load("fixed.onnx").graph.node]


@pytest.mark.parametrize("name", NAMES)
def test_convert_with_remaining_errors_suggests_cut(name):
    nodes = [make_node("Relu", "x", "a"), make_node("NonZero", "a", "y")]
    options = ["--target", "tidl", f"--output={name}.onnx"]
    completed = run_cli("convert", save_model(make_model(nodes, {"x": X})), *options, status=1)
    (check,) = find_commands(completed.stdout)
    run_in_shell(find_commands(run_in_shell(check, status=1))[-1])


def test_the_cut_before_an_unknown_operator_runs():
    nodes = [
        make_node("Relu", "x", "a"),
        make_node("Odd", "a", "b", domain="acme"),
        make_node("Neg", "b", "y"),
    ]
    model = save_model(make_model(nodes, {"x": X}))
    run_in_shell(find_commands(run_cli("check", model, "--target", "tidl", status=1).stdout)[-1])
    run_cli("check", "model.tidl-11.2.onnx", "--target", "tidl")


def test_the_last_command_avoids_the_long_broadcast():
    shutil.copy(CASES / "tile_insseg.onnx", "m.onnx")
    output = run_cli("check", "m.onnx", "--target", "hailo", status=1).stdout
    assert "6762x6762" in output
    run_in_shell(find_commands(output)[-1])
    assert "0 warnings" in run_cli("check", "m.hailo8.onnx", "--target", "hailo").stdout

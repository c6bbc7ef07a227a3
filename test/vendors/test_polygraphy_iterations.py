"""Each iteration of one Polygraphy file is a sample."""

import json
from pathlib import Path

import numpy as np
import pytest

import nnparity
from support import get_error_message, make_model, make_node, make_noise, run_cli, save_model
from vendors import encode_polygraphy_array, write_polygraphy

INPUTS = [make_noise(1, 3, 8, 8, seed=seed) * (seed + 1) for seed in range(3)]
MODEL = make_model([make_node("Neg", "x", "y")], {"x": INPUTS[0]})


def write_files(outputs):
    save_model(MODEL)
    Path("in.json").write_text(json.dumps([{"x": encode_polygraphy_array(x)} for x in INPUTS]))
    write_polygraphy("out.json", {"trt-runner": [{"y": y} for y in outputs]})


@pytest.mark.parametrize("faulty_index", [None, 0, 2])
def test_each_iteration_is_compared(faulty_index):
    write_files([x if index == faulty_index else -x for index, x in enumerate(INPUTS)])
    arguments = ["model.onnx", "-i", "in.json", "--against", "out.json", "--json", "report.json"]
    run_cli("compare", *arguments, status=int(faulty_index is not None))
    assert len(json.loads(Path("report.json").read_text())["samples"]) == 3
    assert nnparity.compare(MODEL, "in.json", against="out.json").ok == (faulty_index is None)


def test_different_iteration_counts_are_an_error():
    write_files([-x for x in INPUTS[:2]])
    message = get_error_message("compare", "model.onnx", "-i", "in.json", "--against", "out.json")
    assert "2 samples" in " ".join(message.split())


def test_each_iteration_is_a_calibration_sample():
    write_files([-INPUTS[0]])
    np.save("stack.npy", np.concatenate(INPUTS))
    for source in "in.json", "stack.npy":
        options = ["--calib", source, "--target", "int8", "--qdq", f"{source}.onnx"]
        run_cli("quantize", "model.onnx", *options)
    assert Path("in.json.onnx").read_bytes() == Path("stack.npy.onnx").read_bytes()


def test_run_uses_the_first_iteration_with_a_warning():
    write_files([-INPUTS[0]])
    done = run_cli("run", "model.onnx", "-i", "in.json", "--dump", "dump.npz")
    assert "the first of its 3 iterations" in " ".join(done.stderr.split())
    assert np.array_equal(np.load("dump.npz")["y"], -INPUTS[0])

"""Tests the input sources and output files of `nnparity run`."""

import os
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from lane_network import FEED, LAYERS, MODEL, OUT, make_target_dump
from support import (
    assert_all_close,
    assert_close,
    load_tensors,
    make_model,
    make_node,
    make_noise,
    make_single_node_model,
    run_cli,
    run_compare,
    run_json_report,
    run_nnparity,
    run_ort,
    sanitize_file_name,
    save_inputs,
    save_model,
    save_tensors,
)

PAIR = {"a": make_noise(3, 4), "b": make_noise(3, 4, seed=1)}
DIFFERENCE = make_single_node_model("Sub", PAIR)


def generate_synthetic_input(model, *options):
    run_cli("run", save_model(model), "--save-input", "made.npy", *options)
    return np.load("made.npy")


def test_saved_input_reproduces_outputs():
    x = generate_synthetic_input(MODEL, "-o", "y.npz")
    assert_all_close(load_tensors("y.npz"), run_ort(MODEL, {"image": x}))


def test_synthetic_input_depends_only_on_seed():
    first = generate_synthetic_input(MODEL)
    np.testing.assert_array_equal(
        generate_synthetic_input(MODEL, "--seed", 0, "--threads", 1), first
    )
    assert np.abs(generate_synthetic_input(MODEL, "--seed", 1) - first).mean() > 0.01


def test_synthetic_input_is_sensitive_to_flips_shifts_and_transposes():
    x = generate_synthetic_input(make_single_node_model("Relu", {"x": [1, 3, 32, 32]}))
    assert 0 <= x.min() < x.max() <= 1
    changed = [x.swapaxes(2, 3), *(np.flip(x, axis) for axis in (1, 2, 3))]
    changed += [np.roll(x, 1, axis) for axis in (1, 2, 3)]
    assert min(np.abs(other - x).mean() for other in changed) > 0.01


@pytest.mark.parametrize(
    ("options", "shape"),
    [
        ([], (1, 3, 64, 64)),
        (["--shape", "2x3x5x7"], (2, 3, 5, 7)),
        (["--shape", "x=1,3,4,6"], (1, 3, 4, 6)),
    ],
)
def test_dynamic_dimensions_of_synthetic_input(options, shape):
    assert (
        generate_synthetic_input(
            make_single_node_model("Relu", {"x": ["n", 3, "h", "w"]}), *options
        ).shape
        == shape
    )


def test_multiple_synthetic_inputs_differ():
    run_cli("run", save_model(DIFFERENCE), "--save-input", "x.npz", "-o", "y.npz")
    x = load_tensors("x.npz")
    assert_close(load_tensors("y.npz")["y"], x["a"] - x["b"])
    assert not np.allclose(x["a"], x["b"])


@pytest.mark.parametrize(
    "options",
    [
        "--input one.npy two.npy",
        "-i one.npy -i two.pb",
        "--input b=two.npy a=one.npy",
        "--input two.npy --input=a=one.npy",
        "--input both.npz",
        "--input both",
    ],
)
def test_input_option_forms_for_two_inputs(options):
    np.save("one.npy", PAIR["a"])
    np.save("two.npy", PAIR["b"])
    onnx.save_tensor(numpy_helper.from_array(PAIR["b"]), "two.pb")
    save_tensors(dict(reversed(PAIR.items())), "both.npz")
    save_tensors(PAIR, "both")
    run_cli("run", save_model(DIFFERENCE), *options.split(), "-o", "y.npz")
    assert_close(load_tensors("y.npz")["y"], PAIR["a"] - PAIR["b"])


def test_a_float64_input_is_converted():
    actual = run_nnparity(MODEL, {"image": FEED["image"].astype(np.float64)})
    assert_all_close(actual, run_ort(MODEL, FEED))


@pytest.mark.parametrize(("path", "key"), [("all.npz", str), ("layers", sanitize_file_name)])
def test_dump_contains_every_layer_and_matches(path, key):
    run_nnparity(MODEL, FEED, "--dump", path)
    dumped, expected = load_tensors(path), make_target_dump()
    for name in LAYERS:
        assert_close(dumped[key(name)], expected[name], name)
    assert run_compare(MODEL, FEED, path)["verdict"] == "match"


def test_colliding_file_names_are_disambiguated():
    feed = {"x": make_noise(4, 9)}
    model = make_model([make_node("Tanh", "x", "a/b"), make_node("Relu", "x", "a:b")], feed)
    run_nnparity(model, feed, "--dump", "layers")
    report = run_compare(model, feed, "layers")
    assert report["verdict"] == "match"
    assert {"a/b", "a:b"} <= {layer["output"] for layer in report["layers"]}


def test_name_with_dots_stays_inside_dump_directory():
    model = make_model([make_node("Tanh", "x", "../y")], {"x": [4]})
    run_cli("run", save_model(model), "--dump", "layers")
    assert sorted(os.listdir()) == ["layers", "model.onnx"]
    assert any(name.endswith("y.npy") for name in os.listdir("layers"))


def test_repeat_times_each_pass_and_changes_no_result():
    options = ["--repeat", 3, "-o", "y.npz", "--dump", "all.npz"]
    report = run_json_report("run", save_model(MODEL), *save_inputs(FEED), *options)
    assert len(report["seconds"]) == 3
    assert min(report["seconds"]) > 0
    assert_all_close(load_tensors("y.npz"), run_ort(MODEL, FEED))


def test_the_report_describes_each_output():
    (output,) = run_json_report("run", save_model(MODEL), *save_inputs(FEED))["outputs"]
    expected = run_ort(MODEL, FEED)[OUT]
    assert (output["name"], output["dtype"], output["shape"]) == (OUT, "float32", [*expected.shape])
    actual = [output["min"], output["max"], output["mean"]]
    assert actual == pytest.approx([expected.min(), expected.max(), expected.mean()], rel=1e-4)


def test_exact_tier_is_bit_identical_across_thread_counts():
    one, three = (run_nnparity(MODEL, FEED, "--exact", "--threads", n)[OUT] for n in (1, 3))
    assert one.tobytes() == three.tobytes()
    assert run_json_report("run", "model.onnx", "--threads", 3)["reference"]["threads"] == 3


def test_only_a_constant_input_gets_a_warning():
    model = Path(save_model(MODEL))
    assert run_cli("run", model, *save_inputs(FEED)).stderr == ""
    ones = save_inputs({"image": np.ones_like(FEED["image"])})
    assert "warning: input 'image' is constant" in run_cli("run", model, *ones).stderr


def test_stale_dump_files_are_kept_with_warning():
    save_tensors({"old": make_noise(2)}, "layers")
    model = save_model(make_single_node_model("Relu", {"x": make_noise(4, 4)}))
    assert "1 older .npy file" in run_cli("run", model, "--dump", "layers").stderr
    assert load_tensors("layers").keys() == {"old", "y"}

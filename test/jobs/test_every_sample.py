"""Tests that each sample is either used or named in an error message."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from support import (
    get_error_message,
    make_model,
    make_node,
    make_noise,
    run_cli,
    run_json_report,
    run_ort,
    save_model,
)

SHAPE = (1, 3, 8, 8)
WEIGHTS = {"w1": make_noise(8, 3, 3, 3), "w2": make_noise(4, 8, 3, 3)}
NODES = [
    make_node("Conv", "x w1", "c"),
    make_node("Relu", "c", "r"),
    make_node("Conv", "r w2", "y"),
]
MODEL = make_model(NODES, {"x": make_noise(*SHAPE)}, WEIGHTS)
COMPARE = ["compare", "model.onnx", "--input", "in", "--against", "out"]
QUANTIZE = ["quantize", "model.onnx", "--target", "int8"]


@pytest.fixture(autouse=True)
def save_test_model(enter_temporary_directory):
    save_model(MODEL)


def save_array(path, array):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with open(path, "wb") as file:
        np.save(file, array)


def save_samples(file_names, *, negated=(), dump_names=None):
    """Save an input and a dump for each name. The dumps at the indices `negated` are wrong."""
    for index, file_name in enumerate(file_names):
        x = make_noise(*SHAPE, seed=index)
        y = run_ort(MODEL, {"x": x})["y"]
        dump_name = dump_names[index] if dump_names else file_name.rsplit(".", 1)[0]
        save_array(f"in/{file_name}", x)
        save_array(f"out/{dump_name}/y.npy", -y if index in negated else y)


@pytest.mark.parametrize(
    "name",
    ["x_1.npy", "X.npy", "x_.npy", "y.npy", "r.npy", ".x.npy", "._b.npy", "b.NPY", "b", "-b.npy"],
)
def test_second_sample_is_compared_when_first_has_input_name(name):
    save_samples(["x.npy", name], negated=[1])
    verdicts = {
        sample["name"]: sample["verdict"] for sample in run_json_report(*COMPARE)["samples"]
    }
    assert verdicts == {"in/x.npy": "match", f"in/{name}": "diverged"}


def test_directory_with_an_input_and_its_labels_is_one_sample():
    save_samples(["x.npy"])
    np.save("in/labels.npy", np.arange(3))
    shutil.copy("out/x/y.npy", "in")
    report = run_json_report(*COMPARE[:-1], "out/x")
    assert (report["verdict"], report["samples"]) == ("match", [])


def test_metadata_is_ignored_and_other_files_are_named():
    save_samples(["a.npy", "b.npy"])
    Path("in/._a.npy").write_bytes(b"\0\5\26\7" + bytes(60))
    Path("in/.DS_Store").write_bytes(bytes(8))
    Path("in/.git").mkdir()
    Path("in/notes.txt").write_text("notes")
    log = run_cli(*COMPARE).stderr
    assert log.count("skipped 1 of its 3 entries, which are not samples: 'notes.txt'") == 1


def test_annotations_beside_samples_cause_no_warning():
    save_samples(["a.npy", "b.npy"])
    Path("in/manifest.json").write_text('{"license": "CC0"}')
    Path("in/a.XML").write_text("<annotation/>")
    assert run_cli(*COMPARE).stderr == ""


def test_names_that_differ_only_in_their_extension():
    save_samples(["a.npy", "a.NPY"], negated=[1], dump_names=["a.npy", "a.NPY"])
    verdicts = {
        sample["name"]: sample["verdict"] for sample in run_json_report(*COMPARE)["samples"]
    }
    assert verdicts == {"in/a.npy": "match", "in/a.NPY": "diverged"}
    Path("out/a.npy").rename("out/a")
    assert "'a' matches several samples" in get_error_message(*COMPARE)


def test_two_dumps_for_one_sample_are_rejected():
    save_samples(["a.npy", "b.npy"])
    np.savez("out/b.npz", y=-np.load("out/b/y.npy"))
    assert "both 'b' and 'b.npz'" in get_error_message(*COMPARE)


@pytest.mark.parametrize("missing", ["in/3.npy", "out/3"])
def test_unpaired_sample_is_rejected(missing):
    save_samples(["1.npy", "2.npy", "3.npy"])
    Path(missing).rename("moved")
    assert "'3" in get_error_message(*COMPARE)


def test_partially_matching_indices_are_not_paired_by_position():
    save_samples(["1.npy", "2.npy", "3.npy"], dump_names=["1", "2", "4"])
    assert "none is named after '3.npy'" in get_error_message(*COMPARE)


@pytest.mark.parametrize("is_archive", [False, True])
@pytest.mark.parametrize("command", [["compare"], ["reduce", "-o", "bug"]])
def test_several_dumps_for_one_input_are_rejected(command, is_archive):
    save_samples(["a.npy", "b.npy"])
    for name in "ab" if is_archive else "":
        np.savez(f"out/{name}.npz", y=np.load(f"out/{name}/y.npy"))
        shutil.rmtree(f"out/{name}")
    assert "out/b" in get_error_message(
        *command, "model.onnx", "--input", "in/a.npy", "--against", "out"
    )


@pytest.mark.parametrize(
    "command",
    [["run"], ["convert", "-o", "new.onnx"], ["reduce", "-o", "bug", "--against", "out/x"]],
)
def test_single_sample_commands_reject_several_samples(command):
    save_samples(["x.npy", "x_1.npy"])
    x = np.load("in/x.npy")
    np.savez("both.npz", x=x, other=-x)
    for index in range(2):
        save_array(f"series/test_data_set_{index}/x.npy", x)
    save_array("mixed/a.npy", x)
    Image.new("RGB", (8, 8)).save("mixed/b.png")
    expected = {"in": "x_1.npy", "both.npz": "other", "series": "set_1", "mixed": "b.png"}
    for path, name in expected.items():
        assert name in get_error_message(command[0], "model.onnx", *command[1:], "--input", path)


def test_stack_with_an_upper_case_extension_is_split():
    inputs = [make_noise(*SHAPE, seed=seed) for seed in range(3)]
    save_array("x.NPY", np.concatenate(inputs))
    np.savez("y.npz", y=np.concatenate([run_ort(MODEL, {"x": x})["y"] for x in inputs]))
    assert len(run_json_report(*COMPARE[:3], "x.NPY", "--against", "y.npz")["samples"]) == 3


def test_sample_without_output_leaves_nodes_unverified():
    save_samples(["a.npy", "b.npy"])
    Path("out/b/y.npy").unlink()
    np.save("out/b/c.npy", run_ort(MODEL, {"x": np.load("in/b.npy")}, all_tensors=True)["c"])
    assert [entry["output"] for entry in run_json_report(*COMPARE)["unvouched"]] == ["r", "y"]


def test_calibration_uses_every_kind_of_entry_that_fits():
    save_samples(["x.npy", ".b.npy"])
    for name in "c.PNG", "d.jpg", "e.jfif":
        Image.new("RGB", (8, 8), (10, 200, 90)).save(f"in/{name}")
    np.save("in/labels.npy", np.arange(5))
    command = [*QUANTIZE, "--calib", "in", "--std", "255"]
    assert run_json_report(*command)["samples"]["calibration"] == 5
    assert "'labels.npy'" in run_cli(*command, status=None).stderr


@pytest.mark.parametrize("factor", [100, 8])
def test_two_outlier_samples_fail_quantization(factor):
    np.save("calib.npy", make_noise(64, *SHAPE[1:]))
    samples = make_noise(200, *SHAPE[1:], seed=1)
    np.save("x.npy", samples)
    command = [*QUANTIZE, "--calib", "calib.npy", "--input", "x.npy"]
    report = run_json_report(*command)
    assert (report["verdict"], report["samples"]["outputs"]) == ("noise", 200)
    samples[[1, 198]] *= factor
    np.save("x.npy", samples)
    report = run_json_report(*command)
    assert report["verdict"] == "diverged"
    assert any(line.endswith("from 0: sample 1, sample 198") for line in report["warnings"])


def test_repair_must_meet_its_goal_on_the_input_samples():
    np.save("calib.npy", make_noise(24, *SHAPE[1:]))
    samples = make_noise(40, *SHAPE[1:], seed=1)
    np.save("x.npy", samples)
    command = [*QUANTIZE, "--calib", "calib.npy", "--input", "x.npy", "--repair", "--goal", "15dB"]
    assert "and 40 test samples" in run_cli(*command).stdout
    samples[1] *= 100
    np.save("x.npy", samples)
    assert "Only the test samples miss it" in run_cli(*command, status=1).stdout


@pytest.mark.parametrize("class_count", [1, 4])
def test_near_zero_output_or_near_tie_does_not_fail_quantization(class_count):
    weights = {"w": make_noise(16, class_count)}
    nodes = [
        make_node("MatMul", "x w", "z"),
        make_node("Softmax" if class_count > 1 else "Neg", "z", "y"),
    ]
    save_model(make_model(nodes, {"x": make_noise(1, 16)}, weights))
    np.save("x.npy", make_noise(500, 16))
    assert run_json_report(*QUANTIZE, "--calib", "x.npy", "--input", "x.npy")["verdict"] == "noise"


@pytest.mark.parametrize(("array_name", "raw_name"), [("x", "b"), ("b", "x")])
def test_a_raw_sample_beside_an_array_is_used(array_name, raw_name):
    save_array(f"in/{array_name}.npy", make_noise(*SHAPE))
    make_noise(*SHAPE, seed=1).tofile(f"in/{raw_name}.bin")
    counts = run_json_report(*QUANTIZE, "--calib", "in", "--input", "in")["samples"]
    assert (counts["calibration"], counts["outputs"]) == (2, 2)


def test_a_raw_file_that_fits_no_input_is_skipped_with_one_warning():
    save_array("in/x.npy", make_noise(*SHAPE))
    Path("in/labels.bin").write_bytes(bytes(20))
    log = run_cli(*QUANTIZE, "--calib", "in", "--input", "in").stderr
    assert log.count("labels.bin") == 1

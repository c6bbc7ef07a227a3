"""Dumps as other programs write them: Finder, ml_dtypes, TPU-MLIR and Polygraphy."""

import io
import shutil
import zipfile
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from support import (
    ROOT,
    get_error_message,
    make_model,
    make_node,
    make_noise,
    run_cli,
    run_compare,
    run_json_report,
    save_inputs,
    save_model,
    save_tensors,
)

FEED = {"x": make_noise(2, 8)}
MODEL = make_model([make_node("Neg", "x", "a"), make_node("Relu", "a", "y")], FEED)
EXPECTED = {"a": -FEED["x"], "y": np.maximum(-FEED["x"], 0)}
APPLE_DOUBLE_HEADER = b"\0\x05\x16\x07\0\x02\0\0Mac OS X        ".ljust(176, b"\0")


def encode_npy(array):
    stream = io.BytesIO()
    np.save(stream, array)
    return stream.getvalue()


def write_finder_archive(path, tensors):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("dump/", b"")
        archive.writestr("dump/.DS_Store", b"\0\0\0\x01Bud1")
        archive.writestr("__MACOSX/dump/._.DS_Store", APPLE_DOUBLE_HEADER)
        for name, array in tensors.items():
            archive.writestr(f"dump/{name}.npy", encode_npy(array))
            archive.writestr(f"__MACOSX/dump/._{name}.npy", APPLE_DOUBLE_HEADER)
    return path


def test_finder_metadata_in_an_archive_is_skipped():
    report = run_compare(MODEL, FEED, write_finder_archive("dump.zip", EXPECTED))
    assert report["verdict"] == "match"
    assert not any("skipped" in warning for warning in report["warnings"])
    faulty = write_finder_archive("dump.zip", EXPECTED | {"y": EXPECTED["a"]})
    assert run_compare(MODEL, FEED, faulty)["verdict"] == "diverged"


def test_an_array_named_like_metadata_is_read():
    model = make_model([make_node("Neg", "x", "._a")], FEED)
    assert run_compare(model, FEED, {"._a": FEED["x"]})["verdict"] == "diverged"


@pytest.mark.parametrize(
    ("dtype", "message"),
    [
        (ml_dtypes.int4, "'V1' (int4, "),
        (ml_dtypes.bfloat16, "'V2' (bfloat16, "),
        ("V16", "'V16' is not supported"),
    ],
)
def test_a_void_array_is_described_by_its_element_size(dtype, message):
    np.save("x.npy", np.zeros((2, 8), dtype))
    assert message in get_error_message("run", save_model(MODEL), "--input", "x.npy")


@pytest.mark.parametrize("has_inputs", [False, True])
def test_tpu_mlirs_float_archive_is_read_only_by_name(has_inputs):
    Path("work").mkdir()
    archive = save_tensors({"y_Relu": EXPECTED["y"]}, "work/m_top_outputs.npz")
    if has_inputs:
        save_tensors(FEED, "work/m_in_f32.npz")
    message = get_error_message(
        "compare", save_model(MODEL), *save_inputs(FEED), "--against", "work"
    )
    assert "--debug" in message
    assert archive in message
    assert run_compare(MODEL, FEED, archive)["verdict"] == "match"


# Polygraphy 0.53.6 wrote three iterations of this model to these directories.
POLYGRAPHY_MODEL = make_model(
    [make_node("Add", "x z", "a"), make_node("Relu", "a", "y")], {"x": [2, 3], "z": [2, 3]}
)
INPUTS, OUTPUTS = (ROOT / "test/data/dumps/polygraphy" / name for name in ("inputs", "outputs"))


def compare_polygraphy(inputs, outputs):
    return run_json_report(
        "compare", save_model(POLYGRAPHY_MODEL), "-i", inputs, "--against", outputs
    )


def test_polygraphys_iteration_files_are_inputs_and_dumps():
    inputs = INPUTS / "0000000001.json"
    assert compare_polygraphy(inputs, OUTPUTS / "0000000001.json")["verdict"] == "match"
    assert compare_polygraphy(inputs, OUTPUTS / "0000000002.json")["verdict"] == "diverged"


def test_a_polygraphy_directory_of_one_iteration_is_one_sample():
    for source in (INPUTS, OUTPUTS):
        Path(source.name).mkdir()
        shutil.copy(source / "0000000002.json", source.name)
    assert compare_polygraphy("inputs", "outputs")["verdict"] == "match"


def test_each_polygraphy_iteration_is_a_sample():
    assert compare_polygraphy(INPUTS, OUTPUTS)["verdict"] == "match"
    shutil.copytree(OUTPUTS, "faulty")
    shutil.copy("faulty/0000000000.json", "faulty/0000000002.json")
    assert compare_polygraphy(INPUTS, "faulty")["verdict"] == "diverged"


def test_one_input_is_not_compared_with_several_iterations():
    arguments = ["-i", INPUTS / "0000000001.json", "--against", OUTPUTS]
    assert "contains 3 iterations" in get_error_message(
        "compare", save_model(POLYGRAPHY_MODEL), *arguments
    )


def test_info_lists_the_first_iteration_of_a_polygraphy_directory():
    completed = run_cli("info", OUTPUTS)
    assert "0000000000.json, the first of its 3 iterations" in " ".join(completed.stderr.split())
    assert "contains 2 tensors" in completed.stdout

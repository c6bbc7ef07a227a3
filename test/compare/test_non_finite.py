"""Tests that NaN and Inf in a dump are findings, and that reports remain strict JSON."""

from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from lane_network import BODY, FEED, MODEL, OUT, make_target_dump
from pages import read_page_data
from support import (
    get_error_message,
    make_noise,
    parse_json,
    run_cli,
    run_json_report,
    save_model,
    save_tensors,
)
from vendors import write_polygraphy, write_rknn, write_tidl

REFERENCE_DUMP = make_target_dump()
REPORT_OPTIONS = ["--html", "r.html", "--junit", "r.xml"]
CORRUPTIONS = {
    "one NaN": (np.s_[0, 1, 2, 3], np.nan),
    "both infinities": (np.s_[0, 1, 2, :2], [np.inf, -np.inf]),
    "all NaN": (np.s_[:], np.nan),
    "all Inf": (np.s_[:], np.inf),
}


def corrupt_array(array, corruption):
    index, value = CORRUPTIONS[corruption]
    array = array.copy()
    array[index] = value
    return array


def run_strict_report(*arguments, status):
    result = run_cli(*arguments, "--json", "-", status=status)
    if "--html" in arguments:
        read_page_data(Path("r.html"))
        ElementTree.parse("r.xml")
    return parse_json(result.stdout)


@pytest.fixture(autouse=True)
def save_model_and_input(enter_temporary_directory):
    save_model(MODEL)
    np.save("x.npy", FEED["image"])


@pytest.mark.parametrize("corruption", CORRUPTIONS)
@pytest.mark.parametrize(("layer", "dtype"), [(BODY, np.float32), (OUT, np.float16)])
def test_layer_with_non_finite_values_is_reported(corruption, layer, dtype):
    dump = REFERENCE_DUMP | {layer: corrupt_array(REFERENCE_DUMP[layer], corruption)}
    save_tensors({name: array.astype(dtype) for name, array in dump.items()}, "d.npz")
    command = ["compare", "model.onnx", "-i", "x.npy", "--against", "d.npz", *REPORT_OPTIONS]
    report = run_strict_report(*command, status=1)
    assert report["culprit"]["output"] == layer
    error = next(x["isolated"] for x in report["layers"] if x["output"] == layer)
    assert (error["nan"], error["inf"]) == (
        np.isnan(dump[layer]).sum(),
        np.isinf(dump[layer]).sum(),
    )


@pytest.mark.parametrize("dump_format", ["rknn", "tidl", "polygraphy"])
def test_non_finite_values_in_vendor_formats(dump_format):
    dump = REFERENCE_DUMP | {
        BODY: corrupt_array(corrupt_array(REFERENCE_DUMP[BODY], "one NaN"), "both infinities")
    }
    path = "d.json" if dump_format == "polygraphy" else "d"
    {
        "rknn": lambda: write_rknn(path, {"simulator": dump}),
        "tidl": lambda: write_tidl(path, dump),
        "polygraphy": lambda: write_polygraphy(path, {"engine": [dump]}),
    }[dump_format]()
    report = run_json_report("compare", "model.onnx", "-i", "x.npy", "--against", path)
    assert report["culprit"]["output"] == BODY
    tensor_info = next(t for t in run_json_report("info", path)["tensors"] if t["name"] == BODY)
    assert (tensor_info["nan"], tensor_info["inf"]) == (1, 2)


@pytest.mark.parametrize("corruption", ["both infinities", "all NaN"])
def test_non_finite_values_in_outputs_samples_stages_and_reduce(corruption):
    dump = REFERENCE_DUMP | {OUT: corrupt_array(REFERENCE_DUMP[OUT], corruption)}
    save_tensors(REFERENCE_DUMP, "clean.npz")
    save_tensors(dump, "d.npz")
    save_tensors({"nameless": dump[OUT]}, "out.npz")
    save_tensors(
        {name: np.concatenate([REFERENCE_DUMP[name], dump[name]]) for name in dump}, "stack.npz"
    )
    np.save("two.npy", np.concatenate([FEED["image"]] * 2))
    for dump_paths in ("out.npz", "first=clean.npz second=d.npz", "stack.npz"):
        input_path = "two.npy" if dump_paths == "stack.npz" else "x.npy"
        command = [
            "compare",
            "model.onnx",
            "-i",
            input_path,
            "--against",
            *dump_paths.split(),
            *REPORT_OPTIONS,
        ]
        assert run_strict_report(*command, status=1)["verdict"] == "diverged"
    command = ["reduce", "model.onnx", "-i", "x.npy", "--against", "d.npz", "-o", "bug"]
    assert run_strict_report(*command, status=None)["schema"] == 1
    assert Path("bug/model.onnx").exists()


@pytest.mark.parametrize("corruption", ["one NaN", "both infinities"])
def test_non_finite_values_do_not_pair_unrelated_dump(corruption):
    unrelated_dump = {
        "first": make_noise(1, 5, 7, 7),
        "nameless": corrupt_array(make_noise(*REFERENCE_DUMP[OUT].shape), corruption),
    }
    save_tensors(unrelated_dump, "d.npz")
    command = ["compare", "model.onnx", "-i", "x.npy", "--against", "d.npz"]
    assert "nothing to compare" in get_error_message(*command)


@pytest.mark.parametrize("corruption", ["one NaN", "all Inf"])
def test_non_finite_values_in_input(corruption):
    np.save("x.npy", corrupt_array(FEED["image"], corruption))
    np.save("calib.npy", FEED["image"])
    run_strict_report("run", "model.onnx", "-i", "x.npy", "--dump", "d.npz", status=0)
    for command in (
        "compare model.onnx -i x.npy --against d.npz --html r.html --junit r.xml",
        "compare model.onnx -i x.npy --target int8 --calib calib.npy --html r.html --junit r.xml",
        "quantize model.onnx -i x.npy --target int8 --calib calib.npy",
        "convert model.onnx -i x.npy -o o.onnx --layout nhwc",
    ):
        result = run_cli(*command.split(), "--json", "-", status=None)
        assert "NaN" in result.stderr if result.returncode == 2 else parse_json(result.stdout), (
            command
        )

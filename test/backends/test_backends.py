"""Tests `compare` with a backend as the target, and its calibration data."""

import os
import resource
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from support import (
    BUILD,
    CASES,
    get_error_message,
    load_tensors,
    make_model,
    make_node,
    make_noise,
    make_single_node_model,
    parse_json,
    run_cli,
    run_json_report,
    run_ort,
    save_inputs,
    save_model,
)

XNNPACK = BUILD / "examples" / "backends" / "xnnpack.so"
FAULTY = BUILD / "test" / "backends" / "faulty.so"
SCENES = CASES / "unpool_scenes"
COMPARE = ["compare", "model.onnx", "--input", "x.npy"]


def make_smooth_samples(count, seed=0):
    """Return spatially smooth noise, which resembles photographs."""
    return (make_noise(count, 4, 16, 16, seed=seed).cumsum(2).cumsum(3) / 16).astype(np.float32)


@pytest.fixture
def model():
    nodes = [
        make_node("Conv", "x w1 b1", "a", pads=[1, 0, 1, 2]),
        make_node("Relu", "a", "b"),
        make_node("Conv", "b w2", "c", group=8, dilations=[2, 1], pads=[2, 1, 2, 1]),
        make_node("Tanh", "c", "d"),
        make_node("Conv", "d w3 b1", "y", group=2, strides=[2, 1]),
    ]
    weights = {
        "w1": make_noise(8, 4, 3, 3) / 6,
        "w2": make_noise(8, 1, 3, 3) / 6,
        "w3": make_noise(8, 4, 3, 2),
    }
    np.save("calib.npy", make_smooth_samples(12))
    np.save("x.npy", make_smooth_samples(12)[:1])
    return save_model(make_model(nodes, {"x": [1, 4, 16, 16]}, weights | {"b1": make_noise(8)}))


def compare_faulty_backend(fault, nodes="", status=None):
    environment = os.environ | {"FAULT": fault, "FAULTY_NODES": nodes}
    options = ["--backend", FAULTY, "--calib", "calib.npy", "--json", "-"]
    result = run_cli(*COMPARE, *options, env=environment, status=status)
    return result.stderr if status == 2 else parse_json(result.stdout)


def list_faulty_nodes(report):
    return [finding["culprit"]["node"] for finding in report["findings"]]


@pytest.mark.parametrize("target", ["int8", "int16", "fp16", "tidl", "hailo", "int8,power-of-two"])
def test_correct_quantization_is_noise(model, target):
    report = run_json_report(*COMPARE, "--target", target, "--calib", "calib.npy")
    assert (report["verdict"], report["findings"]) == ("noise", [])
    assert not [line for line in report["warnings"] if "calibration" in line]


def test_vendor_scheme_is_labeled_as_approximation(model):
    assert "approximation" in run_cli(*COMPARE, "--target", "tidl", "--calib", "calib.npy").stderr


def test_xnnpack_difference_is_noise(model):
    shutil.copy(XNNPACK, ".")
    report = run_json_report(*COMPARE, "--backend", "xnnpack.so", "--calib", "calib.npy")
    assert report["verdict"] == "noise"
    image_options = ["--input", min(SCENES.glob("*.png")), "--calib", SCENES, "--std", "255"]
    report = run_json_report(
        "compare", CASES / "unpool_seg.onnx", "--backend", XNNPACK, *image_options
    )
    assert report["verdict"] == "noise"


def test_wrong_kernels_are_located_and_explained(model):
    report = compare_faulty_backend("flipped", "a_node y_node", status=1)
    assert list_faulty_nodes(report) == ["a_node", "y_node"]
    for finding in report["findings"]:
        assert (finding["cause"]["kind"], finding["cause"]["proven"]) == ("conv.kernel_order", True)


@pytest.mark.parametrize("fault", ["nan", "infinity", "three_steps"])
@pytest.mark.parametrize("nodes", ["a_node", "c_node y_node"])
def test_single_wrong_element_is_found_and_masks_no_later_fault(model, fault, nodes):
    report = compare_faulty_backend(fault, nodes, status=1)
    assert list_faulty_nodes(report) == nodes.split()
    # An infinity saturates at the end of the quantization range.
    expected_text = {"nan": "returns NaN", "infinity": "steps off", "three_steps": "3 steps off"}
    assert expected_text[fault] in str(report["findings"])


def test_wrong_shape_is_an_error(model):
    message = compare_faulty_backend("shape", "c_node", status=2)
    assert "`run` failed for c_node" in message
    assert "must be float32 1x8x16x16, got float32 7" in message
    assert "got NULL" in compare_faulty_backend("nothing", "c_node", status=2)


def test_backend_that_declines_all_nodes_is_an_error(model):
    assert "declined every node" in compare_faulty_backend("declines", status=2)


def test_smaller_vtable_omits_kernels(model):
    assert compare_faulty_backend("older")["verdict"] == "noise"


def test_invalid_backend_options_are_rejected(model):
    assert "nnpar_backend_entry() returned NULL" in compare_faulty_backend("entry", status=2)
    assert "does not export" in get_error_message(
        *COMPARE, "--backend", BUILD / "lib" / "libnnparity.so"
    )
    assert "cannot load the backend" in get_error_message(*COMPARE, "--backend", "x.npy")
    assert "expected int8" in get_error_message(*COMPARE, "--target", "int3")
    assert "--calib" in get_error_message(*COMPARE, "--target", "int8")
    assert "only one of" in get_error_message(*COMPARE, "--target", "int8", "--against", "x.npy")
    assert "--calib requires" in get_error_message(
        *COMPARE, "--against", "x.npy", "--calib", "x.npy"
    )


def collect_statistics(*options, command=COMPARE):
    """Map each tensor name to its statistics row and its per-channel min and max."""
    result = run_cli(
        *command, "--target", "int16", *options, "--save-statistics", "s.npz", status=None
    )
    assert result.returncode < 2, result.stderr
    saved = load_tensors("s.npz")
    names = saved["names"].tobytes().decode().split("\0")[:-1]
    channels = np.split(saved["channels"], saved["tallies"][:, 6].astype(int).cumsum()[:-1])
    return {
        n: (t[:8].tolist(), c.tolist())
        for n, t, c in zip(names, saved["tallies"], channels, strict=True)
    }


def test_statistics_match_numpy(model):
    runs = [
        run_ort(model, {"x": x[None]}, all_tensors=True) | {"x": x[None]}
        for x in make_smooth_samples(12)
    ]
    actual = collect_statistics("--calib", "calib.npy")
    assert actual.keys() == runs[0].keys()
    for name, (row, channels) in actual.items():
        values = np.concatenate([run[name] for run in runs])
        assert row[:3] == [12, values.size, 0]
        np.testing.assert_allclose(row[3:5], [values.min(), values.max()], atol=1e-5)
        channel_ranges = np.stack([values.min((0, 2, 3)), values.max((0, 2, 3))], 1)
        np.testing.assert_allclose(channels, channel_ranges, atol=1e-5)


def test_all_data_formats_give_same_statistics(model):
    expected = collect_statistics("--calib", "calib.npy")
    Path("samples/labels").mkdir(parents=True)
    Path("samples/list.txt").write_text("a list")
    for index, x in enumerate(make_smooth_samples(12)):
        np.save(f"samples/{index}.npy", x)
    np.save("fortran.npy", np.asfortranarray(make_smooth_samples(12)))
    np.save("swapped.npy", make_smooth_samples(12).astype(">f4"))
    np.save("wide.npy", make_smooth_samples(12)[:, None].astype(np.float64))
    np.savez_compressed("packed.npz", x=make_smooth_samples(12))
    for path in ("samples", "fortran.npy", "swapped.npy", "wide.npy", "packed.npz"):
        assert collect_statistics("--calib", path) == expected, path
    assert (
        "skipped 2 of its 14" in run_cli(*COMPARE, "--target", "int8", "--calib", "samples").stderr
    )

    for index, part in enumerate(np.split(make_smooth_samples(12), 3)):
        np.save("part.npy", part)
        if index < 2:
            collect_statistics("--calib", "part.npy")
            shutil.move("s.npz", f"{index}.npz")
    assert collect_statistics("--calib", "part.npy", "--statistics", "0.npz", "1.npz") == expected


@pytest.mark.parametrize(("batch", "sample_count"), [("N", 12), (1, 12), (3, 4)])
@pytest.mark.parametrize("path", ["stack.npy", "stack.npz"])
def test_stack_is_split_by_model_batch_size(batch, sample_count, path):
    save_model(make_single_node_model("Neg", {"x": [batch, 3, 8, 8]}))
    stack = make_noise(12, 3, 8, 8)
    np.save("x.npy", stack[: 12 // sample_count])
    np.save("stack.npy", stack)
    np.savez("stack.npz", x=stack)
    assert collect_statistics("--calib", path)["x"][0][:5] == [
        sample_count,
        stack.size,
        0,
        stack.min(),
        stack.max(),
    ]
    np.save("last.npy", stack.transpose(0, 2, 3, 1))
    assert "looks like NHWC" in get_error_message(
        *COMPARE, "--target", "int8", "--calib", "last.npy"
    )


@pytest.mark.parametrize(
    ("input_shape", "array_shape"), [([4], (8,)), ([1, 6], (6, 1)), ([3, 6, 6], (6, 6, 3))]
)
def test_array_of_mismatched_shape_is_rejected(input_shape, array_shape):
    save_model(make_single_node_model("Neg", {"x": input_shape}))
    np.save("x.npy", make_noise(*input_shape))
    np.save("other.npy", make_noise(*array_shape))
    shape = "x".join(map(str, array_shape))
    assert f": shape {shape} " in get_error_message(
        *COMPARE, "--target", "int8", "--calib", "other.npy"
    )


def test_image_options_apply_to_calibration_images():
    Path("pictures").mkdir()
    for index in range(2):
        Image.new("RGB", (8, 8), (10 + index, 20, 30)).save(f"pictures/{index}.png")
    save_model(make_single_node_model("Neg", {"x": [1, 3, 8, 8]}))
    np.save("x.npy", make_noise(1, 3, 8, 8))
    actual = collect_statistics("--calib", "pictures", "--bgr", "--mean", "2,4", "6", "--std", "2")
    assert actual["x"][1] == [[14, 14], [8, 8], [2, 2.5]]
    assert "--std applies only to" in get_error_message(
        *COMPARE, "--target", "int8", "--calib", "x.npy", "--std", "2"
    )


def test_several_inputs_come_from_archives():
    save_model(make_single_node_model("Add", {"p": [1, 4], "q": [1, 4]}))
    Path("pairs").mkdir()
    for index in range(3):
        np.savez(f"pairs/{index}.npz", q=make_noise(1, 4) + index, p=make_noise(1, 4))
    command = ["compare", "model.onnx", "--input", "pairs/0.npz"]
    assert (
        collect_statistics("--calib", "pairs", command=command)["q"][0][4]
        == (make_noise(1, 4) + 2).max()
    )
    np.save("one.npy", make_noise(5, 4))
    assert "no tensor for input 'q'" in get_error_message(
        *command, "--target", "int8", "--calib", "one.npy"
    )


def test_stack_is_read_one_sample_at_a_time():
    save_model(make_single_node_model("Neg", {"x": [1, 1, 512, 512]}))
    np.save("x.npy", make_noise(1, 1, 512, 512))
    np.lib.format.open_memmap("stack.npy", "w+", np.float32, (128, 1, 512, 512))  # 128 MiB, sparse

    def limit_memory():
        resource.setrlimit(resource.RLIMIT_DATA, (100 << 20, 100 << 20))

    options = ["--target", "fp16", "--calib", "stack.npy", "--save-statistics", "s.npz"]
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    run_cli(*COMPARE, *options, "--threads", "1", preexec_fn=limit_memory, env=environment)
    assert load_tensors("s.npz")["tallies"][0, 0] == 128


@pytest.mark.parametrize(
    ("data", "expected_text"),
    [
        (np.ones_like(make_smooth_samples(12)), "is constant"),
        (make_smooth_samples(1).repeat(12, 0), "the same in every sample"),
        (make_noise(12, 4, 16, 16), "random noise"),
        (make_smooth_samples(3), "only 3 samples"),
        (make_smooth_samples(12) * 255, "normalize both"),
        (make_smooth_samples(12) / 255, "normalize both"),
        (np.where(make_smooth_samples(12) > 1, np.nan, make_smooth_samples(12)), "NaN"),
    ],
)
def test_poor_calibration_data_produces_warning(model, data, expected_text):
    np.save("calib.npy", data)
    report = run_json_report(*COMPARE, "--target", "int8", "--calib", "calib.npy", "--budget", "0")
    assert expected_text in " ".join(report["warnings"])


def test_mismatched_and_corrupt_statistics_are_rejected(model):
    collect_statistics("--calib", "calib.npy")
    valid_arrays = load_tensors("s.npz")
    command = [*COMPARE, "--target", "int8", "--statistics"]
    assert "not an nnparity statistics file" in get_error_message(*command, "x.npy")
    np.savez("bad.npz", **valid_arrays | {"nnparity_statistics_version": np.array([[2]])})
    assert "version 2" in get_error_message(*command, "bad.npz")
    for name in ("names", "bins", "channels"):
        np.savez("bad.npz", **valid_arrays | {name: valid_arrays[name][:-1]})
        assert "bad.npz: statistics file is corrupt" in get_error_message(*command, "bad.npz")
    assert "must have the extension .npz" in get_error_message(
        *command, "s.npz", "--save-statistics", "t"
    )
    save_model(make_single_node_model("Neg", {"x": [1, 4, 16, 16]}, outputs="other"))
    assert "no entry for tensor 'other'" in get_error_message(*command, "s.npz")


def test_output_that_rounds_to_zero_diverges():
    x = {"x": make_noise(1, 2, 12, 12)}
    nodes = [
        make_node("Mul", "x big", "b"),
        make_node("Concat", "x b", "c", axis=1),
        make_node("Conv", "c w", "y"),
    ]
    weights = {"big": np.float32(1e4), "w": np.float32([1, 1, 0, 0]).reshape(1, 4, 1, 1)}
    model = save_model(make_model(nodes, x, weights))
    np.save("calib.npy", x["x"])
    options = ["--target", "int8", "--calib", "calib.npy"]
    assert run_json_report("compare", model, *save_inputs(x), *options)["verdict"] == "diverged"

"""Metadata and numbered names that contradict the files never make a sound target diverge."""

from pathlib import Path

import numpy as np
import pytest

import nnparity
from support import make_model, make_node, make_noise, make_single_node_model, run_ort

X = make_noise(1, 3, 6, 10)
MODEL = make_model(
    [make_node("Conv", "x w", "conv"), make_node("Tanh", "conv", "y")],
    {"x": X},
    {"w": make_noise(4, 3, 1, 1) / 2},
)
LAYERS = run_ort(MODEL, {"x": X}, all_tensors=True)


def encode_tensor(array, dtype):
    if np.dtype(dtype).kind == "f":
        return array.astype(dtype)
    limits = np.iinfo(dtype)
    fractions = (array - array.min()) / np.ptp(array)
    return np.round(limits.min + fractions * (limits.max - limits.min)).astype(dtype)


def save_qnn_output(layers, dtype, declared_dtype, declared_shape):
    Path("output/Result_0").mkdir(parents=True, exist_ok=True)
    lines = []
    for name, array in layers.items():
        suffix = "" if dtype == "f4" else "_native"
        path = f"output/Result_0/{name}{suffix}.raw"
        encode_tensor(array.transpose(0, 2, 3, 1), dtype).tofile(path)
        lines += [f"- tensor_name: {name}", f"  datatype: QNN_DATATYPE_{declared_dtype}"]
        lines += [f"  dimensions: {declared_shape}"]
    Path("output/execution_metadata.yaml").write_text("\n".join(lines))
    return "output"


@pytest.mark.parametrize(
    ("dtype", "declared_dtype", "declared_shape"),
    [
        ("f4", "UFIXED_POINT_8", [1, 12, 20, 4]),
        ("f4", "FLOAT_16", [2, 6, 10, 4]),
        ("f4", "FLOAT_32", [1, 10, 6, 4]),
        ("f4", "FLOAT_32", [1, 4, 6, 10]),
        ("f4", "FLOAT_32", [1, 7, 7, 4]),
        ("f4", "INT_32", [1, 6, 10, 4]),
        ("f2", "UFIXED_POINT_16", [1, 6, 10, 4]),
        ("f2", "UFIXED_POINT_8", [1, 6, 10, 4]),
        ("u2", "FLOAT_16", [1, 6, 10, 4]),
        ("u1", "SFIXED_POINT_8", [1, 6, 10, 4]),
        ("i1", "UFIXED_POINT_8", [1, 6, 10, 4]),
        ("u1", "FLOAT_32", [1, 3, 5, 4]),
    ],
)
def test_stale_metadata_neither_causes_nor_hides_a_fault(dtype, declared_dtype, declared_shape):
    dump = save_qnn_output(LAYERS, dtype, declared_dtype, declared_shape)
    assert nnparity.compare(MODEL, X, against=dump, budget=0).ok
    faulty = {**LAYERS, "y": np.abs(LAYERS["y"])}
    dump = save_qnn_output(faulty, dtype, declared_dtype, declared_shape)
    report = nnparity.compare(MODEL, X, against=dump, budget=0)
    assert (report.verdict, report.culprit.output) == ("diverged", "y")


def test_file_that_fits_neither_metadata_nor_model_is_an_error():
    cropped = {**LAYERS, "y": LAYERS["y"][:, :, :5]}
    with pytest.raises(nnparity.Error, match=r"y\.raw has 800 bytes.*truncated"):
        nnparity.compare(
            MODEL, X, against=save_qnn_output(cropped, "f4", "FLOAT_32", [1, 6, 10, 4])
        )


def compare_listed_samples(input_pattern, input_numbers, dump_pattern, dump_numbers):
    """Saves the result of input `input_numbers[k]` as the dump `dump_numbers[k]`."""
    for input_number, dump_number in zip(input_numbers, dump_numbers, strict=True):
        x = make_noise(1, 40, seed=input_number)
        for path, array in [
            (Path(input_pattern.format(input_number)), x),
            (Path("dumps", dump_pattern.format(dump_number)), -x),
        ]:
            path.parent.mkdir(parents=True, exist_ok=True)
            np.save(path, array)
    lines = ["# a comment", *map(input_pattern.format, input_numbers)]
    Path("list.txt").write_text("\n".join(lines))
    model = make_single_node_model("Neg", {"x": [1, 40]})
    return nnparity.compare(model, "list.txt", against="dumps", budget=0).verdict


@pytest.mark.parametrize("input_pattern", ["{}.npy", "v2_{}.npy", "s{}/x.npy"])
@pytest.mark.parametrize(
    ("input_numbers", "dump_pattern", "dump_numbers"),
    [
        ([2, 0, 1], "Result_{}/y.npy", [0, 1, 2]),
        ([2, 0, 1], "Result_{}.npy", [0, 1, 2]),
        ([0, 7, 2], "{}.npy", [0, 1, 2]),
        ([1, 0, 1], "{}.npy", [0, 1, 2]),
        ([3, 9, 1], "out_{}.npy", [1, 2, 3]),
        ([5, 3, 11], "{}.npy", [5, 3, 11]),
        ([5, 3, 11], "fp16_{}.npy", [5, 3, 11]),
    ],
)
def test_numbered_dumps_pair_with_a_list(input_pattern, input_numbers, dump_pattern, dump_numbers):
    verdict = compare_listed_samples(input_pattern, input_numbers, dump_pattern, dump_numbers)
    assert verdict == "match"


def test_exchanged_results_diverge():
    assert compare_listed_samples("{}.npy", [2, 0, 1], "Result_{}/y.npy", [1, 0, 2]) == "diverged"


@pytest.mark.parametrize("dump_pattern", ["{}.npy", "out_{}.npy"])
def test_numbers_that_may_be_positions_or_names_are_an_error(dump_pattern):
    with pytest.raises(nnparity.Error, match="may be positions in list"):
        compare_listed_samples("{}.npy", [2, 0, 1], dump_pattern, [0, 1, 2])


def test_numbered_directories_do_not_hide_that_dumps_have_the_samples_names():
    paths = ["camera1/image3.npy", "camera2/image1.npy", "camera3/image2.npy"]
    for seed, path in enumerate(map(Path, paths)):
        x = make_noise(1, 40, seed=seed)
        for array_path, array in [(path, x), (Path("dumps", path.name), -x)]:
            array_path.parent.mkdir(exist_ok=True)
            np.save(array_path, array)
    Path("list.txt").write_text("\n".join(paths))
    model = make_single_node_model("Neg", {"x": [1, 40]})
    with pytest.raises(nnparity.Error, match="may be positions in list"):
        nnparity.compare(model, "list.txt", against="dumps", budget=0)

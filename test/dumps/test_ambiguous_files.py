"""A file that has several readings gets the right one, or an error."""

import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import nnparity
from support import (
    get_error_message,
    make_model,
    make_node,
    make_noise,
    make_single_node_model,
    run_json_report,
    run_ort,
    save_model,
    save_text_dump,
)

X = make_noise(1, 8)
CLASSIFIER = make_model(
    [make_node("MatMul", "x w", "h"), make_node("Softmax", "h", "y")],
    {"x": X},
    {"w": make_noise(8, 50, seed=1)},
)


def load_input(path, shape):
    return nnparity.run(make_single_node_model("Identity", {"x": list(shape)}), path)


@pytest.mark.parametrize("number_format", ["%.4f", "%.3f", "%.2f", "%.3e", "%.4g", "%.3g"])
def test_few_digits_neither_cause_nor_hide_a_fault(number_format):
    layers = run_ort(CLASSIFIER, {"x": X}, all_tensors=True)
    report = nnparity.compare(CLASSIFIER, X, against=save_text_dump(layers, number_format))
    assert report.verdict != "diverged"
    assert report.ok or number_format in ("%.3f", "%.2f")
    layers["y"] = np.exp(layers["h"] / 2) / np.exp(layers["h"] / 2).sum()
    dump = save_text_dump(layers, number_format)
    report = nnparity.compare(CLASSIFIER, X, against=dump, budget=0)
    assert (report.verdict, report.culprit.output) == ("diverged", "y")


@pytest.mark.parametrize("sample_count", [1, 3])
@pytest.mark.parametrize("number_format", ["%.2f", "%.1f"])
def test_text_that_rounds_away_the_signal_is_inconclusive(number_format, sample_count):
    weights = make_noise(8, 50) / 400
    model = make_single_node_model("MatMul", {"x": X}, {"w": weights})
    inputs = make_noise(sample_count, 8)
    np.savetxt("y.txt", inputs @ weights, number_format)
    report = nnparity.compare(model, inputs, against="y.txt")
    assert report.verdict == "inconclusive"
    assert "too few digits" in str(report)


def run_deep_classifier(round_values, slope):
    """Returns the model, its input, and the layers of a target with a leaky activation."""
    x, first, second = make_noise(1, 64), make_noise(64, 128) * 0.15, make_noise(128, 100) * 0.15
    nodes = [
        make_node("MatMul", "x first", "h"),
        make_node("Relu", "h", "r"),
        make_node("MatMul", "r second", "z"),
        make_node("Softmax", "z", "y"),
    ]
    h = round_values(round_values(x) @ round_values(first))
    r = round_values(np.where(h > 0, h, slope * h))
    z = round_values(r @ round_values(second))
    layers = {"h": h, "r": r, "z": z, "y": round_values(np.exp(z) / np.exp(z).sum())}
    return make_model(nodes, {"x": x}, {"first": first, "second": second}), x, layers


def round_to_int8(array):
    scale = np.abs(array).max() / 127
    return np.round(array / scale) * scale


@pytest.mark.parametrize("round_values", [round_to_int8, lambda x: np.float32(np.float16(x))])
@pytest.mark.parametrize("number_format", ["%.4f", "%.3f", "%.3g"])
def test_text_that_hides_the_number_format_is_no_fault(number_format, round_values):
    model, x, layers = run_deep_classifier(round_values, slope=0)
    report = nnparity.compare(model, x, against=save_text_dump(layers, number_format), budget=0)
    assert report.verdict != "diverged"


def test_step_of_text_does_not_pass_for_int8():
    model, x, layers = run_deep_classifier(np.float32, slope=0.1)
    dump = save_text_dump({"y": layers["y"]}, "%.2f")
    assert not nnparity.compare(model, x, against=dump, budget=0).ok


def test_agreement_to_few_digits_causes_a_warning():
    layers = run_ort(CLASSIFIER, {"x": X}, all_tensors=True)
    report = nnparity.compare(CLASSIFIER, X, against=save_text_dump(layers, "%.2e"))
    assert any("last digit of its text" in warning for warning in report.warnings)


def test_rounded_text_input_causes_a_warning():
    for number_format, warning_count in [("%.2f", 1), ("%g", 0)]:
        np.savetxt("x.txt", make_noise(1, 32), number_format)
        warnings = load_input("x.txt", (1, 32)).warnings
        assert ["few digits" in warning for warning in warnings] == [True] * warning_count


def format_table(rows, has_header, has_index):
    """Imitates pandas' to_csv()."""
    lines = [[index] * has_index + list(row) for index, row in enumerate(rows)]
    header = [[""] * has_index + list(range(len(rows[0])))] * has_header
    return "".join(",".join(map(str, line)) + "\n" for line in header + lines)


@pytest.mark.parametrize("has_index", [False, True])
@pytest.mark.parametrize("has_header", [False, True])
def test_indices_of_pandas_are_not_data(has_header, has_index):
    inputs = make_noise(4, 8)
    outputs = np.concatenate([run_ort(CLASSIFIER, {"x": x[None]})["y"] for x in inputs])
    for x, y in [(inputs, outputs), (inputs[:1], outputs[:1]), (inputs[:1].T, outputs[:1].T)]:
        Path("x.csv").write_text(format_table(x, has_header, has_index))
        Path("result.csv").write_text(format_table(y, has_header, has_index))
        assert nnparity.compare(CLASSIFIER, "x.csv", against="result.csv").verdict == "match"


@pytest.mark.parametrize(
    ("text", "shape", "expected"),
    [
        ("0,1\n0.25,0.75", (2, 2), [0, 1, 0.25, 0.75]),
        ("0,1\n0.25,0.75", (1, 2), None),
        ("0,1\n0.25,0.75", ("n", 2), None),
        ("0,0.5\n1,0.5\n2,0.5", (3, 2), [0, 0.5, 1, 0.5, 2, 0.5]),
        ("0\n0.5\n0.25", (1, "n"), [0, 0.5, 0.25]),
        ("\ta\tb\n0\t0,5\t1,25", (1, "n"), [0.5, 1.25]),
        ("\t0\t1\n0\t0.5\t1.25", (1, "n"), [0.5, 1.25]),
        ('"0,5","-1,125"', (1, "n"), [0.5, -1.125]),
        ("1.#INF00 -1.#IND00 -1.#INF 2 # comment", (1, "n"), [np.inf, np.nan, -np.inf, 2]),
        ('"1,234.5","2,000.25"', (1, "n"), None),
        ("1.234,5;2.000,25", (1, "n"), None),
        ("1,234\t12.5", (1, "n"), None),
        ("1.5\t\t2.5", (1, "n"), None),
        ('1.5\n""\n2.5', (1, "n"), None),
        (",a\n0,1.5\n1,\n2,2.5", (1, "n"), None),
        ('value\n""\n2.5', (1, "n"), None),
        ("value\n#DIV/0!\n2.5", (1, "n"), None),
        ("value\nn/a\n2.5", (1, "n"), None),
        ("1.5f\n2.5", (1, "n"), None),
        ('title\n""\nvalue\n2.5', (1, "n"), [2.5]),
        ("NA,NA\n1.5,2.5", ("n", 2), None),
    ],
)
def test_text_is_read_exactly_or_rejected(text, shape, expected):
    Path("x.csv").write_text(text)
    if expected is None:
        with pytest.raises(nnparity.Error, match=r"x\.csv"):
            load_input("x.csv", shape)
    else:
        np.testing.assert_array_equal(load_input("x.csv", shape)["y"].ravel(), expected)


def test_listed_raw_noise_takes_the_layout_of_its_directory():
    rows, columns = np.mgrid[:16, :20]
    image = np.float32([[rows + columns, 50 - rows, 100 + columns]])
    noise = make_noise(*image.shape)
    Path("list.txt").write_text("noise.raw")
    noise.tofile("noise.raw")
    with pytest.raises(nnparity.Error, match="may be NCHW or NHWC"):
        load_input("list.txt", image.shape)
    for axes in [(0, 1, 2, 3), (0, 2, 3, 1)]:
        noise.transpose(axes).tofile("noise.raw")
        image.transpose(axes).tofile("image.raw")
        np.testing.assert_array_equal(load_input("list.txt", image.shape)["y"], noise)


def test_listed_file_of_unknown_format_is_no_header():
    save_model(CLASSIFIER)
    np.save("x.npy", X)
    X.tofile("a.dat")
    Path("list.txt").write_text("a.dat\nx.npy\n")
    assert "a.dat" in get_error_message("run", "model.onnx", "-i", "list.txt")


def save_sample_directories():
    save_model(CLASSIFIER)
    for directory in ("inputs", "dumps"):
        Path(directory).mkdir()
    for index, x in enumerate(make_noise(3, 1, 8)):
        np.save(f"inputs/s{index}.npy", x)
        np.save(f"dumps/s{index}.npy", run_ort(CLASSIFIER, {"x": x})["y"])


def compare_sample_directories():
    report = run_json_report("compare", "model.onnx", "-i", "inputs", "--against", "dumps")
    return [sample["verdict"] for sample in report["samples"]]


def test_previews_logs_and_annotations_are_not_samples():
    save_sample_directories()
    Path("dumps/logs").mkdir()
    for path in ("dumps/logs/run.txt", "inputs/s0.txt", "inputs/s7.txt"):
        Path(path).write_text("1.5 2.5\n")
    for path in ("inputs/preview.bmp", "dumps/preview.tif"):
        Image.new("RGB", (4, 4)).save(path)
    assert compare_sample_directories() == ["match"] * 3


def test_numbered_text_among_arrays_is_a_sample():
    save_sample_directories()
    for index in (0, 2):
        np.savetxt(f"inputs/s{index}.txt", np.load(f"inputs/s{index}.npy"))
        Path(f"inputs/s{index}.npy").unlink()
    assert compare_sample_directories() == ["match"] * 3


@pytest.mark.parametrize("name", ["output_qnn.bin", "tidl_net_output.bin", "tidl_io_output.bin"])
def test_raw_tensor_may_be_named_after_its_toolchain(name):
    run_ort(CLASSIFIER, {"x": X})["y"].tofile(name)
    assert nnparity.compare(CLASSIFIER, X, against=name).verdict == "match"


def test_zip_members_are_read_again_after_their_eviction():
    arrays = {f"t{index}": make_noise(30_000, seed=index) for index in range(20)}
    with zipfile.ZipFile("d.zip", "w") as archive:
        for name, array in arrays.items():
            archive.writestr(f"{name}.raw", array.tobytes())
    tensors = nnparity.load_tensors("d.zip")
    for name, array in arrays.items():
        np.testing.assert_array_equal(tensors[name], array)


def write_tiled_tiff(pixels, photometric):
    """Writes 16x16x3 bytes as one uncompressed tile, which Pillow cannot."""
    tags = {256: 16, 257: 16, 258: 8, 262: photometric, 277: 3, 322: 16, 323: 16, 324: 8, 325: 768}
    entries = np.array([(tag | 4 << 16, 1, value) for tag, value in tags.items()], "<u4")
    header = b"II*\0" + (8 + pixels.size).to_bytes(4, "little")
    directory = len(tags).to_bytes(2, "little") + entries.tobytes() + bytes(4)
    Path("x.tif").write_bytes(header + pixels.tobytes() + directory)


def test_tiff_with_small_tiles_or_unmarked_bands():
    pixels = np.random.default_rng(0).integers(0, 256, (16, 16, 3), np.uint8)
    write_tiled_tiff(pixels, photometric=2)
    np.testing.assert_array_equal(load_input("x.tif", (1, 16, 16, 3))["y"][0], pixels)
    write_tiled_tiff(pixels, photometric=1)
    with pytest.raises(nnparity.Error, match="several bands"):
        load_input("x.tif", (1, 16, 16, 3))

"""Tests that reproducers and HTML reports contain no private data by default."""

import base64
import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from lane_network import FEED, MODEL, UP, make_target_dump
from pages import prepare_compare, read_page_data, write_page
from scripted_engine import start_scripted_engine
from support import (
    get_error_message,
    load_tensors,
    make_model,
    make_node,
    make_noise,
    run_cli,
    run_ort,
    save_inputs,
    save_model,
    save_tensors,
)

LIBRARY = Path(__file__).resolve().parents[2] / "lib"
RANDOM_TABLE = np.random.default_rng(0).permutation(48)
RANGE = np.arange(48)


def make_reproducer(model, feed):
    """Reduce an unexplained fault, and check expected.npz against ONNX Runtime."""
    dump = {"y": make_noise(*run_ort(model, feed)["y"].shape, seed=9)}
    arguments = [*save_inputs(feed), "--against", save_tensors(dump, "dump.npz")]
    run_cli("reduce", save_model(model), *arguments, "-o", "bug")
    reproducer, inputs = onnx.load("bug/model.onnx"), load_tensors(Path("bug/input.npz"))
    for name, expected in load_tensors(Path("bug/expected.npz")).items():
        np.testing.assert_allclose(run_ort(reproducer, inputs)[name], expected, atol=1e-5)
    return reproducer, inputs


def get_gather_indices(table):
    feed = {"x": make_noise(2, 48)}
    model = make_model([make_node("Gather", "x table", "y", axis=1)], feed, {"table": table})
    (initializer,) = make_reproducer(model, feed)[0].graph.initializer
    return numpy_helper.to_array(initializer)


@pytest.mark.parametrize(
    "table",
    [
        RANDOM_TABLE,
        RANDOM_TABLE.astype(np.int32).reshape(6, 8),
        RANDOM_TABLE - 48,
        np.sort(RANDOM_TABLE[:20]),
        np.concatenate([RANGE[:24], RANDOM_TABLE[:24]]),
        np.array([41, 17, 30]),
        np.array([41, 17]),
    ],
)
def test_lookup_table_is_replaced_with_valid_indices(table):
    indices = get_gather_indices(table)
    assert (indices.shape, indices.dtype) == (table.shape, table.dtype)
    assert np.mean(indices == table) < 0.25
    assert len(np.unique(indices)) > table.size // 3


@pytest.mark.parametrize(
    "table",
    [
        np.roll(RANGE, 5),
        RANGE - 3,
        RANGE[::-1].copy(),
        RANGE[1::3].copy(),
        RANGE // 2,
        RANGE.reshape(2, 24).T.ravel(),
        RANGE.reshape(2, 3, 2, 4).transpose(0, 2, 1, 3).reshape(4, 12),
        np.pad(RANGE, 3, "reflect"),
        np.pad(RANGE, 3, "edge"),
        np.array([1, 0, 3, 2, 5]),
        np.array([37]),
    ],
)
def test_indices_that_a_formula_generates_are_kept(table):
    np.testing.assert_array_equal(get_gather_indices(table), table)


@pytest.mark.parametrize("op_type", ["ScatterElements", "ScatterND"])
def test_synthetic_scatter_indices_are_distinct(op_type):
    table = RANDOM_TABLE[:20].reshape((20, 1) if op_type == "ScatterND" else 20)
    feed = {"x": make_noise(48), "updates": make_noise(20, seed=1)}
    model = make_model([make_node(op_type, "x table updates", "y")], feed, {"table": table})
    indices = numpy_helper.to_array(make_reproducer(model, feed)[0].graph.initializer[0])
    assert len(np.unique(indices)) == 20
    assert np.mean(indices == table) < 0.25


def test_token_ids_and_the_embedding_table_are_replaced():
    feed, embeddings = {"ids": RANDOM_TABLE[None]}, make_noise(48, 8)
    model = make_model(
        [make_node("Gather", "embeddings ids", "y")], feed, {"embeddings": embeddings}
    )
    reproducer, inputs = make_reproducer(model, feed)
    (ids,) = inputs.values()
    assert np.mean(ids == RANDOM_TABLE) < 0.25
    assert not np.isin(numpy_helper.to_array(reproducer.graph.initializer[0]), embeddings).any()


def test_lookup_table_in_a_subgraph_is_replaced():
    nodes = [
        make_node("Constant", [], "table", value=numpy_helper.from_array(RANDOM_TABLE)),
        make_node("Gather", "x table", "gathered"),
    ]
    output = helper.make_tensor_value_info("gathered", TensorProto.FLOAT, [48])
    body = helper.make_graph(nodes, "body", [], [output])
    feed = {"x": make_noise(48), "flag": np.array(True)}
    model = make_model([make_node("If", "flag", "y", then_branch=body, else_branch=body)], feed)
    reproducer, _ = make_reproducer(model, feed)
    assert RANDOM_TABLE[:4].tobytes() not in reproducer.SerializeToString()


def get_heatmap_names(arguments, *options):
    return {
        heatmap["tensor"] for heatmap in read_page_data(write_page(arguments, *options))["pictures"]
    }


def test_page_omits_a_dumped_input_unless_it_is_requested():
    image = FEED["image"][:, ::-1].copy()
    arguments = prepare_compare({"image": image} | make_target_dump(feed={"image": image}))
    encoded_pixels = base64.b64encode(image.tobytes()[:48]).decode()
    assert encoded_pixels in write_page(arguments, "--include-input-data").read_text()
    path = write_page(arguments)
    assert encoded_pixels not in path.read_text()
    data = read_page_data(path)
    assert data["redacted_heatmaps"] == ["image"]
    assert data["pictures"]
    assert "--include-input-data" in path.read_text().partition("<script")[0]


@pytest.mark.parametrize(
    ("nodes", "is_copy"),
    [
        ([make_node("Transpose", "x", "y", perm=[0, 2, 3, 1])], True),
        ([make_node("Sub", "x mean", "centered"), make_node("Div", "centered mean", "y")], True),
        ([make_node("Resize", ["x", "", "scales"], "y")], True),
        ([make_node("AveragePool", "x", "y", kernel_shape=[2, 2])], True),
        ([make_node("Conv", "x color_matrix", "y")], True),
        ([make_node("Conv", "x blur", "y", group=3)], True),
        ([make_node("ConvTranspose", "x blur", "y", group=3, strides=[2, 2])], True),
        ([make_node("Conv", "x dense_blur", "y")], True),
        ([make_node("Conv", "x space_to_depth", "y", strides=[2, 2])], True),
        ([make_node("Conv", "x partial_copy", "y")], True),
        ([make_node("ConvTranspose", "x kernel", "y", group=3)], True),
        ([make_node("ConvTranspose", "x kernel", "y")], False),
        ([make_node("Neg", "blur", "w"), make_node("Conv", "x w", "y", group=3)], True),
        (
            [
                make_node("DequantizeLinear", "quantized_copy scale zero_point", "w"),
                make_node("Conv", "x w", "y"),
            ],
            True,
        ),
        (
            [
                make_node("Transpose", "x", "pixels", perm=[0, 2, 3, 1]),
                make_node("MatMul", "pixels channel_padding", "y"),
            ],
            True,
        ),
        ([make_node("ConvTranspose", "x dense_blur", "y")], True),
        ([make_node("MatMul", "x columns", "wide"), make_node("MatMul", "rows wide", "y")], True),
        (
            [
                make_node("Transpose", "x", "pixels", perm=[0, 2, 3, 1]),
                make_node("MatMul", "pixels projection", "y"),
            ],
            False,
        ),
        (
            [
                make_node("Conv", "x kernel", "features", pads=[1] * 4),
                make_node("Add", "x features", "y"),
            ],
            True,
        ),
        ([make_node("Conv", "x kernel", "features"), make_node("Relu", "features", "y")], False),
    ],
)
def test_copies_of_an_input_are_found_in_the_graph(nodes, is_copy):
    weights = {
        "mean": make_noise(3, 1, 1),
        "scales": np.float32([1, 1, 2, 2]),
        "color_matrix": make_noise(3, 3, 1, 1),
        "kernel": make_noise(3, 3, 3, 3),
        "blur": make_noise(3, 1, 3, 3),
        "dense_blur": make_noise(3, 3, 3, 3) * np.eye(3, dtype=np.float32)[..., None, None],
        "space_to_depth": np.eye(12, dtype=np.float32).reshape(12, 3, 2, 2),
        "partial_copy": np.float32([np.eye(1, 27).reshape(3, 3, 3), make_noise(3, 3, 3)]),
        "quantized_copy": np.eye(12, dtype=np.uint8).reshape(12, 3, 2, 2) * 100 + 128,
        "scale": np.float32(0.01),
        "zero_point": np.uint8(128),
        "channel_padding": np.eye(3, 16, dtype=np.float32),
        "columns": make_noise(8, 20),
        "rows": make_noise(20, 8),
        "projection": make_noise(3, 16),
    }
    feed = {"x": make_noise(1, 3, 8, 8)}
    model = make_model(nodes, feed, weights)
    dump = run_ort(model, feed)
    dump["y"][0, 1, 1, 1] += 7351.25
    arguments = prepare_compare(dump, model, feed)
    assert get_heatmap_names(arguments, "--include-input-data") == {"y"}
    assert get_heatmap_names(arguments) == (set() if is_copy else {"y"})
    assert bool(re.search(r"7351\.2|7\.35e\+03", Path("report.html").read_text())) != is_copy


def test_quantize_omits_the_range_of_an_input():
    calibration = make_noise(4, 3, 12, 20)
    calibration[0, 0, 0, 0] = 7351.25
    np.save("calibration.npy", calibration)
    options = ["--calib", "calibration.npy", *save_inputs(FEED), "--target", "int8"]
    arguments = ["quantize", save_model(MODEL), *options]
    secret = re.compile(r"(?<![\d.])(735\d|7\.35\d*e\+03|57\.88)")
    assert secret.search(write_page(arguments, "--include-input-data").read_text())
    assert not secret.search(write_page(arguments).read_text())


def save_private_files():
    """Save per-stage sample directories, with extra files that cause warnings."""
    for index in range(2):
        feed = {"image": make_noise(1, 3, 12, 20, seed=index)}
        Path(f"acme_inputs/acme_{index}").mkdir(parents=True)
        np.save(f"acme_inputs/acme_{index}/image.npy", feed["image"])
        for stage, faults in (("acme_first", []), ("acme_second", [UP] * index)):
            directory = Path(stage, f"acme_{index}")
            directory.mkdir(parents=True)
            dump = make_target_dump(*faults, feed=feed)
            for position, name in enumerate(dump):
                np.save(directory / f"{position}.npy", dump[name])
            (directory / "acme_notes.xyz").write_text("not an array")
    Path("acme_models").mkdir()
    return Path(save_model(MODEL, "acme_models/model.onnx")).resolve()


@pytest.mark.parametrize("options", [[], ["--no-tensor-data"]])
def test_page_names_no_directory(options):
    arguments = ["compare", save_private_files(), "--input", "acme_inputs"]
    arguments += ["--against", "acme_first", Path("acme_second").resolve()]
    assert "acme_second" in write_page(arguments, "--include-input-data").read_text()
    path = write_page(arguments, *options)
    assert not re.findall(f"acme_|{Path.cwd().name}", path.read_text())
    data = read_page_data(path)
    assert (data["model"], data["broken_stage"]) == ("model.onnx", "stage 1")
    assert data["culprit"]["node"] == "up/Resize"
    assert any(warning.startswith("…: skipped 1 file") for warning in data["warnings"])


def test_page_omits_the_command_of_a_runner():
    with start_scripted_engine("resize") as runner:
        path = write_page([*prepare_compare({})[:-2], "--runner", f"env ACME=/acme/sdk {runner}"])
    assert "/acme" not in path.read_text()


def test_include_input_data_requires_a_page_with_tensor_data():
    arguments = [*prepare_compare(make_target_dump()), "--include-input-data"]
    assert "requires --html" in get_error_message(*arguments)
    assert "mutually exclusive" in get_error_message(
        *arguments, "--html", "r.html", "--no-tensor-data"
    )


def test_every_general_float_conversion_in_a_finding_is_typed():
    """Findings print values with %g, and ratios with %e or %f. See lib/core/redact.h."""
    patterns = ["compare/**/*.c", "faults/patterns/*.c", "quant/evidence.c", "quant/findings.c"]
    paths = [path for pattern in patterns for path in LIBRARY.glob(pattern)]
    assert len(paths) > len(patterns)
    for path in paths:
        untyped = re.sub(r'NP_(VALUE|PARAMETER|PUBLIC)\(\s*"[^"]*"\)', "", path.read_text())
        assert not re.findall(r".*%[-+.\d]*g.*", untyped), path


@pytest.mark.parametrize("stage_count", [1, 2])
def test_the_page_names_no_dump_that_is_named_after_a_sample_directory(stage_count):
    Path("dumps").mkdir()
    for index in range(2):
        feed = {"image": make_noise(1, 3, 12, 20, seed=index)}
        Path(f"inputs/acme_{index}").mkdir(parents=True)
        np.save(f"inputs/acme_{index}/image.npy", feed["image"])
        save_tensors(make_target_dump(*[UP] * index, feed=feed), f"dumps/acme_{index}.npz")
    arguments = ["compare", save_model(MODEL), "--input", "inputs", "--against"]
    arguments += ["first=dumps", "second=dumps"][:stage_count]
    assert "acme_1.npz" in write_page(arguments, "--include-input-data").read_text()
    assert "acme_" not in write_page(arguments).read_text()

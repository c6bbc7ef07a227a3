"""Tests `nnparity compare` on dumps from ONNX Runtime."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from lane_network import (
    BODY,
    BODY_RELU,
    FAULTY_ATTRIBUTES,
    FEED,
    LAYERS,
    MODEL,
    OUT,
    POOL,
    STEM,
    STEM_RELU,
    UP,
    make_target_dump,
)
from support import (
    index_layers,
    make_model,
    make_node,
    make_noise,
    parse_json,
    run_cli,
    run_compare,
    run_json_report,
    run_ort,
    sanitize_file_name,
    save_inputs,
    save_model,
    save_tensors,
)


def list_faulty_outputs(report):
    return [finding["culprit"]["output"] for finding in report["findings"]]


def to_nhwc(dump):
    return {name: array.transpose(0, 2, 3, 1) for name, array in dump.items()}


def run_text_compare(dump, *options, status):
    files = [save_model(MODEL), *save_inputs(FEED), "--against", save_tensors(dump, "d.npz")]
    return run_cli("compare", *files, *options, status=status)


@pytest.mark.parametrize(("options", "tier"), [([], "fast"), (["--exact"], "exact")])
def test_correct_dump_matches(options, tier):
    report = run_compare(MODEL, FEED, make_target_dump(), *options)
    assert (report["verdict"], report["culprit"], report["cause"]) == ("match", None, None)
    assert report["findings"] == report["warnings"] == report["unpaired"] == []
    assert [(x["output"], x["state"]) for x in report["layers"]] == [(n, "agrees") for n in LAYERS]
    assert report["reference"]["tier"] == tier


@pytest.mark.parametrize("faulty", FAULTY_ATTRIBUTES)
def test_only_faulty_layer_is_reported(faulty):
    report = run_compare(MODEL, FEED, make_target_dump(faulty))
    faulty_node = next(n for n in MODEL.graph.node if n.output[0] == faulty)
    assert report["verdict"] == "diverged"
    assert report["culprit"] == {
        "node": faulty_node.name,
        "op": faulty_node.op_type,
        "output": faulty,
    }
    assert report["cause"].keys() >= {"kind", "proven", "detail", "alternatives"}
    assert [x["output"] for x in report["layers"] if x["state"] != "agrees"] == [faulty]
    last = index_layers(report)[OUT]
    assert last["isolated"]["relative"] < 1e-6 < 1e-3 < last["accumulated"]["relative"]


def test_two_faults_are_listed_in_graph_order():
    report = run_compare(MODEL, FEED, dict(reversed(make_target_dump(UP, POOL).items())))
    assert list_faulty_outputs(report) == [POOL, UP]
    assert report["culprit"] == report["findings"][0]["culprit"]


def save_compressed_npz(dump):
    np.savez_compressed("dump.npz", **dump)
    return "dump.npz"


def save_protobufs(dump):
    Path("dump").mkdir()
    for index, (name, array) in enumerate(dump.items()):
        onnx.save_tensor(numpy_helper.from_array(array, name), f"dump/output_{index}.pb")
    return "dump"


def save_unnamed_protobufs(dump):
    Path("dump").mkdir()
    for name, array in dump.items():
        onnx.save_tensor(numpy_helper.from_array(array), f"dump/{sanitize_file_name(name)}.pb")
    return "dump"


DUMP_FORMATS = {
    "compressed npz": save_compressed_npz,
    "directory of npy": lambda dump: save_tensors(dump, "dump"),
    "directory of pb": save_protobufs,
    "directory of unnamed pb": save_unnamed_protobufs,
    "file-safe keys": lambda dump: {sanitize_file_name(name): a for name, a in dump.items()},
    "Fortran order": lambda dump: {name: np.asfortranarray(a) for name, a in dump.items()},
    "big-endian": lambda dump: {name: a.astype(">f4") for name, a in dump.items()},
    "float64": lambda dump: {name: a.astype(np.float64) for name, a in dump.items()},
    "NHWC": to_nhwc,
}


@pytest.mark.parametrize("dump_format", DUMP_FORMATS)
@pytest.mark.parametrize("faults", [[], [BODY]], ids=["correct", "faulty"])
def test_dump_format_does_not_change_report(dump_format, faults):
    report = run_compare(MODEL, FEED, DUMP_FORMATS[dump_format](make_target_dump(*faults)))
    assert report["verdict"] == ("diverged" if faults else "match")
    assert list_faulty_outputs(report) == faults
    assert list(index_layers(report)) == LAYERS
    assert {layer["channels_last"] for layer in report["layers"]} == {dump_format == "NHWC"}


@pytest.mark.parametrize("file", ["lanes.npy", "output_0.pb"])
@pytest.mark.parametrize(("faults", "verdict"), [([], "match"), ([UP], "diverged")])
def test_single_output_file(file, faults, verdict):
    output = make_target_dump(*faults)[OUT]
    np.save("lanes.npy", output)
    onnx.save_tensor(numpy_helper.from_array(output, OUT), "output_0.pb")
    assert run_compare(MODEL, FEED, file)["verdict"] == verdict


@pytest.mark.parametrize("is_nhwc", [False, True])
def test_ambiguous_layout_is_detected_from_values(is_nhwc):
    feed = {"x": make_noise(1, 6, 6, 6)}
    nodes = [make_node("Conv", "x w", "c", pads=[1] * 4), make_node("Tanh", "c", "y")]
    model = make_model(nodes, feed, {"w": make_noise(6, 6, 3, 3) / 7})
    dump = run_ort(model, feed, all_tensors=True)
    report = run_compare(model, feed, to_nhwc(dump) if is_nhwc else dump)
    assert report["verdict"] == "match"
    assert [layer["channels_last"] for layer in report["layers"]] == [is_nhwc, is_nhwc]


@pytest.mark.parametrize("storage_dtype", [np.float16, np.float32])
@pytest.mark.parametrize(("faults", "verdict"), [([], "noise"), ([POOL], "diverged")])
def test_float16_is_tolerated_and_masks_no_fault(storage_dtype, faults, verdict):
    dump = {
        n: a.astype(np.float16).astype(storage_dtype) for n, a in make_target_dump(*faults).items()
    }
    report = run_compare(MODEL, FEED, dump)
    assert (report["verdict"], report["precision"]) == (verdict, "float16")
    assert list_faulty_outputs(report) == faults


def test_float16_sized_error_is_a_fault_in_float32():
    dump = make_target_dump()
    dump[OUT] *= 1 + 5e-4 * make_noise(*dump[OUT].shape)
    assert list_faulty_outputs(run_compare(MODEL, FEED, dump)) == [OUT]


@pytest.mark.parametrize("faults", [[], [BODY], [BODY_RELU]], ids=["none", "conv", "activation"])
def test_fused_layer_span_is_reported(faults):
    dump = {name: a for name, a in make_target_dump(*faults).items() if name not in (STEM, BODY)}
    report = run_compare(MODEL, FEED, dump)
    spans = {name: layer["span"] for name, layer in index_layers(report).items()}
    assert spans == {STEM_RELU: 2, POOL: 1, BODY_RELU: 2, UP: 1, OUT: 1}
    assert len(report["findings"]) == len(faults)
    for finding, faulty in zip(report["findings"], faults, strict=True):
        assert finding["seen_at"] == BODY_RELU
        assert {faulty, finding["culprit"]["output"]} <= {*finding["suspects"]} <= {BODY, BODY_RELU}


def test_wrong_shape_is_a_divergence():
    dump = make_target_dump()
    dump[POOL] = dump[POOL][:, :, :-1, :-1]
    report = run_compare(MODEL, FEED, dump)
    layer = index_layers(report)[POOL]
    assert report["culprit"]["output"] == POOL
    assert (layer["state"], layer["dump_shape"]) == ("diverges", [1, 8, 5, 9])
    assert "1x8x5x9" in layer["note"]
    assert "1x8x6x10" in layer["note"]


@pytest.mark.parametrize(("nan_count", "inf_count"), [(1, 0), (0, 1), (3, 2)])
def test_nan_and_infinity_are_counted_and_reported(nan_count, inf_count):
    dump = make_target_dump()
    dump[UP][0, 2, 3, : nan_count + inf_count] = [np.nan] * nan_count + [-np.inf] * inf_count
    dump[OUT] = dump[UP] + dump[STEM_RELU]
    report = run_compare(MODEL, FEED, dump)
    error = index_layers(report)[UP]["isolated"]
    assert list_faulty_outputs(report) == [UP]
    assert (error["nan"], error["inf"]) == (nan_count, inf_count)
    assert error["nonfinite_mismatches"] == nan_count + inf_count


def test_nan_in_reference_output_is_not_a_fault():
    feed = {"x": make_noise(1, 4, 6, 5)}
    model = make_model([make_node("Sqrt", "x", "y")], feed)
    report = run_compare(model, feed, run_ort(model, feed))
    assert report["verdict"] == "match"
    assert report["layers"][0]["isolated"]["nan"] == (feed["x"] < 0).sum()


def test_fault_in_low_magnitude_channel_is_detected():
    feed = {"x": make_noise(1, 16, 8, 9)}
    gains = np.ones((16, 1, 1), np.float32)
    gains[11] = 1e-3
    model = make_model([make_node("Mul", "x gains", "y")], feed, {"gains": gains})
    y = feed["x"] * gains
    y[:, 11] *= 1.1
    report = run_compare(model, feed, {"y": y})
    assert list_faulty_outputs(report) == ["y"]
    assert report["layers"][0]["isolated"]["relative"] < 1e-4
    assert report["layers"][0]["isolated"]["worst_channel"] == 11


def compute_metrics(actual, expected):
    actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    norm = np.linalg.norm
    channels = [
        norm(actual[:, c] - expected[:, c]) / norm(expected[:, c]) for c in range(actual.shape[1])
    ]
    return {
        "relative": norm(actual - expected) / norm(expected),
        "max_abs": np.abs(actual - expected).max(),
        "sqnr_db": 20 * np.log10(norm(expected) / norm(actual - expected)),
        "cosine": np.vdot(actual, expected) / (norm(actual) * norm(expected)),
        "worst_channel": np.argmax(channels),
        "worst_channel_relative": max(channels),
        "nan": 0,
        "inf": 0,
    }


@pytest.mark.parametrize("layout", [dict, to_nhwc], ids=["NCHW", "NHWC"])
def test_metrics_match_numpy(layout):
    x = make_noise(2, 5, 7, 9)
    model = make_model([make_node("Add", "x x", "a"), make_node("Mul", "a a", "y")], {"x": x})
    a = 2 * x + make_noise(*x.shape, seed=1) * np.float32([0.1, 0.1, 0.1, 0.6, 0.1])[:, None, None]
    y = a * a + make_noise(*x.shape, seed=2) * np.float32([0.1, 0.5, 0.1, 0.1, 0.1])[:, None, None]
    layers = index_layers(run_compare(model, {"x": x}, layout({"a": a, "y": y})))
    for name, kind, expected in [
        ("a", "isolated", compute_metrics(a, 2 * x)),
        ("a", "accumulated", compute_metrics(a, 2 * x)),
        ("y", "isolated", compute_metrics(y, a * a)),
        ("y", "accumulated", compute_metrics(y, 4 * x * x)),
    ]:
        actual = {key: layers[name][kind][key] for key in expected}
        assert actual == pytest.approx(expected, rel=1e-6), (name, kind)


def test_unpaired_and_unchecked_tensors_are_reported():
    dump = make_target_dump() | {"scratch_buffer": make_noise(7, 11)}
    del dump[OUT]
    report = run_compare(MODEL, FEED, dump)
    assert report["unpaired"] == ["scratch_buffer"]
    assert any("scratch_buffer" in warning for warning in report["warnings"])
    assert f"lacks the output '{OUT}'" in report["inconclusive_reason"]


def test_input_may_come_from_the_dump():
    dump = save_tensors(make_target_dump(UP) | FEED, "dump")
    assert list_faulty_outputs(
        run_json_report("compare", save_model(MODEL), "--against", dump)
    ) == [UP]


def test_mismatched_dumped_input_is_reported():
    swapped = {"image": FEED["image"][:, ::-1].copy()}
    assert list_faulty_outputs(
        run_compare(MODEL, FEED, make_target_dump(feed=swapped) | swapped)
    ) == ["image"]


@pytest.mark.parametrize("value", [0, 1])
def test_constant_input_gets_a_warning(value):
    feed = {"image": np.full_like(FEED["image"], value)}
    report = run_compare(MODEL, feed, make_target_dump(feed=feed))
    assert report["verdict"] == "inconclusive"
    assert any("'image' is constant" in warning for warning in report["warnings"])


def test_text_report_starts_with_verdict_and_is_short():
    assert run_text_compare(make_target_dump(), status=0).stdout.startswith("MATCH")
    lines = run_text_compare(make_target_dump(UP), status=1).stdout.splitlines()
    assert lines[0].startswith("DIVERGED at up/Resize (Resize)")
    assert len(lines) <= 12
    assert not any(POOL in line for line in lines)


def test_all_option_adds_row_per_layer():
    lines = run_text_compare(make_target_dump(UP), "--all", status=1).stdout.splitlines()
    rows = [line for line in lines if line.startswith(("ok ", "DIVERGES "))]
    for row, name in zip(rows, LAYERS, strict=True):
        assert name in row
        assert row.startswith("DIVERGES") == (name == UP)


def test_json_file_is_written_in_addition_to_text():
    result = run_text_compare(make_target_dump(UP), "--json", "report.json", status=1)
    assert result.stdout.startswith("DIVERGED")
    assert list_faulty_outputs(parse_json(Path("report.json").read_text())) == [UP]


def test_special_names_are_preserved_in_json_and_escaped_in_terminal():
    name, feed = 'a "b"\\c\n\x1b[31mé層', {"x": make_noise(4, 9)}
    model = make_model([make_node("Tanh", "x", [name])], feed)
    dump = save_protobufs({name: feed["x"] + 1})
    assert list_faulty_outputs(run_compare(model, feed, dump)) == [name]
    input_options = save_inputs(feed)
    result = run_cli(
        "compare", save_model(model), *input_options, "--against", dump, "--all", status=1
    )
    assert "\x1b" not in result.stdout + result.stderr

"""Compares models with Hailo archives that the tests build."""

import xml.etree.ElementTree as ET
from pathlib import Path

import numpy as np
import onnx
import pytest

import nnparity
from converted_cases import (
    FAULTS,
    compare_file,
    drop_bias,
    flip_kernel,
    list_findings,
    make_quantized_archive,
)
from hailo_archive import Archive
from hailo_parser import parse_model
from support import CASES, get_error_message, make_model, make_node, make_noise, run_cli, run_ort

INPUT = "net/input_layer1"
X = make_noise(1, 3, 12, 16)
MEAN, DEVIATION = np.float32([120, 110, 100]), np.float32([58, 57, 56])
SCRIPT = "normalization1 = normalization([120, 110, 100], [58, 57, 56])\n"
RESA = CASES / "resa_small_opset11.onnx"
WEIGHTS = {
    "w1": make_noise(8, 3, 3, 3) / 5,
    "b1": make_noise(8),
    "w2": make_noise(6, 8, 3, 3) / 8,
    "b2": make_noise(6),
    "shape": np.int64([1, -1]),
    "w3": make_noise(32, 6 * 6 * 8) / 16,
}


def make_cnn(**weights):
    nodes = [
        make_node("Conv", "x w1 b1", "conv1", pads=[1] * 4),
        make_node("Relu", "conv1", "relu1"),
        make_node("MaxPool", "relu1", "pool", kernel_shape=[2, 2], strides=[2, 2]),
        make_node("Conv", "pool w2 b2", "conv2", pads=[1] * 4),
        make_node("Relu", "conv2", "relu2"),
        make_node("Reshape", "relu2 shape", "flat"),
        make_node("Gemm", "flat w3", "y", transB=1),
    ]
    return make_model(nodes, {"x": X}, WEIGHTS | weights)


MODEL = make_cnn()


def list_verdicts(report):
    return [(stage["label"], stage["verdict"]) for stage in report["stages"]]


@pytest.mark.parametrize("model", [MODEL, onnx.load(RESA)], ids=["cnn", "resa"])
def test_parsed_archive_matches_without_an_input(model):
    report = compare_file(model, Archive(parse_model(model)).write())
    assert report["verdict"] == "match"
    assert report["unvouched"] == report["unpaired"] == report["warnings"] == []
    assert report["converted"]["generated_input"]
    assert report["converted"]["stage"] == "parsed"


def test_extracted_network_matches():
    network = parse_model(MODEL)
    Path("net.hn").write_bytes(network.encode_graph())
    np.savez("net.npz", **network.arrays)
    assert compare_file(MODEL, "net.hn")["verdict"] == "match"


@pytest.mark.parametrize("inject_fault", FAULTS)
def test_fault_is_proven_at_its_node(inject_fault):
    layer_type, op_types, kind = FAULTS[inject_fault]
    network = parse_model(MODEL)
    name = network.find_layers(layer_type)[-1]
    inject_fault(network, name)
    report = compare_file(MODEL, Archive(network).write())
    (finding,) = report["findings"]
    assert (finding["cause"]["kind"], finding["cause"]["proven"]) == (kind, True)
    assert finding["culprit"]["op"] in op_types.split()
    assert finding["dump_name"] == name


def reverse_shift(network):
    name = network.find_layers("concat")[3]
    first, second = (network.layers[part] for part in network.layers[name]["input"])
    key = "height_slice" if first["params"]["height_slice"][0] else "width_slice"
    axis = 1 if key == "height_slice" else 2
    shift, length, _ = first["params"][key]
    assert 2 * shift != length
    for part, (start, stop) in (first, (length - shift, length)), (second, (0, length - shift)):
        part["params"][key] = [start, stop, 1]
        part["output_shapes"][0][axis] = stop - start
    network.layers[name]["input_shapes"] = [first["output_shapes"][0], second["output_shapes"][0]]
    return name


def align_corners(network):
    name = network.find_layers("resize")[0]
    network.layers[name]["params"]["resize_bilinear_pixels_mode"] = "align_corners"
    return name


def flip_deconvolution(network):
    name = network.find_layers("deconv")[0]
    flip_kernel(network, name)
    return name


@pytest.mark.parametrize(
    ("inject_fault", "kind"),
    [
        (reverse_shift, "gather.shift"),
        (align_corners, "resize.coordinates"),
        (flip_deconvolution, "conv.kernel_order"),
    ],
)
def test_resa_fault_is_proven_at_its_node(inject_fault, kind):
    network = parse_model(onnx.load(RESA))
    name = inject_fault(network)
    report = compare_file(RESA, Archive(network).write())
    assert list_findings(report) == [(network.layers[name]["original_names"][0], kind)]


def test_sound_quantized_archive_is_noise_at_its_last_stage():
    path = make_quantized_archive(parse_model(MODEL), X).write()
    report = compare_file(MODEL, path, feed={"x": X})
    expected = [("parsed", "match"), ("optimized", "match"), ("quantized", "noise")]
    assert list_verdicts(report) == expected
    assert report["numerics"]["source"] == "dump"
    assert compare_file(MODEL, path)["findings"] == []


@pytest.mark.parametrize("stage", ["parsed", "optimized", "quantized"])
def test_first_broken_stage_is_named(stage):
    archive = make_quantized_archive(parse_model(MODEL), X)
    labels = ["parsed", "optimized", "quantized"]
    for label in labels[labels.index(stage) :]:
        flip_kernel(getattr(archive, label), "net/conv2")
    report = compare_file(MODEL, archive.write(), feed={"x": X})
    assert report["broken_stage"] == stage
    assert list_findings(report) == [("conv2_node", "conv.kernel_order")]


def test_several_samples_share_a_file():
    network = parse_model(MODEL)
    drop_bias(network, "net/conv2")
    np.save("samples.npy", make_noise(3, 3, 12, 16))
    report = compare_file(
        MODEL, make_quantized_archive(network, X).write(), "--input", "samples.npy"
    )
    assert len(report["samples"]) == 3
    assert list_findings(report) == [("conv2_node", "conv.bias")]


def add_normalization(network):
    arrays = {"kernel": (1 / DEVIATION).reshape(1, 1, 3, 1), "bias": -MEAN / DEVIATION}
    network.layers[INPUT]["output"].clear()
    name = network.add_layer("normalization", [INPUT], network.get_shape(INPUT), arrays=arrays)
    network.layers[name]["output"] = ["net/conv1"]
    network.layers["net/conv1"]["input"] = [name]
    first = {key: network.layers[key] for key in (INPUT, name)}
    network.layers = first | network.layers
    return network


@pytest.mark.parametrize("feed", [None, {"x": X}], ids=["generated", "given"])
def test_normalization_of_a_model_script_is_no_fault(feed):
    raw = X.transpose(0, 2, 3, 1) * DEVIATION + MEAN
    optimized = add_normalization(parse_model(MODEL))
    archive = make_quantized_archive(
        parse_model(MODEL), raw.transpose(0, 3, 1, 2), optimized, script=SCRIPT
    )
    report = compare_file(MODEL, archive.write(), feed=feed)
    assert [verdict for _, verdict in list_verdicts(report)] == ["match", "match", "noise"]
    assert any("model script normalizes 'x'" in warning for warning in report["warnings"])


def test_fused_normalization_without_values_is_undecidable():
    optimized = parse_model(MODEL)
    optimized.layers["net/conv1"]["original_names"].append("model_script_layer_normalization1")
    optimized.set_arrays("net/conv1", {"kernel": optimized.get_array("net/conv1", "kernel") / 58})
    report = compare_file(MODEL, Archive(parse_model(MODEL), optimized).write())
    assert list_verdicts(report) == [("parsed", "match"), ("optimized", "inconclusive")]
    assert "preprocessing" in report["inconclusive_reason"]


@pytest.mark.parametrize("is_faulty", [False, True])
def test_start_and_end_nodes_limit_the_comparison(is_faulty):
    onnx.save(MODEL, "whole.onnx")
    onnx.utils.extract_model("whole.onnx", "part.onnx", ["pool"], ["relu2"])
    network = parse_model(onnx.load("part.onnx"))
    if is_faulty:
        drop_bias(network, "net/conv1")
    report = compare_file(MODEL, Archive(network).write())
    assert report["converted"]["partial"]
    assert report["verdict"] == ("diverged" if is_faulty else "match")
    assert list_findings(report) == [("conv2_node", "conv.bias")] * is_faulty


def make_even_kernel_case(pads):
    """An even kernel has two readings of SAME padding: one more pixel before, or after."""
    nodes = [make_node("Conv", "x w b", "conv", pads=pads), make_node("Conv", "conv w2", "y")]
    weights = {"w": make_noise(4, 3, 2, 2), "b": make_noise(4), "w2": make_noise(4, 4, 1, 1)}
    model = make_model(nodes, {"x": X}, weights)
    return model, parse_model(model)


@pytest.mark.parametrize("pads", [[0, 0, 1, 1], [1, 1, 0, 0]])
def test_any_reading_may_agree(pads):
    model, network = make_even_kernel_case(pads)
    report = compare_file(model, Archive(network).write())
    assert report["verdict"] == "match"
    assert report["converted"]["unconfirmed_layer_count"] == 1


def test_layer_that_no_reading_explains_is_undecidable():
    model, network = make_even_kernel_case([1, 0, 0, 1])
    report = compare_file(model, Archive(network).write())
    assert (report["verdict"], report["findings"]) == ("inconclusive", [])
    assert "'net/conv1'" in report["inconclusive_reason"]
    assert [layer["reason"] for layer in report["layers"]] == [None, "unconfirmed", None]


def test_stored_bias_settles_an_unconfirmed_layer():
    model, network = make_even_kernel_case([0, 0, 1, 1])
    drop_bias(network, "net/conv1")
    report = compare_file(model, Archive(network).write())
    assert [node for node, _ in list_findings(report)] == ["conv_node"]


def test_short_deconvolution_is_found_by_its_shape():
    node = make_node("ConvTranspose", "x w", "y", strides=[1, 4])
    model = make_model([node], {"x": [1, 4, 1, 20]}, {"w": make_noise(4, 2, 1, 8)})
    network = parse_model(model)
    for name in "net/deconv1", "net/output_layer1":
        network.layers[name]["output_shapes"][0][2] = 80
    report = compare_file(model, Archive(network).write())
    assert [node for node, _ in list_findings(report)] == ["y_node"]
    assert report["layers"][-1]["dump_shape"] == [1, 1, 80, 2]


def test_unknown_layer_is_named_and_later_layers_are_checked():
    network = parse_model(MODEL)
    network.layers["net/maxpool1"]["type"] = "novel_pool"
    report = compare_file(MODEL, Archive(network).write())
    assert report["verdict"] == "inconclusive"
    assert report["converted"]["skipped_layers"] == [{"name": "net/maxpool1", "type": "novel_pool"}]
    assert [node["node"] for node in report["unvouched"]] == ["pool_node"]
    assert compare_file(MODEL, "net.har", "--allow-missing-outputs")["verdict"] == "match"
    drop_bias(network, "net/conv2")
    report = compare_file(MODEL, Archive(network).write())
    assert list_findings(report) == [("conv2_node", "conv.bias")]


def test_weights_of_a_dead_channel_are_compared():
    bias = WEIGHTS["b1"].copy()
    bias[2] = -100
    model = make_cnn(b1=bias)
    network = parse_model(model)
    kernel = network.get_array("net/conv2", "kernel").copy()
    kernel[:, :, 2] *= -1
    network.set_arrays("net/conv2", {"kernel": kernel})
    assert run_ort(model, {"x": X}, all_tensors=True)["pool"][:, 2].max() == 0
    (finding,) = compare_file(model, Archive(network).write(), feed={"x": X})["findings"]
    assert finding["culprit"]["node"] == "conv2_node"
    assert "weights differ" in finding["remark"]


def test_fault_is_proven_on_an_input_of_zeros():
    network = parse_model(MODEL)
    flip_kernel(network, "net/conv1")
    report = compare_file(MODEL, Archive(network).write(), feed={"x": np.zeros_like(X)})
    assert list_findings(report) == [("conv1_node", "conv.kernel_order")]


def test_dump_after_the_file_is_the_device_stage():
    path = make_quantized_archive(parse_model(MODEL), X).write()
    np.savez("chip.npz", y=run_ort(make_cnn(b2=WEIGHTS["b2"] * 0), {"x": X})["y"])
    report = compare_file(MODEL, path, "chip.npz", feed={"x": X})
    assert (report["broken_stage"], report["suspect_steps"]) == ("chip.npz", ["device"])
    assert [bool(stage["converted"]) for stage in report["stages"]] == [True] * 3 + [False]
    message = get_error_message("compare", "model.onnx", "--against", path, "chip.npz")
    assert "missing input 'x'" in message


def test_every_report_has_the_vendor_names_and_the_scope():
    network = parse_model(MODEL)
    drop_bias(network, "net/conv2")
    onnx.save(MODEL, "model.onnx")
    files = "--html", "report.html", "--junit", "report.xml", "--save-fault-model", "fault.onnx"
    path = Archive(network).write()
    text = run_cli("compare", "model.onnx", "--against", path, "--all", *files, status=1).stdout
    assert "DIVERGED at conv2_node (Conv), converted to the layer 'net/conv2'" in text
    assert "pool (MaxPool), converted to the layer 'net/maxpool1'" in text
    for report in text, Path("report.html").read_text(), Path("report.xml").read_text():
        assert "net/conv2" in report
        assert "on a generated input, not the vendor" in report
    assert "pool (net/maxpool1)" in {case.get("name") for case in ET.parse("report.xml").iter()}
    expected = run_ort(make_cnn(b2=WEIGHTS["b2"] * 0), {"x": X})["y"]
    np.testing.assert_allclose(run_ort(onnx.load("fault.onnx"), {"x": X})["y"], expected, atol=1e-4)


def test_python_takes_a_path_without_inputs():
    path = make_quantized_archive(parse_model(MODEL), X).write()
    report = nnparity.compare(MODEL, against=path)
    assert [stage.label for stage in report.stages] == ["parsed", "optimized", "quantized"]
    assert report.findings == []


def test_input_of_another_shape_is_rejected():
    other = make_model([make_node("Relu", "x", "y")], {"x": [1, 3, 20, 20]})
    onnx.save(other, "other.onnx")
    path = Archive(parse_model(MODEL)).write()
    assert "fits in neither layout" in get_error_message("compare", "other.onnx", "--against", path)


@pytest.mark.parametrize("shifts_names", [False, True])
def test_names_of_another_export_are_not_trusted(shifts_names):
    network = parse_model(MODEL)
    model = make_cnn()
    for index, node in enumerate(model.graph.node):
        if node.op_type != "Conv" or not shifts_names:
            node.name = f"node{index}"
    if shifts_names:
        model.graph.node[1].name = "pool_node"
    assert compare_file(model, Archive(network).write())["verdict"] == "match"


def test_difference_from_another_export_is_undecidable():
    network = parse_model(MODEL)
    model = make_cnn(b2=WEIGHTS["b2"] * 0)
    model.graph.node[1].name, model.graph.node[2].name = "renamed1", "renamed2"
    assert compare_file(MODEL, Archive(network).write())["verdict"] == "match"
    report = compare_file(model, "net.har")
    assert (report["verdict"], report["findings"]) == ("inconclusive", [])
    assert "another export" in report["inconclusive_reason"]


def describe_calibration(raw):
    axes = 0, 1, 2
    statistics = {"min": raw.min(axes), "max": raw.max(axes), "mean": raw.mean(axes)}
    statistics |= {"energy": np.square(raw).mean(axes), "non_zero_percent": np.mean(raw != 0)}
    return {f"{INPUT}/stats/output_0/{key}:0": np.float32(v) for key, v in statistics.items()}


@pytest.mark.parametrize("is_normalized", [False, True])
def test_generated_input_has_the_statistics_of_the_calibration_data(is_normalized):
    nodes = [make_node("Conv", "x w1 b1", "y")]
    model = make_model(nodes, {"x": [1, 3, 96, 96]}, {key: WEIGHTS[key] for key in ("w1", "b1")})
    noise = make_noise(1, 96, 96, 3)
    raw = np.float32(np.abs(noise) * (make_noise(1, 96, 96, 3, seed=1) > 0.7) * [10, 20, 50])
    optimized = parse_model(model)
    if is_normalized:
        optimized.layers["net/conv1"]["original_names"].append("model_script_layer_normalization1")
        kernel = optimized.get_array("net/conv1", "kernel") / DEVIATION[:, None]
        bias = WEIGHTS["b1"] - np.einsum("hwio,i->o", kernel, MEAN)
        optimized.set_arrays("net/conv1", {"kernel": kernel, "bias": bias})
    archive = make_quantized_archive(parse_model(model), raw.transpose(0, 3, 1, 2), optimized)
    archive.calibration = describe_calibration(raw)
    archive.script = SCRIPT if is_normalized else None
    first = compare_file(model, archive.write())["layers"][0]
    # The input's SQNR shows its energy, and how many of its values are not zero.
    mean, deviation = (MEAN, DEVIATION) if is_normalized else (0, np.ones(3))
    noise_energy = np.mean(raw != 0) * np.mean((raw.max() / 255 / deviation) ** 2) / 12
    expected = 10 * np.log10(np.mean(((raw - mean) / deviation) ** 2) / noise_energy)
    assert first["isolated"]["sqnr_db"] == pytest.approx(expected, abs=0.7)


def test_sound_quantized_resa_archive_is_noise():
    model = onnx.load(RESA)
    (graph_input,) = model.graph.input
    x = make_noise(*(dim.dim_value for dim in graph_input.type.tensor_type.shape.dim))
    path = make_quantized_archive(parse_model(model), x).write()
    report = compare_file(RESA, path, feed={graph_input.name: x})
    assert [verdict for _, verdict in list_verdicts(report)] == ["match", "match", "noise"]

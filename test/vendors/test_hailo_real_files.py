"""Checks the Hailo importer against real archives, which are not in the repository.

`make test-hailo HAILO_FILES=DIR` runs this on every .har below DIR, and prints the figures. An
archive's ONNX model is in its directory, and has its name without the stage's suffix.
"""

import io
import json
import os
import re
import tarfile
from pathlib import Path

import numpy as np
import onnx
import pytest

from converted_cases import FAULTS, compare_file, flatten_channels_first
from hailo_archive import Archive
from hailo_import import (
    OPTIMIZED,
    PARSED,
    QUANTIZED,
    dequantize_layers,
    get_attributes,
    get_final_nodes,
    get_scales,
    import_stage,
    run_layers,
)
from nnparity import _abi
from support import get_relative_error, run_compare, run_ort

pytestmark = pytest.mark.hailo

DIRECTORY = os.environ.get("NNPARITY_HAILO_FILES")
ARCHIVES = sorted(Path(DIRECTORY).resolve().rglob("*.har")) if DIRECTORY else []
STAGE_SUFFIX = r"([._](parsed|quant|quantized|compiled|hailo_model))?\.har$"
SAMPLE_COUNT = 16
# This archive was parsed from another variant of the model beside it.
VARIANT_ARCHIVE = "convtas.har"


def read_member(path, role):
    with tarfile.open(path) as archive:
        name = next(name for name in archive.getnames() if name.endswith(".metadata.json"))
        member = json.load(archive.extractfile(name)).get(role)
        return member and archive.extractfile(member).read()


def find_model(path):
    """Returns the path of the archive's ONNX model, or None."""
    recorded = json.loads(read_member(path, "original_model_meta"))["original_model_path"]
    candidates = [re.sub(STAGE_SUFFIX, ".onnx", path.name), Path(recorded).name]
    return next((path.parent / name for name in candidates if (path.parent / name).exists()), None)


def select_archives(predicate):
    paths = [path for path in ARCHIVES if predicate(path)]
    return pytest.mark.parametrize("path", paths, ids=[path.name for path in paths])


def is_quantized(path):
    return bool(read_member(path, "params_translated"))


def make_input(path, model, count):
    """Returns noise; for a quantized archive, with the statistics of its calibration data."""
    graph_input = model.graph.input[0]
    shape = [count] + [dim.dim_value for dim in graph_input.type.tensor_type.shape.dim[1:]]
    generator = np.random.default_rng(0)
    x = generator.standard_normal(shape)
    if is_quantized(path):
        arrays = np.load(io.BytesIO(read_member(path, "params_hailo_optimized")))
        low, high, mean, energy, density = (
            arrays[f"{graph_input.name}/stats/output_0/{key}:0"]
            for key in ("min", "max", "mean", "energy", "non_zero_percent")
        )
        if density < 0.5:
            x = np.abs(x) * np.sqrt(energy / density) * (generator.random(shape) < density)
        else:
            x = x * np.sqrt(np.maximum(energy - mean**2, 0)) + mean
        x = x.clip(low, high)
    return {graph_input.name: x.astype(np.float32)}


def convert_to_hailo_layout(array):
    if array.ndim == 5:
        array = array.reshape(len(array), -1, *array.shape[3:])
    return array.transpose(0, 2, 3, 1) if array.ndim == 4 else array.reshape(len(array), 1, 1, -1)


def create_onnx_feed(model, x):
    rank = len(model.graph.input[0].type.tensor_type.shape.dim)
    x = x.transpose(0, 3, 1, 2) if rank == 4 else x.reshape(len(x), -1)
    return {model.graph.input[0].name: np.ascontiguousarray(x)}


def run_reference(model, x):
    runs = [run_ort(model, create_onnx_feed(model, row[None]), all_tensors=True) for row in x]
    return {name: np.concatenate([np.atleast_1d(run[name]) for run in runs]) for name in runs[0]}


def pair_layers(imported, model):
    """Maps layers to ONNX tensors: that of the last source, unless a consumer lists it too."""
    layers = {name: get_attributes(node) for name, node in get_final_nodes(imported).items()}
    consumer_sources = {name: set() for name in layers}
    for node in imported.graph.node:
        consumer = layers.get(get_attributes(node)[_abi.LAYER_NAME], {})
        for name in consumer_sources.keys() & set(node.input):
            consumer_sources[name].update(consumer.get(_abi.LAYER_SOURCES, []))
    pairs = {}
    for name, attributes in layers.items():
        sources = attributes.get(_abi.LAYER_SOURCES, [])
        nodes = [n for n in model.graph.node if n.name in sources]
        nodes = [n for n in nodes if n.op_type not in ("Flatten", "Reshape")]
        if attributes[_abi.LAYER_TYPE] == "output_layer":
            pairs[name] = sources[0]
        elif nodes and nodes[-1].name not in consumer_sources[name]:
            pairs[name] = nodes[-1].output[0]
    return pairs


def compute_sqnr(actual, expected):
    return -20 * np.log10(max(get_relative_error(actual, expected), 1e-15))


@select_archives(lambda path: True)
def test_every_stage_runs_without_a_skipped_layer(path):
    for stage_index in range(import_stage(path)[2]):
        imported = import_stage(path, stage_index)[0]
        assert {node.domain for node in imported.graph.node} == {""}
        outputs = run_ort(imported, make_input(path, imported, 1))
        assert all(np.isfinite(output).all() for output in outputs.values())


@select_archives(lambda path: find_model(path) and path.name != VARIANT_ARCHIVE)
def test_float_stages_match_onnx_runtime(path):
    model = onnx.load(find_model(path))
    for stage_index in (PARSED, OPTIMIZED) if is_quantized(path) else (PARSED,):
        imported, label, _ = import_stage(path, stage_index)
        feed = make_input(path, imported, 2)
        layers, expected = run_layers(imported, feed), run_reference(model, *feed.values())
        pairs = pair_layers(imported, model)
        errors = {
            layer: get_relative_error(layers[layer], convert_to_hailo_layout(expected[tensor]))
            for layer, tensor in pairs.items()
        }
        print(f"\n{path.name} {label}: {len(pairs)} layers, max error {max(errors.values()):.1e}")
        assert {output.name for output in imported.graph.output} < pairs.keys()
        assert {layer: error for layer, error in errors.items() if not error < 1e-5} == {}


@select_archives(lambda path: path.name == VARIANT_ARCHIVE)
def test_conv_tasnet_output_is_shorter_than_in_onnx(path):
    imported = import_stage(path)[0]
    feed = make_input(path, imported, 1)
    model = onnx.load(find_model(path))
    (expected,) = run_ort(model, create_onnx_feed(model, *feed.values())).values()
    assert expected.shape[-1] == 16000
    assert run_layers(path, feed)["convtas/deconv1"].shape == (1, 1, 15992, 2)


@select_archives(lambda path: find_model(path) and path.name != VARIANT_ARCHIVE)
def test_a_dump_of_the_parsed_stage_matches_its_model(path):
    imported = import_stage(path, PARSED)[0]
    feed = make_input(path, imported, 1)
    onnx_feed = create_onnx_feed(onnx.load(find_model(path)), *feed.values())
    report = run_compare(find_model(path), onnx_feed, run_layers(imported, feed), "--sidecar", path)
    assert report["findings"] == []


def extract_layer(model, name):
    """Returns a model of one layer's nodes."""
    nodes = [node for node in model.graph.node if get_attributes(node)[_abi.LAYER_NAME] == name]
    operands = {operand for node in nodes for operand in node.input}
    constants = [tensor for tensor in model.graph.initializer if tensor.name in operands]
    operands -= {tensor.name for tensor in constants} | {node.output[0] for node in nodes}
    inputs = [onnx.helper.make_tensor_value_info(operand, 1, None) for operand in operands]
    graph = onnx.helper.make_graph(nodes, name, inputs, [onnx.ValueInfoProto(name=name)], constants)
    return onnx.helper.make_model(graph, opset_imports=model.opset_import, ir_version=10)


@select_archives(is_quantized)
def test_quantized_layers_are_near_their_float_layers(path):
    quantized, optimized = (import_stage(path, index)[0] for index in (QUANTIZED, OPTIMIZED))
    feed = make_input(path, quantized, SAMPLE_COUNT)
    integers = run_layers(quantized, feed)
    real_values, float_layers = dequantize_layers(quantized, integers), run_layers(optimized, feed)
    output = quantized.graph.output[0].name
    sqnr = compute_sqnr(real_values[output], float_layers[output])
    print(f"\n{path.name} quantized: output SQNR {sqnr:.1f} dB; rms error in steps:", end="")
    final_nodes = get_final_nodes(quantized)
    for name, (scale, zero_point) in get_scales(quantized).items():
        attributes = get_attributes(final_nodes[name])
        assert _abi.LAYER_ASSUMPTIONS not in attributes
        if name not in float_layers or "put_layer" in attributes[_abi.LAYER_TYPE]:
            continue
        layer = extract_layer(optimized, name)
        operand = next(n.input[0] for n in quantized.graph.node if n.name.startswith(f"{name}/"))
        (expected,) = run_ort(layer, {layer.graph.input[0].name: real_values[operand]}).values()
        max_integer = 255 if integers[name].dtype == np.uint8 else 32767
        steps = integers[name] - np.clip(expected / scale + zero_point, 0, max_integer)
        error = np.sqrt(np.mean(steps.astype(np.float64) ** 2))
        table_error = attributes.get(_abi.LAYER_APPROXIMATION_ERROR, 0)
        print(f" {name.partition('/')[2]} {error:.2f}", end="")
        print(f" (table {table_error:.4f})" if table_error else "", end="")
        assert error <= 1 + table_error / np.max(scale), name


@select_archives(lambda path: is_quantized(path) and find_model(path))
def test_a_dump_of_the_quantized_stage_has_no_layer_finding(path):
    imported = import_stage(path, QUANTIZED)[0]
    feed = make_input(path, imported, 1)
    dump = dequantize_layers(imported, run_layers(imported, feed))
    onnx_feed = create_onnx_feed(onnx.load(find_model(path)), *feed.values())
    report = run_compare(find_model(path), onnx_feed, dump, "--sidecar", path)
    # Rounding alone may make an output fail, which is a finding at no faulty layer.
    details = [finding["cause"]["detail"] for finding in report["findings"]]
    assert [detail for detail in details if "' fails" not in detail] == []


@select_archives(lambda path: find_model(path) and path.name != VARIANT_ARCHIVE)
def test_the_file_has_no_finding_on_a_generated_input(path):
    report = compare_file(find_model(path), path)
    verdicts = [stage["verdict"] for stage in report["stages"] or [report]]
    print(f"\n{path.name}: {' '.join(verdicts)}", end="")
    assert set(verdicts[:2]) == {"match"}
    assert report["findings"] == []


@select_archives(lambda path: is_quantized(path) and find_model(path))
def test_the_quantized_file_has_no_faulty_layer_on_data_like_its_calibration(path):
    model = onnx.load(find_model(path))
    (x,) = make_input(path, import_stage(path, QUANTIZED)[0], 1).values()
    report = compare_file(find_model(path), path, feed=create_onnx_feed(model, x))
    print(f"\n{path.name}: {report['verdict']}", end="")
    details = [finding["cause"]["detail"] for finding in report["findings"]]
    assert [detail for detail in details if "' fails" not in detail] == []


@pytest.mark.parametrize("inject_fault", FAULTS)
@select_archives(lambda path: find_model(path) and path.name.endswith(("_parsed.har", "cnn.har")))
def test_an_injected_fault_is_proven_at_its_node(path, inject_fault):
    layer_type, op_types, kind = FAULTS[inject_fault]
    archive = Archive.read(path)
    names = archive.parsed.find_layers(layer_type)
    name = names[0 if inject_fault is flatten_channels_first else -1]
    inject_fault(archive.parsed, name)
    (finding,) = compare_file(find_model(path), archive.write())["findings"]
    assert (finding["cause"]["kind"], finding["cause"]["proven"]) == (kind, True)
    assert finding["culprit"]["op"] in op_types.split()
    assert finding["dump_name"] == name


@select_archives(lambda path: path.name == VARIANT_ARCHIVE)
def test_the_short_output_of_conv_tasnet_is_found_at_its_deconvolution(path):
    (finding,) = compare_file(find_model(path), path, "--budget", "0")["findings"]
    assert finding["culprit"]["op"] == "ConvTranspose"
    assert "15992" in finding["cause"]["detail"]

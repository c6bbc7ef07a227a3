"""The stages, integers, inputs and errors of Hailo archives, and their use as a dump's sidecar."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest

import nnparity
from hailo_archive import (
    Archive,
    Network,
    encode_activation_table,
    quantize_network,
    set_scales,
    write_tar,
)
from hailo_import import (
    OPTIMIZED,
    PARSED,
    QUANTIZED,
    dequantize_layers,
    get_layer_attributes,
    import_reading,
    import_stage,
    run_layers,
)
from hailo_parser import parse_model
from nnparity import _abi
from support import (
    CASES,
    assert_close,
    get_error_message,
    get_relative_error,
    make_model,
    make_node,
    make_noise,
    run_compare,
    run_json_report,
    run_ort,
)

X = make_noise(1, 6, 8, 3)
INPUT, OUTPUT = "net/input_layer1", "net/output_layer1"
KERNEL, BIAS = make_noise(1, 1, 3, 4), make_noise(4)
MEAN, DEVIATION = np.float32([120, 110, 100]), np.float32([58, 57, 56])
SCRIPT = (
    "# normalization([1], [1])\n"
    "other = normalization([0], [255], input_layer2)\n"
    "normalization1 = normalization([120, 110.0, 1e2], [58, 57, 56], input_layer1)\n"
)


def make_network(name="net", gain=1):
    network = Network(name)
    x = network.add_input((6, 8, 3))
    arrays = {"kernel": KERNEL * gain, "bias": BIAS * gain}
    network.add_output(network.add_layer("conv", [x], (6, 8, 4), sources=["y_node"], arrays=arrays))
    return network


def make_quantized_archive():
    optimized = make_network(gain=2)
    layers = run_layers(Archive(optimized).write(), {INPUT: X})
    return Archive(make_network(), optimized, quantize_network(optimized, layers))


def run_real_layers(model, feed):
    return dequantize_layers(model, run_layers(model, feed))


def test_quantized_archive_has_three_stages():
    path = make_quantized_archive().write()
    for index, label, gain, tolerance in [
        (PARSED, "parsed", 1, 1e-6),
        (OPTIMIZED, "optimized", 2, 1e-6),
        (-1, "quantized", 2, 0.02),
    ]:
        model, actual_label, stage_count = import_stage(path, index)
        assert (actual_label, stage_count) == (label, 3)
        expected = (X @ KERNEL[0, 0] + BIAS) * gain
        assert_close(run_real_layers(model, {INPUT: X})[OUTPUT], expected, relative=tolerance)
    with pytest.raises(ValueError, match="stage count, 3"):
        import_stage(path, 3)


def test_extracted_members_are_imported_by_name():
    for name, content in make_quantized_archive().encode_members().items():
        Path(name).write_bytes(content)
    labels = [import_stage(f"net{suffix}")[1] for suffix in (".native.hn", ".fp.hn", ".hn")]
    assert labels == ["parsed", "optimized", "quantized"]
    Path("net.q.npz").unlink()
    Path("net.fpo.npz").unlink()
    Path("net.native.hn").replace("net.hn")
    assert_close(run_layers("net.hn", {INPUT: X})[OUTPUT], X @ KERNEL[0, 0] + BIAS)
    Path("net.npz").unlink()
    assert "expected NAME.npz beside NAME.hn" in get_error_message("info", "net.hn")


@pytest.mark.parametrize("name", ["net-v2", "résa", "n" * 150])
def test_info_and_python_take_an_archive(name):
    network = make_network(name)
    network.layers = dict(reversed(network.layers.items()))
    path = Archive(network).write()
    assert run_json_report("info", path)["inputs"][0]["name"] == f"{name}/input_layer1"
    outputs = nnparity.run(path, X)
    assert_close(np.asarray(outputs[f"{name}/output_layer1"]), X @ KERNEL[0, 0] + BIAS)


def test_outputs_follow_output_layers_order():
    network = make_network()
    network.add_output(network.add_layer("shortcut", [INPUT], (6, 8, 3)))
    network.net_params["output_layers_order"].reverse()
    outputs = import_stage(Archive(network).write())[0].graph.output
    assert [output.name for output in outputs] == ["net/output_layer2", OUTPUT]


def test_layers_record_their_sources_and_axis_roles():
    roles = {"y_node": ["batch", "groups", "channels", "height", "width"]}
    path = Archive(make_network(), report={"parsing_report": {"output_format": roles}}).write()
    model = import_stage(path)[0]
    names = f"{INPUT}:0", "net/conv1", OUTPUT
    layers = [get_layer_attributes(model, name) for name in names]
    assert [layer[_abi.LAYER_SOURCES] for layer in layers] == [["x"], ["y_node"], ["y"]]
    assert layers[1][_abi.LAYER_SOURCE_AXES] == ["batch,groups,channels,height,width"]


@pytest.mark.parametrize("opset", [11, 13])
def test_resa_archive_matches_onnx_runtime(opset):
    model = onnx.load(CASES / f"resa_small_opset{opset}.onnx")
    network = parse_model(model)
    assert {"slice", "concat", "resize", "deconv"} < {x["type"] for x in network.layers.values()}
    x = make_noise(1, *network.get_shape(INPUT))
    expected = run_ort(model, {"input": np.ascontiguousarray(x.transpose(0, 3, 1, 2))})
    layers = run_layers(Archive(network).write(), {INPUT: x})
    assert_close(layers[OUTPUT].transpose(0, 3, 1, 2), expected["seg"], relative=1e-5)
    assert_close(layers["net/output_layer2"][:, 0, 0], expected["exist"], relative=1e-5)
    archive = Archive(network, network, quantize_network(network, layers))
    quantized = run_real_layers(import_stage(archive.write())[0], {INPUT: x})
    assert 0 < get_relative_error(quantized[OUTPUT], layers[OUTPUT]) < 0.1


def divide_to_even(numerator, exponent):
    return np.rint(numerator / 2.0**exponent).astype(np.int64)


def evaluate_table(table, accumulator, exponent_bias, max_integer):
    knots, mantissas, exponents, offsets = (np.int64(array[0]) for array in table.values())
    piece = (accumulator[..., None] >= knots).sum(-1)
    product = divide_to_even(accumulator * mantissas[piece], exponents[piece] + exponent_bias)
    return divide_to_even(product + offsets[piece], 3).clip(0, max_integer)


def make_integer_archive(layer_type, shape, mode, input_zero_point, arrays, **params):
    """The input's scale is 1, and the output's scales differ by channel."""
    network = Network()
    network.add_input((6, 8, 3))
    name = network.add_layer(layer_type, [INPUT], shape, arrays=arrays, **params)
    network.add_output(name)
    input_width = mode.partition("_")[0]
    set_scales(network, INPUT, 1, input_zero_point, f"{input_width}_w8_{input_width}")
    for layer in name, OUTPUT:
        set_scales(network, layer, 0.1 * np.arange(1, shape[-1] + 1), 7, mode)
    return Archive(make_network(), quantized=network), name


def test_8_bit_conv_is_exact_in_integers():
    generator = np.random.default_rng(0)
    x = generator.integers(0, 256, (2, 6, 8, 3))
    kernel, bias = generator.integers(-128, 128, (3, 3, 3, 4)), generator.integers(-999, 999, 4)
    table = encode_activation_table([-9000, 0, 9000], [0, 0.004, 0.02, 0.01], [4, 40, 40, 130], 7)
    arrays = {"kernel": np.int8(kernel), "zp_kernel": 0, "bias": np.int32(bias)}
    arrays |= {"padding_const_value": np.uint16(100), "output_stage/mult_shift": np.uint8(1)}
    archive, name = make_integer_archive(
        "conv", (6, 8, 4), "a8_w8_a8", 100, arrays | table, padding="SAME"
    )
    padded = np.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)], constant_values=100)
    total = sum(padded[:, i : i + 6, j : j + 8] @ kernel[i, j] for i, j in np.ndindex(3, 3))
    accumulator = divide_to_even(total + 2 * bias, 1)
    wrapped = np.int64(accumulator.astype(np.int16))
    assert 0 < np.mean(wrapped != accumulator) < 0.5
    actual = run_layers(archive.write(), {INPUT: np.float32(x - 100)})[name]
    assert_close(actual, np.uint8(evaluate_table(table, wrapped, 7, 255)))
    attributes = get_layer_attributes(import_stage("net.har")[0], name)
    assert _abi.LAYER_RAW_INTEGERS in attributes
    assert _abi.LAYER_ASSUMPTIONS not in attributes


def test_16_bit_dense_uses_its_bias_factor_and_ends_at_32767():
    generator = np.random.default_rng(0)
    x, kernel = generator.integers(0, 200, (8, 6, 8, 3)), generator.integers(-300, 300, (144, 4))
    table = encode_activation_table([0], [0, 0.1], [0, 0], 11)
    arrays = {"kernel": np.int16(kernel + 16384), "zp_kernel": 16384, "output_stage/mult_shift": 0}
    arrays |= {"bias": np.int32([5, 90, 400, -7]), "bias_factor": 300, "bias_feed_repeat": 2}
    archive, name = make_integer_archive("dense", (1, 1, 4), "a16_w16_a16", 0, arrays | table)
    archive.quantized.layers[name]["quantization_params"]["bias_mode"] = (
        "single_scale_decomposition"
    )
    expected = evaluate_table(table, x.reshape(8, -1) @ kernel + arrays["bias"] * 600, 11, 32767)
    assert 0 < np.mean(expected == 32767) < 0.5
    actual = run_layers(archive.write(), {INPUT: np.float32(x)})[name]
    assert_close(actual[:, 0, 0], np.uint16(expected))


def test_precision_change_widens_to_16_bits():
    x = np.arange(144).reshape(1, 6, 8, 3)
    table = encode_activation_table([0], [4, 4], [0, 0], 3)
    arrays = {"kernel": np.full((1, 1, 3, 1), 64, np.int8), "zp_kernel": 0}
    arrays |= {"output_stage/mult_shift": 1} | table
    archive, name = make_integer_archive("activation", (6, 8, 3), "a8_w8_a16", 0, arrays)
    assert_close(run_layers(archive.write(), {INPUT: np.float32(x)})[name], np.uint16(x * 128))


@pytest.mark.parametrize(("knot_count", "is_approximation"), [(17, True), (5, False)])
def test_table_error_is_measured_against_the_activation(knot_count, is_approximation):
    unit, knots, grid = 1e-6, np.linspace(-8, 8, knot_count), np.linspace(-8, 8, 10001)
    values = 32767 / (1 + np.exp(-knots))
    slopes = np.diff(values) / np.diff(knots)
    offsets = [0, *(values[:-1] - slopes * knots[:-1]), 32767]
    arrays = encode_activation_table(knots / unit, [0, *slopes * unit, 0], offsets, 11)
    arrays |= {"kernel": np.ones((144, 1), np.int16), "zp_kernel": 0, "output_stage/mult_shift": 0}
    archive, name = make_integer_archive(
        "dense", (1, 1, 1), "a16_w16_a16", 0, arrays, activation="sigmoid"
    )
    set_scales(archive.quantized, name, 1 / 32767, 0, "a16_w16_a16")
    archive.calibration = {f"{name}/act_op/input_scale:0:0": np.float32([unit])}
    attributes = get_layer_attributes(import_stage(archive.write())[0], name)
    error = np.abs(np.interp(grid, knots, values) / 32767 - 1 / (1 + np.exp(-grid))).max()
    expected = pytest.approx(error, rel=0.05) if is_approximation else None
    assert attributes.get(_abi.LAYER_APPROXIMATION_ERROR) == expected


def test_unknown_integer_arithmetic_is_computed_in_float_and_marked():
    archive = make_quantized_archive()
    archive.quantized.layers["net/conv1"]["quantization_params"]["bias_mode"] = "new_mode"
    model = import_reading(archive.write(), {}, QUANTIZED)
    attributes = get_layer_attributes(model, "net/conv1")
    assert "computed in float" in attributes[_abi.LAYER_ASSUMPTIONS][0]
    assert _abi.LAYER_RAW_INTEGERS not in attributes
    expected = (X @ KERNEL[0, 0] + BIAS) * 2
    assert_close(run_real_layers(model, {INPUT: X})[OUTPUT], expected, relative=0.02)


def make_normalized_network(sources):
    network = Network()
    arrays = {"kernel": (1 / DEVIATION).reshape(1, 1, 3, 1), "bias": -MEAN / DEVIATION}
    x = network.add_input((6, 8, 3))
    x = network.add_layer("normalization", [x], (6, 8, 3), sources=sources, arrays=arrays)
    arrays = {"kernel": KERNEL, "bias": BIAS}
    network.add_output(network.add_layer("conv", [x], (6, 8, 4), sources=["y_node"], arrays=arrays))
    return network


def make_fused_network(sources):
    network = make_network()
    network.layers["net/conv1"]["original_names"] += sources
    kernel = KERNEL / DEVIATION[:, None]
    network.set_arrays("net/conv1", {"kernel": kernel, "bias": BIAS - MEAN @ kernel[0, 0]})
    return network


NORMALIZED_STAGES = pytest.mark.parametrize(
    ("make_stage", "sources", "script"),
    [
        (make_normalized_network, [], None),
        (make_normalized_network, ["model_script_layer_normalization1"], None),
        (make_fused_network, ["model_script_layer_normalization1"], SCRIPT),
        (make_fused_network, [], SCRIPT),
    ],
    ids=["unnamed", "named", "fused", "fused-unnamed"],
)


@NORMALIZED_STAGES
def test_input_attributes_undo_the_normalization_of_a_script(make_stage, sources, script):
    path = Archive(make_network(), make_stage(sources), script=script).write()
    assert _abi.INPUT_MEAN not in get_layer_attributes(import_stage(path, PARSED)[0], f"{INPUT}:0")
    model = import_stage(path, OPTIMIZED)[0]
    attributes = get_layer_attributes(model, f"{INPUT}:0")
    raw = np.float32(X * attributes[_abi.INPUT_DEVIATION] + attributes[_abi.INPUT_MEAN])
    assert_close(run_layers(model, {INPUT: raw})[OUTPUT], X @ KERNEL[0, 0] + BIAS)


@pytest.mark.parametrize("script", [None, "normalization1 = normalization(mean, std)"])
def test_normalization_without_values_is_marked(script):
    fused = make_fused_network(["model_script_layer_normalization1"])
    model = import_stage(Archive(make_network(), fused, script=script).write())[0]
    assert _abi.INPUT_UNKNOWN_PREPROCESSING in get_layer_attributes(model, f"{INPUT}:0")


@NORMALIZED_STAGES
def test_dump_with_a_normalized_input_matches(make_stage, sources, script):
    path = Archive(make_network(), make_stage(sources), script=script).write()
    dump = run_layers(path, {INPUT: X * DEVIATION + MEAN})
    feed = {"x": np.ascontiguousarray(X.transpose(0, 3, 1, 2))}
    weights = {"w": KERNEL.transpose(3, 2, 0, 1), "b": BIAS}
    model = make_model([make_node("Conv", "x w b", "y")], feed, weights)
    report = run_compare(model, feed, dump, "--sidecar", path)
    assert (report["verdict"], report["findings"]) == ("match", [])


@pytest.mark.parametrize(("gain", "verdict"), [(1, "match"), (1.1, "diverged")])
def test_dump_of_a_value_with_groups_is_compared_by_its_axis_roles(gain, verdict):
    feed = {"x": make_noise(1, 2, 3, 5, 4)}
    model = make_model([make_node("Tanh", "x", "y")], feed)
    network = Network()
    network.add_layer("activation", [], (5, 4, 6), sources=["y_node"])
    roles = {"y_node": ["batch", "groups", "channels", "height", "width"]}
    path = Archive(network, report={"parsing_report": {"output_format": roles}}).write()
    array = gain * np.tanh(feed["x"]).reshape(1, 6, 5, 4).transpose(0, 2, 3, 1)
    report = run_compare(model, feed, {"net/activation1": array}, "--sidecar", path)
    assert (report["verdict"], report["layers"][0]["output"]) == (verdict, "y")


@pytest.mark.parametrize(
    ("step_error", "is_accepted"),
    [(0, True), (20, False), (0.25, False)],
)
def test_lone_emulated_value_is_held_to_the_scale_in_the_sidecar(step_error, is_accepted):
    """A value off the grid is not from the quantized stage, so the scale does not excuse it."""
    feed = {"x": np.float32([[1.0, 2.0]])}
    model = make_model([make_node("MatMul", "x w", "y")], feed, {"w": np.float32([[2.5], [1.26]])})
    network = Network()
    name = network.add_layer("dense", [], (1, 1, 1), sources=["y_node"])
    quantized = network.copy()
    set_scales(quantized, name, 0.1, 30)
    path = Archive(network, quantized=quantized).write()
    dump = {name: np.full((1, 1, 1, 1), 50 + step_error, np.float32) * np.float32(0.1)}
    verdict = run_compare(model, feed, dump, "--sidecar", path)["verdict"]
    assert (verdict in ("match", "noise")) == is_accepted


def edit_layer(**fields):
    return lambda archive: archive.parsed.layers["net/conv1"].update(fields)


@pytest.mark.parametrize(
    ("edit", "phrase"),
    [
        (edit_layer(input=["net/other"]), "its input 'net/other' is not a layer"),
        (edit_layer(input=[OUTPUT], type="shortcut", output_shapes=[[-1, 6, 8, 4]]), "cycle"),
        (edit_layer(type=None), "a 'type' of 1 to 1024 bytes"),
        (edit_layer(output_shapes=[]), "has rank 0, expected 2 to 4"),
        (edit_layer(output_shapes=[[-1, 0, 8, 4]]), "the dimension 0"),
        (edit_layer(output_shapes=[[-1, 2**30, 2**30, 2**30]]), "limit"),
        (lambda archive: archive.parsed.layers.pop(OUTPUT), "no 'output_layer'"),
        (lambda archive: archive.parsed.layers.clear(), "non-empty 'layers'"),
        (lambda archive: archive.parsed.arrays.pop("net/conv1/kernel:0"), "its 'kernel'"),
        (
            lambda archive: archive.parsed.set_arrays("net/conv1", {"kernel": np.int8(KERNEL)}),
            "holds integers, expected floats",
        ),
    ],
)
def test_inconsistent_network_is_an_error(edit, phrase):
    archive = Archive(make_network())
    edit(archive)
    message = get_error_message("info", archive.write())
    assert message.startswith("nnparity: net.har: ")
    assert phrase in message


def test_damaged_archive_is_an_error():
    members = Archive(make_network()).encode_members()
    metadata = json.loads(members["net.metadata.json"])
    for replacements, phrase in [
        ({"net.hn": members["net.hn"][:100]}, "not JSON"),
        ({"net.npz": members["net.npz"][:100]}, "net.har: "),
        ({"net.metadata.json": json.dumps(metadata | {"hn": "a.hn"}).encode()}, "no member 'a.hn'"),
        ({"net.metadata.json": b"{}"}, "no Hailo network with weights"),
    ]:
        assert phrase in get_error_message("info", write_tar("net.har", members | replacements))


def test_truncated_archive_is_an_error():
    content = Path(make_quantized_archive().write()).read_bytes().rstrip(b"\0")
    for size in range(300, len(content), 499):
        Path("cut.har").write_bytes(content[:size])
        with pytest.raises(ValueError, match=r"^cut\.har: .*(truncated|no Hailo network)"):
            import_stage("cut.har")


@pytest.mark.parametrize("limit", ["memory=4K", "nodes=2", "elements=100"])
def test_limits_apply_to_an_archive(limit):
    path = Archive(make_network()).write()
    assert limit.partition("=")[0] in get_error_message("info", path, "--limit", limit)

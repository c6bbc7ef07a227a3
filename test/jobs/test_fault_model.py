"""Tests `compare --save-fault-model`: in ONNX Runtime, the saved model must predict the faulty
target on an input that the comparison did not see."""

from pathlib import Path

import numpy as np
import onnx
import pytest

from fault_cases import FAULT_CASES, make_channel_constant, make_int64, make_layer
from support import (
    get_error_message,
    get_relative_error,
    make_model,
    make_noise,
    run_cli,
    run_compare,
    run_ort,
    save_inputs,
    save_model,
    save_tensors,
)

FAULT_MODEL = "fault_model.onnx"
WEIGHTS = make_noise(4, 3, 3, 3) / 4


def build_model(layers, inputs, opset=19):
    weights = {name: np.array(array, order="C") for name, array in layers.weights.items()}
    return make_model(layers.nodes, inputs, weights, opset=opset)


def save_fault_model(model, feed, dump, kinds, *, keeps_opset=True):
    report = run_compare(model, feed, dump, "--save-fault-model", FAULT_MODEL)
    assert report["fault_model"]["left_out"] == []
    assert [cause["kind"] for cause in report["fault_model"]["applied"]] == kinds
    fault_model = onnx.load(FAULT_MODEL)
    onnx.checker.check_model(fault_model, full_check=True)
    assert {node.domain for node in fault_model.graph.node} == {""}
    assert (fault_model.opset_import == model.opset_import) == keeps_opset
    return fault_model


def assert_predicts(fault_model, feed, expected, tolerance=1e-4):
    actual = run_ort(fault_model, feed, all_tensors=True)
    for name, array in expected.items():
        is_finite = np.isfinite(array)
        np.testing.assert_array_equal(np.isfinite(actual[name]), is_finite)
        assert get_relative_error(actual[name][is_finite], array[is_finite]) < tolerance, name


@pytest.mark.parametrize("name", FAULT_CASES)
def test_layer_fault_is_predicted(name):
    case = FAULT_CASES[name]
    last = case.correct.nodes[-1].output[0]
    first, second = ({"x": make_noise(*case.shape, seed=seed) * 3} for seed in (1, 2))
    head = make_layer("Add", "x", make_noise(*case.shape), to="a")
    tail = make_layer("Neg", last, to="y")
    model, target = (
        build_model(head + layers + tail, first) for layers in (case.correct, case.faulty)
    )
    dumps = [run_ort(target, feed, all_tensors=True) for feed in (first, second)]
    dumps = [{name: dump[name] for name in ("a", last, "y")} for dump in dumps]
    assert_predicts(save_fault_model(model, first, dumps[0], [case.kind]), second, dumps[1], 1e-3)


def make_conv(source="x", to="c", **attributes):
    return make_layer("Conv", source, WEIGHTS, to=to, **{"pads": [1] * 4} | attributes)


IMAGES = [{"x": make_noise(1, 3, 18, 20, seed=seed)} for seed in (1, 2)]
SCALES = make_channel_constant(1.9, 0.7, 3.1)


@pytest.mark.parametrize(
    ("kind", "transform"),
    [
        ("input.channel_order", lambda x: x[:, ::-1]),
        ("input.layout", lambda x: x.reshape(1, 18, 20, 3).transpose(0, 3, 1, 2)),
        ("input.layout", lambda x: x.transpose(0, 2, 3, 1).reshape(x.shape)),
        ("input.normalization", lambda x: x * 255),
        ("input.normalization", lambda x: x[:, ::-1] * SCALES - 0.3),
    ],
)
def test_input_fault_is_predicted(kind, transform):
    model = build_model(make_conv() + make_layer("Tanh", "c", to="y"), IMAGES[0])
    dumps = [
        run_ort(model, {"x": np.ascontiguousarray(transform(feed["x"]))}, all_tensors=True)
        for feed in IMAGES
    ]
    assert_predicts(save_fault_model(model, IMAGES[0], dumps[0], [kind]), IMAGES[1], dumps[1])


def apply_row_pitch(y):
    return np.pad(y, [(0, 0)] * 3 + [(0, 12)]).ravel()[: y.size].reshape(y.shape)


@pytest.mark.parametrize(
    ("kind", "decode"),
    [
        ("output.dequantization", lambda y: y * np.float32(3.7) - 1),
        ("output.stride", apply_row_pitch),
    ],
)
def test_output_decoding_does_not_affect_the_outputs_consumers(kind, decode):
    layers = make_conv() + make_layer("Sin", "c", to="y") + make_layer("Cos", "y", to="z")
    model = make_model(layers.nodes, IMAGES[0], layers.weights, outputs=["y", "z"])
    dumps = [run_ort(model, feed, all_tensors=True) for feed in IMAGES]
    dumps = [{"c": dump["c"], "y": decode(dump["y"])} for dump in dumps]
    fault_model = save_fault_model(model, IMAGES[0], dumps[0], [kind])
    assert_predicts(fault_model, IMAGES[1], dumps[1] | {"z": run_ort(model, IMAGES[1])["z"]})


def test_swapped_outputs_are_predicted():
    layers = make_conv() + make_layer("Sin", "c", to="p") + make_layer("Tanh", "c", to="q")
    model = build_model(layers, IMAGES[0])
    dumps = [run_ort(model, feed) for feed in IMAGES]
    dumps = [{"p": dump["q"], "q": dump["p"]} for dump in dumps]
    fault_model = save_fault_model(model, IMAGES[0], dumps[0], ["output.order"] * 2)
    assert_predicts(fault_model, IMAGES[1], dumps[1])


def round_to_float16(x):
    with np.errstate(over="ignore"):
        return np.float32(np.float16(x))


def normalize_float16(x):
    centered = x - x.mean(-1, keepdims=True)
    variance = round_to_float16(centered**2).mean(-1, keepdims=True)
    return centered / np.sqrt(variance + np.float32(1e-5))


def compute_softmax_float16(x):
    exponentials = round_to_float16(np.exp(x))
    with np.errstate(invalid="ignore"):
        return exponentials / round_to_float16(exponentials.sum(-1, keepdims=True))


def make_rows(seed):
    return make_noise(1, 4, 8, 32, seed=seed) * np.float32(2 ** np.arange(8)).reshape(8, 1)


MATRIX = make_noise(32, 8) * 40
# fmt: off
OVERFLOWS = {
    "product": (make_layer("Mul", "a", "a"), 3, lambda a: a * a),
    "saturation": (make_layer("MatMul", MATRIX), 3, lambda a: np.clip(a @ MATRIX, -65504, 65504)),
    "normalization": (make_layer("LayerNormalization", np.ones(32, np.float32)), 2,
                      normalize_float16),
    "norm": (make_layer("ReduceL2", make_int64(3), keepdims=0), 1,
             lambda a: np.sqrt(round_to_float16(round_to_float16(a * a).sum(-1)))),
    "window": (make_layer("AveragePool", kernel_shape=[1, 8], strides=[1, 8]), 100,
               lambda a: round_to_float16(a.reshape(1, 4, 8, 4, 8).sum(-1)) / 8),
    "softmax": (make_layer("Softmax"), 1 / 16, compute_softmax_float16),
}
# fmt: on


@pytest.mark.parametrize("name", OVERFLOWS)
def test_float16_overflow_is_predicted(name):
    layers, scale, compute = OVERFLOWS[name]
    feeds = [{"a": round_to_float16(make_rows(seed) * scale)} for seed in (0, 1)]
    dumps = [round_to_float16(compute(feed["a"])) for feed in feeds]
    model = build_model(layers, feeds[0])
    dump = {"t": np.float16(dumps[0])}
    fault_model = save_fault_model(model, feeds[0], dump, ["precision.overflow"])
    assert_predicts(fault_model, feeds[1], {"t": dumps[1]}, 2e-3)


def make_clipped_dump(feed):
    c = run_ort(build_model(make_conv(), feed), feed)["c"]
    return {"c": c, "y": np.clip(c, 0, 1)}


@pytest.mark.parametrize("opset", [7, 10, 11, 21])
def test_added_nodes_use_the_models_opset(opset):
    model = build_model(make_conv() + make_layer("Relu", "c", to="y"), IMAGES[0], opset)
    dumps = [make_clipped_dump(feed) for feed in IMAGES]
    fault_model = save_fault_model(model, IMAGES[0], dumps[0], ["activation.parameter"])
    assert_predicts(fault_model, IMAGES[1], dumps[1])


def test_opset_is_raised_only_for_a_newer_attribute():
    feeds = [{"a": make_noise(1, 8, 6, 6, seed=seed)} for seed in (1, 2)]
    model = build_model(make_layer("DepthToSpace", blocksize=2), feeds[0], 9)
    target = build_model(make_layer("DepthToSpace", blocksize=2, mode="CRD"), feeds[0])
    dump = run_ort(target, feeds[0])
    kinds = ["depth_to_space.mode"]
    fault_model = save_fault_model(model, feeds[0], dump, kinds, keeps_opset=False)
    assert fault_model.opset_import[0].version == 11
    assert_predicts(fault_model, feeds[1], run_ort(target, feeds[1]))


def test_dynamic_inputs_get_the_samples_shape():
    model = build_model(make_conv(), {"x": ["batch", 3, "height", "width"]})
    target = build_model(make_conv(pads=[2, 2, 0, 0]), IMAGES[0])
    fault_model = save_fault_model(model, IMAGES[0], run_ort(target, IMAGES[0]), ["conv.padding"])
    dims = fault_model.graph.input[0].type.tensor_type.shape.dim
    assert [dim.dim_value for dim in dims] == [1, 3, 18, 20]


def make_rectifier_chain(alpha):
    layers = make_conv(to="c0")
    for i in range(3):
        weights = make_noise(4, 4, 3, 3, seed=i) / 4
        layers += make_layer("LeakyRelu", f"c{i}", alpha=alpha, to=f"r{i}")
        layers += make_layer("Conv", f"r{i}", weights, pads=[1] * 4, to=f"c{i + 1}")
    return build_model(layers, IMAGES[0])


def test_repeated_fault_is_applied_at_all_of_its_nodes():
    dumps = [run_ort(make_rectifier_chain(0.01), feed) for feed in IMAGES]
    model = make_rectifier_chain(0.3)
    fault_model = save_fault_model(model, IMAGES[0], dumps[0], ["activation.parameter"])
    assert_predicts(fault_model, IMAGES[1], dumps[1])


def save_case(model, feed, dump):
    inputs = save_inputs(feed)
    return ["compare", save_model(model), *inputs, "--against", save_tensors(dump, "dump.npz")]


def test_inexpressible_cause_is_named_and_the_others_are_applied():
    feed = {"a": round_to_float16(1 + make_noise(8, 6000) / 9)}
    layers = make_layer("ReduceMean", make_int64(1), keepdims=0) + make_layer("Relu", "a", to="y")
    sums = np.add.accumulate(np.float16(feed["a"]), -1, np.float16)[:, -1]
    dump = {"t": np.float16(np.float32(sums) / 6000), "y": np.float16(np.clip(feed["a"], 0, 1))}
    arguments = [*save_case(build_model(layers, feed), feed, dump), "--save-fault-model"]
    text = run_cli(*arguments, FAULT_MODEL, status=1).stdout
    assert "Left out of the fault model: precision.overflow at 't'" in text
    assert f"Wrote {FAULT_MODEL}" in text
    record = run_compare("model.onnx", feed, dump, "--save-fault-model", FAULT_MODEL)["fault_model"]
    assert [cause["kind"] for cause in record["left_out"]] == ["precision.overflow"]
    assert_predicts(FAULT_MODEL, feed, {"t": feed["a"].mean(1), "y": np.clip(feed["a"], 0, 1)})


def test_nothing_is_written_without_a_proven_cause():
    model = build_model(make_conv(), IMAGES[0])
    arguments = save_case(model, IMAGES[0], run_ort(model, IMAGES[0]))
    assert "no cause is proven" in run_cli(*arguments, "--save-fault-model", FAULT_MODEL).stdout
    assert not Path(FAULT_MODEL).exists()


@pytest.mark.parametrize("path", ["model.onnx", "dump.npz", "input0.npy"])
def test_input_files_are_not_overwritten(path):
    model = build_model(make_conv() + make_layer("Relu", "c", to="y"), IMAGES[0])
    arguments = save_case(model, IMAGES[0], make_clipped_dump(IMAGES[0]))
    content = Path(path).read_bytes()
    assert path in get_error_message(*arguments, "--save-fault-model", path)
    assert Path(path).read_bytes() == content

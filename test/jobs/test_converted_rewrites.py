"""Tells a converter's equivalent rewrites from the faults that a file's layers don't show."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from onnxruntime import quantization

import nnparity
from converted_cases import (
    compare_file,
    drop_bias,
    make_quantized_archive,
    quantize_model,
)
from hailo_archive import Archive, write_tar
from hailo_parser import parse_model
from support import get_error_message, make_model, make_node, make_noise, run_ort

X = make_noise(1, 3, 8, 8)
FEED = {"x": X}
WEIGHTS = {
    "w1": make_noise(6, 3, 3, 3) / 5,
    "b1": make_noise(6),
    "w2": make_noise(4, 6, 3, 3) / 7,
    "b2": make_noise(4),
    "w3": make_noise(4, 6, 1, 1, seed=1),
}
BACKBONE = [make_node("Conv", "x w1 b1", "c1", pads=[1] * 4), make_node("Relu", "c1", "r1")]
HEAD = make_node("Conv", "r1 w2 b2", "y", pads=[1] * 4)
SECOND_HEAD = make_node("Conv", "r1 w3", "z")


def build_model(nodes, outputs=None, **weights):
    used = {name for node in nodes for name in node.input}
    constants = {name: value for name, value in (WEIGHTS | weights).items() if name in used}
    return make_model(nodes, FEED, constants, outputs=outputs)


def compare_models(model, converted, *options, feed=FEED):
    onnx.save(converted, "converted.onnx")
    return compare_file(model, "converted.onnx", *options, feed=feed)


MODEL = build_model([*BACKBONE, HEAD])
TWO_HEADS = build_model([*BACKBONE, HEAD, SECOND_HEAD], ["y", "z"])


@pytest.mark.parametrize("op_type", ["Relu", "Neg"])
def test_operator_after_an_output_is_a_fault(op_type):
    nodes = [*BACKBONE, HEAD, SECOND_HEAD, make_node(op_type, "y", "final")]
    report = compare_models(TWO_HEADS, build_model(nodes, ["final", "z"]))
    assert [(f["seen_at"], f["dump_name"]) for f in report["findings"]] == [("y", "final")]


def test_copy_of_an_output_is_no_fault():
    nodes = [*BACKBONE, HEAD, SECOND_HEAD, make_node("Identity", "y", "final")]
    report = compare_models(TWO_HEADS, build_model(nodes, ["z", "final"]))
    assert report["verdict"] == "match"
    assert any("another order" in warning for warning in report["warnings"])


@pytest.mark.parametrize("outputs", [["y"], ["y", "r1"]])
def test_output_that_the_file_only_computes_is_missing(outputs):
    converted = build_model([*BACKBONE, HEAD, SECOND_HEAD], outputs)
    report = compare_models(TWO_HEADS, converted)
    assert report["verdict"] == "inconclusive"
    assert "model's output 'z'" in report["inconclusive_reason"]
    assert compare_models(TWO_HEADS, converted, "--allow-missing-outputs")["verdict"] == "match"


@pytest.mark.parametrize(("op_type", "verdict"), [("Tanh", "inconclusive"), ("Flatten", "match")])
def test_onnx_file_may_omit_only_a_final_reshape(op_type, verdict):
    model = build_model([*BACKBONE, HEAD, make_node(op_type, "y", "last")])
    assert compare_models(model, MODEL)["verdict"] == verdict


def test_end_node_excuses_only_the_outputs_after_it():
    path = Archive(parse_model(MODEL)).write()
    nodes = [*BACKBONE, HEAD, make_node("Tanh", "y", "last")]
    assert compare_file(build_model(nodes), path)["verdict"] == "match"
    report = compare_file(build_model([*nodes, SECOND_HEAD], ["last", "z"]), path)
    assert "model's output 'z'" in report["inconclusive_reason"]


def test_layer_that_a_script_appends_is_compared():
    network = parse_model(MODEL)
    del network.layers["net/output_layer1"]
    network.layers["net/conv2"]["output"].clear()
    shape = network.get_shape("net/conv2")
    network.add_output(network.add_layer("activation", ["net/conv2"], shape, activation="sigmoid"))
    (finding,) = compare_file(MODEL, Archive(network).write())["findings"]
    assert finding["seen_at"] == "y"


def scale_channels():
    factors = np.float32([0.25, 4, 1, 2, 3, 0.5])
    w1, w2 = WEIGHTS["w1"] * factors[:, None, None, None], WEIGHTS["w2"] / factors[:, None, None]
    return {"w1": w1, "b1": WEIGHTS["b1"] * factors, "w2": w2}


def select_channels(order):
    return {"w1": WEIGHTS["w1"][order], "b1": WEIGHTS["b1"][order], "w2": WEIGHTS["w2"][:, order]}


PERMUTED = select_channels([1, 2, 3, 4, 5, 0])


@pytest.mark.parametrize("weights", [scale_channels(), PERMUTED], ids=["scaled", "permuted"])
def test_rewrite_that_the_next_layer_undoes_is_no_fault(weights):
    converted = build_model([*BACKBONE, HEAD], **weights)
    np.testing.assert_allclose(run_ort(converted, FEED)["y"], run_ort(MODEL, FEED)["y"], atol=1e-5)
    assert compare_models(MODEL, converted)["verdict"] == "match"


def test_removed_channel_is_a_fault_unless_it_is_unused():
    pruned = build_model([*BACKBONE, HEAD], **select_channels([0, 1, 2, 3, 4]))
    assert compare_models(MODEL, pruned)["verdict"] == "diverged"
    mask = np.float32([1, 1, 1, 1, 1, 0])[:, None, None]
    model = build_model([*BACKBONE, HEAD], w2=WEIGHTS["w2"] * mask)
    assert compare_models(model, pruned)["verdict"] == "match"


def test_removed_channel_that_only_the_input_leaves_dead_is_a_fault():
    model = build_model([*BACKBONE, HEAD], b1=np.float32([*WEIGHTS["b1"][:5], -6]))
    assert run_ort(model, FEED, all_tensors=True)["r1"][:, 5].max() == 0
    pruned = build_model([*BACKBONE, HEAD], **select_channels([0, 1, 2, 3, 4]))
    assert compare_models(model, pruned)["verdict"] == "diverged"


@pytest.mark.parametrize("output_count", [1, 40])
def test_saturated_output_does_not_undo_other_weights(output_count):
    nodes = [
        make_node("Gemm", "x w1", "hidden"),
        make_node("Relu", "hidden", "active"),
        make_node("Gemm", "active w2", "logits"),
        make_node("Sigmoid", "logits", "y"),
    ]
    x = np.abs(make_noise(1, 16))
    model, converted = (
        make_model(
            nodes, {"x": x}, {"w1": w1, "w2": np.abs(make_noise(32, output_count, seed=seed))}
        )
        for seed, w1 in ((1, make_noise(16, 32)), (2, make_noise(16, 32, seed=2)))
    )
    expected, actual = (run_ort(m, {"x": x})["y"] for m in (model, converted))
    np.testing.assert_allclose(actual, expected, atol=1e-5)
    report = compare_file(model, Archive(parse_model(converted)).write(), feed={"x": x})
    assert "hidden_node" in [finding["culprit"]["node"] for finding in report["findings"]]


def rename_tensors(model, names):
    renamed = onnx.ModelProto.FromString(model.SerializeToString())
    del renamed.graph.value_info[:]
    for node in renamed.graph.node:
        for operands in node.input, node.output:
            operands[:] = [names.get(name, name) for name in operands]
    renamed.graph.input[0].name = names.get("x", "x")
    return renamed


def test_names_that_denote_other_tensors_are_no_fault():
    nodes = [
        make_node("Conv", "x w", "t1", pads=[1] * 4),
        make_node("Relu", "t1", "t2"),
        make_node("Conv", "t2 w", "t3", pads=[1] * 4),
        make_node("Relu", "t3", "t4"),
        make_node("Conv", "t4 w1", "y"),
    ]
    model = build_model(nodes, w=make_noise(3, 3, 3, 3))
    shifted = {f"t{index}": f"t{index + 1}" for index in range(1, 5)}
    for names in shifted, {"x": "t1", "t1": "u1", "t2": "u2"}:
        assert compare_models(model, rename_tensors(model, names))["verdict"] == "match"


@pytest.mark.parametrize(
    ("op_type", "constant", "faulty_constant"),
    [("Min", 20, 1e9), ("Mul", [[[2]]] * 6, [[[2]]] * 5 + [[[-50]]])],
)
def test_constant_that_the_input_does_not_reach_is_compared(op_type, constant, faulty_constant):
    nodes = [*BACKBONE, make_node(op_type, "r1 k", "y")]
    model, converted = (
        build_model(nodes, b1=np.float32([0] * 5 + [-9]), k=np.float32(value))
        for value in (constant, faulty_constant)
    )
    np.testing.assert_array_equal(run_ort(converted, FEED)["y"], run_ort(model, FEED)["y"])
    assert [f["seen_at"] for f in compare_models(model, converted)["findings"]] == ["y"]


def test_embedding_rows_that_the_input_does_not_read_are_compared():
    feed, table = {"ids": np.int64([[0, 1, 2]])}, make_noise(8, 4)
    model, converted = (
        make_model([make_node("Gather", "table ids", "y")], feed, {"table": rows})
        for rows in (table, np.float32(table * (np.arange(8) < 4)[:, None]))
    )
    assert compare_models(model, model, feed=feed)["verdict"] == "match"
    assert "constants differ" in compare_models(model, converted, feed=feed)["inconclusive_reason"]


@pytest.mark.parametrize(("gain", "verdict"), [(1, "noise"), (1.5, "diverged")])
@pytest.mark.parametrize(
    "types",
    [
        {"activation_type": quantization.QuantType.QInt16},
        {"weight_type": quantization.QuantType.QInt4},
    ],
    ids=["w8a16", "w4a8"],
)
def test_rounded_scale_of_a_normalization_is_no_fault(types, gain, verdict):
    normalization = make_node("BatchNormalization", "r1 scale b1 b1 variance", "n")
    model, converted = (
        build_model(
            [*BACKBONE, normalization, make_node("Relu", "n", "y")],
            scale=np.float32(factor * (make_noise(6) + 2)),
            variance=np.float32(np.abs(make_noise(6)) + 1),
        )
        for factor in (1, gain)
    )
    path = quantize_model(converted, FEED, **types)
    assert compare_file(model, path, feed=FEED)["verdict"] == verdict


def test_appended_layer_is_compared_although_the_input_does_not_show_it():
    model = build_model(
        [*BACKBONE, make_node("Conv", "r1 w3 b2", "y"), SECOND_HEAD],
        ["y", "z"],
        b2=np.float32([9] * 4),
    )
    converted = onnx.ModelProto.FromString(model.SerializeToString())
    converted.graph.node.append(make_node("Relu", "y", "final"))
    converted.graph.output[0].name = "final"
    feed = {"x": X / 100}
    assert run_ort(model, feed)["y"].min() > 0
    assert compare_models(model, converted, feed=feed)["verdict"] == "diverged"


def test_saturation_on_a_generated_input_is_undecidable():
    nodes = [*BACKBONE, make_node("Conv", "r1 w3", "y")]
    model = build_model(nodes, w1=np.abs(WEIGHTS["w1"]), b1=WEIGHTS["b1"] / 20)
    sparse = {"x": np.zeros_like(X)}
    sparse["x"][0, 0, 4, 4] = 1
    path = quantize_model(model, sparse)
    assert compare_file(model, path, feed=sparse)["verdict"] == "noise"
    assert compare_file(model, path)["findings"] == []


def test_unsupported_first_layer_is_named():
    custom = make_node("Fused", "x", "fused", domain="vendor")
    converted = make_model([make_node("Relu", "x", "fused")], FEED)
    converted.graph.node[0].CopyFrom(custom)
    converted.opset_import.add(domain="vendor", version=1)
    onnx.save(converted, "converted.onnx")
    onnx.save(MODEL, "model.onnx")
    assert "vendor.Fused" in get_error_message(
        "compare", "model.onnx", "--against", "converted.onnx"
    )


@pytest.mark.parametrize(
    "params",
    [{"precision_mode": "a8_w4_a8"}, {"bias_mode": "novel"}, {"precision_mode": "a8_w8_a16"}],
)
def test_float_weights_do_not_stand_in_for_wrong_integers(params):
    archive = make_quantized_archive(parse_model(MODEL), X)
    archive.quantized.layers["net/conv2"]["quantization_params"] |= params
    archive.quantized.get_array("net/conv2", "kernel")[...] = 0
    report = compare_file(MODEL, archive.write(), feed=FEED)
    assert (report["verdict"], report["findings"]) == ("inconclusive", [])
    assert "'net/conv2'" in report["inconclusive_reason"]


def test_workers_compare_every_stage_of_a_file():
    network = parse_model(MODEL)
    drop_bias(network, "net/conv2")
    path = make_quantized_archive(parse_model(MODEL), X, optimized=network).write()
    samples = [make_noise(1, 3, 8, 8, seed=seed) for seed in range(3)]
    with ThreadPoolExecutor(1) as executor:
        reports = [nnparity.compare(MODEL, samples, path, executor=e) for e in (executor, None)]
    assert reports[0].broken_stage == "optimized"
    assert (reports[0].culprit.node, reports[0].cause.kind) == ("y_node", "conv.bias")
    assert str(reports[0]) == str(reports[1])


def test_workers_replay_a_fitted_cause_on_a_file():
    converted = build_model([*BACKBONE, HEAD], w2=WEIGHTS["w2"] * 1.5)
    samples = [make_noise(1, 3, 8, 8, seed=seed) for seed in range(2)]
    with ThreadPoolExecutor(1) as executor:
        report = nnparity.compare(MODEL, samples, converted, executor=executor)
    assert (report.culprit.node, report.cause.proven) == ("y_node", True)


def test_4_bit_weights_are_read_from_the_file():
    path = quantize_model(MODEL, FEED, weight_type=quantization.QuantType.QInt4, per_channel=True)
    report = compare_file(MODEL, path, feed=FEED)
    assert (report["verdict"], report["numerics"]["scheme"][:4]) == ("noise", "w4a8")


def test_archive_may_have_its_members_in_a_directory():
    members = Archive(parse_model(MODEL)).encode_members()
    write_tar("net.har", {f"extracted/{name}": content for name, content in members.items()})
    assert compare_file(MODEL, "net.har")["verdict"] == "match"


def test_output_that_cannot_be_recomputed_is_not_verified():
    model = build_model([*BACKBONE, HEAD])
    model.graph.node[-1].domain = "vendor"
    model.opset_import.add(domain="vendor", version=1)
    assert compare_models(model, MODEL)["verdict"] == "inconclusive"


def test_rounded_scale_after_an_unfused_conv_is_no_fault():
    """Random operands saturate the channels whose real values are small."""
    gains = np.float32([0.1, 0.1, 0.1, 0.1, 0.1, 1])
    normalization = make_node("BatchNormalization", "c1 scale mean mean variance", "n")
    model = build_model(
        [BACKBONE[0], normalization, make_node("Relu", "n", "y")],
        w1=WEIGHTS["w1"] * gains[:, None, None, None],
        b1=WEIGHTS["b1"] * gains,
        scale=np.float32([0.11, 0.23, 0.37, 0.52, 0.19, 1.1]),
        mean=np.zeros(6, np.float32),
        variance=gains**2,
    )
    path = quantize_model(model, FEED, activation_type=quantization.QuantType.QUInt16)
    assert compare_file(model, path, feed=FEED)["verdict"] == "noise"


def remove_names(path):
    """Renames the inner tensors, as a converter to another framework does."""
    model = onnx.load(path)
    names = {name: name for name in ("x", "y", "")}
    for tensor in model.graph.initializer:
        tensor.name = names.setdefault(tensor.name, f"t{len(names)}")
    for node in model.graph.node:
        node.name = ""
        for field in (node.input, node.output):
            field[:] = [names.setdefault(name, f"t{len(names)}") for name in field]
    del model.graph.value_info[:]
    return model


POOLED = [make_node("GlobalAveragePool", "r1", "p"), make_node("Flatten", "p", "f")]


def test_few_logits_may_saturate_before_a_sigmoid():
    """The calibration sample has logits of half the size."""
    nodes = [make_node("Gemm", "x w", "logits"), make_node("Sigmoid", "logits", "y")]
    x = np.float32([[1, -1, 1, -1, 0.3, 0.1]])
    model = make_model(nodes, {"x": x}, {"w": np.eye(6, 4, dtype=np.float32) * 0.9})
    calibration = np.float32([[0.7, -0.7, 0.2, 0.1, 1, -1]])
    converted = remove_names(quantize_model(model, {"x": calibration}))
    report = compare_models(model, converted, feed={"x": x})
    assert (report["verdict"], report["findings"]) == ("noise", [])


def test_scales_of_quantized_operators_are_read():
    nodes = [*BACKBONE, *POOLED, make_node("Gemm", "f w", "g"), make_node("Sigmoid", "g", "y")]
    model = build_model(nodes, w=make_noise(6, 80))
    path = quantize_model(
        model,
        FEED,
        quant_format=quantization.QuantFormat.QOperator,
        activation_type=quantization.QuantType.QUInt8,
    )
    report = compare_file(model, path, feed=FEED)
    assert (report["verdict"], report["warnings"]) == ("noise", [])


@pytest.mark.parametrize(("changed_count", "warns"), [(1, False), (4, True)])
def test_other_checkpoint_is_suggested(changed_count, warns):
    def build_checkpoint(seeds):
        names = ["r1", "a", "b", "c", "y"]
        nodes = [make_node("Conv", [names[i], f"k{i}"], names[i + 1]) for i in range(4)]
        kernels = {f"k{i}": make_noise(6, 6, 1, 1, seed=seed) for i, seed in enumerate(seeds)}
        return build_model([*BACKBONE, *nodes], **kernels)

    seeds = [i + 10 * (i < changed_count) for i in range(4)]
    report = compare_models(build_checkpoint(range(4)), build_checkpoint(seeds), "--budget", "0")
    assert report["verdict"] == "diverged"
    assert any("another checkpoint" in line for line in report["warnings"]) == warns


@pytest.mark.parametrize(("gain", "verdict"), [(1, "noise"), (100, "inconclusive")])
def test_input_far_outside_the_calibrated_range_verifies_nothing(gain, verdict):
    """The output passes either way, since the bias dominates it."""
    weights = {"w2": WEIGHTS["w2"] / 1e4, "b2": np.float32([4, -4, 3, -3])}
    model = build_model([*BACKBONE, HEAD], **weights)
    report = compare_file(model, quantize_model(model, FEED), feed={"x": X * gain})
    assert report["verdict"] == verdict
    assert ("calibrated range" in (report["inconclusive_reason"] or "")) == (gain > 1)

"""Tests sound dumps with a tensor that the target's consumers did not read, or that it hides."""

import numpy as np
import pytest

from support import get_exit_status, make_model, make_node, make_noise, run_compare, run_ort

FEED = {"x": make_noise(1, 8, 16, 16)}


def round_to_8_bits(tensor, min_value=None, max_value=None):
    min_value = min(tensor.min(), 0) if min_value is None else min_value
    max_value = max(tensor.max(), 0) if max_value is None else max_value
    scale = (max_value - min_value) / 255
    zero_point = np.rint(-min_value / scale)
    return np.float32((np.clip(np.rint(tensor / scale) + zero_point, 0, 255) - zero_point) * scale)


def quantize_to_integers(tensor):
    return np.rint(tensor / np.abs(tensor).max() * 127).astype(np.int8)


def compare_unnamed(model, tensors):
    dump = {f"t{i:03}": tensor for i, tensor in enumerate(tensors)}
    return run_compare(model, FEED, dump, "--budget", "0")


def make_conv(source, output, weights, channel_count=8):
    weights[f"{output}_weights"] = make_noise(channel_count, 8, 3, 3, seed=len(weights)) / 8
    return make_node("Conv", f"{source} {output}_weights", output, pads=[1] * 4)


@pytest.mark.parametrize(("gain", "status"), [(1, 0), (1.15, 1)])
def test_consumer_may_read_a_tensor_before_it_saturates(gain, status):
    weights = {}
    nodes = [make_conv("x", "conv", weights), make_node("Neg", "conv", "y")]
    model = make_model(nodes, FEED, weights)
    conv = run_ort(model, FEED, all_tensors=True)["conv"]
    dump = {
        "conv": round_to_8_bits(conv, max_value=0.7 * conv.max()),
        "y": round_to_8_bits(-conv * gain),
    }
    assert get_exit_status(run_compare(model, FEED, dump, "--budget", "0")) == status


ACTIVATIONS = {
    "sound": lambda x: np.clip(x, -1, 1),
    "tanh": np.tanh,
    "gain": lambda x: 1.1 * np.clip(x, -1, 1),
}


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_fused_activation_reads_a_tensor_before_it_is_rounded(activation):
    weights = {"bias": np.float32([-60] + [0] * 7)[:, None, None]}
    weights |= {"min": np.float32(-1), "max": np.float32(1)}
    nodes = [make_node("Add", "x bias", "sum"), make_node("Clip", "sum min max", "y")]
    total = round_to_8_bits(FEED["x"]) + weights["bias"]
    dump = {"sum": round_to_8_bits(total), "y": round_to_8_bits(ACTIVATIONS[activation](total))}
    report = run_compare(make_model(nodes, FEED, weights), FEED, dump, "--budget", "0")
    assert get_exit_status(report) == (activation != "sound")


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_tensors_may_be_rounded_only_for_the_dump(activation):
    weights = {"w": make_noise(8, 8, 1, 1) / 3, "bias": np.float32([-12] + [0] * 7)}
    weights |= {"min": np.float32(-1), "max": np.float32(1)}
    nodes = [
        make_node("Abs", "x", "magnitude"),
        make_node("Conv", "magnitude w bias", "conv"),
        make_node("Clip", "conv min max", "y"),
    ]
    model = make_model(nodes, FEED, weights)
    tensors = run_ort(model, FEED, all_tensors=True)
    tensors["y"] = ACTIVATIONS[activation](tensors["conv"])
    dump = {name: round_to_8_bits(tensor) for name, tensor in tensors.items()}
    report = run_compare(model, FEED, dump, "--budget", "0")
    assert get_exit_status(report) == (activation != "sound")


def compare_linear_layer(round_product, round_sum):
    feed = {"x": make_noise(24, 32, seed=2)}
    weights = {"w": make_noise(32, 10, seed=1) / 6, "bias": np.linspace(1, -1, 10, dtype="f4")}
    nodes = [make_node("MatMul", "x w", "product"), make_node("Add", "product bias", "y")]
    product = round_product(round_to_8_bits(feed["x"]) @ weights["w"])
    dump = {"y": round_sum(product + weights["bias"])}
    return run_compare(make_model(nodes, feed, weights), feed, dump, "--budget", "0")


@pytest.mark.parametrize(("offset", "status"), [(0, 3), (0.3, 1)])
def test_product_may_saturate_before_its_bias_is_added(offset, status):
    report = compare_linear_layer(
        lambda product: round_to_8_bits(product, min_value=0.8 * product.min()) + offset,
        round_to_8_bits,
    )
    assert get_exit_status(report) == status


@pytest.mark.parametrize(("offset", "status"), [(0, 3), (-0.3, 1)])
def test_product_may_be_truncated_before_its_bias_is_added(offset, status):
    def truncate(tensor, step_count=255):
        scale = np.ptp(tensor) / step_count
        return np.float32(np.floor(tensor / scale) * scale)

    report = compare_linear_layer(lambda product: truncate(product, 128) + offset, truncate)
    assert get_exit_status(report) == status


def make_residual_model(branch_scale):
    weights, nodes, source = {"scale": np.float32(branch_scale)}, [], "x"
    for i in range(4):
        nodes += [
            make_node("Relu", source, f"relu{i}"),
            make_conv(f"relu{i}", f"conv{i}", weights),
            make_node("Mul", f"conv{i} scale", f"branch{i}"),
            make_node("Add", f"{source} branch{i}", f"sum{i}"),
        ]
        source = f"sum{i}"
    return make_model([*nodes, make_conv(source, "y", weights, 6)], FEED, weights)


@pytest.mark.parametrize("transposes", [False, True])
@pytest.mark.parametrize("missing_names", ["relu3", "relu3 conv3 branch3"])
def test_copy_of_one_layer_is_not_paired_with_a_similar_layer(missing_names, transposes):
    model = make_residual_model(0.1)
    tensors = run_ort(model, FEED, all_tensors=True)
    layers = [round_to_8_bits(t) for name, t in tensors.items() if name not in missing_names]
    copy = (
        round_to_8_bits(tensors["relu2"]).transpose(0, 1, 3, 2)
        if transposes
        else round_to_8_bits(tensors["relu2"], max_value=1.1 * tensors["relu2"].max())
    )
    report = compare_unnamed(model, [*layers, copy])
    assert get_exit_status(report) == 0
    assert all(x["reason"] == "unrelated" for x in report["layers"] if x["output"] == "relu3")


@pytest.mark.parametrize("convert", [quantize_to_integers, round_to_8_bits])
def test_copy_that_the_consumers_follow_from_is_a_skipped_layer(convert):
    target = make_residual_model(0.1)
    (add,) = (node for node in target.graph.node if node.output[0] == "sum1")
    add.op_type = "Identity"
    del add.input[1]
    tensors = run_ort(target, FEED, all_tensors=True)
    report = compare_unnamed(make_residual_model(0.1), map(convert, tensors.values()))
    assert [x["output"] for x in report["layers"] if x["state"] == "diverges"] == ["sum1"]


@pytest.mark.parametrize("name", ["branch1", "sum1"])
def test_unnamed_tensor_that_no_consumer_follows_from_is_unrelated(name):
    model = make_residual_model(0.2)
    tensors = run_ort(model, FEED, all_tensors=True)
    tensors[name] = round_to_8_bits(tensors[name])
    report = compare_unnamed(model, map(np.float16, tensors.values()))
    assert get_exit_status(report) == 0
    assert {layer["output"] for layer in report["layers"] if layer["state"] != "agrees"} <= {name}


@pytest.mark.parametrize("seed", range(2))
def test_raw_input_of_a_nearly_linear_sigmoid_is_not_its_output(seed):
    weights = {"gate_weights": make_noise(16, 8, 1, 1, seed=seed) / 8}
    weights["w"] = make_noise(16, 8, 1, 1, seed=9)
    nodes = [
        make_node("Conv", "x w", "conv"),
        make_node("GlobalAveragePool", "x", "mean"),
        make_node("Conv", "mean gate_weights", "logit"),
        make_node("Sigmoid", "logit", "gate"),
        make_node("Mul", "conv gate", "y"),
    ]
    model = make_model(nodes, FEED, weights)
    tensors = run_ort(model, FEED, all_tensors=True)
    report = compare_unnamed(
        model, [quantize_to_integers(tensors[n]) for n in ("conv", "logit", "y")]
    )
    assert get_exit_status(report) == 0
    assert [layer["output"] for layer in report["layers"]] == ["conv", "logit", "y"]


def test_saturation_within_the_noise_causes_no_warning():
    weights = {}
    model = make_model([make_conv("x", "y", weights)], FEED, weights)
    y = run_ort(model, {"x": round_to_8_bits(FEED["x"])})["y"]
    report = run_compare(model, FEED, {"y": round_to_8_bits(y, 0.92 * y.min(), 0.92 * y.max())})
    assert (get_exit_status(report), report["warnings"]) == (0, [])


@pytest.mark.parametrize(("gain", "status"), [(1, 0), (2, 1)])
def test_decomposed_normalization_is_not_rounded_to_nan(gain, status):
    """At 8 bits, the variance of the small rows would round to zero beside that of row 0."""
    x = make_noise(32, 16)
    x[0] *= 40
    x[0] -= x[0].mean()
    weights = {"w": make_noise(16, 16, seed=1) / 4, "two": np.float32(2), "eps": np.float32(1e-12)}
    nodes = [
        make_node("ReduceMean", "x", "mean", axes=[-1]),
        make_node("Sub", "x mean", "centered"),
        make_node("Pow", "centered two", "square"),
        make_node("ReduceMean", "square", "variance", axes=[-1]),
        make_node("Add", "variance eps", "sum"),
        make_node("Sqrt", "sum", "deviation"),
        make_node("Div", "centered deviation", "normalized"),
        make_node("MatMul", "normalized w", "y"),
    ]
    model = make_model(nodes, {"x": x}, weights)
    y = run_ort(model, {"x": x})["y"] * np.float32(gain)
    y[1:] += make_noise(31, 16, seed=2) / 16
    options = ["--precision", "int8", "--budget", "0"]
    report = run_compare(model, {"x": x}, {"y": round_to_8_bits(y)}, *options)
    assert get_exit_status(report) == status


@pytest.mark.parametrize("channel", [0, 1, 2, 3])
def test_zeroed_channel_in_unnamed_raw_integers_is_not_rescaled(channel):
    weights = {}
    nodes = [
        make_conv("x", "skip", weights),
        make_conv("skip", "conv", weights),
        make_node("Add", "skip conv", "sum"),
        make_conv("sum", "y", weights),
    ]
    nodes[1].input.append("bias")
    weights["bias"] = np.full(8, 0.5, np.float32)
    model = make_model(nodes, FEED, weights)
    weights["conv_weights"][channel] = weights["bias"][channel] = 0
    tensors = run_ort(make_model(nodes, FEED, weights), FEED, all_tensors=True)
    report = compare_unnamed(model, map(quantize_to_integers, tensors.values()))
    assert [x["output"] for x in report["layers"] if x["state"] == "diverges"] == ["conv"]

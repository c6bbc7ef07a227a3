"""Tests dumps of a quantized target: rounding is noise, and faults are still detected."""

import numpy as np
import pytest

from support import (
    list_causes,
    make_model,
    make_node,
    make_noise,
    make_single_node_model,
    run_compare,
    run_ort,
)

X = {"x": make_noise(1, 3, 20, 24)}
WEIGHTS = {
    "w1": make_noise(8, 3, 3, 3) / 2,
    "b1": make_noise(8),
    "w2": make_noise(6, 8, 3, 3) / 8,
    "b2": make_noise(6) * 2,
    "w3": make_noise(4, 6, 1, 1) / 4,
    "b3": make_noise(4),
}
LAYERS = {
    "a": [make_node("Conv", "x w1 b1", "c", pads=[1] * 4), make_node("Relu", "c", "a")],
    "b": [make_node("Conv", "a w2 b2", "b", pads=[1] * 4)],
    "d": [make_node("Conv", "b w3 b3", "d")],
    "y": [make_node("Sigmoid", "d", "y")],
}
MODEL = make_model([n for nodes in LAYERS.values() for n in nodes], X, WEIGHTS)
SHIFTED = {"b": [make_node("Conv", "a w2 b2", "b", pads=[0, 0, 2, 2])]}


def compute_qparams(array, levels=255):
    min_value, max_value = float(array.min(initial=0)), float(array.max(initial=0))
    scale = (max_value - min_value) / levels
    return scale, round(-min_value / scale)


def quantize_weight(weight, axes):
    scale = np.abs(weight).max(axes, keepdims=True) / 127
    return np.float32(np.round(weight / scale) * scale)


def run_target(
    changes=None, *, levels=255, weight_axes=(1, 2, 3), range_factors=None, corruptions=None
):
    """Simulate a fully quantized target. Return each layer's floats, integers and qparams."""
    weights = {
        name: quantize_weight(w, weight_axes) if w.ndim > 1 else w for name, w in WEIGHTS.items()
    }
    scale, _ = compute_qparams(X["x"], levels)
    feed = {"x": np.float32(np.round(X["x"] / scale) * scale)}
    floats, integers, qparams = {}, {}, {}
    for name, nodes in (LAYERS | (changes or {})).items():
        exact = run_ort(make_model(nodes, feed, weights), feed)[name]
        exact = (corruptions or {}).get(name, np.asarray)(exact)
        scale, zero_point = qparams[name] = compute_qparams(
            exact * (range_factors or {}).get(name, 1), levels
        )
        integers[name] = np.clip(np.round(exact / scale) + zero_point, 0, levels)
        floats[name] = np.float32((integers[name] - zero_point) * scale)
        feed = {name: floats[name]}
    return floats, integers, qparams


def cast_integers(integers, dtype):
    return {name: (q + np.iinfo(dtype).min).astype(dtype) for name, q in integers.items()}


def get_layer(report, name):
    return next(entry for entry in report["layers"] if entry["output"] == name)


def assert_noise(report, precision="int8"):
    assert (report["verdict"], report["precision"]) == ("noise", precision)
    assert {entry["state"] for entry in report["layers"]} == {"agrees"}


STORAGE_FORMATS = {
    "float32": lambda a: a,
    "six decimals": lambda a: np.float32(np.round(np.float64(a), 6)),
    "float16": np.float16,
}


@pytest.mark.parametrize("storage_format", STORAGE_FORMATS)
@pytest.mark.parametrize("weight_axes", [(1, 2, 3), (0, 1, 2, 3)])
def test_rounding_is_noise_and_a_fault_is_proven(storage_format, weight_axes):
    def compare_target(changes):
        floats, _, _ = run_target(changes, weight_axes=weight_axes)
        return run_compare(
            MODEL, X, {name: STORAGE_FORMATS[storage_format](a) for name, a in floats.items()}
        )

    assert_noise(compare_target(None))
    assert list_causes(compare_target(SHIFTED)) == [("b", "conv.padding")]


def test_note_gives_the_scale_and_zero_point():
    floats, _, qparams = run_target()
    scale, zero_point = qparams["b"]
    note = get_layer(run_compare(MODEL, X, floats), "b")["note"]
    assert f"scale {scale:.5g}" in note
    assert f"zero point {zero_point}" in note


def test_int16_rounding_is_noise_and_fault_is_proven():
    floats, integers, _ = run_target(levels=65535)
    assert_noise(run_compare(MODEL, X, floats), "int16")
    assert_noise(run_compare(MODEL, X, cast_integers(integers, np.int16)), "int16")
    assert list_causes(run_compare(MODEL, X, run_target(SHIFTED, levels=65535)[0])) == [
        ("b", "conv.padding")
    ]


def test_power_of_two_scales_are_not_detected_as_bfloat16():
    model = make_single_node_model("Tanh", X)
    assert_noise(run_compare(model, X, {"y": np.floor(np.tanh(X["x"]) * 128) / 128}))


def test_per_channel_scales():
    model = make_single_node_model("Tanh", X)
    scales = np.float32([0.008, 0.011, 0.013]).reshape(1, 3, 1, 1)
    report = run_compare(model, X, {"y": np.round(np.tanh(X["x"]) / scales) * scales})
    assert_noise(report)
    assert "each channel" in get_layer(report, "y")["note"]


def test_quantization_is_detected_from_few_logits():
    x, weights = {"x": make_noise(1, 40)}, {"w": make_noise(40, 6)}
    exact = x["x"] @ weights["w"]
    assert_noise(
        run_compare(
            make_single_node_model("MatMul", x, weights), x, {"y": np.round(exact / 0.17) * 0.17}
        )
    )


@pytest.mark.parametrize("names", ["y", "a y", "b"])
def test_quantized_tensors_missing_from_dump(names):
    def report(changes):
        floats, _, _ = run_target(changes)
        dump = {name: floats[name] for name in names.split()}
        return run_compare(MODEL, X, dump, *([] if "y" in dump else ["--allow-missing-outputs"]))

    assert_noise(report(None))
    assert list_causes(report(SHIFTED)) == [("b", "conv.padding")]


def test_float_output_after_quantized_layers():
    floats, _, _ = run_target()
    logits = floats.pop("d")
    assert_noise(run_compare(MODEL, X, floats | {"y": 1 / (1 + np.exp(-logits))}))
    assert list_causes(run_compare(MODEL, X, floats | {"y": np.tanh(logits)}))[0][0] == "y"


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize("changes", [None, SHIFTED])
def test_raw_integer_scales_are_inferred_at_and_after_fault(dtype, changes):
    _, integers, qparams = run_target(changes)
    report = run_compare(MODEL, X, cast_integers(integers, dtype))
    assert list_causes(report) == ([("b", "conv.padding")] if changes else [])
    assert any("only scales or shifts" in warning for warning in report["warnings"])
    for name, (scale, zero_point) in qparams.items():
        tokens = get_layer(report, name)["note"].replace(",", "").split()
        assert float(tokens[tokens.index("scale") + 1]) == pytest.approx(scale, rel=0.01)
        assert abs(int(tokens[tokens.index("point") + 1]) - zero_point - np.iinfo(dtype).min) <= 1


def test_scale_inference_after_unexplained_fault_adds_no_finding():
    _, integers, _ = run_target(corruptions={"b": lambda b: b + 4 * make_noise(*b.shape)})
    assert list_causes(run_compare(MODEL, X, cast_integers(integers, np.uint8))) == [
        ("b", "unexplained")
    ]


def test_dead_layer_or_channel_is_a_fault():
    floats, _, _ = run_target()
    assert list_causes(run_compare(MODEL, X, {"a": floats["a"], "b": floats["b"] * 0}))[0][0] == "b"
    contradicted = run_compare(MODEL, X, floats | {"b": floats["b"] * 0})
    assert (contradicted["verdict"], get_layer(contradicted, "b")["reason"]) == (
        "inconclusive",
        "contradicted",
    )
    floats, _, _ = run_target(corruptions={"a": lambda a: a * (np.arange(8) != 3)[:, None, None]})
    assert [output for output, _ in list_causes(run_compare(MODEL, X, floats))] == ["c"]


@pytest.mark.parametrize("raw", [False, True])
def test_saturation_is_noted_but_not_a_fault(raw):
    floats, integers, _ = run_target(range_factors={"a": 0.7})
    report = run_compare(MODEL, X, cast_integers(integers, np.uint8) if raw else floats)
    assert_noise(report)
    assert "saturates" in get_layer(report, "a")["note"]
    assert any("too narrow" in warning for warning in report["warnings"])


def test_saturation_is_noted_beside_a_minor_deviation():
    floats, _, _ = run_target(range_factors={"a": 0.7}, corruptions={"a": lambda a: a * 1.02})
    report = run_compare(MODEL, X, floats)
    assert "gain error" in get_layer(report, "a")["note"]
    assert any("too narrow" in line and "saturates" in line for line in report["warnings"])


def test_saturation_at_six_is_relu6():
    floats, _, _ = run_target(corruptions={"a": lambda a: np.minimum(a, 6)})
    ((output, kind),) = list_causes(run_compare(MODEL, X, floats))
    assert (output, kind.split(".")[0]) == ("a", "activation")


@pytest.mark.parametrize("range_max", [5.95, 5.99, 6.01, 6.04])
def test_calibrated_max_near_six_is_not_relu6(range_max):
    max_activation = run_target()[0]["a"].max()
    floats, _, _ = run_target(range_factors={"a": range_max / max_activation})
    assert max_activation > 7
    assert floats["a"].max() == pytest.approx(range_max)
    report = run_compare(MODEL, X, floats)
    assert_noise(report)
    assert "saturates" in get_layer(report, "a")["note"]


@pytest.mark.parametrize("width", [1.1, 1.37, 1.9])
def test_relu6_is_detected_within_wider_range(width):
    floats, _, _ = run_target(
        corruptions={"a": lambda a: np.minimum(a, 6)}, range_factors={"a": width}
    )
    assert list_causes(run_compare(MODEL, X, floats)) == [("a", "activation.parameter")]


def test_fault_is_proven_through_the_saturation_that_it_causes():
    floats, _, _ = run_target(SHIFTED, range_factors={"b": 0.4})
    assert list_causes(run_compare(MODEL, X, floats)) == [("b", "conv.padding")]


def test_output_degraded_by_rounding_stays_unexplained():
    weights = {"large": np.float32(200), "same": np.float32(200)}
    model = make_model(
        [make_node("Add", "x large", "s"), make_node("Sub", "s same", "y")], X, weights
    )
    scale = np.float32(204 / 80)
    total = np.round((X["x"] + 200) / scale) * scale
    report = run_compare(model, X, {"s": total, "y": total - 200})
    assert list_causes(report) == [("y", "unexplained")]
    assert "'s' has the largest error" in report["cause"]["detail"]
    assert "quantization alone" in report["cause"]["detail"]


def test_raw_integers_that_were_saved_as_floats():
    def compare_target(changes):
        return run_compare(MODEL, X, {n: np.float32(q) for n, q in run_target(changes)[1].items()})

    assert_noise(compare_target(None))
    assert list_causes(compare_target(SHIFTED)) == [("b", "conv.padding")]


def test_one_output_that_was_not_dequantized_is_a_fault():
    floats, integers, _ = run_target()
    report = run_compare(MODEL, X, floats | {"y": np.float32(integers["y"])})
    assert list_causes(report) == [("y", "output.dequantization")]


def test_integer_output_after_undumped_quantized_layers():
    argmax_node = make_node("ArgMax", "d", "best", axis=1)
    model = make_model([*LAYERS["a"], *LAYERS["b"], *LAYERS["d"], argmax_node], X, WEIGHTS)
    floats, _, _ = run_target()
    dump = {"a": floats["a"], "best": floats["d"].argmax(1)[:, None]}
    assert run_compare(model, X, dump)["verdict"] == "noise"
    assert run_compare(model, X, dump | {"best": 3 - dump["best"]})["verdict"] == "diverged"


def test_quantized_tensors_without_names():
    floats, _, _ = run_target(SHIFTED)
    dump = {f"layer{i}": array for i, array in enumerate(floats.values())}
    assert list_causes(run_compare(MODEL, X, dump)) == [("b", "conv.padding")]


def test_few_quantized_values_prove_no_cause_in_a_long_region():
    def make_chain(slope):
        chain = [make_node("Abs", f"t{i}", f"t{i + 1}") for i in range(9)]
        return make_model([make_node("LeakyRelu", "x", "t0", alpha=slope), *chain], x)

    def compare_target():
        exact = run_ort(make_chain(0.01), x)["t9"]
        scale = np.float32(exact.max() / 255)
        return run_compare(make_chain(0.5), x, {"t9": np.round(exact / scale) * scale})

    x = {"x": np.float32([[-3.1, 0.7, -1.3, 0.45]])}
    small_report = compare_target()
    assert (small_report["verdict"], small_report["cause"]["proven"]) == ("diverged", False)
    x = {"x": make_noise(1, 200)}
    assert list_causes(compare_target()) == [("t0", "activation.parameter")]

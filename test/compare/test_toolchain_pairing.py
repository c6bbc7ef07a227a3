"""Tests pairing of what real toolchains dump: constants, other axis orders, and ruined values."""

import numpy as np
import pytest

from support import (
    get_error_message,
    get_pairs,
    make_model,
    make_node,
    make_noise,
    run_compare,
    run_ort,
    save_inputs,
    save_model,
    save_tensors,
)

FEED = {"x": make_noise(1, 3, 12, 12)}


def make_weights(seed=0):
    shapes = {
        "w1": (8, 3, 3, 3),
        "b1": (8,),
        "w2": (8, 8, 3, 3),
        "w3": (5, 8, 3, 3),
        "w4": (4, 5, 3, 3),
        "fc": (576, 4),
        "bias": (4,),
    }
    return {
        name: make_noise(*shape, seed=10 * seed + i) / 6
        for i, (name, shape) in enumerate(shapes.items())
    }


def make_network(weights=None, softmax_axis=3, first_permutation=(0, 3, 2, 1)):
    padding = {"pads": [1] * 4}
    nodes = [
        make_node("Conv", "x w1 b1", "c1", **padding),
        make_node("Relu", "c1", "r1"),
        make_node("Conv", "r1 w2", "c2", **padding),
        make_node("Conv", "c2 w3", "c3", **padding),
        make_node("Transpose", "c3", "t1", perm=list(first_permutation)),
        make_node("Softmax", "t1", "soft", axis=softmax_axis),
        make_node("Transpose", "soft", "t2", perm=[0, 3, 2, 1]),
        make_node("Conv", "t2 w4", "c4", **padding),
        make_node("Flatten", "c4", "flat"),
        make_node("Gemm", "flat fc bias", "logits"),
        make_node("Sigmoid", "logits", "y"),
    ]
    return make_model(nodes, FEED, weights or make_weights(), outputs=["y"])


MODEL = make_network()


def dump_layers(model=MODEL, feed=FEED):
    tensors = run_ort(model, feed, all_tensors=True)
    return {name: tensor for name, tensor in tensors.items() if name not in ("x", "c1")}


def hide_names(tensors):
    """Reverse the order, and return the renamed tensors with the map from new to original names."""
    names = {f"blob{i}": name for i, name in enumerate(reversed(tensors))}
    return {label: tensors[name] for label, name in names.items()}, names


def to_nhwc(tensor):
    return tensor.transpose(0, 2, 3, 1) if tensor.ndim == 4 else tensor


def quantize_to_int8(tensor):
    return np.round((tensor - tensor.min()) / np.ptp(tensor) * 255 - 128).astype(np.int8)


@pytest.mark.parametrize("convert", [np.asarray, quantize_to_int8])
def test_constants_are_left_out(convert):
    layers = {n: t for n, t in dump_layers().items() if n not in ("t1", "soft", "flat")}
    dump, expected_pairs = hide_names({n: convert(to_nhwc(t)) for n, t in layers.items()})
    dump |= {f"const_{n}": convert(to_nhwc(t)) for n, t in make_weights().items()}
    dump |= {f"axes{i}": np.int32([0, 3, 1, i]) for i in range(12)}
    dump["padded"] = convert(np.pad(to_nhwc(layers["r1"]), [(0, 0), (1, 1), (1, 1), (0, 0)]))
    report = run_compare(MODEL, FEED, dump)
    assert get_pairs(report) == expected_pairs
    assert report["unpaired"] == ["padded"]


def test_flat_output_with_the_shape_of_its_bias_is_no_constant():
    report = run_compare(MODEL, FEED, {"blob": 1 - dump_layers()["y"].ravel()})
    assert (report["verdict"], get_pairs(report)) == ("diverged", {"blob": "y"})


def test_output_is_preferred_to_its_unsqueezed_source():
    nodes = [make_node("Tanh", "x", "a"), make_node("Squeeze", "a", "y")]
    model = make_model(nodes, FEED, outputs=["y"])
    report = run_compare(model, FEED, {"blob": np.tanh(FEED["x"])})
    assert (report["verdict"], get_pairs(report)) == ("match", {"blob": "y"})


def compare_layers(tensors, is_named):
    dump, expected_pairs = (tensors, {n: n for n in tensors}) if is_named else hide_names(tensors)
    return run_compare(MODEL, FEED, dump), expected_pairs


@pytest.mark.parametrize("is_named", [True, False])
@pytest.mark.parametrize("order", [(0, 2, 1, 3), (0, 3, 2, 1), (0, 1, 3, 2), (3, 0, 1, 2)])
def test_axis_order_that_consumers_agree_with_is_a_layout(is_named, order):
    tensors = dump_layers()
    tensors |= {name: tensors[name].transpose(order) for name in ("c2", "t1", "soft")}
    report, expected_pairs = compare_layers(tensors, is_named)
    assert report["verdict"] == "match"
    assert report["unpaired"] == []
    for layer in report["layers"]:
        dumped = tensors[expected_pairs[layer["dump_name"]]]
        assert tuple(layer["dump_shape"]) == dumped.shape
        assert np.array_equal(np.sort(dumped, None), np.sort(tensors[layer["output"]], None))


@pytest.mark.parametrize("is_named", [True, False])
def test_fault_in_a_reordered_tensor_is_located(is_named):
    tensors = dump_layers(make_network(softmax_axis=2))
    tensors |= {name: tensors[name].transpose(0, 2, 3, 1) for name in ("t1", "soft")}
    report, _ = compare_layers(tensors, is_named)
    assert (report["culprit"]["output"], report["cause"]["kind"]) == ("soft", "softmax.axis")
    assert len(report["findings"]) == 1


@pytest.mark.parametrize("is_named", [True, False])
def test_axis_order_that_consumers_continue_from_is_a_fault(is_named):
    tensors = dump_layers(make_network(first_permutation=(0, 2, 3, 1)))
    report, expected_pairs = compare_layers(tensors, is_named)
    # Without names, the dump also fits a dropped first Transpose and a wrong second one.
    assert report["culprit"]["output"] in ("t1", "t2")
    if is_named:
        assert not any("axis order" in layer["note"] for layer in report["layers"])
        assert (report["culprit"]["output"], get_pairs(report)) == ("t1", expected_pairs)


@pytest.mark.parametrize("is_named", [True, False])
def test_layer_that_transposes_its_input_is_the_culprit(is_named):
    faulty = make_network()
    faulty.graph.node[3].input[0] = "swapped"
    faulty.graph.node.insert(3, make_node("Transpose", "c2", "swapped", perm=[0, 1, 3, 2]))
    tensors = dump_layers(faulty)
    del tensors["swapped"]
    assert compare_layers(tensors, is_named)[0]["culprit"]["output"] == "c3"


def test_output_in_another_axis_order_is_a_fault():
    model = make_model([make_node("Tanh", "x", "y")], FEED)
    dump = {"y": np.tanh(FEED["x"]).transpose(0, 2, 1, 3)}
    assert run_compare(model, FEED, dump)["verdict"] == "diverged"


def test_ruined_input_is_the_culprit():
    """No layer follows from the dumped input, as when each is rounded to a few levels."""
    tensors = dump_layers(make_network(make_weights(seed=1)))
    tensors = {n: t for n, t in tensors.items() if n in ("r1", "c2", "c3", "c4", "y")}
    tensors["x"] = make_noise(1, 3, 12, 12, seed=5)
    dump, expected_pairs = hide_names({n: to_nhwc(t) for n, t in tensors.items()})
    report = run_compare(MODEL, FEED, dump, "--budget", "0")
    assert (report["verdict"], report["culprit"]["output"]) == ("diverged", "x")
    assert get_pairs(report) == {k: v for k, v in expected_pairs.items() if v in ("x", "y")}


def test_unrelated_outputs_diverge_with_a_warning():
    model = make_model([make_node("Conv", "x w1", "y")], FEED, {"w1": make_weights()["w1"]})
    output = run_ort(model, {"x": make_noise(1, 3, 12, 12, seed=5)})["y"]
    report = run_compare(model, FEED, {"blob": to_nhwc(output)}, "--budget", "0")
    assert (report["verdict"], get_pairs(report)) == ("diverged", {"blob": "y"})
    assert any("was given this model and this input" in text for text in report["warnings"])


@pytest.mark.parametrize("has_layers", [True, False])
def test_dump_of_another_model_is_refused(has_layers):
    layers = dump_layers(make_network(make_weights(seed=1)))
    tensors = FEED | layers if has_layers else {"y": make_noise(1, 7)}
    dump_path = save_tensors(hide_names(tensors)[0], "dump.npz")
    assert "nothing to compare" in get_error_message(
        "compare", save_model(MODEL), *save_inputs(FEED), "--against", dump_path
    )


def test_float_tensors_from_rounded_weights_pair_by_value():
    weights = {
        name: np.round(w / np.abs(w).max() * 127) * np.abs(w).max() / 127
        for name, w in make_weights().items()
    }
    dump, expected_pairs = hide_names(dump_layers(make_network(weights)))
    report = run_compare(MODEL, FEED, dump)
    assert get_pairs(report) == expected_pairs
    assert all("paired by value" in layer["note"] for layer in report["layers"])


@pytest.mark.parametrize("is_swapped", [True, False])
def test_numbered_outputs_in_another_order_produce_warning(is_swapped):
    model = make_model([make_node("Tanh", "x", "a"), make_node("Exp", "x", "b")], FEED)
    outputs = run_ort(model, FEED)
    dump = {f"arr_{i}": outputs[name] for i, name in enumerate("ba" if is_swapped else "ab")}
    warnings = [text for text in run_compare(model, FEED, dump)["warnings"] if "order" in text]
    assert len(warnings) == is_swapped
    assert all("'arr_1' is 'a', 'arr_0' is 'b'" in text for text in warnings)

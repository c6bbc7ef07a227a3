"""Random operators: their distributions, and comparisons of models that have them."""

import numpy as np
import pytest

from support import make_model, make_node, make_noise, run_compare, run_nnparity, run_ort


def create_noisy_model(scale):
    feed = {"x": make_noise(1, 4, 32), "scale": np.float32([scale])}
    nodes = [
        make_node("Tanh", "x", "mean"),
        make_node("RandomNormalLike", "mean", "noise"),
        make_node("Mul", "noise mean", "spread"),
        make_node("Mul", "spread scale", "scaled"),
        make_node("Add", "mean scaled", "z"),
        make_node("Sin", "z", "y"),
    ]
    model = make_model(nodes, feed)
    return model, feed, run_ort(model, feed, all_tensors=True)


@pytest.mark.parametrize(
    ("scale", "names", "verdict"),
    [
        (0, "y", "match"),
        (0, "spread z y", "match"),
        (1, "noise y", "match"),
        (1, "mean noise spread scaled z y", "match"),
        (1, "z y", "inconclusive"),
        (1, "y", "inconclusive"),
        (1, "mean y", "inconclusive"),
    ],
)
def test_draws_come_from_the_dump_or_have_no_effect(scale, names, verdict):
    model, feed, tensors = create_noisy_model(scale)
    dump = {name: tensors[name] for name in names.split()}
    report = run_compare(model, feed, dump)
    assert report["verdict"] == verdict
    if verdict == "inconclusive":
        assert "Dump 'noise'" in report["inconclusive_reason"]
    else:
        dump["y"] = dump["y"] * 1.1
        assert run_compare(model, feed, dump, "--budget", "0")["verdict"] == "diverged"


@pytest.mark.parametrize("gain", [0, 3])
def test_a_dumped_draw_must_have_its_distribution(gain):
    model, feed, tensors = create_noisy_model(1)
    noise = gain * tensors["noise"]
    dump = {"noise": noise, "y": np.sin(tensors["mean"] * (1 + noise))}
    report = run_compare(model, feed, dump)
    assert [finding["culprit"]["op"] for finding in report["findings"]] == ["RandomNormalLike"]


def test_a_rare_branch_of_an_undumped_draw_is_no_fault():
    feed = {"x": make_noise(1, 64)}
    nodes = [
        make_node("RandomUniform", "", "draw", shape=[1]),
        make_node("Greater", "draw limit", "is_skipped"),
        make_node("Relu", "x", "r"),
        make_node("Where", "is_skipped x r", "y"),
    ]
    model = make_model(nodes, feed, {"limit": np.float32(0.999)})
    assert run_compare(model, feed, {"y": feed["x"]})["verdict"] == "inconclusive"


@pytest.mark.parametrize(
    ("op", "attributes", "mean", "deviation"),
    [
        ("RandomNormal", {"shape": [100, 200], "mean": 2.0, "scale": 3.0}, 2, 3),
        ("RandomNormalLike", {}, 0, 1),
        ("RandomUniform", {"shape": [100, 200], "low": 1.0, "high": 4.0}, 2.5, 3 / 12**0.5),
        ("RandomUniformLike", {}, 0.5, 12**-0.5),
        ("Bernoulli", {}, 0.2, 0.4),
        ("Multinomial", {"sample_size": 200}, 0.75, 3**0.5 / 4),
    ],
)
def test_distributions(op, attributes, mean, deviation):
    is_multinomial = op == "Multinomial"
    x = np.tile(np.log([1, 3]), (100, 1)) if is_multinomial else np.full((100, 200), 0.2)
    feed = {"x": np.float32(x)}
    nodes = [make_node(op, "" if "shape" in attributes else "x", "y", **attributes)]
    y = run_nnparity(make_model([*nodes, make_node("Neg", "x", "n")], feed), feed)["y"]
    assert (y.shape, y.dtype) == ((100, 200), np.int32 if is_multinomial else np.float32)
    assert (y.mean(), y.std()) == pytest.approx((mean, deviation), abs=4 * deviation / y.size**0.5)

"""The rounding of text is expected error: it is never a fault, and hides no large one."""

from pathlib import Path

import numpy as np
import pytest

import nnparity
from support import (
    make_model,
    make_node,
    make_noise,
    make_single_node_model,
    round_to_float16,
    run_cli,
    save_model,
    save_tensors,
    save_text_dump,
)


def round_to_int8(array):
    scale = np.abs(array).max() / 127
    return np.float32(np.round(array / scale) * scale)


def run_network(round_values=np.float32, *, slope=0, gain=1, seed=0, x=None):
    """Returns the model, its input, and the layers of a target whose Relu leaks by `slope`."""
    x = make_noise(1, 64, seed=seed) if x is None else x
    first, second = make_noise(64, 128, seed=seed) * 0.15 * gain, make_noise(128, 40) * 0.15
    nodes = [
        make_node("MatMul", "x first", "h"),
        make_node("Relu", "h", "r"),
        make_node("MatMul", "r second", "y"),
    ]
    h = round_values(round_values(x) @ round_values(first))
    r = round_values(np.where(h > 0, h, slope * h))
    layers = {"h": h, "r": r, "y": round_values(r @ round_values(second))}
    return make_model(nodes, {"x": x}, {"first": first, "second": second}), x, layers


def list_causes(report):
    return [(finding.culprit.output, finding.cause.proven) for finding in report.findings]


@pytest.mark.parametrize("gain", [1, 40])
@pytest.mark.parametrize("names", ["h r y", "y"])
@pytest.mark.parametrize("number_format", ["%.0f", "%d", "%.0e", "%.1g"])
def test_text_without_decimals_is_inconclusive(number_format, names, gain):
    model, x, layers = run_network(gain=gain)
    dump = save_text_dump({name: layers[name] for name in names.split()}, number_format)
    report = nnparity.compare(model, x, against=dump)
    assert (report.verdict, report.findings) == ("inconclusive", [])
    assert "too few digits" in str(report)


def test_output_that_only_copies_coarse_text_verifies_nothing():
    x, weights = make_noise(1, 64), make_noise(64, 40) / 8
    nodes = [make_node("MatMul", "x w", "z"), make_node("Neg", "z", "y")]
    z = round_to_int8(round_to_int8(x) @ round_to_int8(weights))
    report = nnparity.compare(
        make_model(nodes, {"x": x}, {"w": weights}),
        x,
        against=save_text_dump({"z": z, "y": -z}, "%d"),
    )
    assert report.verdict == "inconclusive"


@pytest.mark.parametrize("number_format", ["%.0f", "%.1f", "%.3g"])
def test_fault_in_coarse_text_is_the_only_finding(number_format):
    model, x, layers = run_network(slope=0.3, gain=40)
    report = nnparity.compare(model, x, against=save_text_dump(layers, number_format))
    assert list_causes(report) == [("r", True)]


@pytest.mark.parametrize("names", ["h r y", "y"])
def test_raw_integers_as_text_get_a_scale(names):
    model, x, layers = run_network(round_to_int8)
    raw = {
        name: np.round(layers[name] / np.abs(layers[name]).max() * 127) for name in names.split()
    }
    assert nnparity.compare(model, x, against=save_text_dump(raw, "%d")).verdict == "noise"


def test_integers_among_fractions_are_exact():
    x = make_noise(1, 64)
    nodes = [make_node("Neg", "x", "h"), make_node("Sigmoid", "h", "y")]
    dump = save_text_dump({"h": -x, "y": np.zeros(64)}, "%.9g")
    report = nnparity.compare(make_model(nodes, {"x": x}), x, against=dump, budget=0)
    assert (report.verdict, report.culprit.output) == ("diverged", "y")


def test_integers_that_the_model_computes_are_exact():
    x = make_noise(1, 64) * 20
    model = make_single_node_model("Floor", {"x": x})
    for function, verdict in [(np.floor, "match"), (np.ceil, "diverged")]:
        dump = save_text_dump({"y": function(x)}, "%d")
        assert nnparity.compare(model, x, against=dump, budget=0).verdict == verdict


def test_hexadecimal_floats_are_exact():
    model, x, layers = run_network()
    for gain, verdict in [(1, "match"), (1.01, "diverged")]:
        Path("y.txt").write_text("\n".join(map(float.hex, (layers["y"][0] * gain).tolist())))
        report = nnparity.compare(model, x, against="y.txt", precision="fp32", budget=0)
        assert report.verdict == verdict


@pytest.mark.parametrize("gain", [1, 8, 40])
@pytest.mark.parametrize("number_format", ["%.4g", "%.3f", "%.3e", "%g"])
def test_two_roundings_compose(number_format, gain):
    for seed in range(4):
        model, x, layers = run_network(round_to_float16, gain=gain, seed=seed)
        assert nnparity.compare(model, x, against=save_text_dump(layers, number_format)).ok


def test_printed_float16_values_are_recovered():
    values = round_to_float16(make_noise(200) * 3)
    for number_format in ("%g", "%s"):
        np.savetxt("y.txt", np.float16(values), number_format)
        np.testing.assert_array_equal(nnparity.load_tensors("y.txt")["y"], values)
    np.savetxt("y.txt", make_noise(200), "%.4g")
    np.testing.assert_array_equal(nnparity.load_tensors("y.txt")["y"], np.loadtxt("y.txt", "f"))


@pytest.mark.parametrize("names", ["h r y", "y"])
@pytest.mark.parametrize(
    ("number_format", "verdict"),
    [("%.3f", "match"), ("%.3g", "match"), ("%.1f", "inconclusive"), ("%.0f", "inconclusive")],
)
def test_rounded_input_is_no_fault(number_format, verdict, names):
    model, x, layers = run_network()
    np.savetxt("x.txt", x, number_format)
    report = nnparity.compare(model, "x.txt", against={n: layers[n] for n in names.split()})
    assert (report.verdict, report.findings, report.minor_findings) == (verdict, [], [])
    assert verdict == "match" or "the input 'x' has too few digits" in str(report)


def test_rounded_samples_in_rows_are_no_fault():
    model, _, _ = run_network()
    inputs = make_noise(3, 64)
    np.save("y.npy", run_network(x=inputs)[2]["y"])
    for number_format, status in [("%.3f", 0), ("%.1f", 3)]:
        np.savetxt("x.csv", inputs, number_format, delimiter=",")
        run_cli("compare", save_model(model), "-i", "x.csv", "--against", "y.npy", status=status)


def test_rounded_input_in_the_dump_is_no_fault():
    model, x, layers = run_network()
    assert nnparity.compare(model, against=save_text_dump({"x": x, **layers}, "%.3f")).ok


@pytest.mark.parametrize("names", ["h r y", "y"])
def test_fault_after_a_rounded_input_is_proven(names):
    model, x, layers = run_network(slope=0.3)
    np.savetxt("x.txt", x, "%.3f")
    report = nnparity.compare(model, "x.txt", against={n: layers[n] for n in names.split()})
    assert list_causes(report) == [("r", True)]


@pytest.mark.parametrize(
    ("round_values", "slope", "verdict"),
    [(np.float32, 0, "match"), (round_to_int8, 0, "noise"), (np.float32, 0.02, "diverged")],
)
def test_coarse_input_that_the_target_read_is_exact(round_values, slope, verdict):
    x = np.round(make_noise(1, 64), 1)
    model, _, layers = run_network(round_values, slope=slope, x=x)
    np.savetxt("x.txt", x, "%.1f")
    dump = save_tensors({"y": layers["y"]} if slope else layers, "dump.npz")
    assert nnparity.compare(model, "x.txt", against=dump).verdict == verdict


@pytest.mark.parametrize("names", ["h r y", "y"])
@pytest.mark.parametrize("level_count", [2, 256])
def test_integer_input_hides_no_small_fault(level_count, names):
    x = np.float32(np.random.default_rng(0).integers(0, level_count, (1, 64)))
    np.savetxt("x.txt", x, "%d")

    def compare_target(round_values=np.float32, input_gains=1):
        layers = run_network(round_values, x=np.float32(x * input_gains))[2]
        dump = {name: layers[name] for name in names.split()}
        return nnparity.compare(run_network(x=x)[0], "x.txt", against=dump)

    assert compare_target().verdict == "match"
    assert compare_target(round_to_float16).ok
    assert not compare_target(input_gains=1 + 0.002 * make_noise(1, 64, seed=1)).ok


@pytest.mark.parametrize(
    ("text", "shape", "expected"),
    [
        ("0,5\n1,25\n2,5", (1, 3), [0.5, 1.25, 2.5]),
        ("score\r\n7,5\r\n1\r\n2,5\r\n", (1, "n"), [7.5, 1, 2.5]),
        ("7,5\n1,25\n2,5", (1, 3), [7.5, 1.25, 2.5]),
        ("7,5\n1,25\n2,5", (3, 2), [7, 5, 1, 25, 2, 5]),
        ("7,5\n1,25\n2,5", (1, "n"), [7.5, 1.25, 2.5]),
        ("a,b\n7,5\n1,25", ("n", 2), [7, 5, 1, 25]),
        ("7,5\n1,25", ("n", 2), None),
    ],
)
def test_column_with_decimal_commas(text, shape, expected):
    Path("x.csv").write_text(text)
    model = make_single_node_model("Identity", {"x": list(shape)})
    if expected is None:
        with pytest.raises(nnparity.Error, match="decimal comma"):
            nnparity.run(model, "x.csv")
    else:
        np.testing.assert_array_equal(nnparity.run(model, "x.csv")["y"].ravel(), expected)
        Path("y.csv").write_text(text)
        assert nnparity.compare(model, "x.csv", against="y.csv").verdict == "match"


def test_cause_that_a_coarse_layer_contradicts_is_not_proven():
    """Halved logits would follow from a halved input too, but the dump has the right ones."""
    x, weights = make_noise(1, 8), make_noise(8, 50)
    nodes = [make_node("MatMul", "x w", "z"), make_node("Softmax", "z", "y")]
    z = x @ weights
    dump = save_text_dump({"z": z, "y": np.exp(z / 2) / np.exp(z / 2).sum()}, "%.3g")
    np.savetxt("x.txt", x, "%.3g")
    report = nnparity.compare(make_model(nodes, {"x": x}, {"w": weights}), "x.txt", against=dump)
    assert [finding.culprit.output for finding in report.findings] == ["y"]


def test_coarsest_of_mixed_formats_applies():
    model, x, layers = run_network()
    np.savetxt("x.txt", x.reshape(-1, 2), "%.3f %.7f")
    assert nnparity.compare(model, "x.txt", against=layers).verdict == "match"
    dump = save_text_dump(layers, "%.8e")
    np.savetxt("dump/h.txt", layers["h"].reshape(-1, 2), "%.3f %.7f")
    assert nnparity.compare(model, x, against=dump).verdict == "match"


@pytest.mark.parametrize("number_format", ["%.18e", "%f"])
def test_rounding_before_saving_is_detected(number_format):
    model, x, layers = run_network()
    np.savetxt("x.txt", np.round(x, 3), number_format)
    assert nnparity.compare(model, "x.txt", against=layers).verdict == "match"
    dump = save_text_dump({name: np.round(a, 1) for name, a in layers.items()}, number_format)
    assert nnparity.compare(model, x, against=dump).verdict == "inconclusive"


def test_rounded_float64_input_is_no_fault():
    x, weights = np.float64(make_noise(1, 64)), np.float64(make_noise(64, 30))
    np.savetxt("x.txt", x, "%.3f")
    model = make_single_node_model("MatMul", {"x": x}, {"w": weights})
    assert nnparity.compare(model, "x.txt", against={"y": x @ weights}).verdict == "match"

"""A finding's output_error is the effect of its own deviation on an otherwise clean run."""

import numpy as np
import pytest

from support import get_relative_error, make_model, make_node, make_noise, run_compare

pytestmark = pytest.mark.usefixtures("enter_temporary_directory")

X = make_noise(1, 3, 8, 8)
NODES = [make_node("Sin", "x", "a"), make_node("Exp", "a", "b"), make_node("Sqrt", "b", "y")]
MODEL = make_model(NODES, {"x": X})


def get_output_errors(model, dump):
    report = run_compare(model, {"x": X}, dump, "--budget", "0")
    return [finding["output_error"] for finding in report["findings"]]


@pytest.mark.parametrize("has_output", [True, False])
def test_later_finding_excludes_the_earlier_fault(has_output):
    first, second = X * X / 2, np.abs(X) / 20
    a = np.sin(X) + first
    dump = {"a": a, "b": np.exp(a) + second}
    if has_output:
        dump["y"] = np.sqrt(dump["b"])
    clean = np.exp(np.sin(X))
    expected = [get_relative_error(np.sqrt(b), np.sqrt(clean)) for b in (np.exp(a), clean + second)]
    assert get_output_errors(MODEL, dump) == pytest.approx(expected, rel=1e-3)


def test_output_layer_has_its_own_error():
    dump = {"y": np.sqrt(np.exp(np.sin(X))) * np.float32(1.25)}
    assert get_output_errors(MODEL, dump) == pytest.approx([0.25], rel=1e-3)


def test_wrong_shape_has_no_output_error():
    assert get_output_errors(MODEL, {"a": np.sin(X)[..., :5]}) == [None]

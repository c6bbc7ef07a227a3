"""Tests compare(save_fault_model=)."""

from pathlib import Path

import numpy as np
import pytest

import nnparity
from support import make_noise, make_single_node_model, run_ort, save_model

X, SECOND_X = (make_noise(1, 4, 8, 8, seed=seed) * 5 for seed in (1, 2))
MODEL = make_single_node_model("Relu", {"x": X})


@pytest.mark.parametrize(
    "target",
    [
        {"against": {"y": np.clip(X, 0, 6)}},
        {"runner": lambda _, inputs: {"y": np.clip(inputs["x"], 0, 6)}},
    ],
)
def test_fault_model_predicts_another_input(target):
    result = nnparity.compare(MODEL, X, save_fault_model="fault.onnx", **target)
    assert [cause.kind for cause in result.fault_model.applied] == ["activation.parameter"]
    actual = run_ort("fault.onnx", {"x": SECOND_X})["y"]
    np.testing.assert_array_equal(actual, np.clip(SECOND_X, 0, 6))


@pytest.mark.parametrize("path", ["model.onnx", "dump.npz"])
def test_input_files_are_not_overwritten(path):
    np.savez("dump.npz", y=np.clip(X, 0, 6))
    model_path = save_model(MODEL)
    content = Path(path).read_bytes()
    with pytest.raises(nnparity.Error, match=path):
        nnparity.compare(model_path, X, "dump.npz", save_fault_model=path)
    assert Path(path).read_bytes() == content

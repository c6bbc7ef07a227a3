"""The repair's goal is tested on every class that the float model predicts."""

import numpy as np
import pytest

from repairs import run_repair, run_single_output
from support import make_model, make_node

OPTIONS = ("--qdq", "qdq.onnx", "--max-16bit")
TARGET = "int8,per-channel"
HELD_OUT_INDEX = 2


def make_case(size, rare_index, is_mask=False):
    """Class 2 depends on an input channel that 8 bits round to zero. One sample has it."""
    weights = {
        "w": np.float32([[4, 0], [-4, 0], [0, 1e4]]).reshape(3, 2, 1, 1),
        "b": np.float32([0, 0, -4]),
    }
    last_op_type = "Flatten" if size == 1 else "Sigmoid" if is_mask else "Identity"
    nodes = [make_node("Conv", "x w b", "logits"), make_node(last_op_type, "logits", "y")]
    samples = np.zeros((12, 2, size, size), np.float32)
    samples[:, 0] = np.random.default_rng(0).choice([-1, 1], (12, size, size))
    samples[rare_index, 1, : (size + 1) // 2] = 1e-3
    return make_model(nodes, {"x": (1, 2, size, size)}, weights), samples


@pytest.mark.parametrize(
    ("size", "task"), [(1, "classification"), (8, "segmentation"), (8, "mask")]
)
def test_class_outside_the_held_out_samples_decides_the_goal(size, task):
    model, samples = make_case(size, 0, task == "mask")
    result = run_repair(model, samples, *OPTIONS, "0", "--task", task, target=TARGET)
    threshold = 0.5 if task == "mask" else 0
    assert (run_single_output("model.onnx", samples[:1])[:, 2] > threshold).any()
    assert not (run_single_output("qdq.onnx", samples[:1])[:, 2] > threshold).any()
    assert result["after"]["agreement"] == 1
    assert (result["met"], result["rare_class_samples"]) == (False, 1)


def test_repair_restores_a_rare_class():
    model, samples = make_case(8, 0)
    result = run_repair(model, samples, *OPTIONS, "100%", "--task", "segmentation", target=TARGET)
    expected, actual = (run_single_output(path, samples) for path in ("model.onnx", "qdq.onnx"))
    np.testing.assert_array_equal(actual.argmax(1), expected.argmax(1))
    assert result["qdq_model"]["met"]


def test_held_out_class_needs_no_other_sample():
    model, samples = make_case(8, HELD_OUT_INDEX)
    result = run_repair(model, samples, *OPTIONS, "0", "--task", "segmentation", target=TARGET)
    assert (result["met"], result["rare_class_samples"]) == (False, 0)

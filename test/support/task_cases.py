"""Small models for each task, whose output is their input, so that a test writes both sides."""

import numpy as np
from onnx import TensorProto, helper

from support import make_model, make_node, parse_json, run_cli, save_model


def make_passthrough(*shape, op="Neg", name="y"):
    """The model computes op(-x) for op other than Neg, and else -x: feed it the negated output."""
    nodes = [make_node("Neg", "x", name)] if op == "Neg" else [make_node("Neg", "x", "n")]
    nodes += [] if op == "Neg" else [make_node(op, "n", name)]
    return make_model(nodes, {"x": [1, *shape]})


def make_classifier(feature_count=24, class_count=10, seed=0):
    """Returns a linear classifier, and a function that computes its logits."""
    weights = np.random.default_rng(seed).standard_normal((feature_count, class_count), np.float32)
    nodes = [make_node("MatMul", "x w", "h"), make_node("Identity", "h", "y")]
    return make_model(nodes, {"x": [1, feature_count]}, {"w": weights}), lambda x: x @ weights


def make_encoder(token_count, width):
    """The output is the normalized input. The attention mask is used only as an operand."""
    nodes = [
        make_node("Cast", "attention_mask", "m", to=TensorProto.FLOAT),
        make_node("ReduceMax", "m", "one"),
        make_node("Mul", "x one", "scaled"),
        make_node("LayerNormalization", "scaled gain", "y"),
    ]
    model = make_model(nodes, {"x": [1, token_count, width]}, {"gain": np.ones(width, np.float32)})
    model.graph.input.append(
        helper.make_tensor_value_info("attention_mask", TensorProto.INT64, [1, token_count])
    )
    return model


def make_blobs(count, height, width, seed=0):
    """Returns smooth logits of [count, 1, height, width] with one object each."""
    rng = np.random.default_rng(seed)
    rows, columns = np.mgrid[:height, :width]
    centers = rng.uniform(0.25, 0.75, (count, 2, 1, 1)) * np.reshape([height, width], (2, 1, 1))
    distances = np.hypot(rows - centers[:, 0], columns - centers[:, 1])
    return np.float32(np.clip(height / 5 - distances, -9, 9))[:, None]


def compute_sigmoid(x):
    return 1 / (1 + np.exp(-x))


def run_data_set(model, inputs, against, *options, status=None):
    """Returns the JSON report and the exit status. Arrays are saved as stacks."""
    if isinstance(inputs, np.ndarray):
        np.save("inputs.npy", inputs)
        inputs = "inputs.npy"
    if isinstance(against, np.ndarray):
        np.save("y.npy", against)
        against = "y.npy"
    arguments = ["compare", save_model(model), "--input", inputs, "--against", against, *options]
    process = run_cli(*arguments, "--budget", "0", "--json", "-", status=status)
    assert process.returncode != 2, process.stderr
    return parse_json(process.stdout), process.returncode


def evaluate_output(expected, actual, *options, op="Neg"):
    """Returns the report of the only output of a passthrough model. `expected` is before `op`."""
    model = make_passthrough(*expected.shape[1:], op=op)
    return run_data_set(model, np.float32(-expected), actual, *options)[0]["outputs"][0]

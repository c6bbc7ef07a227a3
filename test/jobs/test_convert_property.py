"""Tests that every command accepts the output of each `convert` mode and of `quantize --qdq`.

NNPARITY_PIPELINE_SEEDS sets the number of random models.
"""

import os
import random
from pathlib import Path

import numpy as np
import onnx
import pytest

from support import make_model, make_node, parse_json, run_cli, run_ort, save_model

MODES = ["shape", "fold", "nhwc", "nchw", "cut", "expose", "target", "fix", "approximate", "qdq"]
SEED_COUNT = int(os.environ.get("NNPARITY_PIPELINE_SEEDS", "2"))
CHANNELS = 4
INPUT_SHAPE = (1, CHANNELS, 10, 8)


def draw_layer(rng, draw_array):
    """Return the operator, its constant inputs and its attributes. It keeps the channel count."""
    window = {"kernel_shape": [3, 3], "pads": rng.choice([[1] * 4, [0, 1, 2, 1]])}
    kernel = draw_array(CHANNELS, CHANNELS, 3, 3) / 6
    vector = draw_array(CHANNELS)
    scales = [np.float32([]), np.float32([1, 1, *[rng.choice([1.5, 2])] * 2])]
    return rng.choice(
        [
            ("Conv", [kernel, vector], window),
            ("Conv", [kernel], {"dilations": [2, 2], "pads": [2] * 4}),
            ("ConvTranspose", [kernel], {"strides": [2, 2], "output_padding": [1, 1]}),
            ("AveragePool", [], window),
            ("MaxPool", [], window),
            ("LpPool", [], window),
            ("BatchNormalization", [vector, vector, vector, np.abs(vector) + 1], {}),
            ("InstanceNormalization", [vector, vector], {}),
            ("LRN", [], {"size": 3}),
            ("Resize", scales, {"mode": rng.choice(["nearest", "linear", "cubic"])}),
            ("Pad", [np.int64([0, 0, 1, 2] * 2)], {"mode": rng.choice(["reflect", "constant"])}),
            ("Softmax", [], {"axis": rng.choice([1, 3])}),
            ("Mul", [vector.reshape(-1, 1, 1)], {}),
            (rng.choice(["LeakyRelu", "Sigmoid", "HardSwish"]), [], {}),
        ]
    )


def draw_model(rng, generator):
    """A chain t0, t1, ... that starts with a padded Conv, and has a dynamic batch."""

    def draw_array(*shape):
        return generator.standard_normal(shape, np.float32)

    layers = [("Conv", [draw_array(CHANNELS, CHANNELS, 3, 3) / 6], {"pads": [0, 0, 2, 2]})]
    layers += [draw_layer(rng, draw_array) for _ in range(3)]
    layers += rng.choice(
        [
            [("AveragePool", [], {"kernel_shape": [3, 3], "pads": [1] * 4})],
            [("DepthToSpace", [], {"blocksize": 2})],
            [("GlobalAveragePool", [], {})],
            [("GlobalMaxPool", [], {}), ("Flatten", [], {}), ("Gemm", [draw_array(4, 24)], {})],
        ]
    )
    nodes, weights, source = [], {}, "x"
    for index, (op, constants, attributes) in enumerate(layers):
        names = [f"k{index}_{i}" for i in range(len(constants))]
        weights |= dict(zip(names, constants, strict=True))
        nodes.append(make_node(op, [source, *names], f"t{index}", **attributes))
        source = f"t{index}"
    return make_model(nodes, {"x": ["batch", *INPUT_SHAPE[1:]]}, weights)


def draw_feed(path, generator):
    return {
        value.name: generator.standard_normal(
            [dim.dim_value or 1 for dim in value.type.tensor_type.shape.dim], np.float32
        )
        for value in onnx.load(path).graph.input
    }


def save_feed(feed, sample_count=None):
    """Return the option that names the saved feed, or that many calibration samples of it."""
    if sample_count is None:
        np.savez("feed.npz", **feed)
        return "--input", "feed.npz"
    factors = np.linspace(-1.2, 1.2, sample_count, dtype=np.float32)
    np.savez("calib.npz", **{k: np.concatenate([x * f for f in factors]) for k, x in feed.items()})
    return "--calib", "calib.npz"


def run_command(*arguments, statuses=(0,)):
    result = run_cli(*arguments, "--threads", "1", status=None)
    assert result.returncode in statuses, f"{arguments}\n{result.stdout}{result.stderr}"
    return result


def write_fix_report(model, feed):
    target = onnx.load_from_string(model.SerializeToString())
    target.graph.node[0].attribute[0].ints[:] = [2, 2, 0, 0]
    np.savez("dump.npz", **run_ort(target, feed, all_tensors=True))
    command = ("compare", "model.onnx", *save_feed(feed), "--against", "dump.npz")
    run_command(*command, "--json", "report.json", statuses=(1,))


def produce_models(mode, model, rng, feed):
    """Return the paths of the models that `mode` writes."""
    source = save_model(model)
    if mode == "qdq":
        command = ("quantize", source, *save_feed(feed, 8), "--target", "int8")
        run_command(*command, "--qdq", "out.onnx", statuses=(0, 1))
        return ["out.onnx"]
    if mode == "nchw":
        run_command("convert", source, "--layout", "nhwc", "-o", "nhwc.onnx")
        source = "nhwc.onnx"
    if mode == "fix":
        write_fix_report(model, feed)
    options = {
        "shape": ["--shape", "x".join(map(str, INPUT_SHAPE))],
        "fold": ["--fold"],
        "nhwc": ["--layout", "nhwc"],
        "nchw": ["--layout", "nchw"],
        "cut": ["--start", "t0", "--end", "t2", "--remainder", "rest.onnx"],
        "expose": ["--expose", *rng.choice([[], ["t1"]])],
        "target": ["--target", rng.choice(["hailo", "tidl"])],
        "fix": ["--fix", "report.json"],
        "approximate": ["--target", rng.choice(["hailo", "tidl"]), "--approximate"],
    }[mode]
    if mode in ("cut", "expose", "fix") and rng.random() < 0.5:
        options += ["--layout", "nhwc"]
    statuses = (0, 1) if "--target" in options else (0,)
    run_command("convert", source, "-o", "out.onnx", *options, statuses=statuses)
    return ["out.onnx", "rest.onnx"] if mode == "cut" else ["out.onnx"]


def corrupt_tensor(tensor, generator):
    """Add noise of the tensor's RMS magnitude, so that every fault pattern is tested and fails."""
    amplitude = np.sqrt(np.mean(tensor**2))
    return tensor + amplitude * generator.standard_normal(tensor.shape, np.float32)


def verify_comparisons(path, feed, rng, generator):
    layers = run_ort(path, feed, all_tensors=True)
    outputs = {value.name: layers[value.name] for value in onnx.load(path).graph.output}
    faulty_layers = {
        name: corrupt_tensor(tensor, generator) if tensor.dtype == np.float32 else tensor
        for name, tensor in layers.items()
    }
    faulty_outputs = {name: faulty_layers[name] for name in outputs}
    arguments = (path, *save_feed(feed), "--against", "dump.npz")
    for dump, status in (layers, 0), (outputs, 0), (faulty_layers, 1), (faulty_outputs, 1):
        np.savez("dump.npz", **dump)
        result = run_command("compare", *arguments, "--json", "-", statuses=(status,))
        assert (parse_json(result.stdout)["verdict"] == "diverged") == status
    np.savez("dump.npz", **rng.choice([faulty_layers, faulty_outputs]))
    run_command("reduce", *arguments, "-o", f"{Path(path).stem}_bug")


def verify_commands(path, rng, generator):
    feed = draw_feed(path, generator)
    run_command("info", path)
    run_command("run", path, *save_feed(feed), "-o", "outputs.npz")
    verify_comparisons(path, feed, rng, generator)
    target = ("--target", rng.choice(["hailo", "tidl"]))
    run_command("check", path, *target, statuses=(0, 1))
    run_command("convert", path, *target, "-o", "again.onnx", statuses=(0, 1))
    for options in ["--fold", "--expose"], ["--layout", "nhwc"], ["--layout", "nchw"]:
        run_command("convert", path, "-o", "again.onnx", *options)
    command = ("quantize", path, *save_feed(feed, 8), "--target", "int8")
    if any(n.op_type == "QuantizeLinear" for n in onnx.load(path).graph.node):
        assert "quantized already" in run_command(*command, statuses=(2,)).stderr
    else:
        run_command(*command, statuses=(0, 1))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("seed", range(SEED_COUNT))
def test_every_command_accepts_the_result(seed, mode):
    rng = random.Random(f"{mode} {seed}")
    generator = np.random.default_rng(rng.getrandbits(32))
    model = draw_model(rng, generator)
    feed = {"x": generator.standard_normal(INPUT_SHAPE, np.float32)}
    for path in produce_models(mode, model, rng, feed):
        verify_commands(path, rng, generator)

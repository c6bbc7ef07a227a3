"""Runs third-party engines, each in a separate environment, on small test models.

As a program, regenerates test/data/dumps/engines. That needs the environments of
`make test-ncnn test-opencv test-openvino`.
"""

import contextlib
import shlex
import tempfile
from pathlib import Path

import numpy as np

from support import (
    BUILD,
    ROOT,
    load_tensors,
    make_model,
    make_node,
    make_noise,
    run_command,
    save_model,
)

DUMPS = ROOT / "test" / "data" / "dumps" / "engines"
ENVIRONMENTS, RUNNERS = BUILD / "toolchains", ROOT / "examples" / "runners"
ENGINES = {
    "ncnn": [ENVIRONMENTS / "ncnn/bin/python", RUNNERS / "run_ncnn.py"],
    "opencv": [Path("/usr/bin/python3"), RUNNERS / "run_opencv.py"],
    "opencv5": [ENVIRONMENTS / "opencv5/bin/python", RUNNERS / "run_opencv.py"],
    "openvino": [ENVIRONMENTS / "openvino/bin/python", RUNNERS / "run_openvino.py"],
}
X = {"image": make_noise(1, 3, 8, 12)}
SAME_PADDING = {"kernel_shape": [3, 3], "pads": [1] * 4}


def get_runner_command(engine):
    return shlex.join(map(str, ENGINES[engine])) + " {model} {input} {output}"


def run_engine(engine, model, feed, *options):
    np.savez("feed.npz", **feed)
    run_command(
        *ENGINES[engine], save_model(model, "engine.onnx"), "feed.npz", "engine.npz", *options
    )
    return load_tensors("engine.npz")


def make_network(changes=()):
    """Tensors have numeric names, as in old exporters and in ncnn, which orders them differently.

    `changes` maps a tensor name to the nodes that replace its producer.
    """
    nodes = [
        make_node("Conv", "image w1 b1", "3", name="stem", **SAME_PADDING),
        make_node("Relu", "3", "4", name="stem_relu"),
        make_node("Conv", "4 w2 b2", "5", name="body", **SAME_PADDING),
        make_node("Relu", "5", "6", name="body_relu"),
        make_node("Add", "6 4", "7", name="skip"),
        make_node("MaxPool", "7", "8", name="pool", kernel_shape=[2, 2], strides=[2, 2]),
        make_node("Conv", "8 w3 b3", "9", name="neck", **SAME_PADDING),
        make_node("Sigmoid", "9", "10", name="gate"),
        make_node("Concat", "8 10", "11", name="join", axis=1),
        make_node("Conv", "11 w4", "scores", name="head", **SAME_PADDING),
    ]
    nodes = [new for old in nodes for new in dict(changes).get(old.output[0], [old])]
    weights = {f"w{i}": make_noise(4, c, 3, 3, seed=i) / 5 for i, c in enumerate([3, 4, 4, 8], 1)}
    weights |= {f"b{i}": make_noise(4, seed=i) / 4 for i in (1, 2, 3)}
    weights |= {"flipped": weights["w2"][:, :, ::-1, ::-1], "two": np.float32([2])}
    consumed = {name for n in nodes for name in n.input}
    weights = {name: array for name, array in weights.items() if name in consumed}
    return make_model(nodes, X, weights, outputs=["scores"], opset=11)


def inject_fault(kind, faulty_tensor, *nodes):
    return kind, faulty_tensor, make_network({nodes[-1].output[0]: nodes})


# Faulty versions of make_network(): the cause kind, the faulty tensor and the model.
INJECTED_FAULTS = {
    "kernel": inject_fault(
        "conv.kernel_order",
        "5",
        make_node("Conv", "4 flipped b2", "5", name="body", **SAME_PADDING),
    ),
    "order": inject_fault(
        "concat.order", "11", make_node("Concat", "10 8", "11", name="join", axis=1)
    ),
    "scaled": inject_fault(
        "input.normalization",
        "image",
        make_node("Mul", "image two", "scaled", name="normalize"),
        make_node("Conv", "scaled w1 b1", "3", name="stem", **SAME_PADDING),
    ),
}


def make_roll_network():
    """pnnx keeps only the first of a Gather's indices. The Add broadcasts, so nothing fails."""
    nodes = [
        make_node("Conv", "image w1", "stem", strides=[2, 3], **SAME_PADDING),
        make_node("Gather", "stem rows", "rolled", axis=2),
        make_node("Add", "stem rolled", "sum"),
        make_node("Conv", "sum w2", "scores", **SAME_PADDING),
    ]
    weights = {"w1": make_noise(4, 3, 3, 3) / 5, "w2": make_noise(4, 4, 3, 3) / 5}
    return make_model(nodes, X, weights | {"rows": np.roll(np.arange(4), 1)}, opset=11)


def make_batch_norm_network(gain=1):
    """BatchNormalization after a dense Conv and after a depthwise Conv. `gain` multiplies the first
    one's output and divides the next Conv's weights, which has no effect in float32."""
    statistics = ["scale", "shift", "mean", "variance"]
    nodes = [
        make_node("Conv", "image w1", "c1", **SAME_PADDING),
        make_node("BatchNormalization", ["c1", *(f"{s}1" for s in statistics)], "n1"),
        make_node("Relu", "n1", "r1"),
        make_node("Conv", "r1 w2", "c2", **SAME_PADDING),
        make_node("Relu", "c2", "r2"),
        make_node("Conv", "r2 w3", "c3", group=4, **SAME_PADDING),
        make_node("BatchNormalization", ["c3", *(f"{s}2" for s in statistics)], "n2"),
        make_node("Relu", "n2", "scores"),
    ]
    weights = {
        f"{s}{i}": 0.5 + make_noise(4, seed=10 * i + k) ** 2
        for i in (1, 2)
        for k, s in enumerate(statistics)
    }
    weights |= {name: weights[name] * np.float32(gain) for name in ("scale1", "shift1")}
    weights |= {"w1": make_noise(4, 3, 3, 3) / 5, "w3": make_noise(4, 1, 3, 3) / 3}
    return make_model(nodes, X, weights | {"w2": make_noise(4, 4, 3, 3) / (5 * gain)}, opset=11)


def run_with_fp16_weights(engine, model, feed, *options):
    """Both converters store weights as float16 by default."""
    if engine == "ncnn":
        return run_engine(engine, model, feed, "--fp16", *options)
    run_command(ENVIRONMENTS / "openvino/bin/ovc", save_model(model), "--output_model", "short.xml")
    return run_engine(engine, "short.xml", feed, *options)


def write_fp16_dumps():
    for engine, name, gain in [
        ("ncnn", "short", 1),
        ("openvino", "short", 1),
        ("ncnn", "tiny", 2000),
    ]:
        model = save_model(make_batch_norm_network(gain), DUMPS / f"{name}.onnx")
        tensors = run_with_fp16_weights(engine, model, X, "--layers")
        np.savez_compressed(DUMPS / f"{engine}-{name}.npz", **tensors)


def write_dumps():
    DUMPS.mkdir(exist_ok=True)
    np.savez(DUMPS / "input.npz", **X)
    save_model(make_network(), DUMPS / "network.onnx")
    save_model(make_roll_network(), DUMPS / "rolling.onnx")
    models = {"healthy": make_network()} | {name: case[2] for name, case in INJECTED_FAULTS.items()}
    jobs = [(engine, *job) for engine in ("ncnn", "opencv", "openvino") for job in models.items()]
    for engine, name, model in [*jobs, ("ncnn", "rolling", make_roll_network())]:
        tensors = run_engine(engine, model, X, "--layers")
        np.savez_compressed(DUMPS / f"{engine}-{name}.npz", **tensors)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        write_dumps()
        write_fp16_dumps()

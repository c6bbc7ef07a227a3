"""Runs rknn-toolkit2 and ONNX Runtime's quantizer, each in a separate environment.

As a script, regenerates test/data/dumps/quantizers.tar.xz. `make test-rknn test-ort-quantizer`
installs the dependencies.
"""

import contextlib
import tarfile
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import helper

from support import BUILD, ROOT, make_model, make_node, make_noise, run_command

RECORDED = ROOT / "test" / "data" / "dumps" / "quantizers.tar.xz"
ORT_STYLES = ["qdq", "qoperator", "dynamic"]


def run_script(toolchain, script, *arguments):
    python = BUILD / "toolchains" / toolchain / "bin" / "python"
    run_command(python, ROOT / "test" / "toolchains" / script, *arguments)


def write_rknn_snapshot(model, sample, output_directory, calibration=()):
    """Uses int8 if `calibration` has samples, and float16 otherwise."""
    options = ["--calib", *calibration] if calibration else []
    run_script("rknn", "rknn_convert.py", model, sample, output_directory, *options)


def write_ort_dump(model, sample, output_directory, style, calibration):
    options = ["--style", style, "--calib", *calibration]
    run_script("ort-quantizer", "ort_quantize.py", model, sample, output_directory, *options)


def replace_attributes(model, output, **attributes):
    """Returns a copy of `model` with `attributes` set on the producer of `output`."""
    changed = onnx.load_from_string(model.SerializeToString())
    (target,) = (n for n in changed.graph.node if n.output[0] == output)
    kept = [a for a in target.attribute if a.name not in attributes]
    kept += [helper.make_attribute(name, value) for name, value in attributes.items()]
    del target.attribute[:]
    target.attribute.extend(kept)
    return changed


def list_causes(report):
    return [
        (finding["culprit"]["output"], finding["cause"]["kind"], finding["cause"]["proven"])
        for finding in report["findings"]
    ]


def make_pattern_model():
    """Contains each pattern for which these toolchains have special dump behavior."""
    weights = {
        "w1": make_noise(6, 3, 3, 3) / 2,
        "b1": make_noise(6) / 4,
        "w2": make_noise(6, 1, 3, 3) / 2,
        "b2": make_noise(6, seed=1) / 4,
        "factor": np.float32(2),
        "w3": make_noise(6, 1, 3, 3),
        "w4": make_noise(6, 4, 2, 2) / 8,
        "flat_shape": np.int64([1, -1]),
        "w5": make_noise(64, 24) / 8,
        "b5": make_noise(24),
    }
    weights["w1"][0] /= 100
    weights["b1"][0], weights["b2"][0] = -1, 2e-5  # a zero channel, followed by a tiny bias
    weights["w2"][1], weights["b2"][1] = 0, 1e-30  # a pruned filter
    nodes = [
        make_node("Conv", "x w1 b1", "/stem/conv", pads=[1] * 4),
        make_node("Mul", "/stem/conv factor", "/stem/scaled"),
        make_node("Relu", "/stem/scaled", "/stem/relu"),
        make_node("Conv", "/stem/relu w2 b2", "/body/conv", pads=[1] * 4, group=6),
        make_node("Relu", "/body/conv", "/body/relu"),
        make_node("Conv", "/body/relu w3", "/down/conv", pads=[1] * 4, strides=[2, 2], group=6),
        make_node("HardSwish", "/down/conv", "/down/swish"),
        make_node("ConvTranspose", "/down/swish w4", "/up/conv", strides=[2, 2]),
        make_node("Relu", "/up/conv", "/up/relu"),
        make_node("MaxPool", "/up/relu", "/head/pool", kernel_shape=[2, 2], strides=[2, 2]),
        make_node("Reshape", "/head/pool flat_shape", "/head/flat"),
        make_node("MatMul", "/head/flat w5", "/head/product"),
        make_node("Add", "/head/product b5", "y"),
    ]
    return make_model(nodes, {"x": [1, 3, 8, 8]}, weights, opset=14)


def record_dumps():
    model = make_pattern_model()
    onnx.save(model, "healthy.onnx")
    onnx.save(replace_attributes(model, "/down/conv", pads=[0, 0, 2, 2]), "faulty.onnx")
    np.save("x.npy", make_noise(1, 3, 8, 8))
    for name in ("healthy", "faulty"):
        write_rknn_snapshot(f"{name}.onnx", "x.npy", f"{name}/rknn-float16")
        write_rknn_snapshot(f"{name}.onnx", "x.npy", f"{name}/rknn-int8", ["x.npy"])
        for style in ORT_STYLES:
            write_ort_dump(f"{name}.onnx", "x.npy", f"{name}/{style}", style, ["x.npy"])
    with tarfile.open(RECORDED, "w:xz", format=tarfile.GNU_FORMAT) as archive:
        for path in sorted(Path().iterdir()):
            archive.add(path, filter=lambda member: member.replace(mtime=0, deep=False))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        record_dumps()

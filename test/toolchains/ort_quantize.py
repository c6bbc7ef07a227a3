"""Quantize a model with ONNX Runtime's quantizer, and save the tensors of the result.

Writes quantized.onnx, and all.npz with the outputs of each of its nodes. all.npz can be compared
with the float model or with the quantized model.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
from onnxruntime import quantization

STYLES = ("qdq", "qoperator", "dynamic")
Tensors = dict[str, Any]


class CalibrationReader:
    """A calibration data reader."""

    def __init__(self, feeds: list[Tensors]) -> None:
        self.feeds = iter(feeds)

    def get_next(self) -> Tensors | None:
        return next(self.feeds, None)


def get_input_name(model: onnx.ModelProto) -> str:
    weights = {weight.name for weight in model.graph.initializer}
    (name,) = (value.name for value in model.graph.input if value.name not in weights)
    return str(name)


def quantize_model(model: Path, style: str, calibration: list[Path], output_path: Path) -> None:
    """Uses the quantizer's defaults, but uint8 weights where products are summed as integers.

    On x86 without VNNI, sums of uint8 times int8 saturate, so the dump would depend on the CPU.
    """
    unsigned = quantization.QuantType.QUInt8
    name = get_input_name(onnx.load(model))
    samples = CalibrationReader([{name: np.load(path)} for path in calibration])
    if style == "dynamic":
        quantization.quantize_dynamic(onnx.load(model), output_path, weight_type=unsigned)
    elif style == "qdq":
        quantization.quantize_static(onnx.load(model), output_path, samples)
    else:
        form = quantization.QuantFormat.QOperator
        quantization.quantize_static(
            onnx.load(model),
            output_path,
            samples,
            form,
            activation_type=unsigned,
            weight_type=unsigned,
        )


def run_all_nodes(path: Path, sample: Path) -> Tensors:
    model = onnx.load(path)
    names = [name for node in model.graph.node for name in node.output if name]
    del model.graph.output[:]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    session = ort.InferenceSession(model.SerializeToString(), options)
    return dict(
        zip(names, session.run(names, {get_input_name(model): np.load(sample)}), strict=True)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("sample", type=Path, help="an .npy file with the model's input")
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("--style", choices=STYLES, default="qdq")
    parser.add_argument("--calib", type=Path, nargs="+", default=[])
    args = parser.parse_args()
    args.output_directory.mkdir(parents=True, exist_ok=True)
    quantized = args.output_directory / "quantized.onnx"
    quantize_model(args.model, args.style, args.calib, quantized)
    np.savez(args.output_directory / "all.npz", **run_all_nodes(quantized, args.sample))


if __name__ == "__main__":
    main()

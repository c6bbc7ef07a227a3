"""Scores `quantize --repair` beside ONNX Runtime's and NNCF's quantizers, on unseen images.

All get per-tensor weights and symmetric activations, as on a TDA4VM. Each figure is the worst
output's SQNR in dB, measured in ONNX Runtime, and the fraction of tensors wider than 8 bits.

  peer    ONNX Runtime's min-max quantizer on the original
  NNCF    NNCF's quantizer with its bias correction, if it is installed
  8-bit   our --qdq with --max-16bit 0
  tuned   ONNX Runtime's quantizer, in place of a vendor's, on our --save-adjusted-model
  10%     our --qdq with --max-16bit 10%

Beside each model, a manifest.json maps its file name to `inputs` (shapes), `mean`, `std` and `bgr`,
and optionally its own `images`.
"""

import argparse
import collections
import importlib.util
import json
import logging
import os
import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
from onnx import numpy_helper
from onnxruntime import quantization
from PIL import Image

COLUMNS = ("peer", "NNCF", "8-bit", "tuned", "10%")
UNSEEN = ("astronaut", "coffee", "adv_test1", "adv_test4", "lines2", "YellowLeft", "WhiteCurve")
WEIGHTED = {"Conv", "ConvTranspose", "Gemm", "MatMul"}
FUSED = {"Relu", "Clip", "LeakyRelu", "PRelu"}
COPIES = {"Reshape", "Transpose", "Slice", "Split", "Gather", "Squeeze", "Unsqueeze", "Flatten"}
COPIES |= {"Pad", "MaxPool", "Identity", "Cast", "Expand"}


def create_crops(photos, count, seed):
    """Returns each photograph once, and then random parts of them."""
    rng = np.random.default_rng(seed)
    images = []
    for i in range(count):
        image = Image.open(photos[i % len(photos)]).convert("RGB")
        if i >= len(photos):
            fraction = rng.uniform(0.5, 0.9)
            width, height = int(image.width * fraction), int(image.height * fraction)
            x, y = int(rng.integers(image.width - width)), int(rng.integers(image.height - height))
            image = image.crop((x, y, x + width, y + height))
            image = image.transpose(Image.FLIP_LEFT_RIGHT) if rng.random() < 0.5 else image
        images.append(image)
    return images


def preprocess_image(image, entry):
    shape = next(iter(entry["inputs"].values()))
    is_nhwc = shape[3] in (1, 3)
    height, width, channels = shape[1:] if is_nhwc else (*shape[2:], shape[1])
    image = image.convert("RGB" if channels == 3 else "L").resize((width, height), Image.BILINEAR)
    x = np.asarray(image).reshape(height, width, channels)
    x = x[..., ::-1] if entry.get("bgr") else x
    x = ((x - np.float32(entry["mean"])) / np.float32(entry["std"])).astype(np.float32)
    return (x if is_nhwc else x.transpose(2, 0, 1))[None]


def create_session(model, level=ort.GraphOptimizationLevel.ORT_DISABLE_ALL, optimized_path=""):
    options = ort.SessionOptions()
    options.graph_optimization_level, options.optimized_model_filepath = level, optimized_path
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    return ort.InferenceSession(model.SerializeToString(), options)


def normalize_model(path, output_path):
    """Returns the model at opset 13 with its constants folded, so that all start from one graph."""
    model = onnx.load(path)
    weights = {tensor.name for tensor in model.graph.initializer}
    inputs = [value for value in model.graph.input if value.name not in weights]
    del model.graph.input[:]
    model.graph.input.extend(inputs)
    model.ir_version = 7
    is_before_11 = max(opset.version for opset in model.opset_import) < 11
    model = onnx.version_converter.convert_version(model, 13)
    for node in model.graph.node:
        if is_before_11 and node.op_type == "Resize":  # the converter omits the old opsets' rule
            mode = onnx.helper.make_attribute("coordinate_transformation_mode", "asymmetric")
            node.attribute.append(mode)
    create_session(model, ort.GraphOptimizationLevel.ORT_ENABLE_BASIC, str(output_path))
    model = onnx.load(output_path)
    del model.opset_import[:], model.graph.value_info[:]
    model.opset_import.append(onnx.helper.make_opsetid("", 13))
    for i, node in enumerate(model.graph.node):
        node.name = node.name or f"n{i}"
    model = onnx.shape_inference.infer_shapes(model)
    onnx.save(model, output_path)
    return model


def run_model(model, samples, remainder=None):
    """Returns each output by name, stacked. The host runs `remainder` on the model's outputs."""
    sessions = [create_session(part) for part in (model, remainder) if part]
    rows = []
    for x in samples:
        row = {sessions[0].get_inputs()[0].name: x}
        for session in sessions:
            outputs = session.run(None, {i.name: row[i.name] for i in session.get_inputs()})
            row.update(zip([output.name for output in session.get_outputs()], outputs, strict=True))
        rows.append(row)
    return {name: np.stack([row[name] for row in rows]) for name in list(rows[0])[1:]}


def compute_wide_fraction(graph):
    """Of the tensors or of the weights, whichever is larger. A float tensor counts as wide."""
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    producers = {name: node for node in graph.node for name in node.output}
    readers, data = collections.defaultdict(list), {value.name for value in graph.input}
    for node in graph.node:
        for name in node.input:
            readers[name].append(node)
        if node.op_type != "Shape" and data & set(node.input):
            data.update(node.output)

    def get_bits(node):
        typed = [constants[name] for name in (*node.input[2:], node.input[0]) if name in constants]
        return typed[0].itemsize * 8 if typed else 8

    def get_width(name):
        """Returns None if a later node of the same fused layer decides."""
        op_types = {reader.op_type for reader in readers[name]}
        if "QuantizeLinear" in op_types:
            return max(get_bits(r) for r in readers[name] if r.op_type == "QuantizeLinear")
        if len(readers[name]) == 1 and op_types <= FUSED:
            return None
        if op_types and op_types <= COPIES:
            return max(get_width(output) or 8 for r in readers[name] for output in r.output)
        return 32

    tensors, weights = [], []
    for node in (node for node in graph.node if node.output[0] in data):
        if node.op_type not in COPIES | {"QuantizeLinear", "DequantizeLinear"}:
            tensors.append(get_width(node.output[0]))
        if node.op_type in WEIGHTED and node.input[1] not in data:
            source = producers.get(node.input[1])
            is_quantized = source is not None and source.op_type == "DequantizeLinear"
            weights.append(get_bits(source) if is_quantized else 32)
    return max(np.mean([bits > 8 for bits in kind if bits]) for kind in (tensors, weights))


def quantize_with_ort(path, samples):
    name = onnx.load(path).graph.input[0].name

    class Reader(quantization.CalibrationDataReader):
        feeds = iter({name: x} for x in samples)

        def get_next(self):
            return next(self.feeds, None)

    quantization.quantize_static(
        path,
        path.with_name("ort.onnx"),
        Reader(),
        activation_type=quantization.QuantType.QUInt8,
        extra_options={"ActivationRestrictedAsymmetric": True},  # zero point 0 or 128
    )
    return onnx.load(path.with_name("ort.onnx"))


def quantize_with_nncf(model, samples):
    import nncf

    nncf.set_log_level(logging.ERROR)
    per_tensor = nncf.quantization.advanced_parameters.QuantizationParameters(per_channel=False)
    return nncf.quantize(
        model,
        nncf.Dataset(samples, lambda x: {model.graph.input[0].name: x}),
        preset=nncf.QuantizationPreset.PERFORMANCE,
        target_device=nncf.TargetDevice.NPU,
        subset_size=len(samples),
        advanced_parameters=nncf.AdvancedQuantizationParameters(
            weights_quantization_params=per_tensor, activations_quantization_params=per_tensor
        ),
    )


def run_repair(cli, directory, max_16bit):
    """Returns the CPU seconds and the peak memory in MB."""
    (directory / "host.onnx").unlink(missing_ok=True)
    command = (
        f"quantize model.onnx --calib calibration.npy --target tidl --repair --goal 60dB "
        f"--max-16bit {max_16bit} --qdq q.onnx --save-adjusted-model tuned.onnx "
        f"--remainder host.onnx"
    )
    with open(directory / "repair.log", "w") as log:
        process = subprocess.Popen([cli, *command.split()], cwd=directory, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(status) not in (0, 1):
        raise SystemExit(f"the repair failed; see {directory / 'repair.log'}")
    return {"cpu_seconds": usage.ru_utime + usage.ru_stime, "peak_mb": usage.ru_maxrss / 1024}


def load_images(directory, unseen_words):
    """Returns the calibration and the test images. If no name matches, every third is a test."""
    photos = sorted(directory.glob("*.[jp]*g"))
    unseen = [p for p in photos if any(word in p.name for word in unseen_words)] or photos[1::3]
    return create_crops([p for p in photos if p not in unseen], 16, 1), create_crops(unseen, 8, 2)


def measure_model(path, arguments):
    """Returns the figures by column. Those that are not requested come from an earlier run."""
    directory = arguments.output / path.stem
    directory.mkdir(parents=True, exist_ok=True)
    entry = json.loads((path.parent / "manifest.json").read_text())[path.name]
    model = normalize_model(path, directory / "model.onnx")
    image_directory = path.parent / entry["images"] if "images" in entry else arguments.images
    images = load_images(image_directory, arguments.unseen)
    calibration, test = ([preprocess_image(image, entry) for image in part] for part in images)
    np.save(directory / "calibration.npy", np.concatenate(calibration))
    expected = {name: y.astype(np.float64) for name, y in run_model(model, test).items()}
    row_path = directory / "figures.json"
    row = json.loads(row_path.read_text()) if row_path.exists() else {}

    def record_score(column, quantized, remainder=None, **usage):
        actual = run_model(quantized, test, remainder)
        noise = max(np.sum((actual[k] - y) ** 2) / np.sum(y**2) for k, y in expected.items())
        wide = compute_wide_fraction(quantized.graph)
        row[column] = {"db": -10 * np.log10(noise), "wide": wide, **usage}
        row_path.write_text(json.dumps(row))

    if "peer" in arguments.columns:
        record_score("peer", quantize_with_ort(directory / "model.onnx", calibration))
    if "NNCF" in arguments.columns and importlib.util.find_spec("nncf"):
        record_score("NNCF", quantize_with_nncf(model, calibration))
    if "8-bit" in arguments.columns:
        usage = run_repair(arguments.cli, directory, "0")
        record_score("8-bit", onnx.load(directory / "q.onnx"), **usage)
        host_path = directory / "host.onnx"
        remainder = onnx.load(host_path) if host_path.exists() else None
        record_score("tuned", quantize_with_ort(directory / "tuned.onnx", calibration), remainder)
    if "10%" in arguments.columns:
        usage = run_repair(arguments.cli, directory, "10%")
        record_score("10%", onnx.load(directory / "q.onnx"), **usage)
    return row


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--images", type=Path, required=True, help="a directory of photographs")
    parser.add_argument("--unseen", nargs="+", default=UNSEEN, help="parts of test images' names")
    runs = [column for column in COLUMNS if column != "tuned"]  # it comes with "8-bit"
    parser.add_argument("--columns", nargs="+", choices=runs, default=runs)
    parser.add_argument("--cli", default="build/bin/nnparity", type=os.path.abspath)
    parser.add_argument("--output", type=Path, default=Path("build/bench/repair"))
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)

    gains = collections.defaultdict(list)
    for path in arguments.models:
        row = measure_model(path, arguments)
        cells = (f"{c} {row[c]['db']:5.1f} ({row[c]['wide']:3.0%})" for c in COLUMNS if c in row)
        usage = row.get("10%", row.get("8-bit"))
        cost = f"{usage['cpu_seconds']:.0f} CPU s, {usage['peak_mb']:.0f} MB" if usage else ""
        print(f"{path.stem:28}", *cells, cost, sep="  ", flush=True)
        for column in row.keys() - {"peer"} if "peer" in row else ():
            gains[column].append(row[column]["db"] - row["peer"]["db"])
    print("mean gain over the peer:", *(f"{c} {np.mean(g):.1f} dB " for c, g in gains.items()))


if __name__ == "__main__":
    main()

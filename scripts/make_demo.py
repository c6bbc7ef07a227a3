"""Write the input and the dump in examples/resa/, on which `make demo` runs.

The dump is what ONNX Runtime computes from a copy of the model in which one Resize is
mistranslated. It is saved as a vendor's tool would save it: a directory of .npy with sanitized
names, NHWC, float16, and without the tensors inside fused layers.
"""

import re
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
from numpy.typing import NDArray

DEMO_DIRECTORY = Path(__file__).resolve().parent.parent / "examples" / "resa"
FAULTY_NODE = "/decoder/decoder.1/Resize"
IMAGE_SIZE = 128
# Larger layers are omitted, unless they are outputs, to keep the repository small.
MAX_ELEMENT_COUNT = 100_000

Tensor = NDArray[np.float32]


def generate_road_image(rng: np.random.Generator) -> Tensor:
    """Return an RGB image in 0..1 of a road with four lane markings, plus sensor noise."""
    y, x = np.mgrid[:IMAGE_SIZE, :IMAGE_SIZE] / IMAGE_SIZE
    depth = np.maximum(y - 0.35, 1e-6)
    lateral_position = (x - 0.5) / depth
    image = np.where((y < 0.35)[..., None], [0.4, 0.6, 0.9] + y[..., None] / 4, [0.2, 0.5, 0.15])
    image[np.abs(lateral_position) < 1.1] = [0.3, 0.3, 0.33]
    for lane in (-0.9, -0.3, 0.3, 0.9):
        image[np.abs(lateral_position - lane) < 0.04] = [0.95, 0.95, 0.85]
    image = np.clip(image + rng.normal(0, 0.04, image.shape), 0, 1)
    return np.ascontiguousarray(image.transpose(2, 0, 1)[None], np.float32)


def inject_resize_fault(graph: onnx.GraphProto) -> None:
    (node,) = [n for n in graph.node if n.name == FAULTY_NODE]
    (transform,) = [a for a in node.attribute if a.name == "coordinate_transformation_mode"]
    transform.s = b"align_corners"


def list_fused_layer_outputs(graph: onnx.GraphProto) -> list[str]:
    """Return the input-dependent tensors, except those consumed only by a fused operator."""
    use_counts = Counter(name for node in graph.node for name in node.input)
    fused = {
        node.input[0]
        for node in graph.node
        if node.op_type in ("Relu", "BatchNormalization") and use_counts[node.input[0]] == 1
    }
    live = [graph.input[0].name]
    for node in graph.node:
        if any(name in live for name in node.input):
            live.extend(node.output)
    return [name for name in live[1:] if name not in fused]


def run_model(model: onnx.ModelProto, x: Tensor, names: list[str]) -> dict[str, Tensor]:
    del model.graph.output[:]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    session = ort.InferenceSession(model.SerializeToString(), options)
    return dict(zip(names, session.run(names, {model.graph.input[0].name: x}), strict=True))


def main() -> None:
    model = onnx.load(DEMO_DIRECTORY / "model.onnx")
    outputs = {output.name for output in model.graph.output}
    x = generate_road_image(np.random.default_rng(0))
    inject_resize_fault(model.graph)
    tensors = run_model(model, x, list_fused_layer_outputs(model.graph))

    np.save(DEMO_DIRECTORY / "input.npy", x)
    dump = DEMO_DIRECTORY / "dump"
    shutil.rmtree(dump, ignore_errors=True)
    dump.mkdir()
    for name, tensor in tensors.items():
        if name in outputs or tensor.size <= MAX_ELEMENT_COUNT:
            stored = tensor.transpose(0, 2, 3, 1) if tensor.ndim == 4 else tensor
            file = re.sub(r"[^\w.-]", "_", name) + ".npy"
            np.save(dump / file, np.ascontiguousarray(stored, np.float16))


if __name__ == "__main__":
    main()

"""A runner that imitates an edge accelerator's toolchain with ten conditional defects.

Usage: python mock_engine.py MODEL.onnx INPUT.npz OUTPUT.npz

It edits the model's main graph to inject the defects, and runs the result in ONNX Runtime.
"""

import copy
import os
import resource
import sys
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray
from onnx import ModelProto, NodeProto, helper, numpy_helper

Tensors = dict[str, NDArray[Any]]

MAX_KERNEL_LENGTH = 8
MIN_FAULTY_RESIZE_FACTOR = 4


class CrashError(Exception):
    """As a program, the engine aborts without a message."""


def run_model(model: ModelProto, feed: Tensors) -> list[Any]:
    """Runs `model` without graph optimizations, which could add faults of their own."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )
    return list(session.run(None, feed))


def compute_all_tensors(model: ModelProto, feed: Tensors) -> Tensors:
    """Returns every tensor of the unedited model, so that conditions can use dynamic shapes."""
    exposed = copy.deepcopy(model)
    graph = exposed.graph
    declared_names = {output.name for output in graph.output} | {""}
    graph.output.extend(
        onnx.ValueInfoProto(name=name)
        for node in graph.node
        for name in node.output
        if name not in declared_names
    )
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    output_names = [output.name for output in graph.output]
    return constants | feed | dict(zip(output_names, run_model(exposed, feed), strict=True))


def get_attribute(node: NodeProto, name: str, default: Any = None) -> Any:
    for attribute in node.attribute:
        if attribute.name == name:
            value = helper.get_attribute_value(attribute)
            return value.decode() if isinstance(value, bytes) else value
    return default


def set_attribute(node: NodeProto, name: str, value: Any) -> None:
    kept = [attribute for attribute in node.attribute if attribute.name != name]
    del node.attribute[:]
    node.attribute.extend([*kept, helper.make_attribute(name, value)])


def has_bias(node: NodeProto) -> bool:
    return len(node.input) > 2 and node.input[2] != ""


class GraphEditor:
    """Holds facts about the unedited graph, and collects the nodes of the edited one."""

    def __init__(self, model: ModelProto, feed: Tensors) -> None:
        self.graph = model.graph
        self.opset = next(o.version for o in model.opset_import if o.domain in ("", "ai.onnx"))
        self.tensors = compute_all_tensors(model, feed)
        self.use_counts = Counter(name for node in self.graph.node for name in node.input)
        self.use_counts.update(output.name for output in self.graph.output)
        self.producers: dict[str, NodeProto] = {}
        self.nodes: list[NodeProto] = []
        self.name_count = 0

    def get_shape(self, name: str) -> tuple[int, ...]:
        return self.tensors[name].shape

    def create_name(self) -> str:
        self.name_count += 1
        return f"mock_engine/{self.name_count}"

    def add_constant(self, value: NDArray[Any]) -> str:
        name = self.create_name()
        return self.add_node("Constant", [], value=numpy_helper.from_array(value, name))

    def add_node(self, op_type: str, inputs: list[str], **attributes: Any) -> str:
        """Inserts a node before the one that is being edited, and returns its output."""
        name = self.create_name()
        self.nodes.append(helper.make_node(op_type, inputs, [name], **attributes))
        return name


def drop_excess_taps(editor: GraphEditor, node: NodeProto) -> None:
    """A Conv uses only the first 8 taps of its kernel's last axis."""
    weights = editor.tensors[node.input[1]]
    if weights.shape[-1] > MAX_KERNEL_LENGTH:
        mask = (np.arange(weights.shape[-1]) < MAX_KERNEL_LENGTH).astype(weights.dtype)
        node.input[1] = editor.add_node("Mul", [node.input[1], editor.add_constant(mask)])


def reuse_first_group_bias(editor: GraphEditor, node: NodeProto) -> None:
    """A grouped Conv that is not depthwise adds the bias of group 0 in every group."""
    group_count = get_attribute(node, "group", 1)
    if has_bias(node) and 1 < group_count < editor.get_shape(node.input[0])[1]:
        channel_count = editor.get_shape(node.output[0])[1]
        indices = np.arange(channel_count, dtype=np.int64) % (channel_count // group_count)
        node.input[2] = editor.add_node("Gather", [node.input[2], editor.add_constant(indices)])


def align_resize_corners(editor: GraphEditor, node: NodeProto) -> None:
    """A linear half_pixel Resize that enlarges an axis 4 times or more uses align_corners."""
    lengths = zip(editor.get_shape(node.input[0]), editor.get_shape(node.output[0]), strict=True)
    if (
        editor.opset >= 11
        and get_attribute(node, "mode") == "linear"
        and get_attribute(node, "coordinate_transformation_mode", "half_pixel") == "half_pixel"
        and any(after >= MIN_FAULTY_RESIZE_FACTOR * before for before, after in lengths)
    ):
        set_attribute(node, "coordinate_transformation_mode", "align_corners")


def replicate_pool_border(editor: GraphEditor, node: NodeProto) -> None:
    """A padded AveragePool with stride 1 and count_include_pad=0 pads with the border values."""
    pads = get_attribute(node, "pads", [])
    if (
        any(pads)
        and not get_attribute(node, "count_include_pad", 0)
        and all(stride == 1 for stride in get_attribute(node, "strides", []))
    ):
        axis_count = len(pads) // 2
        amounts = [0, 0, *pads[:axis_count], 0, 0, *pads[axis_count:]]
        if editor.opset >= 11:
            inputs = [node.input[0], editor.add_constant(np.array(amounts, np.int64))]
            node.input[0] = editor.add_node("Pad", inputs, mode="edge")
        else:
            node.input[0] = editor.add_node("Pad", [node.input[0]], mode="edge", pads=amounts)
        set_attribute(node, "pads", [0] * len(pads))


def replace_wide_reflection(editor: GraphEditor, node: NodeProto) -> None:
    """A reflect Pad with any amount above 1 uses the mode edge."""
    amounts = editor.tensors[node.input[1]] if editor.opset >= 11 else get_attribute(node, "pads")
    if get_attribute(node, "mode") == "reflect" and max(amounts) > 1:
        set_attribute(node, "mode", "edge")


def fold_batch_norm_without_bias(editor: GraphEditor, node: NodeProto) -> None:
    """Fusing a BatchNormalization into a ConvTranspose leaves the latter's bias unscaled."""
    name = node.input[0]
    producer = editor.producers.get(name)
    if (
        producer is None
        or producer.op_type != "ConvTranspose"
        or not has_bias(producer)
        or editor.use_counts[name] > 1
    ):
        return
    bias = producer.input.pop()
    normalized = editor.add_node(
        "BatchNormalization", list(node.input), epsilon=get_attribute(node, "epsilon", 1e-5)
    )
    dims = np.array([-1] + [1] * (len(editor.get_shape(name)) - 2), np.int64)
    addend = editor.add_node("Reshape", [bias, editor.add_constant(dims)])
    node.CopyFrom(helper.make_node("Add", [normalized, addend], node.output[:1]))


def reject_spatial_gather(editor: GraphEditor, node: NodeProto) -> None:
    axis = get_attribute(node, "axis", 0) % len(editor.get_shape(node.input[0]))
    if axis >= 2 and editor.tensors[node.input[1]].size > 1:
        sys.exit(f"[parser] ERROR: layer '{node.name}' (Gather): unsupported index pattern")


def reject_large_max_pool(editor: GraphEditor, node: NodeProto) -> None:
    if max(get_attribute(node, "kernel_shape")) > MAX_KERNEL_LENGTH:
        sys.exit("[allocator] ERROR: no valid mapping for the network (code 0x2c)")


def reject_inner_axis_softmax(editor: GraphEditor, node: NodeProto) -> None:
    rank = len(editor.get_shape(node.input[0]))
    axis = get_attribute(node, "axis", -1 if editor.opset >= 13 else 1) % rank
    if rank >= 4 and axis != rank - 1:
        sys.exit("[compiler] ERROR: the vector unit has no kernel for this Softmax")


def abort_on_crd_depth_to_space(editor: GraphEditor, node: NodeProto) -> None:
    if get_attribute(node, "mode") == "CRD":
        raise CrashError


DEFECTS: list[tuple[str, Callable[[GraphEditor, NodeProto], None]]] = [
    ("Conv", drop_excess_taps),
    ("Conv", reuse_first_group_bias),
    ("Resize", align_resize_corners),
    ("AveragePool", replicate_pool_border),
    ("Pad", replace_wide_reflection),
    ("BatchNormalization", fold_batch_norm_without_bias),
    ("Gather", reject_spatial_gather),
    ("MaxPool", reject_large_max_pool),
    ("Softmax", reject_inner_axis_softmax),
    ("DepthToSpace", abort_on_crd_depth_to_space),
]


def inject_defects(model: ModelProto, feed: Tensors) -> None:
    """Edits `model` in place. The first node that is rejected or crashes raises."""
    editor = GraphEditor(model, feed)
    for node in copy.deepcopy(model.graph).node:
        for op_type, apply_defect in DEFECTS:
            if node.op_type == op_type and node.domain in ("", "ai.onnx"):
                apply_defect(editor, node)
        editor.nodes.append(node)
        editor.producers.update(dict.fromkeys(node.output, node))
    del model.graph.node[:]
    model.graph.node.extend(editor.nodes)


def main() -> None:
    if len(sys.argv) != 4:
        sys.exit("usage: mock_engine.py MODEL.onnx INPUT.npz OUTPUT.npz")
    model_path, input_path, output_path = sys.argv[1:]
    model = onnx.load(model_path)
    feed = dict(np.load(input_path))
    try:
        inject_defects(model, feed)
    except CrashError:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        os.abort()
    np.savez(output_path, *run_model(model, feed))


if __name__ == "__main__":
    main()

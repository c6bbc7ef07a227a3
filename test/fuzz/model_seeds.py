"""Generates fuzzer seeds from ONNX's backend tests and from the models of this test suite."""

import sys
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import helper, numpy_helper

from conformance import collect_node_tests
from support import ROOT, run_command

SUITE_TESTS = ["control_flow", "normalizations", "quantized_ops", "signal_operators", "sparse"]
SUITE_TESTS += ["token_operators", "vision_operators", "operator_edges", "new_opsets"]
MAX_SEED_BYTES = 4096
FIRST_CONSTANTS = {1: [1, 99], 2: [0], 3: [1], 4: [99]}  # for the Nth model with the same signature


def generate_backend_cases():
    for _, model, inputs, _ in collect_node_tests():
        yield model, inputs


def generate_suite_cases():
    directory = Path("tests").resolve()
    tests = [path for name in SUITE_TESTS for path in ROOT.glob(f"test/*/test_{name}.py")]
    run_command(
        sys.executable, "-m", "pytest", "-q", "--basetemp", directory, *tests, cwd=ROOT, status=None
    )
    for path in sorted(directory.glob("*/model.onnx")):
        try:
            model = onnx.load(path, load_external_data=False)
        except DecodeError:
            continue
        files = sorted(path.parent.glob("input?.npy"))
        yield model, [numpy_helper.from_array(np.load(file)) for file in files]


def encode_with_constants(model, tensors, first):
    """Converts the inputs from index `first` on to initializers, which the fuzzer can mutate."""
    copy = onnx.load_from_string(model.SerializeToString())
    graph = copy.graph
    for graph_input, tensor in list(zip(graph.input, tensors, strict=False))[first:]:
        graph.initializer.append(tensor)
        graph.initializer[-1].name = graph_input.name
    del graph.input[first : len(tensors)]
    del graph.value_info[:]
    for output in graph.output:
        output.ClearField("type")
    graph.name = copy.producer_name = ""
    return copy.SerializeToString()


def get_signature(model):
    nodes = frozenset((n.op_type, *(a.name for a in n.attribute)) for n in model.graph.node)
    return nodes, len(model.graph.input)


def make_external_data_model():
    """Any file in the model's directory can serve as its external data."""
    model = onnx.load(ROOT / "test/data/fuzz/model.onnx")
    weights = model.graph.initializer[0]
    weights.ClearField("float_data")
    weights.data_location = onnx.TensorProto.EXTERNAL
    for key, value in {"location": "faulty.npz", "offset": "8", "length": "24"}.items():
        weights.external_data.add(key=key, value=value)
    return model


def generate_conv_models():
    """Yields a Conv for each fast-tier algorithm. ConstantOfShape weights keep the seeds small."""
    for group, stride in [(1, 1), (1, 2), (8, 1), (16, 1)]:
        shape = numpy_helper.from_array(np.int64([16, 16 // group, 3, 3]), "shape")
        value = numpy_helper.from_array(np.float32([0.3]))
        nodes = [
            helper.make_node("ConstantOfShape", ["shape"], ["w"], value=value),
            helper.make_node(
                "Conv",
                ["x", "w"],
                ["a"],
                group=group,
                strides=[stride] * 2,
                pads=[1] * 4,
                dilations=[1, 1],
            ),
            helper.make_node("Relu", ["a"], ["y"]),
        ]
        x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, [1, 16, 22, 22])
        graph = helper.make_graph(nodes, "", [x], [onnx.ValueInfoProto(name="y")], [shape])
        yield helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])


def generate_model_seeds():
    yield (ROOT / "test/data/control_flow.onnx").read_bytes()
    yield from (
        model.SerializeToString() for model in (make_external_data_model(), *generate_conv_models())
    )
    counts = Counter()
    for cases in (generate_backend_cases, generate_suite_cases):
        for model, tensors in cases():
            signature = get_signature(model)
            counts[signature] += 1
            # The fuzzer can mutate a constant's values, but only the shape and type of an input.
            for first in FIRST_CONSTANTS.get(counts[signature], []):
                seed = encode_with_constants(model, tensors, first)
                if len(seed) > MAX_SEED_BYTES:
                    seed = encode_with_constants(model, [], 0)
                if len(seed) <= MAX_SEED_BYTES:
                    yield seed

"""Tests the causes that are single edits of a node, and faults that are repeated at several nodes.

Each target is an edited model that ONNX Runtime runs, or is computed with NumPy.
"""

import numpy as np
import onnx
import pytest

from fault_cases import Layers, make_int64, make_layer, make_resize
from support import make_model, make_noise, run_cli, run_compare, run_ort

FEED = {"x": make_noise(1, 3, 12, 12)}
OTHER_FEED = {"x": make_noise(1, 3, 12, 12, seed=1)}


def make_conv(source, to, seed, shape=(4, 4, 3, 3), **attributes):
    weights = make_noise(*shape, seed=seed) / np.float32(np.sqrt(np.prod(shape[1:])))
    attributes.setdefault("pads", [shape[2] // 2, shape[3] // 2] * 2)
    return make_layer("Conv", source, weights, make_noise(4, seed=seed) / 4, to=to, **attributes)


def make_head():
    """Computes the tensors "h", "b" and "a", which have one shape."""
    layers = make_conv("x", "h0", 1, (4, 3, 3, 3)) + make_layer("Elu", "h0", to="h")
    return layers + make_conv("h", "b", 2) + make_conv("b", "a", 3)


def make_tail(source):
    """Makes the region long enough that the search ranks its hypotheses."""
    layers = Layers([])
    for i in range(2):
        layers += make_conv(source, f"c{i}", 4 + i) + make_layer("Elu", f"c{i}", to=f"e{i}")
        source = f"e{i}"
    return layers + make_conv(source, "y", 6)


def build_model(layers, opset=19, outputs=("y",)):
    weights = {name: np.array(array, order="C") for name, array in layers.weights.items()}
    return make_model(layers.nodes, FEED, weights, opset=opset, outputs=list(outputs))


def surround(layers):
    return build_model(make_head() + layers + make_tail("t"))


def make_dump(model, target, view):
    tensors = run_ort(target, FEED, all_tensors=True)
    if view == "outputs":
        return {output.name: tensors[output.name] for output in model.graph.output}
    return {node.output[0]: tensors[node.output[0]] for node in model.graph.node}


def assert_fault_model_predicts(target):
    expected = run_ort(target, OTHER_FEED)
    for name, actual in run_ort("fault.onnx", OTHER_FEED).items():
        np.testing.assert_allclose(actual, expected[name], rtol=1e-3, atol=1e-3)


def make_grid_sample(**attributes):
    return make_layer("GridSample", "a", np.tanh(make_noise(1, 12, 12, 2)), **attributes)


def make_instance_norm(epsilon):
    return make_layer("InstanceNormalization", make_noise(4) + 2, make_noise(4), epsilon=epsilon)


def make_pool(op_type):
    return make_layer(op_type, kernel_shape=[3, 3], pads=[1] * 4, ceil_mode=0, dilations=[1, 1])


def make_slice(start):
    bounds = map(make_int64, (start, 12, 2, 3))
    return make_layer("Add", "a", "h", to="s") + make_layer("Slice", "s", *bounds)


def make_batch_norm(source, to, order=(0, 1, 2, 3)):
    parameters = [np.abs(make_noise(4, seed=seed)) + 0.5 for seed in order]
    return make_layer("BatchNormalization", source, *parameters, to=to)


def make_gated(op_type):
    reduction = make_layer(op_type, axes=[1], to="g")
    return reduction + make_layer("Mul", "a", "g")


# name: (kind, expected text, the model's layers, the target's layers)
EDITS = {
    "enum": (
        "node.attribute",
        "padding_mode='border' where the model says 'zeros'",
        make_grid_sample(),
        make_grid_sample(padding_mode="border"),
    ),
    "enum-default": (
        "node.attribute",
        "mode='linear' where the model says 'nearest'",
        make_grid_sample(mode="nearest"),
        make_grid_sample(),
    ),
    "flag": (
        "node.attribute",
        "align_corners=1 where the model says 0",
        make_grid_sample(),
        make_grid_sample(align_corners=1),
    ),
    "epsilon": (
        "node.attribute",
        "epsilon=0.37 (fitted) where the model says 1e-05",
        make_instance_norm(1e-5),
        make_instance_norm(0.37),
    ),
    "int-constant": (
        "node.attribute",
        "operand 1 is [1] where the model says [0]",
        make_slice(0),
        make_slice(1),
    ),
    "arithmetic": (
        "node.operator",
        "computes Max where the model says Add",
        make_layer("Add", "a", "h"),
        make_layer("Max", "a", "h"),
    ),
    "unary": (
        "node.operator",
        "computes Cos where the model says Sin",
        make_layer("Sin"),
        make_layer("Cos"),
    ),
    "pool": (
        "node.operator",
        "computes AveragePool where the model says MaxPool",
        make_pool("MaxPool"),
        make_pool("AveragePool"),
    ),
    "skipped": (
        "node.operator",
        "skips the Mul, and outputs its operand 1",
        make_layer("Mul", "h", "a"),
        make_layer("Identity", "a"),
    ),
    "rewired": (
        "node.operand",
        "reads 'b' as operand 1 where the model says 'h'",
        make_layer("Mul", "a", "h"),
        make_layer("Mul", "a", "b"),
    ),
    "transposed": (
        "node.operand",
        "operand 1 transposed, with the axes 2 and 3",
        make_layer("Mul", "a", "h"),
        make_layer("Transpose", "h", perm=[0, 1, 3, 2], to="p") + make_layer("Mul", "a", "p"),
    ),
    "exchanged": (
        "node.operand",
        "exchanges the operands 3 and 4",
        make_batch_norm("a", "t"),
        make_batch_norm("a", "t", (0, 1, 3, 2)),
    ),
    "late-addend": (
        "node.operand",
        "adds the residual operand 'h' after the Relu",
        make_layer("Add", "a", "h", to="s") + make_layer("Relu", "s"),
        make_layer("Add", "a", "h", to="s")
        + make_layer("Relu", "a", to="r")
        + make_layer("Add", "r", "h"),
    ),
}


@pytest.mark.parametrize("view", ["layers", "outputs"])
@pytest.mark.parametrize("name", EDITS)
def test_edit_is_proven(name, view):
    kind, expected_text, correct, faulty = EDITS[name]
    model, target = surround(correct), surround(faulty)
    dump = make_dump(model, target, view)
    report = run_compare(model, FEED, dump, "--save-fault-model", "fault.onnx")
    (finding,) = report["findings"]
    assert (finding["cause"]["kind"], finding["cause"]["proven"]) == (kind, True), finding
    assert finding["culprit"]["output"] == "t"
    assert expected_text in finding["cause"]["detail"]
    assert finding["repeated_nodes"] == []
    assert_fault_model_predicts(target)


def test_other_reduction_is_emitted_in_the_opset_of_the_model():
    """At opset 13, the axes are an attribute of ReduceMean but an input of ReduceSum."""
    summed = make_layer("ReduceSum", "a", make_int64(1), to="g") + make_layer("Mul", "a", "g")
    model = build_model(make_head() + make_gated("ReduceMax") + make_tail("t"), 13)
    target = build_model(make_head() + summed + make_tail("t"), 13)
    dump = make_dump(model, target, "layers")
    report = run_compare(model, FEED, dump, "--save-fault-model", "fault.onnx")
    assert "computes ReduceSum where the model says ReduceMax" in report["cause"]["detail"]
    assert_fault_model_predicts(target)


def test_operand_is_rewired_to_a_tensor_that_is_not_dumped():
    model, target = surround(make_layer("Add", "a", "b")), surround(make_layer("Add", "a", "h0"))
    dump = make_dump(model, target, "layers")
    del dump["h0"]
    cause = run_compare(model, FEED, dump)["cause"]
    assert cause["proven"]
    assert "reads 'h0' as operand 1" in cause["detail"]


def test_rewired_operand_holds_on_every_sample(tmp_path):
    model, target = surround(make_layer("Add", "a", "h")), surround(make_layer("Add", "a", "b"))
    onnx.save(model, "model.onnx")
    for directory in ("inputs", "dumps"):
        (tmp_path / directory).mkdir()
    for i, feed in enumerate((FEED, OTHER_FEED)):
        np.save(f"inputs/{i}.npy", feed["x"])
        np.savez(f"dumps/{i}.npz", **run_ort(target, feed, all_tensors=True))
    process = run_cli("compare", "model.onnx", "--input", "inputs", "--against", "dumps", status=1)
    assert "Proven: the target reads 'b' as operand 1" in process.stdout


def test_gate_order_is_proven():
    def build_lstm(order):
        def reorder(weights):
            blocks = weights.reshape(1, -1, 4, 5, *weights.shape[2:])
            return blocks[:, :, order].reshape(weights.shape)

        weights = [make_noise(1, 20, 12) / 3, make_noise(1, 20, 5) / 3, make_noise(1, 40)]
        layers = make_layer("Reshape", "x", make_int64(12, 3, 12), to="s")
        layers += make_layer("LSTM", "s", *map(reorder, weights), hidden_size=5, to="y")
        return build_model(layers)

    # In the order ifco, the gates i, o, f and c are the blocks 0, 3, 1 and 2.
    model, target = build_lstm([0, 1, 2, 3]), build_lstm([0, 3, 1, 2])
    dump = make_dump(model, target, "layers")
    report = run_compare(model, FEED, dump, "--save-fault-model", "fault.onnx")
    assert "in the order ifco where the model says iofc" in report["cause"]["detail"]
    assert_fault_model_predicts(target)


def test_edit_that_only_erases_the_signal_is_no_proof():
    """Floor maps every Sigmoid to 0, as an unwritten buffer would."""
    gate = make_layer("Sigmoid", to="g") + make_layer("Sqrt", "g", to="r")
    model = build_model(make_head() + gate + make_layer("Add", "r", "h", to="y"))
    dump = run_ort(model, FEED, all_tensors=True)
    dump = {"a": dump["a"], "h": dump["h"], "y": dump["h"].copy()}
    cause = run_compare(model, FEED, dump)["cause"]
    explanations = [cause, *cause["alternatives"]] if cause["proven"] else []
    assert not [other for other in explanations if "computes Floor" in other["detail"]]
    assert "skips the Add" in cause["detail"]


def test_two_edits_of_one_node_are_no_proof():
    model = surround(make_grid_sample())
    target = surround(make_grid_sample(align_corners=1, mode="bicubic"))
    cause = run_compare(model, FEED, make_dump(model, target, "layers"))["cause"]
    assert not cause["proven"]
    assert "node.attribute" in {other["kind"] for other in cause["near_misses"]}


def test_truncated_resize_coordinate_is_proven():
    def resize_last_axis(x):
        coordinates = (np.arange(2 * x.shape[-1]) + 0.5) / 2 - 0.5
        first = np.trunc(coordinates).astype(int)
        fraction = np.float32(coordinates - np.floor(coordinates))
        second = np.minimum(first + 1, x.shape[-1] - 1)
        return x[..., first] * (1 - fraction) + x[..., second] * fraction

    def resize(x):
        return resize_last_axis(resize_last_axis(x).swapaxes(2, 3)).swapaxes(2, 3).copy()

    model = build_model(make_resize(2, source="x", to="y"))
    report = run_compare(model, FEED, {"y": resize(FEED["x"])}, "--save-fault-model", "fault.onnx")
    assert (report["cause"]["kind"], report["cause"]["proven"]) == ("resize.coordinates", True)
    assert "truncates" in report["cause"]["detail"]
    predicted = run_ort("fault.onnx", OTHER_FEED)["y"]
    np.testing.assert_allclose(predicted, resize(OTHER_FEED["x"]), atol=1e-5)


def build_chain(make_block, count=4, opset=19):
    """Block i computes "t{i}" from "c{i}"."""
    layers = make_conv("x", "c0", 1, (4, 3, 3, 3))
    for i in range(count):
        layers += make_block(i, f"c{i}", f"t{i}")
        layers += make_conv(f"t{i}", f"c{i + 1}" if i + 1 < count else "y", 10 + i, (4, 4, 1, 1))
    return build_model(layers, opset)


def make_leaky_block(get_alpha):
    return lambda i, source, to: make_layer("LeakyRelu", source, alpha=get_alpha(i), to=to)


def make_pool_block(op_type):
    return lambda _, source, to: make_layer(
        op_type, source, kernel_shape=[2, 2], pads=[0, 0, 1, 1], to=to
    )


def make_padded_block(is_faulty):
    """The blocks 1 and 3 have a stride, and only they are faulty."""

    def make_block(i, source, to):
        pads = [0, 0, 2, 2] if is_faulty and i % 2 else [1] * 4
        return make_conv(source, to, 20 + i, pads=pads, strides=[1 + i % 2] * 2)

    return make_block


def make_resize_block(rule):
    return lambda i, source, to: make_resize(1.5 if i % 2 else 0.75, "linear", rule, source, to=to)


ALL_BLOCKS = ["t0", "t1", "t2", "t3"]
# name: (kind, faulty nodes, the model's blocks, the target's blocks)
REPEATED_FAULTS = {
    "catalog": (
        "resize.coordinates",
        ALL_BLOCKS,
        make_resize_block("half_pixel"),
        make_resize_block("align_corners"),
    ),
    "shared-attribute": (
        "conv.padding",
        ["t1", "t3"],
        make_padded_block(False),
        make_padded_block(True),
    ),
    "fitted": (
        "activation.parameter",
        ALL_BLOCKS,
        make_leaky_block(lambda _: 0.3),
        make_leaky_block(lambda _: 0.47),
    ),
    "all-but-one": (
        "activation.parameter",
        ["t0", "t2", "t3"],
        make_leaky_block(lambda _: 0.3),
        make_leaky_block(lambda i: 0.3 if i == 1 else 0.01),
    ),
    "edit": (
        "node.operator",
        ALL_BLOCKS,
        make_pool_block("MaxPool"),
        make_pool_block("AveragePool"),
    ),
}


@pytest.mark.parametrize("name", REPEATED_FAULTS)
def test_repeated_fault_is_proven_from_outputs(name):
    kind, nodes, correct, faulty = REPEATED_FAULTS[name]
    model, target = build_chain(correct), build_chain(faulty)
    dump = make_dump(model, target, "outputs")
    (finding,) = run_compare(model, FEED, dump, "--save-fault-model", "fault.onnx")["findings"]
    assert (finding["cause"]["kind"], finding["cause"]["proven"]) == (kind, True), finding
    assert finding["repeated_nodes"] == nodes
    assert finding["culprit"]["output"] == nodes[0]
    assert_fault_model_predicts(target)


def test_different_faults_at_each_node_are_no_repeated_fault():
    model = build_chain(make_leaky_block(lambda _: 0.3))
    target = build_chain(make_leaky_block(lambda i: 0.4 + 0.05 * i))
    (finding,) = run_compare(model, FEED, make_dump(model, target, "outputs"))["findings"]
    assert not finding["cause"]["proven"]
    assert finding["repeated_nodes"] == []
    assert "likewise at" in finding["cause"]["near_misses"][0]["detail"]


@pytest.mark.parametrize(
    ("faulty_blocks", "expected"),
    [({0, 1, 3}, [["t0", "t1", "t3"]]), ({0, 3}, [[], []])],
    ids=["three-merge", "two-stay-separate"],
)
def test_findings_of_layers_with_one_cause_merge(faulty_blocks, expected):
    model = build_chain(make_leaky_block(lambda _: 0.3))
    target = build_chain(make_leaky_block(lambda i: 0.01 if i in faulty_blocks else 0.3))
    dump = make_dump(model, target, "layers")
    report = run_compare(model, FEED, dump, "--save-fault-model", "fault.onnx")
    assert [finding["repeated_nodes"] for finding in report["findings"]] == expected
    diverging = {layer["output"] for layer in report["layers"] if layer["state"] == "diverges"}
    assert diverging == {f"t{i}" for i in faulty_blocks}
    assert_fault_model_predicts(target)


@pytest.mark.parametrize("view", ["layers", "outputs"])
def test_fix_covers_every_node_of_a_repeated_fault(view):
    def make_block(rule):
        return lambda _, source, to: make_resize(2, "linear", rule, source, to=to)

    model, target = (build_chain(make_block(rule), 3) for rule in ("half_pixel", "asymmetric"))
    run_compare(model, FEED, make_dump(model, target, view))
    arguments = "model.onnx", "--input", "input0.npy", "--against", "dump.npz"
    text = run_cli("compare", *arguments, "--json", "report.json", status=1).stdout
    assert "repeated at 3 nodes: t0_node, t1_node, t2_node." in text
    run_cli("convert", "model.onnx", "--fix", "report.json", "-o", "fixed.onnx")
    assert "Resize" not in {node.op_type for node in onnx.load("fixed.onnx").graph.node}
    np.testing.assert_allclose(
        run_ort("fixed.onnx", FEED)["y"], run_ort(model, FEED)["y"], atol=1e-4
    )

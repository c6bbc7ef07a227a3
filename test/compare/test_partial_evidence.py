"""Tests sound targets whose number formats show in few layers, and faults of the same size."""

import itertools

import numpy as np
import pytest

from support import make_model, make_node, make_noise, round_to_float16, run_compare


def make_dense_network(widths, seed=0, row_count=32):
    """Returns the model, its input and its weights. Layer i computes r{i} from widths[i] terms."""
    weights = {
        f"w{i}": make_noise(rows, columns, seed=seed + i) * np.float32((2 / rows) ** 0.5)
        for i, (rows, columns) in enumerate(itertools.pairwise(widths))
    }
    feed = {"x": make_noise(row_count, widths[0], seed=seed + 100)}
    nodes, source = [], "x"
    for i in range(len(weights)):
        output = "y" if i == len(weights) - 1 else f"r{i}"
        nodes += [
            make_node("MatMul", [source, f"w{i}"], f"m{i}"),
            make_node("Relu", f"m{i}", output),
        ]
        source = output
    return make_model(nodes, feed, weights), feed, weights


def run_dense_target(feed, weights, multiply):
    """`multiply` takes a layer's index, its input and its weights."""
    dump, tensor = {}, feed["x"]
    for i, matrix in enumerate(weights.values()):
        tensor = np.maximum(np.float32(multiply(i, tensor, matrix)), 0)
        dump["y" if i == len(weights) - 1 else f"r{i}"] = tensor
    return dump


def truncate_to_tf32(tensor):
    return (tensor.view(np.uint32) & np.uint32(0xFFFFE000)).view(np.float32)


def round_to_8_bits(matrix, group_size):
    groups = matrix.reshape(-1, group_size, matrix.shape[1])
    scale = np.abs(groups).max(1, keepdims=True) / 127
    return np.float32(np.round(groups / scale) * scale).reshape(matrix.shape)


def add_relative_noise(tensor, size):
    return tensor + size * tensor.std() * make_noise(*tensor.shape, seed=77)


@pytest.mark.parametrize("seed", range(4))
def test_float16_accumulation_in_one_long_sum_is_no_fault(seed):
    def multiply(_, tensor, matrix):
        total = 0
        for column, row in zip(round_to_float16(tensor).T, round_to_float16(matrix), strict=True):
            total = round_to_float16(total + np.outer(column, row))
        return total

    model, feed, weights = make_dense_network([8, 8, 8, 400, 16], seed)
    dump = run_dense_target(feed, weights, multiply)
    report = run_compare(model, feed, dump)
    assert report["verdict"] in ("noise", "inconclusive")
    assert run_compare(model, feed, dump, "--precision", "fp16,narrow-sums")["verdict"] == "noise"


def test_exact_long_sums_refute_float16_accumulation():
    def multiply(index, tensor, matrix):
        product = round_to_float16(tensor) @ round_to_float16(matrix)
        return round_to_float16(add_relative_noise(product, 3e-3 * (index == 2)))

    model, feed, weights = make_dense_network([256, 256, 256, 256, 16])
    report = run_compare(model, feed, run_dense_target(feed, weights, multiply))
    assert (report["verdict"], report["culprit"]["output"]) == ("diverged", "m2")


def test_some_layers_may_have_scales_for_groups():
    def multiply(index, tensor, matrix):
        return tensor @ round_to_8_bits(matrix, 16 if index % 2 else len(matrix))

    model, feed, weights = make_dense_network([64] * 5)
    report = run_compare(model, feed, run_dense_target(feed, weights, multiply))
    assert (report["verdict"], report["findings"]) == ("inconclusive", [])


def test_exact_layers_refute_the_rule_of_one_layer():
    def multiply(index, tensor, matrix):
        product = tensor @ (round_to_8_bits(matrix, len(matrix)) if index == 0 else matrix)
        return add_relative_noise(product, 5e-3 * (index == 2))

    model, feed, weights = make_dense_network([64] * 5)
    report = run_compare(model, feed, run_dense_target(feed, weights, multiply))
    assert (report["verdict"], report["culprit"]["output"]) == ("diverged", "m2")


@pytest.mark.parametrize("convert", [round_to_float16, truncate_to_tf32])
def test_products_of_activations_may_have_rounded_operands(convert):
    feed = {"x": make_noise(48, 48)}
    weights = {f"w{i}": make_noise(48, 48, seed=i + 1) / 7 for i in range(4)}
    weights |= {f"s{i}": make_noise(48, 48, seed=i + 10) / 7 for i in range(2)}
    nodes, dump, source = [], dict(feed), "x"
    for i in range(2):
        output = "y" if i == 1 else f"t{i}"
        for name, left, right in [
            (f"q{i}", source, f"w{2 * i}"),
            (f"k{i}", source, f"w{2 * i + 1}"),
            (f"a{i}", f"q{i}", f"k{i}"),
        ]:
            nodes.append(make_node("MatMul", [left, right], name))
            dump[name] = convert(dump[left]) @ convert((dump | weights)[right])
        nodes += [
            make_node("MatMul", [source, f"s{i}"], f"b{i}"),
            make_node("Add", [f"b{i}", f"a{i}"], f"c{i}"),
            make_node("Tanh", f"c{i}", output),
        ]
        dump[f"c{i}"] = convert(dump[source]) @ convert(weights[f"s{i}"]) + dump[f"a{i}"]
        dump[output], source = np.tanh(dump[f"c{i}"]), output
    report = run_compare(make_model(nodes, feed, weights), feed, dump)
    assert report["verdict"] in ("noise", "inconclusive")
    assert report["findings"] == []


@pytest.mark.parametrize("seed", [0, 11])
def test_truncated_operands_are_no_fault_in_outputs(seed):
    model, feed, weights = make_dense_network([64, 64, 64, 64, 10], seed, row_count=1)
    dump = run_dense_target(
        feed, weights, lambda _, tensor, matrix: truncate_to_tf32(tensor) @ truncate_to_tf32(matrix)
    )
    report = run_compare(model, feed, {"y": dump["y"]})
    assert report["verdict"] in ("noise", "inconclusive")


@pytest.mark.parametrize("seed", range(3))
def test_rounded_weights_do_not_refute_saturation(seed):
    """The range cuts off the lowest values, and has unused levels above the largest one."""
    feed = {"x": make_noise(32, 64, seed=seed + 10)}
    weights = {f"w{i}": make_noise(64, 64, seed=i + 1) / 8 for i in range(6)}
    names = ["x", *(f"m{i}" for i in range(5)), "y"]
    nodes = [make_node("MatMul", [names[i], f"w{i}"], names[i + 1]) for i in range(6)]
    dump, tensor = {}, feed["x"]
    for name, matrix in zip(names[1:], weights.values(), strict=True):
        product = tensor @ round_to_8_bits(matrix, len(matrix))
        low, high = 0.8 * product.min(), 1.5 * product.max()
        scale = (high - low) / 65535
        dump[name] = tensor = np.float32(np.round(np.clip(product, low, high) / scale) * scale)
    report = run_compare(make_model(nodes, feed, weights), feed, dump)
    assert (report["verdict"], report["findings"]) == ("noise", [])


@pytest.mark.parametrize(
    ("permutation", "verdict"), [((0, 2, 1), "noise"), ((2, 0, 1), "diverged")]
)
def test_operand_of_a_transpose_may_be_a_requantized_copy(permutation, verdict):
    """The dump has the coarse copy that a Concat reads, but the Transpose read the original."""

    def quantize(tensor, scale):
        return np.float32(np.round(tensor / scale) * scale)

    feed = {"x": make_noise(12, 12, 12)}
    weights = {f"w{i}": make_noise(12, 12, seed=i + 1) / 4 for i in range(3)}
    names = ["x", "m0", "m1", "m2"]
    nodes = [make_node("MatMul", [names[i], f"w{i}"], names[i + 1]) for i in range(3)]
    nodes += [make_node("Sigmoid", "m2", "s"), make_node("Transpose", "s", "y", perm=[0, 2, 1])]
    dump, tensor = {}, feed["x"]
    for name, matrix in zip(names[1:], weights.values(), strict=True):
        dump[name] = tensor = quantize(tensor @ round_to_8_bits(matrix, 12), 0.04)
    original = quantize(1 / (1 + np.exp(-tensor)), 1 / 255)
    dump |= {"s": quantize(original, 0.05), "y": original.transpose(permutation)}
    assert run_compare(make_model(nodes, feed, weights), feed, dump)["verdict"] == verdict

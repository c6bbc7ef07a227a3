"""Tests unnamed dumps in which a faulty layer's consumers stay within the pairing tolerance."""

import numpy as np
import pytest

from support import get_exit_status, make_model, make_node, make_noise, run_compare, run_ort

FEED = {"x": make_noise(1, 8, 16, 16)}


def make_kernel(seed):
    return make_noise(8, 8, 3, 3, seed=seed) * np.float32(0.13)


def make_residual_model(branch_scales=(0.1,) * 4, flipped_block=None):
    """Each block computes x + scale * Conv(Relu(x))."""
    nodes, weights, source = [], {}, "x"
    for i, scale in enumerate(branch_scales):
        weights[f"scale{i}"] = np.float32(scale)
        kernel = make_kernel(i)
        weights[f"w{i}"] = kernel[..., ::-1, ::-1] if i == flipped_block else kernel
        nodes += [
            make_node("Relu", source, f"relu{i}"),
            make_node("Conv", f"relu{i} w{i}", f"conv{i}", pads=[1] * 4),
            make_node("Mul", f"conv{i} scale{i}", f"branch{i}"),
            make_node("Add", f"{source} branch{i}", f"sum{i}"),
        ]
        source = f"sum{i}"
    weights["head"] = make_noise(6, 8, 1, 1)
    return make_model([*nodes, make_node("Conv", f"{source} head", "y")], FEED, weights)


def make_dead_channel_model(zeroes_channel=False):
    """The Relu discards channel 7 of `conv1`, whose bias is far below zero."""
    weights = {f"w{i}": make_kernel(i) for i in range(3)}
    weights["bias"] = np.float32([0] * 7 + [-2.5])
    if zeroes_channel:
        weights["w1"][7] = weights["bias"][7] = 0
    nodes = [
        make_node("Conv", "x w0", "conv0", pads=[1] * 4),
        make_node("Conv", "conv0 w1 bias", "conv1", pads=[1] * 4),
        make_node("Relu", "conv1", "relu1"),
        make_node("Conv", "relu1 w2", "y"),
    ]
    return make_model(nodes, FEED, weights)


def quantize_to_integers(tensor):
    return np.rint(tensor / np.abs(tensor).max() * 127).astype(np.int8)


def round_to_8_bits(tensor):
    return quantize_to_integers(tensor) * (np.abs(tensor).max() / 127)


def compare_unnamed(model, tensors, convert):
    dump = {f"t{i:03}": convert(tensor) for i, tensor in enumerate(tensors)}
    return run_compare(model, FEED, dump, "--budget", "0")


def list_diverged_outputs(report):
    return [layer["output"] for layer in report["layers"] if layer["state"] == "diverges"]


@pytest.mark.parametrize("branch_scale", [0.05, 0.1])
@pytest.mark.parametrize("flipped_block", [2, 3])
@pytest.mark.parametrize(
    ("convert", "faulty_stem"), [(quantize_to_integers, "branch"), (round_to_8_bits, "conv")]
)
def test_fault_in_small_residual_branch_is_found(convert, faulty_stem, flipped_block, branch_scale):
    """The raw integers of `conv` and `branch` are equal, so they are tested as one layer."""
    target = make_residual_model([branch_scale] * 4, flipped_block)
    tensors = run_ort(target, FEED, all_tensors=True)
    report = compare_unnamed(make_residual_model([branch_scale] * 4), tensors.values(), convert)
    assert get_exit_status(report) == 1
    assert list_diverged_outputs(report) == [f"{faulty_stem}{flipped_block}"]


def test_fault_that_the_activation_discards_is_found():
    tensors = run_ort(make_dead_channel_model(zeroes_channel=True), FEED, all_tensors=True)
    del tensors["relu1"]
    report = compare_unnamed(make_dead_channel_model(), tensors.values(), round_to_8_bits)
    assert list_diverged_outputs(report) == ["conv1"]


def test_wrong_negative_values_before_a_relu_are_found():
    model = make_dead_channel_model()
    tensors = run_ort(model, FEED, all_tensors=True)
    tensors["conv1"] = np.maximum(tensors["conv1"], tensors["conv1"] / 2)
    del tensors["relu1"]
    assert list_diverged_outputs(compare_unnamed(model, tensors.values(), round_to_8_bits)) == [
        "conv1"
    ]


def test_similar_tensors_after_the_fault_are_not_exchanged():
    scales = [0.5, 0.5, 0.5, 0.1] + [0.02] * 8
    tensors = run_ort(make_residual_model(scales, flipped_block=3), FEED, all_tensors=True)
    report = compare_unnamed(make_residual_model(scales), tensors.values(), round_to_8_bits)
    expected_pairs = {f"t{i:03}": name for i, name in enumerate(tensors)}
    assert {layer["dump_name"]: layer["output"] for layer in report["layers"]} == expected_pairs
    assert list_diverged_outputs(report) == ["conv3"]


@pytest.mark.parametrize("convert", [quantize_to_integers, round_to_8_bits])
def test_extra_tensors_of_a_sound_dump_cause_only_a_warning(convert):
    model = make_residual_model()
    tensors = run_ort(model, FEED, all_tensors=True)
    extra_tensors = [
        np.pad(tensors["relu1"], [(0, 0), (0, 0), (1, 1), (1, 1)]),
        tensors["relu2"].transpose(0, 1, 3, 2),
        round_to_8_bits(tensors["sum1"] * np.float32(1.002)),
        make_noise(1, 8, 16, 16, seed=9),
    ]
    layers = [tensor for name, tensor in tensors.items() if not name.startswith(("conv", "branch"))]
    report = compare_unnamed(model, layers + extra_tensors, convert)
    assert get_exit_status(report) == 0
    assert any("paired with nothing" in warning for warning in report["warnings"])


def test_tensor_after_a_fault_is_not_paired_with_the_similar_input():
    tensors = run_ort(make_residual_model([0.14] * 4, flipped_block=0), FEED, all_tensors=True)
    report = compare_unnamed(make_residual_model([0.14] * 4), tensors.values(), round_to_8_bits)
    assert list_diverged_outputs(report) == ["conv0"]


def test_requantized_copy_is_not_paired_with_the_similar_input():
    model = make_residual_model()
    tensors = run_ort(model, FEED, all_tensors=True)
    report = compare_unnamed(model, [*tensors.values(), round_to_8_bits(tensors["sum0"])], np.copy)
    assert get_exit_status(report) == 0

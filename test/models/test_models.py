"""Compares full models with ONNX Runtime."""

import numpy as np
import onnx
import pytest

import drill
import zoo
from support import (
    CASES,
    assert_all_close,
    assert_close,
    get_relative_error,
    load_tensors,
    run_compare,
    run_nnparity,
    run_ort,
    save_model,
)

parametrize_cases = pytest.mark.parametrize(
    "path", sorted(CASES.glob("*.onnx")), ids=lambda p: p.stem
)


def load_image_feed(path, batch=1):
    """Loads a synthetic scene at the model's input size."""
    (source,) = onnx.load(path, load_external_data=False).graph.input
    shape = [dim.dim_value or batch for dim in source.type.tensor_type.shape.dim]
    return {source.name: drill.load_input_image(path, shape, np.random.default_rng(0))}


@parametrize_cases
@pytest.mark.parametrize("tier", [[], ["--exact"]], ids=["fast", "exact"])
def test_case_matches_onnx_runtime(path, tier):
    feed = load_image_feed(path, batch=2)
    assert_all_close(run_nnparity(path, feed, *tier), run_ort(path, feed))


@parametrize_cases
def test_every_layer_of_a_case_matches_onnx_runtime(path):
    feed = load_image_feed(path)
    expected = run_ort(path, feed, all_tensors=True)
    outputs = run_nnparity(path, feed, "--dump", "all.npz")
    layers = load_tensors("all.npz")
    convolutions = {n.output[0] for n in onnx.load(path).graph.node if n.op_type == "Conv"}
    assert layers.keys() >= outputs.keys() | convolutions
    for name, layer in layers.items():
        assert_close(layer, expected[name], name)
    assert run_compare(path, feed, expected)["verdict"] == "match"


@pytest.mark.zoo
@pytest.mark.parametrize("name", zoo.list_model_names())
def test_zoo_model_matches_onnx_runtime(name, tmp_path, capsys):
    path = save_model(zoo.load_with_random_weights(name), tmp_path / f"{name}.onnx")
    try:
        feed = load_image_feed(path)
        expected = run_ort(path, feed)
        tiers = {"fast": run_nnparity(path, feed), "exact": run_nnparity(path, feed, "--exact")}
    finally:
        path.unlink()  # pytest keeps its temporary directories, and these files total 1 GB
    for tier, actual in tiers.items():
        max_error = max(get_relative_error(actual[output], expected[output]) for output in expected)
        with capsys.disabled():
            print(f"\n{name:18} {tier:5} relative error {max_error:.1e}", end=" ")
        assert_all_close(actual, expected)

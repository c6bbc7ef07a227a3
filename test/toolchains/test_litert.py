"""Tests the TFLite importer against LiteRT's reference kernels: `make test-litert`."""

import os
from pathlib import Path

import pytest

from litert import get_tolerance, measure_layers, run_litert
from support import load_tensors
from tflite_cases import CASES

pytestmark = pytest.mark.litert
DIRECTORY = os.environ.get("TFLITE_FILES")
FILES = sorted(Path(DIRECTORY).rglob("*.tflite")) if DIRECTORY else []


def assert_layers_match(path, tensors):
    layers = measure_layers(path, tensors)
    assert layers
    assert [layer for layer in layers if not layer.error <= get_tolerance(layer.dtype)] == []


@pytest.mark.parametrize("name", CASES)
def test_generated_file_matches_litert(name):
    Path("model.tflite").write_bytes(CASES[name].content)
    # The reference LRN omits the last channel of its window, unlike TensorFlow and the default.
    resolver = "BUILTIN_WITHOUT_DEFAULT_DELEGATES" if name == "lrn" else "BUILTIN_REF"
    tensors = run_litert("model.tflite", CASES[name].feed, resolver)
    assert tensors, "LiteRT cannot run the file"
    assert_layers_match("model.tflite", tensors)


@pytest.mark.filterwarnings("ignore:.*skipped layer")
@pytest.mark.parametrize("path", FILES, ids=lambda path: path.name)
def test_given_file_matches_litert(path):
    """The input is NAME.npz beside NAME.tflite if that exists, and otherwise noise."""
    feed = load_tensors(path.with_suffix(".npz")) if path.with_suffix(".npz").exists() else None
    tensors = run_litert(path, feed)
    if tensors is None:
        pytest.skip("LiteRT cannot run the file")
    assert_layers_match(path, tensors)

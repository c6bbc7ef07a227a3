"""Tests the layout pass on random graphs. NNPARITY_LAYOUT_SEEDS sets their number."""

import os

import onnx
import pytest

from axis_graphs import generate_graph, run_larger_batch
from layouts import list_graph_io, translate_layout
from support import load_tensors, run_nnparity, run_ort

SEEDS = range(int(os.environ.get("NNPARITY_LAYOUT_SEEDS", "60")))
TOLERANCES = {"absolute": 1e-5}  # for reordered sums of canceling terms near 1


def dump_all_layers(model, feed):
    return (
        feed | run_nnparity(model, feed, "--exact", "--dump", "all.npz") | load_tensors("all.npz")
    )


def verify_translation(model, layout, path, runs, source_layers):
    """`runs` has (feed, ONNX Runtime tensors) pairs. Return the translated runs and layers."""
    translated = translate_layout(model, layout, path)
    onnx.checker.check_model(path, full_check=True)
    translated_runs = []
    for feed, expected in runs:
        actual = run_ort(path, translated.translate_feed(feed), all_tensors=True)
        translated.assert_matches_source(actual, feed | expected, **TOLERANCES)
        translated_runs.append((translated.translate_feed(feed), actual))
    assert {value.name for value in list_graph_io(path)} <= translated.sources.keys()
    layers = dump_all_layers(path, translated_runs[0][0])
    translated.assert_matches_source(layers, source_layers, **TOLERANCES)
    return translated_runs, layers


@pytest.mark.parametrize("seed", SEEDS)
def test_translated_tensors_match_permuted_sources(seed):
    model, feed = generate_graph(seed)
    runs = [
        (feed, run_ort(model, feed, all_tensors=True)),
        *filter(None, [run_larger_batch(model, feed)]),
    ]
    layers = dump_all_layers(model, feed)
    verify_translation(model, "nchw", "stripped.onnx", runs, layers)
    nhwc_results = verify_translation(model, "nhwc", "there.onnx", runs, layers)
    verify_translation("there.onnx", "nchw", "back.onnx", *nhwc_results)
    assert list_graph_io("back.onnx") == list_graph_io("model.onnx")

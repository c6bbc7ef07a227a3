"""Tests NCHW to NHWC round trips of full models: `make test-zoo` and `make test-models`."""

import onnx
import pytest

import zoo
from layouts import list_graph_io, translate_layout
from support import ROOT, assert_all_close, get_relative_error, run_nnparity, run_ort, save_model
from test_models import load_image_feed, parametrize_cases
from test_public_models import MANIFEST, MODELS, make_feed

WITHOUT_TRANSPOSES = (
    "resa",
    "unpool",
    "resnet50",
    "mobilenet",
    "efficientnet",
    "deeplab",
    "convnext",
)


@pytest.fixture
def print_result(capsys, tmp_path):
    def print_uncaptured(text):
        with capsys.disabled():
            print(f"\n{text}", end=" ")

    yield print_uncaptured
    for file in tmp_path.iterdir():
        file.unlink()  # pytest keeps its temporary directories, and these files are large


def check_round_trip(path, feed):
    source_outputs = run_ort(path, feed)
    nhwc = translate_layout(path, "nhwc")
    nchw = translate_layout(nhwc.path, "nchw")
    errors = []
    nhwc_outputs = {name: nhwc.transpose_source(name, source_outputs) for name in source_outputs}
    for translation, inputs, expected in (
        (nhwc, nhwc.translate_feed(feed), nhwc_outputs),
        (nchw, feed, source_outputs),
    ):
        onnx.checker.check_model(translation.path)
        actual = run_ort(translation.path, inputs)
        assert_all_close(actual, expected)
        errors.append(
            max(get_relative_error(actual[name], expected[name]) for name in source_outputs)
        )
    nhwc.assert_matches_source(
        run_nnparity(nhwc.path, nhwc.translate_feed(feed)), run_nnparity(path, feed)
    )
    assert list_graph_io(nchw.path) == list_graph_io(path)
    before = sum(n.op_type == "Transpose" for n in onnx.load(path).graph.node)
    counts = before, nhwc.count_nodes("Transpose"), nchw.count_nodes("Transpose")
    if path.stem.startswith(WITHOUT_TRANSPOSES):
        assert counts[1] == 0
    if path.stem.startswith("squeeze_heads"):
        assert counts[1] <= 1
    return f"{path.stem:28} Transposes {counts}, errors {errors[0]:.1e} and {errors[1]:.1e}"


@parametrize_cases
def test_case_model_layout_round_trip(path):
    check_round_trip(path, load_image_feed(path, batch=2))


@pytest.mark.zoo
@pytest.mark.parametrize("name", zoo.list_model_names())
def test_zoo_model_layout_round_trip(name, tmp_path, print_result):
    path = save_model(zoo.load_with_random_weights(name), tmp_path / f"{name}.onnx")
    print_result(check_round_trip(path, load_image_feed(path)))


@pytest.mark.models
@pytest.mark.parametrize("file", MANIFEST)
def test_manifest_model_layout_round_trip(file, print_result):
    path = ROOT / MODELS / file
    print_result(check_round_trip(path, make_feed(onnx.load(path), MANIFEST[file])))

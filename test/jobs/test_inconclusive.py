"""Tests the inconclusive verdict and the numerics options in every job, report and client."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import nnparity
from pages import read_page_data
from support import (
    get_error_message,
    make_model,
    make_node,
    make_noise,
    run_cli,
    run_compare,
    run_ort,
    save_inputs,
    save_model,
    save_tensors,
)

pytestmark = pytest.mark.filterwarnings("ignore::nnparity.ParityWarning")

NODES = [make_node("Conv", "x w", "c"), make_node("Relu", "c", "y")]
X = make_noise(1, 3, 16, 16)
WEIGHTS = {"w": make_noise(4, 3, 3, 3)}
MODEL = make_model(NODES, {"x": X}, WEIGHTS)
LAYERS = run_ort(MODEL, {"x": X}, all_tensors=True)
PARTIAL = {"c": LAYERS["c"]}
# Rounding to 11 significant bits gives an SQNR of about 74 dB.
HALF = {"y": LAYERS["y"].astype(np.float16)}


def prepare_arguments(dump):
    return [save_model(MODEL), *save_inputs({"x": X}), "--against", save_tensors(dump, "dump.npz")]


@pytest.fixture(params=["local", "distributed"])
def cluster_options(request):
    with ThreadPoolExecutor(1) as executor:
        yield {"executor": executor} if request.param == "distributed" else {}


def test_status_3_writes_every_report():
    reports = ["--json", "report.json", "--html", "report.html", "--junit", "report.xml"]
    text = run_cli("compare", *prepare_arguments(PARTIAL), *reports, status=3).stdout
    report = json.loads(Path("report.json").read_text())
    reason = report["inconclusive_reason"]
    assert (report["schema"], report["verdict"], report["findings"]) == (1, "inconclusive", [])
    assert "'y'" in reason
    assert [(o["name"], o["state"]) for o in report["outputs"]] == [("y", "missing")]
    assert text.startswith(f"INCONCLUSIVE: {reason}.\n")
    assert read_page_data(Path("report.html"))["inconclusive_reason"] == reason
    (failure,) = ElementTree.parse("report.xml").iter("failure")
    assert failure.get("type") == "inconclusive"
    assert reason in failure.text


def test_allow_missing_outputs_accepts_no_fault():
    report = run_compare(MODEL, {"x": X}, PARTIAL, "--allow-missing-outputs")
    assert (report["verdict"], report["inconclusive_reason"]) == ("match", None)
    report = run_compare(MODEL, {"x": X}, {"c": -LAYERS["c"]}, "--allow-missing-outputs")
    assert report["verdict"] == "diverged"


@pytest.mark.parametrize(("bound", "verdict"), [("60", "noise"), ("90dB", "diverged")])
def test_min_sqnr_bounds_correct_rounding(bound, verdict):
    report = run_compare(MODEL, {"x": X}, HALF, "--min-sqnr", bound, "--budget", "0")
    assert report["verdict"] == verdict
    assert 60 < report["outputs"][0]["sqnr_db"] < 90


@pytest.mark.parametrize("bound", ["0", "-3", "nan", "inf", "30%", "dB"])
def test_invalid_min_sqnr_is_rejected(bound):
    message = get_error_message("compare", *prepare_arguments(LAYERS), f"--min-sqnr={bound}")
    assert "--min-sqnr expects a positive number" in message


def test_python_options_reach_the_library(cluster_options):
    def compare(dump, **options):
        return nnparity.compare(MODEL, [X, X], [dump, dump], **options, **cluster_options)

    report = compare(PARTIAL)
    assert (report.verdict, report.ok) == ("inconclusive", False)
    assert (report.outputs[0].state, report.minor_findings) == ("missing", [])
    assert compare(PARTIAL, allow_missing_outputs=True).ok
    assert compare(HALF, min_sqnr=60).ok
    assert compare(HALF, min_sqnr=90).verdict == "diverged"


def test_invalid_python_options_are_rejected():
    with pytest.raises(nnparity.InvalidArgumentError, match="min_sqnr="):
        nnparity.compare(MODEL, X, LAYERS, min_sqnr=0)
    with pytest.raises(TypeError, match="precision="):
        nnparity.compare(MODEL, X, LAYERS, precision=8)


def test_assert_parity_fails_with_the_reason():
    with pytest.raises(nnparity.ParityError, match="INCONCLUSIVE") as failure:
        nnparity.assert_parity(MODEL, X, PARTIAL)
    assert failure.value.report.inconclusive_reason in str(failure.value)
    assert nnparity.assert_parity(MODEL, X, PARTIAL, allow_unchecked=True).ok
    assert nnparity.assert_parity(MODEL, X, PARTIAL, allow_missing_outputs=True).ok


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("value", [0, 1])
def test_constant_sample_is_accepted_among_real_ones(value, order, cluster_options):
    blank = np.full_like(X, value)
    inputs, dumps = [blank, X], [run_ort(MODEL, {"x": blank}, all_tensors=True), LAYERS]
    report = nnparity.assert_parity(MODEL, inputs[::order], dumps[::order], **cluster_options)
    assert [sample.verdict for sample in report.samples] == ["inconclusive", "match"][::order]


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    ("other", "verdict"), [(LAYERS, "inconclusive"), ({"y": -LAYERS["y"]}, "diverged")]
)
def test_sample_without_an_output(other, verdict, order, cluster_options):
    report = nnparity.compare(MODEL, [X, X], [PARTIAL, other][::order], **cluster_options)
    assert report.verdict == verdict
    assert (report.inconclusive_reason is None) == (verdict == "diverged")


@pytest.mark.parametrize(
    ("dumps", "verdict"), [((PARTIAL, LAYERS), "match"), ((LAYERS, PARTIAL), "inconclusive")]
)
def test_only_the_last_stage_needs_the_outputs(dumps, verdict):
    stages = dict(zip(("parsed", "device"), dumps, strict=True))
    report = nnparity.compare(MODEL, X, stages)
    assert (report.verdict, bool(report.unvouched)) == (verdict, verdict == "inconclusive")


def test_runner_that_omits_an_output_is_inconclusive():
    model = make_model(NODES, {"x": X}, WEIGHTS, outputs=["c", "y"])
    assert nnparity.compare(model, X, runner=lambda *_: PARTIAL).verdict == "inconclusive"
    assert nnparity.compare(model, X, runner=lambda *_: PARTIAL, allow_missing_outputs=True).ok


def test_runner_is_asked_for_layers_when_the_outputs_are_inconclusive():
    nodes = [NODES[0], make_node("Custom", "c", "y", domain="acme"), make_node("Neg", "x", "z")]
    model = make_model(nodes, {"x": X}, WEIGHTS, outputs=["y", "z"])
    tensors = LAYERS | {"z": -X}
    assert nnparity.compare(model, X, runner=lambda *_: tensors).verdict == "inconclusive"
    report = nnparity.compare(model, X, runner=lambda *_: tensors | {"c": abs(LAYERS["c"])})
    assert (report.culprit.output, report.runner.method) == ("c", "exposing")


def test_backend_is_not_inconclusive_for_outputs_without_a_kernel():
    nodes = [*NODES, make_node("Shape", "y", "shape"), make_node("Neg", "w", "constant")]
    model = make_model(nodes, {"x": X}, WEIGHTS, outputs=["y", "shape", "constant"])
    samples = [make_noise(*X.shape, seed=seed) for seed in range(8)]
    report = nnparity.compare(model, X, backend="int8", calib=samples)
    assert (report.verdict, report.inconclusive_reason) == ("noise", None)


def test_reduce_and_fix_do_not_claim_a_match():
    arguments = prepare_arguments(PARTIAL)
    assert "is inconclusive" in get_error_message("reduce", *arguments, "-o", "bug")
    run_cli("compare", *arguments, "--json", "report.json", status=3)
    message = get_error_message("convert", arguments[0], "--fix", "report.json", "-o", "out.onnx")
    assert "the comparison was inconclusive" in message


def test_reduce_applies_min_sqnr():
    arguments = [*prepare_arguments(HALF), "-o", "bug"]
    assert "no fault to reduce" in get_error_message("reduce", *arguments)
    run_cli("reduce", *arguments, "--min-sqnr", "90")
    assert nnparity.reduce(MODEL, X, HALF, min_sqnr=90).culprit

"""Tests redaction through the Python package and in worker results."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import nnparity
from small_net import X, make_correct_dump, make_network, make_samples


def save_page(report, **options):
    report.save("report.html", **options)
    return Path("report.html").read_text()


def test_notebook_and_a_saved_page_omit_the_input():
    report = nnparity.compare(
        make_network(), X, {"x": X[:, ::-1].copy()} | make_correct_dump(X[:, ::-1].copy())
    )
    heatmap = '"role": "culprit", "tensor": "x"'
    assert heatmap in save_page(report, include_input_data=True)
    assert heatmap not in save_page(report)
    assert heatmap.replace('"', "&quot;") not in report._repr_html_()
    with pytest.raises(nnparity.InvalidArgumentError, match="include_input_data"):
        report.save("report.html", data=False, include_input_data=True)


def test_redaction_marks_survive_worker_serialization():
    for directory in ("acme_inputs", "acme_dumps"):
        Path(directory).mkdir()
    for index, x in enumerate(make_samples(2)):
        np.save(f"acme_inputs/{index}.npy", x)
        Path(f"acme_dumps/{index}").mkdir()
        np.save(f"acme_dumps/{index}/conv.npy", np.full((1, 4, 8, 8), 7351.25, np.float32))
        Path(f"acme_dumps/{index}/notes.xyz").write_text("not an array")
    with ThreadPoolExecutor(1) as executor:
        report = nnparity.compare(make_network(), "acme_inputs", "acme_dumps", executor=executor)
    assert "the constant 7351.2" in report.cause.detail
    assert any("acme_dumps/0: skipped 1 file" in warning for warning in report.warnings)
    assert "the constant 7351.2" in save_page(report)
    assert "acme_" not in save_page(report)
    assert "7351" not in save_page(report, data=False)

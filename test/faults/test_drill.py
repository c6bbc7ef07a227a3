"""Runs a subset of the fault injection drill: all faults explained, no false positives."""

import numpy as np
import pytest

import drill
from support import CASES, CLI


@pytest.mark.parametrize(
    ("name", "style"),
    [
        ("resa_small_opset11", "nhwc"),
        ("squeeze_heads", "named"),
        ("squeeze_heads", "outputs"),
        ("upscale", "double"),
        ("upscale", "outputs"),
    ],
)
def test_injected_faults_are_explained(name, style, tmp_path):
    path = CASES / f"{name}.onnx"
    generator = drill.TrialGenerator(path, np.random.default_rng([0, drill.STYLES.index(style)]))
    fault_count = 0
    for trial in generator.generate_trials(style, per_fault=1):
        x = generator.feed[generator.input]
        report = drill.run_trial([str(CLI)], path, x, style, trial.dump, tmp_path / "trial")
        score = drill.score_trial(trial, report, style)
        context = (trial.faults, report.get("verdict"), drill.list_findings(report, style))
        assert (score["alarms"], score["misled"]) == (0, 0), context
        assert score["explained"] == score["faults"], context
        fault_count += score["faults"]
    assert fault_count >= 4

"""Compares random nodes with ONNX Runtime. NNPARITY_ROUNDS=N generates N times as many.

A node may differ only if `compare` reports a known ONNX Runtime deviation for it.
test_runtime_deviations.py tests the expected value of each deviation.
"""

import os
import random
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from onnxruntime.capi import onnxruntime_pybind11_state as ort_errors

from random_nodes import FAMILIES, generate_node
from support import assert_close, make_model, run_compare, run_nnparity, run_ort

ROUNDS = int(os.environ.get("NNPARITY_ROUNDS", "1"))
# The oldest and newest opsets of ONNX Runtime, and each opset that changes these operators.
OPSETS = [7, 9, 10, 11, 12, 13, 18, 19, 22, 25]
NODES_PER_MODEL = 20
ORT_ERRORS = (
    ort_errors.Fail,
    ort_errors.InvalidArgument,
    ort_errors.NotImplemented,
    ort_errors.RuntimeException,
)


def make_model_and_feed(cases):
    feed = {name: array for case in cases for name, array in case.feed.items()}
    weights = {name: array for case in cases for name, array in case.weights.items()}
    return make_model([case.node() for case in cases], feed, weights, opset=cases[0].opset), feed


def is_close(actual, expected):
    # nnparity runs float16 models in float32, so allow for ONNX Runtime's output rounding.
    is_float16 = expected.dtype == np.float16
    try:
        assert_close(
            actual.astype(np.float16) if is_float16 else actual,
            expected,
            relative=2e-3 if is_float16 else 1e-4,
        )
    except AssertionError:
        return False
    return True


def is_known_deviation(case, expected):
    findings = run_compare(*make_model_and_feed([case]), expected)["findings"]
    return any(finding["runtime_note"] for finding in findings)


def is_integer_interpolation(case):
    is_integer = case.feed[case.inputs[0]].dtype.kind in "iu"
    return is_integer and case.attributes.get("mode") in ("linear", "cubic")


def classify_rounding(case, actual):
    """ONNX Runtime truncates, so compare `actual` with its float result, within rounding."""
    float_case = replace(case, feed={name: x.astype(np.float32) for name, x in case.feed.items()})
    expected = run_ort(*make_model_and_feed([float_case]))
    limits = np.iinfo(actual.dtype)
    clipped = expected[case.name].clip(limits.min, limits.max)
    if actual.shape == clipped.shape and np.allclose(actual, clipped, rtol=0, atol=0.5 + 1e-4):
        return "agreed"
    return "deviation" if is_known_deviation(float_case, expected) else "wrong"


def classify_case(case, tier_outputs):
    if not all(is_close(tier_outputs[0][name], tier_outputs[1][name]) for name in case.outputs):
        return "wrong"
    try:
        if is_integer_interpolation(case):
            return classify_rounding(case, tier_outputs[0][case.name])
        expected = run_ort(*make_model_and_feed([case]))
    except ORT_ERRORS:
        return "rejected"
    if all(is_close(actual[name], expected[name]) for actual in tier_outputs for name in expected):
        return "agreed"
    return "deviation" if is_known_deviation(case, expected) else "wrong"


def classify_cases(cases):
    """Return (case, outcome) pairs. nnparity must run every case in both tiers."""
    tier_outputs = [
        run_nnparity(*make_model_and_feed(cases), *options) for options in ([], ["--exact"])
    ]
    return [(case, classify_case(case, tier_outputs)) for case in cases]


@pytest.mark.parametrize("family", FAMILIES)
def test_random_nodes_match_onnx_runtime(family):
    results = []
    for seed in range(ROUNDS):
        for opset in OPSETS:
            rng = random.Random(f"{family} {opset} {seed}")
            results += classify_cases(
                [generate_node(rng, family, opset, f"y{i}") for i in range(NODES_PER_MODEL)]
            )
    counts = Counter(outcome for _, outcome in results)
    print(family, dict(counts))
    assert not counts["wrong"], "\n".join(
        str(case) for case, outcome in results if outcome == "wrong"
    )
    assert counts["rejected"] <= 0.1 * len(results)
    assert counts["deviation"] <= 0.15 * len(results)

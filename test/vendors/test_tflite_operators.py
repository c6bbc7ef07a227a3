"""Runs each supported TFLite operator, against NumPy or ONNX Runtime."""

from pathlib import Path

import onnx
import pytest

import nnparity
from support import assert_all_close, run_ort
from tflite_cases import CASES


@pytest.fixture(params=CASES)
def case(request):
    Path("model.tflite").write_bytes(CASES[request.param].content)
    return CASES[request.param]


def test_outputs_match(case):
    """Integers are equal, except where float32 rounding may decide a tie in 16 bits."""
    outputs = dict(nnparity.run("model.tflite", case.feed, threads=1))
    for name, expected in case.expected.items():
        if expected.dtype == "int16":
            assert outputs[name].dtype == expected.dtype
            assert abs(outputs.pop(name).astype(int) - expected).max() <= 1
    assert_all_close(outputs, {name: case.expected[name] for name in outputs}, relative=1e-5)
    assert nnparity.Model("model.tflite").outputs == list(case.expected)


@pytest.mark.parametrize("case", ["conv_same", "conv_int8", "float16", "lstm"], indirect=True)
def test_graph_is_standard_onnx(case):
    model = nnparity.Model("model.tflite").to_onnx()
    onnx.checker.check_model(model, full_check=True)
    assert_all_close(run_ort(model, case.feed), case.expected)

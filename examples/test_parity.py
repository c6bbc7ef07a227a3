"""Parity tests in pytest: `pytest test_parity.py`. The last fails, to show a diagnosis."""

from pathlib import Path

import nnparity

RESA = Path(__file__).parent / "resa"
MODEL = RESA / "model.onnx"
INPUT = RESA / "input.npy"


def test_onnx_runtime():
    nnparity.assert_parity(MODEL, INPUT, runner=nnparity.onnxruntime_runner(), allow_noise=False)


def test_half_precision():
    nnparity.assert_parity(MODEL, INPUT, backend="fp16")


def test_dump_from_the_toolchain():
    nnparity.assert_parity(MODEL, INPUT, against=RESA / "dump")

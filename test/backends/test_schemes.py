"""Compares each built-in scheme with NumPy, through `quantize` and `compare`."""

import numpy as np
import onnx
import pytest

from support import (
    get_error_message,
    make_model,
    make_node,
    make_noise,
    run_cli,
    run_json_report,
    run_ort,
    save_model,
)

X = make_noise(1, 96, 24)
W1 = make_noise(24, 24, seed=1) / 5
W2 = make_noise(24, 16, seed=2) / 5
QUANTIZE = ["quantize", "model.onnx", "--calib", "x.npy", "--target"]


def keep_values(x):
    return x


def make_float_rounding(mantissa_bits, rounding=np.rint):
    def round_values(x):
        fraction, exponent = np.frexp(x)
        return np.ldexp(
            rounding(np.ldexp(fraction, mantissa_bits + 1)), exponent - mantissa_bits - 1
        )

    return round_values


def make_integer_rounding(bits, rounding=np.rint, *, axis=None, is_asymmetric=False):
    """The returned function takes its range from `calibration`, or else from `x`."""

    def round_values(x, calibration=None):
        values = x if calibration is None else calibration
        if is_asymmetric:
            scale = np.ptp(values) / np.float32(2**bits - 1)
            lowest = np.rint(values.min() / scale)
        else:
            scale = np.abs(values).max(axis) / np.float32(2 ** (bits - 1) - 1)
            lowest = -(2 ** (bits - 1))
        return scale * np.clip(rounding(x / scale), lowest, lowest + 2**bits - 1)

    round_values.is_calibrated = True
    return round_values


FLOAT16, BFLOAT16 = make_float_rounding(10), make_float_rounding(7)
INT4, INT8, INT16 = (make_integer_rounding(bits) for bits in (4, 8, 16))
# The rounding of the weights, of every tensor, and of the operands of a product.
SCHEMES = {
    "bf16": (BFLOAT16, BFLOAT16, keep_values),
    "bf16,truncate": (BFLOAT16, make_float_rounding(7, np.trunc), keep_values),
    "tf32": (FLOAT16, keep_values, FLOAT16),
    "wfp16": (FLOAT16, keep_values, keep_values),
    "w8": (INT8, keep_values, keep_values),
    "w4,per-channel": (make_integer_rounding(4, axis=0), keep_values, keep_values),
    "w8,truncate": (make_integer_rounding(8, np.floor), keep_values, keep_values),
    "w8,asymmetric": (make_integer_rounding(8, is_asymmetric=True), keep_values, keep_values),
    "w8a16": (INT8, INT16, keep_values),
    "w4a8": (INT4, INT8, keep_values),
    "w8afp16": (INT8, FLOAT16, keep_values),
    "int8,truncate": (INT8, make_integer_rounding(8, np.floor), keep_values),
    "int8,dynamic": (INT8, keep_values, INT8),
    "int8,dynamic,asymmetric": (INT8, keep_values, make_integer_rounding(8, is_asymmetric=True)),
}
QDQ_SCHEMES = ["wfp16", "w8", "w4,per-channel", "w8,truncate", "w8,asymmetric", "w8a16", "w4a8"]


def compute_tensors(round_weights, round_tensor, round_operand, calibration=None):
    tensors = {}

    def store_tensor(name, x):
        has_range = calibration and hasattr(round_tensor, "is_calibrated")
        tensors[name] = round_tensor(x, calibration[name]) if has_range else round_tensor(x)
        return tensors[name]

    x = store_tensor("x", X)
    product = store_tensor("a", round_operand(x) @ round_weights(W1))
    difference = store_tensor("b", product - x)
    store_tensor("y", round_operand(difference) @ round_weights(W2))
    return tensors


FLOAT_TENSORS = compute_tensors(keep_values, keep_values, keep_values)


def get_sqnr_db(y):
    expected = FLOAT_TENSORS["y"].astype(np.float64)
    return 10 * np.log10((expected**2).sum() / ((y - expected) ** 2).sum())


def compute_expected_output(scheme):
    return compute_tensors(*SCHEMES[scheme], FLOAT_TENSORS)["y"]


@pytest.fixture(autouse=True)
def model():
    nodes = [
        make_node("MatMul", "x w1", "a"),
        make_node("Sub", "a x", "b"),
        make_node("MatMul", "b w2", "y"),
    ]
    np.save("x.npy", X)
    return save_model(make_model(nodes, {"x": X}, {"w1": W1, "w2": W2}))


@pytest.mark.parametrize("scheme", SCHEMES)
def test_output_error_matches_numpy(scheme):
    output = run_json_report(*QUANTIZE, scheme)["outputs"][0]
    assert output["sqnr_db"] == pytest.approx(
        get_sqnr_db(compute_expected_output(scheme)), abs=0.02
    )


@pytest.mark.parametrize("scheme", SCHEMES)
def test_comparison_uses_the_scheme_and_finds_no_fault(scheme):
    command = ["compare", "model.onnx", "--input", "x.npy", "--calib", "x.npy", "--target", scheme]
    report = run_json_report(*command)
    assert (report["verdict"], report["findings"], report["minor_findings"]) == ("noise", [], [])
    assert set(report["numerics"]["scheme"].split(",")) == set(scheme.split(","))


@pytest.mark.parametrize("scheme", QDQ_SCHEMES)
def test_qdq_model_matches_numpy(scheme):
    run_cli(*QUANTIZE, scheme, "--qdq", "qdq.onnx")
    onnx.checker.check_model("qdq.onnx", full_check=True)
    actual, expected = run_ort("qdq.onnx", {"x": X})["y"], compute_expected_output(scheme)
    # A near tie may round the other way.
    assert np.isclose(actual, expected, rtol=0, atol=1e-5).mean() > 0.9


@pytest.mark.parametrize("scheme", [name for name in SCHEMES if name not in QDQ_SCHEMES])
def test_other_schemes_have_no_qdq_model(scheme):
    assert "a QDQ model cannot represent" in get_error_message(*QUANTIZE, scheme, "--qdq", "q.onnx")


def test_float32_changes_nothing():
    report = run_json_report(*QUANTIZE, "fp32")
    assert report["verdict"] == "match"
    assert "compared with itself" in " ".join(report["warnings"])


def test_dynamic_operand_without_negative_values_is_unsigned():
    nodes = [make_node("Relu", "x", "a"), make_node("MatMul", "a w2", "y")]
    save_model(make_model(nodes, {"x": X}, {"w2": W2}))
    operand, scale = np.maximum(X, 0), X.max() / 255
    expected = operand @ W2
    error = (scale * np.rint(operand / scale)) @ INT8(W2) - expected
    expected_db = 10 * np.log10((expected**2).sum() / (error**2).sum())
    output = run_json_report(*QUANTIZE, "int8,dynamic")["outputs"][0]
    assert output["sqnr_db"] == pytest.approx(expected_db, abs=0.02)


def test_truncation_keeps_values_that_are_on_a_level():
    chain = [make_node("Transpose", "xabc"[i], "abcy"[i]) for i in range(4)]
    save_model(make_model(chain, {"x": X}))
    output = run_json_report(*QUANTIZE, "int8,truncate")["outputs"][0]
    expected = SCHEMES["int8,truncate"][1](X)
    expected_db = 10 * np.log10((X**2).sum() / ((X - expected) ** 2).sum())
    assert output["sqnr_db"] == pytest.approx(expected_db, abs=0.001)


@pytest.mark.parametrize("scheme", ["w4", "w4a8"])
def test_repair_widens_weights_and_meets_the_goal_in_onnx_runtime(scheme):
    np.save("x.npy", np.concatenate([make_noise(1, 96, 24, seed=seed) for seed in range(12)]))
    assert run_json_report(*QUANTIZE, scheme)["outputs"][0]["sqnr_db"] < 20
    run_cli(*QUANTIZE, scheme, "--repair", "--max-16bit", "100%", "--qdq", "qdq.onnx")
    assert get_sqnr_db(run_ort("qdq.onnx", {"x": X})["y"]) > 20


def test_unsupported_uses_are_rejected():
    assert "omit it to accumulate in float32" in get_error_message(*QUANTIZE, "fp16,narrow-sums")
    for scheme in ("tf32", "int8,dynamic"):
        assert "expected a static scheme" in get_error_message(*QUANTIZE, scheme, "--repair")

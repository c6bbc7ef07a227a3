"""A sample's error is evaluated relative to the typical signal of all samples and to its own."""

import numpy as np
import pytest

from support import make_model, make_node, make_noise, run_json_report, save_model

SHAPE = (3, 8, 8)
COMMAND = ["quantize", "model.onnx", "--target", "int8", "--calib", "calib.npy", "-i", "x.npy"]


@pytest.fixture(autouse=True, params=[1, 4], ids=["values", "class map"])
def saved_model(request, enter_temporary_directory):
    weights = {"w1": make_noise(8, 3, 3, 3), "w2": make_noise(request.param, 8, 1, 1)}
    nodes = [
        make_node("Conv", "x w1", "c"),
        make_node("Relu", "c", "r"),
        make_node("Conv", "r w2", "y"),
    ]
    save_model(make_model(nodes, {"x": make_noise(1, *SHAPE)}, weights))
    np.save("calib.npy", make_noise(64, *SHAPE))


@pytest.mark.parametrize("sample_count", [2, 9, 40])
@pytest.mark.parametrize(("factor", "verdict"), [(0.002, "noise"), (100, "diverged")])
def test_only_a_large_error_fails_a_sample(factor, verdict, sample_count):
    """At 0.002 the whole input rounds to zero, so the sample's own SQNR is 0 dB."""
    samples = make_noise(sample_count, *SHAPE, seed=1)
    samples[1] *= factor
    np.save("x.npy", samples)
    assert run_json_report(*COMMAND)["verdict"] == verdict


def test_an_outlier_in_the_calibration_data_does_not_mask_errors_in_other_samples():
    samples = make_noise(9, *SHAPE, seed=1)
    samples[1] *= 1000
    np.save("calib.npy", samples)
    np.save("x.npy", samples)
    assert run_json_report(*COMMAND)["verdict"] == "diverged"

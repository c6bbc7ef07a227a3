"""Tests Fourier transforms against NumPy, and windows and mel filters against ONNX Runtime."""

import numpy as np
import pytest
from onnx import TensorProto

from support import (
    assert_close,
    assert_matches_ort,
    get_error_message,
    make_model,
    make_node,
    make_noise,
    make_single_node_model,
    run_json_report,
    run_nnparity,
    save_inputs,
    save_model,
)


def to_complex(x):
    return x[..., 0] + 1j * x[..., 1] if x.shape[-1] == 2 else x[..., 0]


def split_complex(z):
    return np.stack([z.real, z.imag] if np.iscomplexobj(z) else [z], -1)


def make_int64_scalars(**numbers):
    return {name: np.int64(number) for name, number in numbers.items()}


@pytest.mark.parametrize("axis", [0, 1, -2])
@pytest.mark.parametrize(
    ("transform", "component_count", "inverse", "onesided"),
    [
        (np.fft.fft, 1, 0, 0),
        (np.fft.fft, 2, 0, 0),
        (np.fft.ifft, 2, 1, 0),
        (np.fft.rfft, 1, 0, 1),
        (np.fft.irfft, 2, 1, 1),
    ],
)
def test_dft_of_any_length(transform, component_count, inverse, onesided, axis):
    x = make_noise(3, 12, 7, component_count).astype(np.float64)
    lengths = {"default": None} | {f"n{n}": n for n in (1, 2, 5, 16, 45, 97, 400)}
    nodes = [
        make_node(
            "DFT", ["x", name if n else "", "axis"], f"y{n}", inverse=inverse, onesided=onesided
        )
        for name, n in lengths.items()
    ]
    weights = make_int64_scalars(axis=axis, **{name: n for name, n in lengths.items() if n})
    actual = run_nnparity(make_model(nodes, {"x": x}, weights, opset=20), {"x": x})
    for n in lengths.values():
        expected = split_complex(transform(to_complex(x), n, axis % x.ndim))
        assert_close(actual[f"y{n}"], expected, relative=1e-12, absolute=0)


@pytest.mark.parametrize(("opset", "axis"), [(17, 1), (20, 2)])
def test_default_axis_follows_the_opset(opset, axis):
    feed = {"x": make_noise(2, 5, 6, 2)}
    expected = split_complex(np.fft.fft(to_complex(feed["x"]), axis=axis)).astype(np.float32)
    assert_close(
        run_nnparity(make_single_node_model("DFT", feed, opset=opset), feed)["y"], expected
    )


@pytest.mark.parametrize("shape", [(2, 50), (2, 50, 1), (2, 50, 2)])
def test_stft_applies_window_to_each_frame(shape):
    x, window, is_real = make_noise(*shape), make_noise(12), shape[-1] != 2
    model = make_single_node_model(
        "STFT", {"x": x}, make_int64_scalars(step=5) | {"window": window}, onesided=int(is_real)
    )
    signal = to_complex(x.reshape(2, 50, -1))
    frames = np.lib.stride_tricks.sliding_window_view(signal, 12, 1)[:, ::5] * window
    expected = split_complex((np.fft.rfft if is_real else np.fft.fft)(frames)).astype(np.float32)
    assert_close(run_nnparity(model, {"x": x})["y"], expected)
    assert run_json_report("info", "model.onnx")["nodes"][0]["outputs"][0]["shape"] == list(
        expected.shape
    )


@pytest.mark.parametrize("periodic", [0, 1])
@pytest.mark.parametrize("op", ["BlackmanWindow", "HammingWindow", "HannWindow"])
def test_windows(op, periodic):
    feed = make_int64_scalars(size=33)
    model = make_single_node_model(op, feed, periodic=periodic, output_datatype=TensorProto.DOUBLE)
    assert_matches_ort(model, {"size": np.array(33)})


def make_mel_case(bands, length, rate, lower, upper):
    feed = {"bands": np.array(bands)}
    edges = {"lower": np.float32(lower), "upper": np.float32(upper)}
    return make_single_node_model(
        "MelWeightMatrix", feed, make_int64_scalars(length=length, rate=rate) | edges
    ), feed


@pytest.mark.parametrize("bank", [(80, 400, 16000, 0, 8000), (40, 511, 22050, 125, 7600)])
def test_mel_filters(bank):
    assert_matches_ort(*make_mel_case(*bank))


def make_signal_case(op, shape, weights, **attributes):
    feed = {"x": make_noise(*shape)}
    return make_single_node_model(op, feed, weights, **attributes), feed


MALFORMED = {
    "1 (real) or 2": lambda: make_signal_case("DFT", (1, 4, 3), {}),
    "requires a real input": lambda: make_signal_case("DFT", (1, 4, 2), {}, onesided=1),
    "must not be the last": lambda: make_signal_case("DFT", (1, 4, 2), {}, axis=-1),
    "integer >= 1": lambda: make_signal_case("STFT", (1, 4, 1), make_int64_scalars(step=0)),
    "exceeds the signal": lambda: make_signal_case(
        "STFT", (1, 4, 1), make_int64_scalars(step=1) | {"w": make_noise(5)}
    ),
    "upper_edge_hertz <= sample_rate": lambda: make_mel_case(8, 16, 8000, 0, 7000),
}


@pytest.mark.parametrize("expected_text", MALFORMED)
def test_malformed_nodes_are_rejected(expected_text):
    model, feed = MALFORMED[expected_text]()
    assert expected_text in get_error_message("run", save_model(model), *save_inputs(feed))

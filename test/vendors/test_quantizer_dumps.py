"""Tests recorded dumps of the rknn-toolkit2 2.5.0 simulator and the ONNX Runtime 1.26 quantizer.

quantizers.py recorded them for a small model and for a copy with one Conv's padding shifted.
"""

import tarfile
from pathlib import Path

import numpy as np
import pytest

import support
from quantizers import ORT_STYLES, RECORDED, list_causes
from support import (
    index_layers,
    load_tensors,
    make_model,
    make_node,
    make_noise,
    run_json_report,
    run_ort,
    save_tensors,
)

DUMPS = {
    "rknn-float16/golden": ("match", "float32"),
    "rknn-float16/simulator": ("noise", "float16"),
    "rknn-int8/golden": ("match", "float32"),
    "rknn-int8/simulator": ("noise", "int8"),
    "rknn-int8": ("noise", "int8"),
} | {f"{style}/all.npz": ("noise", "int8") for style in ORT_STYLES}


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    directory = tmp_path_factory.mktemp("recorded")
    with tarfile.open(RECORDED) as archive:
        archive.extractall(directory, filter="data")
    return directory


def compare_recorded(recorded, dump, *options, model="healthy.onnx"):
    arguments = ["--input", recorded / "x.npy", "--against", recorded / dump]
    return run_json_report("compare", recorded / model, *arguments, *options)


def load_simulator_tensor(recorded, name):
    return np.load(recorded / "healthy/rknn-int8/simulator/npy" / f"{name.replace('/', '_')}.npy")


@pytest.mark.parametrize("dump", DUMPS)
def test_correct_conversion_does_not_diverge(recorded, dump):
    report = compare_recorded(recorded, f"healthy/{dump}")
    assert (report["verdict"], report["precision"]) == DUMPS[dump]
    assert {layer["state"] for layer in report["layers"]} == {"agrees"}
    assert {"/stem/relu", "/down/conv", "/up/relu", "y"} <= index_layers(report).keys()
    assert max(layer["isolated"]["relative"] for layer in report["layers"]) < 0.05


@pytest.mark.parametrize("dump", DUMPS)
def test_injected_fault_is_proven(recorded, dump):
    assert list_causes(compare_recorded(recorded, f"faulty/{dump}")) == [
        ("/down/conv", "conv.padding", True)
    ]


@pytest.mark.parametrize("style", ORT_STYLES)
def test_a_quantized_model_matches_its_own_dump(recorded, style):
    report = compare_recorded(
        recorded, f"healthy/{style}/all.npz", model=f"healthy/{style}/quantized.onnx"
    )
    assert (report["verdict"], report["unpaired"]) == ("match", [])


def test_tensor_with_fused_relu_is_skipped(recorded):
    assert np.array_equal(
        load_simulator_tensor(recorded, "/up/conv"), load_simulator_tensor(recorded, "/up/relu")
    )
    found = index_layers(compare_recorded(recorded, "healthy/rknn-int8"))
    assert "/up/conv" not in found
    assert found["/up/relu"]["span"] == 2


def test_saturation_in_flat_activation_range_gets_no_warning(recorded):
    reference = run_ort(
        recorded / "healthy.onnx", {"x": np.load(recorded / "x.npy")}, all_tensors=True
    )
    assert reference["/down/conv"].min() < -6
    assert load_simulator_tensor(recorded, "/down/conv").min() == pytest.approx(-3, abs=0.1)
    report = compare_recorded(recorded, "healthy/rknn-int8")
    assert "only where the next activation is flat" in index_layers(report)["/down/conv"]["note"]
    assert not [warning for warning in report["warnings"] if "too narrow" in warning]


def test_saturation_outside_flat_activation_range_gets_warning(recorded):
    dump = {name: load_simulator_tensor(recorded, name) for name in ("/body/relu", "/down/conv")}
    levels = np.unique(dump["/down/conv"])
    dump["/down/conv"] = np.minimum(dump["/down/conv"], levels[-10])
    np.savez(recorded / "narrow.npz", **dump)
    warnings = compare_recorded(recorded, "narrow.npz")["warnings"]
    assert [warning for warning in warnings if "too narrow" in warning and "/down/conv" in warning]


@pytest.mark.parametrize("path", ["qdq.npz", "qdq"])
def test_dequantizer_output_is_alias_of_tensor(recorded, path):
    dump = load_tensors(recorded / "healthy/qdq/all.npz")
    assert dump["/body/relu"].min() < 0  # the quantizer removed the Relu, and kept its name
    save_tensors(dump, recorded / path)
    report = compare_recorded(recorded, path)
    assert report["verdict"] == "noise"
    assert index_layers(report)["/body/relu"]["dump_name"].endswith("relu_DequantizeLinear_Output")


def test_graph_output_name_takes_precedence_over_alias(recorded):
    dump = load_tensors(recorded / "healthy/qdq/all.npz")
    dump |= {"y": -dump["y"], "y_DequantizeLinear_Output": dump["y"]}
    np.savez(recorded / "negated.npz", **dump)
    report = compare_recorded(recorded, "negated.npz")
    assert (report["verdict"], index_layers(report)["y"]["dump_name"]) == ("diverged", "y")


def make_dynamic_quantization_dump(x, w, gain):
    """Computes a dynamically quantized MatMul followed by a float32 layer."""
    x_scale, w_scale = (np.abs(array).max() / 127 for array in (x, w))
    quantized = np.round(x / x_scale)
    product = (quantized * x_scale) @ (np.round(w / w_scale) * w_scale) + make_noise(32, seed=1)
    return {"x_quantized": np.int8(quantized), "x": x, "sum": product, "y": product * gain}


@pytest.mark.parametrize(("error", "verdict"), [(1, "noise"), (1.02, "diverged")])
def test_float32_layer_uses_float32_tolerance(error, verdict):
    x, w, gain = make_noise(64, 32), make_noise(32, 32), make_noise(32, seed=2)
    nodes = [make_node("Gemm", "x w b", "sum"), make_node("Mul", "sum gain", "y")]
    model = make_model(nodes, {"x": x}, {"w": w, "b": make_noise(32, seed=1), "gain": gain})
    report = support.run_compare(
        model, {"x": x}, make_dynamic_quantization_dump(x, w, gain * np.float32(error))
    )
    assert (report["verdict"], report["precision"]) == (verdict, "int8")
    assert index_layers(report)["sum"]["state"] == "agrees"


def test_name_map_takes_precedence_over_dequantizer_alias(recorded):
    (recorded / "names.csv").write_text("dump,model\n/body/relu,/body/relu\n")
    report = compare_recorded(recorded, "healthy/qdq/all.npz", "--names", recorded / "names.csv")
    assert index_layers(report)["/body/relu"]["dump_name"] == "/body/relu"


def test_unnamed_tensor_does_not_replace_named_tensor(recorded):
    dump = load_tensors(recorded / "healthy/qoperator/all.npz")
    fused = dump["/body/conv_quantized"]
    dump["stray"] = np.uint8(fused * np.random.default_rng(0).uniform(0.3, 1, fused.shape))
    np.savez(recorded / "stray.npz", **dump)
    report = compare_recorded(recorded, "stray.npz")
    assert (report["verdict"], report["unpaired"]) == ("noise", ["stray"])


def test_toolchain_internal_tensor_is_not_paired_with_folded_layer(recorded):
    """RKNN splits a Conv that follows a Concat, and each half resembles other layers."""
    dump = {
        name: load_simulator_tensor(recorded, name) for name in ("/stem/scaled", "/stem/relu", "y")
    }
    dump["half"] = dump["/stem/scaled"] * np.float32([0.5, 0, 0.5, 0, 0.5, 0])[:, None, None]
    np.savez(recorded / "half.npz", **dump)
    report = compare_recorded(recorded, "half.npz")
    assert (report["verdict"], report["unpaired"]) == ("noise", ["half"])


@pytest.mark.parametrize("style", ["qdq", "qoperator"])
def test_quantized_input_copy_does_not_mask_input_fault(recorded, style):
    """The target multiplies by 255 after the copy, or raw integers mask the factor."""
    np.save("small.npy", np.load(recorded / "x.npy") / 255)
    dump = load_tensors(recorded / f"healthy/{style}/all.npz")
    if style == "qdq":
        dump["x_DequantizeLinear_Output"] /= 255
    np.savez("dump.npz", **dump)
    arguments = ["--input", "small.npy", "--against", "dump.npz"]
    report = run_json_report("compare", recorded / "healthy.onnx", *arguments)
    assert index_layers(report)["x"]["state"] == "agrees"
    assert list_causes(report) == [("x", "input.normalization", True)]
    assert "lacks the normalization by x / 255" in report["cause"]["detail"]


@pytest.mark.parametrize("step", [0, 1 / 32], ids=["exact", "quantized"])
def test_fitted_input_fault_is_proven_on_all_samples(step):
    weights = {"w": make_noise(6, 3, 3, 3), "b": make_noise(6)}
    model = make_model([make_node("Conv", "x w b", "y")], {"x": [1, 3, 16, 16]}, weights)
    Path("model.onnx").write_bytes(model.SerializeToString())
    samples = np.concatenate([make_noise(1, 3, 16, 16, seed=seed) for seed in (1, 2)])
    copies = np.round(samples / step) * step if step else samples
    results = np.concatenate([run_ort(model, {"x": x[None] * 0.7})["y"] for x in copies])
    if step:
        result_scale = np.abs(results).max() / 127
        results = np.round(results / result_scale) * result_scale
    np.save("samples.npy", samples)
    np.savez("dump.npz", x=copies, y=results)
    report = run_json_report(
        "compare", "model.onnx", "--input", "samples.npy", "--against", "dump.npz"
    )
    assert len(report["samples"]) == 2
    assert list_causes(report) == [("x", "input.normalization", True)]

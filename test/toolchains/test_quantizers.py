"""Tests installed quantizers on the case models: `make test-rknn`, `make test-ort-quantizer`."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image

from quantizers import (
    ORT_STYLES,
    list_causes,
    replace_attributes,
    write_ort_dump,
    write_rknn_snapshot,
)
from support import CASES, get_relative_error, run_json_report, run_ort

# The toolkit rejects tile_insseg's NonMaxSuppression, and crashes on upscale.
FOR_RKNN = ["squeeze_heads", "unpool_seg", "resa_small_opset11", "resa_small_opset13"]
FAULTS = {
    "resize.coordinates": (
        "unpool_seg",
        "/unpool2/Resize_output_0",
        {"coordinate_transformation_mode": "asymmetric"},
    ),
    "conv.padding": ("unpool_seg", "/e3/e3.0/Conv_output_0", {"pads": [0, 0, 2, 2]}),
    "softmax.axis": ("squeeze_heads", "/Softmax_output_0", {"axis": 2}),
}


def save_samples(model):
    """Saves images in the input's shape. Returns the test sample and the calibration samples."""
    dims = onnx.load(model).graph.input[0].type.tensor_type.shape.dim
    channels, height, width = (dim.dim_value for dim in dims[1:])
    paths = [f"{name}.npy" for name in ("x", "a", "b", "c", "d")]
    for path, scene in zip(paths, sorted((CASES / "unpool_scenes").iterdir()), strict=False):
        pixels = np.float32(Image.open(scene).convert("RGB").resize((width, height))) / 255
        np.save(path, np.ascontiguousarray(pixels.transpose(2, 0, 1)[None, :channels]))
    return paths[0], paths[1:]


def convert_with_rknn(model):
    sample, calibration = save_samples(model)
    write_rknn_snapshot(model, sample, "float16")
    write_rknn_snapshot(model, sample, "int8", calibration)
    return ["float16/golden", "float16/simulator", "int8/golden", "int8/simulator"]


def convert_with_ort(model, styles=ORT_STYLES):
    sample, calibration = save_samples(model)
    for style in styles:
        write_ort_dump(model, sample, style, style, calibration)
    return [f"{style}/all.npz" for style in styles]


def compare_dump(model, dump):
    return run_json_report("compare", model, "--input", "x.npy", "--against", dump)


TOOLCHAINS = [
    pytest.param(convert_with_rknn, marks=pytest.mark.rknn),
    pytest.param(convert_with_ort, marks=pytest.mark.ort_quantizer),
]


@pytest.mark.rknn
@pytest.mark.parametrize("name", FOR_RKNN)
def test_correct_rknn_conversion_does_not_diverge(name):
    model = CASES / f"{name}.onnx"
    reports = [compare_dump(model, dump) for dump in convert_with_rknn(model)]
    assert [(report["verdict"], report["precision"]) for report in reports] == [
        ("match", "float32"),
        ("noise", "float16"),
        ("match", "float32"),
        ("noise", "int8"),
    ]


@pytest.mark.ort_quantizer
@pytest.mark.parametrize("name", [*FOR_RKNN, "tile_insseg", "upscale"])
def test_correct_ort_quantization_is_noise(name):
    model = CASES / f"{name}.onnx"
    # ONNX Runtime cannot run the integer cubic Resize that its QOperator format produces.
    for dump in convert_with_ort(model, ["qdq", "dynamic"] if name == "upscale" else ORT_STYLES):
        report = compare_dump(model, dump)
        assert (report["verdict"], report["precision"]) == ("noise", "int8"), dump
        assert compare_dump(Path(dump).with_name("quantized.onnx"), dump)["verdict"] == "match", (
            dump
        )


@pytest.mark.parametrize("convert", TOOLCHAINS)
@pytest.mark.parametrize("kind", FAULTS)
def test_injected_fault_is_proven(convert, kind):
    name, output, attributes = FAULTS[kind]
    model = CASES / f"{name}.onnx"
    onnx.save(replace_attributes(onnx.load(model), output, **attributes), "faulty.onnx")
    for dump in convert("faulty.onnx"):
        assert list_causes(compare_dump(model, dump)) == [(output, kind, True)], dump


@pytest.mark.parametrize("convert", TOOLCHAINS)
def test_excessive_quantization_error_is_located(convert):
    model = CASES / "unpool_seg_wide_range.onnx"
    dump = convert(model)[-1]
    is_archive = dump.endswith(".npz")
    logits = np.load(dump)["logits"] if is_archive else np.load(f"{dump}/npy/logits.npy")
    assert get_relative_error(logits, run_ort(model, {"input": np.load("x.npy")})["logits"]) > 0.5
    report = compare_dump(model, dump)
    assert report["culprit"]["output"] == "/fuse/fuse.0/Conv_output_0"
    assert "quantization alone degrades it" in report["cause"]["detail"]
    assert not report["cause"]["detail"].endswith(" ")

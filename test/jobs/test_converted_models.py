"""Compares models with TFLite and ONNX files that were converted from them."""

from pathlib import Path

import numpy as np
import onnx
import pytest

import nnparity
from converted_cases import compare_file, list_findings, quantize_model
from lane_network import FEED, MODEL, POOL, STEM
from quantizers import replace_attributes
from support import CASES, get_error_message, make_model, make_node, make_noise, run_cli, run_ort
from tflite_cases import CONV_2D, DEQUANTIZE, RELU, RELU6, SAME, VALID
from tflite_writer import Operator, Tensor, describe_model, make_constant, serialize_model

MAX_POOL_2D, PAD = 17, 34
X = make_noise(1, 3, 12, 12)
WEIGHTS = {
    "w1": make_noise(8, 3, 3, 3) / 9,
    "b1": make_noise(8) / 4,
    "w2": make_noise(4, 8, 3, 3) / 8,
    "b2": make_noise(4),
}
CNN = make_model(
    [
        make_node("Conv", "x w1 b1", "conv1", pads=[1] * 4),
        make_node("Relu", "conv1", "relu1"),
        make_node("MaxPool", "relu1", "pool", kernel_shape=[3, 3], pads=[1] * 4),
        make_node("Conv", "pool w2 b2", "conv2", pads=[1] * 4),
        make_node("Add", "conv2 conv2", "y"),
    ],
    {"x": X},
    WEIGHTS,
)


def write_tflite(dtype="float32", activation=RELU, weights=WEIGHTS, pool=MAX_POOL_2D):
    """Writes CNN without its names, and pads its MaxPool with zeros, as onnx2tf does."""
    values = run_ort(CNN, {"x": X}, all_tensors=True) | {"x": X}
    operators = []

    def add_tensor(source, padding=0):
        _, channels, height, width = values[source].shape
        tensor = Tensor(
            f"t{len(operators)}{source[-1]}", (1, height + padding, width + padding, channels)
        )
        if dtype == "int8":
            low, high = min(values[source].min(), 0), values[source].max()
            tensor.dtype, tensor.scales = dtype, (high - low) / 255
            tensor.zero_points = round(-low / tensor.scales) - 128
        return tensor

    def add_conv(x, index, source, fused):
        kernel, bias = weights[f"w{index}"].transpose(0, 2, 3, 1), weights[f"b{index}"]
        operands = [make_constant(f"k{index}", kernel), make_constant(f"c{index}", bias)]
        if dtype == "int8":
            scales = np.abs(kernel).max((1, 2, 3)) / 127
            kernel = np.int8(np.rint(kernel / scales[:, None, None, None]))
            bias = np.int32(np.rint(bias / (scales * x.scales)))
            operands[0] = make_constant(f"k{index}", kernel, scales=scales)
            operands[1] = make_constant(f"c{index}", bias, scales=scales * x.scales)
        elif dtype == "float16":
            operands[0] = Tensor(f"k{index}", kernel.shape)
            half = make_constant(f"h{index}", np.float16(kernel))
            operators.append(Operator(DEQUANTIZE, [half], operands[:1]))
        y = add_tensor(source)
        operators.append(
            Operator(CONV_2D, [x, *operands], [y], (1, {0: SAME, 1: 1, 2: 1, 3: fused}))
        )
        return y

    x = add_conv(add_tensor("x"), 1, "relu1", activation)
    padded = add_tensor("relu1", 2)
    pads = make_constant("pads", np.int32([[0, 0], [1, 1], [1, 1], [0, 0]]))
    operators.append(Operator(PAD, [x, pads], [padded]))
    x = add_tensor("relu1")
    operators.append(Operator(pool, [padded], [x], (5, {0: VALID, 1: 1, 2: 1, 3: 3, 4: 3})))
    x = add_conv(x, 2, "conv2", np.int8(0))
    operators.append(Operator(0, [x, x], [add_tensor("y")]))
    Path("model.tflite").write_bytes(serialize_model(describe_model(operators)))
    return "model.tflite"


@pytest.mark.parametrize("feed", [None, {"x": X}], ids=["generated", "given"])
@pytest.mark.parametrize(
    ("dtype", "verdict", "scheme"),
    [
        ("float32", "match", "fp32"),
        ("float16", "noise", "wfp16"),
        ("int8", "noise", "int8,per-channel,asymmetric"),
    ],
)
def test_sound_tflite_file_has_its_own_numerics(dtype, verdict, scheme, feed):
    report = compare_file(CNN, write_tflite(dtype), feed=feed)
    assert (report["verdict"], report["numerics"]["scheme"]) == (verdict, scheme)
    assert [layer["output"] for layer in report["layers"]] == ["x", "relu1", "pool", "conv2", "y"]


@pytest.mark.parametrize("dtype", ["float32", "int8"])
def test_tflite_fault_is_proven_without_names(dtype):
    path = write_tflite(dtype, weights=WEIGHTS | {"w2": WEIGHTS["w2"][..., ::-1, ::-1]})
    assert list_findings(compare_file(CNN, path)) == [("conv2_node", "conv.kernel_order")]


def test_activation_bound_is_found_although_no_value_reaches_it():
    assert run_ort(CNN, {"x": X}, all_tensors=True)["relu1"].max() < 6
    (finding,) = compare_file(CNN, write_tflite(activation=RELU6), feed={"x": X})["findings"]
    assert finding["seen_at"] == "relu1"
    assert "operators differ" in finding["remark"]


def test_custom_operator_is_named():
    report = compare_file(CNN, write_tflite(pool="MyPool"))
    assert report["verdict"] == "inconclusive"
    assert [layer["type"] for layer in report["converted"]["skipped_layers"]] == ["MyPool"]
    assert "MyPool" in report["inconclusive_reason"]


def test_truncated_file_is_an_error():
    path = Path(write_tflite())
    path.write_bytes(path.read_bytes()[:200])
    onnx.save(CNN, "model.onnx")
    assert "model.tflite" in get_error_message("compare", "model.onnx", "--against", path)


def test_stray_transpose_is_blamed_on_the_tensor_that_it_permutes():
    def make_residual_model(*stray):
        source = "swapped" if stray else "sum"
        nodes = [
            make_node("Conv", "x w1 b1", "conv1", pads=[1] * 4),
            make_node("Add", "conv1 conv1", "sum"),
            *stray,
            make_node("Conv", f"{source} w3", "branch", pads=[1] * 4),
            make_node("Add", f"{source} branch", "merged"),
            make_node("Conv", "merged w2", "y"),
        ]
        return make_model(nodes, {"x": X}, WEIGHTS | {"w3": make_noise(8, 8, 3, 3)})

    converted = make_residual_model(make_node("Transpose", "sum", "swapped", perm=[0, 1, 3, 2]))
    for node in converted.graph.node:
        node.name = ""
        for names in node.input, node.output:
            names[:] = [name if name[0] in "xyw" or name == "b1" else name[::-1] for name in names]
    del converted.graph.value_info[:]
    onnx.save(converted, "converted.onnx")
    report = compare_file(make_residual_model(), "converted.onnx")
    assert [node for node, _ in list_findings(report)] == ["sum_node"]


@pytest.mark.parametrize("options", [["--fold"], ["--layout", "nhwc"]])
@pytest.mark.parametrize("model", [MODEL, CASES / "resa_small_opset11.onnx"], ids=["lanes", "resa"])
def test_rewritten_onnx_model_matches(model, options):
    onnx.save(model if model is MODEL else onnx.load(model), "source.onnx")
    run_cli("convert", "source.onnx", *options, "-o", "converted.onnx")
    assert compare_file("source.onnx", "converted.onnx")["verdict"] == "match"


def test_input_that_fits_both_layouts_is_read_in_the_better_one():
    model = make_model(
        [make_node("Conv", "x w", "y")], {"x": [1, 6, 6, 6]}, {"w": make_noise(4, 6, 3, 3)}
    )
    onnx.save(model, "source.onnx")
    run_cli("convert", "source.onnx", "--layout", "nhwc", "-o", "converted.onnx")
    assert compare_file(model, "converted.onnx")["verdict"] == "match"


def test_inputs_without_names_are_assigned_by_agreement():
    def make_difference(inputs, operands):
        nodes = [make_node("Sub", operands, "d"), make_node("Conv", "d w1", "y")]
        return make_model(nodes, dict.fromkeys(inputs, X), {"w1": WEIGHTS["w1"]})

    onnx.save(make_difference("pq", "q p"), "converted.onnx")
    assert compare_file(make_difference("ab", "a b"), "converted.onnx")["verdict"] == "match"


@pytest.mark.parametrize("options", [{}, {"per_channel": True}], ids=["tensor", "channel"])
def test_qdq_model_is_noise_and_its_fault_is_proven(options):
    report = compare_file(MODEL, quantize_model(MODEL, FEED, **options), feed=FEED)
    assert (report["verdict"], report["numerics"]["source"]) == ("noise", "dump")
    assert compare_file("quantized.onnx", "quantized.onnx", feed=FEED)["findings"] == []
    faulty = replace_attributes(MODEL, POOL, count_include_pad=1)
    report = compare_file(MODEL, quantize_model(faulty, FEED, **options), feed=FEED)
    assert list_findings(report) == [(f"{POOL}_node", "pool.padding")]


def test_task_failure_needs_a_real_input():
    path = quantize_model(MODEL, FEED)
    assert compare_file(MODEL, path, "--min-sqnr", "80", feed=FEED)["verdict"] == "diverged"
    report = compare_file(MODEL, path, "--min-sqnr", "80")
    assert (report["verdict"], report["findings"]) == ("inconclusive", [])
    assert "real sample with --input" in report["inconclusive_reason"]


def test_generated_input_spans_the_calibrated_range():
    feed = {"image": np.float32(np.abs(FEED["image"]) * 100)}
    first = compare_file(MODEL, quantize_model(MODEL, feed))["layers"][0]
    assert first["output"] == "image"
    assert first["isolated"]["sqnr_db"] > 45  # an input in [0, 1] would be a single level


def test_python_takes_models_as_stages():
    faulty = replace_attributes(MODEL, STEM, pads=[0, 0, 2, 2])
    report = nnparity.compare(MODEL, against={"simplified": nnparity.Model(MODEL), "last": faulty})
    assert report.broken_stage == "last"
    assert (report.culprit.node, report.cause.kind) == ("/stem/Conv", "conv.padding")


def test_drift_of_an_integer_resize_is_not_blamed_on_the_file():
    """LiteRT's builtin kernel would be 0.12 pixels off at the end of each row."""
    sizes = {"sizes": np.int64([1, 2, 4, 512])}
    node = make_node("Resize", "x", "y", mode="linear")
    node.input[:] = ["x", "", "", "sizes"]
    model = make_model([node], {"x": [1, 2, 4, 64]}, sizes)
    model = replace_attributes(model, "y", coordinate_transformation_mode="align_corners")
    x, y = (
        Tensor(name, (1, 4, width, 2), "int8", scales=0.03)
        for name, width in (("x", 64), ("y", 512))
    )
    operator = Operator(23, [x, make_constant("size", np.int32([4, 512]))], [y], (15, {2: True}))
    Path("model.tflite").write_bytes(serialize_model(describe_model([operator])))
    report = compare_file(model, "model.tflite", feed={"x": make_noise(1, 2, 4, 64).clip(-3, 3)})
    assert (report["verdict"], report["minor_findings"]) == ("noise", [])


@pytest.mark.parametrize(("input_scale", "verdict"), [(0.03, "noise"), (0.06, "diverged")])
def test_input_is_quantized_with_its_own_scale(input_scale, verdict):
    """PAD copies the integers, so its output's scale must be the input's."""
    pads = {"pads": np.int64([0, 0, 1, 1] * 2)}
    model = make_model([make_node("Pad", "x pads", "y")], {"x": X}, pads)
    x = Tensor("x", (1, 12, 12, 3), "int8", scales=input_scale)
    y = Tensor("y", (1, 14, 14, 3), "int8", scales=0.03)
    operands = [x, make_constant("pads", np.int32([[0, 0], [1, 1], [1, 1], [0, 0]]))]
    Path("model.tflite").write_bytes(
        serialize_model(describe_model([Operator(PAD, operands, [y])]))
    )
    assert compare_file(model, "model.tflite", feed={"x": X.clip(-3, 3)})["verdict"] == verdict


def test_bias_that_moved_to_a_faulty_layer_is_not_reported_as_dropped():
    terms = {"one": np.ones(3, "f"), "zero": np.zeros(3, "f"), "bias": make_noise(3) / 8}
    terms["scale"] = np.float32([2, 3, 4])
    normalization = make_node("BatchNormalization", "x scale bias zero one", "n", epsilon=0.0)
    model = make_model([normalization, make_node("Relu", "n", "y")], {"x": X}, terms)
    x, product, y = (Tensor(name, (1, 12, 12, 3)) for name in ("x", "product", "y"))
    operators = [
        Operator(18, [x, make_constant("scale", terms["scale"])], [product]),
        Operator(0, [product, make_constant("bias", terms["bias"])], [y], (11, {0: RELU6})),
    ]
    Path("model.tflite").write_bytes(serialize_model(describe_model(operators)))
    report = compare_file(model, "model.tflite", feed={"x": X})
    assert [node for node, _ in list_findings(report)] == ["y_node"]


@pytest.mark.parametrize(("path", "expected"), [("model.tflite", "TFL3"), ("model.har", "tar")])
def test_file_without_a_signature_names_the_format_of_its_extension(path, expected):
    Path(path).write_bytes(b"\xff\xff\xff")
    onnx.save(CNN, "model.onnx")
    assert expected in get_error_message("compare", "model.onnx", "--against", path)

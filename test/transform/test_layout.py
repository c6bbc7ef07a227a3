"""Tests which Transposes the layout pass leaves. test_layout_property.py covers random graphs."""

import numpy as np
import onnx
import pytest

from fault_cases import make_int64
from layouts import get_io_shapes, translate_and_verify, translate_layout
from support import (
    assert_all_close,
    make_model,
    make_node,
    make_noise,
    run_json_report,
    run_nnparity,
    run_ort,
    save_model,
)

X = {"x": make_noise(2, 3, 4, 5)}
TO_NCHW, TO_NHWC = {"perm": [0, 3, 1, 2]}, {"perm": [0, 2, 3, 1]}


def make_model_after_conv(nodes, weights=None, batch=2, **options):
    """Prepend a Conv whose output "c", of shape 2x8x4x5, is the input of `nodes`."""
    weights = {"w": make_noise(8, 3, 1, 1)} | (weights or {})
    return make_model(
        [make_node("Conv", "x w", "c"), *nodes], {"x": [batch, 3, 4, 5]}, weights, **options
    )


@pytest.mark.parametrize("batch", [2, "batch"])
@pytest.mark.parametrize("transposed", [0, 1])
def test_flatten_into_gemm_permutes_the_weights(batch, transposed):
    nodes = [make_node("Flatten", "c", "f"), make_node("Gemm", "f m", "y", transB=transposed)]
    model = make_model_after_conv(
        nodes, {"m": make_noise(7, 160) if transposed else make_noise(160, 7)}, batch
    )
    assert translate_and_verify(model, "nhwc", X).count_nodes("Transpose") == 0


@pytest.mark.parametrize("batch", [2, "batch"])
@pytest.mark.parametrize(
    ("split_shape", "perm", "merged_shape"),
    [
        ((2, 4, 4, 5), [0, 2, 1, 3, 4], (8, 4, 5)),
        ((2, 2, 2, 4, 5), [0, 1, 4, 2, 5, 3], (2, 8, 10)),
    ],
    ids=["channels", "pixels"],
)
def test_shuffle_keeps_only_original_transpose(split_shape, perm, merged_shape, batch):
    nodes = [make_node("Reshape", "c parted", "p"), make_node("Transpose", "p", "t", perm=perm)]
    nodes += [make_node("Reshape", "t joined", "j"), make_node("Conv", "j v", "y")]
    lists = {"parted": make_int64(-1, *split_shape), "joined": make_int64(-1, *merged_shape)}
    nhwc = translate_and_verify(
        make_model_after_conv(nodes, lists | {"v": make_noise(2, merged_shape[0], 1, 1)}, batch),
        "nhwc",
        X,
    )
    assert nhwc.count_nodes("Transpose") == 1
    assert (
        translate_and_verify(nhwc.path, "nchw", nhwc.translate_feed(X)).count_nodes("Transpose")
        == 1
    )


@pytest.mark.parametrize("slope", [(1,), (5,), (8, 1, 1), (1, 8, 1, 1)])
def test_prelu_propagates_layout(slope):
    model = make_model_after_conv(
        [make_node("PRelu", "c slope", "y")], {"slope": make_noise(*slope)}
    )
    assert translate_and_verify(model, "nhwc", X).count_nodes("Transpose") == 0


def test_gelu_propagates_layout():
    assert (
        translate_and_verify(
            make_model_after_conv([make_node("Gelu", "c", "y")], opset=20), "nhwc", X
        ).count_nodes("Transpose")
        == 0
    )


def test_opset10_squeeze_axes_are_sorted():
    nodes = [
        make_node("ReduceMax", "c", "m", axes=[1, 2]),
        make_node("Squeeze", "m", "y", axes=[1, 2]),
    ]
    translated = translate_and_verify(make_model_after_conv(nodes, opset=10), "nhwc", X)
    assert onnx.load(translated.path).graph.node[-1].attribute[0].ints == [1, 3]


def make_tf2onnx_model():
    nodes = [make_node("Transpose", "x", "a", **TO_NCHW), make_node("Conv", "a w", "b")]
    nodes += [make_node("Transpose", "b", "c", **TO_NHWC), make_node("Add", "c bias", "d")]
    nodes += [make_node("Concat", "d x", "e", axis=3), make_node("Pad", "e pads", "f")]
    nodes += [
        make_node("Transpose", "f", "g", **TO_NCHW),
        make_node("MaxPool", "g", "h", kernel_shape=[2, 2]),
    ]
    nodes += [make_node("Transpose", "h", "i", **TO_NHWC), make_node("Softmax", "i", "y")]
    weights = {
        "w": make_noise(6, 5, 1, 1),
        "bias": make_noise(6),
        "pads": make_int64(0, 1, 2, 0, 0, 0, 1, 0),
    }
    return make_model(nodes, X, weights)


@pytest.mark.parametrize(
    ("layout", "io_shapes"),
    [
        ("nchw", {"x": [2, 5, 3, 4], "y": [2, 11, 3, 6]}),
        ("nhwc", {"x": [2, 3, 4, 5], "y": [2, 3, 6, 11]}),
    ],
)
def test_tf2onnx_transposes_are_removed(layout, io_shapes):
    translated = translate_and_verify(make_tf2onnx_model(), layout, X)
    assert translated.count_nodes("Transpose") == 0
    assert get_io_shapes(translated.path) == io_shapes


def test_translation_is_idempotent():
    once = translate_and_verify(
        make_model_after_conv([make_node("Softmax", "c", "y", axis=1)]), "nhwc", X
    )
    first = onnx.load(once.path)
    assert onnx.load(translate_and_verify(first, "nhwc", once.translate_feed(X)).path) == first


def test_constant_output_layout_round_trips():
    model = make_model_after_conv([make_node("Neg", "k", "y")], {"k": make_noise(1, 2, 3, 4)})
    nhwc = translate_and_verify(model, "nhwc", X)
    assert get_io_shapes(nhwc.path)["y"] == [1, 3, 4, 2]
    assert get_io_shapes(translate_and_verify(nhwc.path, "nchw", nhwc.translate_feed(X)).path)[
        "y"
    ] == [
        1,
        2,
        3,
        4,
    ]


QPARAMS = {"scale": np.float32(0.05), "zero": np.uint8(128)}
QUANTIZED = [make_node("QuantizeLinear", "c scale zero", "q")]
MICROSOFT = {"domain": "com.microsoft"}
BYTES = np.uint8(make_noise(4, 8, 1, 1) * 10 + 128)
SAME_QPARAMS = "q scale zero scale zero"
IMAGE_NODES = [
    ([make_node("LRN", "c", "y", size=3)], {}),
    ([make_node("QuickGelu", "c", "y", alpha=1.5, **MICROSOFT)], {}),
    ([make_node("MeanVarianceNormalization", "c", "y", axes=[0, 2, 3])], {}),
    (
        [make_node("MaxRoiPool", "c boxes", "y", pooled_shape=[2, 3])],
        {"boxes": np.float32([[1, 0, 0, 3, 2]])},
    ),
    ([make_node("GlobalLpPool", "c", "y")], {}),
    ([make_node("DepthToSpace", "c", "y", blocksize=2, mode="CRD")], {}),
    ([make_node("GridSample", "c grid", "y")], {"grid": make_noise(2, 3, 6, 2)}),
    (
        [make_node("RoiAlign", "c boxes batches", "y", output_height=2, output_width=3)],
        {"boxes": np.float32([[0, 0, 3, 2]] * 3), "batches": make_int64(1, 0, 1)},
    ),
    (
        [
            make_node("FusedConv", "c v", "f", activation="Relu", **MICROSOFT),
            make_node("FusedConv", "f v b c", "y", activation="Relu", **MICROSOFT),
        ],
        {"v": make_noise(8, 8, 1, 1), "b": make_noise(8)},
    ),
    ([*QUANTIZED, make_node("ConvInteger", "q v zero", "y")], QPARAMS | {"v": BYTES}),
    (
        [*QUANTIZED, make_node("QLinearConv", "q scale zero v scale zero scale zero", "y")],
        QPARAMS | {"v": BYTES},
    ),
    ([*QUANTIZED, make_node("QLinearGlobalAveragePool", SAME_QPARAMS, "y", **MICROSOFT)], QPARAMS),
    (
        [
            *QUANTIZED,
            make_node("QLinearAveragePool", SAME_QPARAMS, "y", kernel_shape=[3, 3], **MICROSOFT),
        ],
        QPARAMS,
    ),
    ([*QUANTIZED, make_node("QLinearSigmoid", SAME_QPARAMS, "y", **MICROSOFT)], QPARAMS),
    (
        [*QUANTIZED, make_node("QLinearAdd", f"q scale zero {SAME_QPARAMS}", "y", **MICROSOFT)],
        QPARAMS,
    ),
    (
        [
            *QUANTIZED,
            make_node(
                "QLinearConcat", "scale zero q scale zero q scale zero", "y", axis=1, **MICROSOFT
            ),
        ],
        QPARAMS,
    ),
]


@pytest.mark.parametrize(
    ("nodes", "weights"), IMAGE_NODES, ids=[nodes[-1].op_type for nodes, _ in IMAGE_NODES]
)
def test_less_common_operators_need_no_transpose(nodes, weights):
    model = make_model_after_conv(nodes, weights, outputs=["y"])
    y = run_ort(model, X)["y"]
    dtype = onnx.helper.np_dtype_to_tensor_dtype(y.dtype)
    model.graph.output[0].type.CopyFrom(onnx.helper.make_tensor_type_proto(dtype, y.shape))
    nhwc = translate_and_verify(model, "nhwc", X)
    assert nhwc.count_nodes("Transpose") == 0
    expected = run_nnparity(model, X, "--exact")
    assert_all_close(
        run_nnparity(nhwc.path, nhwc.translate_feed(X), "--exact"),
        {"y": nhwc.transpose_source("y", expected)},
    )
    assert (
        translate_and_verify(nhwc.path, "nchw", nhwc.translate_feed(X)).count_nodes("Transpose")
        == 0
    )


def test_one_name_for_several_dimensions_does_not_make_them_equal():
    nodes = [
        make_node("Shape", "x", "s"),
        make_node("Gather", "s order", "t"),
        make_node("Reshape", "x t", "y"),
    ]
    model = make_model(nodes, {"x": [2, "None", "None", "None"]}, {"order": make_int64(0, 2, 1, 3)})
    image = onnx.helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, [None] * 4)
    model.graph.output[0].type.CopyFrom(image)
    translate_and_verify(model, "nhwc", X)


def test_verification_tries_different_lengths_for_one_name():
    """This model fails on every square input."""
    nodes = [
        make_node("Shape", "x", "s"),
        make_node("Gather", "s two", "h"),
        make_node("Gather", "s three", "w"),
    ]
    nodes += [
        make_node("Equal", "h w", "same"),
        make_node("Cast", "same", "i", to=onnx.TensorProto.INT64),
    ]
    nodes += [make_node("Gather", "only i", "y")]
    weights = {"two": make_int64(2), "three": make_int64(3), "only": make_noise(1)}
    model = make_model(nodes, {"x": [1, 3, "None", "None"]}, weights)
    assert (
        run_json_report("convert", save_model(model), "-o", "out.onnx")["verdict"] == "equivalent"
    )


@pytest.mark.parametrize(
    ("declared", "x", "scales", "is_unwrapped"),
    [
        (None, (make_noise(1, 3, 8, 9) * 30 + 128).astype(np.uint8), [1, 1, 1.7, 2.3], False),
        ([2, "channels", 4, 5], X["x"], [1, 2, 2, 1], False),
        (["n", "c", "h", "w"], X["x"], [1, 1, 2, 3], True),
    ],
)
def test_linear_resize_is_wrapped_where_runtimes_need_it(declared, x, scales, is_unwrapped):
    resize = make_node("Resize", ["x", "", "scales"], "y", mode="linear")
    model = make_model([resize], {"x": declared or x}, {"scales": np.float32(scales)})
    (translated,) = onnx.load(translate_layout(model, "nhwc").path).graph.node
    assert (translated.domain == "") == is_unwrapped
    if scales[1] == 1:  # ONNX Runtime scales no channels, in any layout
        translate_and_verify(model, "nhwc", {"x": x})


def test_mean_variance_normalization_gets_its_default_axes():
    model = make_model_after_conv([make_node("MeanVarianceNormalization", "c", "y")])
    image = onnx.helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, [2, 8, 4, 5])
    model.graph.output[0].type.CopyFrom(image)
    assert translate_and_verify(model, "nhwc", X).count_nodes("Transpose") == 0


FLIP = {"perm": [0, 2, 1]}
OVER_POSITIONS = [
    make_node("MatMul", "t m", "e"),
    make_node("Softmax", "e", "a"),
    make_node("Transpose", "a", "at", **FLIP),
    make_node("MatMul", "m at", "p"),
]
OVER_CHANNELS = [
    make_node("MatMul", "m t", "e"),
    make_node("Softmax", "e", "a"),
    make_node("MatMul", "a m", "p"),
]


@pytest.mark.parametrize("batch", [2, "batch"])
@pytest.mark.parametrize(
    ("products", "count"),
    [(OVER_POSITIONS, 1), (OVER_CHANNELS, 2), ([make_node("MatMul", "k m", "p")], 0)],
)
def test_products_of_a_flattened_image_stay_channels_last(products, count, batch):
    nodes = [
        make_node("Reshape", "c flat", "m"),
        make_node("Transpose", "m", "t", **FLIP),
        *products,
    ]
    nodes += [make_node("Reshape", "p image", "r"), make_node("Add", "r c", "y")]
    weights = {
        "flat": make_int64(-1, 8, 20),
        "image": make_int64(-1, 8, 4, 5),
        "k": make_noise(8, 8),
    }
    model = make_model_after_conv(nodes, weights, batch, outputs=["y"])
    assert translate_and_verify(model, "nhwc", X).count_nodes("Transpose") == count


def test_subgraph_that_keeps_its_layout_is_reported():
    pooled = onnx.helper.make_tensor_value_info("p", onnx.TensorProto.FLOAT, [2, 8, 1, 1])
    branch = onnx.helper.make_graph([make_node("GlobalMaxPool", "c", "p")], "branch", [], [pooled])
    if_node = make_node("If", "flag", "y", then_branch=branch, else_branch=branch)
    model = make_model_after_conv([if_node], {"flag": np.array(True)}, outputs=["y"])
    notes = run_json_report("info", save_model(model), "--layout", "nhwc")["notes"]
    (note,) = (entry for entry in notes if entry["kind"] == "left")
    assert note["node"] == "y_node"
    assert "p_node (GlobalMaxPool)" in note["text"]


def test_folded_default_input_is_removed():
    nodes = [
        make_node("Mul", "x k", "m"),
        make_node("Neg", "k", "z"),
        make_node("Add", "m free", "y"),
    ]
    defaults = {"k": make_noise(3, 1, 1), "free": make_noise(1)}
    translated = translate_and_verify(make_model(nodes, X | defaults, defaults), "nhwc", X)
    assert [value.name for value in onnx.load(translated.path).graph.input] == ["x", "free"]

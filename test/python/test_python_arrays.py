"""Tests conversion of input and output arrays of every dtype and memory layout."""

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto
from PIL import Image

import nnparity
from nnparity import _tensors
from nnparity._job import Job
from nnparity._library import lib
from small_net import X, make_correct_dump, make_network
from support import make_model, make_node, make_noise, make_single_node_model

VALUES = np.arange(24, dtype=np.float32).reshape(2, 3, 4)


class ArrayWrapper:
    def __array__(self, dtype=None, copy=None):
        return VALUES


def make_misaligned_array():
    return np.frombuffer(b"\0" + VALUES.tobytes(), np.float32, offset=1).reshape(VALUES.shape)


def test_dense_array_is_not_copied():
    with Job() as job:
        for array_like in (VALUES, ArrayWrapper(), memoryview(VALUES)):
            assert lib.tensor_data(_tensors.wrap_array(job, array_like, "it")) == VALUES.ctypes.data


def test_compare_reads_the_callers_memory():
    x, dump = X + 1, {name: np.zeros_like(y) for name, y in make_correct_dump().items()}

    class LateFilledDump(dict):
        """Fills the arrays only after all of them were passed to the library."""

        def items(self):
            yield from super().items()
            x[:] = X
            for name, y in make_correct_dump().items():
                dump[name][:] = y

    report = nnparity.compare(make_network(), x, LateFilledDump(dump))
    assert (report.verdict, len(report.layers)) == ("match", 4)


@pytest.mark.parametrize(
    "array_like",
    [
        np.asfortranarray(VALUES),
        VALUES[::-1].copy()[::-1],
        np.repeat(VALUES, 2, axis=2)[:, :, ::2],
        make_misaligned_array(),
        ArrayWrapper(),
        {"x": VALUES.tolist()},
        *(VALUES.astype(code) for code in [">f4", ">f8", "f2", "g", "u1", ">i2", "q", "Q"]),
        VALUES.astype(ml_dtypes.bfloat16),
    ],
)
def test_any_array_is_read_by_value(array_like):
    np.testing.assert_array_equal(
        nnparity.run(make_single_node_model("Neg", {"x": VALUES}), array_like)["y"], -VALUES
    )


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.float8_e4m3fn])
def test_narrow_types_keep_their_sign(dtype):
    x = np.arange(-8, 8, dtype=np.float32)
    np.testing.assert_array_equal(
        nnparity.run(make_single_node_model("Neg", {"x": x}), x.astype(dtype))["y"], -x
    )


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "i4", "u8", "f2", "f8"])
@pytest.mark.parametrize("shape", [(), (0, 3), (2, 3)])
def test_outputs_keep_type_and_shape(dtype, shape):
    x = np.asarray(np.abs(make_noise(*shape)) * 9).astype(dtype)
    y = nnparity.run(make_single_node_model("Identity", {"x": x}), x)["y"]
    np.testing.assert_array_equal(y, x, strict=True)
    assert y.flags.writeable
    assert not np.shares_memory(x, y)


def test_bfloat16_is_returned_as_float32():
    y = nnparity.run(make_single_node_model("Cast", {"x": X}, to=TensorProto.BFLOAT16), X)["y"]
    np.testing.assert_array_equal(y, X.astype(ml_dtypes.bfloat16).astype(np.float32), strict=True)


def test_image_input_options():
    pixels = np.random.default_rng(0).integers(0, 256, (8, 8, 3), np.uint8)
    Image.fromarray(pixels).save("x.png")
    actual = nnparity.run(make_network(), "x.png", mean=[1, 2, 3], std=50, bgr=True).inputs["x"]
    expected = (pixels[:, :, ::-1] - np.float32([1, 2, 3])) / 50
    np.testing.assert_allclose(actual[0], expected.transpose(2, 0, 1), atol=1e-5)
    with pytest.warns(nnparity.ParityWarning, match="multiply both by 255") as caught:
        nnparity.run(make_network(), "x.png", mean=0.5, std=0.2)
    assert caught[0].filename == __file__
    for invalid_options in ({"std": 0}, {"mean": [1, 2]}):
        with pytest.raises(nnparity.InvalidArgumentError, match=f"{next(iter(invalid_options))}="):
            nnparity.run(make_network(), "x.png", **invalid_options)


def test_tensors_are_saved_and_loaded_under_any_name():
    tensors = {"/a/b:0": VALUES, "層 <b>": np.int64([1, 2])}
    nnparity.save_tensors(tensors, "all.npz")
    for loaded in (np.load("all.npz"), nnparity.load_tensors("all.npz")):
        assert list(loaded) == list(tensors)
        for name, array in tensors.items():
            np.testing.assert_array_equal(loaded[name], array, strict=True)


def test_non_utf8_name_round_trips():
    model = make_model([make_node("Neg", "x", "QQQ")], {"x": X}).SerializeToString()
    model = model.replace(b"QQQ", b"a\xffb")
    outputs = nnparity.run(model, X)
    assert nnparity.compare(model, X, outputs).verdict == "match"

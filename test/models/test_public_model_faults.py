"""Injects faults into public models, whose trained weights have cases that random ones lack."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from support import ROOT, make_node, run_compare, run_ort
from test_public_models import IMAGES, MANIFEST, MODELS, load_image

FILE = "ultraface_rfb_320.onnx"
IMAGE = "road_adv_test3.jpg"  # test_images/test3.jpg of udacity/CarND-Advanced-Lane-Lines


def store_channels_in_pairs(model, name, shape):
    """Edits `model` so that tensor `name` is written in blocks of 2 channels, and read as NCHW."""
    indices = np.arange(np.prod(shape)).reshape(1, -1, 2, *shape[2:]).transpose(0, 1, 3, 4, 2)
    model.graph.initializer.append(numpy_helper.from_array(indices.reshape(shape), "indices"))
    model.graph.initializer.append(numpy_helper.from_array(np.int64([-1]), "flat_shape"))
    index = next(i for i, node in enumerate(model.graph.node) if node.output[0] == name)
    model.graph.node[index].output[0] = "planar"
    model.graph.node.insert(index + 1, make_node("Reshape", "planar flat_shape", "flat"))
    model.graph.node.insert(index + 2, make_node("Gather", "flat indices", name))
    return model


@pytest.mark.models
@pytest.mark.parametrize("precision", [None, "w8,asymmetric"])
def test_scrambled_late_head_is_not_proven_at_another_node(precision):
    """One 8-bit scale for a layer's weights loses that head's signal, as the fault does."""
    if FILE not in MANIFEST or not (ROOT / IMAGES / IMAGE).exists():
        pytest.skip(f"it needs {FILE} in MODELS and {IMAGE} in PICTURES")
    path = ROOT / MODELS / FILE
    feed = {"input": load_image(MANIFEST[FILE], (1, 3, 240, 320), IMAGE)}
    dump = run_ort(store_channels_in_pairs(onnx.load(path), "398", (1, 256, 8, 10)), feed)
    report = run_compare(path, feed, dump, *(["--precision", precision] if precision else []))
    assert report["numerics"]["scheme"] == (precision or "fp32")
    assert report["cause"]["proven"]
    assert (report["culprit"]["output"], report["cause"]["kind"]) == ("398", "tensor.permutation")

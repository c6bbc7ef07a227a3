"""A declared error bound of an activation table counts as noise, and hides no larger fault."""

from ctypes import byref, c_double

import numpy as np
import pytest

from nnparity import _abi, _feeds, _tensors
from nnparity._library import lib
from nnparity._model import open_model_job
from support import make_model, make_node, make_noise

X = make_noise(1, 4, 16, 16)
WEIGHTS = make_noise(4, 4, 1, 1)
MODEL = make_model(
    [make_node("Conv", "x w", "sum"), make_node("Sigmoid", "sum", "y")], {"x": X}, {"w": WEIGHTS}
)
SCALE = 1 / 32767


def compare_table(gain, declares_bound):
    """The table has straight pieces between whole numbers."""
    logits = np.einsum("oc,nchw->nohw", WEIGHTS[:, :, 0, 0], X)
    knots = np.arange(-12, 13)
    table = np.interp(logits * gain, knots, 1 / (1 + np.exp(-knots)))
    grid = np.linspace(-12, 12, 10001)
    bound = np.abs(np.interp(grid, knots, 1 / (1 + np.exp(-knots))) - 1 / (1 + np.exp(-grid))).max()
    with open_model_job(MODEL, {}) as (job, graph):
        feed = _feeds.new_feed(job, graph)
        job.call("feed_set", feed, b"x", _tensors.wrap_array(job, X, "x"))
        dump = job.create_object("dump", "dump_new", None)
        integers = np.uint16(np.rint(table / SCALE))
        job.call("dump_add_tensor", dump, b"y", _tensors.wrap_array(job, integers, "y"))
        job.call("dump_set_scales", dump, 0, 1, byref(c_double(SCALE)), byref(c_double(0)))
        job.call("dump_set_error_bound", dump, 0, bound if declares_bound else 0)
        options = _abi.CompareOptions(precision=b"int16", seconds=-1)
        comparison = job.create_object("comparison", "compare", feed, dump, byref(options))
        return lib.comparison_verdict(comparison)


@pytest.mark.parametrize(
    ("gain", "declares_bound", "expected"),
    [
        (1, True, _abi.VERDICT_NOISE),
        (1, False, _abi.VERDICT_DIVERGED),
        (2, True, _abi.VERDICT_DIVERGED),
    ],
)
def test_error_bound_is_noise(gain, declares_bound, expected):
    assert compare_table(gain, declares_bound) == expected

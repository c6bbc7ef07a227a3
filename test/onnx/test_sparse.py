"""Tests sparse initializers."""

import numpy as np
import pytest
from onnx import helper, numpy_helper

from support import (
    assert_close,
    get_error_message,
    make_model,
    make_node,
    make_noise,
    run_nnparity,
    save_inputs,
    save_model,
)

X = {"x": make_noise(2, 3)}


def make_sparse_add_model(indices):
    model = make_model([make_node("Add", "x w", "y")], X)
    values = numpy_helper.from_array(np.float32([5, 7]), "w")
    sparse = helper.make_sparse_tensor(values, numpy_helper.from_array(np.int64(indices)), [2, 3])
    model.graph.sparse_initializer.append(sparse)
    return model


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_linear_and_coordinate_indices(indices):
    assert_close(
        run_nnparity(make_sparse_add_model(indices), X)["y"],
        X["x"] + np.float32([[0, 5, 0], [0, 0, 7]]),
    )


@pytest.mark.parametrize(
    ("indices", "phrase"),
    [
        ([1, 6], "index 1 is out of range"),
        ([-1, 2], "index 0 is out of range"),
        ([[0, 3], [1, 2]], "index 0 is out of range"),
        ([1], "indices (int64 1) do not match the 2 values"),
        ([[0], [1]], "indices (int64 2x1) do not match the 2 values"),
    ],
)
def test_invalid_indices_are_rejected(indices, phrase):
    message = get_error_message("run", save_model(make_sparse_add_model(indices)), *save_inputs(X))
    assert f"sparse initializer 'w': {phrase}" in message

"""Tests the pairing of samples with dumps, and the splitting of calibration files."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from onnx import TensorProto, helper

import nnparity

ROWS = np.arange(-9, 9, dtype=np.float32).reshape(6, 3)


def create_model(batch_size, op_type="Relu", input_names=("x",)):
    inputs, outputs = (
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, [batch_size, 3]) for name in names]
        for names in (input_names, ["y"])
    )
    node = helper.make_node(op_type, input_names, ["y"])
    graph = helper.make_graph([node], "model", inputs, outputs)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)]).SerializeToString()


def create_dumps(count):
    return [{"x": row, "y": np.maximum(row, 0)} for row in np.split(ROWS, 6)[:count]]


def test_dump_count_error_names_the_argument():
    with pytest.raises(nnparity.InvalidArgumentError) as error:
        nnparity.compare(create_model(1), np.split(ROWS[:3], 3), against=create_dumps(1))
    assert str(error.value) == (
        "against= has dumps of 1 sample, but the comparison has 3; every stage requires one dump "
        "per sample"
    )


def test_dump_count_error_names_the_stage():
    with pytest.raises(nnparity.InvalidArgumentError, match="stage 'b' has dumps of 2") as error:
        nnparity.compare(create_model(1), against={"a": create_dumps(3), "b": create_dumps(2)})
    assert "input" not in str(error.value)


@pytest.mark.parametrize("use_executor", [False, True])
@pytest.mark.parametrize(("batch_size", "expected_count"), [("N", 6), (2, 3)])
@pytest.mark.parametrize("array_name", [None, "x", "arr_0"])
def test_calibration_file_is_split(tmp_path, array_name, batch_size, expected_count, use_executor):
    path = tmp_path / ("rows.npz" if array_name else "rows.npy")
    nnparity.save_tensors({array_name or "x": ROWS}, path)
    with ThreadPoolExecutor(1) as executor:
        statistics = nnparity.calibrate(
            create_model(batch_size), path, executor=executor if use_executor else None
        )
    summary = statistics.describe("x", "minmax")
    assert (summary.sample_count, summary.lowest, summary.highest) == (expected_count, -9, 8)


@pytest.mark.parametrize("is_named", [False, True])
def test_calibration_files_of_several_inputs_are_split(tmp_path, is_named):
    np.save(tmp_path / "first.npy", ROWS)
    np.savez(tmp_path / "second.npz", b=2 * ROWS)
    paths = (tmp_path / "first.npy", tmp_path / "second.npz")
    model = create_model("N", "Add", ("a", "b"))
    statistics = nnparity.calibrate(model, {"a": paths[0], "b": paths[1]} if is_named else paths)
    summary = statistics.describe("y", "minmax")
    assert (summary.sample_count, summary.lowest, summary.highest) == (6, -27, 24)

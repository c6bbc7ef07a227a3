"""Tests compare(), its reports, and the accepted types of models, inputs and dumps."""

import os
import pickle
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest

import nnparity
import support
import vendors
from nnparity import compare
from small_net import (
    X,
    assert_resize_fault_proven,
    make_correct_dump,
    make_faulty_dump,
    make_network,
    make_samples,
)
from support import CASES, make_model, make_node, make_noise, run_ort, save_tensors


def test_report_matches_cli_report():
    expected = support.run_compare(make_network(), {"x": X}, make_faulty_dump())
    report = compare("model.onnx", "input0.npy", "dump.npz")
    assert report.to_dict().keys() == expected.keys()
    assert (report.culprit, report.cause.detail) == (
        expected["culprit"],
        expected["cause"]["detail"],
    )
    result = support.run_cli(
        "compare", "model.onnx", "--input", "input0.npy", "--against", "dump.npz", status=1
    )
    assert result.stdout.splitlines()[:2] == str(report).splitlines()[:2]
    assert str(report).startswith("DIVERGED at up_node (Resize)")
    assert str(report).endswith("Next: nnparity.convert(model, fix=report)")


def test_report_has_attributes_and_survives_pickling():
    report = pickle.loads(pickle.dumps(compare(make_network(), X, against=make_faulty_dump())))
    assert_resize_fault_proven(report)
    assert (report.verdict, report.ok, report.warnings) == ("diverged", False, [])
    assert isinstance(report.findings[0], nnparity.Finding)
    assert isinstance(report.culprit, nnparity.Culprit)
    assert isinstance(report.cause, nnparity.Cause)
    assert [layer.state for layer in report.layers] == ["agrees", "agrees", "diverges", "agrees"]
    expected = support.get_relative_error(make_faulty_dump()["y"], make_correct_dump()["y"])
    assert report.layers[-1].accumulated.relative == pytest.approx(expected, rel=1e-4)
    assert pickle.loads(pickle.dumps(report.findings)) == report.findings
    with pytest.raises(AttributeError, match="unknown field 'verdikt'"):
        _ = report.verdikt


def test_report_format_follows_file_extension():
    report = compare(make_network(), X, make_faulty_dump())
    report.save("report.json")
    report.save(Path("report.TXT"))
    assert support.parse_json(Path("report.json").read_text()) == report.to_dict()
    assert Path("report.TXT").read_text() == report.table != report.text
    with pytest.raises(nnparity.InvalidArgumentError, match=r"expected one of .*\.json"):
        report.save("report.pdf")
    with pytest.raises(nnparity.FileError, match="missing"):
        report.save("missing/report.json")


@pytest.mark.parametrize(
    "form",
    [str, Path, nnparity.Model, onnx.load, lambda path: Path(path).read_bytes()],
)
def test_accepted_model_types(form):
    assert_resize_fault_proven(
        compare(form(support.save_model(make_network())), X, make_faulty_dump())
    )


def test_external_data_of_a_model_in_memory():
    data = (CASES / "squeeze_heads_external.onnx").read_bytes()
    with pytest.raises(nnparity.Error, match="external"):
        nnparity.Model(data)
    model = pickle.loads(pickle.dumps(nnparity.Model(data, data_folder=CASES)))
    result = nnparity.run(model)
    support.assert_all_close(result.outputs, run_ort(CASES / "squeeze_heads.onnx", result.inputs))


def test_accepted_dump_types():
    dump = make_faulty_dump()
    assert_resize_fault_proven(compare(make_network(), X, save_tensors(dump, "directory")))
    assert_resize_fault_proven(compare(make_network(), X, np.load(save_tensors(dump, "dump.npz"))))
    assert_resize_fault_proven(compare(make_network(), against=dump | {"x": X}))
    for outputs in (dump["y"], [dump["y"]], (dump["y"],)):
        assert_resize_fault_proven(compare(make_network(), X, outputs))


def test_list_of_arrays_is_the_outputs_of_a_model_that_has_several():
    model = make_model([make_node("Relu", "x", "a"), make_node("Neg", "x", "b")], {"x": X})
    assert compare(model, X, [np.maximum(X, 0), -X]).verdict == "match"
    assert compare(model, X, [-X, np.maximum(X, 0)]).cause.kind == "output.order"
    with pytest.raises(nnparity.InvalidArgumentError, match="2 outputs, but got 1"):
        compare(model, X, X)


def test_names_are_mapped():
    dump = {"first": make_correct_dump()["relu"], "y": make_correct_dump()["y"]}
    Path("names.csv").write_text("first,up\n")
    assert compare(make_network(), X, dump).layers[0].output == "relu"
    for names in ({"first": "up"}, "names.csv"):
        assert compare(make_network(), X, dump, names=names).culprit.output == "up"


def test_sidecar_names_arrays_in_memory(monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", os.getcwd())
    layers = {
        "conv1": ("conv", [], ["conv_node", "relu_node"]),
        "resize1": ("resize", ["conv1"], ["up_node"]),
        "conv2": ("conv", ["resize1"], ["y_node"]),
    }
    Path("net.hn").write_text(vendors.encode_hailo_network(layers))
    dump = {
        f"net/{layer}": make_faulty_dump()[name].transpose(0, 2, 3, 1)
        for layer, name in zip(layers, ["relu", "up", "y"], strict=True)
    }
    report = compare(make_network(), X, dump, sidecars="net.hn")
    assert_resize_fault_proven(report)
    assert not any("by value" in layer.note for layer in report.layers)
    assert any("by value" in layer.note for layer in compare(make_network(), X, dump).layers)
    both = compare(make_network(), X, {"first": dump, "last": dump}, sidecars=Path().glob("*.hn"))
    assert not any("by value" in warning for warning in both.warnings)
    assert os.listdir() == ["net.hn"]


def test_several_samples():
    inputs = make_samples(3)
    dumps = [make_faulty_dump(x) for x in inputs]
    stacked = {name: np.concatenate([dump[name] for dump in dumps]) for name in dumps[0]}
    np.save("stack.npy", np.concatenate(inputs))
    save_tensors(dict(zip("cab", inputs, strict=True)), "inputs")
    Path("dumps").mkdir()
    for name, dump in zip("cab", dumps, strict=True):
        save_tensors(dump, f"dumps/{name}.npz")
    for input_data, against in [
        (inputs, dumps),
        (iter(inputs), stacked),
        (np.concatenate(inputs), dumps),
        ({"x": np.stack(inputs)}, dumps),
        ("stack.npy", stacked),
        ("inputs", "dumps"),
        (None, [dump | {"x": x} for x, dump in zip(inputs, dumps, strict=True)]),
    ]:
        report = compare(make_network(), input_data, against)
        assert_resize_fault_proven(report)
        assert (len(report.samples), len(report.findings)) == (3, 1)
    with pytest.raises(nnparity.InvalidArgumentError, match="2 samples, but the comparison has 3"):
        compare(make_network(), inputs, dumps[:2])


def test_stages():
    stages = {
        "parsed": save_tensors(make_correct_dump(), "parsed.npz"),
        "device": make_faulty_dump(),
    }
    report = compare(make_network(), X, stages)
    assert_resize_fault_proven(report)
    assert [(stage.label, stage.verdict) for stage in report.stages] == [
        ("parsed", "match"),
        ("device", "diverged"),
    ]
    with pytest.raises(nnparity.InvalidArgumentError, match="'conv' is a tensor of the model"):
        compare(make_network(), X, {"conv": "parsed.npz"})


def test_several_inputs_in_order_or_by_name():
    a, b = make_noise(1, 6), make_noise(1, 6, seed=1)
    model = make_model([make_node("Sub", "a b", "y")], {"a": a, "b": b})
    np.save("a.npy", a)
    b.tofile("b.raw")
    np.savez("both.npz", b=b, a=a)
    for inputs in [
        (a, b),
        {"b": b, "a": a},
        ("a.npy", "b.raw"),
        {"b": b, "a": "a.npy"},
        "both.npz",
    ]:
        assert compare(model, inputs, a - b).verdict == "match"
        np.testing.assert_array_equal(nnparity.run(model, inputs)["y"], a - b)
    stack = make_noise(3, 6)
    np.save("stack.npy", stack)
    assert len(compare(model, ("a.npy", "stack.npy"), {"y": a - stack}).samples) == 3
    with pytest.raises(nnparity.InvalidArgumentError, match="missing input 'b'"):
        compare(model, a, a - b)


def test_zero_budget_locates_fault_without_search():
    report = compare(make_network(), X, make_faulty_dump(), budget=0, exact=True)
    assert (report.culprit.output, report.cause.kind) == ("up", "unexplained")


def test_warnings_are_in_the_report_and_are_printed_with_it(recwarn):
    constant_input = np.ones_like(X)
    report = compare(make_network(), constant_input, make_correct_dump(constant_input))
    assert "constant" in report.warnings[0]
    assert str(report).endswith(f"warning: {report.warnings[-1]}")
    assert not recwarn


@pytest.mark.parametrize(
    ("arguments", "error_type", "expected_text"),
    [
        ({"model": "absent.onnx"}, nnparity.FileError, "absent.onnx"),
        ({"model": b"\xff\xff"}, nnparity.MalformedError, ""),
        ({"model": 3}, TypeError, "model must be a path"),
        ({"model": "a\0b"}, nnparity.InvalidArgumentError, "NUL"),
        ({"inputs": make_noise(1, 8, 8, 3)}, nnparity.InvalidArgumentError, "'x'"),
        ({"inputs": []}, nnparity.InvalidArgumentError, "empty"),
        (
            {"inputs": [X, X[0, 0]], "against": [make_correct_dump()] * 2},
            nnparity.InvalidArgumentError,
            "sample at index 1",
        ),
        ({"inputs": "."}, nnparity.InvalidArgumentError, "is empty"),
        ({"shape": "1x3x8x8"}, nnparity.InvalidArgumentError, "shape= expects"),
        ({"against": {}}, nnparity.NothingComparedError, "returned {}"),
        ({"inputs": {"z": X}}, nnparity.InvalidArgumentError, "'z'"),
        ({"against": {"other": make_noise(5)}}, nnparity.NothingComparedError, ""),
        ({"against": {"y": X.astype(complex)}}, TypeError, "'y'.*complex"),
        ({"against": {0: X}}, TypeError, "must be a str"),
        ({"against": None}, nnparity.InvalidArgumentError, "one target"),
        ({"backend": "int8"}, nnparity.InvalidArgumentError, "one target"),
        ({"calib": X}, nnparity.InvalidArgumentError, "calib= is only for"),
        ({"mean": 3}, nnparity.InvalidArgumentError, "mean= is only for"),
        ({"limits": {"elements": 200}}, nnparity.OverLimitError, ""),
        ({"limits": {"size": 1}}, nnparity.InvalidArgumentError, "memory, elements"),
        ({"limits": {"memory": "2G"}}, nnparity.InvalidArgumentError, "must be a number"),
        ({"progress": True}, TypeError, "progress= expects a function"),
        ({"against": None, "target": "tidl"}, nnparity.InvalidArgumentError, "backend=.*--target"),
        ({"inputs": (X, np.ones(1))}, nnparity.InvalidArgumentError, "too many inputs"),
        ({"threads": 0}, nnparity.InvalidArgumentError, "threads="),
        ({"thread": 2}, TypeError, "unexpected keyword argument 'thread'"),
    ],
)
def test_invalid_arguments_raise(arguments, error_type, expected_text):
    with pytest.raises(error_type, match=expected_text or None):
        compare(
            **{"model": make_network(), "inputs": X, "against": make_correct_dump()} | arguments
        )


def test_concurrent_calls_match_serial_calls():
    model = nnparity.Model(make_network())
    jobs = [
        (x, (make_faulty_dump if i % 2 else make_correct_dump)(x))
        for i, x in enumerate(make_samples(24))
    ]
    expected = [compare(model, *job, threads=1).text for job in jobs]
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(lambda job: compare(model, *job, threads=1).text, jobs)) == expected


def test_tiny_error_is_not_reported_as_zero():
    model = make_model([make_node("Neg", "x", "y")], {"x": [64]})
    report = compare(model, np.ones(64, np.float32), {"y": np.full(64, -1 - 2.0**-22, np.float32)})
    assert "the largest relative error is 2.4e-07" in report.text


def test_assert_parity():
    assert nnparity.assert_parity(make_network(), X, make_correct_dump()).verdict == "match"
    with pytest.raises(AssertionError, match=r"^DIVERGED at up_node") as failure:
        nnparity.assert_parity(make_network(), X, make_faulty_dump(), save="failure.json")
    assert_resize_fault_proven(pickle.loads(pickle.dumps(failure.value)).report)
    assert Path("failure.json").read_text() == failure.value.report.json
    assert nnparity.assert_parity(make_network(), X, backend="fp16").verdict == "noise"
    with pytest.raises(nnparity.ParityError, match="allow_noise"):
        nnparity.assert_parity(make_network(), X, backend="fp16", allow_noise=False)

"""Tests `probe` on engines whose defects are known. `make test-probe` adds a whole probe."""

import shlex
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import nnparity
from mock_runners import RecordingRunner, create_rejecting_runner, run_mock_engine
from support import (
    CASES,
    ROOT,
    assert_close,
    get_error_message,
    get_relative_error,
    load_tensors,
    make_model,
    make_node,
    make_noise,
    parse_json,
    run_cli,
    run_ort,
    save_model,
)

MOCK_COMMAND = (
    shlex.join([sys.executable, str(ROOT / "test/support/mock_engine.py")])
    + " {model} {input} {output}"
)
X = {"x": make_noise(1, 8, 6, 10)}


def list_results(report):
    return sorted((finding["op"], finding["result"]) for finding in report["findings"])


def make_pad_model(mode, amount):
    pads = np.int64([0, 0, amount, 0, 0, 0, 0, amount])
    return make_model([make_node("Pad", "x pads", "y", mode=mode)], X, {"pads": pads})


def test_correct_engine_has_no_findings():
    runner = RecordingRunner()
    report = nnparity.probe(runner=runner, only=["Slice", "Gemm", "Relu"], profile="p.profile")
    assert report.ok
    assert report.run_count == runner.run_count < 10
    assert nnparity.check(make_pad_model("edge", 1), "p.profile").findings == []


def test_generated_models_pass_onnx_checker():
    runner = RecordingRunner(lambda model, _: onnx.checker.check_model(model, full_check=True))
    assert nnparity.probe(runner=runner).ok


def test_no_generated_conv_has_negative_same_padding():
    """The specification doesn't define it, so an engine that crops the input isn't wrong."""
    paddings = []

    def record_paddings(model, _):
        sizes = {tensor.name: tensor.dims[2:] for tensor in model.graph.initializer} | {
            value.name: [dim.dim_value for dim in value.type.tensor_type.shape.dim[2:]]
            for value in model.graph.input
        }
        for node in model.graph.node:
            attributes = {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}
            if attributes.get("auto_pad", b"").startswith(b"SAME") and node.input[0] in sizes:
                size = np.array(sizes[node.input[0]])
                stride, dilation = (
                    np.array(attributes.get(k, 1)) for k in ("strides", "dilations")
                )
                extent = (np.array(sizes[node.input[1]]) - 1) * dilation + 1
                paddings.extend((-(-size // stride) - 1) * stride + extent - size)

    assert nnparity.probe(runner=RecordingRunner(record_paddings), only="Conv").ok
    assert len(paddings) > 50
    assert min(paddings) >= -1


def test_mismatch_has_condition_cause_rewrite_and_reproducer():
    report = nnparity.probe(runner=run_mock_engine, only="Pad", output_directory="out")
    (finding,) = report.findings
    assert (finding.result, finding.cause["kind"], finding.cause["proven"]) == (
        "mismatch",
        "pad.mode",
        True,
    )
    assert finding.rewrites == ["pad-as-concat"]
    directory = Path(finding.reproducer_directory)
    inputs = load_tensors(directory / "input.npz")
    (expected,) = run_ort(directory / "model.onnx", inputs).values()
    (observed,) = run_mock_engine((directory / "model.onnx").read_bytes(), inputs)
    assert_close(*load_tensors(directory / "expected.npz").values(), expected)
    assert_close(*load_tensors(directory / "observed.npz").values(), observed)
    assert get_relative_error(observed, expected) > 0.05
    for mode, amount, is_faulty in [
        ("reflect", 4, True),
        ("reflect", 1, False),
        ("edge", 4, False),
    ]:
        assert nnparity.check(make_pad_model(mode, amount), "out/learned.profile").ok != is_faulty


@pytest.mark.parametrize("op", ["Gather", "MaxPool", "DepthToSpace"])
def test_rejection_is_found_whatever_its_message_names(op):
    report = nnparity.probe(runner=run_mock_engine, only=[op, "Slice"], output_directory="out")
    assert list_results(report.to_dict()) == [(op, "rejected")]
    assert report.run_count < 25
    directory = Path(report.findings[0].reproducer_directory)
    inputs = load_tensors(directory / "input.npz")
    with pytest.raises(nnparity.ModelRefusedError):
        run_mock_engine((directory / "model.onnx").read_bytes(), inputs)
    converted = nnparity.convert(directory / "model.onnx", target="out/learned.profile").model
    (expected,) = run_ort(directory / "model.onnx", inputs).values()
    assert_close(*run_mock_engine(bytes(converted), inputs), expected)


def test_limit_on_model_size_is_no_finding():
    runner = create_rejecting_runner(lambda model: len(model.graph.output) > 5)
    assert nnparity.probe(runner=runner, only="Transpose").ok


def test_batch_size_recovers_after_random_failures():
    def fail_some_batches(model, run_number):
        if len(model.graph.output) > 1 and run_number < 25:
            raise nnparity.ModelRefusedError("it crashed")

    report = nnparity.probe(runner=RecordingRunner(fail_some_batches), only="Resize")
    assert report.ok
    assert report.run_count < report.case_count / 4


def test_mismatch_only_in_batches_is_inconclusive():
    def negate_batched_outputs(model_bytes, inputs):
        outputs = RecordingRunner()(model_bytes, inputs)
        return [-output for output in outputs] if len(outputs) > 4 else outputs

    report = nnparity.probe(runner=negate_batched_outputs, only="Transpose")
    assert (report.findings, report.ok) == ([], False)
    assert "correct alone" in report.warnings[0]


def test_nondeterministic_engine_gets_no_condition_and_no_proof():
    def scale_tanh_by_run(model_bytes, inputs):
        outputs = runner(model_bytes, inputs)
        graph = onnx.load_from_string(model_bytes).graph
        faulty_names = {node.output[0] for node in graph.node if node.op_type == "Tanh"}
        gain = np.float32(1 + runner.run_count)
        return [
            y * gain if output.name in faulty_names else y
            for y, output in zip(outputs, graph.output, strict=True)
        ]

    runner = RecordingRunner()
    (finding,) = nnparity.probe(runner=scale_tanh_by_run, only=["Tanh", "Exp"]).findings
    assert (finding.op, finding.condition, finding.cause["proven"]) == ("Tanh", "unknown", False)
    assert "different outputs" in finding.cause["detail"]


def test_opset_limit_becomes_max_opset():
    runner = create_rejecting_runner(lambda model: model.opset_import[0].version > 17)
    report = nnparity.probe(runner=runner, only=["Relu", "Add", "Gelu", "ReduceMax"])
    assert [(f.condition, f.any_operator) for f in report.findings] == [("opset > 17", True)]
    assert "max-opset = 17\n" in report.profile_text


@pytest.mark.parametrize("min_opset", [15, 99])
def test_operator_is_always_rejected_only_if_a_later_opset_is_too(min_opset):
    def is_rejected(model):
        op_types = {node.op_type for node in model.graph.node}
        return "BatchNormalization" in op_types and model.opset_import[0].version < min_opset

    runner = create_rejecting_runner(is_rejected)
    report = nnparity.probe(runner=runner, only="BatchNormalization", profile="p.profile")
    assert list_results(report.to_dict()) == [("BatchNormalization", "rejected")]
    node = make_node("BatchNormalization", "x w w w w", "y")
    for opset in 13, 17:
        model = make_model([node], X, {"w": np.ones(8, np.float32)}, opset=opset)
        assert nnparity.check(model, "p.profile").ok == (opset >= min_opset)


def test_float16_rounding_is_no_finding():
    def run_in_float16(model_bytes, inputs):
        inputs = {name: x.astype(np.float16).astype(np.float32) for name, x in inputs.items()}
        return [output.astype(np.float16) for output in RecordingRunner()(model_bytes, inputs)]

    report = nnparity.probe(runner=run_in_float16, only=["Gemm", "Softmax", "ReduceMean", "Add"])
    assert report.ok
    assert "16" in report.precision


def test_interrupted_probe_resumes_with_same_result():
    def run_until_interrupted(model_bytes, inputs):
        calls.append(model_bytes)
        if len(calls) == 6:
            raise KeyboardInterrupt
        return run_mock_engine(model_bytes, inputs)

    calls = []
    whole = nnparity.probe(runner=run_mock_engine, only="Softmax")
    with pytest.raises(KeyboardInterrupt):
        nnparity.probe(runner=run_until_interrupted, only="Softmax", output_directory="out")
    resumed = nnparity.probe(runner=run_until_interrupted, only="Softmax", output_directory="out")
    assert resumed.profile_text == whole.profile_text
    assert (resumed.resumed_run_count, resumed.run_count) == (5, whole.run_count - 5)
    assert not Path("out/unfinished-runs").exists()
    with pytest.raises(nnparity.FileError, match="already exists"):
        nnparity.probe(runner=run_mock_engine, only="Softmax", output_directory="out")


def test_engine_that_stops_working_gives_error_and_no_cached_rejections():
    def fail_later(_, run_number):
        if run_number > 2:
            raise nnparity.ModelRefusedError("no space left on device")

    options = {"only": ["Slice", "Softmax", "Relu"], "output_directory": "out"}
    with pytest.raises(nnparity.CallbackError, match="that it ran before"):
        nnparity.probe(runner=RecordingRunner(fail_later), **options)
    assert nnparity.probe(runner=RecordingRunner(), **options).ok


def test_run_limit_makes_result_inconclusive():
    report = nnparity.probe(runner=RecordingRunner(), only="Relu", max_runs=1)
    assert "untested" in report.warnings[0]
    assert not report.ok
    assert report.untested_case_count > 0


def test_probe_of_model_reports_only_its_nodes():
    nodes = [
        make_node("Pad", "x pads", "padded", mode="reflect"),
        make_node("Softmax", "padded", "scores", axis=-1),
        make_node("DepthToSpace", "scores", "y", blocksize=2, mode="CRD"),
    ]
    model = make_model(nodes, X, {"pads": np.int64([0, 0, 2, 2, 0, 0, 2, 2])})
    report = nnparity.probe(model, runner=run_mock_engine, output_directory="out")
    assert list_results(report.to_dict()) == [("DepthToSpace", "rejected"), ("Pad", "mismatch")]
    assert [node.node for node in report.model_rejection.nodes] == ["y_node"]
    run_mock_engine(Path(report.model_rejection.accepted_model).read_bytes(), X)
    converted = nnparity.convert(model, target="out/learned.profile").model
    assert_close(*run_mock_engine(bytes(converted), X), run_ort(model, X)["y"])


def test_fault_that_only_whole_model_has_is_reported():
    def zero_long_models(model_bytes, inputs):
        graph = onnx.load_from_string(model_bytes).graph
        outputs = RecordingRunner()(model_bytes, inputs)
        return [0 * y for y in outputs] if len(graph.node) > 2 * len(graph.output) else outputs

    nodes = [make_node(op, *names) for op, names in [("Abs", "xa"), ("Sin", "ab"), ("Cos", "by")]]
    report = nnparity.probe(make_model(nodes, X), runner=zero_long_models)
    assert (report.findings, report.model_miscomputed, report.ok) == ([], True, False)


@pytest.mark.parametrize("failed_run_numbers", [{2}, {2, 3}, {2, 3, 4, 5}])
def test_transient_failure_is_no_finding(failed_run_numbers):
    def fail_some_runs(_, run_number):
        if run_number in failed_run_numbers:
            raise nnparity.ModelRefusedError("error at case2_n0")

    assert nnparity.probe(runner=RecordingRunner(fail_some_runs), only="Slice").findings == []


@pytest.mark.parametrize("first_failed_run", [1, 2, 3])
def test_engine_that_fails_every_third_run_has_no_finding(first_failed_run):
    def fail_periodically(_, run_number):
        if (run_number - first_failed_run) % 3 == 0:
            raise nnparity.ModelRefusedError("license server busy")

    assert nnparity.probe(runner=RecordingRunner(fail_periodically), only="Softmax").findings == []


def test_limit_on_node_count_gives_no_rule():
    def reject_long_models(model, _):
        if len(model.graph.node) > 3 * len(model.graph.output):
            raise nnparity.ModelRefusedError("it exited with status 1\nout of memory")

    ops = ["Abs", "Sin", "Cos", "Neg", "Tanh"]
    model = make_model([make_node(op, "xabcd"[i], "abcdy"[i]) for i, op in enumerate(ops)], X)
    report = nnparity.probe(model, runner=RecordingRunner(reject_long_models))
    assert [finding.condition for finding in report.findings] == ["unknown"]
    assert "operators" not in report.profile_text
    assert "Error: out of memory" in report.text


def test_command_writes_profile_and_exits_with_1():
    arguments = ["--runner", MOCK_COMMAND, "--operators", "Pad", "--profile", "p.profile"]
    process = run_cli("probe", *arguments, "--json", "-", status=1)
    report = parse_json(process.stdout)
    assert list_results(report) == [("Pad", "mismatch")]
    assert report["run_count"] == process.stderr.count("engine run ")
    run_cli("check", save_model(make_pad_model("reflect", 3)), "--target", "p.profile", status=1)


@pytest.mark.parametrize(
    ("arguments", "expected_text"),
    [
        ([], "requires an engine"),
        (["--runner", "mnm"], "mnn, ncnn"),
        (["--runner", "false {model} {input} {output}", "-o", "out"], "cannot run a plain Conv"),
        (
            ["--runner", MOCK_COMMAND, "--operators", "Relu", "Covn"],
            "'Covn' is not an ONNX operator",
        ),
        (["--runner", "mnn", "--profile", "missing/p.profile"], "cannot write"),
        (["--runner", MOCK_COMMAND, "--runner-python", "python3"], "requires a runner's name"),
    ],
)
def test_invalid_command_writes_nothing(arguments, expected_text):
    assert expected_text in get_error_message("probe", *arguments)
    assert list(Path().iterdir()) == []


@pytest.mark.probe
def test_whole_probe_finds_ten_defects_and_fixes_case_models():
    report = nnparity.probe(runner=run_mock_engine, profile="p.profile")
    mismatches = ["AveragePool", "Conv", "Conv", "ConvTranspose", "Pad", "Resize"]
    rejections = ["DepthToSpace", "Gather", "MaxPool", "Softmax"]
    assert list_results(report.to_dict()) == sorted(
        [(op, "mismatch") for op in mismatches] + [(op, "rejected") for op in rejections]
    )
    print(f"{report.run_count} runs, {report.case_count} cases")
    assert report.run_count <= 100
    for path in sorted(CASES.glob("*.onnx")):
        (source,) = onnx.load(path).graph.input
        shape = [dim.dim_value or 1 for dim in source.type.tensor_type.shape.dim]
        inputs = {source.name: np.abs(make_noise(*shape)) / 3}
        converted = nnparity.convert(path, target="p.profile").model
        outputs = run_mock_engine(bytes(converted), inputs)
        for actual, expected in zip(outputs, run_ort(path, inputs).values(), strict=True):
            assert get_relative_error(actual, expected) < 1e-4, path.name
